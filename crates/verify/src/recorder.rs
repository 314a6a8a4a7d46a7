//! A cloud whose writes go into the journal.

use std::sync::Arc;

use async_trait::async_trait;
use tokio::time::Instant;
use windlass_cloud::{Cloud, Drained, LaunchRequest, Launched, Listing, Replacement};
use windlass_model::{CloudError, CloudErrorKind, Group, GroupId, Instance};

use crate::{Journal, Outcome};

/// What a provider's calls are known as in its cloud's documentation.
#[derive(Clone, Copy)]
pub struct CallNames {
    pub list: &'static str,
    pub launch: &'static str,
    pub grow: &'static str,
    pub withdraw: &'static str,
    pub remove: &'static str,
}

pub struct Recorder {
    pub cloud: Arc<dyn Cloud>,
    pub journal: Arc<Journal>,
    pub names: CallNames,
}

impl Recorder {
    async fn record(
        &self,
        name: &str,
        proof: String,
        call: impl Future<Output = Result<(), CloudError>>,
    ) -> Result<(), CloudError> {
        let began = Instant::now();
        let answer = call.await;
        match &answer {
            Ok(()) => self.journal.add(Outcome::Ok, began.elapsed(), name, proof),
            Err(error) => self.refused(name, began, error),
        }
        answer
    }

    fn refused(&self, name: &str, began: Instant, error: &CloudError) {
        let may_pass = matches!(error.kind, CloudErrorKind::Throttled | CloudErrorKind::Transient);
        let outcome = if may_pass { Outcome::Warning } else { Outcome::Failed };
        self.journal.add(outcome, began.elapsed(), name, error);
    }
}

#[async_trait]
impl Cloud for Recorder {
    async fn list_groups(&self) -> Result<Listing, CloudError> {
        self.cloud.list_groups().await
    }

    async fn read_groups(&self, ids: &[GroupId]) -> Result<Listing, CloudError> {
        self.cloud.read_groups(ids).await
    }

    async fn launch(
        &self,
        group: &Group,
        request: &LaunchRequest,
    ) -> Result<Option<Launched>, CloudError> {
        let (began, name) = (Instant::now(), self.names.launch);
        let answer = self.cloud.launch(group, request).await;
        match &answer {
            Ok(None) => {}
            Ok(Some(Launched { error: Some(error), .. })) | Err(error) => {
                self.refused(name, began, error)
            }
            Ok(Some(_)) => {
                let proof = "may launch an instance directly";
                self.journal.add(Outcome::Ok, began.elapsed(), name, proof);
            }
        }
        answer
    }

    async fn grow(&self, group: &Group, to: u32) -> Result<(), CloudError> {
        let proof = format!("may grow the group, here from {} to {to}", group.desired);
        self.record(self.names.grow, proof, self.cloud.grow(group, to)).await
    }

    async fn withdraw(&self, group: &Group, to: u32) -> Result<(), CloudError> {
        let proof = format!("may take a request back, here from {} to {to}", group.desired);
        self.record(self.names.withdraw, proof, self.cloud.withdraw(group, to)).await
    }

    async fn remove_instance(
        &self,
        group: &Group,
        instance: &Instance,
        replacement: Replacement,
    ) -> Result<(), CloudError> {
        let proof = format!("may end a chosen instance, here {}", instance.id);
        let call = self.cloud.remove_instance(group, instance, replacement);
        self.record(self.names.remove, proof, call).await
    }

    async fn remove_nodes(&self, group: &Group, nodes: &[Drained<'_>]) -> Result<(), CloudError> {
        let ids = Vec::from_iter(nodes.iter().map(|it| it.instance.id.as_str())).join(", ");
        let proof = format!("may end a chosen instance, here {ids}");
        self.record(self.names.remove, proof, self.cloud.remove_nodes(group, nodes)).await
    }
}
