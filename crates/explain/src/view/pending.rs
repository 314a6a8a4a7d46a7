//! Pending pods, gathered by workload and reason.

use std::{cmp::Reverse, mem::discriminant};

use serde::{Deserialize, Serialize};
use windlass_model::{OrderedMap, Pod, Timestamp};
use windlass_plan::PodOutcome;

use super::{
    Reason,
    pod::{pending_since, workload},
};
use crate::frame::Frame;

const MOST_WORKLOADS: usize = 500;
const MOST_EXAMPLES: usize = 3;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PendingWorkload {
    pub namespace: String,
    /// Such as `ReplicaSet web`. `None` stands for pods without a controller.
    pub workload: Option<String>,
    pub pods: usize,
    /// A few of them, as `NAMESPACE/NAME`. The reason is the first one's.
    pub examples: Vec<String>,
    pub since: Timestamp,
    /// They will get a node if nobody does anything.
    pub served: bool,
    pub reason: Reason,
}

impl PendingWorkload {
    /// Those that need attention come first, and then the largest.
    pub(super) fn all(frame: &Frame) -> Vec<Self> {
        let mut lots: OrderedMap<_, (&PodOutcome, Vec<&Pod>)> = OrderedMap::default();
        for report in &frame.plan.pods {
            let answer = &report.answer;
            for pod in &report.pods {
                let key = (&pod.key.namespace, &pod.owner, gist(answer, pod));
                lots.entry(key).or_insert((answer, Vec::new())).1.push(pod);
            }
        }
        let mut lots: Vec<_> = lots.into_values().collect();
        lots.sort_by_key(|(answer, pods)| (is_served(answer), Reverse(pods.len()), &pods[0].key));
        lots.iter().take(MOST_WORKLOADS).map(|(answer, pods)| Self::of(answer, pods)).collect()
    }

    fn of(answer: &PodOutcome, pods: &[&Pod]) -> Self {
        let first = pods[0];
        Self {
            namespace: first.key.namespace.to_string(),
            workload: workload(first),
            pods: pods.len(),
            examples: pods.iter().take(MOST_EXAMPLES).map(|pod| pod.key.to_string()).collect(),
            since: pods.iter().map(|pod| pending_since(pod)).min().unwrap_or(first.created),
            served: is_served(answer),
            reason: answer.into(),
        }
    }
}

/// Equal for answers that differ only in a time or in the node that has room.
fn gist<'a>(answer: &'a PodOutcome, pod: &'a Pod) -> impl Eq + std::hash::Hash + 'a {
    let (group, obstacle) = match answer {
        PodOutcome::Bought(group)
        | PodOutcome::Withheld(group)
        | PodOutcome::Coming(group)
        | PodOutcome::Learning(group) => (Some(group), None),
        PodOutcome::NoGroup(verdicts) | PodOutcome::GangTooLarge { verdicts, .. } => {
            verdicts.first().map(|it| (&it.group, (discriminant(&it.obstacle), &pod.shape))).unzip()
        }
        _ => (None, None),
    };
    (discriminant(answer), group, obstacle)
}

pub(super) fn is_served(answer: &PodOutcome) -> bool {
    matches!(
        answer,
        PodOutcome::Bought(_)
            | PodOutcome::Coming(_)
            | PodOutcome::Learning(_)
            | PodOutcome::Fits(_)
            | PodOutcome::Delayed { .. }
            | PodOutcome::Deferred
            | PodOutcome::AwaitingExpander
    )
}
