//! What forbids a drain or calls it off: annotations, a lifted taint and a pause.

use std::time::Duration;

use windlass_model::{DoNotDisrupt, OrderedMap, Pod, PodKey, Sym};

use crate::{
    Fact, Rule,
    checker::{
        Checker, DECISION_AGE, SLACK, Verdict, excuse,
        scene::{NodeStory, is_tainted},
    },
};

#[derive(Default)]
pub(super) struct CallOffs {
    /// Since when each pod has been on a node, with this value of `do-not-disrupt`.
    annotated: OrderedMap<PodKey, (Duration, Option<DoNotDisrupt>)>,
    /// When the operator last lifted each node's deletion taint.
    lifted: OrderedMap<Sym, Duration>,
    /// Until when each node was last not Ready. `Duration::MAX` while it is not.
    unready_until: OrderedMap<Sym, Duration>,
}

impl CallOffs {
    pub fn take_in(&mut self, now: Duration, fact: &Fact) {
        match fact {
            Fact::Pod { pod, .. }
                if pod.node.is_some() && pod.eviction.do_not_disrupt.is_some() =>
            {
                let value = pod.eviction.do_not_disrupt;
                if self.annotated.get(&pod.key).is_none_or(|(_, known)| *known != value) {
                    self.annotated.insert(pod.key.clone(), (now, value));
                }
            }
            Fact::Pod { pod, .. } => drop(self.annotated.swap_remove(&pod.key)),
            Fact::PodGone(key) => drop(self.annotated.swap_remove(key)),
            Fact::TaintLifted(node) => drop(self.lifted.insert(node.clone(), now)),
            Fact::Node(node) if !node.conditions.ready => {
                self.unready_until.insert(node.name.clone(), Duration::MAX);
            }
            Fact::Node(node) => {
                self.unready_until.entry(node.name.clone()).and_modify(|it| *it = now.min(*it));
            }
            _ => {}
        }
    }
}

impl Checker {
    /// As a pod is evicted from this node.
    pub(super) fn check_not_called_off(&self, pod: &PodKey, node: &NodeStory) -> Verdict {
        let lifted = self.disruptions.call_offs.lifted.get(&node.node.name).copied();
        let untainted = (!is_tainted(&node.node.marks)).then(|| lifted.unwrap_or_default());
        // Only a pause stops the drain of a node that the cloud is taking.
        let is_free = node.cause.is_none() || !self.scene.is_interrupted(node);
        let reasons = [
            (node.exempt.filter(|_| is_free), "its node was annotated against removal"),
            (untainted.filter(|_| is_free), "its node had no deletion taint"),
            (self.scene.paused, "scale-down was paused"),
        ];
        let first = reasons.into_iter().filter_map(|(since, why)| Some((since?, why))).min();
        let (since, why) = first.unzip();
        let late = excuse([(self.scene.is_recent(since, SLACK), "called off just now")]);
        self.require_unless(late, first.is_none(), Rule::CallOff, || {
            format!("{pod} was evicted while {}", why.unwrap_or_default())
        })
    }

    /// As a pod is evicted from this node, or its instance is ended.
    pub(super) fn check_do_not_disrupt(&self, story: &NodeStory, deed: &str) -> Verdict {
        let CallOffs { annotated, unready_until, .. } = &self.disruptions.call_offs;
        let node = &story.node.name;
        // Node-bound pods do not hold a node that goes for being unready.
        let decided = story.tainted.unwrap_or(self.scene.now).saturating_sub(DECISION_AGE);
        let unready = unready_until.get(node).is_some_and(|until| *until > decided);
        let held = self.scene.pods_on(node).filter(|pod| self.is_not_to_be_disrupted(pod));
        let held = held.filter(|pod| !(unready && pod.is_node_bound()));
        let first = held.filter_map(|pod| Some((annotated.get(&pod.key)?.0, &pod.key))).min();
        let (since, pod) = first.unzip();
        let late = excuse([(self.scene.is_recent(since, SLACK), "annotated just now")]);
        self.require_unless(late, first.is_none(), Rule::DoNotDisrupt, || {
            let pod = pod.map(PodKey::to_string).unwrap_or_default();
            format!("{node} was {deed}, though {pod} is annotated do-not-disrupt")
        })
    }

    fn is_not_to_be_disrupted(&self, pod: &Pod) -> bool {
        pod.termination.is_none()
            && match (pod.eviction.do_not_disrupt, pod.status.started) {
                (Some(DoNotDisrupt::For(time)), Some(started)) => self.is_younger(started, time),
                (annotation, _) => annotation.is_some(),
            }
    }
}
