//! What the lanes printed, within a memory budget. A long output keeps its start and its end.

use rustc_hash::FxHashMap;

use super::Run;
use super::lane::LaneId;
use crate::event::Time;

const RUN_BUDGET: usize = 16 << 20;
const MOST_PER_LANE: usize = 1 << 20;
const LEAST_PER_LANE: usize = 2 << 10;
const PIECE: usize = 384;

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct OutputChunk {
    pub t: Time,
    /// Bytes left out just before `text`.
    pub omitted: u64,
    pub text: Box<str>,
}

impl OutputChunk {
    fn cost(&self) -> usize {
        self.text.len() + size_of::<Self>()
    }
}

#[derive(Debug, Clone, Default, PartialEq)]
struct Output {
    pieces: Vec<OutputChunk>,
    cost: usize,
}

impl Output {
    /// Cuts out the middle of an output that exceeds `allowance`, and returns the bytes saved. It cuts well
    /// below the allowance, so that the next chunk does not need another cut.
    fn shorten(&mut self, allowance: usize) -> usize {
        if self.cost <= allowance {
            return 0;
        }
        let fitting = |pieces: &mut dyn Iterator<Item = &OutputChunk>, mut room: usize| {
            let fits = |piece: &&OutputChunk| {
                room.checked_sub(piece.cost()).map(|left| room = left).is_some()
            };
            pieces.take_while(fits).count()
        };
        let head = fitting(&mut self.pieces.iter(), allowance / 4);
        // The head stops before any earlier gap, so that the old and the new gap merge into one.
        let head = self.pieces[..head].iter().take_while(|piece| piece.omitted == 0).count();
        let tail = self.pieces.len() - fitting(&mut self.pieces.iter().rev(), allowance / 2);
        let cut = &self.pieces[head..tail];
        let gap = OutputChunk {
            t: cut[0].t,
            omitted: cut
                .iter()
                .map(|piece| piece.omitted.saturating_add(piece.text.len() as u64))
                .fold(0, u64::saturating_add),
            text: Box::default(),
        };
        let saved = cut.iter().map(OutputChunk::cost).sum::<usize>() - gap.cost();
        self.pieces.splice(head..tail, [gap]);
        self.cost -= saved;
        saved
    }
}

#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct Outputs {
    by_lane: FxHashMap<Option<LaneId>, Output>,
    cost: usize,
    /// How many times each lane's allowance has been halved to keep the run within its budget.
    halvings: u32,
}

impl Outputs {
    pub fn add(&mut self, lane: Option<LaneId>, t: Time, mut text: &str, mut omitted: u64) {
        let allowance = MOST_PER_LANE >> self.halvings;
        let output = self.by_lane.entry(lane).or_default();
        let t = output.pieces.last().map_or(t, |last| last.t.max(t));
        while !text.is_empty() || omitted > 0 {
            let (first, rest) = text.split_at(text.floor_char_boundary(PIECE));
            let piece =
                OutputChunk { t, omitted: std::mem::take(&mut omitted), text: first.into() };
            output.cost += piece.cost();
            self.cost += piece.cost();
            output.pieces.push(piece);
            self.cost -= output.shorten(allowance);
            text = rest;
        }
        while self.cost > RUN_BUDGET && MOST_PER_LANE >> self.halvings > LEAST_PER_LANE {
            self.halvings += 1;
            for output in self.by_lane.values_mut() {
                self.cost -= output.shorten(MOST_PER_LANE >> self.halvings);
                output.pieces.shrink_to_fit();
            }
        }
    }
}

impl Run {
    /// What a lane, or with `None` the program itself, has printed by `at`.
    pub(crate) fn output(&self, lane: Option<LaneId>, at: Time) -> &[OutputChunk] {
        let pieces = self.output.by_lane.get(&lane).map_or(&[][..], |output| &output.pieces);
        &pieces[..pieces.partition_point(|piece| piece.t <= at)]
    }
}
