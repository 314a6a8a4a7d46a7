//! How the simulated cloud starts instances: in the background to reach a desired size, or at once
//! when it is asked to.

use std::{
    iter::{repeat_n, repeat_with},
    time::Duration,
};

use windlass_cloud::{LaunchRequest, Launched};
use windlass_model::{
    CloudError, CloudErrorKind, Group, GroupId, Instance, InstanceState, LaunchFailure, OrderedMap,
    OrderedSet, Sym,
};

use super::{World, nodes::Machine};
use crate::{Fact, Write, scenario::no_capacity};

/// AWS records a launch only once EC2 has answered.
const UNRECORDED: Duration = Duration::from_millis(2500);
const RETRY_DELAY: Duration = Duration::from_secs(30);

/// What becomes of a new instance.
#[derive(Clone, Copy)]
pub(super) enum Fate {
    Joins,
    NeverJoins,
    FailsPods,
    Dies { reported: bool },
}

impl World {
    pub(super) fn launch(&mut self, id: &GroupId) {
        let known = &mut self.groups[id];
        let missing = known.group.desired.saturating_sub(known.group.live_count() + known.launches);
        if missing == 0 || known.group.launches_suspended || self.now < known.retry_at {
            return;
        }
        known.launches += missing;
        let (id, time) = (id.clone(), self.about(self.latency.launch));
        let recorded = id.clone();
        self.after(UNRECORDED.min(time), move |world| {
            let launching = world.groups[&recorded].launches > 0;
            world.edit_group(&recorded, |group| group.launching = launching);
        });
        self.after(time, move |world| world.finish_launch(&id, missing));
    }

    fn finish_launch(&mut self, id: &GroupId, count: u32) {
        self.groups[id].launches -= count;
        let zones = zones(&self.groups[id].group);
        let all_fail = !zones.is_empty() && zones.iter().all(|zone| self.zone_fails(id, zone));
        if let Some(error) = self.launch_error(id).or_else(|| all_fail.then(no_capacity)) {
            return self.fail_launch(id, error);
        }
        let stock = self.in_stock(id);
        // It passes over a zone that has no capacity, and reports nothing.
        let group = self.groups[id].group.clone();
        let open = zones.into_iter().filter(|zone| !self.zone_fails(id, zone));
        let (shifted, others): (Vec<_>, Vec<_>) =
            open.partition(|it| group.lifecycle.shifted_zones.contains(it));
        let zones = next_zones(&group, if others.is_empty() { shifted } else { others });
        self.start_instances(id, zones.take(count.min(stock) as usize));
        if stock < count {
            return self.fail_launch(id, no_capacity());
        }
        self.converge_soon(id);
    }

    fn fail_launch(&mut self, id: &GroupId, error: CloudError) {
        let failure = LaunchFailure { at: self.time(), error };
        self.edit_group(id, |group| {
            group.launch_failure = (group.desired > group.live_count()).then_some(failure);
        });
        let (pause, id) = (self.about(RETRY_DELAY), id.clone());
        self.groups[&id].retry_at = self.now + pause;
        self.after(pause, move |world| world.launch(&id));
    }

    pub fn launches_directly(&self, id: &GroupId) -> bool {
        self.groups.get(id).is_some_and(|known| known.launches_directly)
    }

    /// Raises the desired size only by what it launches, and answers a repeat as it did before.
    pub fn launch_directly(
        &mut self,
        id: &GroupId,
        LaunchRequest { count, zone, token }: LaunchRequest,
    ) -> Result<Launched, CloudError> {
        if let Some(answer) = self.groups[id].answers.get(&token) {
            return Ok(answer.clone());
        }
        let group = self.groups[id].group.clone();
        if group.desired + count > group.max || group.launches_suspended {
            let message = "the group cannot take so many instances";
            return Err(CloudError::new(CloudErrorKind::Rejected, "ValidationError", message));
        }
        let zone_fails = zone.as_ref().is_some_and(|zone| self.zone_fails(id, zone));
        let error = self.launch_error(id).or_else(|| zone_fails.then(no_capacity));
        let mut answer = Launched { instances: Vec::new(), error };
        let stock = if answer.error.is_some() { 0 } else { self.in_stock(id) };
        if stock < count {
            answer.error.get_or_insert_with(no_capacity);
        }
        if let count @ 1.. = count.min(stock) {
            self.record(Fact::WriteLanded(id.clone(), Write::Launch { count, zone: zone.clone() }));
            self.edit_group(id, |group| group.desired += count);
            answer.instances = self.start_instances(id, repeat_n(zone, count as usize));
        }
        self.groups[id].answers.insert(token, answer.clone());
        Ok(answer)
    }

    fn start_instances(
        &mut self,
        id: &GroupId,
        zones: impl Iterator<Item = Option<Sym>>,
    ) -> Vec<Instance> {
        let added = self.add_instances(id, InstanceState::Creating, zones);
        self.tally.group(id).launched += added.len() as u32;
        let instances = added.iter().map(|(_, instance)| instance.clone()).collect();
        self.boot(id, added);
        instances
    }

    /// All in one change of the group, since each change copies its instances.
    pub(super) fn add_instances(
        &mut self,
        id: &GroupId,
        state: InstanceState,
        zones: impl Iterator<Item = Option<Sym>>,
    ) -> Vec<(Machine, Instance)> {
        let added = Vec::from_iter(zones.map(|zone| {
            let name = self.new_node_name(id);
            let instance = Instance {
                id: format!("i-{name}").into(),
                provider_id: Some(format!("sim://{name}").into()),
                zone,
                state: state.clone(),
                protected: false,
                outdated: false,
            };
            (self.machine(id, name, &instance), instance)
        }));
        if !added.is_empty() {
            self.edit_group(id, |group| {
                group.instances.extend(added.iter().map(|(_, instance)| instance.clone()));
                // That an instance was cancelled is known until the next has got further.
                group.launch_failure.take_if(|failure| failure.error != cancelled());
            });
        }
        added
    }

    pub(super) fn new_node_name(&mut self, id: &GroupId) -> Sym {
        loop {
            let known = &mut self.groups[id];
            known.last_name += 1;
            let name = Sym::from(format!("{id}-{}", known.last_name));
            if !self.cluster.nodes.contains_key(&name) {
                return name;
            }
        }
    }

    pub(super) fn boot(&mut self, id: &GroupId, machines: Vec<(Machine, Instance)>) {
        let fated = machines.into_iter().map(|(machine, it)| (it.id, (machine, self.fate(id))));
        let (mut fated, id) = (OrderedMap::from_iter(fated), id.clone());
        let ready_in = self.groups[&id].boot.delay.saturating_sub(self.latency.launch);
        let starting = ready_in / 4;
        self.after(ready_in - starting, move |world| {
            let live: OrderedSet<_> = world.groups[&id].group.live().map(|it| &it.id).collect();
            fated.retain(|instance, _| live.contains(instance));
            let runs = |it: &Instance| {
                fated.get(&it.id).is_some_and(|it| !matches!(it.1, Fate::Dies { .. }))
            };
            if world.groups[&id].group.instances.iter().any(runs) {
                world.set_state(&id, runs, InstanceState::Running);
            }
            for (instance, (machine, fate)) in fated {
                match fate {
                    Fate::Joins => world.register(machine, starting),
                    Fate::NeverJoins => {}
                    Fate::FailsPods => {
                        world.flawed.insert(machine.node.name.clone());
                        world.register(machine, starting);
                    }
                    Fate::Dies { reported } => {
                        world.end_instance(&id, &instance);
                        let failure = LaunchFailure { at: world.time(), error: cancelled() };
                        world.edit_group(&id, |group| {
                            group.launch_failure = reported.then_some(failure)
                        });
                        world.converge_soon(&id);
                    }
                }
            }
        });
    }
}

pub(super) fn cancelled() -> CloudError {
    let message = "the instance became unhealthy before it was in service";
    CloudError::new(CloudErrorKind::Rejected, "LaunchCancelled", message)
}

pub(super) fn zones(group: &Group) -> Vec<Sym> {
    group.template.iter().flat_map(|it| &it.zones).map(|zone| zone.name.clone()).collect()
}

/// Where instances go, one after the other: each to the emptiest of these zones.
pub(super) fn next_zones(
    group: &Group,
    zones: Vec<Sym>,
) -> impl Iterator<Item = Option<Sym>> + use<> {
    let size = |zone: &Sym| group.live().filter(|it| it.zone.as_ref() == Some(zone)).count();
    let mut sizes = Vec::from_iter(zones.into_iter().map(|zone| (size(&zone), zone)));
    repeat_with(move || {
        let (size, zone) = sizes.iter_mut().min_by_key(|(size, _)| *size)?;
        *size += 1;
        Some(zone.clone())
    })
}
