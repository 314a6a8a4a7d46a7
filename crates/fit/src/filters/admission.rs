//! The filters that read only a node's labels and taints, answered once for each class of node.

use std::{
    hash::{Hash, Hasher},
    sync::Arc,
};

use windlass_model::{
    Constraints, Node, NodeSelector, OrderedMap, OrderedSet, PodShape, Selector, Sym, Taint,
    TaintEffect, Toleration, names,
};

use super::{Answer, node_affinity, taints};
use crate::{Refusal, Verdict, slot::Slot};

/// Whether a node passes a pod's selector, node affinity and tolerations, which is how the
/// DaemonSet controller picks nodes. A cordon is ignored.
pub fn admits(node: &Node, shape: &PodShape) -> bool {
    node_affinity::check::<Verdict>(shape, node).and_then(|()| taints::check(shape, node)).is_ok()
}

fn check<A: Answer>(shape: &PodShape, node: &Node) -> Result<(), A> {
    node_affinity::check(shape, node)?;
    taints::check(shape, node)?;
    taints::check_cordon(shape, node)
}

/// Shapes with the same node selector, node affinity and tolerations share one. So do all that name
/// single nodes, about which a class says nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RuleId(Option<usize>);

#[derive(Default)]
pub(crate) struct Admissions {
    classes: OrderedSet<Class>,
    /// The node last classified. Planned nodes come in runs that share one.
    latest: Option<(Arc<Node>, usize)>,
    /// The answers so far, by class.
    rules: OrderedMap<Rule, Vec<Option<bool>>>,
}

impl Admissions {
    pub fn rule(&mut self, shape: &Constraints) -> RuleId {
        if tells_nodes_apart(shape) {
            return RuleId(None);
        }
        let Constraints { node_selector, node_affinity, tolerations, .. } = shape;
        let entry = self.rules.entry(Rule(
            node_selector.clone(),
            node_affinity.clone(),
            tolerations.clone(),
        ));
        let id = entry.index();
        entry.or_default();
        RuleId(Some(id))
    }

    #[inline]
    pub fn check<A: Answer>(
        &mut self,
        rule: RuleId,
        shape: &PodShape,
        slot: &Slot,
    ) -> Result<(), A> {
        let node = &*slot.node;
        if rule.0.is_none() {
            return check(shape, node);
        }
        if self.may_admit(rule, shape, slot) {
            return Ok(());
        }
        A::refuse(Verdict::NotThisShape, || {
            check::<Refusal>(shape, node).expect_err("the nodes of a class get one answer")
        })
    }

    /// False only if the node refuses every shape that has this rule.
    #[inline]
    pub fn may_admit(&mut self, rule: RuleId, shape: &PodShape, slot: &Slot) -> bool {
        let RuleId(Some(rule)) = rule else { return true };
        let known = slot.class.get().and_then(|class| *self.rules[rule].get(*class)?);
        known.unwrap_or_else(|| self.work_out(rule, shape, slot))
    }

    #[cold]
    fn work_out(&mut self, rule: usize, shape: &PodShape, slot: &Slot) -> bool {
        let class = *slot.class.get_or_init(|| self.classify(&slot.node));
        let answers = &mut self.rules[rule];
        if answers.len() <= class {
            answers.resize(class + 1, None);
        }
        *answers[class].get_or_insert_with(|| check::<Verdict>(shape, &slot.node).is_ok())
    }

    fn classify(&mut self, node: &Arc<Node>) -> usize {
        self.latest.take_if(|(latest, _)| !Arc::ptr_eq(latest, node));
        let classify = || (node.clone(), self.classes.insert_full(Class(node.clone())).0);
        self.latest.get_or_insert_with(classify).1
    }
}

fn tells_nodes_apart(shape: &Constraints) -> bool {
    let reads_hostname =
        |selector: &Selector| selector.0.iter().any(|it| it.key == names::HOSTNAME);
    let mut terms = shape.node_affinity.iter().flat_map(|affinity| &affinity.0);
    reads_hostname(&shape.node_selector)
        || terms.any(|term| !term.name.is_empty() || reads_hostname(&term.labels))
}

/// What these filters read of a shape.
#[derive(PartialEq, Eq, Hash)]
struct Rule(Selector, Option<NodeSelector>, Vec<Toleration>);

/// A node, compared only by what these filters read, less its name and hostname.
struct Class(Arc<Node>);

impl Class {
    fn labels(&self) -> impl Iterator<Item = &(Sym, Sym)> {
        self.0.labels.iter().filter(|(key, _)| key != names::HOSTNAME)
    }

    fn taints(&self) -> impl Iterator<Item = &Taint> {
        self.0.marks.taints.iter().filter(|taint| taint.effect != TaintEffect::PreferNoSchedule)
    }
}

impl PartialEq for Class {
    fn eq(&self, other: &Self) -> bool {
        self.0.marks.cordoned == other.0.marks.cordoned
            && self.labels().eq(other.labels())
            && self.taints().eq(other.taints())
    }
}

impl Eq for Class {}

impl Hash for Class {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.labels().for_each(|label| label.hash(state));
        self.taints().for_each(|taint| taint.hash(state));
    }
}
