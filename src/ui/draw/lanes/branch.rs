//! The rows of a branch and of a slot.

use super::{Note, Painter};
use crate::event::Time;
use crate::model::{GroupId, LaneId, Problem, State};
use crate::report::{Tone, amount, doing, duration, signed};
use crate::ui::Scene;
use crate::ui::draw::Pen;
use crate::ui::draw::bars::{Strip, WORK};
use crate::ui::theme::{badge, bold};

impl Painter<'_> {
    /// Draws a lane's row. If the row stands for several lanes with a similar error, `alike` holds their
    /// number and the error.
    pub(super) fn lane(
        &self,
        id: LaneId,
        alike: Option<&(usize, String)>,
        selected: bool,
        pen: &mut Pen<'_>,
    ) {
        let (&Scene { run, at, .. }, columns) = (self.scene, &self.board.columns);
        let (lane, mut strip) = (run.lane(id), Strip::new(&columns.axis));
        let collapsed = self.board.rows.is_collapsed(id);
        strip.collapsed = collapsed == Some(true);
        let (state, problem) = (strip.lane(self.scene, id, WORK, true), self.board.problems.of(id));
        let earlier = self.earlier_times.as_ref().and_then(|times| *times.get(id.index())?);
        if let (Some(earlier), Some(started)) = (earlier, lane.started(at)) {
            strip.behind(started, started + earlier);
        }

        let (sign, tone) = match problem {
            Some(Problem::Stuck { .. }) => ("▲", Tone::Warning),
            Some(Problem::Retrying) => badge(State::Backoff),
            None if self.siblings_median(id).is_some() => ("▲", Tone::Warning),
            _ => badge(state),
        };
        pen.put(if strip.collapsed && sign == "✓" { "▸" } else { sign }, tone).skip(1);
        let quiet = lane.main || matches!(state, State::Queued | State::Cancelled);
        let others = alike.map_or(0, |(count, _)| count - 1);
        self.label(id, others, selected, if quiet { Tone::Faint } else { Tone::Plain }, pen);
        let note = match alike {
            Some((count, error)) => {
                Some(Note::reason(format!("{} × {error}", amount(*count as f64)), tone))
            }
            None => self.note(id, state, problem),
        };
        self.strip(&strip, note, pen);

        let critical = self
            .explanation
            .as_ref()
            .is_some_and(|why| why.critical_path.binary_search(&id).is_ok())
            && !lane.main;
        if critical && !selected {
            pen.go_to(0).put("┃", Tone::Accent);
        }
        let extended = strip.reach.zip(lane.started(at)).map(|(reach, started)| reach - started);
        if let (Some(end), Some(elapsed)) = (columns.time, lane.elapsed(at).max(extended)) {
            let style = if critical {
                bold(Tone::Accent)
            } else if quiet {
                Tone::Faint.into()
            } else {
                Tone::Plain.into()
            };
            pen.ending_at(end, &duration(elapsed), style);
        }
        if let Some(end) = columns.change.filter(|_| !lane.main) {
            let (text, tone) = change(earlier, lane.elapsed(at), state);
            pen.ending_at(end, &text, tone);
        }
        self.counters(pen, || {
            if strip.collapsed { run.counters_within(&[id], at) } else { Some(lane.counters(at)) }
        });
    }

    /// The median length of the lane's siblings, if the lane was far longer than they were.
    pub(super) fn siblings_median(&self, id: LaneId) -> Option<Time> {
        let mut far_longer = self.explanation.as_ref()?.far_longer.iter().take(1000);
        far_longer.find(|&&(lane, _)| lane == id).map(|&(_, median)| median)
    }

    fn note(&self, id: LaneId, state: State, problem: Option<Problem>) -> Option<Note> {
        let (&Scene { run, at, .. }, lane) = (self.scene, self.scene.run.lane(id));
        match (problem, state) {
            (Some(Problem::Stuck { usual }), _) => {
                Some(Note::warning(format!("stuck? others took {}", duration(usual)), "stuck?"))
            }
            (Some(Problem::Retrying), _) => lane
                .retries(at)
                .next_back()
                .map(|(_, retry)| Note::reason(retry.reason.to_string(), Tone::Faint)),
            (_, State::Failed) => lane.error(at).map(|error| Note::reason(error.into(), Tone::Bad)),
            (_, State::Cancelled) if lane.is_abandoned() => Some(Note::aside("abandoned".into())),
            _ if let Some(median) = self.siblings_median(id) => {
                let times = lane.length(at)?.ratio(median)?.round();
                Some(Note::warning(format!("{}x the median", amount(times)), ""))
            }
            (_, State::Waiting) => None,
            _ if state.is_open() => doing(run, id, at).map(Note::aside),
            _ if run.is_inferred() && self.board.rows.is_collapsed(id) != Some(false) => {
                lane.step(at).map(|step| Note::aside(step.into()))
            }
            _ => None,
        }
    }

    pub(super) fn slot(&self, group: GroupId, slot: usize, selected: bool, pen: &mut Pen<'_>) {
        let Some(slots) = self.board.rows.slots(group) else {
            return;
        };
        let lanes = self.board.rows.started(&slots[slot]);
        let mut strip = Strip::new(&self.board.columns.axis);
        strip.slot(self.scene, lanes);
        let holder = lanes
            .last()
            .map(|&lane| (lane, self.scene.run.state(lane, self.scene.at)))
            .filter(|(_, state)| state.is_open());
        let (sign, tone) = holder.map_or((" ", Tone::Faint), |(_, state)| badge(state));
        pen.put(sign, tone).skip(1);
        match holder {
            Some((lane, _)) => self.label(
                lane,
                0,
                selected,
                Tone::Plain,
                pen.put(&format!("{} ", slot + 1), Tone::Faint),
            ),
            None => drop(pen.put(
                &format!("slot {}", slot + 1),
                if selected { bold(Tone::Active) } else { Tone::Plain.into() },
            )),
        }
        self.strip(&strip, None, pen);
        self.board.columns.time.map(|end| {
            pen.ending_at(end, &format!("×{}", amount(lanes.len() as f64)), Tone::Faint)
        });
    }
}

/// A lane's change in time against the baseline. Only a lane that succeeded is shown as faster, since any
/// other may simply not have done all of its work.
fn change(earlier: Option<Time>, elapsed: Option<Time>, state: State) -> (String, Tone) {
    let Some(earlier) = earlier else {
        return ("new".into(), Tone::Active);
    };
    let Some(change) = elapsed
        .map(|elapsed| elapsed - earlier)
        .filter(|&change| state == State::Ok || change > Time::ZERO)
    else {
        return (String::new(), Tone::Faint);
    };
    let tone = match crate::model::is_noticeable(earlier, change) {
        false => Tone::Faint,
        true if change > Time::ZERO => Tone::Bad,
        true => Tone::Good,
    };
    (signed(change), tone)
}
