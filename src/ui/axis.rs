//! Maps times to screen columns. A long stretch in which nothing worked is folded into a few columns.

use std::ops::Range;
use std::sync::Arc;

use super::{Feed, Scene};
use crate::event::Time;
use crate::model::Run;

/// An idle stretch is folded if it lasts at least a second, and at least this share of the busy time, which
/// is all the time in which something worked.
const LEAST_FOLDED: f64 = 0.75;
/// A fold is drawn at most as wide as this share of the busy time.
const FOLD_WIDTH: f64 = 0.12;
/// With more idle stretches than this, the folds would crowd out the work, so the axis stays even.
const MOST_FOLDS: usize = 24;

/// An idle stretch that is drawn shorter than it was.
#[derive(Debug, Clone, Copy)]
pub(super) struct Fold {
    pub from: Time,
    pub to: Time,
    drawn_as: Time,
    /// How much time the earlier folds leave out of the axis.
    hidden_before: Time,
}

impl Fold {
    fn hidden_after(&self) -> Time {
        self.hidden_before + (self.to - self.from) - self.drawn_as
    }
}

pub(super) fn folds(run: &Run) -> Vec<Fold> {
    let mut idle = run.idle_stretches();
    let busy = run.end() - run.start() - idle.iter().map(|&(from, to)| to - from).sum();
    idle.retain(|&(from, to)| to - from >= busy.scaled(LEAST_FOLDED).max(Time::from_millis(1000)));
    if idle.len() > MOST_FOLDS || busy == Time::ZERO {
        return Vec::new();
    }
    let (drawn_as, mut hidden) = (busy.scaled(FOLD_WIDTH.min(0.5 / idle.len() as f64)), Time::ZERO);
    let fold = |(from, to)| {
        let fold = Fold { from, to, drawn_as, hidden_before: hidden };
        hidden = fold.hidden_after();
        fold
    };
    idle.into_iter().map(fold).collect()
}

/// A stretch of time that the user has zoomed in on.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Zoom {
    /// `None` keeps the current moment in view.
    pub from: Option<Time>,
    pub span: Time,
}

#[derive(Debug, Clone)]
pub(super) struct Axis {
    pub from: Time,
    /// The length of the time in view, including the time that the folds leave out.
    pub span: Time,
    pub columns: u16,
    pub folds: Arc<Vec<Fold>>,
    columns_per_micro: f64,
}

const SECOND: i64 = 1_000_000;

/// The round lengths to choose from: leading digits, which are multiplied by powers of ten, and a list of
/// seconds for lengths from ten seconds to an hour, where multiples of 15 and 60 are the round ones.
type Ladder = (&'static [i64], &'static [i64]);

const TICKS: Ladder = (&[1, 2, 5], &[10, 15, 30, 60, 120, 300, 600, 900, 1800]);
const SPANS: Ladder = (
    &[1, 2, 3, 5, 7],
    &[10, 15, 20, 30, 45, 60, 90, 120, 180, 300, 450, 600, 900, 1200, 1800, 2700],
);

/// Round lengths in microseconds, in rising order.
fn round_lengths((digits, seconds): Ladder) -> impl Iterator<Item = i64> {
    let decades = move |count: u32, unit: i64| {
        (0..count)
            .flat_map(move |power| digits.iter().map(move |digit| digit * 10i64.pow(power) * unit))
    };
    let clock = seconds.iter().map(|seconds| seconds * SECOND);
    decades(7, 1).chain(clock).chain(decades(8, 3600 * SECOND))
}

impl Zoom {
    /// The user has asked for all of the run, with nothing folded.
    pub const WHOLE: Self = Self { from: None, span: Time::MAX };
}

impl Axis {
    pub fn new(scene: &Scene<'_>, columns: u16) -> Self {
        let whole = Self::whole(scene, columns);
        let Some(Zoom { from, span }) = scene.view.zoom.filter(|zoom| zoom.span < whole.span)
        else {
            return whole;
        };
        let from = from.unwrap_or(scene.at - span.scaled(0.8));
        let from = from.clamp(whole.from, whole.from + whole.span - span);
        Self::with(from, span, columns, Arc::default())
    }

    /// The axis that shows the whole run. In a live run it grows in steps, because bars would seem to stand
    /// still on an axis that grew along with them.
    pub fn whole(scene: &Scene<'_>, columns: u16) -> Self {
        // Nothing is folded beside a baseline: that run was idle at other times, so its bars would be
        // distorted.
        let may_fold = scene.view.zoom.is_none() && scene.subject.baseline.is_none();
        let folds = may_fold.then(|| scene.folds()).flatten().unwrap_or_default();
        let hidden = folds.last().map_or(Time::ZERO, Fold::hidden_after);
        let length = (scene.subject.edge() - scene.run.start() - hidden).micros();
        let drawn = match scene.subject.feed {
            Feed::Complete => {
                let earlier =
                    scene.subject.baseline.map_or(0, |baseline| baseline.progress().wall.micros());
                length.max(earlier).max(1)
            }
            Feed::Live(_) => {
                round_lengths(SPANS).find(|&span| span > length.max(SECOND)).unwrap_or(length)
            }
        };
        Self::with(scene.run.start(), Time::from_micros(drawn), columns, folds)
    }

    fn with(from: Time, drawn: Time, columns: u16, folds: Arc<Vec<Fold>>) -> Self {
        let span = drawn + folds.last().map_or(Time::ZERO, Fold::hidden_after);
        Self {
            from,
            span,
            columns,
            folds,
            columns_per_micro: f64::from(columns) / drawn.micros().max(1) as f64,
        }
    }

    /// The position of `t` in columns, with a fraction. It may lie beyond either end of the axis.
    pub fn position(&self, t: Time) -> f64 {
        let hidden = match self.folds[..self.folds.partition_point(|fold| fold.from < t)].last() {
            None => Time::ZERO,
            Some(fold) => {
                let passed = (t - fold.from).ratio(fold.to - fold.from).unwrap_or(1.0).min(1.0);
                fold.hidden_before + (fold.hidden_after() - fold.hidden_before).scaled(passed)
            }
        };
        (t - self.from - hidden).micros() as f64 * self.columns_per_micro
    }

    /// The columns that a stretch of time touches. A stretch that is in view touches at least one.
    pub fn touched(&self, from: Time, to: Time) -> Range<usize> {
        let (from, to, columns) =
            (self.position(from), self.position(to), usize::from(self.columns));
        if to < 0.0 || from > f64::from(self.columns) + 1e-6 || columns == 0 {
            return 0..0;
        }
        let first = (from as usize).min(columns - 1);
        first..((to + 0.999) as usize).clamp(first + 1, columns)
    }

    /// The column nearest to `t`, if `t` is in view. The end of the axis maps to one past the last column.
    pub fn column(&self, t: Time) -> Option<u16> {
        let position = self.position(t).round();
        (0.0..=f64::from(self.columns)).contains(&position).then_some(position as u16)
    }

    pub fn time(&self, column: u16) -> Time {
        let drawn = self.from
            + Time::from_secs(f64::from(column) / self.columns_per_micro.max(1e-30) / 1e6);
        let before = self.folds.partition_point(|fold| fold.from - fold.hidden_before < drawn);
        self.folds[..before].last().map_or(drawn, |fold| {
            let passed =
                (drawn + fold.hidden_before - fold.from).ratio(fold.drawn_as).unwrap_or(1.0);
            drawn
                + fold.hidden_before
                + (fold.hidden_after() - fold.hidden_before).scaled(passed.min(1.0))
        })
    }

    /// Each tick's column and label, counted from `origin`. No tick is inside a fold.
    pub fn ticks(&self, origin: Time) -> Vec<(u16, String)> {
        let last = (self.from + self.span - origin).micros();
        let roomy = |&step: &i64| {
            step as f64 * self.columns_per_micro
                >= (label(last - last % step, step).len() + 4).max(8) as f64
        };
        let Some(step) = round_lengths(TICKS).find(roomy) else {
            return Vec::new();
        };
        let starts = [self.from].into_iter().chain(self.folds.iter().map(|fold| fold.to));
        let ends = self.folds.iter().map(|fold| fold.from).chain([self.from + self.span]);
        let steps = |t: Time| (t - origin).micros() as f64 / step as f64;
        let counts =
            starts.zip(ends).flat_map(|(from, to)| steps(from).ceil() as i64..=steps(to) as i64);
        let tick = |count: i64| {
            Some((
                self.column(origin + Time::from_micros(count * step))?,
                label(count * step, step),
            ))
        };
        counts.filter_map(tick).collect()
    }
}

/// A tick's label, with enough digits to tell apart ticks that are `step` microseconds from each other.
fn label(micros: i64, step: i64) -> String {
    let seconds = micros / SECOND;
    match micros {
        0 => "0s".into(),
        1..1_000 => format!("{micros}µs"),
        1_000..SECOND if step < SECOND / 10 => format!("{}ms", micros as f64 / 1e3),
        _ if step < SECOND || seconds < 100 && step < 30 * SECOND || seconds < 60 => {
            format!("{}s", micros as f64 / 1e6)
        }
        _ => {
            let parts = [(seconds / 3600, 'h'), (seconds / 60 % 60, 'm'), (seconds % 60, 's')];
            parts
                .iter()
                .filter(|(count, _)| *count > 0)
                .flat_map(|(count, unit)| [count.to_string(), unit.to_string()])
                .collect()
        }
    }
}
