//! kube-scheduler's filters, one to a file.

pub mod admission;
pub mod affinity;
pub mod anti_affinity;
pub mod devices;
mod node_affinity;
pub mod ports;
pub mod resources;
pub mod spread;
mod taints;
pub mod volumes;

use crate::{Refusal, Verdict};

/// What a caller wants to know of a refusal. A reason is built only for one who asks for it.
pub(crate) trait Answer: Sized {
    fn refuse<T>(verdict: Verdict, reason: impl FnOnce() -> Refusal) -> Result<T, Self>;
}

impl Answer for Verdict {
    fn refuse<T>(verdict: Verdict, _: impl FnOnce() -> Refusal) -> Result<T, Self> {
        Err(verdict)
    }
}

impl Answer for Refusal {
    fn refuse<T>(_: Verdict, reason: impl FnOnce() -> Refusal) -> Result<T, Self> {
        Err(reason())
    }
}
