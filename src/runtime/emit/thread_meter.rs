//! Measures how long a blocking closure computed and how long it waited for a core. Works only on Linux.

use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;
use std::{fs, thread};

use tokio::runtime::Handle;

use super::LaneEmitter;
use crate::event::{Kind, Time, Usage};
use crate::runtime::lock;
use crate::system::cores::{self, LEAST_COMPUTED};

/// The meters of the running closures. A background thread samples them, and exits when the list is empty.
static RUNNING: Mutex<Vec<Weak<ThreadMeter>>> = Mutex::new(Vec::new());

thread_local! {
    static FOLDER: Option<Arc<str>> =
        fs::read_link("/proc/thread-self").ok().map(|folder| folder.to_string_lossy().into());
}

pub(super) struct ThreadMeter {
    lane: Arc<LaneEmitter>,
    /// The sampling thread enters this runtime to read tokio's clock, which a test may have paused.
    runtime: Handle,
    folder: Arc<str>,
    began: Time,
    before: [Duration; 2],
    /// How long the closure had run, and how long it had waited for a core, at the latest report. `None`
    /// once the closure has ended.
    reported: Mutex<Option<(Duration, Time)>>,
}

impl ThreadMeter {
    /// Starts measuring the calling thread. Returns `None` if the system gives no figures for it.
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

    /// Sends an interim report on a closure that is still running. Without one, time spent waiting for a
    /// core would count as work until the closure ends, and the live speedup would be too high.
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
        // This check uses tokio's clock, on which no time passes in a paused test. Such a test therefore
        // gets no usage events, which would differ from run to run.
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
