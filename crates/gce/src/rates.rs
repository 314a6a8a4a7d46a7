//! The hourly rates of cores, memory and GPUs. Only its description tells what a SKU is for.

use std::collections::HashMap;

use windlass_model::Sym;

use crate::api::Sku;

/// Words that come and go between families, or that the SKU's category says as well.
const FILLER: [&str; 12] = [
    "instance",
    "predefined",
    "amd",
    "arm",
    "nvidia",
    "tesla",
    "gpu",
    "spot",
    "preemptible",
    "attached",
    "to",
    "vms",
];

/// By region, by whether it is spot, and by a name such as `n2d custom core` or `a100 80gb`.
#[derive(Default)]
pub struct Rates(HashMap<(Sym, bool, Sym), f64>);

impl Rates {
    pub fn add(&mut self, sku: Sku) {
        let spot = match (sku.category.resource_family.as_str(), sku.category.usage_type.as_str()) {
            // Some spot SKUs are filed as on demand.
            ("Compute", "OnDemand") => sku.description.contains("Spot Preemptible"),
            ("Compute", "Preemptible") => true,
            _ => return,
        };
        let what = sku.description.split_once(" running in ").map(|(what, _)| name(what));
        if let Some((name, rate)) = what.zip(sku.hourly_rate().filter(|rate| *rate > 0.0)) {
            let keys = sku.service_regions.iter().map(|it| (Sym::new(it), spot, name.clone()));
            self.0.extend(keys.map(|key| (key, rate)));
        }
    }

    /// `what` may be worded as in a description.
    pub fn get(&self, region: &str, spot: bool, what: &str) -> Option<f64> {
        self.0.get(&(region.into(), spot, name(what))).copied()
    }
}

fn name(what: &str) -> Sym {
    let lower = what.to_ascii_lowercase();
    let words = lower.split([' ', '-']).filter(|it| !it.is_empty() && !FILLER.contains(it));
    Vec::from_iter(words).join(" ").into()
}
