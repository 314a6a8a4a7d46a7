//! The settings of kube-scheduler's profile that change what fits.

use std::sync::Arc;

use crate::{
    Constraints, NodeSelector, NodeSelectorTerm, OwnerKind, Pod, Selector, Spread, Sym, Toleration,
    TolerationOperator,
};

/// The labels in which the pods of one StatefulSet differ.
const PER_POD_LABELS: [&str; 3] = [
    "statefulset.kubernetes.io/pod-name",
    "apps.kubernetes.io/pod-index",
    "controller-revision-hash",
];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct SchedulerProfile {
    /// The filter plugins that are switched off.
    pub disabled: Vec<Plugin>,
    pub ignored_resources: Vec<Sym>,
    pub ignored_resource_groups: Vec<Sym>,
    pub added_affinity: Option<NodeSelector>,
    /// They have no selector, since each pod gets its workload's.
    pub default_spread: Vec<Spread>,
    /// By scheduler name, the profiles that some pods have in place of this one.
    pub others: Vec<(Sym, Self)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr, strum::VariantArray)]
pub enum Plugin {
    NodeAffinity,
    NodePorts,
    TaintToleration,
    InterPodAffinity,
    PodTopologySpread,
    NodeVolumeLimits,
    VolumeBinding,
    VolumeRestrictions,
    VolumeZone,
}

impl SchedulerProfile {
    pub fn runs(&self, plugin: Plugin) -> bool {
        !self.disabled.contains(&plugin)
    }

    /// The settings that are applied to the cluster, and not to each pod.
    pub fn shared_settings(&self) -> impl PartialEq {
        use Plugin::{NodeVolumeLimits, VolumeBinding, VolumeRestrictions, VolumeZone};
        let volumes = [NodeVolumeLimits, VolumeBinding, VolumeRestrictions, VolumeZone]
            .map(|it| self.runs(it));
        (volumes, &self.ignored_resources, &self.ignored_resource_groups)
    }

    /// Only extended resources can be ignored.
    pub fn ignores(&self, resource: &Sym) -> bool {
        resource.split_once('/').is_some_and(|(group, _)| {
            self.ignored_resources.contains(resource)
                || self.ignored_resource_groups.iter().any(|it| it == group)
        })
    }

    /// The pod with the constraints that this profile holds it to.
    pub fn applied_to(&self, mut pod: Arc<Pod>) -> Arc<Pod> {
        if *self != Self::default() {
            let own =
                self.others.iter().find(|it| it.0 == pod.shape.scheduler).map_or(self, |it| &it.1);
            let shape = pod.shape.constrained(|it| own.edit(it, &pod)).into();
            if shape != pod.shape {
                Arc::make_mut(&mut pod).shape = shape;
            }
        }
        pod
    }

    fn edit(&self, it: &mut Constraints, pod: &Pod) {
        if let Some(added) = &self.added_affinity {
            it.node_affinity = Some(match &it.node_affinity {
                Some(own) => both(own, added),
                None => added.clone(),
            });
        }
        let is_replicated = pod.owner.as_ref().is_some_and(|owner| {
            use OwnerKind::{ReplicaSet, ReplicationController, StatefulSet};
            matches!(owner.kind, ReplicaSet | ReplicationController | StatefulSet)
        });
        if is_replicated && it.spread.is_empty() && !it.has_soft_spread {
            let peers = || pod.labels.filtered(|key, _| !PER_POD_LABELS.contains(&key.as_str()));
            let own =
                |it: &Spread| Spread { selector: Some(Selector::from(&peers())), ..it.clone() };
            it.spread = self.default_spread.iter().map(own).collect();
        }
        // The DaemonSet controller picks nodes by affinity and taints, whatever the scheduler does.
        for plugin in &self.disabled {
            match plugin {
                Plugin::NodeAffinity if !pod.is_daemon() => {
                    (it.node_selector, it.node_affinity) = Default::default();
                }
                Plugin::TaintToleration if !pod.is_daemon() => {
                    let operator = TolerationOperator::Exists;
                    it.tolerations = vec![Toleration { operator, ..Toleration::default() }];
                }
                Plugin::NodePorts => it.host_ports.clear(),
                Plugin::InterPodAffinity => (it.affinity, it.anti_affinity) = Default::default(),
                Plugin::PodTopologySpread => it.spread.clear(),
                _ => {}
            }
        }
    }
}

/// Matches the nodes that both match.
fn both(own: &NodeSelector, added: &NodeSelector) -> NodeSelector {
    let includes = |a: &NodeSelectorTerm, b: &NodeSelectorTerm| {
        a.labels.0.ends_with(&b.labels.0) && a.name.ends_with(&b.name)
    };
    if own.0.iter().all(|a| added.0.iter().any(|b| includes(a, b))) {
        return own.clone();
    }
    let is_real = |it: &&NodeSelectorTerm| **it != NodeSelectorTerm::default();
    let terms = own.0.iter().filter(is_real).flat_map(|a| {
        added.0.iter().filter(is_real).map(move |b| NodeSelectorTerm {
            labels: Selector([&a.labels.0[..], &b.labels.0].concat()),
            name: [&a.name[..], &b.name].concat(),
        })
    });
    NodeSelector(terms.collect())
}
