//! InterPodAffinity: the pods that a pod must keep away from, and those that keep it away.

use windlass_model::{Pod, PodAffinityTerm, PodShape};

use super::{Answer, affinity::as_newcomer};
use crate::{
    Refusal, Verdict,
    counters::{Counters, Repellers, TallyId},
    slot::Slot,
};

pub struct AntiAffinity(Vec<TallyId>);

impl AntiAffinity {
    pub fn new(shape: &PodShape, counters: &mut Counters, slots: &[Slot]) -> Self {
        let tally = |term: &PodAffinityTerm| {
            counters.tally(vec![as_newcomer(term)], &term.topology_key, None, slots)
        };
        Self(shape.anti_affinity.iter().map(tally).collect())
    }

    /// The terms are part of the shape, so the pod's own labels cannot change this answer.
    #[inline(always)]
    pub fn check<A: Answer>(&self, counters: &Counters, slot: &Slot) -> Result<(), A> {
        for tally in &self.0 {
            let key = counters.key(*tally);
            if let Some(domain) = slot.label(key)
                && let pods @ 1.. = counters.domains(*tally).get(domain)
            {
                return A::refuse(Verdict::NotThisShape, || Refusal::AntiAffinity {
                    key: key.clone(),
                    domain: domain.clone(),
                    pods,
                });
            }
        }
        Ok(())
    }
}

/// The anti-affinity of the pods that are already there binds a newcomer too.
#[inline(always)]
pub fn check_others<A: Answer>(
    pod: &Pod,
    repellers: &mut Repellers,
    counters: &Counters,
    slot: &Slot,
) -> Result<(), A> {
    for (term, domains) in repellers.of(pod, counters) {
        if let Some(domain) = slot.label(&term.topology_key)
            && let pods @ 1.. = domains.get(domain)
        {
            return A::refuse(Verdict::NotThisPod, || Refusal::OthersAntiAffinity {
                key: term.topology_key.clone(),
                domain: domain.clone(),
                pods,
            });
        }
    }
    Ok(())
}
