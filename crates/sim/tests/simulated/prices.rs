//! Commitments, and the risk of spot.

use std::fs;

use windlass_cloud::PriceFile;
use windlass_scenarios::build::*;
use windlass_sim::{FaultKind, GroupSpec, Scenario};

use crate::support::simulate;

const ON: &str = "--expander=price --replace-nodes";
const NODE: &str = "cpu=4,memory=16Gi";

fn spot(name: &str, price: f64) -> GroupSpec {
    group(name, NODE).labelled("capacity=spot").priced(price)
}

fn committed(scenario: Scenario, commitment: &str) -> Scenario {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, format!("version: 1\ncommitments: [{commitment}]")).unwrap();
    Scenario { price_file: Some(PriceFile::open(file.path()).unwrap().frozen().into()), ..scenario }
}

#[test]
fn what_is_paid_for_is_used_first_and_no_further() {
    let scenario = Scenario::lasting(minutes(90))
        .group(group("demand", NODE).priced(0.2))
        .group(spot("spot", 0.08))
        .apply(minutes(1), deployment("web", 8, "cpu=3"));
    for commitment in
        ["{group: demand, nodes: 3}", "{group: demand, cores: 12}", "{perHour: 0.42, factor: 0.7}"]
    {
        let run = simulate(&committed(scenario.clone(), commitment), ON);
        let outcome = (run.launched("demand"), run.launched("spot"), run.report.evictions);
        assert_eq!(outcome, (3, 5, 0), "{commitment}");
    }
    assert_eq!(simulate(&scenario, ON).launched("demand"), 0);
}

#[test]
fn what_is_paid_for_is_given_up_last() {
    let scenario = Scenario::lasting(minutes(120))
        .group(group("demand", NODE).sized(0, 4, 9).priced(0.2))
        .group(spot("spot", 0.08))
        .with(deployment("web", 4, "cpu=3"));
    let run = simulate(&committed(scenario, "{group: demand, nodes: 3}"), ON);
    assert_eq!((run.size("demand"), run.size("spot"), run.report.evictions), (3, 1, 1));

    let shrinking = Scenario::lasting(minutes(60))
        .group(group("demand", NODE).sized(0, 2, 9).priced(0.2))
        .group(spot("spot", 0.08).sized(0, 2, 9))
        .with(deployment("web", 4, "cpu=1500m"));
    let run = simulate(&committed(shrinking, "{group: demand, nodes: 2}"), "--expander=price");
    assert_eq!((run.size("demand"), run.size("spot")), (2, 0));
}

#[test]
fn a_paid_node_is_not_drained_even_as_the_only_underused_one() {
    let scenario = Scenario::lasting(minutes(60))
        .group(group("demand", NODE).sized(0, 1, 9).priced(0.2))
        .group(spot("spot", 0.08).sized(0, 1, 9))
        .with(deployment("pinned", 2, "cpu=1200m").selecting("capacity=spot"))
        .with(deployment("web", 2, "cpu=500m"));
    let run = simulate(&committed(scenario.clone(), "{group: demand, nodes: 1}"), "");
    assert!(run.report.evictions == 0 && run.reason("demand-1").contains("a commitment"));
    assert_eq!(simulate(&scenario, "").size("demand"), 0);
}

#[test]
fn a_large_node_that_is_only_half_paid_for_is_not_bought_first() {
    let scenario = Scenario::lasting(minutes(10))
        .group(group("large", "cpu=64,memory=256Gi").priced(3.0))
        .group(group("small", NODE).priced(0.2))
        .apply(minutes(1), deployment("web", 2, "cpu=1"));
    let run = simulate(&committed(scenario, "{group: large, cores: 40}"), ON);
    assert_eq!((run.launched("large"), run.launched("small")), (0, 1));
}

#[test]
fn spot_is_spread_over_groups_of_about_one_price() {
    let scenario = Scenario::lasting(minutes(10))
        .group(spot("a", 0.080))
        .group(spot("b", 0.083))
        .group(spot("dear", 0.12))
        .apply(minutes(1), deployment("web", 10, "cpu=3"));
    let run = simulate(&scenario, ON);
    assert_eq!(["a", "b", "dear"].map(|it| run.size(it)), [5, 5, 0]);
}

#[test]
fn a_spot_group_that_is_often_reclaimed_counts_as_dearer() {
    let mut scenario = Scenario::lasting(minutes(8 * 60))
        .group(spot("shaky", 0.08).sized(0, 4, 50))
        .group(spot("steady", 0.1))
        .with(deployment("web", 4, "cpu=3"))
        .scale(minutes(7 * 60), "web", 10);
    let calm = simulate(&scenario, "--expander=price");
    assert_eq!((calm.size("shaky"), calm.size("steady")), (10, 0));
    let outage = FaultKind::SpotOutage { group: "shaky".into(), share: 1.0 };
    for hour in 1..=6 {
        scenario = scenario.fault(minutes(60 * hour), seconds(1), outage.clone());
    }
    let run = simulate(&scenario, "--expander=price");
    assert!(run.size("steady") >= 5, "{}", run.size("steady"));
}
