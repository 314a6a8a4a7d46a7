//! What windlass, Cluster Autoscaler and Karpenter cost once the real scheduler has placed the pods.
//! See `docs/cost-benchmarks.md`.

mod mixes;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use clap::Parser;
use serde_json::json;
use windlass_testbed::{Client, Group, Karpenter, Kubelet, Testbed, is_serving, name_of};

use mixes::Mix;

const READY_TIMES: [Duration; 2] = [Duration::from_secs(8), Duration::from_secs(14)];
/// Longer than any contender's timers and a node's start together.
const QUIET_TIME: Duration = Duration::from_secs(75);
const PATIENCE: Duration = Duration::from_mins(20);
const TUNING: [&str; 6] = [
    "--scan-interval=10s",
    "--scale-down-utilization-threshold=1",
    "--scale-down-unneeded-time=10s",
    "--scale-down-delay-after-add=10s",
    "--scale-down-delay-after-failure=10s",
    "--unremovable-node-recheck-timeout=10s",
];
const WINDLASS: [&str; 4] =
    ["--expander=price", "--fetch-prices=false", "--replace-nodes", "--replace-min-node-age=10s"];
const CLUSTER_AUTOSCALER: [&str; 3] =
    ["--expander=least-waste", "--balance-similar-node-groups", "--aws-use-static-instance-list"];

/// Prints one contender's bill for each mix, once every pod runs, and at rest after the load halves.
#[derive(Parser)]
struct Options {
    /// Run this Cluster Autoscaler binary, with the AWS provider, in place of windlass
    #[arg(long, value_name = "PATH", conflicts_with = "karpenter")]
    cluster_autoscaler: Option<PathBuf>,
    /// Run this Karpenter binary, with its kwok provider, in place of windlass
    #[arg(long, value_name = "PATH", requires = "karpenter_source")]
    karpenter: Option<PathBuf>,
    /// The source of that binary, for its CustomResourceDefinitions
    #[arg(long, value_name = "PATH")]
    karpenter_source: Option<PathBuf>,
    /// Odd mixes have zone spread
    #[arg(long, value_delimiter = ',', default_value = "0,1,2,3")]
    mixes: Vec<u64>,
    /// Stop once every pod runs
    #[arg(long)]
    purchase_only: bool,
    /// Print the autoscaler's log
    #[arg(long)]
    logs: bool,
    /// More flags for windlass or Cluster Autoscaler
    #[arg(last = true)]
    flags: Vec<String>,
}

fn main() -> Result<()> {
    let options = Options::parse();
    println!(
        "| Mix | Pods | Wait | Over the bound | At rest | Evictions |\n|{}",
        " --- |".repeat(6)
    );
    for &number in &options.mixes {
        let mix = Mix::new(number);
        let (groups, pods) = (mix.groups(), mix.pods());
        let (row, log) = match options.karpenter.as_ref().zip(options.karpenter_source.as_ref()) {
            Some((binary, source)) => {
                let peer = Karpenter::start(binary, source, &groups, "10s")?;
                let price =
                    |kind: &String| groups.iter().find(|it| it.machine.name() == kind)?.price();
                let bill = || Ok(peer.machines()?.iter().filter_map(price).sum());
                (measure(mix, peer.client(), &peer.kubelet, bill, &options), peer.process.log())
            }
            None => on_groups(mix, &groups, &options)?,
        };
        if options.logs || row.is_err() {
            eprintln!("{log}");
        }
        println!("| {number} | {pods} | {} |", row?);
    }
    Ok(())
}

/// Gives the figures and the log.
fn on_groups(mix: Mix, groups: &[Group], options: &Options) -> Result<(Result<String>, String)> {
    let bed = Testbed::start(groups)?;
    let more = options.flags.iter().map(String::as_str);
    let mut autoscaler = match &options.cluster_autoscaler {
        None => bed.autoscaler(&Vec::from_iter(TUNING.into_iter().chain(WINDLASS).chain(more)))?,
        Some(binary) => {
            bed.grant_optional_kinds()?;
            let flags = Vec::from_iter(TUNING.into_iter().chain(CLUSTER_AUTOSCALER).chain(more));
            let (ours, mut command) = (bed.controller_command(&[], &flags)?, Command::new(binary));
            let variables = ours.get_envs().filter_map(|(name, value)| Some((name, value?)));
            command.env_clear().envs(variables).args(ours.get_args()).arg(bed.cloud_config_flag()?);
            bed.launch_other(command)?
        }
    };
    autoscaler.quiet = true;
    autoscaler.wait_for_first_loop()?;
    let cost = |it: &Group| Some(it.price()? * bed.cloud.instances(&it.name).len() as f64);
    let row = measure(
        mix,
        bed.client(),
        &bed.kubelet,
        || Ok(groups.iter().filter_map(cost).sum()),
        options,
    );
    Ok((row, autoscaler.process.log()))
}

fn measure(
    mut mix: Mix,
    client: &Client,
    kubelet: &Kubelet,
    bill: impl Fn() -> Result<f64>,
    options: &Options,
) -> Result<String> {
    let over = |mix: &Mix| anyhow::Ok(format!("{:.1}%", (bill()? / mix.bound() - 1.0) * 100.0));
    let mut seen = BTreeSet::new();
    // Ends once every pod has run, and neither they nor the bill have changed, for `quiet`.
    let mut wait = |mix: &Mix, quiet: Duration| {
        let (start, mut last) = (Instant::now(), (Instant::now(), None));
        loop {
            sleep(Duration::from_secs(1));
            let pods = client.list("/api/v1/namespaces/default/pods")?;
            let serving = BTreeSet::from_iter(pods.iter().filter(|it| is_serving(it)).map(name_of));
            seen.extend(pods.iter().map(name_of));
            let (is_whole, now) = (serving.len() == mix.pods(), Some((serving, bill()?)));
            if now != last.1 {
                last = (Instant::now(), now);
            }
            if is_whole && last.0.elapsed() >= quiet {
                return Ok((start.elapsed(), seen.len()));
            }
            ensure!(start.elapsed() < PATIENCE, "the cluster does not come to rest");
        }
    };
    kubelet.set_ready_times(READY_TIMES);
    mix.workloads().try_for_each(|it| client.create(&it.deployment()).map(drop))?;
    let (time, made) = wait(&mix, Duration::ZERO)?;
    let purchase = format!("{} s | {}", time.as_secs(), over(&mix)?);
    if options.purchase_only {
        return Ok(format!("{purchase} | |"));
    }
    mix.halve();
    for it in &mix.services {
        let path = format!("/apis/apps/v1/namespaces/default/deployments/{}", it.name);
        client.patch(&path, &json!({"spec": {"replicas": it.replicas}}))?;
    }
    let evictions = wait(&mix, QUIET_TIME)?.1 - made;
    Ok(format!("{purchase} | {} | {evictions}", over(&mix)?))
}
