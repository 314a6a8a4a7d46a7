//! How a call to Kubernetes can fail.

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ClusterError {
    /// RBAC does not allow a call that is only an aid.
    #[error("{0}")]
    Denied(String),
    #[error("not found")]
    NotFound,
    /// The eviction API's 429, with its message.
    #[error("{0}")]
    EvictionRefused(String),
    #[error("{0}")]
    Failed(String),
}
