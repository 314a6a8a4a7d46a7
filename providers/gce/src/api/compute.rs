//! The methods that are called, each with the permission that it needs.

use reqwest::{RequestBuilder, Url, header::CONTENT_LENGTH};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use windlass_cloud::LONGEST_LIST;
use windlass_model::{CloudError, CloudErrorKind};

use super::{
    Api, Method,
    wire::{InstanceTemplate, MachineType, ManagedInstance, Manager, Page, PastError, Region},
};
use crate::{
    resource::{GroupRef, TemplateRef, ZoneRef, last_segment},
    standby::Sleep,
};

pub const NAMES_PER_CALL: usize = 1000;
const PAGE: &str = "500";

const MANAGERS: &str = "instance_group_managers";
const UPDATE: &str = "compute.instanceGroupManagers.update";

const fn method(name: &'static str, permission: &'static str, labels: [&'static str; 2]) -> Method {
    Method { name, permission, labels }
}

pub(super) const GET_REGION: Method =
    method("regions.get", "compute.regions.get", ["regions", "get"]);
pub(super) const LIST: Method =
    method("instanceGroupManagers.list", "compute.instanceGroupManagers.list", [MANAGERS, "list"]);
pub(super) const GET: Method =
    method("instanceGroupManagers.get", "compute.instanceGroupManagers.get", [MANAGERS, "get"]);
const LIST_INSTANCES: Method = method(
    "instanceGroupManagers.listManagedInstances",
    GET.permission,
    [MANAGERS, "list_managed_instances"],
);
const LIST_ERRORS: Method =
    method("instanceGroupManagers.listErrors", GET.permission, [MANAGERS, "list_errors"]);
pub(super) const CREATE: Method =
    method("instanceGroupManagers.createInstances", UPDATE, [MANAGERS, "create_instances"]);
const DELETE: Method =
    method("instanceGroupManagers.deleteInstances", UPDATE, [MANAGERS, "delete_instances"]);
const START: Method =
    method("instanceGroupManagers.startInstances", UPDATE, [MANAGERS, "start_instances"]);
const RESUME: Method =
    method("instanceGroupManagers.resumeInstances", UPDATE, [MANAGERS, "resume_instances"]);
const STOP: Method =
    method("instanceGroupManagers.stopInstances", UPDATE, [MANAGERS, "stop_instances"]);
const PATCH: Method = method("instanceGroupManagers.patch", UPDATE, [MANAGERS, "patch"]);
pub(super) const GET_TEMPLATE: Method =
    method("instanceTemplates.get", "compute.instanceTemplates.get", ["instance_templates", "get"]);
const GET_REGION_TEMPLATE: Method = method(
    "regionInstanceTemplates.get",
    GET_TEMPLATE.permission,
    ["region_instance_templates", "get"],
);
pub(super) const GET_MACHINE_TYPE: Method =
    method("machineTypes.get", "compute.machineTypes.get", ["machine_types", "get"]);
pub(super) const WAIT: Method =
    method("zoneOperations.wait", "compute.zoneOperations.get", ["zone_operations", "wait"]);

impl Api {
    pub async fn zones(&self, project: &str, region: &str) -> Result<Vec<ZoneRef>, CloudError> {
        let found: Region = self.get(GET_REGION, self.url(project, ["regions", region])).await?;
        let zone =
            |url: &String| ZoneRef { project: project.into(), zone: last_segment(url).into() };
        Ok(found.zones.iter().map(zone).collect())
    }

    /// Those whose names start with `prefix`, which holds only characters of names.
    pub async fn managers(
        &self,
        place: &ZoneRef,
        prefix: &str,
    ) -> Result<Vec<Manager>, CloudError> {
        let url = self.zonal_url(place, &["instanceGroupManagers"]);
        let filter = [("filter", (!prefix.is_empty()).then(|| format!("name eq {prefix}.*")))];
        self.pages(LIST, || self.client.get(url.clone()).query(&filter)).await
    }

    pub async fn manager(&self, group: &GroupRef) -> Result<Manager, CloudError> {
        let url = self.zonal_url(&group.place, &["instanceGroupManagers", &group.name]);
        let manager: Manager = self.get(GET, url).await?;
        // Every field has a default, so any JSON object would pass for an empty group.
        if manager.name != group.name {
            let message = format!("the answer to {} is not the group", GET.name);
            return Err(CloudError::new(CloudErrorKind::Transient, "BadAnswer", message));
        }
        Ok(manager)
    }

    /// By default GCE gives them all in one answer, however many.
    pub async fn instances(&self, group: &GroupRef) -> Result<Vec<ManagedInstance>, CloudError> {
        let url = self.action_url(group, "listManagedInstances");
        self.pages(LIST_INSTANCES, || self.post_nothing(url.clone()).timeout(LONGEST_LIST)).await
    }

    pub async fn past_errors(&self, group: &GroupRef) -> Result<Vec<PastError>, CloudError> {
        let url = self.action_url(group, "listErrors");
        self.pages(LIST_ERRORS, || self.client.get(url.clone())).await
    }

    pub async fn template(&self, it: &TemplateRef) -> Result<InstanceTemplate, CloudError> {
        let (method, scope) = match &it.region {
            Some(region) => (GET_REGION_TEMPLATE, vec!["regions", region.as_str()]),
            None => (GET_TEMPLATE, vec!["global"]),
        };
        let path = scope.into_iter().chain(["instanceTemplates", it.name.as_str()]);
        self.get(method, self.url(&it.project, path)).await
    }

    pub async fn machine_type(
        &self,
        place: &ZoneRef,
        name: &str,
    ) -> Result<MachineType, CloudError> {
        self.get(GET_MACHINE_TYPE, self.zonal_url(place, &["machineTypes", name])).await
    }

    /// GCE carries out only the first request with a `request_id`.
    pub async fn create_instances(
        &self,
        group: &GroupRef,
        names: &[String],
        request_id: &str,
    ) -> Result<(), CloudError> {
        let instances: Vec<_> = names.iter().map(|name| json!({"name": name})).collect();
        let request = self.client.post(self.action_url(group, "createInstances"));
        let request = request.query(&[("requestId", request_id)]);
        self.write(CREATE, &group.place, request.json(&json!({"instances": instances}))).await
    }

    /// An instance that is already on its way out is skipped, and not counted again.
    pub async fn delete_instances(
        &self,
        group: &GroupRef,
        names: &[&str],
    ) -> Result<(), CloudError> {
        let urls = urls(group, names);
        self.delete(group, json!({"instances": urls, "skipInstancesOnValidationError": true})).await
    }

    /// These have no URL, and go by name. None is skipped, so that a refusal does not go unseen.
    pub async fn delete_queued(&self, group: &GroupRef, names: &[&str]) -> Result<(), CloudError> {
        self.delete(group, json!({"instances": names})).await
    }

    async fn delete(&self, group: &GroupRef, body: Value) -> Result<(), CloudError> {
        let request = self.client.post(self.action_url(group, "deleteInstances")).json(&body);
        self.write(DELETE, &group.place, request).await
    }

    /// Moves instances from the standby pool into the target size.
    pub async fn wake_instances(
        &self,
        group: &GroupRef,
        sleep: Sleep,
        names: &[&str],
    ) -> Result<(), CloudError> {
        match sleep {
            Sleep::Suspended => self.act(RESUME, group, "resumeInstances", names).await,
            Sleep::Stopped => self.act(START, group, "startInstances", names).await,
        }
    }

    /// Moves instances from the target size into the standby pool.
    pub async fn stop_instances(&self, group: &GroupRef, names: &[&str]) -> Result<(), CloudError> {
        self.act(STOP, group, "stopInstances", names).await
    }

    /// A merge patch of one field, which leaves the group's target size alone.
    pub async fn size_pool(
        &self,
        group: &GroupRef,
        sleep: Sleep,
        size: u32,
    ) -> Result<(), CloudError> {
        let field = match sleep {
            Sleep::Suspended => "targetSuspendedSize",
            Sleep::Stopped => "targetStoppedSize",
        };
        let url = self.zonal_url(&group.place, &["instanceGroupManagers", &group.name]);
        self.write(PATCH, &group.place, self.client.patch(url).json(&json!({field: size}))).await
    }

    async fn act(
        &self,
        method: Method,
        group: &GroupRef,
        action: &str,
        names: &[&str],
    ) -> Result<(), CloudError> {
        let request = self.client.post(self.action_url(group, action));
        self.write(method, &group.place, request.json(&json!({"instances": urls(group, names)})))
            .await
    }

    pub(super) fn zonal_url(&self, place: &ZoneRef, path: &[&str]) -> Url {
        self.url(&place.project, ["zones", place.zone.as_str()].iter().chain(path).copied())
    }

    fn action_url(&self, group: &GroupRef, action: &str) -> Url {
        self.zonal_url(&group.place, &["instanceGroupManagers", &group.name, action])
    }

    /// Google's front ends refuse a POST that does not state its length.
    pub(super) fn post_nothing(&self, url: Url) -> RequestBuilder {
        self.client.post(url).header(CONTENT_LENGTH, "0")
    }

    async fn get<T: DeserializeOwned>(&self, method: Method, url: Url) -> Result<T, CloudError> {
        self.read(method, || self.client.get(url.clone())).await
    }

    async fn pages<T: DeserializeOwned>(
        &self,
        method: Method,
        request: impl Fn() -> RequestBuilder,
    ) -> Result<Vec<T>, CloudError> {
        let (mut items, mut token) = (Vec::new(), None::<String>);
        loop {
            let query = [("maxResults", Some(PAGE)), ("pageToken", token.as_deref())];
            let page: Page<T> = self.read(method, || request().query(&query)).await?;
            items.extend(page.items);
            if page.next_page_token.is_empty() {
                return Ok(items);
            }
            token = Some(page.next_page_token);
        }
    }
}

fn urls(group: &GroupRef, names: &[&str]) -> Vec<String> {
    names.iter().map(|name| format!("zones/{}/instances/{name}", group.place.zone)).collect()
}
