//! NodeResourcesFit. A request of zero fits even a node that is overcommitted.

use windlass_model::{Node, Resources};

use super::Answer;
use crate::{Refusal, Verdict};

#[inline]
pub fn check<A: Answer>(wants: &Resources, free: &Resources, node: &Node) -> Result<(), A> {
    if free.covers(wants) {
        return Ok(());
    }
    A::refuse(Verdict::NotThisShape, || {
        // A resource that even the empty node lacks says more than one that is merely used up.
        let (resource, wants) = wants
            .iter()
            .filter(|(resource, wants)| *wants > free.get(resource).max(0))
            .min_by_key(|(resource, wants)| *wants <= node.allocatable.get(resource))
            .expect("some resource falls short");
        let (free, allocatable) = (free.get(&resource), node.allocatable.get(&resource));
        Refusal::Insufficient { resource, wants, free, allocatable }
    })
}
