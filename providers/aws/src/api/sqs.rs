//! The SQS calls. They all go to the configured endpoint: a queue's URL is only a field of the
//! request, so no URL decides who is sent our signature.

use std::time::Duration;

use serde::{
    Deserialize,
    de::{DeserializeOwned, IgnoredAny},
};
use serde_json::{Value, json};
use windlass_model::CloudError;

use super::{
    Action, Api, Service,
    errors::Failure,
    signed::{Body, read_json},
    transport::ATTEMPT_TIMEOUT,
};

const UNHEARD: &str = "no interruption is heard of";
pub(super) const GET_URL: Action = Action::optional(Service::Sqs, "GetQueueUrl", UNHEARD);
pub(super) const RECEIVE: Action = Action::optional(Service::Sqs, "ReceiveMessage", UNHEARD);
/// IAM knows `DeleteMessageBatch` by this name.
pub(super) const DELETE: Action =
    Action::optional(Service::Sqs, "DeleteMessage", "each message comes again until it expires");

/// The most that SQS allows, as are the next two.
pub const RECEIPTS_PER_CALL: usize = 10;
const MESSAGES_PER_CALL: usize = 10;
const WAIT: Duration = Duration::from_secs(20);
const POLL_TIMEOUT: Duration = Duration::from_secs(25);
/// Whatever the queue's own setting, a warning that we took and lost comes back in time to act.
const HIDDEN_FOR: Duration = Duration::from_secs(30);

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase", default)]
pub struct Message {
    pub message_id: String,
    pub receipt_handle: String,
    pub body: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Found {
    queue_url: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Received {
    messages: Option<Vec<Message>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Deleted {
    failed: Option<Vec<Undeleted>>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase", default)]
struct Undeleted {
    code: String,
    sender_fault: bool,
}

impl Api {
    /// Without an `owner`, the queue is sought in our own account.
    pub async fn queue_url(&self, name: &str, owner: Option<&str>) -> Result<String, CloudError> {
        let mut request = json!({"QueueName": name});
        if let Some(owner) = owner {
            request["QueueOwnerAWSAccountId"] = owner.into();
        }
        self.sqs(GET_URL, request, |it: Found| Ok(it.queue_url)).await
    }

    pub async fn receive_messages(&self, url: &str) -> Result<Vec<Message>, CloudError> {
        let request = json!({
            "QueueUrl": url,
            "MaxNumberOfMessages": MESSAGES_PER_CALL,
            "WaitTimeSeconds": WAIT.as_secs(),
            "VisibilityTimeout": HIDDEN_FOR.as_secs(),
        });
        self.sqs(RECEIVE, request, |it: Received| Ok(it.messages.unwrap_or_default())).await
    }

    /// Asks for more messages than SQS allows, so that it hands over none.
    pub(super) async fn receive_nothing(&self, url: &str) -> Result<(), CloudError> {
        let request = json!({
            "QueueUrl": url,
            "MaxNumberOfMessages": MESSAGES_PER_CALL + 1,
            "WaitTimeSeconds": 0,
            "VisibilityTimeout": 0,
        });
        self.sqs(RECEIVE, request, |IgnoredAny| Ok(())).await
    }

    /// A receipt that has lapsed is no error: its message is gone, or comes again with a new one.
    pub async fn delete_messages(&self, url: &str, receipts: &[&str]) -> Result<(), CloudError> {
        let entry = |(id, it): (usize, _)| json!({"Id": id.to_string(), "ReceiptHandle": it});
        let entries: Vec<_> = receipts.iter().enumerate().map(entry).collect();
        self.sqs(DELETE, json!({"QueueUrl": url, "Entries": entries}), |it: Deleted| {
            let mut failed = it.failed.into_iter().flatten();
            let Some(first) = failed.find(|it| it.code != "ReceiptHandleIsInvalid") else {
                return Ok(());
            };
            let status = if first.sender_fault { 400 } else { 500 };
            Err(Failure::Answered { status, code: Some(first.code), message: String::new() })
        })
        .await
    }

    async fn sqs<A: DeserializeOwned, T>(
        &self,
        action: Action,
        request: Value,
        read: impl FnOnce(A) -> Result<T, Failure>,
    ) -> Result<T, CloudError> {
        let (target, limit) = match action {
            GET_URL => ("AmazonSQS.GetQueueUrl", ATTEMPT_TIMEOUT),
            RECEIVE => ("AmazonSQS.ReceiveMessage", POLL_TIMEOUT),
            _ => ("AmazonSQS.DeleteMessageBatch", ATTEMPT_TIMEOUT),
        };
        let body = Body::Json { target, text: request.to_string() };
        // The engine reports these failures.
        self.call(action.without_warning(), async |credentials| {
            let answer = self.send_signed_within(limit, Service::Sqs, credentials, "/", body);
            read(read_json(answer.await?)?)
        })
        .await
    }
}
