//! What `doctor` is told.

use windlass_cloud::Examination;
use windlass_model::{CloudErrorKind, StaticGroup};

use super::{
    stand_in::{Asg, Fault},
    *,
};

const ENABLED: &str = "k8s.io/cluster-autoscaler/enabled";

async fn examine(aws: &StandIn, config: Config) -> Examination {
    let cloud = aws.cloud_with(config).await;
    cloud.examine(&all_groups(&cloud).await, Depth::Full).await
}

fn of_cluster(group: &str, cluster: &str) -> Asg {
    let cluster = format!("k8s.io/cluster-autoscaler/{cluster}");
    Asg::new(group).tagged(ENABLED, "").tagged(&cluster, "")
}

async fn near_misses(aws: &StandIn, cluster: &str) -> Vec<String> {
    let discovery = vec![format!("asg:tag={ENABLED},k8s.io/cluster-autoscaler/{cluster}")];
    let found = examine(aws, Config { discovery, ..Config::default() }).await;
    found.near_misses.iter().map(ToString::to_string).collect()
}

#[tokio::test]
async fn with_every_permission_only_reads_are_made_and_writes_stay_unknown() {
    let aws = StandIn::with([Asg::new("web")]).await;
    let found = examine(&aws, by_tag()).await;

    assert_eq!(found.identities, [Ok("arn:aws:iam::1:user/windlass".into())]);
    let ungranted = found.permissions.iter().filter(|it| it.access != Access::Granted);
    let ungranted = ungranted.map(|it| (&*it.action, matches!(it.access, Access::Unknown(_))));
    let writes = [
        "autoscaling:SetDesiredCapacity",
        "autoscaling:TerminateInstanceInAutoScalingGroup",
        "autoscaling:LaunchInstances",
    ];
    assert_eq!(Vec::from_iter(ungranted), writes.map(|action| (action, true)));
    let is_read = |action: &str| action.starts_with("Describe") || action.starts_with("Get");
    assert!(aws.account().calls.iter().all(|call| is_read(&call.action)));
}

#[tokio::test]
async fn every_denied_read_is_named_and_is_needed_only_if_the_groups_use_it() {
    let aws = StandIn::with([Asg::new("web").wanting(1)]).await;
    aws.account().policy = Some(vec!["autoscaling:DescribeAutoScalingGroups".into()]);
    let found = examine(&aws, by_tag()).await;

    let denied = found.permissions.iter().filter_map(|it| match it.access {
        Access::Denied { needed, .. } => Some((&*it.action, needed)),
        _ => None,
    });
    let expected = [
        ("autoscaling:DescribeScalingActivities", true),
        ("autoscaling:DescribeInstanceRefreshes", false),
        ("autoscaling:DescribeLaunchConfigurations", false),
        ("ec2:DescribeLaunchTemplateVersions", true),
        ("ec2:DescribeInstanceTypes", false),
        ("ec2:DescribeImages", false),
        ("ec2:GetInstanceTypesFromInstanceRequirements", false),
    ];
    assert_eq!(Vec::from_iter(denied), expected);
}

#[tokio::test]
async fn refused_credentials_are_not_taken_for_a_missing_permission() {
    let aws = StandIn::with([Asg::new("web")]).await;
    aws.fail("DescribeImages", [Fault::Error(403, "InvalidClientTokenId")]);
    let found = examine(&aws, by_tag()).await;
    let images = found.permissions.iter().find(|it| it.action == "ec2:DescribeImages").unwrap();
    assert!(matches!(images.access, Access::Unknown(_)), "{images:?}");
}

#[tokio::test]
async fn without_a_group_all_others_are_near_misses_the_nearest_first() {
    let aws = StandIn::with([Asg::new("bare"), of_cluster("web", "shop")]).await;
    let [web, bare] = near_misses(&aws, "shpo").await.try_into().unwrap();
    assert!(web.starts_with("web is not managed: it is tagged for the cluster shop, not shpo"));
    assert!(bare.contains(&format!("it lacks the tag {ENABLED}")), "{bare}");
}

#[tokio::test]
async fn beside_a_group_only_a_half_tagged_one_is_a_near_miss() {
    let half = Asg::new("half").tagged(ENABLED, "");
    let groups = [Asg::new("bare"), of_cluster("web", "shop"), of_cluster("theirs", "lab"), half];
    let misses = near_misses(&StandIn::with(groups).await, "shop").await;
    assert_eq!(misses, ["half is not managed: it lacks the tag k8s.io/cluster-autoscaler/shop"]);
}

#[tokio::test]
async fn a_misspelled_name_finds_its_group() {
    let aws = StandIn::with([Asg::new("workers"), Asg::new("database")]).await;
    let static_groups = vec![StaticGroup { min: 0, max: 1, name: "wokrers".into() }];
    let found = examine(&aws, Config { static_groups, ..Config::default() }).await;
    assert_eq!(Vec::from_iter(found.near_misses.iter().map(|it| &*it.group)), ["workers"]);
}

#[tokio::test]
async fn the_history_has_the_latest_failure_and_the_ages_of_instances() {
    let aws = StandIn::with([Asg::new("web")]).await;
    aws.record("web", "Successful", "Launching a new EC2 instance: i-1", 7200);
    aws.record("web", "Failed", "Launching a new EC2 instance", 3600);
    let history = async || examine(&aws, by_tag()).await.histories.remove(0).1.unwrap();

    let hours = |age: Duration| (age.as_secs_f64() / 3600.0).round();
    let found = history().await;
    let (failure, (instance, age)) = (found.latest_failure.unwrap(), &found.instance_ages[0]);
    assert_eq!((failure.error.kind, failure.overcome), (CloudErrorKind::OutOfCapacity, false));
    assert_eq!((hours(failure.age), instance.as_str(), hours(*age)), (1.0, "i-1", 2.0));
    aws.record("web", "Successful", "Launching a new EC2 instance: i-2", 60);
    assert!(history().await.latest_failure.unwrap().overcome);
}
