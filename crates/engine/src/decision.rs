//! What the loop did or found, each with its reason in one line.

use std::{fmt, sync::Arc};

use windlass_cloud::{NearMiss, PriceNotice, SizeRestored};
use windlass_model::{
    Amount, CloudError, GoDuration, GroupId, Instance, Node, Pause, Pod, Resource, Resources, Sym,
    names, some_groups,
};
use windlass_plan::{
    BufferReport, ClassForecast, DisruptionReason, Ending, Force, Growth, Halt, Id,
    InstanceRemovalCause, LifecycleReport, Motive, Notice, PodOutcome, PodReport, Problem, Removal,
    RemovalEnd, RequestReport, RequestState, SwapEnd, UnremovableReason, Wait, counted,
};

use crate::{ClusterError, QueueNotice, Remark, Stance, StateNotice};

#[derive(Clone, Debug)]
pub enum Decision {
    Grew(Growth),
    /// A resize was not made, and the group is not to blame.
    GrowthDropped {
        growth: Growth,
        why: String,
    },
    Noticed(Notice),
    Withdrew {
        group: GroupId,
        from: u32,
        to: u32,
    },
    WithdrawalFailed {
        group: GroupId,
        error: CloudError,
    },
    SizeRestored(SizeRestored),
    /// A pod keeps a node that is under its threshold. Given again only when the reason changes.
    Blocked {
        node: Arc<Node>,
        keep: UnremovableReason,
    },
    Removing(Removal),
    Evicted {
        pod: Arc<Pod>,
        removal: Arc<Removal>,
    },
    /// Its replacement is started, and it is evicted once that is available.
    Surging {
        pod: Arc<Pod>,
    },
    SurgeUndone {
        pod: Arc<Pod>,
    },
    /// A node has to be replaced. Given again only when something comes to stand in the way.
    Lifecycle(LifecycleReport),
    Queue(QueueNotice),
    SteeringDenied(String),
    HookCompleted {
        group: GroupId,
        instance: Sym,
        error: Option<CloudError>,
    },
    EvictionFailed {
        pod: Arc<Pod>,
        error: ClusterError,
    },
    RemovalEnded {
        removal: Removal,
        end: RemovalEnd,
    },
    InstanceRemoval {
        group: GroupId,
        instance: Instance,
        cause: InstanceRemovalCause,
        error: Option<CloudError>,
    },
    Restored {
        node: Arc<Node>,
        error: Option<ClusterError>,
    },
    /// Nothing is bought for these pods. Given again only when the reason changes.
    Unserved(PodReport),
    /// Nothing is done for this buffer. Given again only when its state changes.
    BufferStuck(BufferReport),
    /// Learned headroom begins to expect a rise, or its standing has changed.
    Forecast(ClassForecast),
    /// A ProvisioningRequest has moved on.
    Request(RequestReport),
    /// The groups that are managed, at start-up and whenever that set changes.
    Managing(Vec<GroupId>),
    /// No group was found, and these came closest.
    NearlyFound(Vec<NearMiss>),
    Problem {
        group: GroupId,
        problem: Problem,
    },
    /// All scaling has stopped for this reason, or goes on again.
    Halted(Option<Halt>),
    Paused(Pause),
    CloudUnreadable(CloudError),
    CloudReadable,
    PrioritiesInvalid(String),
    /// No pattern of the priority expander matches this group.
    Unranked(GroupId),
    Prices(PriceNotice),
    State(StateNotice),
    DryRun(Remark),
}

/// How much a decision deserves an operator's attention.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Weight {
    Detail,
    Normal,
    Warning,
}

impl Decision {
    /// The best account of why no group is managed.
    pub fn no_groups(near_misses: Vec<NearMiss>) -> Self {
        if near_misses.is_empty() {
            Self::Managing(Vec::new())
        } else {
            Self::NearlyFound(near_misses)
        }
    }

    /// The launch or disruption that it is a step of.
    pub fn id(&self) -> Option<Id> {
        match self {
            Self::Grew(growth) | Self::GrowthDropped { growth, .. } => Id::Launch(growth.launch),
            Self::Removing(removal) | Self::RemovalEnded { removal, .. } => {
                Id::Disruption(removal.disruption)
            }
            Self::Noticed(
                Notice::ScaleUpFailed { launch, .. } | Notice::ZonesFailed { launch, .. },
            ) => Id::Launch(*launch),
            Self::Evicted { removal, .. } => Id::Disruption(removal.disruption),
            Self::Noticed(Notice::SwapBegan(swap) | Notice::SwapEnded { swap, .. }) => {
                Id::Disruption(swap.disruption)
            }
            _ => return None,
        }
        .begun()
    }

    pub fn weight(&self) -> Weight {
        match self {
            Self::EvictionFailed { .. } => Weight::Detail,
            Self::Queue(QueueNotice::Received(_)) => Weight::Detail,
            Self::Noticed(Notice::NodesOpened { .. } | Notice::PodsLanded { .. }) => Weight::Detail,
            Self::Queue(QueueNotice::Readable) => Weight::Normal,
            Self::Lifecycle(it) if !it.cause.reason().is_voluntary() => Weight::Warning,
            Self::Noticed(Notice::SwapBegan(_) | Notice::SwapEnded { .. }) => Weight::Normal,
            Self::Managing(groups) if groups.is_empty() => Weight::Warning,
            Self::Prices(notice) if notice.is_warning() => Weight::Warning,
            Self::State(notice) if notice.is_warning() => Weight::Warning,
            Self::DryRun(remark) if remark.stance() == Stance::Differs => Weight::Warning,
            Self::Unserved(PodReport { answer: PodOutcome::Stuck { .. }, .. })
            | Self::BufferStuck(_)
            | Self::Request(RequestReport { state: RequestState::Faulty(_), .. })
            | Self::NearlyFound(_)
            | Self::Noticed(_)
            | Self::WithdrawalFailed { .. }
            | Self::SizeRestored(_)
            | Self::RemovalEnded {
                end: RemovalEnd::Failed(_) | RemovalEnd::Unanswered(_), ..
            }
            | Self::InstanceRemoval { error: Some(_), .. }
            | Self::Restored { error: Some(_), .. }
            | Self::Problem { .. }
            | Self::Halted(Some(_))
            | Self::CloudUnreadable(_)
            | Self::PrioritiesInvalid(_)
            | Self::Queue(_)
            | Self::SteeringDenied(_)
            | Self::HookCompleted { error: Some(_), .. }
            | Self::Unranked(_) => Weight::Warning,
            _ => Weight::Normal,
        }
    }
}

impl fmt::Display for Decision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Grew(growth) => write_growth(f, "grew", growth),
            Self::GrowthDropped { growth, why } => {
                write!(f, "did not grow {} to {}: {why}", growth.group, growth.to)
            }
            Self::Noticed(notice) => write_notice(f, notice),
            Self::Withdrew { group, from, to } => {
                write!(f, "lowered {group} from {from} to {to}: that capacity never launched")
            }
            Self::WithdrawalFailed { group, error } => {
                write!(f, "could not withdraw the unmet request of {group}: {error}")
            }
            Self::SizeRestored(restored) => restored.fmt(f),
            Self::Blocked { node, keep } => write!(f, "node {} stays: {keep}", node.name),
            Self::Removing(removal) => write_removal(f, ["removing", "draining"], removal),
            Self::Evicted { pod, removal } => {
                write!(f, "evicted {} from {}: {}", pod.key, removal.node.name, removal.why())
            }
            Self::Surging { pod } => {
                write!(f, "starting a new pod for {} before it is evicted", pod.key)
            }
            Self::SurgeUndone { pod } => write!(f, "undid the surge of {}", pod.key),
            Self::Lifecycle(it) => {
                write!(f, "node {}: {}; {}{}", it.node.name, it.cause, it.wait, Fix(it.wait.fix()))
            }
            Self::Queue(notice) => notice.fmt(f),
            Self::SteeringDenied(why) => write!(
                f,
                "pods are not steered onto new nodes: {why} (fix: grant get on pods and update on \
                 pods/status, or set --steer-pods=false)"
            ),
            Self::HookCompleted { group, instance, error: None } => {
                write!(f, "completed the lifecycle hook of {instance} in {group}")
            }
            Self::HookCompleted { group, instance, error: Some(error) } => {
                write!(f, "could not complete the lifecycle hook of {instance} in {group}: {error}")
            }
            Self::EvictionFailed { pod, error } => {
                write!(f, "could not evict {}: {error}", pod.key)
            }
            Self::RemovalEnded { removal: Removal { node, group, ending, .. }, end } => match end {
                RemovalEnd::Removed if *ending == Ending::LeftToCloud => {
                    write!(f, "drained node {} of {group}", node.name)
                }
                RemovalEnd::Removed => write!(f, "removed node {} from {group}", node.name),
                RemovalEnd::CalledOff(why) => write!(f, "kept node {} after all: {why}", node.name),
                RemovalEnd::Failed(why) | RemovalEnd::Unanswered(why) => {
                    write!(f, "could not remove node {}: {why}", node.name)
                }
            },
            Self::InstanceRemoval { group, instance, error: Some(error), .. } => {
                write!(f, "could not remove instance {} from {group}: {error}", instance.id)
            }
            Self::InstanceRemoval { group, instance, cause, error: None } => {
                write!(f, "removed instance {} from {group}: {cause}", instance.id)
            }
            Self::Restored { node, error: None } => {
                write!(f, "returned node {} to service: its removal was interrupted", node.name)
            }
            Self::Restored { node, error: Some(error) } => {
                write!(f, "could not lift the deletion taint from node {}: {error}", node.name)
            }
            Self::Unserved(report) => {
                write!(f, "adding no node for {}: {}", Pods(&report.pods), report.answer)
            }
            Self::Request(it) => write!(f, "ProvisioningRequest {}: {}", it.request.key, it.state),
            Self::BufferStuck(report) => {
                write!(f, "CapacityBuffer {}: {report}", report.buffer.key)
            }
            Self::Forecast(it) => write!(f, "learned headroom ({}): {it}", it.name),
            Self::Managing(groups) => write_groups(f, groups),
            Self::NearlyFound(misses) => {
                let misses: Vec<_> =
                    misses.iter().map(|it| format!("{it} (fix: {})", it.fix)).collect();
                write!(f, "found no node group; {}", misses.join("; "))
            }
            Self::DryRun(remark) => write!(f, "dry run: {remark}"),
            Self::Problem { group, problem } => write!(f, "group {group}: {problem}"),
            Self::Halted(Some(halt)) => write!(f, "scaling has stopped: {halt}"),
            Self::Halted(None) => f.write_str("scaling goes on again"),
            Self::Paused(Pause::None) => f.write_str("the pause is lifted"),
            Self::Paused(Pause::ScaleDown) => Wait::Paused.fmt(f),
            Self::Paused(Pause::All) => Halt::Paused.fmt(f),
            Self::CloudUnreadable(error) => {
                write!(f, "cannot list the groups, and will retry: {error}")
            }
            Self::CloudReadable => f.write_str("the groups can be listed again"),
            Self::PrioritiesInvalid(why) => write!(f, "the priority expander ranks nothing: {why}"),
            Self::Prices(notice) => notice.fmt(f),
            Self::State(notice) => notice.fmt(f),
            Self::Unranked(group) => {
                write!(f, "no priority pattern matches {group}, so it ranks last")
            }
        }
    }
}

/// ` (fix: raise the quota)`, or nothing.
pub(crate) struct Fix(pub Option<String>);

impl fmt::Display for Fix {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|fix| write!(f, " (fix: {fix})"))
    }
}

/// `default/web-1` or `default/web-1 and 19 more`.
struct Pods<'a>(&'a [Arc<Pod>]);

impl fmt::Display for Pods<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            [] => f.write_str("no pods"),
            [only] => only.key.fmt(f),
            [first, rest @ ..] => write!(f, "{} and {} more", first.key, rest.len()),
        }
    }
}

pub(crate) fn write_growth(f: &mut fmt::Formatter<'_>, verb: &str, growth: &Growth) -> fmt::Result {
    write!(f, "{verb} {} from {} to {}: ", growth.group, growth.from, growth.to)?;
    let pods = Pods(&growth.pods);
    let buffers: Vec<_> = growth.buffers.iter().map(ToString::to_string).collect();
    if !buffers.is_empty() {
        write!(f, "too little room is free for {}", buffers.join(", "))?;
        f.write_str(if growth.motive == Motive::Buffers { "" } else { "; " })?;
    }
    let requests: Vec<_> = growth.requests.iter().map(ToString::to_string).collect();
    if !requests.is_empty() {
        write!(f, "for ProvisioningRequest {}", requests.join(", "))?;
        f.write_str(if growth.motive == Motive::Requests { "" } else { "; " })?;
    }
    match growth.motive {
        Motive::Buffers | Motive::Requests => Ok(()),
        Motive::Learn if growth.pods.is_empty() => f.write_str("a real node will tell if it fits"),
        Motive::BelowMinimum => f.write_str("it was under its minimum size"),
        Motive::Replacement => f.write_str("to replace other nodes"),
        Motive::Learn => {
            write!(f, "{pods} may fit, whatever its template says; a real node will tell")
        }
        Motive::PendingPods => {
            let mut total = Resources::default();
            for pod in &growth.pods {
                total += &pod.shape.requests;
            }
            let (cpu, memory) =
                (Amount(&Resource::Cpu, total.cpu), Amount(&Resource::Memory, total.memory));
            write!(f, "no room for {pods} ({cpu} cpu, {memory} memory")?;
            for (name, value) in total.others() {
                write!(f, ", {} {name}", Amount(&Resource::Other(name.clone()), *value))?;
            }
            let foreseen = growth.pods.iter().filter(|pod| pod.uid.is_empty());
            let is_expected = |it: &Pod| it.key.name.ends_with(names::EXPECTED_POD_SUFFIX);
            match (foreseen.clone().filter(|it| is_expected(it)).count() as u32, foreseen.count()) {
                (0, 0) => f.write_str(")"),
                (0, _) => f.write_str(") once their node has gone"),
                (count, _) => write!(f, "), counting {} yet to be made", counted(count, "replica")),
            }
        }
    }
}

fn write_notice(f: &mut fmt::Formatter<'_>, notice: &Notice) -> fmt::Result {
    match notice {
        Notice::NodesOpened { nodes, pods } => {
            write!(
                f,
                "opening {} for {}",
                counted(*nodes, "new node"),
                counted(*pods, "nominated pod")
            )
        }
        Notice::PodsLanded { as_planned, elsewhere } => {
            write!(
                f,
                "{} landed as planned, and {elsewhere} elsewhere",
                counted(*as_planned, "pod")
            )
        }
        Notice::ScaleUpFailed { group, nodes, cause, backoff, .. } => write!(
            f,
            "gave up on {} of {group} and backed it off for {}: {cause}{}",
            counted(*nodes, "node"),
            GoDuration(*backoff),
            Fix(cause.fix())
        ),
        Notice::ZonesFailed { group, zones, nodes, cause, pause, .. } => write!(
            f,
            "gave up on {} of {group} in {}, and uses its other zones for {}: {cause}",
            counted(*nodes, "node"),
            zones.iter().map(Sym::as_str).collect::<Vec<_>>().join(", "),
            GoDuration(*pause)
        ),
        Notice::RoomUnusable { group, buffer, node, pause } => write!(
            f,
            "stopped buying nodes in {group} for {buffer} for {}: node {node} was \
             bought for it and is Ready, yet would not take its pods",
            GoDuration(*pause)
        ),
        Notice::ShapeRefused { group, pod, node, pause } => write!(
            f,
            "stopped buying nodes in {group} for pods like {} for {}: node {node} was bought for \
             them and is Ready, yet the scheduler refuses them",
            pod.key,
            GoDuration(*pause)
        ),
        Notice::ReplicasNotMade { workload, missing, pause } => write!(
            f,
            "{workload} has stopped making pods, {missing} short of what it wants: no node is \
             launched ahead for it until it goes on, and for at least {}; see its Events",
            GoDuration(*pause)
        ),
        Notice::SwapBegan(swap) => write!(f, "replacing {swap}"),
        Notice::SwapEnded { swap, end: SwapEnd::Done } => write!(f, "replaced {swap}"),
        Notice::SwapEnded { swap, end } => write!(f, "called off replacing {swap:#}: {end}"),
    }
}

pub(crate) fn write_removal(
    f: &mut fmt::Formatter<'_>,
    [removing, draining]: [&str; 2],
    removal: &Removal,
) -> fmt::Result {
    let Removal { node, group, utilization, pods, .. } = removal;
    if let Some(cause) = &removal.cause {
        let verb = if removal.evictions().next().is_none() { removing } else { draining };
        write!(f, "{verb} node {} of {group}: {cause}", node.name)?;
        return match removal.forced {
            Some(Force::Interruption(left)) if !left.is_zero() => {
                write!(f, ", with {} left", GoDuration::rounded(left))
            }
            Some(Force::Deadline) => {
                f.write_str(", and its pods have held it for --node-drain-deadline")
            }
            _ => Ok(()),
        };
    }
    if removal.reason == DisruptionReason::Cheaper {
        let (name, pods) = (&node.name, counted(pods.len(), "pod"));
        return write!(
            f,
            "{draining} node {name} of {group}: it is replaced, and {pods} can run elsewhere"
        );
    }
    if removal.resumed {
        return write!(
            f,
            "{draining} node {} of {group} again: a restart cut its drain short",
            node.name
        );
    }
    let state = if removal.is_unready() { "unready and unneeded" } else { "unneeded" };
    let time = GoDuration(std::time::Duration::from_secs(removal.unneeded_for.as_secs()));
    if pods.is_empty() && !removal.expendable.is_empty() {
        let (name, pods) = (&node.name, counted(removal.expendable.len(), "expendable pod"));
        return write!(
            f,
            "{draining} node {name} of {group}: it has only {pods}, {state} for {time}"
        );
    }
    if pods.is_empty() {
        return write!(
            f,
            "{removing} node {} of {group}: it is empty, {state} for {time}",
            node.name
        );
    }
    let pods = if pods.len() == 1 { "pod".into() } else { counted(pods.len(), "pod") };
    write!(
        f,
        "{draining} node {} of {group}: {utilization} and its {pods} can run elsewhere, {state} for {time}",
        node.name
    )
}

fn write_groups(f: &mut fmt::Formatter<'_>, groups: &[GroupId]) -> fmt::Result {
    if groups.is_empty() {
        return f.write_str(
            "found no node group: check --nodes, --node-group-auto-discovery and the groups' tags",
        );
    }
    write!(f, "managing {}", some_groups(groups))
}
