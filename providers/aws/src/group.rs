//! From an Auto Scaling Group to the model's group.

use std::sync::Arc;

use aws_sdk_autoscaling::types::{self as aws, AutoScalingGroup};
use windlass_model::{
    CloudError, CloudErrorKind, Group, GroupLifecycle, Instance, InstanceState, ScaleIn,
    StaticGroup, Sym, names,
};
use windlass_provider::Declared;

use crate::{
    api::{Nodegroup, NodegroupRef},
    catalog::{Known, Lookup},
    machine::{self, Launch, Machines},
    outdated::Reading,
    placement::Placement,
    purchase::Purchase,
    tags, template,
    units::{Sizes, Units},
};

pub fn name(group: &AutoScalingGroup) -> &str {
    group.auto_scaling_group_name().unwrap_or_default()
}

/// Everything but what scaling activities, refreshes, hooks and zonal shifts tell.
pub fn convert(
    group: &AutoScalingGroup,
    limits: Option<&StaticGroup>,
    region: &str,
    known: &mut Known,
) -> Result<Group, CloudError> {
    let own = sizes(group)?;
    let launches = machine::launches(group, known);
    let purchase = Purchase::of(group, &launches);
    known.purchases.insert(name(group).into(), purchase);
    let zones = template::zones(group, &mut known.zone_ids);
    let instances: Vec<_> =
        group.instances().iter().filter_map(|it| instance(group, it, &launches, known)).collect();
    let managed = nodegroup_of(group);

    let mut declared = Declared::default();
    tags::declare(&mut declared, tags::all(group));
    let has_outdated = instances.iter().any(|instance| instance.outdated);
    let nodegroup = read_nodegroup(managed.as_ref(), has_outdated, &mut declared, known);
    let mut readings = machine::readings(&launches, known);
    let of_eks = |it| Reading::of("eks:DescribeNodegroup", known.nodegroup_as_of(it));
    readings.extend(managed.as_ref().map(of_eks));
    known.readings.insert(name(group).into(), readings);
    let eks = nodegroup.as_ref().ok().and_then(Option::as_ref);
    let machines = machines(group, &launches, eks, &declared, known);

    let (min, max) = limits.map_or((own.min, own.max), |it| (it.min, it.max));
    let allowed = Sizes { min, max, ..own };
    let units = Units::of(group, allowed, machines.as_ref().ok(), known)?;
    let Sizes { min, max, desired } = units.as_ref().map_or(allowed, Units::in_nodes);
    known.placements.insert(name(group).into(), Placement::of(group, units.clone()));

    let mut warnings = std::mem::take(&mut declared.warnings);
    warnings.extend(machines.iter().flat_map(|machines| template::warnings(machines, &declared)));
    warnings.extend(rebalance_warning(group));
    warnings.extend(limits.and_then(|limits| limits_warning(limits, own.min, own.max)));
    let rolling = eks.is_some_and(Nodegroup::is_updating)
        || group
            .instances()
            .iter()
            .any(|it| lifecycle_state(it).starts_with("ReplacingRootVolume"));
    let template = nodegroup.and(machines).and_then(|machines| {
        let machine = machine::fingerprint(group, &launches);
        template::build(machine, &machines, &declared, region, &zones)
    });
    let mut converted = Group {
        id: name(group).into(),
        min,
        max,
        desired,
        instances,
        template: template.map(Arc::new),
        options: declared.options,
        launch_failure: None,
        launching: false,
        lifecycle: GroupLifecycle {
            drained_by: managed.map(|_| "EKS"),
            rebalances: group.capacity_rebalance() == Some(true),
            is_spot: purchase.is_some_and(|it| it.on_demand_share(u32::MAX) < 1.0),
            ..GroupLifecycle::default()
        },
        takes_zone: false,
        // A group has a status only while it is being deleted.
        launches_suspended: is_suspended(group, "Launch")
            || group.status().is_some_and(|status| status.starts_with("Delete")),
        scale_in: scale_in(group),
        rolling,
        clusters: tags::clusters(group),
        warnings,
    };
    units.inspect(|it| it.annotate(&mut converted));
    Ok(converted)
}

/// In the group's own units.
fn sizes(group: &AutoScalingGroup) -> Result<Sizes, CloudError> {
    let count = |size: Option<i32>| {
        let missing = || CloudError::new(CloudErrorKind::Transient, "BadAnswer", "it has no size");
        size.and_then(|size| size.try_into().ok()).ok_or_else(missing)
    };
    let (min, max) = (count(group.min_size)?, count(group.max_size)?);
    Ok(Sizes { min, max, desired: count(group.desired_capacity)? })
}

pub fn lifecycle_state(instance: &aws::Instance) -> &str {
    instance.lifecycle_state().map_or("", |state| state.as_str())
}

/// `None` for an instance that does not count towards the desired size and is not ours to end.
fn state(instance: &aws::Instance) -> Option<InstanceState> {
    match lifecycle_state(instance).split(':').next()? {
        "Pending" => Some(InstanceState::Creating),
        "Terminating" | "Terminated" => Some(InstanceState::Deleting),
        "Warmed" | "Standby" | "EnteringStandby" | "Detaching" | "Detached" => None,
        _ => Some(InstanceState::Running),
    }
}

pub fn live(group: &AutoScalingGroup) -> impl Iterator<Item = &aws::Instance> {
    group.instances().iter().filter(|it| state(it).is_some_and(|it| it != InstanceState::Deleting))
}

fn scale_in(group: &AutoScalingGroup) -> ScaleIn {
    // Protection takes effect only once an instance is in service.
    let is_protected = |it: &aws::Instance| {
        it.protected_from_scale_in() == Some(true)
            && it.lifecycle_state() == Some(&aws::LifecycleState::InService)
    };
    if live(group).next().is_some() && live(group).all(is_protected) {
        ScaleIn::AllProtected
    } else if is_suspended(group, "Terminate") {
        ScaleIn::Suspended
    } else {
        ScaleIn::PicksVictims
    }
}

pub fn provider_id(zone: &str, instance: &str) -> Sym {
    format!("aws:///{zone}/{instance}").into()
}

fn instance(
    group: &AutoScalingGroup,
    instance: &aws::Instance,
    launches: &[Launch],
    known: &mut Known,
) -> Option<Instance> {
    let id = instance.instance_id()?;
    let zone = instance.availability_zone();
    Some(Instance {
        id: id.into(),
        provider_id: zone.map(|zone| provider_id(zone, id)),
        zone: zone.map(Sym::new),
        state: state(instance)?,
        // Protecting every instance is the usual way to leave scale-in to the autoscaler alone.
        protected: instance.protected_from_scale_in() == Some(true)
            && group.new_instances_protected_from_scale_in() != Some(true),
        outdated: machine::is_outdated(group, instance, launches, known),
    })
}

fn nodegroup_of(group: &AutoScalingGroup) -> Option<NodegroupRef> {
    let tag = |key| tags::value(group, key).filter(|value| !value.is_empty()).map(String::from);
    Some(NodegroupRef { cluster: tag(tags::EKS_CLUSTER)?, name: tag(tags::EKS_NODEGROUP)? })
}

/// Fails only while the answer is awaited: a template without its taints would launch wrong nodes.
fn read_nodegroup(
    reference: Option<&NodegroupRef>,
    has_outdated: bool,
    declared: &mut Declared,
    known: &mut Known,
) -> Result<Option<Nodegroup>, String> {
    let Some(reference @ NodegroupRef { name, .. }) = reference else { return Ok(None) };
    declared.labels.push((template::NODEGROUP_LABEL.into(), name.into()));
    match known.nodegroup(reference, has_outdated) {
        Lookup::Pending => Err(format!("its EKS node group {name:?} is being read")),
        lookup => Ok(lookup.found().inspect(|found| template::declare_nodegroup(declared, found))),
    }
}

fn machines(
    group: &AutoScalingGroup,
    launches: &[Launch],
    eks: Option<&Nodegroup>,
    declared: &Declared,
    known: &mut Known,
) -> Result<Machines, String> {
    let ami_type = eks.and_then(|eks| eks.ami_type.as_deref()).unwrap_or_default();
    let mut machines = Machines::of(launches, ami_type, known)?;
    machines.disk_gib = machines.disk_gib.or(eks.and_then(|eks| eks.disk_size).map(i64::from));
    if machines.names.is_empty() && machines.types.is_empty() {
        let tagged = declared.label(names::INSTANCE_TYPE).map(|name| vec![name.into()]);
        for name in tagged.unwrap_or_else(|| types_seen(group, launches, known)) {
            machines.add_type(&name, known);
        }
    }
    Ok(machines)
}

/// The types that today's definition has launched, remembered past the last instance.
fn types_seen(group: &AutoScalingGroup, launches: &[Launch], known: &mut Known) -> Vec<String> {
    let definition = machine::fingerprint(group, launches);
    let current =
        group.instances().iter().filter(|it| !machine::is_outdated(group, it, launches, known));
    let mut running: Vec<String> = current.filter_map(|it| it.instance_type.clone()).collect();
    running.sort();
    running.dedup();
    let seen = known.seen_types.entry(name(group).into()).or_default();
    if !running.is_empty() || seen.0 != definition {
        *seen = (definition, running);
    }
    seen.1.clone()
}

pub fn is_suspended(group: &AutoScalingGroup, process: &str) -> bool {
    group.suspended_processes().iter().any(|it| it.process_name() == Some(process))
}

fn rebalance_warning(group: &AutoScalingGroup) -> Option<String> {
    (group.availability_zones().len() > 1 && !is_suspended(group, "AZRebalance")).then(|| {
        "It spans several zones with AZRebalance active, so AWS may end a busy node without a \
         drain: suspend that process, or run the AWS Node Termination Handler."
            .into()
    })
}

fn limits_warning(limits: &StaticGroup, min: u32, max: u32) -> Option<String> {
    (limits.min < min || limits.max > max).then(|| {
        format!(
            "--nodes allows {} to {} nodes, but AWS refuses sizes outside the group's own {min} to \
             {max}: make the two agree.",
            limits.min, limits.max
        )
    })
}
