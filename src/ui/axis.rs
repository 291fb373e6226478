//! Time as screen columns.

use super::{Feed, Scene};
use crate::event::Time;

/// A stretch of time that the user has zoomed in on.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Zoom {
    /// `None` keeps the current moment in view.
    pub from: Option<Time>,
    pub span: Time,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Axis {
    pub from: Time,
    pub span: Time,
    pub columns: u16,
}

const SECOND: i64 = 1_000_000;

/// Digits for the powers of ten, and seconds for the stretch in which clocks count otherwise.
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
    /// The user has asked for all of the run.
    pub const WHOLE: Self = Self { from: None, span: Time::MAX };

    /// A trace that is nearly all waiting opens on the fan-out that matters, which would otherwise be one column wide.
    fn at_first(scene: &Scene<'_>) -> Option<Self> {
        let (run, wall) = (scene.run, scene.at - scene.run.start());
        let is_mostly_idle = scene.is_final() && run.tally(scene.at).work < wall.scaled(0.1);
        let group = is_mostly_idle.then(|| scene.focus())??.0;
        let length = run.group_progress(group, scene.at).wall;
        Some(Self {
            from: Some(run.group(group).began - length.scaled(0.1)),
            span: length.scaled(1.1),
        })
    }
}

impl Axis {
    pub fn new(scene: &Scene<'_>, columns: u16) -> Self {
        let whole = Self::whole(scene, columns);
        let Some(Zoom { from, span }) =
            scene.view.zoom.or_else(|| Zoom::at_first(scene)).filter(|zoom| zoom.span < whole.span)
        else {
            return whole;
        };
        let from = from.unwrap_or(scene.at - span.scaled(0.8));
        Self { from: from.clamp(whole.from, whole.from + whole.span - span), span, columns }
    }

    /// A live run's axis grows in steps, so that its bars are seen to grow.
    pub fn whole(scene: &Scene<'_>, columns: u16) -> Self {
        let length = (scene.subject.edge() - scene.run.start()).micros();
        let span = match scene.subject.feed {
            Feed::Complete => {
                let earlier =
                    scene.subject.baseline.map_or(0, |baseline| baseline.progress().wall.micros());
                length.max(earlier).max(1)
            }
            Feed::Live(_) => {
                round_lengths(SPANS).find(|&span| span > length.max(SECOND)).unwrap_or(length)
            }
        };
        Self { from: scene.run.start(), span: Time::from_micros(span), columns }
    }

    /// In columns, with the fraction, and off the screen too.
    pub fn position(&self, t: Time) -> f64 {
        (t - self.from).ratio(self.span).unwrap_or(0.0) * f64::from(self.columns)
    }

    /// The column that holds `t`. The very end belongs to the one after the last.
    pub fn column(&self, t: Time) -> Option<u16> {
        let position = self.position(t).round();
        (0.0..=f64::from(self.columns)).contains(&position).then_some(position as u16)
    }

    pub fn time(&self, column: u16) -> Time {
        self.from + self.span.scaled(f64::from(column) / f64::from(self.columns.max(1)))
    }

    /// Each tick's column and label, counted from `origin`.
    pub fn ticks(&self, origin: Time) -> Vec<(u16, String)> {
        let per_column = self.span.micros() as f64 / f64::from(self.columns.max(1));
        let (first, last) =
            ((self.from - origin).micros(), (self.from + self.span - origin).micros());
        let roomy = |&step: &i64| {
            step as f64 >= per_column * (label(last - last % step, step).len() + 4).max(8) as f64
        };
        let Some(step) = round_lengths(TICKS).find(roomy) else {
            return Vec::new();
        };
        let tick = |count: i64| {
            Some((
                self.column(origin + Time::from_micros(count * step))?,
                label(count * step, step),
            ))
        };
        (first / step..=last / step).filter_map(tick).collect()
    }
}

/// With as many digits as it takes to tell ticks `step` apart.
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
