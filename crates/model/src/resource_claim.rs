//! ResourceClaims: the devices that pods ask for, and those that they have been given.

use crate::{Interned, NodeSelector, ObjectKey, Sym, Toleration};

#[derive(Clone, Debug, PartialEq)]
pub struct ResourceClaim {
    pub key: ObjectKey,
    pub spec: Interned<ClaimSpec>,
    pub allocation: Option<Allocation>,
    /// The length of `status.reservedFor`.
    pub consumers: u32,
    pub is_deleting: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ClaimTemplate {
    pub key: ObjectKey,
    pub spec: Interned<ClaimSpec>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct ClaimSpec {
    /// For each request, its alternatives in order. One that says `exactly` has one.
    pub requests: Vec<Vec<DeviceRequest>>,
    pub constraints: Vec<DeviceConstraint>,
    /// A field that could not be understood, by its path.
    pub fault: Option<Sym>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct DeviceRequest {
    /// `REQUEST`, or `REQUEST/SUBREQUEST`.
    pub name: Sym,
    pub class: Sym,
    /// CEL expressions.
    pub selectors: Vec<Sym>,
    /// `None` asks for all the devices that match.
    pub count: Option<u32>,
    pub admin_access: bool,
    pub tolerations: Vec<Toleration>,
    /// In thousandths.
    pub capacity: Vec<(Sym, i64)>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct DeviceConstraint {
    /// None stands for all.
    pub requests: Vec<Sym>,
    pub attribute: Sym,
    /// The devices must all differ in it. Otherwise they must agree.
    pub is_distinct: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Allocation {
    /// `None` admits every node.
    pub nodes: Option<Interned<NodeSelector>>,
    /// Without those for admin access, which take nothing from others.
    pub devices: Box<[AllocatedDevice]>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct AllocatedDevice {
    pub driver: Sym,
    pub pool: Sym,
    pub device: Sym,
    /// What it takes of each capacity, if the device is shared.
    pub share: Option<Box<[(Sym, i64)]>>,
}

/// An entry of a pod's `spec.resourceClaims`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PodClaim {
    pub name: Sym,
    pub template: Option<Sym>,
    pub source: ClaimSource,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ClaimSource {
    /// Its claim has not been made from the template yet.
    Template,
    /// A claim that other pods use too, that ties the pod to a place, or that is missing.
    Named(Sym),
    /// The pod alone uses its claim, so only the spec matters, and replicas share a shape.
    /// [`crate::ClusterState`] puts this in as pods and claims arrive.
    Own(Interned<ClaimSpec>),
}

impl DeviceConstraint {
    pub fn covers(&self, request: &DeviceRequest) -> bool {
        let parent = request.name.split('/').next().unwrap_or_default();
        self.requests.is_empty()
            || self.requests.iter().any(|it| *it == request.name || it == parent)
    }
}
