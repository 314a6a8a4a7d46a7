//! How many pods wait for a node with learned headroom and without, and what each run costs.
//!
//! `cargo run --release -p windlass-sim --example fortnight`

use std::{process::ExitCode, thread};

use clap::Parser;
use windlass_engine::Settings;
use windlass_scenarios::{
    build::minutes,
    fortnight::{DAY, DAYS, Load, fortnight},
};

#[derive(Parser)]
struct Arguments {
    /// Each decides the peaks' times and sizes, and all delays.
    #[arg(long, value_delimiter = ',', default_value = "1,2,3,4,5")]
    seeds: Vec<u64>,
    /// Run only the loads whose names have this text.
    #[arg(long, default_value = "")]
    only: String,
    /// Print what learned headroom logs.
    #[arg(long)]
    timeline: bool,
    /// Controller flags to add.
    #[arg(last = true)]
    flags: Vec<String>,
}

/// For the whole fortnight and for its second week: the pods that waited, and the cost.
fn run(load: Load, seed: u64, settings: &Settings, timeline: bool) -> [(f64, f64); 2] {
    let [first, all] = [DAYS / 2, DAYS].map(|days| {
        let scenario =
            windlass_sim::Scenario { duration: minutes(days * DAY), ..fortnight(load, seed) };
        let report = windlass_sim::run(&scenario, settings.clone(), &mut ());
        assert_eq!(report.violations, [], "{load:?}, seed {seed}");
        let entries = report
            .timeline
            .iter()
            .filter(|it| timeline && days == DAYS && it.text.contains("learned"));
        entries.for_each(|it| println!("{it}"));
        (f64::from(report.pods.delayed), report.cost.unwrap_or_default())
    });
    [all, (all.0 - first.0, all.1 - first.1)]
}

fn main() -> ExitCode {
    let Arguments { seeds, only, timeline, flags } = Arguments::parse();
    let without = match windlass_flags::parse(&flags) {
        Ok(flags) => flags.settings(),
        Err(error) => {
            eprintln!("{error}");
            return ExitCode::FAILURE;
        }
    };
    let mut with = without.clone();
    with.planner.forecast.enabled = true;
    println!("| Load | Seed | Pods that waited | Cost | Second week: waited | Cost |");
    println!("| --- | --- | --- | --- | --- | --- |");
    let loads = [Load::Patterned, Load::Random, Load::Bursty];
    for load in loads.into_iter().filter(|it| format!("{it:?}").to_lowercase().contains(&only)) {
        for seed in &seeds {
            let (before, after) = thread::scope(|scope| {
                let before = scope.spawn(|| run(load, *seed, &without, false));
                let after = run(load, *seed, &with, timeline);
                (before.join().expect("the run ends"), after)
            });
            let cells = before.iter().zip(after).map(|((waited, cost), (waits, costs))| {
                let (share, more) = (waits / waited * 100.0, (costs / cost - 1.0) * 100.0);
                format!("{waits} of {waited} ({share:.0}%) | {more:+.1}%")
            });
            println!("| {load:?} | {seed} | {} |", Vec::from_iter(cells).join(" | "));
        }
    }
    ExitCode::SUCCESS
}
