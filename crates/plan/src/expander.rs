//! What an expander chooses among.

use std::{pin::Pin, sync::Arc};

use windlass_model::{GroupId, Node, Pod, Resource, Resources};

use crate::worth;

/// What growing one group would do.
#[derive(Clone, Debug)]
pub struct ScaleUpOption {
    pub group: GroupId,
    pub nodes: u32,
    pub pods: Arc<[Arc<Pod>]>,
    /// What the pods on the new nodes ask for, DaemonSets aside.
    pub requested: Resources,
    /// What a new node would be like.
    pub node: Arc<Node>,
    /// Its GPUs and other hardware that pods have to ask for.
    pub devices: Vec<Resource>,
    /// Those of them that no pod uses on some new node.
    pub idle_devices: Vec<Resource>,
    /// What the DRA devices of its new nodes add to its waste.
    pub dra_waste: f64,
    /// Of one node, for an hour.
    pub price: f64,
}

impl ScaleUpOption {
    /// The waste of a node whose GPUs no pod uses, and of one whose other devices none does.
    pub const IDLE_GPU: f64 = 6.0;
    pub const IDLE_DEVICE: f64 = 3.0;

    pub fn cost(&self) -> f64 {
        self.price * f64::from(self.nodes)
    }

    /// Its cost for what it serves.
    pub fn dearness(&self) -> f64 {
        self.cost() / (worth(&self.requested) + 1e-3 * self.pods.len() as f64)
    }

    /// The unused shares of CPU, of memory and of the least used device. A node whose GPUs or other
    /// devices no pod uses outweighs any CPU and memory, and an idle GPU any other device.
    pub fn waste(&self) -> f64 {
        let unused = |requested: i64, each: i64| {
            1.0 - requested as f64 / (each as f64 * f64::from(self.nodes)).max(1.0)
        };
        let is_used = |it: &Resource| !self.idle_devices.contains(it);
        let of_device = |it: &Resource| match it {
            _ if is_used(it) => unused(self.requested.get(it), self.node.allocatable.get(it)),
            _ if it.is_gpu() => Self::IDLE_GPU,
            // It comes with the device that the node is for.
            _ if self.devices.iter().any(is_used) => 0.0,
            _ => Self::IDLE_DEVICE,
        };
        self.devices.iter().map(of_device).fold(self.dra_waste, f64::max)
            + unused(self.requested.cpu, self.node.capacity.cpu)
            + unused(self.requested.memory, self.node.capacity.memory)
    }
}

/// An expander in another process. It is asked beside the loop, and must keep to a deadline.
pub trait Adviser: Send + Sync {
    /// The groups to keep, of which none is a veto, or `None` if there was no answer.
    fn best<'a>(&'a self, options: &'a [ScaleUpOption]) -> Advising<'a>;
}

pub type Advising<'a> = Pin<Box<dyn Future<Output = Option<Vec<GroupId>>> + Send + 'a>>;

/// What an [`Adviser`] said of some options.
#[derive(Clone, Debug)]
pub struct Advice {
    pub options: Vec<ScaleUpOption>,
    pub best: Option<Vec<GroupId>>,
}
