//! The fields that are read of Cluster API's objects, from `v1beta1` and `v1beta2` alike.

use std::{
    collections::BTreeMap,
    fmt,
    hash::{DefaultHasher, Hash, Hasher},
};

use jiff::Timestamp;
use serde_json::Value;
use windlass_model::{CloudError, GroupId};

use crate::errors;

/// These two do not follow `$CAPI_GROUP`.
const PAUSED: &str = "cluster.x-k8s.io/paused";
const REVISION: &str = "machinedeployment.clusters.x-k8s.io/revision";
/// Annotations that can be large, and say nothing to us.
const BULKY: [&str; 2] =
    ["kubectl.kubernetes.io/last-applied-configuration", "cluster.x-k8s.io/conversion-data"];
/// What our values of the `delete-machine` annotation begin with. The group's size follows.
pub const OUR_MARK: &str = "windlass-";

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, strum::Display, strum::EnumString,
)]
pub enum Kind {
    MachineDeployment,
    MachineSet,
    MachinePool,
    Machine,
}

impl Kind {
    pub const ALL: [Self; 4] =
        [Self::MachineDeployment, Self::MachineSet, Self::MachinePool, Self::Machine];

    pub fn resource(self) -> String {
        format!("{self}s").to_lowercase()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub kind: Kind,
    pub namespace: String,
    pub name: String,
}

impl Key {
    pub fn of(kind: Kind, object: &Value) -> Self {
        let metadata = &object["metadata"];
        Self { kind, namespace: text(&metadata["namespace"]), name: text(&metadata["name"]) }
    }

    pub fn parse(id: &str) -> Option<Self> {
        let (kind, rest) = id.split_once('/')?;
        let (namespace, name) = rest.split_once('/')?;
        Some(Self { kind: kind.parse().ok()?, namespace: namespace.into(), name: name.into() })
    }

    pub fn id(&self) -> GroupId {
        self.to_string().into()
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}/{}", self.kind, self.namespace, self.name)
    }
}

/// A MachineDeployment, a MachineSet or a MachinePool.
#[derive(Debug, PartialEq)]
pub struct Scalable {
    pub key: Key,
    pub owner: Option<Key>,
    pub cluster: String,
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
    pub is_deleted: bool,
    /// Itself, or through its Cluster.
    pub is_paused: bool,
    /// Its Cluster, if it has no condition that tells whether that is paused.
    pub unseen_cluster: Option<Reference>,
    pub replicas: Option<u32>,
    /// It has Machines, or is meant to.
    pub is_in_use: bool,
    pub revision: u64,
    pub selector: BTreeMap<String, String>,
    /// A pool's members.
    pub provider_ids: Vec<String>,
    pub template: MachineTemplate,
}

#[derive(Debug, PartialEq)]
pub struct MachineTemplate {
    pub infrastructure: Option<Reference>,
    /// What makes a new Machine differ from an old one. A part that is not set is empty.
    pub identity: [String; 5],
    pub labels: BTreeMap<String, String>,
    /// OpenShift puts these on the Node.
    pub node_labels: BTreeMap<String, String>,
    pub taints: Vec<[String; 3]>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Reference {
    pub group: String,
    /// `v1beta2` names none.
    pub version: Option<String>,
    pub kind: String,
    pub namespace: String,
    pub name: String,
}

#[derive(Debug, PartialEq)]
pub struct Machine {
    pub key: Key,
    pub uid: String,
    pub owner: Option<Key>,
    pub created: Option<Timestamp>,
    pub provider_id: Option<String>,
    pub has_node: bool,
    pub is_deleted: bool,
    pub is_paused: bool,
    /// The value of its `delete-machine` annotation.
    pub mark: Option<String>,
    /// Why it will not become a Node.
    pub failure: Option<CloudError>,
    /// A MachineHealthCheck's verdict, if one covers it.
    pub is_healthy: Option<bool>,
    /// Its owner has been told to replace it.
    pub awaits_remediation: bool,
}

impl Scalable {
    /// `group` is Cluster API's API group.
    pub fn read(kind: Kind, group: &str, object: &Value) -> Self {
        let (key, metadata, spec) = (Key::of(kind, object), &object["metadata"], &object["spec"]);
        let (labels, mut annotations) = (map(&metadata["labels"]), map(&metadata["annotations"]));
        annotations.retain(|key, _| !BULKY.contains(&key.as_str()));
        let count = |it: &Value| it.as_u64().and_then(|it| u32::try_from(it).ok());
        let by_label = || labels.get(&format!("{group}/cluster-name")).cloned();
        let unseen = given(&spec["clusterName"]).filter(|_| condition(object, "Paused").is_none());
        Self {
            owner: owner(&key, object),
            cluster: given(&spec["clusterName"]).or_else(by_label).unwrap_or_default(),
            unseen_cluster: unseen.map(|name| Reference {
                group: group.into(),
                version: text(&object["apiVersion"]).split_once('/').map(|it| it.1.into()),
                kind: "Cluster".into(),
                namespace: key.namespace.clone(),
                name,
            }),
            is_deleted: !metadata["deletionTimestamp"].is_null(),
            is_paused: is_paused(object) || spec["paused"] == true,
            replicas: count(&spec["replicas"]),
            is_in_use: count(&spec["replicas"]).max(count(&object["status"]["replicas"])) > Some(0),
            revision: annotations.get(REVISION).and_then(|it| it.parse().ok()).unwrap_or(0),
            selector: map(&spec["selector"]["matchLabels"]),
            provider_ids: items(&spec["providerIDList"]).filter_map(given).collect(),
            template: MachineTemplate::read(&key.namespace, &spec["template"]),
            key,
            labels,
            annotations,
        }
    }
}

impl MachineTemplate {
    fn read(namespace: &str, template: &Value) -> Self {
        let spec = &template["spec"];
        let reference = &spec["infrastructureRef"];
        let versioned = reference["apiVersion"].as_str().and_then(|it| it.split_once('/'));
        let group = given(&reference["apiGroup"]).or(versioned.map(|it| it.0.into()));
        let taint = |it: &Value| ["key", "value", "effect"].map(|field| text(&it[field]));
        // OpenShift has the machine's whole definition here, in place of a reference.
        let inline = spec.get("providerSpec").map(|it| {
            let mut hasher = DefaultHasher::new();
            it.to_string().hash(&mut hasher);
            format!("{:x}", hasher.finish())
        });
        Self {
            infrastructure: group.zip(given(&reference["name"])).map(|(group, name)| Reference {
                group,
                version: versioned.map(|it| it.1.into()),
                kind: text(&reference["kind"]),
                namespace: given(&reference["namespace"]).unwrap_or_else(|| namespace.into()),
                name,
            }),
            identity: [
                text(&reference["name"]),
                text(&spec["bootstrap"]["configRef"]["name"]),
                text(&spec["version"]),
                text(&spec["failureDomain"]),
                inline.unwrap_or_default(),
            ],
            labels: map(&template["metadata"]["labels"]),
            node_labels: map(&spec["metadata"]["labels"]),
            taints: items(&spec["taints"]).map(taint).collect(),
        }
    }

    pub fn differs_from(&self, other: &Self) -> bool {
        let mut parts = self.identity.iter().zip(&other.identity);
        parts.any(|(ours, theirs)| ours != theirs && !ours.is_empty() && !theirs.is_empty())
    }
}

impl Machine {
    pub fn read(group: &str, object: &Value) -> Self {
        let (key, metadata) = (Key::of(Kind::Machine, object), &object["metadata"]);
        let is = |name| condition(object, name).map(|it| it["status"] != "False");
        let by_label = || {
            let name = given(&metadata["labels"][format!("{group}/pool-name")])?;
            Some(Key { kind: Kind::MachinePool, name, ..key.clone() })
        };
        Self {
            uid: text(&metadata["uid"]),
            owner: owner(&key, object).or_else(by_label),
            created: text(&metadata["creationTimestamp"]).parse().ok(),
            provider_id: given(&object["spec"]["providerID"]),
            has_node: given(&object["status"]["nodeRef"]["name"]).is_some(),
            is_deleted: !metadata["deletionTimestamp"].is_null(),
            is_paused: is_paused(object),
            mark: metadata["annotations"].get(mark_key(group)).map(text),
            failure: failure(object),
            is_healthy: is("HealthCheckSucceeded"),
            awaits_remediation: is("OwnerRemediated") == Some(false),
            key,
        }
    }

    /// Whether an autoscaler marked it: windlass, or Cluster Autoscaler before it, which writes the
    /// time as Go prints it.
    pub fn has_our_mark(&self) -> bool {
        self.mark.as_ref().is_some_and(|it| it.starts_with(OUR_MARK) || it.contains(" m=+"))
    }
}

pub fn mark_key(group: &str) -> String {
    format!("{group}/delete-machine")
}

fn failure(machine: &Value) -> Option<CloudError> {
    let status = &machine["status"];
    let places =
        [(status, "failure"), (&status["deprecated"]["v1beta1"], "failure"), (status, "error")];
    let terminal = places.into_iter().find_map(|(place, name)| {
        let [reason, message] = ["Reason", "Message"].map(|it| text(&place[format!("{name}{it}")]));
        (!reason.is_empty() || !message.is_empty()).then(|| errors::of_machine(&reason, &message))
    });
    // The `v1beta2` contract has no terminal failures: a provider says so here, and tries again.
    let reported = || {
        let it = condition(machine, "InfrastructureReady").filter(|it| it["status"] == "False")?;
        let reason = text(&it["reason"]);
        (reason.contains("Fail") && given(&machine["spec"]["providerID"]).is_none())
            .then(|| errors::of_machine(&reason, &text(&it["message"])))
    };
    let by_phase = || (status["phase"] == "Failed").then(|| errors::of_machine("", ""));
    terminal.or_else(reported).or_else(by_phase)
}

fn is_paused(object: &Value) -> bool {
    object["metadata"]["annotations"].get(PAUSED).is_some()
        || condition(object, "Paused").is_some_and(|it| it["status"] == "True")
}

fn condition<'a>(object: &'a Value, name: &str) -> Option<&'a Value> {
    let lists = [&object["status"]["conditions"], &object["status"]["v1beta2"]["conditions"]];
    lists.into_iter().flat_map(items).find(|it| it["type"] == name)
}

fn owner(of: &Key, object: &Value) -> Option<Key> {
    items(&object["metadata"]["ownerReferences"]).find_map(|it| {
        let kind = it["kind"].as_str()?.parse().ok()?;
        Some(Key { kind, namespace: of.namespace.clone(), name: text(&it["name"]) })
    })
}

pub fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

pub fn given(value: &Value) -> Option<String> {
    Some(text(value)).filter(|it| !it.is_empty())
}

pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn map(object: &Value) -> BTreeMap<String, String> {
    object.as_object().into_iter().flatten().map(|(key, it)| (key.clone(), text(it))).collect()
}
