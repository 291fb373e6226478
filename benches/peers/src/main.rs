//! Measures fanview beside its peers, and fails if it misses a target.
//!
//! Arguments choose rows by a part of their name.

mod graphs;
mod memory;
mod short_form;
mod spans;
mod timing;
mod waiting;

use std::process::ExitCode;

use graphs::{Node, ours, theirs};
use timing::{Contender, best_of_rounds};
use waiting::{YIELDS, Yield};

struct Table {
    filters: Vec<String>,
    misses: u32,
}

#[derive(Clone, Copy)]
enum Target {
    TimesAsFast(f64),
    Within(f64),
}

impl Table {
    fn wants(&self, work: &str) -> bool {
        self.filters.is_empty() || self.filters.iter().any(|part| work.contains(part))
    }

    fn print(&mut self, cells: [&str; 5], met: bool) {
        let verdict = if met { "met" } else { "MISSED" };
        println!("| {} | {verdict} |", cells.join(" | "));
        self.misses += u32::from(!met);
    }

    fn compare(&mut self, work: &str, target: Target, pair: impl FnOnce() -> [Contender; 2]) {
        if !self.wants(work) {
            return;
        }
        let mut pair = pair();
        let [own, peer] = best_of_rounds(&mut pair);
        let (ratio, goal, met) = match target {
            Target::TimesAsFast(goal) => {
                (format!("{:.1}x as fast", peer / own), format!("{goal}x"), peer / own >= goal)
            }
            Target::Within(goal) => (
                format!("{:.2}x the time", own / peer),
                format!("within {goal}x"),
                own / peer <= goal,
            ),
        };
        let (own, peer) = (format!("{own:.0} ns"), format!("{}, {peer:.0} ns", pair[1].name));
        self.print([work, &own, &peer, &ratio, &goal], met);
    }

    fn graphs(&mut self) {
        let twice = Target::TimesAsFast(2.0);
        for node in [Node::Closure, Node::AsyncClosure, Node::Ready] {
            self.compare(&format!("Chain, {node}"), twice, || {
                [ours::chain(node), theirs::chain(node)]
            });
        }
        let fan_outs =
            |width, node| move || [ours::fan_out(width, node), theirs::fan_out(width, node)];
        for width in [10, 1000] {
            for node in [Node::Closure, Node::Ready].into_iter().chain(YIELDS.map(Node::Yielding)) {
                self.compare(&format!("Fan-out of {width}, {node}"), twice, fan_outs(width, node));
            }
        }
        // The peer looks for a missing payload from the first one on, at each arrival. That is
        // slow when branches arrive in order, and quick when `yield_now` reverses them.
        let node = Node::Yielding(Yield::SelfWake);
        for (node, target) in
            [(Node::Ready, 50.0), (node, 50.0), (Node::Yielding(Yield::Tokio), 2.0)]
        {
            self.compare(
                &format!("Fan-out of 100000, {node}"),
                Target::TimesAsFast(target),
                fan_outs(100_000, node),
            );
        }
        self.compare(&format!("Fan-out of 1000000, {node}"), Target::Within(1.5), || {
            let tenth = Contender { name: "fanview at 100000", ..ours::fan_out(100_000, node) };
            [ours::fan_out(1_000_000, node), tenth]
        });
    }

    fn short_form(&mut self) {
        for width in [1000, 100_000, 1_000_000] {
            for how in YIELDS {
                self.compare(
                    &format!("Short form of {width}, {how}"),
                    Target::Within(1.25),
                    || {
                        [
                            short_form::unwatched(width, how),
                            short_form::futures_unordered(width, how),
                        ]
                    },
                );
            }
        }
    }

    fn memory(&mut self) {
        for form in memory::FORMS {
            let work = format!("Memory, {form}");
            if self.wants(&work) {
                let [own, floor] = [form, memory::FLOOR].map(memory::bytes_a_branch);
                let more = format!("{:.0} B more", own - floor);
                let cells = [format!("{own:.0} B"), format!("inputs and results, {floor:.0} B")];
                self.print([&work, &cells[0], &cells[1], &more, "64 B more"], own - floor <= 64.0);
            }
        }
    }

    /// Last, since a `tracing` subscriber makes every span dearer for the rest of the process.
    fn recorded(&mut self) {
        for width in [1000, 10_000, 100_000] {
            let how = Yield::SelfWake;
            self.compare(&format!("Recorded, {width}, {how}"), Target::TimesAsFast(5.0), || {
                [short_form::recorded(width, how), short_form::tracing_chrome(width, how)]
            });
        }
        for width in [1000, 100_000] {
            self.compare(
                &format!("A span, recorded, of {width}"),
                Target::TimesAsFast(2.0),
                || {
                    [
                        short_form::spans(width, Yield::SelfWake),
                        short_form::tracing_chrome(width, Yield::SelfWake),
                    ]
                },
            );
        }
        if self.wants("Lanes") {
            let lanes = spans::lanes_of_a_swiftide_task();
            self.print(
                [
                    "Lanes of a swiftide-tasks fan-out",
                    &lanes.to_string(),
                    "3 branches",
                    "",
                    "one each",
                ],
                lanes == 3,
            );
        }
    }
}

fn main() -> ExitCode {
    if memory::serve_as_child() {
        return ExitCode::SUCCESS;
    }
    let mut table = Table { filters: std::env::args().skip(1).collect(), misses: 0 };
    println!("| Work | fanview | Peer | Result | Target | |\n|---|---|---|---|---|---|");
    table.graphs();
    table.short_form();
    table.memory();
    table.recorded();
    ExitCode::from(u8::from(table.misses > 0))
}
