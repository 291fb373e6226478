//! Under the lanes: the selected branch's history, else the latest events, or at the end why.

use ratatui::buffer::Buffer;

use super::Pen;
use super::pages::{draw_entry, draw_lines, lane_facts};
use crate::report::{Entry, duration, find, history, history_tail, layout, recent};
use crate::ui::Scene;
use crate::ui::arrangement::parse_filter;
use crate::ui::layout::Board;
use crate::ui::page::text_area;

pub(super) fn draw(board: &Board<'_>, buffer: &mut Buffer) {
    let (scene, area) = (&board.rows.scene, text_area(board.pane));
    let (&Scene { run, at, view, .. }, room) = (scene, usize::from(area.height));
    if room == 0 {
        return;
    }
    let mut title = Pen::new(buffer, board.pane, 0);
    let (_, phrase) = parse_filter(&view.filter);
    let explained = scene.explanation().filter(|why| !why.findings.is_empty());
    let entries = match (board.window.selected.and_then(|row| board.rows.lane(row)), explained) {
        (Some(lane), _) => {
            title.rule(&run.lane(lane).label, &lane_facts(scene, lane));
            let matches = |entry: &Entry| find(&entry.line.text, &phrase).is_some();
            let found = (!phrase.is_empty()).then(|| {
                history(run, Some(lane), at)
                    .into_iter()
                    .filter(matches)
                    .take(room)
                    .collect::<Vec<_>>()
            });
            found
                .filter(|found| !found.is_empty())
                .unwrap_or_else(|| history_tail(run, Some(lane), at, room))
        }
        (None, Some(why)) => {
            title.rule(&format!("why it took {}", duration(at - run.start())), "w tells more");
            let columns = area.width.saturating_sub(2).into();
            let whole =
                (1..=why.findings.len()).rev().map(|count| layout(&why.findings[..count], columns));
            let mut lines = whole
                .into_iter()
                .find(|lines| lines.len() <= room)
                .unwrap_or_else(|| layout(&why.findings, columns));
            for section in why.details.iter().map(|section| layout(section, columns)) {
                if lines.len() + section.len() + 1 < room {
                    lines.push(Vec::new());
                    lines.extend(section);
                }
            }
            return draw_lines(&lines, area, buffer);
        }
        (None, None) => {
            title.rule(
                "latest",
                if scene.is_final() { "w tells why it took this long" } else { "" },
            );
            recent(run, at, room)
        }
    };
    for (row, entry) in (0..).zip(&entries) {
        draw_entry(
            scene,
            entry,
            None,
            &phrase,
            &mut Pen::new(buffer, area, row).until(area.width.saturating_sub(1)),
        );
    }
}
