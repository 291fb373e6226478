//! What a branch waits for.

use std::fmt;
use std::future::poll_fn;
use std::task::Poll;

#[derive(Clone, Copy)]
pub enum Yield {
    /// Wakes itself at once. Branches finish in the order they began.
    SelfWake,
    /// Is woken by tokio after the whole run has yielded, last first.
    Tokio,
}

pub const YIELDS: [Yield; 2] = [Yield::SelfWake, Yield::Tokio];

impl Yield {
    pub async fn once(self) {
        let mut yielded = false;
        match self {
            Self::Tokio => tokio::task::yield_now().await,
            Self::SelfWake => {
                poll_fn(move |cx| {
                    if std::mem::replace(&mut yielded, true) {
                        return Poll::Ready(());
                    }
                    cx.waker().wake_by_ref();
                    Poll::Pending
                })
                .await;
            }
        }
    }
}

impl fmt::Display for Yield {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::SelfWake => "self-waking",
            Self::Tokio => "`yield_now`",
        })
    }
}
