//! The interruption queue.

mod address;
mod message;

use std::collections::BTreeSet;

use futures::{StreamExt, stream};
use tokio::sync::OnceCell;
use windlass_cloud::Delivery;
use windlass_model::{CloudError, CloudErrorKind};

pub use self::address::QueueAddress;
use crate::{
    ConfigError,
    api::{Api, Message, RECEIPTS_PER_CALL},
};

const PARALLEL_DELETES: usize = 4;
/// The longest that SQS documents.
const LONGEST_ID: usize = 100;

pub struct Queue {
    pub address: QueueAddress,
    url: OnceCell<String>,
}

impl Queue {
    pub fn new(address: QueueAddress, region: &str) -> Result<Self, ConfigError> {
        if let Some(theirs) = address.region().filter(|it| *it != region) {
            return Err(ConfigError::QueueRegion { theirs: theirs.into(), ours: region.into() });
        }
        Ok(Self { url: OnceCell::new_with(address.url().map(String::from)), address })
    }

    pub async fn receive(&self, api: &Api) -> Result<Delivery, CloudError> {
        let messages = api.receive_messages(self.url(api).await?).await;
        let messages = messages.map_err(|error| self.explain(api, "sqs:ReceiveMessage", error))?;
        let mut delivery = Delivery::default();
        for Message { message_id, receipt_handle, body } in messages {
            match message::read(&body) {
                Ok(interruptions) => delivery.interruptions.extend(interruptions),
                Err(problem) => {
                    let id = message_id.chars().filter(|c| c.is_ascii_alphanumeric() || *c == '-');
                    let id: String = id.take(LONGEST_ID).collect();
                    delivery.malformed.push(format!("{id}: {problem}"));
                }
            }
            delivery.receipts.push(receipt_handle);
        }
        Ok(delivery)
    }

    /// A batch that fails holds up no other.
    pub async fn acknowledge(&self, api: &Api, receipts: &[String]) -> Result<(), CloudError> {
        let receipts = Vec::from_iter(BTreeSet::from_iter(receipts.iter().map(String::as_str)));
        if receipts.is_empty() {
            return Ok(());
        }
        let url = self.url(api).await?;
        let batches = receipts.chunks(RECEIPTS_PER_CALL);
        let calls: Vec<_> = batches.map(|batch| api.delete_messages(url, batch)).collect();
        let answers: Vec<_> = stream::iter(calls).buffered(PARALLEL_DELETES).collect().await;
        Result::from_iter(answers).map_err(|error| self.explain(api, "sqs:DeleteMessage", error))
    }

    async fn url(&self, api: &Api) -> Result<&String, CloudError> {
        let found = self.url.get_or_try_init(|| api.queue_url(self.address.name(), None)).await;
        found.map_err(|error| self.explain(api, "sqs:GetQueueUrl", error))
    }

    fn explain(&self, api: &Api, action: &str, mut error: CloudError) -> CloudError {
        // The queue's key can be missing too.
        if error.kind == CloudErrorKind::NotFound && !error.code.starts_with("Kms") {
            error.message = self.address.not_found(&api.region, action);
        }
        error
    }
}
