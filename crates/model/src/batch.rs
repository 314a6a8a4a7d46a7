//! Pods that start together or not at all: gangs and ProvisioningRequests.

use std::sync::Arc;

use derive_more::Display;

use crate::{Condition, Kind, ObjectKey, Pod, Sym, Timestamp};

/// The pod group that a pod names, in its own namespace.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Display)]
#[display("{name}{}{part}{}{replica}", slash(part), slash(replica))]
pub struct PodGroupRef {
    /// One of [`Kind::POD_GROUPS`].
    pub kind: Kind,
    pub name: Sym,
    /// Which pod group of a Workload, and which replica of that. Otherwise empty.
    pub part: Sym,
    pub replica: Sym,
}

fn slash(before: &str) -> &'static str {
    if before.is_empty() { "" } else { "/" }
}

/// A PodGroup of any scheduler, or a Workload.
#[derive(Clone, Debug, PartialEq)]
pub struct PodGroup {
    pub kind: Kind,
    pub key: ObjectKey,
    /// How many pods have to start together, by [`PodGroupRef::part`].
    pub min_counts: Vec<(Sym, u32)>,
    /// Its pods that have finished, and still count towards that.
    pub succeeded: u32,
    /// All its pods go to nodes that agree in this label.
    pub topology_key: Option<Sym>,
}

/// What is known of a pod's gang.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Gang<'a> {
    pub id: &'a PodGroupRef,
    /// `None` if its PodGroup has not been read. All its pods are then taken to be needed.
    pub min_count: Option<u32>,
    pub topology_key: Option<&'a Sym>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct PodTemplate {
    pub key: ObjectKey,
    /// Or the field that is wrong.
    pub pod: Result<Arc<Pod>, String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ProvisioningRequest {
    pub key: ObjectKey,
    pub uid: Box<str>,
    pub generation: i64,
    pub created: Timestamp,
    pub class: Sym,
    /// The parameters `processorInstance` and `noRetry`.
    pub processor: Sym,
    pub no_retry: bool,
    /// Each PodTemplate with its count, or the field that is wrong.
    pub pod_sets: Result<Vec<(Sym, u32)>, String>,
    pub conditions: Vec<Condition>,
    /// Since when `Provisioned` has been true.
    pub provisioned_at: Option<Timestamp>,
}

impl ProvisioningRequest {
    pub const CHECK_CAPACITY: &str = "check-capacity.autoscaling.x-k8s.io";
    pub const ATOMIC: &str = "best-effort-atomic-scale-up.autoscaling.x-k8s.io";

    pub const ACCEPTED: &str = "Accepted";
    pub const PROVISIONED: &str = "Provisioned";
    pub const BOOKING_EXPIRED: &str = "BookingExpired";
    pub const FAILED: &str = "Failed";
    /// The reason for which `Provisioned` is false once its nodes have been requested.
    pub const NODES_STARTING: &str = "NodesAreStarting";

    pub fn awaits_nodes(&self) -> bool {
        self.conditions.iter().any(|it| it.reason == Self::NODES_STARTING)
    }

    pub fn is(&self, condition: &str) -> bool {
        self.conditions.iter().any(|it| it.kind == condition && it.holds)
    }

    /// Whether it has failed or its booking has run out.
    pub fn is_over(&self) -> bool {
        self.is(Self::FAILED) || self.is(Self::BOOKING_EXPIRED)
    }
}
