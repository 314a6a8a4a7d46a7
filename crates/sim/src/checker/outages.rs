//! The faults of a run, and what each of them keeps the autoscaler from doing.

use std::time::Duration;

use windlass_model::{GroupId, ObjectKey, Pod};

use super::scene::Scene;
use crate::FaultKind;

pub(super) struct Outage {
    kind: FaultKind,
    ended: Option<Duration>,
}

/// Whether it can keep any group from being grown.
pub(super) fn stops_growth(fault: &FaultKind) -> bool {
    use FaultKind::*;
    matches!(
        fault,
        Throttle { .. } | Deny { .. } | Hang { .. } | LostReply { .. } | WatchGap | LeaseLoss
    )
}

/// Whether it can keep this group from delivering a node.
pub(super) fn afflicts(fault: &FaultKind, id: &GroupId) -> bool {
    use FaultKind::*;
    match fault {
        LaunchFailure { group, .. }
        | NeverJoin { group }
        | DieBeforeJoining { group, .. }
        | ZoneFailure { group, .. } => group.as_ref().is_none_or(|only| only == id),
        UnreadableGroup { group }
        | Shortage { group, .. }
        | SpotOutage { group, .. }
        | BadImage { group, .. } => group == id,
        StaleReads { .. } | ApiErrors { .. } | ClockJump { .. } | SchedulerRefuses { .. } => false,
        SpotReclaim { .. } | OutsideResize { .. } | WatchGap | LeaseLoss => false,
        Throttle { .. } | Deny { .. } | Hang { .. } | LostReply { .. } | UnreadyNode { .. } => true,
        ZonalShift { .. } => true,
        Kill { .. } | DamagedState { .. } | Interruption { .. } | NodeCondition { .. } => false,
    }
}

impl Scene {
    pub(super) fn take_outage(&mut self, fault: &FaultKind, began: bool) {
        if began {
            self.outages.push(Outage { kind: fault.clone(), ended: None });
        } else if let Some(outage) =
            self.outages.iter_mut().find(|it| it.ended.is_none() && it.kind == *fault)
        {
            outage.ended = Some(self.now);
        }
    }

    /// The last time at which such a fault was in force, which may be now.
    pub fn last_fault(&self, such: impl Fn(&FaultKind) -> bool) -> Option<Duration> {
        let outages = self.outages.iter().filter(|it| such(&it.kind));
        outages.map(|it| it.ended.unwrap_or(self.now)).max()
    }

    /// By how many seconds the autoscaler's clock is ahead now.
    pub fn clock_offset(&self) -> i64 {
        let offset = |it: &Outage| match it.kind {
            FaultKind::ClockJump { seconds } if it.ended.is_none() => seconds,
            _ => 0,
        };
        self.outages.iter().map(offset).fold(0, i64::saturating_add)
    }

    /// The furthest that the autoscaler's clock has been ahead since then, in seconds.
    pub fn clock_lead(&self, since: Duration) -> f64 {
        let lately = self.outages.iter().filter(|it| it.ended.is_none_or(|ended| ended >= since));
        let lead = |it: &Outage| match it.kind {
            FaultKind::ClockJump { seconds } => seconds.max(0) as f64,
            _ => 0.0,
        };
        lately.map(lead).sum()
    }

    /// Whether the scheduler has refused such pods by a rule that the autoscaler cannot see.
    /// It then distrusts the group for an hour or more.
    pub fn was_refused(&self, pod: &Pod) -> bool {
        self.last_refusal(pod).is_some()
    }

    pub fn last_refusal(&self, pod: &Pod) -> Option<Duration> {
        let owner = pod.owner.as_ref().map(|it| ObjectKey::new(&pod.key.namespace, &it.name));
        self.last_fault(|it| match it {
            FaultKind::SchedulerRefuses { workload, .. } => owner.as_ref() == Some(workload),
            _ => false,
        })
    }
}
