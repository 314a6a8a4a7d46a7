//! The YAML in the status ConfigMap, in Cluster Autoscaler's schema.

use std::collections::HashMap;

use serde::Serialize;
use serde_saphyr::DoubleQuoted;
use windlass_apiserver::truncated;
use windlass_engine::{GroupStatus, NodeCounts, Status};
use windlass_model::Timestamp;

const ERROR_MESSAGE_BYTES: usize = 500;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Document {
    time: String,
    autoscaler_status: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    message: Option<String>,
    cluster_wide: Conditions,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    node_groups: Vec<Conditions>,
}

/// Of one group, or of the cluster, which has no name, sizes or backoff.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Conditions {
    #[serde(skip_serializing_if = "String::is_empty")]
    name: String,
    health: Condition<Health>,
    scale_up: Condition<ScaleUp>,
    scale_down: Condition<ScaleDown>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Condition<D> {
    #[serde(skip_serializing_if = "str::is_empty")]
    status: &'static str,
    #[serde(flatten)]
    details: D,
    // Unquoted, many parsers would make dates of these instead of strings.
    last_probe_time: Option<DoubleQuoted<String>>,
    last_transition_time: Option<DoubleQuoted<String>>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Health {
    node_counts: Counts,
    #[serde(flatten)]
    sizes: Option<Sizes>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Sizes {
    cloud_provider_target: u32,
    min_size: u32,
    max_size: u32,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Counts {
    registered: Registered,
    long_unregistered: u32,
    unregistered: u32,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Registered {
    total: u32,
    ready: u32,
    not_started: u32,
    suspended: u32,
    #[serde(skip_serializing_if = "is_zero")]
    being_deleted: u32,
    unready: Unready,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Unready {
    total: u32,
    resource_unready: u32,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct ScaleUp {
    #[serde(skip_serializing_if = "Option::is_none")]
    backoff_info: Option<BackoffInfo>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct BackoffInfo {
    #[serde(skip_serializing_if = "String::is_empty")]
    error_code: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    error_message: String,
}

#[derive(Default, Serialize)]
struct ScaleDown {
    #[serde(skip_serializing_if = "is_zero")]
    candidates: u32,
}

fn is_zero(count: &u32) -> bool {
    *count == 0
}

impl Document {
    pub fn initializing(now: Timestamp) -> Self {
        Self {
            time: go_time(now),
            autoscaler_status: "Initializing",
            message: None,
            cluster_wide: Conditions::default(),
            node_groups: Vec::new(),
        }
    }

    /// The document for `status`. Conditions that are as in this one keep their transition times.
    pub fn followed_by(&self, status: &Status) -> Self {
        let unseen = Conditions::default();
        let earlier: HashMap<_, _> = self.node_groups.iter().map(|it| (&*it.name, it)).collect();
        let groups = status.groups.iter().map(|group| {
            earlier
                .get(group.id.as_str())
                .copied()
                .unwrap_or(&unseen)
                .next_group(group, status.time)
        });
        Self {
            time: go_time(status.time),
            autoscaler_status: "Running",
            message: status.message.clone(),
            cluster_wide: self.cluster_wide.next_cluster(status),
            node_groups: groups.collect(),
        }
    }

    pub fn time(&self) -> &str {
        &self.time
    }

    pub fn to_yaml(&self) -> String {
        serde_saphyr::to_string(self).expect("strings and numbers can be written as YAML")
    }
}

impl Conditions {
    fn next_cluster(&self, status: &Status) -> Self {
        let scaling_up = status.groups.iter().any(|group| group.scaling_up);
        let scale_up = if scaling_up { "InProgress" } else { "NoActivity" };
        let candidates = status.groups.iter().map(|group| group.candidates).sum();
        Self {
            name: String::new(),
            health: self.next_health(status.healthy, &status.nodes, None, status.time),
            scale_up: self.scale_up.next(scale_up, ScaleUp::default(), status.time),
            scale_down: self.next_scale_down(candidates, status.time),
        }
    }

    fn next_group(&self, group: &GroupStatus, now: Timestamp) -> Self {
        let sizes = Sizes {
            cloud_provider_target: group.desired,
            min_size: group.min,
            max_size: group.max,
        };
        let mut backoff = BackoffInfo::default();
        let scale_up = match &group.backoff {
            _ if group.scaling_up => "InProgress",
            _ if !group.healthy => "Unhealthy",
            Some(error) => {
                backoff.error_code = error.code.clone();
                backoff.error_message = truncated(&error.message, ERROR_MESSAGE_BYTES).into();
                "Backoff"
            }
            None => "NoActivity",
        };
        Self {
            name: group.id.to_string(),
            health: self.next_health(group.healthy, &group.nodes, Some(sizes), now),
            scale_up: self.scale_up.next(scale_up, ScaleUp { backoff_info: Some(backoff) }, now),
            scale_down: self.next_scale_down(group.candidates, now),
        }
    }

    fn next_health(
        &self,
        healthy: bool,
        nodes: &NodeCounts,
        sizes: Option<Sizes>,
        now: Timestamp,
    ) -> Condition<Health> {
        let status = if healthy { "Healthy" } else { "Unhealthy" };
        self.health.next(status, Health { node_counts: nodes.into(), sizes }, now)
    }

    fn next_scale_down(&self, candidates: u32, now: Timestamp) -> Condition<ScaleDown> {
        let status = if candidates > 0 { "CandidatesPresent" } else { "NoCandidates" };
        self.scale_down.next(status, ScaleDown { candidates }, now)
    }
}

impl<D> Condition<D> {
    fn next(&self, status: &'static str, details: D, now: Timestamp) -> Self {
        let now = Some(DoubleQuoted(format!("{now:.0}")));
        let since = if status == self.status { &self.last_transition_time } else { &now };
        Self { status, details, last_transition_time: since.clone(), last_probe_time: now }
    }
}

impl From<&NodeCounts> for Counts {
    fn from(nodes: &NodeCounts) -> Self {
        Self {
            registered: Registered {
                total: nodes.registered(),
                ready: nodes.ready,
                not_started: nodes.starting,
                suspended: nodes.suspended,
                being_deleted: nodes.deleting,
                unready: Unready { total: nodes.unready, resource_unready: nodes.lacking_gpus },
            },
            long_unregistered: nodes.long_unregistered,
            unregistered: nodes.unregistered,
        }
    }
}

/// As Go prints a time.
fn go_time(time: Timestamp) -> String {
    time.strftime("%Y-%m-%d %H:%M:%S%.f +0000 UTC").to_string()
}
