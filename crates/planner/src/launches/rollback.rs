//! Gives up the part that came of an all-or-nothing launch, once the rest will not.

use std::time::Duration;

use windlass_model::{GroupId, Instance, Sym};

use super::{GroupLaunches, InstanceRecord, LaunchStatus, Launches};
use crate::time::Now;

impl GroupLaunches {
    /// Gives the instances that are given up. One that stays, as other pods have taken it, is like
    /// any other once it has had twice the `provision_time`.
    pub(super) fn roll_back(&mut self, provision_time: Duration, now: Now) -> Vec<Sym> {
        for launch in self.launches.iter().filter(|it| it.is_all_or_nothing) {
            let is_own =
                |(_, it): &(&Sym, &InstanceRecord)| it.request.is_some_and(|it| it.0 == launch.id);
            let own = self.instances.iter().filter(is_own);
            let has_failed = |(id, it): (&Sym, &InstanceRecord)| {
                it.timed_out || self.failed_instances.contains(id)
            };
            if launch.was_cut || launch.failed_at().is_some() || own.clone().any(has_failed) {
                self.rolled_back.extend(own.map(|(id, _)| (id.clone(), now.moment)));
            }
        }
        self.rolled_back.sort();
        self.rolled_back.dedup_by(|later, first| later.0 == first.0);
        self.rolled_back.retain(|(id, _)| self.instances.contains_key(id));
        let recent =
            self.rolled_back.iter().filter(|it| now.since(it.1) < provision_time.saturating_mul(2));
        recent.map(|it| it.0.clone()).collect()
    }
}

impl Launches {
    /// Takes note of a new all-or-nothing launch.
    pub(super) fn supersede(&mut self, by: &GroupId) {
        for (id, it) in self.groups.iter_mut() {
            it.is_superseded = id != by && (it.is_superseded || !it.rolled_back.is_empty());
        }
    }
}

impl LaunchStatus {
    /// Whether the instance came of a launch that fell short, and that cannot be topped up now.
    pub fn shuns(&self, instance: &Instance) -> bool {
        self.backoff.is_some() && self.rolled_back.contains(&instance.id)
    }
}
