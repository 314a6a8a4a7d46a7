//! Drains whose pods would fit only by preempting expendable ones.

use windlass_model::DoNotDisrupt;
use windlass_scenarios::build::*;
use windlass_sim::{PdbRule, Portion, Scenario, Workload};

use crate::support::simulate;

const NODE: &str = "cpu=4,memory=16Gi";

fn filler(name: &str) -> Workload {
    deployment(name, 1, "cpu=3500m").with_priority(-100)
}

fn annotated() -> Workload {
    filler("cache").with_policy(|it| it.do_not_disrupt = Some(DoNotDisrupt::Always))
}

/// `low` fills the node of `a`, which stays. `web` then starts on `main`, which may go.
fn beside(low: Workload, web: Workload) -> Scenario {
    Scenario::lasting(minutes(30))
        .group(group("a", NODE).sized(1, 1, 1).labelled("pool=a"))
        .group(group("main", NODE).sized(0, 1, 1).labelled("tier=web"))
        .with(low.selecting("pool=a"))
        .with(web)
        .scale(minutes(1), "web", 1)
}

fn web() -> Workload {
    deployment("web", 0, "cpu=1")
}

fn main_goes(scenario: &Scenario) -> bool {
    simulate(scenario, "").size("main") == 0
}

#[test]
fn a_protected_expendable_pod_keeps_its_room() {
    let batch = |limit| {
        let job = job("batch", 1, "cpu=3500m", minutes(60)).with_priority(-100);
        job.failing(|it| it.backoff_limit = limit)
    };
    let pdb = filler("cache").pdb(PdbRule::MaxUnavailable(Portion::Pods(0)));
    assert!(main_goes(&beside(filler("cache"), web())));
    assert!(main_goes(&beside(batch(6), web())));
    assert!(!main_goes(&beside(batch(0), web())));
    assert!(!main_goes(&beside(annotated(), web())));
    assert!(!main_goes(&beside(filler("cache"), web()).with(pdb)));
}

#[test]
fn an_expendable_pod_that_outranks_a_protected_one_needs_room_too() {
    assert!(!main_goes(&beside(annotated(), web().with_priority(-50))));
    assert!(main_goes(&beside(annotated(), web().with_priority(-100))));
}

#[test]
fn other_expendable_pods_give_way_only_to_a_pod_that_cannot_reach_a_protected_one() {
    let with_a_second_filler = |web| {
        beside(annotated(), web)
            .group(group("b", NODE).sized(1, 1, 1).labelled("pool=b,tier=web"))
            .with(filler("spare").selecting("pool=b"))
    };
    assert!(!main_goes(&with_a_second_filler(web())));
    assert!(main_goes(&with_a_second_filler(web().selecting("tier=web"))));
}
