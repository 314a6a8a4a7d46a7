//! What the provider is told at start-up.

use std::path::PathBuf;

use windlass_model::StaticGroup;

use crate::{HookName, QueueAddress};

#[derive(Clone, Debug, Default)]
pub struct Config {
    pub static_groups: Vec<StaticGroup>,
    /// Values of `--node-group-auto-discovery`, as typed.
    pub discovery: Vec<String>,
    pub cloud_config: Option<PathBuf>,
    pub use_static_instance_list: bool,
    /// `None` takes the region from the environment.
    pub region: Option<String>,
}

/// What is followed besides the groups themselves.
#[derive(Clone, Debug, Default)]
pub struct LifecycleConfig {
    pub queue: Option<QueueAddress>,
    pub hook: Option<HookName>,
    /// `None` leaves it to each group.
    pub zonal_shift: Option<bool>,
}

#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error(
        "--node-group-auto-discovery={spec:?} {problem}: write asg:tag=KEY or \
         asg:tag=KEY=VALUE, with commas between tags"
    )]
    Discovery { spec: String, problem: &'static str },
    /// It does not quote the value, which may be a URL with a password.
    #[error(
        "--interruption-queue is neither a queue's name nor its URL: write up to 80 letters, \
         digits, hyphens and underscores, or https://sqs.REGION.amazonaws.com/ACCOUNT/NAME"
    )]
    Queue,
    #[error(
        "--interruption-queue is a queue in {theirs}, but the groups are in {ours}: give a queue \
         in {ours}"
    )]
    QueueRegion { theirs: String, ours: String },
    #[error(
        "--lifecycle-hook={0:?} is not a hook's name: write up to 255 letters, digits, hyphens, \
         underscores and slashes"
    )]
    Hook(String),
    #[error("{setting} {path:?}: {problem}")]
    File { setting: &'static str, path: PathBuf, problem: String },
    #[error("{0}")]
    CloudConfig(String),
    #[error(
        "no AWS region: set AWS_REGION. To take it from instance metadata instead, a pod needs a \
         metadata hop limit of 2"
    )]
    NoRegion,
    #[error("{0:?} is not an AWS region: set AWS_REGION to a name such as eu-west-1")]
    Region(String),
    #[error(
        "the endpoint for {service} is not a URL that starts with http:// or https://: check \
         AWS_ENDPOINT_URL and its per-service forms"
    )]
    Endpoint { service: &'static str },
    #[error("AWS_MAX_ATTEMPTS is {0:?}: write a whole number from 1 up")]
    MaxAttempts(String),
    #[error("cannot set up the AWS client: {0}")]
    Client(String),
}

impl ConfigError {
    /// Whether the mistake is in the command line itself.
    pub fn is_usage(&self) -> bool {
        matches!(
            self,
            Self::Discovery { .. } | Self::Queue | Self::QueueRegion { .. } | Self::Hook(_)
        )
    }
}
