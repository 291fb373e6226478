//! SIGINT, SIGTERM, SIGHUP, SIGQUIT and SIGTSTP, caught only while someone listens.
//!
//! tokio and signal-hook never remove their handlers, which would leave a program deaf to Ctrl-C after its
//! dashboard has closed. This module puts the earlier handlers back when the last listener is dropped.

use std::io::{self, Read};
use std::os::fd::IntoRawFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicI32, Ordering};

use libc::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, c_int};
use parking_lot::Mutex;
use rustix::process;

#[derive(Clone, Copy)]
pub(crate) enum Signal {
    /// One that asks the program to end, with its number.
    End(c_int),
    /// The program is about to be stopped, or with `false` has been woken again.
    Suspended(bool),
}

type Listener = Arc<dyn Fn(Signal) + Send + Sync>;

struct Registry {
    listeners: Vec<Listener>,
    earlier: Vec<(c_int, libc::sigaction)>,
}

static REGISTRY: Mutex<Registry> =
    Mutex::new(Registry { listeners: Vec::new(), earlier: Vec::new() });
/// The handler only writes the signal's number to this pipe, since little else is safe in a handler.
static PIPE: AtomicI32 = AtomicI32::new(-1);

/// Calls a listener, on a thread of its own, until this is dropped.
pub(crate) struct Signals(Listener);

impl Signals {
    pub fn listen(listener: impl Fn(Signal) + Send + Sync + 'static) -> io::Result<Self> {
        let mut registry = REGISTRY.lock();
        if PIPE.load(Ordering::Relaxed) < 0 {
            let (mut reader, writer) = io::pipe()?;
            // A handler that waited for room in a full pipe could hang the thread that empties it.
            rustix::io::ioctl_fionbio(&writer, true)?;
            std::thread::Builder::new().name("fanview-signals".into()).spawn(move || {
                let mut signal = [0];
                while reader.read_exact(&mut signal).is_ok() {
                    match signal[0].into() {
                        SIGTSTP => suspend(Whom::Process),
                        signal => tell(Signal::End(signal)),
                    }
                }
            })?;
            PIPE.store(writer.into_raw_fd(), Ordering::Relaxed);
        }
        if registry.listeners.is_empty() {
            // A signal that is ignored, as under nohup, stays ignored.
            let earlier = [SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP]
                .map(|signal| (signal, action(signal, None)));
            registry.earlier = earlier
                .into_iter()
                .filter(|(_, earlier)| earlier.sa_sigaction != libc::SIG_IGN)
                .collect();
            for &(signal, mut ours) in &registry.earlier {
                (ours.sa_sigaction, ours.sa_flags) = (our_handler(), libc::SA_RESTART);
                action(signal, Some(&ours));
            }
        }
        let listener: Listener = Arc::new(listener);
        registry.listeners.push(listener.clone());
        Ok(Self(listener))
    }
}

impl Drop for Signals {
    fn drop(&mut self) {
        let mut registry = REGISTRY.lock();
        registry.listeners.retain(|listener| !Arc::ptr_eq(listener, &self.0));
        if registry.listeners.is_empty() {
            // If the program has installed its own handler meanwhile, leave that one in place.
            let still_ours =
                |(signal, _): &&(c_int, _)| action(*signal, None).sa_sigaction == our_handler();
            for (signal, earlier) in registry.earlier.iter().filter(still_ours) {
                action(*signal, Some(earlier));
            }
        }
    }
}

fn tell(signal: Signal) {
    let listeners = REGISTRY.lock().listeners.clone();
    for listener in listeners {
        listener(signal);
    }
}

#[derive(Clone, Copy)]
pub(super) enum Whom {
    Process,
    /// This process with the rest of its group, as the terminal does for Ctrl-Z.
    Group,
}

/// Stops the process, and returns after `fg`.
pub(super) fn suspend(target: Whom) {
    tell(Signal::Suspended(true));
    let ours = by_default(SIGTSTP, target);
    // The stop may take a moment to reach this thread.
    std::thread::sleep(std::time::Duration::from_millis(50));
    action(SIGTSTP, Some(&ours));
    tell(Signal::Suspended(false));
}

/// Ends the process as the signal does by default.
pub(crate) fn die_of(signal: c_int) {
    by_default(signal, Whom::Process);
}

/// Sets the signal's action to the default and sends the signal. Returns the previous action.
fn by_default(signal: c_int, target: Whom) -> libc::sigaction {
    let mut default = action(signal, None);
    default.sa_sigaction = libc::SIG_DFL;
    let earlier = action(signal, Some(&default));
    if let Some(signal) = process::Signal::from_named_raw(signal) {
        let sent = match target {
            Whom::Process => process::kill_process(process::getpid(), signal),
            Whom::Group => process::kill_current_process_group(signal),
        };
        sent.ok();
    }
    earlier
}

fn our_handler() -> libc::sighandler_t {
    extern "C" fn handle(signal: c_int) {
        // The interrupted code may be about to read `errno`, which a failed write would change.
        let (byte, errno) = (signal as u8, errno::errno());
        // SAFETY: `write` is safe in a handler, the byte outlives it, and the pipe is never closed.
        unsafe { libc::write(PIPE.load(Ordering::Relaxed), (&raw const byte).cast(), 1) };
        errno::set_errno(errno);
    }
    // The address is compared later, so it is taken from a static. A function named in two places need not
    // have the same address in both.
    static HANDLER: extern "C" fn(c_int) = handle;
    HANDLER as libc::sighandler_t
}

/// Returns the action in force, and replaces it if given one.
fn action(signal: c_int, new: Option<&libc::sigaction>) -> libc::sigaction {
    // SAFETY: all zeroes is a valid `sigaction`, and both pointers are valid or null.
    unsafe {
        let mut old = std::mem::zeroed();
        libc::sigaction(signal, new.map_or(std::ptr::null(), std::ptr::from_ref), &raw mut old);
        old
    }
}
