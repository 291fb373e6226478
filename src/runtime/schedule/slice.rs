//! How long the scheduler keeps the thread before tokio gets it back.

use std::pin::pin;
use std::task::{Context, Poll};

use crate::event::Time;
use crate::runtime::emit::FanOutEmitter;

const POLLS: u32 = 256;
/// The longest slice in a watched run. Timers cannot fire during a slice, so long slices would make the
/// measured stalls inexact.
const WATCHED_LENGTH: Time = Time::from_millis(2);

pub struct Slice {
    polls_left: u32,
    /// Only a watched run reads the clock.
    deadline: Time,
}

impl Slice {
    pub fn begin(group: Option<&FanOutEmitter>) -> Self {
        Self {
            polls_left: POLLS,
            deadline: group.map_or(Time::MAX, |group| group.now() + WATCHED_LENGTH),
        }
    }

    /// Counts one poll, and returns whether the scheduler should now yield. That includes when tokio's
    /// cooperative budget is spent, since tokio's timers, channels and I/O then only return `Pending`.
    #[inline]
    pub fn is_spent(&mut self, group: Option<&FanOutEmitter>) -> bool {
        self.polls_left = self.polls_left.saturating_sub(1);
        self.polls_left == 0
            || !tokio::task::coop::has_budget_remaining()
            || group.is_some_and(|group| group.last_poll_ended() >= self.deadline)
    }

    /// Unlike a plain wake, tokio's yield lets timers and I/O run before the next poll.
    pub fn give_way<T>(cx: &mut Context<'_>) -> Poll<T> {
        let _ = pin!(tokio::task::yield_now()).poll(cx);
        Poll::Pending
    }
}
