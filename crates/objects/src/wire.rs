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

mod buffer;
mod envelope;
mod job;
mod meta;
mod node;
mod outline;
mod placement;
mod pod;
mod storage;
mod volume;
mod workload;

pub use self::{
    buffer::*, envelope::*, job::*, meta::*, node::*, outline::*, placement::*, pod::*, storage::*,
    volume::*, workload::*,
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
    Attachment Buffer ConfigMap Controller CsiDriver CsiNode DaemonSet Job Namespace
    Node Pdb PersistentVolume Pod Pvc StorageCapacity StorageClass
}
