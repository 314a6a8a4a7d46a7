//! How the simulator's time grows with its input.
//!
//! `cargo run --release -p windlass-sim --example scale -- [CASE]...`

use std::time::Instant;

use windlass_engine::Settings;
use windlass_model::names;
use windlass_scenarios::build::{
    BuildGroup, BuildScenario, BuildWorkload, daemon_set, deployment, group, minutes,
};
use windlass_sim::{PdbRule, Portion, Scenario};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const NODE: &str = "cpu=16,memory=64Gi";

type Case = (&'static str, &'static [u32], fn(u32) -> Scenario);

const CASES: [Case; 6] = [
    ("idle-nodes", &[2000, 20_000], |nodes| empty_nodes(nodes, nodes)),
    ("leaving-nodes", &[200, 2000], |nodes| empty_nodes(0, nodes)),
    ("pending-pods", &[5000, 50_000], pending_pods),
    ("spread-workloads", &[200, 2000], spread_workloads),
    ("day", &[1000], |nodes| day(nodes, false)),
    ("busy-day", &[1000], |nodes| day(nodes, true)),
];

fn empty_nodes(min: u32, nodes: u32) -> Scenario {
    Scenario::lasting(minutes(60)).group(group("a", NODE).sized(min, nodes, nodes))
}

fn pending_pods(pods: u32) -> Scenario {
    let web = deployment("web", pods, "cpu=500m,memory=1Gi");
    Scenario::lasting(minutes(60)).group(group("a", NODE).sized(0, 0, pods)).with(web)
}

fn spread_workloads(workloads: u32) -> Scenario {
    let nodes = group("a", NODE).sized(0, 0, workloads).in_zones("a,b,c");
    (0..workloads).fold(Scenario::lasting(minutes(60)).group(nodes), |scenario, at| {
        scenario
            .with(deployment(&format!("w{at}"), 10, "cpu=500m,memory=1Gi").spread_over(names::ZONE))
    })
}

/// Thirty pods to a node, a third of them with spread and a PDB. On a busy day, each workload halves
/// and comes back once.
fn day(nodes: u32, is_busy: bool) -> Scenario {
    let mut scenario = Scenario::lasting(minutes(24 * 60)).with(daemon_set("agent", "cpu=100m"));
    for at in 0..10 {
        let zone = ["a", "b", "c"][at % 3];
        scenario = scenario
            .group(group(&format!("g{at}"), NODE).sized(0, nodes / 10, nodes).in_zones(zone));
    }
    let workloads = u64::from(nodes) * 3 / 2;
    for at in 0..workloads {
        let name = format!("w{at}");
        let mut workload =
            deployment(&name, 20, &format!("cpu={}m,memory=1Gi", 300 + at * 37 % 200));
        if at % 3 == 0 {
            workload = workload.spread_over(names::ZONE);
            scenario = scenario.with(workload.pdb(PdbRule::MaxUnavailable(Portion::Pods(2))));
        }
        scenario = scenario.with(workload);
        if is_busy {
            let minute = at * 600 / workloads;
            scenario =
                scenario.scale(minutes(minute), &name, 10).scale(minutes(720 + minute), &name, 20);
        }
    }
    scenario
}

fn main() {
    let wanted = Vec::from_iter(std::env::args().skip(1));
    println!("{:<18}{:>7}{:>10}{:>8}  outcome", "case", "size", "time", "growth");
    for (name, sizes, make) in
        CASES.iter().filter(|it| wanted.is_empty() || wanted.iter().any(|name| name == it.0))
    {
        let mut before = None;
        for size in *sizes {
            let (scenario, start) = (make(*size), Instant::now());
            let report = windlass_sim::run(&scenario, Settings::default(), &mut ());
            let time = start.elapsed().as_secs_f64();
            assert_eq!((&report.violations[..], report.pods.still_waiting), (&[][..], 0), "{name}");
            let growth =
                before.replace(time).map_or(String::new(), |it| format!("{:.1}", time / it));
            let (nodes, passes) = (&report.nodes, report.counts["passes"]);
            println!(
                "{name:<18}{size:>7}{time:>8.2} s{growth:>8}  {} launched, {} removed, {passes} passes",
                nodes.launched, nodes.removed
            );
        }
    }
}
