//! Label selectors and node selectors.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Labels, Sym};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
    Gt,
    Lt,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Requirement {
    pub key: Sym,
    pub operator: Operator,
    pub values: Vec<Sym>,
}

impl Requirement {
    pub fn equals(key: impl Into<Sym>, value: impl Into<Sym>) -> Self {
        Self { key: key.into(), operator: Operator::In, values: vec![value.into()] }
    }

    #[inline]
    pub fn matches(&self, labels: &Labels) -> bool {
        self.accepts(labels.get(&self.key))
    }

    /// Whether the key's value, or its absence, meets the requirement.
    pub fn accepts(&self, value: Option<&Sym>) -> bool {
        let listed = || value.is_some_and(|value| self.values.contains(value));
        let numbers = || match (value, self.values.as_slice()) {
            (Some(value), [bound]) => value.parse::<i64>().ok().zip(bound.parse::<i64>().ok()),
            _ => None,
        };
        match self.operator {
            Operator::In => listed(),
            Operator::NotIn => !listed(),
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
            Operator::Gt => numbers().is_some_and(|(value, bound)| value > bound),
            Operator::Lt => numbers().is_some_and(|(value, bound)| value < bound),
        }
    }
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let key = &self.key;
        let values = self.values.iter().map(Sym::as_str).collect::<Vec<_>>().join(",");
        match self.operator {
            Operator::In if self.values.len() == 1 => write!(f, "{key}={values}"),
            Operator::In => write!(f, "{key} in ({values})"),
            Operator::NotIn => write!(f, "{key} notin ({values})"),
            Operator::Exists => write!(f, "{key}"),
            Operator::DoesNotExist => write!(f, "!{key}"),
            Operator::Gt => write!(f, "{key}>{values}"),
            Operator::Lt => write!(f, "{key}<{values}"),
        }
    }
}

/// Requirements that must all hold. An empty one matches everything; where Kubernetes has a nil
/// selector that matches nothing, the field is an `Option<Selector>`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Selector(pub Vec<Requirement>);

impl Selector {
    #[inline]
    pub fn matches(&self, labels: &Labels) -> bool {
        self.0.iter().all(|requirement| requirement.matches(labels))
    }
}

/// Terms of which one must hold.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct NodeSelector(pub Vec<NodeSelectorTerm>);

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct NodeSelectorTerm {
    pub labels: Selector,
    /// `matchFields`, whose only key is `metadata.name`.
    pub name: Vec<Requirement>,
}

impl NodeSelector {
    pub fn matches(&self, name: &Sym, labels: &Labels) -> bool {
        self.0.iter().any(|term| term.matches(name, labels))
    }
}

impl NodeSelectorTerm {
    /// An empty term matches nothing.
    pub fn matches(&self, name: &Sym, labels: &Labels) -> bool {
        !(self.labels.0.is_empty() && self.name.is_empty())
            && self.labels.matches(labels)
            && self.name.iter().all(|requirement| requirement.accepts(Some(name)))
    }
}
