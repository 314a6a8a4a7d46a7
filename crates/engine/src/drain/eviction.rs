//! Evicts a node's pods, band by band, and waits for them to go.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures::future::join_all;
use tokio::time::{Instant, sleep};
use windlass_model::{GoDuration, OrderedSet, Pod, PodKey};
use windlass_planner::{Fate, Wait};

use super::{Drain, POLL_INTERVAL, Stop};
use crate::{ClusterError, Decision, Grace};

/// What a pod gets to disappear in, beyond the longest grace period.
const EXIT_ALLOWANCE: Duration = Duration::from_secs(30);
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

    /// Takes the pods of the next size. Once all have been asked, takes those that were refused.
    fn next_wave(&mut self) -> Vec<Arc<Pod>> {
        self.waves += 1;
        let is_last = self.best_effort || self.waves >= MOST_WAVES;
        let largest = self.largest_unasked().filter(|_| !is_last).cloned();
        let is_due = |pod: &mut Arc<Pod>| {
            largest.as_ref().is_none_or(|it| it.shape.requests == pod.shape.requests)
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
}

impl Drain<'_> {
    pub(super) async fn evict_all(&self, pods: Vec<(Arc<Pod>, Fate)>) -> Result<(), Stop> {
        for band in self.bands(pods) {
            self.drain_band(band).await?;
        }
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
            _ => matches!(fate, Fate::Moves | Fate::Exits),
        });
        // The largest go first, while there is most room for them.
        pods.sort_by_key(|(pod, _)| self.removal.pods.iter().position(|it| it.key == pod.key));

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
    async fn drain_band(&self, mut band: Band) -> Result<(), Stop> {
        let limit = self.context.settings.drain.max_eviction_time;
        let (mut progressed, mut pause) = (Instant::now(), FIRST_POLL);
        loop {
            self.context.may_drain().map_err(Stop::CalledOff)?;
            let refusal = self.ask_to_leave(&mut band).await;
            if !band.exiting.is_empty() {
                progressed = Instant::now();
            }
            if let Some((pod, error)) = refusal.filter(|_| progressed.elapsed() >= limit) {
                let why = format!(
                    "pod {} could not be evicted within --max-pod-eviction-time={}: {error}",
                    pod.key,
                    GoDuration(limit)
                );
                for pod in band.to_evict {
                    self.context.announce(Decision::EvictionFailed { pod, error: error.clone() });
                }
                return Err(Stop::Failed(why));
            }
            if band.largest_unasked().is_some() {
                sleep(WAVE_GAP).await;
            } else {
                sleep(pause).await;
                pause = (pause * 2).min(POLL_INTERVAL);
            }
            self.see_who_left(&mut band).await?;
            if band.to_evict.is_empty() && band.exiting.is_empty() {
                return Ok(());
            }
        }
    }

    /// Asks once for each pod of a wave, and gives the first refusal.
    async fn ask_to_leave(&self, band: &mut Band) -> Option<(Arc<Pod>, ClusterError)> {
        let cluster = &self.context.ports.cluster;
        // Where the pods would go is unknown meanwhile. A short gap only delays the drain.
        if !cluster.watches_are_current() {
            let stale = ClusterError::Failed(Wait::StaleWatches.to_string());
            return Some((band.to_evict.first()?.clone(), stale));
        }
        let pods = band.next_wave();
        let answers = join_all(pods.iter().map(|pod| cluster.evict(pod, band.grace(pod)))).await;
        let mut refusal = None;
        for (pod, answer) in pods.into_iter().zip(answers) {
            match answer {
                Ok(()) => {
                    if !band.best_effort {
                        let node = self.removal.node.name.clone();
                        self.context.announce(Decision::Evicted { pod: pod.clone(), node });
                    }
                    band.exiting.push((pod, Instant::now()));
                }
                Err(error) if error == ClusterError::NotFound || band.best_effort => {}
                Err(error) => {
                    refusal.get_or_insert((pod.clone(), error));
                    band.to_evict.push(pod);
                }
            }
        }
        refusal
    }

    /// A failed read changes nothing: the deadlines end a drain that cannot see.
    async fn see_who_left(&self, band: &mut Band) -> Result<(), Stop> {
        if let Ok(pods) = self.context.ports.cluster.read_pods_on(&self.removal.node.name).await {
            let mut pods = self.check_pods(pods)?;
            if self.removal.unready {
                pods.retain(|(_, fate)| !matches!(fate, Fate::Ignored | Fate::Overdue));
            }
            let now_is =
                |pod: &Pod| pods.iter().find(|(it, _)| it.key == pod.key && it.uid == pod.uid);
            band.exiting.retain(|(pod, _)| now_is(pod).is_some());
            for pod in std::mem::take(&mut band.to_evict) {
                match now_is(&pod).map(|(it, _)| it.termination) {
                    Some(None) => band.to_evict.push(pod),
                    Some(Some(_)) => band.exiting.push((pod, Instant::now())),
                    None => {}
                }
            }
        }
        let is_late = |(pod, since): &(Arc<Pod>, Instant)| since.elapsed() > band.patience(pod);
        match band.exiting.iter().position(is_late) {
            Some(_) if band.best_effort => band.exiting.clear(),
            Some(index) => {
                let pod = &band.exiting[index].0;
                let waited = GoDuration(band.patience(pod));
                return Err(Stop::Failed(format!("pod {} did not stop within {waited}", pod.key)));
            }
            None => {}
        }
        Ok(())
    }
}
