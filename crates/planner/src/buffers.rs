//! CapacityBuffers: which pod each keeps room for, and for how many.

mod reserve;
mod size;

use std::{cmp::Reverse, sync::Arc, time::Duration};

pub(crate) use reserve::{BufferCheck, Reserve, in_order_of_use};
use rustc_hash::FxHashMap;
pub(crate) use size::Quotas;
use windlass_fit::{admits, replacement};
use windlass_model::{
    Buffer, BufferSource, ClusterState, Node, ObjectKey, Owner, OwnerKind, Pod, PodKey, Sym,
};
use windlass_plan::{BufferReport, BufferState, PodOutcome};

use crate::{demand, pass::Pass};

/// No cluster holds more, and a slip of the finger must not stall planning.
const MOST_PODS: u32 = 150_000;
/// For this long after a start, a buffer that was ready and has not been read holds back removals.
const READING_TIME: Duration = Duration::from_secs(30 * 60);

/// The room that one buffer wants.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Want {
    pub buffer: ObjectKey,
    /// Among the plan's buffers.
    pub report: usize,
    /// It exists nowhere, and stays equal from pass to pass.
    pub pod: Arc<Pod>,
    pub count: u32,
}

impl Want {
    /// Whether the node could ever hold some of this room.
    pub fn suits(&self, node: &Node) -> bool {
        admits(node, &self.pod.shape)
            && (node.allocatable.covers(&self.pod.shape.requests) || !node.pools.is_empty())
    }
}

/// Gives every buffer a report, and returns the room to keep, in placing order.
pub(crate) fn gather(pass: &Pass) -> (Vec<Want>, Vec<BufferReport>) {
    let settings = &pass.settings.buffers;
    if !settings.are_followed() {
        return Default::default();
    }
    let mut buffers: Vec<_> = pass.cluster.buffers.values().collect();
    buffers.sort_by_key(|buffer| (buffer.created, &buffer.key));
    let newest = newest_pods(pass.cluster, &buffers);
    let (mut wants, mut reports, mut quotas) = (Vec::new(), Vec::new(), Quotas::default());
    for (buffer, newest) in buffers.into_iter().zip(newest) {
        let mut report = BufferReport {
            buffer: buffer.clone(),
            wanted: 0,
            limited_by: Vec::new(),
            free: 0,
            coming: 0,
            state: BufferState::Free,
        };
        match size_up(pass, &mut report, newest, &mut quotas) {
            Err(state) => report.state = state,
            Ok(_) if !settings.keep_room => report.state = BufferState::Unkept,
            Ok(_) if report.wanted == 0 => {}
            Ok(pod) => match demand::disregard(pass, &pod).or(pass.halt.map(PodOutcome::Halted)) {
                Some(answer) => report.state = BufferState::Short(answer),
                None => wants.push(Want {
                    buffer: buffer.key.clone(),
                    report: reports.len(),
                    pod: stand_in(buffer, &pod),
                    count: report.wanted.min(MOST_PODS),
                }),
            },
        }
        reports.push(report);
    }
    // A buffer that any node suits must not take the room of one that only some do.
    wants.sort_by_key(|Want { pod, .. }| {
        let is_selective =
            !pod.shape.node_selector.0.is_empty() || pod.shape.node_affinity.is_some();
        Reverse((pod.shape.priority.unwrap_or(0), is_selective, demand::size(&pod.shape)))
    });
    (wants, reports)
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
) -> Result<Arc<Pod>, BufferState> {
    let (buffer, as_controller) = (report.buffer.clone(), pass.settings.buffers.controller);
    let faulty = |why: &String| BufferState::Faulty(why.clone());
    if buffer.strategy() != Buffer::ACTIVE {
        return Err(BufferState::Foreign);
    }
    let spec = as_controller.then(|| buffer.spec.as_ref().map_err(faulty)).transpose()?;
    let stated = if as_controller { 0 } else { stated_size(&buffer)? };
    let source = buffer.source.as_ref().ok_or(BufferState::Unread)?.as_ref().map_err(faulty)?;
    let pod = replacement(newest.map_or(source.pod.as_ref(), Ok).map_err(faulty)?);
    let pod = if newest.is_some() { pod } else { pass.cluster.profile().applied_to(pod) };
    let Some(spec) = spec else {
        report.wanted = stated;
        return Ok(pod);
    };
    let requests = &pod.shape.requests;
    let asked = size::asked(spec, source.replicas, requests).map_err(BufferState::Faulty)?;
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
    const KIND: &str = "CapacityBuffer";
    let ObjectKey { namespace, name } = buffer.key.clone();
    let template = source(buffer).and_then(|it| it.pod.as_ref().ok());
    let claims = template.iter().flat_map(|it| &it.claims).filter(|claim| !claim.ephemeral);
    Arc::new(Pod {
        key: PodKey { namespace, name: format!("capacity-buffer-{name}").into() },
        created: buffer.created,
        // A shape of its own keeps what is learned of it apart from what is learned of real pods.
        shape: model.shape.constrained(|it| it.scheduler = KIND.into()).into(),
        claims: claims.cloned().collect(),
        owner: Some(Owner { kind: OwnerKind::Custom(KIND.into()), name }.into()),
        eviction: Default::default(),
        ..model.clone()
    })
}
