//! What a simulated week costs under each way of choosing and replacing nodes.
//!
//! `cargo run --release -p windlass-sim --example week`

mod policies;
mod scenario;

use std::{
    process::ExitCode,
    sync::{
        OnceLock,
        atomic::{AtomicUsize, Ordering},
    },
    thread,
};

use clap::Parser;
use policies::Policy;
use windlass_engine::Settings;
use windlass_flags::FlagError;
use windlass_scenarios::build::minutes;
use windlass_sim::Report;

#[derive(Parser)]
struct Arguments {
    /// Run only the policies whose names have this text.
    #[arg(long, default_value = "")]
    only: String,
    /// Try many tunings of the spot-first policy instead.
    #[arg(long)]
    sweep: bool,
    /// Decides delays, ties, and which instances an outage takes. The load stays the same.
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// End early.
    #[arg(long, default_value_t = scenario::DAYS, value_parser = clap::value_parser!(u64).range(1..=scenario::DAYS))]
    days: u64,
    /// Print each run's cost by group.
    #[arg(long)]
    groups: bool,
    /// Print each run's timeline.
    #[arg(long)]
    timeline: bool,
    /// Controller flags to add to every policy's.
    #[arg(last = true)]
    flags: Vec<String>,
}

fn settings(policy: &Policy, arguments: &Arguments) -> Result<Settings, FlagError> {
    let own = policy.flags.split_whitespace().map(String::from);
    let words: Vec<_> = own.chain(arguments.flags.iter().cloned()).collect();
    Ok(windlass_flags::parse(&words)?.settings())
}

fn run(policy: &Policy, settings: Settings, arguments: &Arguments) -> Report {
    let mut week = scenario::week();
    (week.seed, week.duration) = (arguments.seed, minutes(arguments.days * 24 * 60));
    week.objects.extend(policy.priorities.clone().map(Into::into));
    windlass_sim::run(&week, settings, &mut ())
}

fn run_all(runs: &[(Policy, Settings)], arguments: &Arguments) -> Vec<Report> {
    let reports: Vec<_> = runs.iter().map(|_| OnceLock::new()).collect();
    let next = AtomicUsize::new(0);
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(|| {
                loop {
                    let index = next.fetch_add(1, Ordering::Relaxed);
                    let Some((policy, settings)) = runs.get(index) else { return };
                    reports[index].get_or_init(|| run(policy, settings.clone(), arguments));
                }
            });
        }
    });
    reports.into_iter().filter_map(OnceLock::into_inner).collect()
}

fn cost(report: &Report) -> f64 {
    report.cost.expect("every group of the week has a price")
}

fn print_table(results: &[(&Policy, &Report)]) {
    let baselines = results.iter().filter(|(policy, _)| policy.is_baseline);
    let best = baselines.map(|(_, report)| cost(report)).reduce(f64::min);
    println!(
        "| Policy | Cost | Against the best baseline | Median wait | p99 wait | Longest wait | Evictions | Launches | Peak nodes | CPU requested |"
    );
    println!("| --- |{}", " ---: |".repeat(9));
    for (policy, report) in results {
        let Report { pods, nodes, evictions, utilization, .. } = report;
        let change = best.map(|best| format!("{:+.1}%", (cost(report) / best - 1.0) * 100.0));
        println!(
            "| {} | ${:.0} | {} | {:.1} s | {:.0} s | {:.0} s | {evictions} | {} | {} | {:.0}% |",
            policy.name,
            cost(report),
            change.unwrap_or_default(),
            pods.median_seconds,
            pods.p99_seconds,
            pods.max_seconds,
            nodes.launched,
            nodes.peak,
            utilization.cpu * 100.0,
        );
    }
}

fn print_details(policy: &Policy, report: &Report, arguments: &Arguments) {
    if arguments.timeline || arguments.groups {
        println!("{}", policy.name);
    }
    report.timeline.iter().filter(|_| arguments.timeline).for_each(|entry| println!("{entry}"));
    for group in report.groups.iter().filter(|_| arguments.groups) {
        let (cost, nodes) = (group.cost.unwrap_or(0.0), &group.nodes);
        println!(
            "{cost:>8.2} {:>6.0} hours {:>5} launches  {}",
            nodes.hours, nodes.launched, group.id
        );
    }
    report.violations.iter().for_each(|violation| println!("{}: {violation}", policy.name));
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let all = if arguments.sweep { policies::sweep() } else { policies::compared() };
    let chosen = all.into_iter().filter(|policy| policy.name.contains(&arguments.only));
    let runs: Result<Vec<_>, _> =
        chosen.map(|it| settings(&it, &arguments).map(|settings| (it, settings))).collect();
    let runs = match runs {
        Ok(runs) if !runs.is_empty() => runs,
        Ok(_) => return refuse("--only matches no policy: leave it out to see their names"),
        Err(error) => return refuse(&error.to_string()),
    };
    let reports = run_all(&runs, &arguments);
    let results: Vec<_> = runs.iter().map(|(policy, _)| policy).zip(&reports).collect();
    results.iter().for_each(|(policy, report)| print_details(policy, report, &arguments));
    print_table(&results);
    ExitCode::from(u8::from(reports.iter().any(|report| !report.violations.is_empty())))
}

fn refuse(problem: &str) -> ExitCode {
    eprintln!("{problem}");
    ExitCode::from(2)
}
