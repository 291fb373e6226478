//! Stores the spans from any source compactly. A span that arrives twice is stored once.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::event::{Id, Span, SpanRetry, Status, Text, Time};

#[derive(Default)]
pub(crate) struct Node {
    /// Ids are opaque and long, so only a hash of each is kept.
    pub key: u64,
    pub parent: Option<u64>,
    /// This and the next three fields are interned strings, which [`Forest::text`] looks up.
    pub trace: u32,
    pub category: u32,
    pub worker: u32,
    pub service: u32,
    /// The range of [`Forest::attributes`] that belongs to this span.
    pub attributes: Range<u32>,
    pub name: Text,
    pub start: Time,
    pub end: Option<Time>,
    pub extra: Option<Box<Extra>>,
}

/// The fields that most spans lack. They are boxed separately to keep a [`Node`] small.
#[derive(Default, PartialEq)]
pub(crate) struct Extra {
    pub error: Option<Text>,
    pub details: Text,
    /// A description of the span, if its format knows that it is not work.
    pub not_work: Option<&'static str>,
    /// Whether the span stands for the run itself, and so gives the run its start and its end.
    pub is_whole_run: bool,
    pub counters: BTreeMap<Text, f64>,
    pub retries: Vec<SpanRetry>,
    pub part_of: Text,
    pub inside: Option<Id>,
    /// How the span ended, if the file says so outright. Otherwise it failed if it has an `error`.
    pub status: Option<Status>,
    /// For a span that never ended, the last time at which it is known to have been open.
    pub open_until: Option<Time>,
    /// Stretches in which it did no work, in time order.
    pub waits: Vec<(Time, Time)>,
}

impl Node {
    /// How the span ended, with its error message unless that is empty.
    pub fn outcome(&self) -> (Status, Option<Text>) {
        let Some(Extra { status, error, .. }) = self.extra.as_deref() else {
            return (Status::Ok, None);
        };
        let implied = if error.is_some() { Status::Failed } else { Status::Ok };
        (status.unwrap_or(implied), error.clone().filter(|error| !error.is_empty()))
    }
}

pub(crate) struct Forest {
    pub(crate) nodes: Vec<Node>,
    /// The attributes of all spans, each as its interned key and its value.
    pub(crate) attributes: Vec<(u32, Text)>,
    texts: Vec<Text>,
    numbers: FxHashMap<Text, u32>,
    /// The first node with each key. Chrome's spans, whose keys are their positions, are not in it.
    by_key: FxHashMap<u64, u32>,
    /// How many spans with a start and an end have been seen, repeats included.
    pub complete: usize,
    /// How many spans have been dropped to make room.
    pub forgotten: usize,
    /// How many spans were skipped for having no start.
    pub(crate) timeless: usize,
}

impl Default for Forest {
    fn default() -> Self {
        let numbers = FxHashMap::from_iter([(Text::default(), 0)]);
        Self {
            nodes: Vec::new(),
            attributes: Vec::new(),
            texts: vec![Text::default()],
            numbers,
            by_key: FxHashMap::default(),
            complete: 0,
            forgotten: 0,
            timeless: 0,
        }
    }
}

impl Forest {
    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    pub(crate) fn intern(&mut self, text: &str) -> u32 {
        self.numbers.get(text).copied().unwrap_or_else(|| {
            self.numbers.insert(text.into(), self.texts.len() as u32);
            self.texts.push(text.into());
            self.texts.len() as u32 - 1
        })
    }

    pub(crate) fn text(&self, number: u32) -> &str {
        &self.texts[number as usize]
    }

    pub(crate) fn attributes_of(&self, span: usize) -> &[(u32, Text)] {
        let Range { start, end } = self.nodes[span].attributes;
        &self.attributes[start as usize..end as usize]
    }

    fn keep_attributes(
        &mut self,
        attributes: impl IntoIterator<Item = (impl AsRef<str>, Text)>,
    ) -> Range<u32> {
        let first = self.attributes.len() as u32;
        for (key, value) in attributes {
            let key = self.intern(key.as_ref());
            self.attributes.push((key, value));
        }
        first..self.attributes.len() as u32
    }

    /// Whether the spans came with ids, by which they can name their parents. Chrome's spans do not.
    pub(crate) fn names_parents(&self) -> bool {
        !self.by_key.is_empty()
    }

    pub(crate) fn position(&self, key: u64) -> Option<usize> {
        let position = if self.by_key.is_empty() {
            key.checked_sub(1)? as usize
        } else {
            *self.by_key.get(&key)? as usize
        };
        self.nodes.get(position).filter(|node| node.key == key).map(|_| position)
    }

    pub(crate) fn push(&mut self, node: Node) {
        self.complete += usize::from(node.end.is_some());
        self.nodes.push(node);
    }

    /// Adds a span, or replaces the stored copy of it if that is still open. Returns the span's position, or
    /// `None` if it was already stored with its end.
    pub fn add(&mut self, span: Span) -> Option<usize> {
        let Span {
            trace,
            id,
            parent,
            name,
            worker,
            service,
            attributes,
            start,
            end,
            error,
            cancelled,
            details,
            counters,
            retries,
            part_of,
            inside,
            ..
        } = span;
        let key_of = |id: &str| {
            let mut hasher = DefaultHasher::new();
            (&trace, id).hash(&mut hasher);
            hasher.finish()
        };
        let status = cancelled.then_some(Status::Cancelled);
        let extra = Extra {
            error,
            details,
            counters,
            retries,
            part_of,
            inside,
            status,
            ..Extra::default()
        };
        let node = Node {
            key: key_of(&id),
            parent: (!parent.is_empty()).then(|| key_of(&parent)),
            trace: self.intern(&trace),
            category: 0,
            worker: self.intern(&worker),
            service: self.intern(&service),
            attributes: self.keep_attributes(attributes),
            name,
            start,
            end,
            extra: (extra != Extra::default()).then(|| extra.into()),
        };
        let first = *self.by_key.entry(node.key).or_insert(self.nodes.len() as u32) as usize;
        // Different spans sometimes share an id, so times and names are compared too, and such spans are all
        // kept.
        let is_same = |known: &&mut Node| {
            known.start == start
                && (known.end.is_none()
                    || end.is_none()
                    || known.end == end && known.name == node.name)
        };
        match self.nodes.get_mut(first).filter(is_same) {
            Some(known) if known.end.is_some() => {
                self.complete += usize::from(end.is_some());
                None
            }
            Some(known) => {
                self.complete += usize::from(end.is_some());
                *known = node;
                Some(first)
            }
            None => {
                self.push(node);
                Some(self.nodes.len() - 1)
            }
        }
    }

    /// Adds a span from an importer. `None` stands for a span with no start, which is only counted.
    pub fn add_if_timed(&mut self, span: Option<Span>) {
        self.timeless += usize::from(span.is_none());
        span.map(|span| self.add(span));
    }

    /// If there are more than `most` spans, keeps the newest `most / 2` and a bounded number of older open
    /// ones.
    pub fn keep_within(&mut self, most: usize) {
        if self.nodes.len() <= most {
            return;
        }
        let (old, mut open) = (std::mem::take(self), 0);
        (self.complete, self.forgotten) = (old.complete, old.forgotten);
        let first_kept = old.nodes.len() - most / 2;
        for (position, node) in old.nodes.into_iter().enumerate() {
            open += usize::from(node.end.is_none());
            if position < first_kept && (node.end.is_some() || open > most / 4) {
                self.forgotten += 1;
                continue;
            }
            let [trace, worker, service] = [node.trace, node.worker, node.service]
                .map(|number| self.intern(&old.texts[number as usize]));
            self.by_key.entry(node.key).or_insert(self.nodes.len() as u32);
            let kept =
                old.attributes[node.attributes.start as usize..node.attributes.end as usize].iter();
            let attributes = self.keep_attributes(
                kept.map(|(key, value)| (&old.texts[*key as usize], value.clone())),
            );
            self.nodes.push(Node { trace, worker, service, attributes, ..node });
        }
    }
}
