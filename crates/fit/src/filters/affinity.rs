//! InterPodAffinity: the pods that a pod must be near.

use windlass_model::{Labels, Pod, PodAffinityTerm, PodShape, Selector};

use super::Answer;
use crate::{
    Refusal, Verdict,
    counters::{Counters, TallyId, selects},
    slot::Slot,
};

pub struct Affinity {
    terms: Vec<PodAffinityTerm>,
    /// For each term, by its topology key, the pods that match all of the terms.
    tallies: Vec<TallyId>,
}

impl Affinity {
    pub fn new(shape: &PodShape, counters: &mut Counters, slots: &[Slot]) -> Self {
        let terms: Vec<_> = shape.affinity.iter().map(as_newcomer).collect();
        let tally =
            |term: &PodAffinityTerm| counters.tally(terms.clone(), &term.topology_key, None, slots);
        Self { tallies: terms.iter().map(tally).collect(), terms }
    }

    #[inline(always)]
    pub fn check<A: Answer>(&self, pod: &Pod, counters: &Counters, slot: &Slot) -> Result<(), A> {
        let mut alone = None;
        for (term, tally) in self.terms.iter().zip(&self.tallies) {
            let key = &term.topology_key;
            let Some(domain) = slot.label(key) else {
                let reason = || Refusal::Affinity { key: key.clone(), domain: None };
                return A::refuse(Verdict::NotThisShape, reason);
            };
            if counters.domains(*tally).get(domain) == 0 {
                alone = alone.or(Some((key, domain)));
            }
        }
        match alone {
            Some((key, domain)) if !self.is_first_of_its_kind(pod, counters) => {
                let reason =
                    || Refusal::Affinity { key: key.clone(), domain: Some(domain.clone()) };
                A::refuse(Verdict::NotYet, reason)
            }
            _ => Ok(()),
        }
    }

    /// For each term, how many domains hold a pod to be near.
    pub fn anchored_domains(&self, counters: &Counters) -> impl Iterator<Item = usize> {
        self.tallies.iter().map(|tally| counters.domains(*tally).occupied())
    }

    /// Pods that must be near each other have to start somewhere.
    fn is_first_of_its_kind(&self, pod: &Pod, counters: &Counters) -> bool {
        let selects_it = |term| selects(term, &pod.key.namespace, &pod.labels, counters.cluster);
        self.tallies.iter().all(|tally| counters.domains(*tally).occupied() == 0)
            && self.terms.iter().all(selects_it)
    }
}

/// A term as kube-scheduler 1.34 reads it on the pod that it is placing. It also tries the
/// namespace selector on an empty set of labels, so one made only of `NotIn` and `DoesNotExist`
/// takes in every namespace.
pub fn as_newcomer(term: &PodAffinityTerm) -> PodAffinityTerm {
    let mut term = term.clone();
    if term.namespace_selector.as_ref().is_some_and(|it| it.matches(&Labels::default())) {
        term.namespace_selector = Some(Selector::default());
    }
    term
}
