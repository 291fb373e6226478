//! The run's name, clock and counts, and the speedup.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::{Pen, digits, totals};
use crate::event::{Reason, Status, Time};
use crate::model::{GroupId, Problems, Progress, State, Tally};
use crate::report::{
    Spans, Tone, amount, basis, duration, plural, printable, speedup, speedups_differ, width,
};
use crate::ui::theme::{badge, bold};
use crate::ui::{Feed, Scene};

const LONGEST_PROGRESS_BAR: usize = 40;
/// The columns that the state, the clock and the speedup with its digits usually take.
const TITLE_AND_SPEEDUP: usize = 58;

pub(super) fn draw(scene: &Scene<'_>, fan_out: Option<GroupId>, area: Rect, buffer: &mut Buffer) {
    let (current, whole) = (scene.progress(fan_out), scene.progress(None));
    let tally = scene.run.tally(scene.at);
    let totals = totals::of(scene, &tally);
    // On a narrow screen the totals share the title's row, and need the room of the large digits.
    let is_narrow = area.width < 120;
    let has_digits = !is_narrow
        || totals::width(&totals) + width(scene.run.name()).min(20) + TITLE_AND_SPEEDUP
            <= area.width.into();
    let mut end = draw_speedup(scene, &current, &whole, has_digits, area, buffer).saturating_sub(2);
    if !is_narrow && area.height >= 3 {
        end = totals::draw_columns(&totals, Rect { width: end, ..area }, buffer);
    }
    let pen = &mut Pen::new(buffer, area, 0).until(end);
    title(scene, &tally, pen);
    if is_narrow || area.height < 3 {
        totals::draw_row(&totals, pen);
    }
    progress(scene, &tally, fan_out, &mut Pen::new(buffer, area, 1).until(end));
    counts(scene, &tally, &mut Pen::new(buffer, area, 2).until(end));
}

/// Draws the speedup at the right of the header, and returns the column at which it begins.
fn draw_speedup(
    scene: &Scene<'_>,
    current: &Progress,
    whole: &Progress,
    has_digits: bool,
    area: Rect,
    buffer: &mut Buffer,
) -> u16 {
    let shown = |progress: &Progress| speedup(progress.speedup());
    let (figure, whole_figure) = (shown(current), shown(whole));
    let overlap = speedup(current.overlap());
    let is_held_back = current.mostly_stalled()
        || current.serial < (current.work + current.contended).scaled(0.75);
    let is_of_part = speedups_differ(whole.speedup(), current.speedup());
    let (word, tone) = match scene.blocked_since() {
        Some(_) => (" blocked", Tone::Warning),
        None => (
            if is_of_part { " speedup in part" } else { " speedup" },
            if is_held_back { Tone::Warning } else { Tone::Good },
        ),
    };
    if area.height < 3 || area.width < 50 {
        let known =
            if area.width < 40 { String::new() } else { format!(" {}", basis(current.basis)) };
        let start = area.width.saturating_sub((width(&figure) + known.len()) as u16 + 1);
        Pen::new(buffer, area, 0).go_to(start).put(&figure, bold(tone)).put(&known, Tone::Faint);
        return start;
    }
    let beside = if is_of_part {
        format!("; run {whole_figure}")
    } else if speedups_differ(current.overlap(), current.speedup()) && area.width >= 100 {
        format!("; {overlap} overlap")
    } else {
        String::new()
    };
    let serial = duration(current.serial);
    let known = basis(current.basis).to_owned() + &beside;
    let text = area.width.saturating_sub(
        known.len().max(width(&serial) + 14).max(figure.len() + word.len()).max(19) as u16 + 1,
    );
    Pen::new(buffer, area, 0).go_to(text).put(&figure, bold(tone)).put(word, Tone::Strong);
    Pen::new(buffer, area, 1)
        .go_to(text)
        .put(&serial, Tone::Plain)
        .put(" one at a time", Tone::Plain);
    Pen::new(buffer, area, 2).go_to(text).put(&known, Tone::Faint);
    if area.width < 72 || !has_digits || scene.subject.theme.ascii || current.speedup().is_none() {
        return text;
    }
    let start = text.saturating_sub(width(&digits::row(&figure, 0)) as u16 + 3);
    for row in 0..3 {
        let mut pen = Pen::new(buffer, area, row);
        pen.go_to(start).put(&digits::row(&figure, row.into()), tone);
        if row == 2 {
            pen.put("x", bold(tone));
        }
    }
    start
}

fn title(scene: &Scene<'_>, tally: &Tally, pen: &mut Pen<'_>) {
    let Scene { run, at, view, subject } = *scene;
    let outcome = run.outcome(at).map(|outcome| outcome.status);
    let (tone, mode) = match view.playhead.at {
        _ if scene.is_final() => match outcome {
            Some(Status::Cancelled) => (Tone::Faint, "⊘ stopped".into()),
            None if run.is_cut_short() => (Tone::Warning, "▲ cut short".into()),
            Some(Status::Failed) => (Tone::Bad, "✗ failed".into()),
            _ if tally.count(State::Failed) > tally.total() / 2 => {
                (Tone::Bad, "✗ mostly failed".into())
            }
            _ if tally.count(State::Failed) > 0 => (Tone::Warning, "▲ finished".into()),
            _ => (Tone::Good, "✓ finished".into()),
        },
        None if subject.question.is_some() => (Tone::Accent, "‖ paused".into()),
        None => match scene.limits().last().filter(|(_, limit)| limit.held) {
            Some((_, limit)) if limit.reason == Reason::Closed => {
                (Tone::Accent, "● draining".into())
            }
            Some(_) => (Tone::Accent, "‖ held".into()),
            None => (Tone::Active, "● live".into()),
        },
        Some(_) if view.playhead.playing => {
            (Tone::Active, format!("▶ replay {}x", amount(view.playhead.speed)))
        }
        Some(_) => (Tone::Active, String::from("‖ replay")),
    };
    let clock = duration(at - run.start());
    let of = if at < subject.edge() {
        format!(" of {}", duration(subject.edge() - run.start()))
    } else {
        String::new()
    };
    let name_room =
        pen.room().saturating_sub(width(&mode) + width(&clock) + width(&of) + 5).max(10);
    pen.skip(1).put(&printable(run.name(), name_room), Tone::Strong).skip(2);
    pen.put(&mode, tone).skip(2).put(&clock, Tone::Plain);
    if pen.room() >= of.len() {
        pen.put(&of, Tone::Faint);
    }
}

fn progress(scene: &Scene<'_>, tally: &Tally, fan_out: Option<GroupId>, pen: &mut Pen<'_>) {
    let fraction = format!("{} of {}", amount(tally.finished()), amount(tally.total()));
    let left = fan_out
        .filter(|_| !scene.is_final())
        .and_then(|group| Problems::new(scene.run, scene.at).time_left(group));
    let left = left.map(|left| format!(", about {} left", rough(left))).unwrap_or_default();
    // Leave room for the widest text to come, so that the bar does not change its length as the text does.
    let estimated = tally.count(State::Queued) > 0 || !left.is_empty();
    let text = 2 * amount(tally.total()).len() + 6 + if estimated { 17 } else { 0 };
    let columns = pen.skip(1).room().saturating_sub(text).clamp(6, LONGEST_PROGRESS_BAR) as u64;
    let (mut counted, mut drawn) = (0, 0);
    for (state, glyph) in
        [(State::Ok, "━"), (State::Ended, "━"), (State::Failed, "━"), (State::Cancelled, "╌")]
    {
        counted += u64::from(tally.count(state));
        let until = counted * columns / u64::from(tally.total().max(1));
        // Failures get at least one column, so that even one in a thousand shows.
        let until = until
            .clamp(u64::from(state == State::Failed && tally.count(state) > 0) + drawn, u64::MAX)
            .min(columns);
        let until = if state == State::Ok && tally.count(State::Failed) > 0 {
            until.min(columns - 1)
        } else {
            until
        };
        pen.put(&glyph.repeat((until - drawn) as usize), badge(state).1);
        drawn = until;
    }
    pen.put(&"─".repeat((columns - drawn) as usize), Tone::Faint)
        .skip(2)
        .put(&fraction, Tone::Plain);
    if pen.room() >= left.len() {
        pen.put(&left, Tone::Faint);
    }
}

/// The time left, rounded coarsely so that the estimate does not look more exact than it is.
fn rough(time: Time) -> String {
    match time.secs().ceil() as u64 {
        seconds @ ..90 => format!("{seconds}s"),
        seconds @ ..5400 => format!("{}m", (seconds + 30) / 60),
        seconds => format!("{:.1}h", seconds as f64 / 3600.0),
    }
}

/// Draws how many branches are in each state. As room runs out, the signs are dropped, then the retries,
/// and at last the words give way to the signs alone.
fn counts(scene: &Scene<'_>, tally: &Tally, pen: &mut Pen<'_>) {
    let (queued, paused) = (tally.count(State::Queued), tally.count(State::Paused));
    let cut_short = scene.subject.feed == Feed::Complete && scene.is_final();
    let kinds = [
        (State::Ok, tally.count(State::Ok), "done"),
        (State::Ended, tally.count(State::Ended), "ended"),
        (State::Failed, tally.count(State::Failed), "failed"),
        (State::Cancelled, tally.count(State::Cancelled), "cancelled"),
        (
            State::Working,
            tally.under_way() - paused,
            if cut_short { "unfinished" } else { "running" },
        ),
        (State::Paused, paused, "paused"),
        (State::Queued, queued, "queued"),
    ];
    let retries = scene.run.retries(scene.at).len();
    let spans = |signs: bool, words: bool, with_retries: bool| -> Spans {
        let counted =
            kinds.iter().filter(|(_, count, _)| *count > 0).map(|&(state, count, word)| {
                (state, amount(count), format!("{} {word}", amount(count)))
            });
        let retried = (retries > 0 && with_retries)
            .then(|| (State::Backoff, amount(retries as f64), plural(retries, "retry")));
        let span = |(state, number, worded): (State, String, String)| {
            let (sign, tone) = badge(state);
            let text = if words { worded } else { number };
            (tone, if signs { format!("{sign} {text}") } else { text })
        };
        counted.chain(retried).map(span).collect()
    };
    let fits = |spans: &Spans| {
        spans.iter().map(|(_, text)| width(text) + 2).sum::<usize>() <= pen.room() + 1
    };
    let choices =
        [(true, true, true), (false, true, true), (false, true, false), (true, false, true)];
    let chosen =
        choices.into_iter().map(|(signs, words, retries)| spans(signs, words, retries)).find(fits);
    pen.skip(1);
    for (tone, text) in chosen.unwrap_or_else(|| spans(true, false, false)) {
        pen.put(&text, tone).skip(2);
    }
}
