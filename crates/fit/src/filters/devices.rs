//! DynamicResources: ResourceClaims, and the extended resources that DRA drivers serve.

mod allocator;
pub mod ledger;
mod selector;

use std::{
    cell::{Cell, OnceCell},
    rc::Rc,
    sync::Arc,
};

use allocator::{Allocator, Stock};
use ledger::{Hold, Ledger, Planned, PoolId};
use rustc_hash::FxHashMap;
use selector::Selectors;
use smallvec::SmallVec;
use windlass_model::{
    ClaimSource, ClaimSpec, ClusterState, DeviceRequest, Node, ObjectKey, Pod, PodClaim, PodShape,
    Pool, Resource, ResourceClaim, Resources, Sym,
};

use super::Answer;
use crate::{DeviceProblem, NodeId, Refusal, Verdict, counters::Step, is_replacement, slot::Slot};

/// The longest that `status.reservedFor` can be.
const MOST_CONSUMERS: i32 = 256;
/// More of a resource than any node's pods ask for.
const PLENTY: i64 = 1 << 50;

pub struct DeviceState<'a> {
    cluster: &'a ClusterState,
    /// Made when first needed.
    ledger: OnceCell<Ledger<'a>>,
    /// The spec of each template that some pod's claim was made from, by namespace and name.
    made_from: OnceCell<FxHashMap<(&'a Sym, &'a Sym), &'a ClaimSpec>>,
    selectors: Selectors,
    pub effort: Cell<u64>,
}

/// Adds what a node can give of extended resources that its allocatable does not show. For those
/// of DRA drivers that is an upper bound, and the allocator has the last word.
#[inline]
pub fn add_unlisted_room(free: &mut Resources, cluster: &ClusterState, node: &Node) {
    let served = &cluster.devices.extended_resources;
    if served.is_empty() && cluster.ignored_resources().is_empty() {
        return;
    }
    let mut add = |name: &Sym, more: i64| {
        free.set(&Resource::Other(name.clone()), free.other(name).saturating_add(more));
    };
    cluster.ignored_resources().iter().for_each(|name| add(name, PLENTY));
    let devices = node.pools.iter().flat_map(|it| &it.devices);
    let is_countless =
        cluster.devices.shared_pools().len() > 0 || devices.clone().any(|it| it.is_shareable);
    let most = if is_countless { PLENTY } else { devices.count() as i64 };
    served
        .keys()
        .filter(|it| most > 0 && node.allocatable.other(it) == 0)
        .for_each(|it| add(it, most));
}

/// Whether a pod has a claim, or asks for an extended resource that a DRA driver may serve.
#[inline(always)]
pub fn wants_devices(cluster: &ClusterState, shape: &PodShape) -> bool {
    let is_served = |(name, _): &(Sym, i64)| cluster.devices.extended_resources.contains_key(name);
    !shape.resource_claims.is_empty() || shape.requests.others().iter().any(is_served)
}

impl<'a> DeviceState<'a> {
    pub fn new(cluster: &'a ClusterState) -> Self {
        let (ledger, made_from, selectors, effort) = Default::default();
        Self { cluster, ledger, made_from, selectors, effort }
    }

    fn ledger(&self) -> &Ledger<'a> {
        self.ledger.get_or_init(|| Ledger::new(self.cluster))
    }

    fn ledger_mut(&mut self) -> &mut Ledger<'a> {
        self.ledger();
        self.ledger.get_mut().expect("it was just made")
    }

    /// How many of the devices of a node's own pool are allocated.
    pub fn allocated(&self, node: NodeId, pool: &Arc<Pool>) -> usize {
        let uses = self.ledger().uses(PoolId::new(Some(node), pool));
        uses.iter().filter(|it| it.is_allocated()).count()
    }

    pub fn count(&mut self, hold: &Hold<'a>, step: Step) {
        self.ledger_mut().count(hold, step);
    }

    /// A pod on the node that it is bound to has its real claims.
    #[inline(always)]
    pub fn count_pod(&mut self, pod: &Pod, slot: &Slot, step: Step) {
        let claims = &self.cluster.devices.claims;
        if !claims.is_empty() && is_at_home(pod, slot) {
            for claim in pod.resource_claims().filter_map(|key| claims.get(&key)) {
                self.ledger_mut().count_consumer(claim, step);
            }
        }
    }

    /// What placing a pod sets aside. Nothing, if its claims cannot be met there.
    pub fn reserve(&self, pod: &Pod, node: NodeId, slot: &Slot) -> Vec<Hold<'a>> {
        match is_at_home(pod, slot) {
            true => Vec::new(),
            false => self.allocate::<Verdict>(pod, node, slot).unwrap_or_default(),
        }
    }

    /// The spec behind an entry of a pod's `spec.resourceClaims`, and the claim if it is shared.
    pub fn find<'p>(
        &'p self,
        namespace: &Sym,
        claim: &'p PodClaim,
    ) -> Result<(&'p ClaimSpec, Option<&'a ResourceClaim>), DeviceProblem> {
        let devices = &self.cluster.devices;
        let (spec, shared): (&ClaimSpec, _) = match &claim.source {
            ClaimSource::Own(spec) => (spec, None),
            ClaimSource::Named(name) => {
                match devices.claims.get(&ObjectKey::new(namespace, name)) {
                    Some(claim) if claim.is_deleting => return Err(DeviceProblem::Deleting),
                    Some(claim) => (&claim.spec, Some(&**claim)),
                    None => return Err(DeviceProblem::Missing(name.clone())),
                }
            }
            ClaimSource::Template => {
                let name = claim.template.clone().unwrap_or_default();
                let template = devices.templates.get(&ObjectKey::new(namespace, &name));
                let made = || self.made_from().get(&(namespace, &name)).copied();
                let spec = template.map(|it| &*it.spec).or_else(made);
                (spec.ok_or_else(|| DeviceProblem::NoTemplate(name.clone()))?, None)
            }
        };
        spec.fault.clone().map_or(Ok((spec, shared)), |it| Err(DeviceProblem::Unreadable(it)))
    }

    /// Cluster Autoscaler's RBAC does not allow reading the templates themselves.
    fn made_from(&self) -> &FxHashMap<(&'a Sym, &'a Sym), &'a ClaimSpec> {
        self.made_from.get_or_init(|| {
            let specs = self.cluster.pods().flat_map(|pod| {
                pod.shape.resource_claims.iter().filter_map(|it| match (&it.template, &it.source) {
                    (Some(name), ClaimSource::Own(spec)) => {
                        Some(((&pod.key.namespace, name), &**spec))
                    }
                    _ => None,
                })
            });
            specs.collect()
        })
    }

    pub fn allocate<A: Answer>(
        &self,
        pod: &Pod,
        node: NodeId,
        slot: &Slot,
    ) -> Result<Vec<Hold<'a>>, A> {
        fn refuse<T, A: Answer>(
            claim: &Sym,
            request: Option<&Sym>,
            problem: DeviceProblem,
        ) -> Result<T, A> {
            A::refuse(Verdict::NotThisShape, || Refusal::Devices {
                claim: claim.clone(),
                request: request.cloned(),
                problem,
            })
        }
        let extended = self.extended_claim(&pod.shape, &slot.node);
        let (mut holds, mut open) = (Vec::<Hold>::new(), SmallVec::<[_; 2]>::new());
        for it in &pod.shape.resource_claims {
            let (spec, shared) = match self.find(&pod.key.namespace, it) {
                Ok(found) => found,
                Err(problem) => return refuse(&it.name, None, problem),
            };
            let is_same = |other: Option<&ResourceClaim>| {
                other.zip(shared).is_some_and(|(a, b)| a.key == b.key)
            };
            if holds.iter().any(|it| is_same(it.claim))
                || open.iter().any(|(_, _, it)| is_same(*it))
            {
                continue;
            }
            match shared.and_then(|claim| self.join(claim, node, slot)) {
                Some(Ok(hold)) => holds.push(hold),
                Some(Err(problem)) => return refuse(&it.name, None, problem),
                None => open.push((&it.name, spec, shared)),
            }
        }
        open.extend(extended.iter().map(|(name, spec)| (name, spec, None)));
        if open.is_empty() {
            return Ok(holds);
        }
        let claims = SmallVec::<[_; 2]>::from_iter(open.iter().map(|it| it.1));
        let mut allocator = Allocator {
            objects: &self.cluster.devices,
            selectors: &self.selectors,
            node: &slot.node,
            stocks: &self.stocks(node, &slot.node),
            claims: &claims,
            steps: 0,
        };
        let outcome = allocator.allocate();
        self.effort.set(self.effort.get() + allocator.steps);
        match outcome {
            Err(miss) => refuse(open[miss.claim].0, Some(&miss.request.name), miss.problem),
            Ok(grants) => {
                let planned =
                    grants.into_iter().map(|grants| Some(Rc::new(Planned { grants, node })));
                holds.extend(
                    open.iter().zip(planned).map(|(it, planned)| Hold { claim: it.2, planned }),
                );
                Ok(holds)
            }
        }
    }

    /// `None` if the claim has no devices yet.
    fn join(
        &self,
        claim: &'a ResourceClaim,
        node: NodeId,
        slot: &Slot,
    ) -> Option<Result<Hold<'a>, DeviceProblem>> {
        let (consumers, planned, is_here) = match self.ledger().consumers(claim) {
            Some(consumers) => {
                let nodes = claim.allocation.as_ref()?.nodes.as_ref();
                (
                    consumers,
                    None,
                    nodes.is_none_or(|it| it.matches(&slot.node.name, &slot.node.labels)),
                )
            }
            None => {
                let (planned, consumers) = self.ledger().planned(claim)?;
                let is_here = planned.grants.iter().all(|grant| {
                    let device = &grant.pool.devices[grant.device];
                    match grant.node.is_some() || device.binds_to_node {
                        true => planned.node == node,
                        false => device.reach.includes(&slot.node),
                    }
                });
                (*consumers, Some(planned.clone()), is_here)
            }
        };
        Some(match is_here {
            _ if consumers >= MOST_CONSUMERS => Err(DeviceProblem::Full),
            true => Ok(Hold { claim: Some(claim), planned }),
            false => Err(DeviceProblem::Elsewhere),
        })
    }

    /// The claim that the scheduler would make for the extended resources that the node lacks.
    fn extended_claim(&self, shape: &PodShape, node: &Node) -> Option<(Sym, ClaimSpec)> {
        let request = |(name, count): &(Sym, i64)| {
            let class = self.cluster.devices.extended_resources.get(name)?;
            (node.allocatable.other(name) == 0).then(|| {
                let count = Some((*count).try_into().unwrap_or(u32::MAX));
                vec![DeviceRequest {
                    name: name.clone(),
                    class: class.clone(),
                    count,
                    ..Default::default()
                }]
            })
        };
        let requests = Vec::from_iter(shape.requests.others().iter().filter_map(request));
        (!requests.is_empty())
            .then(|| (Sym::default(), ClaimSpec { requests, ..Default::default() }))
    }

    /// In the order in which the scheduler tries them.
    fn stocks<'s>(&'s self, id: NodeId, node: &'s Node) -> SmallVec<[Stock<'s>; 2]> {
        let is_in_reach = |pool: &&Arc<Pool>| pool.devices.iter().any(|it| it.reach.includes(node));
        let shared = self.cluster.devices.shared_pools().filter(is_in_reach).map(|it| (it, None));
        let stock =
            |(pool, node)| Stock { pool, node, uses: self.ledger().uses(PoolId::new(node, pool)) };
        let own = node.pools.iter().map(|it| (it, Some(id)));
        let mut stocks: SmallVec<[_; 2]> = own.chain(shared).map(stock).collect();
        stocks.sort_by_key(|Stock { pool, .. }| {
            let pool: &'s Pool = pool;
            (pool.devices.iter().any(|it| it.has_binding_conditions), &pool.driver, &pool.name)
        });
        stocks
    }
}

fn is_at_home(pod: &Pod, slot: &Slot) -> bool {
    pod.node.as_ref() == Some(&slot.node.name) && !is_replacement(pod)
}
