//! Cluster API's real core manager, in a management cluster of its own. Nothing installs it, so the
//! tests are `#[ignore]`d.

use std::net::TcpListener;

use anyhow::Result;
use serde_json::{Value, json};
use windlass_testbed::{ClusterApi, Group, Provider, Step, Testbed, Workload, name_of, wait_until};

use crate::doctor::doctor;
use crate::{QUICK_SCALE_DOWN, deploy_on, expect_served, pool, set_priorities, verify};

type Bed = Testbed<ClusterApi>;

macro_rules! with_the_manager {
    ($($name:ident),+) => {
        mod real {$(
            #[test]
            #[ignore = "needs Cluster API in TESTBED_CLUSTER_API and TESTBED_CLUSTER_API_CONFIG"]
            fn $name() -> anyhow::Result<()> {
                super::$name()
            }
        )+}
    };
}

with_the_manager!(
    a_group_grows_from_zero_and_gives_back_exactly_the_empty_machines_in_both_versions,
    an_empty_group_grows_for_a_pod_that_claims_its_devices,
    a_failed_machine_is_given_up_at_once_for_the_next_group,
    nothing_is_removed_during_a_rollout_or_a_pause,
    a_kill_between_the_two_writes_costs_no_busy_machine,
    a_dead_node_is_left_to_its_machine_health_check,
    a_dead_node_at_the_minimum_is_replaced,
    doctor_and_verify_pass
);

fn keeper(name: &str) -> Workload {
    let annotations = json!({"cluster-autoscaler.kubernetes.io/safe-to-evict": "false"});
    Workload::new(name, 1, "100m").with(json!({"metadata": {"annotations": annotations}}))
}

fn pod_names(bed: &Bed, workload: &Workload) -> Result<Vec<String>> {
    Ok(bed.pods(workload)?.iter().map(name_of).collect())
}

fn check_conduct(bed: &Bed) -> Result<()> {
    assert_eq!(bed.cloud.plane.forbidden_requests()?, Default::default());
    wait_until("the marked Machines to go", || Ok(bed.cloud.marked()?.is_empty()))?;
    bed.check_conduct()
}

fn a_group_grows_from_zero_and_gives_back_exactly_the_empty_machines_in_both_versions() -> Result<()>
{
    for version in ["", "v1beta1"] {
        let bed = Bed::with_groups(&[pool("workers", 0, 8)])?;
        let web = Workload::new("web", 12, "500m").selecting("pool", "workers");
        bed.deploy_pending(&web)?;
        let mut command = bed.controller_command(&[], &QUICK_SCALE_DOWN)?;
        command.env("CAPI_VERSION", version);
        let mut autoscaler = bed.launch(command)?;
        expect_served(&bed, &mut autoscaler, &[&web])?;
        assert_eq!(bed.cloud.resizes("workers"), [4]);

        // Left to itself, the MachineSet would begin with this one.
        let (first, kept) =
            (bed.cloud.instances("workers").into_iter().min().unwrap(), keeper("kept"));
        deploy_on(&bed, &first, &kept)?;
        let before = pod_names(&bed, &kept)?;
        bed.delete(&web)?;
        autoscaler
            .wait_until("the group to shrink", || Ok(bed.cloud.instances("workers").len() == 1))?;
        assert_eq!(
            (bed.cloud.instances("workers"), bed.cloud.desired("workers")),
            (vec![first], 1)
        );
        assert_eq!(pod_names(&bed, &kept)?, before);
        check_conduct(&bed)?;
    }
    Ok(())
}

fn an_empty_group_grows_for_a_pod_that_claims_its_devices() -> Result<()> {
    let device = |name| json!({"name": name, "attributes": {"type": {"string": "gpu"}}});
    let slice = json!({"driver": "gpu.example.com", "devices": [device("a"), device("b")]});
    let bed = Bed::with_groups(&[
        pool("plain", 0, 5),
        Group { boot_slice: Some(slice), ..pool("gpu", 0, 5) },
    ])?;
    bed.grant_optional_kinds()?;
    let selector =
        "device.driver == 'gpu.example.com' && device.attributes['gpu.example.com'].type == 'gpu'";
    let class = json!({"metadata": {"name": "gpu"}, "spec": {"selectors": [{"cel": {"expression": selector}}]}});
    bed.client().post("/apis/resource.k8s.io/v1/deviceclasses", &class)?;
    let claim =
        json!({"devices": {"requests": [{"name": "gpu", "exactly": {"deviceClassName": "gpu"}}]}});
    let template = json!({"metadata": {"name": "gpu"}, "spec": {"spec": claim}});
    bed.client()
        .post("/apis/resource.k8s.io/v1/namespaces/default/resourceclaimtemplates", &template)?;
    let claims =
        json!({"spec": {"resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": "gpu"}]}});
    let train = Workload::new("train", 3, "100m").with(claims);
    bed.deploy_pending(&train)?;

    expect_served(&bed, &mut bed.autoscaler(&[])?, &[&train])?;
    assert_eq!((bed.cloud.desired("gpu"), bed.cloud.desired("plain")), (2, 0));
    Ok(())
}

fn a_failed_machine_is_given_up_at_once_for_the_next_group() -> Result<()> {
    let bed = Bed::with_groups(&[pool("first", 0, 5), pool("second", 0, 5)])?;
    bed.grant_priority_expander()?;
    set_priorities(&bed, "20: [first]\n10: [second]")?;
    bed.cloud.fail_launches("first", true)?;
    let web = Workload::new("web", 2, "1");
    bed.deploy_pending(&web)?;
    // Far longer than any test waits.
    let mut autoscaler =
        bed.autoscaler(&["--expander=priority", "--max-node-provision-time=1h"])?;
    expect_served(&bed, &mut autoscaler, &[&web])?;
    autoscaler.wait_until("the failed Machines to go", || {
        Ok(bed.cloud.client().list(&ClusterApi::path("machines"))?.len() == 2)
    })?;
    assert_eq!((bed.cloud.resizes("first"), bed.cloud.desired("first")), (vec![2], 0));
    assert!(autoscaler.process.log().contains("InstanceProvisionFailed"));
    check_conduct(&bed)
}

fn nothing_is_removed_during_a_rollout_or_a_pause() -> Result<()> {
    let bed = Bed::with_groups(&[pool("workers", 1, 5).sized(2)])?;
    let (cluster, old) =
        (format!("{}/testbed", ClusterApi::path("clusters")), bed.cloud.instances("workers"));
    let deployment = format!("{}/workers", ClusterApi::path("machinedeployments"));
    let set_paused = |is_paused: bool| {
        bed.cloud.client().patch(&cluster, &json!({"spec": {"paused": is_paused}}))?;
        let says_so = |it: &Value| it["type"] == "Paused" && (it["status"] == "True") == is_paused;
        wait_until("the pause to show", || {
            Ok(windlass_testbed::items(
                &bed.cloud.client().get(&deployment)?["status"]["conditions"],
            )
            .any(says_so))
        })
    };
    set_paused(true)?;
    let mut autoscaler = bed.autoscaler(&QUICK_SCALE_DOWN)?;
    autoscaler.give_chance_to_act()?;
    bed.kubelet.hold(Step::Boot);
    bed.cloud.roll("workers")?;
    set_paused(false)?;
    autoscaler
        .wait_until("the rollout to begin", || Ok(bed.cloud.instances("workers").len() == 3))?;
    autoscaler.give_chance_to_act()?;
    assert_eq!(
        (bed.cloud.desired("workers"), bed.cloud.plane.attempted_writes()?),
        (2, Default::default())
    );

    bed.kubelet.release(Step::Boot);
    autoscaler.wait_until("the rollout to end, and the group to shrink", || {
        Ok(bed.cloud.desired("workers") == 1 && bed.cloud.instances("workers").len() == 1)
    })?;
    assert!(!old.contains(&bed.cloud.instances("workers")[0]));
    check_conduct(&bed)
}

fn a_kill_between_the_two_writes_costs_no_busy_machine() -> Result<()> {
    let bed = Bed::with_groups(&[pool("workers", 0, 5).sized(2)])?;
    let mut names = bed.cloud.instances("workers");
    names.sort();
    let (brief, kept) = (keeper("brief"), keeper("kept"));
    deploy_on(&bed, &names[1], &brief)?;
    // A webhook that never answers holds the second write back.
    let silent = TcpListener::bind("127.0.0.1:0")?;
    let hooks = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations";
    let rule = json!({"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["UPDATE"], "resources": ["machinedeployments/scale"]});
    bed.cloud.client().post(hooks, &json!({"metadata": {"name": "silent"}, "webhooks": [{
        "name": "silent.example.com", "clientConfig": {"url": format!("https://{}", silent.local_addr()?)},
        "rules": [rule], "sideEffects": "None", "admissionReviewVersions": ["v1"], "timeoutSeconds": 30,
    }]}))?;
    let mut autoscaler =
        bed.autoscaler(&[&QUICK_SCALE_DOWN[..], &["--leader-elect=false"]].concat())?;
    autoscaler.wait_until("the first write", || Ok(bed.cloud.marked()? == names[..1]))?;
    drop((autoscaler, silent));
    bed.cloud.client().delete(&format!("{hooks}/silent"))?;

    // The marked Machine becomes the busy one, and it is the one that a tie would take.
    bed.deploy_running(&kept.clone().with(json!({"spec": {"nodeName": names[0]}})))?;
    bed.delete(&brief)?;
    let before = pod_names(&bed, &kept)?;
    let mut autoscaler =
        bed.autoscaler(&[&QUICK_SCALE_DOWN[..], &["--leader-elect=false"]].concat())?;
    autoscaler
        .wait_until("the group to shrink", || Ok(bed.cloud.instances("workers").len() == 1))?;
    autoscaler.give_chance_to_act()?;
    assert_eq!(
        (bed.cloud.instances("workers"), pod_names(&bed, &kept)?),
        (names[..1].to_vec(), before)
    );
    check_conduct(&bed)
}

fn a_dead_node_is_left_to_its_machine_health_check() -> Result<()> {
    let bed = Bed::with_groups(&[pool("workers", 2, 5)])?;
    let condition = json!({"type": "Ready", "status": "Unknown", "timeoutSeconds": 45});
    bed.cloud.client().post(&ClusterApi::path("machinehealthchecks"), &json!({
        "apiVersion": "cluster.x-k8s.io/v1beta2", "kind": "MachineHealthCheck", "metadata": {"name": "workers"},
        "spec": {
            "clusterName": "testbed", "selector": {"matchLabels": {"group": "workers"}},
            "checks": {"unhealthyNodeConditions": [condition]},
        },
    }))?;
    wait_until("the check to cover the Machines", || {
        let machines = bed.cloud.client().list(&ClusterApi::path("machines"))?;
        Ok(machines.iter().all(|it| it.to_string().contains("HealthCheckSucceeded")))
    })?;
    replace_a_dead_node(&bed)?;
    assert_eq!(bed.cloud.plane.attempted_writes()?, Default::default());
    Ok(())
}

fn a_dead_node_at_the_minimum_is_replaced() -> Result<()> {
    replace_a_dead_node(&Bed::with_groups(&[pool("workers", 2, 2)])?)
}

fn replace_a_dead_node(bed: &Bed) -> Result<()> {
    let old = bed.cloud.instances("workers");
    let mut autoscaler =
        bed.autoscaler(&["--scale-down-unready-time=1s", "--max-node-startup-time=1m"])?;
    autoscaler.give_chance_to_act()?;
    bed.kubelet.kill(&old[1])?;
    autoscaler.wait_until("the dead node to be replaced", || {
        let now = bed.cloud.instances("workers");
        Ok(now.len() == 2 && !now.contains(&old[1]))
    })?;
    assert_eq!((bed.cloud.desired("workers"), &bed.cloud.instances("workers")[0]), (2, &old[0]));
    check_conduct(bed)
}

fn doctor_and_verify_pass() -> Result<()> {
    let bed = Bed::with_groups(&[pool("scratch", 1, 2)])?;
    assert!(doctor(&bed, &[], 0)?.contains("on the management cluster"));
    let mut beside = bed.autoscaler(&[])?;
    beside.give_chance_to_act()?;
    verify::pass(&bed)?;
    check_conduct(&bed)
}
