//! Finding scale sets, and reading their VMs.

use windlass_cloud::Cloud;
use windlass_model::{CloudErrorKind, InstanceState};
use windlass_stand_ins::{
    Calls, Fault,
    azure::{SUBSCRIPTION, ScaleSet},
};

use super::{LIST, LIST_VMS, Rig, WEB, set};
use crate::Config;

#[tokio::test]
async fn limits_come_from_the_flag_then_the_tags_then_the_specs() {
    let tagged = |name| ScaleSet::new(name).tag("a", "1").tag("b", "x:y");
    let sets = [
        tagged("from-specs"),
        tagged("from-tags").tag("min", 0).tag("max", " 30"),
        tagged("Named").tag("max", 30),
        ScaleSet::new("one-tag-only").tag("a", "1"),
    ];
    let config = Config {
        discovery: vec!["label:a=1,min=1,max=9".into(), "label:b=x:y,min=2,max=12".into()],
        static_groups: vec!["3:4:NAMED".parse().unwrap(), "0:1:absent".parse().unwrap()],
        ..Config::default()
    };
    let rig = Rig::configured(sets, config, &[]).await.unwrap();
    let groups = rig.cloud.list_groups().await.unwrap().groups;
    let found: Vec<_> = groups.iter().map(|it| (it.id.as_str(), it.min, it.max)).collect();
    assert_eq!(found, [("from-specs", 2, 9), ("from-tags", 0, 30), ("NAMED", 3, 4)]);
    rig.cloud.grow(&groups[2], 3).await.unwrap();
    assert_eq!(rig.state().set("Named").capacity, 3);
}

#[tokio::test]
async fn a_broken_set_is_reported_with_its_fix_and_stops_no_other() {
    let unlimited = ScaleSet::new("unlimited").tag("managed", "yes").tag("min", 0);
    let sets = [set("odd").tag("max", "lots"), set("upturned").tag("min", 21), unlimited];
    let rig = Rig::with(sets.into_iter().chain([set("failing"), set(WEB)])).await;
    rig.inject(Fault::Error(500, "InternalOperationError"), Calls::Group("failing"));
    let listing = rig.cloud.list_groups().await.unwrap();
    assert_eq!((listing.groups.len(), listing.unreadable.len()), (1, 4));
    let fixes = ["write a count", "correct its tags", "max=N", "virtualMachines/read"];
    for ((_, error), fix) in listing.unreadable.iter().zip(fixes) {
        assert!(error.message.contains(fix), "{error}");
    }
}

#[tokio::test]
async fn vms_have_the_provider_ids_of_their_nodes_and_ids_of_their_own() {
    let rig = Rig::with([set(WEB).sized(1), set("Flex").flexible().sized(1)]).await;
    let groups = rig.cloud.list_groups().await.unwrap().groups;
    let compute = format!(
        "azure:///subscriptions/{SUBSCRIPTION}/resourceGroups/shop-nodes/providers/Microsoft.Compute"
    );
    let expected = [
        ("web_0", format!("{compute}/virtualMachineScaleSets/web/virtualMachines/0")),
        ("Flex_00000000", format!("{compute}/virtualMachines/Flex_00000000")),
    ];
    for (index, (id, provider_id)) in expected.iter().enumerate() {
        let vm = &groups[index].instances[0];
        assert_eq!((vm.id.as_str(), vm.provider_id.as_deref()), (*id, Some(&provider_id[..])));
        assert_eq!(vm.zone.as_deref(), Some("westeurope-1"));
    }
}

#[tokio::test]
async fn a_vm_has_failed_only_if_it_is_off_and_lacked_capacity_or_fast_deletion_is_on() {
    let mut web = set(WEB).sized(3);
    let failures = [
        ("AllocationFailed", None),
        ("OSProvisioningTimedOut", Some("stopped")),
        ("AllocationFailed", Some("running")),
    ];
    for (vm, (error, power)) in web.vms.iter_mut().zip(failures) {
        (vm.provisioning_state, vm.error, vm.power) = ("Failed", Some(error), power);
    }
    for (fast, second) in [("false", None), ("true", Some(CloudErrorKind::Rejected))] {
        let setting = [("AZURE_ENABLE_FAST_DELETE_ON_FAILED_PROVISIONING", fast)];
        let group = Rig::with_variables(web.clone(), &setting).await.web().await;
        let kinds = group.instances.iter().map(|it| match &it.state {
            InstanceState::Failed(error) => Some(error.kind),
            _ => None,
        });
        assert_eq!(Vec::from_iter(kinds), [Some(CloudErrorKind::OutOfCapacity), second, None]);
    }
}

#[tokio::test]
async fn protection_old_models_and_risky_set_ups_are_reported() {
    let mut web = set(WEB).tag("cluster-autoscaler-name", "shop").sized(2);
    (web.vms[0].protected, web.vms[1].latest_model) = (true, false);
    web.properties["overprovision"] = true.into();
    web.properties["virtualMachineProfile"]["priority"] = "Spot".into();
    let group = Rig::with([web]).await.web().await;
    let flags: Vec<_> = group.instances.iter().map(|it| (it.protected, it.outdated)).collect();
    assert_eq!((flags, group.clusters), (vec![(true, false), (false, true)], vec!["shop".into()]));
    let [overprovision, spot] = &group.warnings[..] else { panic!("{:?}", group.warnings) };
    assert!(overprovision.contains("overprovision to false") && spot.contains("policy to Delete"));
}

#[tokio::test]
async fn a_set_is_rolling_while_azure_has_vms_to_upgrade() {
    for (mode, os_upgrades, state, latest_model, rolling) in [
        ("Manual", false, "Updating", false, false),
        ("Automatic", false, "Succeeded", false, true),
        ("Rolling", false, "Succeeded", false, true),
        ("Rolling", true, "Updating", true, false),
        ("Manual", true, "Updating", false, true),
        ("Manual", true, "Succeeded", false, false),
    ] {
        let mut web = set(WEB).sized(1);
        (web.provisioning_state, web.vms[0].latest_model) = (state, latest_model);
        web.properties["upgradePolicy"] = serde_json::json!({
            "mode": mode,
            "automaticOSUpgradePolicy": {"enableAutomaticOSUpgrade": os_upgrades},
        });
        let group = Rig::with([web]).await.web().await;
        assert_eq!(
            (group.rolling, group.instances[0].outdated),
            (rolling, !latest_model),
            "{mode}"
        );
        assert_eq!(group.lifecycle.drained_by, None);
    }
}

#[tokio::test]
async fn an_aks_pool_is_left_for_aks_to_drain_and_upgrade() {
    let mut web = set(WEB).tag("aks-managed-poolName", "web").sized(1);
    web.vms[0].latest_model = false;
    let group = Rig::with([web]).await.web().await;
    assert_eq!(group.lifecycle.drained_by, Some("AKS"));
    assert_eq!(group.lifecycle.upgraded_by, Some("AKS"));
    assert!(group.instances[0].outdated && !group.rolling);
}

#[tokio::test]
async fn a_new_vm_profile_is_a_new_machine() {
    let rig = Rig::with([set(WEB)]).await;
    let mut machines = Vec::new();
    for date in ["2026-01-01T00:00:00Z", "2026-02-01T00:00:00Z"] {
        rig.state().set(WEB).properties["virtualMachineProfile"]["timeCreated"] = date.into();
        machines.push(rig.template().await.machine.clone());
    }
    assert_ne!(machines[0], machines[1]);
}

#[tokio::test]
async fn zone_rebalancing_is_warned_of() {
    for enabled in [false, true] {
        let mut web = set(WEB);
        web.properties["resiliencyPolicy"]["automaticZoneRebalancingPolicy"]["enabled"] =
            enabled.into();
        let warnings = Rig::with([web]).await.web().await.warnings;
        assert_eq!(
            warnings.iter().any(|it| it.contains("automaticZoneRebalancingPolicy")),
            enabled
        );
    }
}

#[tokio::test]
async fn deallocated_vms_are_parked_and_stopped_ones_count_and_are_warned_of() {
    use InstanceState::{Running, Stopped};
    let mut web = set(WEB).sized(6);
    let powers = ["running", "starting", "deallocating", "deallocated", "stopped", "stopped"];
    for (vm, power) in web.vms.iter_mut().zip(powers) {
        vm.power = Some(power);
    }
    // Nobody parked this one, so it must go if no Node comes.
    (web.vms[5].provisioning_state, web.vms[5].error) = ("Failed", Some("OSProvisioningTimedOut"));
    let group = Rig::with([web]).await.web().await;
    let states = Vec::from_iter(group.instances.iter().map(|it| it.state.clone()));
    assert_eq!(states, [Running, Running, Stopped, Running]);
    assert_eq!((group.desired, group.lifecycle.parked.provider_ids.len()), (4, 2));
    assert!(group.warnings[0].contains("start them, or delete them"), "{:?}", group.warnings);
}

#[tokio::test]
async fn a_flexible_vms_state_may_come_from_its_instance_view() {
    let mut web = set(WEB).flexible().sized(3);
    web.vms_have_provisioning_state = false;
    (web.vms[1].provisioning_state, web.vms[2].provisioning_state) = ("Creating", "Deleting");
    let group = Rig::with([web]).await.web().await;
    let states = Vec::from_iter(group.instances.iter().map(|it| it.state.clone()));
    assert_eq!(states, [InstanceState::Running, InstanceState::Creating, InstanceState::Deleting]);
}

#[tokio::test]
async fn a_listing_reads_vms_again_only_where_something_has_changed() {
    let rig = Rig::with([set(WEB).sized(2), set("idle").sized(2)]).await;
    let vm_lists = async || {
        rig.let_pass(30).await;
        rig.take_calls();
        rig.cloud.list_groups().await.unwrap();
        rig.calls(LIST_VMS).len()
    };
    assert_eq!([vm_lists().await, vm_lists().await], [2, 0]);
    rig.grow(3).await.unwrap();
    assert_eq!([vm_lists().await, vm_lists().await], [1, 1]);
    rig.settle();
    assert_eq!([vm_lists().await, vm_lists().await], [1, 0]);

    // The read before a write lists them, as far as the allowance goes.
    rig.state().set(WEB).vms[0].protected = true;
    assert!(rig.web().await.instances[0].protected);
}

#[tokio::test]
async fn links_are_followed_at_our_own_endpoint_only() {
    let rig = Rig::with([set(WEB).sized(10)]).await;
    rig.state().link_origin = Some("http://127.0.0.1:1");
    assert_eq!(rig.counts().await, (10, 10));
}

#[tokio::test]
async fn no_call_is_made_before_retry_after_is_over() {
    let rig = Rig::with([set(WEB)]).await;
    rig.state().retry_after = 300;
    rig.inject_times(1, Fault::Throttle, LIST);
    for _ in 0..3 {
        assert_eq!(rig.cloud.list_groups().await.unwrap_err().kind, CloudErrorKind::Throttled);
    }
    assert_eq!(rig.calls(LIST).len(), 1);
}

#[tokio::test]
async fn the_configured_rate_is_kept() {
    let limit = [
        ("CLOUD_PROVIDER_RATE_LIMIT", "true"),
        ("RATE_LIMIT_READ_QPS", "0.0001"),
        ("RATE_LIMIT_READ_BUCKETS", "2"),
    ];
    let rig = Rig::with_variables(set(WEB), &limit).await;
    rig.web().await;
    rig.web().await;
    assert_eq!(rig.cloud.list_groups().await.unwrap_err().code, "RateLimited");
    assert_eq!(rig.calls(LIST).len(), 2);
}

#[tokio::test]
async fn an_answer_that_is_not_azures_is_neither_an_empty_list_nor_an_acceptance() {
    let rig = Rig::with([set(WEB)]).await;
    let group = rig.web().await;
    rig.inject(Fault::Garble, Calls::All);
    assert_eq!(rig.cloud.list_groups().await.unwrap_err().code, "BadAnswer");
    assert_eq!(rig.cloud.grow(&group, 1).await.unwrap_err().code, "BadAnswer");
    rig.heal();
    rig.inject(Fault::Error(200, "NoValue"), LIST);
    assert_eq!(rig.cloud.list_groups().await.unwrap_err().code, "BadAnswer");
}
