//! CapacityBuffers, which read the same in `v1alpha1` and `v1beta1`.

use super::{ObjectMeta, ResourceList, Time};

documents! {
    pub struct Buffer {
        pub metadata: ObjectMeta,
        pub spec: BufferSpec,
        pub status: BufferStatus,
    }

    pub struct BufferSpec {
        pub provisioning_strategy: String,
        pub pod_template_ref: Option<BufferReference>,
        pub scalable_ref: Option<BufferReference>,
        pub replicas: Option<u32>,
        pub percentage: Option<u32>,
        pub limits: ResourceList,
    }

    pub struct BufferReference {
        pub api_group: String,
        pub kind: String,
        pub name: String,
    }

    pub struct BufferStatus {
        pub pod_template_ref: BufferReference,
        pub pod_template_generation: Option<i64>,
        pub replicas: Option<i32>,
        pub provisioning_strategy: String,
        pub conditions: Vec<Condition>,
    }

    pub struct Condition {
        pub r#type: String,
        pub status: String,
        pub reason: String,
        pub message: String,
        pub observed_generation: i64,
        pub last_transition_time: Option<Time>,
    }
}
