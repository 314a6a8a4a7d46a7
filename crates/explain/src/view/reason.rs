//! The planner's reasons, each with a code that scripts can rely on.

use std::fmt::Display;

use serde::{Deserialize, Serialize};
use windlass_plan::{
    Blocker, Failure, Halt, LifecycleWait, NoDemand, NoSwap, NodeVerdict, Obstacle, PodOutcome,
    Problem, SwapStage, SwapWait, UnremovableReason, Wait,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reason {
    pub code: String,
    pub text: String,
    /// The change that would help.
    pub fix: Option<String>,
}

impl Reason {
    pub(super) fn new(code: &str, text: impl Display, fix: Option<String>) -> Self {
        Self { code: code.into(), text: text.to_string(), fix }
    }
}

impl From<&PodOutcome> for Reason {
    fn from(answer: &PodOutcome) -> Self {
        let code = match answer {
            PodOutcome::Bought(_) | PodOutcome::Coming(_) => "node_coming",
            PodOutcome::Withheld(_) => "dry_run",
            PodOutcome::Learning(_) => "trying_a_node",
            PodOutcome::Fits(_) => "fits",
            PodOutcome::Stuck { .. } => "fits_but_pending",
            PodOutcome::Delayed { .. } => "delayed",
            PodOutcome::Expendable { .. } => "expendable",
            PodOutcome::OtherScheduler => "other_scheduler",
            PodOutcome::Unevaluated(_) => "unevaluated",
            PodOutcome::Halted(_) => "halted",
            PodOutcome::Deferred => "deferred",
            PodOutcome::AwaitingExpander => "awaiting_expander",
            PodOutcome::NoGroup(_) => "no_group",
            PodOutcome::GangIncomplete { .. } => "gang_incomplete",
            PodOutcome::GangTooLarge { .. } => "gang_too_large",
            PodOutcome::Requested(_) => "provisioning_request",
        };
        Self::new(code, format_args!("{answer:#}"), answer.fix())
    }
}

impl From<&NoDemand> for Reason {
    fn from(why: &NoDemand) -> Self {
        let code = match why {
            NoDemand::Bound(_) => "bound",
            NoDemand::Terminating => "terminating",
            NoDemand::Nominated(_) => "nominated",
            NoDemand::Daemon => "daemon",
            NoDemand::Gated => "gated",
            NoDemand::NotRefused => "not_refused",
            NoDemand::New => "new",
        };
        Self::new(code, why, None)
    }
}

impl From<&Obstacle> for Reason {
    fn from(obstacle: &Obstacle) -> Self {
        let code = match obstacle {
            Obstacle::AtMaximum(_) => "at_maximum",
            Obstacle::ClusterLimit(_) => "cluster_limit",
            Obstacle::PassLimit(_) => "pass_limit",
            Obstacle::Backoff { .. } => "backoff",
            Obstacle::Unmet(_) => "unmet",
            Obstacle::Unhealthy { .. } => "unhealthy",
            Obstacle::LaunchesSuspended => "launches_suspended",
            Obstacle::Problem(_) => "problem",
            Obstacle::SchedulerRefused => "scheduler_refused",
            Obstacle::ZoneFailed(_) => "zone_failed",
            Obstacle::ZoneOutOfReach(_) => "zone_out_of_reach",
            Obstacle::Vetoed => "vetoed",
            Obstacle::TooSmall { .. } => "too_small",
            Obstacle::Unknown { .. } => "unknown_resource",
            Obstacle::Refused(_) => "constraint",
        };
        Self::new(code, obstacle, obstacle.fix())
    }
}

impl From<&UnremovableReason> for Reason {
    fn from(keep: &UnremovableReason) -> Self {
        Self::new(heading(keep).0, keep, keep.fix())
    }
}

impl From<&NodeVerdict> for Reason {
    fn from(verdict: &NodeVerdict) -> Self {
        match verdict {
            NodeVerdict::Stays(keep) => keep.into(),
            NodeVerdict::Unneeded { wait, .. } => wait.into(),
            NodeVerdict::Leaving => Self::new("leaving", "it is being removed", None),
        }
    }
}

/// The code and the title under which nodes that stay for such a reason are counted.
pub(super) fn heading(keep: &UnremovableReason) -> (&'static str, &'static str) {
    match keep {
        UnremovableReason::Unmanaged => ("unmanaged", "In no managed group"),
        UnremovableReason::ScaleDownOff => ("scale_down_off", "Scale-down is off"),
        UnremovableReason::Halted(_) => ("halted", "Scaling has stopped"),
        UnremovableReason::Annotated | UnremovableReason::DoNotDisrupt => {
            ("annotated", "Annotated to stay")
        }
        UnremovableReason::Protected => ("protected", "Protected from scale-in"),
        UnremovableReason::Starting(_) => ("starting", "Still starting"),
        UnremovableReason::Unready(_) => ("unready", "Unready"),
        UnremovableReason::GroupHeld(_) => ("group_held", "Its group cannot shrink"),
        UnremovableReason::Parked => ("parked", "Parked"),
        UnremovableReason::Suspended => ("suspended", "Suspended"),
        UnremovableReason::UnreadyKept => ("unready_kept", "Unready and kept"),
        UnremovableReason::Surge => ("surge", "Group being replaced"),
        UnremovableReason::ZonalShift(_) => ("zonal_shift", "In a zone that is shifted away from"),
        UnremovableReason::Braked(_) => ("repair_brake", "Too many nodes are unhealthy"),
        UnremovableReason::Busy { .. } => ("busy", "Over the utilisation threshold"),
        UnremovableReason::PaidFor => ("paid_for", "Paid for already"),
        UnremovableReason::AtMinimum(_) => ("at_minimum", "Group at its minimum"),
        UnremovableReason::ClusterFloor(_) => ("cluster_floor", "Cluster at its minimum"),
        UnremovableReason::Awaited(_) => ("awaited", "Awaited by a pending pod"),
        UnremovableReason::NoRoom { .. } => ("no_room", "A pod fits nowhere else"),
        UnremovableReason::NoMargin(_) => ("no_margin", "A pod only just fits elsewhere"),
        UnremovableReason::RoomRefused(_) => ("room_refused", "The scheduler refused room"),
        UnremovableReason::Parted { .. } => ("parted", "Pods that share it might be parted"),
        UnremovableReason::Booked(_) => ("booked", "Holds a ProvisioningRequest's room"),
        UnremovableReason::Buffer(windlass_plan::Headroom::Learned(_)) => {
            ("learned_headroom", "Holds room for an expected rise")
        }
        UnremovableReason::Buffer(_) => ("buffer", "Holds a capacity buffer's room"),
        UnremovableReason::RemovalFailed(_) => ("removal_failed", "The last removal failed"),
        UnremovableReason::Replacing => ("replacing", "Replacing other nodes"),
        UnremovableReason::BeingReplaced => ("being_replaced", "About to be replaced"),
        UnremovableReason::Deferred => ("deferred", "Not analysed yet"),
        UnremovableReason::Blocked { blocker, .. } => (blocker.code(), title(blocker)),
    }
}

fn title(blocker: &Blocker) -> &'static str {
    match blocker {
        Blocker::Unevaluated(_) => "A pod cannot be evaluated",
        Blocker::SharedClaim(_) => "A ResourceClaim ties pods to it",
        Blocker::Gang(_) => "A pod is one of a gang",
        Blocker::OwnerMissing(_) => "A pod's owner is gone",
        Blocker::TooFewReplicas { .. } => "A pod has too few replicas",
        Blocker::NoController => "A pod has no controller",
        Blocker::CustomController(_) => "A pod has a custom controller",
        Blocker::SystemPod => "A kube-system pod",
        Blocker::NotSafeToEvict => "A pod is not safe to evict",
        Blocker::DoNotDisrupt(_) => "A pod is not to be disrupted",
        Blocker::LocalStorage(_) => "A pod has local storage",
        Blocker::WouldReturn => "A pod tolerates every taint",
        Blocker::Pdb(_) => "A disruption budget",
        Blocker::SeveralBudgets => "Overlapping disruption budgets",
        Blocker::CannotSurge(_) => "A pod cannot surge",
        Blocker::Job { .. } => "An eviction would fail a Job",
    }
}

impl From<&Wait> for Reason {
    fn from(wait: &Wait) -> Self {
        let code = match wait {
            Wait::Timer { .. } => "timer",
            Wait::Cooldown { .. } => "cooldown",
            Wait::Paused => "paused",
            Wait::StaleWatches => "stale_watches",
            Wait::StaleCloud => "stale_cloud",
            Wait::HourlyCap(_) => "hourly_cap",
            Wait::Budget(_) => "disruption_budget",
            Wait::Parallelism => "parallelism",
            Wait::Pdb(_) => "budget_in_use",
            Wait::Job(_) => "job_retries_in_use",
            Wait::Room => "room_in_use",
            Wait::Pod(_) => "pod_finishing",
            Wait::WholeGroup => "whole_group",
            Wait::DryRun => "dry_run",
        };
        Self::new(code, wait, wait.fix())
    }
}

impl From<&SwapStage> for Reason {
    fn from(stage: &SwapStage) -> Self {
        let code = match stage {
            SwapStage::Launching => "launching",
            SwapStage::Draining => "draining",
            SwapStage::Possible(wait) => match wait {
                SwapWait::Off => "replacement_off",
                SwapWait::DryRun => "dry_run",
                SwapWait::OutsideWindow => "outside_window",
                SwapWait::PricesLoading => "prices_loading",
                SwapWait::TooYoung { .. } => "too_young",
                SwapWait::JustMoved { .. } => "just_moved",
                SwapWait::Settling { .. } => "timer",
                SwapWait::Removals(wait) => return wait.into(),
                SwapWait::PendingPods => "pending_pods",
                SwapWait::IdleNodes => "idle_nodes",
                SwapWait::AtOnce(_) => "max_at_once",
                SwapWait::HourlyCap(_) => "max_per_hour",
                SwapWait::Paced => "paced",
                SwapWait::Due => "due",
            },
        };
        Self::new(code, stage, stage.fix())
    }
}

impl From<&NoSwap> for Reason {
    fn from(why: &NoSwap) -> Self {
        let code = match why {
            NoSwap::Held(keep) => return keep.into(),
            NoSwap::OutOfScope => "out_of_scope",
            NoSwap::NeverMoved => "never_moved",
            NoSwap::Resting => "resting",
            NoSwap::WorkInProgress(_) => "work_in_progress",
            NoSwap::OffSpot(_) => "single_replica",
            NoSwap::Host => "host",
            NoSwap::NoSaving(_) => "no_saving",
            NoSwap::EvictionsCostMore(..) => "eviction_cost",
            NoSwap::NotSearched => "not_searched",
        };
        Self::new(code, why, why.fix())
    }
}

impl From<&LifecycleWait> for Reason {
    fn from(wait: &LifecycleWait) -> Self {
        let code = match wait {
            LifecycleWait::Held(keep) => return keep.into(),
            LifecycleWait::Removals(wait) => return wait.into(),
            LifecycleWait::Off(_) => "off",
            LifecycleWait::LeftTo(_) => "left_to_others",
            LifecycleWait::DryRun => "dry_run",
            LifecycleWait::Timer(_) => "timer",
            LifecycleWait::Braked(_) => "repair_brake",
            LifecycleWait::Repeats(_) => "repeated_repairs",
            LifecycleWait::Unneeded => "unneeded",
            LifecycleWait::Canary => "canary",
            LifecycleWait::Turn(_) => "turn",
            LifecycleWait::Stopped(_) => "roll_stopped",
            LifecycleWait::Retry(..) => "retry",
            LifecycleWait::NoLaunch(_) => "no_launch",
            LifecycleWait::Launching => "launching",
            LifecycleWait::Draining => "draining",
            LifecycleWait::OthersDrain => "others_drain",
            LifecycleWait::Going => "going",
        };
        Self::new(code, wait, wait.fix())
    }
}

impl From<&Halt> for Reason {
    fn from(halt: &Halt) -> Self {
        Self::new("halted", halt, halt.fix())
    }
}

impl From<&Failure> for Reason {
    fn from(failure: &Failure) -> Self {
        let code = match failure {
            Failure::Request(_) => "resize_failed",
            Failure::Launch(_) => "launch_failed",
            Failure::TimedOut(_) => "timed_out",
        };
        Self::new(code, failure, failure.fix())
    }
}

impl From<&Problem> for Reason {
    fn from(problem: &Problem) -> Self {
        Self::new("problem", problem, problem.fix())
    }
}
