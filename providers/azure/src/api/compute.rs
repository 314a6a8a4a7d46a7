//! The calls to Microsoft.Compute, each with the action that a role must allow for it.

use std::time::Duration;

use azure_core::http::{
    Method, RawResponse, Request, Url,
    headers::{CONTENT_TYPE, HeaderName},
};
use serde_json::{Value, json};
use tokio::time::Instant;
use windlass_model::CloudError;

use super::{
    Api, Purpose, all_pages, allowance, decode, errors, retry_after,
    wire::{OperationStatus, ResourceSku, ScaleSet, Vm},
};

const VERSION: &str = "2024-07-01";
const SKUS_VERSION: &str = "2021-07-01";
pub(super) const SETS: &str = "virtualMachineScaleSets";

pub(super) const READ_SETS: &str = "Microsoft.Compute/virtualMachineScaleSets/read";
pub(super) const READ_SET_VMS: &str =
    "Microsoft.Compute/virtualMachineScaleSets/virtualMachines/read";
pub(super) const READ_FLEXIBLE_VMS: &str = "Microsoft.Compute/virtualMachines/read";
pub(super) const WRITE_SET: &str = "Microsoft.Compute/virtualMachineScaleSets/write";
pub(super) const DELETE_VMS: &str = "Microsoft.Compute/virtualMachineScaleSets/delete/action";
pub(super) const START_VMS: &str = "Microsoft.Compute/virtualMachineScaleSets/start/action";
pub(super) const DEALLOCATE_VMS: &str =
    "Microsoft.Compute/virtualMachineScaleSets/deallocate/action";
pub(super) const READ_OPERATION: &str = "Microsoft.Compute/locations/operations/read";
pub(super) const READ_SKUS: &str = "Microsoft.Compute/skus/read";

const OPERATION_HEADER: HeaderName = HeaderName::from_static("azure-asyncoperation");
/// For an answer that does not say when to ask again.
const POLL_INTERVAL: Duration = Duration::from_secs(10);

/// Routine lists of VMs leave this many tokens for those that cannot wait.
const KEPT_FOR_URGENT_LISTS: f64 = 5.0;

/// A write that Azure has accepted and goes on with.
#[derive(Clone)]
pub struct Operation {
    url: Url,
    /// When Azure would like to be asked about it.
    pub due: Instant,
}

pub enum Progress {
    UnderWay(Operation),
    Succeeded,
    /// A later operation on the set has taken over, and may or may not do its work.
    Preempted,
    Failed(CloudError),
}

impl Api {
    /// Azure allows 360 of these lists a minute, but only 12 reads of any one set.
    pub async fn scale_sets(&self) -> Result<Vec<ScaleSet>, CloudError> {
        self.list(Purpose { action: READ_SETS, set: None }, self.compute_url(&[SETS])).await
    }

    /// Fails while the set's allowance has no room for a list of its VMs. Lists of flexible VMs
    /// are limited for the subscription only.
    pub fn admit_vm_list(&self, set: &ScaleSet, urgent: bool) -> Result<(), CloudError> {
        if set.is_flexible() {
            return Ok(());
        }
        let purpose = Purpose { action: READ_SET_VMS, set: Some(&set.name) };
        let keep = if urgent { 0.0 } else { KEPT_FOR_URGENT_LISTS };
        self.allowances.admit(purpose, allowance::VM_LISTS, keep)
    }

    /// Fails while the set's allowance has no room for a change of its capacity.
    pub fn admit_update(&self, set: &str) -> Result<(), CloudError> {
        self.allowances.admit(
            Purpose { action: WRITE_SET, set: Some(set) },
            allowance::UPDATES,
            0.0,
        )
    }

    pub async fn vms(&self, set: &ScaleSet) -> Result<Vec<Vm>, CloudError> {
        let (action, mut url) = if set.is_flexible() {
            let mut url = self.compute_url(&["virtualMachines"]);
            let filter = format!("'virtualMachineScaleSet/id' eq '{}'", set.id);
            url.query_pairs_mut().append_pair("$filter", &filter);
            (READ_FLEXIBLE_VMS, url)
        } else {
            (READ_SET_VMS, self.compute_url(&[SETS, &set.name, "virtualMachines"]))
        };
        url.query_pairs_mut().append_pair("$expand", "instanceView");
        let purpose = Purpose { action, set: Some(&set.name) };
        all_pages(purpose, url, |it| self.send_through(&self.long_lists, purpose, it)).await
    }

    /// One scale set VM, which Azure charges to that VM's own bucket. In a flexible set, only this
    /// call shows its protection, and it offers no instance view.
    pub async fn vm(&self, set: &ScaleSet, instance_id: &str) -> Result<Vm, CloudError> {
        let mut url = self.compute_url(&[SETS, &set.name, "virtualMachines", instance_id]);
        if !set.is_flexible() {
            url.query_pairs_mut().append_pair("$expand", "instanceView");
        }
        let resource = format!("{}/{instance_id}", set.name);
        let purpose = Purpose { action: READ_SET_VMS, set: Some(&resource) };
        let vm: Vm = decode(purpose, &self.send(purpose, Request::new(url, Method::Get)).await?)?;
        // Every field has a default, so any JSON object would pass for an unprotected VM.
        if vm.id.is_empty() { Err(errors::garbled(purpose, "it has no id")) } else { Ok(vm) }
    }

    /// A PATCH, because a PUT could undo other changes, or create a set that was just deleted.
    pub async fn set_capacity(
        &self,
        set: &str,
        capacity: u32,
        etag: Option<&str>,
    ) -> Result<Option<Operation>, CloudError> {
        self.admit_update(set)?;
        let mut request = Request::new(self.compute_url(&[SETS, set]), Method::Patch);
        if let Some(etag) = etag {
            request.insert_header("if-match", etag.to_owned());
        }
        let purpose = Purpose { action: WRITE_SET, set: Some(set) };
        self.write(purpose, request, &json!({"sku": {"capacity": capacity}})).await
    }

    /// This also lowers the set's capacity.
    pub async fn delete_vms(
        &self,
        set: &str,
        instance_ids: &[&str],
        force: bool,
    ) -> Result<Option<Operation>, CloudError> {
        let mut url = self.compute_url(&[SETS, set, "delete"]);
        if force {
            url.query_pairs_mut().append_pair("forceDeletion", "true");
        }
        self.act(DELETE_VMS, set, url, instance_ids).await
    }

    pub async fn start_vms(
        &self,
        set: &str,
        instance_ids: &[&str],
    ) -> Result<Option<Operation>, CloudError> {
        self.act(START_VMS, set, self.compute_url(&[SETS, set, "start"]), instance_ids).await
    }

    /// The set's capacity goes on counting them.
    pub async fn deallocate_vms(
        &self,
        set: &str,
        instance_ids: &[&str],
    ) -> Result<Option<Operation>, CloudError> {
        self.act(DEALLOCATE_VMS, set, self.compute_url(&[SETS, set, "deallocate"]), instance_ids)
            .await
    }

    /// Never give it an empty list, which Azure takes for all of the set's VMs.
    async fn act(
        &self,
        action: &'static str,
        set: &str,
        url: Url,
        instance_ids: &[&str],
    ) -> Result<Option<Operation>, CloudError> {
        let body = json!({"instanceIds": instance_ids});
        self.write(Purpose { action, set: Some(set) }, Request::new(url, Method::Post), &body).await
    }

    pub async fn progress(&self, set: &str, operation: &Operation) -> Result<Progress, CloudError> {
        let purpose = Purpose { action: READ_OPERATION, set: Some(set) };
        let response = self.send(purpose, Request::new(operation.url.clone(), Method::Get)).await?;
        let OperationStatus { status, error } = decode(purpose, &response)?;
        let (code, message) = error.as_ref().map_or(("Failed", ""), |error| error.cause());
        Ok(match status.to_ascii_lowercase().as_str() {
            "succeeded" => Progress::Succeeded,
            "canceled" => Progress::Preempted,
            "failed" if code == "OperationPreempted" => Progress::Preempted,
            "failed" => Progress::Failed(errors::launch_error(code, message)),
            _ => Progress::UnderWay(Operation { url: operation.url.clone(), due: due(&response) }),
        })
    }

    /// Everything that Compute sells in a location, which comes to megabytes.
    pub async fn skus(&self, location: &str) -> Result<Vec<ResourceSku>, CloudError> {
        let mut url = self.url(&["providers", "Microsoft.Compute", "skus"], SKUS_VERSION);
        url.query_pairs_mut().append_pair("$filter", &format!("location eq '{location}'"));
        let purpose = Purpose { action: READ_SKUS, set: None };
        all_pages(purpose, url, |it| self.send_through(&self.long_lists, purpose, it)).await
    }

    fn compute_url(&self, path: &[&str]) -> Url {
        let provider = ["resourceGroups", &self.resource_group, "providers", "Microsoft.Compute"];
        self.url(&[&provider, path].concat(), VERSION)
    }

    /// Gives no operation if the write was complete at once.
    async fn write(
        &self,
        purpose: Purpose<'_>,
        mut request: Request,
        body: &Value,
    ) -> Result<Option<Operation>, CloudError> {
        request.insert_header(CONTENT_TYPE, "application/json");
        request.set_body(body.to_string());
        let response = self.send(purpose, request).await?;
        let link = response.headers().get_optional_str(&OPERATION_HEADER);
        let url = link.and_then(|link| Url::parse(link).ok());
        // A proxy's page can come with the status 200, and must not pass for an acceptance.
        if url.is_none() && !response.body().is_empty() {
            decode::<Value>(purpose, &response)?;
        }
        Ok(url.map(|url| Operation { url, due: due(&response) }))
    }
}

fn due(response: &RawResponse) -> Instant {
    Instant::now() + retry_after(response).unwrap_or(POLL_INTERVAL)
}
