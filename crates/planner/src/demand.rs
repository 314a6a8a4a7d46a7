//! Turns pending pods into demand: a shape and a count.

mod gangs;
mod likeness;

use std::{cmp::Reverse, sync::Arc};

pub(crate) use gangs::{Gangs, WaitingGang};
pub(crate) use likeness::DemandKey;
use likeness::Likeness;
use rustc_hash::FxHashMap;
use windlass_fit::{World, is_replacement, replacement};
use windlass_model::{Interned, OrderedMap, Pod, PodShape};
use windlass_plan::{PodOutcome, PodReport};

use crate::pass::Pass;

/// Finding whom a pod has to be near takes a look at every demand, so only so many get one.
pub(crate) const MOST_FOLLOWERS: usize = 100;
const LONGEST_CHAIN: usize = 3;

/// Room that is wanted for equal pods.
pub(crate) struct Demand {
    pub key: DemandKey,
    /// Stands for all of them in every scheduling check.
    pub sample: Arc<Pod>,
    pub count: u32,
    /// Where it came from: the pending pods, oldest first, and then the replacements that
    /// displaced pods will get and the replicas that are expected. A CapacityBuffer has none.
    pub pods: Vec<Arc<Pod>>,
}

impl Demand {
    /// Whether none of its pods exists yet, so that the scheduler has had no say.
    pub fn is_foreseen(&self) -> bool {
        self.pods.first().is_some_and(|it| is_replacement(it))
    }
}

/// The demand in placing order, highest priority first, then by affinity, then largest first.
/// Pending pods that make no demand are reported instead.
pub(crate) fn gather(
    pass: &Pass,
    world: &World,
    gangs: &Gangs,
    expected: Vec<Arc<Pod>>,
) -> (Vec<Demand>, Vec<PodReport>) {
    let mut reports = Vec::new();
    let settings = &pass.settings.pods;
    let mut pending: Vec<_> = pass
        .cluster
        .unbound_pods()
        .filter(|pod| settings.is_pending(pod) || pass.has_idle_nomination(pod) || gangs.waits(pod))
        .collect();
    pending.sort_unstable_by(|a, b| (a.created, &a.key).cmp(&(b.created, &b.key)));

    let foreseen = pass.displaced.iter().map(|(_, pod)| replacement(pod));
    let foreseen =
        Vec::from_iter(foreseen.filter(|pod| disregard(pass, pod).is_none()).chain(expected));

    let mut likeness = Likeness::new(pass.cluster, world);
    let mut by_shape: OrderedMap<_, OrderedMap<DemandKey, Vec<Arc<Pod>>>> = OrderedMap::default();
    for pod in pending.into_iter().chain(&foreseen) {
        match set_aside(pass, pod)
            .or_else(|| gangs.hold(pass, pod))
            .filter(|_| !is_replacement(pod))
        {
            Some(answer) => reports.push(PodReport { pods: vec![pod.clone()], answer }),
            None => {
                let runs = by_shape.entry(&pod.shape).or_default();
                runs.entry(likeness.key(pod)).or_default().push(pod.clone());
            }
        }
    }
    let places = places_by_affinity(
        world,
        by_shape.iter().map(|(shape, runs)| (*shape, &runs[0][0])).collect(),
    );
    by_shape.sort_by_cached_key(|shape, _| {
        let place = places.get(shape).copied().unwrap_or(u32::MAX);
        (Reverse(shape.priority.unwrap_or(0)), place, Reverse(size(shape)))
    });
    let runs = by_shape.into_values().flat_map(OrderedMap::into_iter);
    let demand = |(key, pods): (DemandKey, Vec<_>)| Demand {
        sample: key.sample(&pods),
        count: pods.len() as u32,
        key,
        pods,
    };
    (runs.map(demand).collect(), reports)
}

/// Orders the shapes that affinity ties together: each comes after those that it has to be near.
fn places_by_affinity<'a>(
    world: &World,
    shapes: Vec<(&'a Interned<PodShape>, &Arc<Pod>)>,
) -> FxHashMap<&'a Interned<PodShape>, u32> {
    let followers =
        shapes.iter().filter(|(shape, _)| !shape.affinity.is_empty()).take(MOST_FOLLOWERS);
    let ties = followers.flat_map(|(follower, pod)| {
        let leaders = shapes
            .iter()
            .filter(move |(shape, other)| shape != follower && world.seeks(pod, other));
        leaders.map(move |(leader, _)| (*leader, *follower))
    });
    let (ties, mut places) = (Vec::from_iter(ties), FxHashMap::default());
    for (leader, follower) in std::iter::repeat_n(&ties, LONGEST_CHAIN).flatten() {
        let after = *places.entry(*leader).or_insert(0) + 1;
        let place = places.entry(*follower).or_insert(0);
        *place = after.max(*place);
    }
    places
}

/// One number for how hard a shape is to pack. A core weighs as much as 4 GiB, as on a
/// general-purpose machine, and any device outweighs both.
pub(crate) fn size(shape: &PodShape) -> (bool, i64) {
    let requests = &shape.requests;
    let memory_as_millicores = requests.memory / ((4 << 30) / 1000);
    let has_devices = !requests.others().is_empty() || !shape.resource_claims.is_empty();
    (has_devices, requests.cpu.saturating_add(memory_as_millicores))
}

fn set_aside(pass: &Pass, pod: &Pod) -> Option<PodOutcome> {
    let delay = pod.eviction.scale_up_delay.unwrap_or_default();
    let delay = delay.max(pass.settings.pods.new_pod_delay);
    let delayed =
        || pass.timers.left_after(pod.created, delay).map(|left| PodOutcome::Delayed { left });
    disregard(pass, pod).or_else(delayed)
}

/// Why no node is ever bought for such a pod.
pub(crate) fn disregard(pass: &Pass, pod: &Pod) -> Option<PodOutcome> {
    let settings = &pass.settings.pods;
    let allowed = &settings.allowed_schedulers;
    if settings.is_expendable(pod) {
        return Some(PodOutcome::Expendable { cutoff: settings.expendable_priority_cutoff });
    }
    if !allowed.is_empty() && !allowed.contains(&pod.shape.scheduler) {
        return Some(PodOutcome::OtherScheduler);
    }
    pod.shape.unevaluated.clone().map(PodOutcome::Unevaluated)
}
