//! What the system tells about its cores, and about the threads that use them.

use std::sync::LazyLock;
use std::time::Duration;

/// The least CPU time at which a thread's wait for a core is reported. Every thread waits a little when it
/// starts, so for shorter work the wait does not show that the cores are full.
pub(crate) const LEAST_COMPUTED: Duration = Duration::from_millis(10);

/// Whether running work should report its usage again. A report is due once the work has run 2% longer than
/// at its last report, so reports become rarer as the work goes on.
pub(crate) fn is_report_due(age: Duration, age_at_last: Duration) -> bool {
    age >= age_at_last.mul_f32(1.02)
}

/// How many cores this process may use.
pub(crate) fn count() -> u32 {
    static COUNT: LazyLock<usize> =
        LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));
    *COUNT as u32
}

/// How long a thread has computed, and how long it has waited for a core. `thread` is its folder in
/// `/proc`, so this gives `None` on systems other than Linux.
pub(crate) fn times_of(thread: &str) -> Option<[Duration; 2]> {
    let text = std::fs::read_to_string(format!("/proc/{thread}/schedstat")).ok()?;
    let mut times = text.split(' ').map(|nanos| nanos.parse().ok().map(Duration::from_nanos));
    Some([times.next()??, times.next()??])
}
