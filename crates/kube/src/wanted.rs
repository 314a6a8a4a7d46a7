//! When each kind is watched. A cluster pays nothing for the features that it does not use.

use std::sync::{Arc, Mutex};

use tokio::sync::Notify;
use windlass_model::{Kind, Object};
use windlass_provider::lock;

use crate::Config;

#[derive(Clone, Copy, PartialEq)]
pub enum Wanted {
    Always,
    Never,
    /// Once another object shows that the cluster uses it.
    OnceUsed,
}

impl Config {
    pub(crate) fn wants(&self, kind: Kind) -> Wanted {
        let is_enabled = match kind {
            Kind::PriorityConfig => self.watch_priorities,
            Kind::Buffer => self.buffers.is_some(),
            Kind::PodTemplate | Kind::ProvisioningRequest => self.provisioning_requests,
            Kind::CapacityQuota => self.capacity_quotas,
            Kind::ResourceQuota => self.resource_quotas,
            Kind::DeviceTaintRule | Kind::ClaimTemplate => return Wanted::OnceUsed,
            _ if Kind::POD_GROUPS.contains(&kind) => return Wanted::OnceUsed,
            _ => true,
        };
        if is_enabled { Wanted::Always } else { Wanted::Never }
    }

    /// Whether a snapshot should hold a kind, once it holds objects that show these `uses`.
    pub fn follows(&self, kind: Kind, uses: &Uses) -> bool {
        match self.wants(kind) {
            Wanted::OnceUsed => uses.contains(kind),
            wanted => wanted == Wanted::Always,
        }
    }
}

/// The kinds that the objects seen so far call for.
#[derive(Default)]
pub struct Uses {
    kinds: Mutex<Vec<Kind>>,
    grown: Notify,
}

impl Uses {
    pub fn note(&self, object: &Object) {
        let kinds = match object {
            Object::Pod(pod) => {
                pod.shape.pod_group.as_ref().map_or(&[][..], |it| std::slice::from_ref(&it.kind))
            }
            Object::ResourceSlice(_) | Object::DeviceClass(_) => {
                &[Kind::DeviceTaintRule, Kind::ClaimTemplate]
            }
            _ => &[],
        };
        for kind in kinds.iter().filter(|it| !self.contains(**it)) {
            lock(&self.kinds).push(*kind);
            self.grown.notify_waiters();
        }
    }

    pub fn contains(&self, kind: Kind) -> bool {
        lock(&self.kinds).contains(&kind)
    }

    pub(crate) async fn wait_for(self: Arc<Self>, kind: Kind) {
        loop {
            let grown = self.grown.notified();
            if self.contains(kind) {
                return;
            }
            grown.await;
        }
    }
}
