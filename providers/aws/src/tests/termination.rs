//! Ending several instances at once.

use windlass_cloud::Drained;
use windlass_model::{CloudError, CloudErrorKind, fixtures};

use super::{
    stand_in::{Asg, Fault},
    *,
};

const ACTION: &str = "TerminateInstanceInAutoScalingGroup";

/// Removes three of four instances.
async fn remove_three(fault: Option<Fault>) -> (StandIn, AwsCloud, Result<(), CloudError>) {
    let aws = StandIn::with([Asg::new("web").wanting(4)]).await;
    aws.account().converge();
    aws.fail(ACTION, fault);
    let cloud = aws.cloud().await;
    let (group, node) = (only_group(&cloud).await, fixtures::node("n", "cpu=1"));
    let nodes = group.instances[1..].iter().map(|instance| Drained {
        instance,
        node: &node,
        is_reusable: true,
    });
    let outcome = cloud.remove_nodes(&group, &Vec::from_iter(nodes)).await;
    (aws, cloud, outcome)
}

/// The desired size, the live instances and the calls made.
fn left(aws: &StandIn) -> (u32, usize, usize) {
    let group = aws.account().groups[0].clone();
    (group.desired, group.live().count(), aws.calls(ACTION).len())
}

#[tokio::test]
async fn drained_nodes_of_a_group_end_in_one_call() {
    let (aws, cloud, outcome) = remove_three(None).await;
    assert_eq!((outcome, left(&aws), cloud.removals_per_call()), (Ok(()), (1, 1, 1), 100));
}

#[tokio::test]
async fn an_endpoint_that_refuses_a_list_gets_one_instance_at_a_time() {
    let (aws, cloud, outcome) = remove_three(Some(Fault::Error(400, "ValidationError"))).await;
    assert_eq!((outcome, left(&aws), cloud.removals_per_call()), (Ok(()), (1, 1, 4), 1));
}

#[tokio::test]
async fn after_an_unclear_answer_no_instance_is_ended_again() {
    let blank = "<TerminateInstanceInAutoScalingGroupResponse>\
        <TerminateInstanceInAutoScalingGroupResult/></TerminateInstanceInAutoScalingGroupResponse>";
    for (fault, size) in
        [(Fault::LostAnswer, 1), (Fault::Raw(500, ""), 4), (Fault::Raw(200, blank), 4)]
    {
        let (aws, cloud, outcome) = remove_three(Some(fault)).await;
        assert_eq!(outcome.unwrap_err().kind, CloudErrorKind::Transient);
        assert_eq!((left(&aws), cloud.removals_per_call()), ((size, size as usize, 1), 1));
    }
}
