//! Chrome's Trace Event JSON. Spans name no parent here: on each track, they nest by time.

use std::cmp::Reverse;
use std::ops::Range;

use jiter::Jiter;
use rustc_hash::FxHashMap;

use super::exported::{self, ATTEMPT, Arguments, FAILED_ATTEMPT, WAITING, WHOLE_RUN};
use super::json::{
    Walked, documents, elements, first_key_of_json, members, scalar, scaled, unescaped, written,
};
use super::{Importer, read_spans};
use crate::event::{Format, Text, Time, is_hand_over};
use crate::trace::{Attributes, Extra, Forest, Node, Role, fit_to_show, hash};

pub(super) const IMPORTER: Importer = Importer {
    format: Some(Format::Chrome),
    name: "Chrome traces",
    sign: |start| first_key_of_json(start, &["traceEvents", "ph"]),
    read: |reader, take| read_spans(reader, take, read),
};

/// Describes a slice that profilers write although it is not work, or gives `None` for real work. The slice
/// for the whole run in fanview's own export has an empty description, so the report does not mention it.
fn not_work(name: &str, category: &str) -> Option<&'static str> {
    Some(match (name, category) {
        (_, WHOLE_RUN) => "",
        (_, WAITING) => "queueing and other waits",
        ("worker_idle", _) | (_, "worker_idle") => "Ray's idle time",
        ("Source", _) => "clang's second view of its parsing",
        _ if name.starts_with("Total ") => "clang's totals",
        (_, "critical path component") => "Bazel's critical path",
        (_, "gc notification") => "Bazel's collector pauses",
        _ => return None,
    })
}

/// How a test runner's `status` or `result` says that a test did not pass.
const FAILURES: [&[u8]; 8] =
    [b"fail", b"failed", b"failure", b"error", b"exec-fail", b"timeout", b"timed_out", b"aborted"];

/// A complete span, or one half of a pair of begin and end events. Times are in nanoseconds.
#[derive(Default)]
struct Slice {
    name: Text,
    start: i64,
    end: Option<i64>,
    category: u32,
    closes: bool,
    attributes: Range<u32>,
    error: Option<Box<Text>>,
    exported: Option<Box<Arguments>>,
}

#[derive(Default)]
struct Track {
    whole: Vec<Slice>,
    halves: Vec<Slice>,
    name: Text,
}

/// Identifies a track by process and thread. An asynchronous span has its id in place of the thread, and also
/// its category and scope. The process is empty if that id is global.
type TrackKey<'j> = (&'j [u8], &'j [u8], Option<(u32, &'j [u8])>);

fn read<'j>(text: &'j str, forest: &mut Forest) -> Option<String> {
    let (mut tracks, mut numbers) = (Vec::<Track>::new(), FxHashMap::<TrackKey, usize>::default());
    let known = &mut Attributes::default();
    let mut events = |json: &mut Jiter<'j>| {
        elements(json, |json| {
            let Some((key, phase, slice)) = event(json, known, forest)? else { return Ok(()) };
            let number = *numbers.entry(key).or_insert_with(|| {
                tracks.push(Track::default());
                tracks.len() - 1
            });
            match phase {
                b'X' => tracks[number].whole.push(slice),
                b'M' => tracks[number].name = slice.name,
                _ => tracks[number].halves.push(slice),
            }
            Ok(())
        })
    };
    let is_array = text.trim_start().starts_with('[');
    let fault = documents(text, |json| {
        if is_array {
            events(json)
        } else {
            members(
                json,
                |key, json| if key == b"traceEvents" { events(json) } else { json.next_skip() },
            )
        }
    });
    let mut lone = Vec::new();
    for track in tracks {
        let first = forest.len();
        track.nest(forest);
        lone.extend((forest.len() == first + 1).then_some(first));
    }
    mark_whole_run(forest, &lone);
    // The format allows an array with no closing bracket, so that is not reported as damage.
    let unclosed = is_array && text.trim_end_matches([',', ']', ' ', '\r', '\n']).ends_with('}');
    fault.filter(|fault| !(unclosed && (fault.contains("EOF") || fault.contains("trailing comma"))))
}

fn event<'j>(
    json: &mut Jiter<'j>,
    known: &mut Attributes,
    forest: &mut Forest,
) -> Walked<Option<(TrackKey<'j>, u8, Slice)>> {
    let (mut slice, mut phase, mut start, mut length) = (Slice::default(), 0, None, None);
    let [mut process, mut thread, mut id, mut scope, mut given_name] = [&[][..]; 5];
    let (mut is_local, first_attribute) = (false, forest.attributes.len());
    members(json, |key, json| {
        match key {
            b"ph" => phase = written(json)?.first().copied().unwrap_or(0),
            b"name" => slice.name = scalar(json)?,
            b"cat" => slice.category = forest.intern(&scalar(json)?),
            b"ts" => start = scaled(json, 3)?,
            b"dur" => length = scaled(json, 3)?,
            b"pid" => process = written(json)?,
            b"tid" => thread = written(json)?,
            b"id" => id = written(json)?,
            b"scope" => scope = written(json)?,
            b"id2" => members(json, |key, json| {
                written(json).map(|text| (id, is_local) = (text, key == b"local"))
            })?,
            b"args" => members(json, |key, json| {
                let value = written(json)?;
                given_name = if key == b"name" { value } else { given_name };
                slice.note(key, value, known, forest);
                Ok(())
            })?,
            _ => json.next_skip()?,
        }
        Ok(())
    })?;
    if !b"XBbS".contains(&phase) {
        forest.attributes.truncate(first_attribute);
    }
    slice.attributes = first_attribute as u32..forest.attributes.len() as u32;
    let key = match (phase, start) {
        (b'M', _) if slice.name == "thread_name" => {
            return Ok(Some((
                (process, thread, None),
                phase,
                Slice { name: unescaped(given_name), ..slice },
            )));
        }
        (b'X' | b'B' | b'E', Some(_)) => (process, thread, None),
        (b'b' | b'e' | b'S' | b'F', Some(_)) => {
            (if is_local { process } else { &[] }, id, Some((slice.category, scope)))
        }
        (b'X' | b'B' | b'b' | b'S', None) => {
            forest.timeless += 1;
            return Ok(None);
        }
        _ => return Ok(None),
    };
    let start = start.unwrap_or_default();
    let end = length.filter(|_| phase == b'X').map(|length| start.saturating_add(length));
    Ok(Some((key, phase, Slice { start, end, closes: b"EeF".contains(&phase), ..slice })))
}

impl Slice {
    /// Records one of the slice's `args`. `value` is the raw JSON text, without its quotes.
    fn note(&mut self, key: &[u8], value: &[u8], known: &mut Attributes, forest: &mut Forest) {
        let mut fail = |why: &[u8]| _ = self.error.get_or_insert_with(|| unescaped(why).into());
        match (key, value) {
            (b"error", b"" | b"false" | b"0" | b"null") => {}
            (b"error", [b'{', ..]) => self.error = Some(message_in(value).into()),
            (b"error", _) => self.error = Some(unescaped(value).into()),
            (b"lane", _) => {
                self.exported.get_or_insert_default().lane = unescaped(value).parse().ok()
            }
            (b"retried", _) => {
                self.exported.get_or_insert_default().retried = Some(unescaped(value))
            }
            (b"status", _) => self.exported.get_or_insert_default().status = unescaped(value),
            (b"result", [b'{', ..]) => {
                let check = |key: &[u8], json: &mut Jiter<'_>| {
                    written(json)
                        .map(|status| {
                            (key == b"status" && FAILURES.contains(&status)).then(|| fail(status))
                        })
                        .map(drop)
                };
                members(&mut Jiter::new(value), check).ok();
            }
            (b"result" | b"outcome", _) if FAILURES.contains(&value) => fail(value),
            (b"success", b"false") => fail(b""),
            (_, [b'{' | b'[', ..]) => {}
            _ => {
                let (key, value) = match known.role(key) {
                    Role::Shown => (
                        forest.intern(&String::from_utf8_lossy(key)),
                        fit_to_show(&unescaped(value)),
                    ),
                    Role::Hashed(key) => (forest.intern(key), hash(value)),
                    _ => return,
                };
                forest.attributes.push((key, value));
            }
        }
    }
}

/// The message of an error that is a JSON object. Two lines are kept, because nextest's `description` has a
/// panic's message on its second line.
fn message_in(error: &[u8]) -> Text {
    let mut message = Text::default();
    let read = members(&mut Jiter::new(error), |key, json| {
        let text = scalar(json)?;
        if key == b"description" || key.ends_with(b"message") && message.is_empty() {
            message = text.lines().take(2).collect::<Vec<_>>().join(" ").into();
        }
        Ok(())
    });
    read.map(|()| message).unwrap_or_default()
}

/// Finds the slice that test runners and profilers add for the whole run, and marks it as not work. That
/// slice is alone on its track (`lone` lists such slices), encloses all others, and has a category of its
/// own. The category tells it from a long test, which shares its category with the other tests.
fn mark_whole_run(forest: &mut Forest, lone: &[usize]) {
    let nodes = &mut forest.nodes;
    let extent = |node: &Node| (node.start, node.end.unwrap_or(Time::MAX));
    let Some(&span) = lone.iter().max_by_key(|&&span| extent(&nodes[span]).1 - nodes[span].start)
    else {
        return;
    };
    let (whole, (from, to)) = (&nodes[span], extent(&nodes[span]));
    let is_inside = |node: &Node| {
        let sticks_out = (from - node.start).max(extent(node).1 - to);
        node.category != whole.category && is_hand_over(sticks_out, to - from, to - from)
    };
    let is_whole =
        nodes.len() > 2 && nodes.iter().filter(|node| !is_inside(node)).take(2).count() == 1;
    if is_whole && whole.extra.as_ref().is_none_or(|extra| extra.not_work.is_none()) {
        let extra = nodes[span].extra.get_or_insert_default();
        (extra.not_work, extra.is_whole_run) = (Some("a span for the whole run"), true);
    }
}

impl Track {
    fn pair_halves(&mut self) {
        self.halves.sort_by_key(|half| half.start);
        let mut open: Vec<Slice> = Vec::new();
        for half in self.halves.drain(..) {
            if !half.closes {
                open.push(half);
                continue;
            }
            // An end event with a name closes only a begin event of that name. The search is bounded, or a
            // file full of unmatched ends would take quadratic time.
            let closes = |begun: &Slice| half.name.is_empty() || begun.name == half.name;
            if let Some(depth) = open.iter().rev().take(64).position(closes) {
                let begun = open.remove(open.len() - 1 - depth);
                self.whole.push(Slice {
                    end: Some(half.start),
                    error: half.error.or(begun.error),
                    exported: half.exported.or(begun.exported),
                    ..begun
                });
            }
        }
        self.whole.extend(open);
    }

    fn nest(mut self, forest: &mut Forest) {
        self.pair_halves();
        let end = |slice: &Slice| slice.end.unwrap_or(i64::MAX);
        self.whole.sort_by_key(|slice| (slice.start, Reverse(end(slice))));
        let (worker, mut around) = (forest.intern(&self.name), Vec::<(i64, u64)>::new());
        let mut lanes = exported::Lanes::default();
        for slice in self.whole {
            let category = forest.text(slice.category);
            let (not_work, is_whole_run) = (not_work(&slice.name, category), category == WHOLE_RUN);
            let (error, is_plain) = (slice.error.map(|error| *error), not_work.is_none());
            let mut node = Node {
                key: forest.len() as u64 + 1,
                category: slice.category,
                worker,
                attributes: slice.attributes,
                name: slice.name,
                start: Time::from_nanos(slice.start),
                end: slice.end.map(Time::from_nanos),
                extra: (error.is_some() || !is_plain)
                    .then(|| Extra { error, not_work, is_whole_run, ..Extra::default() }.into()),
                ..Node::default()
            };
            if let Some(arguments) = slice.exported {
                match (category, arguments.lane) {
                    (ATTEMPT | FAILED_ATTEMPT, Some(lane)) => {
                        lanes.add(lane, node, *arguments);
                        continue;
                    }
                    (WHOLE_RUN, _) => exported::apply_status(&mut node, &arguments.status),
                    _ if FAILURES.contains(&arguments.status.as_bytes()) => {
                        node.extra.get_or_insert_default().error.get_or_insert(arguments.status);
                    }
                    _ => {}
                }
            }
            // A slice that outlasts the slice it starts in still becomes its child, since both are one
            // thread's work.
            while around.pop_if(|(end, _)| *end <= slice.start).is_some() {}
            let outer = around.last().copied();
            around.push((slice.end.unwrap_or(outer.map_or(i64::MAX, |(end, _)| end)), node.key));
            forest.push(Node { parent: outer.map(|(_, key)| key), ..node });
        }
        for lane in lanes.into_nodes() {
            forest.push(Node { key: forest.len() as u64 + 1, ..lane });
        }
    }
}
