//! `fanview demo`

use std::fmt::Write;
use std::io;
use std::path::PathBuf;
use std::process::{Child, Command, ExitCode, Stdio};

use super::failure::{Failure, Outcome, print};
use super::stage::Stage;
use crate::event::EVENTS_VARIABLE;
use crate::model::Run;
use crate::ui::{Choice, Theme};

use showcase::support::Demo;
pub(super) use showcase::support::parse_speed;

struct Entry {
    name: &'static str,
    about: &'static str,
    run: fn(Demo) -> ExitCode,
}

macro_rules! demos {
    ($($name:literal $module:ident $path:literal)*) => {
        $(
            #[path = $path]
            #[allow(dead_code, clippy::duplicate_mod, reason = "each demo is also a program of its own")]
            mod $module;
        )*

        const DEMOS: &[Entry] = &[
            $(Entry { name: $name, about: $module::ABOUT, run: |Demo { path, deps, speed, watch }| {
                $module::support::run_to_end($module::support::Demo { path, deps, speed, watch }, $module::run)
            } }),*
        ];
    };
}

demos! {
    "showcase" showcase "../../demos/showcase.rs"
    "workspace" workspace "../../demos/workspace.rs"
    "sequential-vs-parallel" sequential_vs_parallel "../../demos/sequential_vs_parallel.rs"
    "mixed-payloads" mixed_payloads "../../demos/mixed_payloads.rs"
    "fail-fast" fail_fast "../../demos/fail_fast.rs"
    "approval" approval "../../demos/approval.rs"
    "flaky-api" flaky_api "../../demos/flaky_api.rs"
    "agents" agents "../../demos/agents.rs"
    "blocked" blocked "../../demos/blocked.rs"
    "swarm" swarm "../../demos/swarm.rs"
}

pub(super) const EXAMPLES: &str = "\
Examples:
  fanview demo
  fanview demo flaky-api --speed 2 --record run.jsonl
  fanview demo workspace ~/src/my-project --deps";

#[derive(clap::Args)]
pub(super) struct Args {
    /// Which demo [default: choose from a list, or with no terminal the first]
    #[arg(value_parser = clap::builder::PossibleValuesParser::new(DEMOS.iter().map(|entry| entry.name)))]
    name: Option<String>,
    /// List the demos
    #[arg(long)]
    list: bool,
    #[command(flatten)]
    demo: Demo,
}

pub(super) fn run(args: Args) -> Outcome {
    if args.list {
        let mut list = String::new();
        for Entry { name, about, .. } in DEMOS {
            writeln!(list, "{name:<24}{about}").ok();
        }
        return print(&list).map(|()| ExitCode::SUCCESS);
    }
    let mut chosen = DEMOS.iter().position(|entry| Some(entry.name) == args.name.as_deref());
    if chosen.is_none()
        && let Some(mut stage) = Stage::open(args.demo.watch.plain, Run::default())?
    {
        let choices =
            DEMOS.iter().map(|entry| Choice { name: entry.name.into(), about: entry.about.into() });
        let mut rehearsal: Option<Rehearsal> = None;
        let mut preview = |choice| {
            rehearsal = rehearsal
                .take()
                .filter(|it| it.choice == choice)
                .or_else(|| Rehearsal::start(choice).ok());
            rehearsal.as_ref().map(|it| (it.log(), "the demo itself, at four times its speed"))
        };
        chosen = stage.pick(
            "choose a demo",
            choices.collect(),
            Theme::from_environment(args.demo.watch.ascii),
            &mut preview,
        )?;
        if chosen.is_none() {
            return Ok(stage.close());
        }
    }
    let entry = &DEMOS[chosen.unwrap_or(0)];
    if entry.name != "workspace" && (args.demo.path.is_some() || args.demo.deps) {
        return Err(Failure::Input(format!(
            "only the demo `workspace` takes a path or --deps, not `{}`",
            entry.name
        )));
    }
    Ok((entry.run)(args.demo))
}

/// A demo that runs unseen in a process of its own, so that the picker can show its recording.
struct Rehearsal {
    choice: usize,
    process: Child,
    folder: tempfile::TempDir,
}

impl Rehearsal {
    const LOG: &str = "preview.jsonl";

    fn start(choice: usize) -> io::Result<Self> {
        let folder = tempfile::Builder::new().prefix("fanview-").tempdir()?;
        let process = Command::new(std::env::current_exe()?)
            .args(["demo", DEMOS[choice].name, "--speed", "4", "--plain", "--record"])
            .arg(folder.path().join(Self::LOG))
            .env_remove(EVENTS_VARIABLE)
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        Ok(Self { choice, process, folder })
    }

    fn log(&self) -> PathBuf {
        self.folder.path().join(Self::LOG)
    }
}

impl Drop for Rehearsal {
    fn drop(&mut self) {
        self.process.kill().and_then(|()| self.process.wait()).ok();
    }
}
