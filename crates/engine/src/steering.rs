//! The writes that steer pods. Each is only a hint, so one that fails is not tried again here.

use std::sync::Arc;

use futures::{StreamExt, future::join_all, stream};
use windlass_model::{Node, NodeMarks, OrderedSet, Pod, Sym, Taint, TaintEffect, names};
use windlass_plan::Outcome;

use crate::{ClusterError, Decision, context::Context};

const NOMINATIONS_AT_ONCE: usize = 16;

fn set_taint(marks: &mut NodeMarks, key: &str, effect: TaintEffect, on: bool) {
    if on != marks.taint(key).is_some() {
        marks.taints.retain(|it| it.key != key);
        marks.taints.extend(on.then(|| Taint::new(key, "", effect)));
    }
}

/// A node that has turned Ready since the plan is left open.
pub(crate) async fn hold(context: &Context, node: &Node, on: bool) {
    let edit = |marks: &mut NodeMarks| {
        let on = on && marks.taint(names::NOT_READY_TAINT).is_some();
        set_taint(marks, names::HOLD_TAINT, TaintEffect::NoSchedule, on);
    };
    if let Err(error) = context.ports.cluster.edit_node_at_once(node, &edit).await {
        tracing::debug!(node = %node.name, %error, "could not hold or open a node");
    }
}

pub(crate) async fn nominate(context: &Context, pods: Vec<(Arc<Pod>, Option<Sym>)>) -> Outcome {
    let cluster = &context.ports.cluster;
    let write = |(pod, node): (Arc<Pod>, Option<Sym>)| async move {
        cluster.nominate(&pod, node.as_ref()).await
    };
    let mut answers = stream::iter(pods).map(write).buffer_unordered(NOMINATIONS_AT_ONCE);
    while let Some(answer) = answers.next().await {
        if let Err(ClusterError::Denied(why)) = answer {
            context.announce(Decision::SteeringDenied(why));
            return Outcome::Nominated { denied: true };
        }
    }
    Outcome::Nominated { denied: false }
}

pub(crate) async fn divert(context: &Context, node: &Node, on: bool) {
    let edit =
        |it: &mut _| set_taint(it, names::DIVERSION_TAINT, TaintEffect::PreferNoSchedule, on);
    if let Err(error) = context.ports.cluster.edit_node_at_once(node, &edit).await {
        tracing::debug!(node = %node.name, %error, "could not update a diversion");
    }
}

/// The soft taints with which a drain sends its pods to one node after the other.
pub(crate) struct Diversions<'a> {
    context: &'a Context,
    rivals: &'a [Arc<Node>],
    tainted: OrderedSet<&'a Sym>,
}

impl<'a> Diversions<'a> {
    pub fn new(context: &'a Context, rivals: &'a [Arc<Node>]) -> Self {
        Self { context, rivals, tainted: OrderedSet::default() }
    }

    /// `None` lifts them all. The planner lifts those that a drain leaves behind.
    pub async fn send_to(&mut self, home: Option<&Sym>) {
        let mut writes = Vec::new();
        for node in self.rivals {
            let on = home.is_some_and(|it| *it != node.name);
            if if on {
                self.tainted.insert(&node.name)
            } else {
                self.tainted.swap_remove(&node.name)
            } {
                writes.push(divert(self.context, node, on));
            }
        }
        join_all(writes).await;
    }
}
