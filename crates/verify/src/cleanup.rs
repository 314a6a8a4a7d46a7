//! Takes out what the run has added: the request, the instance or the node, as far as it got.

use std::{sync::Arc, time::Duration};

use tokio::time::Instant;
use windlass_cloud::{Drained, Replacement, Retry, Withdrawal};
use windlass_engine::ClusterError;
use windlass_model::{
    CloudError, CloudErrorKind, Group, Instance, Node, NodeMarks, Pod, SafeToEvict, ScaleIn, Sym,
};
use windlass_planner::machine_name;

use crate::{Verification, run::Stopped};

/// A read may lag behind a write by this much, so no sooner does one show that a write had no effect.
const READ_LAG: Duration = Duration::from_secs(20);
const GRACE_PERIOD: Duration = Duration::from_secs(600);
const CLEAN_UP: &str = "clean up";
const DRAIN: &str = "drain the Node";

impl Verification {
    pub(crate) async fn clean_up(&mut self) -> Result<(), Stopped> {
        let (began, mut removed) = (Instant::now(), None);
        let outcome = self.take_out(began, &mut removed).await;
        let outcome = match (outcome, &removed) {
            (Ok(()), Some(instance)) => self.await_the_end(instance).await,
            (outcome, _) => outcome,
        };
        outcome.map_err(|why| {
            let Group { id, desired, .. } = &self.before;
            let fix = match &removed {
                Some(instance) => {
                    format!("drain and end its instance {instance}, if that is still there")
                }
                None => "end the instance that it launches, if it launches one".into(),
            };
            self.setup.fail(
                began,
                CLEAN_UP,
                format!("{why}. Bring {id} back to {desired} nodes: {fix}"),
            )
        })
    }

    /// Ends once a removal has been sent, or nothing is left to remove. `chosen` is told of the
    /// instance as soon as there is one.
    async fn take_out(&mut self, began: Instant, chosen: &mut Option<Sym>) -> Result<(), String> {
        let mut is_withdrawn = false;
        loop {
            let state = match self.read().await {
                Err(error) => error.to_string(),
                Ok(group) => match self.newcomer(&group) {
                    Some(instance)
                        if group.desired > self.before.desired + 1
                            && self.is_busy(&group, instance) =>
                    {
                        return Err(
                            "somebody else has grown the group too, and its new nodes are busy"
                                .into(),
                        );
                    }
                    Some(instance) => {
                        *chosen = Some(instance.id.clone());
                        match self.remove(&group, instance).await? {
                            None => return Ok(()),
                            Some(error) => error.to_string(),
                        }
                    }
                    None if group.desired > self.before.desired && !is_withdrawn => {
                        is_withdrawn = self.withdraw(&group).await?;
                        "the cloud still owes the instance, and would choose one itself if the size were lowered".into()
                    }
                    None if is_withdrawn || chosen.is_some() || began.elapsed() > READ_LAG => {
                        self.setup.ok(began, CLEAN_UP, "the group is as it was");
                        return Ok(());
                    }
                    None => "it is not known whether the group has grown".into(),
                },
            };
            self.pause(began, 1).await.map_err(|why| format!("{why}, and {state}"))?;
        }
    }

    async fn withdraw(&self, group: &Group) -> Result<bool, String> {
        let turn = self.groups.lock_group(&group.id).await;
        let is_idle = |it| self.node_of(group, it).is_some() && !self.is_busy(group, it);
        // While its launches fail and none of its nodes is busy, a lower size can cost no pod.
        let group = &match group.launch_failure.is_some() && group.live().all(is_idle) {
            true => Group { scale_in: ScaleIn::Impossible, ..group.clone() },
            false => group.clone(),
        };
        let again = async {
            let now = turn.read(&mut Retry::new(rand::random())).await?;
            Ok(Some(Group { scale_in: group.scale_in, ..now }))
        };
        match turn.withdraw(group, group.desired - 1, again).await {
            Ok(outcome) => Ok(outcome == Withdrawal::Done),
            Err(error) if error.kind == CloudErrorKind::Denied => Err(error.to_string()),
            Err(_) => Ok(false),
        }
    }

    /// Gives the error of a try that is safe to repeat.
    async fn remove(
        &mut self,
        group: &Group,
        instance: &Instance,
    ) -> Result<Option<CloudError>, String> {
        self.catch_up();
        let node = self.node_of(group, instance);
        let name = instance.provider_id.as_ref().map(machine_name).filter(|_| node.is_none());
        let is_namesake = |it: &&Arc<Node>| it.provider_id.as_ref().map(machine_name) == name;
        // Its Node may have an id that is spelled otherwise, and pods.
        let is_index = name.as_ref().is_none_or(|it| it.parse::<u64>().is_ok());
        if let Some(other) =
            self.cluster.nodes.values().find(is_namesake).filter(|_| !is_index).cloned()
        {
            self.drain(&other).await?;
        }
        if let Some(node) = &node {
            self.drain(node).await?;
        }
        let turn = self.groups.lock_group(&self.before.id).await;
        let group = match turn.read(&mut Retry::new(rand::random())).await {
            Ok(group) => group,
            Err(error) => return Ok(Some(error)),
        };
        let Some(instance) = group.live().find(|it| it.id == instance.id) else { return Ok(None) };
        let outcome = match &node {
            Some(node) => {
                turn.remove_nodes(&group, &[Drained { instance, node, is_reusable: false }]).await
            }
            None => turn.remove(&group, instance, Replacement::None).await,
        };
        match outcome {
            Err(error) if error.kind == CloudErrorKind::Throttled => Ok(Some(error)),
            // Sending it again after an unclear answer could shrink the group twice.
            Err(error) if error.kind != CloudErrorKind::Transient => Err(error.to_string()),
            _ => Ok(None),
        }
    }

    /// Pods that were waiting may have landed on it. They are evicted within their budgets.
    async fn drain(&mut self, node: &Arc<Node>) -> Result<(), String> {
        let (began, cluster) = (Instant::now(), self.setup.cluster.clone());
        loop {
            match cluster.edit_node(node, &|marks: &mut NodeMarks| marks.cordoned = true).await {
                Ok(()) => break,
                Err(ClusterError::NotFound) => return Ok(()),
                Err(error) => {
                    let state = format!("{} cannot be cordoned: {error}", node.name);
                    self.pause(began, 1).await.map_err(|why| format!("{why}, and {state}"))?;
                }
            }
        }
        if !node.marks.cordoned {
            self.setup.ok(began, "update nodes", format!("may cordon a Node, here {}", node.name));
        }
        let (began, mut evicted) = (Instant::now(), 0);
        let mut state = "its pods have yet to be listed".to_owned();
        loop {
            // The first pause lets the scheduler see the cordon.
            self.pause(began, 1).await.map_err(|why| format!("{why}, and {state}"))?;
            let mut pods = match cluster.read_pods_on(&node.name).await {
                Ok(pods) => pods,
                Err(error) => {
                    state = format!("the pods of {} cannot be listed: {error}", node.name);
                    continue;
                }
            };
            pods.retain(|it| !it.is_node_bound());
            let Some(first) = pods.first() else { break };
            if let Some(pod) = pods.iter().find(|it| it.termination.is_none() && must_stay(it)) {
                return Err(format!(
                    "{} has landed on {}, and may not be evicted",
                    pod.key, node.name
                ));
            }
            state = format!("{} is still on {}", first.key, node.name);
            for pod in pods.iter().filter(|it| it.termination.is_none()) {
                let began = Instant::now();
                match cluster.evict(pod, GRACE_PERIOD).await {
                    Ok(()) => {
                        evicted += 1;
                        self.setup.ok(
                            began,
                            "create pods/eviction",
                            format!("may evict a pod, here {}", pod.key),
                        );
                    }
                    Err(ClusterError::NotFound) => {}
                    Err(error) => state = format!("{} cannot be evicted: {error}", pod.key),
                }
            }
        }
        let proof = if evicted == 0 { "it had no pod to evict" } else { "its pods have gone" };
        self.setup.ok(began, DRAIN, proof);
        Ok(())
    }

    /// Asks the cloud itself, since the group cache would take our own write for granted.
    async fn await_the_end(&mut self, id: &Sym) -> Result<(), String> {
        let (began, cloud) = (Instant::now(), self.setup.cloud.clone());
        loop {
            let listing = cloud.read_groups(std::slice::from_ref(&self.before.id)).await;
            let state = match listing.map(|mut it| it.groups.pop()) {
                Ok(Some(group)) if group.live().any(|it| it.id == *id) => {
                    format!("{id} is still in the group")
                }
                Ok(Some(group))
                    if group.desired
                        != self.before.desired + self.newcomers(&group).count() as u32 =>
                {
                    format!("the group's size is {}", group.desired)
                }
                Ok(Some(group)) => {
                    let mut old = self.before.live();
                    return match old.find(|old| group.live().all(|it| it.id != old.id)) {
                        Some(lost) => Err(format!("its instance {} has gone too", lost.id)),
                        None => {
                            let proof = format!(
                                "{id} is ending, no other is, and the size is {} again",
                                group.desired
                            );
                            self.setup.ok(began, "wait for the group", proof);
                            Ok(())
                        }
                    };
                }
                Ok(None) => "the group cannot be read".into(),
                Err(error) => error.to_string(),
            };
            self.pause(began, 1).await.map_err(|why| format!("{why}, and {state}"))?;
        }
    }
}

/// It would not be made again, or has asked to be left alone.
fn must_stay(pod: &Pod) -> bool {
    pod.eviction.do_not_disrupt.is_some()
        || match pod.eviction.safe_to_evict {
            SafeToEvict::Yes => false,
            SafeToEvict::Unstated => pod.owner.is_none(),
            SafeToEvict::No | SafeToEvict::OnCompletion => true,
        }
}
