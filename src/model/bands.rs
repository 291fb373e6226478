//! What a band of neighbouring lanes did, at a cost that hardly grows with their number.

use std::ops::Range;

use super::activity::{Activity, LANES_PER_BLOCK, Shade, Stretch};
use super::{LaneId, Phase, Run};
use crate::event::{Status, Time};

/// One query about a band reads the lanes of at most this many blocks, to keep frames fast. The remaining
/// blocks are judged by their summaries.
const MOST_OPENED: usize = 12;

/// The cells of one band.
struct Canvas<'a> {
    /// The times at which the cells begin, and the last one ends.
    edges: &'a [Time],
    cells: Vec<Shade>,
    /// The last stretch that was checked, with the weakest shade in it. Neighbouring lanes mostly fall into
    /// the same stretch, so this saves reading its cells again.
    known: Option<(Stretch, Shade)>,
}

impl Canvas<'_> {
    /// The cells that a stretch covers. A stretch that is in view covers at least one, however short it is.
    fn touched(&self, from: Time, to: Time) -> Range<usize> {
        let count = self.cells.len();
        if count == 0 || to < self.edges[0] || from > self.edges[count] {
            return 0..0;
        }
        let first = self.edges[1..count].partition_point(|&edge| edge <= from);
        first..self.edges[..count].partition_point(|&edge| edge < to).max(first + 1)
    }

    /// Whether painting this stretch with `shade` would change any cell.
    fn lacks(&mut self, from: Time, to: Time, shade: Shade) -> bool {
        if self.known.is_some_and(|(it, least)| it.from <= from && to < it.to && shade <= least) {
            return false;
        }
        let touched = self.touched(from, to);
        let least = self.cells[touched.clone()].iter().copied().min();
        self.known = least.map(|least| {
            (Stretch { from: self.edges[touched.start], to: self.edges[touched.end] }, least)
        });
        least.is_some_and(|least| least < shade)
    }

    fn paint(&mut self, from: Time, to: Time, shade: Shade) {
        let touched = self.touched(from, to);
        self.cells[touched].iter_mut().for_each(|cell| *cell = shade.max(*cell));
    }
}

/// The lanes sorted by creation time, since another program's file may list them in any order.
pub(crate) struct Chronology {
    lanes: Vec<LaneId>,
    activity: Activity,
}

/// A run's lanes in a row, from which bands are cut by position.
#[derive(Clone, Copy)]
pub(crate) struct Bands<'a> {
    run: &'a Run,
    activity: &'a Activity,
    /// The lane at each position. With `None`, a lane's position is its index.
    order: Option<&'a [LaneId]>,
}

impl Run {
    pub(crate) fn bands<'a>(&'a self, chronology: Option<&'a Chronology>) -> Bands<'a> {
        let activity = chronology.map_or(&self.activity, |it| &it.activity);
        Bands { run: self, activity, order: chronology.map(|it| it.lanes.as_slice()) }
    }

    pub(crate) fn chronology(&self) -> Chronology {
        let all = self.lanes().map(|(id, _)| id);
        let mut lanes: Vec<_> = all.filter(|&id| self.is_in_band(id, self.end())).collect();
        lanes.sort_by_key(|&id| self.lane(id).created);
        let mut activity = Activity::default();
        for (position, lane) in lanes.iter().map(|&id| self.lane(id)).enumerate() {
            let started = lane.started(Time::MAX).inspect(|&t| activity.start(position, t));
            lane.retries(Time::MAX).for_each(|(t, _)| activity.retry(position, t));
            lane.finished(Time::MAX)
                .inspect(|&(t, status)| activity.finish(position, started, t, status));
        }
        Chronology { lanes, activity }
    }

    /// Whether a lane is drawn in bands. A main lane, or a span that only holds others, is left out because
    /// its long bar would hide the rest of the band.
    fn is_in_band(&self, id: LaneId, at: Time) -> bool {
        let lane = self.lane(id);
        lane.created <= at && !lane.main && {
            let group = self.group_of(id);
            group.is_fan_out() && group.lanes.len() > 1 || self.groups_in(Some(id), at).is_empty()
        }
    }
}

impl Bands<'_> {
    pub fn len(&self) -> usize {
        self.order.map_or(self.run.lane_count(), <[LaneId]>::len)
    }

    fn lane(&self, position: usize) -> LaneId {
        self.order.map_or(LaneId::new(position), |lanes| lanes[position])
    }

    pub fn position(&self, lane: LaneId) -> Option<usize> {
        let key = |&id: &LaneId| (self.run.lane(id).created, id);
        self.order
            .map_or(Some(lane.index()), |lanes| lanes.binary_search_by_key(&key(&lane), key).ok())
    }

    /// The one of these lanes that has worked longest or, if none has started, the first.
    pub fn longest(&self, lanes: Range<usize>, at: Time) -> Option<LaneId> {
        let mut blocks: Vec<_> = (self.activity.blocks(lanes.clone()))
            .map(|(block, lanes)| (block.longest_possible(at), lanes))
            .collect();
        let mut longest = None;
        for _ in 0..MOST_OPENED {
            let Some((possible, lanes)) = blocks.iter_mut().max_by_key(|it| it.0) else { break };
            if longest.is_some_and(|(length, _)| length >= *possible) || *possible == Time::MIN {
                break;
            }
            *possible = Time::MIN;
            for id in lanes.map(|position| self.lane(position)) {
                let length = self.run.lane(id).length(at);
                if length > longest.map(|(length, _)| length) && self.run.is_in_band(id, at) {
                    longest = length.map(|length| (length, id));
                }
            }
        }
        let mut first = lanes.take(LANES_PER_BLOCK).map(|position| self.lane(position));
        longest.map(|(_, id)| id).or_else(|| first.find(|&id| self.run.is_in_band(id, at)))
    }

    /// The shade of each cell for these lanes up to `at`. A cell is the time between two neighbouring
    /// `edges`.
    pub fn shade(&self, lanes: Range<usize>, at: Time, edges: &[Time]) -> Vec<Shade> {
        let mut canvas =
            Canvas { edges, cells: vec![Shade::Empty; edges.len().saturating_sub(1)], known: None };
        let mut opened = 0;
        for (block, lanes) in self.activity.blocks(lanes) {
            let shades = block.shades(at).into_iter().filter(|(stretch, _)| stretch.from <= at);
            let would_show = |canvas: &mut Canvas<'_>| {
                shades.clone().any(|(it, shade)| canvas.lacks(it.from, it.to.min(at), shade))
            };
            if !would_show(&mut canvas) {
                continue;
            }
            opened += 1;
            if opened > MOST_OPENED {
                for (Stretch { from, to }, shade) in shades.filter(|(it, _)| it.to <= at) {
                    // A retry or a failure is only known to have happened at the stretch's end.
                    canvas.paint(if shade > Shade::Running { to } else { from }, to, shade);
                }
                continue;
            }
            for id in lanes.map(|position| self.lane(position)) {
                let mut has_painted = false;
                self.shade_lane(id, at, |from, to, shade| {
                    if canvas.lacks(from, to, shade) && self.run.is_in_band(id, at) {
                        canvas.paint(from, to, shade);
                        has_painted = true;
                    }
                });
                if has_painted && !would_show(&mut canvas) {
                    break;
                }
            }
        }
        canvas.cells
    }

    fn shade_lane(&self, id: LaneId, at: Time, mut paint: impl FnMut(Time, Time, Shade)) {
        let (lane, end) = (self.run.lane(id), self.run.lane(id).finished.min(at));
        let shade = match lane.finished(at) {
            None => Shade::Running,
            Some((_, Status::Failed)) => Shade::Failed,
            Some((_, Status::Cancelled)) => Shade::Cancelled,
            Some(_) => Shade::Done,
        };
        match lane.started(at) {
            Some(started) if lane.idle(at) == Time::ZERO => paint(started, end, shade),
            Some(_) => {
                let segments = self.run.own_segments(id, at).into_iter();
                segments
                    .filter(|it| it.phase > Phase::Paused)
                    .for_each(|it| paint(it.from, it.to, shade));
            }
            None if shade == Shade::Failed => paint(end, end, shade),
            None => {}
        }
        lane.retries(at).for_each(|(t, _)| paint(t, t, Shade::Retried));
    }
}
