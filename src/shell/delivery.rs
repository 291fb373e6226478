//! Hands each job's output to stdout and stderr: whole and in the order of the items, or line by line.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufReader, Write};
use std::ops::Range;
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use parking_lot::Mutex;

use super::Item;
use super::resume::Journal;
use super::spool::{Output, Spool};
use super::unix::{identify, send_pages};
use crate::CancellationToken;

const COPY_SIZE: usize = 128 << 10;

/// When a job's output is handed over.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Buffering {
    /// All at once, when the job has ended and the jobs before it have been delivered.
    Whole,
    /// Each line as it comes, once the jobs before it have been delivered.
    LinesInOrder,
    /// Each line as it comes.
    Lines,
}

pub(crate) struct Delivery {
    pub spool: Spool,
    pub journal: Journal,
    /// Stdout and stderr as they were before the dashboard redirected them.
    streams: [File; 2],
    queue: Mutex<Queue>,
    buffering: Buffering,
    /// Held while either stream is written, so that lines of different jobs stay whole. The value is the
    /// first error from writing lines to stdout.
    writing: Mutex<Option<io::Error>>,
    /// Whether `writing` holds an error. This can be read without the lock, which a slow reader of stdout
    /// can keep taken for a long time.
    has_refused_lines: AtomicBool,
    started: OnceLock<Started>,
}

struct Started {
    /// The streams that go to the dashboard's terminal, and so must wait for the end.
    held: [bool; 2],
    cancel: CancellationToken,
}

struct Queue {
    next: u64,
    /// Jobs that have finished ahead of their turn.
    early: BTreeMap<u64, Option<Output>>,
    due: Option<Sender<Output>>,
    /// How many outputs have been sent to `due` and not yet fully written.
    unwritten: usize,
    unstarted: Option<Receiver<Output>>,
    writer: Option<JoinHandle<io::Result<Vec<Output>>>>,
}

impl Delivery {
    pub fn new(spool: Spool, buffering: Buffering) -> io::Result<Self> {
        let streams = [
            io::stdout().as_fd().try_clone_to_owned()?,
            io::stderr().as_fd().try_clone_to_owned()?,
        ];
        let (due, unstarted) = channel();
        let queue = Queue {
            next: 1,
            early: BTreeMap::new(),
            due: Some(due),
            unwritten: 0,
            unstarted: Some(unstarted),
            writer: None,
        };
        Ok(Self {
            spool,
            journal: Journal::default(),
            streams: streams.map(File::from),
            queue: Mutex::new(queue),
            buffering,
            writing: Mutex::default(),
            has_refused_lines: false.into(),
            started: OnceLock::new(),
        })
    }

    pub fn stdout(&self) -> &File {
        &self.streams[0]
    }

    /// Starts the thread that delivers output. With a `dashboard`, output for a terminal is held until
    /// `finish`, since it would draw over the dashboard. If stdout cannot be written, the run is cancelled.
    pub fn start(&'static self, dashboard: bool, cancel: CancellationToken) -> io::Result<()> {
        let mut queue = self.queue.lock();
        let held =
            self.streams.each_ref().map(|stream| dashboard && io::IsTerminal::is_terminal(stream));
        self.started.set(Started { held, cancel: cancel.clone() }).ok();
        let due = queue.unstarted.take().into_iter().flatten();
        let write = move || {
            let mut later = Vec::new();
            for output in due {
                let only = |wanted: bool| Output {
                    printed: [0, 1].map(|stream| output.printed[stream] && held[stream] == wanted),
                    ..output
                };
                later.extend(Some(only(true)).filter(|output| output.printed.contains(&true)));
                self.write(only(false)).inspect_err(|_| cancel.cancel())?;
                self.queue.lock().unwritten -= 1;
            }
            Ok(later)
        };
        queue.writer = Some(thread::Builder::new().name("fanview-output".into()).spawn(write)?);
        Ok(())
    }

    /// Delivers all that is left, passing over the jobs that never finished.
    pub fn finish(&self) -> io::Result<()> {
        let mut queue = self.queue.lock();
        let (due, writer) = (queue.due.take(), queue.writer.take());
        for output in std::mem::take(&mut queue.early).into_values().flatten() {
            queue.unwritten += 1;
            due.as_ref().map(|due| due.send(output));
        }
        drop((queue, due));
        let held = writer
            .map(|writer| writer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        held.transpose()?.into_iter().flatten().try_for_each(|output| self.write(output))?;
        self.writing.lock().take().map_or(Ok(()), Err)
    }

    pub(super) fn succeeded(&self, item: &Item, took: Duration, output: Option<Output>) {
        // The success is noted before the output is delivered, so that a resume never repeats a job whose
        // output got out. After stdout has refused lines, successes are not noted: their lines may be lost,
        // so those jobs must run again.
        if !self.has_refused_lines.load(Ordering::Acquire) {
            self.journal.succeeded(item, took, output);
        }
        self.finished(item.number, output);
    }

    pub(super) fn finished(&self, number: u64, output: Option<Output>) {
        let queue = &mut *self.queue.lock();
        queue.early.insert(number, output.filter(|output| output.printed.contains(&true)));
        while let Some(output) = queue.early.remove(&queue.next) {
            queue.next += 1;
            queue.unwritten += usize::from(output.is_some());
            output.zip(queue.due.as_ref()).map(|(output, due)| due.send(output));
        }
    }

    pub(super) fn discard(&self, output: Option<Output>) {
        output.inspect(|&output| self.spool.discard(output));
    }

    /// Whether the lines of different jobs come out mixed.
    pub(super) fn mixes_lines(&self) -> bool {
        self.buffering == Buffering::Lines
    }

    /// Whether the job with this item `number` may write its lines to `stream` now. Once true, it stays
    /// true.
    pub(super) fn takes_lines_of(&self, number: u64, stream: usize) -> bool {
        let is_its_turn = match self.buffering {
            Buffering::Whole => false,
            Buffering::Lines => true,
            Buffering::LinesInOrder => {
                let queue = self.queue.lock();
                queue.next == number && queue.unwritten == 0
            }
        };
        is_its_turn && self.started.get().is_some_and(|started| !started.held[stream])
    }

    /// Writes a part of a spool file at once. If stdout cannot be written, the run is cancelled.
    pub(super) fn write_lines(&self, stream: usize, spooled: &File, range: Range<u64>) {
        let mut refused = self.writing.lock();
        let mut buffer = vec![0; COPY_SIZE.min((range.end - range.start) as usize)];
        let copied = range.clone().step_by(COPY_SIZE).try_for_each(|from| {
            let piece = &mut buffer[..COPY_SIZE.min((range.end - from) as usize)];
            spooled.read_exact_at(piece, from)?;
            (&self.streams[stream]).write_all(piece)
        });
        if let (Err(error), 0) = (copied, stream) {
            refused.get_or_insert(error);
            self.has_refused_lines.store(true, Ordering::Release);
            self.started.get().inspect(|started| started.cancel.cancel());
        }
    }

    /// Adds a newline if stdout is a file that ends in the middle of a line, as `kill -9` can leave it
    /// under `--line-buffer`. Otherwise the resumed run's first line would run into that line. Nothing is
    /// added where the system does not let the file be read.
    pub fn end_torn_line(&self) -> io::Result<()> {
        let mut last = [b'\n'];
        if self.buffering != Buffering::Whole
            && let Some((_, length @ 1..)) = identify(self.stdout())
        {
            File::open("/dev/stdout")
                .and_then(|file| file.read_exact_at(&mut last, length - 1))
                .ok();
        }
        if last == [b'\n'] { Ok(()) } else { self.stdout().write_all(b"\n") }
    }

    fn write(&self, output: Output) -> io::Result<()> {
        let _writing = self.writing.lock();
        if output.printed[0] {
            identify(self.stdout())
                .inspect(|&(file, length)| self.journal.delivering(output.id, file, length));
            self.copy(output.id, 0)?;
            self.journal.delivered(output.id);
        }
        if output.printed[1] {
            // An error on stderr is ignored: there is nowhere to report it, and stdout may still be wanted.
            self.copy(output.id, 1).ok();
        }
        self.spool.discard(output);
        Ok(())
    }

    fn copy(&self, id: u64, stream: usize) -> io::Result<()> {
        let spooled = loop {
            match File::open(self.spool.path(id, stream)) {
                // Running jobs hold every descriptor, and will free some as they end.
                Err(error) if error.raw_os_error() == Some(libc::EMFILE) => {
                    thread::sleep(Duration::from_millis(5))
                }
                opened => break opened?,
            }
        };
        send_pages(&spooled, &self.streams[stream])?;
        let size = COPY_SIZE.min(spooled.metadata()?.len() as usize + 1);
        io::copy(&mut BufReader::with_capacity(size, spooled), &mut &self.streams[stream]).map(drop)
    }
}
