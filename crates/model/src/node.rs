//! A Node, real or planned.

use std::{sync::Arc, time::Duration};

use crate::{Interned, Labels, Pool, Resources, Sym, Taint, Timestamp, names};

#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    pub name: Sym,
    pub uid: Box<str>,
    pub created: Timestamp,
    pub provider_id: Option<Sym>,
    pub labels: Labels,
    pub capacity: Interned<Resources>,
    pub allocatable: Interned<Resources>,
    pub conditions: NodeConditions,
    pub marks: NodeMarks,
    /// The DRA devices that are its own. [`crate::ClusterState`] fills this in from the slices.
    pub pools: Vec<Arc<Pool>>,
}

impl Node {
    /// The first kind of GPU that it has, by the name of its resource or DRA driver, with its count.
    pub fn gpus(&self) -> Option<(&Sym, i64)> {
        let pools = self.pools.iter().filter(|it| it.has_gpus());
        let of_driver = || {
            Some((
                &pools.clone().next()?.driver,
                pools.clone().map(|it| it.physical_devices()).sum(),
            ))
        };
        self.capacity.gpus().or_else(of_driver)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct NodeConditions {
    /// It has a Ready condition that is neither False nor Unknown.
    pub ready: bool,
    /// When that condition last changed, while it is not ready.
    pub unready_since: Option<Timestamp>,
    pub disk_pressure: bool,
    pub network_unavailable: bool,
    pub suspended: bool,
    /// The condition or label by which GKE or AKS says that it is taking the node down.
    pub maintenance: Option<&'static str>,
    /// What a monitoring agent reports, and since when. Of several, the first in [`NodeFault::ALL`].
    pub fault: Option<(&'static NodeFault, Timestamp)>,
}

/// A condition by which a node monitoring agent says that a node needs replacing.
#[derive(Debug, PartialEq, Eq)]
pub struct NodeFault {
    pub condition: &'static str,
    pub status: &'static str,
    /// How long it may pass by itself.
    pub patience: Duration,
}

impl NodeFault {
    /// Those of EKS's node monitoring agent, and of Node Problem Detector.
    pub const ALL: &[Self] = &[
        Self::new("AcceleratedHardwareReady", "False", 10),
        Self::new("ContainerRuntimeReady", "False", 30),
        Self::new("KernelReady", "False", 30),
        Self::new("NetworkingReady", "False", 30),
        Self::new("StorageReady", "False", 30),
        Self::new("KernelDeadlock", "True", 30),
        Self::new("ReadonlyFilesystem", "True", 30),
    ];

    const fn new(condition: &'static str, status: &'static str, minutes: u64) -> Self {
        Self { condition, status, patience: Duration::from_mins(minutes) }
    }
}

/// The parts of a Node that windlass may write.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodeMarks {
    pub taints: Vec<Taint>,
    /// `spec.unschedulable`.
    pub cordoned: bool,
    /// Only those that [`crate::names::is_kept_node_annotation`] accepts.
    pub annotations: Labels,
}

impl NodeMarks {
    pub fn is_held(&self) -> bool {
        self.taint(crate::names::HOLD_TAINT).is_some()
    }

    pub fn taint(&self, key: &str) -> Option<&Taint> {
        self.taints.iter().find(|taint| taint.key == key)
    }

    /// The annotation that forbids removing the node.
    pub fn removal_ban(&self) -> Option<&'static str> {
        let is_set = |key: &&str| self.annotations.get_str(key).is_some_and(|it| it == "true");
        [names::SCALE_DOWN_DISABLED, names::DO_NOT_DISRUPT].into_iter().find(is_set)
    }

    /// When one of the autoscaler's own taints, whose value is a Unix time, was put on.
    pub fn tainted_at(&self, key: &str) -> Option<Timestamp> {
        Timestamp::from_second(self.taint(key)?.value.parse().ok()?).ok()
    }
}
