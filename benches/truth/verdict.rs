//! Runs a workload, reruns it at limit 1 and as advised, and sets each claim beside its outcome.

use std::fmt;
use std::path::Path;
use std::process::Command;

use serde_json::Value;

pub const FANVIEW: &str = env!("CARGO_BIN_EXE_fanview");

#[derive(Clone, Copy, PartialEq)]
pub struct Settings {
    pub limit: usize,
    pub longest_first: bool,
}

pub trait Workload {
    /// Runs it and gives its report. With `remembers`, the earlier such runs are evidence for it.
    fn run(&mut self, settings: Settings, remembers: bool) -> Value;

    fn can_reorder(&self) -> bool;
}

pub fn report(log: &Path, baseline: Option<&Path>) -> Value {
    let mut command = Command::new(FANVIEW);
    command.args(["report", "--json"]).arg(log);
    command.args(baseline.into_iter().flat_map(|baseline| ["--baseline".as_ref(), baseline]));
    serde_json::from_slice(&command.output().unwrap().stdout).unwrap()
}

/// The wall time, with the items that were lost to refusals counted as redone at the same pace.
fn cost(report: &Value) -> f64 {
    let is_refused =
        |failed: &&Value| ["429", "503"].iter().any(|it| failed["error"].to_string().contains(it));
    let lost = report["failed"].as_array().unwrap().iter().filter(is_refused).count() as f64;
    let total = report["branches"]["total"].as_f64().unwrap();
    report["wall"].as_f64().unwrap() * total / (total - lost).max(1.0)
}

fn findings<'a>(report: &'a Value, kind: &'a str) -> impl Iterator<Item = &'a Value> {
    report["findings"].as_array().unwrap().iter().filter(move |finding| finding["kind"] == kind)
}

/// The first piece of advice, and the settings that follow it.
fn advice(report: &Value, now: Settings, can_reorder: bool) -> Option<(&Value, Settings)> {
    let first = findings(report, "advice").next()?;
    let settings = match first["change"]["limit"].as_u64() {
        Some(limit) => Settings { limit: limit as usize, ..now },
        None => Settings { longest_first: true, ..now },
    };
    (settings != now && (can_reorder || !settings.longest_first)).then_some((first, settings))
}

pub struct Verdict {
    name: String,
    limit: usize,
    pub basis: String,
    /// Claimed and real.
    speedup: [f64; 2],
    /// It claims sharing, and there is none.
    false_alarm: bool,
    wall: f64,
    /// The first advice: its limit, whether its time is only a bound, and that time as predicted and real.
    followed: Option<(Settings, bool, [f64; 2])>,
    /// The wall time after two rounds, and the best of any limit that was tried.
    finally: [f64; 2],
}

impl Verdict {
    /// `others` are the limits among which the best is looked for.
    pub fn of(
        name: &str,
        workload: &mut dyn Workload,
        limit: usize,
        others: &[usize],
        is_independent: bool,
    ) -> Self {
        let at = |limit| Settings { limit, longest_first: false };
        let first = workload.run(at(limit), true);
        let (mut latest, mut settings, mut followed) = (first.clone(), at(limit), None);
        for _ in 0..2 {
            let Some((advice, next)) = advice(&latest, settings, workload.can_reorder()) else {
                break;
            };
            let (predicted, is_bound) =
                (advice["wall"].as_f64().unwrap(), advice["basis"] == "assumed");
            (latest, settings) = (workload.run(next, true), next);
            followed.get_or_insert((next, is_bound, [predicted, cost(&latest)]));
        }
        let serial = cost(&workload.run(at(1), false));
        let best = others.iter().map(|&limit| cost(&workload.run(at(limit), false)));
        Self {
            name: name.into(),
            limit,
            basis: first["basis"].as_str().unwrap().into(),
            speedup: [first["speedup"].as_f64().unwrap(), serial / cost(&first)],
            false_alarm: is_independent && findings(&first, "shared").next().is_some(),
            wall: cost(&first),
            followed,
            finally: [cost(&latest), best.fold(serial.min(cost(&first)), f64::min)],
        }
    }

    /// The targets that it misses.
    pub fn misses(&self) -> Vec<&'static str> {
        let is_off = |[claimed, real]: [f64; 2]| (claimed / real - 1.0).abs() > 0.15;
        let checks = [
            ("speedup", self.basis != "assumed" && is_off(self.speedup)),
            ("false alarm", self.false_alarm),
            (
                "prediction",
                self.followed.is_some_and(|(_, is_bound, walls)| !is_bound && is_off(walls)),
            ),
            ("slower", self.followed.is_some_and(|(.., walls)| walls[1] > self.wall * 1.05)),
            ("two rounds", self.finally[0] > self.finally[1] * 1.1),
        ];
        checks.into_iter().filter(|(_, is_missed)| *is_missed).map(|(target, _)| target).collect()
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            name, limit, basis, speedup: [claimed, real], wall, finally: [last, best], ..
        } = self;
        let advice =
            self.followed.map_or("none".into(), |(settings, is_bound, [predicted, real])| {
                let change = if settings.longest_first {
                    "order".into()
                } else {
                    settings.limit.to_string()
                };
                format!(
                    "{change:>5}: {}{predicted:.2}s, real {real:.2}s",
                    if is_bound { "≥" } else { "" }
                )
            });
        write!(
            f,
            "{name:<34} {limit:>3} {wall:>7.2}s {basis:<9} {claimed:>5.1}x, real {real:>5.1}x  {advice:<31} {:.2} of best  {}",
            last / best,
            self.misses().join(", ")
        )
    }
}
