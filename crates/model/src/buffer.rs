//! CapacityBuffers: room that is kept free, counted in pods that do not exist.

use std::sync::Arc;

use derive_more::Display;

use crate::{Condition, ObjectKey, Pod, Resource, Schedule, Selector, Sym, Timestamp};

#[derive(Clone, Debug, PartialEq)]
pub struct Buffer {
    pub key: ObjectKey,
    pub uid: Box<str>,
    pub generation: i64,
    pub created: Timestamp,
    /// Or the field that is wrong.
    pub spec: Result<BufferSpec, String>,
    /// It has annotations of ours, which a faulty `spec` cannot show.
    pub is_annotated: bool,
    pub status: BufferStatus,
    /// What its reference leads to, or why it leads nowhere. `None` until that has been read.
    pub source: Option<Result<BufferSource, String>>,
}

impl Buffer {
    /// The only provisioning strategy that the API defines.
    pub const ACTIVE: &str = "buffer.x-k8s.io/active-capacity";
    /// A condition: the controller has worked out the pod and the count.
    pub const READY: &str = "ReadyForProvisioning";
    pub const LIMITED: &str = "LimitedByQuotas";
    /// The autoscaler plans for the buffer.
    pub const PROVISIONING: &str = "Provisioning";
    /// All its room is free on Ready nodes. This one is windlass's own.
    pub const AVAILABLE: &str = "RoomAvailable";

    /// Its own, or else its CronJob's.
    pub fn schedule(&self) -> Option<&Schedule> {
        let own = self.spec.as_ref().ok().and_then(|it| it.schedule.as_ref());
        own.or_else(|| Some(&self.firing()?.schedule))
    }

    pub fn firing(&self) -> Option<&Firing> {
        self.source.as_ref()?.as_ref().ok()?.firing.as_ref()
    }

    /// Unless it is [`Self::ACTIVE`], the buffer is somebody else's to serve.
    pub fn strategy(&self) -> &str {
        self.spec.as_ref().ok().and_then(|spec| spec.strategy.as_deref()).unwrap_or(Self::ACTIVE)
    }

    /// Where its pod comes from. Unless we are its controller, that is what the status names.
    pub fn reference(&self, as_controller: bool) -> Option<BufferReference> {
        match as_controller {
            _ if self.strategy() != Self::ACTIVE => None,
            true => self.spec.as_ref().ok().map(|spec| spec.reference.clone()),
            false => self.status.template.clone().map(BufferReference::Template),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct BufferSpec {
    pub strategy: Option<Sym>,
    pub reference: BufferReference,
    pub replicas: Option<u32>,
    /// Of the workload's replicas.
    pub percentage: Option<u32>,
    /// On the requests of all its pods together. Zero is a limit too.
    pub limits: Vec<(Resource, i64)>,
    /// From its annotations. The room is kept only while this is open.
    pub schedule: Option<Schedule>,
    /// Scheduled room that its pods take is made again.
    pub refills: bool,
}

/// An object in the buffer's own namespace.
#[derive(Clone, Debug, PartialEq, Display)]
pub enum BufferReference {
    #[display("PodTemplate {_0}")]
    Template(Sym),
    #[display("{kind} {name}")]
    Workload { group: Sym, kind: Sym, name: Sym },
}

#[derive(Clone, Debug, PartialEq)]
pub struct BufferSource {
    /// The pod that its template gives, or why there is none.
    pub pod: Result<Arc<Pod>, String>,
    /// A PodTemplate's.
    pub generation: Option<i64>,
    /// A workload's.
    pub replicas: Option<u32>,
    /// Picks a workload's pods.
    pub selector: Option<Selector>,
    /// Those of the namespace that cover such a pod.
    pub quotas: Vec<Quota>,
    /// A CronJob's.
    pub firing: Option<Firing>,
}

/// When a CronJob makes its Jobs.
#[derive(Clone, Debug, PartialEq)]
pub struct Firing {
    pub schedule: Schedule,
    pub is_suspended: bool,
    /// Its `concurrencyPolicy` is `Allow`.
    pub may_overlap: bool,
}

impl BufferSource {
    pub fn new(pod: Result<Arc<Pod>, String>) -> Self {
        Self {
            pod,
            generation: None,
            replicas: None,
            selector: None,
            quotas: Vec::new(),
            firing: None,
        }
    }
}

/// What a ResourceQuota still allows pods to request.
#[derive(Clone, Debug, PartialEq)]
pub struct Quota {
    pub name: Sym,
    pub left: Vec<(Resource, i64)>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct BufferStatus {
    pub template: Option<Sym>,
    pub template_generation: Option<i64>,
    pub replicas: Option<u32>,
    pub strategy: Option<Sym>,
    pub conditions: Vec<Condition>,
}

impl BufferStatus {
    pub fn condition(&self, kind: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.kind == kind)
    }
}
