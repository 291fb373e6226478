//! What a change to some fan-outs does to those around them, and so to the run.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use rustc_hash::FxHashMap;

use super::{Change, Workload};
use crate::event::Time;
use crate::model::measure::Measuring;
use crate::model::{GroupId, LaneId};

impl Measuring<'_> {
    /// The run's wall time if each of these groups were shorter by the time given with it.
    pub(in crate::model) fn wall_with(&self, savings: &[(GroupId, Time)]) -> Time {
        let run = self.run;
        let mut saved: FxHashMap<_, _> =
            savings.iter().copied().filter(|it| it.1 != Time::ZERO).collect();
        // Groups are numbered from the outside in, so taking the last one first handles inner groups before
        // outer.
        let mut affected = BTreeMap::<GroupId, Vec<LaneId>>::new();
        let note_parent = |affected: &mut BTreeMap<_, Vec<_>>, id| {
            if let Some(parent) = run.group(id).parent {
                affected.entry(run.place(parent).0).or_default().push(parent);
            }
        };
        for &id in saved.keys() {
            note_parent(&mut affected, id);
        }
        while let Some((id, mut lanes)) = affected.pop_last() {
            lanes.sort_unstable();
            lanes.dedup();
            let of_lanes = lanes.iter().map(|&lane| (lane, self.saving(Some(lane), &saved)));
            let saving = if run.group(id).is_fan_out() {
                let mut workload = Workload::new(self, id);
                let before = workload.play(Change::default()).wall;
                of_lanes.for_each(|(lane, saving)| {
                    workload.stretch(run.place(lane).1, Time::ZERO - saving)
                });
                before - workload.play(Change::default()).wall
            } else {
                of_lanes.map(|(_, saving)| saving).sum()
            };
            *saved.entry(id).or_default() += saving;
            note_parent(&mut affected, id);
        }
        let wall = self.at - run.start();
        let in_main_lanes = self.inside_of(None).filter(|&(id, _)| run.group(id).main);
        let in_main_lanes: Time = in_main_lanes.filter_map(|(id, _)| saved.get(&id).copied()).sum();
        let least = run.cpu(None, wall).map_or(Time::ZERO, |cpu| cpu.least_wall().min(wall));
        (wall - self.saving(None, &saved) - in_main_lanes).max(least)
    }

    /// How much sooner the last group inside `parent` would end, given the time `saved` in each group. A
    /// group is assumed to wait for all the groups that had ended when it began.
    fn saving(&self, parent: Option<LaneId>, saved: &FxHashMap<GroupId, Time>) -> Time {
        // A main lane only waits while its fan-outs run beside it.
        let groups = self.inside_of(parent).filter(|&(id, _)| !self.run.group(id).main);
        let mut open = BinaryHeap::new();
        let (mut ended, mut would_end) = (Time::MIN, Time::MIN);
        let spans =
            groups.map(|(id, progress)| (self.run.group(id).began, progress.wall, saved.get(&id)));
        for (began, wall, saving) in spans.chain([(Time::MAX, Time::ZERO, None)]) {
            while let Some(&Reverse((end, new_end))) =
                open.peek().filter(|it: &&Reverse<(Time, Time)>| it.0.0 <= began)
            {
                (ended, would_end) = (ended.max(end), would_end.max(new_end));
                open.pop();
            }
            let sooner = ended - would_end + saving.copied().unwrap_or_default();
            open.push(Reverse((began + wall, began + wall - sooner)));
        }
        ended - would_end
    }
}
