//! Groups whose sizes are not counted in instances.

use windlass_cloud::{LaunchRequest, Replacement};

use super::{
    stand_in::{Asg, tag},
    *,
};

/// Of 0 to 20 units, with types that weigh 2 and 8, and with instances of these weights.
fn weighted(desired: u32, weights: &[u32]) -> Asg {
    let types = [("m5.2xlarge", 8), ("m5.large", 2)];
    let group = Asg::new("web").mixing(
        types.map(|(it, weight)| tag("InstanceType", it) + &tag("WeightedCapacity", weight)),
    );
    weights.iter().enumerate().fold(
        Asg { weight: 2, ..group.wanting(desired) },
        |group, (at, weight)| {
            group.with_instance(&format!("i-{at}"), "InService", &tag("WeightedCapacity", weight))
        },
    )
}

fn units(aws: &StandIn) -> (u32, u32) {
    let group = &aws.account().groups[0];
    (group.desired, group.capacity())
}

#[tokio::test]
async fn sizes_are_read_as_nodes() {
    for (min, desired, weights, expected) in [
        (0, 0, &[][..], (0, 10, 0)),
        (0, 10, &[8, 2], (0, 7, 2)),
        // Three units to come are two small nodes.
        (0, 11, &[8], (0, 7, 3)),
        // An overshoot is no surplus while no instance fits into it.
        (0, 3, &[8], (0, 7, 1)),
        (0, 8, &[8, 2], (0, 7, 1)),
        // Either node alone could go, but not the large one and then the small one.
        (2, 10, &[8, 2], (1, 7, 2)),
        (4, 10, &[8, 2], (1, 7, 2)),
        (5, 5, &[], (3, 10, 3)),
    ] {
        let aws = StandIn::with([weighted(desired, weights)]).await;
        let static_groups = vec![format!("{min}:20:web").parse().unwrap()];
        let group =
            only_group(&aws.cloud_with(Config { static_groups, ..Config::default() }).await).await;
        assert_eq!((group.min, group.max, group.desired), expected, "{min} {desired} {weights:?}");
        assert_eq!(group.template.unwrap().capacity.cpu, 2000);
    }
}

#[tokio::test]
async fn a_grow_starts_from_what_is_launched_and_asks_for_the_smallest_type() {
    let aws = StandIn::with([weighted(3, &[8])]).await;
    let cloud = aws.cloud().await;
    let group = only_group(&cloud).await;
    let request = LaunchRequest { count: 2, zone: None, token: "t".into() };
    assert_eq!(cloud.launch(&group, &request).await, Ok(None));
    cloud.grow(&group, 3).await.unwrap();
    assert_eq!((units(&aws), only_group(&cloud).await.desired), ((12, 8), 3));

    cloud.withdraw(&only_group(&cloud).await, 2).await.unwrap();
    aws.account().converge();
    assert_eq!((units(&aws), only_group(&cloud).await.live_count()), ((10, 10), 2));
}

#[tokio::test]
async fn a_removal_ends_no_other_instance_and_launches_none() {
    // Without care, each of these leaves an overshoot that a small instance fits into, or a size
    // below zero.
    for (desired, weights) in [(11, &[8, 2, 2][..]), (1, &[8]), (20, &[8, 8, 8])] {
        let aws = StandIn::with([weighted(desired, weights)]).await;
        let cloud = aws.cloud().await;
        let group = only_group(&cloud).await;
        cloud.remove_instance(&group, &group.instances[0], Replacement::None).await.unwrap();
        aws.account().converge();
        let left = weights[1..].iter().sum();
        assert_eq!(units(&aws), (left, left), "{weights:?}");
    }
}

#[tokio::test]
async fn a_group_in_vcpus_or_memory_weighs_its_instances_by_their_types() {
    for (unit, smallest, large) in [("vcpu", 2, 8), ("memory-mib", 8192, 32768)] {
        let requirements = tag("VCpuCount", tag("Min", 2)) + &tag("MemoryMiB", tag("Min", 8192));
        let group = (Asg::new("web").mixing([tag("InstanceRequirements", requirements)]))
            .with(&tag("DesiredCapacityType", unit))
            .with_instance("i-0", "InService", &tag("InstanceType", "m5.2xlarge"));
        let aws = StandIn::with([group.wanting(large + 2 * smallest)]).await;
        assert_eq!(only_group(&aws.cloud().await).await.desired, 3, "{unit}");
    }
}

#[tokio::test]
async fn the_price_is_that_of_one_planned_node() {
    let aws = StandIn::with([weighted(0, &[])]).await;
    aws.account().list_price("m5.2xlarge", 0.4);
    let cloud = aws.cloud().await;
    assert_eq!(cloud.prices(&all_groups(&cloud).await).await[0].1, Ok(0.1));
}

#[tokio::test]
async fn a_large_instance_stands_for_several_nodes_and_stays_for_the_minimum() {
    let aws = StandIn::with([weighted(14, &[8, 2, 2, 2])]).await;
    let static_groups = vec!["8:20:web".parse().unwrap()];
    let cloud = aws.cloud_with(Config { static_groups, ..Config::default() }).await;
    let group = only_group(&cloud).await;
    let kept = Vec::from_iter(group.instances.iter().map(|it| it.protected));
    assert_eq!((group.min, kept), (1, vec![true, false, false, false]));
    assert_eq!(Vec::from_iter(group.lifecycle.oversized.clone()), [("i-0".into(), 4)]);
    assert!(cloud.remove_instance(&group, &group.instances[0], Replacement::None).await.is_err());
}
