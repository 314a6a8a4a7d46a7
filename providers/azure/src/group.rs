//! From a scale set and its VMs to the model's group.

use std::sync::Arc;

use windlass_model::{
    CloudError, CloudErrorKind, Group, GroupId, GroupLifecycle, Instance, InstanceState, ScaleIn,
};

use crate::{
    api::{
        launch_error,
        wire::{ScaleSet, Vm},
    },
    settings::Behaviour,
    size::Size,
    tags, template,
    tracker::Fleet,
};

pub fn convert(
    id: GroupId,
    set: &ScaleSet,
    (min, max): (u32, u32),
    fleet: Fleet,
    sizes: Result<Vec<Size>, String>,
    behaviour: Behaviour,
) -> Group {
    let mut declared = tags::declared(set);
    let mut warnings = std::mem::take(&mut declared.warnings);
    warnings.extend(set_up_warnings(set, sizes.as_deref().unwrap_or_default()));
    if fleet.instances.iter().any(|it| it.state == InstanceState::Stopped) {
        warnings.push(
            "It has stopped or evicted VMs, which count towards its size until they are removed as \
             unready nodes: start them, or delete them."
                .into(),
        );
    }
    if fleet.has_outdated_parked {
        warnings.push(
            "It has deallocated VMs on an older model, which are never started: update or delete \
             them."
                .into(),
        );
    }
    let size = sizes.and_then(|sizes| {
        sizes.into_iter().reduce(Size::common).ok_or_else(|| "it names no size".into())
    });
    let mut template = template::build(set, size, &declared, behaviour.predict_labels);
    // Azure never shows the custom data, so only this date tells of every new profile.
    let profile_date = &set.properties.virtual_machine_profile.time_created;
    if let Some(template) = template.as_mut().ok().filter(|_| !profile_date.is_empty()) {
        template.machine += &format!(" {profile_date}");
    }
    let is_behind =
        fleet.instances.iter().any(|it| it.outdated && it.state != InstanceState::Deleting);
    Group {
        id,
        min,
        max,
        desired: fleet.desired,
        instances: fleet.instances,
        template: template.map(Arc::new),
        options: declared.options,
        launch_failure: fleet.launch_failure,
        launching: set.is_busy(),
        lifecycle: GroupLifecycle {
            drained_by: is_aks_pool(set).then_some("AKS"),
            upgraded_by: is_aks_pool(set).then_some("AKS"),
            is_spot: set.is_spot(),
            parked: fleet.parked,
            ..Default::default()
        },
        takes_zone: false,
        launches_suspended: set.is_in_state("Deleting"),
        // Every change of the capacity is made on condition of the ETag.
        scale_in: if set.etag.is_some() { ScaleIn::Impossible } else { ScaleIn::PicksVictims },
        rolling: is_behind && upgrades_by_itself(set),
        clusters: tags::clusters(set),
        warnings,
    }
}

fn is_aks_pool(set: &ScaleSet) -> bool {
    set.tag(tags::AKS_POOL).is_some()
}

/// Automatic OS upgrades apply only new images, so a VM may lag behind while none of them runs.
fn upgrades_by_itself(set: &ScaleSet) -> bool {
    let policy = &set.properties.upgrade_policy;
    ["Automatic", "Rolling"].iter().any(|mode| policy.mode.eq_ignore_ascii_case(mode))
        || (policy.os.is_automatic && set.is_busy())
}

pub fn instance(set: &ScaleSet, vm: &Vm, fast_delete: bool) -> Instance {
    let state = if vm.is_in_state("Creating") {
        InstanceState::Creating
    } else if vm.is_in_state("Deleting") {
        InstanceState::Deleting
    } else if vm.is_in_state("Failed") {
        let is_shortage = |error: &CloudError| error.kind != CloudErrorKind::Rejected;
        let failure = failure(vm).filter(|error| fast_delete || is_shortage(error));
        failure.map_or(InstanceState::Running, InstanceState::Failed)
    } else {
        match vm.status("PowerState") {
            Some("stopping" | "stopped" | "deallocating" | "deallocated") => InstanceState::Stopped,
            _ => InstanceState::Running,
        }
    };
    Instance {
        // Unlike its number, its name is not shared with a VM of another set.
        id: vm.name.as_str().into(),
        provider_id: Some(provider_id(&vm.id).into()),
        zone: vm.zones.first().map(|zone| template::zone_name(set, zone).into()),
        state,
        protected: vm.is_protected(),
        // This protection is the way to keep a VM on its model.
        outdated: vm.properties.latest_model_applied == Some(false)
            && !vm.properties.protection_policy.protect_from_scale_set_actions,
    }
}

/// The state `Failed` is about the VM's latest operation, so a VM that is on may be a busy node.
fn failure(vm: &Vm) -> Option<CloudError> {
    if matches!(vm.status("PowerState"), Some("running" | "starting")) {
        return None;
    }
    vm.properties.instance_view.statuses.iter().find_map(|status| {
        let code = status.code.strip_prefix("ProvisioningState/failed")?.trim_start_matches('/');
        Some(launch_error(
            if code.is_empty() { "ProvisioningFailed" } else { code },
            &status.message,
        ))
    })
}

/// With the resource group in lower case, as Kubernetes' cloud provider for Azure writes it.
fn provider_id(resource_id: &str) -> String {
    let mut segments: Vec<_> = resource_id.split('/').map(String::from).collect();
    if let Some(resource_group) = segments.get_mut(4) {
        *resource_group = resource_group.to_lowercase();
    }
    format!("azure://{}", segments.join("/"))
}

fn set_up_warnings(set: &ScaleSet, sizes: &[Size]) -> impl Iterator<Item = String> {
    let eviction = &set.properties.virtual_machine_profile.eviction_policy;
    let warnings = [
        (
            set.properties.overprovision,
            "It overprovisions, so Azure starts extra VMs and deletes them without a drain: set \
             overprovision to false.",
        ),
        (
            set.properties.resiliency_policy.automatic_zone_rebalancing_policy.enabled,
            "It rebalances its zones, so Azure replaces busy VMs without a drain: turn its \
             automaticZoneRebalancingPolicy off.",
        ),
        (
            set.is_spot() && !eviction.eq_ignore_ascii_case("Delete"),
            "Its evicted spot VMs are kept, and count towards its size until they are removed as \
             unready nodes: set its eviction policy to Delete.",
        ),
        (
            sizes.windows(2).any(|pair| pair[0] != pair[1]),
            "Its VM sizes differ, so new nodes are planned with what all of them have: give each \
             size a scale set of its own.",
        ),
    ];
    warnings.into_iter().filter(|(applies, _)| *applies).map(|(_, warning)| warning.into())
}
