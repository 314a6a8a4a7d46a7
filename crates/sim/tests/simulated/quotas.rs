//! CapacityQuotas.

use serde_json::{Value, json};
use windlass_scenarios::{build::minutes, manifests::*};

use crate::support::{Run, simulate};

fn run(groups: &[Value], objects: &[Value], flags: &str) -> Run {
    let file = json!({"duration": "30m", "groups": groups, "objects": objects});
    simulate(&scenario(file), &format!("--capacity-quotas-enabled {flags}"))
}

#[test]
fn each_kind_of_limit_holds_across_groups_and_its_use_is_reported() {
    for (resource, limit, used) in
        [("nodes", "3", 3), ("cpu", "31", 24), ("memory", "100Gi", 96 << 30)]
    {
        for flags in ["", "--expander=price", "--balance-similar-node-groups"] {
            let objects = [
                quota("team", &["a", "b"], json!({resource: limit})),
                deployment("web", 9, pod("7")),
            ];
            let run = run(&[group("a", 1, 2), group("b", 0, 10)], &objects, flags);
            assert_eq!(run.size("a") + run.size("b"), 3, "{resource} {flags}");
            assert!(run.why_pending().contains("CapacityQuota team"), "{}", run.why_pending());
            assert_eq!(run.cluster.capacity_quotas[0].status.used, [(resource.into(), used)]);
        }
    }
}

#[test]
fn pods_go_to_a_group_outside_the_quota() {
    let objects = [quota("team", &["a"], json!({"nodes": 2})), deployment("web", 9, pod("7"))];
    let roomy = with(group("b", 0, 10), json!({"allocatable": {"cpu": 12}}));
    let run = run(&[group("a", 0, 10), roomy], &objects, "");
    run.assert_served_within(minutes(2));
    assert!(run.size("a") <= 2);
}

#[test]
fn a_quota_that_is_passed_already_removes_nothing_and_without_the_flag_it_limits_nothing() {
    let objects = [quota("team", &["a"], json!({"nodes": 1})), deployment("web", 4, pod("7"))];
    assert_eq!(run(&[group("a", 3, 10)], &objects, "").size("a"), 3);
    assert_eq!(run(&[group("a", 3, 10)], &objects, "--capacity-quotas-enabled=false").size("a"), 4);
}

#[test]
fn a_request_that_a_quota_would_cut_short_buys_nothing() {
    let objects = [
        vec![quota("team", &["a"], json!({"nodes": 3}))],
        request("train", ATOMIC, &[(4, pod("7"))]),
    ]
    .concat();
    assert_eq!(
        run(&[group("a", 0, 10)], &objects, "--enable-provisioning-requests").launched("a"),
        0
    );
}
