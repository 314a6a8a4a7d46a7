//! CapacityBuffers on a real API server, with definitions written here from the API's fields.

use anyhow::Result;
use serde_json::{Value, json};
use windlass_testbed::{Autoscaler, Group, Testbed, Workload, items, text};

use crate::{
    QUICK_SCALE_DOWN,
    definitions::{conditions, define, object},
    doctor::doctor,
    explain::expect_answer,
    snapshot::printed,
};

const ON: [&str; 2] =
    ["--capacity-buffer-controller-enabled", "--capacity-buffer-pod-injection-enabled"];
const BUFFERS: &str = "/apis/autoscaling.x-k8s.io/v1beta1/namespaces/default/capacitybuffers";

/// As strict about the status as the published one.
fn define_buffers(bed: &Testbed) -> Result<()> {
    let (word, count) = (json!({"type": "string"}), json!({"type": "integer", "minimum": 0}));
    let spec = object(json!({
        "provisioningStrategy": {"type": "string", "default": "buffer.x-k8s.io/active-capacity"},
        "podTemplateRef": object(json!({"name": word})),
        "scalableRef": object(json!({"apiGroup": word, "kind": word, "name": word})),
        "replicas": count, "percentage": count,
        "limits": {"type": "object", "additionalProperties": {"x-kubernetes-int-or-string": true}},
    }));
    let status = object(json!({
        "provisioningStrategy": word, "podTemplateRef": object(json!({"name": word})),
        "podTemplateGeneration": count, "replicas": count,
        "conditions": conditions(),
    }));
    let schema = object(json!({"spec": spec, "status": status}));
    define(
        bed,
        ["autoscaling.x-k8s.io", "v1beta1", "CapacityBuffer"],
        schema,
        json!({"status": {}}),
    )
}

fn add_buffer(bed: &Testbed, name: &str, spec: Value) -> Result<()> {
    let buffer = json!({
        "apiVersion": "autoscaling.x-k8s.io/v1beta1", "kind": "CapacityBuffer",
        "metadata": {"name": name}, "spec": spec,
    });
    bed.client().post(BUFFERS, &buffer).map(drop)
}

/// Waits until a condition has this reason, and gives the buffer.
fn expect(
    bed: &Testbed,
    autoscaler: &mut Autoscaler,
    name: &str,
    [kind, reason]: [&str; 2],
) -> Result<Value> {
    let mut buffer = Value::Null;
    autoscaler.wait_until(&format!("{kind} of {name} to say {reason}"), || {
        buffer = bed.client().get(&format!("{BUFFERS}/{name}"))?;
        Ok(items(&buffer["status"]["conditions"])
            .any(|it| it["type"] == kind && it["reason"] == reason))
    })?;
    Ok(buffer)
}

const FREE: [&str; 2] = ["RoomAvailable", "RoomIsFree"];

#[test]
fn room_is_bought_used_refilled_and_given_back() -> Result<()> {
    let bed = Testbed::start(&[Group::new("workers", 0, 6)])?;
    let size = || bed.cloud.desired("workers");
    define_buffers(&bed)?;
    bed.grant_buffers()?;
    // Only admission gives the template's pod its size: one to a node.
    let defaults = json!([{"type": "Container", "defaultRequest": {"cpu": "1200m"}}]);
    let range = json!({"metadata": {"name": "defaults"}, "spec": {"limits": defaults}});
    bed.client().post("/api/v1/namespaces/default/limitranges", &range)?;
    let pod = json!({"spec": {"containers": [{"name": "main", "image": "pause"}]}});
    let template = json!({"metadata": {"name": "unsized"}, "template": pod});
    bed.client().post("/api/v1/namespaces/default/podtemplates", &template)?;
    add_buffer(&bed, "spare", json!({"podTemplateRef": {"name": "unsized"}, "replicas": 2}))?;
    let flags = [&ON[..], &QUICK_SCALE_DOWN].concat();

    let mut dry = bed.autoscaler(&[&flags[..], &["--dry-run"]].concat())?;
    expect_answer(&bed, &mut dry, &["status"], "default/spare")?;
    dry.give_chance_to_act()?;
    assert_eq!(bed.plane.attempted_writes()?, [].into());
    drop(dry);
    assert!(!doctor(&bed, &flags, 0)?.contains("CapacityBuffer"));

    let mut autoscaler = bed.autoscaler(&flags)?;
    let written = expect(&bed, &mut autoscaler, "spare", FREE)?;
    let status = &written["status"];
    assert_eq!(
        (&status["replicas"], &status["podTemplateRef"]["name"]),
        (&json!(2), &json!("unsized"))
    );
    autoscaler.give_chance_to_act()?;
    assert_eq!(bed.cloud.resizes("workers"), [2]);
    assert_eq!(bed.client().get(&format!("{BUFFERS}/spare"))?, written, "written only on a change");
    assert!(bed.client().list("/api/v1/namespaces/default/pods")?.is_empty());
    let free = r#"windlass_capacity_buffer_pods{buffer="default/spare",state="free"}"#;
    assert_eq!(autoscaler.metric(free)?, 2.0);
    expect_answer(&bed, &mut autoscaler, &["status"], "room for 2 pods is free")?;

    bed.deploy_running(&Workload::new("web", 1, "1200m"))?;
    autoscaler.wait_until("the room to be made again", || Ok(size() == 3))?;
    bed.client().patch(&format!("{BUFFERS}/spare"), &json!({"spec": {"replicas": 1}}))?;
    autoscaler.wait_until("one node to go", || Ok(size() == 2))?;
    bed.client().delete(&format!("{BUFFERS}/spare"))?;
    autoscaler.wait_until("the rest of the room to go", || Ok(size() == 1))?;
    bed.check_conduct()
}

#[test]
fn buffers_follow_workloads_of_any_kind_and_quotas() -> Result<()> {
    let bed = Testbed::start(&[Group::new("workers", 1, 6).sized(1)])?;
    define_buffers(&bed)?;
    bed.grant_buffers()?;
    let scale = json!({"scale": {
        "specReplicasPath": ".spec.size", "statusReplicasPath": ".status.size",
        "labelSelectorPath": ".spec.pods",
    }});
    let anything = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    define(&bed, ["example.com", "v1", "Herd"], anything, scale)?;
    bed.client().create(&json!({
        "apiVersion": "example.com/v1", "kind": "Herd",
        "metadata": {"name": "cows", "namespace": "default"}, "spec": {"size": 10, "pods": "app in (web)"},
    }))?;
    bed.deploy_running(&Workload::new("web", 3, "100m"))?;
    let of = |group, kind, name, percentage| json!({"scalableRef": {"apiGroup": group, "kind": kind, "name": name}, "percentage": percentage});
    add_buffer(&bed, "a-built-in", of("apps", "Deployment", "web", 50))?;
    add_buffer(&bed, "b-custom", of("example.com", "Herd", "cows", 30))?;
    add_buffer(&bed, "c-lost", of("example.com", "Flock", "sheep", 30))?;

    let mut autoscaler = bed.autoscaler(&ON)?;
    assert_eq!(expect(&bed, &mut autoscaler, "a-built-in", FREE)?["status"]["replicas"], 2);
    assert_eq!(expect(&bed, &mut autoscaler, "b-custom", FREE)?["status"]["replicas"], 3);
    let lost = expect(&bed, &mut autoscaler, "c-lost", ["ReadyForProvisioning", "error"])?;
    assert!(text(&lost["status"]["conditions"][0]["message"]).contains("no such kind"), "{lost}");

    let file = bed.plane.file("snapshot.yaml");
    printed(bed.controller_command(&["snapshot"], &ON)?.arg("--output").arg(&file))?;
    let report = printed(bed.command()?.arg("simulate").arg(&file))?;
    let report = String::from_utf8(report)?;
    assert!(report.contains("b-custom") && !report.contains("no Deployment"), "{report}");

    let quotas = "/api/v1/namespaces/default/resourcequotas";
    let hard = json!({"requests.cpu": "600m"});
    bed.client().post(quotas, &json!({"metadata": {"name": "team"}, "spec": {"hard": hard}}))?;
    let status = json!({"status": {"hard": hard, "used": {"requests.cpu": "300m"}}});
    bed.client().patch(&format!("{quotas}/team/status"), &status)?;
    autoscaler.wait_until("the quota to cut the younger buffer", || {
        Ok(bed.client().get(&format!("{BUFFERS}/b-custom"))?["status"]["replicas"] == 1)
    })?;
    bed.check_conduct()
}

#[test]
fn room_is_kept_only_while_a_schedule_is_open_or_a_cron_job_is_due() -> Result<()> {
    let bed = Testbed::start(&[Group::new("workers", 0, 6)])?;
    define_buffers(&bed)?;
    bed.grant_buffers()?;
    let main =
        json!({"name": "main", "image": "pause", "resources": {"requests": {"cpu": "1200m"}}});
    let pod = json!({"spec": {"restartPolicy": "Never", "containers": [main]}});
    let job = json!({"spec": {"parallelism": 2, "template": pod}});
    let spec = json!({"schedule": "* * * * *", "suspend": true, "jobTemplate": job});
    let cron_jobs = "/apis/batch/v1/namespaces/default/cronjobs";
    bed.client().post(cron_jobs, &json!({"metadata": {"name": "report"}, "spec": spec}))?;
    let reference = json!({"apiGroup": "batch", "kind": "CronJob", "name": "report"});
    add_buffer(&bed, "report", json!({"scalableRef": reference, "percentage": 100}))?;

    let mut autoscaler = bed.autoscaler(&ON)?;
    expect_answer(&bed, &mut autoscaler, &["status"], "its CronJob is suspended")?;
    let file = bed.plane.file("snapshot.yaml");
    printed(bed.controller_command(&["snapshot"], &ON)?.arg("--output").arg(&file))?;
    assert!(std::fs::read_to_string(&file)?.contains("* * * * *"));

    let annotate = |annotations: Value| {
        let patch = json!({"metadata": {"annotations": annotations}});
        bed.client().patch(&format!("{BUFFERS}/report"), &patch)
    };
    annotate(json!({"windlass/schedule": "0 9 * * *"}))?;
    expect_answer(&bed, &mut autoscaler, &["status"], "give both windlass/schedule and")?;
    annotate(json!({"windlass/schedule": null}))?;
    assert_eq!(bed.cloud.desired("workers"), 0);

    bed.client().patch(&format!("{cron_jobs}/report"), &json!({"spec": {"suspend": false}}))?;
    autoscaler.wait_until("the nodes for its Job", || Ok(bed.cloud.desired("workers") >= 2))?;
    bed.check_conduct()
}

#[test]
fn a_missing_permission_or_definition_costs_one_warning_and_nothing_else() -> Result<()> {
    let bed = Testbed::start(&[Group::new("workers", 0, 6)])?;
    assert!(doctor(&bed, &ON, 1)?.contains("CapacityBuffers get no room"));
    for (name, fix) in
        [("a", "grant list and watch"), ("b", "install their CustomResourceDefinition")]
    {
        let web = Workload::new(name, 1, "1200m");
        bed.deploy(&web)?;
        let mut autoscaler = bed.autoscaler(&[ON[0], ON[1], "--leader-elect=false"])?;
        autoscaler.wait_until("the pod to run", || bed.runs(&web))?;
        let log = autoscaler.process.log_tail();
        let warnings = Vec::from_iter(log.lines().filter(|line| line.contains("capacitybuffers")));
        assert!(matches!(warnings[..], [only] if only.contains(fix)), "{log}");
        if name == "a" {
            bed.grant_buffers()?;
        }
    }
    Ok(())
}
