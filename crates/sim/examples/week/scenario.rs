//! A week of an online shop, from Monday at midnight, in a cluster that starts without nodes.
//!
//! It was fixed before any policy ran on it. Figures stay comparable only while it is left alone.

use std::{f64::consts::TAU, time::Duration};

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use windlass_model::{FailureRules, SafeToEvict, fixtures::resources, names};
use windlass_scenarios::build::*;
use windlass_sim::{FaultKind, PdbRule, Portion, Scenario, Workload};

pub const DAYS: u64 = 7;
const ON_DEMAND: &str = "capacity=on-demand";
/// How often the services' replicas follow their load, in minutes.
const STEP: u64 = 15;

pub struct Machine {
    pub name: &'static str,
    cores: i64,
    gibibytes: i64,
    /// US dollars an hour on demand, for Linux in us-east-1.
    list_price: f64,
    /// In percent, by AWS's Spot Instance Advisor for the same, in June 2025.
    pub spot_discount: u32,
}

const fn machine(name: &'static str, size: (i64, i64), list_price: f64, discount: u32) -> Machine {
    Machine { name, cores: size.0, gibibytes: size.1, list_price, spot_discount: discount }
}

pub const MACHINES: [Machine; 9] = [
    machine("c6i.xlarge", (4, 8), 0.17, 60),
    machine("c6i.2xlarge", (8, 16), 0.34, 51),
    machine("c6i.4xlarge", (16, 32), 0.68, 57),
    machine("m6i.xlarge", (4, 16), 0.192, 55),
    machine("m6i.2xlarge", (8, 32), 0.384, 58),
    machine("m6i.4xlarge", (16, 64), 0.768, 66),
    machine("r6i.xlarge", (4, 32), 0.252, 58),
    machine("r6i.2xlarge", (8, 64), 0.504, 55),
    machine("r6i.4xlarge", (16, 128), 1.008, 58),
];

/// The day from 0, the hour, its length in hours, the machines whose names have this text, and the
/// share of their spot instances that is taken. No spot instance of them can be had meanwhile.
const OUTAGES: [(u64, u64, u64, &str, f64); 6] = [
    (0, 15, 2, "m6i.4xlarge", 1.0),
    (1, 10, 4, "c6i", 0.5),
    (2, 13, 3, "", 0.6),
    (3, 18, 3, "m6i", 1.0),
    (4, 9, 6, "4xlarge", 0.5),
    (5, 19, 1, "", 0.3),
];

#[derive(Clone, Copy)]
enum Load {
    /// Highest in the evening, and a little higher at the weekend.
    Shoppers,
    /// Highest at midday, and low at the weekend.
    Office,
}

impl Load {
    /// From 0 in the trough to 1 at a weekday's peak.
    fn at(self, minute: u64) -> f64 {
        let (peak_hour, weekend) = match self {
            Self::Shoppers => (18.0, 1.1),
            Self::Office => (13.0, 0.3),
        };
        let wave = (1.0 + ((minute as f64 / 60.0 - peak_hour) / 24.0 * TAU).cos()) / 2.0;
        wave.powf(1.5) * if minute / (24 * 60) >= 5 { weekend } else { 1.0 }
    }
}

const fn time(day: u64, hour: u64) -> Duration {
    minutes((day * 24 + hour) * 60)
}

pub fn week() -> Scenario {
    let rng = &mut ChaCha8Rng::seed_from_u64(0);
    let week = with_groups(Scenario::lasting(time(DAYS, 0)));
    with_outages(with_batches(with_services(with_fixed_load(week), rng), rng))
}

fn with_groups(mut week: Scenario) -> Scenario {
    for it in &MACHINES {
        // About what EKS leaves to pods.
        let (cpu, memory) = (it.cores * 1000 - 70 - it.cores * 5 / 2, it.gibibytes * 1024);
        let memory = memory - memory / 40 - 455 - 11 * (it.cores * 14).min(110);
        let capacity = resources(&format!("cpu={},memory={}Gi,pods=110", it.cores, it.gibibytes));
        let spot_price = it.list_price * f64::from(100 - it.spot_discount) / 100.0;
        for (market, price) in [("spot", spot_price), ("on-demand", it.list_price)] {
            let group =
                group(&format!("{market}-{}", it.name), &format!("cpu={cpu}m,memory={memory}Mi"))
                    .with_template(|template| template.capacity = capacity.clone())
                    .in_zones("a,b,c")
                    .labelled(&format!("capacity={market}"));
            week = week.group(group.priced(price));
        }
    }
    week
}

fn with_budget(week: Scenario, workload: Workload, spare: Portion) -> Scenario {
    week.with(workload.pdb(PdbRule::MaxUnavailable(spare))).with(workload)
}

fn not_to_be_evicted(workload: Workload) -> Workload {
    workload.with_policy(|policy| policy.safe_to_evict = SafeToEvict::No)
}

fn with_fixed_load(week: Scenario) -> Scenario {
    let week = week
        .with(daemon_set("network", "cpu=150m,memory=128Mi"))
        .with(daemon_set("telemetry", "cpu=150m,memory=384Mi"));
    let store = |name, replicas, requests| {
        let set = stateful_set(name, replicas, requests).one_per(names::HOSTNAME);
        Workload { ready_after: seconds(60), ..set.stopping_in(seconds(30)) }
    };
    let stores = [
        not_to_be_evicted(store("database", 3, "cpu=3,memory=24Gi").selecting(ON_DEMAND)),
        store("broker", 3, "cpu=2,memory=10Gi").selecting(ON_DEMAND),
        store("metrics", 2, "cpu=1500m,memory=12Gi").selecting(ON_DEMAND),
        store("cache", 6, "cpu=500m,memory=6Gi"),
    ];
    let sizes = ["cpu=100m,memory=256Mi", "cpu=250m,memory=512Mi", "cpu=200m,memory=1Gi"];
    let tools = (0..15).map(|index| deployment(&format!("tool{index}"), 2, sizes[index % 3]));
    stores.into_iter().chain(tools).fold(week, |week, it| with_budget(week, it, Portion::Pods(1)))
}

fn with_services(mut week: Scenario, rng: &mut ChaCha8Rng) -> Scenario {
    use Load::{Office, Shoppers};
    let service = |name, least, requests| Workload {
        ready_after: seconds(20),
        ..deployment(name, least, requests).stopping_in(seconds(15))
    };
    let zonal = |name, least, requests| service(name, least, requests).spread_over(names::ZONE);
    let ingress = service("ingress", 3, "cpu=500m,memory=512Mi").one_per(names::HOSTNAME);
    let services = [
        (zonal("storefront", 15, "cpu=500m,memory=1Gi"), 75, Shoppers),
        (zonal("api", 12, "cpu=1,memory=2Gi"), 60, Shoppers),
        (service("search", 6, "cpu=2,memory=8Gi"), 20, Shoppers),
        (service("recommender", 4, "cpu=1500m,memory=10Gi"), 16, Shoppers),
        (service("images", 3, "cpu=2,memory=2Gi"), 20, Shoppers),
        (service("orders", 10, "cpu=250m,memory=768Mi"), 50, Office),
        (service("back-office", 2, "cpu=1,memory=4Gi"), 20, Office),
        (zonal("payments", 3, "cpu=1,memory=2Gi").selecting(ON_DEMAND), 12, Shoppers),
        (ingress, 9, Shoppers),
    ];
    for (service, peak, load) in services {
        let (least, mut replicas, mut drift) = (service.replicas, service.replicas, 0.0);
        for minute in (1..DAYS * 24 * 60 / STEP).map(|step| step * STEP) {
            drift = drift * 0.8 + rng.random_range(-0.08..0.08);
            let wanted =
                f64::from(least) + f64::from(peak - least) * load.at(minute) * (1.0 + drift);
            // A HorizontalPodAutoscaler lets a tenth pass.
            if (wanted / f64::from(replicas) - 1.0).abs() > 0.1 && wanted.ceil() as u32 != replicas
            {
                replicas = wanted.ceil() as u32;
                let at = minutes(minute) + seconds(rng.random_range(0..STEP * 60));
                week = week.scale(at, &service.name, replicas);
            }
        }
        week = with_budget(week, service, Portion::Percent(20));
    }
    week
}

/// A Job that failed would lighten the load of the policy that lost its pods.
fn batch(name: &str, pods: u32, requests: &str, run_time: Duration) -> Workload {
    job(name, pods, requests, run_time).failing(|it| it.backoff_limit = FailureRules::UNLIMITED)
}

/// A pod that is evicted or reclaimed starts its work again.
fn with_batches(mut week: Scenario, rng: &mut ChaCha8Rng) -> Scenario {
    for day in 0..DAYS {
        let (pods, run_time) = (rng.random_range(20..=36), minutes(rng.random_range(70..=110)));
        let etl = batch(&format!("etl{day}"), pods, "cpu=2,memory=14Gi", run_time);
        week = week.apply(time(day, 2), not_to_be_evicted(etl));

        for hour in [5, 11, 17, 23] {
            let (pods, run_time) = (rng.random_range(8..=30), minutes(rng.random_range(15..=40)));
            let encode =
                batch(&format!("encode{day}-{hour}"), pods, "cpu=3500m,memory=4Gi", run_time);
            week = week.apply(time(day, hour) + minutes(rng.random_range(0..30)), encode);
        }
        for index in 0..if day < 5 { 12 } else { 2 } {
            let (pods, run_time) = (rng.random_range(4..=24), minutes(rng.random_range(6..=20)));
            let build = batch(&format!("build{day}-{index}"), pods, "cpu=2,memory=4Gi", run_time);
            let at = time(day, 8) + seconds(rng.random_range(0..10 * 3600));
            week = week.apply(at, not_to_be_evicted(build));
        }
    }
    let training = batch("training", 12, "cpu=7,memory=24Gi", minutes(300));
    week.apply(time(6, 6), not_to_be_evicted(training))
}

fn with_outages(mut week: Scenario) -> Scenario {
    for (day, hour, hours, pattern, share) in OUTAGES {
        for machine in MACHINES.iter().filter(|it| it.name.contains(pattern)) {
            let group = format!("spot-{}", machine.name).into();
            week =
                week.fault(time(day, hour), time(0, hours), FaultKind::SpotOutage { group, share });
        }
    }
    week
}
