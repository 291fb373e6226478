//! Hands each job's output to stdout and stderr, whole and in the order of the items.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufReader};
use std::os::fd::AsFd;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use parking_lot::Mutex;

use super::items::Item;
use super::journal::Journal;
use super::spool::{Output, Spool};
use super::unix::{identify, send_pages};
use crate::CancellationToken;

const COPY_SIZE: usize = 128 << 10;

pub(crate) struct Delivery {
    pub spool: Spool,
    pub journal: Journal,
    /// Stdout and stderr as they were before the dashboard redirected them.
    streams: [File; 2],
    queue: Mutex<Queue>,
}

struct Queue {
    next: u64,
    /// Jobs that have finished ahead of their turn.
    early: BTreeMap<u64, Option<Output>>,
    due: Option<Sender<Output>>,
    unstarted: Option<Receiver<Output>>,
    writer: Option<JoinHandle<io::Result<Vec<Output>>>>,
}

impl Delivery {
    pub fn new(spool: Spool) -> io::Result<Self> {
        let streams = [
            io::stdout().as_fd().try_clone_to_owned()?,
            io::stderr().as_fd().try_clone_to_owned()?,
        ];
        let (due, unstarted) = channel();
        let queue = Queue {
            next: 1,
            early: BTreeMap::new(),
            due: Some(due),
            unstarted: Some(unstarted),
            writer: None,
        };
        Ok(Self {
            spool,
            journal: Journal::default(),
            streams: streams.map(File::from),
            queue: Mutex::new(queue),
        })
    }

    pub(super) fn stdout(&self) -> &File {
        &self.streams[0]
    }

    /// Begins to deliver. What would go to a terminal that shows the `dashboard` waits for the end.
    /// If stdout cannot be written, the run is cancelled.
    pub fn start(&'static self, dashboard: bool, cancel: CancellationToken) -> io::Result<()> {
        let mut queue = self.queue.lock();
        let held =
            self.streams.each_ref().map(|stream| dashboard && io::IsTerminal::is_terminal(stream));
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
            due.as_ref().map(|due| due.send(output));
        }
        drop((queue, due));
        let held = writer
            .map(|writer| writer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        held.transpose()?.into_iter().flatten().try_for_each(|output| self.write(output))
    }

    pub(super) fn succeeded(&self, item: &Item, output: Option<Output>) {
        // Noted before it is delivered, so that no job whose output got out is ever run again.
        self.journal.succeeded(item, output);
        self.finished(item.number, output);
    }

    pub(super) fn finished(&self, number: u64, output: Option<Output>) {
        let queue = &mut *self.queue.lock();
        queue.early.insert(number, output.filter(|output| output.printed.contains(&true)));
        while let Some(output) = queue.early.remove(&queue.next) {
            queue.next += 1;
            output.zip(queue.due.as_ref()).map(|(output, due)| due.send(output));
        }
    }

    pub(super) fn discard(&self, output: Option<Output>) {
        output.inspect(|&output| self.spool.discard(output));
    }

    fn write(&self, output: Output) -> io::Result<()> {
        if output.printed[0] {
            identify(self.stdout())
                .inspect(|&(file, length)| self.journal.delivering(output.id, file, length));
            self.copy(output.id, 0)?;
            self.journal.delivered(output.id);
        }
        if output.printed[1] {
            // With stderr gone there is nobody to tell, and the results may still be wanted.
            self.copy(output.id, 1).ok();
        }
        self.spool.discard(output);
        Ok(())
    }

    fn copy(&self, id: u64, stream: usize) -> io::Result<()> {
        let spooled = loop {
            match File::open(self.spool.path(id, stream)) {
                // Running jobs have taken them all, and will give them back.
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
