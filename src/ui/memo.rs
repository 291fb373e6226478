//! Caches for results that cost too much to work out for every frame.
//!
//! In a large run, a result that reads every lane is left to another thread as an [`Errand`], and frames
//! show the previous answer meanwhile. In a small run, and in a snapshot, it is worked out at once.

use std::cell::RefCell;
use std::sync::Arc;

use parking_lot::Mutex;

use super::Scene;
use crate::event::Time;
use crate::model::{Baseline, Run};

/// Up to this many events, a frame can afford to read every lane.
const SMALL_RUN: u64 = 10_000;

/// A cache of one value, which is worked out again on the drawing thread whenever the key changes.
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
    /// Identifies the `Deferred` that the errand fills. A new errand replaces a waiting one with the same
    /// topic.
    pub topic: usize,
    /// Whether an older answer to the same question is already on screen, which makes this errand less
    /// urgent.
    pub is_refresh: bool,
    pub work: Work,
}

/// What an answer was worked out from, usually the run's revision and the moment shown. An answer is out of
/// date when its stamp differs from the current one.
pub(super) type Stamp = (u64, Time);

struct Answer<Q, V> {
    question: Q,
    stamp: Stamp,
    /// The run's numbering when the answer was made. Once the run is renumbered, the lane and group ids in
    /// `value` would point at the wrong things, so the answer is no longer used.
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
    /// Returns the latest answer to `question`, or `None` if there is none yet. If the answer is missing or
    /// its stamp differs, `work_out` is run: at once in a small run, and as an errand in a large one.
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
                    // Keep the old answer until the lock is released, since freeing a large one would hold
                    // up a frame.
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

    /// The latest answer, whichever question it was for. It can be shown while a new question is worked
    /// out.
    pub fn latest(&self, run: &Run) -> Option<Arc<V>> {
        self.0
            .lock()
            .as_ref()
            .filter(|it| it.numbering == run.numbering())
            .map(|it| it.value.clone())
    }
}
