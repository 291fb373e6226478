//! Installs a subscriber with the span layer, for a program that has no subscriber.
//!
//! Installation waits for the program's first span. Until then the program may still set up a subscriber of
//! its own, which would panic if fanview's were already in place.

use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use tracing::subscriber::Interest;
use tracing::{Dispatch, Metadata, Subscriber};
use tracing_subscriber::layer::{Layer, SubscriberExt};

use super::layer::lanes_layer;

/// Whether the program has asked for the layer itself.
pub(super) static HAS_LAYER: AtomicBool = AtomicBool::new(false);
/// The subscriber to install, and the one that listens for the first span.
static WAITING: Mutex<Option<(Dispatch, Dispatch)>> = Mutex::new(None);

/// A layer that notices the program's first span without being installed. This works because, while two
/// subscribers exist, `tracing` tells both about each new callsite, whether or not they are in use.
struct FirstSpan;

impl<S: Subscriber> Layer<S> for FirstSpan {
    fn register_callsite(&self, metadata: &'static Metadata<'static>) -> Interest {
        // The lock makes the first spans of other threads wait until the subscriber is in place.
        let waiting = WAITING.lock();
        if let Some((ours, _)) = waiting
            .as_ref()
            .filter(|_| metadata.is_span() && !HAS_LAYER.swap(true, Ordering::Relaxed))
            && tracing::dispatcher::set_global_default(ours.clone()).is_err()
        {
            let advice = "Add `.with(fanview::span_layer())` to it";
            writeln!(std::io::stderr(), "fanview sees no spans, since the program has a tracing subscriber of its own. {advice}").ok();
        }
        Interest::always()
    }
}

pub(crate) fn install_at_first_span() {
    if HAS_LAYER.load(Ordering::Relaxed) || WAITING.lock().is_some() {
        return;
    }
    let ours = Dispatch::new(tracing_subscriber::registry().with(lanes_layer()));
    let listener = Dispatch::new(tracing_subscriber::registry().with(FirstSpan));
    *WAITING.lock() = Some((ours, listener));
    // A program with a subscriber of its own may have had spans already.
    tracing::callsite::rebuild_interest_cache();
}
