//! The guard that takes the terminal, draws on it, and gives it back however the program ends.

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Once};
use std::time::Duration;

use crossterm::cursor::{Hide, MoveTo, MoveToColumn, MoveUp, Show};
use crossterm::queue;
use crossterm::terminal::{
    BeginSynchronizedUpdate, Clear, ClearType, DisableLineWrap, EnableLineWrap,
    EndSynchronizedUpdate, EnterAlternateScreen, LeaveAlternateScreen, disable_raw_mode,
    enable_raw_mode,
};
use parking_lot::Mutex;
use ratatui::backend::{Backend, CrosstermBackend};
use ratatui::buffer::Buffer;
use ratatui::layout::Size;
use rustix::fs::FileType;

use super::modes::mark_raw_modes;
use super::prints::{Prints, Redirect, duplicate_stderr, new_spool};
use crate::snapshot::ansi_row;

/// There is one terminal, so there is one dashboard at a time.
static CLAIMED: AtomicBool = AtomicBool::new(false);
/// The state needed to restore the terminal. It is global so that `restore` can reach it on `exit` or an
/// aborting panic, neither of which runs destructors.
static TAKEN: Mutex<Option<Taken>> = Mutex::new(None);

struct Taken {
    tty: File,
    /// The escape sequences that put the terminal back as it was before the frames.
    farewell: Vec<u8>,
    _redirect: Redirect,
}

impl Drop for Taken {
    fn drop(&mut self) {
        self.tty.write_all(&self.farewell).ok();
        disable_raw_mode().ok();
    }
}

/// Gives the terminal back, unless it is so frozen that a frame cannot get through.
pub(crate) extern "C" fn restore() {
    drop(TAKEN.try_lock_for(Duration::from_secs(1)).and_then(|mut taken| taken.take()));
}

pub(crate) struct Screen {
    inline: bool,
    tty: File,
    spool: Arc<File>,
    /// What the terminal shows, if that is known.
    shown: Option<Buffer>,
    greeted: bool,
}

impl Screen {
    /// Takes the terminal, or returns `None` if it cannot be drawn on and plain lines should be printed. It
    /// draws nothing yet, so a frozen terminal cannot block it.
    pub fn take(inline: bool) -> Option<Self> {
        if !is_drawable() || CLAIMED.swap(true, Ordering::AcqRel) {
            return None;
        }
        let opened = duplicate_stderr().and_then(|tty| Ok((tty, new_spool()?)));
        let (tty, spool) = opened.inspect_err(|_| CLAIMED.store(false, Ordering::Release)).ok()?;
        let mut screen = Self { inline, tty, spool, shown: None, greeted: false };
        io::stdout().flush().ok();
        screen.enter().ok()?;
        Some(screen)
    }

    fn enter(&mut self) -> io::Result<()> {
        static LAST_RESORT: Once = Once::new();
        LAST_RESORT.call_once(|| {
            // SAFETY: `restore` is a plain function that lives as long as the process.
            unsafe { libc::atexit(restore) };
            // Only an aborting panic needs a hook. One that unwinds is either caught and shown on the
            // dashboard, or drops the `Screen`, which restores the terminal.
            if cfg!(panic = "abort") {
                let earlier = std::panic::take_hook();
                std::panic::set_hook(Box::new(move |panic| {
                    restore();
                    earlier(panic);
                }));
            }
        });
        let taken = Taken {
            tty: self.tty.try_clone()?,
            farewell: Vec::new(),
            _redirect: Redirect::begin(self.spool.clone())?,
        };
        enable_raw_mode()?;
        mark_raw_modes(&self.tty);
        *TAKEN.lock() = Some(taken);
        (self.shown, self.greeted) = (None, false);
        Ok(())
    }

    pub(crate) fn prints(&self) -> Prints {
        Prints::new(self.spool.clone())
    }

    pub(super) fn is_inline(&self) -> bool {
        self.inline
    }

    pub(super) fn size(&self) -> Size {
        let size = rustix::termios::tcgetwinsize(&self.tty)
            .map(|size| Size::new(size.ws_col, size.ws_row));
        // A serial line, or a pseudo-terminal that nobody has sized, reports zeroes.
        size.ok().filter(|size| *size != Size::ZERO).unwrap_or(Size::new(80, 24))
    }

    /// Ctrl-Z: hands the terminal to the shell, and takes it again on `fg`.
    pub(super) fn suspend(&mut self) -> io::Result<()> {
        restore();
        super::signals::suspend(super::signals::Whom::Group);
        self.enter()
    }

    /// Makes the next frame be drawn in full, as is needed after a resize may have reflowed the screen.
    pub(super) fn forget(&mut self) {
        self.shown = None;
    }

    /// Writes the cells that differ from the last frame, and nothing if none do. `frame` may be swapped for
    /// an old buffer, so the caller must reset it before drawing into it again.
    pub(super) fn draw(&mut self, frame: &mut Buffer) -> io::Result<()> {
        let mut shown = self.shown.take().filter(|shown| shown.area == frame.area);
        if shown.as_ref() == Some(frame) {
            self.shown = shown;
            return Ok(());
        }
        let (mut out, mut farewell) = (Vec::new(), Vec::new());
        if !std::mem::replace(&mut self.greeted, true) {
            if !self.inline {
                queue!(out, EnterAlternateScreen)?;
            }
            queue!(out, Hide, DisableLineWrap)?;
        }
        queue!(out, BeginSynchronizedUpdate)?;
        if self.inline {
            draw_inline(&mut out, shown.as_ref(), frame)?;
            // The last frame stays in the scrollback, except for its bottom row of key hints.
            farewell.extend(b"\n".repeat(frame.area.height.saturating_sub(1).into()));
            queue!(farewell, MoveToColumn(0), Clear(ClearType::FromCursorDown))?;
        } else {
            if shown.is_none() {
                queue!(out, Clear(ClearType::All))?;
            }
            let before = shown.get_or_insert_with(|| Buffer::empty(frame.area));
            CrosstermBackend::new(&mut out).draw(before.diff_iter(frame))?;
            // Cleared first, for terminals that have no second screen to leave.
            queue!(farewell, Clear(ClearType::All), MoveTo(0, 0), LeaveAlternateScreen)?;
        }
        queue!(out, EndSynchronizedUpdate)?;
        queue!(farewell, EnableLineWrap, Show)?;
        self.shown = Some(std::mem::replace(frame, shown.unwrap_or_default()));
        TAKEN.lock().as_mut().map_or(Ok(()), |taken| {
            taken.farewell = farewell;
            taken.tty.write_all(&out)
        })
    }

    pub(super) fn copy(&mut self, text: &str) -> io::Result<()> {
        crossterm::execute!(
            self.tty,
            crossterm::clipboard::CopyToClipboard::to_clipboard_from(text)
        )
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        drop(TAKEN.lock().take());
        CLAIMED.store(false, Ordering::Release);
    }
}

/// Draws the frame under the prompt. The cursor is left at the frame's top left, so that the next frame
/// need not ask the terminal where the cursor is.
fn draw_inline(out: &mut Vec<u8>, shown: Option<&Buffer>, frame: &Buffer) -> io::Result<()> {
    if shown.is_none() {
        queue!(out, MoveToColumn(0), Clear(ClearType::FromCursorDown))?;
    }
    for y in 0..frame.area.height {
        out.extend(if y > 0 { &b"\r\n"[..] } else { b"" });
        let row = ansi_row(frame, y);
        if shown.is_none_or(|shown| ansi_row(shown, y) != row) {
            queue!(out, Clear(ClearType::UntilNewLine))?;
            out.extend(row.bytes());
        }
    }
    if frame.area.height > 1 {
        queue!(out, MoveUp(frame.area.height - 1))?;
    }
    queue!(out, MoveToColumn(0))
}

/// Whether a dashboard can be drawn: stderr is a capable terminal, this process is in its foreground, and
/// stdout is not piped to a program, such as a pager, that may want the terminal too.
fn is_drawable() -> bool {
    let piped = |stdout: rustix::fs::Stat| {
        matches!(FileType::from_raw_mode(stdout.st_mode), FileType::Fifo | FileType::Socket)
    };
    let in_foreground = || {
        rustix::termios::tcgetpgrp(io::stderr())
            .map_or(io::stdin().is_terminal(), |group| group == rustix::process::getpgrp())
    };
    io::stderr().is_terminal()
        && !rustix::fs::fstat(io::stdout()).is_ok_and(piped)
        && std::env::var_os("TERM").is_none_or(|term| term != "dumb")
        && in_foreground()
}
