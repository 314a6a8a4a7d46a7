//! core/v1 Events, written from bounded queues.

use std::sync::Arc;

use backon::Retryable;
use http::Method;
use serde_json::{Value, json};
use tokio::sync::{mpsc, watch};
use windlass_apiserver::{Api, ApiError, BACKOFF, Outage, truncated};
use windlass_model::{Pod, Sym, Timestamp};

use crate::{limiter::Limiter, paths};

const COMPONENT: &str = "cluster-autoscaler";
const QUEUE_LENGTH: usize = 1000;
/// The pods of a hundred full nodes.
const EVICTION_QUEUE_LENGTH: usize = 11_000;
const MESSAGE_BYTES: usize = 1024;
const RETRIES: usize = 5;

/// What an Event is about. ConfigMaps and the Lease are in the autoscaler's namespace.
pub enum Subject {
    Pod(Arc<Pod>),
    EvictedPod(Arc<Pod>),
    Node { name: Sym, uid: Box<str> },
    ConfigMap(String),
    Lease { name: String, uid: String },
}

struct Queued {
    subject: Subject,
    reason: &'static str,
    warning: bool,
    message: String,
    time: Timestamp,
    _unwritten: watch::Receiver<()>,
}

/// Pending pods and evictions have a queue each, so that a flood of either buries nothing else.
pub struct Recorder {
    pods: mpsc::Sender<Queued>,
    evictions: mpsc::Sender<Queued>,
    others: mpsc::Sender<Queued>,
    /// Each Event holds a receiver until it is written.
    unwritten: watch::Sender<()>,
}

impl Recorder {
    /// Starts a writer, which ends once the recorder is dropped and the queues are empty.
    pub fn start(api: Api, limiter: Arc<Limiter>, namespace: String) -> Self {
        let (pods, pod_queue) = mpsc::channel(QUEUE_LENGTH);
        let (others, other_queue) = mpsc::channel(QUEUE_LENGTH);
        let (evictions, eviction_queue) = mpsc::channel(EVICTION_QUEUE_LENGTH);
        let queues = [other_queue, eviction_queue, pod_queue];
        tokio::spawn(Writer { api, limiter, namespace, serial: 0 }.run(queues));
        Self { pods, evictions, others, unwritten: watch::Sender::new(()) }
    }

    pub async fn flush(&self) {
        self.unwritten.closed().await;
    }

    /// False if the queue is full.
    pub fn record(
        &self,
        subject: Subject,
        reason: &'static str,
        warning: bool,
        message: &str,
    ) -> bool {
        let queue = match subject {
            Subject::Pod(_) => &self.pods,
            Subject::EvictedPod(_) => &self.evictions,
            _ => &self.others,
        };
        let message = truncated(message, MESSAGE_BYTES).to_owned();
        let (time, _unwritten) = (Timestamp::now(), self.unwritten.subscribe());
        queue.try_send(Queued { subject, reason, warning, message, time, _unwritten }).is_ok()
    }
}

struct Writer {
    api: Api,
    limiter: Arc<Limiter>,
    namespace: String,
    /// Ends each Event's name: its time in nanoseconds, raised where needed to be unique.
    serial: i128,
}

impl Writer {
    async fn run(mut self, [mut first, mut second, mut third]: [mpsc::Receiver<Queued>; 3]) {
        let mut outage = Outage::new("write Events");
        loop {
            let event = tokio::select! {
                biased;
                Some(event) = first.recv() => event,
                Some(event) = second.recv() => event,
                Some(event) = third.recv() => event,
                else => return,
            };
            outage.note(&self.write(event).await);
        }
    }

    async fn write(&mut self, event: Queued) -> Result<(), ApiError> {
        self.serial = event.time.as_nanosecond().max(self.serial + 1);
        let object = self.reference(&event.subject).await;
        let namespace = object["namespace"].as_str().unwrap_or("default");
        let name = event_name(object["name"].as_str().unwrap_or_default(), self.serial);
        let time = format!("{:.0}", event.time);
        let body = json!({
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"namespace": namespace, "name": name},
            "involvedObject": object,
            "type": if event.warning { "Warning" } else { "Normal" },
            "reason": event.reason,
            "message": event.message,
            "source": {"component": COMPONENT},
            "reportingComponent": COMPONENT,
            "firstTimestamp": time,
            "lastTimestamp": time,
            "count": 1,
        });
        self.create(&paths::events(namespace), &body).await
    }

    async fn create(&self, path: &str, event: &Value) -> Result<(), ApiError> {
        let attempt = || async {
            self.limiter.wait().await;
            self.api.write(Method::POST, path, event).await
        };
        match attempt.retry(BACKOFF.with_max_times(RETRIES)).when(ApiError::is_transient).await {
            // An earlier try arrived after all, or the pod's namespace is gone.
            Err(error) if matches!(error.code(), Some(404 | 409)) => Ok(()),
            outcome => outcome.map(drop),
        }
    }

    /// `kubectl describe` shows an Event only if it has the object's uid.
    async fn reference(&self, subject: &Subject) -> Value {
        let own = &self.namespace;
        match subject {
            Subject::Pod(pod) | Subject::EvictedPod(pod) => json!({
                "apiVersion": "v1", "kind": "Pod",
                "namespace": *pod.key.namespace, "name": pod.key.name, "uid": pod.uid,
            }),
            Subject::Node { name, uid } => {
                json!({"apiVersion": "v1", "kind": "Node", "name": name, "uid": uid})
            }
            Subject::Lease { name, uid } => json!({
                "apiVersion": "coordination.k8s.io/v1", "kind": "Lease",
                "namespace": own, "name": name, "uid": uid,
            }),
            Subject::ConfigMap(name) => {
                self.limiter.wait().await;
                let path = paths::member(&paths::config_maps(own), name);
                let stored = self.api.get(&path).await.unwrap_or_default();
                json!({
                    "apiVersion": "v1", "kind": "ConfigMap",
                    "namespace": own, "name": name, "uid": stored["metadata"]["uid"],
                })
            }
        }
    }
}

/// A DNS subdomain, however long or odd the object's name is.
fn event_name(object: &str, serial: i128) -> String {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let stem: String =
        object.chars().take(200).map(|c| if is_plain(c) { c } else { '-' }).collect();
    match stem.trim_matches('-') {
        "" => format!("{serial:x}"),
        stem => format!("{stem}.{serial:x}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_object_name_gives_a_valid_event_name() {
        assert_eq!(event_name("web-1", 255), "web-1.ff");
        assert_eq!(event_name("Sys:é.node-", 255), "ys---node.ff");
        assert_eq!(event_name("::", 255), "ff");
        assert!(event_name(&"n".repeat(253), i128::MAX).len() <= 253);
    }
}
