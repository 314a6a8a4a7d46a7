//! Finds devices for a pod's claims on one node, depth first, as kube-scheduler does.

use std::sync::Arc;

use smallvec::SmallVec;
use windlass_model::{
    ClaimSpec, Device, DeviceRequest, Devices, Node, Pool, Selection, Sym, Taint,
};

use super::{
    ledger::{Grant, Use},
    selector::Selectors,
};
use crate::{DeviceProblem, NodeId};

/// The most devices that one claim can have.
const MOST_DEVICES: usize = 32;
/// The search gives up after trying so many devices. The scheduler does after 10 s.
const MOST_STEPS: u64 = 20_000;
/// Bounds the depth of the search.
const MOST_CHOSEN: usize = 512;

/// A pool that the node can reach.
pub struct Stock<'a> {
    pub pool: &'a Arc<Pool>,
    /// Set if the pool is the node's own.
    pub node: Option<NodeId>,
    pub uses: &'a [Use],
}

/// Which request of which claim, by its index, is not met.
pub struct Miss<'a> {
    pub claim: usize,
    pub request: &'a DeviceRequest,
    pub problem: DeviceProblem,
}

/// A stock's index, and a device's in its pool.
type Place = (usize, usize);

struct Choice<'a> {
    claim: usize,
    request: &'a DeviceRequest,
    count: usize,
    /// The devices to try, in order. With an error, trying it ends the search.
    candidates: Vec<(Place, Option<Sym>)>,
    /// How many devices suit the request, in use or not.
    suitable: usize,
}

struct Chosen<'a> {
    claim: usize,
    request: &'a DeviceRequest,
    place: Place,
    share: Option<Box<[i64]>>,
}

pub struct Allocator<'a> {
    pub objects: &'a Devices,
    pub selectors: &'a Selectors,
    pub node: &'a Node,
    pub stocks: &'a [Stock<'a>],
    pub claims: &'a [&'a ClaimSpec],
    pub steps: u64,
}

struct Search<'a, 's> {
    allocator: &'s mut Allocator<'a>,
    /// For each request of each claim, its alternatives.
    requests: &'s [SmallVec<[Choice<'a>; 1]>],
    chosen: Vec<Chosen<'a>>,
    /// The scheduler does not give back the counters of a device that a taint or a constraint then
    /// rules out, nor those of a shared one that it tried. So it may refuse what would fit.
    leaked: Vec<Place>,
    /// The last request that was reached.
    furthest: usize,
}

impl<'a> Allocator<'a> {
    /// Gives each claim's devices.
    pub fn allocate(&mut self) -> Result<Vec<Vec<Grant>>, Miss<'a>> {
        let mut requests = Vec::new();
        for (claim, spec) in self.claims.iter().enumerate() {
            for choices in &spec.requests {
                let choices = choices.iter().map(|it| self.choice(claim, it));
                let choices: SmallVec<[_; 1]> = choices.collect::<Result<_, _>>()?;
                if choices.iter().all(Choice::is_short) {
                    return Err(choices[0].shortage());
                }
                requests.push(choices);
            }
        }
        let mut search = Search {
            allocator: self,
            requests: &requests,
            chosen: Vec::new(),
            leaked: Vec::new(),
            furthest: 0,
        };
        if !search.serve(0)? {
            return Err(requests[search.furthest][0].miss(DeviceProblem::NoCombination));
        }
        let (chosen, mut grants) = (search.chosen, vec![Vec::new(); self.claims.len()]);
        for Chosen { claim, request, place: (stock, device), share } in chosen {
            let Stock { pool, node, .. } = self.stocks[stock];
            grants[claim].push(Grant {
                pool: pool.clone(),
                node,
                device,
                share,
                is_admin: request.admin_access,
            });
        }
        Ok(grants)
    }

    fn choice(&mut self, claim: usize, request: &'a DeviceRequest) -> Result<Choice<'a>, Miss<'a>> {
        let miss = |problem| Miss { claim, request, problem };
        let class = self.objects.classes.get(&request.class);
        let class = class.ok_or_else(|| miss(DeviceProblem::NoClass(request.class.clone())))?;
        let of_class =
            class.selectors.as_ref().map_err(|it| miss(DeviceProblem::Unreadable(it.clone())))?;
        // The scheduler takes a slice of counters to concern every node.
        if let (None, Some((_, pool))) = (request.count, self.objects.broken_partitioned.first()) {
            return Err(miss(DeviceProblem::PoolUnusable(pool.clone())));
        }
        let (mut candidates, mut suitable) = (Vec::new(), 0);
        for (index, stock @ Stock { pool, .. }) in self.stocks.iter().enumerate() {
            if pool.is_unusable && request.count.is_none() {
                return Err(miss(DeviceProblem::PoolUnusable(pool.name.clone())));
            }
            let is_plain = request.selectors.is_empty() && request.capacity.is_empty();
            let of_class = match &pool.declared_class {
                None if !pool.is_unusable => &of_class[..],
                Some(class) if *class == request.class && is_plain => &[],
                _ => continue,
            };
            let selectors = of_class.iter().chain(&request.selectors);
            let selections: SmallVec<[Selection; 2]> =
                selectors.map(|it| self.selectors.select(it, pool)).collect();
            self.steps += pool.devices.len() as u64;
            for (at, device) in pool.devices.iter().enumerate() {
                let error = match selections.iter().map(|it| &it[at]).find(|it| **it != Ok(true)) {
                    Some(Ok(_)) => continue,
                    Some(Err(error)) if request.count.is_none() => {
                        return Err(miss(DeviceProblem::Selector(error.clone())));
                    }
                    Some(Err(error)) => Some(error.clone()),
                    None if stock.node.is_none() && !device.reach.includes(self.node) => continue,
                    None if share(device, request, &[]).is_none() => continue,
                    None => None,
                };
                let used = stock.uses.get(at);
                let consumed = used.map_or(&[][..], |it| &it.consumed);
                let has_room = error.is_some() || share(device, request, consumed).is_some();
                // `All` passes over a shared device that is spent, and fails on one that is taken.
                let is_free = request.count.is_none()
                    || request.admin_access
                    || used.is_none_or(|it| it.whole == 0);
                suitable += usize::from(error.is_none());
                candidates.extend((has_room && is_free).then_some(((index, at), error)));
            }
        }
        let count = request.count.map_or(candidates.len().max(1), |it| it as usize);
        Ok(Choice { claim, request, count, candidates, suitable })
    }

    fn device(&self, (stock, at): Place) -> (&'a Pool, &'a Device) {
        let pool = self.stocks[stock].pool;
        (pool, &pool.devices[at])
    }

    fn is_tainted(&self, place: Place, request: &DeviceRequest) -> bool {
        let (pool, device) = self.device(place);
        let rules = self.objects.taint_rules.values().filter(|it| it.covers(pool, device));
        let repels = |it: &Taint| it.repels(&request.tolerations);
        device.taints.iter().chain(rules.map(|it| &it.taint)).any(repels)
    }
}

/// What a request takes of each of a device's capacities, if that much is left.
fn share(device: &Device, request: &DeviceRequest, consumed: &[i64]) -> Option<SmallVec<[i64; 4]>> {
    if !request.capacity.iter().all(|(name, _)| device.capacity.iter().any(|it| it.name == *name)) {
        return None;
    }
    let costs = device.capacity.iter().enumerate().map(|(at, capacity)| {
        let requested = request.capacity.iter().find(|it| it.0 == capacity.name).map(|it| it.1);
        let left = capacity.value.saturating_sub(consumed.get(at).copied().unwrap_or(0));
        capacity.cost(requested).filter(|cost| *cost <= left)
    });
    costs.collect()
}

impl<'a> Choice<'a> {
    fn is_short(&self) -> bool {
        self.candidates.iter().filter(|it| it.1.is_none()).count() < self.count
    }

    fn miss(&self, problem: DeviceProblem) -> Miss<'a> {
        Miss { claim: self.claim, request: self.request, problem }
    }

    fn shortage(&self) -> Miss<'a> {
        self.miss(match self.candidates.iter().find_map(|it| it.1.clone()) {
            Some(error) => DeviceProblem::Selector(error),
            None => DeviceProblem::TooFew {
                class: self.request.class.clone(),
                wants: self.count as u32,
                suitable: self.suitable as u32,
                free: self.candidates.len() as u32,
            },
        })
    }
}

impl<'a> Search<'a, '_> {
    /// Whether the requests from this one on can be met.
    fn serve(&mut self, request: usize) -> Result<bool, Miss<'a>> {
        let Some(choices) = self.requests.get(request) else { return Ok(true) };
        self.furthest = self.furthest.max(request);
        for choice in choices {
            let in_claim = self.chosen.iter().filter(|it| it.claim == choice.claim).count();
            if in_claim + choice.count <= MOST_DEVICES
                && self.pick(request, choice, 0, choice.count)?
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Picks `left` more of the candidates from `from` on, and then serves the later requests.
    fn pick(
        &mut self,
        request: usize,
        choice: &Choice<'a>,
        from: usize,
        left: usize,
    ) -> Result<bool, Miss<'a>> {
        if left == 0 {
            return self.serve(request + 1);
        }
        let candidates = &choice.candidates;
        for (at, (place, error)) in candidates.iter().enumerate().skip(from) {
            self.allocator.steps += 1;
            if self.allocator.steps > MOST_STEPS || self.chosen.len() > MOST_CHOSEN {
                return Err(choice.miss(DeviceProblem::SearchTooLong));
            }
            if self.is_taken(choice, *place) {
                continue;
            }
            if let Some(error) = error {
                return Err(choice.miss(DeviceProblem::Selector(error.clone())));
            }
            // Too few are left, and trying them would neither meet an error nor leak a counter.
            let is_plain = |(place, error): &(Place, Option<Sym>)| {
                error.is_none() && self.allocator.device(*place).1.consumes.is_empty()
            };
            if candidates.len() - at < left && candidates[at..].iter().all(is_plain) {
                break;
            }
            if let Some(chosen) = self.take(choice, *place)? {
                self.chosen.push(chosen);
                if self.pick(request, choice, at + 1, left - 1)? {
                    return Ok(true);
                }
                let was_shared = self.chosen.pop().is_some_and(|it| it.share.is_some());
                if was_shared {
                    self.leak(*place);
                }
            } else if choice.request.count.is_none() {
                break;
            }
        }
        Ok(false)
    }

    fn is_taken(&self, choice: &Choice, place: Place) -> bool {
        let mut takers = self.chosen.iter().filter(|it| it.place == place && it.share.is_none());
        match choice.request.admin_access {
            true => takers.any(|it| it.claim == choice.claim),
            false => takers.next().is_some() || self.used(place).is_some_and(|it| it.whole > 0),
        }
    }

    fn used(&self, (stock, at): Place) -> Option<&'a Use> {
        self.allocator.stocks[stock].uses.get(at)
    }

    fn take(&mut self, choice: &Choice<'a>, place: Place) -> Result<Option<Chosen<'a>>, Miss<'a>> {
        let (&Choice { claim, request, .. }, (_, device)) = (choice, self.allocator.device(place));
        let mut consumed = self.used(place).map(|it| it.consumed.clone()).unwrap_or_default();
        for taken in self.chosen.iter().filter(|it| it.place == place).flat_map(|it| &it.share) {
            consumed.resize(taken.len(), 0);
            consumed.iter_mut().zip(taken).for_each(|(sum, it)| *sum = sum.saturating_add(*it));
        }
        let Some(share) = share(device, request, &consumed) else { return Ok(None) };
        if !self.counters_allow(place) {
            return Ok(None);
        }
        let is_tainted = self.allocator.is_tainted(place, request);
        if !is_tainted && self.constraints_allow(choice, place) {
            let share = device.is_shareable.then(|| share.into_boxed_slice());
            return Ok(Some(Chosen { claim, request, place, share }));
        }
        self.leak(place);
        match request.count {
            None if !is_tainted => Err(choice.miss(DeviceProblem::NoCombination)),
            _ => Ok(None),
        }
    }

    fn leak(&mut self, place: Place) {
        if self.draws_counters(place, &self.chosen) {
            self.leaked.push(place);
        }
    }

    /// A shared device draws on the counters once, however many claims have a share of it.
    fn draws_counters(&self, place: Place, earlier: &[Chosen]) -> bool {
        !self.allocator.device(place).1.consumes.is_empty()
            && self.used(place).is_none_or(|it| it.shares == 0)
            && earlier.iter().all(|it| it.place != place || it.share.is_none())
    }

    fn counters_allow(&mut self, place: Place) -> bool {
        if !self.draws_counters(place, &self.chosen) {
            return true;
        }
        let (pool, device) = self.allocator.device(place);
        let uses = self.allocator.stocks[place.0].uses.iter().zip(&pool.devices);
        let allocated = uses.filter(|(used, _)| used.is_allocated()).map(|(_, it)| &**it);
        let chosen = self.chosen.iter().enumerate();
        let chosen = chosen.filter(|(at, it)| self.draws_counters(it.place, &self.chosen[..*at]));
        let chosen = chosen.map(|(_, it)| it.place).chain(self.leaked.iter().copied());
        let chosen = chosen.filter(|it| it.0 == place.0).map(|it| self.allocator.device(it).1);
        let drawn =
            Vec::from_iter(allocated.chain(chosen).chain([device]).flat_map(|it| &it.consumes));
        self.allocator.steps += (drawn.len() * pool.counters.len() / 256) as u64;
        pool.counters.iter().all(|counter| {
            let own = drawn.iter().filter(|it| it.set == counter.set && it.name == counter.name);
            own.map(|it| i128::from(it.value)).sum::<i128>() <= counter.value.into()
        })
    }

    fn constraints_allow(&self, choice: &Choice, place: Place) -> bool {
        let constraints = &self.allocator.claims[choice.claim].constraints;
        constraints.iter().filter(|it| it.covers(choice.request)).all(|constraint| {
            let value = |place| {
                let (pool, device) = self.allocator.device(place);
                device.attribute(&pool.driver, &constraint.attribute)
            };
            let (own, chosen) = (value(place), self.chosen.iter());
            let mut others =
                chosen.filter(|it| it.claim == choice.claim && constraint.covers(it.request));
            own.is_some() && others.all(|it| (value(it.place) != own) == constraint.is_distinct)
        })
    }
}
