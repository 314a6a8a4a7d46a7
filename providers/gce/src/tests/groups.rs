//! Finding and reading groups.

use std::sync::{Arc, Mutex};

use windlass_stand_ins::gce::STOCK_OUT;

use super::*;

fn one_per_zone() -> Gce {
    start(ZONES.map(|zone| Mig::new(format!("web-{zone}"), 1).in_zone(zone)))
}

fn regional() -> Config {
    Config { regional: true, ..by_prefix("w") }
}

#[tokio::test]
async fn discovery_searches_the_local_zone_or_its_whole_region() {
    let gce = one_per_zone();
    let cloud = connect(&gce).await;
    assert_eq!(names(&cloud.list_groups().await.unwrap().groups), ["web-us-central1-a"]);
    let elsewhere = gce.state().groups[1].url();
    assert_eq!(cloud.read_groups(&[elsewhere.into()]).await.unwrap().groups, []);

    let cloud = connect_with(&gce, regional()).await;
    assert_eq!(cloud.list_groups().await.unwrap().groups.len(), 3);
}

#[tokio::test]
async fn specs_add_up_and_limits_on_the_command_line_win() {
    let gce = start(["api-1", "db-1", "web-1", "web-2"].map(|name| Mig::new(name, 0)));
    gce.state().groups.push(Mig::new("far", 0).in_zone(ZONES[2]));
    let named = [Mig::new("web-2", 0), Mig::new("far", 0).in_zone(ZONES[2]), Mig::new("gone", 0)];
    let config = Config {
        static_groups: named.map(|it| format!("2:3:{}", it.url()).parse().unwrap()).into(),
        discovery: vec!["mig:namePrefix=web,max=9".into(), "mig:namePrefix=api,min=1,max=5".into()],
        ..Config::default()
    };
    let groups = connect_with(&gce, config).await.list_groups().await.unwrap().groups;
    let limits: Vec<_> = groups.iter().map(|it| (last_segment(&it.id), it.min, it.max)).collect();
    assert_eq!(limits, [("api-1", 1, 5), ("web-1", 0, 9), ("web-2", 2, 3), ("far", 2, 3)]);
}

#[tokio::test]
async fn the_metadata_server_is_asked_only_for_what_is_missing() {
    let gce = one_per_zone();
    let named = format!("0:1:{}", gce.state().groups[0].url());
    connect_with(&gce, Config { static_groups: vec![named.parse().unwrap()], ..<_>::default() })
        .await;
    let config = file("[global]\nproject-id = shop\nlocal-zone = us-central1");
    let cloud_config = Some(config.path().to_owned());
    let cloud =
        connect_with(&gce, Config { cloud_config: cloud_config.clone(), ..regional() }).await;
    assert_eq!(gce.take_calls().len(), 0);
    assert_eq!(cloud.list_groups().await.unwrap().groups.len(), 3);

    let zonal = Config { cloud_config, ..by_prefix("w") };
    let error = GceCloud::connect_in(&environment(&gce), zonal).await.err().unwrap();
    assert!(error.to_string().contains("add --regional"), "{error}");

    gce.inject(Fault::Garble, Calls::All);
    let error = GceCloud::connect_in(&environment(&gce), regional()).await.err().unwrap();
    assert!(error.to_string().contains("set project-id and local-zone"), "{error}");
}

#[tokio::test]
async fn a_zone_or_a_group_that_fails_is_unreadable_and_stops_no_other() {
    let gce = one_per_zone();
    let cloud = connect_with(&gce, regional()).await;
    cloud.list_groups().await.unwrap();
    gce.state().down = vec![ZONES[1]];
    gce.inject(Fault::Garble, Calls::Group("web-us-central1-c"));
    for _ in 0..2 {
        let listing = cloud.list_groups().await.unwrap();
        assert_eq!(names(&listing.groups), ["web-us-central1-a"]);
        let codes: Vec<_> = listing.unreadable.iter().map(|it| it.1.code.as_str()).collect();
        assert_eq!(codes, ["backendError", "BadAnswer"]);
    }
    gce.state().down = ZONES.into();
    assert_eq!(cloud.list_groups().await.unwrap_err().kind, CloudErrorKind::Transient);
}

#[tokio::test]
async fn a_404_that_is_not_gces_does_not_make_a_group_vanish() {
    let gce = start([Mig::new("web", 1)]);
    let wrong = Environment { endpoint: Some(format!("{}/v1", gce.url())), ..environment(&gce) };
    let cloud = GceCloud::connect_in(&wrong, by_prefix("w")).await.unwrap();
    let error = cloud.read_groups(&[Mig::new("web", 0).url().into()]).await.unwrap_err();
    assert!(error.kind == CloudErrorKind::Transient && error.message.contains("api-endpoint"));
}

#[tokio::test]
async fn a_zone_is_searched_only_for_names_that_could_be_managed() {
    let gce = start(["shop-api-1", "shop-web-1", "shop-db", "other"].map(|it| Mig::new(it, 0)));
    let named = format!("0:1:{}", Mig::new("shop-db", 0).url());
    for (prefixes, filter, found) in [
        (["shop-api", "shop-web"], Some("name eq shop-.*"), 3),
        (["shop-api", "shop-web|oth"], None, 3),
        (["shop-api", "oth"], None, 3),
    ] {
        let config = Config {
            static_groups: vec![named.parse().unwrap()],
            discovery: prefixes.map(|it| format!("mig:namePrefix={it},max=1")).into(),
            ..Config::default()
        };
        gce.take_calls();
        let groups = connect_with(&gce, config).await.list_groups().await.unwrap().groups;
        let calls = gce.calls(Calls::Action("list"));
        assert_eq!((calls[0].request.param("filter"), groups.len()), (filter, found));
    }
}

#[tokio::test]
async fn a_preempted_instance_that_cannot_come_back_has_failed() {
    let mut mig = Mig::new("web", 1);
    (mig.instances[0].action, mig.instances[0].status) = ("RECREATING", "TERMINATED");
    mig.instances[0].error = Some(STOCK_OUT);
    let group = only_group(&connect(&start([mig])).await).await;
    let InstanceState::Failed(error) = &group.instances[0].state else { panic!("{group:?}") };
    assert_eq!(error.kind, CloudErrorKind::OutOfCapacity);
}

#[tokio::test]
async fn updates_and_gces_own_autoscaler_are_noticed() {
    let gce = start([Mig::new("web", 2)]);
    let cloud = connect(&gce).await;
    let status = json!({"versionTarget": {"isReached": false}, "autoscaler": "https://a.test"});
    gce.state().group("web").instances[0].template = "global/instanceTemplates/former".into();
    gce.state().group("web").more = json!({"status": status});
    let group = only_group(&cloud).await;
    assert!(group.instances[0].outdated && !group.instances[1].outdated && !group.rolling);
    assert!(group.warnings[0].contains("stop-autoscaling"));

    gce.state().group("web").more["updatePolicy"] = json!({"type": "PROACTIVE"});
    assert!(only_group(&cloud).await.rolling);
}

#[tokio::test]
async fn a_canary_and_an_instance_that_gce_is_working_on_are_not_outdated() {
    let template = |name: &str| format!("global/instanceTemplates/{name}");
    let mut mig = Mig::new("web", 5);
    for (vm, name) in mig.instances.iter_mut().zip(["workers", "canary", "former", "former"]) {
        vm.template = template(name);
    }
    mig.instances[3].action = "RESTARTING";
    mig.instances[4].template = "unheard-of".into();
    let by_number = format!("https://compute.test/projects/123/{}", template("canary"));
    mig.more = json!({"versions": [
        {"instanceTemplate": windlass_stand_ins::gce::link(&template("workers"))},
        {"instanceTemplate": by_number, "targetSize": {"fixed": 1}},
    ]});
    let group = only_group(&connect(&start([mig])).await).await;
    let outdated: Vec<_> = group.instances.iter().map(|it| it.outdated).collect();
    assert_eq!(outdated, [false, false, true, false, false]);
    assert_eq!(group.lifecycle.drained_by, None);
}

#[tokio::test]
async fn a_new_all_instances_configuration_is_a_new_machine_and_may_be_an_update() {
    let gce = start([Mig::new("web", 1)]);
    let cloud = connect(&gce).await;
    let before = only_group(&cloud).await.template.unwrap();
    for (effective, policy, rolling) in
        [(false, "PROACTIVE", true), (true, "PROACTIVE", false), (false, "OPPORTUNISTIC", false)]
    {
        let config = json!({"currentRevision": "2026-01-01T00:00:00Z", "effective": effective});
        gce.state().group("web").more =
            json!({"status": {"allInstancesConfig": config}, "updatePolicy": {"type": policy}});
        let group = only_group(&cloud).await;
        assert_eq!((group.rolling, group.instances[0].outdated), (rolling, false));
        assert_ne!(group.template.unwrap().machine, before.machine);
    }
}

#[tokio::test]
async fn a_gke_pool_is_left_for_gke_to_drain_and_upgrade() {
    let mut mig = Mig::new("web", 1);
    mig.instances[0].template = "global/instanceTemplates/former".into();
    let metadata = json!({"kube-env": "NODE_LABELS: cloud.google.com/gke-nodepool=web"});
    mig.more = json!({"allInstancesConfig": {"properties": {"metadata": metadata}}});
    let group = only_group(&connect(&start([mig])).await).await;
    assert_eq!(group.lifecycle.drained_by, Some("GKE"));
    assert_eq!(group.lifecycle.upgraded_by, Some("GKE"));
    assert!(group.instances[0].outdated && !group.rolling);
}

#[tokio::test]
async fn many_groups_cost_calls_only_where_something_has_changed() {
    let gce = start((0..600).map(|it| Mig::new(format!("web-{it}"), u32::from(it < 50))));
    gce.state().page_size = 500;
    let cloud = connect(&gce).await;
    let ids: Vec<_> =
        cloud.list_groups().await.unwrap().groups.into_iter().map(|it| it.id).collect();
    let costs = ["list", "listManagedInstances", "getTemplate", "getMachineType"];
    assert_eq!(costs.map(|action| count(&gce, action)), [2, 50, 1, 1]);

    gce.take_calls();
    gce.state().group("web-7").resize(2);
    cloud.read_groups(&ids).await.unwrap();
    assert_eq!(costs.map(|action| count(&gce, action)), [2, 1, 0, 0]);

    // The read before a write is never answered from memory.
    gce.take_calls();
    cloud.read_groups(&ids[..1]).await.unwrap();
    assert_eq!(["get", "listManagedInstances"].map(|action| count(&gce, action)), [1, 1]);

    let_pass(Duration::from_mins(1)).await;
    gce.take_calls();
    cloud.read_groups(&ids).await.unwrap();
    assert_eq!(count(&gce, "listManagedInstances"), 50);
}

#[tokio::test]
async fn a_read_gets_a_second_try_and_the_observer_counts_both() {
    let gce = start([]);
    let seen = Arc::new(Mutex::new(Vec::new()));
    let log = seen.clone();
    let observer = move |resource: &str, verb: &str| {
        log.lock().unwrap().push(format!("{resource} {verb}"));
    };
    let cloud = connect(&gce).await.on_call(observer);
    gce.inject_times(1, Fault::Error(500, "internalError"), Calls::Action("list"));
    cloud.list_groups().await.unwrap();
    assert_eq!(*seen.lock().unwrap(), ["instance_group_managers list"; 2]);
}
