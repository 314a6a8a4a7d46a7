//! The calls on scale sets and their VMs.

use serde_json::{Value, json};

use super::{Azure, Refusal, ScaleSet, Shortage, invalid, operations::Work};
use crate::{Reply, Request};

impl Azure {
    pub(super) fn list_scale_sets(&self, request: &Request) -> Result<Reply, Refusal> {
        self.page(self.sets.iter().map(ScaleSet::describe).collect(), request)
    }

    /// A flexible set gives names alone here.
    pub(super) fn list_set_vms(&mut self, name: &str, request: &Request) -> Result<Reply, Refusal> {
        let set = self.find(name)?;
        let expand = wants_instance_view(set, request)?;
        let vms = set.vms.iter().map(|vm| match set.flexible {
            true => json!({"name": vm.name, "instanceId": vm.instance_id}),
            false => set.describe_member(vm, expand),
        });
        let vms = vms.collect();
        self.page(vms, request)
    }

    pub(super) fn get_set_vm(
        &mut self,
        name: &str,
        id: &str,
        request: &Request,
    ) -> Result<Reply, Refusal> {
        let set = self.find(name)?;
        let expand = wants_instance_view(set, request)?;
        let vm = set.vms.iter().find(|vm| vm.instance_id.eq_ignore_ascii_case(id));
        let vm = vm.ok_or((404, "NotFound", "The entity was not found.".into()))?;
        Ok(Reply::json(200, &set.describe_member(vm, expand)))
    }

    /// The VMs of a uniform set are no resources of their own.
    pub(super) fn list_flexible_vms(
        &mut self,
        name: &str,
        request: &Request,
    ) -> Result<Reply, Refusal> {
        let set = self.find(name)?;
        let expand = request.param("$expand") == Some("instanceView");
        let vms = set.vms.iter().filter(|_| set.flexible);
        let vms = vms.map(|vm| set.describe_vm(vm, expand)).collect();
        self.page(vms, request)
    }

    pub(super) fn update(&mut self, name: &str, request: &Request) -> Result<Reply, Refusal> {
        let lags = self.capacity_lags_deletes;
        let set = self.find(name)?;
        let body = request.json().unwrap_or_default();
        let capacity = body["sku"]["capacity"].as_u64().and_then(|it| u32::try_from(it).ok());
        let capacity = capacity.filter(|it| body == json!({"sku": {"capacity": it}}));
        let capacity = capacity.ok_or_else(|| invalid("The body may only set sku.capacity."))?;
        if request.header("if-match").is_some_and(|etag| etag != set.etag()) {
            return Err((412, "PreconditionFailed", "The ETag does not match.".into()));
        }
        if capacity > set.quota {
            let message = "This would be exceeding approved standardDSv5Family Cores quota.";
            return Err((409, "OperationNotAllowed", message.into()));
        }
        let counted = set.vms.iter().filter(|vm| lags || vm.provisioning_state != "Deleting");
        let counted = counted.count() as u32;
        let missing = capacity.saturating_sub(counted);
        let shortage = set.shortage.filter(|_| missing > 0);
        if matches!(shortage, None | Some(Shortage::FailedVms)) {
            (0..missing).for_each(|_| _ = set.add_vm());
        }
        // Below the number of VMs, Azure picks some to delete.
        let live = set.vms.iter_mut().rev().filter(|vm| vm.provisioning_state != "Deleting");
        for victim in live.take(counted.saturating_sub(capacity) as usize) {
            victim.provisioning_state = "Deleting";
        }
        set.version += u32::from(set.capacity != capacity);
        set.capacity = capacity;
        let refund = if shortage == Some(Shortage::RollBack) { missing } else { 0 };
        let work = Work { refund, fails: shortage.is_some(), deletes: Vec::new() };
        let link = self.begin(name, work, request)?;
        let reply = Reply::json(200, &self.find(name)?.describe());
        Ok(reply.header("azure-asyncoperation", link).header("retry-after", self.retry_after))
    }

    /// With no `instanceIds`, this is for every VM of the set.
    pub(super) fn switch_vms(
        &mut self,
        name: &str,
        power: &'static str,
        request: &Request,
    ) -> Result<Reply, Refusal> {
        let (set, body) = (self.find(name)?, request.json().unwrap_or_default());
        let ids = body["instanceIds"].as_array().filter(|ids| !ids.is_empty());
        let fails = power == "starting" && set.shortage.is_some();
        let is_named = |id: &str| ids.is_none_or(|ids| ids.iter().any(|it| it == id));
        for vm in set.vms.iter_mut().filter(|vm| is_named(&vm.instance_id) && !fails) {
            (vm.provisioning_state, vm.power) = ("Updating", Some(power));
        }
        let link = self.begin(name, Work { fails, ..Work::default() }, request)?;
        Ok(Reply::text(202, "")
            .header("azure-asyncoperation", link)
            .header("retry-after", self.retry_after))
    }

    pub(super) fn delete_instances(
        &mut self,
        name: &str,
        request: &Request,
    ) -> Result<Reply, Refusal> {
        let lags = self.capacity_lags_deletes;
        let set = self.find(name)?;
        let body = request.json().unwrap_or_default();
        let ids = body["instanceIds"].as_array().filter(|ids| !ids.is_empty());
        let ids = ids.ok_or_else(|| invalid("instanceIds is required."))?;
        let exists = |id: &&Value| set.vms.iter().any(|vm| **id == vm.instance_id);
        if let Some(id) = ids.iter().find(|id| !exists(id)) {
            return Err(invalid(format!("{id} is not an active instanceId of the scale set.")));
        }
        if request.param("forceDeletion") == Some("true") && set.size.contains("is_") {
            let message = "ForceDelete is not allowed on isolated sizes.";
            return Err((409, "OperationNotAllowed", message.into()));
        }
        let mut deletes = Vec::new();
        for vm in set.vms.iter_mut().filter(|vm| ids.iter().any(|id| *id == vm.instance_id)) {
            if vm.provisioning_state != "Deleting" {
                deletes.push((vm.name.clone(), vm.provisioning_state));
            }
            vm.provisioning_state = "Deleting";
        }
        let count = deletes.len() as u32;
        set.version += 1;
        set.capacity -= if lags { 0 } else { count };
        let work = Work { refund: if lags { count } else { 0 }, fails: false, deletes };
        let link = self.begin(name, work, request)?;
        let reply = Reply::text(202, "").header("azure-asyncoperation", link);
        Ok(reply.header("retry-after", self.retry_after))
    }
}

fn wants_instance_view(set: &ScaleSet, request: &Request) -> Result<bool, Refusal> {
    let expand = request.param("$expand") == Some("instanceView");
    if expand && set.flexible {
        return Err((400, "BadRequest", "That operation is not allowed on this scale set.".into()));
    }
    Ok(expand)
}
