//! windlass at every end: the client, through the router, to providers.

use std::{sync::Arc, time::Duration};

use windlass_cloud::{Cloud, Replacement};
use windlass_grpc::{ExternalCloud, Provider, ProviderSettings};
use windlass_model::{
    CloudErrorKind, DeclaredTemplate, Group, GroupOptions, Instance, InstanceState, LaunchFailure,
    Protections, ScaleIn, Taint, TaintEffect, Timestamp, Zone, fixtures,
};

use crate::support::*;

async fn through_router(regions: &[(&str, &Arc<MemoryCloud>)]) -> ExternalCloud {
    let mut backends = Vec::new();
    for (region, cloud) in regions {
        backends.push(backend(region, &provider(Arc::<MemoryCloud>::clone(cloud)).await));
    }
    let front = router(backends).await;
    front.await_healthy(regions.len()).await;
    client(&front.grpc)
}

/// No field is left to a default, so a new one fails to compile until the wire has thought of it.
fn group_with_everything(id: &str) -> Group {
    let seconds = |count| Some(Duration::from_secs(count));
    let template = DeclaredTemplate {
        machine: "version 7".into(),
        instance_types: vec!["large".into(), "huge".into()],
        accelerators: vec![("huge".into(), 4), ("large".into(), 1)],
        labels: fixtures::labels("pool=web"),
        assumed_labels: fixtures::labels("os=linux"),
        taints: vec![Taint::new("team", "shop", TaintEffect::NoExecute)],
        zones: vec![Zone { name: "a".into(), labels: fixtures::labels("zone=a") }],
        capacity: fixtures::resources("cpu=4,memory=16Gi,nvidia.com/gpu=1"),
        estimate: fixtures::resources("cpu=3920m,memory=15Gi,pods=58"),
        declared: fixtures::resources("ephemeral-storage=20Gi"),
        resource_tag_prefix: Some("resources/".into()),
        ..DeclaredTemplate::default()
    };
    let odd = Instance {
        id: "odd".into(),
        provider_id: None,
        zone: Some("a".into()),
        state: InstanceState::Failed(error(CloudErrorKind::OutOfCapacity)),
        protected: true,
        outdated: true,
    };
    let usual = Instance { provider_id: Some("aws:///a/i-1".into()), ..fixtures::instance("i-1") };
    let options = GroupOptions {
        parks: false,
        utilization_threshold: Some(0.0),
        gpu_utilization_threshold: Some(0.75),
        unneeded_time: seconds(0),
        unready_time: seconds(2),
        max_provision_time: seconds(3),
        max_startup_time: seconds(4),
        ignore_daemonsets_utilization: Some(true),
        zero_or_max: true,
        protections: Protections { local_storage: true, system_pods: true },
        cluster_names: vec!["shop".into()],
        price: Some(0.25),
    };
    let at = Timestamp::constant(1, 2);
    Group {
        id: id.into(),
        min: 1,
        max: 9,
        desired: 4,
        instances: vec![usual, odd],
        template: Ok(Arc::new(template)),
        options,
        launch_failure: Some(LaunchFailure { at, error: error(CloudErrorKind::Quota) }),
        launching: true,
        lifecycle: Default::default(),
        takes_zone: false,
        launches_suspended: true,
        scale_in: ScaleIn::AllProtected,
        rolling: true,
        clusters: vec!["other".into()],
        warnings: vec!["mind the gap".into()],
    }
}

#[tokio::test]
async fn a_group_arrives_as_the_cloud_gave_it() {
    let client =
        through_router(&[("eu", &MemoryCloud::with([group_with_everything("web")]))]).await;
    assert_eq!(first_group(&client).await, group_with_everything("eu/web"));
}

#[tokio::test]
async fn groups_of_one_name_grow_and_shrink_each_in_its_region() {
    let web = Group { scale_in: ScaleIn::Impossible, ..group("web", &["a", "b"]) };
    let [eu, us] = [(); 2].map(|()| MemoryCloud::with([web.clone()]));
    let client = through_router(&[("eu", &eu), ("us", &us)]).await;
    assert_eq!(ids(&client.list_groups().await.unwrap()).0, ["eu/web", "us/web"]);
    let read = async |id: &str| client.read_groups(&[id.into()]).await.unwrap().groups.remove(0);

    client.grow(&read("eu/web").await, 4).await.unwrap();
    client.withdraw(&read("eu/web").await, 3).await.unwrap();
    for replacement in [Replacement::None, Replacement::Launch] {
        let group = read("us/web").await;
        client.remove_instance(&group, &group.instances[0], replacement).await.unwrap();
    }
    assert_eq!(eu.account().writes, ["grow web to 4", "withdraw web to 3"]);
    assert_eq!(us.account().writes, ["remove a", "replace b"]);
    assert_eq!((read("eu/web").await.desired, read("us/web").await.desired), (3, 1));
}

#[tokio::test]
async fn following_a_group_lists_nothing_and_waits_for_no_other_region() {
    let [eu, us] = [(); 2].map(|()| MemoryCloud::with([group("web", &[])]));
    let client = through_router(&[("eu", &eu), ("us", &us)]).await;
    client.list_groups().await.unwrap();
    us.account().read_time = AMPLE;
    eu.account().groups[0].desired = 7;
    eu.account().listings = 0;
    assert_eq!(client.read_groups(&["eu/web".into()]).await.unwrap().groups[0].desired, 7);
    assert_eq!(eu.account().listings, 0);
}

#[tokio::test]
async fn an_increase_that_is_sent_twice_takes_effect_once() {
    let cloud = MemoryCloud::with([group("web", &[])]);
    let client = through_router(&[("eu", &cloud)]).await;
    let group = first_group(&client).await;
    client.grow(&group, 2).await.unwrap();
    assert_eq!(client.grow(&group, 2).await.unwrap_err().code, "SizeChanged");
    assert_eq!(cloud.account().writes, ["grow web to 2"]);
}

#[tokio::test]
async fn an_error_keeps_its_kind() {
    use CloudErrorKind::*;
    let cloud = MemoryCloud::with([group("web", &[])]);
    let client = through_router(&[("eu", &cloud)]).await;
    let group = first_group(&client).await;
    for kind in [Denied, Quota, OutOfCapacity, Throttled, NotFound, Rejected, Transient] {
        cloud.account().write_error = Some(error(kind));
        assert_eq!(client.grow(&group, 1).await, Err(error(kind)));
    }
    cloud.account().read_error = Some(error(Denied));
    assert_eq!(client.list_groups().await.unwrap_err().kind, Denied);
}

#[tokio::test]
async fn a_group_deleted_from_outside_is_gone_and_one_whose_cloud_fails_is_unreadable() {
    let [eu, us] = [(); 2].map(|()| MemoryCloud::with([group("web", &[])]));
    let client = through_router(&[("eu", &eu), ("us", &us)]).await;
    client.list_groups().await.unwrap();
    eu.account().groups.clear();
    us.account().read_error = Some(error(CloudErrorKind::Transient));
    let read = client.read_groups(&["eu/web".into(), "us/web".into()]).await;
    for listing in [read, client.list_groups().await] {
        assert_eq!(ids(&listing.unwrap()), (vec![], vec!["us/web"]));
    }
}

#[tokio::test]
async fn with_one_provider_killed_the_other_region_carries_on() {
    let [eu, us] = [(); 2].map(|()| MemoryCloud::with([group("web", &[])]));
    let ((listener, doomed), (kill, killed)) = (listener().await, tokio::sync::oneshot::channel());
    let stop = async { killed.await.unwrap() };
    let server =
        tokio::spawn(Provider::new(us, ProviderSettings::default()).serve(listener, None, stop));
    let front = router([backend("eu", &provider(eu.clone()).await), backend("us", &doomed)]).await;
    let client = client(&front.grpc);
    assert_eq!(ids(&client.list_groups().await.unwrap()).0, ["eu/web", "us/web"]);

    kill.send(()).unwrap();
    server.await.unwrap();
    // Holds the port, so that no other test's server answers in the provider's place.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.set_reuseaddr(true).unwrap();
    socket.bind(doomed.to_string().parse().unwrap()).unwrap();
    let listing = client.list_groups().await.unwrap();
    assert_eq!(ids(&listing), (vec!["eu/web"], vec!["us/web"]));
    client.grow(&listing.groups[0], 1).await.unwrap();
    assert_eq!(eu.account().writes, ["grow web to 1"]);
}
