//! Groups whose sizes count weights, vCPUs or MiB of memory, and not instances.
//!
//! The rest of windlass counts nodes. Each instance is one, and capacity that is yet to be launched
//! is as many as the group's smallest type would take. AWS may launch fewer, larger ones, and may
//! pass the desired capacity with the last of them.

use std::collections::HashMap;

use aws_sdk_autoscaling::types::{AutoScalingGroup, Instance};
use windlass_model::{CloudError, CloudErrorKind, Group, InstanceState};

use crate::{
    api::Api,
    catalog::Known,
    group,
    instance_types::InstanceType,
    machine::{self, Machines},
};

/// A minimum, a maximum and a desired size.
#[derive(Clone, Copy, Debug)]
pub struct Sizes {
    pub min: u32,
    pub max: u32,
    pub desired: u32,
}

#[derive(Clone, Debug)]
pub struct Units {
    sizes: Sizes,
    smallest: u32,
    /// Of the live instances, by their ids.
    weights: HashMap<String, u32>,
    /// Of the types that it may launch, as far as they are known.
    type_weights: HashMap<String, u32>,
}

impl Units {
    /// `None` for a group that counts instances.
    pub fn of(
        group: &AutoScalingGroup,
        sizes: Sizes,
        machines: Option<&Machines>,
        known: &mut Known,
    ) -> Result<Option<Self>, CloudError> {
        let weight = |text: Option<&str>| text?.trim().parse().ok().filter(|it: &u32| *it > 0);
        let measure: Option<fn(InstanceType) -> u32> = match group.desired_capacity_type() {
            Some("vcpu") => Some(|it| it.vcpus),
            Some("memory-mib") => Some(|it| it.memory_mib),
            _ => None,
        };
        let overrides = machine::overrides(group).iter();
        let mut type_weights: HashMap<String, u32> = overrides
            .filter_map(|it| Some((it.instance_type.clone()?, weight(it.weighted_capacity())?)))
            .collect();
        let listed = group::live(group).filter_map(|it| weight(it.weighted_capacity()));
        if measure.is_none() && type_weights.values().copied().chain(listed).all(|it| it == 1) {
            return Ok(None);
        }
        let mut measured = |name: &String| Some(measure?(known.instance_type(name)?));
        let names = machines.iter().flat_map(|it| &it.names);
        type_weights.extend(names.filter_map(|name| Some((name.clone(), measured(name)?))));
        let mut of_instance = |it: &Instance| {
            let of_type = it.instance_type.as_ref();
            let own = weight(it.weighted_capacity())
                .or_else(|| type_weights.get(of_type?).copied())
                .or_else(|| measured(of_type?));
            Some((it.instance_id.clone()?, own.or(measure.is_none().then_some(1))?))
        };
        let weights: Option<HashMap<_, _>> = group::live(group).map(&mut of_instance).collect();
        let weights = weights.ok_or_else(|| unknown("the weight of one of its instances"))?;
        let smallest = match measure {
            Some(measure) => machines.and_then(|it| it.types.iter().copied().map(measure).min()),
            None => type_weights.values().copied().min().or(Some(1)),
        };
        let smallest = smallest.filter(|it| *it > 0).or_else(|| weights.values().copied().min());
        let smallest = smallest.ok_or_else(|| unknown("the size of its smallest instance type"))?;
        Ok(Some(Self { sizes, smallest, weights, type_weights }))
    }

    fn launched(&self) -> u32 {
        self.weights.values().sum()
    }

    fn live_count(&self) -> u32 {
        self.weights.len() as u32
    }

    /// The sizes in nodes. The minimum holds if the smallest nodes go.
    pub fn in_nodes(&self) -> Sizes {
        let Sizes { min, max, desired } = self.sizes;
        let (launched, live) = (self.launched(), self.live_count());
        let mut weights = Vec::from_iter(self.weights.values().copied());
        weights.sort_unstable();
        let coming = desired.saturating_sub(launched).div_ceil(self.smallest);
        // AWS ends instances only as long as it stays at or above the desired capacity.
        let surplus = fitting(weights.iter(), launched.saturating_sub(desired));
        let min = match launched.checked_sub(min) {
            Some(spare) => live - fitting(weights.iter(), spare),
            None => live + (min - launched).div_ceil(self.smallest),
        };
        let nodes = live + coming - surplus;
        let room = max.saturating_sub(launched) / self.smallest;
        let max = if desired <= max { (live + room).max(nodes) } else { nodes - 1.min(nodes) };
        Sizes { min, max: max.max(min), desired: nodes }
    }

    /// Marks the instances that stand for several nodes, and those that the minimum cannot spare.
    pub fn annotate(&self, group: &mut Group) {
        let spare = self.launched().saturating_sub(self.sizes.min);
        let is_above_the_minimum = group.desired > group.min;
        for instance in &mut group.instances {
            let Some(&weight) = self.weights.get(&*instance.id) else { continue };
            if let worth @ 2.. = weight / self.smallest {
                group.lifecycle.oversized.insert(instance.id.clone(), worth);
            }
            if weight > spare
                && is_above_the_minimum
                && instance.state == InstanceState::Running
                && spare >= self.smallest
            {
                instance.protected = true;
                group.lifecycle.hold = Some("its group's minimum needs its weight".into());
            }
        }
    }

    /// The desired capacity for so many nodes, if the new ones are of the smallest type.
    fn capacity_for(&self, nodes: u32) -> u32 {
        let more = nodes.saturating_sub(self.live_count()).saturating_mul(self.smallest);
        self.launched().saturating_add(more)
    }

    /// It starts from what is launched, or an overshoot would swallow the request.
    pub fn grown(&self, nodes: u32) -> u32 {
        self.capacity_for(nodes).min(self.sizes.max).max(self.sizes.desired)
    }

    pub fn withdrawn(&self, nodes: u32) -> u32 {
        let beyond_the_minimum = nodes > self.in_nodes().min;
        let wanted = if beyond_the_minimum { self.capacity_for(nodes) } else { self.launched() };
        wanted.max(self.sizes.min).min(self.sizes.desired)
    }

    /// What part of an instance of this type one planned node is.
    pub fn share(&self, instance_type: &str) -> f64 {
        let weight = self.type_weights.get(instance_type).copied().unwrap_or(self.smallest);
        f64::from(self.smallest) / f64::from(weight.max(1))
    }

    /// Ends instances, and lowers the desired capacity by their weights.
    ///
    /// After an overshoot, a smaller instance could fit into it once a larger one has gone, and AWS
    /// would end that one too. So the desired capacity first rises to what is launched.
    pub async fn shrink(mut self, api: &Api, group: &str, ids: &[&str]) -> Result<(), CloudError> {
        let weight: u32 = ids.iter().filter_map(|id| self.weights.get(*id)).sum();
        if self.launched().max(self.sizes.desired) < self.sizes.min + weight {
            let message = format!("it would be left under its minimum of {} units", self.sizes.min);
            return Err(CloudError::new(CloudErrorKind::Rejected, "BelowMinimum", message));
        }
        for id in ids {
            self.cover(api, group).await?;
            api.terminate(id, true).await?;
            let weight = self.weights.remove(*id).unwrap_or(0);
            self.sizes.desired = self.sizes.desired.saturating_sub(weight);
        }
        // What lay above the maximum can be covered only now.
        if let Err(error) = self.cover(api, group).await {
            tracing::warn!("{group} has more capacity than it is set to: {error}");
        }
        Ok(())
    }

    async fn cover(&mut self, api: &Api, group: &str) -> Result<(), CloudError> {
        let covering = self.grown(0);
        if covering > self.sizes.desired {
            api.set_desired(group, covering).await?;
            self.sizes.desired = covering;
        }
        Ok(())
    }
}

/// How many of the weights, taken in their order, add up to at most `room`.
fn fitting<'a>(weights: impl Iterator<Item = &'a u32>, room: u32) -> u32 {
    let left = weights.scan(room, |room, weight| {
        *room = room.checked_sub(*weight)?;
        Some(())
    });
    left.count() as u32
}

fn unknown(what: &str) -> CloudError {
    let message = format!(
        "its size is counted in vCPUs or memory, and {what} is not known yet: if that lasts, grant \
         ec2:DescribeLaunchTemplateVersions and ec2:DescribeInstanceTypes"
    );
    CloudError::new(CloudErrorKind::Transient, "UnknownWeight", message)
}
