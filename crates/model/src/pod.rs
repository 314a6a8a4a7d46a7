//! A pod: a name, a place, and pointers to what it shares with its replicas.

use std::{fmt, sync::Arc, time::Duration};

use crate::{Interned, Labels, ObjectKey, PodShape, Sym, Timestamp};

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct PodKey {
    pub namespace: Sym,
    pub name: Arc<str>,
}

impl fmt::Display for PodKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

/// A pod that has not finished. Succeeded and Failed pods never enter the `ClusterState`.
#[derive(Clone, Debug, PartialEq)]
pub struct Pod {
    pub key: PodKey,
    pub uid: Box<str>,
    pub created: Timestamp,
    pub shape: Interned<PodShape>,
    pub labels: Labels,
    pub claims: Box<[ClaimRef]>,
    /// The owner reference marked as its controller.
    pub owner: Option<Interned<Owner>>,
    pub eviction: Interned<EvictionPolicy>,
    pub node: Option<Sym>,
    pub nominated_node: Option<Sym>,
    pub scheduling: Scheduling,
    pub termination: Option<Termination>,
    pub status: Interned<PodStatus>,
}

impl Pod {
    pub fn is_daemon(&self) -> bool {
        self.eviction.marked_daemon
            || self.owner.as_ref().is_some_and(|owner| owner.kind == OwnerKind::DaemonSet)
    }

    /// Its claims and inline disks.
    #[inline]
    pub fn volume_count(&self) -> usize {
        self.claims.len() + self.shape.disks.len()
    }

    pub fn resource_claims(&self) -> impl Iterator<Item = ObjectKey> {
        self.status.resource_claims.iter().map(|it| ObjectKey::new(&self.key.namespace, &it.1))
    }

    /// Whether it belongs to its node and goes with it: a DaemonSet or mirror pod.
    pub fn is_node_bound(&self) -> bool {
        self.is_daemon() || self.eviction.mirror
    }

    /// Whether it ends by itself, as the pods of Jobs, CI runners and workflow engines do.
    pub fn is_short_lived(&self) -> bool {
        self.eviction.runs_to_completion
            || self.eviction.safe_to_evict == SafeToEvict::OnCompletion
            || self.owner.as_ref().is_some_and(|owner| owner.kind == OwnerKind::Job)
    }

    /// The Job that owns it.
    pub fn job(&self) -> Option<ObjectKey> {
        let owner = self.owner.as_ref().filter(|owner| owner.kind == OwnerKind::Job)?;
        Some(ObjectKey::new(&self.key.namespace, &owner.name))
    }

    /// What it holds against its Job's `backoffLimit` that the Job's status does not show.
    pub fn uncounted_failures(&self) -> u32 {
        let is_lost = self.termination.is_some() || self.status.health == Health::Failed;
        self.status.restarts.saturating_add(u32::from(is_lost && self.status.tracked))
    }
}

/// The parts of a pod's state that decide what evicting it costs. Each is kept only for the pods
/// that need it, so that nearly all pods share a few values.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct PodStatus {
    pub health: Health,
    /// `status.startTime`, under [`DoNotDisrupt::For`].
    pub started: Option<Timestamp>,
    /// It has the Job controller's finalizer, which stays until its end has been counted.
    pub tracked: bool,
    /// Of the containers of a Job's pod with `restartPolicy: OnFailure`.
    pub restarts: u32,
    /// How often earlier pods of its completion index have failed.
    pub index_failures: u32,
    /// Of a Job's pod: the status of each condition that is not the kubelet's or the scheduler's.
    pub conditions: Vec<(Sym, Sym)>,
    /// The ResourceClaim behind each name in `spec.resourceClaims`. The one that the scheduler made
    /// for extended resources has an empty name.
    pub resource_claims: Vec<(Sym, Sym)>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Health {
    /// In the phase Pending.
    Pending,
    /// Running, and not Ready.
    Unready,
    /// Also a pod that has no status, since budgets guard ready pods most.
    #[default]
    Ready,
    /// Seen only when a Job's pods are read.
    Failed,
}

/// What the `PodScheduled` condition says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scheduling {
    /// No condition, or False without a reason.
    Unseen,
    Unschedulable {
        since: Timestamp,
    },
    /// Has scheduling gates.
    Gated,
    /// Bound, or False for some other reason.
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Termination {
    /// `deletionTimestamp`: when the grace period ends, not when it began.
    pub due: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ClaimRef {
    /// For a generic ephemeral volume, `POD-VOLUME`.
    pub name: Sym,
    /// A generic ephemeral volume: made with the pod and deleted with it.
    pub ephemeral: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Owner {
    pub kind: OwnerKind,
    pub name: Sym,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum OwnerKind {
    ReplicaSet,
    ReplicationController,
    StatefulSet,
    Job,
    DaemonSet,
    /// Any other kind, and a kind with a built-in name from another API group.
    Custom(Sym),
}

impl fmt::Display for OwnerKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Custom(kind) => kind.fmt(f),
            built_in => fmt::Debug::fmt(built_in, f),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum SafeToEvict {
    #[default]
    Unstated,
    Yes,
    No,
    OnCompletion,
}

/// The `karpenter.sh/do-not-disrupt` annotation of a pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum DoNotDisrupt {
    Always,
    /// Counted from the pod's start.
    For(Duration),
}

/// What a pod's annotations and spec say about disturbing it, and about scaling up for it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct EvictionPolicy {
    pub safe_to_evict: SafeToEvict,
    pub do_not_disrupt: Option<DoNotDisrupt>,
    /// A feature that a node must declare to be given this pod, which older kubelets do not.
    pub node_feature: Option<Sym>,
    /// The first hostPath or disk-backed emptyDir volume that is not listed as safe to evict.
    pub local_volume: Option<Sym>,
    pub mirror: bool,
    /// Its `restartPolicy` is `Never` or `OnFailure`.
    pub runs_to_completion: bool,
    /// The `daemonset-pod` annotation.
    pub marked_daemon: bool,
    /// The `enable-ds-eviction` annotation.
    pub evict_daemon: Option<bool>,
    /// `terminationGracePeriodSeconds`, with Kubernetes' default of 30 s filled in.
    pub grace: Duration,
    /// The `pod-scale-up-delay` annotation.
    pub scale_up_delay: Option<Duration>,
    pub surge: Surge,
    pub cost: Option<EvictionCost>,
    pub accepts_spot: bool,
    /// Its own `tolerationSeconds` for a node that is down. `Duration::MAX` is for ever.
    pub unready_toleration: Option<Duration>,
}

impl EvictionPolicy {
    /// How long Kubernetes leaves the pod on a node that is down.
    pub fn time_on_dead_node(&self) -> Duration {
        self.unready_toleration.unwrap_or(Duration::from_secs(300))
    }
}

/// In millionths of the currency, so that it can be hashed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct EvictionCost(u64);

impl EvictionCost {
    pub fn new(amount: f64) -> Self {
        Self((amount * 1e6) as u64)
    }

    pub fn amount(self) -> f64 {
        self.0 as f64 / 1e6
    }
}

/// Whether a pod's replacement is started before the pod is evicted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Surge {
    #[default]
    No,
    /// It has [`names::SURGE`](crate::names::SURGE).
    Wanted,
    /// It has been taken out of its ReplicaSet, which so makes another. [`Pod::owner`] is still
    /// that ReplicaSet.
    Released,
}
