//! The bottom line: the key hints, or in their place a notice, the filter or the program's question.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::{Modifier, Style};

use super::Pen;
use crate::report::{Tone, plural, printable, width};
use crate::ui::Scene;
use crate::ui::keys::BINDINGS;
use crate::ui::layout::Board;
use crate::ui::theme::bold;
use crate::ui::view::Topic;

/// Draws the footer. `board` is `None` while a page is open.
pub(super) fn draw(scene: &Scene<'_>, board: Option<&Board<'_>>, area: Rect, buffer: &mut Buffer) {
    let (view, pen) = (scene.view, &mut Pen::new(buffer, area, 0));
    let rows = board.map(|board| &board.rows);
    let hints = |pen: &mut Pen<'_>, keys| scene.subject.has_hints.then(|| hints(pen, keys));
    if let Some(notice) = view.notice.as_ref().filter(|_| scene.subject.has_hints) {
        pen.skip(1).fit(notice, Tone::Active);
    } else if view.typing || rows.is_some() && !view.filter.is_empty() {
        let text = if rows.is_some() { &view.filter } else { &view.search };
        pen.skip(1)
            .put("/", bold(Tone::Active))
            .put(&printable(text, usize::from(area.width) / 2), Tone::Plain);
        if view.typing {
            pen.put(" ", Style::new().add_modifier(Modifier::REVERSED));
        }
        if rows.is_some_and(|rows| rows.is_arranging) {
            pen.skip(2).put("searching…", Tone::Faint);
        } else if let Some(arranged) =
            rows.and_then(|rows| rows.arrangement.as_ref()).filter(|_| !text.is_empty())
        {
            pen.skip(2).put(&plural(arranged.matches, "match"), Tone::Active);
        }
        let keys = if view.typing {
            vec![("enter", "go"), ("esc", "cancel")]
        } else {
            vec![("enter", "open"), ("n", "next"), ("esc", "clear"), ("q", "quit")]
        };
        hints(pen.skip(2), keys);
    } else if let Some(question) = scene.subject.question.filter(|_| view.playhead.at.is_none()) {
        pen.skip(1).put(
            &format!("‖ {}", printable(question, usize::from(area.width.saturating_sub(28)))),
            bold(Tone::Accent),
        );
        hints(pen.skip(2), vec![("space", "resume"), ("q", "quit")]);
    } else {
        let searchable = view.page.is_none_or(|page| matches!(page.topic, Topic::History(_)));
        let selected = view.selected.is_some() || view.page.is_some();
        let orderable = scene.subject.takes_orders && selected && searchable;
        let keys =
            BINDINGS.iter().filter_map(|binding| binding.footer[usize::from(rows.is_none())]);
        let keys = keys
            .filter(|(keys, _)| orderable || *keys != "x r")
            .filter(|(keys, _)| scene.subject.takes_steering || !matches!(*keys, "<>" | "H"))
            .filter(|(_, word)| searchable || !matches!(*word, "search" | "next"))
            .filter(|(keys, _)| {
                *keys != "enter" || view.page.is_none_or(|it| it.topic == Topic::Why)
            })
            .map(|hint| match hint {
                ("space", _) if scene.is_final() => ("space", "replay"),
                ("space", _) if !view.playhead.playing => ("space", "play"),
                ("H", _) if scene.limits().last().is_some_and(|(_, it)| it.held) => {
                    ("H", "release")
                }
                ("v", _) if let Some(board) = board => {
                    ("v", board.mode.next(board.lanes_fit).name())
                }
                hint => hint,
            });
        hints(pen, keys.collect());
    }
}

/// Draws as many key hints as fit. The last two, usually help and quit, are never dropped.
pub(crate) fn hints(pen: &mut Pen<'_>, mut keys: Vec<(&str, &str)>) {
    let needed = |keys: &[(&str, &str)], gap: usize| {
        keys.iter().map(|(key, word)| width(key) + word.len() + 1 + gap).sum::<usize>()
    };
    while keys.len() > 2 && needed(&keys, 2) > pen.room() + 1 {
        keys.remove(keys.len() - 3);
    }
    let gap = if needed(&keys, 3) <= pen.room() + 2 { 3 } else { 2 };
    pen.skip(1);
    for (key, word) in keys {
        pen.put(key, Tone::Strong).skip(1).put(word, Tone::Faint).skip(gap);
    }
}
