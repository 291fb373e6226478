//! The time axis, and a row for each heading, lane, slot and join.

use std::sync::Arc;

use ratatui::buffer::Buffer;

use super::bars::{Strip, WORK};
use super::{Pen, labels};
use crate::event::Time;
use crate::model::{GroupId, LaneId, Problem, State};
use crate::report::{
    Tone, amount, duration, plural, printable, signed, speedup, width, work_in_wall,
};
use crate::ui::arrangement::Sort;
use crate::ui::layout::{Board, GUTTER};
use crate::ui::rows::Row;
use crate::ui::theme::{badge, bold};
use crate::ui::{Explanation, Scene};

const DEEPEST_INDENT: u32 = 10;

pub(super) fn draw(board: &Board<'_>, buffer: &mut Buffer) {
    let (scene, window) = (&board.rows.scene, &board.window);
    axis(board, &mut Pen::new(buffer, board.axis, 0));
    let pinned = window.pinned.iter().map(|&lane| Row::Lane(lane));
    let rows: Vec<_> = pinned.chain(window.sticky).chain(window.rows.iter().copied()).collect();
    let label = |&row: &Row| {
        board.rows.lane(row).map(|lane| printable(&scene.run.lane(lane).label, labels::LONGEST))
    };
    let painter = Painter {
        board,
        scene,
        labels: rows.iter().filter_map(label).collect(),
        explanation: scene.explanation(),
        earlier_times: scene.earlier_times(),
    };
    if !window.pinned.is_empty() {
        problems_title(window.problems, &mut Pen::new(buffer, board.lanes, 0));
    }
    if rows.is_empty() {
        let why = if scene.view.filter.is_empty() {
            "No branch has started yet"
        } else {
            "No lane matches the filter"
        };
        Pen::new(buffer, board.lanes, 0).skip(1).put(why, Tone::Faint);
    }
    for (index, &row) in rows.iter().enumerate() {
        let pinned = index < window.pinned.len();
        let pen =
            &mut Pen::new(buffer, board.lanes, index as u16 + u16::from(!window.pinned.is_empty()));
        let selected = !pinned && window.selected == Some(row);
        if selected {
            pen.put("▌", Tone::Active);
        }
        let group = board.rows.place(row).0;
        let depth = if pinned { 0 } else { scene.run.group(group).depth.min(DEEPEST_INDENT) };
        pen.go_to(
            1 + (if scene.run.deepest() > 3 { depth } else { 2 * depth } as u16)
                .min(board.columns.label_width / 3),
        );
        match row {
            Row::Heading(_) => painter.heading(group, selected, pen),
            Row::Lane(lane) => painter.lane(lane, selected, pen),
            Row::Slot(_, slot) => painter.slot(group, slot, selected, pen),
            Row::Join(_) => painter.join(group, pen),
        }
    }
}

fn axis(board: &Board<'_>, pen: &mut Pen<'_>) {
    let (Scene { run, view, .. }, columns) = (board.rows.scene, &board.columns);
    if view.sort != Sort::Created && !view.slots {
        pen.skip(1).put(
            &printable(view.sort.describe(), columns.bars.saturating_sub(2).into()),
            Tone::Faint,
        );
    }
    for (column, label) in columns.axis.ticks(run.start()) {
        if usize::from(column) + width(&label) <= usize::from(columns.axis.columns) + 1 {
            pen.go_to(columns.bars + column).put("╷", Tone::Faint).put(&label, Tone::Faint);
        }
    }
    for (end, title) in
        [(columns.time, if view.slots { "runs" } else { "time" }), (columns.change, "change")]
    {
        end.map(|end| pen.ending_at(end, title, Tone::Faint));
    }
    for (&(end, room), name) in columns.counters.iter().zip(run.counters()) {
        pen.ending_at(end, &printable(name, room.into()), Tone::Faint);
    }
}

fn problems_title(counts: [usize; 3], pen: &mut Pen<'_>) {
    pen.skip(1).put("▲ ", Tone::Warning).put("needs attention", Tone::Strong);
    let kinds = [("failed", Tone::Bad), ("stuck", Tone::Warning), ("retrying", Tone::Warning)];
    for (count, (word, tone)) in counts.into_iter().zip(kinds).filter(|(count, _)| *count > 0) {
        pen.skip(2).put(&format!("{} {word}", amount(count as f64)), tone);
    }
}

struct Painter<'a> {
    board: &'a Board<'a>,
    scene: &'a Scene<'a>,
    /// Those on screen.
    labels: Vec<String>,
    explanation: Option<Arc<Explanation>>,
    earlier_times: Option<Arc<Vec<Option<Time>>>>,
}

impl Painter<'_> {
    fn label(&self, lane: LaneId, selected: bool, tone: Tone, pen: &mut Pen<'_>) {
        let room = (GUTTER + self.board.columns.label_width).saturating_sub(pen.column());
        let label = printable(&self.scene.run.lane(lane).label, labels::LONGEST);
        let label = labels::shorten(&label, room.into(), self.labels.iter().map(String::as_str));
        pen.put(&label, if selected { bold(Tone::Active) } else { tone.into() });
    }

    /// The bar, the line at the current moment, and a note wherever there is more room for it.
    fn strip(&self, strip: &Strip<'_>, note: Option<(String, Tone)>, pen: &mut Pen<'_>) {
        let columns = &self.board.columns;
        let now = columns.axis.column(self.scene.at).filter(|_| !self.scene.is_final());
        now.map(|now| pen.go_to(columns.bars + now).put("┊", Tone::Faint));
        strip.draw(pen.go_to(columns.bars));
        let Some((note, tone)) = note else { return };
        let (before, after) = strip.free();
        let after =
            if now.is_some_and(|now| usize::from(now) == after) { after + 1 } else { after };
        let room_after = usize::from(columns.axis.columns).saturating_sub(after);
        if room_after >= width(&note).min(12) && room_after >= before.min(width(&note)) {
            pen.go_to(columns.bars + after as u16 + 1).put(&printable(&note, room_after), tone);
        } else if before > width(&note).min(12) {
            pen.ending_at(
                columns.bars + before as u16,
                &format!(" {} ", printable(&note, before - 1)),
                tone,
            );
        }
    }

    fn lane(&self, id: LaneId, selected: bool, pen: &mut Pen<'_>) {
        let (&Scene { run, at, .. }, columns) = (self.scene, &self.board.columns);
        let (lane, mut strip) = (run.lane(id), Strip::new(&columns.axis));
        let collapsed = self.board.rows.is_collapsed(id);
        strip.collapsed = collapsed == Some(true);
        let (state, problem) = (strip.lane(self.scene, id, WORK, true), self.board.problems.of(id));
        let earlier = self.earlier_times.as_ref().and_then(|times| times[id.index()]);
        if let (Some(earlier), Some(started)) = (earlier, lane.started(at)) {
            strip.behind(started, started + earlier);
        }

        let (sign, tone) = match problem {
            Some(Problem::Stuck { .. }) => ("▲", Tone::Warning),
            Some(Problem::Retrying) => badge(State::Backoff),
            _ => badge(state),
        };
        pen.put(if strip.collapsed && state == State::Ok { "▸" } else { sign }, tone).skip(1);
        let quiet = lane.main || matches!(state, State::Queued | State::Cancelled);
        self.label(id, selected, if quiet { Tone::Faint } else { Tone::Plain }, pen);
        let note = match problem {
            Some(Problem::Stuck { usual }) => {
                Some((format!("stuck? others took {}", duration(usual)), Tone::Warning))
            }
            Some(Problem::Retrying) => lane
                .retries(at)
                .next_back()
                .map(|(_, retry)| (retry.reason.to_string(), Tone::Faint)),
            _ if state == State::Failed => {
                lane.error(at).map(|error| (printable(error, 200), Tone::Bad))
            }
            _ if lane.is_abandoned() && state == State::Cancelled => {
                Some(("abandoned".into(), Tone::Faint))
            }
            _ if state.is_open() && state != State::Waiting
                || run.is_inferred() && collapsed != Some(false) =>
            {
                let step =
                    lane.step(at).filter(|&step| Some(step) != run.group_name(run.place(id).0));
                step.map(|step| (step.into(), Tone::Faint))
            }
            _ => None,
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
        if !columns.counters.is_empty() {
            for (counter, total) in lane.counters(at) {
                columns.counters.get(counter).map(|&(end, room)| {
                    pen.ending_at(
                        end,
                        &printable(&amount(total), usize::from(room) + 1),
                        Tone::Faint,
                    )
                });
            }
        }
    }

    fn slot(&self, group: GroupId, slot: usize, selected: bool, pen: &mut Pen<'_>) {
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
        let (sign, tone) = badge(holder.map_or(State::Queued, |(_, state)| state));
        pen.put(sign, tone).skip(1);
        match holder {
            Some((lane, _)) => self.label(
                lane,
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

    fn heading(&self, id: GroupId, selected: bool, pen: &mut Pen<'_>) {
        let (&Scene { run, at, .. }, Board { rows, window, columns, .. }) =
            (self.scene, self.board);
        let (group, tally, folded) = (run.group(id), run.group(id).tally(at), rows.is_folded(id));
        let progress = self.scene.progress(Some(id));
        let style = if selected {
            bold(Tone::Active)
        } else if group.depth > 0 {
            Tone::Faint.into()
        } else {
            Tone::Strong.into()
        };
        pen.put(if folded { "▸ " } else { "▾ " }, style);
        let name = run.group_name(id).unwrap_or("fan-out");
        if folded {
            let count = format!(" ×{}", amount(tally.total()));
            let room = usize::from((GUTTER + columns.label_width).saturating_sub(pen.column()));
            pen.put(&printable(name, room.saturating_sub(width(&count)).max(2)), style)
                .put(&count, Tone::Faint);
            let state = if tally.count(State::Failed) > 0 {
                State::Failed
            } else if progress.open {
                State::Working
            } else {
                State::Ok
            };
            let mut strip = Strip::new(&columns.axis);
            strip.fill(group.began, group.began + progress.wall, ("━", badge(state).1), true);
            self.strip(&strip, None, pen);
        } else {
            let mut facts = vec![plural(tally.total() as usize, "branch")];
            facts.extend(group.limit.map(|limit| format!("limit {}", amount(limit))));
            facts.extend(group.inferred.map(|_| "inferred".into()));
            let mut shown = window
                .rows
                .iter()
                .map(|&row| rows.place(row))
                .filter_map(|(group, position)| position.filter(|_| group == id));
            let (first, last) = (shown.next(), shown.next_back());
            if let Some((first, last)) = first
                .map(|first| (first + 1, last.unwrap_or(first) + 1))
                .filter(|&range| range != (1, rows.len(id)))
            {
                facts.push(format!("showing {} to {}", amount(first as f64), amount(last as f64)));
            }
            pen.put(&printable(name, 40), style).skip(2).put(&facts.join(", "), Tone::Faint);
            if progress.mostly_stalled() {
                pen.skip(2).put("stalled: branches block their thread", Tone::Warning);
            }
        }
        if let Some(end) =
            columns.time.filter(|&end| folded || pen.column() + 7 < end && run.group_count() > 2)
        {
            pen.ending_at(end, &speedup(progress.true_speedup()), Tone::Faint);
        }
    }

    fn join(&self, id: GroupId, pen: &mut Pen<'_>) {
        let (&Scene { run, at, .. }, columns) = (self.scene, &self.board.columns);
        let (group, progress) = (run.group(id), run.group_progress(id, at));
        let joined = group.joined(at);
        let (sign, tone) =
            if joined.is_some() { ("◆", Tone::Good) } else { ("◇", Tone::Faint) };
        pen.put(sign, tone).skip(1).put("join", Tone::Faint);
        let (mut strip, tally) = (Strip::new(&columns.axis), group.tally(at));
        if let Some(t) = joined {
            strip.mark(t, (sign, tone));
        }
        let note = match tally.unfinished() {
            0 if joined.is_none() && tally.count(State::Ok) < tally.total() => "not reached".into(),
            0 => work_in_wall(&progress),
            waiting => format!("waiting for {}", amount(waiting)),
        };
        if joined.is_some() {
            // Half a figure would mislead, so where the sentence does not fit the speedup stands alone.
            let (before, after) = strip.free();
            let fits =
                width(&note) < before.max(usize::from(columns.axis.columns).saturating_sub(after));
            let note = if fits { note } else { speedup(progress.true_speedup()) };
            self.strip(&strip, (after > 0).then_some((note, Tone::Faint)), pen);
        } else {
            let from = columns
                .axis
                .column(group.began)
                .unwrap_or(0)
                .min(columns.axis.columns.saturating_sub(width(&note) as u16));
            pen.go_to(columns.bars + from).put(&note, Tone::Faint);
        }
        if let Some(end) = columns.time.filter(|_| joined.is_some()) {
            pen.ending_at(end, &duration(progress.wall), Tone::Faint);
        }
    }
}

/// A lane's time against the baseline's. One that is still running has not been faster yet.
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
