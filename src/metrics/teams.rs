//! Shows the cost by namespace and by label, and what has been saved.

use std::time::Instant;

use prometheus::{GaugeVec, Registry};
use windlass_engine::Pass;
use windlass_explain::view::{Allocation, CostKey, Holder, Part, Saved};
use windlass_model::Sym;

use super::table::{TeamGauges, UNLABELLED};

const MOST_SERIES: usize = 500;
/// Dividing the cost visits every pod, so in a large cluster it is not done at every pass.
const REST_FACTOR: u32 = 200;

pub struct Teams {
    gauges: TeamGauges,
    /// The total that was last divided, and until when that will do.
    divided: Option<(f64, Instant)>,
}

impl Teams {
    pub fn new(registry: &Registry) -> Self {
        Self { gauges: TeamGauges::register(registry), divided: None }
    }

    pub fn show(&mut self, pass: &Pass, labels: &[Sym], saved: &Saved) {
        let (total, began) = (pass.plan.costs.total().per_hour, Instant::now());
        if self.divided.is_none_or(|(last, until)| last != total || began >= until) {
            self.divide(pass, labels);
            self.divided = Some((total, began + began.elapsed() * REST_FACTOR));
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
