//! Turns what the loop does into log lines, metrics, health and the dashboard.

use std::{
    sync::{Arc, Mutex, MutexGuard},
    time::{Duration, Instant},
};

use tokio::sync::Notify;
use windlass_engine::{Decision, Observer, Pass, Settings, Weight, Work};
use windlass_explain::{Board, view::Source};
use windlass_flags::HttpFlags;
use windlass_model::{ClusterState, Timestamp};

use crate::{
    health::Health,
    metrics::{self, Metrics},
};

pub struct Monitor {
    pub board: Arc<Board>,
    /// What a standby must show to put a question to this process.
    pub token: String,
    flags: HttpFlags,
    /// `None` on a standby. One lock, so that a scrape never sees half of a pass.
    leader: Mutex<Option<Leader>>,
}

struct Leader {
    health: Health,
    metrics: Metrics,
}

impl Monitor {
    pub fn new(flags: &HttpFlags) -> Self {
        let board = Arc::new(Board::new(Source::Controller));
        let token = format!("{:032x}", rand::random::<u128>());
        Self { board, token, flags: flags.clone(), leader: Mutex::new(None) }
    }

    pub fn lead(&self, settings: &Settings) {
        *self.leader() = Some(Leader {
            health: Health::new(&self.flags, Instant::now()),
            metrics: Metrics::new(&settings.planner, self.flags.per_group_metrics),
        });
    }

    pub fn health(&self) -> Result<(), String> {
        self.leader().as_ref().map_or(Ok(()), |leader| leader.health.check(Instant::now()))
    }

    pub fn metrics(&self) -> String {
        metrics::page(self.leader().as_ref().map(|leader| &leader.metrics))
    }

    pub fn aws_called(&self, endpoint: &str, status: &str, took: Duration) {
        tracing::trace!("AWS {endpoint}: {status} after {took:.0?}");
        if let Some(leader) = &*self.leader() {
            leader.metrics.aws_called(endpoint, status, took);
        }
    }

    pub fn gce_called(&self, resource: &str, verb: &str) {
        if let Some(leader) = &*self.leader() {
            leader.metrics.gce_called(resource, verb);
        }
    }

    fn leader(&self) -> MutexGuard<'_, Option<Leader>> {
        self.leader.lock().expect("a panic ends the process")
    }
}

impl Observer for Monitor {
    fn decided(&self, at: Timestamp, decision: &Decision) {
        let id = decision.id().map(tracing::field::display);
        match decision.weight() {
            Weight::Detail => tracing::debug!(id, "{decision}"),
            Weight::Normal => tracing::info!(id, "{decision}"),
            Weight::Warning => tracing::warn!(id, "{decision}"),
        }
        self.board.decided(at, decision);
        if let Some(leader) = &mut *self.leader() {
            leader.metrics.decided(at, decision);
        }
    }

    fn planned(&self, pass: &Pass) {
        trace(pass);
        self.board.planned(pass);
        if let Some(leader) = &mut *self.leader() {
            leader.health.passed(Instant::now(), metrics::fault(pass).is_none());
            leader.metrics.planned(pass);
            leader.metrics.teams.show(pass, &self.flags.cost_labels, &self.board.saved());
        }
    }

    fn timed(&self, work: Work, took: Duration) {
        if let Some(leader) = &mut *self.leader() {
            leader.metrics.timed(work, took);
        }
    }

    fn snapshot_requested(&self) -> Option<&Notify> {
        self.board.snapshot_requested()
    }

    fn look(&self, cluster: &ClusterState) {
        self.board.look(cluster);
    }
}

fn trace(pass: &Pass) {
    if !tracing::enabled!(tracing::Level::TRACE) {
        return;
    }
    tracing::trace!("planned {} actions in {:.1?}", pass.plan.actions.len(), pass.took);
    for report in &pass.plan.pods {
        let (first, like_it) = (&report.pods[0].key, report.pods.len() - 1);
        tracing::trace!(like_it, "pod {first}: {}", report.answer);
    }
    for report in &pass.plan.nodes {
        tracing::trace!("node {} {}", report.node.name, report.verdict);
    }
}
