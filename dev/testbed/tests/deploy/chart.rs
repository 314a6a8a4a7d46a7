//! What the chart makes of its values.

use anyhow::Result;
use serde_json::{Value, json};
use windlass_testbed::{ControlPlane, items, text};

use crate::render::{self, CHART, EXAMPLES, Manifests, OVERLAYS, example};
use crate::{entries, install, output, read, tool};

fn variable<'a>(manifests: &'a Manifests, name: &str) -> Result<Option<&'a Value>> {
    Ok(items(&manifests.controller()?["env"]).find(|variable| variable["name"] == name))
}

/// Values as a user of Cluster Autoscaler's chart would have them.
fn carried_over() -> Result<Manifests> {
    let values = json!({
        "autoDiscovery": {"clusterName": "shop", "tags": ["team={{ .Values.autoDiscovery.clusterName }}"]},
        "autoscalingGroups": [{"name": "web", "minSize": 0, "maxSize": 7}],
        "awsRegion": "eu-west-1",
        "awsAccessKeyID": "id",
        "awsSecretAccessKey": "secret",
        "cloudConfigPath": "/config/cloud.conf",
        "extraArgs": {
            "balancing-ignore-label_1": "a", "balancing-ignore-label_2": "b: c",
            "emit-per-nodegroup-metrics": false, "max-nodes-total": 1_000_000,
            "scale-down-utilization-threshold": 0.4,
        },
        "customArgs": ["--v=4"],
        "extraEnv": {"AWS_MAX_ATTEMPTS": 5},
        "extraEnvSecrets": {"HTTPS_PROXY": {"name": "proxy", "key": "url"}},
        "envFromConfigMap": "settings",
        "extraVolumes": [{"name": "config", "configMap": {"name": "cloud"}}],
        "extraVolumeMounts": [{"name": "config", "mountPath": "/config"}],
        "extraVolumeSecrets": {"roots": {"name": "roots", "mountPath": "/roots"}},
        "resources": {"requests": {"memory": "600Mi"}, "limits": {"cpu": "50m"}},
        "image": {"pullSecrets": ["registry"]},
        "podDisruptionBudget": {"minAvailable": 1},
        "podLabels": {"team": "platform"},
        "serviceMonitor": {"enabled": true},
    });
    render::helm(&[], &values)
}

#[test]
fn every_example_and_overlay_is_admitted_under_the_restricted_level() -> Result<()> {
    let plane = ControlPlane::start()?;
    let client = plane.client();
    install::restricted_namespace(client, "windlass")?;
    client.create(example("aws-irsa", &json!({}))?.get("ServiceAccount")?)?;
    let try_out = |mut manifests: Manifests| {
        // A pod needs its account to exist, and a dry run refuses to make one that does.
        manifests.0.retain(|object| object["kind"] != "ServiceAccount");
        install::try_out(client, &manifests)
    };
    for file in entries(EXAMPLES)? {
        try_out(render::values_file(&file)?).map_err(|error| error.context(file))?;
    }
    for overlay in entries(OVERLAYS)? {
        try_out(render::kustomize(&overlay)?).map_err(|error| error.context(overlay))?;
    }
    try_out(carried_over()?)?;

    let as_root = example("aws-irsa", &json!({"securityContext": {"runAsUser": 0}}))?;
    assert!(try_out(as_root).unwrap_err().to_string().contains("violates PodSecurity"));
    Ok(())
}

#[test]
fn the_chart_passes_lint_and_has_the_binarys_version() -> Result<()> {
    let values = format!("--values={EXAMPLES}/monitoring.yaml");
    output(tool("helm")?.args(["lint", "--strict", CHART, &values]))?;
    let chart: Value = serde_saphyr::from_str(&read(&format!("{CHART}/Chart.yaml"))?)?;
    assert_eq!([&chart["version"], &chart["appVersion"]], [env!("CARGO_PKG_VERSION"); 2]);
    Ok(())
}

#[test]
fn values_from_cluster_autoscalers_chart_carry_over() -> Result<()> {
    let manifests = carried_over()?;
    assert_eq!(
        manifests.arguments()?,
        [
            "--cloud-provider=aws",
            "--namespace=windlass",
            "--balancing-ignore-label=a",
            "--balancing-ignore-label=b: c",
            "--emit-per-nodegroup-metrics=false",
            "--max-nodes-total=1000000",
            "--scale-down-utilization-threshold=0.4",
            "--cloud-config=/config/cloud.conf",
            "--node-group-auto-discovery=asg:tag=team=shop",
            "--nodes=0:7:web",
            "--v=4",
        ]
    );
    let key = json!({"secretKeyRef": {"name": "windlass", "key": "AwsSecretAccessKey"}});
    assert_eq!(
        variable(&manifests, "AWS_SECRET_ACCESS_KEY")?.map(|it| &it["valueFrom"]),
        Some(&key)
    );
    assert_eq!(manifests.get("Secret")?["data"]["AwsSecretAccessKey"], "c2VjcmV0");
    let mounts = items(&manifests.controller()?["volumeMounts"]).map(|it| text(&it["mountPath"]));
    assert_eq!(Vec::from_iter(mounts), ["/roots", "/config"]);
    assert_eq!(manifests.get("PodDisruptionBudget")?["spec"].get("maxUnavailable"), None);
    assert_eq!(
        manifests.get("ServiceMonitor")?["spec"]["endpoints"][0]["port"],
        manifests.get("Service")?["spec"]["ports"][0]["name"]
    );
    Ok(())
}

#[test]
fn a_key_that_is_left_empty_counts_as_empty() -> Result<()> {
    let defaults: Value = serde_saphyr::from_str(&read(&format!("{CHART}/values.yaml"))?)?;
    let is_empty = |value: &Value| *value == json!({}) || *value == json!([]);
    let empty = defaults.as_object().into_iter().flatten().filter(|(_, value)| is_empty(value));
    let mut blank: Value = empty.map(|(key, _)| (key.clone(), Value::Null)).collect();
    assert!(blank.get("extraVolumes").is_some());
    blank["controlPlane"] = json!(true);
    let usual = example("aws-irsa", &json!({"controlPlane": true}))?;
    assert_eq!(example("aws-irsa", &blank)?.0, usual.0);
    assert_eq!(example("aws-irsa", &json!({"extraArgs": null}))?.arguments()?.len(), 3);
    Ok(())
}

#[test]
fn defaults_do_not_contradict_what_is_given() -> Result<()> {
    let resources = json!({"requests": {"memory": "600Mi"}});
    let values = json!({"resources": resources, "securityContext": {"runAsUser": 0}});
    let manifests = example("aws-irsa", &values)?;
    assert_eq!(manifests.controller()?["resources"], resources);
    assert_eq!(manifests.pod()?["spec"]["securityContext"].get("runAsNonRoot"), None);
    Ok(())
}

#[test]
fn without_rbac_the_named_account_is_used_and_not_made() -> Result<()> {
    let rbac = json!({"create": false, "serviceAccount": {"name": "theirs"}});
    let manifests = example("aws-irsa", &json!({"rbac": rbac}))?;
    assert_eq!(manifests.pod()?["spec"]["serviceAccountName"], "theirs");
    assert!(manifests.get("ServiceAccount").is_err());
    Ok(())
}

#[test]
fn selectors_rules_and_the_vertical_autoscaler_carry_over() -> Result<()> {
    let selector = json!({"app": "autoscaler"});
    let rule = json!({"apiGroups": [""], "resources": ["services"], "verbs": ["get"]});
    let mut values = json!({
        "rbac": {"additionalRules": [rule]},
        "vpa": {"enabled": true, "containerPolicy": {"maxAllowed": {"memory": "1Gi"}}},
    });
    for key in ["deployment", "service", "podDisruptionBudget"] {
        values[key]["selector"] = selector.clone();
    }
    let manifests = example("aws-irsa", &values)?;
    assert_eq!(manifests.pod()?["metadata"]["labels"]["app"], "autoscaler");
    assert_eq!(manifests.get("Service")?["spec"]["selector"], selector);
    for kind in ["Deployment", "PodDisruptionBudget"] {
        assert_eq!(manifests.get(kind)?["spec"]["selector"]["matchLabels"], selector, "{kind}");
    }
    for kind in ["Role", "ClusterRole"] {
        assert_eq!(items(&manifests.get(kind)?["rules"]).last(), Some(&rule), "{kind}");
    }
    assert_eq!(
        manifests.get("VerticalPodAutoscaler")?["spec"]["resourcePolicy"]["containerPolicies"],
        json!([{"containerName": manifests.controller()?["name"], "maxAllowed": {"memory": "1Gi"}}])
    );
    Ok(())
}

#[test]
fn an_existing_secret_is_used_and_not_made() -> Result<()> {
    let manifests = example("aws-keys", &json!({}))?;
    let source = variable(&manifests, "AWS_ACCESS_KEY_ID")?.map(|it| &it["valueFrom"]);
    let key = json!({"secretKeyRef": {"name": "windlass-aws", "key": "AwsAccessKeyId"}});
    assert_eq!(source, Some(&key));
    assert!(manifests.get("Secret").is_err());
    Ok(())
}

#[test]
fn each_provider_gets_its_own_arguments() -> Result<()> {
    for (name, argument) in [
        ("aws-regions", "--aws-regions=us-east-1,eu-west-1"),
        ("aws-router", "--cloud-provider=externalgrpc"),
        ("external-grpc", "--cloud-config=/etc/windlass/config/grpc.yaml"),
        (
            "gce-key",
            "--nodes=0:10:https://www.googleapis.com/compute/v1/projects/PROJECT/zones/ZONE/instanceGroups/NAME",
        ),
        ("gce-workload-identity", "--node-group-auto-discovery=mig:namePrefix=PREFIX,min=0,max=10"),
        (
            "azure-workload-identity",
            "--node-group-auto-discovery=label:cluster-autoscaler-enabled=true,cluster-autoscaler-name=CLUSTER",
        ),
    ] {
        let arguments = example(name, &json!({}))?.arguments()?;
        assert!(arguments.iter().any(|it| it == argument), "{name}: {arguments:?}");
    }
    Ok(())
}

#[test]
fn each_cluster_api_mode_reaches_both_clusters_and_has_roles_only_for_its_own() -> Result<()> {
    const WORKLOAD: &str = "--kubeconfig=/etc/kubernetes/value";
    const MANAGEMENT: &str = "--cloud-config=/etc/kubernetes/mgmt-kubeconfig";
    for (mode, flags, roles) in [
        ("incluster-incluster", &[][..], [true, true]),
        ("incluster-kubeconfig", &[MANAGEMENT], [true, false]),
        (
            "kubeconfig-incluster",
            &[WORKLOAD, "--clusterapi-cloud-config-authoritative"],
            [false, true],
        ),
        ("kubeconfig-kubeconfig", &[WORKLOAD, MANAGEMENT], [false, false]),
        ("single-kubeconfig", &[WORKLOAD], [false, false]),
    ] {
        let values = json!({"clusterAPIMode": mode, "clusterAPIKubeconfigSecret": "access"});
        let manifests = example("clusterapi", &values)?;
        let mut arguments = manifests.arguments()?;
        arguments.retain(|it| it.contains("config"));
        assert_eq!(arguments, flags, "{mode}");
        let rules = || manifests.0.iter().flat_map(|it| items(&it["rules"]));
        let grants =
            |resource| rules().flat_map(|it| items(&it["resources"])).any(|it| it == resource);
        assert_eq!(["nodes", "machines"].map(grants), roles, "{mode}");
    }
    let confined = example("clusterapi-management", &json!({}))?;
    assert!(confined.get("ClusterRole").is_err() && confined.get("Role").is_ok());
    let discovery =
        "--node-group-auto-discovery=clusterapi:clusterName=my-cluster,namespace=windlass";
    assert!(confined.arguments()?.iter().any(|it| it == discovery));
    Ok(())
}

#[test]
fn azure_workload_identity_marks_the_pod_and_the_account_and_needs_no_password() -> Result<()> {
    let manifests = example("azure-workload-identity", &json!({}))?;
    assert_eq!(manifests.pod()?["metadata"]["labels"]["azure.workload.identity/use"], "true");
    let annotations = &manifests.get("ServiceAccount")?["metadata"]["annotations"];
    assert_eq!(annotations["azure.workload.identity/client-id"], "CLIENT");
    assert_eq!(variable(&manifests, "ARM_CLIENT_SECRET")?, None);
    Ok(())
}

#[test]
fn roles_and_ports_follow_the_flags_that_move_them() -> Result<()> {
    let flags = json!({"namespace": "shared", "leader-elect-resource-name": "lock",
        "status-config-map-name": "report", "address": ":9000"});
    let manifests = example("aws-priorities", &json!({"extraArgs": flags}))?;
    for kind in ["Role", "RoleBinding", "ConfigMap"] {
        assert_eq!(manifests.get(kind)?["metadata"]["namespace"], "shared", "{kind}");
    }
    let names = items(&manifests.get("Role")?["rules"]).flat_map(|it| items(&it["resourceNames"]));
    assert_eq!(Vec::from_iter(names), ["lock", "report", "cluster-autoscaler-priority-expander"]);
    assert_eq!(manifests.controller()?["ports"][0]["containerPort"], 9000);
    Ok(())
}

#[test]
fn a_changed_router_file_replaces_the_pods() -> Result<()> {
    let before = example("aws-router", &json!({}))?;
    let after = example("aws-router", &json!({"router": {"cacheTTL": "1m"}}))?;
    assert_ne!(before.pod()?, after.pod()?);
    Ok(())
}

#[test]
fn a_mistake_in_the_values_is_refused_by_name() {
    let group = json!([{"name": "web", "minSize": 1, "maxSize": 2}]);
    for (name, values, words) in [
        ("aws-irsa", json!({"autoDiscovery": {"clusterName": ""}}), "no node groups"),
        ("aws-irsa", json!({"awsRegoin": "x"}), "awsRegoin"),
        ("aws-irsa", json!({"cloudProvider": "civo"}), "cloudProvider"),
        ("aws-irsa", json!({"autoscalingGroups": [{"name": "web", "minSize": 1}]}), "maxSize"),
        ("aws-irsa", json!({"awsAccessKeyID": "id"}), "awsSecretAccessKey"),
        ("aws-irsa", json!({"extraArgs": {"leader-elect": false}}), "replicaCount=1"),
        ("aws-irsa", json!({"cloudProvider": "externalgrpc"}), "externalGrpc.address"),
        ("aws-irsa", json!({"router": {"enabled": true}}), "router.providers"),
        ("aws-irsa", json!({"rbac": {"clusterScoped": false}}), "rbac.clusterScoped=false needs"),
        ("clusterapi", json!({"autoscalingGroups": group}), "limits from annotations"),
        ("aws-router", json!({"autoscalingGroups": group}), "REGION/NAME"),
        (
            "aws-router",
            json!({"router": {"providers": {"eu-west-1": {"port": 8085}}}}),
            "eu-west-1.port",
        ),
        ("monitoring", json!({"serviceMonitor": {"enabled": true}}), "not both"),
    ] {
        let refusal = example(name, &values).err().map(|error| error.to_string());
        assert!(refusal.as_ref().is_some_and(|it| it.contains(words)), "{values}: {refusal:?}");
    }
}

#[test]
fn prices_become_a_file_that_can_change_in_place() -> Result<()> {
    let manifests = example("aws-prices", &json!({}))?;
    let file: Value =
        serde_saphyr::from_str(&text(&manifests.get("ConfigMap")?["data"]["prices.yaml"]))?;
    let rules = json!([{"group": "*-spot", "factor": 1}, {"factor": 0.72}]);
    assert_eq!(file, json!({"version": 1, "prices": rules, "commitments": []}));

    let mount = &manifests.controller()?["volumeMounts"][0];
    let flag = format!("--price-file={}/prices.yaml", text(&mount["mountPath"]));
    assert!(manifests.arguments()?.contains(&flag));
    let changed = example("aws-prices", &json!({"prices": [], "commitments": [{"cores": 64}]}))?;
    assert!(text(&changed.get("ConfigMap")?["data"]["prices.yaml"]).contains("cores: 64"));
    assert_eq!(changed.get("Deployment")?, manifests.get("Deployment")?);
    Ok(())
}
