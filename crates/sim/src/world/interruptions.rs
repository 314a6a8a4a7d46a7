//! Warnings that an instance will be taken: the queue, the lifecycle hook and a termination handler.

use std::time::Duration;

use rand::{RngExt, seq::SliceRandom};
use tokio::sync::oneshot;
use windlass_cloud::Delivery;
use windlass_model::{
    GroupId, InstanceState, Interruption, InterruptionKind, Sym, Taint, TaintEffect, names,
};

use super::{World, pods::Cause};
use crate::Fact;

/// As in the queue that the Terraform module makes.
const RETENTION: Duration = Duration::from_secs(300);
const VISIBILITY: Duration = Duration::from_secs(20);
const BATCH: usize = 10;
const HANDLER_RETRY: Duration = Duration::from_secs(5);

/// Delivers each message at least once, in any order.
#[derive(Default)]
pub(super) struct Queue {
    messages: Vec<Message>,
    /// Ends a long poll.
    poll: Option<oneshot::Sender<()>>,
}

struct Message {
    receipt: String,
    interruption: Interruption,
    sent: Duration,
    visible: Duration,
}

impl World {
    pub(super) fn interrupt(
        &mut self,
        node: &Sym,
        kind: InterruptionKind,
        notice: Duration,
        handler: bool,
    ) {
        let Some((group, instance)) = self.instance_of(node) else { return };
        self.record(Fact::Warned { node: node.clone(), kind, notice });
        if handler {
            let key = format!("{}spot-itn", names::TERMINATION_HANDLER_PREFIX);
            self.edit_node(node, |it| {
                it.marks.taints.push(Taint::new(key, "", TaintEffect::NoSchedule))
            });
            self.drain_as_handler(node.clone());
        } else {
            let has_deadline =
                matches!(kind, InterruptionKind::Reclaim | InterruptionKind::Maintenance);
            let (sent, deadline) = (self.time(), has_deadline.then(|| self.time_in(notice)));
            let it = Interruption { instance: instance.clone(), kind, sent, deadline };
            self.enqueue(Interruption { instance: "i-of-another-cluster".into(), ..it.clone() });
            self.enqueue(it.clone());
            if self.rng.random() {
                self.after_about(VISIBILITY, |world| world.enqueue(it));
            }
        }
        if kind == InterruptionKind::LifecycleHook {
            self.edit_group(&group, |it| it.lifecycle.hooked.push(instance.clone()));
            self.set_state(&group, |it| it.id == instance, InstanceState::Deleting);
            self.converge_soon(&group);
            self.after(notice, move |world| world.complete_hook(&group, &instance));
        } else if kind != InterruptionKind::Rebalance {
            let node = node.clone();
            self.after(notice, move |world| _ = world.reclaim(&node));
        }
    }

    pub fn complete_hook(&mut self, group: &GroupId, instance: &Sym) {
        if self.groups[group].group.lifecycle.hooked.contains(instance) {
            self.edit_group(group, |it| it.lifecycle.hooked.retain(|it| it != instance));
            self.end_instance(group, instance);
        }
    }

    /// It evicts whatever PDBs allow, and buys nothing.
    fn drain_as_handler(&mut self, node: Sym) {
        for pod in self.cluster.pods_on(&node).to_vec() {
            if !pod.is_node_bound() && pod.termination.is_none() && self.ask_budgets(&pod).is_ok() {
                self.stop_pod(&pod.key, None, Cause::Disruption);
            }
        }
        if self.instance_of(&node).is_some() {
            self.after(HANDLER_RETRY, |world| world.drain_as_handler(node));
        }
    }

    fn enqueue(&mut self, interruption: Interruption) {
        let (receipt, now) = (self.next_serial().to_string(), self.now);
        self.queue.messages.push(Message { receipt, interruption, sent: now, visible: now });
        self.queue.poll.take().map(|poll| poll.send(()));
    }

    /// Ends when a message is sent. `None` if one is waiting already.
    pub fn await_message(&mut self) -> Option<oneshot::Receiver<()>> {
        let (now, (poll, sent)) = (self.now, oneshot::channel());
        self.queue.poll = Some(poll);
        self.queue.messages.iter().all(|it| it.visible > now).then_some(sent)
    }

    pub fn receive_messages(&mut self) -> Delivery {
        let (now, messages, mut delivery) =
            (self.now, &mut self.queue.messages, Delivery::default());
        messages.retain(|it| now - it.sent < RETENTION);
        messages.shuffle(&mut self.rng);
        for message in messages.iter_mut().filter(|it| it.visible <= now).take(BATCH) {
            message.visible = now + VISIBILITY;
            delivery.interruptions.push(message.interruption.clone());
            delivery.receipts.push(message.receipt.clone());
        }
        delivery
    }

    pub fn delete_messages(&mut self, receipts: &[String]) {
        self.queue.messages.retain(|it| !receipts.contains(&it.receipt));
    }
}
