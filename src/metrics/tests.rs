use std::{env, fs, sync::Arc, time::Duration};

use prometheus::{Registry, core::Collector};
use windlass_engine::{Decision, Pass, Work};
use windlass_model::{
    CloudError, CloudErrorKind, ClusterState, Pause, Price, PriceSource, Resource, Scheduling,
    TaintEffect, Timestamp,
    fixtures::{node, pod},
};
use windlass_plan::*;
use windlass_planner::Stage;

use super::{Metrics, page, table::*};

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

fn leader() -> Metrics {
    Metrics::new(&Settings::default(), true)
}

fn pass_with(metrics: &mut Metrics, second: i64, plan: &Plan, edit: impl FnOnce(&mut Pass)) {
    let cluster = ClusterState::default();
    let mut pass = Pass {
        settings: &Default::default(),
        time: at(second),
        took: Duration::from_millis(second as u64),
        plan,
        cluster: &cluster,
        pause: Pause::None,
        watches_current: true,
        cloud_error: None,
    };
    edit(&mut pass);
    metrics.planned(&pass);
}

fn pass(metrics: &mut Metrics, second: i64, plan: &Plan) {
    pass_with(metrics, second, plan, |_| {});
}

fn group(id: &str) -> GroupReport {
    GroupReport {
        template: None,
        options: Default::default(),
        id: id.into(),
        min: 1,
        max: 8,
        desired: 3,
        counts: NodeCounts::default(),
        healthy: true,
        coming: 0,
        awaits_launch: false,
        backoff: None,
        unneeded: 0,
        outdated: 0,
        refused_shapes: 0,
        problems: Vec::new(),
    }
}

fn of_groups(groups: &[GroupReport]) -> Plan {
    Plan { groups: groups.to_vec(), ..Plan::default() }
}

fn growth(gpu: Option<Gpu>) -> Growth {
    let mut pod = pod("web", "cpu=1");
    pod.scheduling = Scheduling::Unschedulable { since: at(7) };
    let (group, pods) = ("a".into(), vec![Arc::new(pod)]);
    let machine = NodeType { kind: Some("m5.large".into()), cores: 2, dra_drivers: Vec::new() };
    Growth {
        launch: 1,
        zones: Vec::new(),
        is_retry: false,
        skip_zones: Vec::new(),
        group,
        from: 1,
        to: 3,
        max: 8,
        motive: Motive::PendingPods,
        pods,
        buffers: Vec::new(),
        requests: Vec::new(),
        is_all_or_nothing: false,
        machine,
        gpu,
    }
}

fn out_of_capacity() -> CloudError {
    CloudError::new(CloudErrorKind::OutOfCapacity, "NoCapacity", "none left")
}

/// Expects whole lines of the page, leaving out `cluster_autoscaler_`.
#[track_caller]
fn assert_shows(metrics: &Metrics, lines: &[&str]) {
    let page = page(Some(metrics)).replace("cluster_autoscaler_", "");
    for line in lines {
        assert!(page.lines().any(|shown| shown == *line), "no {line} in\n{page}");
    }
}

fn reference_rows() -> Vec<String> {
    fn rows<'a, T: Collector + 'a>(kind: &str, set: impl Iterator<Item = &'a T>) -> Vec<String> {
        let described = set.flat_map(Collector::desc);
        described
            .map(|it| row(&it.fq_name, kind, &it.variable_labels.join(", "), &it.help))
            .collect()
    }
    fn row(name: &str, kind: &str, labels: &str, help: &str) -> String {
        format!("| `{name}` | {kind} | {labels} | {help} |\n")
    }
    let metrics = leader();
    let mut all = [
        rows("gauge", Process::register(&metrics.registry).all()),
        rows("gauge", metrics.gauges.all().chain(metrics.stamps.all())),
        rows("gauge", metrics.costs.all()),
        rows("gauge", Idle::register(&Registry::new()).all()),
        rows("counter", IdleCounters::register(&Registry::new()).all()),
        rows("counter", metrics.counters.all()),
        rows("histogram", metrics.histograms.all()),
        vec![row(SUMMARY_NAME, "summary", "function", SUMMARY_HELP)],
    ]
    .concat();
    all.sort();
    all
}

#[test]
fn the_reference_page_is_current() {
    const HEAD: &str = "| Metric | Type | Labels | Meaning |\n| --- | --- | --- | --- |\n";
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/metrics.md");
    let page = fs::read_to_string(path).unwrap();
    let (before, rest) = page.split_once(HEAD).unwrap();
    let after = &rest[rest.find("\n#").unwrap()..];
    let current = [before, HEAD, &reference_rows().concat(), after].concat();
    if env::var_os("UPDATE_DOCS").is_some() {
        fs::write(path, &current).unwrap();
    }
    assert!(fs::read_to_string(path).unwrap() == current, "run UPDATE_DOCS=1 cargo test");
}

#[test]
fn no_metric_of_cluster_autoscalers_is_dropped_or_changed() {
    let rows = reference_rows();
    for line in include_str!("cluster-autoscaler-metrics.txt").lines() {
        let mut words = line.split(' ');
        let (name, kind) = (words.next().unwrap(), words.next().unwrap());
        let start = format!("| `{name}` | {kind} | {} |", words.collect::<Vec<_>>().join(", "));
        assert!(rows.iter().any(|row| row.starts_with(&start)), "{line}");
    }
}

#[test]
fn a_standby_tells_only_of_itself() {
    let page = page(None);
    let series: Vec<_> = page.lines().filter(|line| !line.starts_with('#')).collect();
    let build = format!("windlass_build_info{{version=\"{}\"}} 1", env!("CARGO_PKG_VERSION"));
    assert_eq!(series, [&build, "windlass_leader 0"]);
}

#[test]
fn counters_exist_before_anything_has_happened() {
    assert_shows(
        &leader(),
        &[
            "windlass_leader 1",
            "nap_enabled 0",
            r#"created_node_groups_total{group_type=""} 0"#,
            r#"scaled_up_nodes_total{dra_drivers="",gpu_name="",gpu_resource_name=""} 0"#,
            r#"evicted_pods_total{eviction_result="failed"} 0"#,
            r#"skipped_scale_events_count{direction="down",reason="CpuResourceLimit"} 0"#,
        ],
    );
}

#[test]
fn a_deleted_groups_series_go_and_its_name_stays_text() {
    let mut metrics = leader();
    let backoff = Some((Failure::Launch(out_of_capacity()), Duration::ZERO));
    pass(&mut metrics, 1, &of_groups(&[group("a"), GroupReport { backoff, ..group("b\"\n") }]));
    assert_shows(
        &metrics,
        &[
            "max_nodes_count 16",
            r#"node_group_target_count{node_group="a"} 3"#,
            r#"node_group_backoff_status{node_group="a",reason=""} 0"#,
            r#"node_group_backoff_status{node_group="b\"\n",reason="NoCapacity"} 1"#,
        ],
    );
    pass(&mut metrics, 2, &of_groups(&[group("a")]));
    assert_shows(&metrics, &["max_nodes_count 8"]);
    assert!(!page(Some(&metrics)).contains("node_group=\"b"));
}

#[test]
fn groups_are_named_only_on_request() {
    let mut metrics = Metrics::new(&Settings::default(), false);
    let problems = vec![Problem::Unreadable(out_of_capacity())];
    pass(&mut metrics, 1, &of_groups(&[GroupReport { problems, refused_shapes: 2, ..group("a") }]));
    assert_shows(
        &metrics,
        &[r#"windlass_node_group_problems{problem="unreadable"} 1"#, "windlass_refused_shapes 2"],
    );
    assert!(!page(Some(&metrics)).contains("node_group=\""));
}

#[test]
fn a_pass_shows_why_pods_wait_and_nodes_stay() {
    let waiting = |answer| PodReport { pods: growth(None).pods, answer };
    let limited =
        GroupVerdict { group: "a".into(), obstacle: Obstacle::ClusterLimit(Limit::Cores(8)) };
    let tainted = Arc::new(node("n", "cpu=2").tainted("team", "x", TaintEffect::NoSchedule));
    let judged = |verdict| NodeReport { node: tainted.clone(), group: None, launch: None, verdict };
    let wait = Wait::Timer { left: Duration::ZERO, unready: false };
    let plan = Plan {
        pods: vec![
            waiting(PodOutcome::Stuck { node: "n".into(), for_time: Duration::ZERO }),
            waiting(PodOutcome::NoGroup([limited.clone(), limited].into())),
        ],
        nodes: vec![
            judged(NodeVerdict::Stays(UnremovableReason::Unmanaged)),
            judged(NodeVerdict::Unneeded { for_time: Duration::ZERO, wait }),
        ],
        ..Plan::default()
    };
    let mut metrics = leader();
    pass_with(&mut metrics, 1, &plan, |pass| pass.pause = Pause::ScaleDown);
    assert_shows(
        &metrics,
        &[
            r#"unschedulable_pods_count{type="unschedulable"} 2"#,
            r#"windlass_pending_pods{state="stuck"} 1"#,
            r#"windlass_pending_pods{state="coming"} 0"#,
            r#"skipped_scale_events_count{direction="up",reason="CpuResourceLimit"} 1"#,
            r#"unremovable_nodes_count{reason="3"} 1"#,
            r#"unremovable_nodes_count{reason="4"} 1"#,
            "unneeded_nodes_count 1",
            r#"node_taints_count{type="other"} 2"#,
            r#"windlass_paused{scope="scale-down"} 1"#,
            r#"windlass_paused{scope="all"} 0"#,
        ],
    );
}

#[test]
fn a_pass_on_a_stale_view_is_an_error_and_no_success() {
    let mut metrics = leader();
    pass(&mut metrics, 10, &Plan::default());
    pass_with(&mut metrics, 20, &Plan::default(), |pass| pass.watches_current = false);
    assert_shows(
        &metrics,
        &[
            r#"errors_total{type="apiCallError"} 1"#,
            r#"last_activity{activity="main"} 20"#,
            r#"last_activity{activity="mainSuccessful"} 10"#,
        ],
    );
}

#[test]
fn quantiles_forget_passes_of_over_an_hour_ago() {
    let mut metrics = leader();
    for second in [1, 2, 3, 4000, 5000] {
        pass(&mut metrics, second, &Plan::default());
    }
    assert_shows(
        &metrics,
        &[
            r#"function_duration_quantile_seconds{function="main",quantile="0.5"} 4"#,
            r#"function_duration_quantile_seconds{function="main",quantile="0.99"} 5"#,
            r#"function_duration_quantile_seconds_count{function="main"} 5"#,
        ],
    );
}

#[test]
fn parts_of_the_work_are_timed_under_cluster_autoscalers_names() {
    let mut metrics = leader();
    metrics.timed(Work::Listing, Duration::from_secs(2));
    pass(&mut metrics, 0, &Plan::default());
    metrics.timed(Work::Planning(Stage::ScaleUp), Duration::from_secs(3));
    pass(&mut metrics, 10, &Plan::default());
    assert_shows(
        &metrics,
        &[
            r#"function_duration_seconds_sum{function="cloudProviderRefresh"} 2"#,
            r#"function_duration_seconds_sum{function="loopWait"} 10"#,
            r#"function_duration_quantile_seconds{function="scaleUp",quantile="0.5"} 3"#,
        ],
    );
}

#[test]
fn what_the_time_limit_left_out_is_shown_until_a_pass_gets_through() {
    let mut metrics = leader();
    let verdict = NodeVerdict::Stays(UnremovableReason::Deferred);
    let cut_short = Plan {
        pods: vec![PodReport { pods: growth(None).pods, answer: PodOutcome::Deferred }],
        nodes: vec![NodeReport { node: removal().node, group: None, launch: None, verdict }],
        ..Plan::default()
    };
    pass(&mut metrics, 1, &cut_short);
    pass(&mut metrics, 8, &cut_short);
    assert_shows(
        &metrics,
        &[r#"skipped_pods_count{requestor="scaleUp"} 1"#, "max_node_skip_eval_duration_seconds 7"],
    );
    pass(&mut metrics, 9, &Plan::default());
    assert_shows(
        &metrics,
        &[r#"skipped_pods_count{requestor="scaleUp"} 0"#, "max_node_skip_eval_duration_seconds 0"],
    );
}

#[test]
fn a_scale_up_is_timed_from_pod_to_request_to_ready() {
    let mut metrics = leader();
    let growing = |ready, coming| {
        let counts = NodeCounts { ready, ..NodeCounts::default() };
        of_groups(&[GroupReport { counts, coming, ..group("a") }])
    };
    pass(&mut metrics, 9, &growing(1, 0));
    metrics.decided(at(10), &Decision::Grew(growth(None)));
    for (second, ready, coming) in [(11, 1, 2), (50, 2, 1), (70, 3, 0), (900, 4, 0)] {
        pass(&mut metrics, second, &growing(ready, coming));
    }
    assert_shows(
        &metrics,
        &[
            r#"scaled_up_nodes_total{dra_drivers="",gpu_name="",gpu_resource_name=""} 2"#,
            r#"binpacking_heterogeneity_sum{cpu_count="2",instance_type="m5.large",namespace_count="1"} 1"#,
            "windlass_unschedulable_to_request_seconds_sum 3",
            "windlass_request_to_ready_seconds_sum 100",
            "windlass_request_to_ready_seconds_count 2",
        ],
    );
}

#[test]
fn a_failed_launch_is_counted_under_its_code_and_its_gpu() {
    let mut metrics = leader();
    let gpu = Gpu { resource: "nvidia.com/gpu".into(), model: Some("t4".into()) };
    let actions = vec![Action::Grow(growth(Some(gpu)))];
    pass(&mut metrics, 1, &Plan { actions, ..of_groups(&[group("a")]) });
    let (group, cause) = ("a".into(), Failure::Launch(out_of_capacity()));
    let failed =
        Notice::ScaleUpFailed { launch: 1, group, nodes: 2, cause, backoff: Duration::ZERO };
    metrics.decided(at(2), &Decision::Noticed(failed));
    assert_shows(
        &metrics,
        &[
            r#"failed_gpu_scale_ups_total{gpu_name="t4",gpu_resource_name="nvidia.com/gpu",reason="NoCapacity"} 1"#,
            r#"failed_node_creations_total{reason="NoCapacity"} 2"#,
        ],
    );
}

fn removal() -> Removal {
    Removal {
        node: Arc::new(node("n", "cpu=2")),
        group: "a".into(),
        instance: "i-1".into(),
        reason: DisruptionReason::Underutilized,
        utilization: Utilization { resource: Resource::Cpu, ratio: 0.1 },
        unneeded_for: Duration::ZERO,
        pods: growth(None).pods,
        expendable: Vec::new(),
        overdue: Vec::new(),
        protections: Default::default(),
        together: Default::default(),
        resumed: false,
        swap: None,
        disruption: 1,
        cause: None,
        forced: None,
        ending: windlass_plan::Ending::Shrink,
        route: Default::default(),
        gpu: None,
    }
}

#[test]
fn a_node_is_timed_from_being_due_until_it_goes_or_is_needed() {
    let mut metrics = leader();
    let judged = |verdict: NodeVerdict| {
        let report = |name| NodeReport {
            launch: None,
            node: Arc::new(node(name, "cpu=2")),
            group: None,
            verdict: verdict.clone(),
        };
        Plan { nodes: vec![report("n"), report("other")], ..Plan::default() }
    };
    let unneeded = |wait| judged(NodeVerdict::Unneeded { for_time: Duration::ZERO, wait });
    pass(&mut metrics, 1, &unneeded(Wait::Timer { left: Duration::ZERO, unready: false }));
    pass(&mut metrics, 10, &unneeded(Wait::Parallelism));
    metrics
        .decided(at(40), &Decision::RemovalEnded { removal: removal(), end: RemovalEnd::Removed });
    pass(&mut metrics, 41, &judged(NodeVerdict::Leaving));
    pass(&mut metrics, 60, &judged(NodeVerdict::Stays(UnremovableReason::Annotated)));
    assert_shows(
        &metrics,
        &[
            r#"node_removal_latency_seconds_sum{deleted="true"} 30"#,
            r#"node_removal_latency_seconds_sum{deleted="false"} 50"#,
        ],
    );
}

#[test]
fn only_a_removal_that_happened_counts_as_a_scale_down() {
    let mut metrics = leader();
    for end in [RemovalEnd::CalledOff("a pod came".into()), RemovalEnd::Removed] {
        metrics.decided(at(1), &Decision::RemovalEnded { removal: removal(), end });
    }
    assert_shows(
        &metrics,
        &[
            r#"scaled_down_nodes_total{dra_drivers="",gpu_name="",gpu_resource_name="",reason="underutilized"} 1"#,
            r#"windlass_abandoned_removals_total{reason="called_off"} 1"#,
        ],
    );
}

fn priced(groups: &[(&str, f64, PriceSource)]) -> Plan {
    let cost = |&(id, per_hour, source): &(&str, _, _)| GroupCost {
        group: id.into(),
        price: Price { per_hour, source },
        nodes: 3,
    };
    let costs = Costs { groups: groups.iter().map(cost).collect(), ..Costs::default() };
    Plan { costs, ..Plan::default() }
}

fn swap(saving: f64, estimated: bool) -> Arc<Swap> {
    Arc::new(Swap {
        disruption: 1,
        old: vec![OldNode { name: "n".into(), uid: "n".into(), group: "a".into() }],
        new: vec![("b".into(), 1)],
        spare: Vec::new(),
        pods: 1,
        before: Cost { per_hour: 1.0, estimated: false },
        after: Cost { per_hour: 1.0 - saving, estimated },
        preferred: false,
        renewal: None,
    })
}

#[test]
fn a_cost_names_its_source_and_goes_with_that_source_and_its_group() {
    let both = priced(&[("a", 0.5, PriceSource::Estimate), ("b", 0.25, PriceSource::Tag)]);
    let mut metrics = leader();
    pass(&mut metrics, 1, &both);
    assert_shows(
        &metrics,
        &[
            r#"windlass_node_group_price_per_hour{node_group="a",source="estimate"} 0.5"#,
            r#"windlass_node_group_cost_per_hour{node_group="b",source="tag"} 0.75"#,
            r#"windlass_cost_per_hour{source="estimate"} 1.5"#,
        ],
    );
    pass(&mut metrics, 2, &priced(&[("a", 2.0, PriceSource::Cloud)]));
    assert_shows(&metrics, &[r#"windlass_cost_per_hour{source="estimate"} 0"#]);
    let shown = page(Some(&metrics));
    assert_eq!(
        shown.lines().filter(|line| line.contains("node_group=")).collect::<Vec<_>>(),
        [
            r#"windlass_node_group_cost_per_hour{node_group="a",source="cloud"} 6"#,
            r#"windlass_node_group_price_per_hour{node_group="a",source="cloud"} 2"#,
        ]
    );

    let mut unnamed = Metrics::new(&Settings::default(), false);
    pass(&mut unnamed, 1, &both);
    assert_shows(&unnamed, &[r#"windlass_cost_per_hour{source="tag"} 0.75"#]);
    assert!(!page(Some(&unnamed)).contains("node_group=\""));
}

#[test]
fn a_saving_that_rests_on_an_estimate_is_kept_apart() {
    let report = |swap, stage| SwapReport { swap, stage, launched: Vec::new() };
    let costs = Costs {
        blocked: Cost { per_hour: 4.0, estimated: true },
        swaps: vec![
            report(swap(0.5, false), SwapStage::Launching),
            report(swap(0.25, false), SwapStage::Possible(SwapWait::AtOnce(1))),
            report(swap(0.125, true), SwapStage::Possible(SwapWait::AtOnce(1))),
        ],
        ..Costs::default()
    };
    let mut metrics = leader();
    pass(&mut metrics, 1, &Plan { costs, ..Plan::default() });
    assert_shows(
        &metrics,
        &[
            r#"windlass_possible_saving_per_hour{estimated="false"} 0.75"#,
            r#"windlass_possible_saving_per_hour{estimated="true"} 0.125"#,
            r#"windlass_blocked_cost_per_hour{estimated="false"} 0"#,
            r#"windlass_blocked_cost_per_hour{estimated="true"} 4"#,
            r#"windlass_swaps{stage="possible"} 2"#,
            r#"windlass_swaps{stage="launching"} 1"#,
            r#"windlass_swaps{stage="draining"} 0"#,
        ],
    );
}

#[test]
fn a_swap_is_counted_by_its_end_and_adds_no_label_value_to_cluster_autoscalers_metrics() {
    let mut metrics = leader();
    let verdict = NodeVerdict::Stays(UnremovableReason::Replacing);
    let nodes = vec![NodeReport { node: removal().node, group: None, launch: None, verdict }];
    pass(&mut metrics, 1, &Plan { nodes, ..Plan::default() });
    let removal = Removal { reason: DisruptionReason::Cheaper, ..removal() };
    metrics.decided(at(2), &Decision::RemovalEnded { removal, end: RemovalEnd::Removed });
    for end in [SwapEnd::Done, SwapEnd::LaunchFailed { group: "b".into(), cause: None }] {
        metrics
            .decided(at(3), &Decision::Noticed(Notice::SwapEnded { swap: swap(0.5, false), end }));
    }
    assert_shows(
        &metrics,
        &[
            r#"windlass_ended_swaps_total{result="done"} 1"#,
            r#"windlass_ended_swaps_total{result="launch_failed"} 1"#,
            r#"windlass_ended_swaps_total{result="timed_out"} 0"#,
            r#"unremovable_nodes_count{reason="12"} 1"#,
            r#"scaled_down_nodes_total{dra_drivers="",gpu_name="",gpu_resource_name="",reason="underutilized"} 1"#,
        ],
    );
}
