//! Estimates the knee: the crowd, or number of calls at once, beyond which calls get slower.
//!
//! In the model, a call's length (its duration) is constant up to the knee, and then rises as a power of
//! the crowd. Lengths also drift from round to round, since items differ. Each guess at the knee, the power
//! and the drift is scored by how well it predicts each round from the rounds before. Crowds and lengths
//! are stored as logarithms.

/// The powers that are tried. A power of 1 describes a server that queues its excess calls. A higher power
/// describes one that thrashes, and so gets less done under more load.
const STEEPNESSES: [f64; 3] = [1.0, 1.4, 2.0];
/// The drifts that are tried. Each pair is how far lengths may drift in one round, and a penalty on the
/// score that makes large drifts less likely.
const DRIFTS: [(f64, f64); 3] = [(0.02, 0.0), (0.08, 1.0), (0.3, 2.5)];
/// Each round weighs this much relative to the next. Old rounds fade because a server's capacity can
/// change.
const FADING: f64 = 0.93;
/// Before any round, no knee at all is taken to be this many times as likely as any one knee.
const ODDS_OF_NONE: f64 = 30.0;
const USUAL_WAVES: f64 = 30.0;
/// The limit is set this fraction above the knee. A server that queues loses nothing by that, and always
/// has its next call ready. The headroom is smaller for a server that thrashes.
const HEADROOM: f64 = 0.3;
/// Candidate knees are `GRID` apart, and start `BELOW` under the crowd of the least crowded round.
const GRID: f64 = 0.06;
const BELOW: f64 = 0.5;

/// What one round has shown.
pub(super) struct Point {
    /// The crowd as its calls began, which is what a queue makes them wait for.
    pub ahead: f64,
    /// The crowd while they ran, which is what slows them on a server that thrashes.
    pub beside: f64,
    pub length: f64,
    /// The variance of `length`.
    pub variance: f64,
}

/// For each guess, the limit that suits it and the guess's relative likelihood, sorted by limit.
pub(super) struct Guesses(Vec<(f64, f64)>);

impl Guesses {
    /// Scores all guesses against `points`, which are oldest first. Returns `None` if there may well be no
    /// knee.
    ///
    /// `waves` is the number of calls left divided by the limit. The more waves remain, the more time a
    /// false knee would waste, so the stronger the evidence must be.
    pub fn from(points: &[Point], waves: f64) -> Option<Self> {
        let crowds = || points.iter().map(|point| point.ahead);
        let (lowest, highest) =
            ((crowds().reduce(f64::min)? - BELOW).max(0.0), crowds().reduce(f64::max)?);
        let knees =
            (0..=((highest - lowest) / GRID) as u32).map(|step| lowest + GRID * f64::from(step));
        let guess = |knee: f64, steepness: f64| {
            let headroom = 1.0 + HEADROOM / steepness.powi(3);
            (knee.exp() * headroom, likelihood(points, knee, steepness))
        };
        let mut guesses: Vec<_> =
            knees.flat_map(|knee| STEEPNESSES.map(|it| guess(knee, it))).collect();
        guesses.sort_by(|a, b| a.0.total_cmp(&b.0));
        let odds = ODDS_OF_NONE * (waves / USUAL_WAVES).clamp(1.0, 12.0).powi(2);
        guesses.push((f64::INFINITY, likelihood(points, f64::INFINITY, 1.0) + odds.ln()));
        let best = guesses.iter().map(|guess| guess.1).reduce(f64::max)?;
        let guesses =
            Self(guesses.into_iter().map(|(limit, score)| (limit, (score - best).exp())).collect());
        guesses.quantile(0.6).is_finite().then_some(guesses)
    }

    /// The limit such that the best limit lies at or below it with probability `chance`.
    pub fn quantile(&self, chance: f64) -> f64 {
        let mut left = chance * self.0.iter().map(|guess| guess.1).sum::<f64>();
        let reached = self.0.iter().find(|guess| {
            left -= guess.1;
            left <= 0.0
        });
        reached.or(self.0.last()).map_or(1.0, |guess| guess.0)
    }
}

/// The log-likelihood of `points` for this knee and steepness, with the drift that fits best.
fn likelihood(points: &[Point], knee: f64, steepness: f64) -> f64 {
    let alone = |point: &Point| {
        let crowd = if steepness > 1.0 { point.beside } else { point.ahead };
        point.length - steepness * (crowd - knee).max(0.0)
    };
    // A Kalman filter tracks the length that a call would have with no crowding, and the variance of that
    // estimate.
    let with_drift = |(drift, doubt): (f64, f64)| {
        let (mut level, mut variance, mut score) = (alone(&points[0]), points[0].variance, 0.0);
        for point in &points[1..] {
            variance += drift * drift;
            let (surprise, expected) = (alone(point) - level, variance + point.variance);
            // Student's t distribution has heavy tails, so one round of unusual items cannot decide the
            // score.
            let misfit = 3.0 * (surprise * surprise / expected / 5.0).ln_1p();
            score = score * FADING - misfit - expected.ln() / 2.0;
            level += surprise * variance / expected;
            variance *= point.variance / expected;
        }
        score - doubt
    };
    DRIFTS.map(with_drift).into_iter().fold(f64::MIN, f64::max)
}
