//! Since when a connection has been idle.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use tokio::{
    sync::watch,
    time::{Instant, sleep},
};

use crate::Limits;

/// How long before its time limit a connection is asked to close.
const NOTICE: Duration = Duration::from_secs(5);

/// A connection is idle unless a handler is working on one of its requests. Bytes do not count, so
/// a client gains nothing by sending or reading slowly.
#[derive(Clone)]
pub struct Connection {
    /// Who is at the other end, for the log.
    pub peer: Arc<str>,
    limits: Limits,
    activity: Arc<Mutex<Activity>>,
    stopping: watch::Receiver<()>,
}

#[derive(Clone, Copy)]
pub(crate) struct Activity {
    pub in_flight: usize,
    /// Whether a whole request has ever arrived.
    pub used: bool,
    pub idle_since: Instant,
}

impl Connection {
    pub(crate) fn new(limits: Limits, peer: String, stopping: watch::Receiver<()>) -> Self {
        let activity = Activity { in_flight: 0, used: false, idle_since: Instant::now() };
        Self { peer: peer.into(), limits, activity: Arc::new(Mutex::new(activity)), stopping }
    }

    /// Keeps the connection open while `handler` runs. Call it once the whole request has arrived.
    pub async fn handle<T>(self, handler: impl Future<Output = T>) -> T {
        let _in_flight = InFlight::begin(&self);
        handler.await
    }

    /// Ends when the server stops or the time limit is near, for protocols that warn the client.
    pub async fn closing_soon(&self) {
        let mut stopping = self.stopping.clone();
        tokio::select! {
            _ = stopping.changed() => {}
            () = self.expires_within(NOTICE) => {}
        }
    }

    pub(crate) async fn expires_within(&self, margin: Duration) {
        // A request only moves the limit further away, so nothing needs to wake this early.
        loop {
            let Activity { in_flight, used, idle_since } = *self.activity();
            let limit = if used { self.limits.idle } else { self.limits.first_request };
            let idle = if in_flight == 0 { idle_since.elapsed() } else { Duration::ZERO };
            match limit.saturating_sub(idle + margin) {
                Duration::ZERO => return,
                left => sleep(left).await,
            }
        }
    }

    pub(crate) fn activity(&self) -> MutexGuard<'_, Activity> {
        self.activity.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A guard, because a handler is dropped when its client cancels the request.
struct InFlight<'a>(&'a Connection);

impl<'a> InFlight<'a> {
    fn begin(connection: &'a Connection) -> Self {
        let mut activity = connection.activity();
        activity.in_flight += 1;
        activity.used = true;
        Self(connection)
    }
}

impl Drop for InFlight<'_> {
    fn drop(&mut self) {
        let mut activity = self.0.activity();
        activity.in_flight -= 1;
        activity.idle_since = Instant::now();
    }
}
