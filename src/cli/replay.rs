//! `fanview replay`

use std::io::{IsTerminal, Write};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use super::earlier::baseline_path;
use super::failure::{Failure, Outcome, print};
use super::input::{self, parse_time, stdout_width, warn};
use super::stage::{Loading, Stage};
use super::{recent, recordings};
use crate::event::{Event, Time};
use crate::live::{Dashboard, Live};
use crate::load::Loader;
use crate::log::{Follow, ReadError, Source};
use crate::model::{Baseline, Run};
use crate::report::{Narrator, comparison, has_plain_line, summary, to_text, verdict};
use crate::trace::Selection;
use crate::ui::{Feed, Playhead, Theme};

/// A log that opens within this time shows no progress bar.
const PATIENCE: Duration = Duration::from_millis(150);

pub(super) const EXAMPLES: &str = "\
Examples:
  fanview replay run.jsonl --speed 4
  fanview replay run.jsonl --at 20s --baseline yesterday.jsonl
  fanview replay trace.json --only 'GET *'
  my-program | fanview replay -";

#[derive(clap::Args)]
pub(super) struct Args {
    /// An event log, a trace or a build's log, or - to watch standard input [default: choose from the recent runs]
    file: Option<PathBuf>,
    /// Play this many times as fast
    #[arg(long, value_name = "N", value_parser = super::demo::parse_speed)]
    speed: Option<f64>,
    /// Open paused at this moment, such as 20s or 250ms
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    at: Option<Duration>,
    /// Watch the file while it is being written
    #[arg(long, conflicts_with_all = ["speed", "at"])]
    follow: bool,
    /// An earlier run to draw behind this one, or `previous` for the same command's last
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    /// Print one line per event instead of drawing the dashboard
    #[arg(long)]
    plain: bool,
    /// Draw with ASCII characters only
    #[arg(long)]
    ascii: bool,
    #[command(flatten)]
    selection: Selection,
}

pub(super) fn run(args: &Args) -> Outcome {
    let theme = Theme::from_environment(args.ascii);
    let path = &match args
        .file
        .clone()
        .map_or_else(|| recent::choose(args.plain, theme), |file| Ok(ControlFlow::Continue(file)))?
    {
        ControlFlow::Continue(path) => path,
        ControlFlow::Break(code) => return Ok(code),
    };
    if path == Path::new("-") && std::io::stdin().is_terminal() {
        return Err(Failure::Input(
            "standard input is a terminal. Pipe a log in, or name a file".into(),
        ));
    }
    let baseline = args
        .baseline
        .as_ref()
        .map(|named| input::open(&baseline_path(named, path)?, &args.selection));
    let baseline = baseline.transpose()?.map(Baseline::new);
    let plays = args.speed.is_some() || args.at.is_some();
    let open = |follow| {
        let source = Source::following(path, if args.follow { Follow::Always } else { follow })?;
        // Playing needs the whole log, so a stream is shown as it comes only if no option asks to play.
        let (size, read) = (source.size, source.position.clone());
        let (name, until_end) = (source.name.clone(), args.follow || source.is_live);
        let loader = Loader::new(source, args.selection.clone());
        let reading = Reading { loader, streams: size.is_none() && !plays, until_end };
        Ok::<_, ReadError>((reading, name, size, read))
    };
    let (mut reading, name, size, read) =
        open(if plays { Follow::Never } else { Follow::WhileRecorded })?;
    let streams = reading.streams;
    let Some(mut stage) = Stage::open(args.plain, reading.loader.empty_run())? else {
        // A script expects the lines so far at once, unless it asked to follow.
        if reading.until_end && !args.follow {
            (reading, ..) = open(Follow::Never)?;
        }
        return reading.print(args.at, baseline);
    };
    let is_recorded = reading.until_end && streams && recordings::is_in_use(path);

    let live = stage.live.clone();
    let loaded = reading.spawn(live.clone());
    let mut result = None;
    if !streams {
        result = loaded.recv_timeout(PATIENCE).ok();
        if result.is_none() {
            stage.show(&mut Loading {
                name: &name,
                live: &live,
                read: &read,
                size: size.unwrap_or(u64::MAX),
                theme,
            })?;
            result = loaded.try_recv().ok();
        }
    }
    if !live.is_closed() && !matches!(result, Some(Err(_))) {
        let mut dashboard = Dashboard::new(&live, theme);
        dashboard.baseline = baseline;
        baseline.inspect(|baseline| live.update(|state| state.run.learn_from(baseline.run)));
        dashboard.view.notice = result.iter().flatten().flatten().next().cloned();
        if !streams {
            let run = &live.read().run;
            // A trace opens at its end, where the fan-out that matters most is in view.
            let first = if run.is_inferred() && args.speed.is_none() {
                Duration::MAX
            } else {
                Duration::ZERO
            };
            let at = Some(run.moment(args.at.unwrap_or(first))).filter(|&at| at < run.end());
            dashboard.view.playhead = Playhead {
                at,
                playing: args.at.is_none() || at.is_none(),
                speed: args.speed.unwrap_or(1.0),
            };
        }
        stage.show(&mut dashboard)?;
    }
    let code = stage.close();
    warn(&result.or_else(|| loaded.try_recv().ok()).transpose()?.unwrap_or_default());
    let feed = live.read().feed();
    if let (Feed::Live(now), true) = (feed, is_recorded) {
        live.update(|state| state.run.keep_running_until(now));
    }
    let state = live.read();
    let run = &state.run;
    if run.events() > 0 {
        std::io::stderr().write_all(to_text(&summary(run, run.end()), usize::MAX).as_bytes()).ok();
    }
    // Freeing a million lanes would only delay the exit.
    std::mem::forget(live.clone());
    Ok(code)
}

struct Reading {
    loader: Loader,
    /// Whether to show lines as they come.
    streams: bool,
    until_end: bool,
}

/// Whether to keep reading. With `until_end`, reading stops at the run's `End` event, since a file that is
/// being followed never reaches its own end.
fn go_on(loader: &mut Loader, run: &mut Run, until_end: bool) -> ControlFlow<()> {
    let ended = until_end && loader.builder.own(run).outcome(Time::MAX).is_some();
    if ended { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
}

impl Reading {
    /// Loads the run on a new thread. The receiver gets the warnings or the error when loading ends.
    fn spawn(self, live: Arc<Live>) -> mpsc::Receiver<Result<Vec<String>, ReadError>> {
        let (done, loaded) = mpsc::channel();
        std::thread::spawn(move || {
            let result = self.feed(&live);
            let failed = result.is_err();
            done.send(result).ok();
            live.update(|state| state.complete = true);
            if failed {
                live.close();
            }
        });
        loaded
    }

    fn feed(mut self, live: &Live) -> Result<Vec<String>, ReadError> {
        if !self.streams {
            let (run, warnings) = self.loader.load(None)?;
            live.update(|state| (state.run, state.complete) = (run, true));
            return Ok(warnings);
        }
        self.loader.each_piece(|loader, piece| {
            live.update(|state| {
                let folded = loader.fold(piece, &mut state.run, None);
                state.run.settle();
                state.set_clock(loader.now().unwrap_or(Time::MIN).max(state.run.end()));
                folded
            })?;
            live.refresh(&mut loader.builder, false);
            Ok(live.update(|state| go_on(loader, &mut state.run, self.until_end)))
        })?;
        live.update(|state| self.loader.finish(&mut state.run, None))
    }

    /// Prints the run as plain lines. They are this command's result, so they go to stdout and not to
    /// stderr.
    fn print(mut self, until: Option<Duration>, baseline: Option<Baseline<'_>>) -> Outcome {
        let (mut run, mut events) = (self.loader.empty_run(), Vec::<Event>::new());
        let mut narrator = Narrator::default();
        self.loader.each_piece(|loader, piece| {
            let from = events.len();
            loader.fold(piece, &mut run, Some(&mut events))?;
            events.extract_if(from.., |event| !has_plain_line(event)).for_each(drop);
            if self.streams {
                let own = loader.builder.own(&mut run);
                own.settle();
                print(&narrator.lines(own, &std::mem::take(&mut events)))?;
            }
            Ok::<_, Failure>(go_on(loader, &mut run, self.until_end))
        })?;
        let warnings = self.loader.finish(&mut run, Some(&mut events))?;
        baseline.inspect(|baseline| run.learn_from(baseline.run));
        let at = run.moment(until.unwrap_or(Duration::MAX));
        events.retain(|event| event.t <= at);
        events.sort_by_key(|event| event.t);
        for events in events.chunks(1024) {
            print(&narrator.lines(&run, events))?;
        }
        warn(&warnings);
        let mut blocks = summary(&run, at);
        if let Some(baseline) = baseline {
            blocks.splice(
                2..2,
                [verdict(&run, at, baseline)].into_iter().chain(comparison(&run, at, baseline)),
            );
        }
        print(&to_text(&blocks, stdout_width()))?;
        Ok(ExitCode::SUCCESS)
    }
}
