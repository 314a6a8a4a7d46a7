//! Empties a node that goes whatever the drain rules say. Pods still leave by the eviction API, so a
//! PDB holds for as long as the node does.

use std::{pin::pin, sync::Arc, time::Duration};

use futures::{
    FutureExt,
    future::{FusedFuture, join_all},
};
use tokio::time::{Instant, sleep};
use windlass_model::{Node, Pod};
use windlass_plan::{Blocker, Force, Wait};
use windlass_planner::{DrainJudge, Fate, Pdbs};

use super::{Drain, Stop, eviction::EXIT_ALLOWANCE, surge::Surges};
use crate::{Decision, Grace};

const POLL_INTERVAL: Duration = Duration::from_secs(2);
/// A pod is asked to leave this long before its grace period would no longer fit.
const MARGIN: Duration = Duration::from_secs(10);
/// An instance that is still busy this long after its deadline is not waited for.
const OVERTIME: Duration = Duration::from_mins(5);
const RECOVERED: &str = "it is Ready again";

impl Drain<'_> {
    pub(super) async fn empty_by_force(&self, force: Force) -> Result<(), Stop> {
        let (context, name) = (self.context, &self.removal.node.name);
        let mut room_ready = pin!(context.call_offs.room_ready(name).fuse());
        let (mut began, mut surges) = (Instant::now(), None::<Surges>);
        let time = match force {
            Force::Interruption(left) => left,
            Force::Dead => Duration::ZERO,
            Force::Deadline => context.settings.drain.long_wait(),
        };
        while began.elapsed() < time.saturating_add(OVERTIME) {
            context.may_drain().map_err(Stop::CalledOff)?;
            if let Ok(node) = self.look_at_node().await?
                && let Ok(mut pods) = context.ports.cluster.read_pods_on(name).await
                && context.may_remove().is_ok()
            {
                pods.retain(|pod| !pod.is_node_bound());
                if force == Force::Dead && node.conditions.ready {
                    return Err(Stop::CalledOff(RECOVERED.into()));
                } else if pods.is_empty() || !node.conditions.ready {
                    // Their controllers then need not wait for the Node to go.
                    self.evict_once(pods.iter()).await;
                    return Ok(());
                }
                let surges = match &mut surges {
                    Some(surges) => surges,
                    None => {
                        // A pod that cannot surge is evicted like any other.
                        let surges = surges.insert(Surges::default());
                        let _ = self.release(&pods, surges).await;
                        surges
                    }
                };
                surges.follow(context).await;
                let left = time.saturating_sub(began.elapsed());
                let is_due = |pod: &&Arc<Pod>| {
                    let may_go = force == Force::Deadline
                        || (room_ready.is_terminated() && self.is_unprotected(pod));
                    (may_go && !surges.awaits(pod))
                        || left <= self.grace(pod).saturating_add(MARGIN)
                };
                let evicted = self.evict_once(pods.iter().filter(is_due)).await;
                if force == Force::Deadline {
                    let now = context.now();
                    let is_stopping = |it: &Arc<Pod>| {
                        it.termination.is_some_and(|it| now.age(it.due) < EXIT_ALLOWANCE)
                    };
                    if evicted || pods.iter().any(is_stopping) {
                        began = Instant::now();
                    } else if left.is_zero() {
                        return Ok(());
                    }
                }
            }
            tokio::select! {
                biased;
                () = &mut room_ready, if !room_ready.is_terminated() => {}
                () = sleep(POLL_INTERVAL) => {}
            }
        }
        Err(Stop::CalledOff("it is still there and busy after its deadline".into()))
    }

    /// Whether the instance may be ended, with these pods on this node.
    pub(super) fn check_force(
        &self,
        force: Force,
        node: &Node,
        pods: &[Arc<Pod>],
    ) -> Result<(), Stop> {
        let tenant = pods.iter().find(|pod| !pod.is_node_bound());
        Err(Stop::CalledOff(match (force, node.marks.removal_ban(), tenant) {
            (_, Some(annotation), _) => format!("it is annotated {annotation}"),
            (Force::Dead, ..) if node.conditions.ready => RECOVERED.into(),
            (Force::Interruption(_), _, Some(pod)) if node.conditions.ready => {
                Wait::Pod(pod.key.clone()).to_string()
            }
            _ => return Ok(()),
        }))
    }

    /// The others keep their node for as long as they can, and may finish in that time.
    fn is_unprotected(&self, pod: &Pod) -> bool {
        let judge = DrainJudge {
            settings: &self.context.settings.planner,
            pdbs: &Pdbs::new([]),
            cluster: None,
            now: self.context.now(),
            protections: self.removal.protections,
            unready: false,
        };
        // Without the PDBs, the rule for system pods cannot tell.
        let fate = judge.judge(pod);
        !pod.is_short_lived()
            && pod.shape.pod_group.is_none()
            && matches!(
                fate,
                Ok(Fate::Moves | Fate::Evicted | Fate::Ignored) | Err(Blocker::SystemPod)
            )
    }

    fn grace(&self, pod: &Pod) -> Duration {
        match self.context.settings.drain.grace {
            Grace::Limit(limit) if !limit.is_zero() => pod.eviction.grace.min(limit),
            _ => pod.eviction.grace,
        }
    }

    /// Tells whether any pod was evicted.
    async fn evict_once<'p>(&self, pods: impl Iterator<Item = &'p Arc<Pod>>) -> bool {
        let ask = async |pod: &Arc<Pod>| {
            let is_evicted = self.context.ports.cluster.evict(pod, self.grace(pod)).await.is_ok();
            if is_evicted {
                self.announce_eviction(pod);
            }
            is_evicted
        };
        let running = Vec::from_iter(pods.filter(|pod| pod.termination.is_none()));
        join_all(running.into_iter().map(ask)).await.contains(&true)
    }

    pub(super) fn announce_eviction(&self, pod: &Arc<Pod>) {
        self.context
            .announce(Decision::Evicted { pod: pod.clone(), removal: self.removal.clone() });
    }
}
