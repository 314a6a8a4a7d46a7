//! From a group's objects to the model's group.

use std::sync::Arc;

use windlass_model::{
    CloudError, CloudErrorKind, Group, GroupLifecycle, Instance, InstanceState, ScaleIn, Sym,
};

use crate::{
    fleet::{Fleet, Member},
    objects::{Kind, Scalable},
    template::Description,
};

const CLUSTER_API: Option<&str> = Some("Cluster API");

pub fn limit_key(api_group: &str, end: &str) -> String {
    format!("{api_group}/cluster-api-autoscaler-node-group-{end}-size")
}

/// The minimum and the maximum. `None` if it has no maximum, and so is not a group.
pub fn limits(api_group: &str, it: &Scalable) -> Result<Option<(u32, u32)>, CloudError> {
    let bad = |message| CloudError::new(CloudErrorKind::Rejected, "BadLimits", message);
    let read = |end| {
        let key = limit_key(api_group, end);
        let text = it.annotations.get(&key).map_or("0", |it| it.trim());
        let size = text.parse::<i32>().ok().and_then(|it| u32::try_from(it).ok());
        size.ok_or_else(|| {
            bad(format!("its annotation {key} is {text:?}: write a number of nodes"))
        })
    };
    match read("max")? {
        0 => Ok(None),
        max => match read("min")? {
            min if min <= max => Ok(Some((min, max))),
            min => Err(bad(format!("its minimum {min} is above its maximum {max}: correct one"))),
        },
    }
}

pub fn convert(fleet: &Fleet, (min, max): (u32, u32), description: Description) -> Group {
    let Description { template, options, mut warnings, makes_machines } = description;
    let (of_all, marked) = (fleet.hold(), fleet.marked_by_others());
    let mut hold = of_all.clone();
    let mut instances = Vec::new();
    for member in &fleet.members {
        let own = Fleet::hold_on(member, &marked).filter(|_| !member.is_going);
        instances.push(Instance {
            id: member.id.clone(),
            provider_id: member.provider_id.as_deref().map(Sym::new),
            zone: None,
            state: state(member),
            protected: !member.is_going && (of_all.is_some() || own.is_some()),
            outdated: member.is_outdated,
        });
        hold = hold.or(own);
    }
    if fleet.scalable.key.kind == Kind::MachinePool && instances.is_empty() && !makes_machines {
        hold.get_or_insert_with(|| "its MachinePool is not known to make Machines".into());
    }
    warnings.extend(fleet.freeze().map(|why| format!("It is left alone while {why}.")));
    warnings.extend(fleet.blindness().map(|why| {
        format!("It grows and never shrinks, because {why}: use a MachineDeployment instead.")
    }));
    warnings.extend(marked.first().map(|it| {
        format!(
            "No other Machine of it is removed while {} has the delete-machine annotation: delete \
             that Machine, or take the annotation off.",
            it.name()
        )
    }));
    let is_checked = fleet.members.iter().any(|it| it.is(|it| it.is_healthy.is_some()));
    Group {
        id: fleet.scalable.key.id(),
        min,
        max,
        desired: fleet.replicas,
        instances,
        template: template.map(Arc::new),
        options,
        launch_failure: None,
        launching: false,
        launches_suspended: fleet.freeze().is_some(),
        takes_zone: false,
        scale_in: match fleet.scalable.key.kind {
            // Its list of members lags behind the cloud, which may have launched more.
            Kind::MachinePool => ScaleIn::PicksVictims,
            _ => ScaleIn::Impossible,
        },
        rolling: fleet.is_rolling,
        lifecycle: GroupLifecycle {
            drained_by: CLUSTER_API,
            upgraded_by: CLUSTER_API,
            repaired_by: is_checked.then_some("a MachineHealthCheck"),
            has_loose_ids: true,
            hold: hold.map(Sym::from),
            ..GroupLifecycle::default()
        },
        clusters: Vec::new(),
        warnings,
    }
}

fn state(member: &Member) -> InstanceState {
    match &member.machine {
        _ if member.is_going => InstanceState::Deleting,
        // Whatever the Machine says of one that has joined, its Node may be busy.
        Some(it) if !it.has_node => {
            it.failure.clone().map_or(InstanceState::Creating, InstanceState::Failed)
        }
        _ => InstanceState::Running,
    }
}
