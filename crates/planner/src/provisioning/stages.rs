//! The order in which demands get room: each gang and request by itself, and the other pods
//! together.

use std::{cmp::Reverse, ops::Range};

use windlass_model::Sym;

use crate::{
    demand::{Demand, Gangs, WaitingGang},
    requests::Claimant,
};

pub(super) struct Stage {
    pub demands: Range<usize>,
    /// Set if they get nodes together or not at all.
    pub whole: Option<Whole>,
}

pub(super) struct Whole {
    pub name: Sym,
    /// How many of its pods have to get a node.
    pub needs: u32,
    pub topology: Option<(Sym, Option<Sym>)>,
    pub may_buy: bool,
    /// For a request, its place among the plan's, and whether it is provisioned.
    pub request: Option<(usize, bool)>,
}

/// Requests that have room keep it, and new ones come last. A gang comes before the other pods of
/// its priority, and an older gang before a younger.
pub(super) fn arrange(
    mut pods: Vec<Demand>,
    gangs: &Gangs,
    claimants: Vec<Claimant>,
) -> (Vec<Demand>, Vec<Stage>) {
    if gangs.is_empty() && claimants.is_empty() {
        let stage = Stage { demands: 0..pods.len(), whole: None };
        return (pods, vec![stage]);
    }
    let gang = |it: &Demand| {
        gangs.of(&it.sample).filter(|(_, it)| it.needs() > 1 || it.topology.is_some())
    };
    let priority = |it: &Demand| it.sample.shape.priority.unwrap_or(0);
    let mut priorities = rustc_hash::FxHashMap::default();
    for (at, priority) in pods.iter().filter_map(|it| Some((gang(it)?.0, priority(it)))) {
        priorities.entry(at).and_modify(|it: &mut i32| *it = priority.max(*it)).or_insert(priority);
    }
    pods.sort_by_cached_key(|it| match gang(it) {
        Some((at, gang)) => (Reverse(priorities[&at]), Ok((gang.oldest, gang.name.clone(), at))),
        None => (Reverse(priority(it)), Err(())),
    });

    let (mut demands, mut stages) = (Vec::new(), Vec::new());
    let mut add = |own: Vec<Demand>, whole| {
        stages.push(Stage { demands: demands.len()..demands.len() + own.len(), whole });
        demands.extend(own);
    };
    let of_request = |it: &Claimant| Whole {
        name: "the request".into(),
        needs: it.demands.iter().map(|it| it.count).sum(),
        topology: None,
        may_buy: it.may_buy,
        request: Some((it.report, it.is_booked)),
    };
    let of_gang = |(_, it): (usize, &WaitingGang)| Whole {
        name: it.name.clone(),
        needs: it.needs(),
        topology: it.topology.clone(),
        may_buy: true,
        request: None,
    };
    let (first, last): (Vec<_>, Vec<_>) = claimants.into_iter().partition(|it| it.goes_first);
    for claimant in first {
        let whole = of_request(&claimant);
        add(claimant.demands, Some(whole));
    }
    let mut pods = pods.into_iter().peekable();
    while let Some(next) = pods.peek().map(gang) {
        let is_same = |it: &Demand| gang(it).map(|it| it.0) == next.map(|it| it.0);
        add(std::iter::from_fn(|| pods.next_if(is_same)).collect(), next.map(of_gang));
    }
    for claimant in last {
        let whole = of_request(&claimant);
        add(claimant.demands, Some(whole));
    }
    (demands, stages)
}
