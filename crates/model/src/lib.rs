//! Compact domain types. This crate knows no client and no async.
//!
//! Interned values compare and hash by address, so never iterate over a hash map keyed by one
//! where the order could reach a decision: use an `IndexMap` or sort.

mod batch;
mod buffer;
mod capacity_quota;
mod cluster;
mod cluster_error;
mod condition;
mod device;
mod duration;
pub mod fixtures;
mod group;
mod intern;
mod interruption;
mod job;
mod labels;
mod machine_type;
pub mod names;
mod node;
mod pod;
mod price;
mod profile;
mod quantity;
mod resource_claim;
mod resources;
mod schedule;
mod selector;
mod shape;
mod static_group;
mod storage;
mod stored;
mod taint;
mod workload;
pub mod yaml;

pub use batch::{Gang, PodGroup, PodGroupRef, PodTemplate, ProvisioningRequest};
pub use buffer::{Buffer, BufferReference, BufferSource, BufferSpec, BufferStatus, Firing, Quota};
pub use capacity_quota::{CapacityQuota, QuotaStatus};
pub use cluster::{Change, ClusterState, Devices, Hosted, Kind, Object, ObjectKey};
pub use cluster_error::ClusterError;
pub use condition::Condition;
pub use device::{
    Attribute, Capacity, Counter, Device, DeviceClass, DeviceTaintRule, Pool, Reach, RequestPolicy,
    ResourceSlice, Selection,
};
pub use duration::{DurationError, GoDuration, parse_duration};
pub use group::{
    CloudError, CloudErrorKind, DeclaredTemplate, Group, GroupId, GroupLifecycle, GroupOptions,
    Instance, InstanceState, LaunchFailure, Parked, Protections, ScaleIn, Zone, some_groups,
};
pub use intern::{Interned, Sym};
pub use interruption::{Interruption, InterruptionKind};
pub use jiff::{Timestamp, tz::TimeZone};
pub use job::{Containers, FailureAction, FailureMatch, FailureRule, FailureRules, Job};
pub use labels::Labels;
pub use machine_type::MachineType;
pub use node::{Node, NodeConditions, NodeFault, NodeMarks};
pub use pod::{
    ClaimRef, DoNotDisrupt, EvictionCost, EvictionPolicy, Health, Owner, OwnerKind, Pod, PodKey,
    PodStatus, SafeToEvict, Scheduling, Surge, Termination,
};
pub use price::{Commitment, CommitmentUnit, Price, PriceSource, Prices};
pub use profile::{Plugin, SchedulerProfile};
pub use quantity::{Quantity, QuantityError};
pub use resource_claim::{
    AllocatedDevice, Allocation, ClaimSource, ClaimSpec, ClaimTemplate, DeviceConstraint,
    DeviceRequest, PodClaim, ResourceClaim,
};
pub use resources::{Amount, Resource, Resources};
pub use schedule::{Schedule, time_zone};
pub use selector::{NodeSelector, NodeSelectorTerm, Operator, Requirement, Selector};
pub use shape::{
    Constraints, DiskKind, HostPort, InlineDisk, PodAffinityTerm, PodShape, Protocol, Spread,
    Unevaluated,
};
pub use static_group::{StaticGroup, StaticGroupError};
pub use storage::{
    AccessModes, AttachLimit, Attachment, CsiDriver, CsiNode, CsiVolume, Pvc, StorageCapacity,
    StorageClass, Volume,
};
pub use taint::{Taint, TaintEffect, Toleration, TolerationOperator};
pub use workload::{Controller, DaemonSet, Namespace, Pause, Pdb, PriorityConfig};

/// A hash map that iterates in insertion order, so that runs can be repeated.
pub type OrderedMap<K, V> = indexmap::IndexMap<K, V, rustc_hash::FxBuildHasher>;
/// A hash set that iterates in insertion order.
pub type OrderedSet<T> = indexmap::IndexSet<T, rustc_hash::FxBuildHasher>;
