//! The output of `go test -json`, from a file or as it comes. A package is a fan-out of its tests.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use jiter::Jiter;
use rustc_hash::FxHashMap;

use super::json::{first_key, members, moment, scalar, scaled, unescaped, written};
use super::{Imported, Importer, Take};
use crate::event::{Branch, Event, Format, Kind, Status, Text, Time};
use crate::log::{Fault, Reader, mend_surrogates};

pub(super) const IMPORTER: Importer = Importer {
    format: Some(Format::GoTest),
    name: "the output of go test -json",
    sign: |start| {
        first_key(start, &["Package", "Test", "ImportPath"]).and(first_key(start, &["Action"]))
    },
    read,
};

/// `Elapsed` is rounded to this.
const STEP: Time = Time::from_millis(10);
/// The prefixes of the lines in which a test binary reports its progress. The lanes show that already, so
/// such lines are left out of the output.
const FRAMING: [&str; 2] = ["=== ", "--- "];

#[derive(Default)]
struct Record {
    t: Option<Time>,
    action: Text,
    package: String,
    test: Text,
    output: String,
    elapsed: Option<Time>,
}

fn parse(line: &str) -> Result<Record, &'static str> {
    let mut record = Record::default();
    let walked = members(&mut Jiter::new(mend_surrogates(line).as_bytes()), |key, json| {
        match key {
            b"Time" => record.t = moment(written(json)?),
            b"Action" => record.action = scalar(json)?,
            b"Package" | b"ImportPath" => record.package = unescaped(written(json)?).into(),
            b"Test" => record.test = scalar(json)?,
            b"Output" => record.output = json.next_str()?.into(),
            b"Elapsed" => record.elapsed = scaled(json, 6)?.map(Time::from_micros),
            _ => json.next_skip()?,
        }
        Ok(())
    });
    match walked {
        Ok(())
            if record.action.starts_with("build-")
                || record.t.is_some() && !record.action.is_empty() =>
        {
            Ok(record)
        }
        Ok(()) if !record.action.is_empty() => {
            Err("it has no `Time` such as 2026-01-05T07:18:00Z, which `go test -json` writes")
        }
        _ => Err("it is not an event of go test -json"),
    }
}

struct Test {
    number: u64,
    /// When it started, or last went on after a pause. `None` during the pause.
    running_since: Option<Time>,
    /// How long the test ran before its latest pause.
    ran: Time,
    latest: Time,
    has_subtests: bool,
    reason: Reason,
}

/// The line of output that best says why something failed, and its rank. A higher rank says more.
#[derive(Default)]
struct Reason(Text, u8);

impl Reason {
    fn note(&mut self, line: &str) {
        let line = line.trim();
        let worth = match line {
            _ if line.starts_with("panic: ") || line.starts_with("fatal error: ") => 4,
            _ if line.starts_with("Error:") => 3,
            _ if line.split_once(": ").is_some_and(|(place, _)| place.contains(".go:")) => 2,
            _ => u8::from(line.starts_with("exit status") || line.starts_with("signal: ")),
        };
        // Among `file.go:` lines the last wins, since a test usually logs first and reports its failure last.
        // Among other lines the first wins, since the first panic causes the later ones.
        if worth > self.1 || worth == self.1 && worth == 2 {
            *self = Self(
                line[..line.floor_char_boundary(1024)]
                    .split_whitespace()
                    .collect::<Vec<_>>()
                    .join(" ")
                    .into(),
                worth,
            );
        }
    }
}

#[derive(Default)]
struct Package {
    began: Option<Time>,
    /// The tests that have not ended. They are sorted by name, so a subtest comes after its parent.
    open: BTreeMap<Text, Test>,
    has_tests: bool,
    has_failure: bool,
    /// Why the package failed, from the compiler or from output that belongs to no test.
    reason: Reason,
}

#[derive(Default)]
struct Importing {
    packages: FxHashMap<String, Package>,
    tests: u64,
    events: Vec<Event>,
}

fn read(reader: Reader, take: Take<'_>) -> Result<(), Fault> {
    let mut importing = Importing::default();
    reader.each_batch(parse, |lines| {
        for (number, line) in lines {
            match line {
                Ok(record) => importing.add(record),
                Err(why) => take(Imported::Skipped(number, why.into()))?,
            }
        }
        take(Imported::Events(&mut importing.events))?;
        ControlFlow::Continue(())
    })
}

fn finish(events: &mut Vec<Event>, t: Time, number: u64, status: Status, reason: &str) {
    let error = (status == Status::Failed && !reason.is_empty()).then(|| reason.into());
    events.push(Event { t, kind: Kind::finish(number, status, error) });
}

/// The last two parts of a package's path. The start is dropped because all packages of a module share it.
fn short(package: &str) -> Text {
    package.rmatch_indices('/').nth(1).map_or(package, |(slash, _)| &package[slash + 1..]).into()
}

impl Importing {
    fn add(&mut self, record: Record) {
        // The compiler calls a package that is built for its tests `path [path.test]`.
        let path = record.package.split(' ').next().unwrap_or_default();
        if !self.packages.contains_key(path) {
            self.packages.insert(path.into(), Package::default());
        }
        let Some(package) = self.packages.get_mut(path) else { return };
        let Some(t) = record.t else { return package.reason.note(&record.output) };
        package.began.get_or_insert(t);
        match (record.action.as_str(), record.test.is_empty()) {
            ("run", false) => {
                self.tests += 1;
                package.start(t, self.tests, &record, &mut self.events);
            }
            ("pass" | "fail" | "skip", true) => {
                self.tests += 1;
                std::mem::take(package).end(t, self.tests, &record, &mut self.events);
            }
            _ if package.open.contains_key(&record.test) => {
                package.go_on(t, record, &mut self.events)
            }
            _ => package.reason.note(&record.output),
        }
    }
}

impl Package {
    fn start(&mut self, t: Time, number: u64, record: &Record, events: &mut Vec<Event>) {
        let name = record.test.as_str();
        // A subtest's own name may hold slashes.
        let slash = name
            .rmatch_indices('/')
            .map(|(slash, _)| slash)
            .find(|&slash| self.open.contains_key(&name[..slash]));
        let (parent, has_siblings, group) =
            match slash.and_then(|slash| self.open.get_mut(&name[..slash])) {
                Some(parent) => {
                    (Some(parent.number.into()), &mut parent.has_subtests, "subtests".into())
                }
                None => (None, &mut self.has_tests, short(&record.package)),
            };
        if !std::mem::replace(has_siblings, true) {
            events.push(Event { t, kind: Kind::dependent(Some(group.clone()), parent.clone()) });
        }
        events.push(Event {
            t,
            kind: Kind::Start(Branch {
                label: Some(name.into()),
                group: Some(group),
                parent,
                ..Branch::new(number)
            }),
        });
        let test = Test {
            number,
            running_since: Some(t),
            ran: Time::ZERO,
            latest: t,
            has_subtests: false,
            reason: Reason::default(),
        };
        // A benchmark has no event for its end, so its earlier run is finished when it starts again.
        if let Some(earlier) = self.open.insert(name.into(), test) {
            finish(events, earlier.latest, earlier.number, Status::Ok, "");
        }
    }

    /// Handles an event of a test that has started and not yet ended.
    fn go_on(&mut self, t: Time, record: Record, events: &mut Vec<Event>) {
        let Some(test) = self.open.get_mut(&record.test) else { return };
        let (t, branch) = (t.max(test.latest), test.number.into());
        let kind = match (record.action.as_str(), test.running_since) {
            ("pause", Some(since)) => {
                (test.ran, test.running_since) = (test.ran + (t - since), None);
                Kind::Wait { branch }
            }
            // Old releases of Go also say `cont` whenever another test has printed in between.
            ("cont", None) => {
                test.running_since = Some(t);
                Kind::Resume { branch }
            }
            ("output", _)
                if !FRAMING.iter().any(|mark| record.output.trim_start().starts_with(mark)) =>
            {
                test.reason.note(&record.output);
                Kind::Output { branch: Some(branch), text: record.output, omitted: 0 }
            }
            (action @ ("pass" | "fail" | "skip" | "bench"), since) => {
                // Go may report a subtest's end only when its parent ends, so `Elapsed` gives the truer end.
                let by_length = since
                    .zip(record.elapsed)
                    .map(|(since, elapsed)| (since + elapsed - test.ran).max(since));
                let end =
                    by_length.filter(|&end| !test.has_subtests && end + STEP * 2 < t).unwrap_or(t);
                if action == "skip" {
                    events.push(Event {
                        t: end,
                        kind: Kind::Label {
                            branch,
                            label: format!("{} (skipped)", record.test).into(),
                        },
                    });
                }
                let reason = if test.reason.0.is_empty() && test.has_subtests {
                    "a subtest failed"
                } else {
                    &test.reason.0
                };
                finish(
                    events,
                    end,
                    test.number,
                    if action == "fail" { Status::Failed } else { Status::Ok },
                    reason,
                );
                self.has_failure |= action == "fail";
                self.open.remove(&record.test);
                return;
            }
            _ => return,
        };
        test.latest = t;
        events.push(Event { t, kind });
    }

    /// Ends the package and any of its tests that are still open. If the package failed although no test did,
    /// a branch with the unused id `number` is added to show the failure.
    fn end(mut self, t: Time, number: u64, record: &Record, events: &mut Vec<Event>) {
        let (failed, group) = (record.action == "fail", Some(short(&record.package)));
        // A panic or a timeout ends the binary, and is printed under whichever test came last.
        let reasons = self.open.values().map(|test| &test.reason).chain([&self.reason]);
        let reason = reasons
            .max_by_key(|reason| reason.1)
            .map(|reason| reason.0.clone())
            .unwrap_or_default();
        for test in self.open.values().rev() {
            let (end, status) = match test.running_since {
                _ if !failed => (test.latest, Status::Ok),
                Some(_) => (t.max(test.latest), Status::Failed),
                None => (t.max(test.latest), Status::Cancelled),
            };
            self.has_failure |= status == Status::Failed;
            finish(events, end, test.number, status, &reason);
        }
        if failed && !self.has_failure {
            let began = self.began.filter(|_| !self.has_tests).unwrap_or(t).min(t);
            events.extend(
                (!self.has_tests)
                    .then(|| Event { t: began, kind: Kind::dependent(group.clone(), None) }),
            );
            events.push(Event {
                t: began,
                kind: Kind::Start(Branch {
                    label: group.clone(),
                    group: group.clone(),
                    ..Branch::new(number)
                }),
            });
            finish(
                events,
                t,
                number,
                Status::Failed,
                if reason.is_empty() { "the package failed outside its tests" } else { &reason },
            );
        }
        if self.has_tests || failed {
            events.push(Event { t, kind: Kind::Join { group, parent: None } });
        }
    }
}
