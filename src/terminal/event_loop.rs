//! The one event loop: keys, resizes, news and ticks in, frames out.

use std::io;
use std::task::Poll;
use std::time::Duration;

use crossterm::event::{Event, EventStream, KeyCode, KeyEvent, KeyEventKind, KeyModifiers};
use futures::StreamExt;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use tokio::runtime::Runtime;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until, timeout_at};

use super::screen::Screen;
use crate::ui::Key;

/// News is drawn no more often than this. Keys are drawn at once.
const SHORTEST_FRAME: Duration = Duration::from_millis(33);
/// Frames are spaced at least this many times as far apart as drawing one takes, which limits drawing to a
/// share of one core.
const DRAWING_SHARE: u32 = 4;

/// When nothing changes but the clock, frames are spaced this many times as far apart as one takes, up to
/// `LONGEST_TICK`. That keeps a large idle screen cheap.
const IDLE_SHARE: u32 = 200;
const LONGEST_TICK: Duration = Duration::from_millis(250);

/// Something that has the screen for a while.
pub(crate) trait App {
    /// Draws a frame, and returns how soon the next is needed even without news or keys. `None` means
    /// never, and zero means as soon as possible, for an animation.
    fn draw(&mut self, area: Rect, buffer: &mut Buffer) -> Option<Duration>;

    /// Returns text for the clipboard, if the key asks for that.
    fn press(&mut self, key: Key, area: Rect) -> Option<String>;

    fn is_over(&self) -> bool;

    /// How many rows it wants under the prompt.
    fn inline_height(&self, most: u16) -> u16 {
        most
    }
}

pub(crate) struct Terminal {
    input: EventStream,
    runtime: Runtime,
    screen: Screen,
}

impl Terminal {
    /// The loop has a runtime of its own, so that it goes on when the program's is blocked.
    pub fn new(screen: Screen) -> io::Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
        Ok(Self { input: EventStream::new(), runtime, screen })
    }

    /// Shows `app` until it is over. `news` is notified when it has more to show.
    pub fn show(&mut self, app: &mut impl App, news: &Notify) -> io::Result<()> {
        let Self { input, runtime, screen } = self;
        let mut frame = Buffer::default();
        runtime.block_on(async {
            loop {
                let (began, size) = (Instant::now(), screen.size());
                let height =
                    if screen.is_inline() { app.inline_height(size.height) } else { size.height };
                let area = Rect::new(0, 0, size.width, height);
                // Check this before drawing. If the app ended after the drawing, the last frame would not
                // show its end.
                let over = app.is_over();
                frame.resize(area);
                frame.reset();
                let tick = app.draw(area, &mut frame);
                let earliest = began + SHORTEST_FRAME.max(began.elapsed() * DRAWING_SHARE);
                screen.draw(&mut frame)?;
                let thrifty = (began.elapsed() * IDLE_SHARE).min(LONGEST_TICK);
                let tick = tick.map(|tick| if tick.is_zero() { tick } else { tick.max(thrifty) });
                if over {
                    return Ok(());
                }
                let due = async {
                    tokio::select! {
                        () = news.notified() => {}
                        () = sleep_until(began + tick.unwrap_or_default()), if tick.is_some() => {}
                    }
                    // Wait out the shortest gap between frames, unless the app is over: the program cannot
                    // exit until the last frame is drawn.
                    while !app.is_over() && Instant::now() < earliest {
                        timeout_at(earliest, news.notified()).await.ok();
                    }
                };
                let mut event = tokio::select! {
                    event = input.next() => event,
                    () = due => None,
                };
                // Keys that have piled up share one frame.
                while let Some(next) = event.filter(|_| !app.is_over()) {
                    handle(&next?, app, area, screen)?;
                    event = match futures::poll!(input.next()) {
                        Poll::Ready(event) => event,
                        Poll::Pending => None,
                    };
                }
            }
        })
    }
}

fn handle(event: &Event, app: &mut impl App, area: Rect, screen: &mut Screen) -> io::Result<()> {
    let key = match *event {
        Event::Resize(..) => {
            screen.forget();
            return Ok(());
        }
        Event::Key(KeyEvent { kind: KeyEventKind::Release, .. }) => return Ok(()),
        Event::Key(KeyEvent { code, modifiers: KeyModifiers::CONTROL, .. }) => match code {
            KeyCode::Char('c') => Key::Interrupt,
            KeyCode::Char('h') => Key::Backspace,
            KeyCode::Char('j') => Key::Enter,
            KeyCode::Char('l') => {
                screen.forget();
                return Ok(());
            }
            KeyCode::Char('z') => return screen.suspend(),
            _ => return Ok(()),
        },
        Event::Key(KeyEvent { code, .. }) => match code {
            KeyCode::Char(c) => Key::Char(c),
            KeyCode::Up => Key::Up,
            KeyCode::Down => Key::Down,
            KeyCode::Left => Key::Left,
            KeyCode::Right => Key::Right,
            KeyCode::PageUp => Key::PageUp,
            KeyCode::PageDown => Key::PageDown,
            KeyCode::Home => Key::Home,
            KeyCode::End => Key::End,
            KeyCode::Enter => Key::Enter,
            KeyCode::Esc => Key::Esc,
            KeyCode::Backspace => Key::Backspace,
            _ => return Ok(()),
        },
        _ => return Ok(()),
    };
    app.press(key, area).map_or(Ok(()), |text| screen.copy(&text))
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use portable_pty::{CommandBuilder, PtySize, native_pty_system};

    use super::*;

    /// No run makes the dashboard panic, so this stands in for a fault of ours.
    struct BreaksOnSecondFrame(u8);

    impl App for BreaksOnSecondFrame {
        fn draw(&mut self, _: Rect, _: &mut Buffer) -> Option<Duration> {
            self.0 += 1;
            assert!(self.0 < 2, "drawing broke");
            Some(Duration::ZERO)
        }

        fn press(&mut self, _: Key, _: Rect) -> Option<String> {
            None
        }

        fn is_over(&self) -> bool {
            false
        }
    }

    #[test]
    fn a_panic_while_drawing_restores_the_terminal_before_it_prints() {
        if std::env::var_os("IN_TERMINAL").is_some() {
            let mut terminal = Terminal::new(Screen::take(false).unwrap()).unwrap();
            return terminal.show(&mut BreaksOnSecondFrame(0), &Notify::new()).unwrap();
        }
        let mut command = CommandBuilder::new(std::env::current_exe().unwrap());
        command.args(["--nocapture", "a_panic_while_drawing"]);
        command.env("IN_TERMINAL", "1");
        command.env("TERM", "xterm");
        let pair = native_pty_system().openpty(PtySize::default()).unwrap();
        let mut child = pair.slave.spawn_command(command).unwrap();
        drop(pair.slave);
        let mut shown = String::new();
        pair.master.try_clone_reader().unwrap().read_to_string(&mut shown).unwrap();
        assert!(!child.wait().unwrap().success());
        let (during, after) = shown.split_once("\x1b[?1049l").unwrap();
        assert!(
            !during.contains("drawing broke") && after.contains("drawing broke\r\n"),
            "{shown:?}"
        );
    }
}
