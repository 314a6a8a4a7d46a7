//! Which instances are outdated, and when that may be acted on.

use serde_json::json;

use super::{
    policies::documented_policy,
    stand_in::{Asg, members, tag, template_ref},
    *,
};

fn from(version: &str) -> String {
    tag("LaunchTemplate", template_ref("workers", version))
}

/// `workers` has two versions.
async fn account(asg: Asg) -> StandIn {
    let aws = StandIn::with([asg.wanting(2)]).await;
    aws.account().templates.get_mut("workers").unwrap().push(tag("instanceType", "m5.large"));
    aws
}

fn launch(aws: &StandIn, id: &str, more: &str) {
    aws.account().groups[0].instances.push((id.into(), tag("LifecycleState", "InService") + more));
}

/// The outdated instances, and whether the group is rolling.
fn verdict(group: &Group) -> (String, bool) {
    let outdated = group.instances.iter().filter(|it| it.outdated).map(|it| it.id.as_str());
    (Vec::from_iter(outdated).join(" "), group.rolling)
}

async fn after(minutes: u64, cloud: &AwsCloud) -> (String, bool) {
    let_pass(Duration::from_mins(minutes)).await;
    verdict(&only_group(cloud).await)
}

#[tokio::test]
async fn an_instance_whose_type_image_or_zone_has_left_the_group_is_outdated() {
    let typed = |name| from("1") + &tag("InstanceType", name);
    let own = tag("LaunchTemplateSpecification", template_ref("workers", "2"));
    let aws = account(Asg::new("web").mixing([
        tag("InstanceType", "m5.large") + &tag("ImageId", "ami-2"),
        tag("InstanceType", "m6g.large") + &own,
    ]))
    .await;
    launch(&aws, "current", &(typed("m5.large") + &tag("ImageId", "ami-2")));
    launch(&aws, "overridden", &(from("2") + &tag("InstanceType", "m6g.large")));
    launch(&aws, "untold", &from("1"));
    launch(&aws, "attached", &tag("InstanceType", "c5.large"));
    launch(&aws, "type", &typed("c5.large"));
    launch(&aws, "image", &(typed("m5.large") + &tag("ImageId", "ami-1")));
    launch(&aws, "zone", &(typed("m5.large") + &tag("AvailabilityZone", "us-west-2d")));
    assert_eq!(after(0, &aws.cloud().await).await.0, "type image zone");
}

#[tokio::test]
async fn nothing_is_outdated_beside_a_version_that_is_unknown_or_missing() {
    for (version, policy) in [("$Latest", "### Minimal policy"), ("3", "### Full policy")] {
        let aws = account(Asg::new("web").launching("workers", version)).await;
        aws.account().policy = Some(documented_policy(policy));
        launch(&aws, "i-1", &from("1"));
        assert_eq!(after(0, &aws.cloud().await).await, (String::new(), false));
    }
}

#[tokio::test]
async fn an_instance_that_is_newer_than_the_cached_version_is_never_left_to_be_replaced() {
    for (version, meanwhile) in [("$Latest", ("", false)), ("$Default", ("new", true))] {
        let aws = account(Asg::new("web").launching("workers", version)).await;
        aws.account().default_version = Some(2);
        launch(&aws, "old", &from("2"));
        let cloud = aws.cloud().await;
        assert_eq!(after(0, &cloud).await, (String::new(), false));

        aws.account().templates.get_mut("workers").unwrap().push(tag("instanceType", "m5.large"));
        aws.account().default_version = Some(3);
        launch(&aws, "new", &from("3"));
        assert_eq!(after(0, &cloud).await, (meanwhile.0.into(), meanwhile.1));
        assert_eq!(after(1, &cloud).await.0, "old");
        assert_eq!(after(1, &cloud).await, ("old".into(), false));
    }
}

#[tokio::test]
async fn a_group_is_rolling_until_a_refresh_is_ruled_out_and_not_for_our_own_roll() {
    let aws = account(Asg::new("web").launching("workers", "1")).await;
    ["a", "b"].into_iter().for_each(|id| launch(&aws, id, &from("1")));
    let cloud = aws.cloud().await;
    let read = async || verdict(&cloud.read_groups(&["web".into()]).await.unwrap().groups[0]);
    assert_eq!(after(0, &cloud).await, (String::new(), false));

    aws.account().groups[0].launches = from("2");
    assert_eq!(read().await, ("a b".into(), true));
    assert_eq!(after(0, &cloud).await, ("a b".into(), false));
    launch(&aws, "c", &from("2"));
    aws.account().groups[0].instances.remove(0);
    assert_eq!(read().await, ("b".into(), false));
}

#[tokio::test]
async fn where_a_refresh_cannot_be_ruled_out_nothing_is_replaced_and_scale_down_resumes() {
    let action = "autoscaling:DescribeInstanceRefreshes";
    for (policy, hours_since_refresh, is_certain) in [
        ("### Minimal policy", 49, false),
        ("### Full policy", 2, false),
        ("### Full policy", 49, true),
    ] {
        let aws = account(Asg::new("web").launching("workers", "1")).await;
        aws.account().policy = Some(documented_policy(policy));
        aws.account().policy.as_mut().unwrap().retain(|it| it != action);
        aws.record(
            "web",
            "Successful",
            "Terminating EC2 instance: i-0",
            hours_since_refresh * 3600,
        );
        aws.account().activities[0].cause = "in response to an instance refresh.";
        launch(&aws, "i-1", &from("2"));
        let cloud = aws.cloud().await;
        assert_eq!(after(0, &cloud).await, ("i-1".into(), !is_certain));
        assert_eq!(after(10, &cloud).await, (if is_certain { "i-1" } else { "" }.into(), false));
        let warnings = only_group(&cloud).await.warnings;
        assert_eq!(warnings.iter().any(|it| it.contains(action)), !is_certain);
    }
}

#[tokio::test]
async fn a_managed_node_group_is_rolling_until_eks_has_been_asked_again() {
    let asg =
        Asg::new("web").tagged("eks:cluster-name", "shop").tagged("eks:nodegroup-name", "web");
    let aws = account(asg.launching("workers", "1")).await;
    let path = "/clusters/shop/node-groups/web";
    aws.account().nodegroups.insert(path.into(), json!({"status": "ACTIVE"}));
    launch(&aws, "i-1", &from("1"));
    let cloud = aws.cloud().await;
    only_group(&cloud).await;
    aws.account().groups[0].launches = from("2");
    assert_eq!(after(0, &cloud).await, ("i-1".into(), true));
    assert_eq!(after(1, &cloud).await, ("i-1".into(), false));
}

#[tokio::test]
async fn a_group_is_rolling_while_a_root_volume_is_replaced() {
    let aws = account(Asg::new("web").with_instance("i-1", "ReplacingRootVolume:Wait", "")).await;
    assert!(only_group(&aws.cloud().await).await.rolling);
}

async fn with_image_parameter(policy: Vec<String>) -> StandIn {
    let aws = account(Asg::new("web")).await;
    aws.account().templates.get_mut("workers").unwrap()[1] += &tag("imageId", "resolve:ssm:/ami");
    aws.account().parameters.insert("/ami", "ami-1");
    aws.account().instance_images.insert("i-1".into(), "ami-1".into());
    aws.account().policy = Some([documented_policy("### Full policy"), policy].concat());
    launch(&aws, "i-1", &from("2"));
    launch(&aws, "i-unlisted", &from("2"));
    aws
}

#[tokio::test]
async fn a_new_image_behind_an_ssm_parameter_outdates_the_instances() {
    let aws = with_image_parameter(documented_policy("## Outdated instances")).await;
    let cloud = aws.cloud().await;
    let first = only_template(&cloud).await;
    assert_eq!(after(0, &cloud).await, (String::new(), false));
    aws.account().parameters.insert("/ami", "ami-2");
    after(1, &cloud).await;
    assert_eq!(after(1, &cloud).await, ("i-1".into(), false));
    assert_ne!(only_template(&cloud).await.machine, first.machine);

    aws.account().parameters.insert("/ami", "hunter2");
    assert_eq!(after(1, &cloud).await, (String::new(), false));
    assert!(!only_template(&cloud).await.machine.contains("hunter2"));
}

#[tokio::test]
async fn without_either_permission_an_ssm_parameter_outdates_nothing() {
    for granted in ["ssm:GetParameter", "ec2:DescribeInstances"] {
        let aws = with_image_parameter(vec![granted.into()]).await;
        aws.account().parameters.insert("/ami", "ami-2");
        let cloud = aws.cloud().await;
        assert_eq!(after(0, &cloud).await, (String::new(), false));
        assert!(only_group(&cloud).await.template.is_ok());
        let found = examined(&cloud, Depth::Full, &["GetParameter", "DescribeInstances"]).await;
        assert!(
            matches!(found.last(), Some((_, Access::Denied { needed: false, .. }))),
            "{found:?}"
        );
    }
}

#[tokio::test]
async fn the_machine_changes_with_all_that_shapes_a_new_instance() {
    let subnets = |list| Asg::new("web").with(&tag("VPCZoneIdentifier", list));
    let mixed = |xml: String| Asg::new("web").mixing([xml]);
    let made_by = |maker| {
        let least = tag("VCpuCount", tag("Min", 2)) + &tag("MemoryMiB", tag("Min", 4096));
        mixed(tag("InstanceRequirements", least + &members("CpuManufacturers", [maker])))
    };
    let remade = Asg { launches: from("2").replace("lt-workers", "lt-again"), ..Asg::new("web") };
    let mut machines = Vec::new();
    for asg in [
        subnets("subnet-a,subnet-b"),
        subnets("subnet-b,subnet-a"),
        subnets("subnet-a"),
        Asg::new("web"),
        remade,
        mixed(tag("ImageId", "ami-1")),
        mixed(tag("ImageId", "ami-2")),
        made_by("amd"),
        made_by("intel"),
    ] {
        let aws = account(asg).await;
        let versions = aws.account().templates["workers"].clone();
        aws.account().templates.insert("again".into(), versions);
        machines.push(only_template(&aws.cloud().await).await.machine.clone());
    }
    assert_eq!(machines[0], machines[1]);
    assert_eq!(std::collections::BTreeSet::from_iter(&machines).len(), 8, "{machines:#?}");
}
