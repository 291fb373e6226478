//! Ways to put a second core to work.

/// Runs `make` on a second thread. The items that it produces are passed in batches to `take`, which runs
/// on the calling thread.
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
pub(crate) fn both<A: Send, B>(
    first: impl FnOnce() -> A + Send,
    second: impl FnOnce() -> B,
) -> (A, B) {
    std::thread::scope(|scope| {
        let (first, second) = (scope.spawn(first), second());
        (first.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)), second)
    })
}
