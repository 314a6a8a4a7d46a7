//! Starts and ends the pods that are bound to Nodes.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::Result;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{Shared, Step, objects};
use crate::client::Client;
use crate::json::{is_daemon, is_terminating, items, name_of, text};
use crate::lock;

pub(super) struct Pods {
    client: Client,
    shared: Arc<Mutex<Shared>>,
    /// When each pod, by its uid, began each step.
    began: BTreeMap<(String, Step), Instant>,
}

pub(super) fn path(pod: &Value) -> String {
    format!("/api/v1/namespaces/{}/pods/{}", text(&pod["metadata"]["namespace"]), name_of(pod))
}

impl Pods {
    pub fn new(client: Client, shared: Arc<Mutex<Shared>>) -> Self {
        Self { client, shared, began: BTreeMap::new() }
    }

    pub fn tick(&mut self, machine_exists: impl Fn(&str) -> bool) -> Result<()> {
        for pod in self.client.list("/api/v1/pods?fieldSelector=spec.nodeName!=")? {
            let node = text(&pod["spec"]["nodeName"]);
            let (exists, is_dead) =
                (machine_exists(&node), lock(&self.shared).dead.contains(&node));
            if !exists && !is_dead && !is_daemon(&pod) && pod["status"]["phase"] != "Failed" {
                lock(&self.shared).lost_pods.insert(name_of(&pod));
            }
            if !exists || !is_dead {
                self.tend(&pod, exists)?;
            }
        }
        Ok(())
    }

    fn tend(&mut self, pod: &Value, machine_exists: bool) -> Result<()> {
        let (path, phase) = (path(pod), &pod["status"]["phase"]);
        if !machine_exists || self.has_exited(pod)? {
            // A Job may keep its finalizer on a pod until the kubelet has reported a final phase.
            if phase != "Failed" && items(&pod["metadata"]["finalizers"]).next().is_some() {
                let failed = json!({"status": {"phase": "Failed"}});
                self.client.patch(&format!("{path}/status"), &failed)?;
            }
            self.client.delete(&format!("{path}?gracePeriodSeconds=0"))?;
        } else if phase == "Pending" && self.has_done(pod, Step::PodStart) {
            let mut conditions: Vec<_> = items(&pod["status"]["conditions"]).cloned().collect();
            conditions.push(objects::ready_condition("True"));
            let status = json!({"status": {"phase": "Running", "conditions": conditions}});
            self.client.patch(&format!("{path}/status"), &status)?;
        }
        Ok(())
    }

    fn has_exited(&mut self, pod: &Value) -> Result<bool> {
        if !is_terminating(pod) {
            return Ok(false);
        }
        let killed_at: Timestamp = text(&pod["metadata"]["deletionTimestamp"]).parse()?;
        Ok(self.has_done(pod, Step::PodExit) || killed_at <= Timestamp::now())
    }

    fn has_done(&mut self, pod: &Value, step: Step) -> bool {
        let key = (text(&pod["metadata"]["uid"]), step);
        let (began, shared) =
            (self.began.entry(key).or_insert_with(Instant::now), lock(&self.shared));
        let takes = shared.delays.get(&step).copied().unwrap_or(Duration::ZERO);
        began.elapsed() >= takes && !shared.held.contains(&step)
    }
}
