//! Gives the fan-outs under one lane distinct names, such as `fetch` and `fetch 2`, until they join.

use std::collections::BTreeMap;

use compact_str::format_compact;

use crate::event::Text;

/// One entry for each name in use, however many fan-outs asked for it. A fan-out that never joins keeps its
/// name for good. Otherwise a reader of the events would take the next fan-out of that name for a
/// continuation of the first.
#[derive(Debug, Default)]
pub struct Names(BTreeMap<Text, Use>);

#[derive(Debug, Default)]
struct Use {
    bare_is_taken: bool,
    /// How many of `name 2`, `name 3` and so on have been handed out.
    numbered: u64,
    unjoined: u64,
}

impl Names {
    pub fn claim(&mut self, wanted: &Text) -> Text {
        let looks_handed_out = self.was_numbered(wanted);
        let mut usage = self.0.remove(wanted).unwrap_or_default();
        usage.unjoined += 1;
        let mut name = wanted.clone();
        if usage.bare_is_taken || looks_handed_out {
            while name == *wanted || self.0.contains_key(&name) {
                usage.numbered += 1;
                name = format_compact!("{wanted} {}", usage.numbered + 1);
            }
        } else {
            usage.bare_is_taken = true;
        }
        self.0.insert(wanted.clone(), usage);
        name
    }

    pub fn release(&mut self, wanted: &Text, claimed: &Text) {
        if let Some(usage) = self.0.get_mut(wanted) {
            usage.bare_is_taken &= wanted != claimed;
            usage.unjoined -= 1;
            if usage.unjoined == 0 {
                self.0.remove(wanted);
            }
        }
    }

    /// Whether `name` has already been handed out as a numbered name. For example, a caller may ask for
    /// `fetch 2` after a second `fetch` was given that name.
    fn was_numbered(&self, name: &str) -> bool {
        name.rsplit_once(' ').is_some_and(|(bare, number)| {
            let handed_out = self.0.get(bare).map_or(0, |usage| usage.numbered);
            number.parse().is_ok_and(|n| (2..2 + handed_out).contains(&n))
        })
    }
}
