//! A dry run, with the scenario's steps in the part of the other autoscaler.

use windlass_scenarios::build::*;
use windlass_sim::{Fact, FaultKind, Scenario, Step};

use crate::support::{Run, simulate};

const NODE: &str = "cpu=4,memory=16Gi";

/// Fails if anything is written.
#[track_caller]
fn dry_run(scenario: &Scenario, flags: &str) -> Run {
    let run = simulate(scenario, &format!("--dry-run {flags}"));
    let writes =
        run.find(|it| matches!(it, Fact::WriteLanded(..) | Fact::Marked(..)).then_some(()));
    assert_eq!((writes.len(), run.report.evictions, run.report.events.len()), (0, 0, 0));
    run
}

#[track_caller]
fn assert_remarks(run: &Run, starts: &[&str]) {
    let texts = run.report.timeline.iter().map(|entry| entry.text.as_str());
    let remarks: Vec<_> = texts.filter_map(|text| text.strip_prefix("dry run: ")).collect();
    let all_match = remarks.iter().zip(starts).all(|(remark, start)| remark.starts_with(start));
    assert!(all_match && remarks.len() == starts.len(), "{remarks:#?}");
}

fn resize(group: &str, desired: u32) -> Step {
    Step::Resize { group: group.into(), desired }
}

fn three_pending_pods() -> Scenario {
    Scenario::lasting(minutes(30))
        .group(group("main", NODE).sized(0, 0, 10))
        .with(deployment("web", 3, "cpu=3"))
}

#[test]
fn a_scale_up_is_told_once_and_never_counted_on() {
    let run = dry_run(&three_pending_pods().scale(minutes(20), "web", 4), "");

    assert_remarks(
        &run,
        &[
            "would grow main from 0 to 3: no room for default/web",
            "differs: windlass would have grown main to 3, and nobody did within 2m",
            "would grow main from 0 to 4",
            "differs: windlass would have grown main to 4",
        ],
    );
    assert!(!run.says("backed it off") && run.count("passes") < 250);
}

#[test]
fn a_scale_up_that_nobody_makes_holds_up_no_removal() {
    let scenario = three_pending_pods().group(group("idle", "cpu=1,memory=4Gi").sized(0, 1, 1));
    assert!(dry_run(&scenario, "").says("would remove node idle-1"));
}

#[test]
fn equal_groups_do_not_take_turns() {
    let scenario = three_pending_pods().group(group("twin", NODE).sized(0, 0, 10));
    assert_remarks(&dry_run(&scenario, "--expander=random"), &["would grow", "differs"]);
}

#[test]
fn the_same_scale_up_by_another_is_an_agreement() {
    let run = dry_run(&three_pending_pods().at(seconds(10), resize("main", 3)), "");
    assert_remarks(&run, &["would grow main", "agrees: main was grown from 0 to 3"]);
}

#[test]
fn another_size_or_group_is_a_difference() {
    let mut scenario = three_pending_pods().group(group("large", "cpu=64,memory=256Gi"));
    scenario.duration = seconds(100);
    for (step, difference) in [
        (resize("main", 4), "main was grown from 0 to 4; windlass would have grown main to 3"),
        (resize("large", 1), "large was grown from 0 to 1; windlass would have grown main to 3"),
    ] {
        let run = dry_run(&scenario.clone().at(seconds(10), step), "");
        assert_remarks(&run, &["would grow main", &format!("differs: {difference}")]);
    }
}

#[test]
fn a_removal_is_told_once_and_agreed_with_when_another_makes_it() {
    let idle = Scenario::lasting(minutes(40)).group(group("main", NODE).sized(0, 1, 10));
    let run = dry_run(&idle.at(minutes(30) + seconds(13), resize("main", 0)), "");

    assert_remarks(
        &run,
        &[
            "would remove node main-1 of main: it is empty, unneeded for 10m",
            "differs: windlass would have removed node main-1, and nobody did",
            "agrees: node main-1 was removed, as windlass would have",
        ],
    );
}

#[test]
fn the_removal_of_a_node_that_we_would_keep_is_a_difference_with_our_reason() {
    let scenario = Scenario::lasting(minutes(10)).group(group("main", NODE).sized(0, 1, 10));
    let run = dry_run(&scenario.at(minutes(5), resize("main", 0)), "--scale-down-enabled=false");
    assert_remarks(
        &run,
        &[
            "differs: main was lowered from 1 to 0",
            "differs: node main-1 was removed; windlass would have kept it: ",
        ],
    );
}

#[test]
fn removals_wait_after_the_scale_up_of_another() {
    let scenario = Scenario::lasting(minutes(14)).group(group("main", NODE).sized(0, 1, 10));
    let run = dry_run(&scenario.at(minutes(5), resize("main", 2)), "");
    assert_remarks(
        &run,
        &["differs: main was grown from 1 to 2; windlass would have grown nothing"],
    );
}

#[test]
fn an_instance_that_never_joins_is_named_once_and_left() {
    let scenario = Scenario::lasting(minutes(40))
        .group(group("main", NODE).sized(0, 1, 10))
        .fault(seconds(1), minutes(40), FaultKind::NeverJoin { group: None })
        .at(minutes(1), resize("main", 2));
    let run = dry_run(&scenario, "--scale-down-enabled=false");
    assert_remarks(&run, &["differs: main was grown", "would remove instance"]);
}
