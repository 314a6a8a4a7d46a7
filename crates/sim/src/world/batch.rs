//! ProvisioningRequests and CapacityQuotas, and a queue that admits workloads as Kueue does.

use std::sync::Arc;

use windlass_engine::StatusUpdate;
use windlass_model::{CapacityQuota, ObjectKey, ProvisioningRequest};

use super::World;
use crate::{Fact, Workload};

impl World {
    pub(super) fn apply_request(&mut self, mut request: ProvisioningRequest) {
        if !self.setting_up || request.created.as_second() == 0 {
            request = ProvisioningRequest { created: self.time(), uid: self.new_uid(), ..request };
        }
        self.put_request(request);
    }

    fn put_request(&mut self, request: ProvisioningRequest) {
        let request = Arc::new(request);
        let template = |(name, count): &(_, u32)| {
            let template =
                self.cluster.pod_templates.get(&ObjectKey::new(&request.key.namespace, name))?;
            Some((template.pod.clone().ok()?, *count))
        };
        let pods = request.pod_sets.iter().flatten().filter_map(template).collect();
        self.record(Fact::Request(request.clone(), pods));
        self.put(windlass_model::Object::ProvisioningRequest(request));
        self.workloads.requests_changed();
    }

    /// A workload whose pods consume a request makes none before that is provisioned.
    pub(super) fn is_admitted(&self, workload: &Workload) -> bool {
        let key = workload
            .pod
            .shape
            .provisioning_request
            .as_ref()
            .map(|it| ObjectKey::new(&workload.pod.key.namespace, it));
        key.and_then(|it| self.cluster.provisioning_requests.get(&it))
            .is_none_or(|it| it.provisioned_at.is_some())
    }

    pub fn write_status(&mut self, update: StatusUpdate) {
        match update {
            StatusUpdate::Buffer(..) => {}
            StatusUpdate::Quota(seen, status) => {
                if let Some(stored) = self.cluster.capacity_quotas.get(&seen.name) {
                    self.put(CapacityQuota { status, ..CapacityQuota::clone(stored) }.into());
                }
            }
            StatusUpdate::Request(seen, conditions) => {
                let stored = self.cluster.provisioning_requests.get(&seen.key);
                let stored = stored
                    .filter(|it| (&it.uid, it.provisioned_at) == (&seen.uid, seen.provisioned_at));
                let Some(mut request) = stored.map(|it| ProvisioningRequest::clone(it)) else {
                    return;
                };
                request.conditions.retain(|it| conditions.iter().all(|new| new.kind != it.kind));
                request.conditions.extend(conditions);
                if request.is(ProvisioningRequest::PROVISIONED) {
                    request.provisioned_at.get_or_insert(self.time());
                }
                self.put_request(request);
            }
        }
    }
}
