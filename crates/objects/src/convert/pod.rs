//! Pods.

use std::time::Duration;

use windlass_model::{
    Constraints, DoNotDisrupt, EvictionCost, EvictionPolicy, Kind, Object, ObjectKey, Owner,
    OwnerKind, Pod, PodKey, PodShape, SafeToEvict, Scheduling, Surge, Sym, Termination,
    Unevaluated, names, parse_duration,
};

use super::{
    Convert, batch, labels, non_empty, placement, pod_status, requests::requests, resource_claim,
    selector, uid, volumes,
};
use crate::{error::Problems, wire};

const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";
const SAFE_VOLUMES: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes";
const EVICT_DAEMON: &str = "cluster-autoscaler.kubernetes.io/enable-ds-eviction";
const MARKED_DAEMON: &str = "cluster-autoscaler.kubernetes.io/daemonset-pod";
const SCALE_UP_DELAY: &str = "cluster-autoscaler.kubernetes.io/pod-scale-up-delay";
const MIRROR: &str = "kubernetes.io/config.mirror";

impl Convert for wire::Pod {
    fn convert(self, _: Kind, key: &ObjectKey, problems: &mut Problems) -> Option<Object> {
        let finished = matches!(self.status.phase.as_str(), "Succeeded" | "Failed");
        (!finished).then(|| pod(&self, key, "", problems).into())
    }

    fn uncounted_failure(&self, key: &ObjectKey) -> Option<Pod> {
        let is_uncounted = self.status.phase == "Failed" && pod_status::is_tracked(self);
        is_uncounted.then(|| pod(self, key, "", &mut Problems::default()))
    }
}

/// `prefix` leads from the object to the pod, for one that is a template.
pub fn pod(pod: &wire::Pod, key: &ObjectKey, prefix: &str, problems: &mut Problems) -> Pod {
    let metadata = &pod.metadata;
    let released = || {
        let name = metadata.annotation(names::RELEASED_FROM)?;
        Some(Owner { kind: OwnerKind::ReplicaSet, name: name.into() })
    };
    let owner = metadata.controller().map(owner).or_else(released);
    let eviction = eviction_policy(pod, prefix, problems);
    let daemon = eviction.marked_daemon
        || owner.as_ref().is_some_and(|owner| owner.kind == OwnerKind::DaemonSet);
    // In a template, a pin to one node is the author's and holds.
    let pinned = daemon && prefix.is_empty();
    let deleted = metadata.deletion_timestamp.as_ref();
    let of_job = owner.as_ref().is_some_and(|owner| owner.kind == OwnerKind::Job);
    Pod {
        status: pod_status::status(pod, &eviction, of_job, problems).into(),
        key: PodKey { namespace: key.namespace.clone(), name: key.name.as_str().into() },
        uid: uid(metadata, key),
        created: metadata.created(),
        shape: shape(pod, &key.namespace, pinned, prefix, problems).into(),
        labels: labels(&metadata.labels),
        claims: volumes::claims(pod),
        owner: owner.map(Into::into),
        eviction: eviction.into(),
        node: non_empty(&pod.spec.node_name),
        nominated_node: non_empty(&pod.status.nominated_node_name),
        scheduling: scheduling(pod),
        termination: deleted.map(|time| Termination { due: time.timestamp() }),
    }
}

fn shape(
    pod: &wire::Pod,
    namespace: &Sym,
    pinned: bool,
    prefix: &str,
    problems: &mut Problems,
) -> PodShape {
    let wire::Pod { metadata, spec, .. } = pod;
    let path = format_args!("{prefix}spec");
    let (requests, replacement_requests) = requests(pod, path, problems);
    let node_affinity = selector::node_selector(
        spec.affinity.node_affinity.required.as_ref().filter(|it| !(pinned && is_pin(it))),
        format_args!("{path}.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution"),
        problems,
    );
    let mut terms = |affinity, field: &str| {
        let path = format_args!("{path}.affinity.{field}");
        placement::affinity_terms(affinity, metadata, namespace, path, problems)
    };
    let pod_group = batch::pod_group(pod);
    let constraints = Constraints {
        namespace: namespace.clone(),
        scheduler: non_empty(&spec.scheduler_name)
            .unwrap_or_else(|| names::DEFAULT_SCHEDULER.into()),
        priority: spec.priority,
        never_preempts: spec.preemption_policy == "Never" || pod_group.is_some(),
        node_selector: selector::equalities(&spec.node_selector),
        node_affinity,
        affinity: terms(&spec.affinity.pod_affinity, "podAffinity"),
        anti_affinity: terms(&spec.affinity.pod_anti_affinity, "podAntiAffinity"),
        tolerations: placement::tolerations(&spec.tolerations, path, problems),
        host_ports: placement::host_ports(spec, path, problems),
        spread: placement::spread(pod, path, problems),
        disks: spec.volumes.iter().filter_map(|it| volumes::in_tree_disk(&it.source)).collect(),
        has_soft_spread: (spec.topology_spread_constraints.iter())
            .any(|it| it.when_unsatisfiable == "ScheduleAnyway"),
        resource_claims: resource_claim::pod_claims(pod, path, problems),
        pod_group,
        provisioning_request: batch::consumed_request(metadata),
        // Last, so that it sees the problems of every field above.
        unevaluated: problems.fault().map(|fault| Unevaluated::Field(fault.path().into())),
    };
    PodShape { requests, replacement_requests, constraints: constraints.into() }
}

/// What the scheduler's NodeDeclaredFeatures filter asks of a node for this pod.
fn node_feature(spec: &wire::PodSpec) -> Option<Sym> {
    let containers = spec.containers.iter().chain(&spec.init_containers);
    let mut rules = containers.flat_map(|it| &it.restart_policy_rules);
    if rules.any(|it| it.action == "RestartAllContainers") {
        return Some("RestartAllContainersOnContainerExits".into());
    }
    (spec.host_network && spec.host_users == Some(false))
        .then(|| "UserNamespacesHostNetworkSupport".into())
}

/// As in Karpenter, any value but `true` or a positive duration protects nothing.
fn do_not_disrupt(value: &str) -> Option<DoNotDisrupt> {
    if value == "true" {
        return Some(DoNotDisrupt::Always);
    }
    let duration = parse_duration(value).ok().filter(|it| it.is_positive())?;
    Some(DoNotDisrupt::For(duration.unsigned_abs()))
}

/// Whether this is the affinity with which the DaemonSet controller ties a pod to one node.
fn is_pin(affinity: &wire::NodeSelector) -> bool {
    let [term] = affinity.node_selector_terms.as_slice() else { return false };
    let [field] = term.match_fields.as_slice() else { return false };
    term.match_expressions.is_empty() && field.operator == "In" && field.values.len() == 1
}

fn owner(reference: &wire::OwnerReference) -> Owner {
    // An empty group is the core group, or a manifest that left `apiVersion` out.
    let group = reference.api_version.split_once('/').map_or("", |(group, _)| group);
    let kind = match (reference.kind.as_str(), group) {
        ("ReplicaSet", "apps" | "extensions" | "") => OwnerKind::ReplicaSet,
        ("DaemonSet", "apps" | "extensions" | "") => OwnerKind::DaemonSet,
        ("StatefulSet", "apps" | "") => OwnerKind::StatefulSet,
        ("Job", "batch" | "") => OwnerKind::Job,
        ("ReplicationController", "") => OwnerKind::ReplicationController,
        (other, _) => OwnerKind::Custom(other.into()),
    };
    Owner { kind, name: Sym::new(&reference.name) }
}

fn scheduling(pod: &wire::Pod) -> Scheduling {
    if !pod.spec.node_name.is_empty() {
        return Scheduling::Other;
    }
    if !pod.spec.scheduling_gates.is_empty() {
        return Scheduling::Gated;
    }
    let Some(condition) = pod.status.condition("PodScheduled") else { return Scheduling::Unseen };
    match (condition.status.as_str(), condition.reason.as_str()) {
        ("False", "Unschedulable") => {
            // Protobuf sends a time that was never set as zero.
            let changed = condition.last_transition_time.as_ref().filter(|time| time.seconds != 0);
            let since = changed.map_or_else(|| pod.metadata.created(), wire::Time::timestamp);
            Scheduling::Unschedulable { since }
        }
        ("False", "") => Scheduling::Unseen,
        _ => Scheduling::Other,
    }
}

fn eviction_policy(pod: &wire::Pod, prefix: &str, problems: &mut Problems) -> EvictionPolicy {
    let annotation = |key| pod.metadata.annotation(key);
    let grace = pod.spec.termination_grace_period_seconds.unwrap_or(30);
    let scale_up_delay = annotation(SCALE_UP_DELAY).and_then(|text| {
        let path = format_args!("{prefix}metadata.annotations.{SCALE_UP_DELAY}");
        let delay = parse_duration(text).map_err(|error| problems.remark(path, error)).ok()?;
        Duration::try_from(delay).ok()
    });
    // Whoever states a cost fears the eviction, so one that cannot be read is beyond any saving.
    let cost = annotation(names::EVICTION_COST).map(|text| {
        let amount = text.trim().trim_start_matches('$').parse().ok().filter(|it: &f64| *it >= 0.0);
        EvictionCost::new(amount.unwrap_or_else(|| {
            let path = format_args!("{prefix}metadata.annotations.{}", names::EVICTION_COST);
            problems.remark(path, "write a number such as 0.5");
            f64::MAX
        }))
    });
    EvictionPolicy {
        cost,
        accepts_spot: annotation(names::ACCEPTS_SPOT) == Some("true"),
        safe_to_evict: match annotation(SAFE_TO_EVICT) {
            Some("true") => SafeToEvict::Yes,
            Some("false") => SafeToEvict::No,
            Some("on-completion") => SafeToEvict::OnCompletion,
            _ => SafeToEvict::Unstated,
        },
        do_not_disrupt: annotation(names::DO_NOT_DISRUPT).and_then(do_not_disrupt),
        node_feature: node_feature(&pod.spec),
        local_volume: volumes::local_volume(&pod.spec.volumes, annotation(SAFE_VOLUMES)),
        mirror: annotation(MIRROR).is_some(),
        runs_to_completion: matches!(&*pod.spec.restart_policy, "Never" | "OnFailure"),
        marked_daemon: annotation(MARKED_DAEMON) == Some("true"),
        evict_daemon: annotation(EVICT_DAEMON).map(|value| value == "true"),
        // Kubernetes reads a negative period as one second. The cap keeps sums of times in range.
        grace: Duration::from_secs(u64::try_from(grace).unwrap_or(1).min(u32::MAX.into())),
        scale_up_delay,
        surge: surge(&pod.metadata),
        unready_toleration: unready_toleration(&pod.spec),
    }
}

fn surge(metadata: &wire::ObjectMeta) -> Surge {
    let label = || metadata.labels.get(names::SURGE).map(String::as_str);
    match metadata.annotation(names::SURGE).or_else(label) {
        _ if metadata.annotation(names::RELEASED_FROM).is_some() => Surge::Released,
        Some("true") => Surge::Wanted,
        _ => Surge::No,
    }
}

/// A kubelet that has gone silent makes its node unreachable. The first toleration of that counts.
fn unready_toleration(spec: &wire::PodSpec) -> Option<Duration> {
    let tolerates = |it: &&wire::Toleration| {
        matches!(&*it.effect, "" | "NoExecute")
            && (it.key == "node.kubernetes.io/unreachable"
                || (it.key.is_empty() && it.operator == "Exists"))
    };
    let seconds = spec.tolerations.iter().find(tolerates)?.toleration_seconds;
    Some(seconds.map_or(Duration::MAX, |it| Duration::from_secs(it.try_into().unwrap_or(0))))
}
