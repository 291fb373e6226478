//! Runs errands on a thread of their own, so that no frame has to wait for a pass over a large run.

use std::sync::Arc;
use std::time::Instant;

use parking_lot::{Condvar, Mutex};

use super::state::Live;
use crate::model::Baseline;
use crate::ui::Errand;

/// After refreshing an answer, the thread waits this many times as long as that took before it refreshes
/// another. An errand holds the read lock, which keeps new events out, and it takes a core from the
/// program.
const REST: u32 = 5;

#[derive(Default)]
struct Queue {
    errands: Vec<Errand>,
    has_thread: bool,
    is_closed: bool,
}

#[derive(Default)]
pub(crate) struct Errands(Arc<(Mutex<Queue>, Condvar)>);

impl Errands {
    pub fn send(&self, errand: Errand, live: &Arc<Live>, baseline: Option<Baseline<'static>>) {
        let mut queue = self.0.0.lock();
        match queue.errands.iter_mut().find(|earlier| earlier.topic == errand.topic) {
            Some(earlier) => *earlier = errand,
            None => queue.errands.push(errand),
        }
        if !queue.has_thread {
            let (shared, live) = (self.0.clone(), live.clone());
            let thread = std::thread::Builder::new().name("fanview-errands".into());
            queue.has_thread =
                thread.spawn(move || work(&shared.0, &shared.1, &live, baseline)).is_ok();
        }
        self.0.1.notify_one();
    }
}

impl Drop for Errands {
    fn drop(&mut self) {
        self.0.0.lock().is_closed = true;
        self.0.1.notify_one();
    }
}

fn work(queue: &Mutex<Queue>, changed: &Condvar, live: &Live, baseline: Option<Baseline<'_>>) {
    let (mut queue, mut rested) = (queue.lock(), Instant::now());
    while !queue.is_closed {
        let awaited = queue.errands.iter().rposition(|errand| !errand.is_refresh);
        let Some(next) =
            awaited.or((!queue.errands.is_empty() && Instant::now() >= rested).then_some(0))
        else {
            if queue.errands.is_empty() {
                changed.wait(&mut queue);
            } else {
                changed.wait_until(&mut queue, rested);
            }
            continue;
        };
        let (errand, began) = (queue.errands.remove(next), Instant::now());
        parking_lot::MutexGuard::unlocked(&mut queue, || (errand.work)(&live.read().run, baseline));
        rested = Instant::now() + began.elapsed() * if errand.is_refresh { REST } else { 0 };
        live.news.notify_one();
    }
}
