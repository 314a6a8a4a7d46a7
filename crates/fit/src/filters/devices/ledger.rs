//! Which devices are in use, by real claims and by those of placed pods.

use std::{rc::Rc, sync::Arc};

use rustc_hash::FxHashMap;
use windlass_model::{ClusterState, ObjectKey, Pool, ResourceClaim, Sym};

use crate::{NodeId, counters::Step};

/// The planned nodes of a group share one `Pool`, and each has its own devices of it.
#[derive(PartialEq, Eq, Hash)]
pub struct PoolId(Option<NodeId>, Sym, Sym);

impl PoolId {
    pub fn new(node: Option<NodeId>, pool: &Pool) -> Self {
        Self(node, pool.driver.clone(), pool.name.clone())
    }
}

/// A device, or a share of one, that a claim has.
#[derive(Clone)]
pub struct Grant {
    pub pool: Arc<Pool>,
    /// The node whose own the pool is.
    pub node: Option<NodeId>,
    pub device: usize,
    /// What it takes of each of the device's capacities, if the device is shared.
    pub share: Option<Box<[i64]>>,
    pub is_admin: bool,
}

/// What a placed pod holds of one claim.
#[derive(Clone)]
pub struct Hold<'a> {
    /// `None` for a claim that is the pod's own.
    pub claim: Option<&'a ResourceClaim>,
    /// `None` if it uses what the real claim has.
    pub planned: Option<Rc<Planned>>,
}

/// The devices that a claim gets on trial, and the node that it got them for.
pub struct Planned {
    pub grants: Vec<Grant>,
    pub node: NodeId,
}

#[derive(Clone, Default)]
pub struct Use {
    /// How many claims have the whole device, and how many a share.
    pub whole: i32,
    pub shares: i32,
    pub consumed: Vec<i64>,
}

#[derive(Default)]
struct ClaimUse {
    /// How many of its real consumers have left, less the placed pods that have joined them.
    left: i32,
    planned: Option<(Rc<Planned>, i32)>,
}

pub struct Ledger<'a> {
    cluster: &'a ClusterState,
    uses: FxHashMap<PoolId, Vec<Use>>,
    claims: FxHashMap<&'a ObjectKey, ClaimUse>,
}

fn sign(step: Step) -> i32 {
    step.apply(1) as i32 - 1
}

impl<'a> Ledger<'a> {
    pub fn new(cluster: &'a ClusterState) -> Self {
        let mut ledger = Self { cluster, uses: FxHashMap::default(), claims: FxHashMap::default() };
        cluster.devices.claims.values().for_each(|claim| ledger.count_real(claim, 1));
        ledger
    }

    /// One for each device, or none if the pool has never been used.
    pub fn uses(&self, pool: PoolId) -> &[Use] {
        self.uses.get(&pool).map_or(&[], Vec::as_slice)
    }

    /// How many pods use the claim's real allocation. `None` if it has none, or the last has left.
    pub fn consumers(&self, claim: &ResourceClaim) -> Option<i32> {
        let left = self.claims.get(&claim.key).map_or(0, |it| it.left);
        let consumers = claim.consumers as i32 - left;
        (claim.allocation.is_some() && (left <= 0 || consumers > 0)).then_some(consumers)
    }

    /// What a shared claim has got on trial, and how many pods use that.
    pub fn planned(&self, claim: &ResourceClaim) -> Option<&(Rc<Planned>, i32)> {
        self.claims.get(&claim.key)?.planned.as_ref()
    }

    /// A pod joins or leaves those that use a real allocation.
    pub fn count_consumer(&mut self, claim: &'a ResourceClaim, step: Step) {
        let was_allocated = self.consumers(claim).is_some();
        self.claims.entry(&claim.key).or_default().left -= sign(step);
        if self.consumers(claim).is_some() != was_allocated {
            self.count_real(claim, sign(step));
        }
    }

    pub fn count(&mut self, hold: &Hold<'a>, step: Step) {
        let Some(planned) = &hold.planned else {
            return hold.claim.into_iter().for_each(|it| self.count_consumer(it, step));
        };
        if let Some(claim) = hold.claim {
            let shared = &mut self.claims.entry(&claim.key).or_default().planned;
            let before = shared.as_ref().map_or(0, |it| it.1);
            let after = before + sign(step);
            *shared = (after > 0).then(|| (planned.clone(), after));
            if before.min(after) > 0 {
                return;
            }
        }
        for it in planned.grants.iter().filter(|it| !it.is_admin) {
            self.count_device(it.node, &it.pool, it.device, it.share.as_deref(), sign(step));
        }
    }

    fn count_real(&mut self, claim: &ResourceClaim, sign: i32) {
        let cluster = self.cluster;
        for it in claim.allocation.iter().flat_map(|it| &it.devices) {
            let Some(pool) = cluster.devices.pool(&it.driver, &it.pool) else { continue };
            let Some(at) = pool.devices.iter().position(|own| own.name == it.device) else {
                continue;
            };
            let share = it.share.as_ref().map(|share| {
                let amount = |name| share.iter().find(|it| it.0 == name).map_or(0, |it| it.1);
                Vec::from_iter(pool.devices[at].capacity.iter().map(|it| amount(it.name.clone())))
            });
            let node = pool.node.as_ref().and_then(|name| cluster.nodes.get_index_of(name));
            self.count_device(node.map(NodeId::new), pool, at, share.as_deref(), sign);
        }
    }

    fn count_device(
        &mut self,
        node: Option<NodeId>,
        pool: &Arc<Pool>,
        at: usize,
        share: Option<&[i64]>,
        sign: i32,
    ) {
        let uses = self.uses.entry(PoolId::new(node, pool)).or_default();
        uses.resize(pool.devices.len(), Use::default());
        let it = &mut uses[at];
        let Some(share) = share else { return it.whole += sign };
        it.shares += sign;
        it.consumed.resize(share.len(), 0);
        for (consumed, amount) in it.consumed.iter_mut().zip(share) {
            *consumed = consumed.saturating_add(amount * i64::from(sign));
        }
    }
}

impl Use {
    pub fn is_allocated(&self) -> bool {
        self.whole + self.shares > 0
    }
}
