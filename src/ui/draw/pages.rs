//! A page of text in the lanes' place.

use std::ops::Range;
use std::sync::Arc;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::{Modifier, Style};

use super::Pen;
use crate::model::LaneId;
use crate::report::{
    self, Block, Entry, Spans, Tone, amount, duration, find, gist, history_tail, plural, printable,
    width,
};
use crate::ui::Scene;
use crate::ui::page::{Transcript, indent, text_area};
use crate::ui::view::{Page, Topic};

pub(super) fn draw(scene: &Scene<'_>, page: Page, body: Rect, buffer: &mut Buffer) {
    let body = draw_processes(scene, page, body, buffer);
    let (area, run) = (text_area(body), scene.run);
    let height = usize::from(area.height);
    let first = |lines: usize| page.scroll.unwrap_or(usize::MAX).min(lines.saturating_sub(height));
    let position = |lines: usize| {
        if lines > height && page.scroll.is_some() {
            format!(
                "lines {} to {} of {}",
                amount((first(lines) + 1) as f64),
                amount((first(lines) + height) as f64),
                amount(lines as f64)
            )
        } else {
            String::new()
        }
    };
    let lane = match page.topic {
        Topic::History(lane) => lane,
        Topic::Why => return draw_why(scene, page, body, buffer),
        Topic::Help => {
            let lines = scene.text_page(page.topic, area.width).lines;
            Pen::new(buffer, body, 0).rule("help", &position(lines.len()));
            return draw_lines(&lines[first(lines.len())..], area, buffer);
        }
    };

    // A page that follows the end builds only its last lines, so that a flood of output does not slow
    // frames.
    let transcript = match page.scroll {
        Some(_) => scene.transcript(lane, area.as_size()),
        None => Arc::new(Transcript::new(history_tail(run, lane, scene.at, height), area.width)),
    };
    let mut notes = vec![
        lane.map(|lane| lane_facts(scene, lane)).unwrap_or_default(),
        position(transcript.lines.len()),
    ];
    notes.retain(|note| !note.is_empty());
    Pen::new(buffer, body, 0).rule(
        lane.map_or("printed by the program", |lane| &run.lane(lane).label),
        &notes.join(", "),
    );
    if transcript.lines.is_empty() {
        Pen::new(buffer, area, 0).skip(2).put("Nothing so far", Tone::Faint);
    }
    for (row, (index, bytes)) in
        (0..area.height).zip(&transcript.lines[first(transcript.lines.len())..])
    {
        let mut pen = Pen::new(buffer, area, row);
        if page.scroll.is_some() && page.hit == Some(*index) {
            pen.put("▌", Tone::Active);
        }
        draw_entry(
            scene,
            &transcript.entries[*index],
            Some(bytes.clone()),
            &scene.view.search,
            &mut pen,
        );
    }
}

/// Draws a running lane's processes below its history, with how long the lane has printed nothing. Returns
/// the part of `body` that is left for the history.
fn draw_processes(scene: &Scene<'_>, page: Page, body: Rect, buffer: &mut Buffer) -> Rect {
    let (processes, run) = (scene.subject.processes, scene.run);
    let Some(lane) =
        scene.view.open_lane().filter(|_| !processes.is_empty() && page.scroll.is_none())
    else {
        return body;
    };
    let height = (processes.len() as u16 + 1).min(body.height / 2);
    let area = Rect { y: body.bottom() - height, height, ..body };
    // The processes of a watched command share their output streams, so output belongs to the run and not
    // to a lane.
    let printed =
        run.output(Some(lane).filter(|_| !run.is_watched()), scene.at).last().map(|piece| piece.t);
    let silent = scene.at - printed.max(run.lane(lane).started(scene.at)).unwrap_or(scene.at);
    let hidden = processes.len().saturating_sub(usize::from(height.saturating_sub(1)));
    let more = if hidden > 0 { format!(", {hidden} more not shown") } else { String::new() };
    Pen::new(buffer, area, 0).rule("processes", &format!("silent for {}{more}", duration(silent)));
    for (row, line) in (1..height).zip(processes) {
        Pen::new(buffer, area, row).skip(1).fit(line, Tone::Plain);
    }
    Rect { height: body.height - height, ..body }
}

/// Draws the report. Its sections have their own titles, so the page has no title row and fills `body`.
fn draw_why(scene: &Scene<'_>, page: Page, body: Rect, buffer: &mut Buffer) {
    let text = scene.text_page(Topic::Why, body.width);
    let first = page.scroll.unwrap_or(0).min(text.lines.len().saturating_sub(body.height.into()));
    draw_lines(&text.lines[first..], body, buffer);
    let selected = text.targets.get(page.hit.unwrap_or(0)).filter(|_| scene.subject.has_hints);
    for row in
        selected.into_iter().flat_map(|it| it.0.clone()).filter_map(|line| line.checked_sub(first))
    {
        Pen::new(buffer, body, row as u16).put("▌", Tone::Active);
    }
    if first + usize::from(body.height) < text.lines.len() {
        let more = scene.hint(" ↓ more ");
        Pen::new(buffer, body, body.height.saturating_sub(1)).ending_at(
            body.width,
            more,
            Tone::Faint,
        );
    }
}

pub(super) fn draw_lines(lines: &[Spans], area: Rect, buffer: &mut Buffer) {
    for (row, spans) in (0..area.height).zip(lines) {
        let mut pen = Pen::new(buffer, area, row);
        pen.skip(1);
        for (tone, text) in spans {
            pen.put(text, *tone);
        }
    }
}

/// Totals for the title of a lane's history: its attempts and, until it finishes, its counters.
pub(super) fn lane_facts(scene: &Scene<'_>, id: LaneId) -> String {
    let (run, lane) = (scene.run, scene.run.lane(id));
    let retries = lane.retries(scene.at).count();
    let mut facts = Vec::from_iter((retries > 0).then(|| plural(retries + 1, "attempt")));
    if lane.finished(scene.at).is_none() {
        facts.extend(
            lane.counters(scene.at)
                .into_iter()
                .map(|(counter, total)| format!("{} {}", amount(total), run.counters()[counter])),
        );
    }
    facts.join(", ")
}

/// Draws one line of an entry. `bytes` is the part of its text on this line, and `None` draws as much as
/// fits. The first match of `needle` is highlighted.
pub(super) fn draw_entry(
    scene: &Scene<'_>,
    entry: &Entry,
    bytes: Option<Range<usize>>,
    needle: &str,
    pen: &mut Pen<'_>,
) {
    let text = &entry.line.text;
    let cut = bytes.is_none() && width(text) + usize::from(indent(entry)) > pen.room();
    let Range { mut start, end } = bytes.unwrap_or(0..text.len());
    if start == 0 {
        pen.ending_at(7, &duration(entry.t - scene.run.start()), Tone::Faint)
            .skip(2)
            .put(entry.word, entry.tone);
    }
    if entry.word.is_empty() {
        pen.go_to(9).put("│", Tone::Faint);
    }
    pen.go_to(indent(entry));
    if cut && matches!(entry.word, "retry" | "failed") && needle.is_empty() {
        // The text is a label and then a reason. They are shortened separately, because cutting off the end
        // could lose the main point of the reason.
        let (lead, reason) = text.split_at(text.find(": ").map_or(0, |colon| colon + 2));
        pen.put(&printable(lead, pen.room() / 2), Tone::Plain);
        pen.put(&gist(reason, pen.room()), Tone::Plain);
        return;
    }
    let hit = find(text, needle).map_or(0..0, |at| at..at + needle.len());
    let last_column = (pen.column() + pen.room() as u16).saturating_sub(1);
    while start < end && pen.room() > 0 {
        let inks = &entry.line.inks;
        let begun = inks.partition_point(|&(at, _)| at <= start);
        let mut style = begun.checked_sub(1).map_or(Style::new(), |ink| inks[ink].1.into());
        if hit.contains(&start) {
            style = style.patch(Tone::Warning).add_modifier(Modifier::REVERSED);
        }
        let changes = [inks.get(begun).map_or(end, |&(at, _)| at), hit.start, hit.end];
        let stop = changes.into_iter().filter(|&at| at > start).fold(end, usize::min);
        pen.put(&text[start..stop], style);
        start = stop;
    }
    if cut {
        pen.go_to(last_column).put("…", Tone::Faint);
    }
}

impl Scene<'_> {
    /// The report or the help, for a page of so many `columns`.
    pub(in crate::ui) fn text_page(&self, topic: Topic, columns: u16) -> report::Page {
        let columns = usize::from(columns.saturating_sub(2));
        match (topic == Topic::Why).then(|| self.report()) {
            // The header already has the report's title and counts.
            Some(Some(blocks)) => {
                let rest =
                    blocks.iter().position(|it| !matches!(it, Block::Title(_) | Block::Line(..)));
                report::Page::new(
                    &blocks[rest.filter(|_| self.subject.baseline.is_none()).unwrap_or(1)..],
                    columns,
                )
            }
            Some(None) => {
                report::Page::new(&[Block::Line(Tone::Faint, "Working it out…".into())], columns)
            }
            None => report::Page { lines: super::help::lines(columns), targets: Vec::new() },
        }
    }
}
