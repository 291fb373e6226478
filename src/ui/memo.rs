//! Results that are too dear to work out for every frame. They never change what is drawn.

use std::cell::RefCell;
use std::sync::Arc;

use ratatui::layout::Size;
use rustc_hash::FxHashMap;

use super::Explanation;
use super::arrangement::{Arrangement, Sort};
use super::page::Transcript;
use crate::event::Time;
use crate::model::{GroupId, LaneId};
use crate::report::Block;

/// The value for the latest key.
pub(super) struct Memo<K, V>(RefCell<Option<(K, Arc<V>)>>);

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Self(RefCell::new(None))
    }
}

impl<K: PartialEq, V> Memo<K, V> {
    pub fn get(&self, key: K, work_out: impl FnOnce() -> V) -> Arc<V> {
        let mut memo = self.0.borrow_mut();
        memo.take_if(|(known, _)| *known != key);
        memo.get_or_insert_with(|| (key, Arc::new(work_out()))).1.clone()
    }
}

/// A fan-out, and the lanes that it is inside.
pub(super) type Focus = (GroupId, Vec<LaneId>);

/// Each slot's lanes, in time order.
pub(super) type Slots = Arc<Vec<Vec<LaneId>>>;

/// Every key begins with the run's revision.
#[derive(Default)]
pub(super) struct Memos {
    pub arrangement: Memo<(u64, Time, String, Sort), Arrangement>,
    pub earlier_times: Memo<u64, Vec<Option<Time>>>,
    pub explanation: Memo<u64, Explanation>,
    pub focus: Memo<u64, Option<Arc<Focus>>>,
    pub report: Memo<(u64, Time), Vec<Block>>,
    pub slots: Memo<u64, std::sync::Mutex<FxHashMap<GroupId, Slots>>>,
    pub transcript: Memo<(u64, Time, Option<LaneId>, Size), Transcript>,
}
