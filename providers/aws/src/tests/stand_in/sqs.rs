//! The stand-in's SQS, which has one queue and does not wait for messages.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{Account, Call, Refusal, StandIn};

pub const QUEUE: &str = "interruptions";
/// Nothing is there, so a call that went to this host would fail.
pub const QUEUE_URL: &str = "http://127.0.0.1:0/1/interruptions";

pub struct Message {
    id: usize,
    body: String,
    pub times_received: u32,
}

impl Message {
    fn receipt(&self) -> String {
        format!("receipt-{}", self.id)
    }
}

impl StandIn {
    pub fn send(&self, body: impl ToString) {
        let messages = &mut self.account().messages;
        let id = messages.last().map_or(0, |it| it.id + 1);
        messages.push(Message { id, body: body.to_string(), times_received: 0 });
    }
}

impl Account {
    pub(super) fn sqs(&mut self, call: &Call) -> Result<Value, Refusal> {
        let request = &call.json;
        let url = request["QueueUrl"].as_str().unwrap_or_default();
        if request["QueueName"] != QUEUE && !url.ends_with("/1/interruptions") {
            return Err((400, "QueueDoesNotExist", "The specified queue does not exist.".into()));
        }
        match call.action.as_str() {
            "GetQueueUrl" => Ok(json!({"QueueUrl": QUEUE_URL})),
            "ReceiveMessage" => self.receive(request),
            "DeleteMessageBatch" => self.delete(request["Entries"].as_array().unwrap()),
            other => Err((400, "InvalidAction", other.into())),
        }
    }

    /// A message stays hidden once it is received.
    fn receive(&mut self, request: &Value) -> Result<Value, Refusal> {
        let most = request["MaxNumberOfMessages"].as_u64().unwrap_or(1) as usize;
        if !(1..=10).contains(&most) || request["WaitTimeSeconds"].as_u64() > Some(20) {
            return Err((400, "InvalidParameterValue", "out of range".into()));
        }
        let visible = self.messages.iter_mut().filter(|it| it.times_received == 0).take(most);
        let taken = Vec::from_iter(visible.map(|it| {
            it.times_received += 1;
            json!({"MessageId": format!("m-{}", it.id), "ReceiptHandle": it.receipt(), "Body": it.body})
        }));
        Ok(if taken.is_empty() { json!({}) } else { json!({"Messages": taken}) })
    }

    fn delete(&mut self, entries: &[Value]) -> Result<Value, Refusal> {
        let ids = BTreeSet::from_iter(entries.iter().map(|it| it["Id"].as_str().unwrap()));
        let refusal = match entries.len() {
            0 => Some("EmptyBatchRequest"),
            11.. => Some("TooManyEntriesInBatchRequest"),
            count => (ids.len() < count).then_some("BatchEntryIdsNotDistinct"),
        };
        if let Some(code) = refusal {
            return Err((400, code, String::new()));
        }
        let (mut deleted, mut failed) = (Vec::new(), Vec::new());
        for entry in entries {
            let id = &entry["Id"];
            match self.messages.iter().position(|it| entry["ReceiptHandle"] == it.receipt()) {
                Some(index) => {
                    self.messages.remove(index);
                    deleted.push(json!({"Id": id}));
                }
                None => failed
                    .push(json!({"Id": id, "SenderFault": true, "Code": "ReceiptHandleIsInvalid"})),
            }
        }
        Ok(json!({"Successful": deleted, "Failed": failed}))
    }
}
