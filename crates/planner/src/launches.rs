//! Every request for nodes, from the write to the cloud until its nodes are Ready or it has failed.

mod attempt;
mod backoff;
mod instances;
mod launch;
mod review;
mod rollback;
mod zones;

pub(crate) use attempt::Attempt;
use backoff::Backoff;
use instances::FailedBoots;
pub(crate) use instances::{InstancePhase, InstanceRecord};
use launch::{Launch, Write};
pub(crate) use review::{Gap, LaunchStatus};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use windlass_model::{Group, GroupId, Instance, Sym, Timestamp};
use windlass_plan::{Action, Failure, Growth, LaunchId, Motive};
use zones::SkippedZones;

use crate::{
    per_group::PerGroup,
    time::{Moment, Now},
};

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Launches {
    last_id: LaunchId,
    pub groups: PerGroup<GroupLaunches>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct GroupLaunches {
    /// Oldest first, which is the order in which new instances are matched to them.
    launches: Vec<Launch>,
    #[serde(serialize_with = "instances::store_unsettled")]
    pub instances: FxHashMap<Sym, InstanceRecord>,
    /// Instances that died while booting and whose successor is not listed yet, the oldest last.
    failed_boots: Vec<(Sym, FailedBoots)>,
    /// The desired size at the last pass, with our own growth.
    last_desired: Option<u32>,
    /// Its instances at the last pass, and at our last grow. A grow raises the size to cover them.
    #[serde(skip)]
    live: u32,
    #[serde(skip)]
    covered: u32,
    /// The failures that the cloud reports and that have been held against the group already.
    last_launch_failure: Option<Timestamp>,
    failed_instances: Vec<Sym>,
    backoff: Backoff,
    skipped_zones: SkippedZones,
    /// The instances of all-or-nothing launches that fell short, and since when that is known.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    rolled_back: Vec<(Sym, Moment)>,
    /// Another group has been tried since. Until then, those instances may yet be topped up.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_superseded: bool,
    /// Since when someone else's growth has been taken for the surge of a rolling update.
    surge_since: Option<Moment>,
    /// The next pass turns it into a backoff.
    #[serde(skip)]
    failed_write: Option<FailedWrite>,
    #[serde(skip)]
    pub withdrawal: Attempt,
    /// This process has reviewed the group before.
    #[serde(skip)]
    reviewed: bool,
    /// This process has grown the group.
    #[serde(skip)]
    grown: bool,
}

#[derive(Debug)]
struct FailedWrite {
    launch: LaunchId,
    nodes: u32,
    cause: Failure,
    /// The zones that it is confined to, if it is.
    zones: Vec<Sym>,
}

impl Launches {
    /// Takes an action as under way until its outcome is recorded.
    pub fn begin(&mut self, action: &mut Action, now: Now) {
        match action {
            Action::Grow(growth) => self.begin_growth(growth, now),
            Action::Withdraw(group) => self.groups[&*group].withdrawal = Attempt::UnderWay,
            Action::RemoveInstance(removal) => {
                self.note_removal(&removal.group, &removal.instance.id, Attempt::UnderWay);
            }
            Action::RemoveNode(_)
            | Action::GiveWay { .. }
            | Action::RoomReady(_)
            | Action::CompleteHook { .. }
            | Action::Restore(_)
            | Action::Hold { .. }
            | Action::Nominate(_)
            | Action::EndDiversion(_)
            | Action::SoftTaint { .. } => {}
        }
    }

    /// Gives the grow its id.
    pub fn begin_growth(&mut self, growth: &mut Growth, now: Now) {
        self.last_id += 1;
        growth.launch = self.last_id;
        if growth.is_all_or_nothing {
            self.supersede(&growth.group);
        }
        let group = &mut self.groups[&growth.group];
        group.launches.push(Launch::ours(growth, now));
        (group.last_desired, group.grown) = (Some(growth.to), true);
        group.covered = group.live;
    }

    /// The cloud has taken the request. Tells whether removals should wait for a while.
    pub fn end_write(&mut self, group: &GroupId, id: LaunchId) -> bool {
        let Some(launch) = self.groups.get_mut(group).and_then(|it| it.find(id)) else {
            return false;
        };
        launch.write = Write::Answered;
        launch.cools_down
    }

    /// The sizes in `unmet` were not reached.
    pub fn fail_write(
        &mut self,
        group: &GroupId,
        id: LaunchId,
        unmet: std::ops::Range<u32>,
        failure: Option<Failure>,
        zones: Vec<Sym>,
    ) {
        let Some(group) = self.groups.get_mut(group) else { return };
        let nodes = unmet.len() as u32;
        if let Some(launch) = group.find(id) {
            launch.write = Write::Answered;
            launch.owed = launch.owed.saturating_sub(nodes);
            launch.was_cut |= launch.is_all_or_nothing && failure.is_some();
        }
        // This write began with a fresh read, which settles those of an earlier process.
        for launch in group.launches.iter_mut().filter(|it| it.write == Write::Unconfirmed) {
            launch.write = Write::Answered;
        }
        if !group.is_writing() {
            group.last_desired = group.last_desired.map(|desired| desired.min(unmet.start));
        }
        if let Some(cause) = failure {
            group.failed_write = Some(FailedWrite { launch: id, nodes, cause, zones });
        }
    }

    pub fn end_withdrawal(&mut self, group: &GroupId, now: Now) {
        if let Some(group) = self.groups.get_mut(group) {
            group.withdrawal = Attempt::Ended(now.moment);
        }
    }

    pub fn note_removal(&mut self, group: &GroupId, instance: &Sym, attempt: Attempt) {
        let group = self.groups.get_mut(group);
        if let Some(record) = group.and_then(|group| group.instances.get_mut(instance)) {
            record.removal = attempt;
        }
    }

    /// Takes over from an earlier process. Gives the groups that it was growing for more demand.
    pub fn resume(&mut self, now: Now, is_stale: bool) -> Vec<GroupId> {
        let mut growing = Vec::new();
        for (id, group) in self.groups.all_mut() {
            if is_stale {
                group.launches.clear();
                group.instances.clear();
                group.failed_boots.clear();
            }
            for launch in &mut group.launches {
                if launch.write == Write::UnderWay && launch.owner != Some(Motive::Replacement) {
                    growing.push(id.clone());
                }
                launch.resume(now);
            }
        }
        growing
    }

    /// The launch that an instance was matched to.
    pub fn launch_of(&self, group: usize, instance: &Instance) -> Option<LaunchId> {
        self.groups[group].instances.get(&instance.id)?.request.map(|(id, _)| id)
    }
}

impl GroupLaunches {
    /// The group's desired size once our writes have arrived.
    pub fn desired(&self, group: &Group) -> u32 {
        let writing = self.launches.iter().filter(|it| it.write != Write::Answered);
        writing.map(|it| it.size).fold(group.desired, u32::max)
    }

    pub fn is_writing(&self) -> bool {
        self.launches.iter().any(|it| it.write != Write::Answered)
    }

    fn find(&mut self, id: LaunchId) -> Option<&mut Launch> {
        self.launches.iter_mut().find(|it| it.id == id)
    }

    /// The launches that the cloud still owes instances.
    fn open(&self) -> impl Iterator<Item = &Launch> {
        self.launches.iter().filter(|it| it.owed > 0)
    }

    /// Since when the capacity that has no instance is no longer waited for.
    fn given_up_since(&self) -> Option<Moment> {
        self.open().find_map(Launch::failed_at)
    }
}
