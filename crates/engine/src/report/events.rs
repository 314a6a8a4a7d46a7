//! Kubernetes Events. Their reasons and opening words are Cluster Autoscaler's, because alerts and
//! scripts match on them; our explanation follows.

use std::sync::Arc;

use windlass_cloud::PriceNotice;
use windlass_model::{CloudErrorKind, GoDuration, Node, OrderedMap, Pod, names};
use windlass_plan::{
    Cause, DisruptionId, DisruptionReason, Failure, GroupVerdict, Growth, Halt, Id, Limit, Notice,
    Obstacle, PodOutcome, Removal, RemovalEnd, Swap, SwapEnd,
};

use crate::{
    Decision, Event, EventTarget, EventTarget::StatusConfigMap, QueueNotice, StateNotice,
    decision::Fix,
};

const MOST_BYTES_BEFORE_ID: usize = 990;

fn normal(target: EventTarget, reason: &'static str, message: impl Into<String>) -> Event {
    Event { target, reason, warning: false, message: message.into() }
}

fn warning(target: EventTarget, reason: &'static str, message: impl Into<String>) -> Event {
    Event { warning: true, ..normal(target, reason, message) }
}

fn on_pod(pod: &Arc<Pod>) -> EventTarget {
    EventTarget::Pod(pod.clone())
}

fn on_node(node: &Arc<Node>) -> EventTarget {
    EventTarget::Node { name: node.name.clone(), uid: node.uid.clone() }
}

pub(crate) fn growth_intent(Growth { launch, group, from, to, max, .. }: &Growth) -> Event {
    let message =
        format!("Scale-up: setting group {group} size to {to} instead of {from} (max: {max})");
    with_id(normal(StatusConfigMap, "ScaledUpGroup", message), Id::Launch(*launch).begun())
}

pub(crate) fn node_marked(node: &Arc<Node>, disruption: DisruptionId) -> Event {
    let event = normal(on_node(node), "ScaleDown", "marked the node as toBeDeleted/unschedulable");
    with_id(event, Id::Disruption(disruption).begun())
}

pub(crate) fn events(decision: &Decision) -> impl Iterator<Item = Event> {
    without_id(decision).into_iter().map(|event| with_id(event, decision.id()))
}

fn with_id(mut event: Event, id: Option<Id>) -> Event {
    if let Some(id) = id {
        // A long message is cut at its end, which must not take the id.
        event.message.truncate(event.message.floor_char_boundary(MOST_BYTES_BEFORE_ID));
        event.message += &format!(" [{id}]");
    }
    event
}

fn without_id(decision: &Decision) -> Vec<Event> {
    let text = || decision.to_string();
    let event = match decision {
        Decision::Grew(growth) => return grew(growth),
        Decision::Noticed(notice) => return noticed(notice, text()),
        Decision::RemovalEnded { removal, end } => return removal_ended(removal, end),
        Decision::Blocked { node, keep } => {
            normal(on_node(node), "ScaleDownBlocked", format!("{keep}{}", Fix(keep.fix())))
        }
        Decision::Removing(Removal { node, cause: Some(cause), .. }) => {
            normal(on_node(node), lifecycle_reason(cause), text())
        }
        Decision::Removing(removal) => removing(removal),
        Decision::Evicted { pod, removal } => evicted(pod, removal),
        Decision::Surging { pod } => normal(on_pod(pod), "SurgeBegan", text()),
        Decision::SurgeUndone { pod } => warning(on_pod(pod), "SurgeUndone", text()),
        Decision::Lifecycle(it) => Event {
            warning: !it.cause.reason().is_voluntary(),
            ..normal(on_node(&it.node), lifecycle_reason(&it.cause), text())
        },
        Decision::Queue(QueueNotice::Received(_) | QueueNotice::Readable) => return Vec::new(),
        Decision::SteeringDenied(_) => warning(StatusConfigMap, "SteeringDenied", text()),
        Decision::Queue(_) => warning(StatusConfigMap, "InterruptionQueueProblem", text()),
        Decision::HookCompleted { error: None, .. } => {
            normal(StatusConfigMap, "LifecycleHookCompleted", text())
        }
        Decision::HookCompleted { .. } => warning(StatusConfigMap, "LifecycleHookFailed", text()),
        Decision::EvictionFailed { pod, error } => warning(
            on_pod(pod),
            "ScaleDownFailed",
            format!("failed to delete pod for ScaleDown: {error}"),
        ),
        Decision::InstanceRemoval { instance, error, .. } => {
            let id = instance.provider_id.as_ref().unwrap_or(&instance.id);
            match error {
                None => normal(
                    StatusConfigMap,
                    "DeleteUnregistered",
                    format!("Removed unregistered node {id}"),
                ),
                Some(error) => warning(
                    StatusConfigMap,
                    "DeleteUnregisteredFailed",
                    format!("Failed to remove node {id}: {error}"),
                ),
            }
        }
        Decision::Restored { node, error } => {
            let (key, name, reason) =
                (names::DELETION_TAINT, &node.name, "ClusterAutoscalerCleanup");
            match error {
                None => {
                    normal(on_node(node), reason, format!("removed {key} taint from node {name}"))
                }
                Some(error) => warning(
                    on_node(node),
                    reason,
                    format!("failed to clean {key} on node {name}: {error}"),
                ),
            }
        }
        Decision::WithdrawalFailed { .. } => {
            warning(StatusConfigMap, "FailedToRevertScaleUp", text())
        }
        Decision::Withdrew { .. } => normal(StatusConfigMap, "ScaleUpWithdrawn", text()),
        Decision::SizeRestored(_) => warning(StatusConfigMap, "GroupSizeRestored", text()),
        Decision::Halted(Some(halt @ Halt::ClusterUnhealthy { .. })) => {
            warning(StatusConfigMap, "ClusterUnhealthy", format!("Cluster is unhealthy: {halt}"))
        }
        Decision::Unserved(report) => match node_ceiling(&report.answer) {
            Some(most) => {
                let message = format!("Max total nodes in cluster reached: {most}");
                warning(StatusConfigMap, "MaxNodesTotalReached", message)
            }
            None => return Vec::new(),
        },
        Decision::Problem { .. } => warning(StatusConfigMap, "NodeGroupProblem", text()),
        Decision::Managing(groups) if groups.is_empty() => {
            warning(StatusConfigMap, "NoNodeGroups", text())
        }
        Decision::NearlyFound(_) => warning(StatusConfigMap, "NoNodeGroups", text()),
        Decision::CloudUnreadable(_) => warning(StatusConfigMap, "CloudUnreadable", text()),
        Decision::Prices(PriceNotice::Unpriced { .. }) => {
            warning(StatusConfigMap, "PricesUnavailable", text())
        }
        Decision::Prices(PriceNotice::FileInvalid(_)) => {
            warning(StatusConfigMap, "PriceFileInvalid", text())
        }
        Decision::State(StateNotice::SetAside(_)) => {
            warning(StatusConfigMap, "StateSetAside", text())
        }
        Decision::State(StateNotice::NotStored(_)) => {
            warning(StatusConfigMap, "StateNotStored", text())
        }
        Decision::Paused(_) => normal(StatusConfigMap, "PauseChanged", text()),
        Decision::PrioritiesInvalid(_) => {
            warning(EventTarget::PriorityConfigMap, "PriorityConfigMapInvalid", text())
        }
        Decision::Unranked(_) => {
            warning(EventTarget::PriorityConfigMap, "PriorityConfigMapNotMatchedGroup", text())
        }
        Decision::GrowthDropped { .. }
        | Decision::Managing(_)
        | Decision::Halted(_)
        | Decision::DryRun(_)
        | Decision::State(_)
        | Decision::Prices(PriceNotice::FileRead)
        | Decision::BufferStuck(_)
        | Decision::Forecast(_)
        | Decision::Request(_)
        | Decision::CloudReadable => return Vec::new(),
    };
    vec![event]
}

fn evicted(pod: &Arc<Pod>, removal: &Removal) -> Event {
    let why = format!("evicted from node {}: {}", removal.node.name, removal.why());
    let (reason, message) = match (&removal.cause, &removal.swap) {
        (Some(cause), _) => (lifecycle_reason(cause), why),
        (None, Some(_)) => ("NodeReplaced", why),
        (None, None) => ("ScaleDown", format!("deleting pod for node scale down: {why}")),
    };
    normal(EventTarget::EvictedPod(pod.clone()), reason, message)
}

fn lifecycle_reason(cause: &Cause) -> &'static str {
    match cause.reason() {
        DisruptionReason::Interrupted => "NodeInterrupted",
        DisruptionReason::Outdated => "NodeOutdated",
        DisruptionReason::Expired => "NodeExpired",
        _ => "NodeUnhealthy",
    }
}

fn grew(Growth { group, from, to, max, pods, .. }: &Growth) -> Vec<Event> {
    let summary =
        format!("Scale-up: group {group} size set to {to} instead of {from} (max: {max})");
    let trigger = format!("pod triggered scale-up: [{{{group} {from}->{to} (max: {max})}}]");
    // A pod that is only foreseen has no uid.
    let on_pods = pods
        .iter()
        .filter(|pod| !pod.uid.is_empty())
        .map(|pod| normal(on_pod(pod), "TriggeredScaleUp", &trigger));
    [normal(StatusConfigMap, "ScaledUpGroup", summary)].into_iter().chain(on_pods).collect()
}

fn noticed(notice: &Notice, text: String) -> Vec<Event> {
    let (group, nodes, cause) = match notice {
        Notice::ScaleUpFailed { group, nodes, cause, .. }
        | Notice::ZonesFailed { group, nodes, cause, .. } => (group, nodes, cause),
        Notice::ReplicasNotMade { .. } => {
            return vec![warning(StatusConfigMap, "ReplicasNotMade", text)];
        }
        Notice::RoomUnusable { .. } => {
            return vec![warning(StatusConfigMap, "BufferRoomUnusable", text)];
        }
        Notice::ShapeRefused { pod, .. } => {
            let targets = [StatusConfigMap, on_pod(pod)];
            return targets.map(|target| warning(target, "SchedulerRefusedNewNodes", &text)).into();
        }
        Notice::NodesOpened { .. } | Notice::PodsLanded { .. } => return Vec::new(),
        Notice::SwapBegan(swap) => return on_old_nodes(swap, "ReplacementBegan", &text),
        Notice::SwapEnded { swap, end: SwapEnd::Done } => {
            return on_old_nodes(swap, "ReplacementDone", &text);
        }
        Notice::SwapEnded { swap, .. } => return on_old_nodes(swap, "ReplacementCalledOff", &text),
    };
    let (reason, message) = match cause {
        Failure::Request(error) => {
            ("FailedToScaleUpGroup", format!("Scale-up failed for group {group}: {error}"))
        }
        Failure::Launch(error) => {
            let lacking =
                matches!(error.kind, CloudErrorKind::OutOfCapacity | CloudErrorKind::Quota);
            let class = if lacking { "OutOfResource" } else { "Other" };
            let (code, source) = (&error.code, &error.message);
            let message = format!(
                "Failed adding {nodes} nodes to group {group} due to {class}.{code}; source errors: {source}"
            );
            ("ScaleUpFailed", message)
        }
        Failure::TimedOut(limit) => {
            let limit = GoDuration(*limit);
            (
                "ScaleUpTimedOut",
                format!("Nodes added to group {group} failed to register within {limit}"),
            )
        }
    };
    vec![warning(StatusConfigMap, reason, format!("{message}{}", Fix(cause.fix())))]
}

fn on_old_nodes(swap: &Swap, reason: &'static str, text: &str) -> Vec<Event> {
    let nodes =
        swap.old.iter().map(|it| EventTarget::Node { name: it.name.clone(), uid: it.uid.clone() });
    [StatusConfigMap].into_iter().chain(nodes).map(|it| normal(it, reason, text)).collect()
}

fn removing(Removal { node, utilization, pods, .. }: &Removal) -> Event {
    let name = &node.name;
    if pods.is_empty() {
        return normal(
            StatusConfigMap,
            "ScaleDownEmpty",
            format!("Scale-down: removing empty node \"{name}\""),
        );
    }
    let pods = pods.iter().map(|pod| &*pod.key.name).collect::<Vec<_>>().join(",");
    let ratio = utilization.ratio;
    let message = format!(
        "Scale-down: removing node {name}, utilization: {ratio:.2}, pods to reschedule: {pods}"
    );
    normal(StatusConfigMap, "ScaleDown", message)
}

fn removal_ended(Removal { node, pods, .. }: &Removal, end: &RemovalEnd) -> Vec<Event> {
    let name = &node.name;
    match end {
        RemovalEnd::CalledOff(why) | RemovalEnd::Failed(why) | RemovalEnd::Unanswered(why) => {
            vec![warning(
                on_node(node),
                "ScaleDownFailed",
                format!("failed to remove the node: {why}"),
            )]
        }
        RemovalEnd::Removed => vec![
            normal(on_node(node), "ScaleDown", "nodes removed by cluster autoscaler"),
            match pods.is_empty() {
                true => normal(
                    StatusConfigMap,
                    "ScaleDownEmpty",
                    format!("Scale-down: empty node {name} removed"),
                ),
                false => normal(
                    StatusConfigMap,
                    "ScaleDown",
                    format!("Scale-down: node {name} removed with drain"),
                ),
            },
        ],
    }
}

pub(super) fn unserved(pod: &Arc<Pod>, answer: &PodOutcome) -> Event {
    let counts = match answer {
        PodOutcome::Stuck { .. } => {
            return warning(on_pod(pod), "FitsButPending", answer.to_string());
        }
        _ if node_ceiling(answer).is_some() => vec!["max total nodes in cluster reached".into()],
        PodOutcome::NoGroup(verdicts) | PodOutcome::GangTooLarge { verdicts, .. } => {
            tally(verdicts)
        }
        _ => Vec::new(),
    };
    // The other counts go last, so that they never push the most useful group out of sight.
    let why = match &counts[..] {
        [] => answer.to_string(),
        [only] => format!("{only}; {answer}"),
        [first, others @ ..] => format!("{first}; {answer} (also {})", others.join(", ")),
    };
    normal(on_pod(pod), "NotTriggerScaleUp", format!("pod didn't trigger scale-up: {why}"))
}

fn node_ceiling(answer: &PodOutcome) -> Option<u32> {
    answer.verdicts()?.iter().find_map(|verdict| match verdict.obstacle {
        Obstacle::ClusterLimit(Limit::Nodes(most)) => Some(most),
        _ => None,
    })
}

/// `1 max node group size reached` and `2 Insufficient cpu`, counting groups.
fn tally(verdicts: &[GroupVerdict]) -> Vec<String> {
    let mut counts: OrderedMap<String, u32> = OrderedMap::default();
    for verdict in verdicts {
        *counts.entry(short_reason(&verdict.obstacle)).or_default() += 1;
    }
    counts.iter().map(|(reason, count)| format!("{count} {reason}")).collect()
}

fn short_reason(obstacle: &Obstacle) -> String {
    let quota = |resource: &str| format!("exceeded quota: \"cluster-wide\", resources: {resource}");
    match obstacle {
        Obstacle::AtMaximum(_) => "max node group size reached".into(),
        Obstacle::Backoff { .. } => "in backoff after failed scale-up".into(),
        Obstacle::ClusterLimit(Limit::Cores(_)) => quota("cpu"),
        Obstacle::ClusterLimit(Limit::MemoryBytes(_)) => quota("memory"),
        Obstacle::ClusterLimit(Limit::Gpus(model, _)) => quota(model),
        Obstacle::TooSmall { resource, .. } | Obstacle::Unknown { resource, .. } => {
            format!("Insufficient {resource}")
        }
        Obstacle::Refused(refusal) => refusal.scheduler_text(),
        _ => "not ready for scale-up".into(),
    }
}
