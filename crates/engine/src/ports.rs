//! What the loop needs of the world. Only what stands behind these differs between the controller
//! and the simulator.

mod cluster;
mod status;

use std::{sync::Arc, time::Duration};

pub use cluster::{Cluster, Event, EventTarget, MarkEdit, Replicas, StatusUpdate};
pub use status::{GroupStatus, NodeCounts, Status};
use tokio::sync::Notify;
use windlass_cloud::{Cloud, PriceFile};
pub use windlass_model::ClusterError;
use windlass_model::{CloudError, ClusterState, Pause, Timestamp};
use windlass_plan::{Adviser, Plan};
use windlass_planner::Stage;

use crate::Decision;

#[derive(Clone)]
pub struct Ports {
    pub cluster: Arc<dyn Cluster>,
    pub cloud: Arc<dyn Cloud>,
    pub observer: Arc<dyn Observer>,
    pub clock: Arc<dyn Clock>,
    /// What the `grpc` expander asks. Without one, that link passes every option on.
    pub adviser: Option<Arc<dyn Adviser>>,
    pub price_file: Option<Arc<PriceFile>>,
}

/// Turns what the loop does into logs, metrics or a timeline. It must not block.
pub trait Observer: Send + Sync {
    fn decided(&self, at: Timestamp, decision: &Decision);
    fn planned(&self, pass: &Pass);

    fn timed(&self, _work: Work, _took: Duration) {}

    /// Notifying this gets the observer a [`look`](Self::look), so it need keep no copy of the
    /// pods.
    fn snapshot_requested(&self) -> Option<&Notify> {
        None
    }

    fn look(&self, _cluster: &ClusterState) {}
}

/// A part of the loop's work that is timed by itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Work {
    Planning(Stage),
    Listing,
    /// From the taint to the end of the instance.
    Removal,
    SoftTaints,
}

/// One run of the planner.
pub struct Pass<'a> {
    pub time: Timestamp,
    pub took: Duration,
    pub plan: &'a Plan,
    pub settings: &'a windlass_plan::Settings,
    pub cluster: &'a ClusterState,
    pub pause: Pause,
    pub watches_current: bool,
    /// Why the latest listing of the groups failed, in every region if there are several.
    pub cloud_error: Option<&'a CloudError>,
}

/// The time of day, which may jump. Timers use tokio's monotonic clock instead.
pub trait Clock: Send + Sync {
    fn now(&self) -> Timestamp;
}

pub struct SystemClock;

impl Clock for SystemClock {
    fn now(&self) -> Timestamp {
        Timestamp::now()
    }
}
