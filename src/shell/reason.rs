//! The line of a failed job's output that says what went wrong.

use std::sync::LazyLock;

use regex::Regex;

const LONGEST: usize = 1024;
/// An error message more than this many lines from the end is ignored, since the job probably recovered.
const NEAR_THE_END: usize = 30;

/// The shapes of line that are looked for.
struct Shapes {
    colour: Regex,
    failed_test: Regex,
    panic: Regex,
    diagnostic: Regex,
    complaint: Regex,
    noise: Regex,
}

static SHAPES: LazyLock<Shapes> = LazyLock::new(|| {
    let shape = |pattern| Regex::new(pattern).expect("the pattern is valid");
    Shapes {
        colour: shape(r"\x1b\[[0-9;?]*[A-Za-z]"),
        // A failed test, as pytest, Go and unittest report it.
        failed_test: shape(r"^(FAILED|ERROR) \S+(::|\.py)|^--- FAIL: |^(FAIL|ERROR): test"),
        panic: shape(r"^thread '.*panicked at "),
        // An error from a compiler or a linker.
        diagnostic: shape(
            r"^\S+(:\d+(:\d+)?|\(\d+,\d+\)):? (- )?(fatal )?error\b|^error(\[E\d+\])?: |undefined reference to",
        ),
        complaint: shape(
            r"(?i)error\b|exception\b|\b(fatal|panic|fail(ed|ure)?|cannot|can't|could ?n[o']t|unable|denied|refused|invalid|not found|is not an?|does not|unknown|unrecognized|no such|timed out)\b|^curl: \(",
        ),
        // Lines that are not the cause: warnings, advice, indented detail, counts of errors, make's
        // repetition of a failure, and lines with no letters, such as progress bars.
        noise: shape(
            r"(?i)warning\b|\bwarn\b|deprecat|\b(note|hint|help|usage):|\btry '|^\(use |^for more information|^\s|^node\.js v|^g?make(\[\d+\])?: \*\*\* \[|\b0 failed|\b\d+ (compile )?errors?\b|^[^a-z]*$",
        ),
    }
});

/// Picks the line that best explains a failure, given the job's stdout and stderr. Stdout holds mostly
/// results, so a line is picked from it only if it is plainly about a failure.
pub(super) fn reason(printed: &[String; 2]) -> Option<String> {
    let plain = printed.each_ref().map(|text| SHAPES.colour.replace_all(text, ""));
    let [out, err] = plain.each_ref().map(|text| {
        let lines = text.split(['\n', '\r']).map(str::trim_end);
        lines.filter(|line| !line.is_empty()).collect::<Vec<_>>()
    });
    let in_either = |pick: fn(&[&str]) -> Option<String>| pick(&err).or_else(|| pick(&out));
    let mut line = in_either(failed_test)
        .or_else(|| in_either(panic))
        .or_else(|| exception(&err))
        .or_else(|| in_either(diagnostic))
        .or_else(|| complaint(&err))
        .or_else(|| err.iter().rfind(|line| !SHAPES.noise.is_match(line)).map(|&line| line.into()))
        .or_else(|| exception(&out))
        .or_else(|| complaint(&out))
        .or_else(|| err.last().filter(|line| is_bare_code(line)).map(|&line| line.into()))?;
    line.truncate(line.floor_char_boundary(LONGEST));
    Some(line.trim().into())
}

/// The first failed test. pytest cuts its summary line to the terminal's width, so a cut message is
/// replaced by the whole one, from the line that starts with `E`.
fn failed_test(lines: &[&str]) -> Option<String> {
    let summary = lines.iter().find(|line| SHAPES.failed_test.is_match(line))?;
    let is_whole = summary.contains(" - ") && !summary.ends_with("...");
    let message = lines.iter().find_map(|line| line.strip_prefix("E   ")).filter(|_| !is_whole);
    let test = summary.split(" - ").next().unwrap_or(summary);
    Some(message.map_or((*summary).into(), |message| format!("{test} - {}", message.trim())))
}

/// The first Rust panic. Its message is on the line after its location, so the two lines are joined.
fn panic(lines: &[&str]) -> Option<String> {
    let at = lines.iter().position(|line| SHAPES.panic.is_match(line))?;
    let place = lines[at].split_once("panicked at ")?.1;
    Some(format!("panicked at {place} {}", lines.get(at + 1).unwrap_or(&"")))
}

/// The line that ends Python's last traceback, if the output ends soon after it.
fn exception(lines: &[&str]) -> Option<String> {
    let start = lines.iter().rposition(|line| line.starts_with("Traceback (most recent call"))?;
    let at = start + 1 + lines[start + 1..].iter().position(|line| !line.starts_with(' '))?;
    let rest = &lines[at + 1..];
    (rest.len() < NEAR_THE_END && complaint(rest).is_none()).then(|| lines[at].into())
}

/// The first compiler error, since later errors often only follow from it.
fn diagnostic(lines: &[&str]) -> Option<String> {
    let is_error = |line: &str| SHAPES.diagnostic.is_match(line);
    let at = lines.iter().position(|line| is_error(line))?;
    let place = lines.get(at + 1).and_then(|line| line.trim_start().strip_prefix("--> "));
    Some(place.map_or(lines[at].into(), |place| format!("{place}: {}", lines[at])))
}

/// The last line that reads like an error. If the line just before it does too, that earlier line is
/// picked, since it usually gives the cause and the later line only the consequence.
fn complaint(lines: &[&str]) -> Option<String> {
    let is_complaint =
        |line: &&&str| SHAPES.complaint.is_match(line) && !SHAPES.noise.is_match(line);
    let latest_first = lines.iter().rev().take(NEAR_THE_END);
    let in_a_row = latest_first.skip_while(|line| !is_complaint(line)).take_while(is_complaint);
    in_a_row.take(2).last().map(|&line| line.into())
}

/// Whether the line is a bare code such as `429`, or a message in a language without Latin letters.
fn is_bare_code(line: &str) -> bool {
    !line.contains(|c: char| c.is_ascii_alphabetic() || c == '%')
        && line.contains(char::is_alphanumeric)
}
