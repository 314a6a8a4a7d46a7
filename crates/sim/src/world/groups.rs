//! A cloud whose groups behave like Auto Scaling Groups.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use rand::{RngExt, seq::IndexedRandom};
use windlass_cloud::Launched;
use windlass_model::{
    CloudError, CloudErrorKind, Group, GroupId, Instance, InstanceState, OrderedMap, ScaleIn, Sym,
};

use super::{
    World,
    launches::{cancelled, next_zones, zones},
};
use crate::{Boot, Fact, GroupSpec, Source, Write};

/// From a change of the desired size to the first launch.
const LAUNCH_DELAY: Duration = Duration::from_secs(1);
/// From having too many instances to ending one, as in the activity logs of real groups.
const SCALE_IN_DELAY: Duration = Duration::from_secs(20);
/// From the order to end an instance until it and its Node are gone.
const SHUTDOWN: Duration = Duration::from_secs(30);

pub(super) struct ScalingGroup {
    pub group: Arc<Group>,
    pub boot: Boot,
    /// As it was set up. `AllProtected` protects each instance once that is running.
    scale_in: ScaleIn,
    pub launches_directly: bool,
    /// To direct launches, by their tokens.
    pub answers: OrderedMap<String, Launched>,
    /// Launches that have begun and are not listed yet.
    pub launches: u32,
    pub last_name: u32,
    /// After a failure, nothing is launched before this time unless the group is resized.
    pub retry_at: Duration,
    /// Earlier states, each with the time at which it ended, for stale reads.
    past: VecDeque<(Duration, Arc<Group>)>,
}

impl World {
    /// Adds a group, or changes the definition of one.
    pub(super) fn define_group(&mut self, spec: &GroupSpec) {
        let id = &spec.group.id;
        let Boot { allocatable, labels, taints, .. } = &spec.boot;
        if allocatable.iter().next().is_some() || !labels.is_empty() || !taints.is_empty() {
            self.record(Fact::Misdescribed(id.clone()));
        }
        match self.groups.get_mut(id) {
            Some(known) => {
                known.boot = spec.boot.clone();
                known.scale_in = spec.group.scale_in;
                known.launches_directly = spec.launches_directly;
                self.record(Fact::Resized(id.clone()));
                self.edit_group(id, |group| {
                    redefine(group, &spec.group);
                    group.takes_zone = spec.launches_directly;
                });
            }
            None => self.add_group(spec),
        }
        self.converge_soon(id);
    }

    /// Tells whether there is such a group.
    pub(super) fn change_image(&mut self, id: &GroupId) -> bool {
        let Some(mut definition) = self.groups.get(id).map(|it| Group::clone(&it.group)) else {
            return false;
        };
        let serial = self.next_serial();
        definition
            .template
            .iter_mut()
            .for_each(|it| Arc::make_mut(it).machine = format!("image-{serial}"));
        self.record(Fact::Resized(id.clone()));
        self.edit_group(id, |group| redefine(group, &definition));
        true
    }

    pub(super) fn shift_zone(&mut self, zone: &Sym, is_shifted: bool) {
        for id in self.group_ids() {
            self.record(Fact::Resized(id.clone()));
            self.edit_group(&id, |group| {
                group.lifecycle.shifted_zones.retain(|it| it != zone);
                group.lifecycle.shifted_zones.extend(is_shifted.then(|| zone.clone()));
            });
        }
    }

    fn add_group(&mut self, spec: &GroupSpec) {
        let id = &spec.group.id;
        let mut group = spec.group.clone();
        group.scale_in = scale_in_now(&group, spec.group.scale_in);
        group.takes_zone = spec.launches_directly;
        let group = Arc::new(group);
        self.record(Fact::Group(group.clone()));
        let added = ScalingGroup {
            group,
            boot: spec.boot.clone(),
            scale_in: spec.group.scale_in,
            launches_directly: spec.launches_directly,
            answers: OrderedMap::default(),
            launches: 0,
            last_name: 0,
            retry_at: self.now,
            past: VecDeque::new(),
        };
        self.groups.insert(id.clone(), added);
        for instance in &spec.group.instances {
            match instance.state {
                InstanceState::Creating if self.node_of(instance).is_none() => {
                    let name = self.new_node_name(id);
                    self.boot(id, vec![(self.machine(id, name, instance), instance.clone())]);
                }
                InstanceState::Deleting => self.end_instance(id, &instance.id),
                _ => {}
            }
        }
        if self.setting_up {
            let missing = spec.group.desired.saturating_sub(spec.group.live_count());
            let zones = next_zones(&spec.group, zones(&spec.group)).take(missing as usize);
            for (machine, _) in self.add_instances(id, InstanceState::Running, zones) {
                self.add_running_node(machine);
            }
        }
    }

    pub fn group_ids(&self) -> Vec<GroupId> {
        self.groups.keys().cloned().collect()
    }

    /// The group as it was `age` ago.
    pub fn group_as_of(&self, id: &GroupId, age: Duration) -> Option<Arc<Group>> {
        let known = self.groups.get(id)?;
        let earlier = known.past.iter().find(|(ended, _)| *ended + age > self.now);
        Some(earlier.map_or(&known.group, |(_, group)| group).clone())
    }

    /// Carries out a write of the autoscaler's, if the cloud would accept it. `read` is the desired
    /// size that the write is based on.
    pub fn write_group(&mut self, id: &GroupId, read: u32, write: Write) -> Result<(), CloudError> {
        let refusal = |kind, message| CloudError::new(kind, "ValidationError", message);
        let missing = |message| refusal(CloudErrorKind::NotFound, message);
        let known = self.groups.get(id).ok_or_else(|| missing("no such group"))?;
        let group = &known.group;
        let desired = match &write {
            Write::Grow(to) | Write::Restore(to) | Write::Withdraw(to) => {
                let has_changed = read != group.desired
                    || (*to < read && group.live_count() + known.launches > *to);
                if known.scale_in == ScaleIn::Impossible && has_changed {
                    let message = "the group has changed since it was read";
                    return Err(CloudError::new(CloudErrorKind::Throttled, "Conflict", message));
                }
                *to
            }
            Write::Launch { .. } => unreachable!("a direct launch has a call of its own"),
            Write::Remove { instance, .. } if group.live().all(|it| it.id != *instance) => {
                return Err(missing("no such instance in service"));
            }
            Write::Remove { replace, .. } => group.desired.saturating_sub(u32::from(!replace)),
        };
        if desired != group.desired && !(group.min..=group.max).contains(&desired) {
            return Err(refusal(
                CloudErrorKind::Rejected,
                "the size is outside the group's limits",
            ));
        }
        self.record(Fact::WriteLanded(id.clone(), write.clone()));
        if let Write::Remove { instance, .. } = &write {
            self.tally.group(id).removed += 1;
            self.end_instance(id, instance);
        }
        self.set_desired(id, desired);
        Ok(())
    }

    /// Resizes a group from outside, within its limits, and gives its size if it exists.
    pub(super) fn resize(&mut self, id: &GroupId, size: impl FnOnce(u32) -> u32) -> Option<u32> {
        let group = &self.groups.get(id)?.group;
        let desired = size(group.desired).min(group.max).max(group.min);
        self.record(Fact::Resized(id.clone()));
        self.set_desired(id, desired);
        Some(desired)
    }

    fn set_desired(&mut self, id: &GroupId, desired: u32) {
        if desired > self.groups[id].group.desired {
            self.groups[id].retry_at = self.now;
        }
        self.edit_group(id, |group| {
            if desired > group.desired || desired <= group.live_count() {
                group.launch_failure = None;
            }
            group.desired = desired;
        });
        self.converge_soon(id);
    }

    pub(super) fn edit_group(&mut self, id: &GroupId, edit: impl FnOnce(&mut Group)) {
        let known = &mut self.groups[id];
        let memory = self.faults.longest_staleness;
        known.past.push_back((self.now, known.group.clone()));
        known.past.retain(|(ended, _)| ended.saturating_add(memory) > self.now);
        let group = Arc::make_mut(&mut known.group);
        group.launching &= known.launches > 0;
        edit(group);
        group.scale_in = scale_in_now(group, known.scale_in);
        let fact = Fact::Group(known.group.clone());
        self.record(fact);
        self.stir();
    }

    pub(super) fn converge_soon(&mut self, id: &GroupId) {
        let (group, id) = (&self.groups[id].group, id.clone());
        if group.live_count() > group.desired {
            self.after_about(SCALE_IN_DELAY, move |world| world.scale_in(&id));
        } else if group.live_count() < group.desired {
            self.after_about(LAUNCH_DELAY, move |world| world.launch(&id));
        }
    }

    /// Ends surplus instances, with no regard for what runs on them.
    fn scale_in(&mut self, id: &GroupId) {
        let group = self.groups[id].group.clone();
        let surplus = group.live_count().saturating_sub(group.desired) as usize;
        let setting = self.groups[id].scale_in;
        let exposed = |it: &&Instance| setting != ScaleIn::Suspended && !is_protected(it, setting);
        let exposed: Vec<_> = group.live().filter(exposed).collect();
        for victim in exposed.sample(&mut self.rng, surplus) {
            self.note(
                Source::World,
                format!("{id} is over its desired size and ends {}", victim.id),
            );
            self.record(Fact::ScaledIn(id.clone(), victim.id.clone()));
            self.end_instance(id, &victim.id);
        }
    }

    pub(super) fn set_state(
        &mut self,
        id: &GroupId,
        picks: impl Fn(&Instance) -> bool,
        state: InstanceState,
    ) {
        self.edit_group(id, |group| {
            for instance in group.instances.iter_mut().filter(|it| picks(it)) {
                instance.state = state.clone();
            }
            group
                .launch_failure
                .take_if(|it| state == InstanceState::Running && it.error == cancelled());
        });
    }

    pub(super) fn end_instance(&mut self, id: &GroupId, instance: &Sym) {
        self.set_state(id, |it| it.id == *instance, InstanceState::Deleting);
        let listed = self.groups[id].group.instances.iter().find(|it| it.id == *instance);
        let node = listed.and_then(|instance| self.node_of(instance));
        if let Some(node) = &node {
            self.silence(node, SHUTDOWN / 3);
        }
        let (id, instance) = (id.clone(), instance.clone());
        self.after_about(SHUTDOWN, move |world| {
            world.edit_group(&id, |group| group.instances.retain(|it| it.id != instance));
            if let Some(node) = node {
                world.delete_node(&node);
            }
        });
    }

    /// Takes a node's instance away. `None` if it has none in service.
    pub(super) fn reclaim(&mut self, node: &Sym) -> Option<()> {
        let (id, instance) = self.instance_of(node)?;
        self.end_instance(&id, &instance);
        self.converge_soon(&id);
        Some(())
    }

    /// Takes each of a group's instances away with a chance of `share`, and tells how many went.
    pub(super) fn reclaim_share(&mut self, id: &GroupId, share: f64) -> u32 {
        let Some(group) = self.groups.get(id).map(|known| known.group.clone()) else { return 0 };
        let taken: Vec<_> = group.live().filter(|_| self.rng.random::<f64>() < share).collect();
        taken.iter().for_each(|instance| self.end_instance(id, &instance.id));
        self.converge_soon(id);
        taken.len() as u32
    }

    fn node_of(&self, instance: &Instance) -> Option<Sym> {
        let id = instance.provider_id.as_ref()?;
        let node =
            self.cluster.nodes.values().find(|node| node.provider_id.as_ref() == Some(id))?;
        Some(node.name.clone())
    }

    /// A node's group and its instance, if that is in service.
    pub(super) fn instance_of(&self, node: &Sym) -> Option<(GroupId, Sym)> {
        let wanted = self.cluster.nodes.get(node)?.provider_id.as_ref()?;
        self.groups.iter().find_map(|(id, known)| {
            let instance = known.group.live().find(|it| it.provider_id.as_ref() == Some(wanted))?;
            Some((id.clone(), instance.id.clone()))
        })
    }
}

fn is_protected(instance: &Instance, setting: ScaleIn) -> bool {
    instance.protected
        || (setting == ScaleIn::AllProtected && instance.state == InstanceState::Running)
}

fn scale_in_now(group: &Group, setting: ScaleIn) -> ScaleIn {
    let all_protected = group.live_count() > 0 && group.live().all(|it| is_protected(it, setting));
    match setting {
        ScaleIn::Suspended | ScaleIn::Impossible => setting,
        _ if all_protected => ScaleIn::AllProtected,
        _ => ScaleIn::PicksVictims,
    }
}

fn redefine(group: &mut Group, definition: &Group) {
    let mut instances = std::mem::take(&mut group.instances);
    let machine = |group: &Group| group.template.as_ref().ok().map(|it| it.machine.clone());
    if machine(group) != machine(definition) {
        instances.iter_mut().for_each(|instance| instance.outdated = true);
    }
    *group = Group {
        desired: group.desired.min(definition.max).max(definition.min),
        instances,
        launch_failure: group.launch_failure.take(),
        launching: group.launching,
        lifecycle: std::mem::take(&mut group.lifecycle),
        ..definition.clone()
    };
}
