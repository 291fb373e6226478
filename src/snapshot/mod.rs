//! Any moment of a run as text, ANSI or SVG, with no terminal and the same bytes every time.

mod ansi;
mod svg;

use futures::StreamExt;
use ratatui::buffer::{Buffer, Cell};
use ratatui::layout::Rect;
use ratatui::widgets::Widget;

use crate::event::{Kind, Status, Time, channel};
use crate::load::Builder;
use crate::model::{Baseline, Run};
use crate::report::width;
use crate::ui::{Key, Playhead, Subject, Theme, View};

pub(crate) use ansi::{row as ansi_row, sgr};

/// Runs `future` and returns its output with all that its tasks and fan-outs did.
///
/// On tokio's paused clock this takes no time, and gives the same run every time.
pub async fn capture<F: Future>(future: F) -> (F::Output, Run) {
    let (sink, events) = channel();
    let mut run = Run::new("run");
    let work = async {
        sink.emit(Kind::Begin);
        let output = crate::report_to(sink.clone(), future).await;
        sink.emit(Kind::End { status: Status::Ok, error: None });
        sink.close();
        output
    };
    let mut builder = Builder::default();
    let folding = events.for_each(|event| {
        builder.add(&mut run, event).ok();
        std::future::ready(())
    });
    let (output, ()) = futures::join!(work, folding);
    run.settle();
    (output, builder.finish(None).map_or(run, |(with_spans, _)| with_spans))
}

/// The dashboard's picture of a run, for tests and documents.
///
/// ```
/// # use std::time::Duration;
/// # #[tokio::main(flavor = "current_thread", start_paused = true)]
/// # async fn main() {
/// let naps = fanview::fan_out([3, 4, 5]).run(|seconds| async move {
///     tokio::time::sleep(Duration::from_secs(seconds)).await;
///     anyhow::Ok(())
/// });
/// let (_, run) = fanview::capture(naps).await;
/// let screen = fanview::Snapshot::new(&run).size(80, 24).text();
/// assert!(screen.contains("2.4x speedup"));
/// # }
/// ```
#[derive(Clone)]
#[must_use]
pub struct Snapshot<'a> {
    run: &'a Run,
    elapsed: Option<Time>,
    area: Rect,
    keys: Vec<Key>,
    theme: Theme,
    baseline: Option<Baseline<'a>>,
}

impl<'a> Snapshot<'a> {
    /// The end of the run, in 100 columns and 30 rows.
    pub fn new(run: &'a Run) -> Self {
        Self {
            run,
            elapsed: None,
            area: Rect::new(0, 0, 100, 30),
            keys: Vec::new(),
            theme: Theme::default(),
            baseline: None,
        }
    }

    /// Shows the moment `elapsed` into the run.
    pub fn at(self, elapsed: impl Into<Time>) -> Self {
        Self { elapsed: Some(elapsed.into()), ..self }
    }

    /// Sets the size of the screen.
    pub fn size(self, columns: u16, rows: u16) -> Self {
        Self { area: Rect::new(0, 0, columns, rows), ..self }
    }

    /// Presses keys first, such as `"j j Enter"`.
    ///
    /// # Panics
    ///
    /// If a word is neither a single character nor the name of a key.
    pub fn keys(self, keys: &str) -> Self {
        self.pressing(Key::parse_all(keys).unwrap_or_else(|unknown| panic!("{unknown}")))
    }

    pub(crate) fn pressing(mut self, keys: Vec<Key>) -> Self {
        self.keys.extend(keys);
        self
    }

    /// Compares with an earlier run.
    pub fn baseline(self, earlier: &'a Run) -> Self {
        Self { baseline: Some(Baseline::new(earlier)), ..self }
    }

    /// Whether to use colour. The default is yes, whatever the environment says.
    pub fn color(self, colour: bool) -> Self {
        Self { theme: Theme { colour, ..self.theme }, ..self }
    }

    /// Whether to draw with ASCII characters only. The default is no.
    pub fn ascii(self, ascii: bool) -> Self {
        Self { theme: Theme { ascii, ..self.theme }, ..self }
    }

    /// The characters alone.
    pub fn text(&self) -> String {
        let buffer = self.draw();
        let line = |y| cells(&buffer, y).map(|(_, cell)| cell.symbol()).collect::<String>();
        (0..buffer.area.height).map(|y| line(y).trim_end().to_owned() + "\n").collect()
    }

    /// With colour codes, for `cat` or a snapshot test of the colours.
    pub fn ansi(&self) -> String {
        let buffer = self.draw();
        (0..buffer.area.height).map(|y| ansi::row(&buffer, y) + "\n").collect()
    }

    /// A picture that needs no other file.
    pub fn svg(&self) -> String {
        svg::picture(&[(self.draw_playing(None, false), 1.0)], self.run.name())
    }

    /// A picture that plays the whole run in `length`, rests on its end, says why it took so long, and
    /// starts over.
    pub fn animated_svg(&self, length: impl Into<Time>) -> String {
        const FRAMES: u32 = 40;
        const SECONDS_AT_END: f64 = 3.0;
        const SECONDS_ON_WHY: f64 = 4.0;

        let (length, wall) = (length.into(), self.run.wall());
        let (seconds, speed) =
            (length.secs() / f64::from(FRAMES), wall.ratio(length).map(f64::round));
        let frame = |step: u32| {
            let moment = self.clone().at(wall.scaled(f64::from(step) / f64::from(FRAMES)));
            (
                moment.draw_playing(speed, false),
                if step == FRAMES { SECONDS_AT_END } else { seconds },
            )
        };
        let why = Self { elapsed: None, ..self.clone() }.keys("w").draw_playing(None, false);
        svg::picture(
            &(1..=FRAMES).map(frame).chain([(why, SECONDS_ON_WHY)]).collect::<Vec<_>>(),
            self.run.name(),
        )
    }

    fn draw(&self) -> Buffer {
        self.draw_playing(None, true)
    }

    fn draw_playing(&self, speed: Option<f64>, has_hints: bool) -> Buffer {
        let subject = Subject {
            baseline: self.baseline,
            has_hints,
            ..Subject::complete(self.run, self.theme)
        };
        let at =
            self.elapsed.map(|elapsed| self.run.moment(elapsed)).filter(|&at| at < self.run.end());
        let mut view = View::playing(Playhead {
            at,
            playing: at.is_none() || speed.is_some(),
            speed: speed.unwrap_or(1.0),
        });
        for &key in &self.keys {
            view.press(key, subject, self.area);
        }
        let mut buffer = Buffer::empty(self.area);
        subject.seen_through(&view).render(self.area, &mut buffer);
        buffer
    }
}

/// A row's cells with their columns, less those that a wide character covers.
fn cells(buffer: &Buffer, y: u16) -> impl Iterator<Item = (u16, &Cell)> {
    let after = move |&x: &u16| {
        x.checked_add(width(buffer[(x, y)].symbol()).max(1) as u16)
            .filter(|&x| x < buffer.area.width)
    };
    std::iter::successors((buffer.area.width > 0).then_some(0), after)
        .map(move |x| (x, &buffer[(x, y)]))
}

/// The palette index of a colour, or `None` for the default colour and for RGB. Of the named colours, only
/// those that the theme uses are listed.
fn palette_index(colour: ratatui::style::Color) -> Option<u8> {
    use ratatui::style::Color::{Cyan, DarkGray, Green, Indexed, Magenta, Red, Yellow};
    Some(match colour {
        Red => 1,
        Green => 2,
        Yellow => 3,
        Magenta => 5,
        Cyan => 6,
        DarkGray => 8,
        Indexed(index) => index,
        _ => return None,
    })
}
