//! Loads the history that the last leader stored, and keeps it stored.

use std::{
    convert::Infallible,
    sync::{Arc, OnceLock},
    time::Duration,
};

use tokio::{
    task::spawn_blocking,
    time::{Instant, sleep},
};
use tracing::warn;
use windlass_explain::Board;
use windlass_kube::KubeCluster;

const SHORTEST_GAP: Duration = Duration::from_secs(2);
const LONGEST_GAP: Duration = Duration::from_secs(30);
/// A large history is stored less often, so that doing so takes little of the time.
const GAP_FACTOR: u32 = 100;
/// Without new records, only the charts and the savings move on.
const REFRESH: Duration = Duration::from_mins(5);
const FAILURES_TO_REPORT: u32 = 3;

pub struct Keeper {
    board: Arc<Board>,
    cluster: Arc<KubeCluster>,
    /// Until then, saving would overwrite what has not been read.
    loaded: OnceLock<()>,
}

impl Keeper {
    pub fn new(board: Arc<Board>, cluster: Arc<KubeCluster>) -> Self {
        Self { board, cluster, loaded: OnceLock::new() }
    }

    pub async fn run(&self) -> Infallible {
        self.load().await;
        let (mut saved, mut saved_at, mut gap, mut failures) = (0, Instant::now(), SHORTEST_GAP, 0);
        loop {
            sleep(gap).await;
            let (revision, began) = (self.board.history_revision(), Instant::now());
            if revision == saved && saved_at.elapsed() < REFRESH {
                gap = SHORTEST_GAP;
                continue;
            }
            match self.save().await {
                Ok(()) => (saved, saved_at, failures) = (revision, began, 0),
                Err(why) => {
                    failures += 1;
                    if failures == FAILURES_TO_REPORT {
                        warn!("cannot store the history, so a restart would lose it: {why}");
                    }
                }
            }
            gap =
                (began.elapsed() * GAP_FACTOR).max(SHORTEST_GAP * (failures + 1)).min(LONGEST_GAP);
        }
    }

    pub async fn save(&self) -> Result<(), String> {
        // A start that failed at once has nothing to add.
        if self.loaded.get().is_none() || self.board.history_revision() == 0 {
            return Ok(());
        }
        let board = self.board.clone();
        let text =
            spawn_blocking(move || board.export_history()).await.map_err(|it| it.to_string())?;
        let text = text.map_err(|it| it.to_string())?;
        self.cluster.save_history(&text).await.map_err(|it| it.to_string())
    }

    async fn load(&self) {
        let stored = loop {
            // The loop reports a ConfigMap that cannot be read.
            match self.cluster.load_history().await {
                Ok(stored) => break stored,
                Err(_) => sleep(SHORTEST_GAP * 5).await,
            }
        };
        if let Some(Err(why)) = stored.map(|it| self.board.import_history(&it)) {
            warn!("cannot read the stored history, and will replace it: {why}");
        }
        self.loaded.get_or_init(|| ());
    }
}
