//! `windlass explain node`.

use std::{cmp::Reverse, collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize};
use windlass_engine::holds;
use windlass_model::{
    Amount, ClusterState, OrderedSet, Pod, PodKey, Resources, Sym, Timestamp, names,
};
use windlass_plan::{Cause, NoSwap, NodeReport, NodeVerdict, UnremovableReason, Wait};

use super::{
    Entry, Matches, NodeLifecycle, Past, Price, Reason, Record, RecordKind, Scene, Stamp,
    SwapStatus, devices, load::percent, pod, scale_down,
};
use crate::{Unanswered, frame::Frame};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NodeExplanation {
    #[serde(flatten)]
    pub stamp: Stamp,
    pub node: String,
    pub group: Option<String>,
    pub instance_type: Option<String>,
    pub zone: Option<String>,
    pub price: Option<Price>,
    /// The swap that it is part of, be that under way or only possible.
    pub swap: Option<SwapStatus>,
    /// Why it is in none, unless `reason` says so.
    #[serde(default)]
    pub no_swap: Option<Reason>,
    /// Set if it is interrupted, unhealthy, outdated or expired.
    #[serde(default)]
    pub lifecycle: Option<NodeLifecycle>,
    pub state: NodeState,
    pub reason: Reason,
    /// What else keeps it. Empty where `pods` is `None`.
    #[serde(default)]
    pub other_holds: Vec<Reason>,
    /// The pod that the reason names.
    pub held_by: Option<String>,
    pub since: Option<Timestamp>,
    pub earliest_removal: Option<Timestamp>,
    /// What an unneeded node waits for besides its own reason.
    pub cluster_wait: Option<Reason>,
    pub resources: Vec<ResourceUse>,
    /// The largest first. `None` if it is gone, or the loop was too busy to list them.
    pub pods: Option<Vec<HostedPod>>,
    pub decisions: Vec<Entry>,
    /// Oldest first.
    #[serde(default)]
    pub history: Vec<Record>,
    /// Set if it was not asked for by its whole name.
    #[serde(default)]
    pub matches: Option<Matches>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NodeState {
    Needed,
    /// It might go, but for a pod or a mark.
    Held,
    Unneeded,
    Leaving,
    Starting,
    Unready,
    Unmanaged,
    /// Only the history knows it.
    Gone,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ResourceUse {
    pub name: String,
    pub requested: String,
    pub allocatable: String,
    pub percent: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HostedPod {
    pub pod: String,
    pub workload: Option<String>,
    pub requests: BTreeMap<String, String>,
}

impl NodeState {
    pub(super) fn of(frame: &Frame, report: &NodeReport) -> Self {
        let is_ours = || report.node.marks.taint(names::DELETION_TAINT).is_some();
        let has = |cause| {
            frame
                .plan
                .lifecycle
                .iter()
                .any(|it| it.cause == cause && it.node.name == report.node.name)
        };
        match &report.verdict {
            NodeVerdict::Leaving if has(Cause::Dead) || (!is_ours() && has(Cause::Terminating)) => {
                Self::Unready
            }
            NodeVerdict::Stays(UnremovableReason::Starting(_)) => Self::Starting,
            NodeVerdict::Stays(UnremovableReason::Parked) => Self::Unmanaged,
            // A node that we remove stops being Ready as a matter of course.
            NodeVerdict::Leaving if is_ours() => Self::Leaving,
            _ if !report.node.conditions.ready => Self::Unready,
            NodeVerdict::Leaving => Self::Leaving,
            NodeVerdict::Unneeded { .. } | NodeVerdict::Stays(UnremovableReason::BeingReplaced) => {
                Self::Unneeded
            }
            NodeVerdict::Stays(UnremovableReason::Unmanaged) => Self::Unmanaged,
            NodeVerdict::Stays(keep) if scale_down::is_blocking(keep) => Self::Held,
            NodeVerdict::Stays(_) => Self::Needed,
        }
    }
}

impl NodeExplanation {
    /// `name` is that of a node, present or gone, or a part of one.
    pub(crate) fn find(
        scene: &Scene,
        past: &Past,
        name: &str,
        cluster: Option<&ClusterState>,
    ) -> Result<Self, Unanswered> {
        let part = name.trim().trim_start_matches("node/");
        if let Some(view) = Self::exactly(scene, past, &part.into(), cluster) {
            return Ok(view);
        }
        let present = scene.frame.plan.nodes.iter().map(|it| &it.node.name);
        let all =
            present.chain(past.nodes().rev()).filter(|it| !part.is_empty() && it.contains(part));
        let names = Vec::from_iter(OrderedSet::from_iter(all));
        let first = names.first().and_then(|it| Self::exactly(scene, past, it, cluster));
        let first = first.ok_or_else(|| Unanswered::NoSuchNode(name.into(), past.reach))?;
        Ok(Self { matches: Some(Matches::new(name, &names)), ..first })
    }

    pub(crate) fn exactly(
        scene: &Scene,
        past: &Past,
        name: &Sym,
        cluster: Option<&ClusterState>,
    ) -> Option<Self> {
        let found = scene.frame.nodes().find(|(report, _)| report.node.name == *name);
        let Some((report, requested)) = found else {
            return Some(Self::gone(scene, past, name, past.latest_of_node(name)?));
        };
        let brief = Self::of(scene, past, report, requested);
        let (Some(cluster), frame) = (cluster, &scene.frame) else { return Some(brief) };
        let mut holds =
            holds(cluster, &frame.settings, frame.time, report, &frame.plan.groups).into_iter();
        let first = holds.next().map_or_else(|| report.verdict.clone(), NodeVerdict::Stays);
        Some(Self {
            reason: (&first).into(),
            held_by: held_by(&first).map(ToString::to_string),
            other_holds: holds.map(|it| (&it).into()).collect(),
            pods: Some(hosted(cluster.pods_on(name))),
            ..brief
        })
    }

    fn gone(scene: &Scene, past: &Past, name: &Sym, latest: &Record) -> Self {
        let reason = match latest.kind {
            RecordKind::Removal | RecordKind::Drain => Reason::new("removed", &latest.text, None),
            RecordKind::Lost => Reason::new("lost", &latest.text, None),
            _ => Reason::new("gone", format!("its end is not in the history{}", past.reach), None),
        };
        Self {
            stamp: scene.stamp(),
            node: name.to_string(),
            group: latest.group.as_ref().map(ToString::to_string),
            instance_type: None,
            zone: None,
            price: None,
            swap: None,
            no_swap: None,
            lifecycle: None,
            state: NodeState::Gone,
            other_holds: Vec::new(),
            held_by: None,
            since: (reason.code != "gone").then_some(latest.time),
            reason,
            earliest_removal: None,
            cluster_wait: None,
            resources: Vec::new(),
            pods: None,
            decisions: decisions(past, name),
            history: past.story_of_node(name),
            matches: None,
        }
    }

    fn of(scene: &Scene, past: &Past, report: &NodeReport, requested: &Resources) -> Self {
        let (frame, node) = (&scene.frame, &report.node);
        let label = |key| node.labels.get_str(key).map(ToString::to_string);
        let cluster_wait = frame.plan.removals_wait.as_ref().filter(
            |it| matches!(&report.verdict, NodeVerdict::Unneeded { wait, .. } if wait != *it),
        );
        let mut resources: Vec<_> = devices::offered(node).iter().collect();
        resources.sort();
        let resources = resources.into_iter().map(|(resource, allocatable)| ResourceUse {
            name: resource.to_string(),
            requested: Amount(&resource, requested.get(&resource)).to_string(),
            allocatable: Amount(&resource, allocatable).to_string(),
            percent: percent(requested.get(&resource), allocatable).unwrap_or(0),
        });
        let costs = &frame.plan.costs;
        let swap = SwapStatus::of_node(&costs.swaps, &node.name);
        let is_eligible = matches!(&report.verdict, NodeVerdict::Stays(keep)
            if keep.is_lack_of_room() || matches!(keep, UnremovableReason::Busy { .. }));
        let no_swap =
            is_eligible.then(|| costs.no_swaps.get(&node.name).unwrap_or(&NoSwap::NotSearched));
        let lifecycle = frame.plan.lifecycle.iter().find(|it| it.node.name == node.name);
        let priced = costs.groups.iter().find(|it| Some(&it.group) == report.group.as_ref());
        Self {
            stamp: scene.stamp(),
            node: node.name.to_string(),
            group: report.group.as_ref().map(ToString::to_string),
            instance_type: label(names::INSTANCE_TYPE),
            zone: label(names::ZONE),
            price: priced.map(|it| it.price.into()),
            no_swap: no_swap.filter(|_| swap.is_none()).map(Reason::from),
            swap,
            lifecycle: lifecycle.map(|it| NodeLifecycle::of(frame, it)),
            state: NodeState::of(frame, report),
            reason: (&report.verdict).into(),
            held_by: held_by(&report.verdict).map(ToString::to_string),
            since: scale_down::since(frame, report),
            earliest_removal: scale_down::earliest_removal(frame, report),
            cluster_wait: cluster_wait.map(Reason::from),
            resources: resources.collect(),
            other_holds: Vec::new(),
            pods: None,
            decisions: decisions(past, &node.name),
            history: past.story_of_node(&node.name),
            matches: None,
        }
    }
}

fn decisions(past: &Past, node: &str) -> Vec<Entry> {
    let is_about_it = |it: &&Entry| it.node.iter().chain(&it.other_nodes).any(|it| it == node);
    past.decisions.iter().filter(is_about_it).cloned().collect()
}

pub(super) fn held_by(verdict: &NodeVerdict) -> Option<&PodKey> {
    match verdict {
        NodeVerdict::Stays(
            UnremovableReason::Blocked { pod, .. } | UnremovableReason::NoRoom { pod, .. },
        )
        | NodeVerdict::Stays(
            UnremovableReason::Awaited(pod)
            | UnremovableReason::NoMargin(pod)
            | UnremovableReason::RoomRefused(pod)
            | UnremovableReason::Parted { pod, .. },
        )
        | NodeVerdict::Unneeded { wait: Wait::Pod(pod), .. } => Some(pod),
        _ => None,
    }
}

fn hosted(pods: &[Arc<Pod>]) -> Vec<HostedPod> {
    let mut pods: Vec<_> = pods.iter().collect();
    pods.sort_by_key(|it| (Reverse((it.shape.requests.cpu, it.shape.requests.memory)), &it.key));
    let view = |it: &Arc<Pod>| HostedPod {
        pod: it.key.to_string(),
        workload: pod::workload(it),
        requests: pod::requests(it),
    };
    pods.into_iter().map(view).collect()
}
