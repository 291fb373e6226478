//! The pane under the lanes. It shows the selected branch's history. With no selection it shows what is
//! running and the latest events or, once the run is over, why it took so long. A wide pane also has a
//! histogram of the branches' lengths.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::Pen;
use super::pages::{draw_entry, draw_lines, lane_facts};
use crate::model::{LaneId, Problem, State};
use crate::report::{
    Block, Entry, Spans, Tone, amount, doing, duration, find, gist, histogram, history,
    history_tail, layout, recent, shorten_all, width,
};
use crate::ui::Scene;
use crate::ui::answers::Explanation;
use crate::ui::arrangement::parse_filter;
use crate::ui::layout::Board;
use crate::ui::page::text_area;
use crate::ui::theme::badge;

/// Only this many running lanes are examined to find the oldest, which bounds the cost of a frame.
const EXAMINED: usize = 512;

pub(super) fn draw(board: &Board<'_>, buffer: &mut Buffer) {
    let (scene, mut area) = (&board.rows.scene, board.pane);
    if area.height < 2 {
        return;
    }
    if let Some(lane) = board.selected_lane() {
        return draw_history(scene, lane, area, buffer);
    }
    if let Some(why) = scene.explanation().filter(|why| !why.findings.is_empty()) {
        // A tall pane needs no histogram at the side, since `draw_why` shows one among the details.
        if area.width >= 120 && area.height < 14 {
            area = draw_lengths(board, area, buffer);
        }
        return draw_why(scene, &why, area, buffer);
    }
    if area.width >= 80 && (board.overview.is_some() || area.width >= 100) {
        area = draw_lengths(board, area, buffer);
    }
    let used = draw_running(board, area, buffer);
    let area = Rect { y: area.y + used, height: area.height.saturating_sub(used), ..area };
    if area.height > 1 {
        let hint = if scene.is_final() { scene.hint("w tells why it took this long") } else { "" };
        Pen::new(buffer, area, 0).rule("latest", hint);
        draw_entries(
            scene,
            &recent(scene.run, scene.at, usize::from(area.height) - 1),
            "",
            area,
            buffer,
        );
    }
}

/// Draws one entry to a row, starting below the title row of `area`.
fn draw_entries(
    scene: &Scene<'_>,
    entries: &[Entry],
    needle: &str,
    area: Rect,
    buffer: &mut Buffer,
) {
    for (row, entry) in (1..).zip(entries) {
        let pen = &mut Pen::new(buffer, area, row).until(area.width.saturating_sub(1));
        draw_entry(scene, entry, None, needle, pen);
    }
}

fn draw_history(scene: &Scene<'_>, lane: LaneId, area: Rect, buffer: &mut Buffer) {
    let (&Scene { run, at, view, .. }, room) = (scene, usize::from(area.height) - 1);
    Pen::new(buffer, area, 0).rule(&run.lane(lane).label, &lane_facts(scene, lane));
    let (_, phrase) = parse_filter(&view.filter);
    let mut entries = Vec::new();
    if !phrase.is_empty() {
        let matches = |entry: &Entry| find(&entry.line.text, &phrase).is_some();
        entries.extend(history(run, Some(lane), at).into_iter().filter(matches).take(room));
    }
    if entries.is_empty() {
        entries = history_tail(run, Some(lane), at, room);
    }
    draw_entries(scene, &entries, &phrase, area, buffer);
}

/// Draws why the run took so long. Room goes first to the findings, then to the bar of where the time went,
/// and last to the details.
fn draw_why(scene: &Scene<'_>, why: &Explanation, area: Rect, buffer: &mut Buffer) {
    let title = format!("why it took {}", duration(scene.at - scene.run.start()));
    let notes = why.volume.iter().map(String::as_str).chain([scene.hint("w tells more")]);
    let notes: Vec<_> = notes.filter(|note| !note.is_empty()).collect();
    Pen::new(buffer, area, 0).rule(&title, &notes.join("; "));
    let (room, columns) = (usize::from(area.height) - 1, area.width.saturating_sub(2).into());
    let lines_of = |block: &Block| layout(std::slice::from_ref(block), columns);
    let mut lines: Vec<Spans> = Vec::new();
    // Each piece of advice assumes the ones before it, so once one is left out, the later ones are too.
    let mut lacks_advice = false;
    for finding in &why.findings {
        let (more, is_advice) = (lines_of(finding), matches!(finding, Block::Advice { .. }));
        if lines.len() + more.len() <= room && !(is_advice && lacks_advice) {
            lines.extend(more);
        } else {
            lacks_advice |= is_advice;
        }
    }
    if lines.is_empty() {
        lines = layout(&why.findings, columns);
    }
    let bar = why.time_went.as_ref().map(lines_of).filter(|bar| lines.len() + bar.len() <= room);
    lines.splice(..0, bar.unwrap_or_default());
    for section in
        why.details.iter().filter(|it| matches!(it, Block::Pair(_))).take(2).map(lines_of)
    {
        if lines.len() + section.len() < room {
            lines.push(Vec::new());
            lines.extend(section);
        }
    }
    draw_lines(&lines, text_area(area), buffer);
}

/// Draws the histogram of lengths at the right of `area`, and returns the part of `area` that is still
/// free.
fn draw_lengths(board: &Board<'_>, area: Rect, buffer: &mut Buffer) -> Rect {
    let spread = board.fan_out_in_focus().and_then(|group| board.rows.scene.spread(group));
    let Some(spread) = spread.as_deref().and_then(Option::as_ref).filter(|it| it.has_shape())
    else {
        return area;
    };
    let width = (area.width / 3).clamp(35, 60);
    let side = Rect { x: area.right() - width, width, ..area };
    Pen::new(buffer, side, 0)
        .rule("lengths", if board.rows.scene.is_final() { "" } else { "of the finished" });
    let has_scale = area.height > 4;
    let rows = usize::from(area.height.saturating_sub(2 + u16::from(has_scale))).min(6);
    let mut lines = histogram(spread, usize::from(width) - 2, rows);
    if !has_scale {
        lines.remove(rows);
    }
    draw_lines(&lines, text_area(side), buffer);
    Rect { width: area.width - width, ..area }
}

/// Lists the oldest running lanes, and returns how many rows that took. The list is left out if it would
/// only repeat the lanes on screen.
fn draw_running(board: &Board<'_>, area: Rect, buffer: &mut Buffer) -> u16 {
    let (&Scene { run, at, .. }, room) = (&board.rows.scene, usize::from(area.height) - 1);
    // A lane that only waits for its children is left out, since the children themselves are listed.
    let is_leaf = |&lane: &LaneId| {
        run.groups_in(Some(lane), at).is_empty() || run.state(lane, at) != State::Nested
    };
    let mut lanes: Vec<_> = run.running_branches(at).take(EXAMINED).collect();
    lanes.sort_by_key(|&lane| (run.lane(lane).started(at), lane));
    let lanes: Vec<_> = lanes.into_iter().filter(is_leaf).take(room).collect();
    let has_printed = lanes.iter().any(|&lane| !run.output(Some(lane), at).is_empty());
    if lanes.is_empty() || board.lanes_fit && !has_printed {
        return 0;
    }
    let tally = run.tally(at);
    let running = tally.under_way() as usize;
    let note = if running > lanes.len() {
        format!("the oldest {} of {}", lanes.len(), amount(running as f64))
    } else {
        String::new()
    };
    Pen::new(buffer, area, 0).rule("running", &note);
    let labels = shorten_all(
        lanes.iter().map(|&lane| run.lane(lane).label.as_str()),
        usize::from(area.width) / 3,
    );
    let time_ends = labels.iter().map(|label| width(label)).max().unwrap_or(0) as u16 + 10;
    for (row, (&id, label)) in (1..).zip(lanes.iter().zip(labels)) {
        let (lane, state) = (run.lane(id), run.state(id, at));
        let is_stuck = matches!(board.problems.of(id), Some(Problem::Stuck { .. }));
        let (sign, tone) = if is_stuck { ("▲", Tone::Warning) } else { badge(state) };
        let mut pen = Pen::new(buffer, area, row).until(area.width.saturating_sub(1));
        pen.skip(1).put(sign, tone).skip(1).put(&label, Tone::Plain);
        pen.ending_at(time_ends, &duration(lane.elapsed(at).unwrap_or_default()), Tone::Plain)
            .skip(2);
        let text = match (state, lane.retries(at).next_back()) {
            (State::Backoff, Some((_, retry))) => gist(&retry.reason, pen.room()),
            (State::Waiting | State::Contending, _) => "waiting".into(),
            _ => doing(run, id, at).unwrap_or_default(),
        };
        pen.fit(&text, Tone::Faint);
    }
    lanes.len() as u16 + 1
}
