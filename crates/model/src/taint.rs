//! Taints and tolerations.

use derive_more::Display;
use serde::{Deserialize, Serialize};
use strum::{EnumString, IntoStaticStr};

use crate::{Sym, names};

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Hash,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    EnumString,
    IntoStaticStr,
)]
pub enum TaintEffect {
    NoSchedule,
    PreferNoSchedule,
    NoExecute,
}

impl TaintEffect {
    pub fn named(name: &str) -> Option<Self> {
        name.parse().ok()
    }

    pub fn name(self) -> &'static str {
        self.into()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, Display)]
#[display("{key}{}{value}:{}", if value.is_empty() { "" } else { "=" }, effect.name())]
pub struct Taint {
    pub key: Sym,
    pub value: Sym,
    pub effect: TaintEffect,
}

impl Taint {
    pub fn new(key: impl Into<Sym>, value: impl Into<Sym>, effect: TaintEffect) -> Self {
        Self { key: key.into(), value: value.into(), effect }
    }

    /// Whether another system has put it on to say that the node is about to go.
    pub fn marks_doom(&self) -> bool {
        self.key.starts_with(names::TERMINATION_HANDLER_PREFIX)
            || names::MAINTENANCE_TAINTS.contains(&self.key.as_str())
    }

    /// Whether it keeps a pod with these tolerations from being scheduled.
    pub fn repels(&self, tolerations: &[Toleration]) -> bool {
        self.effect != TaintEffect::PreferNoSchedule
            && !tolerations.iter().any(|toleration| toleration.tolerates(self))
    }
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, IntoStaticStr, Serialize, Deserialize,
)]
pub enum TolerationOperator {
    #[default]
    Equal,
    Exists,
    Lt,
    Gt,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Toleration {
    /// `None` stands for every key.
    pub key: Option<Sym>,
    pub operator: TolerationOperator,
    pub value: Sym,
    /// `None` stands for every effect.
    pub effect: Option<TaintEffect>,
}

impl Toleration {
    pub fn tolerates(&self, taint: &Taint) -> bool {
        let numbers = || taint.value.parse::<i64>().ok().zip(self.value.parse::<i64>().ok());
        self.effect.is_none_or(|effect| effect == taint.effect)
            && self.key.as_ref().is_none_or(|key| *key == taint.key)
            && match self.operator {
                TolerationOperator::Equal => self.value == taint.value,
                TolerationOperator::Exists => true,
                TolerationOperator::Lt => numbers().is_some_and(|(value, bound)| value < bound),
                TolerationOperator::Gt => numbers().is_some_and(|(value, bound)| value > bound),
            }
    }
}
