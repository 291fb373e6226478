//! Times the automatic limit beside the best fixed one, the usual guesses and other controllers.
//!
//! `cargo bench --bench limits` runs every kind of server, and `-- WORD…` those with one of the words
//! in their name. `SEEDS=20` runs each simulated kind so many times. The real ones need curl and nginx.

#[path = "../support/loopback.rs"]
mod loopback;
mod peers;
mod real;
#[path = "../support/servers.rs"]
#[allow(dead_code, reason = "another benchmark uses the rest")]
mod servers;
mod simulated;

use simulated::{KINDS, Kind, Outcome};

fn geometric_mean(values: impl IntoIterator<Item = f64>) -> f64 {
    let (sum, count) =
        values.into_iter().fold((0.0, 0.0), |all, it| (all.0 + it.ln(), all.1 + 1.0));
    f64::exp(sum / count)
}

/// The limit was developed on the seeds below this.
const FIRST_SEED: u64 = 101;
const CONTENDERS: [&str; 6] = ["auto", "4", "64", "AIMD", "Vegas", "Inspect"];

/// Prints a row, and returns each contender's wall time as a multiple of the best fixed limit's.
fn compare(kind: &Kind, seeds: u64) -> [f64; 6] {
    let run = |seed| {
        let ((limit, best), [aimd, vegas]) =
            (kind.best_fixed(seed), peers::congestion_limiter(kind, seed));
        let [few, many] = [4, 64].map(|limit| peers::buffer_unordered(kind, seed, limit));
        let all = [kind.auto(seed), few, many, aimd, vegas, peers::inspect_rule(kind, seed)];
        (limit, all.map(|it| Outcome { seconds: it.seconds / best.seconds, ..it }))
    };
    let runs: Vec<_> = (FIRST_SEED..FIRST_SEED + seeds).map(run).collect();
    let ratios =
        std::array::from_fn(|index| geometric_mean(runs.iter().map(|run| run.1[index].seconds)));
    let worst = |of: fn(&Outcome) -> f64| runs.iter().map(|run| of(&run.1[0])).fold(0.0, f64::max);
    let refused = |index: usize| {
        100.0 * runs.iter().map(|run| run.1[index].refused).sum::<f64>() / seeds as f64
    };
    print!("{:32}{:5}", kind.name, runs[0].0);
    (0..CONTENDERS.len())
        .for_each(|index| print!(" {:6.2}x {:4.1}%", ratios[index], refused(index)));
    println!(
        "   {:.2}x {:4.1}% {}",
        worst(|it| it.seconds),
        100.0 * worst(|it| it.refused),
        worst(|it| it.lost as f64)
    );
    ratios
}

fn main() {
    let words: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let wanted = |name: &str| words.is_empty() || words.iter().any(|word| name.contains(word));
    let seeds = std::env::var("SEEDS").map_or(5, |seeds| seeds.parse().unwrap());
    println!(
        "Wall time as a multiple of the best fixed limit's, and the share of attempts that failed."
    );
    println!(
        "{:32} best{}   auto at worst, and items lost",
        "",
        CONTENDERS.map(|it| format!("{it:>14}")).concat()
    );
    let kinds = KINDS.iter().filter(|kind| wanted(&format!("simulated: {}", kind.name)));
    let rows: Vec<_> = kinds.map(|kind| compare(kind, seeds)).collect();
    print_means(&rows);
    print_means(&real::compare(&wanted));
    if wanted("real: order") {
        real::compare_orders();
    }
}

fn print_means<const COLUMNS: usize>(rows: &[[f64; COLUMNS]]) {
    let mean = |index| {
        format!(
            " {:6.2}x      ",
            geometric_mean(rows.iter().map(|row: &[f64; COLUMNS]| row[index]))
        )
    };
    if !rows.is_empty() {
        println!("{:37}{}", "geometric mean", (0..COLUMNS).map(mean).collect::<String>());
    }
}
