//! Evicts a node's pods, band by band, and waits for them to go.

use std::{collections::BTreeMap, pin::pin, sync::Arc, time::Duration};

use futures::{FutureExt, StreamExt, future::FusedFuture, stream::FuturesUnordered};
use tokio::time::{Instant, sleep, timeout};
use windlass_model::{GoDuration, Node, OrderedSet, OwnerKind, Pdb, Pod, PodKey};
use windlass_plan::{Route, Wait};
use windlass_planner::Fate;

use super::{Drain, POLL_INTERVAL, Stop};
use crate::{ClusterError, Decision, Grace, context::Context, steering::Diversions};

/// What a pod gets to disappear in, beyond the longest grace period.
pub(super) const EXIT_ALLOWANCE: Duration = Duration::from_secs(30);
const FIRST_POLL: Duration = Duration::from_millis(500);
/// Time for one wave's pods to be made again and bound before smaller ones compete for their room.
const WAVE_GAP: Duration = Duration::from_millis(500);
const MOST_WAVES: u32 = 8;

/// Pods that are evicted together.
struct Band {
    /// The longest grace period. Zero is no limit.
    limit: Duration,
    /// The drain goes on whether or not these leave.
    best_effort: bool,
    /// The largest first.
    to_evict: Vec<Arc<Pod>>,
    asked: OrderedSet<PodKey>,
    waves: u32,
    /// With when each was told to.
    exiting: Vec<(Arc<Pod>, Instant)>,
}

impl Band {
    fn new(limit: Duration, best_effort: bool) -> Self {
        let (to_evict, exiting) = (Vec::new(), Vec::new());
        Self { limit, best_effort, to_evict, asked: OrderedSet::default(), waves: 0, exiting }
    }

    fn largest_unasked(&self) -> Option<&Arc<Pod>> {
        self.to_evict.iter().find(|pod| !self.asked.contains(&pod.key))
    }

    /// The pod that the next wave is made around. `None` if that takes all that are left.
    fn leader(&self, route: &Route) -> Option<&Arc<Pod>> {
        let is_last = self.best_effort || (route.homes.is_empty() && self.waves + 1 >= MOST_WAVES);
        // Refused pods go to the back, so each home gets its turn again.
        let refused = self.to_evict.first().filter(|it| route.homes.contains_key(&it.key));
        self.largest_unasked().or(refused).filter(|_| !is_last)
    }

    /// Takes the pods for the next home, or else of the next size. Once all have been asked, takes
    /// those that were refused.
    fn next_wave(&mut self, route: &Route) -> Vec<Arc<Pod>> {
        let leader = self.leader(route).cloned();
        self.waves += 1;
        let is_due = |pod: &mut Arc<Pod>| {
            leader.as_ref().is_none_or(|it| match route.homes.get(&it.key) {
                Some(home) => route.homes.get(&pod.key) == Some(home),
                None => it.shape.requests == pod.shape.requests,
            })
        };
        let wave: Vec<_> = self.to_evict.extract_if(.., is_due).collect();
        self.asked.extend(wave.iter().map(|pod| pod.key.clone()));
        wave
    }

    fn grace(&self, pod: &Pod) -> Duration {
        if self.limit.is_zero() { pod.eviction.grace } else { pod.eviction.grace.min(self.limit) }
    }

    fn patience(&self, pod: &Pod) -> Duration {
        match self.best_effort {
            true => self.grace(pod).min(EXIT_ALLOWANCE),
            false => self.grace(pod).max(self.limit).saturating_add(EXIT_ALLOWANCE),
        }
    }

    /// Takes in which pods are still on the node, and which of them are terminating.
    fn follow(&mut self, pods: &[(Arc<Pod>, Fate)]) {
        let now_is = |pod: &Pod| pods.iter().find(|(it, _)| it.key == pod.key && it.uid == pod.uid);
        self.exiting.retain(|(pod, _)| now_is(pod).is_some());
        for pod in std::mem::take(&mut self.to_evict) {
            match now_is(&pod).map(|(it, _)| it.termination) {
                Some(None) => self.to_evict.push(pod),
                Some(Some(_)) => self.exiting.push((pod, Instant::now())),
                None => {}
            }
        }
    }

    fn check_exits(&mut self) -> Result<(), Stop> {
        let is_late = |(pod, since): &&(Arc<Pod>, Instant)| since.elapsed() > self.patience(pod);
        match self.exiting.iter().find(is_late) {
            Some(_) if self.best_effort => self.exiting.clear(),
            Some((pod, _)) => {
                let waited = GoDuration(self.patience(pod));
                return Err(Stop::Failed(format!("pod {} did not stop within {waited}", pod.key)));
            }
            None => {}
        }
        Ok(())
    }
}

impl Drain<'_> {
    /// `budgets` are as the drain found them. From then on the eviction API enforces them.
    pub(super) async fn evict_all(
        &self,
        pods: Vec<(Arc<Pod>, Fate)>,
        pdbs: &[Pdb],
    ) -> Result<(), Stop> {
        let mut diversions = Diversions::new(self.context, &self.removal.route.rivals);
        for band in self.bands(pods) {
            self.drain_band(band, pdbs, &mut diversions).await?;
        }
        diversions.send_to(None).await;
        Ok(())
    }

    /// Without priority bands, DaemonSet pods go last: the others may need them to shut down.
    fn bands(&self, mut pods: Vec<(Arc<Pod>, Fate)>) -> Vec<Band> {
        let settings = &self.context.settings.drain;
        let evict_daemons = match self.removal.pods.is_empty() {
            true => settings.evict_daemons_from_empty_nodes,
            false => settings.evict_daemons_from_occupied_nodes,
        };
        pods.retain(|(pod, fate)| match fate {
            Fate::Daemon => pod.eviction.evict_daemon.unwrap_or(evict_daemons),
            _ => matches!(fate, Fate::Moves | Fate::Evicted | Fate::Exits),
        });
        // The largest go first, while there is most room for them.
        let in_order = || self.removal.pods.iter().chain(&self.removal.expendable);
        // A StatefulSet's pod comes back only once it has stopped, so its home is the last to be set.
        let is_slow =
            |pod: &Pod| pod.owner.as_ref().is_some_and(|it| it.kind == OwnerKind::StatefulSet);
        let homes = &self.removal.route.homes;
        let late = OrderedSet::from_iter(
            self.removal.pods.iter().filter(|it| is_slow(it)).filter_map(|it| homes.get(&it.key)),
        );
        pods.sort_by_key(|(pod, _)| {
            (
                homes.get(&pod.key).is_some_and(|it| late.contains(it)),
                in_order().position(|it| it.key == pod.key),
            )
        });

        let mut bands = BTreeMap::new();
        for (pod, fate) in pods {
            let (rank, limit, best_effort) = match &settings.grace {
                Grace::Limit(limit) => {
                    ((fate == Fate::Daemon).into(), *limit, fate == Fate::Daemon)
                }
                Grace::ByPriority(levels) => {
                    let priority = pod.shape.priority.unwrap_or(0);
                    let level = levels.iter().filter(|(lowest, _)| *lowest <= priority).max();
                    let (rank, limit) = level.or(levels.iter().min()).copied().unwrap_or_default();
                    (rank, limit, false)
                }
            };
            let band = bands.entry(rank).or_insert_with(|| Band::new(limit, best_effort));
            match pod.termination {
                Some(_) => band.exiting.push((pod, Instant::now())),
                None => band.to_evict.push(pod),
            }
        }
        bands.into_values().collect()
    }

    /// A budget may let pods go only one at a time, so refusals are timed from when the last
    /// pod left. Otherwise slow pods would fail every drain half-way.
    async fn drain_band(
        &self,
        mut band: Band,
        pdbs: &[Pdb],
        diversions: &mut Diversions<'_>,
    ) -> Result<(), Stop> {
        let settings = &self.context.settings.drain;
        let limit = if self.is_roll() { settings.long_wait() } else { settings.max_eviction_time };
        let (mut progressed, mut pause) = (Instant::now(), FIRST_POLL);
        loop {
            let route = &self.removal.route;
            if let Some(leader) = band.leader(route) {
                diversions.send_to(route.homes.get(&leader.key)).await;
            }
            // From before the reads, so that whatever they are too early for stops the wave.
            let mut call_off = pin!(self.context.call_offs.signal(&self.removal.node.name).fuse());
            let hindrance = self.look_again(&mut band, pdbs).await?;
            band.check_exits()?;
            if band.to_evict.is_empty() && band.exiting.is_empty() {
                return Ok(());
            }
            self.context.may_drain().map_err(Stop::CalledOff)?;
            let waves = band.waves;
            let refusal = match hindrance {
                Some(error) => band.to_evict.first().map(|pod| (pod.clone(), error)),
                None => self.ask_to_leave(&mut band, &mut call_off).await,
            };
            if !band.exiting.is_empty() {
                progressed = Instant::now();
            }
            if let Some((pod, error)) = refusal.filter(|_| progressed.elapsed() >= limit) {
                let why = format!(
                    "pod {} could not be evicted within {}--max-pod-eviction-time={}: {error}",
                    pod.key,
                    if self.is_roll() { "three times " } else { "" },
                    GoDuration(settings.max_eviction_time)
                );
                for pod in band.to_evict {
                    self.context.announce(Decision::EvictionFailed { pod, error: error.clone() });
                }
                return Err(Stop::Failed(why));
            }
            if call_off.is_terminated() || (band.waves > waves && band.largest_unasked().is_some())
            {
                sleep(WAVE_GAP).await;
            } else if timeout(pause, call_off).await.is_ok() {
                // A failed read is tried again in the next round.
                let _ = self.look_at_node().await?;
            } else {
                pause = (pause * 2).min(POLL_INTERVAL);
            }
        }
    }

    /// Asks once for each pod of a wave, and gives the first refusal. A `call_off` drops the
    /// requests that are still waiting.
    async fn ask_to_leave(
        &self,
        band: &mut Band,
        call_off: impl Future<Output = ()>,
    ) -> Option<(Arc<Pod>, ClusterError)> {
        let Context { ports, job_claims, .. } = self.context;
        let mut left = band.next_wave(&self.removal.route);
        let ask = |pod: &Arc<Pod>| {
            let (pod, grace) = (pod.clone(), band.grace(pod));
            async move {
                job_claims.note_asked(&pod);
                (ports.cluster.evict(&pod, grace).await, pod)
            }
        };
        let mut answers =
            pin!(left.iter().map(ask).collect::<FuturesUnordered<_>>().take_until(call_off));
        let mut refusal = None;
        while let Some((answer, pod)) = answers.next().await {
            match answer {
                Ok(()) => {
                    self.announce_eviction(&pod);
                    band.exiting.push((pod.clone(), Instant::now()));
                }
                Err(error) if error == ClusterError::NotFound || band.best_effort => {}
                Err(error) => {
                    refusal.get_or_insert((pod, error));
                    continue;
                }
            }
            left.retain(|it| it.key != pod.key);
        }
        band.to_evict.append(&mut left);
        refusal
    }

    /// Sees who has left, and applies the rules again. Gives what holds back the next wave for now,
    /// such as a failed read: the deadlines end a drain that cannot see.
    async fn look_again(
        &self,
        band: &mut Band,
        pdbs: &[Pdb],
    ) -> Result<Option<ClusterError>, Stop> {
        let cluster = &self.context.ports.cluster;
        let pods = match cluster.read_pods_on(&self.removal.node.name).await {
            Ok(pods) => pods,
            Err(error) => return Ok(Some(error)),
        };
        let mut fates = self.check_pods(pods.clone(), pdbs, self.removal.is_unready())?;
        if self.removal.is_unready() {
            fates.retain(|(_, fate)| !matches!(fate, Fate::Ignored | Fate::Overdue));
        }
        band.follow(&fates);
        if band.to_evict.is_empty() {
            return Ok(None);
        }
        let was_ready = self.removal.node.conditions.ready;
        let mut objection = self.job_objection(&pods, !was_ready).await;
        let node = self.look_at_node().await?;
        if was_ready && node.as_ref().is_ok_and(|it| !it.conditions.ready) {
            objection = self.job_objection(&pods, true).await;
        }
        // A failure that the Job is just counting may show twice, so an objection may pass.
        let objection = match objection {
            Ok(keep) => keep.map(|keep| ClusterError::EvictionRefused(keep.to_string())),
            Err(error) => Some(error),
        };
        // Where the pods would go is unknown meanwhile. A short gap only delays the drain.
        let stale = (!cluster.watches_are_current())
            .then(|| ClusterError::Failed(Wait::StaleWatches.to_string()));
        Ok(objection.or(node.err()).or(stale))
    }

    /// Like `check_node`, but a failed read does not end the drain.
    pub(super) async fn look_at_node(&self) -> Result<Result<Node, ClusterError>, Stop> {
        match self.check_node().await {
            Ok(node) => Ok(Ok(node)),
            Err(Stop::Failed(why)) => Ok(Err(ClusterError::Failed(why))),
            Err(stop) => Err(stop),
        }
    }
}
