//! The fields that windlass reads of each object. Both decoders skip all others without copying.
//!
//! Field numbers are those of `generated.proto` in `k8s.io/api` and `k8s.io/apimachinery`.

/// Declares structs that are read from protobuf and from JSON.
macro_rules! messages {
    ($($item:item)*) => {$(
        #[derive(prost::Message, serde::Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        $item
    )*};
}

/// Declares structs that are read from JSON alone.
macro_rules! documents {
    ($($item:item)*) => {$(
        #[derive(Default, serde::Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        $item
    )*};
}

mod batch;
mod buffer;
mod device;
mod envelope;
mod job;
mod meta;
mod node;
mod outline;
mod placement;
mod pod;
mod profile;
mod storage;
mod volume;
mod workload;

pub use self::{
    batch::*, buffer::*, device::*, envelope::*, job::*, meta::*, node::*, outline::*,
    placement::*, pod::*, profile::*, storage::*, volume::*, workload::*,
};

macro_rules! with_metadata {
    ($($name:ident)*) => {$(
        impl AsRef<ObjectMeta> for $name {
            fn as_ref(&self) -> &ObjectMeta {
                &self.metadata
            }
        }
    )*};
}

with_metadata! {
    Attachment Buffer CapacityQuota ClaimTemplate ConfigMap Controller CsiDriver CsiNode DaemonSet
    DeviceClass DeviceTaintRule Job Namespace Node Pdb PersistentVolume Pod PodGroup PodTemplate
    ProvisioningRequest Pvc ResourceClaim ResourceQuota ResourceSlice StorageCapacity StorageClass
}
