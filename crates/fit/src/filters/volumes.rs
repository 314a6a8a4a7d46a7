//! What the volume filters share: a pod's claims looked up, and the state of the storage.

pub mod attach_limits;
pub mod binding;
pub mod disks;
mod in_tree;
mod matching;
pub mod reservations;
pub mod single_pod;
pub mod zone;

use std::cell::OnceCell;

use rustc_hash::FxHashMap;
use windlass_model::{
    Attachment, ClaimRef, ClusterState, NodeSelector, ObjectKey, Pod, Pvc, StorageCapacity,
    StorageClass, Sym, Volume, names,
};

use crate::{
    ClaimProblem, NodeId, Refusal, Verdict, counters::Step, replacement::is_replacement, slot::Slot,
};
use attach_limits::Attachable;
use matching::Supply;
use reservations::{Reservation, Reservations};
use single_pod::Users;

/// The indexes are made when first needed.
pub struct Storage<'a> {
    cluster: &'a ClusterState,
    pub reservations: Reservations<'a>,
    supply: OnceCell<Supply<'a>>,
    capacities_by_class: OnceCell<Groups<'a, StorageCapacity>>,
    attachments_by_node: OnceCell<Groups<'a, Attachment>>,
    single_pod_users: OnceCell<Users>,
}

/// A pod's volumes.
#[derive(Default)]
pub struct Needs<'a> {
    bound: Vec<Bound<'a>>,
    /// The smallest first, which is the order in which they pick volumes.
    waiting: Vec<Waiting<'a>>,
    single_pod: Vec<&'a Pvc>,
    attachable: Vec<Attachable<'a>>,
}

struct Bound<'a> {
    volume: &'a Volume,
    ephemeral: bool,
    /// Its node affinity on nodes where a CSI driver serves this in-tree volume, if that differs.
    migrated_affinity: Option<(&'static in_tree::Plugin, NodeSelector)>,
}

/// An unbound claim whose class waits for the first consumer.
#[derive(Clone, Copy)]
struct Waiting<'a> {
    claim: &'a Pvc,
    class: &'a StorageClass,
    /// It stands for a claim yet to be made, of which `claim` gives only the specification.
    fresh: bool,
}

impl<'a> Storage<'a> {
    pub fn new(cluster: &'a ClusterState) -> Self {
        Self {
            cluster,
            reservations: Reservations::default(),
            supply: OnceCell::new(),
            capacities_by_class: OnceCell::new(),
            attachments_by_node: OnceCell::new(),
            single_pod_users: OnceCell::new(),
        }
    }

    /// Fails if a claim keeps the pod off every node.
    pub fn needs(&self, pod: &Pod) -> Result<Needs<'a>, Refusal> {
        let mut needs = Needs::default();
        for reference in &pod.claims {
            self.add_need(&mut needs, pod, reference)
                .map_err(|problem| Refusal::Pvc { claim: reference.name.clone(), problem })?;
        }
        needs.waiting.sort_by_key(|waiting| waiting.claim.bytes);
        needs.attachable = attach_limits::distinct(self, pod);
        Ok(needs)
    }

    fn add_need(
        &self,
        needs: &mut Needs<'a>,
        pod: &Pod,
        reference: &ClaimRef,
    ) -> Result<(), ClaimProblem> {
        let ephemeral = reference.ephemeral;
        let missing = if ephemeral { ClaimProblem::NotCreatedYet } else { ClaimProblem::Missing };
        let claim = self.claim(pod, reference).ok_or(missing)?;
        let class = self.class(claim);
        let waits = class.filter(|class| class.wait_for_first_consumer);
        if is_fresh(pod, reference) {
            // A class that binds at once puts the new volume where we cannot foresee. Its allowed
            // topologies are all that is known, so it is judged like a class that waits.
            let class = class.ok_or(ClaimProblem::Unbound)?;
            needs.waiting.push(Waiting { claim, class, fresh: true });
            return Ok(());
        }
        usable(claim, pod, ephemeral)?;
        if claim.access.read_write_once_pod && !ephemeral {
            needs.single_pod.push(claim);
        }
        match (&claim.volume, waits) {
            (Some(name), _) if claim.bind_completed => {
                let missing = || ClaimProblem::VolumeMissing(name.clone());
                let volume = self.cluster.volumes.get(name).ok_or_else(missing)?;
                let migrated_affinity = in_tree::migrated_affinity(volume);
                needs.bound.push(Bound { volume, ephemeral, migrated_affinity });
            }
            // The scheduler looks for a volume each time that a pod lists the claim.
            (None, Some(class)) => needs.waiting.push(Waiting { claim, class, fresh: false }),
            _ => return Err(ClaimProblem::Unbound),
        }
        Ok(())
    }

    fn claim(&self, pod: &Pod, reference: &ClaimRef) -> Option<&'a Pvc> {
        self.cluster
            .claims
            .get(&ObjectKey::new(&pod.key.namespace, &reference.name))
            .map(|it| &**it)
    }

    pub fn blank_claim(&self, pod: &Pod, reference: &ClaimRef) -> Option<&'a Pvc> {
        self.claim(pod, reference).filter(|claim| {
            claim.volume.is_none()
                && claim.selected_node.is_none()
                && usable(claim, pod, reference.ephemeral).is_ok()
                && self.class(claim).is_some_and(|class| class.wait_for_first_consumer)
                && self.reservations.source(claim).is_none()
                && !matching::has_promised_volume(self, claim)
        })
    }

    fn class(&self, claim: &Pvc) -> Option<&'a StorageClass> {
        self.cluster.storage_classes.get(claim.class.as_ref()?)
    }

    /// What placing a pod sets aside. Nothing, if its waiting claims cannot be met there.
    pub fn reserve(&self, pod: &Pod, node: NodeId, slot: &Slot) -> Vec<Reservation<'a>> {
        let bind = |needs: Needs<'a>| binding::bind::<Verdict>(self, &needs, node, slot).ok();
        self.needs(pod).ok().and_then(bind).unwrap_or_default()
    }

    #[inline]
    pub fn count_pod(&mut self, pod: &Pod, step: Step) {
        if let Some(users) = self.single_pod_users.get_mut() {
            users.count(pod, step);
        }
    }
}

/// The node labels that are read for volumes which do not name them.
pub fn place_keys() -> impl Iterator<Item = &'static str> {
    let general = [names::ZONE, names::REGION, names::BETA_ZONE, names::BETA_REGION];
    general.into_iter().chain(in_tree::zone_keys())
}

fn is_fresh(pod: &Pod, reference: &ClaimRef) -> bool {
    reference.ephemeral && is_replacement(pod)
}

fn usable(claim: &Pvc, pod: &Pod, ephemeral: bool) -> Result<(), ClaimProblem> {
    if claim.lost {
        Err(ClaimProblem::Lost)
    } else if claim.deleting {
        Err(ClaimProblem::Deleting)
    } else if ephemeral && claim.owner_uid.as_ref() != Some(&pod.uid) {
        Err(ClaimProblem::OwnedByAnother)
    } else {
        Ok(())
    }
}

/// Objects of the cluster, grouped by a name that they refer to.
struct Groups<'a, T>(FxHashMap<&'a Sym, Vec<&'a T>>);

impl<'a, T> Groups<'a, T> {
    fn new(items: impl Iterator<Item = &'a T>, name: impl Fn(&'a T) -> Option<&'a Sym>) -> Self {
        let mut groups = FxHashMap::<_, Vec<_>>::default();
        for (name, item) in items.filter_map(|item| Some((name(item)?, item))) {
            groups.entry(name).or_default().push(item);
        }
        Self(groups)
    }

    fn get(&self, name: &Sym) -> impl Iterator<Item = &'a T> + use<'a, '_, T> {
        self.0.get(name).into_iter().flatten().copied()
    }
}
