//! Pods that may run on the same nodes are forecast together, as one class.
//!
//! Nodes are needed for their sum: a service that grows while another shrinks needs none, and a
//! hundred small services make one clear pattern. A class outlives its workloads and their rollouts.

use std::{collections::BTreeMap, sync::Arc};

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use windlass_model::{
    Interned, Node, NodeSelector, OrderedMap, Pod, PodShape, Resources, Scheduling, Selector, Sym,
    Timestamp, Toleration, fixtures,
};
use windlass_plan::Headroom;

use crate::{buffers, demand, pass::Pass};

/// What is left of earlier pods' weight after each slot with growth.
const FADING: f64 = 0.995;

pub(super) type Census = BTreeMap<Sym, Tally>;

#[derive(Debug)]
pub(super) struct Tally {
    sample: Interned<PodShape>,
    /// The [`size`] of all its pods.
    pub level: f64,
    all: Typical,
    pub newcomers: Typical,
}

/// Sums of requests, each weighted by its size: it is the large pods that need new nodes.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct Typical {
    pub weight: f64,
    cpu: f64,
    memory: f64,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Class {
    node_selector: Selector,
    node_affinity: Option<NodeSelector>,
    tolerations: Vec<Toleration>,
    devices: Vec<(Sym, i64)>,
    typical: Typical,
}

/// In millicores, with 4 GiB counting as a core.
pub(super) fn size(requests: &Resources) -> f64 {
    (requests.cpu as f64 + requests.memory as f64 * 1000.0 / (4u64 << 30) as f64).max(1.0)
}

/// Every pod gets some of Kubernetes' own, and no new node needs them.
fn own_tolerations(shape: &PodShape) -> impl Iterator<Item = &Toleration> {
    let is_usual = |key: &Sym| key.starts_with("node.kubernetes.io/");
    shape.tolerations.iter().filter(move |it| !it.key.as_ref().is_some_and(is_usual))
}

/// Such as `pool=gpu, 1 nvidia.com/gpu, tolerating dedicated=ml`.
pub(super) fn name(shape: &PodShape) -> Sym {
    let sorted = |mut parts: Vec<String>, between: &str| {
        parts.sort();
        parts.dedup();
        parts.join(between)
    };
    let terms = shape.node_affinity.iter().flat_map(|it| &it.0).map(|term| {
        sorted(term.labels.0.iter().chain(&term.name).map(ToString::to_string).collect(), ", ")
    });
    let taints = own_tolerations(shape).map(|it| match (&it.key, it.value.as_str()) {
        (None, _) => "tolerating everything".into(),
        (Some(key), "") => format!("tolerating {key}"),
        (Some(key), value) => format!("tolerating {key}={value}"),
    });
    let devices = shape.requests.others().iter().map(|(name, count)| format!("{count} {name}"));
    let parts = [
        sorted(shape.node_selector.0.iter().map(ToString::to_string).collect(), ", "),
        sorted(terms.collect(), " or "),
        sorted(devices.collect(), ", "),
        sorted(taints.collect(), ", "),
    ];
    match Vec::from_iter(parts.into_iter().filter(|it| !it.is_empty())).join(", ") {
        name if name.is_empty() => "any node".into(),
        name => name.into(),
    }
}

/// Counts the pods for which a node could be launched. Those made since `since` are newcomers.
pub(super) fn census(pass: &Pass, since: Timestamp) -> Census {
    let mut shapes: OrderedMap<&Interned<PodShape>, (&Pod, u32, u32)> = OrderedMap::default();
    for pod in pass.cluster.pods() {
        if pod.termination.is_none() && pod.scheduling != Scheduling::Gated && !pod.is_node_bound()
        {
            let (_, all, new) = shapes.entry(&pod.shape).or_insert((pod, 0, 0));
            (*all, *new) = (*all + 1, *new + u32::from(pod.created >= since));
        }
    }
    let (mut census, mut names) = (Census::new(), FxHashMap::default());
    for (shape, (pod, all, new)) in shapes {
        if !shape.resource_claims.is_empty()
            || shape.provisioning_request.is_some()
            || demand::disregard(pass, pod).is_some()
        {
            continue;
        }
        let key = (
            &shape.node_selector,
            &shape.node_affinity,
            &shape.tolerations,
            shape.requests.others(),
        );
        // The node that suited the last such pod spares most of them the search.
        let (name, suited) = names.entry(key).or_insert_with(|| (name(shape), None::<&Node>));
        if !suited.is_some_and(|it| it.allocatable.covers(&shape.requests)) {
            let Some((_, node)) = buffers::suitable_groups(pass, pod).next() else { continue };
            *suited = Some(node);
        }
        let tally = census.entry(name.clone()).or_insert_with(|| Tally {
            sample: shape.clone(),
            level: 0.0,
            all: Typical::default(),
            newcomers: Typical::default(),
        });
        tally.all.add(&shape.requests, all);
        tally.newcomers.add(&shape.requests, new);
        tally.level = tally.all.weight;
    }
    census
}

impl Typical {
    fn add(&mut self, requests: &Resources, count: u32) {
        let weight = size(requests) * f64::from(count);
        self.weight += weight;
        self.cpu += requests.cpu as f64 * weight;
        self.memory += requests.memory as f64 * weight;
    }
}

impl Class {
    pub fn of(Tally { sample, all, .. }: &Tally) -> Self {
        // The pods that come later say more than those that are there.
        let share = size(&sample.requests).min(all.weight) / all.weight;
        Self {
            node_selector: sample.node_selector.clone(),
            node_affinity: sample.node_affinity.clone(),
            tolerations: own_tolerations(sample).cloned().collect(),
            devices: sample.requests.others().to_vec(),
            typical: Typical {
                weight: all.weight * share,
                cpu: all.cpu * share,
                memory: all.memory * share,
            },
        }
    }

    /// Pods count as far as the class grew by them, so those that come and go all day say little.
    pub fn blend(&mut self, newcomers: &Typical, growth: f64) {
        if newcomers.weight > 0.0 && growth > 0.0 {
            let Typical { weight, cpu, memory } = &mut self.typical;
            let share = (growth / newcomers.weight).min(1.0);
            *weight = *weight * FADING + newcomers.weight * share;
            *cpu = *cpu * FADING + newcomers.cpu * share;
            *memory = *memory * FADING + newcomers.memory * share;
        }
    }

    /// Its requests are rounded, so that it seldom changes.
    pub fn pod(&self, name: &Sym) -> Arc<Pod> {
        let Typical { weight, cpu, memory } = self.typical;
        let mean = |sum: f64, step: i64| (sum / weight + 0.5) as i64 / step * step;
        let pod = fixtures::pod("", "").shaped(|it| {
            it.node_selector = self.node_selector.clone();
            it.node_affinity = self.node_affinity.clone();
            it.tolerations = self.tolerations.clone();
        });
        let pod = pod.resized(|PodShape { requests, .. }| {
            (requests.cpu, requests.memory) = (mean(cpu, 10), mean(memory, 16 << 20));
            requests.overlay(
                self.devices
                    .iter()
                    .map(|(it, count)| (windlass_model::Resource::Other(it.clone()), *count)),
            );
        });
        Arc::new(buffers::room_for(&Headroom::Learned(name.clone()), &pod))
    }
}
