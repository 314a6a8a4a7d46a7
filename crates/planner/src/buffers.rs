//! CapacityBuffers: which pod each keeps room for, and for how many.

mod reserve;
mod schedule;
mod size;

use std::{cmp::Reverse, sync::Arc, time::Duration};

pub(crate) use reserve::{BufferCheck, Reserve, in_order_of_use};
use rustc_hash::FxHashMap;
pub(crate) use schedule::Baselines;
pub(crate) use size::Quotas;
use windlass_fit::{admits, replacement};
use windlass_model::{
    Buffer, BufferSource, ClusterState, Node, ObjectKey, Owner, OwnerKind, Pod, PodKey, Sym,
};
use windlass_plan::{BufferReport, BufferState, Headroom, PodOutcome};

use crate::{demand, pass::Pass};

/// No cluster holds more, and a slip of the finger must not stall planning.
pub(crate) const MOST_PODS: u32 = 150_000;
/// For this long after a start, a buffer that was ready and has not been read holds back removals.
const READING_TIME: Duration = Duration::from_secs(30 * 60);

/// Stands for the boot time of a group that has not been seen to launch a node.
const UNKNOWN_BOOT: Duration = Duration::from_mins(3);
/// For the pass that asks, and for the DaemonSets of a node that has just turned Ready.
const LEAD_MARGIN: Duration = Duration::from_secs(30);

/// The room that one buffer, or one class of learned headroom, wants.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Want {
    pub buffer: Headroom,
    /// Among the plan's buffers, or its forecast's classes.
    pub report: usize,
    /// It exists nowhere, and stays equal from pass to pass.
    pub pod: Arc<Pod>,
    pub count: u32,
}

impl Want {
    pub fn suits(&self, node: &Node) -> bool {
        suits(&self.pod, node)
    }
}

/// Whether the node could ever hold some of the room for such pods.
fn suits(pod: &Pod, node: &Node) -> bool {
    admits(node, &pod.shape)
        && (node.allocatable.covers(&pod.shape.requests) || !node.pools.is_empty())
}

/// The groups whose nodes could hold such pods, each with such a node.
pub(crate) fn suitable_groups<'a>(
    pass: &'a Pass,
    pod: &'a Pod,
) -> impl Iterator<Item = (usize, &'a Node)> {
    pass.node_templates.iter().enumerate().filter_map(move |(group, template)| {
        let mut nodes = template.iter().flat_map(|it| &it.zone_templates).map(|it| &*it.node);
        Some((group, nodes.find(|node| suits(pod, node))?))
    })
}

/// How long before room for such pods is needed its nodes are launched. Any group may be picked.
pub(crate) fn lead(pass: &Pass, pod: &Pod) -> Duration {
    let boots =
        suitable_groups(pass, pod).filter_map(|(it, _)| pass.inventory.groups[it].boot_time);
    boots.max().unwrap_or(UNKNOWN_BOOT) * 5 / 4 + LEAD_MARGIN
}

/// Gives every buffer a report, and returns the room to keep, in placing order.
pub(crate) fn gather(pass: &Pass, baselines: &mut Baselines) -> (Vec<Want>, Vec<BufferReport>) {
    let settings = &pass.settings.buffers;
    if !settings.are_followed() {
        return Default::default();
    }
    let mut buffers: Vec<_> = pass.cluster.buffers.values().collect();
    buffers.sort_by_key(|buffer| (buffer.created, &buffer.key));
    let newest = newest_pods(pass.cluster, &buffers);
    baselines.retain(|uid, _| buffers.iter().any(|it| it.uid == *uid));
    let (mut wants, mut reports, mut quotas) = (Vec::new(), Vec::new(), Quotas::default());
    for (buffer, newest) in buffers.into_iter().zip(newest) {
        let mut report = BufferReport {
            buffer: buffer.clone(),
            pod: None,
            wanted: 0,
            limited_by: Vec::new(),
            free: 0,
            coming: 0,
            state: BufferState::Free,
        };
        match size_up(pass, &mut report, newest, &mut quotas, baselines) {
            Err(state) => report.state = state,
            Ok(_) if !settings.keep_room => report.state = BufferState::Unkept,
            Ok(_) if report.wanted == 0 => {}
            Ok(pod) => match demand::disregard(pass, &pod).or(pass.halt.map(PodOutcome::Halted)) {
                Some(answer) => report.state = BufferState::Short(answer),
                None => wants.push(Want {
                    buffer: Headroom::Buffer(buffer.key.clone()),
                    report: reports.len(),
                    pod: report.pod.insert(stand_in(buffer, &pod)).clone(),
                    count: report.wanted.min(MOST_PODS),
                }),
            },
        }
        reports.push(report);
    }
    sort(&mut wants);
    (wants, reports)
}

/// Room that any node suits must not take that which only some do.
pub(crate) fn sort(wants: &mut [Want]) {
    wants.sort_by_key(|Want { pod, .. }| {
        let is_selective =
            !pod.shape.node_selector.0.is_empty() || pod.shape.node_affinity.is_some();
        Reverse((pod.shape.priority.unwrap_or(0), is_selective, demand::size(&pod.shape)))
    });
}

/// Whether some room may be wanted that is not known yet.
pub(crate) fn are_unread(pass: &Pass) -> bool {
    let is_unread = |it: &Arc<Buffer>| {
        it.source.is_none()
            && it.strategy() == Buffer::ACTIVE
            && it.status.condition(Buffer::READY).is_some_and(|it| it.holds)
    };
    pass.settings.buffers.keep_room
        && pass.timers.now.since(pass.started.moment) < READING_TIME
        && pass.cluster.buffers.values().any(is_unread)
}

fn source(buffer: &Buffer) -> Option<&BufferSource> {
    buffer.source.as_ref()?.as_ref().ok()
}

/// For each buffer, its workload's newest pod. Unlike the template, it has all that admission adds.
fn newest_pods<'a>(
    cluster: &'a ClusterState,
    buffers: &[&Arc<Buffer>],
) -> Vec<Option<&'a Arc<Pod>>> {
    let mut seekers: FxHashMap<&Sym, Vec<_>> = FxHashMap::default();
    for (index, buffer) in buffers.iter().enumerate() {
        if let Some(selector) = source(buffer).and_then(|it| it.selector.as_ref()) {
            seekers.entry(&buffer.key.namespace).or_default().push((index, selector));
        }
    }
    let mut newest: Vec<Option<&Arc<Pod>>> = vec![None; buffers.len()];
    for pod in cluster.pods().take_while(|_| !seekers.is_empty()) {
        for (index, selector) in seekers.get(&pod.key.namespace).into_iter().flatten() {
            if pod.termination.is_none()
                && selector.matches(&pod.labels)
                && newest[*index].is_none_or(|it| (it.created, &it.key) < (pod.created, &pod.key))
            {
                newest[*index] = Some(pod);
            }
        }
    }
    newest
}

/// Fills in how many pods are wanted, and gives the model for them.
fn size_up(
    pass: &Pass,
    report: &mut BufferReport,
    newest: Option<&Arc<Pod>>,
    quotas: &mut Quotas,
    baselines: &mut Baselines,
) -> Result<Arc<Pod>, BufferState> {
    let (buffer, as_controller) = (report.buffer.clone(), pass.settings.buffers.controller);
    let faulty = |why: &String| BufferState::Faulty(why.clone());
    if buffer.strategy() != Buffer::ACTIVE {
        return Err(BufferState::Foreign);
    }
    // Whoever works out its size, a slip must not turn a morning's room into a standing one.
    if let (true, Err(why)) = (buffer.is_annotated, &buffer.spec) {
        return Err(faulty(why));
    }
    let spec = as_controller.then(|| buffer.spec.as_ref().map_err(faulty)).transpose()?;
    let stated = if as_controller { 0 } else { stated_size(&buffer)? };
    let source = buffer.source.as_ref().ok_or(BufferState::Unread)?.as_ref().map_err(faulty)?;
    let pod = replacement(newest.map_or(source.pod.as_ref(), Ok).map_err(faulty)?);
    let pod = if newest.is_some() { pod } else { pass.cluster.profile().applied_to(pod) };
    let (mut replicas, mut taken) = (source.replicas, 0);
    let known = baselines.remove(&buffer.uid);
    // A mistake in its size is told now, and not when its time comes.
    spec.map(|it| size::asked(it, replicas, &pod.shape.requests))
        .transpose()
        .map_err(BufferState::Faulty)?;
    if let Some(times) = buffer.schedule() {
        let peak = schedule::peak(pass, (&buffer, source, times), lead(pass, &pod), known)?;
        baselines.insert(buffer.uid.clone(), (peak.at, peak.before));
        if !buffer.spec.as_ref().is_ok_and(|it| it.refills) {
            taken = peak.gained;
            replicas =
                if source.firing.is_some() { replicas } else { replicas.map(|_| peak.before) };
        }
    }
    let Some(spec) = spec else {
        report.wanted = stated.saturating_sub(taken);
        return Ok(pod);
    };
    let requests = &pod.shape.requests;
    let asked = size::asked(spec, replicas, requests).map_err(BufferState::Faulty)?;
    let asked = asked.saturating_sub(taken);
    (report.wanted, report.limited_by) =
        quotas.take(&buffer.key.namespace, &source.quotas, requests, asked);
    Ok(pod)
}

/// The size that another controller has worked out.
fn stated_size(Buffer { status, .. }: &Buffer) -> Result<u32, BufferState> {
    let is_ready = status.condition(Buffer::READY).is_some_and(|it| it.holds);
    status.replicas.filter(|_| is_ready && status.template.is_some()).ok_or_else(|| {
        let why = "no controller has made it ready: set --capacity-buffer-controller-enabled";
        BufferState::Faulty(why.into())
    })
}

/// A pod like `model` that stands for room. It keeps only the claims that all replicas share.
fn stand_in(buffer: &Buffer, model: &Pod) -> Arc<Pod> {
    let template = source(buffer).and_then(|it| it.pod.as_ref().ok());
    let claims = template.iter().flat_map(|it| &it.claims).filter(|claim| !claim.ephemeral);
    let room = room_for(&Headroom::Buffer(buffer.key.clone()), model);
    Arc::new(Pod { created: buffer.created, claims: claims.cloned().collect(), ..room })
}

const BUFFER_KIND: &str = "CapacityBuffer";
const LEARNED_KIND: &str = "LearnedHeadroom";

pub(crate) fn room_for(headroom: &Headroom, model: &Pod) -> Pod {
    let (kind, prefix, name) = match headroom {
        Headroom::Buffer(key) => (BUFFER_KIND, "capacity-buffer", key.name.clone()),
        Headroom::Learned(class) => (LEARNED_KIND, "learned-headroom", class.clone()),
    };
    Pod {
        key: PodKey {
            namespace: model.key.namespace.clone(),
            name: format!("{prefix}-{name}").into(),
        },
        // A shape of its own keeps what is learned of it apart from what is learned of real pods.
        shape: model.shape.constrained(|it| it.scheduler = kind.into()).into(),
        owner: Some(Owner { kind: OwnerKind::Custom(kind.into()), name }.into()),
        eviction: Default::default(),
        ..model.clone()
    }
}

/// What a pod of [`room_for`] stands for.
pub(crate) fn headroom_of(pod: &Pod) -> Option<Headroom> {
    let name = &pod.owner.as_ref()?.name;
    Some(match pod.shape.scheduler == LEARNED_KIND {
        true => Headroom::Learned(name.clone()),
        false => Headroom::Buffer(ObjectKey::new(&pod.key.namespace, name)),
    })
}
