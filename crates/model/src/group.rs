//! Node groups and their instances, as a cloud describes them.

use std::{sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{AttachLimit, Labels, OrderedMap, Resources, Sym, Taint, Timestamp};

pub type GroupId = Sym;

/// `12 groups: a, b, ...`
pub fn some_groups(groups: &[GroupId]) -> String {
    const NAMED: usize = 10;
    let names: Vec<_> = groups.iter().take(NAMED).map(Sym::as_str).collect();
    let more = if groups.len() > NAMED { ", ..." } else { "" };
    let plural = if groups.len() == 1 { "" } else { "s" };
    format!("{} group{plural}: {}{more}", groups.len(), names.join(", "))
}

#[derive(Clone, Debug, PartialEq)]
pub struct Group {
    pub id: GroupId,
    pub min: u32,
    pub max: u32,
    pub desired: u32,
    /// Only instances that exist: capacity that is wanted and not launched has no entry.
    pub instances: Vec<Instance>,
    /// What a new node would be like, or why that is unknown.
    pub template: Result<Arc<DeclaredTemplate>, String>,
    pub options: GroupOptions,
    /// Set while the cloud's tries at reaching `desired` end in failure, even if it lists the
    /// instance of its next try. A failure from before the latest grow is not reported.
    pub launch_failure: Option<LaunchFailure>,
    /// The cloud is starting an instance that `instances` may not show yet.
    pub launching: bool,
    /// The cloud will start nothing, whatever `desired` says.
    pub launches_suspended: bool,
    /// A direct launch may name any of its zones, even the fullest.
    pub takes_zone: bool,
    pub scale_in: ScaleIn,
    /// The cloud says that it is replacing the group's instances.
    pub rolling: bool,
    pub lifecycle: GroupLifecycle,
    /// The names of the clusters that the group is tagged for.
    pub clusters: Vec<Sym>,
    /// Problems with the group's set-up, each a sentence that names its fix.
    pub warnings: Vec<String>,
}

impl Group {
    /// The instances that count towards `desired`.
    pub fn live(&self) -> impl Iterator<Item = &Instance> {
        self.instances.iter().filter(|instance| instance.state != InstanceState::Deleting)
    }

    pub fn live_count(&self) -> u32 {
        self.live().count() as u32
    }

    /// Whether the desired size can be lowered with no risk that the cloud ends a busy instance,
    /// whatever it launches or anybody else writes meanwhile.
    pub fn may_withdraw(&self) -> bool {
        matches!(self.scale_in, ScaleIn::AllProtected | ScaleIn::Impossible)
            || self.live_count() == 0
    }

    /// The desired capacity that has no instance and is above the minimum.
    pub fn withdrawable(&self) -> u32 {
        self.desired.saturating_sub(self.live_count().max(self.min))
    }

    pub fn can_withdraw(&self) -> bool {
        self.withdrawable() > 0 && self.may_withdraw() && !self.launches_suspended
    }

    /// Whether a drained machine is parked. Those that are outdated are never started again, so the
    /// maximum has to bound them.
    pub fn has_room_to_park(&self) -> bool {
        self.options.parks
            && self.desired + self.lifecycle.parked.provider_ids.len() as u32 <= self.max
    }

    /// Whether instances beyond the desired size would stay.
    pub fn keeps_surplus(&self) -> bool {
        matches!(self.scale_in, ScaleIn::AllProtected | ScaleIn::Suspended)
    }

    /// Whether the cloud is about to end instances by itself, as in a rolling update.
    pub fn is_surging(&self) -> bool {
        self.rolling || (self.live_count() > self.desired && !self.keeps_surplus())
    }
}

/// What the cloud, or another system, does about a group's instances as they go.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct GroupLifecycle {
    /// The zones that a zonal shift has moved away from, named as [`Instance::zone`] is.
    pub shifted_zones: Vec<Sym>,
    /// The terminating instances that the operator's `--lifecycle-hook` holds for us to drain.
    pub hooked: Vec<Sym>,
    /// Who drains the group's interrupted and terminating nodes in our place, such as `EKS`.
    pub drained_by: Option<&'static str>,
    /// Who replaces the group's outdated instances in its own time, such as `GKE`.
    pub upgraded_by: Option<&'static str>,
    /// Who replaces the group's unhealthy nodes in our place, such as `a MachineHealthCheck`.
    pub repaired_by: Option<&'static str>,
    /// Why its protected instances cannot be removed, if their owner did not protect them. It is a
    /// clause, such as `its MachineDeployment is paused`.
    pub hold: Option<Sym>,
    pub parked: Parked,
    /// The instances that are as large as several of the template's nodes, and as how many.
    pub oversized: OrderedMap<Sym, u32>,
    /// Its Nodes' provider ids may have only their last part in common with its instances'.
    pub has_loose_ids: bool,
    /// The cloud launches a replacement by itself on a rebalance recommendation.
    pub rebalances: bool,
    /// Some of its instances are spot, whatever their labels say.
    pub is_spot: bool,
}

/// Machines that a group keeps switched off, as in a warm pool. They are not among its instances,
/// and do not count in its size.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Parked {
    /// How many of them a grow would start before it makes a new one.
    pub usable: u32,
    /// Of all of them, as far as the cloud tells.
    pub provider_ids: Vec<Sym>,
}

/// What the cloud would do to a group's instances if a write of ours left the desired size below
/// their number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ScaleIn {
    /// It ends instances of its own choice, without a drain.
    PicksVictims,
    /// It can end none, because every live instance is protected from scale-in.
    AllProtected,
    /// It ends none for now, because an operator has suspended that.
    Suspended,
    /// It cannot come to that: every write is conditional or relative, or names what it takes.
    Impossible,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Instance {
    /// The cloud's name for it, by which it is removed.
    pub id: Sym,
    /// What its Node's `spec.providerID` will be, once that is known.
    pub provider_id: Option<Sym>,
    pub zone: Option<Sym>,
    pub state: InstanceState,
    /// Protected from scale-in by its owner.
    pub protected: bool,
    /// Started from an earlier definition of the group than today's.
    pub outdated: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum InstanceState {
    Creating,
    Running,
    /// Powered off from outside the group. Unlike a [`Parked`] machine, it counts in `desired`.
    Stopped,
    /// On its way out of the group, and no longer counted in `desired`.
    Deleting,
    /// Listed and counted in `desired`, but the cloud gave up creating it.
    Failed(CloudError),
}

#[derive(Clone, Debug, PartialEq)]
pub struct LaunchFailure {
    /// By the cloud's clock. It tells one failure from the next and is not compared with ours.
    pub at: Timestamp,
    pub error: CloudError,
}

/// A group's definition of a new node. The planner joins it with what real nodes showed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct DeclaredTemplate {
    /// Changes whenever new machines would differ, as with a new launch template version.
    pub machine: String,
    /// The types that the group may launch. Nodes of other types say nothing about new ones.
    pub instance_types: Vec<Sym>,
    /// How many GPUs or other accelerators each of those types has, where the provider knows.
    pub accelerators: Vec<(Sym, u32)>,
    /// Labels that the operator declared. They win over what real nodes show.
    pub labels: Labels,
    /// Labels that the provider expects, such as OS and architecture. Real nodes win over them.
    pub assumed_labels: Labels,
    pub taints: Vec<Taint>,
    /// Where new nodes may land. The cloud is expected to fill the emptiest zone first.
    pub zones: Vec<Zone>,
    /// What the machine has, as far as known, devices included.
    pub capacity: Resources,
    /// The provider's realistic guess at allocatable.
    pub estimate: Resources,
    /// Allocatable that the operator declared. It wins over the estimate.
    pub declared: Resources,
    /// Put before a resource's name, this gives the tag that declares it.
    pub resource_tag_prefix: Option<Sym>,
    /// The DRA driver that offers its GPUs, and how many it has. Real nodes win over it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub dra_gpus: Option<(Sym, u32)>,
    /// How many volumes each CSI driver can attach. Real nodes win over them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attach_limits: Vec<AttachLimit>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Zone {
    pub name: Sym,
    /// The labels that a node has for being there, CSI zone labels included.
    pub labels: Labels,
}

/// A group's own values for settings that flags otherwise decide.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct GroupOptions {
    pub utilization_threshold: Option<f64>,
    pub gpu_utilization_threshold: Option<f64>,
    pub unneeded_time: Option<Duration>,
    pub unready_time: Option<Duration>,
    pub max_provision_time: Option<Duration>,
    pub max_startup_time: Option<Duration>,
    pub ignore_daemonsets_utilization: Option<bool>,
    /// The group is only ever empty or at its maximum.
    pub zero_or_max: bool,
    pub protections: Protections,
    /// What one node costs an hour, by the operator's word. Finite and not negative.
    pub price: Option<f64>,
    /// An unneeded node's machine is parked, where the provider can do that, and not deleted.
    pub parks: bool,
    /// What this cluster is called in the group's tags, besides `--cluster-name`.
    pub cluster_names: Vec<Sym>,
}

/// Drain rules that hold on a group's nodes whatever the flags say.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Protections {
    pub local_storage: bool,
    /// Unlike the flag's, this protection does not run out as the pod ages.
    pub system_pods: bool,
}

/// The one error type of every cloud.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
#[error("{kind} ({code}): {message}")]
pub struct CloudError {
    pub kind: CloudErrorKind,
    /// The cloud's own code, such as `InsufficientInstanceCapacity`.
    pub code: String,
    pub message: String,
}

impl CloudError {
    pub fn new(kind: CloudErrorKind, code: impl Into<String>, message: impl Into<String>) -> Self {
        Self { kind, code: code.into(), message: message.into() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, derive_more::Display)]
pub enum CloudErrorKind {
    /// Credentials are missing or refused, or lack a permission.
    #[display("denied")]
    Denied,
    #[display("quota exceeded")]
    Quota,
    #[display("out of capacity")]
    OutOfCapacity,
    /// Turned away unprocessed, so it is safe to send again.
    #[display("throttled")]
    Throttled,
    #[display("not found")]
    NotFound,
    /// Understood and turned down for another reason; sending it again will not help.
    #[display("rejected")]
    Rejected,
    /// No clear answer. A write that ends so may have taken effect.
    #[display("no clear answer")]
    Transient,
}
