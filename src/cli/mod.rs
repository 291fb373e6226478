//! The command line: one file for each subcommand.

mod completions;
mod demo;
mod earlier;
mod export;
mod failure;
mod gates;
mod input;
mod listen;
mod output;
mod recent;
mod recordings;
mod replay;
mod report;
mod run;
mod snapshot;
mod stage;
mod watch;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

const EXAMPLES: &str = "\
Examples:
  fanview demo                              pick a demo and watch it
  fanview demo showcase --record run.jsonl  record one
  fanview watch -- make -j8                 see what a command starts
  fanview run -- gzip {} ::: *.log          run a command for each item
  fanview replay run.jsonl                  play a recording
  my-program | fanview replay -             watch a program that prints events
  fanview report run.jsonl                  learn why it took so long
  fanview snapshot run.jsonl -o run.svg     make a picture of it";

/// See a fan-out as live lanes in the terminal, and learn why it took so long
#[derive(Parser)]
#[command(name = "fanview", version, after_help = EXAMPLES, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    #[command(about = "Watch a built-in demo", long_about = None, after_help = demo::EXAMPLES)]
    Demo(demo::Args),
    #[command(about = "Run one command, and see the processes and tasks that it starts", long_about = None, after_help = watch::EXAMPLES)]
    Watch(watch::Args),
    #[command(about = "Run a command for each item of a list, several at once", long_about = None, after_help = run::EXAMPLES)]
    Run(run::Args),
    /// Play a recorded run, or watch a log while it is being written
    #[command(after_help = replay::EXAMPLES)]
    Replay(replay::Args),
    /// Draw one moment of a run as text, ANSI or SVG
    #[command(after_help = snapshot::EXAMPLES)]
    Snapshot(snapshot::Args),
    /// Say why a run took as long as it did, and check it against gates
    #[command(after_help = report::EXAMPLES)]
    Report(report::Args),
    /// Print one branch's attempts, errors and output
    #[command(after_help = output::EXAMPLES)]
    Output(output::Args),
    #[command(about = "Receive OpenTelemetry spans over HTTP, and watch them", long_about = None, after_help = listen::EXAMPLES)]
    Listen(listen::Args),
    /// Write a run as a Chrome trace for Perfetto, or a trace as an event log
    #[command(after_help = export::EXAMPLES)]
    Export(export::Args),
    /// Print a script that completes fanview's arguments in this shell
    #[command(after_help = completions::EXAMPLES)]
    Completions { shell: clap_complete::Shell },
}

/// Runs the `fanview` command.
pub fn main() -> ExitCode {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) => match run::explain_foreign_flag(&error) {
            Some(advice) => return failure::Failure::Input(advice).report(),
            None => error.exit(),
        },
    };
    let result = match cli.command {
        Command::Demo(args) => demo::run(args),
        Command::Watch(args) => watch::run(args),
        Command::Run(args) => run::run(&args),
        Command::Replay(args) => replay::run(&args),
        Command::Snapshot(args) => snapshot::run(args),
        Command::Report(args) => report::run(&args),
        Command::Output(args) => output::run(&args),
        Command::Listen(args) => listen::run(args),
        Command::Export(args) => export::run(&args),
        Command::Completions { shell } => completions::run(shell, Cli::command()),
    };
    result.unwrap_or_else(failure::Failure::report)
}
