//! A run that one thread extends while another draws it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::Instant;

use parking_lot::{Mutex, RwLock, RwLockReadGuard, RwLockWriteGuard};
use tokio::sync::{Notify, oneshot};

use super::blocked::Blocked;
use crate::event::Time;
use crate::load::Builder;
use crate::model::Run;
use crate::ui::Feed;

/// The run that is on the dashboard, if any. `ask_to_resume` sends its questions there.
static ON_SCREEN: Mutex<Weak<Live>> = Mutex::new(Weak::new());

pub(crate) struct Live {
    state: RwLock<State>,
    /// The questions that wait for the user, oldest first, each with the channel for its answer.
    pub(crate) questions: Mutex<Vec<(String, oneshot::Sender<()>)>>,
    closed: AtomicBool,
    pub news: Notify,
    pub(crate) blocked: Blocked,
}

pub(crate) struct State {
    pub run: Run,
    pub complete: bool,
    /// A time on the run's clock and the real instant at which it was read. The present is estimated from
    /// them.
    clock: Option<(Time, Instant)>,
}

impl State {
    pub fn set_clock(&mut self, now: Time) {
        self.clock = Some((now, Instant::now()));
    }

    /// Whether the clock on screen stands still, as it does while the run is paused. No frames are then
    /// needed just to show time passing.
    pub(crate) fn is_still(&self) -> bool {
        // Spans from elsewhere come only once they have ended, on a clock that is not ours.
        let remote = self
            .run
            .source()
            .is_some_and(|it| it.format.has_spans() && !it.format.is_on_run_clock());
        self.complete || remote || self.run.is_paused()
    }

    pub fn feed(&self) -> Feed {
        match self.clock {
            _ if self.complete => Feed::Complete,
            Some((then, since)) if !self.is_still() && self.run.events() > 0 => {
                Feed::Live(then + since.elapsed().into())
            }
            _ => Feed::Live(self.run.end()),
        }
    }
}

impl Live {
    pub fn new(run: Run) -> Arc<Self> {
        let state = State { run, complete: false, clock: None };
        Arc::new(Self {
            state: RwLock::new(state),
            questions: Mutex::default(),
            closed: AtomicBool::new(false),
            news: Notify::new(),
            blocked: Blocked::default(),
        })
    }

    /// Locks the state for reading, ahead of any writer that is waiting. Otherwise a frame would queue
    /// behind the writer, which may itself be waiting for a long errand to release its read lock.
    pub fn read(&self) -> RwLockReadGuard<'_, State> {
        self.state.read_recursive()
    }

    pub fn update<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state.write();
        let result = change(&mut state);
        // Unlock fairly, so that a waiting frame goes next. Otherwise a flood of events could keep keys
        // waiting.
        RwLockWriteGuard::unlock_fair(state);
        self.news.notify_one();
        result
    }

    /// Replaces the run on screen with one newly inferred from spans, if the builder has one that is due.
    pub fn refresh(&self, builder: &mut Builder, is_over: bool) {
        if let Some(run) = builder.refresh(is_over) {
            // The old run is freed outside the lock, since freeing a large one would hold up frames.
            let _old = self.update(|state| std::mem::replace(&mut state.run, run));
        }
    }

    /// Tells whatever shows this run to leave the screen.
    pub fn close(&self) {
        self.closed.store(true, Ordering::Release);
        self.news.notify_one();
    }

    pub fn is_closed(&self) -> bool {
        self.closed.load(Ordering::Acquire)
    }

    pub(crate) fn take_questions(self: &Arc<Self>) {
        *ON_SCREEN.lock() = Arc::downgrade(self);
    }

    /// Makes every waiting or later call of `ask_to_resume` return `false`, since the dashboard has closed.
    pub(crate) fn refuse_questions(self: &Arc<Self>) {
        let mut on_screen = ON_SCREEN.lock();
        if on_screen.ptr_eq(&Arc::downgrade(self)) {
            *on_screen = Weak::new();
        }
        self.questions.lock().clear();
    }
}

/// Closes the dashboard, if there is one, and returns once the terminal is free. The run goes on.
#[cfg(feature = "cli")]
pub(crate) fn leave_screen() {
    let live = ON_SCREEN.lock().upgrade();
    if let Some(live) = live {
        live.close();
        while ON_SCREEN.lock().upgrade().is_some() {
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
    }
}

/// Shows `question` on the dashboard, and waits for the user to press Space.
///
/// Returns `true` then, or `false` at once if there is no dashboard to ask on. A user who
/// wants to say no quits, which cancels the run.
pub async fn ask_to_resume(question: &str) -> bool {
    let (answer, answered) = oneshot::channel();
    {
        let on_screen = ON_SCREEN.lock();
        let Some(live) = on_screen.upgrade() else {
            return false;
        };
        live.questions.lock().push((question.into(), answer));
        live.news.notify_one();
    }
    answered.await.is_ok()
}
