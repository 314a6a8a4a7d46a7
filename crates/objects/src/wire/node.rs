//! Nodes.

use super::{ObjectMeta, ResourceList, Time};

messages! {
    pub struct Node {
        #[prost(message, required, tag = "1")]
        pub metadata: ObjectMeta,
        #[prost(message, required, tag = "2")]
        pub spec: NodeSpec,
        #[prost(message, required, tag = "3")]
        pub status: NodeStatus,
    }

    pub struct NodeSpec {
        #[prost(string, tag = "3")]
        #[serde(rename = "providerID")]
        pub provider_id: String,
        #[prost(bool, tag = "4")]
        pub unschedulable: bool,
        #[prost(message, repeated, tag = "5")]
        pub taints: Vec<Taint>,
    }

    pub struct Taint {
        #[prost(string, tag = "1")]
        pub key: String,
        #[prost(string, tag = "2")]
        pub value: String,
        #[prost(string, tag = "3")]
        pub effect: String,
    }

    pub struct NodeStatus {
        #[prost(btree_map = "string, message", tag = "1")]
        pub capacity: ResourceList,
        #[prost(btree_map = "string, message", tag = "2")]
        pub allocatable: ResourceList,
        #[prost(message, repeated, tag = "4")]
        pub conditions: Vec<NodeCondition>,
    }

    pub struct NodeCondition {
        #[prost(string, tag = "1")]
        #[serde(rename = "type")]
        pub kind: String,
        #[prost(string, tag = "2")]
        pub status: String,
        #[prost(message, optional, tag = "4")]
        pub last_transition_time: Option<Time>,
        #[prost(string, tag = "6")]
        pub message: String,
    }
}
