//! The picture of a group's next node.

use std::collections::HashMap;

use aws_sdk_autoscaling::types::AutoScalingGroup;
use windlass_model::{DeclaredTemplate, Labels, Resource, Sym, Zone, names};
use windlass_provider::{Declared, MachineLabels};

use crate::{
    api::Nodegroup,
    estimate,
    instance_types::InstanceType,
    machine::Machines,
    tags::{self, RESOURCE_PREFIX},
};

pub const CSI_ZONE_LABEL: &str = "topology.ebs.csi.aws.com/zone";
pub const ZONE_ID_LABEL: &str = "topology.k8s.aws/zone-id";
pub const NODEGROUP_LABEL: &str = "eks.amazonaws.com/nodegroup";
const CAPACITY_TYPE_LABEL: &str = "eks.amazonaws.com/capacityType";

/// Types this close in memory count as the same size, as m5.large and m4.large do.
const MEMORY_TOLERANCE: f64 = 0.1;

/// Lays what EKS knows over what the group's tags say, since EKS is what configures the kubelet.
pub fn declare_nodegroup(declared: &mut Declared, nodegroup: &Nodegroup) {
    let tags = nodegroup.tags.iter().flatten().map(|(key, value)| (key.as_str(), value.as_str()));
    let counts =
        |key: &str| key.starts_with(RESOURCE_PREFIX) || key.eq_ignore_ascii_case(tags::PRICE);
    tags::declare(declared, tags.filter(|(key, _)| counts(key)));
    let capacity_type = nodegroup.capacity_type.clone();
    declared.labels.extend(capacity_type.map(|value| (CAPACITY_TYPE_LABEL.into(), value)));
    declared.labels.extend(nodegroup.labels.clone().unwrap_or_default());
    nodegroup.taints().for_each(|taint| declared.add_taint(taint));
}

pub fn build(
    machine: String,
    machines: &Machines,
    declared: &Declared,
    region: &str,
    zones: &[Zone],
) -> Result<DeclaredTemplate, String> {
    let common = machines.types.iter().copied().reduce(InstanceType::common);
    let mut capacity = estimate::capacity(common, machines.disk_gib.unwrap_or(0));
    let mut estimate = estimate::allocatable(&capacity);
    declared.correct(&mut capacity, &mut estimate);
    if capacity.cpu == 0 || capacity.memory == 0 {
        return Err(why_no_size(machines));
    }
    Ok(DeclaredTemplate {
        machine,
        instance_types: machines.names.iter().map(|name| Sym::new(name)).collect(),
        accelerators: machines.accelerators.clone(),
        labels: declared.labels.iter().cloned().collect(),
        assumed_labels: assumed_labels(machines, region),
        taints: declared.taints.clone(),
        zones: narrowed(zones, declared),
        capacity,
        estimate,
        declared: declared.resources.iter().cloned().collect(),
        resource_tag_prefix: Some(RESOURCE_PREFIX.into()),
        ..DeclaredTemplate::default()
    })
}

fn why_no_size(machines: &Machines) -> String {
    let cause = match (&machines.unknown[..], &machines.unreadable) {
        ([name, ..], _) => format!(
            "the instance type {name:?} is not in the built-in table, and \
             ec2:DescribeInstanceTypes has not described it"
        ),
        ([], Some(error)) => format!("its instance type cannot be read: {}", error.message),
        ([], None) => "it names neither an instance type nor the least CPU and memory".into(),
    };
    format!("{cause}. The tags {RESOURCE_PREFIX}cpu and {RESOURCE_PREFIX}memory can give its size")
}

/// Only labels that every one of the group's types would have.
fn assumed_labels(machines: &Machines, region: &str) -> Labels {
    let architecture = machines.types.first().map_or("amd64", |first| first.architecture());
    Labels::from(MachineLabels {
        os: if machines.windows { "windows" } else { "linux" },
        region,
        architecture: (!mixes_architectures(machines)).then_some(architecture),
        instance_type: if let [only] = &machines.names[..] { Some(only) } else { None },
    })
}

/// The group's zones, by name. AWS lists names and ids apart and promises no common order, so
/// that order pairs only those that no instance of the account has shown together.
pub fn zones(group: &AutoScalingGroup, ids: &mut HashMap<String, String>) -> Vec<Zone> {
    for instance in group.instances() {
        if let Some((name, id)) = instance.availability_zone().zip(instance.availability_zone_id())
        {
            ids.insert(name.into(), id.into());
        }
    }
    let (names, listed) = (group.availability_zones(), group.availability_zone_ids());
    let is_taken = |id: &String| ids.values().any(|it| it == id);
    let mut unpaired = listed.iter().filter(|id| names.len() == listed.len() && !is_taken(id));
    let zone = |name: &String| {
        let mut zone = windlass_provider::zone(name, CSI_ZONE_LABEL);
        let id = ids.get(name).or_else(|| unpaired.next());
        zone.labels =
            zone.labels.overlaid(&id.iter().map(|id| (ZONE_ID_LABEL, id.as_str())).collect());
        zone
    };
    let mut zones: Vec<_> = names.iter().map(zone).collect();
    zones.sort_by(|a, b| a.name.as_str().cmp(&b.name));
    zones
}

/// A zone label among the tags narrows the group to that zone, so that all zone labels agree.
fn narrowed(zones: &[Zone], declared: &Declared) -> Vec<Zone> {
    let keys = [names::ZONE, names::BETA_ZONE, CSI_ZONE_LABEL, ZONE_ID_LABEL];
    let pinned = keys.iter().find_map(|key| Some((key, declared.label(key)?)));
    let pinned = pinned.and_then(|(key, value)| {
        zones.iter().find(|zone| zone.labels.get_str(key).is_some_and(|it| *it == value))
    });
    pinned.map_or_else(|| zones.to_vec(), |zone| vec![zone.clone()])
}

fn mixes_architectures(machines: &Machines) -> bool {
    machines.types.windows(2).any(|pair| pair[0].arm != pair[1].arm)
}

pub fn warnings(machines: &Machines, declared: &Declared) -> Vec<String> {
    let Some(common) = machines.types.iter().copied().reduce(InstanceType::common) else {
        return Vec::new();
    };
    let is_larger = |it: &InstanceType| {
        (it.vcpus, it.accelerator) != (common.vcpus, common.accelerator)
            || f64::from(it.memory_mib) > f64::from(common.memory_mib) * (1.0 + MEMORY_TOLERANCE)
    };
    let mut warnings = Vec::new();
    if machines.types.iter().any(is_larger) {
        warnings.push(format!(
            "Its instance types differ in size, so new nodes are planned with what all of them \
             have ({} vCPUs, {} MiB): give each size a group of its own.",
            common.vcpus, common.memory_mib
        ));
    }
    if mixes_architectures(machines) {
        warnings.push(
            "Its instance types differ in architecture, so it does not grow for pods that ask for \
             one: give each architecture a group of its own."
                .into(),
        );
    }
    if !machines.unknown.is_empty() && !declared.has(&Resource::Cpu) {
        warnings.push(format!(
            "The instance types {:?} are unknown and taken to be no smaller than its others: \
             check their spelling, and that ec2:DescribeInstanceTypes is granted.",
            machines.unknown
        ));
    }
    warnings
}
