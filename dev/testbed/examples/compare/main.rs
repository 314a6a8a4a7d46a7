//! Runs windlass, Cluster Autoscaler and Karpenter on the same cluster, and prints what each took. See
//! `docs/performance.md`.

mod account;
mod api_stand_in;
mod cases;
mod etcd;
mod gpus;
mod karpenter;
mod limit;
mod manifests;
mod population;
mod real_cluster;
mod requests;
mod run;
mod server;
mod stamp;
mod table;
mod usage;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::{Parser, ValueEnum, builder::RangedU64ValueParser, value_parser};

use cases::{POOLS, Turn};
use limit::Limit;
use population::Layout;
use real_cluster::RealCluster;
use run::{Contender, FASTEST_FLAGS, WINDLASS_FLAGS};
use table::Table;

const SMALL_CLUSTER: usize = 30;

/// Runs windlass, Cluster Autoscaler and Karpenter on the same cluster, and prints what each took.
#[derive(Parser)]
struct Options {
    /// A release build of windlass
    #[arg(long, value_name = "PATH")]
    windlass: PathBuf,
    /// A Cluster Autoscaler binary with the AWS provider
    #[arg(long, value_name = "PATH")]
    peer: Option<PathBuf>,
    /// A Karpenter binary with the kwok provider
    #[arg(long, value_name = "PATH", requires = "karpenter_source")]
    karpenter: Option<PathBuf>,
    /// Karpenter's source, for its CRDs
    #[arg(long, value_name = "PATH")]
    karpenter_source: Option<PathBuf>,
    /// The cases to run [default: all]
    #[arg(long, value_delimiter = ',')]
    cases: Vec<Case>,
    /// Who runs them [default: all that have a binary]
    #[arg(long, value_delimiter = ',')]
    contenders: Vec<Contender>,
    /// The size of the large cluster, and of its bursts
    #[arg(long, default_value_t = 1000, value_parser = between(10, 1000))]
    nodes: usize,
    /// The size of the cluster behind the stand-in API server
    #[arg(long, default_value_t = 5000, value_parser = between(100, 50_000))]
    limit_nodes: usize,
    /// How long to wait for the nodes of one case to be requested
    #[arg(long, value_name = "SECONDS", default_value_t = 150)]
    timeout: u64,
    /// How long to measure CPU at rest and under churn
    #[arg(long, value_name = "SECONDS", default_value_t = 60, value_parser = value_parser!(u64).range(1..=240))]
    rest: u64,
    /// How many pods to time for each median
    #[arg(long, default_value_t = 5, value_parser = value_parser!(u8).range(1..=10))]
    samples: u8,
    /// What to turn on in windlass
    #[arg(long, value_name = "FLAGS", default_value = WINDLASS_FLAGS, allow_hyphen_values = true)]
    windlass_flags: String,
    /// The flags of ca-fastest. Releases before 1.36 lack the last two
    #[arg(long, value_name = "FLAGS", default_value = FASTEST_FLAGS, allow_hyphen_values = true)]
    fastest_flags: String,
    /// Print the end of each autoscaler's log
    #[arg(long)]
    logs: bool,
}

fn between(least: u64, most: u64) -> RangedU64ValueParser<usize> {
    (least..=most).into()
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Case {
    /// Small cluster: from one unschedulable pod to its resize request
    Pod,
    /// Small cluster: pods for ten groups at once
    Groups,
    /// Small cluster: a start with 8,000 pending pods
    Backlog,
    /// Large cluster: from the start to the first decision
    Start,
    /// Large cluster: memory and CPU at rest
    Rest,
    /// Large cluster: peak memory when the API server restarts
    Relist,
    /// Large cluster: pending pods that need as many nodes again
    Burst,
    /// The burst with hostname anti-affinity
    AntiAffinity,
    /// The burst with hostname spread
    Spread,
    /// Large cluster of GPU nodes: pending pods with a ResourceClaim each
    Gpus,
    /// windlass alone, on the stand-in API server: memory and CPU
    Limit,
    /// windlass alone, on the stand-in API server: from one pod to its resize request
    LimitPod,
}

impl Case {
    const ON_SMALL: [Self; 3] = [Self::Pod, Self::Groups, Self::Backlog];
    const ON_LARGE: [Self; 6] =
        [Self::Start, Self::Rest, Self::Relist, Self::Burst, Self::AntiAffinity, Self::Spread];

    fn is_for(self, contender: Contender) -> bool {
        match contender {
            Contender::Windlass => true,
            Contender::Eager => matches!(self, Self::Pod | Self::Groups | Self::LimitPod),
            Contender::Ca | Contender::CaFastest => !matches!(self, Self::Limit | Self::LimitPod),
            // At its defaults it ignores pods with ResourceClaims.
            Contender::Karpenter => !matches!(self, Self::Gpus | Self::Limit | Self::LimitPod),
        }
    }
}

impl Options {
    fn has_binary(&self, contender: Contender) -> bool {
        match contender {
            Contender::Windlass | Contender::Eager => true,
            Contender::Ca | Contender::CaFastest => self.peer.is_some(),
            Contender::Karpenter => self.karpenter.is_some(),
        }
    }

    /// Who is to run each of these cases.
    fn turns(&self, cases: &[Case]) -> Vec<(Case, Contender)> {
        let is_wanted = |&(case, contender): &(Case, Contender)| {
            let takes_part = match self.contenders.as_slice() {
                [] => self.has_binary(contender),
                chosen => chosen.contains(&contender),
            };
            takes_part
                && case.is_for(contender)
                && (self.cases.is_empty() || self.cases.contains(&case))
        };
        let with_all = |&case| Contender::value_variants().iter().map(move |&who| (case, who));
        cases.iter().flat_map(with_all).filter(is_wanted).collect()
    }
}

fn main() -> Result<()> {
    let options = Options::parse();
    for binary in [&options.windlass].into_iter().chain(&options.peer).chain(&options.karpenter) {
        ensure!(binary.is_file(), "there is no binary at {}", binary.display());
    }
    ensure!(
        options.contenders.iter().all(|it| options.has_binary(*it)),
        "give --peer to run Cluster Autoscaler, and --karpenter to run Karpenter"
    );
    ensure!(
        !options.turns(Case::value_variants()).is_empty(),
        "none of these contenders runs any of these cases: see --help"
    );
    let mut table = Table::default();
    let outcome = measure(&options, &mut table);
    print!("{table}");
    outcome?;
    let ours = [Contender::Windlass, Contender::Eager];
    let misses: Vec<_> = ours.into_iter().flat_map(|it| table.misses(it)).collect();
    ensure!(misses.is_empty(), "windlass did not ask for the right nodes in: {misses:?}");
    Ok(())
}

fn measure(options: &Options, table: &mut Table) -> Result<()> {
    let start = |nodes, has_gpus| {
        let pools = POOLS;
        RealCluster::start(
            options,
            Layout { nodes, pools, replica_sets_per_deployment: 1, quiet_tenths: 0, has_gpus },
        )
    };
    let mut templates = None;
    for (nodes, cases) in [
        (SMALL_CLUSTER, &Case::ON_SMALL[..]),
        (options.nodes, &Case::ON_LARGE),
        (options.nodes, &[Case::Gpus]),
    ] {
        let turns = options.turns(cases);
        if turns.is_empty() {
            continue;
        }
        let mut cluster = start(nodes, cases == [Case::Gpus])?;
        for (case, contender) in turns {
            Turn { options, cluster: &mut cluster, contender, table }.take(case)?;
        }
        templates = Some(cluster.templates.clone());
    }
    for (case, contender) in options.turns(&[Case::Limit, Case::LimitPod]) {
        let templates = match &templates {
            Some(captured) => captured,
            None => templates.insert(start(0, false)?.templates),
        };
        let limit = Limit::start(options, templates.clone(), contender, table)?;
        if case == Case::Limit { limit.footprint() } else { limit.latency() }?;
    }
    Ok(())
}
