//! Compares `windlass-fit` with kube-scheduler. See `docs/scheduler-agreement.md`.

use std::{fs, path::PathBuf};

use anyhow::{Result, ensure};
use clap::Parser;
use windlass_agreement::Subject;

#[derive(Parser)]
struct Flags {
    /// How many pods to try, each against all the nodes of its cluster.
    #[arg(long, default_value_t = 10_000)]
    cases: usize,
    /// The same seed gives the same clusters and pods.
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Every pod wants DRA devices.
    #[arg(long)]
    devices: bool,
    /// The same, with the DeviceClasses, ResourceSlices and claims of this YAML file.
    #[arg(long)]
    drivers: Option<PathBuf>,
}

fn main() -> Result<()> {
    let Flags { cases, seed, devices, drivers } = Flags::parse();
    let text = drivers.map(fs::read_to_string).transpose()?;
    let manifests = text.as_deref().map(serde_saphyr::from_multiple).transpose()?;
    let subject = match &manifests {
        Some(manifests) => Subject::Drivers(manifests),
        None if devices => Subject::Devices,
        None => Subject::General,
    };
    let report = windlass_agreement::compare(seed, subject, cases, |so_far| {
        eprintln!("{}", so_far.summary())
    })?;
    println!("{report}");
    ensure!(report.disagreements.is_empty(), "windlass and kube-scheduler disagree");
    let one_sided = [report.one_sided_filters(), report.one_sided_features()].concat();
    ensure!(
        one_sided.is_empty() || manifests.is_some(),
        "never accepted or never refused, so raise --cases: {one_sided:?}"
    );
    Ok(())
}
