//! The pod that a controller makes in place of an evicted one.

use std::sync::Arc;

use windlass_model::{ClaimRef, Pod, PodShape, Scheduling};

/// The pod that its controller would make after an eviction: unbound, not terminating, and asking
/// for what its spec says, whatever a resize left it holding.
///
/// It has no uid, as it does not exist yet. The generic ephemeral volumes of such a pod are new
/// claims of the same class and size as the present ones.
pub fn replacement(pod: &Arc<Pod>) -> Arc<Pod> {
    let shape = match &pod.shape.replacement_requests {
        Some(requests) => PodShape {
            requests: (**requests).clone(),
            replacement_requests: None,
            ..(*pod.shape).clone()
        }
        .into(),
        None => pod.shape.clone(),
    };
    Arc::new(Pod {
        key: pod.key.clone(),
        uid: Box::default(),
        created: pod.created,
        shape,
        labels: pod.labels.clone(),
        claims: pod.claims.clone(),
        owner: pod.owner.clone(),
        eviction: pod.eviction.clone(),
        node: None,
        nominated_node: None,
        scheduling: Scheduling::Unseen,
        termination: None,
        status: pod.status.clone(),
    })
}

/// A pod that gets new claims, like those that `is_fresh` picks of its own, each time it is placed.
/// It can so stand for replicas that each have theirs. Ephemeral claims are always new.
pub fn with_fresh_claims(pod: &Pod, is_fresh: impl Fn(&ClaimRef) -> bool) -> Arc<Pod> {
    let claim = |it: &ClaimRef| ClaimRef { ephemeral: it.ephemeral || is_fresh(it), ..it.clone() };
    let claims = pod.claims.iter().map(claim).collect();
    Arc::new(Pod { uid: Box::default(), claims, ..pod.clone() })
}

pub fn is_replacement(pod: &Pod) -> bool {
    pod.uid.is_empty()
}
