//! Whether kube-scheduler would accept a pod on a node, and if not, why.
//!
//! A [`World`] lays trial placements over the cluster and can undo them. Its answers are those of
//! the PreFilter and Filter steps of kube-scheduler 1.34's default profile.

mod counters;
mod filters;
mod refusal;
mod replacement;
mod slot;
mod world;

pub use filters::admission::{RuleId, admits};
pub use filters::devices::{add_unlisted_room, wants_devices};
pub use refusal::{ClaimProblem, DeviceProblem, Filter, Refusal, Verdict};
pub use replacement::{is_replacement, replacement, with_fresh_claims};
pub use slot::NodeId;
pub use world::{Checkpoint, DeviceClaim, Prospects, World};
