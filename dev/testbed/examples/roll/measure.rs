//! Watches a roll from outside, in the same way for every contender.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};
use std::{fmt, thread};

use anyhow::{Result, ensure};
use windlass_testbed::{is_serving, name_of, wait_until};

use crate::{Contender, POD_EXIT, POD_START};

const PODS: &str = "/api/v1/namespaces/default/pods";
const SAMPLE_INTERVAL: Duration = Duration::from_millis(250);
/// Karpenter leaves a node alone for 20 seconds after it has planned a pod onto it.
const SETTLING_TIME: Duration = Duration::from_secs(25);
const LIMIT: Duration = Duration::from_hours(1);

#[derive(Default)]
pub struct Figures {
    time: Duration,
    peak_extra_nodes: usize,
    pods: usize,
    evictions: usize,
    /// Of pods that had been made during the roll.
    second_evictions: usize,
    lost_replica_seconds: f64,
    nodes_after: usize,
}

pub fn roll(contender: &impl Contender, pods: usize) -> Result<Figures> {
    let client = contender.client();
    let nodes =
        || anyhow::Ok(BTreeSet::from_iter(client.list("/api/v1/nodes")?.iter().map(name_of)));
    let serving = || {
        let pods = client.list(PODS)?;
        anyhow::Ok(BTreeSet::from_iter(pods.iter().filter(|it| is_serving(it)).map(name_of)))
    };
    wait_until("the services to run", || Ok(serving()?.len() == pods))?;
    thread::sleep(SETTLING_TIME);
    contender.kubelet().set_pod_times(POD_START, POD_EXIT);
    let (old_nodes, old_pods) = (nodes()?, serving()?);

    let (mut figures, mut seen) = (Figures { pods, ..Figures::default() }, old_pods.clone());
    let start = Instant::now();
    contender.outdate_all_nodes()?;
    loop {
        thread::sleep(SAMPLE_INTERVAL);
        let (all, earlier) = (client.list(PODS)?, figures.time);
        let missing = pods.saturating_sub(all.iter().filter(|it| is_serving(it)).count());
        seen.extend(all.iter().map(name_of));
        figures.time = start.elapsed();
        figures.lost_replica_seconds += missing as f64 * (figures.time - earlier).as_secs_f64();
        figures.nodes_after = contender.machines()?;
        let extra = figures.nodes_after.saturating_sub(old_nodes.len());
        figures.peak_extra_nodes = figures.peak_extra_nodes.max(extra);
        if missing == 0 && nodes()?.is_disjoint(&old_nodes) {
            break;
        }
        ensure!(figures.time < LIMIT, "the roll did not end within {LIMIT:?}");
    }
    let lost = contender.kubelet().lost_pods();
    ensure!(lost.is_empty(), "machines ended under these pods: {lost:?}");
    let evicted = &seen - &serving()?;
    figures.evictions = evicted.len();
    figures.second_evictions = evicted.difference(&old_pods).count();
    Ok(figures)
}

impl Figures {
    pub const HEADER: &str = "| | Time | Peak extra nodes | Evictions per pod | Second evictions \
        | Lost replica-seconds | Nodes at the end |\n| --- | --- | --- | --- | --- | --- | --- |";
}

impl fmt::Display for Figures {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(
            f,
            "| {} s | {} | {:.2} | {} | {:.0} | {} |",
            self.time.as_secs(),
            self.peak_extra_nodes,
            self.evictions as f64 / self.pods as f64,
            self.second_evictions,
            self.lost_replica_seconds,
            self.nodes_after,
        )
    }
}
