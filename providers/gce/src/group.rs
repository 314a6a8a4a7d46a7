//! From a managed instance group to the model's group.

use std::{collections::BTreeSet, sync::Arc};

use windlass_model::{
    DeclaredTemplate, Group, GroupLifecycle, Instance, InstanceState, LaunchFailure, ScaleIn,
};

use crate::{
    api::wire::{ManagedInstance, Manager, Share},
    catalog::Description,
    discovery::Limits,
    launch_errors,
    resource::{GroupRef, TemplateRef, ZoneRef, last_segment},
    standby::Pool,
};

const GKE_POOL_LABEL: &str = "cloud.google.com/gke-nodepool";

pub fn convert(
    group: &GroupRef,
    limits: Limits,
    manager: &Manager,
    (instances, pool): (Vec<Instance>, Arc<Pool>),
    description: Description,
) -> Group {
    let Description { mut template, options, mut warnings, purchase } = description;
    if let Ok(template) = &mut template {
        Arc::make_mut(template).machine.extend(own_settings(manager).map(|it| format!(", {it}")));
    }
    let gke = is_gke_pool(manager, template.as_deref().ok()).then_some("GKE");
    if !manager.status.autoscaler.is_empty() {
        warnings.push(
            "It has an autoscaler of GCE's, which may end a busy node without a drain: remove that \
             with gcloud compute instance-groups managed stop-autoscaling."
                .into(),
        );
    }
    if options.parks && pool.has_outdated() {
        warnings.push(
            "It has standby instances on an older template, which are never started: update or \
             delete them."
                .into(),
        );
    }
    let config = &manager.status.all_instances_config;
    let behind = manager.status.version_target.as_ref().is_some_and(|it| !it.is_reached)
        || (!config.current_revision.is_empty() && !config.effective);
    let live = instances.iter().filter(|it| it.state != InstanceState::Deleting).count();
    Group {
        id: group.id(),
        min: limits.min,
        max: limits.max,
        desired: manager.target_size,
        instances,
        template,
        // Otherwise GCE lists an instance from the moment it is wanted, and with its own errors.
        launch_failure: bulk_failure(manager).filter(|_| live < manager.target_size as usize),
        launching: false,
        lifecycle: GroupLifecycle {
            drained_by: gke,
            upgraded_by: gke,
            is_spot: purchase.is_some_and(|it| it.market == crate::rates::Market::Spot),
            parked: pool.parked(options.parks),
            ..Default::default()
        },
        options,
        takes_zone: false,
        launches_suspended: false,
        // The target size is never set: instances are created and deleted by name.
        scale_in: ScaleIn::Impossible,
        rolling: behind && manager.update_policy.r#type == "PROACTIVE",
        clusters: Vec::new(),
        warnings,
    }
}

/// What shapes new instances besides the main template.
fn own_settings(manager: &Manager) -> impl Iterator<Item = &str> {
    let templates = manager.versions.iter().map(|it| it.instance_template.as_str());
    let canaries = templates.filter(|url| *url != template_url(manager)).map(last_segment);
    let selections = manager.instance_flexibility_policy.instance_selections.values();
    let types: BTreeSet<_> = selections.flat_map(|it| &it.machine_types).map(|it| &**it).collect();
    let revision = manager.status.all_instances_config.current_revision.as_str();
    canaries.chain(types).chain(Some(revision).filter(|it| !it.is_empty()))
}

/// Without its template, only the name tells.
fn is_gke_pool(manager: &Manager, template: Option<&DeclaredTemplate>) -> bool {
    match template {
        Some(template) => template.labels.get_str(GKE_POOL_LABEL).is_some(),
        None => manager.name.starts_with("gke-") && manager.name.ends_with("-grp"),
    }
}

/// The instance's template, unless GCE is at work on the instance.
pub fn settled_template(it: &ManagedInstance) -> Option<TemplateRef> {
    TemplateRef::parse(&it.version.instance_template).filter(|_| it.current_action == "NONE")
}

/// Whether a template is none of the group's. The project is not compared, since it may be named
/// by its id or by its number.
pub fn is_former(manager: &Manager, template: &TemplateRef) -> bool {
    let canaries = manager.versions.iter().map(|it| it.instance_template.as_str());
    canaries.chain([template_url(manager)]).all(|url| {
        let ours = TemplateRef::parse(url);
        ours.is_some_and(|it| (&it.region, &it.name) != (&template.region, &template.name))
    })
}

/// The template of new instances, once any canary has its share.
pub fn template_url(manager: &Manager) -> &str {
    let main = manager.versions.iter().find(|version| version.target_size == Share::default());
    main.map_or(&manager.instance_template, |version| &version.instance_template)
}

/// Why a group that creates its instances all at once has not done so.
fn bulk_failure(manager: &Manager) -> Option<LaunchFailure> {
    let bulk = Some(&manager.status.bulk_instance_operation).filter(|it| it.in_progress)?;
    let error = launch_errors::summarise(&bulk.last_progress_check.error.errors)?;
    Some(LaunchFailure { at: bulk.last_progress_check.timestamp.unwrap_or_default(), error })
}

pub fn instance(place: &ZoneRef, manager: &Manager, it: &ManagedInstance) -> Instance {
    let name = if it.name.is_empty() { last_segment(&it.instance) } else { &it.name };
    let state = match (it.current_action.as_str(), it.instance_status.as_str()) {
        ("DELETING" | "ABANDONING", _) => InstanceState::Deleting,
        // Once the machine runs, the errors of an earlier attempt no longer matter.
        (
            "CREATING" | "CREATING_WITHOUT_RETRIES" | "RECREATING" | "STARTING" | "RESUMING",
            status,
        ) => {
            let of_all = || bulk_failure(manager).filter(|_| status.is_empty()).map(|it| it.error);
            let error = launch_errors::summarise(&it.last_attempt.errors.errors).or_else(of_all);
            let error = error.filter(|_| status != "RUNNING");
            error.map_or(InstanceState::Creating, InstanceState::Failed)
        }
        (_, "PENDING") => InstanceState::Creating,
        (_, "STOPPED" | "SUSPENDED" | "TERMINATED") => InstanceState::Stopped,
        _ => InstanceState::Running,
    };
    // `place` may have the project's number. Nodes have its id, as the answer does.
    let answered = ZoneRef::of_instance(&it.instance);
    let is_queued = it.instance.is_empty() && it.instance_status.is_empty();
    Instance {
        // A name alone is unique only within its zone.
        id: place.provider_id(name),
        provider_id: (!is_queued).then(|| answered.as_ref().unwrap_or(place).provider_id(name)),
        zone: Some(place.zone.as_str().into()),
        state,
        protected: false,
        // A list can outlast a change of the group, so each read works this out anew.
        outdated: false,
    }
}
