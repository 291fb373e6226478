//! Logs, runs and commands for the other modules.

use std::fmt::Write as _;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use fanview::{Run, Snapshot};
use serde_json::{Value, json};
use tempfile::NamedTempFile;

pub const FANVIEW: &str = env!("CARGO_BIN_EXE_fanview");

pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/fixtures/{name}.jsonl"))
}

pub fn open(path: impl AsRef<Path>) -> Run {
    let (run, warnings) = Run::open(path).unwrap();
    assert_eq!(warnings, [""; 0]);
    run
}

pub fn file(bytes: impl AsRef<[u8]>) -> NamedTempFile {
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(bytes.as_ref()).unwrap();
    file
}

pub fn text_of(path: impl AsRef<Path>) -> String {
    path.as_ref().to_str().unwrap().into()
}

pub fn secs(seconds: f64) -> Duration {
    Duration::from_secs_f64(seconds)
}

/// A log that is written event by event.
#[derive(Clone)]
pub struct Log(pub String);

impl Log {
    pub fn new() -> Self {
        Self("{\"fanview\":1,\"name\":\"test\"}\n".into())
    }

    pub fn event(&mut self, t: f64, event: &str, branch: &str, mut fields: Value) -> &mut Self {
        (fields["t"], fields["event"]) = (t.into(), event.into());
        if !branch.is_empty() {
            fields["branch"] = branch.into();
        }
        writeln!(self.0, "{fields}").unwrap();
        self
    }

    pub fn start(&mut self, t: f64, branch: &str) -> &mut Self {
        self.event(t, "start", branch, json!({}))
    }

    pub fn finish(&mut self, t: f64, branch: &str) -> &mut Self {
        self.event(t, "finish", branch, json!({}))
    }

    pub fn span(&mut self, from: f64, to: f64, branch: &str) -> &mut Self {
        self.start(from, branch).finish(to, branch)
    }

    pub fn fail(&mut self, t: f64, branch: &str, error: &str) -> &mut Self {
        self.event(t, "finish", branch, json!({"status": "failed", "error": error}))
    }

    pub fn print(&mut self, t: f64, branch: &str, text: &str) -> &mut Self {
        self.event(t, "output", branch, json!({"text": text}))
    }

    pub fn file(&self) -> NamedTempFile {
        file(&self.0)
    }

    pub fn run(&self) -> Run {
        open(self.file())
    }
}

pub fn screen(run: &Run, keys: &str) -> String {
    Snapshot::new(run).size(80, 24).keys(keys).text()
}

/// The first line of a screen that holds `text`.
#[track_caller]
pub fn line_with<'a>(screen: &'a str, text: &str) -> &'a str {
    screen
        .lines()
        .find(|line| line.contains(text))
        .unwrap_or_else(|| panic!("no {text:?} in\n{screen}"))
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part:?} in\n{text}");
    }
}

pub struct Ran {
    pub code: Option<i32>,
    pub out: String,
    pub err: String,
}

pub fn run_command(command: &mut Command) -> Ran {
    let output = command.output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Ran { code: output.status.code(), out: text(output.stdout), err: text(output.stderr) }
}

pub fn fanview(args: &[&str]) -> Ran {
    run_command(Command::new(FANVIEW).args(args).stdin(Stdio::null()))
}

/// Runs a line of shell, in which `$FANVIEW` is the command.
pub fn shell(line: &str) -> Ran {
    run_command(Command::new("sh").args(["-c", line]).env("FANVIEW", FANVIEW).stdin(Stdio::null()))
}

pub fn report_json(path: impl AsRef<Path>) -> Value {
    serde_json::from_str(&fanview(&["report", "--json", &text_of(&path)]).out).unwrap()
}

/// A screen with its styles spelled out, such as `‹green bold›5.7x‹›`.
pub fn styled(screen: &vt100::Screen) -> String {
    const NAMES: [&str; 9] =
        ["black", "red", "green", "yellow", "blue", "magenta", "cyan", "white", "grey"];
    let name = |colour| match colour {
        vt100::Color::Default => None,
        vt100::Color::Idx(index @ ..9) => Some(NAMES[usize::from(index)].to_owned()),
        other => Some(format!("{other:?}")),
    };
    let mut text = String::new();
    for row in 0..screen.size().0 {
        let (mut line, mut current) = (String::new(), String::new());
        for cell in (0..screen.size().1).filter_map(|column| screen.cell(row, column)) {
            let flags = [(cell.bold(), "bold"), (cell.dim(), "dim"), (cell.inverse(), "reversed")];
            let flags = flags.into_iter().filter(|(on, _)| *on).map(|(_, flag)| flag.to_owned());
            let background = name(cell.bgcolor()).map(|colour| format!("on {colour}"));
            let style = name(cell.fgcolor())
                .into_iter()
                .chain(background)
                .chain(flags)
                .collect::<Vec<_>>()
                .join(" ");
            if style != current && (!cell.contents().trim().is_empty() || cell.inverse()) {
                write!(line, "‹{style}›").unwrap();
                current = style;
            }
            line += if cell.has_contents() || cell.is_wide_continuation() {
                cell.contents()
            } else {
                " "
            };
        }
        writeln!(text, "{}", line.trim_end()).unwrap();
    }
    text
}

/// What a terminal shows after `cat` of a snapshot.
pub fn emulate(snapshot: Snapshot<'_>, columns: u16, rows: u16) -> vt100::Screen {
    let mut terminal = vt100::Parser::new(rows, columns, 0);
    let ansi = snapshot.size(columns, rows).ansi();
    terminal.process(ansi.strip_suffix('\n').unwrap().replace('\n', "\r\n").as_bytes());
    terminal.screen().clone()
}

/// Runs the command on a file with this text, whose name comes last.
pub fn fanview_on(text: impl AsRef<[u8]>, args: &[&str]) -> Ran {
    let file = file(text);
    fanview(&[args, &[&text_of(&file)]].concat())
}
