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

/// The run on the dashboard, which is where questions go.
static ON_SCREEN: Mutex<Weak<Live>> = Mutex::new(Weak::new());

pub(crate) struct Live {
    state: RwLock<State>,
    /// Oldest first.
    pub(crate) questions: Mutex<Vec<(String, oneshot::Sender<()>)>>,
    closed: AtomicBool,
    pub news: Notify,
    pub(crate) blocked: Blocked,
}

pub(crate) struct State {
    pub run: Run,
    pub complete: bool,
    /// A time on the run's clock, and when it was that time.
    clock: Option<(Time, Instant)>,
}

impl State {
    pub fn set_clock(&mut self, now: Time) {
        self.clock = Some((now, Instant::now()));
    }

    /// While the run is paused, the clock is shown standing still and nothing needs drawing.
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

    /// It goes ahead of a waiting writer, so that a frame never waits for a long errand that the writer waits for.
    pub fn read(&self) -> RwLockReadGuard<'_, State> {
        self.state.read_recursive()
    }

    pub fn update<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state.write();
        let result = change(&mut state);
        // A waiting frame has its turn next, so that a flood of events cannot keep a key waiting.
        RwLockWriteGuard::unlock_fair(state);
        self.news.notify_one();
        result
    }

    /// Puts a newly inferred run in the place of the one shown, if that is due.
    pub fn refresh(&self, builder: &mut Builder, is_over: bool) {
        if let Some(run) = builder.refresh(is_over) {
            // The old one is freed outside the lock.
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

    /// Answers every question, now and later, with "nobody is there".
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
