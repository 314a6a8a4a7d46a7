//! The lifecycle hook, and who else looks after a group's instances.

use windlass_cloud::Regions;
use windlass_model::CloudErrorKind;

use super::{
    policies::documented_policy,
    stand_in::{Asg, Fault, tag},
    *,
};

const OURS: (&str, &str) = ("drain", "TERMINATING");

fn with_hook() -> LifecycleConfig {
    LifecycleConfig { hook: Some("drain".parse().unwrap()), ..LifecycleConfig::default() }
}

fn waiting(name: &str, hooks: &[(&'static str, &'static str)]) -> Asg {
    let group = Asg { hooks: hooks.to_vec(), ..Asg::new(name) };
    group.with_instance(&format!("i-{name}"), "Terminating:Wait", "")
}

#[tokio::test]
async fn only_instances_that_wait_in_a_group_with_the_hook_are_hooked() {
    let aws = StandIn::with([
        waiting("a", &[OURS])
            .with_instance("i-1", "Pending:Wait", "")
            .with_instance("i-2", "Terminating:Proceed", "")
            .with_instance("i-3", "Warmed:Terminating:Wait", ""),
        waiting("b", &[("backup", "TERMINATING")]),
        waiting("c", &[("drain", "LAUNCHING")]),
        Asg { hooks: vec![OURS], ..Asg::new("d") },
    ])
    .await;
    assert!(all_groups(&aws.cloud().await).await.iter().all(|it| it.lifecycle.hooked.is_empty()));
    let groups = all_groups(&aws.cloud_following(with_hook()).await).await;
    assert_eq!(Vec::from_iter(groups.into_iter().flat_map(|it| it.lifecycle.hooked)), ["i-a"]);
    assert_eq!(aws.calls("DescribeLifecycleHooks").len(), 3);
}

#[tokio::test]
async fn a_completed_hook_is_not_listed_again_while_another_holds_the_instance() {
    let aws = StandIn::with([waiting("a", &[OURS, ("backup", "TERMINATING")])]).await;
    aws.account().holds = vec![("i-a", "drain"), ("i-a", "backup")];
    aws.account().policy =
        Some(["### Minimal policy", "## Lifecycle hook"].map(documented_policy).concat());
    // The second round is a restart.
    for _ in 0..2 {
        let cloud = aws.cloud_following(with_hook()).await;
        let group = only_group(&cloud).await;
        aws.fail("CompleteLifecycleAction", [Fault::Error(500, "ResourceContention")]);
        let error = cloud.complete_hook(&group, &"i-a".into()).await.unwrap_err();
        assert_eq!(error.kind, CloudErrorKind::Throttled);
        assert_eq!(only_group(&cloud).await.lifecycle.hooked, ["i-a"]);

        cloud.complete_hook(&group, &"i-a".into()).await.unwrap();
        let_pass(Duration::from_hours(2)).await;
        assert!(only_group(&cloud).await.lifecycle.hooked.is_empty());
        assert_eq!(aws.account().holds, [("i-a", "backup")]);
    }
}

#[tokio::test]
async fn a_completion_that_comes_too_early_does_not_hide_the_instance() {
    let asg = Asg { hooks: vec![OURS], ..Asg::new("a") }.with_instance("i-a", "Terminating", "");
    let aws = StandIn::with([asg]).await;
    let cloud = aws.cloud_following(with_hook()).await;
    cloud.complete_hook(&only_group(&cloud).await, &"i-a".into()).await.unwrap();
    aws.account().groups[0] = waiting("a", &[OURS]);
    assert_eq!(only_group(&cloud).await.lifecycle.hooked, ["i-a"]);
}

#[tokio::test]
async fn among_regions_a_hook_is_completed_in_its_groups_own() {
    let aws = StandIn::with([waiting("a", &[OURS])]).await;
    aws.account().holds = vec![("i-a", "drain")];
    let cloud: Arc<dyn Cloud> = Arc::new(aws.cloud_following(with_hook()).await);
    let regions = Regions::new([(REGION.to_owned(), cloud)]);
    let group = regions.list_groups().await.unwrap().groups.remove(0);
    regions.complete_hook(&group, &"i-a".into()).await.unwrap();
    assert_eq!(aws.account().holds, []);
}

#[tokio::test]
async fn doctor_names_the_groups_without_the_hook_and_a_denial() {
    let aws = StandIn::with([waiting("a", &[OURS]), waiting("b", &[])]).await;
    let cloud = aws.cloud_following(with_hook()).await;
    let found = examined(&cloud, Depth::Full, &["Lifecycle"]).await;
    let [(_, Access::Granted), (_, Access::Unknown(why))] = &found[..] else { panic!("{found:?}") };
    assert!(why.ends_with("no termination hook drain on 1 group: b"), "{why}");

    aws.account().policy = Some(documented_policy("### Full policy"));
    let found = examined(&cloud, Depth::Reads, &["Lifecycle"]).await;
    assert!(matches!(found[..], [(_, Access::Denied { needed: true, .. })]), "{found:?}");
    assert!(aws.calls("CompleteLifecycleAction").is_empty());
}

#[tokio::test]
async fn a_group_tells_whether_eks_drains_it_and_whether_it_rebalances() {
    let aws = StandIn::with([
        Asg::new("a").tagged("eks:cluster-name", "shop").tagged("eks:nodegroup-name", "a"),
        Asg::new("b").tagged("eks:cluster-name", "shop").with(&tag("CapacityRebalance", true)),
    ])
    .await;
    let groups = all_groups(&aws.cloud().await).await;
    let facts = groups.iter().map(|it| (it.lifecycle.drained_by, it.lifecycle.rebalances));
    assert_eq!(Vec::from_iter(facts), [(Some("EKS"), false), (None, true)]);
}
