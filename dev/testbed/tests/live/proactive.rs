//! Nodes for replicas that do not exist yet, and the debugging snapshot and the log file.

use anyhow::Result;
use serde_json::{Value, json};
use windlass_testbed::{Testbed, Workload};

use crate::pool;

#[test]
fn nodes_come_before_the_pods_as_far_as_the_quota_goes() -> Result<()> {
    let bed = Testbed::start(&[pool("workers", 1, 20)])?;
    let client = bed.client();
    bed.deploy_running(&Workload::new("web", 1, "1500m"))?;
    bed.grant_resource_quotas()?;
    let (quotas, hard) = ("/api/v1/namespaces/default/resourcequotas", json!({"cpu": "6"}));
    client.post(quotas, &json!({"metadata": {"name": "team"}, "spec": {"hard": hard}}))?;
    let status = json!({"status": {"hard": hard, "used": {"cpu": "1500m"}}});
    client.patch(&format!("{quotas}/team/status"), &status)?;
    // No further pod is admitted.
    let limits = json!({"limits": [{"type": "Container", "max": {"cpu": "100m"}}]});
    let range = json!({"metadata": {"name": "small"}, "spec": limits});
    client.post("/api/v1/namespaces/default/limitranges", &range)?;

    let log = bed.plane.file("windlass-file.log");
    let to_file = format!("--log-file={}", log.display());
    let mut autoscaler =
        bed.autoscaler(&["--enable-proactive-scaleup", "--debugging-snapshot-enabled", &to_file])?;
    autoscaler.wait_for_first_loop()?;
    let web = "/apis/apps/v1/namespaces/default/deployments/web";
    client.patch(web, &json!({"spec": {"replicas": 10}}))?;
    autoscaler.wait_until("the nodes", || Ok(bed.nodes()?.len() == 4))?;
    autoscaler.give_chance_to_act()?;
    assert_eq!(bed.cloud.resizes("workers"), [4]);
    assert!(std::fs::read_to_string(log)?.contains("counting 3 replicas yet to be made"));

    let snapshot: Value = serde_json::from_str(&autoscaler.get("/snapshotz")?.1)?;
    let hosts = Vec::from_iter(windlass_testbed::items(&snapshot["NodeList"]));
    let pods = hosts.iter().flat_map(|it| windlass_testbed::items(&it["Pods"]));
    let cpus = pods.map(|it| &it["spec"]["containers"][0]["resources"]["requests"]["cpu"]);
    assert_eq!((hosts.len(), Vec::from_iter(cpus)), (4, vec![&json!("1500m")]));
    let template = &snapshot["TemplateNodes"]["workers"]["Node"];
    assert_eq!(template["metadata"]["labels"]["pool"], "workers");
    bed.check_conduct()
}
