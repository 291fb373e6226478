//! The simulated part of the benchmark `truth`, for one seed.

#[path = "../../benches/truth/simulated.rs"]
mod simulated;
#[path = "../../benches/truth/verdict.rs"]
mod verdict;

use simulated::KINDS;

use crate::servers::{self, Server};

#[test]
fn speedups_and_advice_come_true_in_a_rerun() {
    for kind in KINDS {
        let verdict = kind.verdict(1);
        // One run cannot show these two, as the manual says.
        let unknowable: &[_] = match kind.server {
            Server::Slowing(_, power) if power > 1.0 => &["slower", "two rounds"],
            Server::Cold => &["two rounds"],
            _ => &[],
        };
        assert_eq!(verdict.misses(), unknowable, "{verdict}");
        let is_known = match kind.server {
            Server::Queue(..) => !kind.name.contains("not yet full"),
            Server::None | Server::Cold | Server::Slowing(..) | Server::Flaky(..) => false,
            _ => true,
        };
        assert!(verdict.basis != "assumed" || !is_known, "{verdict}");
    }
}
