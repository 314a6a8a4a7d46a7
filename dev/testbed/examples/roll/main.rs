//! Rolls a group of nodes under PodDisruptionBudgets, with windlass and with Karpenter, and prints
//! what each roll took. See `docs/lifecycle.md`.

mod karpenter;
mod measure;
mod windlass;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use clap::{Parser, value_parser};
use serde_json::json;
use windlass_testbed::{Client, Group, Kubelet, Workload};

use measure::Figures;

const GROUP: &str = "workers";
const POD_START: Duration = Duration::from_secs(5);
const POD_EXIT: Duration = Duration::from_secs(2);
const SERVICES: usize = 10;
/// Four such pods fill a node.
const POD_CPU: &str = "450m";

/// Rolls a group of nodes with windlass and with Karpenter, and prints what each roll took.
#[derive(Parser)]
struct Options {
    /// A Karpenter binary with its kwok provider. Without it, windlass runs alone
    #[arg(long, value_name = "PATH", requires = "karpenter_source")]
    karpenter: Option<PathBuf>,
    /// The source of that binary, for its CustomResourceDefinitions
    #[arg(long, value_name = "PATH")]
    karpenter_source: Option<PathBuf>,
    #[arg(long, default_value_t = 30, value_parser = value_parser!(u8).range(10..=100))]
    nodes: u8,
    /// Of the four that fit
    #[arg(long, default_value_t = 3, value_parser = value_parser!(u8).range(2..=4))]
    pods_per_node: u8,
    /// How long a machine takes to become a Ready Node
    #[arg(long, value_name = "SECONDS", default_value_t = 30)]
    boot: u64,
    /// Print each autoscaler's log
    #[arg(long)]
    logs: bool,
}

/// An autoscaler, with a control plane and a group of empty nodes of its own.
trait Contender {
    fn client(&self) -> &Client;

    fn kubelet(&self) -> &Kubelet;

    /// The machines that are paid for, which includes those that are booting.
    fn machines(&self) -> Result<usize>;

    fn outdate_all_nodes(&self) -> Result<()>;

    fn log(&self) -> String;
}

fn roll(contender: &impl Contender, options: &Options) -> Result<Figures> {
    let client = contender.client();
    let replicas = usize::from(options.nodes) * usize::from(options.pods_per_node) / SERVICES;
    for number in 0..SERVICES {
        let service = Workload::new(&format!("service-{number}"), replicas, POD_CPU);
        client.create(&service.deployment())?;
        client.create(&service.budget(json!({"maxUnavailable": 1})))?;
    }
    let figures = measure::roll(contender, replicas * SERVICES);
    if options.logs || figures.is_err() {
        eprintln!("{}", contender.log());
    }
    figures
}

fn main() -> Result<()> {
    let options = Options::parse();
    let (nodes, boot_delay) = (usize::from(options.nodes), Duration::from_secs(options.boot));
    let group = Group { boot_delay, ..Group::new(GROUP, 0, nodes * 2).sized(nodes) };
    let ours = roll(&windlass::Windlass::start(group.clone())?, &options)?;
    println!("{}\n| windlass {ours}", Figures::HEADER);
    if let (Some(binary), Some(source)) = (&options.karpenter, &options.karpenter_source) {
        let peer = karpenter::start(binary, source, group)?;
        println!("| Karpenter {}", roll(&peer, &options)?);
    }
    Ok(())
}
