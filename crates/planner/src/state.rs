//! What the planner keeps from pass to pass.
//!
//! Whatever serializes is stored and outlives the process, so renaming such a field changes the
//! [stored format](stored). A field marked `serde(skip)` is a cache, and losing it does no harm.

mod stored;

use std::time::Duration;

use serde::{Deserialize, Serialize, Serializer};
pub use stored::{Resumed, StateError, StoredState};
use windlass_model::Interruption;
use windlass_plan::Outcome;

use crate::{
    disruption::DisruptionMemory,
    forecast::ForecastMemory,
    inventory::InventoryMemory,
    launches::{Attempt, Launches},
    per_group::PerGroup,
    provisioning::ProvisioningMemory,
    snapshot::Snapshot,
    templates::Learning,
    time::{Moment, Now},
};

/// After a longer time without a controller, timers and launches are not taken up again: too much
/// may have happened unseen. Hourly counts, backoff and learned templates are.
const LONGEST_DOWNTIME: Duration = Duration::from_secs(10 * 60);
/// How long stored state waits for a group that is not listed.
const UNLISTED_TIME: Duration = Duration::from_secs(60 * 60);

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Memory {
    pub(crate) launches: Launches,
    pub(crate) inventory: InventoryMemory,
    #[serde(serialize_with = "store_learned")]
    pub(crate) templates: PerGroup<Learning>,
    pub(crate) disruption: DisruptionMemory,
    #[serde(skip_serializing_if = "ProvisioningMemory::stores_nothing")]
    pub(crate) provisioning: ProvisioningMemory,
    #[serde(skip_serializing_if = "ForecastMemory::stores_nothing")]
    pub(crate) forecast: ForecastMemory,
    #[serde(skip)]
    pub(crate) steering: crate::steering::Steering,
    /// The time of this process's first pass.
    #[serde(skip)]
    started: Option<Now>,
    /// When the state that it began with was stored.
    #[serde(skip)]
    stored_at: Option<Moment>,
}

fn store_learned<S: Serializer>(templates: &PerGroup<Learning>, to: S) -> Result<S::Ok, S::Error> {
    to.collect_map(templates.all().filter(|(_, it)| it.has_learned()))
}

impl Memory {
    pub fn record(&mut self, outcome: Outcome, now: Now) {
        match outcome {
            Outcome::Grown { group, launch } => {
                if self.launches.end_write(&group, launch) {
                    self.disruption.under_way.note_growth(&group, now);
                }
            }
            Outcome::NotGrown { group, launch, from, to, failure, zones } => {
                self.launches.fail_write(&group, launch, from..to, failure, zones);
            }
            Outcome::Nominated { denied } => {
                self.steering.denied = self.steering.denied.max(denied.then_some(now.moment));
            }
            Outcome::WithdrawalEnded(group) => self.launches.end_withdrawal(&group, now),
            Outcome::InstanceRemovalEnded { group, instance } => {
                self.launches.note_removal(&group, &instance, Attempt::Ended(now.moment));
            }
            Outcome::RemovalEnded { node, end } => {
                self.disruption.end_removal(&node.name, &end, now)
            }
        }
    }

    /// Takes in a message of the interruption queue.
    pub fn note_interruption(&mut self, interruption: Interruption, now: Now) {
        self.inventory.notices.note(interruption, now);
    }

    /// Lines everything up with the snapshot's groups. Gives the time of the first pass, and
    /// whether this is it.
    pub(crate) fn follow(&mut self, snapshot: &Snapshot, now: Now) -> (Now, bool) {
        let is_first = self.started.is_none();
        let started = *self.started.get_or_insert(now);
        let (groups, keep) = (snapshot.groups, now.since(started.moment) < UNLISTED_TIME);
        self.launches.groups.follow(groups, keep);
        self.inventory.groups.follow(groups, keep);
        self.templates.follow(groups, keep);
        self.provisioning.guards.follow(groups, keep);
        self.disruption.under_way.group_cooldowns.follow(groups, keep);
        if let Some(stored_at) = self.stored_at.take() {
            let is_stale = now.since(stored_at) > LONGEST_DOWNTIME;
            for group in self.launches.resume(now, is_stale) {
                self.disruption.under_way.note_growth(&group, now);
            }
            self.disruption.resume(snapshot.cluster, now, is_stale);
        }
        (started, is_first)
    }
}
