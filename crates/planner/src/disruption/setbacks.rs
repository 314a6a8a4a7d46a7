//! Learns from drains that evicted pods and then left the node standing.
//!
//! What stops one drain half-way, such as replacements that are slow to refill a budget, stops the
//! next too. Each would cost the workload an eviction, on one node after the other, for ever.

use std::{sync::Arc, time::Duration};

use rustc_hash::{FxHashMap, FxHashSet};
use windlass_model::{GoDuration, Pod, Surge};
use windlass_plan::{RemovalEnd, UnremovableReason};

use super::rebounds::{Workload, workload};
use crate::{pass::Pass, time::Moment};

const GROWTH: u32 = 4;
const LONGEST_PAUSE: Duration = Duration::from_secs(24 * 60 * 60);

#[derive(Debug, Default)]
pub(super) struct Setbacks {
    /// The pods of drains that have stopped since the last pass, and why each did.
    stopped: Vec<(Vec<Arc<Pod>>, String)>,
    workloads: FxHashMap<Workload, Setback>,
}

#[derive(Debug)]
struct Setback {
    at: Moment,
    /// Drains in a row that evicted its pods for nothing.
    count: u32,
    why: String,
}

impl Setbacks {
    pub fn note(&mut self, pods: Vec<Arc<Pod>>, end: &RemovalEnd) {
        match end {
            RemovalEnd::Removed => {
                for workload in pods.iter().filter_map(|pod| workload(pod)) {
                    self.workloads.remove(&workload);
                }
            }
            RemovalEnd::CalledOff(why) | RemovalEnd::Failed(why) | RemovalEnd::Unanswered(why) => {
                self.stopped.push((pods, why.clone()));
            }
        }
    }

    /// Holds the stopped drains against the workloads that lost a pod to them, or surged.
    pub fn review(&mut self, pass: &Pass) {
        let now = pass.timers.now;
        self.workloads.retain(|_, it| now.since(it.at) < 2 * LONGEST_PAUSE);

        for (pods, why) in self.stopped.drain(..) {
            let evicted =
                pods.iter().filter(|pod| pass.is_evicted(pod) || pod.eviction.surge != Surge::No);
            for workload in evicted.filter_map(|pod| workload(pod)).collect::<FxHashSet<_>>() {
                let count = self.workloads.get(&workload).map_or(0, |it| it.count) + 1;
                self.workloads
                    .insert(workload, Setback { at: now.moment, count, why: why.clone() });
            }
        }
    }

    /// Why this pod is not moved for now. One setback may be chance, and holds nothing back.
    pub fn hold(&self, pass: &Pass, pod: &Pod) -> Option<UnremovableReason> {
        if self.workloads.is_empty() {
            return None;
        }
        let Setback { at, count, why } =
            self.workloads.get(&workload(pod)?).filter(|it| it.count > 1)?;
        let first = pass.settings.scale_down.recheck_timeout;
        let pause = first.saturating_mul(GROWTH.saturating_pow(count - 1)).min(LONGEST_PAUSE);
        pass.timers.left(*at, pause)?;
        Some(UnremovableReason::RemovalFailed(format!(
            "{count} drains in a row have disturbed pods like {} for nothing, so they are left alone \
             for {}; in the last, {why}",
            pod.key,
            GoDuration(pause)
        )))
    }
}
