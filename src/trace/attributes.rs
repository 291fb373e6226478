//! What a span's attributes mean, in any format.
//!
//! Labels end up in pictures and pull requests, and recordings get shared. So only a path, a URL or
//! an id is kept as it is. Whatever else tells one call from another is kept as a hash.

use std::hash::BuildHasher;

use compact_str::format_compact;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::Verdict;
use crate::event::{Span, Text};

pub(super) const TOKENS: [&str; 2] = ["input tokens", "output tokens"];
/// How many attributes a span keeps separately. Any further ones are combined into one hash.
const MOST_KEPT: usize = 24;
const LONGEST_SHOWN: usize = 200;
const MOST_KEYS_REMEMBERED: usize = 4096;

/// A key with one of these words is ignored, because its value differs between attempts at the same call and
/// would keep them from being matched as retries.
const VOLATILE: &str = "attempt attempts retry retries resend status error exception result outcome response output completion \
    finish usage count cost duration elapsed latency time timestamp thread pid tid peer port socket span traceparent otel \
    sampler internal code guid uuid";
/// A key with one of these words may have a private value, which is not shown.
const PRIVATE: &str = "prompt prompts input message messages content text body statement query header headers args arguments \
    command instructions email session user";
/// A key that ends in one of these words says what a call was for, so its value may be shown in a label.
const NAMING: &str = "url full uri target path route file filename filepath detail id index item name table shard page";

#[derive(Clone)]
pub(crate) enum Role {
    Ignored,
    Label,
    Counter(Text),
    /// The attribute says how the span ended.
    Outcome,
    Shown,
    /// Only a hash of the value is kept, under this key.
    Hashed(Text),
}

/// Remembers the role of each key, since a trace has few keys and many spans.
#[derive(Default)]
pub(crate) struct Attributes(FxHashMap<Box<[u8]>, Role>);

impl Attributes {
    pub fn role(&mut self, key: &[u8]) -> &Role {
        if !self.0.contains_key(key) {
            if self.0.len() >= MOST_KEYS_REMEMBERED {
                self.0.clear();
            }
            self.0.insert(key.into(), role_of(&String::from_utf8_lossy(key)));
        }
        &self.0[key]
    }

    /// Adds an attribute to what is known of a span. Its `value` is decoded only if its text is needed.
    pub fn note(
        &mut self,
        span: &mut Span,
        verdict: &mut Verdict,
        key: &[u8],
        value: &[u8],
        decode: fn(&[u8]) -> Text,
    ) {
        match self.role(key) {
            Role::Ignored => {}
            Role::Label => verdict.label = decode(value),
            Role::Outcome => verdict.note(key, decode(value)),
            // The amount replaces any earlier one, so a count given under two naming conventions is not
            // doubled.
            Role::Counter(name) => {
                let amount = decode(value).parse().ok().filter(|amount: &f64| amount.is_finite());
                span.counters.extend(amount.map(|amount| (name.clone(), amount)));
            }
            Role::Shown if span.attributes.len() < MOST_KEPT => {
                let (key, text) =
                    (Text::from(str::from_utf8(key).unwrap_or_default()), decode(value));
                let shown = fit_to_show(&text);
                if shown != text {
                    span.attributes.insert(key.clone() + "#", hash(value));
                }
                span.attributes.extend((!shown.is_empty()).then_some((key, shown)));
            }
            Role::Hashed(key) if span.attributes.len() < MOST_KEPT => {
                drop(span.attributes.insert(key.clone(), hash(value)))
            }
            Role::Shown | Role::Hashed(_) => {
                let others = span.attributes.entry("#".into()).or_default();
                *others = hash(&[others.as_bytes(), value].concat());
            }
        }
    }
}

pub(crate) fn hash(value: &[u8]) -> Text {
    format_compact!("{:x}", FxBuildHasher.hash_one(value) as u32)
}

fn role_of(key: &str) -> Role {
    let mut spaced = String::new();
    for (before, c) in std::iter::once(' ').chain(key.chars()).zip(key.chars()) {
        spaced.extend((before.is_lowercase() && c.is_uppercase()).then_some('.'));
        spaced.push(c.to_ascii_lowercase());
    }
    let words: Vec<_> = spaced.split(['.', '_', '-']).collect();
    let last = words.last().copied().unwrap_or_default();
    let is_in = |list: &str, word: &str| list.split_whitespace().any(|known| known == word);
    let has_any = |list: &str| words.iter().any(|word| is_in(list, word));
    let hashed =
        || Role::Hashed(format_compact!("{}#", &key[..key.floor_char_boundary(LONGEST_SHOWN)]));
    match key {
        "label" | "otel.name" => Role::Label,
        _ if let Some(name) = counter(key) => Role::Counter(name.into()),
        _ if Verdict::wants(key) => Role::Outcome,
        // A name that ends in `key` often means a stored object, so it is hashed to tell calls apart. A hash
        // does not reveal a long API key, but a password could be guessed from it, so other secrets are
        // dropped.
        _ if is_secret(key) => {
            if last == "key" {
                hashed()
            } else {
                Role::Ignored
            }
        }
        _ if has_any(VOLATILE) || words.ends_with(&["request", "id"]) || key.contains(' ') => {
            Role::Ignored
        }
        _ if key.len() > LONGEST_SHOWN => hashed(),
        _ if words.ends_with(&["prompt", "id"]) || is_in(NAMING, last) && !has_any(PRIVATE) => {
            Role::Shown
        }
        _ => hashed(),
    }
}

/// The value without what may be secret: a URL's password and query, and any part that looks like a token.
pub(crate) fn fit_to_show(value: &str) -> Text {
    if value.len() > LONGEST_SHOWN || value.contains(char::is_control) {
        return Text::default();
    }
    let value =
        &value[..memchr::memchr3(b'?', b'#', b';', value.as_bytes()).unwrap_or(value.len())];
    let is_token = |part: &str| {
        let kinds = [u8::is_ascii_digit, u8::is_ascii_uppercase, u8::is_ascii_lowercase];
        // A JSON Web Token has dots, as a file's name does, but always begins with these letters.
        part.len() >= 20
            && (!part.contains('.') || part.starts_with("eyJ"))
            && kinds.iter().all(|is| part.as_bytes().iter().any(is))
    };
    if !value.contains('@') && !value.split('/').any(is_token) {
        return value.into();
    }
    let mut shown = Text::default();
    for (position, part) in value.split('/').enumerate() {
        let is_host =
            if value.contains("://") { position == 2 } else { position == 0 && part.contains(':') };
        let part = if is_host { part.rsplit('@').next().unwrap_or_default() } else { part };
        shown.push_str(if position == 0 { "" } else { "/" });
        shown.push_str(if is_token(part) { "…" } else { part });
    }
    shown
}

/// The counter that an attribute adds to. Cached and reasoning tokens have none, since the input and output
/// counts already include them.
pub(super) fn counter(key: &str) -> Option<&str> {
    match key {
        "gen_ai.usage.input_tokens"
        | "gen_ai.usage.prompt_tokens"
        | "llm.token_count.prompt"
        | "ai.usage.promptTokens"
        | "ai.usage.inputTokens" => Some(TOKENS[0]),
        "gen_ai.usage.output_tokens"
        | "gen_ai.usage.completion_tokens"
        | "llm.token_count.completion"
        | "ai.usage.completionTokens"
        | "ai.usage.outputTokens" => Some(TOKENS[1]),
        _ => key.strip_prefix("monotonic_").unwrap_or(key).strip_prefix("counter."),
    }
}

pub(super) fn is_secret(field: &str) -> bool {
    const ENDINGS: [&str; 10] = [
        "key",
        "token",
        "secret",
        "password",
        "passwd",
        "auth",
        "authorization",
        "credential",
        "cookie",
        "jwt",
    ];
    let is_named = |word: &[u8]| {
        let word = word.strip_suffix(b"s").unwrap_or(word);
        ENDINGS.iter().any(|ending| {
            word[word.len().saturating_sub(ending.len())..].eq_ignore_ascii_case(ending.as_bytes())
        })
    };
    field.as_bytes().split(|byte| b"_.-".contains(byte)).any(is_named)
}
