//! The Kustomize overlays, against the chart and against Argo CD's project.

use std::collections::BTreeMap;

use anyhow::Result;
use serde_json::{Value, json};
use windlass_testbed::{items, text};

use crate::render::{self, Manifests, OVERLAYS};
use crate::{entries, read};

/// By kind, without what may differ: Helm's own labels, the order of flags, and the Namespace.
fn comparable(manifests: Manifests) -> BTreeMap<String, Value> {
    let objects = manifests.0.into_iter().filter(|object| object["kind"] != "Namespace");
    let plain = objects.map(|mut object| {
        if let Some(labels) = object["metadata"]["labels"].as_object_mut() {
            labels.retain(|key, _| key != "helm.sh/chart" && key != "app.kubernetes.io/managed-by");
        }
        if let Some(Value::Array(flags)) =
            object.pointer_mut("/spec/template/spec/containers/0/args")
        {
            flags.sort_by_key(text);
        }
        (format!("{} {}", object["kind"], object["metadata"]["name"]), object)
    });
    plain.collect()
}

#[test]
fn each_overlay_is_what_the_chart_renders() -> Result<()> {
    let named = |names: &[&str]| -> Value {
        names.iter().map(|name| json!({"name": name, "minSize": 1, "maxSize": 10})).collect()
    };
    let no_discovery = json!({"clusterName": ""});
    let twins = [
        ("aws-auto-discovery", "aws-irsa", json!({})),
        ("aws-control-plane", "aws-control-plane", json!({})),
        (
            "aws-one-group",
            "aws-irsa",
            json!({"autoDiscovery": no_discovery, "autoscalingGroups": named(&["GROUP"])}),
        ),
        (
            "aws-several-groups",
            "aws-irsa",
            json!({
                "autoDiscovery": no_discovery,
                "autoscalingGroups": named(&["GROUP_A", "GROUP_B"]),
                "extraArgs": {"balance-similar-node-groups": true},
            }),
        ),
    ];
    assert_eq!(twins.len(), entries(OVERLAYS)?.len(), "an overlay has no twin here");
    for (overlay, example, mut values) in twins {
        values["extraArgs"]["namespace"] = json!("kube-system");
        values["podMonitor"]["enabled"] = json!(true);
        let chart = comparable(render::example(example, &values)?);
        let base = comparable(render::kustomize(&format!("{OVERLAYS}/{overlay}"))?);
        assert_eq!(Vec::from_iter(base.keys()), Vec::from_iter(chart.keys()), "{overlay}");
        for (name, object) in &base {
            assert_eq!(*object, chart[name], "{name} in {overlay}");
        }
    }
    Ok(())
}

#[test]
fn the_component_for_buffers_grants_what_the_chart_does_and_neither_may_create_pods() -> Result<()>
{
    let chart = |admits: Option<bool>| {
        let mut flags = json!({
            "capacity-buffer-controller-enabled": true,
            "capacity-buffer-pod-injection-enabled": true,
        });
        if let Some(admits) = admits {
            flags["capacity-buffer-pod-dry-run-enabled"] = json!(admits);
        }
        render::example("aws-irsa", &json!({"extraArgs": flags}))
    };
    let rules = |it: Manifests| {
        anyhow::Ok(Vec::from_iter(items(&it.get("ClusterRole")?["rules"]).cloned()))
    };
    let component = render::kustomize("deploy/kustomize/examples/capacity-buffers")?;
    let flags = component.arguments()?.into_iter().filter(|it| it.contains("capacity-buffer"));
    assert_eq!(flags.count(), 3);
    let mut granted = rules(component)?;
    assert_eq!(granted, rules(chart(Some(false))?)?);
    assert_eq!(granted, rules(chart(None)?)?);
    granted.push(json!({"apiGroups": [""], "resources": ["pods"], "verbs": ["create"]}));
    assert_eq!(granted, rules(chart(Some(true))?)?);
    Ok(())
}

#[test]
fn the_components_for_requests_and_quotas_grant_what_the_chart_does_and_only_when_asked()
-> Result<()> {
    let rules = |it: Manifests| anyhow::Ok(it.get("ClusterRole")?["rules"].clone());
    let chart = |is_on: bool| {
        let flags =
            json!({"enable-provisioning-requests": is_on, "capacity-quotas-enabled": is_on});
        rules(render::example("aws-irsa", &json!({"extraArgs": flags}))?)
    };
    assert_eq!(rules(render::kustomize("deploy/kustomize/examples/batch")?)?, chart(true)?);
    assert!(!chart(false)?.to_string().contains("autoscaling.x-k8s.io"));
    Ok(())
}

#[test]
fn the_component_for_surge_grants_what_the_chart_does_and_only_when_asked() -> Result<()> {
    let rules = |it: Manifests| anyhow::Ok(it.get("ClusterRole")?["rules"].clone());
    let chart = |surge| rules(render::example("aws-irsa", &json!({"rbac": {"surge": surge}}))?);
    assert_eq!(rules(render::kustomize("deploy/kustomize/examples/surge")?)?, chart(true)?);
    assert!(chart(true)?.to_string().contains("patch"));
    assert!(!chart(false)?.to_string().contains("patch"));
    Ok(())
}

#[test]
fn the_argo_project_allows_all_that_its_application_syncs() -> Result<()> {
    let project: Value = serde_saphyr::from_str(&read("deploy/argocd/project.yaml")?)?;
    let application: Value = serde_saphyr::from_str(&read("deploy/argocd/application.yaml")?)?;
    let (allowed, wanted) = (&project["spec"], &application["spec"]);
    let allows = |list: &str, entry: &Value| items(&allowed[list]).any(|it| it == entry);
    assert_eq!(wanted["project"], project["metadata"]["name"]);
    assert_eq!(wanted["syncPolicy"]["automated"]["selfHeal"], true);
    assert!(allows("sourceRepos", &wanted["source"]["repoURL"]));
    assert!(allows("destinations", &wanted["destination"]));

    for object in render::kustomize(&text(&wanted["source"]["path"]))?.0 {
        let version = text(&object["apiVersion"]);
        let group = version.split_once('/').unwrap_or_default().0;
        let kind = json!({"group": group, "kind": object["kind"]});
        let Some(namespace) = object["metadata"].get("namespace") else {
            assert!(allows("clusterResourceWhitelist", &kind), "{kind}");
            continue;
        };
        let place = json!({"server": wanted["destination"]["server"], "namespace": namespace});
        assert!(allows("namespaceResourceWhitelist", &kind), "{kind}");
        assert!(allows("destinations", &place), "{place}");
    }
    Ok(())
}
