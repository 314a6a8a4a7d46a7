//! Keeps the status in its ConfigMap up to date.

mod document;

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use document::Document;
use tokio::{
    sync::watch,
    task::JoinHandle,
    time::{Instant, sleep, timeout, timeout_at},
};
use windlass_apiserver::Outage;
use windlass_engine::Status;
use windlass_model::Timestamp;

use crate::{config_map::StatusConfigMap, lease::Tenure, limiter::Limiter};

const SHORTEST_GAP: Duration = Duration::from_secs(1);
const REFRESH: Duration = Duration::from_secs(10);
/// Shutting down must not wait long for a server that is gone.
const REMOVE_PATIENCE: Duration = Duration::from_secs(3);

pub struct StatusPublisher {
    pub map: Arc<StatusConfigMap>,
    limiter: Arc<Limiter>,
    tenure: Arc<Tenure>,
    latest: watch::Sender<Option<Status>>,
    writer: Mutex<Option<JoinHandle<()>>>,
}

impl StatusPublisher {
    pub fn new(map: StatusConfigMap, limiter: Arc<Limiter>, tenure: Arc<Tenure>) -> Self {
        let (map, latest) = (Arc::new(map), watch::Sender::new(None));
        Self { map, limiter, tenure, latest, writer: Mutex::default() }
    }

    /// Starts the writer, which ends when this is dropped.
    pub fn start(&self) {
        let mut writer = self.writer.lock().expect("no holder panics");
        writer.get_or_insert_with(|| {
            let (limiter, tenure) = (self.limiter.clone(), self.tenure.clone());
            tokio::spawn(keep_written(self.map.clone(), limiter, tenure, self.latest.subscribe()))
        });
    }

    pub fn publish(&self, status: Status) {
        self.latest.send_replace(Some(status));
    }

    pub async fn remove(&self) {
        let Some(writer) = self.writer.lock().expect("no holder panics").take() else { return };
        writer.abort();
        let _cancelled = writer.await;
        let problem = match timeout(REMOVE_PATIENCE, self.map.remove_status()).await {
            Ok(Ok(())) => return,
            Ok(Err(error)) => error.to_string(),
            Err(_) => format!("no answer within {REMOVE_PATIENCE:?}"),
        };
        tracing::warn!("cannot remove the status from its ConfigMap: {problem}");
    }
}

async fn keep_written(
    map: Arc<StatusConfigMap>,
    limiter: Arc<Limiter>,
    tenure: Arc<Tenure>,
    mut latest: watch::Receiver<Option<Status>>,
) {
    let mut document = Document::initializing(Timestamp::now());
    let mut outage = Outage::new("write the status ConfigMap");
    loop {
        let status = latest.borrow_and_update().clone();
        if let Some(status) = &status {
            document = document.followed_by(status);
        }
        if tenure.is_held() {
            limiter.wait().await;
            outage.note(&map.write_status(document.time(), &document.to_yaml()).await);
        }
        let refresh_at = Instant::now() + REFRESH;
        sleep(SHORTEST_GAP).await;
        let has_news = |new: &Option<Status>| match (&status, new) {
            (Some(old), Some(new)) => *old != Status { time: old.time, ..new.clone() },
            (_, new) => new.is_some(),
        };
        if let Ok(Err(_dropped)) = timeout_at(refresh_at, latest.wait_for(has_news)).await {
            return;
        }
    }
}
