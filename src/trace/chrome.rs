//! Chrome's Trace Event JSON. Spans name no parent here: on each track, they nest by time.

use std::cmp::Reverse;

use jiter::Jiter;
use rustc_hash::FxHashMap;

use super::WHOLE_RUN;
use super::exported::{self, ATTEMPT, Arguments, FAILED_ATTEMPT};
use super::forest::{Extra, Forest, Node};
use super::json::{Walked, documents, elements, members, scalar, scaled, written};
use crate::event::{Text, Time};

/// A whole span, or one half of a pair. Times are in nanoseconds.
#[derive(Default)]
struct Slice {
    name: Text,
    start: i64,
    end: Option<i64>,
    category: u32,
    closes: bool,
    error: Option<Box<Text>>,
    exported: Option<Box<Arguments>>,
}

#[derive(Default)]
struct Track {
    whole: Vec<Slice>,
    halves: Vec<Slice>,
    name: Text,
}

/// A process with a thread, or with the category and id of asynchronous spans.
type TrackKey<'j> = (&'j [u8], &'j [u8], Option<u32>);

pub(super) fn read<'j>(text: &'j str, forest: &mut Forest) -> Option<String> {
    let (mut tracks, mut numbers) = (Vec::<Track>::new(), FxHashMap::<TrackKey, usize>::default());
    let mut events = |json: &mut Jiter<'j>| {
        elements(json, |json| {
            let Some((key, phase, slice)) = event(json, forest)? else { return Ok(()) };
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
    for track in tracks {
        track.nest(forest);
    }
    // The format lets a program stop writing its array at any time.
    let unclosed = is_array && text.trim_end_matches([',', ']', ' ', '\r', '\n']).ends_with('}');
    fault.filter(|fault| !(unclosed && (fault.contains("EOF") || fault.contains("trailing comma"))))
}

fn event<'j>(
    json: &mut Jiter<'j>,
    forest: &mut Forest,
) -> Walked<Option<(TrackKey<'j>, u8, Slice)>> {
    let (mut slice, mut phase, mut start, mut length) = (Slice::default(), 0, None, None);
    let ([mut process, mut thread, mut id], mut given_name) = ([&[][..]; 3], Text::default());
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
            b"id2" => members(json, |_, json| written(json).map(|text| id = text))?,
            b"args" => members(json, |key, json| match key {
                b"name" => scalar(json).map(|name| given_name = name),
                b"error" => scalar(json).map(|error| {
                    slice.error =
                        (!["", "false", "0"].contains(&error.as_str())).then(|| error.into())
                }),
                b"lane" => scaled(json, 0).map(|lane| {
                    slice.exported.get_or_insert_default().lane = lane.map(|lane| lane as u64)
                }),
                b"status" => scalar(json)
                    .map(|status| slice.exported.get_or_insert_default().status = status),
                b"retried" => scalar(json)
                    .map(|reason| slice.exported.get_or_insert_default().retried = Some(reason)),
                _ => json.next_skip(),
            })?,
            _ => json.next_skip()?,
        }
        Ok(())
    })?;
    let key = match (phase, start) {
        (b'M', _) if slice.name == "thread_name" => {
            return Ok(Some(((process, thread, None), phase, Slice { name: given_name, ..slice })));
        }
        (b'X' | b'B' | b'E', Some(_)) => (process, thread, None),
        (b'b' | b'e' | b'S' | b'F', Some(_)) => (process, id, Some(slice.category)),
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

impl Track {
    fn pair_halves(&mut self) {
        self.halves.sort_by_key(|half| half.start);
        let mut open: Vec<Slice> = Vec::new();
        for half in self.halves.drain(..) {
            if !half.closes {
                open.push(half);
                continue;
            }
            // An end with another's name closes nothing. The search is bounded, for files full of those.
            let closes = |begun: &Slice| half.name.is_empty() || begun.name == half.name;
            if let Some(depth) = open.iter().rev().take(64).position(closes) {
                let begun = open.remove(open.len() - 1 - depth);
                self.whole.push(Slice {
                    end: Some(half.start),
                    error: half.error.or(begun.error),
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
            let mut node = Node {
                key: forest.len() as u64 + 1,
                parent: None,
                trace: 0,
                category: slice.category,
                worker,
                name: slice.name,
                start: Time::from_nanos(slice.start),
                end: slice.end.map(Time::from_nanos),
                extra: slice
                    .error
                    .map(|error| Box::new(Extra { error: Some(*error), ..Extra::default() })),
            };
            if let Some(arguments) = slice.exported {
                match (forest.text(slice.category), arguments.lane) {
                    (ATTEMPT | FAILED_ATTEMPT, Some(lane)) => {
                        lanes.add(lane, node, *arguments);
                        continue;
                    }
                    (WHOLE_RUN, _) => exported::apply_status(&mut node, &arguments.status),
                    _ => {}
                }
            }
            // One that sticks out of the span around it is still the same thread's work.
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
