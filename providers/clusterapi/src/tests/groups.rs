//! Which objects are groups, and how they are read.

use windlass_cloud::{Access, Depth};

use super::*;

fn searching(specs: &[&str]) -> Config {
    Config { discovery: specs.iter().map(|it| (*it).into()).collect(), ..Config::default() }
}

async fn ids(cloud: &ClusterApiCloud) -> Vec<String> {
    cloud.list_groups().await.unwrap().groups.iter().map(|it| it.id.to_string()).collect()
}

#[tokio::test]
async fn discovery_joins_keys_with_and_and_flags_with_or() {
    let placed = |name, namespace: &str, cluster: &str| {
        let mut it = deployment(name, 0);
        (it["metadata"]["namespace"], it["spec"]["clusterName"]) =
            (namespace.into(), cluster.into());
        it["metadata"]["labels"] = json!({"tier": name});
        it
    };
    let management = Management::with([
        placed("a", "x", "one"),
        placed("b", "x", "two"),
        placed("c", "y", "one"),
    ])
    .await;
    for (specs, expected) in [
        (&[][..], "abc"),
        (&["clusterapi:"], "abc"),
        (&["clusterapi:clusterName=one"], "ac"),
        (&["clusterapi:namespace=x, clusterName=one"], "a"),
        (&["clusterapi:namespace=x,tier=b", "clusterapi:namespace=y"], "bc"),
    ] {
        let found = ids(&management.cloud_with(searching(specs)).await).await;
        assert_eq!(
            String::from_iter(found.iter().filter_map(|it| it.rsplit('/').next())),
            expected,
            "{specs:?}"
        );
    }
}

#[tokio::test]
async fn a_named_namespace_needs_no_access_to_any_other() {
    let management = Management::with([deployment("web", 1)]).await;
    let cloud = management.cloud_with(searching(&["clusterapi:namespace=team"])).await;
    assert_eq!(ids(&cloud).await, ["MachineDeployment/team/web"]);
    assert!(
        management
            .store()
            .paths
            .iter()
            .all(|it| !it.contains("machine") || it.contains("/namespaces/team/"))
    );
}

#[tokio::test]
async fn mistakes_in_the_set_up_name_their_fix() {
    let management = Management::with([]).await;
    for (config, words) in [
        (searching(&["asg:tag=a"]), "is for another provider"),
        (searching(&["clusterapi:shop"]), "is not KEY=VALUE"),
        (Config { group: Some("nowhere".into()), ..Config::default() }, "as --cloud-config"),
        (
            Config { cloud_config: Some("/missing".into()), ..Config::default() },
            "Correct the file or --cloud-config",
        ),
    ] {
        let config = Config { server: Some(management.url.clone()), ..config };
        let error = ClusterApiCloud::connect(config).await.err().unwrap().to_string();
        assert!(error.contains(words), "{error}");
    }
}

#[test]
fn an_unknown_default_architecture_is_ignored_as_cluster_autoscaler_does() {
    let of = |it: &str| Config { architecture: Some(it.into()), ..Config::default() };
    assert_eq!(["arm64", "arm"].map(|it| of(it).default_architecture()), ["arm64", "amd64"]);
}

#[tokio::test]
async fn a_bad_limit_spoils_only_its_own_group() {
    let objects = [
        annotated(deployment("fine", 1), MIN, " 1 "),
        annotated(deployment("upside-down", 1), MIN, "21"),
        annotated(deployment("wordy", 1), MAX, "many"),
    ];
    let listing = Management::with(objects).await.cloud().await.list_groups().await.unwrap();
    assert_eq!(Vec::from_iter(listing.groups.iter().map(|it| (it.min, it.max))), [(1, 20)]);
    let [upside_down, wordy] = &listing.unreadable[..] else { panic!("{listing:?}") };
    assert!(upside_down.1.message.contains("above its maximum") && wordy.1.message.contains(MAX));
}

#[tokio::test]
async fn openshift_has_another_api_group_and_only_machine_sets() {
    let set = annotated(
        scalable("MachineSet", "web", 2),
        "machine.openshift.io/cluster-api-autoscaler-node-group-max-size",
        "3",
    );
    let management = Management::with([set]).await;
    management.store().unserved = vec!["MachineDeployment", "MachinePool"];
    let (group, version) = (Some("machine.openshift.io".into()), Some("v1beta1".into()));
    let cloud = management.cloud_with(Config { group, version, ..Config::default() }).await;
    let group = first(&cloud).await;
    assert_eq!((group.id.as_str(), group.max), ("MachineSet/team/web", 3));
    cloud.remove_instance(&group, &group.instances[1], Replacement::None).await.unwrap();
    let store = management.store();
    assert!(store.get("machines", "m002")["metadata"]["annotations"]["machine.openshift.io/delete-machine"].is_string());
    assert!(store.paths.contains(&"/apis/machine.openshift.io/v1beta1/machines".into()));
    assert!(store.paths.iter().all(|it| !it.contains("machinepools") && !it.ends_with("/scale")));
}

#[tokio::test]
async fn a_failed_machine_is_announced_in_whichever_way_its_version_says_it() {
    let not_ready = |reason| json!([{"type": "InfrastructureReady", "status": "False", "reason": reason, "message": "over quota"}]);
    for (status, expected) in [
        (json!({"failureMessage": "bad image"}), Some(CloudErrorKind::Rejected)),
        (
            json!({"deprecated": {"v1beta1": {"failureMessage": "InsufficientInstanceCapacity"}}}),
            Some(CloudErrorKind::OutOfCapacity),
        ),
        (json!({"conditions": not_ready("InstanceProvisionFailed")}), Some(CloudErrorKind::Quota)),
        (json!({"errorMessage": "no", "phase": "Failed"}), Some(CloudErrorKind::Rejected)),
        (json!({"conditions": not_ready("WaitingForBootstrapData")}), None),
    ] {
        let management = Management::with([deployment("web", 1)]).await;
        let cloud = management.cloud().await;
        first(&cloud).await;
        cloud.changed().await;
        management
            .store()
            .edit("machines", "m001", |it| (it["spec"], it["status"]) = (json!({}), status));
        cloud.changed().await;
        let group = listed(&cloud, |it| it.instances[0].provider_id.is_none()).await;
        let kind = if let InstanceState::Failed(error) = &group.instances[0].state {
            Some(error.kind)
        } else {
            None
        };
        assert_eq!(kind, expected);
    }
}

#[tokio::test]
async fn a_machine_that_fails_after_it_joined_is_left_to_its_node_and_its_health_check() {
    let management = Management::with([deployment("web", 1)]).await;
    management
        .store()
        .edit("machines", "m001", |it| it["status"]["failureMessage"] = "gone".into());
    let cloud = management.cloud().await;
    let group = first(&cloud).await;
    assert_eq!(
        (&group.instances[0].state, group.lifecycle.repaired_by),
        (&InstanceState::Running, None)
    );
    management.store().set_condition("m001", "HealthCheckSucceeded", "True");
    assert!(!listed(&cloud, |it| it.lifecycle.repaired_by.is_some()).await.instances[0].protected);
}

#[tokio::test]
async fn a_rollout_lasts_until_the_old_machines_have_gone() {
    let management = Management::with([deployment("web", 1)]).await;
    let cloud = management.cloud().await;
    assert!(!first(&cloud).await.rolling);
    let mut newer = management.store().get("machinesets", "web-1");
    newer["metadata"]["name"] = "web-2".into();
    management.store().put(annotated(newer, "machinedeployment.clusters.x-k8s.io/revision", "2"));
    let group = listed(&cloud, |it| it.rolling).await;
    assert!(group.instances[0].outdated && group.lifecycle.upgraded_by.is_some());
    cloud.grow(&group, 2).await.unwrap();

    management.store().edit("machinesets", "web-1", |it| it["spec"]["replicas"] = 0.into());
    assert!(listed(&cloud, |it| it.desired == 2).await.rolling);
    management.store().delete("machines", "m001");
    listed(&cloud, |it| !it.rolling).await;
}

#[tokio::test]
async fn a_paused_group_is_read_and_never_written() {
    let mut by_cluster = deployment("web", 1);
    by_cluster["status"] =
        json!({"v1beta2": {"conditions": [{"type": "Paused", "status": "True"}]}});
    let managed_elsewhere =
        annotated(scalable("MachinePool", "web", 1), "cluster.x-k8s.io/replicas-managed-by", "");
    for object in [
        annotated(deployment("web", 1), "cluster.x-k8s.io/paused", ""),
        by_cluster,
        managed_elsewhere,
    ] {
        let management = Management::with([object]).await;
        management.store().set_mark("m001", "windlass-1");
        let cloud = management.cloud().await;
        let group = first(&cloud).await;
        assert!(
            group.launches_suspended && group.instances[0].protected && group.warnings.len() == 1
        );
        assert!(cloud.grow(&group, 2).await.is_err());
        cloud.tidy(&group.id).await.unwrap();
        assert!(management.store().writes.is_empty() && cloud.untidy_groups().is_empty());
    }
}

#[tokio::test]
async fn a_grow_does_not_overwrite_a_size_that_was_set_at_the_last_moment() {
    let management = Management::with([deployment("web", 1)]).await;
    let cloud = management.cloud().await;
    let group = first(&cloud).await;
    management.store().meddler = Some(Box::new(|store, _| {
        store.set_replicas(9);
        None
    }));
    assert_eq!(cloud.grow(&group, 2).await.unwrap_err().kind, CloudErrorKind::Throttled);
    assert!(management.store().writes.is_empty());
}

#[tokio::test]
async fn doctor_is_told_of_missing_permissions_and_of_objects_that_were_probably_meant() {
    let forgotten = annotated(annotated(deployment("forgotten", 1), MAX, "0"), MIN, "1");
    let management = Management::with([
        deployment("web", 1),
        forgotten,
        annotated(deployment("fixed", 1), MAX, "0"),
    ])
    .await;
    management.store().forbidden = vec!["scale", "boxes"];
    let cloud = management.cloud().await;
    let groups = cloud.list_groups().await.unwrap().groups;
    for (depth, expected) in [
        (Depth::Full, &[("update machinedeployments/scale", true), ("get boxes", false)][..]),
        (Depth::Reads, &[("get boxes", false)]),
    ] {
        let found = cloud.examine(&groups, depth).await;
        let denied = found.permissions.iter().filter_map(|it| match it.access {
            Access::Denied { needed, .. } => Some((it.action.as_str(), needed)),
            _ => None,
        });
        assert_eq!(Vec::from_iter(denied), expected);
        assert_eq!(
            Vec::from_iter(found.near_misses.iter().map(|it| it.group.as_str())),
            ["MachineDeployment/team/forgotten"]
        );
        assert!(
            found.identities[0].as_ref().unwrap().starts_with("scaler on the management cluster")
        );
    }
}

#[tokio::test]
async fn a_cluster_is_asked_for_its_pause_where_no_condition_tells() {
    let management = Management::with([deployment("web", 1)]).await;
    let cloud = management.cloud().await;
    let ids = [first(&cloud).await.id];
    let cluster =
        json!({"kind": "Cluster", "metadata": {"name": "shop"}, "spec": {"paused": true}});
    management.store().put(cluster);
    let paused = first(&management.cloud().await).await;
    assert!(paused.instances[0].protected && cloud.grow(&paused, 2).await.is_err());

    management.store().edit("clusters", "shop", |it| it["spec"]["paused"] = false.into());
    assert!(
        !management.cloud().await.read_groups(&ids).await.unwrap().groups[0].launches_suspended
    );
}
