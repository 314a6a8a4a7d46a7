//! What a group's next node is expected to be.

use std::sync::Arc;

use serde_json::Value;
use windlass_model::{DeclaredTemplate, Resource, names};
use windlass_stand_ins::gce::{link, properties};

use super::*;

const TEMPLATE: &str = "regions/us-central1/instanceTemplates/own";
const MIB: i64 = 1 << 20;

fn project_with(properties: Value) -> Gce {
    let gce = start([Mig::new("web", 0).made_from(TEMPLATE)]);
    gce.state().templates.insert(TEMPLATE.into(), properties);
    gce
}

async fn template_in(gce: &Gce) -> Arc<DeclaredTemplate> {
    only_group(&connect(gce).await).await.template.unwrap()
}

fn label<'a>(template: &'a DeclaredTemplate, key: &str) -> Option<&'a str> {
    let sources = [&template.labels, &template.assumed_labels, &template.zones[0].labels];
    sources.into_iter().find_map(|labels| labels.get_str(key)).map(|value| value.as_str())
}

#[tokio::test]
async fn kube_env_gives_labels_reservations_resources_and_options() {
    let variables = "node_labels=cloud.google.com/gke-spot=true,\
        clusterautoscaler-nodetemplate-resources.seats=4;\
        kube_reserved=cpu=70m,memory=1Gi,ephemeral-storage=10Gi;\
        evictionHard=memory.available=200Mi,nodefs.available=50%;\
        extended_resources=pods=32;autoscaling_options=scaledownunneededtime=1m;gke_only=1";
    let group =
        only_group(&connect(&project_with(properties("e2-standard-2", variables))).await).await;
    assert_eq!(group.options.unneeded_time, Some(Duration::from_mins(1)));
    assert_eq!(group.warnings, [""; 0]);

    let it = group.template.unwrap();
    assert_eq!((it.capacity.memory / MIB, it.capacity.ephemeral_storage / MIB), (7961, 96451));
    assert_eq!((it.estimate.cpu, it.estimate.memory / MIB), (1930, 7961 - 1024 - 200));
    assert_eq!(it.estimate.ephemeral_storage / MIB, 96451 / 2 - 10240);
    assert_eq!((it.declared.pods, it.declared.get(&Resource::named("seats"))), (32, 4));
    for (key, value) in [
        ("cloud.google.com/gke-spot", "true"),
        ("topology.gke.io/zone", "us-central1-a"),
        (names::REGION, "us-central1"),
        (names::INSTANCE_TYPE, "e2-standard-2"),
        (names::ARCH, "amd64"),
        (names::OS, "linux"),
    ] {
        assert_eq!(label(&it, key), Some(value));
    }
}

#[tokio::test]
async fn the_operating_system_and_the_disks_decide_what_is_left() {
    let scratch = json!({"type": "SCRATCH", "initializeParams": {"diskType": "local-ssd"}});
    for (variables, memory_mib, storage_gib) in [
        ("os_distribution=ubuntu", 7957, 96),
        ("os=windows;os_distribution=windows_ltsc", 8192, 99),
        ("BLOCK_EPH_STORAGE_BOOT_DISK=true", 7961, 0),
        ("BLOCK_EPH_STORAGE_BOOT_DISK=true;ephemeral_storage_local_ssd_count=2", 7961, 737),
    ] {
        let mut properties = properties("custom-2-8192", variables);
        properties["disks"].as_array_mut().unwrap().extend([scratch.clone(), scratch.clone()]);
        let capacity = template_in(&project_with(properties)).await.capacity.clone();
        let found = (capacity.memory / MIB, capacity.ephemeral_storage >> 30);
        assert_eq!(found, (memory_mib, storage_gib), "{variables}");
    }
}

#[tokio::test]
async fn gpus_are_attached_or_come_with_the_machine_type() {
    let mut attached = properties("custom-8-32768", "");
    attached["guestAccelerators"] = json!([
        {"acceleratorType": "nvidia-tesla-t4", "acceleratorCount": 2},
        {"acceleratorType": "ct5lp", "acceleratorCount": 4},
    ]);
    for (properties, gpus) in [(attached, 2), (properties("g2-standard-4", ""), 1)] {
        let template = template_in(&project_with(properties)).await;
        assert_eq!(template.estimate.get(&Resource::named("nvidia.com/gpu")), gpus);
    }
}

#[tokio::test]
async fn a_bare_template_has_the_machine_types_size_and_architecture() {
    let gce = project_with(json!({"machineType": "a4x-highgpu-4g"}));
    let machine = json!({"guestCpus": 140, "memoryMb": 905_216, "architecture": "ARM64"});
    gce.state().machine_types.insert("a4x-highgpu-4g".into(), machine);
    let it = template_in(&gce).await;
    assert_eq!((it.estimate.cpu, it.estimate.ephemeral_storage), (140_000, 0));
    assert_eq!((label(&it, names::ARCH), it.estimate.others()), (Some("arm64"), &[][..]));
}

#[tokio::test]
async fn the_groups_own_settings_win_over_its_template() {
    let gce = project_with(properties("g2-standard-4", "node_labels=from=template"));
    let types = ["custom-8-4096", "e2-standard-2"];
    gce.state().group("web").more = json!({
        "instanceTemplate": link("global/instanceTemplates/canary"),
        "versions": [
            {"instanceTemplate": link("global/instanceTemplates/canary"), "targetSize": {"fixed": 1}},
            {"instanceTemplate": link(TEMPLATE), "targetSize": {"calculated": 0}},
        ],
        "allInstancesConfig": {"properties": {"metadata": {"kube-env": "NODE_LABELS: from=group"}}},
        "instanceFlexibilityPolicy": {"instanceSelections": {"any": {"machineTypes": types}}},
    });
    let it = template_in(&gce).await;
    assert_eq!(
        (it.machine.as_str(), label(&it, "from")),
        ("own, canary, custom-8-4096, e2-standard-2", Some("group"))
    );
    assert_eq!((it.capacity.cpu, it.capacity.memory >> 30), (2000, 3));
    assert_eq!((it.instance_types.len(), label(&it, names::INSTANCE_TYPE)), (2, None));
}

#[tokio::test]
async fn a_new_template_is_seen_at_once_and_a_known_one_outlasts_an_outage() {
    let gce = project_with(properties("e2-standard-2", ""));
    let cloud = connect(&gce).await;
    let id = only_group(&cloud).await.id;
    gce.state()
        .templates
        .insert("global/instanceTemplates/v2".into(), properties("custom-4-8192", ""));
    gce.state().group("web").template = "global/instanceTemplates/v2".into();
    let read = cloud.read_groups(&[id]).await.unwrap().groups.remove(0);
    assert_eq!(read.template.as_ref().unwrap().capacity.cpu, 4000);

    gce.inject(Fault::Throttle, Calls::Action("getTemplate"));
    let_pass(Duration::from_mins(31)).await;
    assert_eq!((only_group(&cloud).await.template, count(&gce, "getTemplate")), (read.template, 3));
}

#[tokio::test]
async fn a_group_whose_template_is_unusable_is_still_managed() {
    let broken = json!({"items": [{"key": "kube-env", "value": "KEY: \"s3cret"}]});
    for (properties, why) in [
        (properties("z9-standard-2", ""), "its machine type cannot be read"),
        (json!({"machineType": "e2-standard-2", "metadata": broken}), "kube-env is not YAML"),
        (json!({"disks": "s3cret"}), "its instance template cannot be read"),
    ] {
        let error =
            only_group(&connect(&project_with(properties)).await).await.template.unwrap_err();
        assert!(error.contains(why) && !error.contains("s3cret"), "{error}");
    }
}
