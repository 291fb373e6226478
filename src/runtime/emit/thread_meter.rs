//! How long a blocking closure computed, and how long it waited for a core. Only Linux tells.

use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;
use std::{fs, thread};

use tokio::runtime::Handle;

use super::LaneEmitter;
use crate::event::{Kind, Time, Usage};
use crate::runtime::lock;
use crate::system::cores::{self, LEAST_COMPUTED};

/// While this has entries, a thread samples them.
static RUNNING: Mutex<Vec<Weak<ThreadMeter>>> = Mutex::new(Vec::new());

thread_local! {
    static FOLDER: Option<Arc<str>> =
        fs::read_link("/proc/thread-self").ok().map(|folder| folder.to_string_lossy().into());
}

pub(super) struct ThreadMeter {
    lane: Arc<LaneEmitter>,
    /// For its clock, which a test may have paused.
    runtime: Handle,
    folder: Arc<str>,
    began: Time,
    before: [Duration; 2],
    /// The closure's age and its wait at the latest report, or `None` once it has ended.
    reported: Mutex<Option<(Duration, Time)>>,
}

impl ThreadMeter {
    /// For the calling thread.
    pub fn start(lane: &Arc<LaneEmitter>) -> Option<Arc<Self>> {
        let folder = FOLDER.with(Clone::clone)?;
        let meter = Arc::new(Self {
            lane: lane.clone(),
            runtime: Handle::current(),
            began: lane.sink.now(),
            before: cores::times_of(&folder)?,
            folder,
            reported: Mutex::new(Some(Default::default())),
        });
        let mut running = lock(&RUNNING);
        let sampler = || thread::Builder::new().name("fanview-cpu".into()).spawn(sample_all);
        if !running.is_empty() || sampler().is_ok() {
            running.push(Arc::downgrade(&meter));
        }
        Some(meter)
    }

    pub fn finish(&self) {
        lock(&self.reported).take();
        if let Some(usage) = self.usage() {
            self.send(usage);
        }
    }

    /// Until its wait for a core is known, a closure's overlap with others passes for a gain.
    fn sample(&self) {
        let (_clock, mut reported) = (self.runtime.enter(), lock(&self.reported));
        let age = Duration::from(self.lane.sink.now() - self.began);
        if let Some((_, waited)) = reported.filter(|&(then, _)| cores::is_report_due(age, then))
            && let Some(usage) = self.usage()
            && usage.starved - waited >= LEAST_COMPUTED.into()
        {
            *reported = Some((age, usage.starved));
            self.send(Usage { interim: true, ..usage });
        }
    }

    fn usage(&self) -> Option<Usage> {
        // On a paused clock no time has passed, so a test gets the same events on every run.
        if self.lane.sink.now() - self.began < LEAST_COMPUTED.into() {
            return None;
        }
        let now = cores::times_of(&self.folder)?;
        let [cpu, starved] = [0, 1].map(|kind| now[kind].saturating_sub(self.before[kind]));
        (cpu >= LEAST_COMPUTED).then(|| Usage {
            cpu: cpu.into(),
            starved: starved.into(),
            cores: cores::count(),
            ..Usage::default()
        })
    }

    fn send(&self, usage: Usage) {
        self.lane.send(|branch| Kind::Usage { branch: Some(branch), usage });
    }
}

fn sample_all() {
    loop {
        thread::sleep(Duration::from_millis(200));
        let mut running = lock(&RUNNING);
        running.retain(|meter| meter.strong_count() > 0);
        if running.is_empty() {
            return;
        }
        let meters = running.clone();
        drop(running);
        meters.iter().filter_map(Weak::upgrade).for_each(|meter| meter.sample());
    }
}
