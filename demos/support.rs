//! What the demos share: their flags and their `main`.

#![allow(dead_code, reason = "no one demo uses all of it")]

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::{CommandFactory, FromArgMatches, Parser};

use fanview::{NodeError, TaskError, WatchError, WatchOptions};

/// A demo's flags.
#[derive(Debug, Clone, Parser)]
#[command(about = "A demo of fanview", long_about = None)]
pub struct Demo {
    /// For `workspace`: the Cargo workspace to read [default: the current folder]
    pub path: Option<PathBuf>,
    /// For `workspace`: read the dependencies too
    #[arg(long)]
    pub deps: bool,
    /// Run simulated work this many times as fast
    #[arg(long, value_name = "N", default_value_t = 1.0, value_parser = parse_speed)]
    pub speed: f64,
    #[command(flatten)]
    pub watch: WatchOptions,
}

impl Demo {
    /// How long `seconds` of simulated work take at the chosen speed.
    pub fn scaled(&self, seconds: f64) -> Duration {
        Duration::from_secs_f64(seconds / self.speed)
    }

    /// Stands in for `seconds` of waiting on a model or a server.
    pub fn simulate(&self, seconds: f64) -> tokio::time::Sleep {
        tokio::time::sleep(self.scaled(seconds))
    }
}

pub fn parse_speed(text: &str) -> Result<f64, &'static str> {
    let speed = text.trim_end_matches('x').parse().ok();
    speed
        .filter(|speed| (0.001..=1e6).contains(speed))
        .ok_or("give a number from 0.001 to 1000000, such as 4")
}

/// Runs a demo with the flags on the command line.
pub fn main<F: Future<Output = anyhow::Result<()>>>(
    about: &'static str,
    run: impl FnOnce(Demo) -> F,
) -> ExitCode {
    let matches = Demo::command().about(about).get_matches();
    run_to_end(Demo::from_arg_matches(&matches).unwrap_or_else(|error| error.exit()), run)
}

pub fn run_to_end<F: Future<Output = anyhow::Result<()>>>(
    mut demo: Demo,
    run: impl FnOnce(Demo) -> F,
) -> ExitCode {
    demo.watch.keep_open = !demo.watch.inline;
    let result = tokio::runtime::Runtime::new().map_err(anyhow::Error::from).and_then(|runtime| {
        let result = runtime.block_on(run(demo));
        // Blocking work that was abandoned must not hold up the exit.
        runtime.shutdown_background();
        result
    });
    let Err(error) = result else {
        return ExitCode::SUCCESS;
    };
    if error
        .downcast_ref()
        .is_some_and(|error: &std::io::Error| error.kind() == std::io::ErrorKind::BrokenPipe)
    {
        return ExitCode::SUCCESS;
    }
    let code = (error.downcast_ref().map(WatchError::<TaskError>::exit_code))
        .or(error.downcast_ref().map(WatchError::<NodeError>::exit_code))
        .or(error.downcast_ref().map(WatchError::<anyhow::Error>::exit_code))
        .unwrap_or(ExitCode::FAILURE);
    let message = format!("{error:#}").replace(char::is_control, " ");
    writeln!(std::io::stderr(), "error: {message}").ok();
    code
}
