//! Why a pod is pending and why a node stays, with the words that every report uses.

mod buffers;
mod fixes;
mod forecast;
mod groups;
mod lifecycle;
mod nodes;
mod pods;
mod requests;
mod swaps;

pub use buffers::{BufferReport, BufferState, Headroom};
pub use forecast::{ClassForecast, Forecast, Standing, TrackRecord};
pub use lifecycle::{Cause, LifecycleReport, LifecycleWait, RepairBrake};
pub use nodes::{
    Blocker, Cooldown, JobRisk, StartupWait, SurgeObstacle, UnremovableReason, Utilization, Wait,
};
pub use pods::{GroupVerdict, Halt, NoDemand, Obstacle, PodOutcome};
pub use requests::{RequestReport, RequestState};
pub use swaps::{NoSwap, OldNode, Renewal, Swap, SwapEnd, SwapReport, SwapStage, SwapWait};

/// `1 node`, `2 nodes`.
pub fn counted(count: impl TryInto<u64>, noun: &str) -> String {
    match count.try_into().unwrap_or_default() {
        1 => format!("1 {noun}"),
        count => format!("{count} {noun}s"),
    }
}
