//! The cluster and the cloud as they really are, moved on by an agenda of timed actions.

mod batch;
mod buffers;
mod call_offs;
#[cfg(test)]
mod conformance;
mod cron_jobs;
mod decisions;
mod devices;
mod faults;
mod groups;
mod interruptions;
mod jobs;
mod launches;
mod nodes;
mod pdbs;
mod pods;
mod reasons;
mod scheduler;
mod state;
mod steps;
mod tally;
mod volumes;
mod watch;
mod workloads;

use std::{collections::BTreeMap, time::Duration};

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use windlass_engine::Settings;
use windlass_model::{
    ClusterState, GroupId, ObjectKey, OrderedMap, OrderedSet, PodKey, Sym, Timestamp,
};

use crate::{CallOff, Entry, Fact, Latency, RecordedEvent, Scenario, Source, checker::Checker};

pub(crate) type Action = Box<dyn FnOnce(&mut World) + Send>;

/// How long the control plane takes to react to a change.
const REACTION: Duration = Duration::from_millis(10);

pub(crate) struct World {
    /// Time since the start of the run.
    pub now: Duration,
    pub latency: Latency,
    pub cluster: ClusterState,
    pub checker: Checker,
    /// Kept only on request, since it grows with the length of the run.
    pub history: Option<Vec<(Duration, Fact)>>,
    pub timeline: Vec<Entry>,
    pub events: Vec<RecordedEvent>,
    pub faults: faults::Faults,
    pub watch: watch::Watch,
    pub rng: ChaCha8Rng,
    start: Timestamp,
    /// The autoscaler's own.
    namespace: Sym,
    agenda: BTreeMap<(Duration, u64), Action>,
    serial: u64,
    /// While the starting state is set up, pods are bound and ready at once.
    setting_up: bool,
    reaction_due: bool,
    /// A node has come or opened, or a pod has left one, since the scheduler last ran.
    has_new_room: bool,
    /// How many nodes the scheduler has looked at in a large cluster.
    nodes_searched: usize,
    groups: OrderedMap<GroupId, groups::ScalingGroup>,
    /// Nodes whose kubelet does not answer.
    silent: OrderedSet<Sym>,
    /// Nodes on which no pod turns ready.
    flawed: OrderedSet<Sym>,
    queue: interruptions::Queue,
    pods: OrderedMap<PodKey, pods::PodState>,
    workloads: workloads::Workloads,
    jobs: OrderedMap<ObjectKey, jobs::JobState>,
    cron_jobs: OrderedMap<ObjectKey, cron_jobs::CronJob>,
    /// Those that wait for a drain.
    call_offs: Vec<CallOff>,
    pdbs: OrderedMap<ObjectKey, pdbs::BudgetState>,
    buffers: buffers::Buffers,
    store: state::Store,
    tally: tally::Tally,
    reasons: reasons::Reasons,
}

impl World {
    pub fn new(scenario: &Scenario, settings: &Settings, keep_history: bool) -> Self {
        let mut world = Self {
            now: Duration::ZERO,
            latency: scenario.latency.clone(),
            cluster: ClusterState::with_profile(scenario.scheduler_profile.clone()),
            checker: Checker::new(settings.clone(), scenario.start),
            history: keep_history.then(Vec::new),
            timeline: Vec::new(),
            events: Vec::new(),
            faults: faults::Faults::new(&scenario.faults),
            watch: watch::Watch::default(),
            rng: ChaCha8Rng::seed_from_u64(scenario.seed),
            start: scenario.start,
            namespace: settings.namespace.clone(),
            agenda: BTreeMap::new(),
            serial: 0,
            setting_up: true,
            reaction_due: false,
            has_new_room: false,
            nodes_searched: 0,
            groups: OrderedMap::default(),
            silent: OrderedSet::default(),
            flawed: OrderedSet::default(),
            queue: interruptions::Queue::default(),
            pods: OrderedMap::default(),
            workloads: workloads::Workloads::default(),
            jobs: OrderedMap::default(),
            cron_jobs: OrderedMap::default(),
            call_offs: Vec::new(),
            pdbs: OrderedMap::default(),
            buffers: buffers::Buffers::new(&settings.planner.buffers),
            store: state::Store::new(scenario.seed),
            tally: tally::Tally::default(),
            reasons: reasons::Reasons::default(),
        };
        world.checker.has_price_file = scenario.price_file.is_some();
        world.set_up(scenario);
        world.react();
        world.setting_up = false;
        world
    }

    pub fn after(&mut self, delay: Duration, action: impl FnOnce(&mut World) + Send + 'static) {
        let key = (self.now.saturating_add(delay), self.next_serial());
        self.agenda.insert(key, Box::new(action));
    }

    /// Like [`World::after`], with a delay that varies.
    fn after_about(&mut self, delay: Duration, action: impl FnOnce(&mut World) + Send + 'static) {
        let delay = self.about(delay);
        self.after(delay, action);
    }

    /// From half to one and a half times `typical`, in the whole milliseconds that timers have.
    pub fn about(&mut self, typical: Duration) -> Duration {
        let factor = self.rng.random_range(0.5..1.5);
        Duration::from_millis((typical.as_millis() as f64 * factor) as u64)
    }

    /// Carries out what is due, and tells when there is more to do.
    pub fn catch_up(&mut self) -> Option<Duration> {
        loop {
            let first = self.agenda.first_entry()?;
            if first.key().0 > self.now {
                return Some(first.key().0);
            }
            first.remove()(self);
        }
    }

    /// The true time of day, `ahead` from now.
    pub fn time_in(&self, ahead: Duration) -> Timestamp {
        self.start.checked_add(self.now.saturating_add(ahead)).unwrap_or(Timestamp::MAX)
    }

    fn time(&self) -> Timestamp {
        self.time_in(Duration::ZERO)
    }

    pub fn record(&mut self, fact: Fact) {
        self.checker.observe(self.now, &fact);
        if let Some(history) = &mut self.history {
            history.push((self.now, fact));
        }
    }

    pub fn note(&mut self, source: Source, text: String) {
        if !self.setting_up {
            self.timeline.push(Entry { at_seconds: self.now.as_secs_f64(), source, text });
        }
    }

    fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    fn new_uid(&mut self) -> Box<str> {
        format!("uid-{}", self.next_serial()).into()
    }

    /// Has the control plane look at the cluster in a moment.
    fn stir(&mut self) {
        if !std::mem::replace(&mut self.reaction_due, true) {
            self.after(REACTION, Self::react);
        }
    }

    fn react(&mut self) {
        self.reaction_due = false;
        self.reconcile_workloads();
        self.schedule();
        self.update_budgets();
        self.update_buffers();
        self.measure();
    }
}
