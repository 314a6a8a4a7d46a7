//! `windlass explain pod`.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize};
use windlass_model::{Amount, ClusterState, Pod, PodKey, Resource, Scheduling, Timestamp};
use windlass_plan::{NoDemand, PodOutcome};

use super::{Reason, Resize, Scene, Stamp, pending::is_served};
use crate::{Unanswered, frame::whole_seconds};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PodExplanation {
    #[serde(flatten)]
    pub stamp: Stamp,
    /// `NAMESPACE/NAME`.
    pub pod: String,
    pub workload: Option<String>,
    pub requests: BTreeMap<String, String>,
    /// The node that it is on.
    pub node: Option<String>,
    pub pending_since: Option<Timestamp>,
    /// It has a node, or will get one if nobody does anything.
    pub served: bool,
    pub reason: Reason,
    /// The resize that brings its node.
    pub scale_up: Option<Resize>,
    /// Why each group cannot help, the most useful first.
    pub groups: Vec<GroupReason>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GroupReason {
    pub group: String,
    pub reason: Reason,
}

impl PodExplanation {
    pub(crate) fn find(
        scene: &Scene,
        key: &PodKey,
        cluster: Option<&ClusterState>,
    ) -> Result<Self, Unanswered> {
        let missing = || Unanswered::NoSuchPod(key.clone());
        let current = cluster.map(|it| it.pod(key).ok_or_else(missing)).transpose()?;
        let planned = scene.frame.plan.pods.iter().find_map(|report| {
            Some((report.pods.iter().find(|pod| pod.key == *key)?, &report.answer))
        });
        let has_moved_on = |planned: &Pod, now: &Pod| now.uid != planned.uid || now.node.is_some();
        match (planned, current) {
            (Some((pod, answer)), now) if !now.is_some_and(|now| has_moved_on(pod, now)) => {
                Ok(Self::planned(scene, pod, answer))
            }
            (_, Some(pod)) => {
                let why = NoDemand::of(pod);
                let served = matches!(why, NoDemand::Bound(_) | NoDemand::Nominated(_));
                Ok(Self::new(scene, pod, served, (&why).into()))
            }
            (_, None) => Err(Unanswered::Busy(key.clone())),
        }
    }

    fn planned(scene: &Scene, pod: &Arc<Pod>, answer: &PodOutcome) -> Self {
        let mut view = Self::new(scene, pod, is_served(answer), answer.into());
        match answer {
            PodOutcome::Bought(group) => view.scale_up = scene.frame.resize(group),
            PodOutcome::Coming(group) | PodOutcome::Learning(group) => {
                view.scale_up = scene.board.history().resize(group, Some(pod));
            }
            PodOutcome::NoGroup(verdicts) | PodOutcome::GangTooLarge { verdicts, .. } => {
                view.groups.extend(verdicts.iter().map(|it| GroupReason {
                    group: it.group.to_string(),
                    reason: (&it.obstacle).into(),
                }))
            }
            _ => {}
        }
        view
    }

    fn new(scene: &Scene, pod: &Pod, served: bool, reason: Reason) -> Self {
        Self {
            stamp: scene.stamp(),
            pod: pod.key.to_string(),
            workload: workload(pod),
            requests: requests(pod),
            node: pod.node.as_ref().map(ToString::to_string),
            pending_since: pod.node.is_none().then(|| pending_since(pod)),
            served,
            reason,
            scale_up: None,
            groups: Vec::new(),
        }
    }
}

pub(super) fn workload(pod: &Pod) -> Option<String> {
    pod.owner.as_ref().map(|owner| format!("{} {}", owner.kind, owner.name))
}

pub(super) fn requests(pod: &Pod) -> BTreeMap<String, String> {
    let requests = pod.shape.requests.iter().filter(|(resource, _)| *resource != Resource::Pods);
    requests.map(|(it, amount)| (it.to_string(), Amount(&it, amount).to_string())).collect()
}

pub(super) fn pending_since(pod: &Pod) -> Timestamp {
    whole_seconds(match pod.scheduling {
        Scheduling::Unschedulable { since } => since.max(pod.created),
        _ => pod.created,
    })
}
