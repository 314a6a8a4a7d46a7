//! A cloud's warning that it will take an instance away.

use serde::{Deserialize, Serialize};

use crate::{Sym, Timestamp};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Interruption {
    /// As in [`Instance::id`](crate::Instance::id). It may be in no managed group.
    pub instance: Sym,
    pub kind: InterruptionKind,
    /// When the cloud sent the warning, by its clock.
    pub sent: Timestamp,
    /// When the instance goes at the latest, by the cloud's clock, if it says.
    pub deadline: Option<Timestamp>,
}

/// From the least to the most pressing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum InterruptionKind {
    /// A spot instance is at raised risk of a reclaim, and may live on.
    Rebalance,
    /// It will be stopped, rebooted or retired, usually in days.
    Maintenance,
    /// Its group is terminating it, and a lifecycle hook holds it for now.
    LifecycleHook,
    /// The cloud is about to reclaim spot or reserved capacity.
    Reclaim,
    /// It is stopping or shutting down, or has done so.
    StateChange,
}
