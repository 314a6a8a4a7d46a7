//! Adds the node, and compares it with what the controller would have planned for.

use tokio::time::Instant;
use windlass_cloud::Retry;
use windlass_model::{CloudErrorKind, DeclaredTemplate, Group, InstanceState, Node, names};

use crate::{Verification, run::Stopped};

const INSTANCE: &str = "wait for the instance";
const NODE: &str = "wait for the Node";
/// An estimate may be this much too high before pods are bought nodes that they do not fit.
const TOLERANCE: f64 = 1.05;

impl Verification {
    /// False if it is certain that nothing was written. It is not interrupted, so that this is known.
    pub(crate) async fn grow(&mut self) -> bool {
        let (began, mut retry) = (Instant::now(), Retry::new(rand::random()));
        let turn = self.groups.lock_group(&self.before.id).await;
        let (from, mut group) = (self.before.desired, self.before.clone());
        let why = loop {
            let Err(shortfall) = turn.grow(&group, from + 1, &[]).await else { return true };
            match shortfall.error.kind {
                CloudErrorKind::Transient => return true,
                CloudErrorKind::Throttled if *self.setup.interruptions.borrow() > 0 => {
                    break "interrupted".into();
                }
                CloudErrorKind::Throttled if retry.again().await => {}
                _ => break shortfall.error.to_string(),
            }
            group = match turn.read(&mut retry).await {
                Ok(group) if group.desired == from => group,
                Ok(group) => break format!("somebody has set its size to {}", group.desired),
                Err(error) => break error.to_string(),
            };
        };
        self.setup.fail(began, "grow the group", format!("nothing was changed: {why}"));
        false
    }

    pub(crate) async fn await_node(&mut self) -> Result<(), Stopped> {
        let (began, mut call) = (Instant::now(), INSTANCE);
        let mut state = "the cloud lists no new instance".to_owned();
        loop {
            match self.read().await {
                Err(error) => state = error.to_string(),
                Ok(group) => {
                    let instance = self.newcomer(&group);
                    let failure = match instance.map(|it| &it.state) {
                        Some(InstanceState::Failed(error)) => Some(error),
                        _ => group.launch_failure.as_ref().map(|it| &it.error),
                    };
                    if let Some(error) = failure {
                        return Err(self.setup.fail(
                            began,
                            call,
                            format!("the launch failed: {error}"),
                        ));
                    }
                    if let Some(instance) = instance {
                        if std::mem::replace(&mut call, NODE) == INSTANCE {
                            self.setup.ok(
                                began,
                                INSTANCE,
                                format!("the cloud lists {}", instance.id),
                            );
                        }
                        state = match (self.node_of(&group, instance), &instance.provider_id) {
                            (Some(node), _) if is_ready(&node) => {
                                self.note_node(began, &group, &node);
                                return Ok(());
                            }
                            (Some(node), _) => format!("the Node {} is not Ready", node.name),
                            (None, Some(id)) => format!("no Node has the provider id {id}"),
                            (None, None) => format!("{} has no provider id", instance.id),
                        };
                    }
                }
            }
            if let Err(why) = self.pause(began, 0).await {
                return Err(self.setup.fail(began, call, format!("{why}, and {state}")));
            }
        }
    }

    fn note_node(&self, began: Instant, group: &Group, node: &Node) {
        let proof = format!("{} is Ready, and its provider id is the instance's", node.name);
        self.setup.ok(began, NODE, proof);
        let (began, call) = (Instant::now(), "compare the Node with the template");
        match group.template.as_deref().map(|it| differences(it, node)) {
            Ok(found) if found.is_empty() => {
                self.setup.ok(
                    began,
                    call,
                    "it has the labels, taints and room that the group declares",
                );
            }
            Ok(found) => self.setup.warn(began, call, found.join("; ")),
            Err(why) => self.setup.warn(began, call, format!("the group has no template: {why}")),
        }
    }
}

fn is_ready(node: &Node) -> bool {
    node.conditions.ready && node.marks.taint(names::NOT_READY_TAINT).is_none()
}

fn differences(template: &DeclaredTemplate, node: &Node) -> Vec<String> {
    let labels = template.labels.iter().filter(|(key, value)| node.labels.get(key) != Some(value));
    let mut found =
        Vec::from_iter(labels.map(|(key, value)| format!("it lacks the label {key}={value}")));
    let taints = template.taints.iter().filter(|it| node.marks.taint(&it.key).is_none());
    found.extend(taints.map(|it| format!("it lacks the taint {}", it.key)));
    let mut expected = template.estimate.clone();
    expected.overlay(template.declared.iter());
    let sizes = [
        ("m of CPU", expected.cpu, node.allocatable.cpu),
        ("Mi of memory", expected.memory >> 20, node.allocatable.memory >> 20),
    ];
    let smaller =
        sizes.into_iter().filter(|(_, planned, real)| *planned as f64 > *real as f64 * TOLERANCE);
    found.extend(
        smaller.map(|(unit, planned, real)| format!("it offers {real}{unit}, not {planned}{unit}")),
    );
    found
}
