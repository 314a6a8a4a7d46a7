//! The real Kueue, from queue to admission. Nothing installs it, so the test is `#[ignore]`d.

use std::{env, fs, process::Command};

use anyhow::{Context, Result};
use serde_json::{Value, json};
use windlass_scenarios::manifests::{self, ATOMIC, with};
use windlass_testbed::{Port, Process, Step, Testbed, is_serving};

use crate::{batch::create, definitions::install_published, original, pool};

fn kueue(kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": "kueue.x-k8s.io/v1beta2", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

/// Its webhooks are left out, so a Job has to be made suspended.
fn start_kueue(bed: &Testbed, webhook: &Port) -> Result<Process> {
    let binary =
        env::var_os("TESTBED_KUEUE").context("set TESTBED_KUEUE to the path of Kueue's manager")?;
    // It starts only once it has written its authority into all of these.
    let config = json!({"url": format!("{}/convert", webhook.url("https"))});
    let conversion = json!({"strategy": "Webhook", "webhook": {"clientConfig": config, "conversionReviewVersions": ["v1"]}});
    install_published(bed, "TESTBED_KUEUE_CRDS", |it| {
        it["spec"]["conversion"] = conversion.clone()
    })?;
    for kind in ["Validating", "Mutating"] {
        bed.client().create(&json!({
            "apiVersion": "admissionregistration.k8s.io/v1", "kind": format!("{kind}WebhookConfiguration"),
            "metadata": {"name": format!("kueue-{}-webhook-configuration", kind.to_lowercase())},
            "webhooks": [{"name": "none.example.com", "clientConfig": config, "sideEffects": "None", "admissionReviewVersions": ["v1"]}],
        }))?;
    }
    let secret = json!({"metadata": {"name": "kueue-webhook-server-cert"}});
    bed.client().post("/api/v1/namespaces/kube-system/secrets", &secret)?;
    for part in ["crt", "key"] {
        fs::copy(
            bed.plane.file(&format!("apiserver.{part}")),
            bed.plane.file(&format!("tls.{part}")),
        )?;
    }
    let configuration = json!({
        "apiVersion": "config.kueue.x-k8s.io/v1beta2", "kind": "Configuration", "namespace": "kube-system",
        "webhook": {"host": "127.0.0.1", "port": webhook.number, "certDir": bed.plane.file("")},
        "health": {"healthProbeBindAddress": "0"}, "metrics": {"bindAddress": "0"},
        "leaderElection": {"leaderElect": false}, "integrations": {"frameworks": ["batch/job"]},
        "featureGates": {"VisibilityOnDemand": false},
    });
    let path = bed.plane.file("kueue.json");
    fs::write(&path, configuration.to_string())?;
    let mut command = Command::new(binary);
    command.env_clear().env("KUBECONFIG", bed.plane.admin_kubeconfig("kueue")?);
    Process::spawn(
        command.arg(format!("--config={}", path.display())),
        &bed.plane.file("kueue.log"),
    )
}

fn add_queue(bed: &Testbed) -> Result<()> {
    let parameters = json!({"apiGroup": "kueue.x-k8s.io", "kind": "ProvisioningRequestConfig", "name": "atomic"});
    let flavors = json!([{"name": "batch", "resources": [{"name": "cpu", "nominalQuota": 100}]}]);
    let queue = json!({
        "namespaceSelector": {}, "resourceGroups": [{"coveredResources": ["cpu"], "flavors": flavors}],
        "admissionChecksStrategy": {"admissionChecks": [{"name": "nodes"}]},
    });
    for object in [
        kueue("ResourceFlavor", "batch", json!({"nodeLabels": {"pool": "batch"}})),
        kueue("ProvisioningRequestConfig", "atomic", json!({"provisioningClassName": ATOMIC})),
        kueue(
            "AdmissionCheck",
            "nodes",
            json!({"controllerName": "kueue.x-k8s.io/provisioning-request", "parameters": parameters}),
        ),
        kueue("ClusterQueue", "all", queue),
    ] {
        bed.client().create(&object)?;
    }
    create(bed, [kueue("LocalQueue", "team", json!({"clusterQueue": "all"}))])
}

#[test]
#[ignore = "needs Kueue in TESTBED_KUEUE and TESTBED_KUEUE_CRDS, and TESTBED_CLUSTER_AUTOSCALER_CRDS"]
fn kueue_admits_a_job_once_all_its_nodes_are_ready() -> Result<()> {
    let (bed, webhook) =
        (Testbed::start(&[pool("general", 1, 3), pool("batch", 0, 4)])?, Port::reserve()?);
    bed.grant_requests_and_quotas()?;
    install_published(&bed, original::DEFINITIONS, |_| {})?;
    let mut kueue = start_kueue(&bed, &webhook)?;
    let outcome = queue_two_jobs(&bed, &mut kueue);
    eprintln!("--- the end of Kueue's log:\n{}", kueue.log_tail());
    outcome
}

fn queue_two_jobs(bed: &Testbed, kueue: &mut Process) -> Result<()> {
    add_queue(bed)?;
    let queued = json!({
        "metadata": {"labels": {"kueue.x-k8s.io/queue-name": "team"}},
        "spec": {"suspend": true, "template": {"spec": {"restartPolicy": "Never"}}},
    });
    let job =
        |name, pods| with(manifests::job(name, pods, "1h", manifests::pod("1")), queued.clone());
    create(bed, [job("train", 3), job("huge", 8)])?;
    bed.kubelet.hold(Step::Boot);
    let mut autoscaler = bed.autoscaler(&["--enable-provisioning-requests"])?;
    let (pods, workloads) = ("/api/v1/pods", "/apis/kueue.x-k8s.io/v1beta2/workloads");
    autoscaler.wait_until("Kueue to show why each job waits", || {
        kueue.ensure_running()?;
        let shown = json!(bed.client().list(workloads)?).to_string();
        Ok(shown.contains("nodes are on their way") && shown.contains("have to start together"))
    })?;
    assert_eq!(bed.client().list(pods)?.len(), 0);

    bed.kubelet.release(Step::Boot);
    autoscaler.wait_until("the job to run", || {
        Ok(bed.client().list(pods)?.iter().filter(|it| is_serving(it)).count() == 3)
    })?;
    autoscaler.give_chance_to_act()?;
    // Kueue takes the end of the booking for no failure.
    assert_eq!(bed.client().list(pods)?.iter().filter(|it| is_serving(it)).count(), 3);
    assert_eq!((bed.cloud.resizes("batch"), bed.client().list(pods)?.len()), (vec![3], 3));
    assert!(!crate::has_event(bed, "FailedScheduling")?);
    bed.check_conduct()
}
