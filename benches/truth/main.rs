//! Checks fanview's speedups and advice against real reruns.
//!
//! `cargo bench --bench truth` runs every kind of workload, and `-- WORD…` those with one of the
//! words in their name. `SEEDS=20` runs each simulated kind so many times, and prints only the
//! first and those that miss a target. The real ones need Linux, curl, flock and nginx.

#[path = "../support/loopback.rs"]
#[allow(dead_code, reason = "another benchmark uses the rest")]
mod loopback;
mod real;
#[path = "../support/servers.rs"]
#[allow(dead_code, reason = "another benchmark uses the rest")]
mod servers;
mod simulated;
mod verdict;

use std::collections::BTreeMap;

use verdict::Verdict;

fn main() {
    let words: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let wanted = |name: &str| words.is_empty() || words.iter().any(|word| name.contains(word));
    let seeds = std::env::var("SEEDS").map_or(1, |seeds| seeds.parse().unwrap());
    let mut counts = BTreeMap::<String, u32>::new();
    let mut tell = |verdict: Verdict, is_first: bool| {
        let missed = verdict.misses().into_iter().map(|target| format!("missed: {target}"));
        for key in missed.chain(["runs".into(), format!("basis: {}", verdict.basis)]) {
            *counts.entry(key).or_default() += 1;
        }
        if is_first || !verdict.misses().is_empty() {
            println!("{verdict}");
        }
    };
    println!(
        "Each row: the limit and the wall time, the speedup, the first advice, and two rounds of advice."
    );
    for kind in simulated::KINDS.iter().filter(|kind| wanted(&format!("simulated: {}", kind.name)))
    {
        (1..=seeds).for_each(|seed| tell(kind.verdict(seed), seed == 1));
    }
    real::verdicts(&wanted, &mut |verdict| tell(verdict, true));
    for (key, count) in counts {
        println!("{count:>5} {key}");
    }
}
