//! The settings of a KubeSchedulerConfiguration that change what fits.

use serde_json::{Value, json};
use windlass_scenarios::{build::minutes, manifests::*};

use crate::support::{Run, simulate};

fn run(profile: Value, groups: &[Value], workload: Value) -> Run {
    let configuration = json!({"apiVersion": "kubescheduler.config.k8s.io/v1",
                               "kind": "KubeSchedulerConfiguration", "profiles": [profile]});
    let file = json!({"duration": "20m", "groups": groups, "objects": [configuration, workload]});
    let run = simulate(&scenario(file), "");
    run.assert_served_within(minutes(2));
    run
}

fn configured(plugin: &str, args: Value) -> Value {
    json!({"pluginConfig": [{"name": plugin, "args": args}]})
}

#[test]
fn an_ignored_resource_keeps_no_pod_from_a_node() {
    let container =
        json!({"name": "main", "resources": {"limits": {"cpu": 7, "example.com/licence": 1}}});
    for args in [
        json!({"ignoredResources": ["example.com/licence"]}),
        json!({"ignoredResourceGroups": ["example.com"]}),
    ] {
        let web = deployment("web", 2, json!({"spec": {"containers": [container]}}));
        assert_eq!(
            run(configured("NodeResourcesFit", args), &[group("a", 0, 5)], web).size("a"),
            2
        );
    }
}

#[test]
fn an_added_affinity_applies_to_every_pod() {
    let term = json!({"matchExpressions": [{"key": "pool", "operator": "In", "values": ["b"]}]});
    let args = json!({"addedAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}});
    let roomy = with(group("b", 0, 5), json!({"allocatable": {"cpu": 12}}));
    let run = run(
        configured("NodeAffinity", args),
        &[group("a", 0, 5), roomy],
        deployment("web", 2, pod("7")),
    );
    assert_eq!((run.launched("a"), run.launched("b")), (0, 2));
}

#[test]
fn a_disabled_filter_is_not_applied() {
    let profile = json!({"plugins": {"multiPoint": {"disabled": [{"name": "TaintToleration"}]}}});
    let tainted = with(group("a", 0, 5), json!({"taints": ["dedicated=db:NoSchedule"]}));
    assert_eq!(run(profile, &[tainted], deployment("web", 2, pod("7"))).size("a"), 2);
}

#[test]
fn a_hard_default_spread_applies_to_replicas() {
    let spread = json!({"maxSkew": 1, "topologyKey": "topology.kubernetes.io/zone", "whenUnsatisfiable": "DoNotSchedule"});
    let profile = configured(
        "PodTopologySpread",
        json!({"defaultingType": "List", "defaultConstraints": [spread]}),
    );
    let zonal = |name| with(group(name, 1, 9), json!({"zones": [name]}));
    let run = run(profile, &[zonal("a"), zonal("b")], deployment("web", 8, pod("7")));
    assert_eq!((run.size("a"), run.size("b")), (4, 4));
}

#[test]
fn each_pod_gets_the_profile_of_its_scheduler() {
    let profile = |scheduler, pool| {
        let term =
            json!({"matchExpressions": [{"key": "pool", "operator": "In", "values": [pool]}]});
        let args = json!({"addedAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}});
        with(configured("NodeAffinity", args), json!({"schedulerName": scheduler}))
    };
    let configuration = json!({"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration",
                               "profiles": [profile("second", "b"), profile("default-scheduler", "a")]});
    let other =
        deployment("other", 2, with(pod("7"), json!({"spec": {"schedulerName": "second"}})));
    let objects = [configuration, other, deployment("web", 1, pod("7"))];
    let run = simulate(
        &scenario(
            json!({"duration": "10m", "groups": [group("a", 0, 5), group("b", 0, 5)], "objects": objects}),
        ),
        "",
    );
    assert_eq!((run.size("a"), run.size("b")), (1, 2));
}
