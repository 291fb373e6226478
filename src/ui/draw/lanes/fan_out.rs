//! The rows that open and close a fan-out.

use super::{Note, Painter};
use crate::model::{GroupId, State};
use crate::report::{
    Tone, amount, basis, duration, limit_in_words, plural, printable, speedup, width, work_in_wall,
};
use crate::ui::Scene;
use crate::ui::draw::Pen;
use crate::ui::draw::bars::Strip;
use crate::ui::layout::{Board, GUTTER};
use crate::ui::theme::{badge, bold};

impl Painter<'_> {
    /// Phrases for a fan-out's heading: its number of branches, its limits, and whether it was inferred.
    pub(super) fn facts(&self, id: GroupId) -> Vec<String> {
        let (&Scene { run, at, .. }, group) = (self.scene, self.scene.run.group(id));
        let mut facts = vec![plural(group.tally(at).total() as usize, "branch")];
        let [own, budget] = [run.own_limits(id, at), run.budget_limits(id, at)]
            .map(|it| it.last().map(|it| limit_in_words(&it.1)));
        facts.extend(own.or(group.limit.map(|limit| format!("limit {}", amount(limit)))));
        facts.extend(budget);
        facts.extend(group.inferred.map(|_| "inferred".into()));
        facts
    }

    pub(super) fn heading(&self, id: GroupId, selected: bool, pen: &mut Pen<'_>) {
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
            self.counters(pen, || run.counters_within(run.members(id, at), at));
        } else {
            let mut facts = self.facts(id);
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
            if progress.mostly_stalled() && !run.is_of_commands() {
                pen.skip(2).put("stalled: branches block their thread", Tone::Warning);
            }
        }
        if let Some(end) =
            columns.time.filter(|&end| folded || pen.column() + 7 < end && run.group_count() > 2)
        {
            pen.ending_at(end, &speedup(progress.speedup()), Tone::Faint);
        }
    }

    pub(super) fn join(&self, id: GroupId, pen: &mut Pen<'_>) {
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
        // Some scripts never print a `join` event, so a missing join counts as "not reached" only if a
        // branch was cancelled or the run has ended.
        let gave_up = tally.count(State::Cancelled) > 0 || run.outcome(at).is_some();
        let note = match tally.unfinished() {
            0 if joined.is_none() && tally.count(State::Ok) < tally.total() && gave_up => {
                "not reached".into()
            }
            0 => work_in_wall(&progress),
            waiting => format!("waiting for {}", amount(waiting)),
        };
        if joined.is_some() {
            // Half a figure would mislead, so where the sentence does not fit the speedup stands alone.
            let (before, after) = strip.free();
            let fits =
                width(&note) < before.max(usize::from(columns.axis.columns).saturating_sub(after));
            let note = if fits {
                note
            } else {
                format!("{} ({})", speedup(progress.speedup()), basis(progress.basis))
            };
            self.strip(&strip, (after > 0).then(|| Note::aside(note)), pen);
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
