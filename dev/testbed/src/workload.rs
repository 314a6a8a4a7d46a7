//! Workloads built from defaults, so that a test spells out only what matters.

use serde_json::{Value, json};

use crate::json::merge;

/// A Deployment whose pods have the label `app=NAME`.
#[derive(Clone)]
pub struct Workload {
    pub(crate) name: String,
    pub(crate) namespace: &'static str,
    pub(crate) replicas: usize,
    template: Value,
}

impl Workload {
    /// Each pod requests `cpu` and 512Mi.
    pub fn new(name: &str, replicas: usize, cpu: &str) -> Self {
        let requests = json!({"cpu": cpu, "memory": "512Mi"});
        let container =
            json!({"name": "main", "image": "pause", "resources": {"requests": requests}});
        let template =
            json!({"metadata": {"labels": {"app": name}}, "spec": {"containers": [container]}});
        Self { name: name.to_owned(), namespace: "default", replicas, template }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// Lays `changes` over the pod template.
    pub fn with(mut self, changes: Value) -> Self {
        merge(&mut self.template, changes);
        self
    }

    pub fn with_memory(mut self, memory: &str) -> Self {
        self.template["spec"]["containers"][0]["resources"]["requests"]["memory"] = json!(memory);
        self
    }

    pub fn in_namespace(self, namespace: &'static str) -> Self {
        Self { namespace, ..self }
    }

    pub fn selecting(self, label: &str, value: &str) -> Self {
        self.with(json!({"spec": {"nodeSelector": {label: value}}}))
    }

    /// Asks for one of an extended resource.
    pub fn needing(mut self, resource: &str) -> Self {
        self.template["spec"]["containers"][0]["resources"]["limits"][resource] = json!("1");
        self
    }

    pub fn deployment(&self) -> Value {
        let mut deployment = self.manifest("Deployment");
        deployment["spec"]["replicas"] = json!(self.replicas);
        deployment
    }

    /// A PodDisruptionBudget for its pods, with `limit` as in `{"minAvailable": 1}`.
    pub fn budget(&self, mut limit: Value) -> Value {
        limit["selector"] = json!({"matchLabels": {"app": self.name}});
        json!({
            "apiVersion": "policy/v1",
            "kind": "PodDisruptionBudget",
            "metadata": {"name": self.name, "namespace": self.namespace},
            "spec": limit,
        })
    }

    /// The same pod on every node, whatever the number of replicas.
    pub fn daemon_set(&self) -> Value {
        self.manifest("DaemonSet")
    }

    fn manifest(&self, kind: &str) -> Value {
        json!({
            "apiVersion": "apps/v1",
            "kind": kind,
            "metadata": {"name": self.name, "namespace": self.namespace},
            "spec": {"selector": {"matchLabels": {"app": self.name}}, "template": self.template},
        })
    }
}
