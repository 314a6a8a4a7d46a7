//! The RBAC verbs that the rest of this crate uses.

use derive_more::Display;
use serde_json::{Value, json};
use windlass_cloud::Access;
use windlass_model::Kind;

use crate::{Config, paths, wanted::Wanted};

#[derive(Clone, Copy, Default, Display)]
#[display("{verb} {resource}{}", name.map(|it| format!("/{it}")).unwrap_or_default())]
pub struct Rule<'a> {
    verb: &'a str,
    group: &'a str,
    /// With its subresource after a slash.
    resource: &'a str,
    pub namespace: Option<&'a str>,
    name: Option<&'a str>,
    optional: bool,
    loss: &'a str,
    /// The chart grants it only with this value.
    chart_value: Option<&'a str>,
}

pub fn in_use<'a>(config: &'a Config, lease: Option<&'a str>, acts: bool) -> Vec<Rule<'a>> {
    let mut rules = Vec::new();
    let mut add = |verbs: &[&'a str], rule: Rule<'a>| {
        rules.extend(verbs.iter().map(|&verb| Rule { verb, ..rule }));
    };
    let anywhere = |resource: &'a str, loss: &'a str| Rule { resource, loss, ..Rule::default() };
    let own = |resource: &'a str, loss: &'a str| Rule {
        namespace: Some(config.namespace.as_str()),
        ..anywhere(resource, loss)
    };
    for kind in Kind::ALL.into_iter().filter(|it| *it < Kind::PriorityConfig) {
        let optional = paths::is_optional(kind);
        let loss = match optional {
            true => "pods with volumes are planned as if there were none of these",
            false => "windlass cannot follow the cluster",
        };
        let (group, resource) = (paths::api_group(kind), paths::resource(kind));
        add(&["list", "watch"], Rule { group, optional, ..anywhere(resource, loss) });
    }
    if config.watch_priorities {
        let rule = own("configmaps", "the priority expander ranks nothing");
        add(&["list", "watch"], Rule { name: Some(paths::PRIORITY_CONFIG_MAP), ..rule });
    }
    if let Some(access) = config.buffers {
        let group = paths::api_group(Kind::Buffer);
        let unkept = "CapacityBuffers get no room";
        let optional = |resource, loss| Rule { optional: true, ..anywhere(resource, loss) };
        add(&["list", "watch"], Rule { group, ..anywhere("capacitybuffers", unkept) });
        add(&["get"], anywhere("podtemplates", "CapacityBuffers with a template get no room"));
        if acts {
            let loss = "CapacityBuffers get no status";
            add(&["get"], Rule { group, ..anywhere("capacitybuffers", loss) });
            add(&["update"], Rule { group, ..anywhere("capacitybuffers/status", loss) });
        }
        if access.as_controller {
            let loss = "CapacityBuffers that refer to one get no room";
            for kind in
                [Kind::ReplicaSet, Kind::StatefulSet, Kind::Job, Kind::ReplicationController]
            {
                let (group, resource) = (paths::api_group(kind), paths::resource(kind));
                add(&["get"], Rule { group, ..optional(resource, loss) });
            }
            add(&["get"], Rule { group: "apps", ..optional("deployments", loss) });
            add(&["get"], Rule { group: "batch", ..optional("cronjobs", loss) });
            add(&["list"], optional("resourcequotas", "quotas do not limit CapacityBuffers"));
        }
        if access.admit {
            add(&["create"], optional("pods", "CapacityBuffers' templates are taken as written"));
        }
    }
    if config.resource_quotas {
        let rule =
            anywhere("resourcequotas", "nodes are launched for replicas that a quota forbids");
        add(&["list", "watch"], Rule { optional: true, ..rule });
    }
    let requests = (
        Kind::ProvisioningRequest,
        "provisioningrequests/status",
        "ProvisioningRequests get no answer",
    );
    let quotas = (Kind::CapacityQuota, "capacityquotas/status", "CapacityQuotas do not work");
    for (kind, status, loss) in
        [requests, quotas].into_iter().filter(|it| config.wants(it.0) == Wanted::Always)
    {
        let rule = Rule { group: paths::api_group(kind), ..anywhere(paths::resource(kind), loss) };
        add(&["get", "list", "watch"], rule);
        if kind == Kind::ProvisioningRequest {
            add(&["list", "watch"], anywhere("podtemplates", loss));
        }
        if acts {
            add(&["update"], Rule { resource: status, ..rule });
        }
    }
    if acts {
        add(&["get", "update"], anywhere("nodes", "no node can be removed"));
        add(&["create"], anywhere("pods/eviction", "no node can be drained"));
        add(&["create"], anywhere("events", "no Event is recorded"));
    }
    if let Some(name) = lease {
        let rule = Rule { group: "coordination.k8s.io", ..own("leases", "windlass never leads") };
        add(&["create"], rule);
        add(&["get", "update"], Rule { name: Some(name), ..rule });
    }
    if let Some(name) = config.status_config_map.as_deref() {
        let rule = own("configmaps", "the status ConfigMap is not kept");
        add(&["create"], rule);
        add(&["get", "update"], Rule { name: Some(name), ..rule });
        let loss = "the status ConfigMap outlasts the controller";
        add(&["delete"], Rule { name: Some(name), optional: true, loss, ..rule });
    }
    rules
}

/// For the kinds that only clusters with devices or gangs need.
pub fn for_kinds(kinds: &[Kind]) -> Vec<Rule<'static>> {
    let rules = kinds.iter().flat_map(|kind| {
        let (optional, loss) = match kind {
            Kind::ResourceSlice | Kind::DeviceClass | Kind::ResourceClaim => {
                (false, "pods with ResourceClaims get no nodes, and are never moved")
            }
            Kind::DeviceTaintRule => {
                (true, "devices that a DeviceTaintRule taints count as usable")
            }
            Kind::ClaimTemplate => {
                (true, "a ResourceClaimTemplate is known only while some pod has a claim from it")
            }
            _ => (true, "all pods of a gang are taken to be needed, whatever its minimum"),
        };
        let (group, resource) = (paths::api_group(*kind), paths::resource(*kind));
        ["list", "watch"].map(|verb| Rule {
            verb,
            group,
            resource,
            optional,
            loss,
            ..Rule::default()
        })
    });
    rules.collect()
}

pub fn for_steering() -> [Rule<'static>; 2] {
    let loss = "pods are not steered onto new nodes, which costs more";
    [("get", "pods"), ("update", "pods/status")].map(|(verb, resource)| Rule {
        verb,
        resource,
        loss,
        optional: true,
        ..Rule::default()
    })
}

pub fn for_surge() -> [Rule<'static>; 4] {
    let loss = "pods with windlass/surge cannot surge, and keep their nodes";
    [
        ("patch", "", "pods"),
        ("list", "", "services"),
        ("get", "apps", "deployments"),
        ("get", "apps", "replicasets"),
    ]
    .map(|(verb, group, resource)| Rule {
        verb,
        group,
        resource,
        loss,
        chart_value: Some("rbac.surge"),
        ..Rule::default()
    })
}

impl Rule<'_> {
    pub fn attributes(&self) -> Value {
        let (resource, subresource) = self.resource.split_once('/').unwrap_or((self.resource, ""));
        json!({
            "verb": self.verb,
            "group": self.group,
            "resource": resource,
            "subresource": subresource,
            "namespace": self.namespace,
            "name": self.name,
        })
    }

    pub fn denied(&self) -> Access {
        let Self { verb, group, resource, .. } = self;
        let role = if self.namespace.is_some() { "Role" } else { "ClusterRole" };
        let by_chart =
            self.chart_value.map(|it| format!("set the chart value {it}, or ")).unwrap_or_default();
        let fix = format!(
            "{by_chart}add {{apiGroups: [{group:?}], resources: [{resource}], verbs: [{verb}]}} to the \
             autoscaler's {role}"
        );
        Access::Denied { needed: !self.optional, loss: self.loss.into(), fix }
    }
}
