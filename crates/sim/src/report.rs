//! What a run came to.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use derive_more::Display;
use serde::Serialize;
use windlass_engine::Observer;

use crate::{Rule, RuleTally};

/// Times are in seconds of virtual time, from the start of the run.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Report {
    pub version: u32,
    pub seed: u64,
    pub duration_seconds: f64,
    pub pods: PodWaits,
    pub nodes: NodeTotals,
    pub groups: Vec<GroupTotals>,
    /// The sum over the groups that have a price, if any has.
    pub cost: Option<f64>,
    pub utilization: Utilization,
    /// Pods that the autoscaler evicted, DaemonSet pods aside.
    pub evictions: u32,
    /// Why each pod was still pending at the end, by the planner's last pass.
    pub pending_pods: Vec<Explanation>,
    /// Why each node was still there.
    pub remaining_nodes: Vec<Explanation>,
    /// The swaps that were possible or under way at the end, each with the nodes that it gives up.
    pub swaps: Vec<Explanation>,
    /// How often each kind of call was made and each kind of fault struck.
    pub counts: BTreeMap<&'static str, u64>,
    pub timeline: Vec<Entry>,
    /// The Kubernetes Events that the autoscaler recorded.
    pub events: Vec<RecordedEvent>,
    pub violations: Vec<Violation>,
    /// Breaches of the liveness rules: something that was owed did not happen in time.
    pub stalls: Vec<Stall>,
    #[serde(skip)]
    pub rules: RuleTally,
    /// Idle instances that the cloud ended because a write of ours left the size too low. With a
    /// pod on it, such an instance is a violation.
    pub withdraw_races: u32,
    /// What was not at rest when the run ended. A run that ends in mid-action has some.
    pub unsettled: Vec<String>,
}

impl Report {
    pub const VERSION: u32 = 1;
}

/// From creation to binding. DaemonSet pods and pods running from the start are left out; a pod
/// that was never bound counts with the time it waited.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct PodWaits {
    pub scheduled: u32,
    pub still_waiting: u32,
    /// They waited for over ten seconds, as a pod does whose node has to boot.
    pub delayed: u32,
    pub median_seconds: f64,
    pub p99_seconds: f64,
    pub max_seconds: f64,
}

/// Instances, whether or not they became Nodes, and Nodes outside any group.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct NodeTotals {
    pub at_start: u32,
    pub peak: u32,
    pub at_end: u32,
    pub launched: u32,
    /// By the autoscaler.
    pub removed: u32,
    pub hours: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct GroupTotals {
    pub id: String,
    pub desired_at_end: u32,
    pub nodes: NodeTotals,
    /// Its instances' hours at its price, if it has one.
    pub cost: Option<f64>,
}

/// The pods or nodes that share a reason.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Explanation {
    pub names: Vec<String>,
    pub reason: String,
}

/// Requests over allocatable, from 0 to 1, across all Nodes and the whole run.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Utilization {
    pub cpu: f64,
    pub memory: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Display)]
#[display("{}  {:<8}  {text}", clock(*at_seconds), source.name())]
pub struct Entry {
    pub at_seconds: f64,
    pub source: Source,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    /// The autoscaler, with its reason.
    Decision,
    /// A step of the scenario.
    Change,
    Fault,
    /// The cloud or the cluster: a node turned Ready, or went.
    World,
}

impl Source {
    /// As a timeline shows it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Decision => "windlass",
            Self::Change => "change",
            Self::Fault => "fault",
            Self::World => "cluster",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct RecordedEvent {
    pub at_seconds: f64,
    /// `pod/NAMESPACE/NAME`, `node/NAME`, `status` or `priorities`.
    pub object: String,
    pub reason: &'static str,
    pub message: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Display)]
#[display("{}  {promise:?}: {text}", clock(*at_seconds))]
pub struct Violation {
    pub at_seconds: f64,
    pub promise: Promise,
    pub text: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Display)]
#[display("{}  {rule:?}: {text}", clock(*at_seconds))]
pub struct Stall {
    pub at_seconds: f64,
    pub rule: Rule,
    pub text: String,
}

/// The safety promises.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Promise {
    /// No protected pod is disturbed, and no budget broken.
    ProtectedPods,
    /// The desired size is lowered only to take back capacity that does not exist.
    Withdrawal,
    /// No limit is passed, and writes to a group go one at a time, each after a fresh read.
    Limits,
    /// A kill causes no second purchase, leaves no mark behind and lifts no operator's cordon.
    Restart,
    /// Nothing is removed without the Lease or on stale data.
    FreshData,
    /// One broken group does not stop the others.
    Isolation,
    /// A pod whose constraints cannot be evaluated is not moved.
    Unevaluated,
    /// A swap saves what it must, keeps to its caps, and evicts nothing before its nodes are Ready.
    Replacement,
    /// No removal takes room that a CapacityBuffer needs.
    Headroom,
    /// Pods that start together get nodes together or not at all, and keep them.
    AllOrNothing,
    /// Nodes are replaced for their own sake only with cause, never in bulk, and gently.
    Lifecycle,
}

/// How far a run has come.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Progress {
    pub at_seconds: f64,
    pub duration_seconds: f64,
    pub nodes: u32,
    pub waiting_pods: u32,
}

/// Told of a run as it goes. `()` listens to nothing.
pub trait Listener {
    fn entry(&mut self, _entry: &Entry) {}

    /// Called once in every [`tick`](Self::tick). Virtual time stands still meanwhile.
    fn progress(&mut self, _progress: Progress) {}

    fn tick(&self) -> Duration {
        Duration::from_secs(60)
    }

    /// Asked after each `progress`. True ends the run early.
    fn has_seen_enough(&self) -> bool {
        false
    }

    /// Who else is to see the loop's passes and decisions.
    fn observer(&self) -> Option<Arc<dyn Observer>> {
        None
    }
}

impl Listener for () {}

/// Seconds as `1:02:03`.
pub fn clock(seconds: f64) -> String {
    let seconds = seconds as u64;
    format!("{}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60)
}
