//! Standby pools.

use windlass_cloud::{Drained, LaunchRequest};
use windlass_model::fixtures;
use windlass_stand_ins::gce::{STOCK_OUT, properties};

use super::*;

/// With no running instance, two stopped ones and a suspended one.
fn pooled(mode: &str) -> Gce {
    let mut group = Mig::new("web", 3);
    group.more["standbyPolicy"] = json!({"mode": mode});
    for (name, status) in
        [("web-0001", "STOPPED"), ("web-0002", "STOPPED"), ("web-0003", "SUSPENDED")]
    {
        group.shift(name, ["RUNNING", status]);
    }
    group.advance();
    start([group])
}

async fn launch(cloud: &GceCloud, count: u32) -> Option<Vec<String>> {
    let request = LaunchRequest { count, zone: None, token: "t".into() };
    let launched = cloud.launch(&only_group(cloud).await, &request).await.unwrap()?;
    Some(launched.instances.iter().map(|it| last_segment(&it.id).into()).collect())
}

fn sizes(gce: &Gce) -> (u32, Option<u64>, Option<u64>) {
    let group = gce.state().group("web").clone();
    (
        group.target_size,
        group.more["targetStoppedSize"].as_u64(),
        group.more["targetSuspendedSize"].as_u64(),
    )
}

#[tokio::test]
async fn the_pool_is_drawn_on_by_name_and_keeps_its_size() {
    let gce = pooled("SCALE_OUT_POOL");
    let cloud = connect(&gce).await;
    let group = only_group(&cloud).await;
    assert_eq!((group.desired, group.instances.len(), group.lifecycle.parked.usable), (0, 0, 3));

    assert_eq!(launch(&cloud, 2).await.unwrap(), ["web-0003"]);
    assert_eq!(launch(&cloud, 1).await.unwrap(), ["web-0001"]);
    let group = only_group(&cloud).await;
    assert_eq!((group.desired, group.live_count(), group.lifecycle.parked.usable), (2, 2, 1));
    assert_eq!((sizes(&gce), count(&gce, "resize")), ((2, Some(2), Some(1)), 0));
}

#[tokio::test]
async fn an_instance_that_was_stopped_by_hand_or_is_outdated_stays_parked() {
    let outdated = pooled("SCALE_OUT_POOL");
    outdated
        .state()
        .group("web")
        .instances
        .iter_mut()
        .for_each(|vm| vm.template = "global/instanceTemplates/old".into());
    for gce in [pooled("MANUAL"), outdated] {
        let cloud = connect(&gce).await;
        assert_eq!(
            (launch(&cloud, 1).await, only_group(&cloud).await.lifecycle.parked.provider_ids.len()),
            (None, 3)
        );
    }
}

#[tokio::test]
async fn a_start_that_finds_no_room_is_a_failed_launch() {
    let gce = pooled("SCALE_OUT_POOL");
    let cloud = connect(&gce).await;
    launch(&cloud, 1).await;
    gce.state().group("web").launch_error = Some(STOCK_OUT);
    gce.state().advance();
    let state = only_group(&cloud).await.instances.remove(0).state;
    assert!(matches!(state, InstanceState::Failed(it) if it.kind == CloudErrorKind::OutOfCapacity));
}

#[tokio::test]
async fn a_group_that_parks_stops_sound_instances_and_starts_them_again() {
    let gce = start([Mig::new("web", 3)]);
    let template = properties("e2-standard-2", "autoscaling_options=scaledownmode=Deallocate");
    gce.state().templates.values_mut().for_each(|it| *it = template.clone());
    let cloud = connect(&gce).await;
    let (group, node) = (only_group(&cloud).await, &fixtures::node("n", "cpu=1"));
    let drained =
        [0, 1].map(|at| Drained { instance: &group.instances[at], node, is_reusable: at == 0 });
    cloud.remove_nodes(&group, &drained).await.unwrap();
    gce.state().advance();
    assert_eq!(sizes(&gce), (1, Some(1), None));

    assert_eq!(launch(&cloud, 2).await.unwrap(), ["web-0001"]);
    assert_eq!(sizes(&gce), (2, Some(0), None));
}
