//! Chooses the rows that are pinned above the others: lanes that failed, are stuck or are retrying and,
//! once the run is over, lanes that were far longer than their siblings.

use super::Scene;
use crate::model::{LaneId, Problem, Problems};
use crate::report::{Alike, alike};

/// A row for one lane, which may stand for others with a like error.
pub(super) struct Pin {
    pub lane: LaneId,
    /// If the row stands for several lanes: how many, and the error that they share.
    pub alike: Option<(usize, String)>,
}

#[derive(Default)]
pub(super) struct Attention {
    pub pins: Vec<Pin>,
    /// The far longer lanes that have no pin, and the number of rows below the pins in which they are
    /// named.
    pub named: (Vec<LaneId>, usize),
    /// How many lanes have each kind of trouble, with its word.
    pub counts: Vec<(usize, &'static str)>,
}

fn single(lane: LaneId) -> Pin {
    Pin { lane, alike: None }
}

impl From<&Alike> for Pin {
    fn from(alike: &Alike) -> Self {
        Self {
            lane: alike.lanes[0],
            alike: (alike.count > 1).then(|| (alike.count, alike.reason().into())),
        }
    }
}

impl Attention {
    /// Chooses what to show in no more than `most` rows, not counting the title, on a screen `columns`
    /// wide.
    pub fn new(scene: &Scene<'_>, problems: &Problems<'_>, most: usize, columns: u16) -> Self {
        let &Scene { run, at, .. } = scene;
        let (mut stuck, mut retrying) = (Vec::new(), Vec::new());
        for (lane, problem) in problems.ongoing() {
            if problem == Problem::Retrying { &mut retrying } else { &mut stuck }.push(lane);
        }
        let explanation = scene.explanation();
        let long = explanation.iter().flat_map(|it| &it.far_longer).map(|&(lane, _)| lane);
        let counts = [
            (problems.failed().len(), "failed"),
            (stuck.len(), "stuck"),
            (retrying.len(), "retrying"),
            (long.clone().count(), "far longer than the rest"),
        ];
        let failed: Vec<_> = match scene.like_failures() {
            Some(groups) => {
                let pins = groups.iter().take(most).map(Pin::from);
                // The groups may be an older answer. After a seek backwards they can hold lanes that have
                // not failed yet.
                pins.filter(|pin| problems.of(pin.lane) == Some(Problem::Failed)).collect()
            }
            None => problems.failed().iter().take(most).copied().map(single).collect(),
        };
        let reason = |&lane: &LaneId| {
            Some((lane, run.lane(lane).retries(at).next_back()?.1.reason.as_str()))
        };
        let retrying =
            alike(run, retrying.iter().filter_map(reason)).iter().map(Pin::from).collect();
        let mut long: Vec<_> =
            long.filter(|&lane| failed.iter().all(|pin| pin.lane != lane)).collect();

        // A name takes far less room than a row. Pin only as many long lanes as leave room to name the
        // rest.
        let name_width = |&lane: &LaneId| run.lane(lane).label.len().min(LONGEST_NAME) + 8;
        let rows_for = |lanes: &[LaneId]| {
            lanes
                .iter()
                .take(1000)
                .map(name_width)
                .sum::<usize>()
                .div_ceil(usize::from(columns.max(40)) - 10)
        };
        let left = most.saturating_sub(failed.len() + stuck.len());
        let has_room = |&pinned: &usize| pinned + rows_for(&long[pinned..]) <= left;
        let pinned = (0..=long.len().min(left))
            .rfind(has_room)
            .unwrap_or(left.saturating_sub(2).min(long.len()));
        let named = long.split_off(pinned);
        let name_rows = rows_for(&named).min(left.saturating_sub(pinned).max(1)).min(most / 2);

        // Take one pin of each kind in turn, so that many failures cannot hide the one stuck lane.
        let singles = |lanes: Vec<LaneId>| lanes.into_iter().map(single).collect::<Vec<_>>();
        let kinds = [failed, singles(stuck), retrying, singles(long)].into_iter().enumerate();
        let mut ranked: Vec<_> = kinds
            .flat_map(|(kind, pins)| {
                pins.into_iter().enumerate().map(move |(rank, pin)| (rank, kind, pin))
            })
            .collect();
        ranked.sort_by_key(|&(rank, kind, _)| (rank, kind));
        ranked.truncate(most - name_rows);
        ranked.sort_by_key(|&(rank, kind, _)| (kind, rank));
        Self {
            pins: ranked.into_iter().map(|(.., pin)| pin).collect(),
            named: (named, name_rows),
            counts: counts.into_iter().filter(|&(count, _)| count > 0).collect(),
        }
    }

    /// The number of rows, including the title. It is zero if there is nothing to show.
    pub fn height(&self) -> usize {
        let rows = self.pins.len() + self.named.1;
        rows + usize::from(rows > 0)
    }
}

/// A label in the list of names is shortened to this many columns.
pub(super) const LONGEST_NAME: usize = 28;
