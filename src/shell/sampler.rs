//! Samples every job's whole tree of processes many times a second, so that work is measured even when it
//! runs under a wrapper such as a shell script.

use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::controls::{Controls, Process};
use crate::event::{Kind, Sink, Usage};
use crate::process::{REST, Tree, procfs, thread_cpu_time};
use crate::system::cores::{self, LEAST_COMPUTED};

const SHORTEST_GAP: Duration = Duration::from_millis(10);
/// The gap between samples is the youngest job's age divided by this. Old jobs can be sampled less often,
/// since an error of one gap is a smaller share of their time.
const GAPS_PER_AGE: u32 = 50;
const LONGEST_GAP: Duration = Duration::from_millis(200);
/// No sample is taken while every job is younger than this, since most such jobs end before they can be
/// read.
const YOUNGEST: Duration = Duration::from_millis(5);

/// Samples on a thread of its own until it is dropped.
pub(super) struct Sampler {
    /// Dropping it ends the thread.
    _running: mpsc::Sender<()>,
    busy: Arc<Mutex<BusyTime>>,
}

impl Sampler {
    pub fn start(controls: &'static Controls, sink: Sink) -> Self {
        let (running, stopped) = mpsc::channel();
        let busy = Arc::new(Mutex::new(BusyTime { sink, reported: procfs::busy_time() }));
        let mut sampling = Sampling {
            controls,
            busy: busy.clone(),
            relatives: FxHashMap::default(),
            last: Instant::now(),
            has_events: false,
        };
        let sample = move || {
            let mut gap = SHORTEST_GAP;
            while stopped.recv_timeout(gap) == Err(mpsc::RecvTimeoutError::Timeout) {
                let began = thread_cpu_time();
                gap = sampling.sample().max(thread_cpu_time().saturating_sub(began) * REST);
            }
        };
        // Without the thread, each job is still read when it ends.
        std::thread::Builder::new().name("fanview-sampler".into()).spawn(sample).ok();
        Self { _running: running, busy }
    }
}

impl Drop for Sampler {
    fn drop(&mut self) {
        self.busy.lock().report();
    }
}

/// Reports how busy the cores were in all, so that the model can tell how much other programs used them.
struct BusyTime {
    sink: Sink,
    reported: Option<Duration>,
}

impl BusyTime {
    fn report(&mut self) {
        let before = std::mem::replace(&mut self.reported, procfs::busy_time());
        if let Some(busy) = self
            .reported
            .zip(before)
            .map(|(now, before)| now.saturating_sub(before))
            .filter(|it| !it.is_zero())
        {
            let usage = Usage { busy: busy.into(), cores: cores::count(), ..Usage::default() };
            self.sink.emit(Kind::Usage { branch: None, usage });
        }
    }
}

struct Sampling {
    controls: &'static Controls,
    busy: Arc<Mutex<BusyTime>>,
    /// The parent and the group of every process, as it was first seen.
    relatives: FxHashMap<i32, (i32, i32)>,
    last: Instant,
    /// Whether any job has written to its `FANVIEW_EVENTS`.
    has_events: bool,
}

impl Sampling {
    /// Returns how long to wait for the next sample.
    fn sample(&mut self) -> Duration {
        let gap = std::mem::replace(&mut self.last, Instant::now()).elapsed();
        let jobs = self.controls.born();
        let ages = || jobs.iter().map(|(_, process)| process.since.elapsed());
        if ages().any(|age| age >= YOUNGEST) {
            let mut members = self.members(&jobs);
            let mut has_reported = false;
            for (group, process) in &jobs {
                has_reported |=
                    sample_job(process, &members.remove(group).unwrap_or_default(), gap);
            }
            if has_reported {
                self.busy.lock().report();
            }
        }
        // An event with no timestamp gets the time at which it is read. To keep that accurate, the shortest
        // gap is used as soon as any job has written events.
        for (_, process) in jobs.iter().filter(|(_, process)| process.since.elapsed() >= YOUNGEST) {
            self.has_events |= process.read_events();
        }
        let longest = if self.has_events { SHORTEST_GAP } else { LONGEST_GAP };
        (ages().min().unwrap_or_default() / GAPS_PER_AGE).clamp(SHORTEST_GAP, longest)
    }

    /// The processes of each job, keyed by the job's process group. They are the members of that group, and
    /// any of their descendants that have moved to another group.
    fn members(&mut self, jobs: &[(i32, Arc<Process>)]) -> FxHashMap<i32, Vec<i32>> {
        let known = std::mem::take(&mut self.relatives);
        let relatives_of = |pid: i32| {
            let read = || procfs::stat(&pid.to_string()).map(|stat| (stat.parent, stat.group));
            Some((pid, known.get(&pid).copied().or_else(read)?))
        };
        self.relatives = procfs::ids_in("/proc").filter_map(relatives_of).collect();
        let mut members: FxHashMap<_, _> =
            jobs.iter().map(|(group, _)| (*group, Vec::new())).collect();
        for &pid in self.relatives.keys() {
            let ancestors =
                std::iter::successors(Some(pid), |pid| Some(self.relatives.get(pid)?.0));
            let mut groups = ancestors
                .take(64)
                .flat_map(|pid| [pid, self.relatives.get(&pid).map_or(0, |it| it.1)]);
            if let Some(group) = groups.find(|group| members.contains_key(group)) {
                members.entry(group).or_default().push(pid);
            }
        }
        members
    }
}

/// Samples one job, and returns whether an interim `Usage` event was sent. Without such events, the time
/// that a running job waits for a core would count as parallel speed-up until the job ends.
fn sample_job(process: &Process, members: &[i32], gap: Duration) -> bool {
    let mut tree = process.tree.lock();
    let Some(tree) = tree.as_mut() else { return false };
    let waits = tree.sample(members, gap);
    if std::mem::replace(&mut tree.waits_for_lock, waits) != waits {
        process
            .tell(|branch| if waits { Kind::Contend { branch } } else { Kind::Resume { branch } });
    }
    let (age, (age_then, starved_then)) = (process.since.elapsed(), tree.reported);
    if age < age_then + LONGEST_GAP || !cores::is_report_due(age, age_then) {
        return false;
    }
    let usage = Usage { interim: true, ..tree.usage(age, None) };
    let is_news = Duration::from(usage.starved) >= starved_then + LEAST_COMPUTED;
    if is_news {
        tree.reported = (age, usage.starved.into());
        process.tell(|branch| Kind::Usage { branch: Some(branch), usage });
    }
    is_news
}

/// Measures one attempt, on the thread that waits for it.
pub(super) struct Meter<'a> {
    process: &'a Process,
    pid: i32,
    /// This thread's total wait for a core when the job started. Present only if jobs outnumber the cores.
    own_wait: Option<Duration>,
}

fn wait_of(thread: &str) -> Duration {
    cores::times_of(thread).unwrap_or_default()[1]
}

impl<'a> Meter<'a> {
    /// To be called once the job has started. `jobs` is how many jobs are running.
    pub fn start(process: &'a Process, pid: i32, jobs: usize) -> Self {
        let outnumbered = jobs > cores::count() as usize;
        let mut tree = Tree::default();
        if outnumbered {
            // The time taken to start the job counts as a wait for a core. What the new process itself has
            // waited is subtracted, since the samples will count that.
            tree.delay = process.since.elapsed().saturating_sub(wait_of(&pid.to_string()));
        }
        *process.tree.lock() = Some(tree);
        Self { process, pid, own_wait: outnumbered.then(|| wait_of("thread-self")) }
    }

    /// Ends the sampling. To be called when the job has exited, and before it is reaped.
    pub fn stop(&self) -> Tree {
        let mut tree = self.process.tree.lock().take().unwrap_or_default();
        if tree.waits_for_lock {
            self.process.tell(|branch| Kind::Resume { branch });
        }
        if self.own_wait.is_some() || self.process.since.elapsed() >= LEAST_COMPUTED {
            tree.read_last(self.pid);
        }
        // This thread notices the job's exit only once it gets a core, so its own wait lengthens the job
        // too.
        let own = self.own_wait.map(|before| wait_of("thread-self").saturating_sub(before));
        tree.delay += own.unwrap_or_default();
        tree
    }
}
