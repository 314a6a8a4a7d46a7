//! What one pass knows of a group.

use std::time::Duration;

use windlass_model::{Group, Instance, InstanceState};
use windlass_plan::{HealthSettings, LaunchId, NodeCounts, Notice, Problem, Settings};

use super::{node::NodeFacts, readiness};
use crate::{
    launches::{Gap, GroupLaunches, InstancePhase, InstanceRecord, LaunchStatus},
    snapshot::KnownGroup,
    time::{Moment, Timers},
};

pub(crate) struct GroupFacts<'a> {
    pub known: &'a KnownGroup,
    pub group: &'a Group,
    /// With our writes that are still under way.
    pub desired: u32,
    /// Indexes into the inventory's nodes.
    pub nodes: Vec<usize>,
    pub counts: NodeCounts,
    /// Instances without a Node that still have time to register.
    pub booting: Vec<&'a Instance>,
    /// Instances that failed, or that ran out of time to register.
    pub unregistered: Vec<&'a Instance>,
    /// Instances without a Node that are neither waited for nor ended: they are stopped, follow one
    /// that died, or ran out of time while the cloud could not be read.
    pub lapsed: u32,
    relaunched: u32,
    timed_out: Option<(u32, Duration)>,
    /// Desired capacity that has no instance.
    pub unlaunched: u32,
    pub launches: LaunchStatus,
    pub healthy: bool,
    /// Both the cluster and the cloud have been seen lately.
    pub current: bool,
    pub surging: bool,
    pub foreign: bool,
    /// One of its instances has been seen as a Node, now or before.
    pub ids_have_matched: bool,
    /// When the cloud last took an instance back, if that was lately.
    pub reclaimed: Option<Moment>,
    /// Per node-hour.
    pub reclaim_rate: f64,
    /// When each doomed instance has lately left it. The cloud may start another for each.
    pub losses: Vec<Moment>,
    /// A launch of which a node has just turned Ready, and how long that took.
    pub(super) booted: Option<(LaunchId, Duration)>,
    /// How long its launches take, if any has been seen through.
    pub boot_time: Option<Duration>,
}

impl<'a> GroupFacts<'a> {
    /// Nodes that are expected and have not registered.
    pub fn expected_instances(&self) -> u32 {
        match (self.foreign, self.launches.given_up) {
            (true, _) => 0,
            (false, true) => self.booting.len() as u32,
            (false, false) => self.booting.len() as u32 + self.unlaunched,
        }
    }

    pub fn other_cluster(&self) -> Option<Problem> {
        self.foreign.then(|| Problem::OtherCluster(self.group.clusters.clone()))
    }

    pub fn provision_time(&self, settings: &HealthSettings) -> Duration {
        self.group.options.max_provision_time.unwrap_or(settings.max_provision_time)
    }

    pub fn startup_time(&self, settings: &HealthSettings) -> Duration {
        self.group.options.max_startup_time.unwrap_or(settings.max_startup_time)
    }

    pub fn unready_time(&self, settings: &Settings) -> Duration {
        self.group.options.unready_time.unwrap_or(settings.scale_down.unready_time)
    }

    /// Holds an instance against the group, once however many of its limits it passes. One whose
    /// Node was deleted is no failed launch.
    pub(super) fn time_out(&mut self, record: &mut InstanceRecord, limit: Duration) {
        if !std::mem::replace(&mut record.timed_out, true) && !record.lost_node {
            self.timed_out = Some((self.timed_out.map_or(0, |(count, _)| count) + 1, limit));
        }
    }

    pub(super) fn new(known: &'a KnownGroup, launches: &GroupLaunches, current: bool) -> Self {
        let group = &known.group;
        let desired = launches.desired(group);
        Self {
            known,
            group,
            desired,
            nodes: Vec::new(),
            counts: NodeCounts::default(),
            booting: Vec::new(),
            unregistered: Vec::new(),
            lapsed: 0,
            unlaunched: desired.saturating_sub(group.live_count()),
            relaunched: 0,
            launches: LaunchStatus::default(),
            timed_out: None,
            healthy: true,
            current,
            surging: false,
            foreign: false,
            ids_have_matched: false,
            reclaimed: None,
            reclaim_rate: 0.0,
            losses: Vec::new(),
            booted: None,
            boot_time: None,
        }
    }

    pub(super) fn add_unregistered(
        &mut self,
        instance: &'a Instance,
        watches_current: bool,
        launches: &mut GroupLaunches,
        settings: &HealthSettings,
        timers: &Timers,
    ) {
        let Some(record) = launches.instances.get_mut(&instance.id) else { return };
        if matches!(instance.state, InstanceState::Failed(_)) {
            return self.unregistered.push(instance);
        }
        if record.has_had_a_node() {
            // Its Node was deleted. Whatever runs there now, it is no longer what we asked for.
            (record.request, record.earlier) = (None, None);
            (record.is_new, record.late_arrival, record.lost_node) = (false, false, true);
            // A kubelet registers only as it starts, so no Node is expected unless the machine
            // boots again.
            record.timed_out = instance.state != InstanceState::Stopped;
            record.phase = InstancePhase::Unregistered { since: timers.now.moment };
        }
        if instance.state == InstanceState::Stopped {
            record.phase = InstancePhase::Unregistered { since: timers.now.moment };
            return self.lapsed += 1;
        }
        if record.lost_node
            && instance.state == InstanceState::Creating
            && record.phase != InstancePhase::Overdue
        {
            record.timed_out = false;
        }
        let limit = self.provision_time(settings);
        if let Some(earlier) = record.earlier {
            self.relaunched += 1;
            // A reported failure is held against the group as such.
            record.timed_out |= self.group.launch_failure.is_some();
            if timers.passed(earlier.since, limit) && self.current {
                self.time_out(record, limit);
            }
        }
        let late = matches!(record.phase, InstancePhase::Unregistered { since } if timers.passed(since, limit));
        if late && self.current {
            record.phase = InstancePhase::Overdue;
            self.time_out(record, limit);
        }
        if record.phase == InstancePhase::Overdue || record.keeps_dying() {
            self.counts.long_unregistered += 1;
            self.unregistered.push(instance);
        } else if record.timed_out || (late && watches_current) {
            self.counts.unregistered += 1;
            self.lapsed += 1;
        } else {
            self.counts.unregistered += 1;
            self.booting.push(instance);
        }
    }

    pub(super) fn conclude(&mut self, nodes: &[NodeFacts], settings: &HealthSettings) {
        let group = self.group;
        self.healthy = tolerable(self.counts, settings);
        let mut names = settings.cluster_name.iter().chain(&group.options.cluster_names).peekable();
        self.foreign = self.nodes.is_empty()
            && !group.clusters.is_empty()
            && names.peek().is_some()
            && !names.any(|name| group.clusters.contains(name));
        let mut taints = self.nodes.iter().flat_map(|index| &nodes[*index].node.marks.taints);
        self.surging = group.rolling
            || (group.is_surging() && group.live_count() > self.desired)
            || taints.any(readiness::is_eks_update_taint);
    }

    pub(super) fn review_launches(
        &mut self,
        launches: &mut GroupLaunches,
        watches_current: bool,
        settings: &HealthSettings,
        timers: &Timers,
        notices: &mut Vec<Notice>,
    ) {
        let Self { unlaunched, relaunched, timed_out, current, .. } = *self;
        let provision_time = self.provision_time(settings);
        let gap =
            Gap { unlaunched, relaunched, timed_out, provision_time, watches_current, current };
        self.launches = launches.review(self.group, &gap, settings, timers, notices);
        self.surging |= self.launches.surging;
        self.launches.skipped_zones.extend(self.group.lifecycle.shifted_zones.iter().cloned());
    }
}

/// The health gate: closed only when unready nodes exceed both the count and the percentage.
/// Machines that were stopped, as in a warm pool, are no sign of trouble.
pub(super) fn tolerable(counts: NodeCounts, settings: &HealthSettings) -> bool {
    let (unready, nodes) = (counts.unready - counts.stopped, counts.registered() - counts.stopped);
    let share = f64::from(nodes) * settings.max_unready_percentage / 100.0;
    unready <= settings.ok_unready_count || f64::from(unready) <= share
}
