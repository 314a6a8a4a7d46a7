//! Drains that must not fail a Job, and the simulated Job controller that would show it.

use windlass_model::{
    FailureAction::*, FailureRules, Kind, ObjectKey, Pause, PodKey, SafeToEvict, names,
};
use windlass_scenarios::build::*;
use windlass_sim::{Fact, FaultKind, KillPoint, NodeRef, Scenario, Step, Workload};

use crate::support::{Run, simulate};

const NODE: &str = "cpu=4,memory=16Gi";
const PARALLEL: &str = "--max-drain-parallelism=4";

fn batch(pods: u32, backoff_limit: u32) -> Workload {
    job("batch", pods, "cpu=200m", minutes(40)).failing(|it| it.backoff_limit = backoff_limit)
}

/// The Job starts spread over nodes that may go. From the first minute there is one that stays.
fn spread(nodes: u32, job: Workload) -> Scenario {
    Scenario::lasting(minutes(30))
        .group(group("main", NODE).sized(0, nodes, nodes))
        .at(minutes(1), Step::Define(group("home", NODE).sized(1, 1, 1).into()))
        .with(job)
}

#[track_caller]
fn evictions(scenario: &Scenario, flags: &str) -> u32 {
    let run = simulate(scenario, flags);
    assert!(!run.says("has failed"));
    run.report.evictions
}

fn delete(pod: &PodKey) -> Step {
    Step::Delete(Kind::Pod, ObjectKey::new(&pod.namespace, &(*pod.name).into()))
}

/// Pods are named by the steps that came before them, so a run that is to be repeated with one more
/// step holds its place.
fn rehearse(scenario: &Scenario, flags: &str) -> Run {
    simulate(&scenario.clone().at(scenario.duration, Step::Pause(Pause::None)), flags)
}

fn events(run: &Run, reason: &str) -> Vec<String> {
    let events = run.report.events.iter().filter(|it| it.reason == reason);
    events.map(|it| format!("{}: {}", it.object, it.message)).collect()
}

#[test]
fn a_node_waits_for_a_job_without_retries_and_says_so_once() {
    let run = simulate(&Scenario { duration: minutes(55), ..spread(1, batch(1, 0)) }, "");
    assert!(run.says("Job default/batch is complete"));
    assert_eq!((run.report.evictions, run.size("main")), (0, 0));
    let [event] = &events(&run, "ScaleDownBlocked")[..] else { panic!("not one Event") };
    assert!(event.starts_with("node/main-1") && event.contains("backoffLimit is 0"), "{event}");
}

#[test]
fn a_pod_that_is_safe_to_evict_is_evicted_though_its_job_fails() {
    let job = batch(1, 0).with_policy(|it| it.safe_to_evict = SafeToEvict::Yes);
    let run = simulate(&spread(1, job), "");
    assert!(run.says("Job default/batch has failed: it has passed its backoffLimit"));
    assert_eq!((run.report.evictions, run.cluster.pods().len()), (1, 0));
}

#[test]
fn the_pods_of_one_node_add_up() {
    assert_eq!(evictions(&spread(1, batch(3, 2)), ""), 0);
    assert_eq!(evictions(&spread(1, batch(3, 3)), ""), 3);
}

#[test]
fn evictions_from_several_nodes_add_up_in_turn_and_in_parallel() {
    for flags in ["", PARALLEL] {
        let job = batch(4, 4).one_per(names::HOSTNAME);
        let room = Step::Define(group("home", NODE).sized(4, 4, 4).into());
        let mut scenario = spread(4, job);
        scenario.changes = vec![(minutes(1), room)];
        assert_eq!(evictions(&scenario, flags), 2);
    }
}

/// Under a policy, a pod counts only once it has stopped.
#[test]
fn a_pod_that_is_still_stopping_counts_also_after_a_restart() {
    let job = batch(2, 1).failing(|it| it.policy = vec![on_exit_codes(FailJob, &[42])]);
    let scenario = spread(2, job.stopping_in(minutes(5)));
    let evicted = simulate(&scenario, "").find(|it| matches!(it, Fact::Evicted(_)).then_some(()));
    let kill = FaultKind::Kill { when: KillPoint::Now };
    let scenario = scenario.fault(evicted[0].0 + seconds(2), seconds(2), kill);
    assert_eq!(evictions(&scenario, ""), 1);
}

#[test]
fn a_failure_that_the_watch_has_yet_to_show_stops_the_drain() {
    let mut scenario = spread(2, batch(2, 1));
    scenario.latency.watch = seconds(3);
    let quiet = rehearse(&scenario, "");
    let (at, first) =
        quiet.find(|it| if let Fact::Evicted(it) = it { Some(it.clone()) } else { None }).remove(0);
    let pods =
        quiet.find(|it| if let Fact::Pod { pod, .. } = it { Some(pod.key.clone()) } else { None });
    let (_, other) = pods.iter().find(|(_, key)| *key != first).unwrap();

    let run = simulate(&scenario.at(at - seconds(1), delete(other)), "");
    assert!(run.says("after all: pod") && !run.says("has failed"));
    assert_eq!(run.report.evictions, 0);
}

#[test]
fn a_failure_in_the_midst_of_a_drain_stops_its_later_evictions() {
    // This pod's band goes first, and takes a minute.
    const BANDS: &str = "--drain-priority-config=-5:120,0:120";
    let slow = deployment("slow", 1, "cpu=200m").stopping_in(minutes(1)).with_priority(-5);
    let mut scenario = spread(1, batch(2, 1).one_per(names::HOSTNAME)).with(slow);
    scenario.changes = vec![(minutes(1), Step::Define(group("home", NODE).sized(2, 2, 2).into()))];
    let quiet = rehearse(&scenario, BANDS);
    let evicted = quiet.find(|it| matches!(it, Fact::Evicted(_)).then_some(()));
    assert_eq!(evicted.len(), 2);

    let at_home = quiet.find(|fact| match fact {
        Fact::Pod { pod, .. } if pod.node.as_ref()?.starts_with("home") => Some(pod.key.clone()),
        _ => None,
    });
    let run = simulate(&scenario.at(evicted[0].0 + seconds(10), delete(&at_home[0].1)), BANDS);
    assert!(run.says("could not remove node main-1") && !run.says("has failed"));
    assert_eq!(run.report.evictions, 1);
}

#[test]
fn an_index_is_evicted_only_while_it_has_retries_of_its_own() {
    let indexed = |limit| {
        batch(3, FailureRules::UNLIMITED).failing(|it| it.backoff_limit_per_index = Some(limit))
    };
    assert_eq!(evictions(&spread(1, indexed(0)), ""), 0);
    assert_eq!(evictions(&spread(1, indexed(1)), ""), 3);

    let reclaim = FaultKind::SpotReclaim { node: NodeRef::Named("main-1".into()) };
    let retried = Scenario::lasting(minutes(30))
        .group(group("main", NODE).sized(0, 1, 1))
        .with(indexed(1))
        .fault(minutes(1), seconds(0), reclaim)
        .at(minutes(8), Step::Define(group("home", NODE).sized(1, 1, 1).into()));
    let run = simulate(&retried, "");
    assert!(run.report.evictions == 0 && run.says("backoffLimitPerIndex of 1"));
}

#[test]
fn a_policy_that_ignores_disruptions_lets_every_pod_move_and_one_that_fails_on_them_none() {
    let with =
        |policy: &[_], limit| spread(1, batch(3, limit).failing(|it| it.policy = policy.to_vec()));
    let (ignore, fail) = (on_disruption(Ignore), on_exit_codes(FailJob, &[143]));
    assert_eq!(evictions(&with(&[ignore.clone(), fail.clone()], 0), ""), 3);
    assert_eq!(evictions(&with(&[fail, ignore], 6), ""), 0);
}

#[test]
fn the_simulated_job_fails_by_its_policy_and_by_its_indexes() {
    let vouched = |edit: fn(&mut FailureRules)| {
        let job = batch(1, 6).failing(edit).with_policy(|it| it.safe_to_evict = SafeToEvict::Yes);
        simulate(&spread(1, job), "")
    };
    assert!(
        vouched(|it| it.policy = vec![on_disruption(FailJob)]).says("failed: its podFailurePolicy")
    );
    assert!(
        vouched(|it| it.backoff_limit_per_index = Some(0)).says("failed: it has failed indexes")
    );
    assert!(!vouched(|it| it.policy = vec![on_exit_codes(FailJob, &[137])]).says("has failed"));
}

#[test]
fn an_expendable_pod_of_a_job_is_not_lost_with_its_node() {
    let expendable = |limit| simulate(&spread(1, batch(1, limit).with_priority(-100)), "");
    assert_eq!(expendable(0).size("main"), 1);
    let run = expendable(1);
    assert_eq!((run.size("main"), run.report.evictions), (0, 1));
}

#[test]
fn a_roll_launches_nodes_only_for_as_many_evictions_as_the_job_survives() {
    for limit in [0, 1] {
        let job = job("batch", 3, "cpu=3", minutes(600)).failing(|it| it.backoff_limit = limit);
        let scenario = Scenario::lasting(minutes(90))
            .group(group("main", NODE).sized(0, 3, 6))
            .with(job)
            .at(minutes(1), Step::NewImage("main".into()));
        let run = simulate(&scenario, "--replace-outdated-nodes");
        assert_eq!((run.report.evictions, run.report.nodes.launched), (limit, limit));
        assert!(!run.says("has failed"));
    }
}

#[test]
fn drains_leave_a_job_half_its_retries_but_the_first_may_use_them_all() {
    assert_eq!(evictions(&spread(1, batch(6, 6)), ""), 6);
    let mut scenario = spread(6, batch(6, 6).one_per(names::HOSTNAME));
    scenario.changes = vec![(minutes(1), Step::Define(group("home", NODE).sized(6, 6, 6).into()))];
    let run = simulate(&scenario, "");
    assert!(run.report.evictions == 3 && run.says("keeps half its retries"));
}

#[test]
fn a_rule_by_exit_code_does_not_cover_a_pod_that_will_report_none() {
    let job = || batch(1, 0).failing(|it| it.policy = vec![on_exit_codes(Ignore, &[137, 143])]);
    assert_eq!(evictions(&spread(1, job()), ""), 1);
    let run = simulate(&spread(1, job().with_policy(|it| it.marked_daemon = true)), "");
    assert!(run.size("main") == 1 && !run.says("has failed"));

    // The node goes before the pod's toleration of an unreachable node runs out.
    let dead = FaultKind::UnreadyNode { node: NodeRef::Named("main-1".into()) };
    let scenario = spread(1, job()).fault(minutes(4), minutes(3), dead);
    let flags = "--scale-down-unready-time=1m --scale-down-unneeded-time=1h \
                 --scale-down-delay-after-add=0s";
    assert_eq!(evictions(&scenario, flags), 0);
}
