//! Controllers, budgets and the other small objects that decisions read.

use std::sync::Arc;

use crate::{Health, Job, Labels, OwnerKind, Pod, Selector, Sym};

/// A ReplicaSet, ReplicationController, StatefulSet or Job.
#[derive(Clone, Debug, PartialEq)]
pub struct Controller {
    pub kind: OwnerKind,
    pub namespace: Sym,
    pub name: Sym,
    /// `spec.replicas`, or a Job's `spec.parallelism`.
    pub replicas: u32,
    /// How many pods it would have at this moment, if making one took no time. Zero for one that is
    /// suspended, finished or being deleted, and for one that waits for each pod before the next.
    pub wanted_at_once: u32,
    /// `None` for the other kinds, and for a Job that could not be understood.
    pub job: Option<Job>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct DaemonSet {
    pub namespace: Sym,
    pub name: Sym,
    /// The pod it would start: owned by it, and with the tolerations that its controller adds.
    pub pod: Arc<Pod>,
}

/// A PodDisruptionBudget.
#[derive(Clone, Debug, PartialEq)]
pub struct Pdb {
    pub namespace: Sym,
    pub name: Sym,
    /// `None` matches no pod.
    pub selector: Option<Selector>,
    /// Zero while the status lags behind the spec, as the eviction API then refuses too.
    pub disruptions_allowed: u32,
    /// Its `unhealthyPodEvictionPolicy` is `AlwaysAllow`, or it has the healthy pods it asks for.
    pub lets_unready_go: bool,
    /// It asks for all the pods that it expects, so it allows no disruption however well they are.
    pub wants_every_pod: bool,
}

impl Pdb {
    pub fn covers(&self, pod: &Pod) -> bool {
        self.namespace == pod.key.namespace
            && self.selector.as_ref().is_some_and(|selector| selector.matches(&pod.labels))
    }

    /// Whether evicting a pod that it covers takes one of its disruptions.
    pub fn charges_for(&self, pod: &Pod) -> bool {
        match pod.status.health {
            Health::Ready => true,
            Health::Unready => !self.lets_unready_go,
            Health::Pending | Health::Failed => false,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Namespace {
    pub name: Sym,
    pub labels: Labels,
    /// From the [`crate::names::PAUSE`] annotation.
    pub pause: Pause,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Pause {
    #[default]
    None,
    ScaleDown,
    All,
}

impl Pause {
    /// Whoever mistypes a brake meant to brake, so an unknown word pauses scale-down.
    pub fn from_annotation(value: Option<&str>) -> Self {
        match value.map(|value| value.trim().to_ascii_lowercase()).as_deref() {
            None => Self::None,
            Some("all") => Self::All,
            Some(_) => Self::ScaleDown,
        }
    }
}

/// The priority expander's ConfigMap.
#[derive(Clone, Debug, PartialEq)]
pub struct PriorityConfig {
    pub namespace: Sym,
    pub name: Sym,
    /// The text under the key `priorities`, empty if there is none.
    pub priorities: Arc<str>,
}

impl PriorityConfig {
    pub const NAME: &str = "cluster-autoscaler-priority-expander";
}
