//! The rules for how soon and how fast nodes are removed.

use std::{sync::Arc, time::Duration};

use windlass_model::{Group, GroupId, Node, NodeMarks, Pod, Resources, Sym};
use windlass_plan::DisruptionReason;

use super::{
    Checker, HOUR, SLACK, Verdict, excuse,
    scene::{NodeStory, is_tainted},
};
use crate::{FaultKind, Rule};

/// Whether it can make a removal fail and leave its taint on for a while.
pub(super) fn spoils_removals(fault: &FaultKind) -> bool {
    matches!(
        fault,
        FaultKind::ApiErrors { .. } | FaultKind::LostReply { .. } | FaultKind::Hang { .. }
    )
}

impl Checker {
    /// As the taint goes on.
    pub(super) fn check_start(&self, name: &Sym, after: &NodeMarks) -> Verdict {
        let Some(story) = self.scene.nodes.get(name) else { return Ok(()) };
        let begins = is_tainted(after) && !is_tainted(&story.node.marks);
        let group = begins.then(|| self.scene.group_of(&story.node)).flatten();
        // A call may land after its sender has died.
        let Some(group) = group.filter(|_| self.scene.down.is_none()) else { return Ok(()) };
        if self.is_uncapped(story) {
            return Ok(());
        }
        self.check_parallelism(story, group)?;
        if story.cause.is_some() || story.removal.is_some_and(|it| it.for_swap) {
            return Ok(());
        }
        let reasons = [DisruptionReason::Empty, DisruptionReason::Underutilized];
        let decided = story.removal.map(|it| it.decided);
        if self.scene.is_recent(decided, SLACK)
            && story
                .troubles
                .down
                .is_none_or(|(_, up)| up.is_some_and(|at| at < self.scene.horizon()))
        {
            self.check_node_budgets(std::slice::from_ref(name), &reasons)?;
        }
        self.check_unneeded_time(story, group, decided)
    }

    /// No cap holds back the drain of a node that the cloud is about to take.
    fn is_uncapped(&self, story: &NodeStory) -> bool {
        story.cause.is_some() && self.scene.is_interrupted(story)
    }

    fn check_parallelism(&self, story: &NodeStory, group: &Group) -> Verdict {
        let (scene, settings) = (&self.scene, &self.settings.planner.scale_down);
        // A zero-or-max group can only go as a whole.
        let is_apart = |other: &Arc<Group>| other.id != group.id || !group.options.zero_or_max;
        let under_way: Vec<_> = (scene.nodes.values())
            .filter(|it| it.removal_taken_up() >= Some(scene.started) && !scene.is_doomed(it))
            .filter(|it| scene.group_of(&it.node).is_some_and(is_apart))
            .collect();
        // The nodes that were chosen with such a group may be tainted after it.
        let decided = |it: &NodeStory| it.removal.map(|it| it.decided);
        let is_whole =
            |it: &NodeStory| scene.group_of(&it.node).is_some_and(|it| it.options.zero_or_max);
        let under_way = under_way.iter().filter(|it| !is_whole(it) || decided(it) < decided(story));
        let judge = |rule, others: Vec<&&NodeStory>, most: u32, what: &str| {
            let spoiled = scene.last_fault(spoils_removals);
            let sure = others.iter().filter(|it| it.tainted > spoiled).count();
            let holds = others.len() < most as usize;
            let failed =
                excuse([(!holds && sure < most as usize, "a failed removal's taint is left")]);
            self.require_unless(failed, holds, rule, || {
                format!("{} is tainted while {} other {what} run", story.node.name, others.len())
            })
        };
        let all = under_way.clone().collect();
        judge(Rule::RemovalParallelism, all, settings.max_parallelism, "removals")?;
        // Disruption budgets set the pace of a roll.
        if !self.is_drain(story) || story.cause.is_some() {
            return Ok(());
        }
        let drains = under_way
            .filter(|it| self.is_drain(it) && (it.cause.is_none() || decided(it) < decided(story)))
            .collect();
        judge(Rule::DrainParallelism, drains, settings.max_drain_parallelism, "drains")
    }

    /// Whether the node was seen to have pods to evict when its removal was decided on.
    fn is_drain(&self, story: &NodeStory) -> bool {
        let decided =
            story.removal.map(|it| it.decided).or(story.tainted).unwrap_or(self.scene.now);
        let mut pods = self.scene.pods_throughout(story, self.scene.seen_at(decided)..decided);
        pods.any(|pod| !self.is_dispensable(pod))
    }

    fn check_unneeded_time(
        &self,
        story: &NodeStory,
        group: &Group,
        decided: Option<Duration>,
    ) -> Verdict {
        let (scene, settings) = (&self.scene, &self.settings.planner.scale_down);
        let (name, decided) = (&story.node.name, decided.unwrap_or(scene.now));
        let ready = group.options.unneeded_time.unwrap_or(settings.unneeded_time);
        let unready = group.options.unready_time.unwrap_or(settings.unready_time);
        let time = match (story.last_gain < scene.seen_at(decided), story.node.conditions.ready) {
            (true, true) => ready,
            _ => ready.min(unready),
        };
        let rolled_back = || {
            excuse([(
                self.may_be_rolled_back(story, &scene.groups[&group.id]),
                "it may have come of a failed launch",
            )])
        };
        let resumes = !settings.candidate_ttl.is_zero();
        let timed = scene.memory.timers_since();
        let watched = if resumes { story.since } else { story.since.max(timed) };
        if decided < watched + time && !(resumes && story.since.is_zero()) {
            let misdated = scene.memory.excuse_for_age(watched).or_else(rolled_back);
            return self.require_unless(misdated, false, Rule::UnneededTime, || {
                format!("{name} is removed before it can have been unneeded for {time:?}")
            });
        }
        // A spell of this length cannot fall between two passes.
        let spell = self.settings.scan_interval + 2 * SLACK;
        let starts = (0..).map(|step| decided.saturating_sub(time) + step * SLACK);
        let busy: Vec<_> = (starts.take_while(|start| *start + spell <= decided))
            .filter(|start| {
                let pods = scene.pods_throughout(story, *start..*start + spell);
                let counts = |it: &&Arc<Pod>| !self.is_dispensable(it);
                !self.is_light(&story.node, group, pods.filter(counts))
            })
            .collect();
        let blind = scene.last_fault(|it| matches!(it, FaultKind::WatchGap | FaultKind::LeaseLoss));
        let why_unseen = |start: &Duration| {
            excuse([
                (blind >= Some(*start), "busy while nothing was watched"),
                (scene.memory.was_down(*start, *start + spell), "busy while no autoscaler ran"),
            ])
            .or_else(|| scene.memory.excuse_for_timer(*start + spell))
            .or_else(rolled_back)
        };
        let excuses: Option<Vec<_>> = busy.iter().map(why_unseen).collect();
        let unseen = excuses.and_then(|all| all.last().copied());
        self.require_unless(unseen, busy.is_empty(), Rule::UnneededTime, || {
            format!("{name} is removed though it was over the threshold within {time:?}")
        })
    }

    /// Whether these pods leave the node at or under its utilisation threshold.
    pub(super) fn is_light<'a>(
        &self,
        node: &Node,
        group: &Group,
        pods: impl Iterator<Item = &'a Arc<Pod>>,
    ) -> bool {
        let (settings, options) = (&self.settings.planner.scale_down, &group.options);
        let (batch, mut taken, mut allocated) = (&self.scene.batch, Resources::default(), 0);
        for pod in pods {
            taken += &pod.shape.requests;
            allocated += batch.allocated.get(&pod.key).map_or(0, |it| *it as i64);
        }
        let devices = batch.devices.get(&node.name).map(|it| *it as i64);
        let is_under = |taken: i64, all: i64, share: f64| taken as f64 <= all as f64 * share;
        let gpu_label = self.settings.planner.nodes.gpu_label.as_ref();
        let is_labelled = gpu_label.is_some_and(|label| node.labels.get(label).is_some());
        let share = options.utilization_threshold.unwrap_or(settings.utilization_threshold);
        if is_labelled || devices.is_some() || node.allocatable.gpus().is_some() {
            let gpus = |it: &Resources| it.gpus().map_or(0, |(_, count)| count);
            let is_set =
                settings.gpu_threshold_is_explicit || options.gpu_utilization_threshold.is_some();
            if share <= 0.0 && !is_set {
                return taken == Resources::default();
            }
            let share =
                options.gpu_utilization_threshold.unwrap_or(settings.gpu_utilization_threshold);
            return is_under(
                gpus(&taken).max(allocated),
                devices.unwrap_or(gpus(&node.allocatable)),
                share,
            );
        }
        is_under(taken.cpu, node.allocatable.cpu, share)
            && is_under(taken.memory, node.allocatable.memory, share)
    }

    /// When each node was removed in the hour up to now.
    pub(super) fn removed_this_hour(&self) -> &[Duration] {
        let removed = &self.scene.removed;
        &removed[removed.partition_point(|at| self.scene.now - *at >= HOUR)..]
    }

    /// Judges a cap on the deeds of an hour, first by the running autoscaler's own.
    pub(super) fn check_cap(
        &self,
        cap: u32,
        earlier: &[Duration],
        [own_rule, across_restarts]: [Rule; 2],
        text: impl Fn() -> String,
    ) -> Verdict {
        let own = earlier.iter().filter(|at| **at >= self.scene.started).count();
        self.require(own < cap as usize, own_rule, &text)?;
        if own == earlier.len() {
            return Ok(());
        }
        let forgotten = self.scene.memory.excuse_over(cap, earlier);
        self.require_unless(forgotten, earlier.len() < cap as usize, across_restarts, || {
            format!("{}, with those before a restart", text())
        })
    }

    /// As the instance is ended.
    pub(super) fn check_hourly_cap(&self, id: &GroupId, instance: &Sym) -> Verdict {
        let (Some(cap), Some(story)) = (
            self.settings.planner.scale_down.max_removals_per_hour,
            self.scene.drained_node(id, instance).filter(|it| !self.is_uncapped(it)),
        ) else {
            return Ok(());
        };
        let rules = [Rule::RemovalsPerHour, Rule::RemovalsPerHourAcrossRestarts];
        self.check_cap(cap, self.removed_this_hour(), rules, || {
            format!("removing {} passes the cap of {cap} in an hour", story.node.name)
        })
    }
}
