//! The rules for replacing nodes.
//!
//! The autoscaler's word is taken only for which nodes belong to a swap. Prices, ages, readiness
//! and counts are the world's.

use std::{sync::Arc, time::Duration};

use windlass_model::{GroupId, Node, OrderedMap, OrderedSet, Pod, Sym};
use windlass_plan::Expander;

use super::{
    Checker, DECISION_AGE, HOUR, Verdict, excuse,
    scene::{GroupStory, NodeStory, Scene, is_tainted},
};
use crate::{Fact, FaultKind, Rule, Swap};

#[derive(Default)]
pub(super) struct Swaps {
    /// Those under way, and those that ended too lately for their calls to have landed.
    stories: Vec<SwapStory>,
    /// Those that ended earlier, and are orphans or still in the stored state.
    dormant: Vec<SwapStory>,
    begun: u32,
    drains: OrderedMap<Sym, SwapDrain>,
}

/// The decision to drain a node for a swap.
struct SwapDrain {
    /// A drain that is resumed keeps its time.
    decided: Duration,
    /// Its autoscaler has died, and no other has resumed it.
    cut_short: bool,
    /// It was cut short before the node was tainted, and may never have been saved.
    is_void: bool,
}

struct SwapStory {
    id: u32,
    swap: Swap,
    began: Duration,
    /// A kill ends it, until a later autoscaler loads a state that has it.
    ended: Option<Duration>,
    /// It was under way at a kill, and no autoscaler has since drained for it or said that it
    /// ended.
    is_orphan: bool,
    /// The nodes that had been Ready before it began.
    earlier: OrderedSet<Sym>,
    /// The nodes of its new groups that have turned Ready since.
    arrivals: OrderedMap<Sym, GroupId>,
    /// By how much each of those groups has been grown since.
    grown: OrderedMap<GroupId, u32>,
}

impl SwapStory {
    fn wants(&self, id: &GroupId) -> u32 {
        self.swap.new.iter().filter(|(group, _)| group == id).map(|(_, count)| count).sum()
    }

    fn arrivals_in<'a>(&'a self, id: &'a GroupId) -> impl Iterator<Item = &'a Sym> {
        self.arrivals.iter().filter(move |(_, group)| *group == id).map(|(name, _)| name)
    }

    fn has_bought(&self) -> bool {
        self.grown.values().any(|count| *count > 0)
    }

    fn unbought(&self, id: &GroupId) -> u32 {
        self.wants(id).saturating_sub(self.grown.get(id).copied().unwrap_or(0))
    }
}

impl Swaps {
    fn open(&self) -> impl Iterator<Item = &SwapStory> {
        self.stories.iter().filter(|story| story.ended.is_none())
    }

    fn all_mut(&mut self) -> impl Iterator<Item = &mut SwapStory> {
        self.dormant.iter_mut().chain(&mut self.stories)
    }

    fn orphans(&self) -> impl DoubleEndedIterator<Item = &SwapStory> {
        self.dormant.iter().chain(&self.stories).filter(|story| story.is_orphan)
    }

    pub fn under_way(&self) -> Vec<u32> {
        self.open().map(|story| story.id).collect()
    }

    /// A new autoscaler has loaded a state in which these were under way.
    pub fn resume(&mut self, ids: &[u32]) {
        self.stories.extend(self.dormant.extract_if(.., |story| ids.contains(&story.id)));
        self.stories.iter_mut().filter(|it| ids.contains(&it.id)).for_each(|it| it.ended = None);
    }

    pub fn replaces(&self, node: &Sym) -> bool {
        self.open().any(|story| story.swap.old.contains(node))
    }

    /// The old nodes of the rolls' swaps that are under way, and began after this time.
    pub fn renewed_since(&self, time: Duration) -> impl Iterator<Item = &Sym> {
        let renewals = self.open().filter(move |it| it.swap.cause.is_some() && it.began > time);
        renewals.flat_map(|story| &story.swap.old)
    }

    /// How many nodes may yet be added to the group for swaps.
    pub fn unbought(&self, id: &GroupId) -> u32 {
        self.stories.iter().map(|story| story.unbought(id)).sum()
    }
}

impl Scene {
    pub fn take_swaps(&mut self, fact: &Fact) {
        let now = self.now;
        let (Swaps { stories, dormant, .. }, memory) = (&mut self.swaps, &self.memory);
        dormant.extend(
            stories.extract_if(.., |it| it.ended.is_some_and(|at| now - at > DECISION_AGE)),
        );
        dormant.retain(|story| story.is_orphan || memory.holds_swap(story.id));
        match fact {
            Fact::SwapBegan(swap) => self.begin_swap(swap),
            Fact::SwapEnded(swap) => {
                let open = stories.iter_mut().filter(|it| it.ended.is_none());
                for story in open.filter(|it| shares_a_node(&it.swap, swap)) {
                    (story.ended, story.is_orphan) = (Some(now), false);
                }
            }
            Fact::Replacing(name) => self.take_drain(name),
            Fact::WriteLanded(id, write) => {
                if let Some(to) = self.size_after_growth(id, write) {
                    self.take_growth(id, to);
                }
            }
            Fact::Node(node) if node.conditions.ready => self.take_arrival(node),
            Fact::Killed => self.orphan_swaps(),
            _ => {}
        }
    }

    fn begin_swap(&mut self, swap: &Swap) {
        let arrived = self.nodes.iter().filter(|(_, story)| story.arrived);
        let overtaken = self.swaps.all_mut().filter(|it| shares_a_node(&it.swap, swap));
        overtaken.for_each(|story| story.is_orphan = false);
        self.swaps.begun += 1;
        self.swaps.stories.push(SwapStory {
            id: self.swaps.begun,
            swap: swap.clone(),
            began: self.now,
            ended: None,
            is_orphan: false,
            earlier: arrived.map(|(name, _)| name.clone()).collect(),
            arrivals: OrderedMap::default(),
            grown: OrderedMap::default(),
        });
    }

    fn take_drain(&mut self, name: &Sym) {
        let Swaps { stories, drains, .. } = &mut self.swaps;
        let mut open = stories.iter_mut().filter(|it| it.ended.is_none());
        let Some(story) = open.find(|it| it.swap.old.contains(name)) else { return };
        story.is_orphan = false;
        if story.swap.cause.is_some() {
            return;
        }
        let resumed = drains.get(name).filter(|it| it.cut_short && it.decided >= story.began);
        let decided = resumed.map_or(self.now, |it| it.decided);
        drains.insert(name.clone(), SwapDrain { decided, cut_short: false, is_void: false });
    }

    fn take_growth(&mut self, id: &GroupId, to: u32) {
        let mut added = self.groups.get(id).map_or(0, |it| to.saturating_sub(it.group.desired));
        // A dead autoscaler's swap has no part in what a later one decides, unless it is resumed.
        let decided = self.decision_for((id, to)).map(|(at, _)| at);
        let is_over = |it: &SwapStory| it.is_orphan && it.ended.is_some() && it.ended < decided;
        for story in self.swaps.stories.iter_mut().rev().filter(|it| !is_over(it)) {
            let share = added.min(story.unbought(id));
            *story.grown.entry(id.clone()).or_default() += share;
            added -= share;
        }
    }

    fn take_arrival(&mut self, node: &Node) {
        if self.swaps.stories.is_empty() && self.swaps.dormant.is_empty() {
            return;
        }
        let Some(id) = self.group_of(node).map(|it| it.id.clone()) else { return };
        for story in self.swaps.all_mut() {
            if !story.earlier.contains(&node.name)
                && story.arrivals_in(&id).count() < story.wants(&id) as usize
            {
                story.arrivals.insert(node.name.clone(), id.clone());
            }
        }
    }

    fn orphan_swaps(&mut self) {
        let Swaps { stories, drains, .. } = &mut self.swaps;
        for story in stories.iter_mut().filter(|story| story.ended.is_none()) {
            (story.ended, story.is_orphan) = (Some(self.now), true);
        }
        for (name, drain) in drains {
            let removal = self.nodes.get(name).and_then(|it| Some((it.removal?, it.tainted)));
            let Some((_, tainted)) = removal.filter(|(it, _)| it.for_swap) else { continue };
            (drain.cut_short, drain.is_void) = (true, tainted.is_none());
        }
    }

    /// The pods for which swaps may hold room on the nodes that are coming.
    pub fn pods_being_replaced(&self) -> impl Iterator<Item = &Arc<Pod>> {
        let old = self.swaps.stories.iter().flat_map(|story| &story.swap.old);
        old.flat_map(|name| self.pods_on(name)).filter(|pod| !pod.is_node_bound())
    }
}

fn shares_a_node(one: &Swap, other: &Swap) -> bool {
    one.old.iter().any(|name| other.old.contains(name))
}

impl Checker {
    /// As a swap is decided on.
    pub(super) fn check_swap(&self, swap: &Swap) -> Verdict {
        let (scene, rules) = (&self.scene, &self.settings.planner.replacement);
        let names = swap.old.iter().map(Sym::as_str).collect::<Vec<_>>().join(", ");
        let demand = |holds, rule, what: &str| {
            self.require(holds, rule, || format!("replacing {names} {what}"))
        };
        demand(rules.enabled, Rule::SwapAllowed, "while replacement is off")?;
        if !rules.windows.is_empty() {
            let is_open = rules.windows.iter().any(|window| window.is_open(scene.time()));
            let jumped = scene.last_fault(|it| matches!(it, FaultKind::ClockJump { .. }));
            let doubt = excuse([(jumped == Some(scene.now), "its clock is wrong")]);
            self.require_unless(doubt, is_open, Rule::SwapWindow, || {
                format!("replacing {names} outside every window")
            })?;
        }
        if !rules.min_node_age.is_zero() {
            let old = swap.old.iter().filter_map(|name| scene.nodes.get(name));
            let age = |it: &NodeStory| scene.time().duration_since(it.node.created).as_secs_f64();
            let short = rules.min_node_age.as_secs_f64() - old.map(age).fold(f64::MAX, f64::min);
            let is_ahead = short > 0.0 && short <= scene.clock_lead(scene.now);
            let doubt = excuse([(is_ahead, "its clock is ahead")]);
            self.require_unless(doubt, short <= 0.0, Rule::SwapNodeAge, || {
                format!("replacing {names} before the least node age")
            })?;
        }
        self.check_saving(swap, &names)?;

        let others = scene
            .swaps
            .open()
            .filter(|it| it.swap.cause.is_none())
            .flat_map(|story| &story.swap.old);
        let in_service = |name: &&Sym| {
            scene.nodes.get(*name).is_some_and(|story| scene.group_of(&story.node).is_some())
        };
        let at_once = others.filter(in_service).count() + swap.old.len();
        demand(
            at_once <= rules.max_at_once as usize,
            Rule::SwapsAtOnce,
            "passes the cap on nodes at once",
        )?;
        self.check_swap_after_restart(swap, &names)
    }

    fn check_saving(&self, swap: &Swap, names: &str) -> Verdict {
        let scene = &self.scene;
        let group_of = |name: &Sym| Some(&scene.group_of(&scene.nodes.get(name)?.node)?.id);
        let old: Vec<_> = swap.old.iter().map(|name| (group_of(name), 1)).collect();
        let kept = swap.spare.iter().map(|name| (group_of(name), 1));
        let new: Vec<_> =
            swap.new.iter().map(|(id, count)| (Some(id), *count)).chain(kept).collect();
        let story = |id: Option<&GroupId>| scene.groups.get(id?);
        let cost = |nodes: &[(Option<&GroupId>, u32)]| -> Option<f64> {
            let each = nodes
                .iter()
                .map(|(id, count)| Some(story(*id)?.group.options.price? * f64::from(*count)));
            each.sum()
        };
        let costs = cost(&old).zip(cost(&new));
        let saves = |margin: f64| {
            costs.is_some_and(|(before, after)| after <= before * (1.0 - margin) + 1e-9)
        };
        let holds = saves(self.settings.planner.replacement.min_saving);
        let is_unread =
            |(id, _): &(_, u32)| story(*id).is_none_or(|it| !it.was_known_at(scene.now));
        let by_priority = self.settings.expanders.contains(&Expander::Priority);
        let doubt = excuse([
            (!holds && old.iter().chain(&new).any(is_unread), "a change not yet read"),
            (costs.is_none() || self.has_price_file, "a group has no price"),
            (!holds && by_priority && saves(0.0), "it may raise the priority at no cost"),
        ]);
        self.require_unless(doubt, holds, Rule::SwapSaving, || {
            format!("replacing {names} saves too little")
        })
    }

    fn check_swap_after_restart(&self, swap: &Swap, names: &str) -> Verdict {
        let scene = &self.scene;
        let mut orphans = scene.swaps.orphans().filter(|it| shares_a_node(&it.swap, swap));
        let Some(orphan) = orphans.rfind(|it| it.has_bought()) else { return Ok(()) };
        let is_unread =
            |id| scene.groups.get(id).is_some_and(|it: &GroupStory| !it.was_known_at(scene.now));
        let unread = orphan.swap.new.iter().any(|(id, _)| is_unread(id));
        let is_same = !swap.new.is_empty() && self.buys_again(swap);
        let has_takers = |(id, _): &(GroupId, u32)| {
            let mut pods = self.homeless_pods(scene.seen_at(scene.now));
            scene.groups.get(id).is_some_and(|it| pods.any(|pod| self.might_hold(&it.group, pod)))
        };
        let doubt = excuse([
            (is_same && unread, "a change not yet read"),
            (is_same && swap.new.iter().any(has_takers), "pods may wait for them; see SwapResumes"),
        ]);
        self.require_unless(doubt, !is_same, Rule::SwapSinglePurchase, || {
            format!("replacing {names} buys what was bought for that before the restart")
        })?;
        // What the first swap bought is there, and had it gone on it would have needed no more.
        let is_there = |(id, count): &(GroupId, u32)| {
            let arrived = orphan.arrivals_in(id).filter(|name| scene.nodes.contains_key(*name));
            let coming = scene.groups.get(id).map_or(0, |story| self.sure_to_come(story));
            arrived.count() as u32 + coming >= *count
        };
        let holds = swap.new.is_empty()
            || swap.old.iter().any(|name| !orphan.swap.old.contains(name))
            || !orphan.swap.new.iter().all(is_there);
        let forgotten = scene.memory.excuse_for(orphan.began).filter(|_| !holds);
        self.require_unless(forgotten, holds, Rule::SwapResumes, || {
            format!("replacing {names} launches again after a restart")
        })
    }

    /// Whether all that the swap would launch was bought for the same nodes by an autoscaler that
    /// has died, and is still on its way or stands empty with no other use.
    fn buys_again(&self, swap: &Swap) -> bool {
        let scene = &self.scene;
        let is_idle = |name: &&Sym| {
            scene.nodes.get(*name).is_some_and(
                |NodeStory { node, since, last_progress, .. }| {
                    node.conditions.ready
                        && !node.marks.cordoned
                        && !is_tainted(&node.marks)
                        && scene.pods_on(name).all(|pod| pod.is_node_bound())
                        && last_progress == since
                        && !self.may_hold_room(node)
                        && !scene.swaps.open().any(|story| story.swap.spare.contains(name))
                },
            )
        };
        let has = |orphan: &SwapStory, (id, count): &(GroupId, u32)| {
            let bought = orphan.grown.get(id).copied().unwrap_or(0);
            let owed = bought.saturating_sub(orphan.arrivals_in(id).count() as u32);
            let coming = scene.groups.get(id).map_or(0, |story| self.sure_to_come(story));
            owed.min(coming) + orphan.arrivals_in(id).filter(is_idle).count() as u32 >= *count
        };
        let mut same = scene.swaps.orphans().filter(|orphan| orphan.swap.old == swap.old);
        same.any(|orphan| swap.new.iter().all(|wanted| has(orphan, wanted)))
    }

    /// As the drain of a node for a swap is decided on.
    pub(super) fn check_replacing(&self, name: &Sym) -> Verdict {
        let (scene, rules) = (&self.scene, &self.settings.planner.replacement);
        let Some(story) = scene.swaps.open().find(|story| story.swap.old.contains(name)) else {
            return self
                .require(false, Rule::SwapNodesReady, || format!("draining {name} for no swap"));
        };
        for (id, count) in &story.swap.new {
            let holds = story.arrivals_in(id).count() >= *count as usize;
            let is_ending = |it: &NodeStory| it.troubles.ending.is_some_and(|at| at > story.began);
            let is_unread = !holds
                && scene.nodes.values().any(is_ending)
                && scene.groups.get(id).is_some_and(|it| !it.was_known_at(scene.now));
            self.require_unless(
                excuse([(is_unread, "a change not yet read")]),
                holds,
                Rule::SwapNodesReady,
                || format!("draining {name} before its new nodes of {id} are Ready"),
            )?;
        }
        if story.is_orphan && story.has_bought() {
            // It goes on with the nodes that were launched before the restart.
            self.kept(Rule::SwapResumes);
            self.kept(Rule::SwapSinglePurchase);
        }
        if story.swap.cause.is_some() {
            return Ok(());
        }
        let others = scene.swaps.drains.iter().filter(|(other, it)| *other != name && !it.is_void);
        let earlier: Vec<_> =
            others.map(|(_, it)| it.decided).filter(|at| scene.now - *at < HOUR).collect();
        let caps = [Rule::SwapsPerHour, Rule::SwapsPerHourAcrossRestarts];
        self.check_cap(rules.max_per_hour, &earlier, caps, || {
            format!("draining {name} passes the cap on nodes replaced in an hour")
        })
    }

    /// How much longer than scale-down's timers a swap may lie in wait.
    pub(super) fn swap_lead_time(&self) -> Duration {
        let planner = &self.settings.planner;
        match planner.replacement.enabled {
            true => planner.replacement.min_node_age + planner.scale_down.unneeded_time,
            false => Duration::ZERO,
        }
    }

    pub(super) fn unfinished_swaps(&self) -> impl Iterator<Item = String> {
        let old = self.scene.swaps.open().flat_map(|story| &story.swap.old);
        old.map(|name| format!("{name} is being replaced"))
    }
}
