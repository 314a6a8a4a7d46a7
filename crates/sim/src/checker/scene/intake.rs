//! Brings the scene up to date with each fact.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use windlass_model::{
    Group, Instance, InstanceState, Node, NodeMarks, OrderedMap, OrderedSet, Pause, Pod, PodKey,
    Sym, Taint, names,
};
use windlass_plan::Cause;

use super::{GroupStory, NodeStory, PodStory, RemovalDecision, Scene, is_tainted, room_offered};
use crate::{
    Fact, FaultKind, Write,
    checker::{
        HOUR,
        knowledge::Knowledge,
        lifecycle::{Troubles, track_spell},
        writes::Dealings,
    },
};

/// Keeps the time since which something has been so. Tells whether it began or ended.
fn track(since: &mut Option<Duration>, holds: bool, now: Duration) -> bool {
    let changed = since.is_some() != holds;
    *since = holds.then(|| since.unwrap_or(now));
    changed
}

/// Both lists without their common beginning and end.
fn differing<'a>(old: &'a [Instance], new: &'a [Instance]) -> (&'a [Instance], &'a [Instance]) {
    let start = old.iter().zip(new).take_while(|(a, b)| a == b).count();
    let (old, new) = (&old[start..], &new[start..]);
    let end = old.iter().rev().zip(new.iter().rev()).take_while(|(a, b)| a == b).count();
    (&old[..old.len() - end], &new[..new.len() - end])
}

impl Scene {
    pub fn take_in(&mut self, fact: &Fact) {
        self.take_rooms(fact);
        self.take_batch(fact);
        self.take_knowledge(fact);
        self.take_load(fact);
        let now = self.now;
        match fact {
            Fact::Node(node) => self.take_node(node),
            Fact::NodeGone(name) => {
                if let Some(gone) = self.nodes.swap_remove(name) {
                    self.index_node(&gone.node, false);
                    self.lost_nodes.insert(gone.node.provider_id.clone());
                }
                (self.last_node_loss, self.last_change) = (Some(now), now);
            }
            Fact::Pod { pod, ready } => self.take_pod(pod, *ready),
            Fact::PodGone(key) => self.forget_pod(key),
            Fact::Controller(kind, key, wanted) => {
                let key = (kind.clone(), key.clone());
                match wanted {
                    Some(wanted) => self.controllers.insert(key, (*wanted, now)),
                    None => self.controllers.swap_remove(&key),
                };
            }
            Fact::Overhead(key, taken) => drop(self.overheads.insert(key.clone(), taken.clone())),
            Fact::Pdb(key, Some(it)) => drop(self.pdbs.insert(key.clone(), it.clone())),
            Fact::Pdb(key, None) => drop(self.pdbs.swap_remove(key)),
            Fact::Group(group) => self.take_group(group),
            Fact::Decided(grows) => self.take_grows(grows),
            Fact::Misdescribed(group) => drop(self.misdescribed.insert(group.clone())),
            Fact::OperatorCordoned(name, cordoned) => self.take_cordon(name, *cordoned),
            Fact::CouldRun(pod, group) => {
                self.could_run.retain(|(at, ..)| *at == now);
                self.could_run.push((now, pod.clone(), group.clone()));
            }
            Fact::Marked(name, marks) => self.take_marks(name, marks),
            Fact::Removing(name) | Fact::Replacing(name) => {
                if let Some(story) = self.nodes.get_mut(name) {
                    let for_swap = matches!(fact, Fact::Replacing(_));
                    (story.removal, story.cause) =
                        (Some(RemovalDecision { decided: now, for_swap }), None);
                }
            }
            Fact::DrainCause(name, cause) => {
                // It counts as a removal also if it is the cloud that ends the instance.
                self.cut_short
                    .extend(matches!(cause, Cause::Notice(_) | Cause::Terminating).then_some(now));
                if let Some(story) = self.nodes.get_mut(name) {
                    story.cause = Some(cause.clone());
                }
            }
            Fact::Warned { node, kind, notice } => {
                if let Some(story) = self.nodes.get_mut(node) {
                    story.troubles.warnings.push((*kind, now.saturating_add(*notice)));
                }
            }
            // Without the taint, a later autoscaler takes the cordon for the operator's.
            Fact::TaintLifted(name) => {
                if let Some(story) = self.nodes.get_mut(name) {
                    (story.tainted, story.our_cordon, story.looked_at) = (None, false, false);
                }
            }
            Fact::PodsRead(name) => {
                if let Some(story) = self.nodes.get_mut(name) {
                    story.looked_at = is_tainted(&story.node.marks);
                }
            }
            _ => self.take_circumstance(fact),
        }
        self.take_dealings(fact);
        self.take_swaps(fact);
        self.take_memory(fact);
    }

    fn take_load(&mut self, fact: &Fact) {
        let is_change = match fact {
            Fact::Pod { pod, .. } => pod.owner.is_none() && !self.pods.contains_key(&pod.key),
            Fact::Controller(..) | Fact::Pdb(..) | Fact::Rooms(_) => true,
            Fact::Request(..) | Fact::RequestGone(_) | Fact::Quota(..) | Fact::PodGroup(_) => true,
            Fact::Resized(_) | Fact::OperatorCordoned(..) => true,
            _ => false,
        };
        if is_change {
            self.load_changed = self.now;
        }
    }

    fn take_circumstance(&mut self, fact: &Fact) {
        let now = self.now;
        match fact {
            Fact::FaultBegan(fault) => self.take_fault(fault, true),
            Fact::FaultEnded(fault) => self.take_fault(fault, false),
            Fact::Lease(held) => drop(track(&mut self.lease_lost, !held, now)),
            Fact::WatchesCurrent(current) => {
                if let Some(since) = self.watches_stale.filter(|_| *current) {
                    self.last_gap = Some(since..now);
                }
                track(&mut self.watches_stale, !current, now);
            }
            Fact::Paused(pause) => {
                if (std::mem::replace(&mut self.pause, *pause) == Pause::All)
                    != (*pause == Pause::All)
                {
                    self.halt.change(*pause == Pause::All, now);
                }
                let paused = *pause != Pause::None;
                if track(&mut self.paused, paused, now) {
                    self.trouble.change(paused, now);
                }
            }
            Fact::Killed | Fact::Started => {
                if track(&mut self.down, matches!(fact, Fact::Killed), now) {
                    self.trouble.change(self.down.is_some(), now);
                    self.halt.change(self.down.is_some(), now);
                }
                if self.down.is_none() {
                    self.started = now;
                } else {
                    let drains = self.nodes.values().filter(|it| it.tainted.is_some());
                    self.cut_short.extend(drains.map(|_| now));
                }
                self.nodes.values_mut().for_each(|story| story.looked_at = false);
            }
            Fact::WriteSent(id, Write::Remove { instance, .. })
                if let Some(story) = self.drained_node(id, instance) =>
            {
                self.unanswered.insert((instance.clone(), story.tainted), now);
            }
            Fact::WriteLanded(id, Write::Remove { instance, .. })
                if let Some(story) = self.drained_node(id, instance) =>
            {
                self.unanswered.swap_remove(&(instance.clone(), story.tainted));
                self.removed.push(now);
                self.groups[id].last_removal = Some(now);
            }
            _ => {}
        }
    }

    fn take_fault(&mut self, fault: &FaultKind, began: bool) {
        match fault {
            FaultKind::UnreadableGroup { group } if began => self.unreadable.push(group.clone()),
            FaultKind::UnreadableGroup { group } => {
                if let Some(index) = self.unreadable.iter().position(|it| it == group) {
                    self.unreadable.remove(index);
                }
                self.trouble.last = Some(self.now);
            }
            _ => self.trouble.change(began, self.now),
        }
        self.take_outage(fault, began);
    }

    fn take_node(&mut self, node: &Arc<Node>) {
        let now = self.now;
        let story = self.nodes.entry(node.name.clone()).or_insert_with(|| NodeStory {
            node: node.clone(),
            since: now,
            arrived: false,
            our_cordon: false,
            tainted: None,
            looked_at: false,
            exempt: None,
            last_progress: now,
            last_gain: now,
            removal: None,
            cause: None,
            troubles: Troubles::default(),
            past_pods: VecDeque::new(),
        });
        let arrives =
            !story.arrived && (node.conditions.ready || node.marks.cordoned || now.is_zero());
        if room_offered(&story.node) != room_offered(node) {
            story.last_gain = now;
        }
        let before = std::mem::replace(&mut story.node, node.clone());
        story.arrived |= arrives;
        let troubles = &mut story.troubles;
        track_spell(&mut troubles.down, !node.conditions.ready, now);
        track_spell(&mut troubles.faulty, node.conditions.fault.is_some(), now);
        if node.conditions.maintenance.is_some() || node.marks.taints.iter().any(Taint::marks_doom)
        {
            troubles.marked.get_or_insert(now);
        }
        let is_set = |key| node.marks.annotations.get_str(key).is_some_and(|it| it == "true");
        let exempt = is_set(names::SCALE_DOWN_DISABLED) || is_set(names::DO_NOT_DISRUPT);
        track(&mut story.exempt, exempt, now);
        self.last_change = now;
        self.index_node(&before, false);
        self.index_node(node, true);
        if arrives || !self.nodes[&node.name].arrived {
            self.take_sample(node);
        }
        if arrives {
            (0..self.groups.len()).for_each(|index| self.track_expectation(index));
        }
    }

    fn index_node(&mut self, node: &Node, is_there: bool) {
        let Some(id) = &node.provider_id else { return };
        let names = self.registered.entry(id.clone()).or_default();
        names.retain(|it| *it != node.name);
        names.extend(is_there.then(|| node.name.clone()));
        self.index_arrival(id);
    }

    fn index_arrival(&mut self, provider_id: &Sym) {
        let Some(&group) = self.in_service.get(provider_id) else { return };
        if self.nodes_with(provider_id).any(|it| it.arrived) {
            self.groups[group].arrivals.insert(provider_id.clone());
        } else {
            self.groups[group].arrivals.swap_remove(provider_id);
        }
    }

    fn index_pod(&mut self, pod: &Pod, is_there: bool) {
        let Some(node) = &pod.node else { return };
        let keys = self.hosted.entry(node.clone()).or_default();
        if is_there {
            keys.insert(pod.key.clone());
        } else {
            keys.swap_remove(&pod.key);
        }
    }

    fn take_sample(&mut self, node: &Arc<Node>) {
        if let Some(id) = self.group_of(node).map(|group| group.id.clone()) {
            self.groups[&id].samples.insert(node.name.clone(), node.clone());
        }
    }

    fn take_marks(&mut self, name: &Sym, marks: &NodeMarks) {
        let Some(story) = self.nodes.get_mut(name) else { return };
        let before = &story.node.marks;
        story.our_cordon = match marks.cordoned {
            true => story.our_cordon || !before.cordoned,
            false => story.our_cordon && is_tainted(marks),
        };
        if is_tainted(marks) != is_tainted(before) {
            story.tainted = is_tainted(marks).then_some(self.now);
            story.removal = story.removal.filter(|_| is_tainted(marks));
            story.looked_at = false;
            story.last_progress = self.now;
            let pods: Vec<_> = self.pods_on(name).cloned().collect();
            pods.into_iter().for_each(|pod| self.remember_if_homeless(pod));
        }
    }

    fn take_cordon(&mut self, name: &Sym, cordoned: bool) {
        // Lifted and put back in the midst of a removal, our cordon looks the same as before.
        if cordoned && self.nodes.get(name).is_none_or(|story| !story.our_cordon) {
            self.operator_cordons.insert(name.clone());
        } else {
            self.operator_cordons.swap_remove(name);
        }
    }

    fn take_pod(&mut self, pod: &Arc<Pod>, ready: bool) {
        let stays = self.pods.get(&pod.key).filter(|story| story.pod.node == pod.node);
        let since = stays.map_or(self.now, |story| story.since);
        if pod.termination.is_some() {
            self.end_stay(&pod.key);
        }
        let same = self.pods.get(&pod.key).filter(|story| story.ready == ready);
        let ready_since = same.map_or(self.now, |story| story.ready_since);
        let before = self
            .pods
            .insert(pod.key.clone(), PodStory { pod: pod.clone(), ready, ready_since, since });
        self.index_pod(pod, true);
        if let Some(before) = before.filter(|before| before.pod.node != pod.node) {
            self.index_pod(&before.pod, false);
            self.remember_if_homeless(before.pod);
        }
        self.last_change = self.now;
    }

    fn end_stay(&mut self, key: &PodKey) {
        let now = self.now;
        if let Some(PodStory { pod, since, .. }) = self.pods.get(key)
            && pod.termination.is_none()
            && let Some(story) = pod.node.as_ref().and_then(|name| self.nodes.get_mut(name))
        {
            while story.past_pods.pop_front_if(|(stay, _)| now - stay.end > HOUR).is_some() {}
            story.past_pods.push_back((*since..now, pod.clone()));
        }
    }

    fn forget_pod(&mut self, key: &PodKey) {
        self.end_stay(key);
        let Some(PodStory { pod, .. }) = self.pods.swap_remove(key) else { return };
        self.index_pod(&pod, false);
        if let Some(story) = pod.node.as_ref().and_then(|name| self.nodes.get_mut(name)) {
            (story.last_progress, story.last_gain) = (self.now, self.now);
        }
        self.remember_if_homeless(pod);
        self.last_change = self.now;
    }

    fn remember_if_homeless(&mut self, pod: Arc<Pod>) {
        let horizon = self.horizon();
        while self.lately_homeless.pop_front_if(|(until, _)| *until < horizon).is_some() {}
        if !self.now.is_zero() && self.is_homeless(&pod) {
            self.lately_homeless.push_back((self.now, pod));
        }
    }

    fn take_group(&mut self, group: &Arc<Group>) {
        let before = self.groups.get(&group.id).map(|story| story.group.clone());
        let (old, new) =
            differing(before.as_ref().map_or(&[], |it| &it.instances), &group.instances);
        let is_live = |it: &&Instance| it.state != InstanceState::Deleting;
        let kept: OrderedSet<_> = new.iter().filter(is_live).map(|it| &it.id).collect();
        let lost = Vec::from_iter(old.iter().filter(is_live).filter(|it| !kept.contains(&it.id)));
        let has_died = kept.len() < old.iter().filter(is_live).count()
            && lost.iter().any(|it| self.node_of(it).is_none());
        let new_image = self.take_instances(group);
        let entry = self.groups.entry(group.id.clone());
        let index = entry.index();
        let story = entry.or_insert_with(|| GroupStory {
            group: group.clone(),
            arrivals: OrderedSet::default(),
            expecting: None,
            last_failure: None,
            is_unmet: false,
            last_resize: None,
            last_removal: None,
            new_image: None,
            unmet: None,
            launched: OrderedMap::default(),
            deaths: Vec::new(),
            samples: OrderedMap::default(),
            dealings: Dealings::default(),
            knowledge: Knowledge::default(),
        });
        if story.group.desired != group.desired {
            story.last_resize = Some(self.now);
        }
        story.new_image = story.new_image.max(new_image.then_some(self.now));
        if group.launch_failure.is_some() {
            story.last_failure = Some(self.now);
        }
        story.deaths.extend(has_died.then_some(self.now));
        track(&mut story.unmet, group.desired > group.live_count(), self.now);
        for instance in new {
            story.launched.entry(instance.id.clone()).or_insert(self.now);
        }
        story.is_unmet = group.live_count() < group.desired
            && (story.is_unmet || group.launch_failure.is_some() || group.launches_suspended);
        story.group = group.clone();
        for id in lost.iter().filter_map(|it| it.provider_id.as_ref()) {
            story.arrivals.swap_remove(id);
            self.in_service.swap_remove(id);
        }
        for id in new.iter().filter(is_live).filter_map(|it| it.provider_id.as_ref()) {
            self.in_service.insert(id.clone(), index);
            self.index_arrival(id);
        }
        self.last_change = self.now;
        self.track_expectation(index);
    }

    /// Notes which nodes' instances are ending or outdated. Tells whether the group's image is new.
    fn take_instances(&mut self, group: &Group) -> bool {
        let is_ending = |it: &Instance| it.state == InstanceState::Deleting;
        for instance in group.instances.iter().filter(|it| it.outdated || is_ending(it)) {
            for name in
                instance.provider_id.iter().filter_map(|id| self.registered.get(id)).flatten()
            {
                let troubles = &mut self.nodes[name].troubles;
                track(&mut troubles.ending, is_ending(instance), self.now);
                track(&mut troubles.outdated, instance.outdated, self.now);
            }
        }
        let machine = |group: &Group| group.template.as_ref().ok().map(|it| it.machine.clone());
        self.groups.get(&group.id).is_some_and(|it| machine(&it.group) != machine(group))
    }

    fn track_expectation(&mut self, index: usize) {
        let group = &self.groups[index].group;
        let expecting = group.desired > self.arrived(group);
        track(&mut self.groups[index].expecting, expecting, self.now);
    }
}
