//! What a group's next instance costs: its cores, its memory and its GPUs.

use std::{sync::Arc, time::Duration};

use windlass_cloud::{PriceCache, Quote};
use windlass_model::{CloudError, Group, GroupId};
use windlass_provider::{mean, not_listed};

use crate::{
    api::Api,
    machine::{Gpus, Machine},
    rates::{Market, Rates},
    related_types,
};

/// The catalog's own prices may be this old.
const LIFETIME: Duration = Duration::from_hours(12);
const M2_PREMIUM: &str = "Memory Optimized Upgrade Premium for Memory-optimized";

pub struct Prices(PriceCache<(), Arc<Rates>>);

/// What a group launches.
#[derive(Clone)]
pub struct Purchase {
    pub region: String,
    pub market: Market,
    pub machines: Vec<Machine>,
    /// Those that the template attaches.
    pub gpus: Gpus,
}

impl Prices {
    pub fn new() -> Self {
        Self(PriceCache::new(LIFETIME))
    }

    pub async fn quote(&self, api: &Api, purchases: Vec<(GroupId, Purchase)>) -> Vec<Quote> {
        let fetch = |()| async move {
            let mut rates = Rates::default();
            api.each_sku(|sku| rates.add(sku)).await.map(|()| Arc::new(rates))
        };
        let mut answers = self.0.get(vec![(); purchases.len()], fetch).await;
        let Some(rates) = answers.remove(&()) else { return Vec::new() };
        let price = |purchase: Purchase| purchase.price(rates.as_ref().map_err(Clone::clone)?);
        purchases.into_iter().map(|(id, purchase)| (id, price(purchase))).collect()
    }
}

impl Purchase {
    /// With the machine type that `group` is given with, if that is another than it has.
    pub fn of(mut self, group: &Group) -> Self {
        if let Ok([name]) = group.template.as_ref().map(|it| &it.instance_types[..])
            && !self.machines.iter().any(|it| *name == *it.name)
        {
            let known = related_types(name).into_iter().filter(|it| it.name == *name);
            self.machines = known.map(Machine::from).collect();
        }
        self
    }

    /// The mean over its machine types.
    fn price(&self, rates: &Rates) -> Result<f64, CloudError> {
        mean(self.machines.iter().filter_map(|it| self.price_of(it, rates))).ok_or_else(|| {
            let names =
                Vec::from_iter(self.machines.iter().map(|it| it.name.as_str())).join(" or ");
            let market = if self.market == Market::Spot { "spot" } else { "on-demand" };
            not_listed(format!(
                "no {market} rate was found for the cores, memory or GPUs of {names} in {}",
                self.region
            ))
        })
    }

    fn price_of(&self, machine: &Machine, rates: &Rates) -> Option<f64> {
        let rate = |what: String| rates.get(&self.region, self.market, &what);
        if let Some((sku, count)) = sold_whole(machine) {
            return Some(count * rate(sku.into())?);
        }
        let series = series(machine);
        // N1's custom SKUs name no series, and some series have none.
        let custom = if series == "n1" { "custom".into() } else { format!("{series} custom") };
        let part = |part: &str| {
            let own = machine.is_custom().then(|| rate(format!("{custom} {part}"))).flatten();
            let premium =
                if machine.family() == "m2" { rate(format!("{M2_PREMIUM} {part}"))? } else { 0.0 };
            Some(own.or_else(|| rate(format!("{series} {part}")))? + premium)
        };

        let (memory, extended) = (f64::from(machine.memory_mib) / 1024.0, extended_gib(machine));
        let mut price = billed_cores(machine) * part("core")? + (memory - extended) * part("ram")?;
        if extended > 0.0 {
            price += extended * part("extended ram")?;
        }
        // A template may repeat the GPUs that come with the type.
        let gpus = if machine.gpus.count > 0 { &machine.gpus } else { &self.gpus };
        if gpus.count > 0 {
            price += f64::from(gpus.count)
                * gpu_names(&gpus.kind).into_iter().find_map(|name| rate(name.into()))?;
        }
        Some(price)
    }
}

/// The types whose one SKU covers cores, memory and GPUs, and how many of it they take.
fn sold_whole(machine: &Machine) -> Option<(&'static str, f64)> {
    Some(match machine.name.as_str() {
        "f1-micro" => ("Micro Instance with burstable CPU", 1.0),
        "g1-small" => ("Small Instance with 1 VCPU", 1.0),
        "g4-standard-6" => ("1/8 vGPU no lssd", 1.0),
        "g4-standard-12" => ("1/8 vGPU no lssd", 2.0),
        "g4-standard-24" => ("1/8 vGPU no lssd", 4.0),
        "a4-highgpu-8g" => ("A4 Nvidia B200 (1 gpu slice)", 8.0),
        _ => return None,
    })
}

/// The catalog's name for a machine's family.
fn series(machine: &Machine) -> &str {
    match machine.family() {
        "custom" => "n1",
        "c2" => "Compute optimized",
        "m1" | "m2" => "Memory-optimized",
        // M1's former names.
        "n1" if ["-ultramem-", "-megamem-"].iter().any(|it| machine.name.contains(it)) => {
            "Memory-optimized"
        }
        "m3" => "M3 Memory-optimized",
        _ if machine.name == "m4-ultramem-224" => "M4Ultramem224",
        "a3" if machine.name.contains("-megagpu-") => "A3Plus",
        "a3" if machine.name.contains("-ultragpu-") => "A3Ultra",
        family => family,
    }
}

fn gpu_names(kind: &str) -> Vec<&str> {
    match kind {
        // It differs by region.
        "nvidia-h100-mega-80gb" => vec!["H100 80GB Mega", "H100 80GB Plus"],
        "nvidia-rtx-pro-6000" => vec!["RTX 6000 96GB"],
        kind => vec![kind],
    }
}

/// The smallest types have a share of a core.
fn billed_cores(machine: &Machine) -> f64 {
    let shares = [("micro", 0.25), ("small", 0.5), ("medium", 1.0)];
    let share = shares.into_iter().find(|(size, _)| machine.name.split('-').any(|it| it == *size));
    share.map_or(machine.cpus.into(), |(_, cores)| cores)
}

/// The memory beyond what a custom type's cores come with, which has a rate of its own.
fn extended_gib(machine: &Machine) -> f64 {
    let per_core = if series(machine) == "n1" { 6.5 } else { 8.0 };
    let beyond = f64::from(machine.memory_mib) / 1024.0 - per_core * f64::from(machine.cpus);
    if machine.name.ends_with("-ext") { beyond.max(0.0) } else { 0.0 }
}
