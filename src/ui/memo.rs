//! Results that are too dear to work out for every frame.
//!
//! In a large run, those that read every lane are left to another thread as an [`Errand`], and frames
//! show the latest answer meanwhile. In a small one, and in a snapshot, they are worked out at once.

use std::cell::RefCell;
use std::sync::Arc;

use parking_lot::Mutex;

use super::Scene;
use crate::event::Time;
use crate::model::{Baseline, Run};

/// Up to this many events, a frame can afford to read every lane.
const SMALL_RUN: u64 = 10_000;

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

type Work = Box<dyn FnOnce(&Run, Option<Baseline<'_>>) + Send>;

/// Something that a frame wants worked out, and does not wait for.
pub(crate) struct Errand {
    /// A later errand with the same topic takes this one's place.
    pub topic: usize,
    /// Whether an answer to its question is on screen already, and only needs bringing up to date.
    pub is_refresh: bool,
    pub work: Work,
}

/// Tells whether an answer is up to date. It is mostly the run's revision and the moment shown.
pub(super) type Stamp = (u64, Time);

struct Answer<Q, V> {
    question: Q,
    stamp: Stamp,
    /// The ids in the value mean nothing under another numbering of the run.
    numbering: u64,
    value: Arc<V>,
}

/// The latest answer to a question about the whole run.
pub(super) struct Deferred<Q, V>(Arc<Mutex<Option<Answer<Q, V>>>>);

impl<Q, V> Default for Deferred<Q, V> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<Q: Clone + PartialEq + Send + 'static, V: Send + Sync + 'static> Deferred<Q, V> {
    /// The answer to this question, which may be out of date. `None` until there is one.
    pub fn get(
        &self,
        scene: &Scene<'_>,
        question: &Q,
        stamp: Stamp,
        work_out: impl FnOnce(&Run, Option<Baseline<'_>>) -> V + Send + 'static,
    ) -> Option<Arc<V>> {
        let (run, subject) = (scene.run, &scene.subject);
        let known = || {
            let answer = self.0.lock();
            let answer = answer
                .as_ref()
                .filter(|it| it.numbering == run.numbering() && it.question == *question)?;
            Some((answer.value.clone(), answer.stamp == stamp))
        };
        let before = known();
        if before.as_ref().is_none_or(|&(_, is_current)| !is_current) {
            let (shared, question, numbering) = (self.0.clone(), question.clone(), run.numbering());
            let work: Work = Box::new(move |run, baseline| {
                let is_done = |it: &Answer<Q, V>| {
                    (it.numbering, it.stamp, &it.question) == (numbering, stamp, &question)
                };
                if run.numbering() == numbering && !shared.lock().as_ref().is_some_and(is_done) {
                    let value = Arc::new(work_out(run, baseline));
                    // The old answer may be large, and is freed once the lock is released.
                    let _old = shared.lock().replace(Answer { question, stamp, numbering, value });
                }
            });
            match subject.errands.filter(|_| run.events() > SMALL_RUN) {
                Some(send) => send(Errand {
                    topic: Arc::as_ptr(&self.0).addr(),
                    is_refresh: before.is_some(),
                    work,
                }),
                None => work(run, subject.baseline),
            }
        }
        known().map(|(value, _)| value)
    }

    /// The answer to whatever was asked last.
    pub fn latest(&self, run: &Run) -> Option<Arc<V>> {
        self.0
            .lock()
            .as_ref()
            .filter(|it| it.numbering == run.numbering())
            .map(|it| it.value.clone())
    }
}
