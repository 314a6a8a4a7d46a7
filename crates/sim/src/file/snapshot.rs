//! Writes a live cluster and its groups as a scenario.

use serde_json::{Map, Value as Json, json};
use windlass_model::{
    DeclaredTemplate, GoDuration, Group, GroupOptions, Instance, Kind, Resource, Resources,
    Timestamp, parse_duration,
};

use super::{
    VERSION,
    groups::{FAILED, SCALE_INS, STATES},
    schema::{self, Part, Schema, is_read_annotation},
};

/// A scenario being written. Values are written as JSON, which is YAML that no reader can take for
/// another type.
pub struct Snapshot {
    text: String,
}

impl Snapshot {
    /// `kubernetes_minor` is the 34 of Kubernetes 1.34, and each flag is one `--name=value`.
    pub fn new(
        taken: Timestamp,
        kubernetes_minor: Option<u32>,
        flags: &[String],
        groups: &[Group],
    ) -> Self {
        let mut lines = vec![
            "# A cluster saved by windlass snapshot. Run it with windlass simulate FILE."
                .to_owned(),
            format!("version: {VERSION}"),
            format!("start: \"{taken:.0}\""),
            "duration: 1h".to_owned(),
        ];
        lines.extend(kubernetes_minor.map(|minor| format!("kubernetesVersion: \"1.{minor}\"")));
        lines.push("flags:".to_owned());
        lines.extend(flags.iter().map(|flag| format!("  - {}", json!(flag))));
        lines.push("groups:".to_owned());
        lines.extend(groups.iter().flat_map(group_definition));
        Self { text: lines.join("\n") + "\n" }
    }

    /// Adds an object as a document of one line, with only what a simulation reads.
    pub fn add(&mut self, kind: Kind, object: Json) {
        self.text += &format!("---\n{}\n", keep(object, Schema::of(kind)));
    }

    pub fn add_cron_job(&mut self, object: Json) {
        self.text += &format!("---\n{}\n", keep(object, &schema::CRON_JOB));
    }

    pub fn add_scheduler_configuration(&mut self, file: Json) {
        self.text += &format!("---\n{}\n", keep(file, &schema::SCHEDULER));
    }

    pub fn into_text(self) -> String {
        self.text
    }
}

/// An entry of a scenario's `groups`, line by line.
pub fn group_definition(group: &Group) -> Vec<String> {
    let size =
        [("min", json!(group.min)), ("max", json!(group.max)), ("size", json!(group.desired))];
    let template = match &group.template {
        Ok(known) if has_a_size(known) => template(known),
        Ok(_) => vec![("templateError", json!("only its nodes show the size of its machines"))],
        Err(reason) => vec![("templateError", json!(reason))],
    };
    // The first is the default.
    let scale_in = SCALE_INS[1..].iter().find(|(_, it)| *it == group.scale_in);
    let state = [
        ("price", json!(group.options.price.map(|it| it.min(super::limits::PRICE)))),
        ("spot", json!(group.lifecycle.is_spot.then_some(true))),
        ("options", options(&group.options)),
        ("launchesSuspended", json!(group.launches_suspended.then_some(true))),
        ("scaleIn", json!(scale_in.map(|(name, _)| name))),
        ("rolling", json!(group.rolling.then_some(true))),
        ("clusters", json!(group.clusters)),
    ];
    let fields = size.into_iter().chain(template).chain(state);
    let given = fields.filter(|(_, value)| !value.is_null() && !is_empty(value));
    let mut lines = vec![format!("  - name: {}", json!(*group.id))];
    lines.extend(given.map(|(key, value)| format!("    {key}: {value}")));
    lines.push(format!("    instances:{}", if group.instances.is_empty() { " []" } else { "" }));
    lines.extend(group.instances.iter().map(|it| format!("      - {}", instance(it))));
    lines
}

fn has_a_size(it: &DeclaredTemplate) -> bool {
    it.estimate.cpu.max(it.declared.cpu) > 0 && it.estimate.memory.max(it.declared.memory) > 0
}

fn template(template: &DeclaredTemplate) -> Vec<(&'static str, Json)> {
    // A scenario declares devices by their class, which drivers name after themselves.
    let mut declared = template.declared.clone();
    declared.overlay(template.dra_gpus.iter().map(|(driver, count)| {
        let class = format!("{}{driver}", windlass_model::names::DEVICE_CLASS_PREFIX);
        (Resource::named(&class), i64::from(*count))
    }));
    // The reader fills in what is left out, so what the cloud does not know is written as zero.
    let all = |resources| quantities(resources, &[&template.capacity, &template.estimate], true);
    vec![
        ("instanceTypes", json!(template.instance_types)),
        ("capacity", all(&template.capacity)),
        ("allocatable", all(&template.estimate)),
        ("declared", quantities(&declared, &[&declared], false)),
        ("labels", json!(template.labels)),
        ("assumedLabels", json!(template.assumed_labels)),
        ("taints", json!(template.taints)),
        ("zones", json!(template.zones)),
    ]
}

/// The amounts of every resource that is in one of `named`.
fn quantities(resources: &Resources, named: &[&Resources], with_defaulted: bool) -> Json {
    let defaulted =
        [Resource::Pods, Resource::EphemeralStorage].into_iter().filter(|_| with_defaulted);
    let present = named.iter().flat_map(|it| it.iter()).map(|(resource, _)| resource);
    let amount = |resource: Resource| {
        let text = match resources.get(&resource) {
            value if resource == Resource::Cpu => format!("{value}m"),
            value if value != 0 && value % (1 << 20) == 0 => format!("{}Mi", value >> 20),
            value => value.to_string(),
        };
        (resource.to_string(), text)
    };
    present.chain(defaulted).map(amount).collect()
}

fn options(options: &GroupOptions) -> Json {
    let time = |time: Option<_>| time.map(|it| GoDuration(super::limits::TIME.min(it)).to_string());
    let ratio = |ratio: Option<f64>| ratio.map(|it| it.clamp(0.0, 1.0));
    without_nulls(json!({
        "scaleDownUtilizationThreshold": ratio(options.utilization_threshold),
        "scaleDownGpuUtilizationThreshold": ratio(options.gpu_utilization_threshold),
        "scaleDownUnneededTime": time(options.unneeded_time),
        "scaleDownUnreadyTime": time(options.unready_time),
        "maxNodeProvisionTime": time(options.max_provision_time),
        "maxNodeStartupTime": time(options.max_startup_time),
        "ignoreDaemonSetsUtilization": options.ignore_daemonsets_utilization,
        "zeroOrMaxNodeScaling": options.zero_or_max.then_some(true),
    }))
}

fn instance(instance: &Instance) -> Json {
    let state = STATES.iter().find(|(_, state)| *state == instance.state).map(|(name, _)| *name);
    without_nulls(json!({
        "id": *instance.id,
        "providerID": instance.provider_id.as_deref(),
        "zone": instance.zone.as_deref(),
        "state": state.unwrap_or(FAILED),
        "protected": instance.protected.then_some(true),
        "outdated": instance.outdated.then_some(true),
    }))
}

fn without_nulls(mut value: Json) -> Json {
    if let Some(fields) = value.as_object_mut() {
        fields.retain(|_, field| !field.is_null());
    }
    value
}

fn is_empty(value: &Json) -> bool {
    value.as_array().is_some_and(Vec::is_empty) || value.as_object().is_some_and(Map::is_empty)
}

fn keep(value: Json, schema: &Schema) -> Json {
    match value {
        Json::Array(items) => items.into_iter().map(|item| keep(item, schema)).collect(),
        Json::Object(fields) => {
            let kept = fields.into_iter().filter_map(|(key, value)| {
                let value = match schema.part(&key) {
                    Some(part) => keep_field(&key, value, part)?,
                    // Saved so that the run can say that it goes without it.
                    None => Some(value).filter(|it| {
                        schema
                            .unsimulated(&key)
                            .is_some_and(|harmless| it.to_string().trim_matches('"') != harmless)
                    })?,
                };
                Some((key, value))
            });
            kept.collect()
        }
        _ => Json::Null,
    }
}

fn keep_field(key: &str, value: Json, part: Part) -> Option<Json> {
    let mut kept = match part {
        Part::Text | Part::Typed | Part::Verbatim => return Some(value),
        Part::Fields(schema) => keep(value, schema),
        Part::Annotations => value,
    };
    match (key, &mut kept) {
        ("annotations", Json::Object(annotations)) => {
            annotations.retain(|key, value| is_read_annotation(key) && !is_bad_delay(key, value))
        }
        // Of a secret's or a ConfigMap's volume only the name is left, which is often the secret's.
        ("volumes", Json::Array(volumes)) => {
            volumes.retain(|it| it.as_object().is_some_and(|it| it.len() > 1))
        }
        ("conditions", Json::Array(conditions)) => conditions.retain(is_read_condition),
        _ => return Some(kept),
    }
    Some(kept).filter(|kept| !is_empty(kept))
}

/// The controller ignores such an annotation, but in a file it would be a mistake.
fn is_bad_delay(key: &str, value: &Json) -> bool {
    key.ends_with("/pod-scale-up-delay")
        && value.as_str().is_none_or(|it| parse_duration(it).is_err())
}

fn is_read_condition(condition: &Json) -> bool {
    const WHEN_TRUE: [&str; 12] = [
        "Provisioned",
        "BookingExpired",
        "Ready",
        "DiskPressure",
        "NetworkUnavailable",
        "Suspended",
        "PodResizePending",
        "Complete",
        "Failed",
        "SuccessCriteriaMet",
        "FailureTarget",
        windlass_model::Buffer::READY,
    ];
    match (condition["type"].as_str().unwrap_or_default(), condition["status"] == "True") {
        (kind, true) => WHEN_TRUE.contains(&kind),
        (kind, false) => kind == "Ready" || kind == "PodScheduled",
    }
}
