//! From Cluster Autoscaler's chart to ours, as the migration page has it.

use std::{env, fs};

use anyhow::{Context, Result};
use serde_json::{Value, json};
use windlass_testbed::{Group, Testbed, items, wait_until};

use crate::{output, render, tool};

const THEIR_CHARTS: &str = "TESTBED_CLUSTER_AUTOSCALER_CHARTS";

fn selects(selector: &Value, labels: &Value) -> bool {
    selector
        .as_object()
        .is_some_and(|it| !it.is_empty() && it.iter().all(|(key, value)| labels[key] == *value))
}

#[test]
fn with_the_old_deployments_selector_everything_still_selects_the_pods() -> Result<()> {
    let old = json!({"app.kubernetes.io/name": "aws-cluster-autoscaler", "app.kubernetes.io/instance": "ca"});
    for (kind, monitor) in [
        ("PodDisruptionBudget", "podMonitor"),
        ("PodMonitor", "podMonitor"),
        ("ServiceMonitor", "serviceMonitor"),
    ] {
        let values = json!({"deployment": {"selector": old}, monitor: {"enabled": true}});
        let manifests = render::example("aws-irsa", &values)?;
        let (pod, service) = (manifests.pod()?, manifests.get("Service")?);
        assert!(selects(&service["spec"]["selector"], &pod["metadata"]["labels"]));
        let target = if kind == "ServiceMonitor" { service } else { pod };
        let selector = &manifests.get(kind)?["spec"]["selector"]["matchLabels"];
        assert!(selects(selector, &target["metadata"]["labels"]), "{kind}");
    }
    Ok(())
}

#[test]
#[ignore = "needs Cluster Autoscaler's chart"]
fn helm_upgrades_a_release_of_their_chart_in_place_and_rolls_it_back() -> Result<()> {
    let charts = env::var(THEIR_CHARTS)
        .with_context(|| format!("set {THEIR_CHARTS}; see docs/testbed.md"))?;
    charts.split(':').try_for_each(upgrade_and_roll_back)
}

fn upgrade_and_roll_back(theirs: &str) -> Result<()> {
    let bed = Testbed::start(&[Group::new("workers", 2, 2)])?;
    let (kubeconfig, file) = (bed.plane.admin_kubeconfig("helm")?, bed.plane.file("values.json"));
    let helm = |words: &[&str]| {
        output(
            tool("helm")?
                .args(words)
                .arg("--namespace=kube-system")
                .arg("--kubeconfig")
                .arg(&kubeconfig),
        )
    };
    let deploy = |verb, chart: &str, values: &Value| {
        fs::write(&file, values.to_string())?;
        helm(&[verb, "ca", chart, &format!("--values={}", file.display())])
    };
    let get =
        |api, kind| bed.client().get(&format!("/{api}/namespaces/kube-system/{kind}/autoscaler"));
    let expect_pods = |count: usize, image: &str| {
        wait_until("the rollout, with the Service and the PDB on its pods", || {
            let pods = bed.client().list("/api/v1/namespaces/kube-system/pods")?;
            let service = get("api/v1", "services")?;
            let is_served = |pod: &Value| {
                selects(&service["spec"]["selector"], &pod["metadata"]["labels"])
                    && items(&pod["spec"]["containers"])
                        .any(|it| it["image"].to_string().contains(image))
            };
            let guarded =
                get("apis/policy/v1", "poddisruptionbudgets")?["status"]["currentHealthy"].take();
            Ok(pods.len() == count && pods.iter().all(is_served) && guarded == count)
        })
    };

    let mut values =
        json!({"fullnameOverride": "autoscaler", "autoDiscovery": {"clusterName": "testbed"}});
    deploy("install", theirs, &values)?;
    expect_pods(1, "cluster-autoscaler")?;

    let mut old = get("apis/apps/v1", "deployments")?["spec"].take();
    values["image"] = json!({"repository": "example.test/windlass", "tag": "0.1.0"});
    values["rbac"]["serviceAccount"]["name"] = old["template"]["spec"]["serviceAccountName"].take();
    values["deployment"]["selector"] = old["selector"]["matchLabels"].take();
    deploy("upgrade", render::CHART, &values)?;
    expect_pods(2, "windlass")?;

    helm(&["rollback", "ca"])?;
    expect_pods(1, "cluster-autoscaler")
}
