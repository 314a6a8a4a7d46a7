//! Manifests and groups for GPU and batch work, as a scenario file or an API server takes them.

use serde_json::{Value, json};
use windlass_model::ProvisioningRequest;
use windlass_sim::{Scenario, ScenarioFile};

pub const DRIVER: &str = "gpu.example.com";
pub const ATOMIC: &str = ProvisioningRequest::ATOMIC;
pub const CHECK: &str = ProvisioningRequest::CHECK_CAPACITY;

/// From a scenario file's settings, which need no `version`.
pub fn scenario(mut settings: Value) -> Scenario {
    settings["version"] = 1.into();
    let file = ScenarioFile::read(settings.to_string().as_bytes());
    file.unwrap_or_else(|error| panic!("{}", error.in_file("the scenario"))).scenario
}

/// Lays `more` over `base`, mapping by mapping.
pub fn with(mut base: Value, more: Value) -> Value {
    let (true, Value::Object(fields)) = (base.is_object(), &more) else { return more };
    for (key, value) in fields {
        base[key] = with(base[key].take(), value.clone());
    }
    base
}

/// Nodes of 8 cores with the label `pool=NAME`.
pub fn group(name: &str, size: u32, max: u32) -> Value {
    json!({"name": name, "size": size, "max": max, "labels": {"pool": name},
           "allocatable": {"cpu": 8, "memory": "32Gi"}})
}

/// Only its real nodes show that it has GPUs.
pub fn gpu_group(name: &str, size: u32, max: u32, model: &str, count: u32) -> Value {
    let device = json!({"name": "gpu", "count": count, "attributes": {"model": {"string": model}}});
    let slices = json!([{"driver": DRIVER, "devices": [device]}]);
    with(group(name, size, max), json!({"boot": {"deviceDelay": "40s", "resourceSlices": slices}}))
}

/// The tag that says that a group's nodes have so many devices of [`gpu_class`].
pub fn declaring(group: Value, count: u32) -> Value {
    with(
        group,
        json!({"declared": {format!("deviceclass.resource.kubernetes.io/{DRIVER}"): count}}),
    )
}

fn object(api_version: &str, kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec})
}

pub fn gpu_class() -> Value {
    let selector = json!({"cel": {"expression": format!("device.driver == '{DRIVER}'")}});
    object("resource.k8s.io/v1", "DeviceClass", DRIVER, json!({"selectors": [selector]}))
}

fn claim_spec(count: u32, model: Option<&str>) -> Value {
    let selector = |it| json!({"cel": {"expression": format!("device.attributes['{DRIVER}'].model == '{it}'")}});
    let selectors = Vec::from_iter(model.map(selector));
    let exactly = json!({"deviceClassName": DRIVER, "count": count, "selectors": selectors});
    json!({"devices": {"requests": [{"name": "gpus", "exactly": exactly}]}})
}

pub fn claim(name: &str, count: u32, model: Option<&str>) -> Value {
    object("resource.k8s.io/v1", "ResourceClaim", name, claim_spec(count, model))
}

pub fn claim_template(name: &str, count: u32, model: Option<&str>) -> Value {
    object(
        "resource.k8s.io/v1",
        "ResourceClaimTemplate",
        name,
        json!({"spec": claim_spec(count, model)}),
    )
}

/// A pod template.
pub fn pod(cpu: &str) -> Value {
    let container =
        json!({"name": "main", "image": "none", "resources": {"requests": {"cpu": cpu}}});
    json!({"spec": {"containers": [container]}})
}

pub fn claiming(pod: Value, template: &str) -> Value {
    let claims = json!([{"name": "gpu", "resourceClaimTemplateName": template}]);
    with(pod, json!({"spec": {"resourceClaims": claims}}))
}

pub fn selecting(pod: Value, pool: &str) -> Value {
    with(pod, json!({"spec": {"nodeSelector": {"pool": pool}}}))
}

pub fn consuming(pod: Value, request: &str) -> Value {
    let annotations = json!({
        "autoscaling.x-k8s.io/consume-provisioning-request": request,
        "autoscaling.x-k8s.io/provisioning-class-name": ATOMIC,
    });
    with(pod, json!({"metadata": {"annotations": annotations}}))
}

/// Whose pod groups a gang uses.
#[derive(Clone, Copy, Debug)]
pub enum GangApi {
    Kubernetes,
    Coscheduling,
    Volcano,
}

impl GangApi {
    pub const ALL: [Self; 3] = [Self::Kubernetes, Self::Coscheduling, Self::Volcano];

    pub fn pod_group(self, name: &str, least: u32) -> Value {
        let (api_version, spec) = match self {
            Self::Kubernetes => (
                "scheduling.k8s.io/v1beta1",
                json!({"schedulingPolicy": {"gang": {"minCount": least}}}),
            ),
            Self::Coscheduling => ("scheduling.x-k8s.io/v1alpha1", json!({"minMember": least})),
            Self::Volcano => ("scheduling.volcano.sh/v1beta1", json!({"minMember": least})),
        };
        object(api_version, "PodGroup", name, spec)
    }

    pub fn member(self, pod: Value, name: &str) -> Value {
        let mark = match self {
            Self::Kubernetes => json!({"spec": {"schedulingGroup": {"podGroupName": name}}}),
            Self::Coscheduling => {
                json!({"metadata": {"labels": {"scheduling.x-k8s.io/pod-group": name}}})
            }
            Self::Volcano => {
                json!({"metadata": {"annotations": {"scheduling.k8s.io/group-name": name}}})
            }
        };
        with(pod, mark)
    }
}

pub fn deployment(name: &str, replicas: u32, pod: Value) -> Value {
    let template = with(pod, json!({"metadata": {"labels": {"app": name}}}));
    let spec = json!({"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template});
    object("apps/v1", "Deployment", name, spec)
}

pub fn job(name: &str, pods: u32, run_time: &str, pod: Value) -> Value {
    let spec =
        json!({"parallelism": pods, "completions": pods, "backoffLimit": 100, "template": pod});
    let annotations = json!({"metadata": {"annotations": {"windlass/run-time": run_time}}});
    with(object("batch/v1", "Job", name, spec), annotations)
}

/// A ProvisioningRequest, after the PodTemplate for each of its pod sets.
pub fn request(name: &str, class: &str, sets: &[(u32, Value)]) -> Vec<Value> {
    let (mut objects, mut pod_sets) = (Vec::new(), Vec::new());
    for (at, (count, pod)) in sets.iter().enumerate() {
        let name = format!("{name}-{at}");
        objects.push(json!({"apiVersion": "v1", "kind": "PodTemplate", "metadata": {"name": name}, "template": pod}));
        pod_sets.push(json!({"podTemplateRef": {"name": name}, "count": count}));
    }
    let spec = json!({"provisioningClassName": class, "podSets": pod_sets});
    objects.push(object("autoscaling.x-k8s.io/v1", "ProvisioningRequest", name, spec));
    objects
}

/// For the nodes of these pools.
pub fn quota(name: &str, pools: &[&str], limits: Value) -> Value {
    let selector =
        json!({"matchExpressions": [{"key": "pool", "operator": "In", "values": pools}]});
    let spec = json!({"selector": selector, "limits": {"resources": limits}});
    object("autoscaling.x-k8s.io/v1beta1", "CapacityQuota", name, spec)
}
