//! What happens to each pod when its node goes, or why the node may not.

use std::time::Duration;

use windlass_model::{
    ClaimRef, ClusterState, DoNotDisrupt, Health, ObjectKey, OwnerKind, Pod, Protections,
    SafeToEvict, Surge, Sym, TaintEffect, TolerationOperator, Unevaluated,
};
use windlass_plan::{Blocker, Settings, SurgeObstacle};

use super::pdbs::{self, Pdbs};
use crate::time::Now;

/// What a kubelet gets, after a pod's grace period, before the pod is taken to be dead.
const KILL_ALLOWANCE: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    /// Goes down with the node: a mirror pod, or an expendable one that nothing protects.
    Ignored,
    /// Should long have stopped, by the time of day.
    Overdue,
    /// Goes with the node.
    Daemon,
    /// Is evicted, and needs a new home.
    Moves,
    /// Is expendable and needs no new home, but is evicted: a budget or a Job has a say in it.
    Evicted,
    /// Is terminating, and is waited for.
    Exits,
    /// Needs no new home, and holds the node until it ends by itself.
    Completes,
}

pub struct DrainJudge<'a> {
    pub settings: &'a Settings,
    pub pdbs: &'a Pdbs<'a>,
    /// Where controllers are looked up. Without it, they are taken to be in order.
    pub cluster: Option<&'a ClusterState>,
    pub now: Now,
    /// Of the node's group.
    pub protections: Protections,
    /// The node is not ready.
    pub unready: bool,
}

impl DrainJudge<'_> {
    /// The first rule that applies decides. A Job's pods are also judged together, by
    /// [`JobPods`](super::JobPods).
    pub fn judge(&self, pod: &Pod) -> Result<Fate, Blocker> {
        // Nothing ever takes a node-bound pod off a dead node, so it would hold that for good.
        if let Some(how_long) = do_not_disrupt(pod, self.now)
            && !(self.unready && pod.is_node_bound())
        {
            return Err(Blocker::DoNotDisrupt(how_long));
        }
        let gang = self.cluster.and_then(|it| it.gang_of(pod));
        if let Some(gang) =
            gang.filter(|_| pod.termination.is_none() && !pod.is_node_bound() && !self.unready)
        {
            return Err(Blocker::Gang(gang.id.to_string().into()));
        }
        let expendable = self.settings.pods.is_expendable(pod);
        if pod.eviction.mirror || (expendable && !self.is_guarded(pod)) {
            return Ok(Fate::Ignored);
        }
        if is_overdue(pod, self.now) {
            return Ok(if pod.is_daemon() { Fate::Ignored } else { Fate::Overdue });
        }
        if pod.termination.is_some() && !pod.is_daemon() {
            return Ok(Fate::Exits);
        }
        if !expendable {
            self.check_controller(pod)?;
        }
        if pod.eviction.safe_to_evict == SafeToEvict::OnCompletion
            && (!pod.is_daemon() || pod.job().is_some())
        {
            return Ok(Fate::Completes);
        }
        if pod.is_daemon() {
            return Ok(Fate::Daemon);
        }
        if !expendable {
            if pod.eviction.safe_to_evict != SafeToEvict::Yes {
                self.check_unvouched(pod)?;
            }
            let feature = || pod.eviction.node_feature.clone().map(Unevaluated::NodeFeature);
            if let Some(what) = pod.shape.unevaluated.clone().or_else(feature) {
                return Err(Blocker::Unevaluated(what));
            }
        }
        if tolerates_all(pod, TaintEffect::NoSchedule) && !self.lands_elsewhere(pod) {
            return Err(Blocker::WouldReturn);
        }
        self.check_surge(pod)?;
        self.check_budgets(pod)?;
        self.check_shared_claims(pod)?;
        Ok(if expendable { Fate::Evicted } else { Fate::Moves })
    }

    /// Whether a pod that the deletion taint does not stop may be moved all the same. Its
    /// replacement stays off the node if it minds the soft taint, or if it is made while the old
    /// pod still holds a host port or repels it. If it does come back, the drain is called off.
    fn lands_elsewhere(&self, pod: &Pod) -> bool {
        let is_steered = self.settings.scale_down.max_soft_taints > 0
            && !tolerates_all(pod, TaintEffect::PreferNoSchedule);
        let overlaps = pod.owner.as_ref().is_some_and(|it| {
            matches!(it.kind, OwnerKind::ReplicaSet | OwnerKind::ReplicationController)
        });
        let mut repelled = pod.shape.anti_affinity.iter().flat_map(|it| &it.selector);
        let excludes_itself =
            !pod.shape.host_ports.is_empty() || repelled.any(|it| it.matches(&pod.labels));
        pod.eviction.safe_to_evict == SafeToEvict::Yes
            && (is_steered || (overlaps && excludes_itself))
    }

    /// A claim keeps its devices until its last pod has gone, so its pods must all go at once.
    fn check_shared_claims(&self, pod: &Pod) -> Result<(), Blocker> {
        let Some(cluster) = self.cluster.filter(|_| !self.unready) else { return Ok(()) };
        let is_named = |(entry, _): &&(Sym, Sym)| {
            pod.shape.resource_claims.iter().any(|it| it.name == *entry && it.template.is_none())
        };
        for (_, name) in pod.status.resource_claims.iter().filter(is_named) {
            let claim = cluster.devices.claims.get(&ObjectKey::new(&pod.key.namespace, name));
            let pinned =
                claim.filter(|it| it.allocation.as_ref().is_some_and(|it| it.nodes.is_some()));
            let Some(pods) = pinned.map(|it| it.consumers) else { continue };
            if pod.eviction.surge == Surge::Wanted
                || (pods > 1 && self.pdbs.covering(pod).any(|it| it.disruptions_allowed < pods))
            {
                return Err(Blocker::SharedClaim(name.clone()));
            }
        }
        Ok(())
    }

    /// Whether an expendable pod is more than its priority says.
    fn is_guarded(&self, pod: &Pod) -> bool {
        pod.job().is_some() || (!pod.is_daemon() && self.pdbs.covering(pod).next().is_some())
    }

    fn check_controller(&self, pod: &Pod) -> Result<(), Blocker> {
        let rules = &self.settings.drain_rules;
        let (Some(cluster), Some(owner)) = (self.cluster, &pod.owner) else { return Ok(()) };
        if !rules.skip_custom_controller_pods {
            return Ok(());
        }
        let missing = || Blocker::OwnerMissing((**owner).clone());
        match owner.kind {
            OwnerKind::Custom(_) => Ok(()),
            OwnerKind::DaemonSet => {
                let key = ObjectKey::new(&pod.key.namespace, &owner.name);
                cluster.daemon_sets.get(&key).map(drop).ok_or_else(missing)
            }
            OwnerKind::Job | OwnerKind::StatefulSet => {
                cluster.controller_of(pod).map(drop).ok_or_else(missing)
            }
            OwnerKind::ReplicaSet | OwnerKind::ReplicationController => {
                let replicas = cluster.controller_of(pod).ok_or_else(missing)?.replicas;
                let least = rules.min_replica_count;
                if replicas < least {
                    Err(Blocker::TooFewReplicas { replicas, least })
                } else {
                    Ok(())
                }
            }
        }
    }

    /// The rules that `safe-to-evict: "true"` waives.
    fn check_unvouched(&self, pod: &Pod) -> Result<(), Blocker> {
        let rules = &self.settings.drain_rules;
        match pod.owner.as_ref().map(|owner| &owner.kind) {
            None => return Err(Blocker::NoController),
            Some(OwnerKind::Custom(kind)) if rules.skip_custom_controller_pods => {
                return Err(Blocker::CustomController(kind.clone()));
            }
            Some(_) => {}
        }
        let young = rules.system_pod_timeout.is_none_or(|limit| self.now.age(pod.created) < limit);
        if (self.protections.system_pods || (rules.skip_system_pods && young))
            && pod.key.namespace == "kube-system"
            && self.pdbs.covering(pod).next().is_none()
        {
            return Err(Blocker::SystemPod);
        }
        if pod.eviction.safe_to_evict == SafeToEvict::No {
            return Err(Blocker::NotSafeToEvict);
        }
        let keeps_storage = rules.skip_local_storage || self.protections.local_storage;
        match &pod.eviction.local_volume {
            Some(volume) if keeps_storage => Err(Blocker::LocalStorage(volume.clone())),
            _ => Ok(()),
        }
    }

    /// What the cluster's objects already tell. The drain asks the API server for the rest.
    fn check_surge(&self, pod: &Pod) -> Result<(), Blocker> {
        if pod.eviction.surge != Surge::Wanted || self.unready {
            return Ok(());
        }
        let is_exclusive = |it: &&ClaimRef| {
            let pvc = self
                .cluster
                .and_then(|all| all.claims.get(&ObjectKey::new(&pod.key.namespace, &it.name)));
            !it.ephemeral
                && pvc.is_some_and(|it| !it.access.read_write_many && !it.access.read_only_many)
        };
        let obstacle = match pod.owner.as_ref().map(|it| &it.kind) {
            Some(OwnerKind::ReplicaSet) => pod
                .claims
                .iter()
                .find(is_exclusive)
                .map(|it| SurgeObstacle::Volume(it.name.clone())),
            _ => Some(SurgeObstacle::NoDeployment),
        };
        obstacle.map_or(Ok(()), |it| Err(Blocker::CannotSurge(it)))
    }

    /// Foresees the answer of the eviction API.
    fn check_budgets(&self, pod: &Pod) -> Result<(), Blocker> {
        if pod.status.health == Health::Pending {
            return Ok(());
        }
        let mut covering = self.pdbs.covering(pod);
        match (covering.next(), covering.next()) {
            (Some(_), Some(_)) => Err(Blocker::SeveralBudgets),
            // Its replacement gives the PDB a disruption to spare.
            _ if pod.eviction.surge != Surge::No && !self.unready => Ok(()),
            (Some(pdb), None) if pdb.disruptions_allowed == 0 && pdb.charges_for(pod) => {
                Err(Blocker::Pdb(pdbs::key(pdb)))
            }
            _ => Ok(()),
        }
    }
}

/// The annotation, while it holds. As in Karpenter, it does for any pod that is not terminating.
pub(super) fn do_not_disrupt(pod: &Pod, now: Now) -> Option<DoNotDisrupt> {
    let is_over = |time| pod.status.started.is_some_and(|at| now.age(at) >= time);
    match pod.eviction.do_not_disrupt.filter(|_| pod.termination.is_none()) {
        Some(DoNotDisrupt::For(time)) if is_over(time) => None,
        annotation => annotation,
    }
}

fn tolerates_all(pod: &Pod, effect: TaintEffect) -> bool {
    pod.shape.tolerations.iter().any(|it| {
        it.key.is_none()
            && it.operator == TolerationOperator::Exists
            && it.effect.is_none_or(|it| it == effect)
    })
}

/// Terminating for so long that it is not coming back, nor going away.
pub(super) fn is_overdue(pod: &Pod, now: Now) -> bool {
    let allowance = pod.eviction.grace.saturating_add(KILL_ALLOWANCE);
    pod.termination.is_some_and(|termination| now.age(termination.due) > allowance)
}
