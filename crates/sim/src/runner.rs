//! Runs the real loop against the world, on virtual time.

use std::{convert::Infallible, sync::Arc, time::Duration};

use tokio::time::{sleep, sleep_until};
use windlass_engine::{Ports, Settings};
use windlass_model::ClusterState;

use crate::{
    Fact, Listener, Report, Scenario, Source,
    ports::{Connection, Shared},
    world::World,
};

/// How long the kubelet takes to restart an autoscaler that has exited.
const RESTART_DELAY: Duration = Duration::from_secs(10);

/// Runs a scenario to its end. The same scenario and settings give the same report.
///
/// It makes its own runtime, so it must not be called from an async task.
pub fn run(scenario: &Scenario, settings: Settings, listener: &mut dyn Listener) -> Report {
    run_keeping_cluster(scenario, settings, listener).0
}

/// Like [`run`], and also gives the cluster as it was at the end.
pub fn run_keeping_cluster(
    scenario: &Scenario,
    settings: Settings,
    listener: &mut dyn Listener,
) -> (Report, ClusterState) {
    let runner = Runner { scenario, settings, rest_after: None, keep_history: false };
    let Recording { report, cluster, .. } = runner.run(listener);
    (report, cluster)
}

/// Like [`run`], for a listener that needs no report, which takes long to make for a large cluster.
pub fn play(scenario: &Scenario, settings: Settings, listener: &mut dyn Listener) {
    Runner { scenario, settings, rest_after: None, keep_history: false }.drive(listener, |_| ());
}

/// Like [`run`], but no kill strikes `after` this time, and the run ends once all is at rest.
pub fn run_until_rest(
    scenario: &Scenario,
    settings: Settings,
    after: Duration,
    listener: &mut dyn Listener,
) -> Report {
    Runner { scenario, settings, rest_after: Some(after), keep_history: false }.run(listener).report
}

/// Like [`run`], and keeps more of what happened.
pub fn record(scenario: &Scenario, settings: Settings) -> Recording {
    Runner { scenario, settings, rest_after: None, keep_history: true }.run(&mut ())
}

pub struct Recording {
    pub report: Report,
    pub history: Vec<(Duration, Fact)>,
    /// As it was at the end.
    pub cluster: ClusterState,
}

struct Runner<'a> {
    scenario: &'a Scenario,
    settings: Settings,
    rest_after: Option<Duration>,
    keep_history: bool,
}

impl Runner<'_> {
    fn run(&self, listener: &mut dyn Listener) -> Recording {
        self.drive(listener, |world| Recording {
            report: world.report(self.scenario),
            history: world.history.take().unwrap_or_default(),
            cluster: std::mem::take(&mut world.cluster),
        })
    }

    fn drive<T>(&self, listener: &mut dyn Listener, finish: impl FnOnce(&mut World) -> T) -> T {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_time()
            .start_paused(true)
            .build()
            .expect("a runtime without I/O needs nothing that can fail");
        runtime.block_on(async {
            let world = World::new(self.scenario, &self.settings, self.keep_history);
            let shared = Arc::new(Shared::new(world, listener.observer()));
            tokio::select! {
                biased;
                () = self.turn_world(&shared, listener) => {}
                never = self.supervise(&shared) => match never {},
            }
            finish(&mut shared.world())
        })
    }

    async fn turn_world(&self, shared: &Shared, listener: &mut dyn Listener) {
        let end = self.scenario.duration;
        let (mut told, mut next_tick) = (0, Duration::ZERO);
        loop {
            let wake_at = {
                let mut world = shared.world();
                let next_due = world.catch_up();
                world.timeline[told..].iter().for_each(|entry| listener.entry(entry));
                told = world.timeline.len();
                if world.now >= next_tick.min(end) {
                    next_tick += listener.tick();
                    listener.progress(world.progress(end));
                    if world.now >= end || listener.has_seen_enough() || self.is_at_rest(&mut world)
                    {
                        return;
                    }
                }
                next_due.unwrap_or(end).min(next_tick).min(end)
            };
            tokio::select! {
                biased;
                () = shared.agenda_changed.notified() => {}
                () = sleep_until(shared.epoch + wake_at) => {}
            }
        }
    }

    /// Gives the checker its regular look, and tells whether the run may end early.
    fn is_at_rest(&self, world: &mut World) -> bool {
        let may_end = self.rest_after.is_some_and(|after| world.now >= after);
        // A survey of a large cluster is slow, so only tests and fault runs have one at every tick.
        if self.rest_after.is_some() || self.keep_history || world.faults.has_unreadable_group() {
            world.survey();
        }
        if may_end {
            world.disarm();
        }
        may_end
            && !world.checker.awaits_a_deadline()
            && world.checker.unsettled(world.now).is_empty()
    }

    /// Keeps an autoscaler running, as its Deployment would.
    async fn supervise(&self, shared: &Arc<Shared>) -> Infallible {
        let (mut seed, scheduler_profile) =
            (self.scenario.seed, self.scenario.scheduler_profile.clone());
        let settings = Settings { scheduler_profile, ..self.settings.clone() };
        loop {
            let killed = shared.world().start_autoscaler();
            let connection = Arc::new(Connection::new(shared));
            let ports = Ports {
                adviser: None,
                price_file: self.scenario.price_file.clone(),
                cluster: connection.clone(),
                cloud: connection.clone(),
                observer: connection.clone(),
                clock: connection,
            };
            let down = tokio::select! {
                biased;
                down = killed => down.unwrap_or(RESTART_DELAY),
                Err(error) = windlass_engine::run(ports, settings.clone(), seed) => {
                    let mut world = shared.world();
                    world.autoscaler_ended();
                    world.count("exits");
                    world.note(Source::Decision, format!("exits: {error}"));
                    RESTART_DELAY
                }
            };
            sleep(down).await;
            shared.world().note(Source::Fault, "the autoscaler starts again".into());
            seed = seed.wrapping_add(1);
        }
    }
}
