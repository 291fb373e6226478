//! Results as they come.
//!
//! The fan-out runs in a tokio task of its own. If the reader had to poll it, the calls would make no
//! progress while the reader was busy. They could then time out, or hold places in a budget that the reader
//! is waiting for.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::{Context, Poll, ready};

use futures::future::BoxFuture;
use futures::task::AtomicWaker;
use futures::{FutureExt, Stream};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tracing::Instrument;
use tracing::instrument::WithSubscriber;

use super::on_failure::no_result;
use super::plan::Over;
use crate::event::Text;
use crate::runtime::NodeError;
use crate::runtime::emit::{self, Scoped};
use crate::runtime::schedule::{Attempt, Collect, owned};

/// Each item of a fan-out with its result. See [`FanOut::stream`](crate::FanOut::stream).
#[must_use = "a stream does nothing until it is polled"]
pub struct ResultStream<Item, T> {
    /// Spawns the fan-out when it is first polled, and is `None` once that is over.
    running: Option<BoxFuture<'static, ()>>,
    received: UnboundedReceiver<Message<Item, T>>,
    unread: Arc<Unread>,
    /// If results keep the items' order, the position of the next one.
    next: Option<usize>,
    /// Results that arrived before an earlier item's result, by position.
    early: BTreeMap<usize, Message<Item, T>>,
}

struct Message<Item, T> {
    index: usize,
    item: Item,
    result: Result<T, NodeError>,
    /// Whether this result counts towards `most_unread`. A result from a checkpoint does not, because it is
    /// in memory anyway and delaying starts would save nothing.
    is_counted: bool,
}

/// How many results the reader has yet to take.
#[derive(Default)]
struct Unread {
    count: AtomicUsize,
    scheduler: AtomicWaker,
}

/// The scheduler's end of a [`ResultStream`].
pub struct Outbox<Item, T> {
    sender: UnboundedSender<Message<Item, T>>,
    unread: Arc<Unread>,
    most_unread: usize,
    /// The items of the running branches.
    items: HashMap<usize, Item>,
}

impl<Item: Clone + Send + 'static, T: Send + 'static> ResultStream<Item, T> {
    /// No branch starts while `most_unread` results wait.
    pub(super) fn new<F>(
        name: Text,
        most_unread: usize,
        run: impl FnOnce(Outbox<Item, T>) -> F,
    ) -> Self
    where
        F: Future<Output = Over<Item, Outbox<Item, T>>> + Send + 'static,
    {
        let ((sender, received), unread) = (unbounded_channel(), Arc::<Unread>::default());
        let run =
            run(Outbox { sender, unread: unread.clone(), most_unread, items: HashMap::new() });
        let run = async move {
            let (ending, mut scheduler) = run.await;
            let mut dropped: Vec<_> = scheduler.results.items.drain().collect();
            dropped.sort_unstable_by_key(|(index, _)| *index);
            for (index, item) in
                dropped.into_iter().chain(std::iter::from_fn(|| scheduler.queue.pop()))
            {
                scheduler.results.send(index, item, Err(no_result(index, &ending, &name)), false);
            }
        };
        let running = async move {
            let run = Attempt::current().unwrap_or_default().scope(run);
            let run = Scoped::new(emit::current(), run).in_current_span().with_current_subscriber();
            owned(tokio::spawn(run)).await;
        };
        Self {
            running: Some(running.boxed()),
            received,
            unread,
            next: None,
            early: BTreeMap::new(),
        }
    }

    pub(super) fn in_order(self) -> Self {
        Self { next: Some(0), ..self }
    }
}

impl<Item, T> ResultStream<Item, T> {
    fn poll_message(&mut self, cx: &mut Context<'_>) -> Poll<Option<Message<Item, T>>> {
        let (Some(next), early) = (&mut self.next, &mut self.early) else {
            return self.received.poll_recv(cx);
        };
        while !early.contains_key(next) {
            let Some(message) = ready!(self.received.poll_recv(cx)) else { break };
            early.insert(message.index, message);
        }
        *next += 1;
        Poll::Ready(early.pop_first().map(|(_, message)| message))
    }
}

impl<Item, T> Unpin for ResultStream<Item, T> {}

impl<Item, T> Stream for ResultStream<Item, T> {
    type Item = (Item, Result<T, NodeError>);

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.running.take_if(|running| running.poll_unpin(cx).is_ready());
        let Some(message) = ready!(self.poll_message(cx)) else {
            // The stream ends only after the task has, so that a panic in the task, such as in the caller's
            // `label` closure, reaches the reader.
            return if self.running.is_some() { Poll::Pending } else { Poll::Ready(None) };
        };
        if message.is_counted {
            self.unread.count.fetch_sub(1, Ordering::AcqRel);
            self.unread.scheduler.wake();
        }
        Poll::Ready(Some((message.item, message.result)))
    }
}

impl<Item, T> fmt::Debug for ResultStream<Item, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResultStream").field("unread", &self.unread.count).finish_non_exhaustive()
    }
}

impl<Item, T> Outbox<Item, T> {
    fn send(&self, index: usize, item: Item, result: Result<T, NodeError>, is_counted: bool) {
        self.unread.count.fetch_add(is_counted.into(), Ordering::AcqRel);
        self.sender.send(Message { index, item, result, is_counted }).ok();
    }

    fn end(&mut self, index: usize, result: Result<T, NodeError>) {
        let item = self.items.remove(&index).expect("its branch has started");
        self.send(index, item, result, true);
    }
}

impl<Item: Clone, T> Collect<Item, T> for Outbox<Item, T> {
    fn has_room(&mut self, cx: &Context<'_>) -> bool {
        let has_room = || self.unread.count.load(Ordering::Acquire) < self.most_unread;
        has_room() || {
            self.unread.scheduler.register(cx.waker());
            has_room()
        }
    }

    fn expect(&mut self, index: usize, item: &Item) {
        self.items.insert(index, item.clone());
    }

    fn succeeded(&mut self, index: usize, value: T) {
        self.end(index, Ok(value));
    }

    fn recalled(&mut self, index: usize, item: &Item, value: T) {
        self.send(index, item.clone(), Ok(value), false);
    }

    fn failed(&mut self, index: usize, error: NodeError) {
        self.end(index, Err(error));
    }
}
