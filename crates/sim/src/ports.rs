//! The world as one run of the autoscaler reaches it.

mod cloud;
mod cluster;
mod state;

use std::{
    future::pending,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use tokio::{
    sync::{Notify, oneshot},
    time::{Instant, sleep},
};
use windlass_engine::{Clock, Decision, Observer, Pass};
use windlass_model::{ClusterState, Timestamp};

use crate::{
    Fact, Source,
    world::{Action, World},
};

pub(crate) struct Shared {
    world: Mutex<World>,
    pub epoch: Instant,
    /// Tells the runner that the agenda has something new.
    pub agenda_changed: Notify,
    onlooker: Option<Arc<dyn Observer>>,
}

impl Shared {
    pub fn new(world: World, onlooker: Option<Arc<dyn Observer>>) -> Self {
        Self {
            world: Mutex::new(world),
            epoch: Instant::now(),
            agenda_changed: Notify::new(),
            onlooker,
        }
    }

    pub fn world(&self) -> MutexGuard<'_, World> {
        let mut world = self.world.lock().unwrap_or_else(PoisonError::into_inner);
        world.now = self.epoch.elapsed();
        world
    }
}

/// Every port, for one life of the autoscaler. Once that has ended, no call gets through.
pub(crate) struct Connection {
    shared: Arc<Shared>,
    life: u32,
    status_message: Mutex<Option<String>>,
}

impl Connection {
    pub fn new(shared: &Arc<Shared>) -> Self {
        let life = shared.world().faults.life;
        Self { shared: shared.clone(), life, status_message: Mutex::default() }
    }

    fn world_if_alive(&self) -> Option<MutexGuard<'_, World>> {
        Some(self.shared.world()).filter(|world| world.faults.life == self.life)
    }

    fn record_fact(&self, fact: Fact) {
        if let Some(mut world) = self.world_if_alive() {
            world.record(fact);
        }
    }

    /// Sends a call, which takes effect halfway through its round trip even if the caller has died
    /// or given up by then.
    async fn call<T: Send + 'static>(
        &self,
        call: Call,
        effect: impl FnOnce(&mut World) -> T + Send + 'static,
    ) -> T {
        round_trip(|land| self.send(call, land), effect).await
    }

    /// The time that the answer will take, or `None` if the caller is dead.
    fn send(&self, call: Call, land: Action) -> Option<Duration> {
        let mut world = self.world_if_alive()?;
        self.shared.agenda_changed.notify_one();
        let typical = if call.to_cloud { world.latency.cloud } else { world.latency.api };
        // With no delay at all, a caller that retries at once would stop the clock.
        let one_way = world.about(typical / 2).max(Duration::from_millis(1));
        world.kill_at_call(call.is_write, one_way * 2);
        if world.faults.life != self.life {
            return None;
        }
        world.count(call.name);
        call.facts.into_iter().for_each(|fact| world.record(fact));
        world.after(one_way, land);
        Some(one_way)
    }
}

/// `send` puts the effect on the agenda and gives the time that the answer takes, or `None` if the
/// caller is dead.
async fn round_trip<T: Send + 'static>(
    send: impl FnOnce(Action) -> Option<Duration>,
    effect: impl FnOnce(&mut World) -> T + Send + 'static,
) -> T {
    let (reply, answer) = oneshot::channel();
    let Some(way_back) = send(Box::new(move |world| drop(reply.send(effect(world))))) else {
        return pending().await;
    };
    let Ok(answer) = answer.await else { return pending().await };
    sleep(way_back).await;
    answer
}

struct Call {
    /// Its key in [`crate::Report::counts`].
    name: &'static str,
    to_cloud: bool,
    is_write: bool,
    /// Recorded as it leaves.
    facts: Vec<Fact>,
}

impl Clock for Connection {
    fn now(&self) -> Timestamp {
        self.shared.world().autoscaler_time()
    }
}

impl Observer for Connection {
    fn decided(&self, at: Timestamp, decision: &Decision) {
        if let Some(mut world) = self.world_if_alive() {
            world.note(Source::Decision, decision.to_string());
            self.shared.onlooker.iter().for_each(|it| it.decided(at, decision));
        }
    }

    fn planned(&self, pass: &Pass) {
        let mut world = self.shared.world();
        world.count("passes");
        world.keep_reasons(pass.plan);
        world.hear_of_swaps(pass.plan);
        world.hear_of_peaks(pass.plan);
        world.hear_of_grows(pass.plan);
        self.shared.onlooker.iter().for_each(|it| it.planned(pass));
    }

    fn snapshot_requested(&self) -> Option<&Notify> {
        self.shared.onlooker.as_ref()?.snapshot_requested()
    }

    fn look(&self, cluster: &ClusterState) {
        self.shared.onlooker.iter().for_each(|it| it.look(cluster));
    }
}
