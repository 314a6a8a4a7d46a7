//! The gangs that wait for nodes.

use std::{sync::Arc, time::Duration};

use windlass_model::{
    Gang, Kind, ObjectKey, OrderedMap, Pod, PodGroupRef, Scheduling, Sym, Timestamp,
};
use windlass_plan::PodOutcome;

use crate::pass::Pass;

/// A gang of unknown size is taken to be whole once it has gained no pod for this long.
const GATHERING_TIME: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(crate) struct Gangs(OrderedMap<(Sym, PodGroupRef), WaitingGang>);

pub(crate) struct WaitingGang {
    pub name: Sym,
    min_count: Option<u32>,
    waiting: u32,
    /// Its pods that have a node, or are nominated to one.
    placed: u32,
    pub oldest: Timestamp,
    newest: Timestamp,
    /// The label in which its nodes must agree, with the value if some pod has settled that.
    pub topology: Option<(Sym, Option<Sym>)>,
}

/// The pods of a ProvisioningRequest were meant to start together, also once it is over.
fn key(pod: &Pod) -> Option<(Sym, PodGroupRef)> {
    let of_request = || {
        let (kind, name) = (Kind::ProvisioningRequest, pod.shape.provisioning_request.clone()?);
        Some(PodGroupRef { kind, name, part: Sym::default(), replica: Sym::default() })
    };
    Some((pod.key.namespace.clone(), pod.shape.pod_group.clone().or_else(of_request)?))
}

/// Schedulers mark the members that would fit in their own ways, or not at all.
fn is_waiting(pod: &Pod) -> bool {
    pod.node.is_none()
        && pod.nominated_node.is_none()
        && pod.termination.is_none()
        && pod.scheduling != Scheduling::Gated
}

impl Gangs {
    pub fn find(pass: &Pass) -> Self {
        let (cluster, mut gangs) = (pass.cluster, OrderedMap::default());
        let is_pending =
            |it: &&Arc<Pod>| pass.settings.pods.is_pending(it) || pass.has_idle_nomination(it);
        for pod in
            cluster.unbound_pods().take_while(|_| cluster.has_batch_pods()).filter(is_pending)
        {
            let Some(key) = key(pod) else { continue };
            let of_request = Gang { id: &key.1, min_count: None, topology_key: None };
            let of_request = (pod.shape.pod_group.is_none() && pass.settings.requests.enabled)
                .then_some(of_request);
            let Some(gang) = cluster.gang_of(pod).or(of_request) else { continue };
            let gang = WaitingGang {
                name: match (gang.min_count, key.1.kind) {
                    (Some(_), _) => format!("the gang {}", gang.id),
                    (None, Kind::ProvisioningRequest) => format!("the request {}", gang.id),
                    (None, _) => format!(
                        "the gang {}, whose PodGroup is missing or may not be listed,",
                        gang.id
                    ),
                }
                .into(),
                min_count: gang.min_count,
                waiting: 0,
                placed: 0,
                oldest: pod.created,
                newest: pod.created,
                topology: gang.topology_key.map(|key| (key.clone(), None)),
            };
            gangs.entry(key).or_insert(gang);
        }
        let is_needed = !gangs.is_empty();
        for pod in cluster.pods().take_while(|_| is_needed).filter(|it| it.termination.is_none()) {
            let Some(gang) = key(pod).and_then(|key| gangs.get_mut(&key)) else { continue };
            (gang.oldest, gang.newest) =
                (gang.oldest.min(pod.created), gang.newest.max(pod.created));
            if is_waiting(pod) || (pod.node.is_none() && pass.has_idle_nomination(pod)) {
                gang.waiting += 1;
            } else if let Some(node) = pod.node.as_ref().or(pod.nominated_node.as_ref()) {
                gang.placed += 1;
                if let Some((key, value @ None)) = &mut gang.topology {
                    *value = cluster.nodes.get(node).and_then(|it| it.labels.get(key)).cloned();
                }
            }
        }
        gangs.retain(|key, it| key.1.kind != Kind::ProvisioningRequest || it.placed == 0);
        Self(gangs)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// With a number that tells it from the others.
    pub fn of(&self, pod: &Pod) -> Option<(usize, &WaitingGang)> {
        let (at, _, gang) = self.0.get_full(&key(pod)?)?;
        Some((at, gang))
    }

    pub fn waits(&self, pod: &Pod) -> bool {
        !self.is_empty() && is_waiting(pod) && self.of(pod).is_some()
    }

    /// Why nothing is done for a pending pod yet, for the sake of its gang or request.
    pub fn hold(&self, pass: &Pass, pod: &Pod) -> Option<PodOutcome> {
        if !pass.cluster.has_batch_pods() {
            return None;
        }
        if let Some(name) =
            pod.shape.provisioning_request.as_ref().filter(|_| pass.settings.requests.enabled)
        {
            let request =
                pass.cluster.provisioning_requests.get(&ObjectKey::new(&pod.key.namespace, name));
            if request.is_some_and(|it| !it.is_over()) {
                return Some(PodOutcome::Requested(name.clone()));
            }
        }
        let (_, gang) = self.of(pod)?;
        match gang.min_count {
            Some(_) if gang.waiting >= gang.needs() => None,
            Some(needs) => Some(PodOutcome::GangIncomplete {
                gang: gang.name.clone(),
                pods: gang.waiting,
                needs,
            }),
            // By a clock that is behind, a pod would stay new for long.
            None if pass.timers.now.until(gang.newest) > GATHERING_TIME => None,
            None => pass
                .timers
                .left_after(gang.newest, GATHERING_TIME)
                .map(|left| PodOutcome::Delayed { left }),
        }
    }
}

impl WaitingGang {
    /// How many more of its pods have to get a node together. Once it runs, members that have
    /// finished are not waited for.
    pub fn needs(&self) -> u32 {
        match self.min_count {
            Some(all) if self.placed == 0 => all,
            Some(all) => all.saturating_sub(self.placed).min(self.waiting),
            None => self.waiting,
        }
    }
}
