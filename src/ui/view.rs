//! How the user is looking at a run: everything that keys change.

use rustc_hash::FxHashMap;

use super::answers::Memos;
use super::arrangement::Sort;
use super::axis::Zoom;
use super::playhead::Playhead;
use crate::event::Id;
use crate::model::{GroupId, LaneId};
use crate::report::amount;

#[derive(Default)]
pub(crate) struct View {
    pub playhead: Playhead,
    /// A message that takes the footer's place until the next key.
    pub notice: Option<String>,
    pub(super) page: Option<Page>,
    pub(super) selected: Option<Row>,
    /// The first row on screen while there is a selection.
    pub(super) top: Option<Row>,
    /// The groups that the user has folded (`true`) or unfolded.
    pub(super) folded: FxHashMap<GroupId, bool>,
    /// The lanes of a trace whose children the user has hidden (`true`) or shown.
    pub(super) collapsed: FxHashMap<LaneId, bool>,
    pub(super) filter: String,
    pub(super) sort: Sort,
    /// The mode that the user chose. With `None`, the overview shows if the lanes do not fit and there is
    /// no selection, filter or sort. Otherwise the lanes show.
    pub(super) mode: Option<Mode>,
    /// The selected row of the overview.
    pub(super) band: Option<usize>,
    pub(super) zoom: Option<Zoom>,
    /// What is searched for in branches' histories, in lower case.
    pub(super) search: String,
    /// Whether keys go to the filter or, on a page, to the search.
    pub(super) typing: bool,
    pub(super) memos: Memos,
    pub(super) bookmarks: Bookmarks,
}

/// What the rows stand for.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Mode {
    /// Bands of neighbouring branches, so that all of them fit.
    Overview,
    Lanes,
    /// The concurrency slots, each with the branches that it held.
    Slots,
}

impl Mode {
    /// The mode that the `v` key switches to. The overview is skipped if the lanes all fit on screen.
    pub fn next(self, lanes_fit: bool) -> Self {
        match self {
            Self::Lanes => Self::Slots,
            Self::Slots if !lanes_fit => Self::Overview,
            Self::Overview | Self::Slots => Self::Lanes,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Overview => "overview",
            Self::Lanes => "lanes",
            Self::Slots => "slots",
        }
    }

    /// The title of the column after the bars.
    pub fn figure(self) -> &'static str {
        match self {
            Self::Overview => "longest",
            Self::Lanes => "time",
            Self::Slots => "runs",
        }
    }

    /// The columns that a row needs beside a label, for a slot's number or a band's size.
    pub fn label_margin(self, lanes: usize) -> usize {
        match self {
            Self::Overview => amount((lanes / 4) as f64).len() + 2,
            Self::Lanes => 0,
            Self::Slots => 4,
        }
    }
}

/// Text that takes the lanes' place.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Page {
    pub topic: Topic,
    /// The first line on screen. With `None`, the page follows the end as it grows.
    pub scroll: Option<usize>,
    /// The entry that the search has come to, or the selected finding.
    pub hit: Option<usize>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Topic {
    /// A lane's history or, with none, what the program printed.
    History(Option<LaneId>),
    Why,
    Help,
}

impl From<Topic> for Page {
    fn from(topic: Topic) -> Self {
        let scroll = (!matches!(topic, Topic::History(_))).then_some(0);
        Self { topic, scroll, hit: None }
    }
}

impl View {
    /// The lane whose page is open.
    pub fn open_lane(&self) -> Option<LaneId> {
        if let Topic::History(lane) = self.page?.topic { lane } else { None }
    }

    /// Whether a filter or a sort is on.
    pub(super) fn is_arranged(&self) -> bool {
        !self.filter.is_empty() || self.sort != Sort::Created
    }

    pub fn playing(playhead: Playhead) -> Self {
        Self { playhead, ..Self::default() }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Row {
    Heading(GroupId),
    Lane(LaneId),
    Slot(GroupId, usize),
    Join(GroupId),
}

/// The event ids of the lanes that the view refers to, which survive a renumbering of the run. A group is
/// remembered by the id of its first lane.
#[derive(Default)]
pub(super) struct Bookmarks {
    pub revision: u64,
    pub lanes: FxHashMap<LaneId, Id>,
    pub groups: FxHashMap<GroupId, Id>,
}
