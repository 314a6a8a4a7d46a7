//! Warm pools.

use windlass_cloud::Drained;
use windlass_model::{InstanceState, fixtures};

use super::{
    stand_in::{Asg, Fault, tag},
    *,
};

const TERMINATE: &str = "TerminateInstanceInAutoScalingGroup";

/// Three instances, and a pool that reuses them.
fn reusing(pool_state: &str, is_protected: bool) -> Asg {
    let pool =
        tag("PoolState", pool_state) + &tag("InstanceReusePolicy", tag("ReuseOnScaleIn", true));
    let group = Asg::new("web").wanting(3).with(&tag("WarmPoolConfiguration", pool));
    let group = group.with(&tag("NewInstancesProtectedFromScaleIn", is_protected));
    ["i-0", "i-1", "i-2"].iter().fold(group, |it, id| {
        it.with_instance(id, "InService", &tag("ProtectedFromScaleIn", is_protected))
    })
}

async fn remove_the_second(cloud: &AwsCloud, is_reusable: bool) {
    let (group, node) = (only_group(cloud).await, &fixtures::node("n", "cpu=1"));
    cloud
        .remove_nodes(&group, &[Drained { instance: &group.instances[1], node, is_reusable }])
        .await
        .unwrap();
}

/// The desired size, the live instances and those in the pool, once AWS has acted.
fn settle(aws: &StandIn) -> (u32, String, String) {
    aws.account().converge();
    let group = &aws.account().groups[0];
    (group.desired, group.live().map(|it| it.0.as_str()).collect(), group.warm.concat())
}

#[tokio::test]
async fn a_pool_is_parked_and_is_counted_even_if_it_cannot_be_listed() {
    for fault in [None, Some(Fault::Error(403, "AccessDenied"))] {
        let aws = StandIn::with([Asg {
            warm: vec!["i-8".into(), "i-9".into()],
            ..reusing("Stopped", true)
        }])
        .await;
        aws.fail("DescribeWarmPool", fault);
        let group = only_group(&aws.cloud().await).await;
        let parked = &group.lifecycle.parked;
        assert_eq!((group.desired, group.live_count(), parked.usable), (3, 3, 2));
        assert_eq!(parked.provider_ids.contains(&"aws:///us-west-2a/i-9".into()), fault.is_none());
    }
}

#[tokio::test]
async fn the_drained_instance_and_no_other_goes_back_to_the_pool() {
    let aws = StandIn::with([reusing("Stopped", true)]).await;
    let cloud = aws.cloud().await;
    remove_the_second(&cloud, true).await;
    // Also for a process that starts before AWS has acted.
    assert_eq!(only_group(&aws.cloud().await).await.instances[1].state, InstanceState::Deleting);
    assert_eq!(settle(&aws), (2, "i-0i-2".into(), "i-1".into()));
    assert!(aws.calls(TERMINATE).is_empty());
}

#[tokio::test]
async fn it_is_terminated_if_aws_could_choose_another_or_it_should_not_come_back() {
    for (group, is_reusable, fault) in [
        (reusing("Stopped", false), true, None),
        (reusing("Running", true), true, None),
        (reusing("Stopped", true), false, None),
        (reusing("Stopped", true), true, Some(Fault::Error(403, "AccessDenied"))),
    ] {
        let aws = StandIn::with([group]).await;
        aws.fail("SetInstanceProtection", fault);
        remove_the_second(&aws.cloud().await, is_reusable).await;
        assert_eq!(settle(&aws), (2, "i-0i-2".into(), String::new()));
    }
}

#[tokio::test]
async fn a_second_instance_is_parked_and_one_is_taken_back_before_aws_has_acted() {
    let aws = StandIn::with([reusing("Stopped", true)]).await;
    let cloud = aws.cloud().await;
    remove_the_second(&cloud, true).await;
    let (group, node) = (only_group(&cloud).await, &fixtures::node("n", "cpu=1"));
    let drained = Drained { instance: &group.instances[2], node, is_reusable: true };
    cloud.remove_nodes(&group, &[drained]).await.unwrap();
    cloud.grow(&only_group(&cloud).await, 2).await.unwrap();
    assert_eq!(settle(&aws), (2, "i-0i-1".into(), "i-2".into()));
    assert_eq!(only_group(&cloud).await.scale_in, windlass_model::ScaleIn::AllProtected);
}
