//! One request for nodes.

use std::time::Duration;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use windlass_model::{Group, Sym};
use windlass_plan::{Failure, Growth, LaunchId, Motive};

use super::instances::InstanceRecord;
use crate::time::{Moment, Now, Timers};

/// A read of the cloud shows a write within this time of the decision to make it.
const CONFIRMATION_TIME: Duration = Duration::from_secs(30);

/// A cloud does not say which request an instance answers, so a group's new instances are matched
/// to its launches in order. Capacity that someone else asked for is a launch too, with no owner,
/// so that it has a deadline like any other.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Launch {
    /// Zero if it has no owner.
    pub id: LaunchId,
    pub owner: Option<Motive>,
    /// The group's desired size with it.
    pub size: u32,
    /// Its deadline is `--max-node-provision-time` after this.
    pub requested: Now,
    pub write: Write,
    /// How many of its instances have not been listed yet.
    pub owed: u32,
    /// Those may be missing from the sums against the cluster's limits, because it has been given
    /// up, or was there at start-up and may have been.
    pub uncounted: bool,
    pub phase: LaunchPhase,
    /// It answers more demand, so removals wait for a while after it.
    #[serde(skip)]
    pub cools_down: bool,
    /// The zone of each instance, if we chose them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub zones: Vec<Sym>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_all_or_nothing: bool,
    /// The cloud refused a part of it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub was_cut: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Write {
    UnderWay,
    /// An earlier process made it so recently that a read may not show it.
    Unconfirmed,
    Answered,
}

/// How far the slowest of its nodes has come. It ends when all of them are Ready.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum LaunchPhase {
    Requested,
    Launched,
    Registered,
    /// It stays for as long as the cloud owes it instances, which may still come.
    Failed {
        cause: Failure,
        at: Moment,
    },
}

impl Launch {
    pub fn ours(growth: &Growth, now: Now) -> Self {
        let (id, owner) = (growth.launch, Some(growth.motive));
        Self {
            id,
            owner,
            write: Write::UnderWay,
            // A swap is no sign of rising demand either.
            cools_down: !growth.is_retry && growth.motive != Motive::Replacement,
            zones: growth.zones.clone(),
            is_all_or_nothing: growth.is_all_or_nothing,
            ..Self::found(growth.to - growth.from, growth.to, now)
        }
    }

    pub fn found(owed: u32, size: u32, requested: Now) -> Self {
        let (write, phase) = (Write::Answered, LaunchPhase::Requested);
        Self {
            id: 0,
            owner: None,
            size,
            requested,
            write,
            owed,
            uncounted: false,
            phase,
            cools_down: false,
            zones: Vec::new(),
            is_all_or_nothing: false,
            was_cut: false,
        }
    }

    /// The zones that its write is still launching into.
    pub fn open_zones(&self) -> &[Sym] {
        let open = if self.write == Write::Answered { 0 } else { self.owed as usize };
        &self.zones[self.zones.len().saturating_sub(open)..]
    }

    pub fn failed_at(&self) -> Option<Moment> {
        if let LaunchPhase::Failed { at, .. } = self.phase { Some(at) } else { None }
    }

    /// Without this, a restart just after a grow could read the old size and buy again.
    pub fn resume(&mut self, now: Now) {
        let is_open = self.owner.is_some() && self.owed > 0 && self.failed_at().is_none();
        let is_recent = now.since(self.requested.moment) < CONFIRMATION_TIME;
        self.write = if is_open && is_recent { Write::Unconfirmed } else { Write::Answered };
    }

    /// Brings it up to date, and tells whether it is still under way.
    pub fn advance(
        &mut self,
        group: &Group,
        instances: &FxHashMap<Sym, InstanceRecord>,
        timers: &Timers,
    ) -> bool {
        if self.write == Write::Unconfirmed
            && (group.desired >= self.size
                || timers.passed(self.requested.moment, CONFIRMATION_TIME))
        {
            self.write = Write::Answered;
        }
        if self.owed > 0 || self.write != Write::Answered {
            return true;
        }
        let own = instances.values().filter(|it| it.request.is_some_and(|(id, _)| id == self.id));
        let mut awaited = own.filter(|it| it.is_awaited()).peekable();
        let is_under_way = awaited.peek().is_some();
        let all_registered = awaited.all(InstanceRecord::has_had_a_node);
        self.phase = if all_registered { LaunchPhase::Registered } else { LaunchPhase::Launched };
        is_under_way
    }
}
