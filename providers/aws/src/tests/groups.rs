//! Finding, reading and resizing groups.

use std::sync::Mutex;

use windlass_cloud::Replacement;
use windlass_model::{CloudErrorKind, InstanceState, ScaleIn};

use super::{
    stand_in::{Asg, Fault, tag, template_ref},
    *,
};

fn ids(groups: &[Group]) -> Vec<&str> {
    groups.iter().map(|group| group.id.as_str()).collect()
}

#[tokio::test]
async fn a_group_needs_the_tags_of_every_spec() {
    let aws = StandIn::with([
        Asg::new("both").tagged("team", "shop"),
        Asg::new("other-value").tagged("team", "ads"),
        Asg::new("one"),
    ])
    .await;
    let discovery = vec!["asg:tag=managed".into(), "asg:tag=team=shop".into()];
    let cloud = aws.cloud_with(Config { discovery, ..Config::default() }).await;
    assert_eq!(ids(&cloud.list_groups().await.unwrap().groups), ["both"]);

    aws.account().groups[0].tags.pop();
    assert_eq!(cloud.read_groups(&["both".into(), "gone".into()]).await.unwrap().groups, []);
}

#[tokio::test]
async fn with_nothing_to_look_for_no_group_is_touched() {
    let aws = StandIn::with([Asg::new("web")]).await;
    let cloud = aws.cloud_with(Config::default()).await;
    assert_eq!(cloud.list_groups().await.unwrap().groups, []);
    assert_eq!(cloud.read_groups(&[]).await.unwrap().groups, []);
    assert_eq!(aws.take_call_count(), 0);
}

#[tokio::test]
async fn limits_on_the_command_line_win_and_are_checked_against_the_group() {
    let aws = StandIn::with([Asg::new("web")]).await;
    let static_groups = vec!["2:30:web".parse().unwrap(), "0:1:absent".parse().unwrap()];
    let group = only_group(&aws.cloud_with(Config { static_groups, ..by_tag() }).await).await;
    assert_eq!((group.min, group.max), (2, 30));
    assert!(group.warnings[0].contains("own 0 to 20"), "{:?}", group.warnings);
}

#[tokio::test]
async fn five_hundred_groups_cost_a_handful_of_calls() {
    let names: Vec<_> = (0..500).map(|number| format!("g{number}")).collect();
    let static_groups = names.iter().map(|name| format!("0:9:{name}").parse().unwrap()).collect();
    for config in [by_tag(), Config { static_groups, ..Config::default() }] {
        let versions = names.iter().zip(["$Latest", "$Default", "1"].into_iter().cycle());
        let aws =
            StandIn::with(versions.map(|(name, it)| Asg::new(name).launching(name, it))).await;
        let data = vec![tag("instanceType", "c5.large")];
        aws.account().templates.extend(names.iter().map(|name| (name.clone(), data.clone())));
        let cloud = aws.cloud_with(config).await;

        let groups = all_groups(&cloud).await;
        assert_eq!(groups.iter().filter(|it| it.template.is_ok()).count(), 500);
        assert_eq!(aws.calls("DescribeLaunchTemplateVersions").len(), 3);
        assert_eq!(aws.calls("DescribeInstanceTypes").len(), 1);
        aws.take_call_count();
        cloud.list_groups().await.unwrap();
        assert_eq!(aws.take_call_count(), 5);
    }
}

#[tokio::test]
async fn only_instances_that_count_towards_desired_are_live() {
    let mut asg = Asg::new("web").wanting(3);
    let protected = tag("ProtectedFromScaleIn", true);
    for state in [
        "Pending:Wait",
        "InService",
        "ReplacingRootVolume",
        "Terminating:Wait",
        "Terminated",
        "Standby",
        "EnteringStandby",
        "Detaching",
        "Warmed:Pending",
        "Warmed:Running",
    ] {
        asg = asg.with_instance(state, state, if state == "InService" { &protected } else { "" });
    }
    let group = only_group(&StandIn::with([asg]).await.cloud().await).await;

    use InstanceState::{Creating, Deleting, Running};
    let states: Vec<_> = group.instances.iter().map(|it| it.state.clone()).collect();
    assert_eq!(states, [Creating, Running, Running, Deleting, Deleting]);
    assert_eq!(group.live_count(), group.desired);
    assert_eq!(group.instances[1].provider_id, Some("aws:///us-west-2a/InService".into()));
    assert!(group.instances[1].protected && !group.instances[0].protected);
}

#[tokio::test]
async fn an_instance_from_an_earlier_definition_is_outdated() {
    let from = |name, version| tag("LaunchTemplate", template_ref(name, version));
    let aws = StandIn::with([Asg::new("web")
        .with_instance("i-current", "InService", &from("workers", "2"))
        .with_instance("i-silent", "InService", "")
        .with_instance("i-version", "InService", &from("workers", "1"))
        .with_instance("i-template", "InService", &from("former", "2"))
        .with_instance("i-configuration", "InService", &tag("LaunchConfigurationName", "old"))])
    .await;
    aws.account().templates.get_mut("workers").unwrap().push(tag("instanceType", "c5.large"));
    let group = only_group(&aws.cloud().await).await;
    let outdated: Vec<_> = group.instances.iter().map(|it| it.outdated).collect();
    assert_eq!(outdated, [false, false, true, true, true]);
}

#[tokio::test]
async fn clusters_come_from_all_three_kinds_of_tag() {
    let aws = StandIn::with([Asg::new("web")
        .tagged("k8s.io/cluster-autoscaler/enabled", "true")
        .tagged("k8s.io/cluster-autoscaler/a", "owned")
        .tagged("kubernetes.io/cluster/a", "owned")
        .tagged("kubernetes.io/cluster/b", "shared")
        .tagged("eks:cluster-name", "c")
        .declaring("label/team", "shop")])
    .await;
    assert_eq!(only_group(&aws.cloud().await).await.clusters, ["a", "b", "c"]);
}

#[tokio::test]
async fn suspended_processes_are_heeded() {
    let aws = StandIn::with([Asg { zones: vec!["a", "b"], ..Asg::new("web") }]).await;
    let cloud = aws.cloud().await;
    let group = only_group(&cloud).await;
    assert!(!group.launches_suspended && group.warnings[0].contains("AZRebalance"));

    aws.account().groups[0].suspended = vec!["AZRebalance", "Launch"];
    let group = only_group(&cloud).await;
    assert!(group.launches_suspended && group.warnings.is_empty());
}

#[tokio::test]
async fn broken_groups_do_not_fail_the_others() {
    let of_unknown_size = Asg::new("weighted").launching("deleted", "1");
    let aws = StandIn::with([
        Asg::new("dangling").launching("deleted", "1"),
        Asg::new("healthy"),
        of_unknown_size.with(&tag("DesiredCapacityType", "vcpu")),
    ])
    .await;
    let listing = aws.cloud().await.list_groups().await.unwrap();
    assert_eq!(ids(&listing.groups), ["dangling", "healthy"]);
    assert!(listing.groups[0].template.as_ref().unwrap_err().contains("does not exist"));
    assert!(listing.groups[1].template.is_ok());
    let [(id, error)] = &listing.unreadable[..] else { panic!("{listing:?}") };
    assert!(*id == "weighted" && error.message.contains("smallest instance type"));
}

#[tokio::test]
async fn an_instance_is_ended_once_with_or_without_a_replacement() {
    let asg = Asg::new("web").with_instance("i-1", "InService", "");
    let aws = StandIn::with([asg.with_instance("i-2", "InService", "").wanting(2)]).await;
    let cloud = aws.cloud().await;
    let group = only_group(&cloud).await;
    cloud.remove_instance(&group, &group.instances[0], Replacement::Launch).await.unwrap();
    assert_eq!(aws.account().groups[0].desired, 2);
    for _ in 0..2 {
        let group = only_group(&cloud).await;
        cloud.remove_instance(&group, &group.instances[1], Replacement::None).await.unwrap();
        assert_eq!(aws.account().groups[0].desired, 1);
    }
    let gone = windlass_model::fixtures::instance("i-gone");
    let error = cloud.remove_instance(&group, &gone, Replacement::None).await.unwrap_err();
    assert_eq!(error.kind, CloudErrorKind::NotFound);
}

#[tokio::test]
async fn a_resize_never_lets_aws_pick_an_instance_to_end() {
    let aws =
        StandIn::with([Asg::new("web").with_instance("i-1", "InService", "").wanting(3)]).await;
    let cloud = aws.cloud().await;
    let group = only_group(&cloud).await;
    assert_eq!(cloud.grow(&group, 2).await.unwrap_err().code, "UnsafeResize");
    assert_eq!(cloud.withdraw(&group, 0).await.unwrap_err().code, "UnsafeResize");
    assert_eq!(cloud.grow(&group, 21).await.unwrap_err().kind, CloudErrorKind::Rejected);
    cloud.withdraw(&group, 1).await.unwrap();
    assert_eq!(aws.account().groups[0].desired, 1);
}

#[tokio::test]
async fn a_write_is_sent_once_whatever_comes_back() {
    let aws =
        StandIn::with([Asg::new("web").with_instance("i-1", "InService", "").wanting(1)]).await;
    let cloud = aws.cloud().await;
    let group = only_group(&cloud).await;
    for (status, code, kind) in [
        (400, "Throttling", CloudErrorKind::Throttled),
        (400, "ScalingActivityInProgress", CloudErrorKind::Throttled),
        (500, "ResourceContention", CloudErrorKind::Throttled),
        (503, "ServiceUnavailable", CloudErrorKind::Transient),
        (400, "LimitExceeded", CloudErrorKind::Quota),
        (403, "AccessDenied", CloudErrorKind::Denied),
    ] {
        aws.take_call_count();
        aws.fail("SetDesiredCapacity", [Fault::Error(status, code)]);
        aws.fail("TerminateInstanceInAutoScalingGroup", [Fault::Error(status, code)]);
        assert_eq!(cloud.grow(&group, 2).await.unwrap_err().kind, kind, "{code}");
        let removal = cloud.remove_instance(&group, &group.instances[0], Replacement::None).await;
        assert_eq!((removal.unwrap_err().kind, aws.take_call_count()), (kind, 2), "{code}");
    }
}

#[tokio::test]
async fn a_throttled_read_is_retried_and_then_reported_to_the_observer() {
    let aws = StandIn::with([]).await;
    let seen = Arc::new(Mutex::new(Vec::new()));
    let log = seen.clone();
    let observer = move |action: &str, status: &str, _| {
        log.lock().unwrap().push(format!("{action} {status}"));
    };
    let cloud = aws.cloud().await.on_call(observer);
    aws.fail("DescribeAutoScalingGroups", [Fault::Error(400, "Throttling"); 5]);
    assert_eq!(cloud.list_groups().await.unwrap_err().kind, CloudErrorKind::Throttled);
    cloud.list_groups().await.unwrap();
    let expected =
        ["Throttling", "success"].map(|it| format!("DescribeAutoScalingGroupsPages {it}"));
    assert_eq!(*seen.lock().unwrap(), expected);
}

#[tokio::test]
async fn protection_holds_unless_the_group_gives_it_to_every_instance() {
    for protects in [false, true] {
        let protected = tag("ProtectedFromScaleIn", true);
        let mut asg = Asg::new("web").with_instance("i-1", "InService", &protected);
        asg.launches += &tag("NewInstancesProtectedFromScaleIn", protects);
        let group = only_group(&StandIn::with([asg]).await.cloud().await).await;
        assert_eq!(group.instances[0].protected, !protects);
    }
}

#[tokio::test]
async fn a_surplus_costs_an_instance_just_where_the_group_says_that_it_would() {
    use ScaleIn::{AllProtected, PicksVictims, Suspended};
    for (instances, suspended, expected) in [
        (&[("InService", true), ("Terminating", false), ("Standby", false)][..], "", AllProtected),
        (&[("InService", true)], "Terminate", AllProtected),
        (&[("InService", true), ("InService", false)], "", PicksVictims),
        (&[("InService", true), ("Pending:Wait", true)], "", PicksVictims),
        (&[("InService", false)], "Terminate", Suspended),
        (&[], "", PicksVictims),
    ] {
        let mut asg = Asg::new("web").with(&tag("NewInstancesProtectedFromScaleIn", true));
        asg.suspended.push(suspended);
        for (number, (state, protected)) in instances.iter().enumerate() {
            let protected = tag("ProtectedFromScaleIn", protected);
            asg = asg.with_instance(&format!("i-{number}"), state, &protected);
        }
        let aws = StandIn::with([asg]).await;
        let cloud = aws.cloud().await;
        let before = only_group(&cloud).await;
        assert_eq!(before.scale_in, expected, "{instances:?}");

        aws.account().converge();
        let lost = only_group(&cloud).await.live_count() < before.live_count();
        assert_eq!(lost, expected == PicksVictims && !instances.is_empty(), "{instances:?}");
    }
}
