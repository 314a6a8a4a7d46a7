//! A condition in the status of a custom resource.

use crate::Sym;

#[derive(Clone, Debug, PartialEq)]
pub struct Condition {
    pub kind: Sym,
    pub holds: bool,
    pub reason: Sym,
    pub message: String,
    pub observed_generation: i64,
}

impl Condition {
    pub fn new(kind: &str, holds: bool, reason: &str, message: String, generation: i64) -> Self {
        let (kind, reason) = (kind.into(), reason.into());
        Self { kind, holds, reason, message, observed_generation: generation }
    }
}
