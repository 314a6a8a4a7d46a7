//! How many nodes are in each state.

/// Nodes by readiness class, and instances that have no Node.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct NodeCounts {
    pub ready: u32,
    pub starting: u32,
    /// With those of parked machines.
    pub suspended: u32,
    pub deleting: u32,
    pub unready: u32,
    /// Nodes whose GPUs have not appeared. They are also counted as starting or unready.
    pub lacking_gpus: u32,
    /// Unready nodes whose machine is stopped.
    pub stopped: u32,
    pub unregistered: u32,
    pub long_unregistered: u32,
}

impl NodeCounts {
    pub fn registered(&self) -> u32 {
        self.ready + self.starting + self.suspended + self.deleting + self.unready
    }
}
