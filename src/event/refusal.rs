//! Reads an error message to tell whether a server refused the call, and how long the server asks to wait.

use std::time::Duration;

const STATUSES: [&str; 3] = ["429", "503", "529"];
/// Words that may come before an HTTP status, and below, words that may follow one. Next to other words, a
/// number such as 429 is more likely a count, a line number or an id.
const BEFORE_STATUS: [&str; 11] = [
    "http",
    "https",
    "status",
    "code",
    "error",
    "status_code",
    "statuscode",
    "returned",
    "got",
    "response",
    "with",
];
const AFTER_STATUS: [&str; 11] = [
    "too", "service", "server", "client", "error", "from", "for", "slow", "rate", "retry",
    "resource",
];
/// Phrases that mark a refusal. The message is first put in lower case, with `_` and `-` turned into
/// spaces.
const PHRASES: [&str; 14] = [
    "resourceexhausted",
    "serviceunavailable",
    "too many requests",
    "toomanyrequests",
    "rate limit",
    "ratelimit",
    "throttled",
    "throttling",
    "service unavailable",
    "resource exhausted",
    "overloaded error",
    "is overloaded",
    "server overloaded",
    "currently overloaded",
];

const ASKING: [&str; 4] = ["retry after", "retryafter", "try again in", "retry in"];

/// Whether an error says that a server turned the attempt away.
pub(crate) fn is_refusal(error: &str) -> bool {
    let error = error[..error.floor_char_boundary(600)].to_ascii_lowercase();
    let is_punctuation = |c: char| !c.is_alphanumeric();
    // Names of files and tests are ignored, since one like `test_rate_limit` does not mean a refusal.
    let is_name = |word: &str| {
        word.contains("test") || word.trim_end_matches(is_punctuation).contains(['/', '.'])
    };
    let words: Vec<_> = error
        .split(|c: char| c.is_whitespace() || "\"'=,{}[]()<>".contains(c))
        .filter(|it| !it.is_empty())
        .collect();
    let bare = |index: usize| words.get(index).map(|word| word.trim_matches(is_punctuation));
    let is_status = |index: usize| {
        let before = index.checked_sub(1).map(|index| words[index]);
        let opens = before.is_none_or(|word| {
            word.ends_with(':') || word.starts_with("http/") || BEFORE_STATUS.contains(&word)
        });
        let closes = words[index].ends_with(is_punctuation)
            || words[index].starts_with(':')
            || bare(index + 1).is_none_or(|word| word.is_empty() || AFTER_STATUS.contains(&word));
        let is_named = before.is_some_and(|word| {
            BEFORE_STATUS[..7].contains(&word.trim_end_matches(':')) && word != "error:"
        });
        bare(index).is_some_and(|word| STATUSES.contains(&word)) && (opens && closes || is_named)
    };
    let prose: Vec<_> = words
        .iter()
        .map(|word| {
            // Python names an exception with its module, as in `openai.RateLimitError`.
            let class =
                word.trim_end_matches(is_punctuation).rsplit('.').next().unwrap_or_default();
            let is_exception = ["error", "exhausted", "requests", "unavailable"]
                .iter()
                .any(|it| class.ends_with(it));
            match is_name(word) {
                false => word,
                true if is_exception && !word.contains("test") && !word.contains('/') => class,
                true => "",
            }
        })
        .collect();
    let prose = prose.join(" ").replace(['_', '-'], " ");
    (0..words.len()).any(is_status)
        || PHRASES.iter().any(|phrase| prose.contains(phrase))
        || words.last().is_some_and(|word| word.trim_matches(is_punctuation) == "overloaded")
}

/// The wait in words such as `Retry-After: 2` or `try again in 1m30s`. A bare number is seconds.
pub(crate) fn asked_delay(error: &str) -> Option<Duration> {
    let error = error.to_ascii_lowercase().replace(['_', '-'], " ");
    let mut after_asking = ASKING.iter().flat_map(|phrase| error.split(phrase).skip(1));
    after_asking.find_map(|text| length_of(text.trim_start_matches([' ', ':', '=', '"', '\''])))
}

/// Parses the duration at the start of `text`. Returns `None` if `text` starts with a date.
fn length_of(text: &str) -> Option<Duration> {
    let digits = text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len());
    let (number, rest) = text.split_at(digits);
    let (number, rest) =
        (number.trim_end_matches('.').parse::<f64>().ok()?, rest.trim_start_matches(' '));
    let (unit, rest) =
        rest.split_at(rest.find(|c: char| !c.is_ascii_alphabetic()).unwrap_or(rest.len()));
    let seconds = match unit {
        "ms" | "milliseconds" => number / 1000.0,
        "m" | "min" | "minute" | "minutes" => number * 60.0,
        "h" | "hour" | "hours" => number * 3600.0,
        "" if rest.starts_with(|c: char| c.is_ascii_digit() || c == ':') => return None,
        _ => return Duration::try_from_secs_f64(number).ok(),
    };
    Duration::try_from_secs_f64(seconds).ok()?.checked_add(length_of(rest).unwrap_or_default())
}
