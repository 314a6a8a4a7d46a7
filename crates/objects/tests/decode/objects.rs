//! The kinds other than Pod.

use serde_json::{Value, json};
use windlass_model::{
    AccessModes, AttachLimit, Attachment, CsiDriver, CsiNode, CsiVolume, Kind, Object, Pause, Pvc,
    Selector, StorageCapacity, Taint, TaintEffect,
    fixtures::{labels, resources},
    names,
};
use windlass_objects::kind_named;

use crate::{decode, problem_path, understood};

macro_rules! unwrap {
    ($variant:ident, $object:expr) => {
        match Option::<Object>::from($object) {
            Some(Object::$variant(inner)) => inner,
            other => panic!("{other:?} is of another kind"),
        }
    };
}

#[test]
fn a_kind_is_known_by_its_group_too() {
    assert_eq!(kind_named("batch/v1", "Job"), Some(Kind::Job));
    assert_eq!(kind_named("batch.volcano.sh/v1alpha1", "Job"), None);
}

#[test]
fn a_node_without_allocatable_offers_the_capacity_that_the_scheduler_counts() {
    let capacity = json!({"cpu": 4, "example.com/fpga": 1, "storage": "1Gi"});
    let node = unwrap!(Node, understood(Kind::Node, json!({"status": {"capacity": capacity}})));
    assert_eq!(*node.allocatable, resources("cpu=4,example.com/fpga=1"));
    assert!(!node.conditions.ready);
}

#[test]
fn a_nodes_faults_and_maintenance_are_read_from_its_conditions() {
    let read = |kind: &str, status: &str, message: &str| {
        let condition = json!({"type": kind, "status": status, "message": message});
        let manifest = json!({"status": {"conditions": [condition]}});
        let it = unwrap!(Node, understood(Kind::Node, manifest)).conditions;
        it.fault.map(|(fault, _)| fault.condition).or(it.maintenance)
    };
    for (kind, bad, good) in [
        ("AcceleratedHardwareReady", "False", "True"),
        ("KernelDeadlock", "True", "False"),
        ("VMEventScheduled", "True", "False"),
    ] {
        assert_eq!([bad, good, "Unknown"].map(|it| read(kind, it, "")), [Some(kind), None, None]);
    }
    assert_eq!(read("VMEventScheduled", "True", "Freeze Scheduled: a host update"), None);
}

#[test]
fn a_node_that_is_not_fully_understood_is_never_removed() {
    let decoded = decode(Kind::Node, json!({"spec": {"taints": [{"key": "a", "effect": "New"}]}}));
    assert_eq!(problem_path(&decoded), "spec.taints[0].effect");
    let marks = &unwrap!(Node, decoded.object).marks;
    assert_eq!(marks.annotations.get_str(names::SCALE_DOWN_DISABLED), Some(&"true".into()));
    assert_eq!(marks.taints, [Taint::new("a", "", TaintEffect::NoSchedule)]);
}

#[test]
fn a_controller_wants_one_replica_unless_it_says_otherwise() {
    let replicas =
        |kind, spec: Value| unwrap!(Controller, understood(kind, json!({"spec": spec}))).replicas;
    assert_eq!(replicas(Kind::ReplicaSet, json!({})), 1);
    assert_eq!(replicas(Kind::StatefulSet, json!({"replicas": 0})), 0);
    assert_eq!(replicas(Kind::Job, json!({"parallelism": 5, "completions": 9})), 5);
}

#[test]
fn a_daemon_tolerates_a_cordon_and_on_the_host_network_a_missing_network() {
    let tolerates = |host_network: bool, key: &str| {
        let manifest = json!({"spec": {"template": {"spec": {"hostNetwork": host_network}}}});
        let pod = unwrap!(DaemonSet, understood(Kind::DaemonSet, manifest)).pod;
        assert!(pod.is_daemon());
        !Taint::new(key, "", TaintEffect::NoSchedule).repels(&pod.shape.tolerations)
    };
    assert!(tolerates(false, names::UNSCHEDULABLE_TAINT));
    assert!(tolerates(true, "node.kubernetes.io/network-unavailable"));
    assert!(!tolerates(false, "node.kubernetes.io/network-unavailable"));
}

#[test]
fn a_budget_allows_nothing_while_its_status_lags() {
    let allowed = |observed: u32| {
        let status = json!({"observedGeneration": observed, "disruptionsAllowed": 3});
        let manifest = json!({"metadata": {"generation": 2}, "status": status});
        unwrap!(Pdb, understood(Kind::Pdb, manifest)).disruptions_allowed
    };
    assert_eq!((allowed(1), allowed(2)), (0, 3));
}

#[test]
fn a_budget_that_is_not_understood_protects_its_whole_namespace() {
    let unknown = json!({"key": "a", "operator": "Gt", "values": ["1"]});
    for selector in [json!({"matchLabels": {"a": "b"}, "matchExpressions": [unknown]}), json!(7)] {
        let manifest = json!({"spec": {"selector": selector}, "status": {"disruptionsAllowed": 3}});
        let pdb = unwrap!(Pdb, decode(Kind::Pdb, manifest).object);
        assert_eq!((pdb.selector, pdb.disruptions_allowed), (Some(Selector::default()), 0));
    }
}

#[test]
fn a_namespace_carries_its_name_as_a_label_and_the_pause() {
    let manifest = json!({"metadata": {"annotations": {names::PAUSE: "all"}}});
    let namespace = unwrap!(Namespace, understood(Kind::Namespace, manifest));
    assert_eq!(namespace.labels, labels("kubernetes.io/metadata.name=it"));
    assert_eq!(namespace.pause, Pause::All);
    for value in ["scale-down", "true", "false", "none", ""] {
        assert_eq!(Pause::from_annotation(Some(value)), Pause::ScaleDown, "{value:?}");
    }
}

#[test]
fn only_the_priority_expanders_config_map_is_kept() {
    let named = |name: &str| {
        let manifest = json!({"metadata": {"name": name}, "data": {"priorities": "1: [a]"}});
        decode(Kind::PriorityConfig, manifest).object
    };
    assert_eq!(named("other"), None);
    let config = unwrap!(PriorityConfig, named("cluster-autoscaler-priority-expander"));
    assert_eq!(&*config.priorities, "1: [a]");
}

#[test]
fn a_claim_takes_its_class_from_the_beta_annotation_first() {
    let manifest = json!({
        "metadata": {
            "uid": "1",
            "ownerReferences": [{"uid": "2", "controller": true}],
            "annotations": {
                "volume.beta.kubernetes.io/storage-class": "old",
                "pv.kubernetes.io/bind-completed": "yes",
                "volume.kubernetes.io/selected-node": "one",
            },
        },
        "spec": {
            "storageClassName": "new",
            "volumeName": "disk",
            "volumeMode": "Block",
            "accessModes": ["ReadWriteOncePod"],
            "resources": {"requests": {"storage": "1Ki"}},
        },
        "status": {"phase": "Lost"},
    });
    let expected = Pvc {
        namespace: "default".into(),
        name: "it".into(),
        uid: "1".into(),
        owner_uid: Some("2".into()),
        class: Some("old".into()),
        volume: Some("disk".into()),
        bind_completed: true,
        selected_node: Some("one".into()),
        bytes: 1024,
        access: AccessModes { read_write_once_pod: true, ..AccessModes::default() },
        block_mode: true,
        lost: true,
        ..Pvc::default()
    };
    assert_eq!(*unwrap!(Pvc, understood(Kind::Pvc, manifest)), expected);
}

#[test]
fn an_in_tree_volume_counts_under_its_csi_driver() {
    let csi =
        |spec: Value| unwrap!(Volume, understood(Kind::Volume, json!({"spec": spec}))).csi.clone();
    let native = CsiVolume {
        driver: "ebs.csi.aws.com".into(),
        handle: "vol-1".into(),
        in_tree_plugin: None,
    };
    assert_eq!(
        csi(json!({"awsElasticBlockStore": {"volumeID": "aws://us-east-1a/vol-1"}})),
        Some(CsiVolume { in_tree_plugin: Some("kubernetes.io/aws-ebs".into()), ..native.clone() })
    );
    let source = json!({"driver": "ebs.csi.aws.com", "volumeHandle": "vol-1"});
    assert_eq!(csi(json!({"csi": source})), Some(native));
    assert_eq!(csi(json!({"nfs": {"server": "files"}})), None);
}

#[test]
fn a_volume_whose_affinity_is_not_understood_is_not_assumed_reachable() {
    let term = json!({"matchExpressions": [{"key": "zone", "operator": "In"}]});
    let spec = json!({"nodeAffinity": {"required": {"nodeSelectorTerms": [term]}}});
    let decoded = decode(Kind::Volume, json!({"spec": spec}));
    assert!(problem_path(&decoded).ends_with("matchExpressions[0].values"));
    assert_eq!(decoded.object, None);
}

#[test]
fn an_empty_topology_term_admits_no_node() {
    let zone = json!({"matchLabelExpressions": [{"key": "zone", "values": ["a"]}]});
    let manifest =
        json!({"volumeBindingMode": "WaitForFirstConsumer", "allowedTopologies": [zone, {}]});
    let class = unwrap!(StorageClass, understood(Kind::StorageClass, manifest));
    let admits = class.allowed_topologies.iter().map(|term| term.matches(&labels("zone=a")));
    assert_eq!(admits.collect::<Vec<_>>(), [true, false]);
    assert!(class.wait_for_first_consumer);
}

#[test]
fn csi_objects_keep_their_limits() {
    let drivers = json!([{"name": "ebs", "allocatable": {"count": 25}}, {"name": "efs"}]);
    let migrated = json!({"storage.alpha.kubernetes.io/migrated-plugins": "a,b"});
    let manifest = json!({"metadata": {"annotations": migrated}, "spec": {"drivers": drivers}});
    let limits = vec![AttachLimit { driver: "ebs".into(), count: 25 }];
    assert_eq!(
        unwrap!(CsiNode, understood(Kind::CsiNode, manifest)),
        CsiNode { name: "it".into(), limits, migrated_plugins: vec!["a".into(), "b".into()] }
    );

    let manifest = json!({"spec": {"storageCapacity": true}});
    let driver = CsiDriver { name: "it".into(), reports_capacity: true };
    assert_eq!(understood(Kind::CsiDriver, manifest), Object::CsiDriver(driver));

    let manifest = json!({"storageClassName": "a", "capacity": "9Ki", "maximumVolumeSize": "1Ki"});
    let StorageCapacity { class, topology, largest_volume, .. } =
        unwrap!(StorageCapacity, understood(Kind::StorageCapacity, manifest));
    assert_eq!((class.as_str(), topology, largest_volume), ("a", None, Some(1024)));

    let spec =
        json!({"attacher": "ebs", "nodeName": "one", "source": {"persistentVolumeName": "v"}});
    let Attachment { node, driver, volume, .. } =
        unwrap!(Attachment, understood(Kind::Attachment, json!({"spec": spec})));
    assert_eq!((node.as_str(), driver.as_str(), volume), ("one", "ebs", Some("v".into())));
}
