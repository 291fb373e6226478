//! A run inside `fanview watch` or a job of `fanview run` reports to that run instead of drawing.

use std::fs::File;
use std::io::Write;
use std::time::UNIX_EPOCH;

use crate::event::{EVENTS_VARIABLE, Event, Kind, Time};

pub(super) struct Outer {
    file: File,
    /// The Unix time at which this run's clock stood at zero.
    epoch: Time,
}

impl Outer {
    /// Connects to the run that this process is inside. It is `None` if there is no such run, or it is
    /// over.
    pub fn find() -> Option<Self> {
        let file = File::options()
            .append(true)
            .create(true)
            .open(std::env::var_os(EVENTS_VARIABLE)?)
            .ok()?;
        Some(Self { file, epoch: UNIX_EPOCH.elapsed().ok()?.into() })
    }

    /// Writes whole lines at once, so that they do not mix with those of other processes.
    pub fn send(&mut self, events: &[Event]) {
        let (mut lines, opening) = (String::new(), format!("{{\"pid\":{},", std::process::id()));
        for event in events {
            let mut event = Event { t: event.t + self.epoch, kind: event.kind.clone() };
            if let Kind::Span(span) = &mut event.kind {
                span.shift(self.epoch);
            }
            lines.extend([&opening, &event.to_string()[1..], "\n"]);
        }
        // Write errors are ignored, so that this run goes on even if the outer run has gone.
        self.file.write_all(lines.as_bytes()).ok();
    }
}
