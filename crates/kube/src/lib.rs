//! The Cluster port on a Kubernetes API server.
//!
//! Requests travel in lanes that cannot hold each other up: watches are not rate limited, a
//! drain's calls have one budget, the stored state has another, Events and the status share a
//! third, and the Lease has a thread and a connection to itself.

mod buffers;
mod cluster;
mod config_map;
mod connect;
mod custom_status;
mod events;
mod evict;
mod inspector;
mod lease;
mod limiter;
mod list;
mod node_edit;
mod paths;
mod status;
mod surge;
mod wanted;
mod watch;

pub use buffers::BufferAccess;
pub use cluster::KubeCluster;
pub use connect::Config;
pub use inspector::Inspector;
pub use lease::{Leadership, LeaseConfig};
pub use paths::{is_optional, resource};
pub use wanted::Uses;
pub use windlass_apiserver::ConnectError;
