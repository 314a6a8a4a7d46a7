//! NodeVolumeLimits: how many volumes of each CSI driver a node can attach.

use rustc_hash::{FxHashMap, FxHashSet};
use windlass_model::{AttachLimit, Attachment, ClaimRef, Pod, Pvc, Sym};

use super::{Groups, Needs, Storage, in_tree, is_fresh};
use crate::{Refusal, Verdict, filters::Answer, slot::Slot};

/// A volume that takes one of a driver's slots.
pub struct Attachable<'a> {
    driver: &'a Sym,
    /// `None` for a volume yet to be claimed, which no other pod can share.
    identity: Option<Identity<'a>>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Identity<'a> {
    Handle(Sym),
    Pvc { namespace: &'a Sym, name: &'a Sym },
}

impl<'a> Attachable<'a> {
    fn key(&self) -> Option<(&'a Sym, Identity<'a>)> {
        Some((self.driver, self.identity.clone()?))
    }
}

/// A pod's volumes, each of them once.
pub(super) fn distinct<'a>(storage: &Storage<'a>, pod: &Pod) -> Vec<Attachable<'a>> {
    let mut seen = FxHashSet::default();
    attachable(storage, pod).filter(|it| it.key().is_none_or(|key| seen.insert(key))).collect()
}

fn attachable<'a>(storage: &Storage<'a>, pod: &Pod) -> impl Iterator<Item = Attachable<'a>> {
    let inline = pod.shape.disks.iter().filter_map(in_tree::of_disk).map(|(plugin, handle)| {
        let identity = Some(Identity::Handle(handle));
        Attachable { driver: &plugin.driver, identity }
    });
    pod.claims.iter().filter_map(|reference| of_claim(storage, pod, reference)).chain(inline)
}

fn of_claim<'a>(storage: &Storage<'a>, pod: &Pod, reference: &ClaimRef) -> Option<Attachable<'a>> {
    let claim = storage.claim(pod, reference)?;
    if is_fresh(pod, reference) {
        return of_class(storage, claim, None);
    }
    let Some(volume) = claim.volume.as_ref().and_then(|it| storage.cluster.volumes.get(it)) else {
        let identity = Identity::Pvc { namespace: &claim.namespace, name: &claim.name };
        return of_class(storage, claim, Some(identity));
    };
    let csi = volume.csi.as_ref()?;
    let identity = Some(Identity::Handle(csi.handle.clone()));
    Some(Attachable { driver: &csi.driver, identity })
}

fn of_class<'a>(
    storage: &Storage<'a>,
    claim: &Pvc,
    identity: Option<Identity<'a>>,
) -> Option<Attachable<'a>> {
    let provisioner = &storage.class(claim)?.provisioner;
    let plugin = in_tree::named(provisioner);
    Some(Attachable { driver: plugin.map_or(provisioner, |it| &it.driver), identity })
}

/// The slots in use on a node.
#[derive(Default)]
pub struct Attached<'a> {
    by_pods: FxHashSet<(&'a Sym, Identity<'a>)>,
    /// Still attached, though no pod on the node uses them.
    lingering: FxHashSet<(&'a Sym, Identity<'a>)>,
    used: FxHashMap<&'a Sym, u32>,
}

impl<'a> Attached<'a> {
    fn new(storage: &Storage<'a>, slot: &Slot) -> Self {
        let mut attached = Self::default();
        for volume in slot.pods.iter().flat_map(|pod| attachable(storage, pod)) {
            if volume.key().is_none_or(|key| attached.by_pods.insert(key)) {
                *attached.used.entry(volume.driver).or_default() += 1;
            }
        }
        for key in attachments(storage, slot) {
            if !attached.by_pods.contains(&key) && attached.lingering.insert(key.clone()) {
                *attached.used.entry(key.0).or_default() += 1;
            }
        }
        attached
    }
}

/// The volumes that VolumeAttachments tie to a node. The scheduler leaves out in-tree ones.
fn attachments<'a>(
    storage: &Storage<'a>,
    slot: &Slot,
) -> impl Iterator<Item = (&'a Sym, Identity<'a>)> {
    let cluster = storage.cluster;
    attachments_to(storage, slot).filter_map(|attachment| {
        let csi = cluster.volumes.get(attachment.volume.as_ref()?)?.csi.as_ref()?;
        let key = || (&attachment.driver, Identity::Handle(csi.handle.clone()));
        csi.in_tree_plugin.is_none().then(key)
    })
}

fn attachments_to<'a>(storage: &Storage<'a>, slot: &Slot) -> impl Iterator<Item = &'a Attachment> {
    let all = || Groups::new(storage.cluster.attachments.values(), |it| Some(&it.node));
    storage.attachments_by_node.get_or_init(all).get(&slot.node.name)
}

pub fn check<'a, A: Answer>(
    storage: &Storage<'a>,
    needs: &Needs<'a>,
    slot: &Slot<'a>,
) -> Result<(), A> {
    if needs.attachable.is_empty() {
        return Ok(());
    }
    let is_needed =
        |limit: &&AttachLimit| needs.attachable.iter().any(|it| *it.driver == limit.driver);
    // Most nodes are so far from their limits that no volume need be looked up.
    let at_most = needs.attachable.len() + slot.volumes + attachments_to(storage, slot).count();
    let is_near = |limit: &&AttachLimit| at_most > limit.count as usize;
    for limit in slot.attach_limits(storage.cluster).iter().filter(is_near).filter(is_needed) {
        let attached = slot.attached.get_or_init(|| Box::new(Attached::new(storage, slot)));
        let new = needs.attachable.iter().filter(|volume| {
            *volume.driver == limit.driver
                && volume.key().is_none_or(|key| !attached.by_pods.contains(&key))
        });
        let wants = new.clone().count() as u32;
        let used = attached.used.get(&limit.driver).copied().unwrap_or(0);
        if wants > 0 && used + wants > limit.count {
            // The scheduler counts a lingering volume twice, until a pod on the node uses it.
            let lingers =
                new.filter_map(Attachable::key).any(|it| attached.lingering.contains(&it));
            let verdict = if lingers { Verdict::NotYet } else { Verdict::NotThisPod };
            return A::refuse(verdict, || Refusal::AttachLimit {
                driver: limit.driver.clone(),
                wants,
                used,
                limit: limit.count,
            });
        }
    }
    Ok(())
}
