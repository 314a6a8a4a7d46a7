//! The services and the machines. Changing anything here outdates the published figures.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::json;
use windlass_testbed::{Group, Machine, Workload};

const SERVICES: usize = 24;
const REPLICAS: [usize; 10] = [2, 3, 4, 6, 8, 10, 12, 16, 20, 30];
const MILLICORES: [u32; 8] = [100, 250, 250, 500, 500, 1000, 1500, 2000];
const MEBIBYTES_PER_CORE: [u32; 6] = [1024, 2048, 2048, 4096, 6144, 8192];
const ZONES: [&str; 3] = ["us-east-1a", "us-east-1b", "us-east-1c"];
/// With the GiB and the list price of each vCPU.
const FAMILIES: [([&str; 4], u32, f64); 3] = [
    (["c6i.large", "c6i.xlarge", "c6i.2xlarge", "c6i.4xlarge"], 2, 0.0425),
    (["m6i.large", "m6i.xlarge", "m6i.2xlarge", "m6i.4xlarge"], 4, 0.048),
    (["r6i.large", "r6i.xlarge", "r6i.2xlarge", "r6i.4xlarge"], 8, 0.063),
];

pub struct Service {
    pub name: String,
    pub replicas: usize,
    millicores: u32,
    mebibytes: u32,
}

pub struct Mix {
    pub services: Vec<Service>,
    pub has_spread: bool,
}

impl Mix {
    /// Odd numbers have three zones, zone spread and some anti-affinity.
    pub fn new(number: u64) -> Self {
        let random = &mut ChaCha8Rng::seed_from_u64(number);
        let mut service = |index| {
            let millicores = MILLICORES[random.random_range(0..MILLICORES.len())];
            let per_core = MEBIBYTES_PER_CORE[random.random_range(0..MEBIBYTES_PER_CORE.len())];
            Service {
                name: format!("service-{index}"),
                replicas: REPLICAS[random.random_range(0..REPLICAS.len())],
                millicores,
                mebibytes: (millicores * per_core / 1000).next_multiple_of(64),
            }
        };
        Self { services: (0..SERVICES).map(&mut service).collect(), has_spread: number % 2 == 1 }
    }

    pub fn groups(&self) -> Vec<Group> {
        let mut groups = Vec::new();
        for (names, gibibytes, price) in FAMILIES {
            for (name, cpus) in names.into_iter().zip([2, 4, 8, 16]) {
                for zone in &ZONES[..if self.has_spread { 3 } else { 1 }] {
                    let machine = Machine::new(name, cpus, cpus * gibibytes);
                    let group =
                        Group { machine, zone, ..Group::new(&format!("{name}-{zone}"), 0, 100) };
                    groups.push(group.priced(price * f64::from(cpus)));
                }
            }
        }
        groups
    }

    /// With spread, every other service spreads over zones, and the small ones keep to one pod a node.
    pub fn workloads(&self) -> impl Iterator<Item = Workload> {
        self.services.iter().enumerate().map(|(index, it)| {
            let own = json!({"matchLabels": {"app": it.name}});
            let mut spec = json!({});
            if self.has_spread && index % 2 == 0 {
                spec["topologySpreadConstraints"] = json!([{
                    "maxSkew": 1, "topologyKey": "topology.kubernetes.io/zone",
                    "whenUnsatisfiable": "DoNotSchedule", "labelSelector": own,
                }]);
            } else if self.has_spread && it.replicas <= 6 {
                spec["affinity"]["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"] =
                    json!([{"topologyKey": "kubernetes.io/hostname", "labelSelector": own}]);
            }
            Workload::new(&it.name, it.replicas, &format!("{}m", it.millicores))
                .with_memory(&format!("{}Mi", it.mebibytes))
                .with(json!({"spec": spec}))
        })
    }

    pub fn pods(&self) -> usize {
        self.services.iter().map(|it| it.replicas).sum()
    }

    pub fn halve(&mut self) {
        self.services.iter_mut().for_each(|it| it.replicas = it.replicas.div_ceil(2));
    }

    /// The price of fractions of nodes that hold all requests pooled. Two types are always enough.
    pub fn bound(&self) -> f64 {
        let total = |of: fn(&Service) -> u32| {
            self.services.iter().map(|it| f64::from(of(it)) * it.replicas as f64).sum::<f64>()
        };
        let (cpu, memory) = (total(|it| it.millicores), total(|it| it.mebibytes));
        let offer = |it: &Group| {
            let (cpu, memory) = it.machine.allocatable();
            (f64::from(cpu), f64::from(memory), it.price().unwrap_or(f64::INFINITY))
        };
        let offers = Vec::from_iter(self.groups().iter().map(offer));
        let mut least = f64::INFINITY;
        for (a, b) in offers.iter().flat_map(|a| offers.iter().map(move |b| (a, b))) {
            least = least.min(a.2 * (cpu / a.0).max(memory / a.1));
            let determinant = a.0 * b.1 - b.0 * a.1;
            let counts =
                [cpu * b.1 - b.0 * memory, a.0 * memory - cpu * a.1].map(|it| it / determinant);
            if counts.iter().all(|it| it.is_finite() && *it >= 0.0) {
                least = least.min(counts[0] * a.2 + counts[1] * b.2);
            }
        }
        least
    }
}
