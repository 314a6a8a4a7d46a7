//! What is kept of the latest pass. It points at the loop's own nodes and pending pods.

use std::time::{Duration, Instant};

use windlass_engine::Pass;
use windlass_model::{CloudError, GoDuration, GroupId, Resources, Timestamp};
use windlass_plan::{Action, NodeReport, Plan, Settings};

use crate::view::{self, Load, Resize};

pub(crate) struct Frame {
    /// Counts the passes, from 1.
    pub number: u64,
    pub time: Timestamp,
    pub taken: Instant,
    pub plan: Plan,
    pub settings: Settings,
    pub watches_current: bool,
    pub cloud_error: Option<CloudError>,
    pub load: Load,
    /// One for each of the plan's nodes.
    requested: Vec<Resources>,
}

impl Frame {
    pub fn of(pass: &Pass, number: u64) -> Self {
        let mut load = Load::default();
        let requested = pass.plan.nodes.iter().map(|NodeReport { node, .. }| {
            let requested = view::requested(pass.cluster, node);
            load.add_node(node, &requested);
            requested
        });
        let requested = requested.collect();
        for report in &pass.plan.pods {
            load.add_pending(&report.pods[0].shape.requests, report.pods.len());
        }
        Self {
            number,
            time: pass.time,
            taken: Instant::now(),
            plan: pass.plan.clone(),
            settings: pass.settings.clone(),
            watches_current: pass.watches_current,
            cloud_error: pass.cloud_error.cloned(),
            load,
            requested,
        }
    }

    /// Each node with the sum of its pods' requests.
    pub fn nodes(&self) -> impl Iterator<Item = (&NodeReport, &Resources)> {
        self.plan.nodes.iter().zip(&self.requested)
    }

    /// The resize that this very pass starts, which its report on the group does not show yet.
    pub fn resize(&self, group: &GroupId) -> Option<Resize> {
        self.plan.actions.iter().find_map(|action| match action {
            Action::Grow(growth) if growth.group == *group => Some(Resize::of(self.time, growth)),
            _ => None,
        })
    }

    pub fn before(&self, span: Duration) -> Timestamp {
        whole_seconds(self.time.checked_sub(span).unwrap_or(Timestamp::MIN))
    }

    /// Rounded as in the planner's words, so that both give the same time left.
    pub fn after(&self, span: Duration) -> Timestamp {
        whole_seconds(self.time).checked_add(GoDuration::rounded(span).0).unwrap_or(Timestamp::MAX)
    }
}

pub(crate) fn whole_seconds(time: Timestamp) -> Timestamp {
    Timestamp::from_second(time.as_second()).unwrap_or(time)
}
