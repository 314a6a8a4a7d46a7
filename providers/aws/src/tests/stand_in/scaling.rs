//! The stand-in's Auto Scaling writes, and what AWS does after them in its own time.

use super::{
    Account, Activity, Call, Refusal,
    group::{MAX_SIZE, is_live, weight},
    invalid, members, tag,
};

pub const LAUNCH: &str = "Launching a new EC2 instance";
pub const NO_CAPACITY: &str = "We currently do not have sufficient m5.large capacity in the \
    Availability Zone you requested. Launching EC2 instance failed.";

impl Account {
    /// Launches what each group is short of, emptiest zone first, and ends a surplus.
    pub fn converge(&mut self) {
        for index in 0..self.groups.len() {
            self.finish_launches(index);
            let mut zones = self.groups[index].zones.clone();
            while self.groups[index].capacity() < self.groups[index].desired {
                let group = &self.groups[index];
                let size = |zone| group.live().filter(|(_, xml)| xml.contains(zone)).count();
                let Some(zone) = zones.iter().copied().min_by_key(|it| size(*it)) else { break };
                if self.start_instance(index, zone, "InService").is_none() {
                    zones.retain(|it| *it != zone);
                }
            }
            let group = &mut self.groups[index];
            let mut surplus = group.capacity().saturating_sub(group.desired);
            let may_end = |xml: &str| {
                is_live(xml)
                    && !group.suspended.contains(&"Terminate")
                    && !(xml.contains("InService") && xml.contains("ProtectedFromScaleIn>true"))
            };
            let reuses = group.launches.contains("ReuseOnScaleIn>true");
            for (id, xml) in group.instances.iter_mut().filter(|(_, xml)| may_end(xml)) {
                if let Some(left) = surplus.checked_sub(weight(xml)) {
                    let state = if reuses { "Warmed:Pending" } else { "Terminating" };
                    (surplus, *xml) = (left, tag("LifecycleState", state));
                    group.warm.extend(reuses.then(|| id.clone()));
                }
            }
        }
    }

    fn finish_launches(&mut self, index: usize) {
        for (id, xml) in &mut self.groups[index].instances {
            if xml.contains(">Pending<") {
                *xml = xml.replace(">Pending<", ">InService<");
                let own = self.activities.iter_mut().filter(|it| it.description.ends_with(&*id));
                own.for_each(|it| it.status = "Successful");
            }
        }
    }

    /// Gives the instance's id, if the zone has room.
    fn start_instance(&mut self, index: usize, zone: &'static str, state: &str) -> Option<String> {
        let now = self.now();
        let has_room = match self.room.get_mut(zone) {
            Some(room) => std::mem::replace(room, room.saturating_sub(1)) > 0,
            None => true,
        };
        let group = &mut self.groups[index];
        let id = has_room.then(|| format!("i-{}-{}", group.name, group.instances.len()));
        let weight =
            if group.weight > 1 { tag("WeightedCapacity", group.weight) } else { String::new() };
        let xml = tag("LifecycleState", state) + &tag("AvailabilityZone", zone) + &weight;
        group.instances.extend(id.clone().map(|id| (id, xml)));
        let (status, description, message) = match &id {
            Some(id) if state == "InService" => ("Successful", format!("{LAUNCH}: {id}"), ""),
            Some(id) => ("PreInService", format!("{LAUNCH}: {id}"), ""),
            None => ("Failed", format!("{LAUNCH}.  Status Reason: {NO_CAPACITY}"), NO_CAPACITY),
        };
        self.activities.push(Activity {
            group: group.name.clone(),
            started: now,
            ended: now,
            status,
            description,
            cause: "an instance was started",
            message,
            zone,
        });
        id
    }

    pub(super) fn launch_instances(&mut self, call: &Call) -> Result<String, Refusal> {
        let token = call.get("ClientToken").unwrap();
        if let Some((first, answer)) = self.launches.get(token) {
            let mismatch = (400, "IdempotentParameterMismatch", "other parameters".into());
            return if first.params == call.params { Ok(answer.clone()) } else { Err(mismatch) };
        }
        let index = self.named_by(call)?;
        let group = &self.groups[index];
        let count: u32 = call.get("RequestedCapacity").unwrap().parse().unwrap();
        let zone = match call.list("AvailabilityZones.member")[..] {
            [] if group.zones.len() == 1 => group.zones.first(),
            [zone] => group.zones.iter().find(|it| **it == zone),
            _ => None,
        };
        let zone = *zone.ok_or_else(|| invalid("name one of the group's zones"))?;
        if group.launches.contains("WarmPoolConfiguration") {
            return Err((400, "UnsupportedOperation", "the group has a warm pool".into()));
        }
        if !group.launches.contains("LaunchTemplate") || group.desired + count > MAX_SIZE {
            return Err(invalid("no launch template, or above the maximum size"));
        }

        let permits = |it: &Vec<String>| it.iter().any(|action| action == "ec2:CreateFleet");
        let (ids, code): (Vec<_>, _) = if self.policy.as_ref().is_none_or(permits) {
            let started = (0..count).map_while(|_| self.start_instance(index, zone, "Pending"));
            (started.collect(), "InsufficientInstanceCapacity")
        } else {
            (Vec::new(), "UnauthorizedOperation")
        };
        let retries = call.get("RetryStrategy") == Some("retry-with-group-configuration");
        self.groups[index].desired += if retries { count } else { ids.len() as u32 };
        let place = tag("InstanceType", "m5.large") + &tag("AvailabilityZone", zone);
        let launched = (!ids.is_empty()).then(|| place.clone() + &members("InstanceIds", &ids));
        let error = (ids.len() < count as usize)
            .then(|| place + &tag("ErrorCode", code) + &tag("ErrorMessage", "EC2 said no."));
        let answer =
            tag("ClientToken", token) + &members("Instances", launched) + &members("Errors", error);
        self.launches.insert(token.into(), (call.clone(), answer.clone()));
        Ok(answer)
    }

    pub(super) fn set_desired(&mut self, call: &Call) -> Result<String, Refusal> {
        let index = self.named_by(call)?;
        let desired = call.get("DesiredCapacity").unwrap().parse().unwrap();
        if desired > MAX_SIZE {
            return Err(invalid("New SetDesiredCapacity value is above max value"));
        }
        self.groups[index].desired = desired;
        Ok(String::new())
    }

    pub(super) fn set_protection(&mut self, call: &Call) -> Result<String, Refusal> {
        let (index, ids) = (self.named_by(call)?, call.list("InstanceIds.member"));
        let value = tag("ProtectedFromScaleIn", call.get("ProtectedFromScaleIn").unwrap());
        for (_, xml) in
            self.groups[index].instances.iter_mut().filter(|it| ids.contains(&it.0.as_str()))
        {
            for old in [true, false] {
                *xml = xml.replace(&tag("ProtectedFromScaleIn", old), &value);
            }
        }
        Ok(String::new())
    }

    /// The instance waits until its last hook is completed.
    pub(super) fn complete_hook(&mut self, call: &Call) -> Result<String, Refusal> {
        let index = self.named_by(call)?;
        let (id, hook) = (call.get("InstanceId").unwrap(), call.get("LifecycleHookName").unwrap());
        let none = || invalid(format!("No active Lifecycle Action found with instance ID {id}"));
        self.holds.remove(self.holds.iter().position(|it| *it == (id, hook)).ok_or_else(none)?);
        if call.get("LifecycleActionResult") == Some("ABANDON") {
            self.holds.retain(|it| it.0 != id);
        }
        if self.holds.iter().all(|it| it.0 != id) {
            let instance = self.groups[index].instances.iter_mut().find(|it| it.0 == id).unwrap();
            instance.1 = tag("LifecycleState", "Terminating:Proceed");
        }
        Ok(String::new())
    }

    /// Protection does not hold against this.
    pub(super) fn terminate(&mut self, call: &Call) -> Result<String, Refusal> {
        let not_found = || invalid("Instance Id not found - No managed instance found");
        let many = call.list("InstanceIds.member");
        let (ids, index) = match call.get("InstanceId") {
            Some(id) => {
                let owner =
                    self.groups.iter().position(|it| it.instances.iter().any(|it| it.0 == id));
                (vec![id], owner.ok_or_else(not_found)?)
            }
            None if (1..=100).contains(&many.len()) => (many, self.named_by(call)?),
            None => return Err(invalid("name from 1 to 100 instances")),
        };
        let group = &mut self.groups[index];
        if !ids.iter().all(|id| group.instances.iter().any(|it| it.0 == *id)) {
            return Err(not_found());
        }
        if call.get("ShouldDecrementDesiredCapacity") == Some("true") {
            let below = || invalid("Terminating without replacement will violate the min size");
            let ended = group.instances.iter().filter(|(id, _)| ids.contains(&id.as_str()));
            group.desired = group
                .desired
                .checked_sub(ended.map(|(_, xml)| weight(xml)).sum())
                .ok_or_else(below)?;
        }
        for (_, xml) in group.instances.iter_mut().filter(|(id, _)| ids.contains(&id.as_str())) {
            *xml = tag("LifecycleState", "Terminating");
        }
        let activity = |id| {
            tag("Description", format!("Terminating EC2 instance: {id}"))
                + &tag("StatusCode", "InProgress")
        };
        Ok(match call.get("InstanceId") {
            Some(id) => tag("Activity", activity(id)),
            None => members("Activities", ids.into_iter().map(activity)),
        })
    }
}
