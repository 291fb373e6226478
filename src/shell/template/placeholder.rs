//! What a placeholder stands for.

use std::borrow::Cow;

use crate::shell::Item;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Placeholder {
    /// Every value of the item, each a word.
    All(Form),
    /// One value, counted from 1, or from the end if negative.
    Column(isize, Form),
    Number,
    Slot,
}

/// Which part of a value is wanted, when the value is read as a path.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Form {
    Whole,
    WithoutExtension,
    FileName,
    Folder,
    Stem,
}

/// What one job fills the placeholders with.
pub(super) struct Filling<'a> {
    pub values: Vec<&'a [u8]>,
    pub item: &'a Item,
    pub slot: usize,
}

impl Placeholder {
    /// The positions of the values that this placeholder stands for, in an item with this many `values`.
    /// The range is empty for a column that the item lacks.
    pub fn positions(self, values: usize) -> std::ops::Range<usize> {
        let position = match self {
            Self::All(_) => return 0..values,
            Self::Column(column @ 1.., _) => Some(column as usize - 1),
            Self::Column(column, _) => values.checked_add_signed(column),
            Self::Number | Self::Slot => None,
        };
        position.filter(|&position| position < values).map_or(0..0, |at| at..at + 1)
    }

    pub fn words<'a>(self, filling: &Filling<'a>) -> Vec<Cow<'a, [u8]>> {
        match self {
            Self::All(form) | Self::Column(_, form) => {
                let values = &filling.values[self.positions(filling.values.len())];
                values.iter().map(|value| form.of(value).into()).collect()
            }
            Self::Number => vec![filling.item.number.to_string().into_bytes().into()],
            Self::Slot => vec![filling.slot.to_string().into_bytes().into()],
        }
    }
}

impl Form {
    fn of(self, whole: &[u8]) -> &[u8] {
        // As for `basename` and `dirname`, slashes at the end do not count.
        let path = &whole[..whole
            .iter()
            .rposition(|&byte| byte != b'/')
            .map_or(whole.len().min(1), |last| last + 1)];
        let name_at = path.iter().rposition(|&byte| byte == b'/').map_or(0, |slash| slash + 1);
        // A folder such as `conf.d/` has no extension, and the dot of a hidden file starts none.
        let dot = path[name_at..]
            .iter()
            .rposition(|&byte| byte == b'.')
            .filter(|&dot| dot > 0 && &path[name_at..] != b".." && path == whole)
            .map(|dot| name_at + dot);
        match self {
            Self::Whole => whole,
            Self::WithoutExtension => &whole[..dot.unwrap_or(whole.len())],
            Self::FileName => &path[name_at..],
            Self::Stem => &path[name_at..dot.unwrap_or(path.len())],
            Self::Folder if name_at == 0 => b".",
            Self::Folder => &path[..(name_at - 1).max(1)],
        }
    }
}
