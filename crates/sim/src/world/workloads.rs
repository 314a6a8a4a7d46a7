//! The controllers that keep pods in being.

use std::{sync::Arc, time::Duration};

use windlass_engine::Replicas;
use windlass_model::{
    ClaimRef, Controller, DaemonSet, EvictionPolicy, Object, ObjectKey, OrderedMap, OrderedSet,
    Owner, OwnerKind, Pod, PodKey, Resources, Surge, Sym,
};

use super::{World, pods::Cause};
use crate::{Fact, Workload};

pub(super) type WorkloadKey = (OwnerKind, ObjectKey);

#[derive(Default)]
pub(super) struct Workloads {
    specs: OrderedMap<WorkloadKey, Arc<Workload>>,
    /// Pods by their owner, whether or not that is a workload.
    members: OrderedMap<WorkloadKey, OrderedSet<PodKey>>,
    changed: OrderedSet<WorkloadKey>,
    kinds: OrderedSet<OwnerKind>,
    /// Every DaemonSet is still to be held against the nodes.
    have_nodes_changed: bool,
}

pub(super) fn owner_key(pod: &Pod) -> Option<WorkloadKey> {
    let owner = pod.owner.as_ref()?;
    Some((owner.kind.clone(), ObjectKey::new(&pod.key.namespace, &owner.name)))
}

impl Workloads {
    pub fn of(&self, pod: &Pod) -> Option<&Arc<Workload>> {
        self.specs.get(&owner_key(pod)?)
    }

    pub fn job(&self, key: &ObjectKey) -> Option<&Arc<Workload>> {
        self.specs.get(&(OwnerKind::Job, key.clone()))
    }

    pub fn named(&self, key: &ObjectKey) -> Option<&Arc<Workload>> {
        let found =
            self.kinds.iter().filter_map(|kind| self.specs.get_full(&(kind.clone(), key.clone())));
        found.min_by_key(|(index, ..)| *index).map(|(.., workload)| workload)
    }

    pub fn daemon_sets(&self) -> impl Iterator<Item = &Arc<Workload>> {
        self.specs.values().filter(|workload| workload.kind == OwnerKind::DaemonSet)
    }

    pub fn join(&mut self, pod: &Pod) {
        if let Some(key) = owner_key(pod) {
            self.members.entry(key).or_default().insert(pod.key.clone());
        }
    }

    pub fn leave(&mut self, pod: &Pod) {
        if let Some(members) = owner_key(pod).and_then(|key| self.members.get_mut(&key)) {
            members.swap_remove(&pod.key);
        }
        self.touch(pod);
    }

    pub fn touch(&mut self, pod: &Pod) {
        self.changed.extend(owner_key(pod));
    }

    pub fn requests_changed(&mut self) {
        let queued = self.specs.iter().filter(|it| it.1.pod.shape.provisioning_request.is_some());
        self.changed.extend(queued.map(|it| it.0.clone()));
    }

    pub fn nodes_changed(&mut self) {
        if !std::mem::replace(&mut self.have_nodes_changed, true) {
            let sets = self.specs.keys().filter(|(kind, _)| *kind == OwnerKind::DaemonSet);
            self.changed.extend(sets.cloned());
        }
    }
}

impl World {
    pub(super) fn apply_workload(&mut self, mut workload: Workload) {
        let owner = Owner { kind: workload.kind.clone(), name: workload.name.clone() };
        Arc::make_mut(&mut workload.pod).owner = Some(owner.into());
        let key = (workload.kind.clone(), workload.key());
        let ObjectKey { namespace, name } = workload.key();
        if workload.kind == OwnerKind::DaemonSet {
            self.record(Fact::Overhead(workload.key(), workload.pod.shape.requests.clone()));
            self.record(Fact::Controller(OwnerKind::DaemonSet, workload.key(), Some(0)));
            self.put(Object::DaemonSet(DaemonSet { namespace, name, pod: workload.pod.clone() }));
        } else if workload.kind == OwnerKind::Job {
            self.apply_job(&workload);
        } else {
            let (kind, replicas) = (workload.kind.clone(), workload.replicas);
            self.put_controller(Controller {
                kind,
                namespace,
                name,
                replicas,
                wanted_at_once: 0,
                job: None,
            });
        }

        let (new, workload) = (workload.pod.clone(), Arc::new(workload));
        self.workloads.kinds.insert(key.0.clone());
        let old = self.workloads.specs.insert(key.clone(), workload).map(|old| old.pod.clone());
        if old.is_some_and(|old| {
            old.shape != new.shape || old.labels != new.labels || old.eviction != new.eviction
        }) {
            for pod in self.members(&key) {
                self.pods[&pod.key].outdated = true;
            }
        }
        self.workloads.changed.insert(key);
        self.stir();
    }

    pub(super) fn put_controller(&mut self, it: Controller) {
        let key = ObjectKey::new(&it.namespace, &it.name);
        self.record(Fact::Controller(it.kind.clone(), key.clone(), Some(it.replicas)));
        for pod in self.dependents(&(it.kind.clone(), key)) {
            self.touch_budgets(&pod.key);
        }
        self.put(Object::Controller(it));
    }

    pub(super) fn delete_workload(&mut self, key: &WorkloadKey) {
        for pod in self.dependents(key) {
            self.pods[&pod.key].unwanted = true;
            self.stop_pod(&pod.key, None, Cause::Controller);
        }
        self.workloads.specs.swap_remove(key);
        if key.0 == OwnerKind::Job {
            self.jobs.swap_remove(&key.1);
        }
        self.record(Fact::Controller(key.0.clone(), key.1.clone(), None));
        if key.0 == OwnerKind::DaemonSet {
            self.record(Fact::Overhead(key.1.clone(), Resources::default()));
        }
    }

    /// Its pods, released ones included: the garbage collector deletes those with their Deployment.
    fn dependents(&self, key: &WorkloadKey) -> Vec<Arc<Pod>> {
        let keys = self.workloads.members.get(key).into_iter().flatten();
        keys.filter_map(|key| self.cluster.pod(key)).cloned().collect()
    }

    pub(super) fn members(&self, key: &WorkloadKey) -> Vec<Arc<Pod>> {
        let mut pods = self.dependents(key);
        pods.retain(|it| it.eviction.surge != Surge::Released);
        pods
    }

    pub fn replicas(&self, key: &ObjectKey) -> Option<Replicas> {
        let key = (OwnerKind::ReplicaSet, key.clone());
        let is_ready = |it: &&Arc<Pod>| self.pods[&it.key].ready && it.termination.is_none();
        let ready = self.members(&key).iter().filter(is_ready).count() as u32;
        Some(Replicas {
            wanted: self.cluster.controllers.get(&key)?.replicas,
            ready,
            min_ready: Duration::ZERO,
        })
    }

    /// Tells whether there is such a pod.
    pub fn set_released(&mut self, pod: &Pod, released: bool) -> bool {
        let surge = if released { Surge::Released } else { Surge::Wanted };
        let exists = self.cluster.pod(&pod.key).is_some_and(|it| it.uid == pod.uid);
        if exists {
            self.edit_pod(&pod.key, |it| {
                it.eviction = EvictionPolicy { surge, ..(*it.eviction).clone() }.into()
            });
        }
        exists
    }

    pub(super) fn reconcile_workloads(&mut self) {
        self.workloads.have_nodes_changed = false;
        for key in std::mem::take(&mut self.workloads.changed) {
            let Some(workload) =
                self.workloads.specs.get(&key).filter(|it| self.is_admitted(it)).cloned()
            else {
                continue;
            };
            let pods = self.members(&key);
            match workload.kind {
                OwnerKind::DaemonSet => self.cover_nodes(&workload, &pods),
                OwnerKind::StatefulSet => self.fill_ordinals(&workload, &pods),
                OwnerKind::Job => self.reconcile_job(&workload, &pods),
                _ => self.keep_count(&workload, &pods, workload.replicas),
            }
            if pods.iter().any(|pod| self.pods.get(&pod.key).is_some_and(|it| it.outdated)) {
                self.roll(&key);
            }
        }
    }

    /// A pod that is stopping is replaced at once. Of too many, the least useful go first.
    pub(super) fn keep_count(&mut self, workload: &Workload, pods: &[Arc<Pod>], wanted: u32) {
        let mut active: Vec<_> = pods.iter().filter(|pod| pod.termination.is_none()).collect();
        for _ in active.len()..wanted as usize {
            let name = format!("{}-{:05x}", workload.name, self.next_serial());
            self.create_pod(workload, name, None);
        }
        if active.len() > wanted as usize {
            active.sort_by_key(|pod| (!self.pods[&pod.key].ready, pod.node.is_none(), pod.created));
            for pod in &active[wanted as usize..] {
                self.stop_pod(&pod.key, None, Cause::Controller);
            }
        }
    }

    /// A StatefulSet's pod comes back under its own name, and so only once it has gone.
    fn fill_ordinals(&mut self, workload: &Workload, pods: &[Arc<Pod>]) {
        let name = |ordinal| format!("{}-{ordinal}", workload.name);
        let mut missing: OrderedSet<String> = (0..workload.replicas).map(name).collect();
        for pod in pods {
            if !missing.swap_remove(&*pod.key.name) && pod.termination.is_none() {
                self.stop_pod(&pod.key, None, Cause::Controller);
            }
        }
        for name in missing {
            self.create_pod(workload, name, None);
        }
    }

    fn cover_nodes(&mut self, workload: &Workload, pods: &[Arc<Pod>]) {
        let mut covered = OrderedSet::default();
        for pod in pods {
            let home = pod.node.as_ref().or(self.pods[&pod.key].pinned.as_ref()).cloned();
            match home.filter(|node| self.cluster.nodes.contains_key(node)) {
                Some(node) => drop(covered.insert(node)),
                None => self.remove_pod(&pod.key),
            }
        }
        let nodes = self.cluster.nodes.values().filter(|node| !covered.contains(&node.name));
        let bare = nodes.filter(|node| windlass_fit::admits(node, &workload.pod.shape));
        for node in bare.map(|node| node.name.clone()).collect::<Vec<_>>() {
            let name = format!("{}-{:05x}", workload.name, self.next_serial());
            self.create_pod(workload, name, Some(node));
        }
    }

    /// Replaces outdated pods: those that do no work at once, the others one at a time.
    fn roll(&mut self, key: &WorkloadKey) {
        let pods = self.members(key);
        let serving = |pod: &Arc<Pod>| self.pods[&pod.key].ready && pod.termination.is_none();
        let mut outdated = pods.iter().filter(|pod| self.pods[&pod.key].outdated);
        let next = match pods.iter().all(serving) {
            true => outdated.next(),
            false => outdated.find(|pod| !serving(pod) && pod.termination.is_none()),
        };
        if let Some(pod) = next {
            self.stop_pod(&pod.key, None, Cause::Controller);
        }
    }

    fn create_pod(&mut self, workload: &Workload, name: String, pinned: Option<Sym>) {
        let key = PodKey { namespace: workload.pod.key.namespace.clone(), name: name.into() };
        if self.pods.contains_key(&key) {
            return;
        }
        let mut pod = self.fresh_pod(&workload.pod, key);
        let mut claims: Vec<_> = pod.claims.iter().filter(|it| !it.ephemeral).cloned().collect();
        for template in &workload.claim_templates {
            let name = Sym::from(match template.ephemeral {
                true => format!("{}-{}", pod.key.name, template.claim.name),
                false => format!("{}-{}", template.claim.name, pod.key.name),
            });
            self.add_claim(&template.claim, name.clone(), &pod, template.ephemeral);
            claims.push(ClaimRef { name, ephemeral: template.ephemeral });
        }
        pod.claims = claims.into();
        self.add_pod(pod, pinned);
    }
}
