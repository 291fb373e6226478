//! What the system tells about its cores, and ways to use a second one.

use std::sync::LazyLock;
use std::time::Duration;

/// Any thread waits a little to start, so the wait of one that computed less says nothing.
pub(crate) const LEAST_COMPUTED: Duration = Duration::from_millis(10);

/// Running work reports its use again when it is 2% older, so that long work does so seldom.
pub(crate) fn is_report_due(age: Duration, age_at_last: Duration) -> bool {
    age >= age_at_last.mul_f32(1.02)
}

/// How many this process may use.
pub(crate) fn count() -> u32 {
    static COUNT: LazyLock<usize> =
        LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));
    *COUNT as u32
}

/// How long a thread has computed, and how long it has waited for a core. `thread` is its folder
/// in `/proc`, so only Linux tells.
pub(crate) fn times_of(thread: &str) -> Option<[Duration; 2]> {
    let text = std::fs::read_to_string(format!("/proc/{thread}/schedstat")).ok()?;
    let mut times = text.split(' ').map(|nanos| nanos.parse().ok().map(Duration::from_nanos));
    Some([times.next()??, times.next()??])
}

/// Runs `make` on a second thread, while this one takes what that makes in batches.
#[cfg(feature = "dashboard")]
pub(crate) fn pipeline<T: Send, R: Send>(
    make: impl FnOnce(&mut dyn FnMut(T)) -> R + Send,
    take: impl FnMut(Vec<T>),
) -> R {
    const BATCH: usize = 1024;

    let (sender, batches) = std::sync::mpsc::sync_channel(4);
    std::thread::scope(|scope| {
        let making = scope.spawn(move || {
            let mut batch = Vec::with_capacity(BATCH);
            let made = make(&mut |item| {
                batch.push(item);
                if batch.len() == BATCH {
                    sender.send(std::mem::replace(&mut batch, Vec::with_capacity(BATCH))).ok();
                }
            });
            sender.send(batch).ok();
            made
        });
        batches.into_iter().for_each(take);
        making.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

/// Runs two pieces of work side by side.
#[cfg(feature = "dashboard")]
pub(crate) fn both<A: Send, B>(
    first: impl FnOnce() -> A + Send,
    second: impl FnOnce() -> B,
) -> (A, B) {
    std::thread::scope(|scope| {
        let (first, second) = (scope.spawn(first), second());
        (first.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)), second)
    })
}
