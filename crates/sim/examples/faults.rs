//! Runs random scenarios with faults. It fails if one breaks a promise, stalls or does not come to
//! rest, or if a rule is hardly ever judged.
//!
//! `cargo run --release -p windlass-sim --example faults -- --seeds 10000`

use std::{
    collections::{BTreeMap, BTreeSet},
    panic::catch_unwind,
    process::ExitCode,
    sync::atomic::{AtomicU64, Ordering},
    thread,
    time::Instant,
};

use clap::Parser;
use windlass_scenarios::{Coverage, run_random};
use windlass_sim::{Entry, Listener, Report};

#[derive(Parser)]
struct Arguments {
    /// How many seeds to run.
    #[arg(long, default_value_t = 1000, value_parser = clap::value_parser!(u64).range(1..))]
    seeds: u64,
    /// The first of them.
    #[arg(long, default_value_t = 0)]
    first: u64,
    /// Run this seed alone, and print its timeline.
    #[arg(long, conflicts_with_all = ["seeds", "first"])]
    replay: Option<u64>,
}

#[derive(Default)]
struct Totals {
    counts: BTreeMap<&'static str, u64>,
    failures: BTreeMap<u64, String>,
    raced: BTreeSet<u64>,
    rules: Coverage,
}

impl Totals {
    fn add(&mut self, report: &Report) {
        let own = [
            ("virtual_minutes", report.duration_seconds as u64 / 60),
            ("pods_scheduled", report.pods.scheduled.into()),
            ("pods_evicted", report.evictions.into()),
            ("nodes_launched", report.nodes.launched.into()),
            ("nodes_removed", report.nodes.removed.into()),
            ("withdraw_races", report.withdraw_races.into()),
        ];
        self.count(report.counts.clone().into_iter().chain(own));
        self.rules.add(&report.rules);
        self.raced.extend((report.withdraw_races > 0).then_some(report.seed));
        self.failures.extend(problems(report).next().map(|first| (report.seed, first)));
    }

    fn count(&mut self, counts: impl IntoIterator<Item = (&'static str, u64)>) {
        for (name, count) in counts {
            *self.counts.entry(name).or_default() += count;
        }
    }
}

fn problems(report: &Report) -> impl Iterator<Item = String> {
    let unsettled = report.unsettled.iter().map(|what| format!("not at rest: {what}"));
    let stalls = report.stalls.iter().map(ToString::to_string);
    report.violations.iter().map(ToString::to_string).chain(stalls).chain(unsettled)
}

fn run_share(next: &AtomicU64, Arguments { seeds, first, .. }: &Arguments) -> Totals {
    let mut totals = Totals::default();
    loop {
        let index = next.fetch_add(1, Ordering::Relaxed);
        if index >= *seeds {
            return totals;
        }
        if index > 0 && index.is_multiple_of(1000) {
            eprintln!("{index} of {seeds}");
        }
        let seed = first.wrapping_add(index);
        match catch_unwind(|| run_random(seed, &mut ())) {
            Ok(report) => totals.add(&report),
            Err(_) => drop(totals.failures.insert(seed, "panicked".into())),
        }
    }
}

fn run_many(arguments: &Arguments) -> bool {
    let (began, next) = (Instant::now(), AtomicU64::new(0));
    let cores = thread::available_parallelism().map_or(1, usize::from);
    let mut totals = Totals::default();
    thread::scope(|scope| {
        let workers: Vec<_> =
            (0..cores).map(|_| scope.spawn(|| run_share(&next, arguments))).collect();
        for worker in workers {
            let share = worker.join().expect("a run's panic is caught");
            totals.count(share.counts);
            totals.failures.extend(share.failures);
            totals.raced.extend(share.raced);
            totals.rules.add(&share.rules.0);
        }
    });
    for (name, count) in &totals.counts {
        println!("{count:>12}  {}", name.replace('_', " "));
    }
    println!("\n{}", totals.rules);
    let hardly_judged = totals.rules.hardly_judged(arguments.seeds);
    for rule in &hardly_judged {
        println!("hardly ever judged: {rule:?}");
    }
    if !totals.raced.is_empty() {
        println!("seeds in which a write of ours cost an idle instance: {:?}", totals.raced);
    }
    for (seed, problem) in &totals.failures {
        println!("seed {seed}: {problem}");
    }
    let (seeds, failed, took) = (arguments.seeds, totals.failures.len(), began.elapsed());
    println!("{seeds} seeds, {failed} failed, in {took:.0?} on {cores} cores");
    if failed > 0 {
        println!("To see one of them: --replay SEED");
    }
    failed == 0 && hardly_judged.is_empty()
}

struct Printer;

impl Listener for Printer {
    fn entry(&mut self, entry: &Entry) {
        println!("{entry}");
    }
}

fn replay(seed: u64) -> bool {
    let report = run_random(seed, &mut Printer);
    for left in report.pending_pods.iter().chain(&report.remaining_nodes) {
        println!("at the end: {}: {}", left.names.join(", "), left.reason);
    }
    problems(&report).inspect(|problem| println!("{problem}")).count() == 0
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let passed = arguments.replay.map_or_else(|| run_many(&arguments), replay);
    if passed { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
