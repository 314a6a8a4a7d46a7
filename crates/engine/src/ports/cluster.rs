//! The port to Kubernetes.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use tokio::sync::mpsc;
use windlass_model::{
    Buffer, BufferStatus, CapacityQuota, Change, ClusterError, Condition, Job, Node, NodeMarks,
    ObjectKey, Pdb, Pod, ProvisioningRequest, QuotaStatus, Sym,
};
use windlass_plan::SurgeObstacle;

use crate::Status;

/// A change to a Node's marks. It may run more than once, each time on a newer copy.
pub type MarkEdit<'a> = &'a (dyn Fn(&mut NodeMarks) + Send + Sync);

/// Every call ends by itself, with an error if the API server does not answer.
#[async_trait]
pub trait Cluster: Send + Sync {
    /// Starts following the cluster, until the receiver is dropped. Every `Kind` begins with a
    /// `Change::Replace`, which is empty for an optional kind that may not be read.
    fn watch(&self) -> mpsc::Receiver<Change>;

    /// False while any watch is broken, hung or listing again.
    fn watches_are_current(&self) -> bool;

    /// False once the Lease has gone unrenewed past its deadline. True without leader election.
    fn holds_lease(&self) -> bool;

    /// Reads a Node from the API server, not from a cache.
    async fn read_node(&self, name: &Sym) -> Result<Node, ClusterError>;

    /// Reads a node's unfinished pods from the API server, not from a cache.
    async fn read_pods_on(&self, node: &Sym) -> Result<Vec<Arc<Pod>>, ClusterError>;

    /// Reads the budgets of a namespace from the API server, not from a cache.
    async fn read_pdbs(&self, namespace: &Sym) -> Result<Vec<Pdb>, ClusterError>;

    /// Reads a Job from the API server, not from a cache. `None` if there is no such Job, or it
    /// cannot be understood.
    async fn read_job(&self, job: &ObjectKey) -> Result<Option<Job>, ClusterError>;

    /// Reads the pods of this pod's Job from the API server: the unfinished ones, and the failed
    /// ones that the Job has yet to count.
    async fn read_job_pods(&self, member: &Pod) -> Result<Vec<Arc<Pod>>, ClusterError>;

    /// Reads the Node, applies `edit` and writes it back if it differs, again after a conflict.
    /// Another Node that has taken the name counts as not found.
    async fn edit_node(&self, node: &Node, edit: MarkEdit<'_>) -> Result<(), ClusterError>;

    /// The same, without waiting for the client's rate limit, since pods wait for it.
    async fn edit_node_at_once(&self, node: &Node, edit: MarkEdit<'_>) -> Result<(), ClusterError> {
        self.edit_node(node, edit).await
    }

    /// Sets a pod's nominated node, unless the pod is bound or its nomination is no longer as given.
    async fn nominate(&self, _pod: &Pod, _node: Option<&Sym>) -> Result<(), ClusterError> {
        Ok(())
    }

    /// Asks the eviction API once. Another pod that has taken the name counts as not found.
    async fn evict(&self, pod: &Pod, grace: Duration) -> Result<(), ClusterError>;

    /// Reads why a second copy of this pod must not be started beside it, if anything says so.
    /// The default is for a cluster without Deployments, as are the next two.
    async fn read_surge_obstacle(&self, _pod: &Pod) -> Result<Option<SurgeObstacle>, ClusterError> {
        Ok(Some(SurgeObstacle::NoDeployment))
    }

    /// Reads a ReplicaSet and its pods from the API server. `None` if it has gone.
    async fn read_replicas(&self, _set: &ObjectKey) -> Result<Option<Replicas>, ClusterError> {
        Ok(None)
    }

    /// Takes a pod out of its ReplicaSet, or puts it back, and marks it so in the same write.
    /// Services and PDBs go on selecting it.
    async fn set_released(&self, _pod: &Pod, _released: bool) -> Result<(), ClusterError> {
        Err(ClusterError::NotFound)
    }

    /// Reads the state that the last leader stored. A cluster that stores none has none.
    async fn load_state(&self) -> Result<Option<String>, ClusterError> {
        Ok(None)
    }

    /// Replaces the stored state, and returns once the API server has it. Calls do not overlap.
    async fn save_state(&self, _state: String) -> Result<(), ClusterError> {
        Ok(())
    }

    /// Queues an Event and returns at once. False if the queue is full. The caller suppresses
    /// repeats.
    fn record(&self, event: Event) -> bool;

    /// Hands over the latest status and returns at once.
    fn publish(&self, status: Status);

    /// Hands over a status that differs from the object's, and returns at once. Conditions that it
    /// does not name are kept. Each pass repeats the call until the change comes back by the watch.
    fn publish_status(&self, _update: StatusUpdate) {}
}

/// A custom resource as it was planned for, and the status that it should have.
#[derive(Clone, Debug)]
pub enum StatusUpdate {
    Buffer(Arc<Buffer>, BufferStatus),
    /// A request that has been provisioned meanwhile takes no condition that says otherwise.
    Request(Arc<ProvisioningRequest>, Vec<Condition>),
    Quota(Arc<CapacityQuota>, QuotaStatus),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Replicas {
    pub wanted: u32,
    /// Its own pods that are Ready and not terminating. A released pod is not its own.
    pub ready: u32,
    /// `minReadySeconds`.
    pub min_ready: Duration,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    pub target: EventTarget,
    pub reason: &'static str,
    pub warning: bool,
    pub message: String,
}

#[derive(Clone, Debug, PartialEq)]
pub enum EventTarget {
    Pod(Arc<Pod>),
    /// Its Event is given once, so those of pending pods must not crowd it out.
    EvictedPod(Arc<Pod>),
    Node {
        name: Sym,
        uid: Box<str>,
    },
    StatusConfigMap,
    PriorityConfigMap,
}
