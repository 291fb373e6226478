//! The terminal for commands that look at a run rather than make one.

use std::io;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicI32, AtomicU64, Ordering};
use std::time::Duration;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::widgets::Widget;

use crate::live::Live;
use crate::model::Run;
use crate::terminal::{App, Screen, Signal, Signals, Terminal};
use crate::ui::{Choice, Key, Picked, Picker, Theme, draw_loading};

pub(super) struct Stage {
    terminal: Terminal,
    _signals: Signals,
    signal: Arc<AtomicI32>,
    pub live: Arc<Live>,
}

impl Stage {
    /// Takes the terminal, or returns `None` if plain lines should be printed instead.
    pub fn open(plain: bool, run: Run) -> io::Result<Option<Self>> {
        let (live, signal) = (Live::new(run), Arc::new(AtomicI32::new(0)));
        let (closing, caught) = (live.clone(), signal.clone());
        // Listen before taking the terminal. Otherwise a signal in between would end the process in raw
        // mode.
        let signals = Signals::listen(move |signal| {
            if let Signal::End(signal) = signal {
                caught.store(signal, Ordering::Release);
                closing.close();
            }
        })?;
        let terminal =
            (!plain).then(|| Screen::take(false)).flatten().map(Terminal::new).transpose()?;
        Ok(terminal.map(|terminal| Self { terminal, _signals: signals, signal, live }))
    }

    pub fn show(&mut self, app: &mut impl App) -> io::Result<()> {
        match self.terminal.show(app, &self.live.news) {
            // A write fails when the terminal has closed. Exit with the status of its SIGHUP, not with that
            // error.
            Err(_) if self.signal.load(Ordering::Acquire) != 0 => Ok(()),
            shown => shown,
        }
    }

    /// `preview` gives the log to show for a choice, which may still be growing, and a note on it.
    pub fn pick(
        &mut self,
        title: &'static str,
        choices: Vec<Choice>,
        theme: Theme,
        preview: &mut Preview<'_>,
    ) -> io::Result<Option<usize>> {
        let picker = Picker { title, choices, selected: 0, preview: None, theme };
        let mut picking =
            Picking { picker, live: self.live.clone(), picked: None, preview, previewed: None };
        self.show(&mut picking)?;
        Ok(match picking.picked {
            Some(Picked::Choice(choice)) => Some(choice),
            _ => None,
        })
    }

    /// Gives the terminal back, and says how to exit.
    pub fn close(self) -> ExitCode {
        match self.signal.load(Ordering::Acquire) {
            0 => ExitCode::SUCCESS,
            signal => ExitCode::from(128 + signal as u8),
        }
    }
}

type Preview<'a> = dyn FnMut(usize) -> Option<(PathBuf, &'static str)> + 'a;

struct Picking<'a, 'p> {
    preview: &'a mut Preview<'p>,
    /// The choice whose log has been read to its end.
    previewed: Option<usize>,
    picker: Picker,
    live: Arc<Live>,
    picked: Option<Picked>,
}

impl App for Picking<'_, '_> {
    fn draw(&mut self, area: Rect, buffer: &mut Buffer) -> Option<Duration> {
        let selected = self.picker.selected;
        if self.previewed != Some(selected) {
            let log = (self.preview)(selected);
            self.picker.preview =
                log.as_ref().and_then(|(path, note)| Some((Run::open(path).ok()?.0, *note)));
            let is_whole = self
                .picker
                .preview
                .as_ref()
                .is_some_and(|(run, _)| run.events() > 0 && !run.is_going_on());
            self.previewed = (is_whole || log.is_none()).then_some(selected);
        }
        self.picker.render(area, buffer);
        self.previewed.is_none().then_some(Duration::from_millis(100))
    }

    fn press(&mut self, key: Key, _: Rect) -> Option<String> {
        self.picked = self.picker.press(key);
        None
    }

    fn is_over(&self) -> bool {
        self.picked.is_some() || self.live.is_closed()
    }
}

/// A progress bar, until the run is complete.
pub(super) struct Loading<'a> {
    pub name: &'a str,
    pub live: &'a Live,
    pub read: &'a AtomicU64,
    pub size: u64,
    pub theme: Theme,
}

impl App for Loading<'_> {
    fn draw(&mut self, area: Rect, buffer: &mut Buffer) -> Option<Duration> {
        let share = self.read.load(Ordering::Relaxed) as f64 / self.size.max(1) as f64;
        draw_loading(self.name, share, self.theme, area, buffer);
        Some(Duration::from_millis(100))
    }

    fn press(&mut self, key: Key, _: Rect) -> Option<String> {
        if key.quits() {
            self.live.close();
        }
        None
    }

    fn is_over(&self) -> bool {
        self.live.is_closed() || self.live.read().complete
    }
}
