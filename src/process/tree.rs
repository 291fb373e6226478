//! What the samples of one lane's processes add up to.

use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use super::procfs::{self, Doing};
use crate::event::Usage;
use crate::system::cores;

#[derive(Clone, Copy)]
struct Thread {
    /// How long the thread has computed, and how long it has waited for a core.
    times: [Duration; 2],
    doing: Doing,
    /// When the thread began what it is `doing`, as nearly as the samples tell.
    since: Instant,
    seen: Instant,
}

#[derive(Default)]
pub(crate) struct Tree {
    threads: FxHashMap<i32, Thread>,
    /// The times of the threads that have ended, as they were last seen.
    ended: [Duration; 2],
    /// How many samples found a thread running, and how many found none.
    busy_samples: u32,
    idle_samples: u32,
    /// The number of running threads, summed over all samples.
    running: u32,
    longest_sleep: Duration,
    /// The wait for a core that is not in the threads' times, such as that before the process existed.
    pub delay: Duration,
    pub waits_for_lock: bool,
    /// A number that changes whenever one of the processes has reaped a child.
    pub reaped: u64,
    /// The resident memory of the largest process that any sample has found, in bytes.
    memory: u64,
    /// The attempt's age and its total wait for a core when its usage was last reported.
    pub reported: (Duration, Duration),
}

impl Tree {
    /// Reads every thread of these processes, and returns whether all that they do is wait for a lock.
    /// `gap` is the time since the sample before.
    pub fn sample(&mut self, processes: &[i32], gap: Duration) -> bool {
        let now = Instant::now();
        self.reaped = 0;
        for &pid in processes {
            let folder = pid.to_string();
            let stat = procfs::stat(&folder);
            if let Some(stat) = &stat {
                (self.reaped, self.memory) =
                    (self.reaped + stat.reaped, self.memory.max(stat.memory));
            }
            match stat {
                Some(stat) if stat.threads > 1 => {
                    for id in procfs::ids_in(&format!("/proc/{pid}/task")) {
                        let folder = format!("{pid}/task/{id}");
                        self.read(id, &folder, || Some(procfs::stat(&folder)?.state), now, gap);
                    }
                }
                Some(stat) => self.read(pid, &folder, || Some(stat.state), now, gap),
                None => {}
            }
        }
        for (_, gone) in self.threads.extract_if(|_, thread| thread.seen != now) {
            self.ended = [0, 1].map(|kind| self.ended[kind] + gone.times[kind]);
        }
        let doing = |wanted| self.threads.values().filter(move |thread| thread.doing == wanted);
        let running = doing(Doing::Running).count() as u32;
        self.running += running;
        self.busy_samples += u32::from(running > 0);
        self.idle_samples +=
            u32::from(running == 0 && doing(Doing::Exited).count() < self.threads.len());
        // Only one unbroken sleep counts, since many short ones may well be a loop that polls a lock.
        if doing(Doing::Sleeping).count() + doing(Doing::WaitingForChild).count()
            == self.threads.len()
        {
            let slept = doing(Doing::Sleeping).map(|thread| now - thread.since + gap / 2).min();
            self.longest_sleep = self.longest_sleep.max(slept.unwrap_or_default());
        }
        running == 0
            && doing(Doing::Sleeping).count() == 0
            && doing(Doing::WaitingForLock).count() > 0
    }

    fn read(
        &mut self,
        id: i32,
        folder: &str,
        state: impl FnOnce() -> Option<char>,
        now: Instant,
        gap: Duration,
    ) {
        let Some(times) = cores::times_of(folder) else { return };
        match self.threads.get_mut(&id) {
            // A thread that has not run since the last sample still waits for the same thing, so its state
            // is not read again.
            Some(thread)
                if thread.times == times
                    && !matches!(thread.doing, Doing::Running | Doing::Unknown) =>
            {
                thread.seen = now
            }
            _ => {
                let doing = state().map(|state| procfs::doing(folder, state)).unwrap_or_default();
                self.threads.insert(
                    id,
                    Thread {
                        times,
                        doing,
                        since: now.checked_sub(gap / 2).unwrap_or(now),
                        seen: now,
                    },
                );
            }
        }
    }

    /// Takes the last reading of a process that has exited and is not yet reaped.
    pub fn read_last(&mut self, pid: i32) {
        let now = Instant::now();
        self.read(pid, &pid.to_string(), || None, now, Duration::ZERO);
    }

    /// How long all the threads have computed, and how long they have waited for a core.
    pub fn times(&self) -> [Duration; 2] {
        [0, 1].map(|kind| self.ended[kind] + self.threads.values().map(|it| it.times[kind]).sum())
    }

    /// The average number of threads that want a core, over the samples in which any thread did.
    fn width(&self) -> f64 {
        (f64::from(self.running) / f64::from(self.busy_samples.max(1))).max(1.0)
    }

    /// Whether at the latest sample any thread was computing or waiting for a core.
    pub fn is_running(&self) -> bool {
        self.threads.values().any(|thread| thread.doing == Doing::Running)
    }

    pub fn was_always_running(&self) -> bool {
        self.idle_samples == 0
    }

    /// Whether at the latest sample every thread was doing one of these things.
    pub fn only(&self, things: &[Doing]) -> bool {
        !self.threads.is_empty()
            && self.threads.values().all(|thread| things.contains(&thread.doing))
    }

    /// What the processes had used by the latest sample, which was taken at this `age`. This is for
    /// processes that fanview does not reap, and whose final CPU time it therefore never learns.
    pub fn as_sampled(&self, age: Duration) -> Usage {
        let ([cpu, waited], width) = (self.times(), self.width());
        let own_threads =
            cpu.div_f64(width.min(cores::count().into())).saturating_sub(cpu.div_f64(width));
        Usage {
            cpu: cpu.into(),
            starved: waited.div_f64(width).min(age).saturating_sub(own_threads).into(),
            slept: self.longest_sleep.min(age).into(),
            cores: cores::count(),
            peak_memory: Some(self.memory).filter(|&bytes| bytes > 0),
            ..Usage::default()
        }
    }

    /// What the processes have used at this `age`. `cpu` is their exact CPU time, once reaping has given
    /// it.
    pub fn usage(&self, age: Duration, cpu: Option<Duration>) -> Usage {
        let [seen, waited] = self.times();
        let cpu = cpu.unwrap_or(seen);
        // The samples miss short-lived threads. Those are assumed to have waited for a core in the same
        // proportion to their CPU time as the threads that were seen.
        let waited =
            waited.as_secs_f64() * (cpu.as_secs_f64() / seen.as_secs_f64().max(1e-6)).max(1.0);
        // Threads that wait side by side hold the attempt up by less than the sum of their waits.
        let width = self.width();
        let computing = cpu.div_f64(width.min(cores::count().into()));
        let most = age.saturating_sub(computing + self.longest_sleep.min(age));
        let own_threads = computing.saturating_sub(cpu.div_f64(width));
        let starved =
            Duration::try_from_secs_f64(waited / width).unwrap_or(most).min(age) + self.delay;
        // If every sample found a thread running, the attempt never slept, so all the time in which it did
        // not compute was a wait for a core. `most` takes the computing time off below.
        let starved = if self.idle_samples == 0 && self.busy_samples >= 3 { age } else { starved };
        Usage {
            cpu: cpu.into(),
            starved: starved.saturating_sub(own_threads).min(most).into(),
            slept: self.longest_sleep.min(age).into(),
            cores: cores::count(),
            ..Usage::default()
        }
    }
}
