use std::path::PathBuf;

use crate::ui::Theme;

/// How a run is shown and recorded. With the `cli` feature, a clap program can take these as
/// flags of its own with `#[command(flatten)]`.
#[derive(Debug, Clone, Default)]
#[cfg_attr(feature = "cli", derive(clap::Args), command(about = None, long_about = None))]
#[non_exhaustive]
#[allow(clippy::struct_excessive_bools, reason = "each is a flag")]
pub struct WatchOptions {
    /// Write the run's event log to this new file
    #[cfg_attr(feature = "cli", arg(long, value_name = "FILE"))]
    pub record: Option<PathBuf>,
    /// Print one line per event instead of drawing the dashboard
    #[cfg_attr(feature = "cli", arg(long))]
    pub plain: bool,
    /// Draw under the prompt instead of taking the whole screen
    #[cfg_attr(feature = "cli", arg(long, conflicts_with = "plain"))]
    pub inline: bool,
    /// Draw with ASCII characters only
    #[cfg_attr(feature = "cli", arg(long))]
    pub ascii: bool,
    /// Keep the dashboard open at the end even if no key was pressed
    #[cfg_attr(feature = "cli", arg(skip))]
    pub keep_open: bool,
}

impl WatchOptions {
    /// Writes the event log to this new file.
    #[must_use]
    pub fn record(self, path: impl Into<PathBuf>) -> Self {
        Self { record: Some(path.into()), ..self }
    }

    pub(super) fn add(&mut self, more: Self) {
        let Self { record, plain, inline, ascii, keep_open } = more;
        self.record = record.or(self.record.take());
        self.plain |= plain;
        self.inline |= inline;
        self.ascii |= ascii;
        self.keep_open |= keep_open;
    }
}

impl Theme {
    /// Honours `NO_COLOR`, and a locale that names an encoding other than UTF-8.
    pub(crate) fn from_environment(ascii: bool) -> Self {
        let set = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
        let locale = ["LC_ALL", "LC_CTYPE", "LANG"].into_iter().find_map(set).unwrap_or_default();
        let other_encoding = locale
            .split_once('.')
            .is_some_and(|(_, encoding)| !encoding.to_ascii_lowercase().starts_with("utf"));
        Self { colour: set("NO_COLOR").is_none(), ascii: ascii || other_encoding }
    }
}
