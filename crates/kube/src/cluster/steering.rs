//! The writes that steer pods, and taking them back at shutdown.

use std::sync::{
    Mutex, PoisonError,
    atomic::{AtomicBool, Ordering},
};

use futures::future::join_all;
use http::Method;
use windlass_apiserver::ApiError;
use windlass_engine::{ClusterError, MarkEdit};
use windlass_model::{Kind, Node, NodeMarks, OrderedMap, Pod, Sym, Taint, names};

use super::{KubeCluster, missing_or_failed};
use crate::paths;

/// The nodes that may have a steering taint of this process.
pub(super) type SteeredNodes = Mutex<OrderedMap<Sym, Node>>;

fn steers(taint: &Taint) -> bool {
    taint.key == names::HOLD_TAINT || taint.key == names::DIVERSION_TAINT
}

impl KubeCluster {
    /// Lifts the steering taints, which another autoscaler would not. Call it before releasing the Lease.
    pub async fn stop_steering(&self) {
        let nodes = self.with_steered(std::mem::take);
        let lift = |marks: &mut NodeMarks| marks.taints.retain(|it| !steers(it));
        join_all(nodes.values().map(|node| self.edit_marks(node, &lift, false))).await;
    }

    pub(super) async fn steer_node(
        &self,
        node: &Node,
        edit: MarkEdit<'_>,
    ) -> Result<(), ClusterError> {
        self.with_steered(|it| it.insert(node.name.clone(), node.clone()));
        let is_marked = AtomicBool::new(true);
        let noted = |marks: &mut NodeMarks| {
            edit(marks);
            is_marked.store(marks.taints.iter().any(steers), Ordering::Relaxed);
        };
        let outcome = self.edit_marks(node, &noted, false).await;
        if outcome == Err(ClusterError::NotFound) || (outcome.is_ok() && !is_marked.into_inner()) {
            self.with_steered(|it| it.swap_remove(&node.name));
        }
        outcome
    }

    fn with_steered<T>(&self, action: impl FnOnce(&mut OrderedMap<Sym, Node>) -> T) -> T {
        action(&mut self.steered.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// Cluster Autoscaler's RBAC allows an update of the status, and no patch.
    pub(super) async fn write_nomination(
        &self,
        pod: &Pod,
        node: Option<&Sym>,
    ) -> Result<(), ClusterError> {
        let path =
            paths::member(&paths::collection(Kind::Pod, Some(&pod.key.namespace)), &pod.key.name);
        let failed = |error: ApiError| match error.code() {
            Some(403) => ClusterError::Denied(error.to_string()),
            _ => missing_or_failed(error),
        };
        let mut object = self.api.get(&path).await.map_err(failed)?;
        let nominated = object["status"]["nominatedNodeName"].as_str().filter(|it| !it.is_empty());
        if object["metadata"]["uid"] != *pod.uid
            || !object["spec"]["nodeName"].is_null()
            || nominated != pod.nominated_node.as_deref()
            || !object["status"].is_object()
        {
            return Ok(());
        }
        object["status"]["nominatedNodeName"] = node.map(Sym::as_str).into();
        self.require_lease()?;
        self.api
            .write(Method::PUT, &format!("{path}/status"), &object)
            .await
            .map(drop)
            .map_err(failed)
    }
}
