//! How the simulated cloud starts instances: in the background to reach a desired size, or at once
//! when it is asked to.

use std::time::Duration;

use windlass_cloud::{LaunchRequest, Launched};
use windlass_model::{
    CloudError, CloudErrorKind, Group, GroupId, Instance, InstanceState, LaunchFailure, Sym,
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
        for _ in 0..count.min(stock) {
            // It passes over a zone that has no capacity, and reports nothing.
            let group = self.groups[id].group.clone();
            let open = zones.iter().filter(|zone| !self.zone_fails(id, zone));
            let (shifted, others): (Vec<_>, Vec<_>) =
                open.partition(|it| group.lifecycle.shifted_zones.contains(it));
            let zone =
                emptiest(&group, if others.is_empty() { shifted } else { others }.into_iter());
            self.start_instance(id, zone);
        }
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
            answer.instances.extend((0..count).map(|_| self.start_instance(id, zone.clone())));
        }
        self.groups[id].answers.insert(token, answer.clone());
        Ok(answer)
    }

    fn start_instance(&mut self, id: &GroupId, zone: Option<Sym>) -> Instance {
        let (machine, instance) = self.add_instance(id, InstanceState::Creating, zone);
        self.tally.group(id).launched += 1;
        self.boot(machine, id, &instance.id);
        instance
    }

    pub(super) fn add_instance(
        &mut self,
        id: &GroupId,
        state: InstanceState,
        zone: Option<Sym>,
    ) -> (Machine, Instance) {
        let name = self.new_node_name(id);
        let instance = Instance {
            id: format!("i-{name}").into(),
            provider_id: Some(format!("sim://{name}").into()),
            zone,
            state,
            protected: false,
            outdated: false,
        };
        let machine = self.machine(id, name, &instance);
        self.edit_group(id, |group| {
            group.instances.push(instance.clone());
            // That an instance was cancelled is known until the next has got further.
            group.launch_failure.take_if(|failure| failure.error != cancelled());
        });
        (machine, instance)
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

    pub(super) fn boot(&mut self, machine: Machine, id: &GroupId, instance: &Sym) {
        let fate = self.fate(id);
        let (id, instance) = (id.clone(), instance.clone());
        let ready_in = self.groups[&id].boot.delay.saturating_sub(self.latency.launch);
        let starting = ready_in / 4;
        self.after(ready_in - starting, move |world| {
            if world.groups[&id].group.live().all(|it| it.id != instance) {
                return;
            }
            if let Fate::Dies { reported } = fate {
                world.end_instance(&id, &instance);
                let failure = LaunchFailure { at: world.time(), error: cancelled() };
                world.edit_group(&id, |group| group.launch_failure = reported.then_some(failure));
                return world.converge_soon(&id);
            }
            world.set_state(&id, &instance, InstanceState::Running);
            if let Fate::FailsPods = fate {
                world.flawed.insert(machine.node.name.clone());
            }
            if let Fate::Joins | Fate::FailsPods = fate {
                world.register(machine, starting);
            }
        });
    }
}

pub(super) fn cancelled() -> CloudError {
    let message = "the instance became unhealthy before it was in service";
    CloudError::new(CloudErrorKind::Rejected, "LaunchCancelled", message)
}

fn zones(group: &Group) -> Vec<Sym> {
    group.template.iter().flat_map(|it| &it.zones).map(|zone| zone.name.clone()).collect()
}

fn emptiest<'a>(group: &Group, zones: impl Iterator<Item = &'a Sym>) -> Option<Sym> {
    let size = |zone: &&Sym| group.live().filter(|it| it.zone.as_ref() == Some(zone)).count();
    zones.min_by_key(size).cloned()
}

pub(super) fn emptiest_zone(group: &Group) -> Option<Sym> {
    emptiest(group, zones(group).iter())
}
