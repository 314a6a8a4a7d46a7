//! Scale from zero, and options.

use windlass_model::{AttachLimit, Resource, Taint, TaintEffect, names};

use super::*;

fn declaring(pairs: &[(&str, &str)]) -> Value {
    pairs.iter().fold(deployment("web", 0), |it, (name, value)| {
        annotated(it, &format!("capacity.cluster-autoscaler.kubernetes.io/{name}"), value)
    })
}

async fn read(object: Value) -> Group {
    first(&Management::with([object]).await.cloud().await).await
}

#[tokio::test]
async fn the_infrastructure_template_gives_the_size_and_platform_in_both_versions() {
    let mut older = deployment("web", 0);
    older["spec"]["template"]["spec"]["infrastructureRef"] = json!({"apiVersion": "infrastructure.cluster.x-k8s.io/v1alpha7", "kind": "BoxTemplate", "name": "small"});
    for (object, version) in [(deployment("web", 0), "v1beta2"), (older, "v1alpha7")] {
        let management = Management::with([object]).await;
        management.store().edit("boxes", "small", |it| {
            it["status"]["capacity"]["nvidia.com/gpu"] = 2.into();
            it["status"]["nodeInfo"] =
                json!({"architecture": "arm64", "operatingSystem": "windows"});
        });
        let template = first(&management.cloud().await).await.template.unwrap();
        let size = &template.estimate;
        assert_eq!(
            (size.cpu, size.memory, size.pods, size.gpus().unwrap().1),
            (2000, 8 << 30, 110, 2)
        );
        let platform = [names::ARCH, names::OS]
            .map(|it| template.assumed_labels.get_str(it).unwrap().as_str());
        assert_eq!(platform, ["arm64", "windows"]);
        let path =
            format!("/apis/infrastructure.cluster.x-k8s.io/{version}/namespaces/team/boxes/small");
        assert!(management.store().paths.contains(&path));
    }
}

#[tokio::test]
async fn annotations_win_over_the_objects() {
    let mut object = declaring(&[
        ("cpu", "16"),
        ("ephemeral-disk", "100Gi"),
        ("maxPods", "200"),
        ("gpu-type", "nvidia.com/gpu"),
        ("gpu-count", "4"),
        ("dra-driver", "gpu.nvidia.com"),
        ("csi-driver", "ebs.csi.aws.com=25, efs=0"),
        ("labels", "team=shop, node-role.kubernetes.io/worker=yes,"),
        ("taints", "a=new:NoSchedule,b:NoExecute"),
    ]);
    let template = &mut object["spec"]["template"];
    template["metadata"] = json!({"labels": {"node-role.kubernetes.io/worker": "", "x.node.cluster.x-k8s.io/a": "b", "own": "no"}});
    template["spec"]["taints"] = json!([
        {"key": "a", "value": "old", "effect": "NoSchedule", "propagation": "Always"},
        {"key": "first", "effect": "NoSchedule", "propagation": "OnInitialization"},
    ]);
    let group = read(object).await;
    let it = group.template.unwrap();
    assert_eq!(group.warnings, [""; 0]);
    let size = &it.capacity;
    assert_eq!(
        (size.cpu, size.memory, size.ephemeral_storage, size.pods),
        (16_000, 8 << 30, 100 << 30, 200)
    );
    assert_eq!(
        (size.get(&Resource::named("nvidia.com/gpu")), &it.dra_gpus),
        (4, &Some(("gpu.nvidia.com".into(), 4)))
    );
    assert_eq!(it.attach_limits, [AttachLimit { driver: "ebs.csi.aws.com".into(), count: 25 }]);
    let labels = [
        ("node-role.kubernetes.io/worker", "yes"),
        ("team", "shop"),
        ("x.node.cluster.x-k8s.io/a", "b"),
    ];
    assert_eq!(it.labels, labels.into_iter().collect());
    assert_eq!(
        it.taints,
        [
            Taint::new("first", "", TaintEffect::NoSchedule),
            Taint::new("a", "new", TaintEffect::NoSchedule),
            Taint::new("b", "", TaintEffect::NoExecute)
        ]
    );
}

#[tokio::test]
async fn a_bad_annotation_is_named_and_spoils_no_other() {
    for bad in [
        ("cpu", "lots"),
        ("labels", "team"),
        ("taints", "a=b"),
        ("csi-driver", "x=y"),
        ("gpu-count", "2"),
        ("cores", "2"),
    ] {
        let group = read(declaring(&[bad, ("memory", "1Gi")])).await;
        assert!(matches!(&group.warnings[..], [it] if it.contains(bad.0)), "{:?}", group.warnings);
        assert_eq!(group.template.unwrap().capacity.memory, 1 << 30);
    }
}

#[tokio::test]
async fn without_access_to_the_infrastructure_template_annotations_or_nodes_have_to_tell() {
    for (object, is_known) in [
        (deployment("web", 0), false),
        (deployment("web", 1), true),
        (declaring(&[("cpu", "1"), ("memory", "1Gi")]), true),
    ] {
        let management = Management::with([object]).await;
        management.store().forbidden = vec!["boxes"];
        let config = Config { architecture: Some("arm64".into()), ..Config::default() };
        match first(&management.cloud_with(config).await).await.template {
            Ok(it) => assert!(
                is_known && it.assumed_labels.get_str(names::ARCH).unwrap().as_str() == "arm64"
            ),
            Err(why) => assert!(
                !is_known && why.contains("HTTP 403") && why.contains("annotate it"),
                "{why}"
            ),
        }
    }
}

#[tokio::test]
async fn options_come_from_annotations() {
    let options = [
        ("scaledownunneededtime", "90S"),
        ("scaledownutilizationthreshold", "0.3"),
        ("priceperhour", "0.2"),
    ];
    let object = options.iter().fold(deployment("web", 0), |it, (name, value)| {
        annotated(it, &format!("cluster.x-k8s.io/autoscaling-options-{name}"), value)
    });
    let it = read(object).await.options;
    assert_eq!(
        (it.unneeded_time, it.utilization_threshold, it.price),
        (Some(Duration::from_secs(90)), Some(0.3), Some(0.2))
    );
}

#[tokio::test]
async fn a_bad_entry_spoils_no_other_and_a_zero_says_nothing() {
    let pairs =
        [("taints", "a:NoSchedule,typo"), ("labels", "typo,b=c"), ("maxPods", "0"), ("cpu", "0")];
    let group = read(declaring(&pairs)).await;
    let it = group.template.unwrap();
    assert_eq!((it.taints.len(), it.labels.iter().count(), group.warnings.len()), (1, 1, 2));
    assert_eq!((it.capacity.pods, it.capacity.cpu), (110, 2000));
}
