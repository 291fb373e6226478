//! Runs the branches of one fan-out, with constant work for each arrival.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll};

use futures::Stream;
use futures::future::OptionFuture;
use tokio_util::sync::CancellationToken;

use super::pool::Pool;
use super::queue::{Queue, Seat};
use super::slice::Slice;
use super::{Launch, Leg, LegLane, Settings, Stop};
use crate::event::Text;
use crate::runtime::error::Place;
use crate::runtime::report::{Group, Lane, OwnedLane};
use crate::runtime::{Interruption, NodeError, TaskError};

/// Starts and woken branches alternate in rounds, so that neither starves the other.
const STARTS_PER_ROUND: u32 = 128;
/// How far a stream is read ahead of the limit, so that waiting items show as queued.
const READ_AHEAD: usize = 1024;

/// What the branches gave, by position.
pub struct Results<T> {
    pub(in crate::runtime) values: Vec<Option<T>>,
    /// Those that a fan-out which keeps going set aside, in order.
    pub(in crate::runtime) failures: Vec<(usize, NodeError)>,
}

pub enum Ending {
    Joined,
    Paused,
    /// The outside token was cancelled. Branches with no result have neither value nor failure.
    Cancelled(NodeError),
    Failed(TaskError),
}

/// A fan-out. Between runs, which is while it is paused, it holds no future.
pub struct Scheduler<Item, T> {
    queue: Queue<Item>,
    results: Results<T>,
    group: Option<Group>,
}

impl<Item, T> Scheduler<Item, T> {
    pub fn new<E>(items: Vec<Item>, settings: &Settings<E>) -> Self {
        Self {
            results: Results {
                values: Vec::with_capacity(items.len()),
                failures: Vec::new(),
            },
            queue: Queue::new(items, limit(settings), settings.sequential),
            group: None,
        }
    }

    /// Opens the fan-out under `parent`. To an earlier watcher, it ends here.
    pub fn report_under<E>(&mut self, parent: Option<Arc<Lane>>, settings: &Settings<E>) {
        self.queue.forget_lanes();
        self.group =
            parent.map(|parent| Group::open(parent, &settings.name().into(), limit(settings)));
    }

    pub fn paused(&self) -> impl Iterator<Item = &Item> {
        self.queue.paused()
    }

    pub fn take_results(&mut self) -> Results<T> {
        let mut failures = std::mem::take(&mut self.results.failures);
        failures.sort_unstable_by_key(|(index, _)| *index);
        let mut values = std::mem::take(&mut self.results.values);
        values.resize_with(self.queue.started + self.queue.unstarted.len(), || None);
        Results { values, failures }
    }

    /// Runs the waiting branches and those that `more` brings, until the join or a pause.
    pub async fn run<E, F: Future<Output = Leg<T, Item>>>(
        &mut self,
        settings: &Settings<E>,
        stop: Option<&Stop>,
        more: Option<Pin<&mut impl Stream<Item = Item>>>,
        label: impl Fn(usize, &Item) -> Text,
        launch: impl FnMut(Launch<Item>) -> F,
    ) -> Ending {
        self.queue.resume();
        let mut running = Running {
            pool: Pool::with_capacity(self.queue.unstarted.len().min(STARTS_PER_ROUND as usize)),
            fan_out: self,
            more,
            label,
            launch,
            cancel: settings.cancel.as_ref(),
            keep_going: settings.keep_going,
            starts_left: STARTS_PER_ROUND,
            stopping: false,
        };
        let cancelled = OptionFuture::from(running.cancel.map(CancellationToken::cancelled));
        let mut cancelled = pin!(cancelled);
        let halt = poll_fn(|cx| {
            if running.cancel.is_some() && cancelled.as_mut().poll(cx).is_ready() {
                return Poll::Ready(Err(Halt::Cancelled));
            }
            running.poll(cx)
        });
        let ending = match halt.await {
            Ok(()) => return running.conclude(),
            Err(Halt::Failed(error)) => Ending::Failed(*error),
            Err(Halt::Cancelled) => {
                let place = Place::fan_out(settings.name());
                Ending::Cancelled(NodeError::at(place, 0, Interruption::Cancelled.into()))
            }
        };
        running.start_no_more();
        if let Some(stop) = stop {
            Box::pin(stop.wind_down(poll_fn(|cx| running.poll(cx)))).await;
        }
        ending
    }
}

fn limit<E>(settings: &Settings<E>) -> Option<usize> {
    (settings.limit > 0).then_some(settings.limit)
}

enum Halt {
    Cancelled,
    Failed(Box<TaskError>),
}

/// A fan-out while it runs.
struct Running<'a, Item, T, F, More, Label, Launcher> {
    pool: Pool<F, Seat>,
    fan_out: &'a mut Scheduler<Item, T>,
    more: Option<Pin<&'a mut More>>,
    label: Label,
    launch: Launcher,
    cancel: Option<&'a CancellationToken>,
    keep_going: bool,
    starts_left: u32,
    /// The fan-out has failed or was cancelled, and its branches have their grace.
    stopping: bool,
}

impl<Item, T, F, More, Label, Launcher> Running<'_, Item, T, F, More, Label, Launcher>
where
    F: Future<Output = Leg<T, Item>>,
    More: Stream<Item = Item>,
    Label: Fn(usize, &Item) -> Text,
    Launcher: FnMut(Launch<Item>) -> F,
{
    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Halt>> {
        let mut slice = Slice::begin(self.fan_out.group.as_ref());
        loop {
            let Some(slot) = self.next_slot(cx) else {
                if self.pool.is_empty() && self.is_cancelled() && self.has_work_left() {
                    return Poll::Ready(Err(Halt::Cancelled));
                }
                self.announce_if(|_| true);
                let done = self.pool.is_empty() && self.more.is_none();
                return if done {
                    Poll::Ready(Ok(()))
                } else {
                    Poll::Pending
                };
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
                let (index, lane) = (
                    seat.index,
                    LegLane(seat.lane.as_ref().map(OwnedLane::share)),
                );
                return Some(
                    self.pool
                        .insert(seat, || (self.launch)(Launch { index, item, lane })),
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
        let Scheduler {
            queue,
            group,
            results,
        } = &mut *self.fan_out;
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
            && queue.unstarted.len() < READ_AHEAD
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
                group.queue((self.label)(
                    queue.started + position,
                    &queue.unstarted[position],
                ));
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
    fn start_no_more(&mut self) {
        self.announce_if(|_| true);
        self.stopping = true;
        self.more = None;
        self.cancel = None;
        self.fan_out.queue.forget_lanes();
        if let Some(group) = &mut self.fan_out.group {
            group.cancel_queued();
        }
    }

    fn conclude(&mut self) -> Ending {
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
