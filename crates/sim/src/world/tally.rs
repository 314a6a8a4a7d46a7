//! The figures of the report.

use std::{collections::BTreeMap, time::Duration};

use windlass_model::{Group, GroupId, OrderedMap, OrderedSet, Resources};

use super::World;
use crate::{GroupTotals, NodeTotals, PodWaits, Progress, Report, Scenario, Utilization};

#[derive(Default)]
pub(super) struct Tally {
    pub waits: Vec<Duration>,
    /// Of pods that were deleted while they waited.
    pub abandoned_waits: Vec<Duration>,
    pub evictions: u32,
    counts: BTreeMap<&'static str, u64>,
    all: NodeTotals,
    groups: OrderedMap<GroupId, NodeTotals>,
    bills: OrderedMap<GroupId, Bill>,
    measured_at: Duration,
    cpu: Usage,
    memory: Usage,
}

/// What a group costs at present, and has cost.
#[derive(Default)]
struct Bill {
    per_hour: f64,
    /// `None` if it has never had a price.
    total: Option<f64>,
}

impl Bill {
    fn advance(&mut self, hours: f64, group: &Group) {
        let owed = self.total.map(|total| total + self.per_hour * hours);
        self.total = owed.or(group.options.price.map(|_| 0.0));
        self.per_hour = group.options.price.unwrap_or(0.0) * group.instances.len() as f64;
    }
}

/// One resource's present levels, and their sums over time.
#[derive(Default)]
struct Usage {
    requested: f64,
    allocatable: f64,
    requested_hours: f64,
    allocatable_hours: f64,
}

impl Usage {
    fn advance(&mut self, hours: f64, requested: i64, allocatable: i64) {
        self.requested_hours += self.requested * hours;
        self.allocatable_hours += self.allocatable * hours;
        (self.requested, self.allocatable) = (requested as f64, allocatable as f64);
    }

    fn ratio(&self) -> f64 {
        if self.allocatable_hours > 0.0 {
            self.requested_hours / self.allocatable_hours
        } else {
            0.0
        }
    }
}

impl NodeTotals {
    fn advance(&mut self, hours: f64, count: usize, starting: bool) {
        self.hours += f64::from(self.at_end) * hours;
        self.at_end = count as u32;
        self.peak = self.peak.max(self.at_end);
        if starting {
            self.at_start = self.at_end;
        }
    }
}

impl Tally {
    pub fn group(&mut self, id: &GroupId) -> &mut NodeTotals {
        self.groups.entry(id.clone()).or_default()
    }
}

impl World {
    pub fn count(&mut self, what: &'static str) {
        *self.tally.counts.entry(what).or_default() += 1;
    }

    /// Adds up the time since the last change, and takes the new levels.
    pub(super) fn measure(&mut self) {
        let hours = (self.now - self.tally.measured_at).as_secs_f64() / 3600.0;
        self.tally.measured_at = self.now;
        let (mut requested, mut allocatable) = (Resources::default(), Resources::default());
        for node in self.cluster.nodes.values() {
            allocatable += &node.allocatable;
            self.cluster.requested_on(&node.name).into_iter().for_each(|it| requested += it);
        }
        self.tally.cpu.advance(hours, requested.cpu, allocatable.cpu);
        self.tally.memory.advance(hours, requested.memory, allocatable.memory);

        for (id, known) in &self.groups {
            self.tally.group(id).advance(hours, known.group.instances.len(), self.setting_up);
            self.tally.bills.entry(id.clone()).or_default().advance(hours, &known.group);
        }
        let instances = || self.groups.values().flat_map(|known| &known.group.instances);
        let managed: OrderedSet<_> = instances().filter_map(|it| it.provider_id.as_ref()).collect();
        let ids = self.cluster.nodes.values().map(|node| node.provider_id.as_ref());
        let unmanaged = ids.filter(|id| id.is_none_or(|id| !managed.contains(id)));
        self.tally.all.advance(hours, instances().count() + unmanaged.count(), self.setting_up);
    }

    fn open_waits(&self) -> impl Iterator<Item = Duration> {
        let waiting = self.cluster.unbound_pods().filter(|pod| !pod.is_node_bound());
        waiting.map(|pod| self.now - self.pods[&pod.key].created)
    }

    pub fn progress(&self, duration: Duration) -> Progress {
        Progress {
            at_seconds: self.now.as_secs_f64(),
            duration_seconds: duration.as_secs_f64(),
            nodes: self.cluster.nodes.len() as u32,
            waiting_pods: self.open_waits().count() as u32,
        }
    }

    fn pod_waits(&self) -> PodWaits {
        let over = self.tally.waits.iter().chain(&self.tally.abandoned_waits).copied();
        let mut waits: Vec<_> = over.chain(self.open_waits()).collect();
        waits.sort();
        let percentile = |percent: usize| {
            let rank = (waits.len() * percent).div_ceil(100);
            waits.get(rank.saturating_sub(1)).map_or(0.0, Duration::as_secs_f64)
        };
        PodWaits {
            scheduled: self.tally.waits.len() as u32,
            still_waiting: self.open_waits().count() as u32,
            delayed: waits.iter().filter(|it| **it > Duration::from_secs(10)).count() as u32,
            median_seconds: percentile(50),
            p99_seconds: percentile(99),
            max_seconds: percentile(100),
        }
    }

    /// Ends the run.
    pub fn report(&mut self, scenario: &Scenario) -> Report {
        self.measure();
        self.survey();
        let findings = self.checker.finish(self.now);
        let tally = &self.tally;
        let groups = self.groups.iter().map(|(id, known)| GroupTotals {
            id: id.to_string(),
            desired_at_end: known.group.desired,
            nodes: tally.groups[id].clone(),
            cost: tally.bills[id].total,
        });
        Report {
            version: Report::VERSION,
            seed: scenario.seed,
            duration_seconds: self.now.as_secs_f64(),
            pods: self.pod_waits(),
            nodes: NodeTotals {
                launched: tally.groups.values().map(|group| group.launched).sum(),
                removed: tally.groups.values().map(|group| group.removed).sum(),
                ..tally.all.clone()
            },
            groups: groups.collect(),
            cost: tally.bills.values().filter_map(|bill| bill.total).reduce(|sum, it| sum + it),
            utilization: Utilization { cpu: tally.cpu.ratio(), memory: tally.memory.ratio() },
            evictions: tally.evictions,
            pending_pods: self.explain_pending_pods(),
            remaining_nodes: self.explain_remaining_nodes(),
            swaps: self.explain_swaps(),
            counts: tally.counts.clone(),
            timeline: std::mem::take(&mut self.timeline),
            events: std::mem::take(&mut self.events),
            violations: findings.violations,
            stalls: findings.stalls,
            rules: findings.rules,
            withdraw_races: findings.withdraw_races,
            unsettled: findings.unsettled,
        }
    }
}
