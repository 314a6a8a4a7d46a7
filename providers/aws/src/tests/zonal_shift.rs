//! Zonal shifts.

use jiff::SignedDuration;
use serde_json::{Value, json};

use super::{
    policies::documented_policy,
    stand_in::{Asg, Fault, members, tag},
    *,
};

const ACTION: &str = "GetManagedResource";
const CLUSTER: &str = "arn%3Aaws%3Aeks%3Aus-west-2%3A1%3Acluster%2Fshop";
const GROUP: &str = "arn%3Aaws%3Aautoscaling%3Aus-west-2%3A1%3AautoScalingGroup%3A0%3A\
    autoScalingGroupName%2Fweb.a%20b";

fn flag(zonal_shift: Option<bool>) -> LifecycleConfig {
    LifecycleConfig { zonal_shift, ..LifecycleConfig::default() }
}

fn shift(zone: u8, status: &str) -> Value {
    json!({"awayFrom": format!("usw2-az{zone}"), "appliedStatus": status})
}

/// The group has a shift from zone b for three hours, and its cluster an autoshift from zone a. The
/// group lists its zones' ids in another order than their names.
async fn shifted(is_turned_on: bool) -> StandIn {
    let asg = Asg { zones: vec!["us-west-2a", "us-west-2b", "us-west-2c"], ..Asg::new("web.a b") }
        .tagged("kubernetes.io/cluster/shop", "owned")
        .with(&members("AvailabilityZoneIds", ["usw2-az1", "usw2-az2", "usw2-az3"]))
        .with(&tag("AvailabilityZoneImpairmentPolicy", tag("ZonalShiftEnabled", is_turned_on)));
    let aws = StandIn::with([asg]).await;
    let mut account = aws.account();
    account.policy = Some(["### Full policy", "## Zonal shift"].map(documented_policy).concat());
    account.zones =
        vec![("us-west-2a", "usw2-az2"), ("us-west-2b", "usw2-az3"), ("us-west-2c", "usw2-az1")];
    let mut manual = shift(3, "APPLIED");
    manual["expiryTime"] = (account.now().as_second() as f64 + 10_800.5).into();
    account.shifts.insert(GROUP.into(), json!({"zonalShifts": [manual, shift(1, "NOT_APPLIED")]}));
    account.shifts.insert(CLUSTER.into(), json!({"autoshifts": [shift(2, "APPLIED")]}));
    drop(account);
    aws
}

/// The last letter of each.
async fn zones(cloud: &AwsCloud) -> String {
    let zones = only_group(cloud).await.lifecycle.shifted_zones;
    zones.iter().map(|it| it.strip_prefix(REGION).unwrap()).collect()
}

#[tokio::test]
async fn the_flag_or_else_the_group_decides_whose_shifts_are_read() {
    for (given, is_turned_on, expected, calls) in [
        (None, true, "ab", 2),
        (None, false, "", 0),
        (Some(true), true, "ab", 2),
        (Some(true), false, "a", 1),
        (Some(false), true, "", 0),
    ] {
        let aws = shifted(is_turned_on).await;
        assert_eq!(zones(&aws.cloud_following(flag(given)).await).await, expected, "{given:?}");
        assert_eq!(aws.calls(ACTION).len(), calls);
    }
}

#[tokio::test]
async fn an_instance_tells_its_zones_id() {
    let aws = shifted(false).await;
    let instance = tag("LifecycleState", "InService") + &tag("AvailabilityZoneId", "usw2-az2");
    aws.account().groups[0].instances.push(("i-1".into(), instance));
    aws.fail("DescribeAvailabilityZones", [Fault::Error(403, "UnauthorizedOperation")]);
    assert_eq!(zones(&aws.cloud_following(flag(Some(true))).await).await, "a");
}

#[tokio::test]
async fn a_shift_that_is_cancelled_ends() {
    let aws = shifted(true).await;
    let cloud = aws.cloud().await;
    assert_eq!(zones(&cloud).await, "ab");
    aws.account().shifts = [(GROUP.into(), json!({"zonalShifts": []}))].into();
    let_pass(Duration::from_secs(30)).await;
    assert_eq!(zones(&cloud).await, "");
}

#[tokio::test]
async fn while_reads_fail_a_shift_counts_until_it_expires() {
    let aws = shifted(true).await;
    let cloud = aws.cloud().await;
    assert_eq!(zones(&cloud).await, "ab");
    aws.fail(ACTION, [Fault::Error(500, "InternalServerException"); 20]);
    for expected in ["ab", "b", "b", ""] {
        aws.account().clock_ahead += SignedDuration::from_mins(50);
        let_pass(Duration::from_mins(50)).await;
        assert_eq!(zones(&cloud).await, expected);
    }
}

#[tokio::test]
async fn a_listing_does_not_wait_for_shifts() {
    let aws = shifted(true).await;
    aws.fail(ACTION, [Fault::Slow(Duration::from_millis(500)); 2]);
    let cloud = aws.cloud_following(flag(Some(true))).await;
    let groups = std::mem::take(&mut aws.account().groups);
    // The other lookups are done before there is a shift to ask for.
    aws.account().groups.push(Asg::new("other"));
    all_groups(&cloud).await;
    aws.account().groups = groups;
    assert!(cloud.list_groups().await.unwrap().groups[0].lifecycle.shifted_zones.is_empty());
    assert_eq!(zones(&cloud).await, "ab");
}

#[tokio::test]
async fn a_denial_is_a_failure_and_is_soon_tried_again_only_with_the_flag() {
    for (given, calls) in [(None, 2), (Some(true), 4)] {
        let aws = shifted(true).await;
        aws.account().policy = Some(documented_policy("### Full policy"));
        let cloud = aws.cloud_following(flag(given)).await;
        assert_eq!(zones(&cloud).await, "");
        let_pass(Duration::from_mins(30)).await;
        assert_eq!((&*zones(&cloud).await, aws.calls(ACTION).len()), ("", calls));

        let found = examined(&cloud, Depth::Full, &[ACTION, "Zones"]).await;
        let [(_, Access::Denied { needed, .. })] = found[..] else { panic!("{found:?}") };
        assert_eq!(needed, given.is_some());
    }
}

#[tokio::test]
async fn doctor_says_if_the_flag_has_nothing_to_follow() {
    let aws = shifted(false).await;
    let cloud = aws.cloud_following(flag(Some(true))).await;
    let found = examined(&cloud, Depth::Full, &[ACTION, "Zones"]).await;
    assert!(matches!(found[..], [(_, Access::Granted), (_, Access::Granted)]), "{found:?}");
    aws.account().shifts.clear();
    let found = examined(&cloud, Depth::Full, &[ACTION]).await;
    assert!(
        matches!(&found[..], [(_, Access::Unknown(why))] if why.contains("turned on for none"))
    );
}
