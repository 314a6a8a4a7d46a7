//! Prometheus metrics, worked out from passes and decisions alone.

mod costs;
mod counters;
mod gauges;
mod growth;
mod removals;
mod summary;
mod table;
mod teams;
#[cfg(test)]
mod tests;

use std::time::Duration;

use prometheus::{Registry, TextEncoder};
use table::{CostGauges, Counters, Gauges, Histograms, Idle, IdleCounters, Process, Stamps};
use windlass_engine::{Decision, Pass, Work};
use windlass_model::Timestamp;
use windlass_plan::{NodeVerdict, Settings, UnremovableReason};
use windlass_planner::Stage;

/// A leader's metrics.
pub struct Metrics {
    settings: Settings,
    per_group: bool,
    registry: Registry,
    gauges: Gauges,
    costs: CostGauges,
    pub teams: teams::Teams,
    stamps: Stamps,
    counters: Counters,
    histograms: Histograms,
    recent: summary::Recent,
    /// When it began, and how long it took.
    last_pass: Option<(Timestamp, Duration)>,
    /// Since when every pass has left nodes untried.
    deferring: Option<Timestamp>,
    growth: growth::Tracker,
    due: removals::Due,
}

impl Metrics {
    pub fn new(settings: &Settings, per_group: bool) -> Self {
        let registry = Registry::new();
        table::show_zeros(Idle::register(&registry).all());
        table::show_zeros(IdleCounters::register(&registry).all());
        let metrics = Self {
            settings: settings.clone(),
            per_group,
            gauges: Gauges::register(&registry),
            costs: CostGauges::register(&registry),
            teams: teams::Teams::new(&registry),
            stamps: Stamps::register(&registry),
            counters: Counters::register(&registry),
            histograms: Histograms::register(&registry),
            recent: summary::Recent::default(),
            last_pass: None,
            deferring: None,
            growth: growth::Tracker::default(),
            due: removals::Due::default(),
            registry,
        };
        metrics.counters.start_at_zero();
        metrics
    }

    pub fn planned(&mut self, pass: &Pass) {
        self.gauges.show(pass, &self.settings, self.per_group);
        self.costs.show(&pass.plan.costs, self.per_group);
        self.counters.count_pass(pass);
        self.growth.planned(pass, &self.histograms);
        self.due.planned(pass, &self.histograms);
        self.show_deferral(pass);
        if let Some(last) = self.last_pass.replace((pass.time, pass.took)) {
            let gap = pass.time.duration_since(last.0).try_into().unwrap_or(Duration::ZERO);
            self.time("loopWait", gap.saturating_sub(last.1));
        }
        self.time("main", pass.took);
        self.recent.forget_old(pass.time);

        let scaling = pass.plan.halt.is_none();
        let stages = [
            ("main", true),
            ("mainSuccessful", fault(pass).is_none()),
            ("autoscaling", scaling),
            ("scaleUp", scaling),
            ("scaleDown", scaling && self.settings.scale_down.enabled),
        ];
        for (stage, _) in stages.iter().filter(|(_, ran)| *ran) {
            self.stamps.last_activity.with_label_values(&[stage]).set(pass.time.as_second());
        }
    }

    fn show_deferral(&mut self, pass: &Pass) {
        let untried = NodeVerdict::Stays(UnremovableReason::Deferred);
        let defers = pass.plan.nodes.iter().any(|report| report.verdict == untried);
        self.deferring = defers.then(|| self.deferring.unwrap_or(pass.time));
        let seconds = self.deferring.map_or(0, |since| pass.time.duration_since(since).as_secs());
        self.gauges.untried_for.with_label_values(table::UNLABELLED).set(seconds.max(0));
    }

    /// Under the names of the Cluster Autoscaler functions that do the same work.
    pub fn timed(&mut self, work: Work, took: Duration) {
        let functions: &[_] = match work {
            Work::Planning(Stage::Inventory) => &["updateClusterState"],
            Work::Planning(Stage::ScaleUp) => &["scaleUp"],
            Work::Planning(Stage::ScaleDown) => &["findUnneeded", "scaleDown"],
            Work::Listing => &["cloudProviderRefresh"],
            Work::Removal => &["scaleDown:nodeDeletion"],
            Work::SoftTaints => &["scaleDown:softTaintUnneeded"],
        };
        functions.iter().for_each(|function| self.time(function, took));
    }

    fn time(&mut self, function: &'static str, took: Duration) {
        self.histograms.stages.with_label_values(&[function]).observe(took.as_secs_f64());
        // The latest pass is clock enough for a window of an hour.
        self.recent.add(function, self.last_pass.map(|(time, _)| time), took);
    }

    pub fn decided(&mut self, at: Timestamp, decision: &Decision) {
        self.counters.count_decision(decision, &self.growth);
        self.growth.decided(at, decision, &self.histograms);
        self.due.decided(at, decision, &self.histograms);
    }

    pub fn gce_called(&self, resource: &str, verb: &str) {
        self.counters.gce.with_label_values(&[resource, verb]).inc();
    }

    pub fn aws_called(&self, endpoint: &str, status: &str, took: Duration) {
        self.histograms.aws.with_label_values(&[endpoint, status]).observe(took.as_secs_f64());
    }
}

/// Why a pass does not count as a good one, as a type of `errors_total`. A closed health gate or a
/// pause is no fault: a restart would not help.
pub fn fault(pass: &Pass) -> Option<&'static str> {
    if pass.cloud_error.is_some() {
        Some("cloudProviderError")
    } else {
        (!pass.watches_current).then_some("apiCallError")
    }
}

/// The text of `/metrics`. A standby tells only of itself, so sums over replicas stay right.
pub fn page(leader: Option<&Metrics>) -> String {
    let registry = Registry::new();
    let process = Process::register(&registry);
    process.build.with_label_values(&[env!("CARGO_PKG_VERSION")]).set(1);
    process.leader.with_label_values(table::UNLABELLED).set(leader.is_some().into());
    let mut families = registry.gather();
    if let Some(metrics) = leader {
        families.extend(metrics.registry.gather());
        families.extend(metrics.recent.family());
    }
    TextEncoder::new().encode_to_string(&families).expect("every family has a name and a series")
}
