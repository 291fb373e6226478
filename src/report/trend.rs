//! Many runs in words: their wall times, what got slower since when, and what is flaky.

use super::Tone;
use super::charts::Table;
use super::document::Block;
use super::sections::table;
use super::{LONGEST_LABEL, amount, duration, plural, printable, shorten_all};
use crate::model::{Step, Trend};

/// The chart shows at most this many runs, the latest ones.
const MOST_CHARTED: usize = 30;

pub(crate) fn trend(trend: &Trend) -> Vec<Block> {
    let names = shorten_all(trend.runs.iter().map(|run| run.name.as_str()), 40);
    let mut blocks = vec![
        Block::Heading(format!("The last {}", plural(trend.runs.len(), "run"))),
        verdict(trend, &names),
        chart(trend, &names),
    ];
    if !trend.slower.is_empty() {
        let rows = trend.slower.iter().map(|it| {
            let Step { since, before, after } = it.step;
            vec![
                printable(&it.label, LONGEST_LABEL),
                duration(before),
                duration(after),
                names[since].clone(),
            ]
        });
        blocks.push(Block::Heading("Got slower".into()));
        blocks.extend(table(
            vec!["branch", "before", "after", "since"],
            rows.collect(),
            Vec::new(),
        ));
    }
    if !trend.flaky.is_empty() {
        let rows = trend.flaky.iter().map(|it| {
            let counts = [it.runs, it.failed, it.retried].map(|count| amount(count as f64));
            [printable(&it.label, LONGEST_LABEL)].into_iter().chain(counts).collect()
        });
        blocks.push(Block::Heading("Flaky".into()));
        blocks.extend(table(
            vec!["branch", "runs", "failed", "retried"],
            rows.collect(),
            Vec::new(),
        ));
    }
    blocks
}

fn verdict(trend: &Trend, names: &[String]) -> Block {
    let Some(Step { since, before, after }) = trend.wall else {
        return Block::Line(
            Tone::Plain,
            "The wall time has not changed by more than noise.".into(),
        );
    };
    let change = (after.ratio(before).unwrap_or(1.0) - 1.0) * 100.0;
    let (tone, word) =
        if after > before { (Tone::Warning, "slower") } else { (Tone::Good, "faster") };
    let runs = trend.runs.len() - since;
    let lasting = if runs == 1 {
        "in the latest run".into()
    } else {
        format!("for {runs} runs, since {}", names[since])
    };
    let counts = [since - 1, since].map(|run| amount(trend.runs[run].branches));
    let cause = match &trend.added {
        Some(label) => format!(" {} was added then.", printable(label, 80)),
        None if counts[0] != counts[1] => {
            format!(" The branches went from {} to {} then.", counts[0], counts[1])
        }
        None => String::new(),
    };
    let lengths = format!("{} against {}", duration(after), duration(before));
    Block::Line(tone, format!("{:.0}% {word} {lasting}: {lengths}.{cause}", change.abs()))
}

fn chart(trend: &Trend, names: &[String]) -> Block {
    let runs = || trend.runs.iter().zip(names).skip(trend.runs.len().saturating_sub(MOST_CHARTED));
    let longest = runs().map(|(run, _)| run.wall).max().unwrap_or_default();
    let (rows, bars) = runs()
        .map(|(run, name)| {
            let name = if run.is_whole { name.clone() } else { format!("{name} (cut short)") };
            let failed = if run.failed > 0 { amount(run.failed) } else { String::new() };
            let tone = if run.failed > 0 { Tone::Bad } else { Tone::Active };
            (
                vec![name, amount(run.branches), failed, duration(run.wall)],
                (run.wall.ratio(longest).unwrap_or(0.0), tone),
            )
        })
        .unzip();
    Block::Table(Table { header: vec!["run", "branches", "failed", "wall"], rows, bars })
}
