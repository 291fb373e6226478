//! What the samples of one lane's processes add up to.

use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use super::procfs::{self, Doing};
use crate::event::Usage;
use crate::system::cores;

#[derive(Clone, Copy)]
struct Thread {
    /// How long it has computed, and waited for a core.
    times: [Duration; 2],
    doing: Doing,
    /// When it began to do that, as near as the samples tell.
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
    /// The running threads of all the samples.
    running: u32,
    longest_sleep: Duration,
    /// The wait for a core that is not in the threads' times, such as that before the process existed.
    pub delay: Duration,
    pub waits_for_lock: bool,
    /// A number that changes whenever one of the processes has reaped a child.
    pub reaped: u64,
    /// In bytes, of the largest process that a sample has found.
    memory: u64,
    /// The attempt's age and its wait for a core at its latest report.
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
            // One that has not run since the last sample still waits for the same thing.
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

    /// How long its threads have computed, and how long they have waited for a core.
    pub fn times(&self) -> [Duration; 2] {
        [0, 1].map(|kind| self.ended[kind] + self.threads.values().map(|it| it.times[kind]).sum())
    }

    /// How many of its threads want a core at once, when any does.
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

    /// What it had used by its latest sample, at this `age`. It is for processes whose exit gives no figures.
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

    /// What it has used at this `age`. `cpu` is its CPU time in all, once that is known.
    pub fn usage(&self, age: Duration, cpu: Option<Duration>) -> Usage {
        let [seen, waited] = self.times();
        let cpu = cpu.unwrap_or(seen);
        // What ran between the samples is taken to have fared as the rest did.
        let waited =
            waited.as_secs_f64() * (cpu.as_secs_f64() / seen.as_secs_f64().max(1e-6)).max(1.0);
        // Threads that wait side by side hold the attempt up by less than the sum of their waits.
        let width = self.width();
        let computing = cpu.div_f64(width.min(cores::count().into()));
        let most = age.saturating_sub(computing + self.longest_sleep.min(age));
        let own_threads = computing.saturating_sub(cpu.div_f64(width));
        let starved =
            Duration::try_from_secs_f64(waited / width).unwrap_or(most).min(age) + self.delay;
        // One that wanted a core whenever it was looked at spent all its other time waiting for one.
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
