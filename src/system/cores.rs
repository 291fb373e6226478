//! What the system tells about its cores, and about the threads that use them.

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
