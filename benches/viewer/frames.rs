//! From a key to the frame that answers it, at 1,000,000 lanes.

use std::path::Path;
use std::time::Duration;

use crate::FANVIEW;
use crate::logs::{self, Shape};
use crate::process::{Process, median};

const ROUNDS: usize = 41;
const SETTLING: Duration = Duration::from_millis(150);

/// The two `keys` undo each other. The replay is paused, so whatever it draws first is the answer.
fn when_paused(replay: &mut Process, keys: [&str; 2]) -> Duration {
    median((0..=ROUNDS).map(|round| {
        replay.drain(SETTLING);
        replay.press(keys[round % 2]);
        replay.wait_for("")
    }))
}

/// Frames come by themselves, so this times a key whose frame can be told from the others.
fn when_playing(replay: &mut Process) -> Duration {
    replay.press(" ");
    let took = median((0..=ROUNDS).map(|round| {
        replay.drain(Duration::from_millis(17));
        replay.press(["]", "["][round % 2]);
        replay.wait_for(["replay 2x", "replay 1x"][round % 2])
    }));
    replay.press(" ");
    took
}

pub fn keys_on_a_million_lanes(folder: &Path) {
    for shape in [Shape::Limited, Shape::Named, Shape::Nested] {
        let log = logs::write(folder, shape, 1_000_000 * shape.events_per_lane());
        let args = ["replay", log.to_str().unwrap(), "--at", "80m"];
        let replay = &mut Process::in_terminal(FANVIEW, &args, "");
        replay.wait_for("lengths");
        for mode in ["overview", "lanes"] {
            let (seek, zoom) =
                (when_paused(replay, ["\x1b[C", "\x1b[D"]), when_paused(replay, ["+", "-"]));
            println!(
                "  {shape:?}, {mode}: seek {seek:.1?}, zoom {zoom:.1?}, playing {:.1?}",
                when_playing(replay)
            );
            replay.press(if mode == "overview" { "v" } else { "" });
        }
        for (what, keys, pending, done) in [
            ("sort", "s", "sorting…", " longest first"),
            ("filter", "/77", "searching…", " matches"),
        ] {
            replay.drain(SETTLING * 10);
            replay.press(keys);
            let (frame, result) = (replay.wait_for(pending), replay.wait_for(done));
            replay.press(if what == "filter" { "\r" } else { "" });
            let playing = when_playing(replay);
            println!(
                "  {shape:?}, {what}: frame {frame:.1?}, its result {result:.0?}, playing {playing:.1?}"
            );
        }
    }
}
