//! Pods with ResourceClaims.

use serde_json::{Value, json};
use windlass_scenarios::{build::minutes, manifests::*};

use crate::support::{Run, simulate};

/// Runs for an hour beside a general group. The class and templates for 1, 2 and 8 GPUs exist.
fn run(groups: &[Value], objects: &[Value], changes: Value, flags: &str) -> Run {
    let groups = [&[with(group("general", 1, 5), json!({"min": 1}))], groups].concat();
    let known = [
        gpu_class(),
        claim_template("one", 1, None),
        claim_template("two", 2, None),
        claim_template("eight", 8, None),
        claim_template("h100", 1, Some("h100")),
    ];
    let objects = [&known, objects].concat();
    let file = json!({"duration": "1h", "groups": groups, "objects": objects, "changes": changes});
    simulate(&scenario(file), flags)
}

fn training(pods: u32, template: &str) -> Value {
    deployment("train", pods, claiming(pod("500m"), template))
}

#[test]
fn nodes_are_bought_once_by_their_devices_though_these_show_late() {
    let run = run(&[gpu_group("gpu", 1, 10, "a100", 4)], &[training(9, "two")], json!([]), "");
    run.assert_served_within(minutes(3));
    assert_eq!((run.grows("gpu"), run.launched("general")), (vec![5], 0));
}

#[test]
fn an_empty_group_grows_by_what_its_nodes_showed_before_a_restart() {
    let file = json!({
        "duration": "1h",
        "groups": [with(group("general", 1, 5), json!({"min": 1})), gpu_group("gpu", 1, 10, "a100", 4)],
        "objects": [gpu_class(), claim_template("one", 1, None)],
        "changes": [{"at": "30m", "apply": training(12, "one")}],
        "faults": [{"at": "25m", "for": "10s", "kill": {}}],
    });
    let run = simulate(&scenario(file), "");
    run.assert_served_within(minutes(3));
    assert_eq!((run.removals("gpu").len(), run.grows("gpu")), (1, vec![3]));
}

#[test]
fn an_empty_group_grows_by_its_tag() {
    let tagged = declaring(gpu_group("gpu", 0, 10, "a100", 4), 4);
    let run = run(&[tagged], &[training(12, "one")], json!([]), "");
    run.assert_served_within(minutes(3));
    assert_eq!((run.grows("gpu"), run.launched("general")), (vec![3], 0));
}

#[test]
fn a_group_that_never_had_a_node_is_tried_with_one() {
    let listed = json!({"allocatable": {"nvidia.com/gpu": 4}, "boot": {"allocatable": {"nvidia.com/gpu": 0}}});
    for gpus in
        [gpu_group("gpu", 0, 10, "a100", 4), with(gpu_group("gpu", 0, 10, "a100", 4), listed)]
    {
        let run = run(&[gpus], &[training(12, "one")], json!([]), "");
        run.assert_served_within(minutes(6));
        assert_eq!((run.grows("gpu"), run.launched("general")), (vec![1, 3], 0));
    }
}

#[test]
fn a_trial_that_finds_the_wrong_devices_is_made_once_and_explained() {
    let tagged = declaring(gpu_group("gpu", 0, 10, "a100", 4), 4);
    let run = run(&[tagged], &[training(12, "h100")], json!([]), "");
    assert_eq!((run.launched("gpu"), run.size("gpu")), (1, 0));
    let why = run.why_pending();
    assert!(
        why.contains("the request gpus of its claim gpu wants 1 of the class gpu.example.com"),
        "{why}"
    );
}

#[test]
fn groups_that_differ_only_in_their_devices_are_not_balanced() {
    let alike =
        |name, model| with(gpu_group(name, 1, 10, model, 2), json!({"labels": {"pool": "gpu"}}));
    for flags in ["--balance-similar-node-groups", "--expander=price", "--expander=random"] {
        let groups = [alike("old", "a100"), alike("new", "h100")];
        let run = run(&groups, &[training(10, "h100")], json!([]), flags);
        run.assert_served_within(minutes(3));
        assert_eq!((run.launched("old"), run.launched("new")), (0, 4), "{flags}");
    }
}

#[test]
fn the_price_mix_counts_devices() {
    let priced = |name, count, price: f64| {
        with(gpu_group(name, 1, 20, "a100", count), json!({"price": price, "min": 1}))
    };
    let groups = [priced("single", 1, 1.0), priced("octet", 8, 6.0)];
    let run = run(&groups, &[training(9 + 18, "one")], json!([]), "--expander=price");
    run.assert_served_within(minutes(3));
    assert_eq!((run.launched("single"), run.launched("octet")), (2, 2));
}

#[test]
fn a_plain_pod_does_not_buy_a_node_with_devices() {
    let web = deployment("web", 6, pod("7"));
    let snug = with(
        gpu_group("gpu", 1, 10, "a100", 4),
        json!({"allocatable": {"cpu": 7, "memory": "1Gi"}}),
    );
    let run = run(&[snug], &[web], json!([]), "");
    assert_eq!((run.launched("gpu"), run.launched("general")), (0, 4));
}

#[test]
fn a_node_is_as_busy_as_its_devices() {
    let scale =
        |replicas| json!([{"at": "1m", "scale": {"workload": "train", "replicas": replicas}}]);
    let gpus = || [gpu_group("gpu", 3, 10, "a100", 4)];
    let busy = run(&gpus(), &[training(12, "one")], scale(12), "");
    assert_eq!((busy.size("gpu"), busy.report.evictions), (3, 0));
    let idle = run(&gpus(), &[training(12, "one")], scale(3), "");
    idle.assert_served_within(minutes(1));
    assert_eq!((idle.size("gpu"), idle.launched("gpu")), (1, 0));
}

#[test]
fn a_pod_is_not_moved_unless_its_devices_are_free_elsewhere() {
    let groups = [gpu_group("old", 1, 1, "a100", 8), gpu_group("new", 1, 1, "h100", 8)];
    let anchor = deployment("anchor", 5, selecting(claiming(pod("1"), "one"), "old"));
    let run = run(&groups, &[training(1, "h100"), anchor], json!([]), "");
    assert_eq!((run.size("new"), run.report.evictions), (1, 0));
    assert!(run.reason("new-1").contains("train-"), "{}", run.reason("new-1"));
}

#[test]
fn pods_that_share_a_claim_get_one_node() {
    let sharing =
        json!({"spec": {"resourceClaims": [{"name": "gpu", "resourceClaimName": "shared"}]}});
    let objects = [claim("shared", 4, None), deployment("train", 6, with(pod("1"), sharing))];
    let run = run(&[declaring(gpu_group("gpu", 0, 10, "a100", 4), 4)], &objects, json!([]), "");
    run.assert_served_within(minutes(3));
    assert_eq!((run.launched("gpu"), run.report.evictions), (1, 0));
}

#[test]
fn an_extended_resource_that_a_class_serves_is_bought_for() {
    let class = with(gpu_class(), json!({"spec": {"extendedResourceName": "nvidia.com/gpu"}}));
    let container = json!({"name": "main", "resources": {"limits": {"nvidia.com/gpu": 2}}});
    let train = deployment("train", 6, json!({"spec": {"containers": [container]}}));
    let run = run(&[gpu_group("gpu", 1, 10, "a100", 4)], &[class, train], json!([]), "");
    run.assert_served_within(minutes(3));
    assert_eq!((run.grows("gpu"), run.size("gpu")), (vec![3], 3));
}

#[test]
fn the_gpu_limit_counts_devices() {
    let labelled = json!({"labels": {"k8s.amazonaws.com/accelerator": "a100"}});
    let file = json!({
        "duration": "20m",
        "groups": [with(gpu_group("gpu", 1, 10, "a100", 4), labelled)],
        "objects": [gpu_class(), claim_template("one", 1, None), training(30, "one")],
    });
    let run = crate::support::simulate_with(&scenario(file), "--gpu-total=a100:0:13", |it| {
        it.planner.nodes.gpu_label = Some("k8s.amazonaws.com/accelerator".into());
    });
    assert_eq!(run.size("gpu"), 3);
}

#[test]
fn a_buffer_keeps_devices_free() {
    let template = json!({"apiVersion": "v1", "kind": "PodTemplate", "metadata": {"name": "spare"},
                          "template": claiming(pod("100m"), "two")});
    let buffer = json!({"apiVersion": "autoscaling.x-k8s.io/v1beta1", "kind": "CapacityBuffer",
                        "metadata": {"name": "spare"},
                        "spec": {"podTemplateRef": {"name": "spare"}, "replicas": 3}});
    let flags = "--capacity-buffer-controller-enabled --capacity-buffer-pod-injection-enabled";
    let run = run(
        &[gpu_group("gpu", 1, 10, "a100", 4)],
        &[template, buffer, training(4, "one")],
        json!([]),
        flags,
    );
    assert_eq!((run.launched("gpu"), run.size("gpu")), (2, 3));
}

#[test]
fn a_cheaper_node_replaces_another_only_if_it_has_the_devices() {
    for (model, swapped) in [("h100", 1), ("a100", 0)] {
        let dear = with(gpu_group("dear", 1, 3, "h100", 8), json!({"price": 30}));
        let cheap = with(gpu_group("cheap", 1, 3, model, 4), json!({"price": 8, "min": 1}));
        let anchor = deployment("anchor", 4, selecting(claiming(pod("1"), "one"), "cheap"));
        let train = deployment("train", 4, claiming(pod("1"), "h100"));
        let run =
            run(&[dear, cheap], &[anchor, train], json!([]), "--replace-nodes --expander=price");
        run.assert_served_within(minutes(1));
        assert_eq!((run.launched("cheap"), run.size("dear")), (swapped, 1 - swapped), "{model}");
    }
}

#[test]
fn a_roll_waits_for_the_new_nodes_devices() {
    let changes = json!([{"at": "5m", "newImage": {"group": "gpu"}}]);
    let run = run(
        &[gpu_group("gpu", 2, 5, "a100", 4)],
        &[training(8, "one")],
        changes,
        "--replace-outdated-nodes",
    );
    run.assert_served_within(windlass_scenarios::build::seconds(15));
    assert_eq!((run.launched("gpu"), run.size("gpu")), (2, 2));
}

#[test]
fn pods_that_share_a_claim_are_not_drained_one_at_a_time() {
    let sharing =
        json!({"spec": {"resourceClaims": [{"name": "gpu", "resourceClaimName": "shared"}]}});
    for (most, evictions) in [(1, 0), (2, 2)] {
        let budget = json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "train"},
                            "spec": {"maxUnavailable": most, "selector": {"matchLabels": {"app": "train"}}}});
        let objects = [
            claim("shared", 1, None),
            budget,
            deployment("train", 2, with(pod("1"), sharing.clone())),
        ];
        let spare = json!([{"at": "1m", "define": with(gpu_group("new", 1, 1, "a100", 4), json!({"min": 1}))}]);
        let run = run(&[gpu_group("old", 1, 1, "a100", 4)], &objects, spare, "");
        run.assert_served_within(minutes(1));
        assert_eq!(run.report.evictions, evictions);
    }
}

#[test]
fn a_node_on_trial_waits_for_a_slow_driver() {
    let slow = with(gpu_group("gpu", 0, 10, "a100", 4), json!({"boot": {"deviceDelay": "12m"}}));
    let run = run(
        &[slow],
        &[training(4, "one")],
        json!([]),
        "--scale-down-unneeded-time=2m --scale-down-delay-after-add=2m",
    );
    assert_eq!((run.launched("gpu"), run.report.pods.still_waiting), (1, 0));
}

#[test]
fn a_group_is_tried_again_once_a_driver_has_been_installed() {
    let file = json!({
        "duration": "1h",
        "groups": [with(group("general", 1, 5), json!({"min": 1})), group("gpu", 1, 10)],
        "changes": [
            {"at": "29m", "define": gpu_group("gpu", 0, 10, "a100", 4)},
            {"at": "30m", "apply": [gpu_class(), claim_template("one", 1, None), training(8, "one")]},
        ],
    });
    let run = simulate(&scenario(file), "");
    assert_eq!((run.grows("gpu"), run.report.pods.still_waiting), (vec![1, 2], 0));
}

#[test]
fn a_tag_for_one_class_does_not_rule_out_another() {
    let channels = json!({"driver": "compute-domain.nvidia.com", "devices": [{"name": "channel"}]});
    let mut tagged = declaring(gpu_group("gpu", 0, 10, "a100", 2), 2);
    tagged["boot"]["resourceSlices"].as_array_mut().unwrap().push(channels);
    let renamed = |it: Value| {
        serde_json::from_str(&it.to_string().replace(DRIVER, "compute-domain.nvidia.com")).unwrap()
    };
    let claims = json!([{"name": "gpu", "resourceClaimTemplateName": "two"}, {"name": "channel", "resourceClaimTemplateName": "channel"}]);
    let train = deployment("train", 3, with(pod("1"), json!({"spec": {"resourceClaims": claims}})));
    let run = run(
        &[tagged],
        &[renamed(gpu_class()), renamed(claim_template("channel", 1, None)), train],
        json!([]),
        "",
    );
    assert_eq!((run.grows("gpu"), run.report.pods.still_waiting), (vec![1, 3], 0));
}
