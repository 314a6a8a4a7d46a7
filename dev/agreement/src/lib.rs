//! Compares `windlass-fit` with a real kube-scheduler on generated clusters.
//! See `docs/scheduler-agreement.md`.

mod dice;
mod extender;
mod feature;
mod generate;
mod referee;
mod report;
mod store;

use std::sync::Arc;

use anyhow::{Context, Result};
use windlass_fit::{NodeId, Refusal, Verdict, World};
use windlass_model::{ClusterState, Pod};

use dice::Dice;
use generate::Sample;
pub use generate::Subject;
use referee::{Referee, Rulings};
pub use report::Report;

/// Enough to spread the cost of loading a cluster, and few enough to see many clusters.
const CASES_PER_CLUSTER: usize = 40;

/// Tries `cases` pods, each against every node of its cluster. `progress` is called after each
/// cluster.
pub fn compare(
    seed: u64,
    subject: Subject,
    cases: usize,
    mut progress: impl FnMut(&Report),
) -> Result<Report> {
    let mut referee = Referee::start(subject)?;
    let mut report = Report::about(subject, referee.is_1_34);
    while report.cases < cases {
        let dice = Dice::new(seed, report.clusters as u64);
        let sample = generate::sample(
            dice,
            subject,
            referee.is_1_34,
            CASES_PER_CLUSTER.min(cases - report.cases),
        );
        compare_on(&sample, &mut referee, &mut report)
            .with_context(|| format!("cluster {} of seed {seed}", report.clusters))?;
        report.clusters += 1;
        progress(&report);
    }
    Ok(report)
}

fn compare_on(sample: &Sample, referee: &mut Referee, report: &mut Report) -> Result<()> {
    store::load(referee.client(), &sample.objects)?;
    let cluster = store::read(referee.client())?;
    let mut world = World::new(&cluster, i32::MIN);
    let mut rulings = referee.ask(sample)?;
    if !disagreements(&cluster, &mut world, &rulings).is_empty() {
        report.asked_again += 1;
        rulings = referee.ask_again(sample)?;
    }
    for disagreement in disagreements(&cluster, &mut world, &rulings) {
        report.disagreements.push(format!("cluster {}: {disagreement}", report.clusters));
    }
    for pod in cluster.unbound_pods() {
        if rulings[&*pod.key.name].is_error {
            report.errors += 1;
            continue;
        }
        report.cases += 1;
        for (name, node) in nodes(&cluster, &world) {
            let refuser = world.check(pod, node).err().map(|refusal| refusal.filter());
            report.count(&sample.features[&*pod.key.name], &sample.features[name], refuser);
        }
    }
    store::clear(referee.client(), &sample.objects)
}

fn nodes<'c>(cluster: &'c ClusterState, world: &World) -> Vec<(&'c str, NodeId)> {
    cluster.nodes.keys().filter_map(|name| Some((name.as_str(), world.find(name)?))).collect()
}

fn disagreements(cluster: &ClusterState, world: &mut World, rulings: &Rulings) -> Vec<String> {
    let nodes = nodes(cluster, world);
    let mut found = Vec::new();
    for pod in cluster.unbound_pods() {
        let ruling = &rulings[&*pod.key.name];
        let claims = pod.resource_claims().filter_map(|key| cluster.devices.claims.get(&key));
        let claims = Vec::from_iter(claims.map(|it| &it.spec));
        if ruling.is_error && !nodes.iter().any(|(_, node)| meets_an_error(world, pod, *node)) {
            found.push(format!(
                "{}: windlass meets no error\n{ruling}\n  claims: {claims:?}",
                pod.key
            ));
        }
        for (name, node) in nodes.iter().filter(|_| !ruling.is_error) {
            let (checked, verdict) = (world.check(pod, *node), world.verdict(pod, *node));
            let accepted = ruling.accepts(name);
            if accepted != checked.is_ok() || accepted != (verdict == Verdict::Fits) {
                let all = Vec::from_iter(
                    nodes.iter().map(|it| world.check(pod, it.1).map_err(|it| it.filter())),
                );
                let ours = format!("windlass says {verdict:?}, {checked:?}; of all nodes, {all:?}");
                found
                    .push(format!("{} on {name}: {ours}\n{ruling}\n  claims: {claims:?}", pod.key));
            }
        }
    }
    found
}

/// windlass stops at the first request that a node cannot serve, which may come before the error.
fn meets_an_error(world: &mut World, pod: &Arc<Pod>, node: NodeId) -> bool {
    matches!(world.check(pod, node), Err(Refusal::Devices { .. }))
}
