//! CapacityBuffers with a schedule, and for CronJobs. Each run starts at 07:00 UTC on a Monday.

use windlass_scenarios::build::{BuildScenario, minutes, seconds};
use windlass_sim::{FaultKind, KillPoint, Scenario, ScenarioFile};

use crate::support::{Run, simulate};

const ON: &str = "--capacity-buffer-controller-enabled --capacity-buffer-pod-injection-enabled";
/// 08:00 UTC, so an hour into the run.
const AT_NINE_IN_BERLIN: &str = "windlass/schedule: '0 9 * * mon-fri', windlass/duration: 30m, windlass/time-zone: Europe/Berlin";
const TEMPLATE: &str = "{spec: {containers: [{name: main, resources: {requests: {cpu: 4}}}]}}";

fn scenario(manifests: &str) -> Scenario {
    let header = "{version: 1, start: '2027-01-04T07:00:00Z', duration: 3h, \
                  groups: [{name: a, max: 20, size: 2, allocatable: {cpu: 4, memory: 16Gi}}]}";
    let file = ScenarioFile::read(format!("{header}\n{manifests}").as_bytes());
    file.unwrap_or_else(|error| panic!("{error}")).scenario
}

fn buffer(annotations: &str, spec: &str) -> String {
    format!(
        "--- {{apiVersion: autoscaling.x-k8s.io/v1beta1, kind: CapacityBuffer, \
         metadata: {{name: peak, annotations: {{{annotations}}}}}, spec: {{{spec}}}}}\n"
    )
}

/// Two pods of a node each, and room for as many again.
fn web(annotations: &str) -> Scenario {
    let web = format!(
        "--- {{apiVersion: apps/v1, kind: Deployment, metadata: {{name: web}}, \
         spec: {{replicas: 2, template: {TEMPLATE}}}}}\n"
    );
    let spec = "scalableRef: {apiGroup: apps, kind: Deployment, name: web}, percentage: 100";
    scenario(&(web + &buffer(annotations, spec)))
}

/// Three pods of a node each, which run for ten minutes.
fn report(fields: &str) -> Scenario {
    let cron_job = format!(
        "--- {{apiVersion: batch/v1, kind: CronJob, \
         metadata: {{name: report, annotations: {{windlass/run-time: 10m}}}}, \
         spec: {{{fields}, jobTemplate: {{spec: {{parallelism: 3, completions: 3, template: {TEMPLATE}}}}}}}}}\n"
    );
    let spec = "scalableRef: {apiGroup: batch, kind: CronJob, name: report}, percentage: 100";
    scenario(&(cron_job + &buffer("", spec)))
}

fn minutes_of_grows(run: &Run) -> Vec<u64> {
    let grows =
        run.writes("a").into_iter().filter(|it| matches!(it.1, windlass_sim::Write::Grow(_)));
    grows.map(|(at, _)| at.as_secs() / 60).collect()
}

#[test]
fn room_is_ready_for_a_peak_which_uses_it_up() {
    let scenario = web(AT_NINE_IN_BERLIN).scale(minutes(60), "web", 4).scale(minutes(80), "web", 2);
    let run = simulate(&scenario, ON);
    assert_eq!((run.grows("a"), minutes_of_grows(&run), run.size("a")), (vec![4], vec![55], 2));
    assert_eq!((run.report.pods.scheduled, run.report.pods.delayed), (2, 0));
    assert!(run.removals("a")[0].0 > minutes(90), "the room is kept for the whole duration");

    assert_eq!(simulate(&scenario, "").report.pods.delayed, 2, "without the flags");
}

#[test]
fn a_restart_in_a_peak_does_not_buy_its_room_again() {
    let kill = FaultKind::Kill { when: KillPoint::Now };
    let scenario = web(AT_NINE_IN_BERLIN).scale(minutes(60), "web", 4);
    assert_eq!(simulate(&scenario.fault(minutes(70), seconds(10), kill), ON).grows("a"), [4]);
}

#[test]
fn with_refill_the_room_stays_free_beside_the_peak() {
    let scenario = web(&format!("{AT_NINE_IN_BERLIN}, windlass/refill: 'true'"));
    let run = simulate(&scenario.scale(minutes(60), "web", 4), ON);
    assert_eq!((run.grows("a").pop(), run.size("a")), (Some(8), 4));
}

#[test]
fn a_schedule_that_is_closed_or_mistyped_buys_nothing() {
    let weekends = web(&AT_NINE_IN_BERLIN.replace("mon-fri", "sat,sun"));
    assert_eq!(simulate(&weekends, ON).writes("a"), []);

    for (right, wrong, fix) in [
        ("Berlin", "Berlim", "write one like Europe/Berlin"),
        ("0 9 * *", "0 9 *", "five cron fields"),
        ("30m", "'30'", "as in 8h or 90m"),
        ("windlass/duration: 30m,", "", "give both"),
        ("time-zone", "timezone", "there is no annotation"),
    ] {
        let spec = "podTemplateRef: {name: any}, replicas: 1";
        let text = buffer(&AT_NINE_IN_BERLIN.replace(right, wrong), spec);
        let file = ScenarioFile::read(format!("version: 1\ngroups: []\n{text}").as_bytes());
        let error = file.map(drop).expect_err(wrong).to_string();
        assert!(error.contains(fix), "{error}");
    }
}

#[test]
fn each_run_of_a_cron_job_finds_its_nodes_ready() {
    let scenario = report("schedule: '0 17,18 * * *', timeZone: Asia/Tokyo");
    let run = simulate(&scenario, ON);
    assert_eq!((run.report.pods.scheduled, run.report.pods.delayed), (6, 0));
    assert_eq!((run.grows("a"), run.size("a")), (vec![3, 3], 0));
    // The second launch goes by how long the first one took.
    assert_eq!(minutes_of_grows(&run), [55, 118]);

    assert_eq!(simulate(&scenario, "").report.pods.delayed, 6, "without the flags");
}

#[test]
fn a_suspended_cron_job_gets_no_room() {
    let run = simulate(&report("schedule: '0 * * * *', suspend: true"), ON);
    assert_eq!((run.launched("a"), run.report.pods.scheduled), (0, 0));
}

#[test]
fn runs_that_overlap_get_room_each_unless_their_policy_prevents_that() {
    let pods = |policy: &str| {
        let fields = format!("schedule: '30,37 8 * * *', concurrencyPolicy: {policy}");
        let run = simulate(&report(&fields), ON);
        (run.report.pods.scheduled, run.report.pods.delayed, run.launched("a"))
    };
    assert_eq!((pods("Allow"), pods("Forbid")), ((6, 0, 6), (3, 0, 3)));
}

#[test]
fn times_that_overlap_are_one_peak() {
    let scenario = web("windlass/schedule: '* 8 * * *', windlass/duration: 1m");
    assert_eq!(simulate(&scenario.scale(minutes(65), "web", 4), ON).grows("a"), [4]);
}

#[test]
fn pods_that_were_replaced_before_a_restart_do_not_use_the_room_up() {
    let kill = FaultKind::Kill { when: KillPoint::Now };
    let scenario = web(&AT_NINE_IN_BERLIN.replace("30m", "8h"))
        .scale(minutes(62), "web", 0)
        .scale(minutes(63), "web", 2)
        .fault(minutes(70), seconds(10), kill);
    assert_eq!(simulate(&scenario, ON).size("a"), 4);
}

#[test]
fn room_that_a_wrong_clock_asked_for_goes_once_the_clock_is_right() {
    let jump = FaultKind::ClockJump { seconds: 23 * 3600 };
    let run = simulate(&web(AT_NINE_IN_BERLIN).fault(minutes(120), minutes(2), jump), ON);
    assert_eq!((run.grows("a"), run.size("a")), (vec![4, 4], 2));
}
