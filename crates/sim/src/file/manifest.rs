//! One Kubernetes manifest, read into something that the simulator can apply.

use std::sync::{Arc, LazyLock};

use serde_json::{Value as Json, json};
use windlass_model::{
    Kind, Object, ObjectKey, PriorityConfig, Pvc, SchedulerProfile, Sym, Timestamp, yaml,
};
use windlass_objects::{DecodeError, decode_json, kind_named, pod_from_template};

use super::{
    error::{Result, nearest},
    field::Field,
    json::to_json,
    limits,
    notes::Notes,
    schema::{self, DEFAULT_CLASS, Schema},
    spelling,
    tree::Value,
    workload,
};
use crate::{Manifest, PdbRule, PdbSpec, Portion};

/// The kinds that are simulated, with their `apiVersion`.
pub static KINDS: LazyLock<Vec<(&str, &str)>> = LazyLock::new(|| {
    let followed = windlass_objects::KINDS.map(|(name, api_version, _)| (name, api_version));
    [&[("Deployment", "apps/v1"), ("CronJob", "batch/v1")], &followed[..]].concat()
});

/// Stands for the default StorageClass, which may come later in the file.
pub const UNSTATED_CLASS: &str = "(default)";
const SKIPPED: &str = "skipped, as they are not simulated";

pub struct Item {
    /// As the manifest writes it, so a Deployment is not a ReplicaSet here.
    pub kind: &'static str,
    pub key: ObjectKey,
    pub line: u32,
    pub created: Option<Timestamp>,
    pub manifest: Manifest,
    pub priority_class: Option<Sym>,
    /// For a ReplicaSet, the Deployment that owns it.
    pub deployment: Option<Sym>,
}

/// What the API server would fill in as it admits an object.
#[derive(Default)]
pub struct Classes {
    pub priorities: windlass_model::OrderedMap<Sym, i32>,
    pub default_priority: Option<Sym>,
    /// The PriorityClasses with `preemptionPolicy: Never`.
    pub never_preempting: Vec<Sym>,
    pub default_storage: Option<Sym>,
}

#[derive(Default)]
pub struct Reader {
    pub classes: Classes,
    pub notes: Notes,
    pub scheduler_profile: SchedulerProfile,
    generated_names: u32,
}

/// The model's kind for one of [`KINDS`].
pub fn model_kind(name: &str) -> Option<Kind> {
    let (_, api_version) = KINDS.iter().find(|(known, _)| *known == name)?;
    let name = match name {
        "Deployment" => "ReplicaSet",
        "CronJob" => "Job",
        name => name,
    };
    kind_named(api_version, name)
}

impl Reader {
    /// Reads a manifest, a Kubernetes List or a plain list of either.
    pub fn read(&mut self, field: &Field<'_>, items: &mut Vec<Item>) -> Result<()> {
        self.read_as(field, None, items)
    }

    /// The items of a typed list, such as a PodList, leave their kind `implied`.
    fn read_as(
        &mut self,
        field: &Field<'_>,
        implied: Option<&str>,
        items: &mut Vec<Item>,
    ) -> Result<()> {
        match field.node.value {
            Value::Null => return Ok(()),
            Value::List(_) => {
                return field.items()?.try_for_each(|it| self.read_as(&it, implied, items));
            }
            Value::Map(_) => {}
            _ => return Err(field.error("expected keys and values, found text: put a space after a colon, and # before a comment")),
        }
        let kind = field.optional("kind", Field::text)?.or(implied);
        let kind = kind.ok_or_else(|| field.error_at("kind", "is missing from this manifest"))?;
        match (kind.strip_suffix("List"), field.entry("items")) {
            (Some(kind), Some(list)) => {
                self.read_as(&list, Some(kind).filter(|it| !it.is_empty()), items)
            }
            _ if kind == "PriorityClass" => self.priority_class(field),
            _ if kind == "KubeSchedulerConfiguration" => {
                let profile =
                    windlass_objects::scheduler_profile(to_json(field.node, &schema::SCHEDULER));
                self.scheduler_profile =
                    profile.map_err(|it| field.error_at(it.path(), it.message()))?;
                Ok(())
            }
            _ if kind == "CronJob" => self.cron_job(field).map(|item| items.extend(item)),
            _ if kind == "PodTemplate" => self.pod_template(field).map(|item| items.push(item)),
            _ => self.object(field, kind).map(|item| items.extend(item)),
        }
    }

    /// Where the API server would add random letters to `generateName`, this counts up.
    pub(super) fn name(&mut self, metadata: &Field<'_>) -> Result<Sym> {
        let name = metadata.get("name").filter(|it| it.node.text() != Some(""));
        let Some(prefix) = metadata.get("generateName").filter(|_| name.is_none()) else {
            return metadata.required("name")?.name();
        };
        self.generated_names += 1;
        Ok(format!("{}{:05}", prefix.name()?, self.generated_names).into())
    }

    fn priority_class(&mut self, field: &Field<'_>) -> Result<()> {
        spelling::check(field, &schema::PRIORITY_CLASS, &mut self.notes)?;
        let name = self.name(&field.required("metadata")?)?;
        let value = field.required("value")?.manifest_integer(i32::MIN..=i32::MAX)?;
        self.classes.priorities.insert(name.clone(), value);
        if field.optional("preemptionPolicy", Field::name)?.is_some_and(|it| it == "Never") {
            self.classes.never_preempting.push(name.clone());
        }
        if field.or("globalDefault", false, Field::boolean)? {
            self.classes.default_priority = Some(name);
        }
        Ok(())
    }

    fn pod_template(&mut self, field: &Field<'_>) -> Result<Item> {
        spelling::check(field, &schema::POD_TEMPLATE, &mut self.notes)?;
        let (metadata, template) = (field.required("metadata")?, field.required("template")?);
        let namespace = metadata.or("namespace", "default".into(), Field::name)?;
        let key = ObjectKey::new(&namespace, &self.name(&metadata)?);
        let spec = template.required("spec")?;
        spec.required("containers")?;
        let mut pod = pod_from_template(&namespace, &to_json(template.node, &schema::TEMPLATE))
            .map_err(|error| template.error_at(error.path(), error.message()))?;
        pod.key.name = key.name.as_str().into();
        Ok(Item {
            kind: "PodTemplate",
            key,
            line: field.node.line,
            created: None,
            manifest: Manifest::Template(pod.into()),
            priority_class: spec.optional("priorityClassName", Field::name)?,
            deployment: None,
        })
    }

    fn object(&mut self, field: &Field<'_>, written: &str) -> Result<Option<Item>> {
        let name = field.find(&["metadata", "name"]).and_then(|name| name.node.text());
        let simulated = simulated_kind(field, written)?.filter(|(_, kind)| {
            *kind != Kind::PriorityConfig || name == Some(PriorityConfig::NAME)
        });
        let Some((kind_name, kind)) = simulated else {
            self.notes.add(SKIPPED, written);
            return Ok(None);
        };
        spelling::check(field, Schema::of(kind), &mut self.notes)?;
        let mut json = to_json(field.node, Schema::of(kind));
        if field.find(&["metadata", "generateName"]).is_some() {
            json["metadata"]["name"] = self.name(&field.required("metadata")?)?.as_str().into();
        }
        let Some(object) = decode(kind, field, &json)? else { return Ok(None) };
        workload::note_unsimulated(kind, field, &mut self.notes);
        let key = object.key();
        let is_true = |key| annotation(field, key).is_some_and(|it| it.node.text() == Some("true"));
        if DEFAULT_CLASS.into_iter().any(is_true) {
            self.classes.default_storage = Some(key.name.clone());
        }
        let spec = if kind == Kind::Pod { &["spec"][..] } else { &["spec", "template", "spec"] };
        let class = field.find(spec).and_then(|spec| spec.get("priorityClassName"));
        let created = field.find(&["metadata", "creationTimestamp"]);
        Ok(Some(Item {
            kind: kind_name,
            key,
            line: field.node.line,
            created: created.and_then(|time| time.node.text()?.parse().ok()),
            manifest: complete(object, field)?,
            priority_class: class.and_then(|it| it.name().ok()),
            deployment: owning_deployment(field).filter(|_| kind_name == "ReplicaSet"),
        }))
    }
}

/// `None` for a kind that is not simulated, or that has a built-in name in somebody else's group.
fn simulated_kind(field: &Field<'_>, written: &str) -> Result<Option<(&'static str, Kind)>> {
    let api_version = field.optional("apiVersion", Field::text)?;
    let group = api_version.and_then(|it| it.split_once('/')).map_or("", |(group, _)| group);
    if group.contains('.')
        && group != "storage.k8s.io"
        && (group, written) != ("autoscaling.x-k8s.io", "CapacityBuffer")
    {
        let name = KINDS.iter().map(|it| it.0).find(|it| *it == written);
        return Ok(name.zip(api_version.and_then(|it| kind_named(it, written))));
    }
    let Some(&(name, current)) = KINDS.iter().find(|(name, _)| *name == written) else {
        return match nearest(written, &Vec::from_iter(KINDS.iter().map(|(name, _)| *name))) {
            Some(meant) if written != "Role" => {
                Err(field
                    .error_at("kind", format!("unknown kind {written:?}: did you mean {meant}?")))
            }
            _ => Ok(None),
        };
    };
    if api_version.is_some_and(|given| given != current && kind_named(given, name).is_none()) {
        return Err(field.error_at("apiVersion", format_args!("write {current} for a {name}")));
    }
    Ok(model_kind(name).map(|kind| (name, kind)))
}

/// The controller lives with a field that it cannot read. In a file, that is a mistake.
pub fn decode(kind: Kind, field: &Field<'_>, json: &Json) -> Result<Option<Object>> {
    let located = |error: DecodeError| field.error_at(error.path(), error.message());
    let decoded = decode_json(kind, json.to_string().as_bytes()).map_err(located)?;
    decoded.problem.map(located).map_or(Ok(decoded.object), Err)
}

/// Adds what the controller has no use for and the simulator needs.
fn complete(object: Object, field: &Field<'_>) -> Result<Manifest> {
    Ok(match object {
        Object::Controller(it) => Manifest::Workload(workload::controller(it, field)?),
        Object::DaemonSet(it) => Manifest::Workload(workload::daemon_set(it, field)?),
        Object::Pdb(it) => Manifest::Pdb(PdbSpec {
            key: ObjectKey::new(&it.namespace, &it.name),
            selector: it.selector,
            rule: budget_rule(&field.required("spec")?)?,
            always_allow_unready: field
                .find(&["spec", "unhealthyPodEvictionPolicy"])
                .is_some_and(|it| it.node.text() == Some("AlwaysAllow")),
        }),
        Object::Pvc(it) => {
            Manifest::Object(Object::Pvc(with_class(Arc::unwrap_or_clone(it), field).into()))
        }
        // A Node written by hand has no kubelet to say that it is ready.
        Object::Node(mut node) if field.find(&["metadata", "uid"]).is_none() => {
            if field.find(&["status", "conditions"]).is_none() {
                Arc::make_mut(&mut node).conditions.ready = true;
            }
            Manifest::Object(Object::Node(node))
        }
        other => Manifest::Object(other),
    })
}

/// A claim template, under the name that its claims are named after.
pub fn claim_template(field: &Field<'_>, name: &str) -> Result<Pvc> {
    let mut json = to_json(field.node, Schema::of(Kind::Pvc));
    let annotations = json.pointer("/metadata/annotations").cloned();
    let fields = json.as_object_mut().ok_or_else(|| field.error("expected a mapping"))?;
    fields.insert("metadata".into(), json!({ "name": name, "annotations": annotations }));
    match decode(Kind::Pvc, field, &json)? {
        Some(Object::Pvc(claim)) => Ok(with_class(Arc::unwrap_or_clone(claim), field)),
        _ => Err(field.error("is not a claim")),
    }
}

fn with_class(mut claim: Pvc, field: &Field<'_>) -> Pvc {
    let stated = field.find(&["spec", "storageClassName"]).is_some();
    if !stated && claim.class.is_none() && claim.volume.is_none() {
        claim.class = Some(UNSTATED_CLASS.into());
    }
    claim
}

pub fn annotation<'a>(manifest: &Field<'a>, key: &str) -> Option<Field<'a>> {
    manifest.find(&["metadata", "annotations", key])
}

fn owning_deployment(manifest: &Field<'_>) -> Option<Sym> {
    let owners = manifest.find(&["metadata", "ownerReferences"])?;
    let is_deployment =
        |owner: &Field<'_>| owner.get("kind").and_then(|it| it.node.text()) == Some("Deployment");
    owners.items().ok()?.find(is_deployment)?.get("name")?.name().ok()
}

fn budget_rule(spec: &Field<'_>) -> Result<PdbRule> {
    match (spec.optional("minAvailable", portion)?, spec.optional("maxUnavailable", portion)?) {
        (Some(_), Some(_)) => {
            Err(spec.error_at("maxUnavailable", "cannot be given with minAvailable"))
        }
        (Some(least), None) => Ok(PdbRule::MinAvailable(least)),
        (None, Some(most)) => Ok(PdbRule::MaxUnavailable(most)),
        // Kubernetes expects no pods of such a budget, and so allows no disruption.
        (None, None) => Ok(PdbRule::MaxUnavailable(Portion::Pods(0))),
    }
}

fn portion(field: &Field<'_>) -> Result<Portion> {
    let text = field.text()?;
    let read = match text.strip_suffix('%') {
        Some(percent) => percent.parse().ok().filter(|it| *it <= 100).map(Portion::Percent),
        None => yaml::integer(text)
            .and_then(|it| u32::try_from(it).ok())
            .map(|pods| Portion::Pods(pods.min(limits::PODS))),
    };
    read.ok_or_else(|| field.error(format_args!("expected a count or 0% to 100%, found {text:?}")))
}
