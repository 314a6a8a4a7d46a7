//! Interruption queues, in moto's SQS.

use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use axum::http::{HeaderMap, header};
use jiff::Timestamp;
use reqwest::StatusCode;
use serde_json::json;

use super::answers::{self, Answer};
use super::moto::{Params, Service, params};
use super::relay::Relay;
use super::{Cloud, Fault, REGION};
use crate::lock;

impl Cloud {
    /// Makes a queue in the default region.
    pub fn create_queue(&self, name: &str) -> Result<()> {
        self.sqs(&params([("Action", "CreateQueue"), ("QueueName", name)])).map(drop)
    }

    pub fn send_message(&self, queue: &str, body: &str) -> Result<()> {
        let send = [("Action", "SendMessage"), ("QueueUrl", queue), ("MessageBody", body)];
        self.sqs(&params(send)).map(drop)
    }

    /// It is dated now. The instance lives on until something terminates it.
    pub fn send_spot_warning(&self, queue: &str, instance: &str) -> Result<()> {
        let warning = json!({
            "version": "0",
            "source": "aws.ec2",
            "detail-type": "EC2 Spot Instance Interruption Warning",
            "time": format!("{:.0}", Timestamp::now()),
            "region": REGION,
            "detail": {"instance-id": instance, "instance-action": "terminate"},
        });
        self.send_message(queue, &warning.to_string())
    }

    /// Those that were received and not deleted count too.
    pub fn messages_left(&self, queue: &str) -> Result<usize> {
        let names = ["ApproximateNumberOfMessages", "ApproximateNumberOfMessagesNotVisible"];
        let answer = self.sqs(&params([
            ("Action", "GetQueueAttributes"),
            ("QueueUrl", queue),
            ("AttributeName.1", names[0]),
            ("AttributeName.2", names[1]),
        ]))?;
        let count = |name| {
            let (_, rest) = answer.split_once(&format!("<Name>{name}</Name><Value>"))?;
            rest.split('<').next()?.parse::<usize>().ok()
        };
        names
            .map(count)
            .into_iter()
            .sum::<Option<_>>()
            .with_context(|| format!("moto said {answer}"))
    }

    /// moto takes a queue's name in place of its URL.
    fn sqs(&self, params: &Params) -> Result<String> {
        lock(&self.relay).account.moto.call(REGION, Service::Sqs, params)
    }
}

/// Does not hold the relay while moto answers, or a long poll would keep every other call waiting.
pub(super) async fn pass_on(
    relay: Arc<Mutex<Relay>>,
    region: String,
    headers: &HeaderMap,
    body: String,
) -> Answer {
    let target = headers.get("x-amz-target").and_then(|it| it.to_str().ok()).unwrap_or_default();
    let action = target.trim_start_matches("AmazonSQS.");
    let admit = {
        let action = action.to_owned();
        move || {
            let mut relay = lock(&relay);
            (relay.admit(&region, &action, None, Params::new()), relay.account.moto.url())
        }
    };
    match tokio::task::spawn_blocking(admit).await {
        Ok((Some(Fault::Hang), _)) | Err(_) => std::future::pending().await,
        Ok((Some(Fault::Throttle), _)) => answers::throttled(Service::Sqs),
        Ok((Some(Fault::Deny), _)) => answers::denied(Service::Sqs, action),
        Ok((None, moto)) => forward(&moto, headers.clone(), body).await.unwrap_or_else(|error| {
            let status = StatusCode::INTERNAL_SERVER_ERROR;
            answers::error(Service::Sqs, status, "InternalFailure", &format!("{error:#}"))
        }),
    }
}

async fn forward(moto: &str, mut headers: HeaderMap, body: String) -> Result<Answer> {
    headers.remove(header::HOST);
    let http = reqwest::Client::builder().no_proxy().build()?;
    let response = http.post(moto).headers(headers).body(body).send().await?;
    Ok((response.status(), response.text().await?))
}
