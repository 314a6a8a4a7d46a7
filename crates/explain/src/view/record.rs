//! One thing that happened to a pod, a node or a group.

use std::{hash::Hash, time::Duration};

use serde::{Deserialize, Serialize};
use windlass_model::{GoDuration, Pod, PodKey, Sym, Timestamp};

use super::{Cost, workload::Workload};
use crate::history::Item;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub time: Timestamp,
    pub kind: RecordKind,
    /// The launch or disruption, as the log and Events name it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<Sym>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<Sym>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pod: Option<PodName>,
    /// Such as `Deployment web`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub workload: Option<Sym>,
    /// The name of the ReplicaSet or Job between the workload and the pod.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub owner: Option<Sym>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node: Option<Sym>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub group: Option<Sym>,
    /// A code.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<Sym>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waited_seconds: Option<u64>,
    /// Of the whole disruption.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub saving: Option<Cost>,
    /// Until it is [told](Self::told), a pod's record has only the reason here, which many share.
    pub text: Sym,
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Hash,
    Serialize,
    Deserialize,
    strum::EnumString,
    strum::VariantNames,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum RecordKind {
    Launch,
    LaunchFailed,
    Join,
    /// A pod that the scheduler had refused got a node, or was deleted.
    Wait,
    Swap,
    Drain,
    Eviction,
    Removal,
    /// A drain was cancelled, or failed.
    Kept,
    /// A node went that we did not remove, or a pod with its node.
    Lost,
}

/// Written `NAMESPACE/NAME`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(into = "String", from = "String")]
pub struct PodName(pub PodKey);

impl Record {
    pub(crate) fn new(time: Timestamp, kind: RecordKind, text: &str) -> Self {
        Self {
            time,
            kind,
            id: None,
            namespace: None,
            pod: None,
            workload: None,
            owner: None,
            node: None,
            group: None,
            reason: None,
            waited_seconds: None,
            saving: None,
            text: text.into(),
        }
    }

    pub(crate) fn about(self, pod: &Pod) -> Self {
        let workload = Workload::of(pod);
        let is_between = |owner: &Sym| workload.is_some_and(|it| it.name != owner.as_str());
        Self {
            namespace: Some(pod.key.namespace.clone()),
            pod: Some(PodName(pod.key.clone())),
            workload: workload.map(|it| it.to_string().into()),
            owner: pod.owner.as_ref().map(|it| it.name.clone()).filter(is_between),
            ..self
        }
    }

    pub(crate) fn pod_key(&self) -> Option<&PodKey> {
        self.pod.as_ref().map(|it| &it.0)
    }

    /// The names by which its workload is known.
    pub(crate) fn workload_names(&self) -> [Option<&str>; 2] {
        [self.workload.as_ref().and_then(|it| it.rsplit(' ').next()), self.owner.as_deref()]
    }

    /// With all of it in its text.
    pub(crate) fn told(&self) -> Self {
        let Some(pod) = self.pod_key() else { return self.clone() };
        let waited = GoDuration(Duration::from_secs(self.waited_seconds.unwrap_or(0)));
        let why = if self.text.is_empty() { String::new() } else { format!(": {}", self.text) };
        let text = match (self.kind, &self.node, &self.id) {
            (RecordKind::Eviction, Some(node), _) => format!("evicted {pod} from {node}{why}"),
            (RecordKind::Lost, Some(node), _) => format!("{pod} went with node {node}{why}"),
            (_, Some(node), Some(id)) => {
                format!("{pod} waited {waited} for {id}, and got node {node}")
            }
            (_, Some(node), None) => format!("{pod} waited {waited}, and got room on node {node}"),
            (_, None, _) => format!("{pod} was deleted after it had waited {waited}{why}"),
        };
        Self { text: text.into(), ..self.clone() }
    }
}

impl Item for Record {
    fn time(&self) -> Timestamp {
        self.time
    }

    fn kind(&self) -> impl Hash + Eq {
        self.kind
    }

    fn subject(&self) -> impl Hash + Eq {
        (&self.namespace, self.workload.as_ref().or(self.group.as_ref()))
    }
}

impl From<PodName> for String {
    fn from(PodName(key): PodName) -> Self {
        key.to_string()
    }
}

impl From<String> for PodName {
    fn from(text: String) -> Self {
        let (namespace, name) = text.split_once('/').unwrap_or(("default", &text));
        Self(PodKey { namespace: namespace.into(), name: name.into() })
    }
}
