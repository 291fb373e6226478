//! Large logs in several shapes.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

#[derive(Debug, Clone, Copy)]
pub enum Shape {
    /// One fan-out of numbered branches that queue for 64 slots, as the runtime records it.
    Limited,
    /// Branches with long names, Unix times and counters, as a script prints them.
    Named,
    /// Agents that each call four tools.
    Nested,
}

impl Shape {
    pub fn events_per_lane(self) -> usize {
        if matches!(self, Self::Limited) { 3 } else { 2 }
    }
}

pub fn write(folder: &Path, shape: Shape, events: usize) -> PathBuf {
    let lanes = events / shape.events_per_lane();
    let (mut random, mut lines) = (fastrand::Rng::with_seed(1), Vec::with_capacity(events));
    let mut free_at: BinaryHeap<_> = (0..64).map(|_| Reverse(0_u64)).collect();
    for id in (0..lanes).step_by(if matches!(shape, Shape::Nested) { 5 } else { 1 }) {
        let Reverse(start) = free_at.pop().unwrap();
        let finish = start + random.u64(500_000..3_000_000);
        free_at.push(Reverse(finish));
        let status =
            if random.u32(..1000) == 0 { r#","status":"failed","error":"HTTP 503""# } else { "" };
        let mut event = |t: u64, event: &str, fields: String| {
            lines.push((t, format!(r#""event":"{event}",{fields}"#)));
        };
        match shape {
            Shape::Limited => {
                event(0, "queue", format!(r#""branch":{id},"label":"item-{id}","group":"fetch""#));
                event(start, "start", format!(r#""branch":{id}"#));
                event(finish, "finish", format!(r#""branch":{id}{status}"#));
            }
            Shape::Named => {
                let branch = format!(r#""branch":"https://example.com/users/{id}/profile""#);
                event(start, "start", branch.clone());
                event(
                    finish,
                    "finish",
                    format!(r#"{branch},"counters":{{"tokens":{}}}{status}"#, random.u32(..5000)),
                );
            }
            Shape::Nested => {
                event(
                    start,
                    "start",
                    format!(r#""branch":{id},"label":"agent {id}","group":"agents""#),
                );
                for tool in id + 1..id + 5 {
                    event(
                        start + 1000,
                        "start",
                        format!(
                            r#""branch":{tool},"label":"tool {tool}","group":"tools","parent":{id}"#
                        ),
                    );
                    event(
                        random.u64(start + 2000..finish),
                        "finish",
                        format!(r#""branch":{tool}"#),
                    );
                }
                event(finish, "finish", format!(r#""branch":{id}{status}"#));
            }
        }
    }
    lines.sort_by_key(|(t, _)| *t);
    let origin = if matches!(shape, Shape::Named) { 1_798_761_600 } else { 0 };
    let path = folder.join(format!("{shape:?}.jsonl"));
    let mut file = BufWriter::new(File::create(&path).unwrap());
    for (t, fields) in lines {
        writeln!(file, r#"{{"t":{}.{:06},{fields}}}"#, origin + t / 1_000_000, t % 1_000_000)
            .unwrap();
    }
    file.into_inner().unwrap().sync_all().unwrap();
    path
}
