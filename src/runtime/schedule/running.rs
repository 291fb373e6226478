//! The loop that starts and polls a fan-out's branches, with constant work for each arrival.

use std::pin::Pin;
use std::task::{Context, Poll};

use futures::Stream;
use tokio_util::sync::CancellationToken;

use super::pool::Pool;
use super::queue::Seat;
use super::slice::Slice;
use super::{Ending, Launch, Leg, LegLane, Scheduler, Settings};
use crate::event::Text;
use crate::runtime::TaskError;
use crate::runtime::report::{Group, OwnedLane};

/// Starts and woken branches alternate in rounds, so that neither starves the other.
const STARTS_PER_ROUND: u32 = 128;

pub enum Halt {
    Cancelled,
    Failed(Box<TaskError>),
}

/// A fan-out while it runs.
pub struct Running<'a, Item, T, F, More, Label, Launcher> {
    pool: Pool<F, Seat>,
    fan_out: &'a mut Scheduler<Item, T>,
    more: Option<Pin<&'a mut More>>,
    label: Label,
    launch: Launcher,
    cancel: Option<&'a CancellationToken>,
    keep_going: bool,
    most_ahead: usize,
    starts_left: u32,
    /// The fan-out has failed or was cancelled, and its branches have their grace.
    stopping: bool,
}

impl<'a, Item, T, F, More, Label, Launcher> Running<'a, Item, T, F, More, Label, Launcher>
where
    F: Future<Output = Leg<T, Item>>,
    More: Stream<Item = Item>,
    Label: Fn(usize, &Item) -> Text,
    Launcher: FnMut(Launch<Item>) -> F,
{
    pub fn new<E>(
        fan_out: &'a mut Scheduler<Item, T>,
        settings: &'a Settings<E>,
        more: Option<Pin<&'a mut More>>,
        label: Label,
        launch: Launcher,
    ) -> Self {
        let first_round = fan_out.queue.unstarted.len().min(STARTS_PER_ROUND as usize);
        Self {
            pool: Pool::with_capacity(first_round),
            fan_out,
            more,
            label,
            launch,
            cancel: settings.cancel.as_ref(),
            keep_going: settings.keep_going,
            most_ahead: settings.read_ahead,
            starts_left: STARTS_PER_ROUND,
            stopping: false,
        }
    }

    /// Ready when no branch runs and none can start, or when the fan-out must halt.
    pub fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Halt>> {
        let mut slice = Slice::begin(self.fan_out.group.as_ref());
        loop {
            let Some(slot) = self.next_slot(cx) else {
                if self.pool.is_empty() && self.is_cancelled() && self.has_work_left() {
                    return Poll::Ready(Err(Halt::Cancelled));
                }
                self.announce_if(|_| true);
                let done = self.pool.is_empty() && self.more.is_none();
                return if done { Poll::Ready(Ok(())) } else { Poll::Pending };
            };
            if let Poll::Ready(leg) = self.pool.poll(slot) {
                let seat = self.pool.remove(slot);
                self.settle(seat, leg)?;
            }
            if slice.is_spent(self.fan_out.group.as_ref()) && self.has_work_left() {
                self.announce_if(Group::wait_is_noticeable);
                return Slice::give_way(cx);
            }
        }
    }

    fn has_work_left(&self) -> bool {
        !self.pool.is_empty() || self.more.is_some() || !self.fan_out.queue.is_empty()
    }

    fn is_cancelled(&self) -> bool {
        self.cancel.is_some_and(CancellationToken::is_cancelled)
    }

    /// The slot of a woken branch, or of one that has just been launched.
    #[inline]
    fn next_slot(&mut self, cx: &mut Context<'_>) -> Option<usize> {
        loop {
            if let Some(slot) = self.pool.next_due() {
                return Some(slot);
            }
            if self.starts_left > 0
                && let Some((seat, item)) = self.admit(cx)
            {
                self.starts_left -= 1;
                let (index, lane) = (seat.index, LegLane(seat.lane.as_ref().map(OwnedLane::share)));
                return Some(
                    self.pool.insert(seat, || (self.launch)(Launch { index, item, lane })),
                );
            }
            let round_was_full = std::mem::replace(&mut self.starts_left, STARTS_PER_ROUND) == 0;
            self.fan_out.queue.trim();
            if !self.pool.gather(cx.waker()) && !round_was_full {
                return None;
            }
        }
    }

    #[inline]
    fn admit(&mut self, cx: &mut Context<'_>) -> Option<(Seat, Item)> {
        if self.stopping || self.is_cancelled() {
            return None;
        }
        self.read_ahead(cx);
        let Scheduler { queue, group, results } = &mut *self.fan_out;
        let Some((mut seat, item)) = queue.start() else {
            let (mut seat, item) = queue.proceed()?;
            if let (Some(group), None) = (group, &seat.lane) {
                // The run was paused under another watcher, or none.
                seat.lane = Some(group.start_unannounced((self.label)(seat.index, &item)));
            }
            return Some((seat, item));
        };
        results.values.push(None);
        if let Some(group) = group {
            seat.lane = Some(group.start_next(|| (self.label)(seat.index, &item)));
            let full = !queue.has_room();
            self.announce_if(|_| full);
        }
        Some((seat, item))
    }

    #[inline]
    fn read_ahead(&mut self, cx: &mut Context<'_>) {
        let Scheduler { queue, group, .. } = &mut *self.fan_out;
        while let Some(more) = &mut self.more
            && queue.unstarted.len() < self.most_ahead
            && let Poll::Ready(next) = more.as_mut().poll_next(cx)
        {
            match (next, &mut *group) {
                (None, _) => self.more = None,
                (Some(item), group) => {
                    if let Some(group) = group {
                        group.note_arrival(queue.unstarted.len());
                    }
                    queue.unstarted.push_back(item);
                }
            }
        }
    }

    /// Shows every waiting branch as queued.
    fn announce_if(&mut self, condition: impl FnOnce(&Group) -> bool) {
        let Scheduler { queue, group, .. } = &mut *self.fan_out;
        if let Some(group) = group
            && !self.stopping
            && condition(group)
        {
            for position in group.announced()..queue.unstarted.len() {
                group.queue((self.label)(queue.started + position, &queue.unstarted[position]));
            }
        }
    }

    #[inline]
    fn settle(&mut self, seat: Seat, leg: Leg<T, Item>) -> Result<(), Halt> {
        let Scheduler { queue, results, .. } = &mut *self.fan_out;
        match leg {
            Leg::Done(value) => {
                queue.release(&seat);
                results.values[seat.index] = Some(value);
            }
            Leg::Failed(error) => {
                queue.release(&seat);
                match *error {
                    TaskError::NodeError(error) if self.keep_going => {
                        results.failures.push((seat.index, error));
                    }
                    _ if self.stopping => {}
                    _ => return Err(Halt::Failed(error)),
                }
            }
            Leg::Next { .. } | Leg::Pause(_) if self.stopping => {}
            Leg::Next { item, takes_turns } => queue.requeue(seat, item, takes_turns),
            Leg::Pause(item) => queue.pause(seat, item),
        }
        Ok(())
    }

    /// Cancels the branches that are not running. Each gets a lane, so that none goes missing.
    pub fn start_no_more(&mut self) {
        self.announce_if(|_| true);
        self.stopping = true;
        self.more = None;
        self.cancel = None;
        self.fan_out.queue.forget_lanes();
        if let Some(group) = &mut self.fan_out.group {
            group.cancel_queued();
        }
    }

    pub fn conclude(&mut self) -> Ending {
        if self.fan_out.queue.is_pausing() {
            self.fan_out.queue.complete_pause();
            return Ending::Paused;
        }
        if let Some(group) = self.fan_out.group.take() {
            group.join();
        }
        Ending::Joined
    }
}
