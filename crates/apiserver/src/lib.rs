//! Reaching a Kubernetes API server, and making requests to it. The Cluster port and the Cluster
//! API provider both build on this.

mod api;
mod connect;
mod identity;
pub mod paths;
mod retry;
mod text;

pub use api::{Api, ApiError, Reply, parse_object};
pub use connect::{ConnectError, Connection, Source, reach};
pub use retry::{BACKOFF, Outage};
pub use text::truncated;
