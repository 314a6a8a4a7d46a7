//! An AWS account: moto, plus the behaviour of Auto Scaling that moto lacks.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};

use super::answers::{self, Answer};
use super::moto::{Moto, Params, Service};
use crate::group::Group;

pub(super) struct GroupState {
    pub spec: Group,
    /// moto's own desired capacity always equals the instance count. This one is higher while
    /// launches fail.
    pub desired: usize,
    pub instances: Vec<String>,
    pub launches_fail: bool,
    /// Of its launch template.
    version: u32,
    /// The version of each instance from before that one. moto gives them all the default version.
    older: BTreeMap<String, u32>,
}

struct Activity {
    group: String,
    xml: String,
}

pub(super) struct Account {
    pub moto: Moto,
    pub groups: BTreeMap<String, GroupState>,
    activities: Vec<Activity>,
    /// The answers to `LaunchInstances` by client token. Without this the call goes to moto, which
    /// lacks it.
    pub launches: Option<BTreeMap<String, Answer>>,
}

impl Account {
    pub fn new(moto: Moto, specs: &[Group]) -> Result<Self> {
        let mut groups = BTreeMap::new();
        for spec in specs {
            moto.create_group(spec)?;
            let instances = moto.instance_ids(spec)?;
            let state = GroupState {
                spec: spec.clone(),
                desired: instances.len(),
                instances,
                launches_fail: false,
                version: 1,
                older: BTreeMap::new(),
            };
            groups.insert(spec.name.clone(), state);
        }
        Ok(Self { moto, groups, activities: Vec::new(), launches: None })
    }

    /// The group that a call names, itself or through an instance.
    pub fn group_named_by(&self, params: &Params) -> Option<String> {
        let by_instance = || {
            let instance = params.get("InstanceId")?;
            self.groups
                .iter()
                .find(|(_, group)| group.instances.contains(instance))
                .map(|(name, _)| name)
        };
        params.get("AutoScalingGroupName").or_else(by_instance).cloned()
    }

    pub fn answer(
        &mut self,
        region: &str,
        service: Service,
        action: &str,
        params: Params,
    ) -> Result<Answer> {
        let group = self.group_named_by(&params).and_then(|name| self.groups.get(&name));
        if group.is_some_and(|group| group.spec.region() != region) {
            return Ok(answers::invalid("AutoScalingGroup name not found"));
        }
        match action {
            "DescribeAutoScalingGroups" => self.describe_groups(region, &params),
            "DescribeInstanceTypes" => self.describe_instance_types(region, params),
            "DescribeScalingActivities" => Ok(self.describe_activities(&params)),
            "LaunchInstances" if self.launches.is_some() => self.launch_instances(&params),
            "SetDesiredCapacity" => self.set_desired_capacity(&params),
            "TerminateInstanceInAutoScalingGroup" => self.terminate(&params),
            _ => self.moto.forward(region, service, &params),
        }
    }

    fn describe_groups(&self, region: &str, params: &Params) -> Result<Answer> {
        let (status, mut body) = self.moto.forward(region, Service::AutoScaling, params)?;
        for (name, group) in &self.groups {
            answers::set_desired_capacity(&mut body, name, group.desired);
            for id in &group.instances {
                let version = group.older.get(id).unwrap_or(&group.version);
                answers::set_template_version(&mut body, id, *version);
            }
        }
        Ok((status, body))
    }

    pub fn new_template_version(&mut self, name: &str) -> Result<()> {
        let group = self.groups.get_mut(name).with_context(|| format!("no group {name}"))?;
        for id in &group.instances {
            group.older.entry(id.clone()).or_insert(group.version);
        }
        group.version += 1;
        self.moto.add_template_version(&group.spec, group.version)
    }

    /// moto needs seconds to list every type, so a call for all of them gets those in use.
    fn describe_instance_types(&self, region: &str, mut params: Params) -> Result<Answer> {
        if !params.keys().any(|key| key.starts_with("InstanceType.") || key.starts_with("Filter."))
        {
            let in_use: BTreeSet<_> =
                self.groups.values().map(|group| group.spec.machine.name).collect();
            params.extend(
                (1..)
                    .zip(in_use)
                    .map(|(number, name)| (format!("InstanceType.{number}"), name.to_owned())),
            );
        }
        self.moto.forward(region, Service::Ec2, &params)
    }

    fn describe_activities(&self, params: &Params) -> Answer {
        let group = params.get("AutoScalingGroupName");
        let newest_first = self
            .activities
            .iter()
            .rev()
            .filter(|entry| group.is_none_or(|name| *name == entry.group));
        let members: String = newest_first.map(|entry| entry.xml.as_str()).collect();
        answers::success(
            "DescribeScalingActivities",
            &format!("<Activities>{members}</Activities>"),
        )
    }

    fn set_desired_capacity(&mut self, params: &Params) -> Result<Answer> {
        let Some(group) =
            params.get("AutoScalingGroupName").and_then(|name| self.groups.get_mut(name))
        else {
            return Ok(answers::invalid("AutoScalingGroup name not found"));
        };
        let Group { name, min, max, .. } = group.spec.clone();
        match params.get("DesiredCapacity").and_then(|size| size.parse().ok()) {
            Some(size) if (min..=max).contains(&size) => group.desired = size,
            _ => {
                return Ok(answers::invalid(&format!(
                    "New SetDesiredCapacity value is not within {min} and {max}"
                )));
            }
        }
        self.converge(&name)?;
        Ok(answers::success("SetDesiredCapacity", ""))
    }

    /// As with `RetryStrategy=none`: the desired capacity rises only by what is launched.
    fn launch_instances(&mut self, params: &Params) -> Result<Answer> {
        let param = |key: &str| params.get(key).with_context(|| format!("no {key}"));
        let (name, token) = (param("AutoScalingGroupName")?, param("ClientToken")?);
        if let Some(first) = self.launches.as_ref().and_then(|all| all.get(token)) {
            return Ok(first.clone());
        }
        let Some(group) = self.groups.get_mut(name) else {
            return Ok(answers::invalid("AutoScalingGroup name not found"));
        };
        let size = group.desired + param("RequestedCapacity")?.parse::<usize>()?;
        if size > group.spec.max {
            return Ok(answers::invalid("The requested capacity is above the group's max size"));
        }
        let before = group.instances.clone();
        if !group.launches_fail {
            group.desired = size;
            self.converge(name)?;
        }
        let group = &self.groups[name];
        let new: Vec<_> = group.instances.iter().filter(|id| !before.contains(id)).collect();
        let answer = answers::launched(token, &group.spec, &new);
        self.launches.get_or_insert_default().insert(token.clone(), answer.clone());
        Ok(answer)
    }

    fn terminate(&mut self, params: &Params) -> Result<Answer> {
        if !params.contains_key("InstanceId") {
            // moto does not know `InstanceIds`.
            return Ok(answers::invalid("InstanceId is required"));
        }
        let Some(group) = self.group_named_by(params).and_then(|name| self.groups.get_mut(&name))
        else {
            return Ok(answers::invalid(
                "Instance Id not found - No managed instance found for instance ID",
            ));
        };
        let decrement =
            params.get("ShouldDecrementDesiredCapacity").is_some_and(|value| value == "true");
        if decrement && group.desired <= group.spec.min {
            return Ok(answers::invalid(
                "Terminating instance without replacement will violate group's min size",
            ));
        }
        // A replacement is launched by `converge`, where it can fail.
        let mut params = params.clone();
        params.insert("ShouldDecrementDesiredCapacity".to_owned(), "true".to_owned());
        let answer = self.moto.forward(group.spec.region(), Service::AutoScaling, &params)?;
        let name = group.spec.name.clone();
        group.desired -= usize::from(decrement);
        group.instances = self.moto.instance_ids(&group.spec)?;
        self.converge(&name)?;
        Ok(answer)
    }

    /// Launches or terminates instances until the group has its desired capacity, or records why it
    /// cannot.
    pub fn converge(&mut self, name: &str) -> Result<()> {
        let group = self.groups.get_mut(name).with_context(|| format!("no group {name}"))?;
        let mut record = |spec: &Group, instance: Option<&str>| {
            let xml = answers::launch_activity(self.activities.len(), spec, instance);
            self.activities.push(Activity { group: name.to_owned(), xml });
        };
        if group.launches_fail && group.desired > group.instances.len() {
            record(&group.spec, None);
        } else if group.desired != group.instances.len() {
            self.moto.resize(&group.spec, group.desired)?;
            let before =
                std::mem::replace(&mut group.instances, self.moto.instance_ids(&group.spec)?);
            for launched in group.instances.iter().filter(|id| !before.contains(id)) {
                record(&group.spec, Some(launched));
            }
        }
        Ok(())
    }
}
