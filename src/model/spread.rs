//! How the lengths of a fan-out's finished branches are spread.

use std::cmp::Reverse;

use super::{GroupId, LaneId, Run};
use crate::event::{Status, Time};

/// Fine enough to be regrouped into any number of screen columns.
const BINS: usize = 512;
const MOST_NAMED: usize = 5;
/// Fewer lengths than this are better read one by one.
const LEAST_COUNT: usize = 5;

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Spread {
    pub median: Time,
    /// 95% of the branches took no longer.
    pub usual_most: Time,
    /// The longest branches with their lengths, the longest first.
    pub longest: Vec<(Time, LaneId)>,
    /// A branch beyond this is far longer than its siblings.
    pub far_longer: Time,
    /// How many branches have each length, on a logarithmic scale.
    pub bins: Vec<u32>,
    /// The lengths at the two ends of the scale.
    scale: (Time, Time),
}

/// The length beyond which a branch is far longer than its siblings, of which there are `count`.
pub(super) fn far_longer_than(median: Time, upper_quartile: Time, count: usize) -> Time {
    // Among thousands of branches, a few are long by chance. `by_chance` is the largest multiple of the
    // median to expect if the lengths are log-normal.
    let quartiles = if count > 1000 { (2.0 * (count as f64).ln()).sqrt() / 0.675 } else { 0.0 };
    let by_chance = upper_quartile.ratio(median).unwrap_or(1.0).powf(quartiles).min(10.0);
    // Among lengths that are widely spread anyway, a long one is nothing special.
    median.scaled(by_chance.max(3.0)).max(upper_quartile * 2)
}

impl Spread {
    /// Whether there are enough lengths for a histogram.
    pub fn has_shape(&self) -> bool {
        self.bins.iter().sum::<u32>() >= 12
    }

    /// The length at this share of the scale.
    pub fn length_at(&self, share: f64) -> Time {
        let (low, high) = self.scale;
        low.scaled(high.ratio(low).unwrap_or(1.0).powf(share))
    }
}

impl Run {
    pub(crate) fn spread(&self, group: GroupId, at: Time) -> Option<Spread> {
        let length = |&id: &LaneId| {
            let lane = self.lane(id);
            lane.finished(at).filter(|&(_, status)| status != Status::Cancelled)?;
            Some((lane.length(at)?, Reverse(id)))
        };
        let mut lengths: Vec<_> = self.members(group, at).iter().filter_map(length).collect();
        let count = Some(lengths.len()).filter(|&count| count >= LEAST_COUNT)?;
        let mut quantile = |share: f64| {
            let rank = ((count as f64 * share).ceil() as usize).clamp(1, count);
            lengths.select_nth_unstable(rank - 1).1.0
        };
        let [shortest, median, upper_quartile, usual_most] =
            [0.005, 0.5, 0.75, 0.95].map(&mut quantile);
        lengths.select_nth_unstable(count - MOST_NAMED);
        let mut longest = lengths[count - MOST_NAMED..].to_vec();
        longest.sort_unstable_by_key(|&it| Reverse(it));

        // A margin keeps lengths that are all alike from filling the whole scale.
        let low = shortest.scaled(0.8).max(Time::from_micros(1));
        let high = longest[0].0.scaled(1.25).max(low * 2);
        let per_bin = high.ratio(low)?.ln() / BINS as f64;
        let mut bins = vec![0; BINS];
        for (length, _) in lengths {
            bins[((length.ratio(low)?.max(1.0).ln() / per_bin) as usize).min(BINS - 1)] += 1;
        }
        Some(Spread {
            median,
            usual_most,
            longest: longest.into_iter().map(|(length, Reverse(id))| (length, id)).collect(),
            far_longer: far_longer_than(median, upper_quartile, count),
            bins,
            scale: (low, high),
        })
    }
}
