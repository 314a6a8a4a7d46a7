//! Whether the watches are current, and one log line for a fault that they share.

use std::{collections::HashMap, sync::Mutex, time::Duration};

use tokio::time::Instant;
use windlass_apiserver::ApiError;
use windlass_model::Kind;
use windlass_provider::lock;

use crate::paths;

#[derive(Default)]
pub struct Health(Mutex<State>);

#[derive(Default)]
struct State {
    /// Being current runs out by the clock, so a watch that is stuck need not say so.
    current_until: HashMap<Kind, Instant>,
    /// The HTTP statuses, `None` for no answer, that each failing watch has met.
    faults: Vec<(Kind, Option<u16>)>,
}

impl Health {
    pub fn all_current(&self) -> bool {
        let (state, now) = (lock(&self.0), Instant::now());
        Kind::ALL.iter().all(|kind| state.current_until.get(kind).is_some_and(|&end| now < end))
    }

    pub fn current_for(&self, kind: Kind, time: Duration) {
        lock(&self.0).current_until.insert(kind, Instant::now() + time);
    }

    pub fn stale(&self, kind: Kind) {
        lock(&self.0).current_until.remove(&kind);
    }

    pub fn failed(&self, kind: Kind, error: &ApiError) {
        let (mut state, code) = (lock(&self.0), error.code());
        if state.faults.iter().all(|&(_, known)| known != code) {
            tracing::warn!(
                "cannot follow {}, so no node will be removed until that works again: {error}",
                paths::resource(kind)
            );
        }
        if !state.faults.contains(&(kind, code)) {
            state.faults.push((kind, code));
        }
    }

    pub fn recovered(&self, kind: Kind) {
        let mut state = lock(&self.0);
        let was_failing = !state.faults.is_empty();
        state.faults.retain(|&(failing, _)| failing != kind);
        if was_failing && state.faults.is_empty() {
            tracing::info!("following the cluster again");
        }
    }
}
