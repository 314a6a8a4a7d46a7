//! The quick set of random runs. The `faults` example runs many more.

use std::{collections::BTreeSet, thread};

use windlass_scenarios::{Coverage, run_random};
use windlass_sim::Report;

/// Five rounds of the generator's themes.
const SEEDS: u64 = 60;
const THREADS: u64 = 4;

fn run_all() -> Vec<Report> {
    let share = |first| (first..SEEDS).step_by(THREADS as usize).map(|it| run_random(it, &mut ()));
    let workers: Vec<_> =
        (0..THREADS).map(|it| thread::spawn(move || Vec::from_iter(share(it)))).collect();
    workers.into_iter().flat_map(|worker| worker.join().unwrap()).collect()
}

#[test]
fn random_faults_break_no_promise_and_the_cluster_comes_to_rest() {
    let (mut seen, mut rules) = (BTreeSet::new(), Coverage::default());
    for report in run_all() {
        let seed = report.seed;
        assert_eq!(report.violations, [], "seed {seed}");
        assert_eq!(report.unsettled, [""; 0], "seed {seed}");
        assert_eq!(report.stalls, [], "seed {seed}");
        rules.add(&report.rules);
        seen.extend(report.counts.into_keys());
    }
    println!("{rules}");
    assert_eq!(rules.hardly_judged(SEEDS), []);
    let wanted = "api_errors clock_jumps damaged_states eviction_calls failed_group_reads \
        failed_launches failed_state_calls grow_calls hung_calls instances_never_joined kills \
        lease_losses lost_replies outside_resizes remove_calls spot_reclaims stale_reads \
        state_writes throttled_calls unready_nodes watch_gaps withdraw_calls interruptions \
        node_conditions renewals_done zonal_shifts";
    let missing: Vec<_> = wanted.split(' ').filter(|name| !seen.contains(name)).collect();
    assert_eq!(missing, [""; 0], "the runs must not be idle");
}

#[test]
fn the_same_seed_gives_the_same_run() {
    for seed in 0..5 {
        let first = run_random(seed, &mut ());
        // Another thread allocates elsewhere, which shows up any order that depends on addresses.
        let second = std::thread::spawn(move || run_random(seed, &mut ())).join().unwrap();
        assert_eq!(first, second, "seed {seed}");
    }
}
