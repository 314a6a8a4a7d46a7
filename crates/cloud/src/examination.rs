//! What only a provider can tell about a set-up. These are facts; `doctor` judges them.

use std::time::Duration;

use derive_more::Display;
use windlass_model::{CloudError, GroupId, Sym};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Depth {
    /// Only [`Examination::near_misses`].
    Discovery,
    /// All but the permissions that only writes need.
    Reads,
    Full,
}

/// Whatever a provider cannot find out stays empty.
#[derive(Clone, Debug, Default)]
pub struct Examination {
    /// Who the cloud takes us for. There is one for each region.
    pub identities: Vec<Result<String, CloudError>>,
    pub permissions: Vec<Permission>,
    /// The nearest first.
    pub near_misses: Vec<NearMiss>,
    pub histories: Vec<(GroupId, Result<LaunchHistory, CloudError>)>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Permission {
    /// As a policy or role names it.
    pub action: String,
    /// Where it was tried, if the answer may be another elsewhere.
    pub place: Option<String>,
    pub access: Access,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Access {
    Granted,
    Denied {
        /// False if this set-up does without it.
        needed: bool,
        /// What happens without it.
        loss: String,
        fix: String,
    },
    /// Why it could not be checked.
    Unknown(String),
}

/// A group that is not managed, and was perhaps meant to be.
#[derive(Clone, Debug, PartialEq, Display)]
#[display("{group} is not managed: {why}")]
pub struct NearMiss {
    pub group: GroupId,
    /// Such as `it lacks the tag KEY`.
    pub why: String,
    pub fix: String,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct LaunchHistory {
    pub latest_failure: Option<PastFailure>,
    /// How long ago instances were launched, by their ids.
    pub instance_ages: Vec<(Sym, Duration)>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct PastFailure {
    pub age: Duration,
    pub error: CloudError,
    /// A launch is known to have worked since.
    pub overcome: bool,
}
