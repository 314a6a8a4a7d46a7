//! The autoscaler's ServiceAccount, with no more than every installation of Cluster Autoscaler
//! grants.

use anyhow::Result;
use serde_json::{Value, json};

use crate::client::Client;
use crate::json::text;
use crate::wait::wait_until;

const USER: &str = "system:serviceaccount:kube-system:cluster-autoscaler";
/// Kinds that only some installations grant. The autoscaler may ask for them and must cope with the
/// refusal.
pub(crate) const OPTIONAL_RESOURCES: [&str; 7] = [
    "volumeattachments",
    "resourceslices",
    "resourceclaims",
    "deviceclasses",
    "resourceclaimtemplates",
    "devicetaintrules",
    "podgroups",
];

const READ: &str = "get list watch";

/// API groups, resources, object names (none for any) and verbs.
type Rule = (&'static [&'static str], &'static str, &'static str, &'static str);

const CLUSTER_WIDE: &[Rule] = &[
    (&[""], "events endpoints", "", "create patch"),
    (&[""], "endpoints", "cluster-autoscaler", "get update"),
    (&[""], "pods/eviction", "", "create"),
    (&[""], "pods/status", "", "update"),
    (&[""], "nodes", "", "get list watch update"),
    (
        &[""],
        "namespaces pods services replicationcontrollers persistentvolumeclaims persistentvolumes",
        "",
        READ,
    ),
    (&["apps"], "statefulsets", "", READ),
    (&["apps", "extensions"], "daemonsets replicasets", "", READ),
    (&["batch", "extensions"], "jobs", "", "get list watch patch"),
    (&["policy"], "poddisruptionbudgets", "", "list watch"),
    (&["storage.k8s.io"], "storageclasses csinodes csidrivers csistoragecapacities", "", READ),
    (&["coordination.k8s.io"], "leases", "", "create"),
    (&["coordination.k8s.io"], "leases", "cluster-autoscaler", "get update"),
];
const OWN_NAMESPACE: &[Rule] = &[
    (&[""], "configmaps", "", "create"),
    (&[""], "configmaps", "cluster-autoscaler-status", "get update delete"),
];
const OPTIONAL: &[Rule] = &[
    (&["storage.k8s.io"], "volumeattachments", "", READ),
    (&["resource.k8s.io"], "resourceslices resourceclaims deviceclasses", "", READ),
];
const PRIORITY_EXPANDER: &[Rule] = &[
    (&[""], "configmaps", "", "list watch"),
    (&[""], "configmaps", "cluster-autoscaler-priority-expander", "get update delete watch"),
];
const BUFFERS: &[Rule] = &[
    (&["autoscaling.x-k8s.io"], "capacitybuffers", "", READ),
    (&["autoscaling.x-k8s.io"], "capacitybuffers/status", "", "update"),
    (&[""], "podtemplates", "", "get"),
    (&[""], "resourcequotas", "", "list"),
    (&[""], "pods", "", "create"),
    (&["apps"], "deployments", "", "get"),
    (&["batch"], "cronjobs", "", "get"),
    (&["*"], "*/scale", "", "get"),
];
const REQUESTS_AND_QUOTAS: &[Rule] = &[
    (&["autoscaling.x-k8s.io"], "provisioningrequests capacityquotas", "", READ),
    (
        &["autoscaling.x-k8s.io"],
        "provisioningrequests/status capacityquotas/status",
        "",
        "update patch",
    ),
    (&[""], "podtemplates", "", READ),
];
const POD_GROUPS: &[Rule] =
    &[(&["scheduling.x-k8s.io", "scheduling.volcano.sh"], "podgroups", "", READ)];
const CLUSTER_API: &[Rule] = &[
    (
        &["cluster.x-k8s.io"],
        "machinedeployments machinepools machines machinesets",
        "",
        "get list update watch",
    ),
    (&["cluster.x-k8s.io"], "machinedeployments/scale machinepools/scale", "", "get patch update"),
    (&["infrastructure.cluster.x-k8s.io"], "testmachinetemplates", "", READ),
];
const SURGE: &[Rule] = &[(&[""], "pods", "", "patch"), (&["apps"], "deployments", "", "get")];

/// Creates the ServiceAccount and returns a token for it.
pub(crate) fn install(client: &Client) -> Result<String> {
    grant(client, "cluster-autoscaler", None, CLUSTER_WIDE)?;
    grant(client, "cluster-autoscaler", Some("kube-system"), OWN_NAMESPACE)?;
    account(client)
}

/// The same in Cluster API's management cluster, with access to one namespace.
pub(crate) fn install_for_cluster_api(client: &Client, namespace: &str) -> Result<String> {
    grant(client, "cluster-api", Some(namespace), CLUSTER_API)?;
    account(client)
}

fn account(client: &Client) -> Result<String> {
    let accounts = "/api/v1/namespaces/kube-system/serviceaccounts";
    client.post(accounts, &json!({"metadata": {"name": "cluster-autoscaler"}}))?;
    let request = json!({"spec": {"expirationSeconds": 24 * 3600}});
    Ok(text(
        &client.post(&format!("{accounts}/cluster-autoscaler/token"), &request)?["status"]["token"],
    ))
}

pub(crate) fn grant_priority_expander(client: &Client) -> Result<()> {
    grant(client, "priority-expander", Some("kube-system"), PRIORITY_EXPANDER)
}

pub(crate) fn grant_optional_kinds(client: &Client) -> Result<()> {
    grant(client, "optional-kinds", None, OPTIONAL)
}

pub(crate) fn grant_buffers(client: &Client) -> Result<()> {
    grant(client, "capacity-buffers", None, BUFFERS)
}

pub(crate) fn grant_requests_and_quotas(client: &Client) -> Result<()> {
    grant(client, "requests-and-quotas", None, REQUESTS_AND_QUOTAS)
}

pub(crate) fn grant_pod_groups(client: &Client) -> Result<()> {
    grant(client, "pod-groups", None, POD_GROUPS)
}

pub(crate) fn grant_resource_quotas(client: &Client) -> Result<()> {
    grant(client, "resource-quotas", None, &[(&[""], "resourcequotas", "", "list watch")])
}

pub(crate) fn grant_surge(client: &Client) -> Result<()> {
    grant(client, "surge", None, SURGE)
}

fn grant(client: &Client, name: &str, namespace: Option<&str>, rules: &[Rule]) -> Result<()> {
    let words = |list: &'static str| list.split_whitespace().collect::<Vec<_>>();
    let rules: Value = rules
        .iter()
        .map(|&(groups, resources, names, verbs)| {
            json!({"apiGroups": groups, "resources": words(resources), "resourceNames": words(names), "verbs": words(verbs)})
        })
        .collect();
    let kind = if namespace.is_some() { "Role" } else { "ClusterRole" };
    let (version, metadata) =
        ("rbac.authorization.k8s.io/v1", json!({"name": name, "namespace": namespace}));
    client.create(
        &json!({"apiVersion": version, "kind": kind, "metadata": metadata, "rules": rules}),
    )?;
    client.create(&json!({
        "apiVersion": version, "kind": format!("{kind}Binding"), "metadata": metadata,
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": kind, "name": name},
        "subjects": [{"kind": "ServiceAccount", "namespace": "kube-system", "name": "cluster-autoscaler"}],
    }))?;
    // The authorizer reads a cache, which follows a moment later.
    let (resource, verb) = (&rules[0]["resources"][0], &rules[0]["verbs"][0]);
    let attributes = json!({"namespace": namespace, "group": rules[0]["apiGroups"][0], "resource": resource, "verb": verb});
    let review = json!({"spec": {"user": USER, "resourceAttributes": attributes}});
    wait_until("the new role to apply", || {
        Ok(
            client.post("/apis/authorization.k8s.io/v1/subjectaccessreviews", &review)?["status"]["allowed"]
                == true,
        )
    })
}
