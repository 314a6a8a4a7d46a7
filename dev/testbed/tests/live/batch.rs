//! Devices, gangs, ProvisioningRequests, quotas and the scheduler's configuration.
//!
//! Each story runs with windlass, and in an ignored test with Cluster Autoscaler. Where it expects
//! two things, `docs/migration.md` lists the difference.

use std::fs;

use anyhow::Result;
use serde_json::{Value, json};
use windlass_scenarios::manifests::{self, ATOMIC, CHECK, DRIVER, GangApi, with};
use windlass_testbed::{Autoscaler, Group, Machine, Step, Testbed, Workload, items, text};

use crate::{
    QUICK_SCALE_DOWN,
    definitions::{define_loosely, install_published},
    doctor::doctor,
    explain::expect_answer,
    original::{self, Original},
    pool,
    snapshot::printed,
};

const REQUESTS: &str = "/apis/autoscaling.x-k8s.io/v1/namespaces/default/provisioningrequests";

#[derive(Clone, Copy, PartialEq)]
enum Run {
    Windlass,
    /// With Cluster Autoscaler's own definitions.
    WindlassAsDropIn,
    ClusterAutoscaler,
}

impl Run {
    fn testbed(self, groups: &[Group]) -> Result<Testbed> {
        let bed = Testbed::start(&[&[pool("general", 1, 3)], groups].concat())?;
        bed.grant_optional_kinds()?;
        bed.grant_requests_and_quotas()?;
        if self == Self::Windlass {
            define_loosely(&bed, ["autoscaling.x-k8s.io", "v1", "ProvisioningRequest"])?;
            define_loosely(&bed, ["autoscaling.x-k8s.io", "v1alpha1", "CapacityQuota"])?;
        } else {
            install_published(&bed, original::DEFINITIONS, |_| {})?;
        }
        Ok(bed)
    }

    fn start(self, bed: &Testbed, flags: &[&str]) -> Result<Autoscaler> {
        match self {
            Self::ClusterAutoscaler => {
                let endpoints = bed.cloud_config_flag()?;
                Original::named_by(original::NEW)?.start(bed, &[flags, &[&endpoints]].concat())
            }
            _ => bed.autoscaler(flags),
        }
    }

    fn is_ours(self) -> bool {
        self != Self::ClusterAutoscaler
    }
}

macro_rules! stories {
    ($($story:ident),+) => {$(
        mod $story {
            use super::*;

            #[test]
            fn with_windlass() -> Result<()> {
                $story(Run::Windlass)
            }

            #[test]
            #[ignore = "needs Cluster Autoscaler in TESTBED_CLUSTER_AUTOSCALER and TESTBED_CLUSTER_AUTOSCALER_CRDS"]
            fn with_both() -> Result<()> {
                $story(Run::WindlassAsDropIn)?;
                $story(Run::ClusterAutoscaler)
            }
        }
    )+};
}

stories!(devices, gangs, requests, quotas, scheduler_configuration);

pub fn create(bed: &Testbed, objects: impl IntoIterator<Item = Value>) -> Result<()> {
    objects.into_iter().try_for_each(|mut it| {
        it["metadata"]["namespace"] = (it["kind"] != "DeviceClass").then_some("default").into();
        bed.client().create(&it).map(drop)
    })
}

/// Its nodes have two devices. Nothing tells of those beforehand but the instance type's GPU.
pub fn gpu_pool(name: &str, size: usize) -> Group {
    let device =
        |at| json!({"name": format!("gpu-{at}"), "attributes": {"model": {"string": "t4"}}});
    let boot_slice = Some(json!({"driver": DRIVER, "devices": [device(0), device(1)]}));
    Group { machine: Machine::G4DN_XLARGE, boot_slice, ..pool(name, 0, 6).sized(size) }
}

fn devices(run: Run) -> Result<()> {
    let bed = run.testbed(&[gpu_pool("warm", 1), gpu_pool("cold", 0)])?;
    let templates = [
        manifests::claim_template("any", 1, None),
        manifests::claim_template("h100", 1, Some("h100")),
    ];
    create(&bed, [manifests::gpu_class()].into_iter().chain(templates))?;
    let claiming = |name, replicas, template, pool| {
        Workload::new(name, replicas, "100m")
            .with(manifests::claiming(json!({}), template))
            .selecting("pool", pool)
    };
    let (train, tune) = (claiming("train", 5, "any", "warm"), claiming("tune", 3, "any", "cold"));
    bed.deploy(&train)?;
    bed.deploy_pending(&tune)?;
    bed.deploy_pending(&claiming("picky", 1, "h100", "warm"))?;
    bed.kubelet.hold(Step::DevicePlugin);
    let mut autoscaler = run.start(&bed, &QUICK_SCALE_DOWN)?;
    autoscaler.wait_until("three nodes", || Ok(bed.cloud.instances("warm").len() == 3))?;
    autoscaler.give_chance_to_act()?;
    autoscaler.give_chance_to_act()?;
    let resizes = bed.cloud.resizes("warm");
    assert_eq!((resizes[0], resizes.len() == 1), (3, run.is_ours()), "{resizes:?}");
    bed.kubelet.release(Step::DevicePlugin);
    autoscaler.wait_until("train to run", || bed.runs(&train))?;
    autoscaler.give_chance_to_act()?;
    autoscaler.wait_until("three nodes", || Ok(bed.cloud.instances("warm").len() == 3))?;

    if run.is_ours() {
        autoscaler.wait_until("tune to run", || bed.runs(&tune))?;
        assert_eq!(bed.cloud.resizes("cold"), [1, 2]);
        let picky = format!(
            "default/{}",
            windlass_testbed::name_of(&bed.pods(&claiming("picky", 1, "", ""))?[0])
        );
        expect_answer(
            &bed,
            &mut autoscaler,
            &["explain", "pod", &picky],
            "the request gpus of its claim gpu",
        )?;
        let snapshot = bed.plane.file("snapshot.yaml");
        fs::write(&snapshot, printed(&mut bed.controller_command(&["snapshot"], &[])?)?)?;
        let report = printed(bed.command()?.arg("simulate").arg(snapshot).arg("--output=json"))?;
        let report: Value = serde_json::from_slice(&report)?;
        assert_eq!(
            [&report["nodes"]["launched"], &report["pods"]["still_waiting"]],
            [0, 1],
            "{report}"
        );
    } else {
        assert_eq!(bed.cloud.resizes("cold"), [0; 0]);
    }
    bed.delete(&train)?;
    autoscaler.wait_until("the idle nodes to go", || Ok(bed.cloud.instances("warm").is_empty()))?;
    bed.check_conduct()
}

fn gangs(run: Run) -> Result<()> {
    let bed = run.testbed(&[pool("small", 0, 6), pool("large", 0, 6)])?;
    define_loosely(&bed, ["scheduling.x-k8s.io", "v1alpha1", "PodGroup"])?;
    let api = GangApi::Coscheduling;
    create(&bed, [api.pod_group("eight", 8), api.pod_group("three", 3)])?;
    let gang = |name, pods, pool| {
        Workload::new(name, pods, "1").with(api.member(json!({}), name)).selecting("pool", pool)
    };
    let three = gang("three", 3, "large");
    bed.deploy_pending(&gang("eight", 8, "small"))?;
    bed.deploy_pending(&three)?;
    if run.is_ours() {
        assert!(doctor(&bed, &[], 0)?.contains("podgroups"));
        bed.grant_pod_groups()?;
    }
    let mut autoscaler = run.start(&bed, &[])?;
    autoscaler.wait_until("the small gang to run", || bed.runs(&three))?;
    autoscaler.give_chance_to_act()?;
    assert_eq!(bed.cloud.instances("small").len(), if run.is_ours() { 0 } else { 6 });
    assert_eq!(bed.cloud.resizes("large"), [3]);
    bed.check_conduct()
}

fn condition(object: &Value, kind: &str) -> String {
    let found = items(&object["status"]["conditions"]).find(|it| it["type"] == kind);
    found.map_or(String::new(), |it| format!("{} {}", text(&it["status"]), text(&it["reason"])))
}

fn requests(run: Run) -> Result<()> {
    let bed = run.testbed(&[pool("batch", 0, 4)])?;
    let mut autoscaler = run.start(&bed, &["--enable-provisioning-requests"])?;
    let mut expect = |name: &str, kind: &str, wanted: &str| {
        let path = format!("{REQUESTS}/{name}");
        autoscaler.wait_until(&format!("{name} to be {kind}={wanted}"), || {
            Ok(condition(&bed.client().get(&path)?, kind) == wanted)
        })
    };
    let ask = |name, class, count, pool| {
        create(
            &bed,
            manifests::request(
                name,
                class,
                &[(count, manifests::selecting(manifests::pod("1"), pool))],
            ),
        )
    };
    ask("look", CHECK, 1, "general")?;
    expect("look", "Provisioned", "True CapacityIsFound")?;
    expect("look", "Accepted", "True Accepted")?;
    ask("again", CHECK, 1, "general")?;
    expect("again", "Provisioned", "False CapacityIsNotFound")?;
    ask("huge", ATOMIC, 5, "batch")?;
    expect("huge", "Provisioned", "False CapacityIsNotFound")?;
    assert_eq!(bed.cloud.resizes("batch"), [0; 0]);
    bed.client().delete(&format!("{REQUESTS}/huge"))?;

    bed.kubelet.hold(Step::Boot);
    ask("train", ATOMIC, 3, "batch")?;
    expect(
        "train",
        "Provisioned",
        if run.is_ours() { "False NodesAreStarting" } else { "True CapacityIsProvisioned" },
    )?;
    bed.kubelet.release(Step::Boot);
    expect("train", "Provisioned", "True CapacityIsProvisioned")?;
    let train = Workload::new("train", 3, "1")
        .with(manifests::consuming(json!({}), "train"))
        .selecting("pool", "batch");
    bed.deploy_running(&train)?;
    if run.is_ours() {
        expect("train", "BookingExpired", "True CapacityBookingConsumed")?;
    }
    autoscaler.give_chance_to_act()?;
    assert_eq!(bed.cloud.resizes("batch"), [3]);
    bed.check_conduct()
}

fn quotas(run: Run) -> Result<()> {
    let bed = run.testbed(&[pool("team", 0, 6)])?;
    let quota = manifests::quota("team", &["team"], json!({"cpu": 5}));
    bed.client().create(&with(quota, json!({"apiVersion": "autoscaling.x-k8s.io/v1alpha1"})))?;
    let read = || bed.client().get("/apis/autoscaling.x-k8s.io/v1alpha1/capacityquotas/team");
    let mut autoscaler = run.start(&bed, &["--capacity-quotas-enabled"])?;
    autoscaler.wait_until("the quota to be valid", || {
        Ok(condition(&read()?, "Valid") == "True ValidationSucceeded")
    })?;
    bed.deploy_pending(&Workload::new("web", 4, "1").selecting("pool", "team"))?;
    autoscaler.wait_until("the use to be reported", || {
        Ok(read()?["status"]["used"]["resources"]["cpu"] == "4")
    })?;
    autoscaler.give_chance_to_act()?;
    assert_eq!(condition(&read()?, "Reconciled"), "True ReconciliationSucceeded");
    assert_eq!(bed.cloud.instances("team").len(), 2);
    bed.check_conduct()
}

fn scheduler_configuration(run: Run) -> Result<()> {
    let mut bed = run.testbed(&[pool("team", 0, 6)])?;
    let ignoring =
        json!({"name": "NodeResourcesFit", "args": {"ignoredResources": ["example.com/licence"]}});
    let configuration = json!({
        "apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration",
        "clientConnection": {"kubeconfig": bed.plane.admin_kubeconfig("scheduler")?},
        "profiles": [{"schedulerName": "default-scheduler", "pluginConfig": [ignoring]}],
    });
    let path = bed.plane.file("scheduler.json");
    fs::write(&path, configuration.to_string())?;
    bed.plane.stop_components();
    bed.plane.start_scheduler(&[&format!("--config={}", path.display())])?;
    bed.plane.start_controller_manager()?;

    let licensed =
        Workload::new("licensed", 2, "1").selecting("pool", "team").needing("example.com/licence");
    bed.deploy_pending(&licensed)?;
    let mut autoscaler =
        run.start(&bed, &[&format!("--scheduler-config-file={}", path.display())])?;
    autoscaler.wait_until("the pods to run", || bed.runs(&licensed))?;
    assert_eq!(bed.cloud.instances("team").len(), 2);
    bed.check_conduct()
}
