//! Accepts connections, and closes idle ones when their time is up or their place is needed.

use std::{collections::HashMap, error::Error, time::Duration};

use tokio::{
    sync::watch,
    task::{self, AbortHandle, JoinSet},
    time::{sleep, timeout},
};

use crate::{Connection, Listener, Stream};

/// How long requests in flight get to finish after a stop.
const SHUTDOWN_LIMIT: Duration = Duration::from_secs(10);
const PAUSE_AFTER_FAILED_ACCEPT: Duration = Duration::from_millis(100);

pub type Outcome = Result<(), Box<dyn Error + Send + Sync>>;

#[derive(Clone, Copy)]
pub struct Limits {
    pub connections: usize,
    /// From the accept until a whole request has arrived, handshakes included.
    pub first_request: Duration,
    /// From then on, to read an answer and send the next request. At least `first_request`.
    pub idle: Duration,
}

type Open = HashMap<task::Id, (Connection, AbortHandle)>;

/// Runs `serve` on each connection until `stop` ends.
///
/// A full port goes on accepting, or idle clients could keep the kubelet's probes out.
pub async fn accept<Served: Future<Output = Outcome> + Send + 'static>(
    listener: impl Into<Listener>,
    limits: Limits,
    stop: impl Future<Output = ()>,
    serve: impl Fn(Stream, Connection) -> Served,
) {
    let (stopping, mut tasks, mut open) = (watch::Sender::new(()), JoinSet::new(), Open::new());
    let listener = listener.into();
    tokio::pin!(stop);
    loop {
        let accepted = tokio::select! {
            biased;
            () = &mut stop => break,
            Some(ended) = tasks.join_next_with_id() => {
                open.remove(&ended.map_or_else(|aborted| aborted.id(), |(id, ())| id));
                continue;
            }
            // Waits for an aborted task to give its file descriptor back.
            accepted = listener.accept(), if open.len() <= limits.connections => accepted,
        };
        let Ok((stream, peer)) = accepted else {
            sleep(PAUSE_AFTER_FAILED_ACCEPT).await;
            continue;
        };
        if open.len() == limits.connections {
            let Some(idle) = longest_idle(&open) else {
                tracing::debug!(%peer, "refused a connection: all others have requests in flight");
                continue;
            };
            idle.abort();
        }
        let connection = Connection::new(limits, peer, stopping.subscribe());
        let watched = connection.clone();
        let served = serve(stream, connection.clone());
        let task = tasks.spawn(async move {
            let outcome = tokio::select! {
                outcome = served => outcome,
                () = watched.expires_within(Duration::ZERO) => Err("idle for too long".into()),
            };
            if let Err(error) = outcome {
                tracing::debug!(peer = %watched.peer, %error, "closed a connection");
            }
        });
        open.insert(task.id(), (connection, task));
    }
    drop((listener, stopping));
    let _ = timeout(SHUTDOWN_LIMIT, async { while tasks.join_next().await.is_some() {} }).await;
}

/// While most connections have never sent a request, it is one of those, so that a flood of them
/// spares a real client between two requests. Always preferring them would be wrong: on a port full
/// of keep-alive connections, each new client would be closed for the next before it was heard.
fn longest_idle(open: &Open) -> Option<&AbortHandle> {
    let all = || open.values().map(|(connection, task)| (*connection.activity(), task));
    let mostly_unused = all().filter(|(activity, _)| !activity.used).count() > open.len() / 2;
    all()
        .filter(|(activity, _)| activity.in_flight == 0)
        .min_by_key(|(activity, _)| (mostly_unused && activity.used, activity.idle_since))
        .map(|(_, task)| task)
}
