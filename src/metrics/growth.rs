//! Follows scale-ups from request to Ready.

use std::{
    collections::{HashMap, HashSet, VecDeque},
    iter,
};

use prometheus::HistogramVec;
use windlass_engine::{Decision, Pass};
use windlass_model::{GroupId, Scheduling, Sym, Timestamp};
use windlass_plan::{Action, Gpu, Growth, Notice};

use super::table::{Histograms, UNLABELLED};

#[derive(Default)]
pub struct Tracker(HashMap<GroupId, Group>);

/// What the counters of nodes are labelled with.
#[derive(Clone, Default)]
pub struct Hardware {
    pub gpu: Option<Gpu>,
    pub dra_drivers: Vec<Sym>,
}

impl From<&Growth> for Hardware {
    fn from(growth: &Growth) -> Self {
        Self { gpu: growth.gpu.clone(), dra_drivers: growth.machine.dra_drivers.clone() }
    }
}

#[derive(Default)]
struct Group {
    /// A failure does not say what kind of node failed, so the request's is kept.
    hardware: Hardware,
    ready: u32,
    /// When each node on its way was asked for.
    requests: VecDeque<Timestamp>,
}

impl Tracker {
    pub fn hardware_of(&self, group: &GroupId) -> Hardware {
        self.0.get(group).map(|it| it.hardware.clone()).unwrap_or_default()
    }

    pub fn planned(&mut self, pass: &Pass, histograms: &Histograms) {
        let managed: HashSet<_> = pass.plan.groups.iter().map(|report| &report.id).collect();
        self.0.retain(|id, _| managed.contains(id));
        for report in &pass.plan.groups {
            let group = self.0.entry(report.id.clone()).or_default();
            let arrived = report.counts.ready.saturating_sub(group.ready) as usize;
            for requested in group.requests.drain(..arrived.min(group.requests.len())) {
                observe(&histograms.to_ready, requested, pass.time);
            }
            group.ready = report.counts.ready;
            if report.coming == 0 && !report.awaits_launch {
                group.requests.clear();
            }
        }
        for action in &pass.plan.actions {
            if let Action::Grow(growth) = action {
                self.0.entry(growth.group.clone()).or_default().hardware = growth.into();
            }
        }
    }

    pub fn decided(&mut self, at: Timestamp, decision: &Decision, histograms: &Histograms) {
        match decision {
            Decision::Grew(growth) => {
                let nodes = growth.to.saturating_sub(growth.from) as usize;
                self.requests(&growth.group).extend(iter::repeat_n(at, nodes));
                count_shapes(growth, histograms);
                for pod in &growth.pods {
                    if let Scheduling::Unschedulable { since } = pod.scheduling {
                        observe(&histograms.to_request, since, at);
                    }
                }
            }
            Decision::Noticed(Notice::ScaleUpFailed { group, nodes, .. }) => {
                let requests = self.requests(group);
                requests.truncate(requests.len().saturating_sub(*nodes as usize));
            }
            _ => {}
        }
    }

    fn requests(&mut self, group: &GroupId) -> &mut VecDeque<Timestamp> {
        &mut self.0.entry(group.clone()).or_default().requests
    }
}

fn count_shapes(growth: &Growth, histograms: &Histograms) {
    let shapes: HashSet<_> = growth.pods.iter().map(|pod| &pod.shape).collect();
    let namespaces: HashSet<_> = growth.pods.iter().map(|pod| &pod.key.namespace).collect();
    let namespaces = match namespaces.len() {
        0 => return,
        few @ 1..=5 => few.to_string(),
        6..=10 => "6-10".into(),
        _ => "11+".into(),
    };
    let machine = &growth.machine;
    let labels = [machine.kind.as_deref().unwrap_or(""), &machine.cores.to_string(), &namespaces];
    histograms.heterogeneity.with_label_values(&labels).observe(shapes.len() as f64);
}

/// The two times may come from different clocks, so `to` can be the earlier.
fn observe(histogram: &HistogramVec, from: Timestamp, to: Timestamp) {
    histogram.with_label_values(UNLABELLED).observe(to.duration_since(from).as_secs_f64().max(0.0));
}
