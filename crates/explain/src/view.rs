//! The JSON documents, from which text and the dashboard are drawn too. Within a version, fields
//! and codes are only ever added.

mod allocation;
mod batch;
mod buffers;
mod cost;
mod devices;
mod dry_run;
mod history;
mod lifecycle;
mod load;
mod map;
mod node;
mod past;
mod pending;
mod pod;
mod reason;
mod record;
mod scale_down;
mod status;
mod swap;
mod team_costs;
mod timeline;
mod workload;

use std::sync::Arc;

pub(crate) use allocation::round_together;
pub use allocation::{Allocation, CostKey, Part};
pub use batch::{QuotaStatus, RequestStatus};
pub use buffers::{BufferStatus, LearnedClass, LearnedHeadroom};
pub use cost::{BlockedCost, Cost, Costs, GroupCost, Price};
pub use devices::DeviceUse;
pub(crate) use devices::requested;
pub use dry_run::DryRun;
pub use history::{Filter, HistoryList};
pub use lifecycle::{LifecycleNodes, NodeLifecycle};
pub use load::{Load, Usage};
pub(crate) use map::NodeMap;
pub use node::{HostedPod, NodeExplanation, NodeState, ResourceUse};
pub(crate) use past::Past;
pub use past::Reach;
pub use pending::PendingWorkload;
pub(crate) use pod::pending_since;
pub use pod::{GroupReason, Matches, PodExplanation};
pub use reason::Reason;
pub use record::{PodName, Record, RecordKind};
pub use scale_down::{Candidate, HeldNode, Hold, ScaleDown};
use serde::{Deserialize, Serialize};
pub use status::{Backoff, GroupStatus, Resize, Status};
pub use swap::{NewNodes, OldNode, SwapStatus};
pub use team_costs::{Holder, Saved, TeamCost, TeamCosts};
pub use timeline::Entry;
pub(crate) use timeline::{Sample, Timeline, clipped};
use windlass_model::Timestamp;
pub(crate) use workload::Workload;

use crate::{
    Board,
    frame::{Frame, whole_seconds},
};

pub const VERSION: u32 = 1;

/// The answer to a [`Question`](crate::Question).
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum View {
    Status(Box<Status>),
    Pod(Box<PodExplanation>),
    Node(Box<NodeExplanation>),
    History(Box<HistoryList>),
    Cost(Box<TeamCosts>),
}

/// Whose loop made the plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    Controller,
    Simulation,
    Snapshot,
    /// A simulation that is shown once it has ended.
    Report,
}

/// What every document starts with.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stamp {
    pub version: u32,
    pub source: Source,
    /// The number of the pass that the document describes.
    pub pass: u64,
    pub time: Timestamp,
    /// How long ago a controller's pass was.
    pub age_seconds: u64,
}

/// What a document is made from.
pub(crate) struct Scene<'a> {
    pub source: Source,
    pub frame: Arc<Frame>,
    pub board: &'a Board,
}

impl Scene<'_> {
    pub fn stamp(&self) -> Stamp {
        let is_live = self.source == Source::Controller;
        Stamp {
            version: VERSION,
            source: self.source,
            pass: self.frame.number,
            time: whole_seconds(self.frame.time),
            age_seconds: if is_live { self.frame.taken.elapsed().as_secs() } else { 0 },
        }
    }
}
