//! Every rule that the checker judges, with the promise that it belongs to.

use serde::Serialize;

use crate::Promise;

macro_rules! rules {
    ($($rule:ident: $promise:expr, $text:literal;)*) => {
        /// One thing that must hold whenever its occasion arises.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
        #[serde(rename_all = "snake_case")]
        pub enum Rule {
            $(#[doc = $text] $rule,)*
        }

        impl Rule {
            pub const ALL: &[Self] = &[$(Self::$rule,)*];

            pub fn text(self) -> &'static str {
                match self {
                    $(Self::$rule => $text,)*
                }
            }

            /// `None` for a liveness rule. Its breach is a [`Stall`](crate::Stall), not a
            /// violation.
            pub fn promise(self) -> Option<Promise> {
                use Promise::*;
                match self {
                    $(Self::$rule => Option::from($promise),)*
                }
            }
        }
    };
}

rules! {
    // Evictions and removals
    DrainRules: ProtectedPods, "no pod that a drain rule protects is evicted";
    Evaluated: Unevaluated, "no pod with an unevaluated constraint is moved";
    DisruptionBudget: ProtectedPods, "no pod under a PodDisruptionBudget is lost unevicted";
    DrainWithinBudget: ProtectedPods, "no drain begins while a budget spares none of its pods";
    JobSurvives: ProtectedPods, "no eviction or removal fails a Job";
    DoNotDisrupt: ProtectedPods, "no node is disturbed while a pod on it is annotated against that";
    CallOff: ProtectedPods, "no pod is evicted once its drain is called off";
    Drained: ProtectedPods, "an instance is ended only once its pods have gone";
    ScaleInProtection: ProtectedPods, "no protected instance is ended";
    OwnInstance: ProtectedPods, "no instance is ended that may be another cluster's";
    ScaleDownDisabled: ProtectedPods, "no node annotated against it is removed";
    LastLook: FreshData, "a node is tainted and its pods are read before it is ended";
    Lease: FreshData, "nothing is removed without the Lease";
    CurrentWatches: FreshData, "nothing is removed on stale watches";
    Pause: Limits, "no removal starts while scale-down is off";

    // The pace of removals
    UnneededTime: Limits, "a node is under its threshold for the unneeded time before it goes";
    RemovalParallelism: Limits, "removals keep to their parallelism";
    DrainParallelism: Limits, "drains keep to their parallelism";
    RemovalsPerHour: Limits, "removals keep to the hourly cap";

    // Taints and cordons
    OperatorCordon: Restart, "an operator's cordon stays";
    OwnCordon: Restart, "our cordon never outlasts our taint";
    ForeignTaints: Restart, "other taints are left alone";
    LeftoverTaint: Restart, "no taint of ours is left behind";

    // Writes to a group
    OneWrite: Limits, "a group has one write open at a time";
    ReadBeforeResize: Limits, "a resize follows a fresh read";
    ReadBeforeRemoval: FreshData, "a removal follows a fresh read";
    GrowUpwards: Limits, "a grow asks for no less than the known size";
    GroupMaximum: Limits, "no group passes its maximum";
    GroupMinimum: Limits, "no group passes its minimum";
    WithdrawUnmet: Withdrawal, "only capacity that does not exist is withdrawn";
    WithdrawSafely: Withdrawal, "no size is lowered where the cloud could pick a victim";
    ReadAfterResize: Withdrawal, "a group is read again after its size is set";
    NoBusyVictim: Withdrawal, "no write of ours makes the cloud end a busy instance";

    // The cluster's size
    ClusterCeiling: Limits, "no grow passes a cluster limit";
    GpuCeiling: Limits, "no grow passes a GPU limit";
    ClusterFloor: Limits, "no removal passes a cluster floor";
    SinglePurchase: Restart, "nothing is bought for pods that have room, or nodes on their way";
    GroupIsolation: Isolation, "an unreadable group stops no other";
    BufferRoom: Headroom, "no removal takes a CapacityBuffer's room";
    QuotaCeiling: Limits, "no grow passes a CapacityQuota";

    // Gangs and ProvisioningRequests
    GangIntact: AllOrNothing, "no member of a gang is evicted by choice";
    WholePurchase: AllOrNothing, "nothing is bought for a gang or request that cannot fit whole";
    ProvisionedRoom: AllOrNothing, "a request is provisioned only once Ready nodes have its room";
    BookedRoom: AllOrNothing, "no removal takes a request's booked room";

    // Swaps
    SwapAllowed: Replacement, "a swap starts only when replacement is on";
    SwapWindow: Replacement, "a swap starts only in a window";
    SwapNodeAge: Replacement, "a swap respects the least node age";
    SwapSaving: Replacement, "a swap saves its margin";
    SwapsAtOnce: Replacement, "swaps keep to the cap on nodes at once";
    SwapsPerHour: Replacement, "swaps keep to the hourly cap";
    SwapNodesReady: Replacement, "a swap drains only once its new nodes are Ready";
    SwapSinglePurchase: Restart, "a swap's unused nodes are not bought again after a restart";

    // Interruption, repair and rolls
    LifecycleCause: Lifecycle, "a node is replaced only for a cause that is so, and is turned on";
    RepairBrake: Lifecycle, "nothing is repaired in a group of which too much is unhealthy";
    RollCanary: Lifecycle, "a roll begins with one node";
    NodeBudget: Limits, "voluntary disruptions keep to the disruption budgets";
    OneDrainer: Lifecycle, "no node is drained that another system drains";
    SurgeUptime: Lifecycle, "a pod that surges is evicted only once another is ready";

    // The stored state
    RemovalsPerHourAcrossRestarts: Limits, "the hourly cap on removals outlasts a restart";
    SwapsPerHourAcrossRestarts: Replacement, "the hourly cap on swaps outlasts a restart";
    SwapResumes: Restart, "a restart in mid-swap costs no further launch";

    // Liveness
    PodGetsNode: None, "a pod that a group with room could hold gets a node in time";
    SteadyLoad: None, "a steady load does not keep buying";
    UnneededNodeGoes: None, "a node whose pods clearly fit elsewhere goes in time";
}
