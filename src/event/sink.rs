//! The queue between a run and whoever watches it. Sending never waits for the reader.

use std::collections::{HashMap, VecDeque};
use std::pin::Pin;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Wake, Waker, ready};
use std::thread::{self, Thread};
use std::time::Duration;

use futures::Stream;
use tokio::time::Instant;

use super::{Event, Id, Kind, Time};

/// How many bytes of output may wait for a slow reader. Any more are left out, and counted in `omitted`.
const OUTPUT_BACKLOG: usize = 8 << 20;
/// When output is left out, each branch's last this many bytes are still kept, since errors come last.
const KEPT_END: usize = 1 << 10;
/// The most bytes of text in one output event. Even if every byte needs a six-byte JSON escape, the event
/// stays far below the log's limit on the length of a line.
const OUTPUT_PIECE: usize = 64 << 10;

/// Opens a queue of events whose clock, tokio's, starts now.
pub fn channel() -> (Sink, Events) {
    let shared = Arc::new(Shared {
        origin: Instant::now(),
        next_id: AtomicU64::new(1),
        queue: Mutex::default(),
    });
    let events = Events { shared: shared.clone(), taken: VecDeque::new() };
    (Sink(shared), events)
}

#[derive(Debug)]
struct Shared {
    origin: Instant,
    next_id: AtomicU64,
    queue: Mutex<Queue>,
}

impl Shared {
    fn queue(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[derive(Debug, Default)]
struct Queue {
    events: Vec<Event>,
    output_bytes: usize,
    /// Per branch, the position in `events` of the note that counts its dropped output.
    omissions: HashMap<Option<Id>, usize>,
    reader: Option<Waker>,
    /// The reader is woken once there are this many events.
    enough: usize,
    closed: bool,
}

impl Queue {
    #[inline]
    fn push(&mut self, event: Event) {
        if let Kind::Output { branch, text, omitted } = &event.kind {
            if self.output_bytes >= OUTPUT_BACKLOG {
                return self.omit(event.t, branch.as_ref(), text, *omitted);
            }
            self.output_bytes += text.len() + size_of::<Event>();
        }
        self.events.push(event);
    }

    fn omit(&mut self, t: Time, branch: Option<&Id>, more: &str, omitted_before: u64) {
        let index = *self.omissions.entry(branch.cloned()).or_insert_with_key(|branch| {
            let kind = Kind::Output { branch: branch.clone(), text: String::new(), omitted: 0 };
            self.events.push(Event { t, kind });
            self.events.len() - 1
        });
        let note = &mut self.events[index];
        let Kind::Output { text, omitted, .. } = &mut note.kind else {
            return;
        };
        let end =
            |text: &str, length: usize| text.ceil_char_boundary(text.len().saturating_sub(length));
        let skipped = end(more, KEPT_END);
        let room = if skipped > 0 || omitted_before > 0 { 0 } else { KEPT_END - more.len() };
        let dropped = text.drain(..end(text, room)).as_str().len();
        text.push_str(&more[skipped..]);
        *omitted += omitted_before + (dropped + skipped) as u64;
        note.t = t;
    }
}

/// The sending end of [`channel`].
#[derive(Debug, Clone)]
pub struct Sink(Arc<Shared>);

impl Sink {
    /// The time since the channel was opened.
    pub fn now(&self) -> Time {
        self.0.origin.elapsed().into()
    }

    /// Whether both send to the same queue.
    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// Reserves `count` consecutive branch numbers and returns the first.
    pub(crate) fn reserve_ids(&self, count: u64) -> u64 {
        self.0.next_id.fetch_add(count, Ordering::Relaxed)
    }

    /// Sends an event that happens now.
    pub fn emit(&self, kind: Kind) {
        let t = self.now();
        self.emit_all([Event { t, kind }]);
    }

    /// Sends events that carry their own times. The iterator runs while the queue is locked, so it would
    /// deadlock if it sent to this sink itself.
    pub fn emit_all(&self, events: impl IntoIterator<Item = Event>) {
        self.send(|queue| events.into_iter().for_each(|event| queue.push(event)));
    }

    /// Sends printed text. Unlike other events, it is shortened if the reader falls far behind.
    pub(crate) fn output(&self, branch: Option<&Id>, mut text: &str) {
        let t = self.now();
        self.send(|queue| {
            while !text.is_empty() && queue.output_bytes < OUTPUT_BACKLOG {
                let (piece, rest) = text.split_at(text.floor_char_boundary(OUTPUT_PIECE));
                let kind = Kind::Output { branch: branch.cloned(), text: piece.into(), omitted: 0 };
                queue.push(Event { t, kind });
                text = rest;
            }
            if !text.is_empty() {
                queue.omit(t, branch, text, 0);
            }
        });
    }

    /// Ends the stream once the reader has had all that was sent. Later events are ignored.
    pub fn close(&self) {
        self.send(|queue| queue.closed = true);
    }

    fn send(&self, change: impl FnOnce(&mut Queue)) {
        let mut queue = self.0.queue();
        if queue.closed {
            return;
        }
        change(&mut queue);
        let ready = queue.closed || queue.events.len() >= queue.enough;
        let reader = queue.reader.take_if(|_| ready);
        drop(queue);
        if let Some(reader) = reader {
            reader.wake();
        }
    }
}

/// The receiving end of [`channel`]: a [`Stream`] that ends when the sink is closed.
#[derive(Debug)]
pub struct Events {
    shared: Arc<Shared>,
    taken: VecDeque<Event>,
}

impl Events {
    /// Replaces `batch` with all events that have arrived, waiting for at least one.
    /// Returns `false` at the end of the stream.
    pub(crate) async fn next_batch(&mut self, batch: &mut Vec<Event>) -> bool {
        batch.clear();
        batch.extend(self.taken.drain(..));
        !batch.is_empty() || std::future::poll_fn(|cx| self.poll_batch(cx, batch)).await
    }

    /// Blocks this thread for `length`, or until `enough` events are waiting or the stream ends.
    /// A reader that does this between batches spares the run a wake-up for each event.
    pub(crate) fn gather(&self, length: Duration, enough: usize) {
        struct Unpark(Thread);

        impl Wake for Unpark {
            fn wake(self: Arc<Self>) {
                self.0.unpark();
            }
        }

        let mut queue = self.shared.queue();
        if !queue.closed && queue.events.len() < enough {
            (queue.reader, queue.enough) =
                (Some(Arc::new(Unpark(thread::current())).into()), enough);
            drop(queue);
            thread::park_timeout(length);
        }
    }

    /// Swaps buffers with the queue, so that a steady run allocates nothing.
    fn poll_batch(&self, cx: &Context<'_>, empty: &mut Vec<Event>) -> Poll<bool> {
        let mut queue = self.shared.queue();
        if queue.events.is_empty() && !queue.closed {
            (queue.reader, queue.enough) = (Some(cx.waker().clone()), 0);
            return Poll::Pending;
        }
        std::mem::swap(&mut queue.events, empty);
        queue.output_bytes = 0;
        queue.omissions.clear();
        Poll::Ready(!empty.is_empty())
    }
}

impl Stream for Events {
    type Item = Event;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Event>> {
        if self.taken.is_empty() {
            let mut batch = Vec::new();
            ready!(self.poll_batch(cx, &mut batch));
            self.taken = batch.into();
        }
        Poll::Ready(self.taken.pop_front())
    }
}

/// Closes the queue, since events would otherwise pile up with nobody to read them.
impl Drop for Events {
    fn drop(&mut self) {
        let mut queue = self.shared.queue();
        queue.closed = true;
        queue.events = Vec::new();
    }
}
