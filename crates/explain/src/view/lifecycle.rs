//! The nodes that are interrupted, unhealthy, outdated or expired.

use serde::{Deserialize, Serialize};
use windlass_model::{OrderedMap, Timestamp};
use windlass_plan::{DisruptionReason, LifecycleReport};

use super::Reason;
use crate::frame::Frame;

const MOST_EXAMPLES: usize = 5;

/// Nodes that have the same kind of cause, and wait for the same kind of thing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LifecycleNodes {
    pub nodes: usize,
    /// Never empty.
    pub examples: Vec<NodeLifecycle>,
    /// The names of the rest.
    #[serde(default)]
    pub other_nodes: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NodeLifecycle {
    pub node: String,
    pub group: Option<String>,
    /// `interrupted`, `unready`, `unhealthy`, `outdated` or `expired`.
    pub reason: String,
    pub cause: Reason,
    /// When the cloud takes it, or its pods may hold it no longer.
    pub deadline: Option<Timestamp>,
    /// What is being done, or is in the way.
    pub progress: Reason,
}

impl LifecycleNodes {
    /// The most pressing first.
    pub(super) fn all(frame: &Frame) -> Vec<Self> {
        let mut reports = Vec::from_iter(&frame.plan.lifecycle);
        reports.sort_by_key(|it| it.cause.reason() != DisruptionReason::Interrupted);
        let mut kinds = OrderedMap::default();
        for it in reports.into_iter().map(|report| NodeLifecycle::of(frame, report)) {
            let key = (it.cause.code.clone(), it.progress.code.clone());
            let kind = kinds.entry(key).or_insert(Self {
                nodes: 0,
                examples: Vec::new(),
                other_nodes: Vec::new(),
            });
            kind.nodes += 1;
            if kind.examples.len() < MOST_EXAMPLES {
                kind.examples.push(it);
            } else {
                kind.other_nodes.push(it.node);
            }
        }
        kinds.into_values().collect()
    }
}

impl NodeLifecycle {
    pub(super) fn of(frame: &Frame, report: &LifecycleReport) -> Self {
        Self {
            node: report.node.name.to_string(),
            group: report.group.as_ref().map(ToString::to_string),
            reason: report.cause.reason().code().into(),
            cause: Reason::new(report.cause.code(), &report.cause, None),
            deadline: report.deadline.map(|left| frame.after(left)),
            progress: (&report.wait).into(),
        }
    }
}
