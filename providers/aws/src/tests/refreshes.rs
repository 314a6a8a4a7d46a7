//! Instance refreshes.

use jiff::SignedDuration;

use super::{
    policies::documented_policy,
    stand_in::{Asg, Fault},
    *,
};

const ACTION: &str = "DescribeInstanceRefreshes";

fn running(name: impl Into<String>) -> Asg {
    Asg::new(name).with_instance("i-1", "InService", "").wanting(1)
}

#[tokio::test]
async fn a_group_is_rolling_while_a_refresh_replaces_its_instances() {
    for (status, rolling) in [
        ("Pending", true),
        ("InProgress", true),
        ("Cancelling", true),
        ("RollbackInProgress", true),
        ("Baking", true),
        ("Failed", false),
    ] {
        let aws =
            StandIn::with([Asg { refreshes: vec!["Successful", status], ..running("web") }]).await;
        let cloud = aws.cloud().await;
        assert_eq!(only_group(&cloud).await.rolling, rolling, "{status}");
        assert_eq!(cloud.read_groups(&["web".into()]).await.unwrap().groups[0].rolling, rolling);

        aws.account().groups[0].refreshes.pop();
        let_pass(Duration::from_secs(30)).await;
        assert!(!only_group(&cloud).await.rolling);
    }
}

#[tokio::test]
async fn among_many_groups_a_refresh_is_seen_at_its_first_termination() {
    let aws = StandIn::with((0..35).map(|number| running(format!("g{number:02}")))).await;
    let cloud = aws.cloud().await;
    for calls in [10, 20, 30, 35, 35] {
        cloud.list_groups().await.unwrap();
        assert_eq!(aws.calls(ACTION).len(), calls);
    }
    let_pass(Duration::from_mins(5)).await;
    aws.account().groups[34].refreshes.push("InProgress");
    aws.account().groups[34].instances.clear();
    assert!(cloud.list_groups().await.unwrap().groups[34].rolling);
}

#[tokio::test]
async fn without_the_action_a_refresh_is_known_by_its_activities() {
    for is_denied in [true, false] {
        let aws = StandIn::with([running("web")]).await;
        let mut policy = documented_policy("### Full policy");
        policy.retain(|action| !(is_denied && action.ends_with(ACTION)));
        aws.account().policy = Some(policy);
        aws.fail(ACTION, if is_denied { vec![] } else { vec![Fault::Raw(500, ""); 9] });
        aws.record("web", "Successful", "Terminating EC2 instance: i-0", 30);
        assert!(!only_group(&aws.cloud().await).await.rolling);

        aws.account().activities[0].cause =
            "an instance was taken out of service in response to an instance refresh.";
        let cloud = aws.cloud().await;
        assert!(only_group(&cloud).await.rolling);
        aws.account().clock_ahead = SignedDuration::from_mins(10);
        let_pass(Duration::from_mins(1)).await;
        assert!(!only_group(&cloud).await.rolling);
        assert_eq!(aws.calls(ACTION).len(), 2);
    }
}
