//! Shows the cost by namespace and by label, and what has been saved.

use std::time::{Duration, Instant};

use prometheus::{GaugeVec, Registry};
use windlass_engine::Pass;
use windlass_explain::view::{Allocation, CostKey, Holder, Part, Saved};
use windlass_model::Sym;

use super::table::{TeamGauges, UNLABELLED};

const MOST_SERIES: usize = 500;
/// Dividing the cost visits every pod, so in a large cluster it is not done at every pass.
const REST_FACTOR: u32 = 200;
/// Without a sign of change it rests this many times longer.
const QUIET_FACTOR: u32 = 50;
const LONGEST_REST: Duration = Duration::from_mins(1);

pub struct Teams {
    gauges: TeamGauges,
    last: Option<Division>,
}

struct Division {
    total: f64,
    /// Of all pods, the unbound ones and the blocked nodes.
    counts: [usize; 3],
    began: Instant,
    took: Duration,
}

impl Teams {
    pub fn new(registry: &Registry) -> Self {
        Self { gauges: TeamGauges::register(registry), last: None }
    }

    pub fn show(&mut self, pass: &Pass, labels: &[Sym], saved: &Saved) {
        let (costs, cluster, began) = (&pass.plan.costs, pass.cluster, Instant::now());
        let total = costs.total().per_hour;
        let counts =
            [cluster.pods().len(), cluster.unbound_pods().len(), costs.blocked_nodes as usize];
        let will_do = |last: &Division| {
            let factor = REST_FACTOR * if last.counts == counts { QUIET_FACTOR } else { 1 };
            last.total == total && began < last.began + (last.took * factor).min(LONGEST_REST)
        };
        if !self.last.as_ref().is_some_and(will_do) {
            self.divide(pass, labels);
            self.last = Some(Division { total, counts, began, took: began.elapsed() });
        }
        let gauges = &self.gauges;
        gauges.currency.with_label_values(&[saved.currency.to_string()]).set(1.0);
        gauges.saved.with_label_values(&["scale_down"]).set(saved.by_scale_down);
        gauges.saved.with_label_values(&["swaps"]).set(saved.by_swaps);
    }

    fn divide(&self, Pass { plan, cluster, .. }: &Pass, labels: &[Sym]) {
        let gauges = &self.gauges;
        gauges.all().for_each(GaugeVec::reset);
        let Allocation { parts, idle } = Allocation::of(plan, cluster, &CostKey::Namespace);
        gauges.idle.with_label_values(UNLABELLED).set(idle.per_hour);
        show_parts(&gauges.namespace, &[], &parts);
        for key in windlass_model::OrderedSet::from_iter(labels) {
            let by_label = Allocation::of(plan, cluster, &CostKey::Label(key.clone()));
            show_parts(&gauges.label, &[key], &by_label.parts);
        }
        for it in Holder::all(plan, cluster).iter().take(MOST_SERIES) {
            gauges.held.with_label_values(&[&it.namespace, &it.workload]).set(it.cost.per_hour);
        }
    }
}

fn show_parts(gauge: &GaugeVec, lead: &[&str], parts: &[Part]) {
    for (rank, part) in parts.iter().enumerate() {
        let name = if rank < MOST_SERIES { part.name.as_deref().unwrap_or("") } else { "(other)" };
        gauge.with_label_values(&[lead, &[name]].concat()).add(part.cost.per_hour);
    }
}
