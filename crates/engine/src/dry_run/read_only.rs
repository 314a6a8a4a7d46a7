//! Ports that pass reads on, and no write.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use tokio::sync::mpsc;
use windlass_cloud::{Cloud, Depth, Examination, Listing, Part, Quote, Replacement};
use windlass_model::{
    Change, CloudError, CloudErrorKind, Group, GroupId, Instance, Job, Node, ObjectKey, Pdb, Pod,
    Sym,
};

use crate::{Cluster, ClusterError, Event, MarkEdit, Status, StatusUpdate};

const REFUSAL: &str = "a dry run writes nothing";

pub(super) struct ReadOnly<T: ?Sized>(pub Arc<T>);

fn refused() -> Result<(), CloudError> {
    Err(CloudError::new(CloudErrorKind::Rejected, "DryRun", REFUSAL))
}

#[async_trait]
impl Cloud for ReadOnly<dyn Cloud> {
    fn parts(&self) -> Vec<Part> {
        let guarded = |part: Part| Part { cloud: Arc::new(Self(part.cloud)), ..part };
        self.0.parts().into_iter().map(guarded).collect()
    }

    async fn list_groups(&self) -> Result<Listing, CloudError> {
        self.0.list_groups().await
    }

    async fn changed(&self) {
        self.0.changed().await
    }

    async fn read_groups(&self, ids: &[GroupId]) -> Result<Listing, CloudError> {
        self.0.read_groups(ids).await
    }

    async fn examine(&self, groups: &[Group], depth: Depth) -> Examination {
        self.0.examine(groups, depth).await
    }

    async fn prices(&self, groups: &[Group]) -> Vec<Quote> {
        self.0.prices(groups).await
    }

    async fn grow(&self, _: &Group, _: u32) -> Result<(), CloudError> {
        refused()
    }

    async fn withdraw(&self, _: &Group, _: u32) -> Result<(), CloudError> {
        refused()
    }

    async fn remove_instance(
        &self,
        _: &Group,
        _: &Instance,
        _: Replacement,
    ) -> Result<(), CloudError> {
        refused()
    }
}

#[async_trait]
impl Cluster for ReadOnly<dyn Cluster> {
    fn watch(&self) -> mpsc::Receiver<Change> {
        self.0.watch()
    }

    fn watches_are_current(&self) -> bool {
        self.0.watches_are_current()
    }

    fn holds_lease(&self) -> bool {
        self.0.holds_lease()
    }

    async fn read_node(&self, name: &Sym) -> Result<Node, ClusterError> {
        self.0.read_node(name).await
    }

    async fn read_pods_on(&self, node: &Sym) -> Result<Vec<Arc<Pod>>, ClusterError> {
        self.0.read_pods_on(node).await
    }

    async fn read_pdbs(&self, namespace: &Sym) -> Result<Vec<Pdb>, ClusterError> {
        self.0.read_pdbs(namespace).await
    }

    async fn read_job(&self, job: &ObjectKey) -> Result<Option<Job>, ClusterError> {
        self.0.read_job(job).await
    }

    async fn read_job_pods(&self, member: &Pod) -> Result<Vec<Arc<Pod>>, ClusterError> {
        self.0.read_job_pods(member).await
    }

    async fn edit_node(&self, _: &Node, _: MarkEdit<'_>) -> Result<(), ClusterError> {
        Err(ClusterError::Failed(REFUSAL.into()))
    }

    async fn evict(&self, _: &Pod, _: Duration) -> Result<(), ClusterError> {
        Err(ClusterError::Failed(REFUSAL.into()))
    }

    fn record(&self, _: Event) -> bool {
        true
    }

    fn publish(&self, _: Status) {}

    fn publish_status(&self, _: StatusUpdate) {}
}
