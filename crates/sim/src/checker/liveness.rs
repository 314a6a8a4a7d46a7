//! The rules for what must happen in time: pods get nodes, buying stops, and unneeded nodes go.
//!
//! Each survey of the world starts a clock for what is owed, or looks at one that is running.

use std::{sync::Arc, time::Duration};

use windlass_model::{
    EvictionPolicy, GroupId, Health, ObjectKey, OrderedMap, OwnerKind, Pod, Resources, Sym,
};

use super::{
    Checker, DECISION_AGE, HOUR, Verdict, excuse,
    outages::{afflicts, stops_growth},
    packing::{admits, is_plain, largest, may_exclude, slots},
    scene::{GroupStory, NodeStory},
};
use crate::{Fact, FaultKind, Rule};

/// How many rounds of purchases a steady load may take: the first, and two for a group that fails
/// or is smaller than described, and for the pods that the scheduler's own packing leaves over.
const MOST_ROUNDS: usize = 3;
/// Purchases within this time of a round's first belong to it.
const ROUND: Duration = Duration::from_secs(120);

/// A group whose new nodes the scheduler has refused to a pod is left alone for this long.
const REFUSAL_PAUSE: Duration = HOUR;

#[derive(Default)]
pub(super) struct Clocks {
    /// Since when a new node of each group would have taken each waiting pod, by its uid.
    pods: OrderedMap<(Box<str>, GroupId), Duration>,
    /// Since when each node could have gone.
    nodes: OrderedMap<Sym, Duration>,
    /// One of them has yet to run out.
    pub are_running: bool,
    /// When each round of purchases under the present load began.
    purchases: Vec<Duration>,
    /// How many pods were waiting as the last of those rounds began.
    backlog: usize,
    /// The purchases for pods that were made while a node was being drained. Each may ask later
    /// drains for a margin of one pod.
    rebounds: i64,
}

type Hosted<'a> = OrderedMap<&'a Sym, Vec<&'a Arc<Pod>>>;

impl Checker {
    pub(super) fn check_liveness(&mut self, fact: &Fact) {
        match fact {
            Fact::Surveyed => {
                let purchases = std::mem::take(&mut self.clocks.purchases);
                let mut clocks = Clocks {
                    purchases,
                    backlog: self.clocks.backlog,
                    rebounds: self.clocks.rebounds,
                    ..Clocks::default()
                };
                let mut verdicts = self.time_pods(&mut clocks);
                verdicts.extend(self.time_nodes(&mut clocks));
                self.clocks = clocks;
                verdicts.into_iter().for_each(|verdict| self.pass(verdict));
            }
            Fact::WriteLanded(id, write) => {
                if let Some(to) = self.scene.size_after_growth(id, write) {
                    let is_draining = self.scene.nodes.values().any(|it| it.tainted.is_some());
                    let is_for_pods = self.scene.swaps.unbought(id) == 0;
                    self.clocks.rebounds += i64::from(is_draining && is_for_pods);
                    let verdict = self.count_purchase(id, to);
                    self.pass(verdict);
                }
            }
            _ => {}
        }
    }

    fn count_purchase(&mut self, id: &GroupId, to: u32) -> Verdict {
        let scene = &self.scene;
        let since = scene.load_changed.max(scene.trouble.last_held(scene.now).unwrap_or_default());
        // Instances that never join are found out only when their time is up.
        let never_joined = scene.last_fault(|it| {
            matches!(it, FaultKind::NeverJoin { .. } | FaultKind::BadImage { .. })
        });
        let provision = self.settings.planner.health.max_provision_time;
        let since = since.max(never_joined.map_or(since, |at| at + provision));
        let Some((decided, _)) = scene.decision_for((id, to)).filter(|(at, _)| *at > since) else {
            return Ok(());
        };
        // Swaps lower the cost step by step, unless they buy back what has been given up. A roll
        // buys for each of its nodes.
        let is_rolling = scene.swaps.renewed_since(Duration::ZERO).next().is_some();
        let last_round = self.clocks.purchases.last().map_or(since, |at| since.max(*at));
        if scene.swaps.unbought(id) > 0
            && (is_rolling || scene.groups[id].last_removal <= Some(last_round))
        {
            return Ok(());
        }
        self.clocks.purchases.retain(|at| *at > since);
        if self.clocks.purchases.last().is_some_and(|began| decided <= *began + ROUND) {
            return Ok(());
        }
        // At a cluster limit, a backlog is served bit by bit, as removals make room under it.
        let backlog = scene.pods.values().filter(|it| it.pod.node.is_none()).count();
        if backlog < std::mem::replace(&mut self.clocks.backlog, backlog) && self.has_ceiling() {
            self.clocks.purchases.pop();
        }
        self.clocks.purchases.push(decided);
        self.require(self.clocks.purchases.len() <= MOST_ROUNDS, Rule::SteadyLoad, || {
            let since = since.as_secs();
            format!(
                "over {MOST_ROUNDS} rounds of purchases for a load that has been steady since {since}s"
            )
        })
    }

    /// The last time at which no group could be grown.
    fn last_standstill(&self) -> Option<Duration> {
        self.scene.last_fault(stops_growth).max(self.scene.halt.last_held(self.scene.now))
    }

    /// When the last fault of a group will have timed out, and its backoff have ended.
    fn recovery_of(&self, story: &GroupStory) -> Option<Duration> {
        let fault = self.scene.last_fault(|it| afflicts(it, &story.group.id))?;
        Some(fault + self.provision_time(story) + self.settings.planner.health.max_backoff)
    }

    pub(super) fn provision_time(&self, story: &GroupStory) -> Duration {
        let usual = self.settings.planner.health.max_provision_time;
        story.group.options.max_provision_time.unwrap_or(usual)
    }

    fn delay_for(&self, pod: &Pod) -> Duration {
        let usual = self.settings.planner.pods.new_pod_delay;
        usual.max(pod.eviction.scale_up_delay.unwrap_or_default())
    }

    fn time_pods(&self, clocks: &mut Clocks) -> Vec<Verdict> {
        let (scene, now, mut verdicts) = (&self.scene, self.scene.now, Vec::new());
        for (_, pod, id) in scene.could_run.iter().filter(|(at, ..)| *at == now) {
            let Some(story) = scene.groups.get(id).filter(|it| self.has_claim_on(pod, &it.group))
            else {
                continue;
            };
            let key = (pod.uid.clone(), id.clone());
            let since = self.clocks.pods.get(&key).copied().unwrap_or(now);
            clocks.pods.insert(key, since);
            let is_afflicted = scene.last_fault(|it| afflicts(it, id)) == Some(now);
            if is_afflicted || self.last_standstill() == Some(now) {
                // While a fault lasts the clock does not run, so there is nothing to judge.
                continue;
            }
            let refused = scene.last_refusal(pod).map(|at| at + REFUSAL_PAUSE);
            let obstacle = self.last_standstill().max(self.recovery_of(story)).max(refused);
            let start = since.max(obstacle.unwrap_or_default());
            // Each doubtful group may be tried first.
            let is_doubtful = |it: &&GroupStory| {
                self.recovery_of(it) > Some(since)
                    || !self.is_well_described(&it.group)
                    || scene.was_refused(pod)
            };
            let others = scene.groups.values().filter(|it| it.group.id != *id).filter(is_doubtful);
            let tries: Duration = others.chain([story]).map(|it| self.provision_time(it)).sum();
            let in_time = now <= start + self.delay_for(pod) + tries + DECISION_AGE;
            clocks.are_running |= in_time;
            let doubt = excuse([(
                !in_time && !self.seems_to_have_room_for(&story.group),
                "a change not yet read",
            )]);
            verdicts.push(self.require_unless(doubt, in_time, Rule::PodGetsNode, || {
                format!("{} waits too long, and the group {id} has room for it", pod.key)
            }));
        }
        verdicts
    }

    /// While some group cannot be read, the others must serve.
    pub(super) fn check_isolation(&self, pod: &Pod, id: &GroupId) -> Verdict {
        let scene = &self.scene;
        let (Some(broken), Some(story)) = (scene.unreadable.first(), scene.groups.get(id)) else {
            return Ok(());
        };
        let patience = self.delay_for(pod) + DECISION_AGE;
        let last_obstacle = self.last_standstill().max(self.recovery_of(story));
        if !self.has_claim_on(pod, &story.group) || last_obstacle >= Some(scene.now) {
            return Ok(());
        }
        let may_deliver = |(id, story): (&GroupId, &GroupStory)| {
            let patience = self.provision_time(story) + patience;
            let lapsed = scene.unreadable.contains(id)
                && scene.has_lasted(story.expecting, patience)
                && !scene.is_recent(story.last_resize, patience);
            let may_seem_to = !story.was_known_at(scene.now)
                && scene.is_recent(story.knowledge.changed, patience);
            // That its new instances have come cannot be read either.
            let may_owe =
                scene.unreadable.contains(id) && scene.is_recent(story.last_resize, patience);
            // A new node is given time to shed a taint. `PodGetsNode` bounds that.
            let is_shedding = story.group.live().filter_map(|it| scene.node_of(it)).any(|it| {
                !admits(&it.node, pod)
                    && !it.node.marks.taints.is_empty()
                    && scene.is_recent(Some(it.since), patience)
            });
            story.expecting.is_some() && !lapsed || is_shedding || may_seem_to || may_owe
        };
        let is_served = scene.is_recent(last_obstacle.max(Some(scene.last_change)), patience)
            || scene.groups.iter().any(may_deliver);
        let doubt = excuse([
            (
                scene.was_refused(pod) || scene.misdescribed.contains(id),
                "the group may be distrusted",
            ),
            (!self.seems_to_have_room_for(&story.group), "a change not yet read"),
        ]);
        self.require_unless(doubt, is_served, Rule::GroupIsolation, || {
            format!("{id} was not grown for {} while {broken} could not be read", pod.key)
        })
    }

    fn time_nodes(&self, clocks: &mut Clocks) -> Vec<Verdict> {
        let (scene, now) = (&self.scene, self.scene.now);
        let cap = self.settings.planner.scale_down.max_removals_per_hour;
        if scene.trouble.last_held(now) == Some(now)
            || !scene.unreadable.is_empty()
            || !scene.rooms.are_none()
            || self.may_hold_for_request()
            || self.is_under_budget(1)
            || self.has_price_file
            || cap.is_some_and(|cap| self.may_count_as_removed() >= cap as usize)
            || scene.nodes.values().any(|it| it.tainted.is_some())
        {
            return Vec::new();
        }
        let hosted = scene.pods_by_node();
        let free = self.free_on_nodes(&hosted);
        let mut waiting = scene.pods.values().map(|it| &it.pod).filter(|it| it.node.is_none());
        let has_room = |pod: &Arc<Pod>| {
            free.iter()
                .any(|(it, free)| slots(free, &pod.shape.requests) > 0 && admits(&it.node, pod))
        };
        if waiting.any(has_room) {
            return Vec::new();
        }
        // Each purchase and each other removal may start the delays again.
        let resized = scene.groups.values().filter_map(|it| it.last_resize).max();
        let earliest = resized.max(scene.trouble.last_held(now)).unwrap_or_default();
        let unneeded =
            scene.nodes.values().filter(|it| self.is_clearly_unneeded(it, &hosted, &free));
        let verdicts = unneeded.map(|story| {
            let name = &story.node.name;
            let since = self.clocks.nodes.get(name).copied().unwrap_or(now);
            clocks.nodes.insert(name.clone(), since);
            let in_time = now <= since.max(earliest) + self.scale_down_time() + DECISION_AGE;
            clocks.are_running |= in_time;
            self.require(in_time, Rule::UnneededNodeGoes, || {
                format!("{name} stays, though its pods would fit on other nodes")
            })
        });
        verdicts.collect()
    }

    /// The most that the autoscaler may hold against the hourly cap. It cannot always know whether
    /// a drain that a kill or a time-out cut short has ended its instance, nor how long it was down.
    fn may_count_as_removed(&self) -> usize {
        let scene = &self.scene;
        let span = HOUR + DECISION_AGE + scene.memory.downtime(scene.now);
        let times = scene.removed.iter().chain(&scene.cut_short).chain(scene.unanswered.values());
        times.filter(|at| scene.now - **at < span).count()
    }

    fn free_on_nodes(&self, hosted: &Hosted) -> Vec<(&NodeStory, Resources)> {
        let free = |story: &NodeStory| {
            let mut free = Resources::clone(&story.node.allocatable);
            let pods = hosted.get(&story.node.name).into_iter().flatten();
            pods.for_each(|pod| free -= &pod.shape.requests);
            free
        };
        self.scene.nodes.values().map(|story| (story, free(story))).collect()
    }

    /// Whether the node is under its threshold, and has pods that any packing would fit elsewhere.
    fn is_clearly_unneeded(
        &self,
        story: &NodeStory,
        hosted: &Hosted,
        free: &[(&NodeStory, Resources)],
    ) -> bool {
        let node = &story.node;
        let on = |name: &Sym| hosted.get(name).into_iter().flatten().copied();
        let movers: Vec<_> = on(&node.name).filter(|pod| !pod.is_node_bound()).collect();
        if movers.is_empty() || !movers.iter().all(|pod| self.moves_freely(pod)) {
            return false;
        }
        let Some(group) = self.scene.group_of(node) else { return false };
        let takes_all = |other: &NodeStory| {
            let takes = |pod: &&Arc<Pod>| {
                admits(&other.node, pod) && !on(&other.node.name).any(|it| may_exclude(it, pod))
            };
            other.node.name != node.name && movers.iter().all(takes)
        };
        let largest = largest(movers.iter().copied());
        let homes = free.iter().filter(|(other, _)| takes_all(other));
        node.conditions.ready
            && !group.options.zero_or_max
            && self.is_light(node, group, on(&node.name))
            && self.may_go(&[story], group)
            && homes.map(|(_, free)| slots(free, &largest)).sum::<i64>()
                >= movers.len() as i64 + self.clocks.rebounds
    }

    /// Whether no drain rule, budget or scheduling constraint can hold the pod.
    fn moves_freely(&self, pod: &Pod) -> bool {
        let (scene, rules) = (&self.scene, &self.settings.planner.drain_rules);
        let Some(owner) = pod.owner.as_ref() else { return false };
        let key = (owner.kind.clone(), ObjectKey::new(&pod.key.namespace, &owner.name));
        let is_unready = pod.status.health == Health::Unready;
        let guards = scene.pdbs.values().filter(|it| !(is_unready && it.always_allow_unready));
        let mut selectors = guards.filter_map(|it| it.selector.as_ref());
        matches!(owner.kind, OwnerKind::ReplicaSet | OwnerKind::StatefulSet)
            && scene.controllers.get(&key).is_some_and(|it| it.0 >= rules.min_replica_count)
            && *pod.eviction == EvictionPolicy { grace: pod.eviction.grace, ..Default::default() }
            && pod.key.namespace != "kube-system"
            && pod.termination.is_none()
            && pod.shape.unevaluated.is_none()
            && pod.shape.tolerations.is_empty()
            && is_plain(pod)
            && !scene.was_refused(pod)
            && !selectors.any(|selector| selector.matches(&pod.labels))
    }
}
