//! Reads what a buffer refers to: a PodTemplate, a built-in workload, or a custom resource's scale.

use std::{
    sync::{Arc, Mutex, Once},
    time::Duration,
};

use http::Method;
use serde_json::{Value, json};
use tokio::time::Instant;
use windlass_apiserver::{Api, ApiError, Outage};
use windlass_model::{Buffer, BufferReference, BufferSource, Firing, Pod, Quota, Schedule, Sym};
use windlass_objects::{pod_from_template, pod_selector, quota};

use super::BufferAccess;
use crate::paths::{cron_job, member, namespaced, pod_template};

const PATIENCE: Duration = Duration::from_secs(5);
/// Webhooks and LimitRanges change too, if seldom.
const ADMISSION_LIFETIME: Duration = Duration::from_secs(5 * 60);

/// The workloads whose templates we know: group, kind, path and resource.
const BUILT_IN: [(&str, &str, &str, &str); 5] = [
    ("apps", "Deployment", "/apis/apps/v1", "deployments"),
    ("apps", "ReplicaSet", "/apis/apps/v1", "replicasets"),
    ("apps", "StatefulSet", "/apis/apps/v1", "statefulsets"),
    ("batch", "Job", "/apis/batch/v1", "jobs"),
    ("", "ReplicationController", "/api/v1", "replicationcontrollers"),
];

/// A template, and what admission last made of it.
pub struct Admitted {
    template: Value,
    at: Instant,
    pod: Value,
}

enum Trouble {
    /// It says nothing about the buffer.
    Passing(ApiError),
    Lasting(String),
}

impl From<ApiError> for Trouble {
    fn from(error: ApiError) -> Self {
        match error.code() {
            _ if error.is_transient() => Self::Passing(error),
            None | Some(401) => Self::Passing(error),
            Some(404) => Self::Lasting("it does not exist".into()),
            _ => Self::Lasting(error.to_string()),
        }
    }
}

pub struct Reader {
    api: Api,
    access: BufferAccess,
    outage: Mutex<Outage>,
    no_admission: Once,
    no_quotas: Once,
}

impl Reader {
    pub fn new(api: &Api, access: BufferAccess) -> Self {
        Self {
            api: api.with_patience(PATIENCE),
            access,
            outage: Mutex::new(Outage::new("read what CapacityBuffers refer to")),
            no_admission: Once::new(),
            no_quotas: Once::new(),
        }
    }

    /// `None` if there is nothing to read, or no telling for now.
    pub async fn read(
        &self,
        buffer: &Buffer,
        admitted: &mut Option<Admitted>,
    ) -> Option<Result<BufferSource, String>> {
        let reference = buffer.reference(self.access.as_controller)?;
        let outcome = match self.source(&buffer.key.namespace, &reference, admitted).await {
            Ok(source) => Ok(Ok(source)),
            Err(Trouble::Lasting(why)) => Ok(Err(format!("cannot read {reference}: {why}"))),
            Err(Trouble::Passing(error)) => Err(error),
        };
        self.outage.lock().expect("no holder panics").note(&outcome);
        outcome.ok()
    }

    async fn source(
        &self,
        namespace: &str,
        reference: &BufferReference,
        admitted: &mut Option<Admitted>,
    ) -> Result<BufferSource, Trouble> {
        let path =
            |base: &str, resource: &str, name| member(&namespaced(base, namespace, resource), name);
        let mut source = BufferSource::new(Err(format!("{reference} has no pod to copy yet")));
        let template = match reference {
            BufferReference::Template(name) => {
                let mut object = self.api.get(&pod_template(namespace, name)).await?;
                source.generation = object["metadata"]["generation"].as_i64();
                Some(object["template"].take())
            }
            BufferReference::Workload { group, kind, name }
                if *group == "batch" && *kind == "CronJob" =>
            {
                let spec = self.api.get(&cron_job(namespace, name)).await?["spec"].take();
                let (job, times) = (&spec["jobTemplate"]["spec"], spec["schedule"].as_str());
                let schedule =
                    Schedule::of_cron_job(times.unwrap_or_default(), spec["timeZone"].as_str());
                let schedule = schedule.map_err(Trouble::Lasting)?;
                let may_overlap = spec["concurrencyPolicy"].as_str().is_none_or(|it| it == "Allow");
                source.firing =
                    Some(Firing { schedule, is_suspended: spec["suspend"] == true, may_overlap });
                let most = count(&job["completions"]).unwrap_or(u32::MAX);
                source.replicas = Some(count(&job["parallelism"]).unwrap_or(1).min(most));
                Some(template_of(job))
            }
            BufferReference::Workload { group, kind, name } => {
                match BUILT_IN.iter().find(|it| *group == it.0 && *kind == it.1) {
                    Some((.., base, resource)) => {
                        let spec = self.api.get(&path(base, resource, name)).await?["spec"].take();
                        source.replicas = count(&spec["replicas"]).or(count(&spec["parallelism"]));
                        source.selector = pod_selector(&spec["selector"]);
                        Some(template_of(&spec))
                    }
                    None => {
                        let (base, resource) = self.discover(group, kind).await?;
                        let scale = member(&path(&base, &resource, name), "scale");
                        let scale = self.api.get(&scale).await?;
                        source.replicas = count(&scale["spec"]["replicas"]).or(Some(0));
                        let unselected = || Trouble::Lasting("its scale gives no selector".into());
                        source.selector = Some(
                            pod_selector(&scale["status"]["selector"]).ok_or_else(unselected)?,
                        );
                        None
                    }
                }
            }
        };
        let mut class = None;
        if let Some(template) = template {
            let pod = self.admit(namespace, template, admitted).await;
            class = pod
                .as_ref()
                .ok()
                .and_then(|it| it["spec"]["priorityClassName"].as_str())
                .map(Sym::new);
            source.pod = pod.and_then(|pod| decode(namespace, &pod));
            source.pod = source.pod.map_err(|why| format!("the pod of {reference} {why}"));
        }
        if self.access.as_controller {
            source.quotas = self.quotas(namespace, class.as_deref()).await?;
        }
        Ok(source)
    }

    /// The path of the group's first version in which this kind can be scaled, and its resource.
    async fn discover(&self, group: &str, kind: &str) -> Result<(String, String), Trouble> {
        let path = member("/apis", group);
        let served = self.api.find(&path).await?.unwrap_or_default();
        let versions = served["versions"].as_array().into_iter().flatten();
        let versions: Vec<_> = versions.filter_map(|it| it["version"].as_str()).collect();
        for version in versions {
            let base = member(&path, version);
            let listing = self.api.get(&base).await?;
            let resources = listing["resources"].as_array().map_or(&[][..], Vec::as_slice);
            let can_scale =
                |name: &&str| resources.iter().any(|it| it["name"] == format!("{name}/scale"));
            let of_kind = resources.iter().filter(|it| it["kind"] == kind);
            if let Some(resource) = of_kind.filter_map(|it| it["name"].as_str()).find(can_scale) {
                return Ok((base, resource.to_owned()));
            }
        }
        Err(Trouble::Lasting(format!(
            "the API group {group:?} has no such kind with a scale subresource: check \
             spec.scalableRef.apiGroup and kind"
        )))
    }

    /// The pod that the server would store for a template, or its refusal.
    async fn admit(
        &self,
        namespace: &str,
        template: Value,
        admitted: &mut Option<Admitted>,
    ) -> Result<Value, String> {
        if !self.access.admit {
            return Ok(template);
        }
        let known = admitted.as_ref().filter(|it| it.template == template);
        if let Some(known) = known.filter(|it| it.at.elapsed() < ADMISSION_LIFETIME) {
            return Ok(known.pod.clone());
        }
        let (labels, annotations) =
            (&template["metadata"]["labels"], &template["metadata"]["annotations"]);
        let metadata =
            json!({"name": "capacity-buffer", "labels": labels, "annotations": annotations});
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"]});
        let path = namespaced("/api/v1", namespace, "pods") + "?dryRun=All";
        let pod = match self.api.write(Method::POST, &path, &pod).await {
            Ok(pod) => {
                json!({"metadata": {"labels": pod["metadata"]["labels"]}, "spec": pod["spec"]})
            }
            Err(ApiError::Refused { code: 403, message })
                if message.contains("cannot create resource") =>
            {
                self.no_admission.call_once(|| {
                    tracing::warn!(
                        "taking the templates of CapacityBuffers as written; grant create on pods, \
                         or set --capacity-buffer-pod-dry-run-enabled=false: {message}"
                    );
                });
                template.clone()
            }
            Err(ApiError::Refused { code: 400 | 403 | 422, message })
                if !message.contains("exceeded quota") =>
            {
                return Err(format!("would be refused: {message}"));
            }
            // Neither a full quota nor a webhook that is down makes the pod wrong.
            Err(_) => return Ok(known.map_or(template, |it| it.pod.clone())),
        };
        *admitted = Some(Admitted { template, at: Instant::now(), pod: pod.clone() });
        Ok(pod)
    }

    async fn quotas(&self, namespace: &str, class: Option<&str>) -> Result<Vec<Quota>, Trouble> {
        let path = namespaced("/api/v1", namespace, "resourcequotas") + "?resourceVersion=0";
        let list = match self.api.get(&path).await {
            Err(error) if error.code() == Some(403) => {
                self.no_quotas.call_once(|| {
                    tracing::warn!(
                        "sizing CapacityBuffers without regard to quotas; grant list on \
                         resourcequotas: {error}"
                    );
                });
                return Ok(Vec::new());
            }
            outcome => outcome?,
        };
        let items = list["items"].as_array().into_iter().flatten();
        let mut quotas: Vec<_> = items.filter_map(|it| quota(it, class)).collect();
        quotas.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(quotas)
    }
}

fn count(value: &Value) -> Option<u32> {
    value.as_u64()?.try_into().ok()
}

/// A StatefulSet's containers mount volumes that its controller adds. A pod without them is
/// invalid.
fn template_of(spec: &Value) -> Value {
    let mut template = spec["template"].clone();
    let claims = spec["volumeClaimTemplates"].as_array().into_iter().flatten();
    let mut volumes = template["spec"]["volumes"].as_array().cloned().unwrap_or_default();
    for name in claims.map(|claim| &claim["metadata"]["name"]) {
        volumes.retain(|volume| volume["name"] != *name);
        volumes.push(json!({"name": name, "emptyDir": {}}));
    }
    if let Some(spec) = template.get_mut("spec").and_then(Value::as_object_mut) {
        spec.insert("volumes".into(), volumes.into());
    }
    template
}

fn decode(namespace: &str, pod: &Value) -> Result<Arc<Pod>, String> {
    pod_from_template(namespace, pod).map(Arc::new).map_err(|why| format!("cannot be read: {why}"))
}
