//! Pods, indexed and summed up on arrival, so that a pass need not visit each one.

use std::{collections::hash_map::Entry, hash::Hash, sync::Arc};

use rustc_hash::FxHashMap;

use crate::{Constraints, Interned, ObjectKey, OrderedMap, Pod, PodKey, Resources, Surge, Sym};

#[derive(Clone, Debug, Default)]
pub(super) struct Pods {
    pub all: OrderedMap<PodKey, Arc<Pod>>,
    pub unbound: OrderedMap<PodKey, Arc<Pod>>,
    /// By node name, whether or not that Node has been seen.
    pub hosted: FxHashMap<Sym, Hosted>,
    /// How often the pods' own selectors read each key of other pods' labels.
    pub selected_keys: Counts<Sym>,
    /// The sum of [`Pod::uncounted_failures`], by Job.
    pub uncounted_failures: Counts<ObjectKey>,
    /// How many pods name a pod group or a ProvisioningRequest.
    pub in_batches: i64,
}

/// Holds no zero.
type Counts<K> = FxHashMap<K, i64>;

fn adjust<K: Hash + Eq>(counts: &mut Counts<K>, key: K, by: i64) {
    match counts.entry(key) {
        Entry::Occupied(entry) if *entry.get() == -by => drop(entry.remove()),
        entry => *entry.or_default() += by,
    }
}

/// The pods on one node.
#[derive(Clone, Debug, Default)]
pub struct Hosted {
    pub pods: Vec<Arc<Pod>>,
    pub requested: Resources,
    /// The least of the priorities that are stated.
    pub lowest_priority: Option<i32>,
    pub terminating: usize,
    /// How many are neither DaemonSet pods nor mirror pods.
    pub workloads: usize,
    /// How many are [released](Surge::Released) and still run.
    pub released: usize,
    /// The sum of their [`Pod::volume_count`].
    pub volumes: usize,
    /// The constraints of each pod that has anti-affinity.
    pub repelling: Vec<Interned<Constraints>>,
}

impl Pods {
    pub fn put(&mut self, pod: Arc<Pod>) -> bool {
        if self.all.get(&pod.key) == Some(&pod) {
            return false;
        }
        if let Some(old) = self.all.insert(pod.key.clone(), pod.clone()) {
            self.unindex(&old);
        }
        self.count(&pod, 1);
        match &pod.node {
            Some(node) => self.hosted.entry(node.clone()).or_default().add(pod),
            None => drop(self.unbound.insert(pod.key.clone(), pod)),
        }
        true
    }

    pub fn delete(&mut self, key: &PodKey) -> bool {
        self.all.swap_remove(key).inspect(|old| self.unindex(old)).is_some()
    }

    /// `sign` is 1 for a pod that comes, and -1 for one that goes.
    fn count(&mut self, pod: &Pod, sign: i64) {
        for key in pod.shape.selected_keys() {
            adjust(&mut self.selected_keys, key.clone(), sign);
        }
        if let failures @ 1.. = pod.uncounted_failures()
            && let Some(job) = pod.job()
        {
            adjust(&mut self.uncounted_failures, job, sign * i64::from(failures));
        }
        if pod.shape.pod_group.is_some() || pod.shape.provisioning_request.is_some() {
            self.in_batches += sign;
        }
    }

    fn unindex(&mut self, pod: &Arc<Pod>) {
        self.count(pod, -1);
        let Some(node) = &pod.node else {
            self.unbound.swap_remove(&pod.key);
            return;
        };
        let Some(hosted) = self.hosted.get_mut(node) else { return };
        hosted.remove(pod);
        if hosted.pods.is_empty() {
            self.hosted.remove(node);
        }
    }
}

fn is_released(pod: &Pod) -> bool {
    pod.eviction.surge == Surge::Released && pod.termination.is_none()
}

impl Hosted {
    /// Whether any pod's priority is under `cutoff`.
    pub fn has_priority_under(&self, cutoff: i32) -> bool {
        self.lowest_priority.is_some_and(|lowest| lowest < cutoff)
    }

    fn add(&mut self, pod: Arc<Pod>) {
        self.requested += &pod.shape.requests;
        self.lowest_priority = self.lowest_priority.into_iter().chain(pod.shape.priority).min();
        self.volumes += pod.volume_count();
        self.terminating += usize::from(pod.termination.is_some());
        self.released += usize::from(is_released(&pod));
        self.workloads += usize::from(!pod.is_node_bound());
        if !pod.shape.anti_affinity.is_empty() {
            self.repelling.push(pod.shape.constraints.clone());
        }
        self.pods.push(pod);
    }

    fn remove(&mut self, pod: &Arc<Pod>) {
        self.pods.retain(|other| !Arc::ptr_eq(other, pod));
        self.requested -= &pod.shape.requests;
        self.lowest_priority = self.pods.iter().filter_map(|it| it.shape.priority).min();
        self.volumes -= pod.volume_count();
        self.terminating -= usize::from(pod.termination.is_some());
        self.released -= usize::from(is_released(pod));
        self.workloads -= usize::from(!pod.is_node_bound());
        if let Some(at) = self.repelling.iter().position(|it| *it == pod.shape.constraints) {
            self.repelling.remove(at);
        }
    }
}
