//! CapacityQuotas: limits on the nodes that a label selector picks.

use crate::{Condition, Selector, Sym};

#[derive(Clone, Debug, PartialEq)]
pub struct CapacityQuota {
    pub name: Sym,
    pub uid: Box<str>,
    pub generation: i64,
    /// The field that is wrong, if one is. Such a quota limits nothing.
    pub fault: Option<String>,
    pub selector: Selector,
    /// On `cpu` in cores, `memory` in bytes, `nodes`, or the GPUs of a type.
    pub limits: Vec<(Sym, i64)>,
    pub status: QuotaStatus,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct QuotaStatus {
    pub used: Vec<(Sym, i64)>,
    pub conditions: Vec<Condition>,
}
