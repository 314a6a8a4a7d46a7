//! Counts what was done.

use std::collections::BTreeSet;

use prometheus::IntCounterVec;
use windlass_engine::{Decision, Pass, QueueNotice};
use windlass_model::InstanceState;
use windlass_plan::{
    Cause, DisruptionReason, Failure, Limit, NodeVerdict, Notice, Obstacle, PodOutcome, Removal,
    RemovalEnd, SwapEnd, UnremovableReason,
};

use super::{
    fault,
    growth::{Hardware, Tracker},
    table::Counters,
};

const CPU_LIMIT: &str = "CpuResourceLimit";
const MEMORY_LIMIT: &str = "MemoryResourceLimit";

impl Counters {
    /// `increase()` misses the first step of a series that did not exist before it.
    pub fn start_at_zero(&self) {
        let zero = |counter: &IntCounterVec, rest: &[&str], firsts: &[&str]| {
            firsts.iter().for_each(|first| add(counter, &[&[*first], rest].concat(), 0));
        };
        let failures = ["cloudProviderError", "apiCallError", "timeout"];
        zero(&self.errors, &[], &["cloudProviderError", "apiCallError"]);
        zero(&self.failed, &["", "", ""], &failures);
        zero(&self.failed_nodes, &[], &failures);
        zero(&self.removed, &["", "", ""], &["empty", "underutilized", "unready"]);
        zero(&self.evictions, &[], &["succeeded", "failed"]);
        zero(&self.skipped, &[CPU_LIMIT], &["up", "down"]);
        zero(&self.skipped, &[MEMORY_LIMIT], &["up", "down"]);
        zero(&self.abandoned, &[], &["called_off", "failed"]);
        zero(
            &self.swaps,
            &[],
            &["done", "launch_failed", "node_kept", "stopped", "stalled", "timed_out"],
        );
        zero(&self.disrupted, &[], &DisruptionReason::ALL.map(DisruptionReason::code));
        zero(
            &self.interruptions,
            &[],
            &["reclaim", "rebalance", "maintenance", "state_change", "lifecycle_hook"],
        );
        zero(&self.steered, &[], &["landed", "elsewhere"]);
        zero(&self.surges, &[], &["began", "undone"]);
        add(&self.added, &["", "", ""], 0);
        add(&self.unregistered, &[], 0);
        add(&self.shape_refusals, &[], 0);
    }

    pub fn count_pass(&self, pass: &Pass) {
        if let Some(kind) = fault(pass) {
            add(&self.errors, &[kind], 1);
        }
        let verdicts = pass.plan.pods.iter().flat_map(|report| match &report.answer {
            PodOutcome::NoGroup(verdicts) | PodOutcome::GangTooLarge { verdicts, .. } => {
                &verdicts[..]
            }
            _ => &[],
        });
        let ceilings = verdicts.filter_map(|verdict| match &verdict.obstacle {
            Obstacle::ClusterLimit(limit) => Some(limit),
            _ => None,
        });
        let floors = pass.plan.nodes.iter().filter_map(|report| match &report.verdict {
            NodeVerdict::Stays(UnremovableReason::ClusterFloor(limit)) => Some(limit),
            _ => None,
        });
        self.count_limits("up", ceilings);
        self.count_limits("down", floors);
    }

    fn count_limits<'a>(&self, direction: &str, mut met: impl Iterator<Item = &'a Limit> + Clone) {
        let cores = met.clone().any(|limit| matches!(limit, Limit::Cores(_)));
        let memory = met.any(|limit| matches!(limit, Limit::MemoryBytes(_)));
        add(&self.skipped, &[direction, CPU_LIMIT], cores.into());
        add(&self.skipped, &[direction, MEMORY_LIMIT], memory.into());
    }

    pub fn count_decision(&self, decision: &Decision, groups: &Tracker) {
        match decision {
            Decision::Grew(growth) => {
                let nodes = growth.to.saturating_sub(growth.from);
                add_by_gpu([&self.added, &self.added_gpu], &[], growth.into(), nodes);
            }
            Decision::Noticed(
                Notice::ScaleUpFailed { group, nodes, cause, .. }
                | Notice::ZonesFailed { group, nodes, cause, .. },
            ) => {
                let reason = [failure_reason(cause)];
                add_by_gpu([&self.failed, &self.failed_gpu], &reason, groups.hardware_of(group), 1);
                add(&self.failed_nodes, &reason, *nodes);
            }
            Decision::Noticed(Notice::ShapeRefused { .. }) => add(&self.shape_refusals, &[], 1),
            Decision::Noticed(Notice::SwapEnded { swap, end }) if swap.renewal.is_none() => {
                add(&self.swaps, &[swap_result(end)], 1)
            }
            Decision::Queue(QueueNotice::Received(it)) => {
                add(&self.interruptions, &[Cause::Notice(it.kind).code()], 1)
            }
            Decision::Noticed(Notice::PodsLanded { as_planned, elsewhere }) => {
                add(&self.steered, &["landed"], *as_planned);
                add(&self.steered, &["elsewhere"], *elsewhere);
            }
            Decision::Surging { .. } => add(&self.surges, &["began"], 1),
            Decision::SurgeUndone { .. } => add(&self.surges, &["undone"], 1),
            Decision::RemovalEnded { removal, end } => self.count_removal(removal, end),
            Decision::Evicted { pod, .. } if !pod.is_daemon() => {
                add(&self.evictions, &["succeeded"], 1);
            }
            Decision::EvictionFailed { pod, .. } if !pod.is_daemon() => {
                add(&self.evictions, &["failed"], 1);
            }
            Decision::InstanceRemoval { instance, error: None, .. }
                if !matches!(instance.state, InstanceState::Failed(_)) =>
            {
                add(&self.unregistered, &[], 1);
            }
            _ => {}
        }
    }

    fn count_removal(&self, removal: &Removal, end: &RemovalEnd) {
        let reason = match removal {
            _ if removal.is_unready() => "unready",
            Removal { pods, .. } if pods.is_empty() => "empty",
            _ => "underutilized",
        };
        match end {
            RemovalEnd::Removed => {
                add(&self.disrupted, &[removal.reason.code()], 1);
                // A node that is renewed or reclaimed is no scale-down.
                let count = (removal.cause.is_none() || removal.is_unready()).into();
                add_by_gpu(
                    [&self.removed, &self.removed_gpu],
                    &[reason],
                    Hardware {
                        gpu: removal.gpu.clone(),
                        dra_drivers: removal
                            .node
                            .pools
                            .iter()
                            .map(|it| it.driver.clone())
                            .collect(),
                    },
                    count,
                );
            }
            RemovalEnd::CalledOff(_) => add(&self.abandoned, &["called_off"], 1),
            RemovalEnd::Failed(_) | RemovalEnd::Unanswered(_) => {
                add(&self.abandoned, &["failed"], 1)
            }
        }
    }
}

pub fn failure_reason(failure: &Failure) -> &str {
    match failure {
        Failure::Request(_) => "cloudProviderError",
        Failure::Launch(error) => &error.code,
        Failure::TimedOut(_) => "timeout",
    }
}

fn swap_result(end: &SwapEnd) -> &'static str {
    match end {
        SwapEnd::Done => "done",
        SwapEnd::LaunchFailed { .. } => "launch_failed",
        SwapEnd::Kept { .. } | SwapEnd::Cordoned(_) => "node_kept",
        SwapEnd::Stopped(_)
        | SwapEnd::Dearer
        | SwapEnd::Restart(_)
        | SwapEnd::Recovered
        | SwapEnd::BadNodes(_) => "stopped",
        SwapEnd::Stalled(_) => "stalled",
        SwapEnd::TimedOut(_) => "timed_out",
    }
}

fn add(counter: &IntCounterVec, labels: &[&str], count: u32) {
    counter.with_label_values(labels).inc_by(count.into());
}

/// Counts in a metric of all nodes, and for a GPU node also in its older twin.
fn add_by_gpu([all, twin]: [&IntCounterVec; 2], labels: &[&str], hardware: Hardware, count: u32) {
    let kind = hardware
        .gpu
        .as_ref()
        .map(|gpu| [gpu.resource.as_str(), gpu.model.as_deref().unwrap_or("generic")]);
    let drivers = BTreeSet::from_iter(hardware.dra_drivers.iter().map(|it| it.as_str()));
    let drivers = Vec::from_iter(drivers).join(",");
    add(all, &[labels, &kind.unwrap_or_default(), &[&drivers]].concat(), count);
    if let Some(kind) = kind {
        add(twin, &[labels, &kind].concat(), count);
    }
}
