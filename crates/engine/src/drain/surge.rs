//! Starts a pod's replacement before the pod is evicted.
//!
//! The pod is released from its ReplicaSet, which so makes another, while Services and PDBs still
//! select the old one. No spec changes, so an HPA or a GitOps controller has nothing to put back.
//! The pod itself says where it came from, so any later process can undo it.

use std::{sync::Arc, time::Duration};

use tokio::time::{Instant, sleep};
use windlass_model::{GoDuration, Health, ObjectKey, OrderedMap, Pod, Surge, Sym};
use windlass_plan::{Blocker, UnremovableReason};

use super::{Drain, Stop};
use crate::{ClusterError, Decision, context::Context};

const POLL_INTERVAL: Duration = Duration::from_secs(2);

/// The ReplicaSets whose pods have been released.
#[derive(Default)]
pub(super) struct Surges(OrderedMap<ObjectKey, Awaited>);

struct Awaited {
    pod: Arc<Pod>,
    /// How many ready pods it had before.
    ready: u32,
    min_ready: Duration,
    ready_since: Option<Instant>,
}

fn replica_set(pod: &Pod) -> Option<ObjectKey> {
    Some(ObjectKey::new(&pod.key.namespace, &pod.owner.as_ref()?.name))
}

impl Surges {
    pub fn awaits(&self, pod: &Pod) -> bool {
        pod.eviction.surge != Surge::No
            && replica_set(pod).is_some_and(|it| self.0.contains_key(&it))
    }

    /// Drops those whose new pods are available. A failed read is tried again next time.
    pub async fn follow(&mut self, context: &Context) {
        for (key, mut it) in std::mem::take(&mut self.0) {
            match context.ports.cluster.read_replicas(&key).await {
                Ok(None) => continue,
                // An HPA or a rollout may have lowered what is wanted meanwhile.
                Ok(Some(now)) if now.ready >= it.ready.min(now.wanted) => {
                    if it.ready_since.get_or_insert_with(Instant::now).elapsed() >= it.min_ready {
                        continue;
                    }
                }
                Ok(Some(_)) => it.ready_since = None,
                Err(_) => {}
            }
            self.0.insert(key, it);
        }
    }
}

impl Drain<'_> {
    /// Releases nothing unless all the pods can surge. One that is not ready has no uptime to lose.
    pub(super) async fn release(&self, pods: &[Arc<Pod>], surges: &mut Surges) -> Result<(), Stop> {
        let cluster = &self.context.ports.cluster;
        let surging = pods.iter().filter(|pod| {
            pod.eviction.surge != Surge::No
                && pod.termination.is_none()
                && pod.status.health == Health::Ready
        });
        let mut awaited = OrderedMap::default();
        for (pod, key) in surging.clone().filter_map(|pod| Some((pod, replica_set(pod)?))) {
            let is_resumed = pod.eviction.surge == Surge::Released;
            if !is_resumed && let Some(obstacle) = cluster.read_surge_obstacle(pod).await? {
                let blocker = Blocker::CannotSurge(obstacle);
                return Err(Stop::Failed(
                    UnremovableReason::Blocked { pod: pod.key.clone(), blocker }.to_string(),
                ));
            }
            if let Some(now) = cluster.read_replicas(&key).await? {
                let ready = if is_resumed { now.wanted } else { now.ready };
                let it = Awaited {
                    pod: pod.clone(),
                    ready,
                    min_ready: now.min_ready,
                    ready_since: None,
                };
                awaited
                    .entry(key)
                    .and_modify(|it: &mut Awaited| it.ready = it.ready.max(ready))
                    .or_insert(it);
            }
        }
        surges.0 = awaited;
        for pod in surging.filter(|it| it.eviction.surge == Surge::Wanted && surges.awaits(it)) {
            self.context.may_remove().map_err(Stop::CalledOff)?;
            match cluster.set_released(pod, true).await {
                Ok(()) => self.context.announce(Decision::Surging { pod: pod.clone() }),
                Err(ClusterError::NotFound) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }

    /// Ends once every pod that surges has an available replacement.
    pub(super) async fn surge(&self, pods: &[Arc<Pod>]) -> Result<(), Stop> {
        let (began, mut surges) = (Instant::now(), Surges::default());
        self.release(pods, &mut surges).await?;
        while let Some(Awaited { pod, min_ready, .. }) =
            surges.0.values().max_by_key(|it| it.min_ready)
        {
            let limit = self.context.settings.drain.long_wait().saturating_add(*min_ready);
            if began.elapsed() >= limit {
                let limit = GoDuration(limit);
                return Err(Stop::Failed(format!(
                    "the new pod for {} was not available within {limit}",
                    pod.key
                )));
            }
            sleep(POLL_INTERVAL).await;
            self.context.may_drain().map_err(Stop::CalledOff)?;
            let _ = self.look_at_node().await?;
            surges.follow(self.context).await;
        }
        Ok(())
    }
}

/// Gives a node's released pods back to their ReplicaSets, which then drop the pod that is less ready.
pub(super) async fn undo(context: &Context, node: &Sym) -> Result<(), ClusterError> {
    let cluster = &context.ports.cluster;
    let pods = cluster.read_pods_on(node).await?;
    let released =
        pods.iter().filter(|it| it.eviction.surge == Surge::Released && it.termination.is_none());
    for (pod, key) in released.filter_map(|pod| Some((pod, replica_set(pod)?))) {
        let outcome = match cluster.read_replicas(&key).await? {
            Some(_) => cluster.set_released(pod, false).await,
            // It would have been deleted with its ReplicaSet.
            None => cluster.evict(pod, pod.eviction.grace).await,
        };
        match outcome {
            Ok(()) => context.announce(Decision::SurgeUndone { pod: pod.clone() }),
            Err(ClusterError::NotFound) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}
