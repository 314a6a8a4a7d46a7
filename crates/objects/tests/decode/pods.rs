//! Everything about a pod but its requests.

use std::time::Duration;

use serde_json::{Value, json};
use windlass_model::{
    EvictionPolicy, Kind, OwnerKind, SafeToEvict, Scheduling, Surge, Unevaluated,
    fixtures::resources,
};
use windlass_objects::{decode_json, pod_from_template};

use crate::{as_pod, decode, pod, problem_path};

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

fn owned(api_version: &str, kind: &str) -> Value {
    let owner = json!({"apiVersion": api_version, "kind": kind, "name": "x", "controller": true});
    json!({"ownerReferences": [{"apiVersion": "v1", "kind": "ConfigMap", "name": "y"}, owner]})
}

#[test]
fn a_bare_manifest_with_nulls_gets_the_defaults() {
    let pod = pod(json!({"metadata": {"labels": null}, "spec": {"volumes": null}, "status": null}));
    assert_eq!((pod.key.to_string().as_str(), &*pod.uid), ("default/it", "default/it"));
    assert_eq!(pod.shape.scheduler, "default-scheduler");
    assert_eq!(pod.eviction.grace, Duration::from_secs(30));
    assert_eq!(pod.scheduling, Scheduling::Unseen);
}

#[test]
fn a_finished_pod_counts_as_deleted() {
    for phase in ["Succeeded", "Failed"] {
        assert_eq!(decode(Kind::Pod, json!({"status": {"phase": phase}})).object, None);
    }
}

#[test]
fn only_the_schedulers_refusal_makes_a_pod_unschedulable() {
    let scheduling = |reason: &str, spec: Value| {
        let condition = json!({"type": "PodScheduled", "status": "False", "reason": reason});
        let metadata = json!({"creationTimestamp": "2026-01-01T00:00:00Z"});
        pod(json!({"metadata": metadata, "spec": spec, "status": {"conditions": [condition]}}))
            .scheduling
    };
    let since = "2026-01-01T00:00:00Z".parse().unwrap();
    assert_eq!(scheduling("Unschedulable", json!({})), Scheduling::Unschedulable { since });
    assert_eq!(scheduling("Unschedulable", json!({"nodeName": "one"})), Scheduling::Other);
    assert_eq!(scheduling("SchedulerError", json!({})), Scheduling::Other);
    assert_eq!(scheduling("", json!({})), Scheduling::Unseen);
    assert_eq!(scheduling("", json!({"schedulingGates": [{"name": "a"}]})), Scheduling::Gated);
}

#[test]
fn an_owner_with_a_built_in_name_from_another_group_is_custom() {
    for (api_version, kind, expected) in [
        ("apps/v1", "StatefulSet", OwnerKind::StatefulSet),
        ("batch/v1", "Job", OwnerKind::Job),
        ("v1", "ReplicationController", OwnerKind::ReplicationController),
        ("apps.kruise.io/v1beta1", "StatefulSet", OwnerKind::Custom("StatefulSet".into())),
        ("batch.volcano.sh/v1alpha1", "Job", OwnerKind::Custom("Job".into())),
    ] {
        let pod = pod(json!({"metadata": owned(api_version, kind)}));
        assert_eq!(pod.owner.as_ref().unwrap().kind, expected);
    }
}

#[test]
fn daemon_pods_share_a_shape_while_other_pods_keep_their_pin() {
    let shape = |kind, node: &str| {
        let field = json!({"key": "metadata.name", "operator": "In", "values": [node]});
        let affinity = json!({REQUIRED: {"nodeSelectorTerms": [{"matchFields": [field]}]}});
        let spec = json!({"affinity": {"nodeAffinity": affinity}});
        pod(json!({"metadata": owned("apps/v1", kind), "spec": spec})).shape.clone()
    };
    assert_eq!(shape("DaemonSet", "one"), shape("DaemonSet", "two"));
    assert_ne!(shape("ReplicaSet", "one"), shape("ReplicaSet", "two"));
}

#[test]
fn annotations_set_the_eviction_policy() {
    let annotations = json!({
        "cluster-autoscaler.kubernetes.io/safe-to-evict": "on-completion",
        "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes": "a,b, c",
        "cluster-autoscaler.kubernetes.io/enable-ds-eviction": "yes",
        "cluster-autoscaler.kubernetes.io/daemonset-pod": "true",
        "cluster-autoscaler.kubernetes.io/pod-scale-up-delay": "1m30s",
        "kubernetes.io/config.mirror": "",
        "windlass/spot": "true",
        "windlass/eviction-cost": "$2.50",
    });
    let volumes = ["a", "b", "c"].map(|name| json!({"name": name, "emptyDir": {}}));
    let spec = json!({"volumes": volumes, "terminationGracePeriodSeconds": 0});
    let expected = EvictionPolicy {
        accepts_spot: true,
        cost: Some(windlass_model::EvictionCost::new(2.5)),
        runs_to_completion: false,
        safe_to_evict: SafeToEvict::OnCompletion,
        do_not_disrupt: None,
        node_feature: None,
        local_volume: Some("c".into()),
        mirror: true,
        marked_daemon: true,
        evict_daemon: Some(false),
        grace: Duration::ZERO,
        scale_up_delay: Some(Duration::from_secs(90)),
        surge: Surge::No,
        unready_toleration: None,
    };
    let pod = pod(json!({"metadata": {"annotations": annotations}, "spec": spec}));
    assert_eq!(*pod.eviction, expected);
}

#[test]
fn a_mistyped_eviction_cost_is_reported_and_beats_every_saving() {
    for text in ["a lot", "-1", "NaN", "0,5"] {
        let annotations = json!({"windlass/eviction-cost": text});
        let decoded = decode(Kind::Pod, json!({"metadata": {"annotations": annotations}}));
        assert!(problem_path(&decoded).ends_with("windlass/eviction-cost"), "{text}");
        assert!(as_pod(decoded.object).eviction.cost.unwrap().amount() > 1e6, "{text}");
    }
}

#[test]
fn a_mistyped_delay_is_reported_and_the_pod_is_still_served() {
    let annotations = json!({"cluster-autoscaler.kubernetes.io/pod-scale-up-delay": "soon"});
    let decoded = decode(Kind::Pod, json!({"metadata": {"annotations": annotations}}));
    assert!(problem_path(&decoded).ends_with("/pod-scale-up-delay"));
    assert_eq!(as_pod(decoded.object).shape.unevaluated, None);
}

#[test]
fn an_ordinary_init_container_holds_no_host_port() {
    let ports = |port| json!({"ports": [{"hostPort": port, "hostIP": "0.0.0.0"}]});
    let pod = pod(json!({"spec": {"initContainers": [ports(1)], "containers": [ports(2)]}}));
    let held: Vec<_> = pod.shape.host_ports.iter().map(|it| (it.port, &it.address)).collect();
    assert_eq!(held, [(2, &None)]);
}

#[test]
fn a_label_added_after_creation_does_not_narrow_affinity() {
    let requirements = |resource_version: &str| {
        let term = json!({"labelSelector": {}, "topologyKey": "zone", "matchLabelKeys": ["late"]});
        let pod = pod(json!({
            "metadata": {"labels": {"late": "1"}, "resourceVersion": resource_version},
            "spec": {"affinity": {"podAntiAffinity": {REQUIRED: [term]}}},
        }));
        pod.shape.anti_affinity[0].selector.as_ref().unwrap().0.len()
    };
    assert_eq!((requirements(""), requirements("7")), (1, 0));
}

#[test]
fn a_pod_with_a_field_not_understood_still_counts_on_its_node() {
    let term = json!({"matchExpressions": [{"key": "a", "operator": "Near"}]});
    let spread = json!({"topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule"});
    for (mut spec, path) in [
        (json!({"tolerations": [{"operator": "Like"}]}), "spec.tolerations[0].operator"),
        (json!({"overhead": {"memory": "1GB"}}), "spec.overhead.memory"),
        (json!({"overhead": {"memory": "-1"}}), "spec.overhead.memory"),
        (json!({"overhead": {"memroy": "1Gi"}}), "spec.overhead.memroy"),
        (json!({"overhead": {"memory": true}}), "spec.overhead.memory"),
        (json!({"priority": "high", "tolerations": 5}), "spec.priority"),
        (json!({"volumes": [{"emptyDir": 1}]}), "spec.volumes[0]"),
        (
            json!({"topologySpreadConstraints": [spread]}),
            "spec.topologySpreadConstraints[0].maxSkew",
        ),
        (
            json!({"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [term]}}}}),
            &format!(
                "spec.affinity.nodeAffinity.{REQUIRED}.nodeSelectorTerms[0].matchExpressions[0].operator"
            ),
        ),
    ] {
        spec["nodeName"] = json!("one");
        spec["containers"] = json!([{"resources": {"requests": {"cpu": 1}}}]);
        let decoded = decode(Kind::Pod, json!({"spec": spec}));
        assert_eq!(problem_path(&decoded), path);
        let pod = as_pod(decoded.object);
        assert_eq!(pod.shape.unevaluated, Some(Unevaluated::Field(path.into())));
        assert_eq!(pod.node, Some("one".into()));
        assert_eq!(pod.shape.requests, resources("pods=1,cpu=1"));
    }
}

#[test]
fn a_mistake_in_a_template_names_the_field_and_the_fix() {
    let template = json!({"spec": {"nodeSelector": {"spot": true}}});
    assert_eq!(
        pod_from_template("shop", &template).unwrap_err().to_string(),
        "spec.nodeSelector.spot: invalid type: boolean `true`: \
         write text, in quotes if it looks like a number or a boolean"
    );
    assert_eq!(pod_from_template("shop", &json!({})).unwrap().shape.namespace, "shop");
}

#[test]
fn an_object_without_a_name_is_refused() {
    for manifest in [r#"{"spec": {}}"#, r#"{"metadata": {"name": 5}}"#] {
        assert_eq!(
            decode_json(Kind::Pod, manifest.as_bytes()).unwrap_err().path(),
            "metadata.name"
        );
    }
}

#[test]
fn a_pod_asks_for_a_surge_by_annotation_or_label_and_keeps_its_owner_once_released() {
    for place in ["annotations", "labels"] {
        let pod = pod(json!({"metadata": {place: {"windlass/surge": "true"}}}));
        assert_eq!(pod.eviction.surge, Surge::Wanted);
    }
    let released = pod(json!({"metadata": {"annotations": {"windlass/released-from": "web-5d"}}}));
    let owner = released.owner.as_ref().unwrap();
    assert_eq!((released.eviction.surge, owner.name.as_str()), (Surge::Released, "web-5d"));
}

#[test]
fn a_pod_stays_on_a_dead_node_for_as_long_as_it_tolerates_that() {
    let unreachable = json!({"key": "node.kubernetes.io/unreachable", "operator": "Exists", "tolerationSeconds": 20});
    for (toleration, time) in [
        (json!({"key": "other", "operator": "Exists"}), Duration::from_secs(300)),
        (json!({"operator": "Exists", "effect": "NoSchedule"}), Duration::from_secs(300)),
        (json!({"operator": "Exists"}), Duration::MAX),
        (unreachable, Duration::from_secs(20)),
    ] {
        let pod = pod(json!({"spec": {"tolerations": [toleration]}}));
        assert_eq!(pod.eviction.time_on_dead_node(), time);
    }
}
