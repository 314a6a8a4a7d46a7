//! `windlass explain pod`.

use std::{cmp::Reverse, collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize};
use windlass_model::{Amount, ClusterState, Pod, PodKey, Resource, Scheduling, Timestamp};
use windlass_plan::{NoDemand, PodOutcome};

use super::{
    Past, Reason, Record, RecordKind, Resize, Scene, Stamp, Workload, pending::is_served,
    workload::TypedName,
};
use crate::{Unanswered, frame::whole_seconds};

const MOST_MATCHES: usize = 50;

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
    /// Only the history knows it.
    #[serde(default)]
    pub gone: bool,
    /// Of this pod, or of all that match. Oldest first.
    #[serde(default)]
    pub history: Vec<Record>,
    /// Set if it was not asked for by its whole name.
    #[serde(default)]
    pub matches: Option<Matches>,
}

/// What a name may stand for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Matches {
    pub name: String,
    pub count: usize,
    /// The first of them, led by the one that is explained.
    pub names: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GroupReason {
    pub group: String,
    pub reason: Reason,
}

impl PodExplanation {
    /// `name` is that of a pod or a workload, or a part of one.
    pub(crate) fn find(
        scene: &Scene,
        past: &Past,
        name: &str,
        cluster: Option<&ClusterState>,
    ) -> Result<Self, Unanswered> {
        let is_namespace = |word: &str| {
            let present = cluster.into_iter().flat_map(|it| it.pods()).map(|it| &it.key);
            present.chain(past.pods().map(|(key, _)| key)).any(|it| it.namespace == word)
        };
        let typed = TypedName::new(name, is_namespace);
        if let Some(view) = Self::exactly(scene, past, &typed.key(), cluster) {
            return Ok(view);
        }
        let cluster = cluster.ok_or_else(|| Unanswered::Busy(format!("pod {name}")))?;
        let keys = search(&typed, past, cluster);
        let first = keys.first().and_then(|it| Self::exactly(scene, past, it, Some(cluster)));
        Ok(Self {
            history: past.story_of_pods(keys.iter().copied()),
            matches: Some(Matches::new(name, &keys)),
            ..first.ok_or_else(|| Unanswered::NoSuchPod(name.into(), past.reach))?
        })
    }

    /// Without `cluster`, only pending pods are known.
    pub(crate) fn exactly(
        scene: &Scene,
        past: &Past,
        key: &PodKey,
        cluster: Option<&ClusterState>,
    ) -> Option<Self> {
        let current = cluster.map(|it| it.pod(key));
        let planned = || {
            scene.frame.plan.pods.iter().find_map(|report| {
                Some((report.pods.iter().find(|pod| pod.key == *key)?, &report.answer))
            })
        };
        let view = match current {
            None => planned().map(|(pod, answer)| Self::planned(scene, pod, answer))?,
            Some(None) => Self::gone(scene, past, key, past.latest_of_pod(key)?),
            Some(Some(now)) => match now.node.is_none().then(planned).flatten() {
                Some((pod, answer)) if pod.uid == now.uid => Self::planned(scene, pod, answer),
                _ => {
                    let why = NoDemand::of(now);
                    let served = matches!(why, NoDemand::Bound(_) | NoDemand::Nominated(_));
                    Self::new(scene, now, served, (&why).into())
                }
            },
        };
        Some(Self { history: past.story_of_pods([key]), ..view })
    }

    fn gone(scene: &Scene, past: &Past, key: &PodKey, latest: &Record) -> Self {
        let returns = latest.workload.as_ref().is_some_and(|it| it.starts_with("StatefulSet "));
        let doubt = if returns { "; a pod of its name may have run since" } else { "" };
        let reason = match (latest.kind, &latest.node) {
            (RecordKind::Eviction, Some(node)) => Reason::new(
                "evicted",
                format!("it was evicted from node {node}: {}{doubt}", latest.text),
                None,
            ),
            (RecordKind::Lost, _) => Reason::new("lost", latest.told().text, None),
            (_, Some(_)) => Reason::new(
                "gone",
                format!("no eviction of it is in the history{}", past.reach),
                None,
            ),
            (_, None) => Reason::new("gone", "it was deleted before it got a node", None),
        };
        Self {
            stamp: scene.stamp(),
            pod: key.to_string(),
            gone: true,
            workload: latest.workload.as_ref().map(ToString::to_string),
            requests: BTreeMap::new(),
            node: None,
            pending_since: None,
            served: false,
            reason,
            scale_up: None,
            groups: Vec::new(),
            history: Vec::new(),
            matches: None,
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
            gone: false,
            history: Vec::new(),
            matches: None,
        }
    }
}

impl Matches {
    pub(super) fn new(name: &str, all: &[impl ToString]) -> Self {
        let names = all.iter().take(MOST_MATCHES).map(ToString::to_string).collect();
        Self { name: name.into(), count: all.len(), names }
    }
}

/// The pods, present or gone, that come closest to a name. Those that somebody would ask about come
/// first: the pending ones, and then the latest to be evicted or lost.
fn search<'a>(typed: &TypedName, past: &'a Past, cluster: &'a ClusterState) -> Vec<&'a PodKey> {
    let present = cluster.pods().map(|pod| {
        let owner = pod.owner.as_ref().map(|it| it.name.as_str());
        (&pod.key, [Workload::of(pod).map(|it| it.name), owner])
    });
    let gone = past.pods().filter(|(key, _)| cluster.pod(key).is_none());
    let all = present.chain(gone.map(|(key, latest)| (key, latest.workload_names())));
    let mut found =
        Vec::from_iter(all.filter_map(|(key, names)| Some((typed.closeness(key, names)?, key))));
    let closest = found.iter().map(|(closeness, _)| *closeness).min();
    found.retain(|(closeness, _)| Some(*closeness) == closest);
    found.sort_by_cached_key(|(_, key)| {
        let (pod, latest) = (cluster.pod(key), past.latest_of_pod(key));
        let evicted = latest.filter(|it| it.kind != RecordKind::Wait).map(|it| it.time);
        let pending = pod.filter(|it| it.node.is_none());
        // The youngest is the likeliest to be left without a node.
        (Reverse(pending.map(|it| it.created)), Reverse(evicted), pod.is_none(), *key)
    });
    found.into_iter().map(|(_, key)| key).collect()
}

pub(super) fn workload(pod: &Pod) -> Option<String> {
    pod.owner.as_ref().map(|owner| format!("{} {}", owner.kind, owner.name))
}

pub(super) fn requests(pod: &Pod) -> BTreeMap<String, String> {
    let requests = pod.shape.requests.iter().filter(|(resource, _)| *resource != Resource::Pods);
    requests.map(|(it, amount)| (it.to_string(), Amount(&it, amount).to_string())).collect()
}

pub(crate) fn pending_since(pod: &Pod) -> Timestamp {
    whole_seconds(match pod.scheduling {
        Scheduling::Unschedulable { since } => since.max(pod.created),
        _ => pod.created,
    })
}
