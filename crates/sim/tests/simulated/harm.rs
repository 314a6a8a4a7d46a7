//! What a saving is weighed against.

use windlass_model::{EvictionCost, SafeToEvict};
use windlass_scenarios::build::*;
use windlass_sim::{FaultKind, Scenario, Workload};

use crate::support::{Run, simulate};

const ON: &str = "--expander=price --replace-nodes";
const NODE: &str = "cpu=4,memory=16Gi";

/// A full on-demand node at $0.20, and spot at $0.08 to be had.
fn on_demand(workload: Workload) -> Scenario {
    Scenario::lasting(minutes(60))
        .group(group("demand", NODE).sized(0, 1, 5).priced(0.2))
        .group(group("spot", NODE).labelled("capacity=spot").priced(0.08))
        .with(workload)
}

#[track_caller]
fn assert_moved(run: &Run, has_moved: bool) {
    let spot = u32::from(has_moved);
    assert_eq!((run.launched("spot"), run.size("demand")), (spot, 1 - spot));
    assert_eq!(run.report.evictions > 0, has_moved);
}

#[test]
fn a_saving_must_pay_for_its_evictions() {
    let (few, many) = (deployment("web", 2, "cpu=1800m"), deployment("web", 36, "cpu=100m"));
    assert_moved(&simulate(&on_demand(few), ON), true);
    assert_moved(&simulate(&on_demand(many.clone()), ON), false);
    for cheaper in ["--replace-eviction-cost=0.001", "--replace-payback-time=24h"] {
        assert_moved(&simulate(&on_demand(many.clone()), &format!("{ON} {cheaper}")), true);
    }
}

#[test]
fn a_pod_may_state_its_own_cost() {
    let costing = |pods, requests, amount| {
        let web = deployment("web", pods, requests);
        simulate(&on_demand(web.with_policy(|it| it.cost = Some(EvictionCost::new(amount)))), ON)
    };
    assert_moved(&costing(2, "cpu=1800m", 5.0), false);
    assert_moved(&costing(36, "cpu=100m", 0.0), true);
}

#[test]
fn a_job_keeps_its_work_unless_it_is_safe_to_evict() {
    let train = job("train", 2, "cpu=1800m", minutes(600));
    assert_moved(&simulate(&on_demand(train.clone()), ON), false);
    let marked = train.with_policy(|it| it.safe_to_evict = SafeToEvict::Yes);
    assert_moved(&simulate(&on_demand(marked), ON), true);
}

#[test]
fn a_single_replica_goes_onto_spot_only_by_choice() {
    let free = format!("{ON} --replace-eviction-cost=0");
    for single in [deployment("db", 1, "cpu=3"), stateful_set("db", 1, "cpu=3")] {
        assert_moved(&simulate(&on_demand(single.clone()), &free), false);
        let willing = single.with_policy(|it| it.accepts_spot = true);
        assert_moved(&simulate(&on_demand(willing.clone()), &free), true);
        // An outage counts for twenty evictions, which is more than this swap saves.
        let dearer = format!("{ON} --replace-eviction-cost=0.02");
        assert_moved(&simulate(&on_demand(willing), &dearer), false);
    }
}

#[test]
fn a_workload_that_was_just_moved_is_left_alone() {
    let scenario = Scenario::lasting(minutes(120))
        .group(group("demand", NODE).sized(0, 2, 5).priced(0.2))
        .group(group("spot", NODE).priced(0.08))
        .with(deployment("web", 2, "cpu=3"));
    let run =
        simulate(&scenario, &format!("{ON} --replace-max-at-once=1 --replace-min-node-age=30m"));
    let times = run.evictions();
    assert!(times.len() == 2 && times[1].0 - times[0].0 > minutes(25), "{times:?}");
}

#[test]
fn the_dear_half_of_a_swap_is_not_bought_while_the_cheap_half_is_sold_out() {
    let sold_out = FaultKind::SpotOutage { group: "spot".into(), share: 0.0 };
    let scenario = Scenario::lasting(minutes(12 * 60))
        .group(group("spot", "cpu=8,memory=32Gi").priced(0.12))
        .group(group("small", "cpu=2,memory=8Gi").priced(0.09))
        .group(group("large", "cpu=16,memory=64Gi").sized(0, 2, 9).priced(0.7))
        .with(deployment("web", 12, "cpu=1700m"))
        .fault(minutes(0), minutes(12 * 60), sold_out);
    let run = simulate(&scenario, ON);
    assert!(run.launched("small") <= run.size("small") + 3, "{}", run.launched("small"));
}

#[test]
fn a_single_replica_stays_off_the_spot_node_of_another_swap() {
    let scenario = Scenario::lasting(minutes(120))
        .group(group("dear", "cpu=8,memory=32Gi").sized(0, 2, 9).priced(1.5))
        .group(group("demand", "cpu=5,memory=20Gi").priced(0.4))
        .group(group("spot", "cpu=16,memory=64Gi").labelled("capacity=spot").priced(0.25))
        .with(deployment("db", 1, "cpu=5"))
        .with(deployment("web", 2, "cpu=3500m"));
    let run = simulate(&scenario, ON);
    let db = run.cluster.pods().find(|it| it.key.name.starts_with("db")).unwrap();
    assert!(!db.node.as_ref().unwrap().starts_with("spot"));
    assert_eq!((run.size("spot"), run.launched("demand")), (1, run.size("demand")));
}

#[test]
fn a_bad_image_in_the_cheap_group_costs_the_pods_of_one_node() {
    let bad = FaultKind::BadImage { group: "spot".into(), flaw: windlass_sim::ImageFlaw::PodsFail };
    let mut scenario =
        on_demand(deployment("web", 12, "cpu=1200m")).fault(minutes(0), minutes(300), bad);
    (scenario.groups[0].group.desired, scenario.duration) = (4, minutes(240));
    assert_eq!(simulate(&scenario, ON).fewest_ready("web"), 9);
}

#[test]
fn a_higher_priority_is_not_worth_a_costly_eviction() {
    for (cost, has_moved) in [(None, true), (Some(EvictionCost::new(100.0)), false)] {
        let web = deployment("web", 2, "cpu=1800m").with_policy(|it| it.cost = cost);
        let scenario = on_demand(web).with(priorities("20: [spot]\n10: [demand]"));
        assert_moved(&simulate(&scenario, "--expander=priority,price --replace-nodes"), has_moved);
    }
}

#[test]
fn on_demand_room_is_kept_for_the_pods_that_need_it() {
    let strict = deployment("strict", 2, "cpu=500m").selecting("capacity=demand");
    let scenario = Scenario::lasting(minutes(30))
        .group(group("demand", NODE).labelled("capacity=demand").sized(1, 1, 5).priced(0.2))
        .group(group("spot", NODE).labelled("capacity=spot").sized(1, 1, 5).priced(0.08))
        .with(strict)
        .with(deployment("filler", 2, "cpu=1100m").selecting("capacity=spot"))
        .apply(minutes(10), deployment("web", 1, "cpu=1500m"))
        .scale(minutes(15), "strict", 8);
    assert_eq!(simulate(&scenario, ON).launched("demand"), 0);
    assert_eq!(simulate(&scenario, "--expander=price").launched("demand"), 1);
}
