//! What a pod asks of a node, by kube-scheduler's arithmetic.
//!
//! The scheduler rounds only the final sum, so until then every resource is held in thousandths.

use std::fmt::Display;

use windlass_model::{Resource, Resources};

use super::quantity;
use crate::{error::Problems, wire};

/// Whether the scheduler keeps account of a resource.
pub fn is_counted(name: &str) -> bool {
    matches!(name, "cpu" | "memory" | "ephemeral-storage" | "pods")
        || name.starts_with("hugepages-")
        || name.starts_with("attachable-volumes-")
        || name.contains("kubernetes.io/")
        || (name.contains('/') && !name.starts_with("requests."))
}

/// What the pod takes now, and what a replacement would ask for if that differs.
pub fn requests(
    pod: &wire::Pod,
    path: impl Display,
    problems: &mut Problems,
) -> (Resources, Option<Box<Resources>>) {
    let spec = &pod.spec;
    let mut containers = Vec::new();
    for (list, members) in [(INIT, &spec.init_containers), ("containers", &spec.containers)] {
        for (index, container) in members.iter().enumerate() {
            let path = format_args!("{path}.{list}[{index}].resources");
            containers.push(Ask {
                container,
                lasting: list != INIT || container.is_sidecar(),
                amounts: declared(&container.resources, path, problems).into_iter().collect(),
            });
        }
    }
    let mut pod_level = pod_level(spec, format_args!("{path}.resources"), problems);
    let overhead = thousandths(&spec.overhead, format_args!("{path}.overhead"), problems);
    let overhead: Resources = overhead.into_iter().collect();
    let total = |containers: &[Ask], pod_level: &[(Resource, i64)]| {
        let mut total = peak(containers);
        pod_level.iter().for_each(|(resource, amount)| total.set(resource, *amount));
        total += &overhead;
        rounded(&total)
    };

    let asked = total(&containers, &pod_level);
    apply_resize(&mut containers, &pod.status, problems);
    apply_pod_level_resize(&mut pod_level, &pod.status, problems);
    let held = total(&containers, &pod_level);
    let replacement = (asked != held).then(|| Box::new(asked));
    (held, replacement)
}

const INIT: &str = "initContainers";

/// One container's requests.
struct Ask<'a> {
    container: &'a wire::Container,
    /// It runs for as long as the pod does: any but an ordinary init container.
    lasting: bool,
    amounts: Resources,
}

/// The most that the containers, given in the order they start, need at one time.
fn peak(containers: &[Ask]) -> Resources {
    let mut running = Resources::default();
    let mut peak = Resources::default();
    for container in containers {
        if container.lasting {
            running += &container.amounts;
        } else {
            let mut during_init = running.clone();
            during_init += &container.amounts;
            peak.raise_to(&during_init);
        }
    }
    peak.raise_to(&running);
    peak
}

/// While a resize is under way, a container holds the larger of its old and new size.
fn apply_resize(containers: &mut [Ask], status: &wire::PodStatus, problems: &mut Problems) {
    let infeasible = is_resize_infeasible(status);
    for reported in status.container_statuses.iter().chain(&status.init_container_statuses) {
        let ask = containers.iter_mut().find(|it| it.lasting && it.container.name == reported.name);
        let Some((ask, actuated)) = ask.zip(reported.resources.as_ref()) else {
            continue;
        };
        if infeasible {
            ask.amounts = Resources::default();
        }
        // Nearly every status repeats the spec, which need not be parsed again.
        let is_news =
            |list: &&wire::ResourceList| infeasible || **list != ask.container.resources.requests;
        for list in [&actuated.requests, &reported.allocated_resources].into_iter().filter(is_news)
        {
            let path = format_args!("status.containerStatuses[{}]", reported.name);
            ask.amounts.raise_to(&thousandths(list, path, problems).into_iter().collect());
        }
    }
}

/// The same rule, for the amounts in `spec.resources`.
fn apply_pod_level_resize(
    amounts: &mut [(Resource, i64)],
    status: &wire::PodStatus,
    problems: &mut Problems,
) {
    let Some(actuated) = status.resources.as_ref().filter(|_| !amounts.is_empty()) else { return };
    let mut reported = thousandths(&actuated.requests, "status.resources.requests", problems);
    reported.extend(thousandths(
        &status.allocated_resources,
        "status.allocatedResources",
        problems,
    ));
    for (resource, amount) in amounts {
        let held = reported.iter().filter(|(it, _)| it == resource).map(|(_, held)| *held);
        let asked = Some(*amount).filter(|_| !is_resize_infeasible(status));
        *amount = held.chain(asked).max().unwrap_or(0);
    }
}

fn is_resize_infeasible(status: &wire::PodStatus) -> bool {
    status.condition("PodResizePending").is_some_and(|it| it.reason == "Infeasible")
}

/// The amounts in `spec.resources` that replace those of the containers.
fn pod_level(
    spec: &wire::PodSpec,
    path: impl Display,
    problems: &mut Problems,
) -> Vec<(Resource, i64)> {
    let mut amounts = declared(&spec.resources, path, problems);
    amounts.retain(|(resource, _)| {
        let name = resource.name();
        let mut all = spec.containers.iter().chain(&spec.init_containers).map(|it| &it.resources);
        match resource {
            // A pod's limit stands in for its request only where no container states an amount.
            Resource::Cpu | Resource::Memory => {
                spec.resources.requests.contains_key(name)
                    || !all.any(|it| it.requests.contains_key(name) || it.limits.contains_key(name))
            }
            _ => name.starts_with("hugepages-"),
        }
    });
    amounts
}

/// The requests, with the limit standing in for each that is missing.
fn declared(
    resources: &wire::Requirements,
    path: impl Display,
    problems: &mut Problems,
) -> Vec<(Resource, i64)> {
    let wire::Requirements { requests, limits } = resources;
    let limits = limits.iter().filter(|(name, _)| !requests.contains_key(*name));
    let mut amounts = thousandths(requests, format_args!("{path}.requests"), problems);
    amounts.extend(thousandths(limits, format_args!("{path}.limits"), problems));
    amounts
}

fn thousandths<'a>(
    list: impl IntoIterator<Item = (&'a String, &'a wire::Quantity)>,
    path: impl Display,
    problems: &mut Problems,
) -> Vec<(Resource, i64)> {
    let convert = |(name, amount): (&String, &wire::Quantity)| {
        let path = format_args!("{path}.{name}");
        if !is_counted(name) {
            let fix = "write cpu, memory, ephemeral-storage, hugepages-SIZE or DOMAIN/NAME";
            problems.report(path, format_args!("is not a resource: {fix}"));
            return None;
        }
        Some((Resource::named(name), quantity(amount, path, problems)?.millis()))
    };
    list.into_iter().filter_map(convert).collect()
}

fn rounded(thousandths: &Resources) -> Resources {
    let whole = thousandths.iter().map(|(resource, amount)| match resource {
        Resource::Cpu => (resource, amount),
        _ => (resource, amount.saturating_add(999) / 1000),
    });
    whole.chain([(Resource::Pods, 1)]).collect()
}
