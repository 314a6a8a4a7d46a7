//! PodTopologySpread.

use smallvec::SmallVec;
use windlass_model::{
    Labels, Operator, Pod, PodAffinityTerm, PodShape, Requirement, Selector, Spread, Sym, names,
};

use super::Answer;
use crate::{
    Refusal, Verdict,
    counters::{Counters, Scope, TallyId},
    slot::Slot,
};

/// A tally for each of a shape's constraints.
pub struct Spreading(Vec<TallyId>);

/// For each of a pod's constraints, whether it counts the pod itself.
pub struct SelfMatches(SmallVec<[bool; 8]>);

impl SelfMatches {
    pub fn of(pod: &Pod) -> Self {
        let selectors = pod.shape.spread.iter().map(|spread| spread.selector.as_ref());
        Self(selectors.map(|it| it.is_some_and(|it| it.matches(&pod.labels))).collect())
    }
}

impl Spreading {
    pub fn new(shape: &PodShape, counters: &mut Counters, slots: &[Slot]) -> Self {
        let tally = |spread: &Spread| {
            let peers = PodAffinityTerm {
                // The scheduler counts no pod for an empty selector, though the pod matches it.
                selector: spread.selector.clone().filter(|selector| !selector.0.is_empty()),
                namespaces: vec![shape.namespace.clone()],
                namespace_selector: None,
                topology_key: spread.topology_key.clone(),
            };
            counters.tally(vec![peers], &spread.topology_key, Some(scope(shape, spread)), slots)
        };
        Self(shape.spread.iter().map(tally).collect())
    }

    #[inline(always)]
    pub fn check<A: Answer>(
        &self,
        shape: &PodShape,
        matches: &SelfMatches,
        counters: &Counters,
        slot: &Slot,
    ) -> Result<(), A> {
        for (at, spread) in shape.spread.iter().enumerate() {
            let key = &spread.topology_key;
            let Some(domain) = slot.label(key) else {
                return A::refuse(Verdict::NotThisShape, || Refusal::SpreadLabelMissing {
                    key: key.clone(),
                });
            };
            check_skew(spread, self.0[at], matches.0[at], counters, domain)?;
        }
        Ok(())
    }

    /// Whether one of these labels, the hostname apart, names a domain with too many peers.
    pub fn rules_out(
        &self,
        shape: &PodShape,
        matches: &SelfMatches,
        counters: &Counters,
        labels: &Labels,
    ) -> bool {
        shape.spread.iter().enumerate().any(|(at, spread)| {
            let domain = labels.get(&spread.topology_key);
            domain.filter(|_| spread.topology_key != names::HOSTNAME).is_some_and(|domain| {
                check_skew::<Verdict>(spread, self.0[at], matches.0[at], counters, domain).is_err()
            })
        })
    }

    /// The eligible domains of all the constraints but those on hostnames.
    pub fn domains(&self, shape: &PodShape, counters: &Counters) -> usize {
        let tallies = shape.spread.iter().zip(&self.0);
        let tallies = tallies.filter(|(spread, _)| spread.topology_key != names::HOSTNAME);
        tallies.map(|(_, tally)| counters.eligible_domains(*tally)).sum()
    }

    /// For each constraint, the count that skew is measured from.
    pub fn floors(&self, shape: &PodShape, counters: &Counters) -> impl Iterator<Item = usize> {
        let tallies = shape.spread.iter().zip(&self.0);
        tallies.map(|(spread, tally)| least(spread, *tally, counters) as usize)
    }
}

#[inline(always)]
fn check_skew<A: Answer>(
    spread: &Spread,
    tally: TallyId,
    matches_itself: bool,
    counters: &Counters,
    domain: &Sym,
) -> Result<(), A> {
    let pods = counters.domains(tally).get(domain) + u32::from(matches_itself);
    let least = least(spread, tally, counters);
    if pods.saturating_sub(least) <= spread.max_skew {
        return Ok(());
    }
    A::refuse(Verdict::NotYet, || Refusal::Skew {
        key: spread.topology_key.clone(),
        domain: domain.clone(),
        pods,
        least,
        max_skew: spread.max_skew,
    })
}

/// The count that skew is measured from.
#[inline]
fn least(spread: &Spread, tally: TallyId, counters: &Counters) -> u32 {
    let (domains, eligible) = (counters.domains(tally), counters.eligible_domains(tally));
    let some_are_empty = domains.occupied() < eligible;
    if some_are_empty || eligible < spread.min_domains as usize { 0 } else { domains.least() }
}

/// A constraint looks only at nodes that have the topology keys of all the pod's constraints.
fn scope(shape: &PodShape, spread: &Spread) -> Scope {
    let has_key = |other: &Spread| Requirement {
        key: other.topology_key.clone(),
        operator: Operator::Exists,
        values: Vec::new(),
    };
    let mut selector = Selector(shape.spread.iter().map(has_key).collect());
    if spread.honor_node_affinity {
        selector.0.extend_from_slice(&shape.node_selector.0);
    }
    Scope {
        key: spread.topology_key.clone(),
        selector,
        affinity: shape.node_affinity.clone().filter(|_| spread.honor_node_affinity),
        tolerations: spread.honor_node_taints.then(|| shape.tolerations.clone()),
    }
}
