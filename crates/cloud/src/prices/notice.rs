//! What the price book tells an operator.

use derive_more::Display;
use windlass_model::{CloudError, GroupId, some_groups};

#[derive(Clone, Debug, Display)]
pub enum PriceNotice {
    /// The cloud gave no price for these groups. Given once for each kind of failure.
    #[display(
        "cannot fetch prices for {}; the last known or an estimate is used: {error}",
        some_groups(groups)
    )]
    Unpriced { groups: Vec<GroupId>, error: CloudError },
    #[display("took in the changed price file")]
    FileRead,
    #[display("keeping the last good prices: {_0}")]
    FileInvalid(String),
}

impl PriceNotice {
    pub fn is_warning(&self) -> bool {
        !matches!(self, Self::FileRead)
    }
}
