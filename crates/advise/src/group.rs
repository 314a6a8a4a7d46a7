//! What a simulated group's nodes are like.

use windlass_fit::admits;
use windlass_model::{DeclaredTemplate, Labels, Node, PodShape, Resources, Sym, Taint, names};
use windlass_plan::{estimate, says_spot, worth};
use windlass_sim::GroupSpec;

/// Labels that hold a group's own name, which a new group would not share.
const NAME_LABELS: [&str; 7] = [
    "eks.amazonaws.com/nodegroup",
    "alpha.eksctl.io/nodegroup-name",
    "kops.k8s.io/instancegroup",
    "cloud.google.com/gke-nodepool",
    "kubernetes.azure.com/agentpool",
    "agentpool",
    "poolName",
];
const TYPE_LABELS: [&str; 2] = [names::INSTANCE_TYPE, names::BETA_INSTANCE_TYPE];

/// What sets a group apart besides its size and its zones.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Purpose {
    labels: Labels,
    taints: Vec<Taint>,
    pub is_spot: bool,
}

/// A group whose template is known.
#[derive(Clone, Copy)]
pub(crate) struct Known<'a> {
    pub spec: &'a GroupSpec,
    pub template: &'a DeclaredTemplate,
}

impl<'a> Known<'a> {
    pub fn all(groups: &'a [GroupSpec]) -> impl Iterator<Item = Self> {
        groups
            .iter()
            .filter_map(|spec| Some(Self { spec, template: spec.group.template.as_ref().ok()? }))
    }

    pub fn allocatable(self) -> Resources {
        self.spec.boot.allocatable_with(self.template)
    }

    pub fn labels(self) -> Labels {
        let DeclaredTemplate { assumed_labels, labels, .. } = self.template;
        assumed_labels.overlaid(labels).overlaid(&self.spec.boot.labels)
    }

    pub fn instance_types(self) -> Vec<Sym> {
        match &self.template.instance_types[..] {
            [] => self.labels().get_str(names::INSTANCE_TYPE).cloned().into_iter().collect(),
            named => named.to_vec(),
        }
    }

    pub fn zones(self) -> Vec<Sym> {
        self.template.zones.iter().map(|it| it.name.clone()).collect()
    }

    pub fn price(self) -> f64 {
        self.spec.group.options.price.unwrap_or_default()
    }

    /// Whether it can take over all that `old` could do, for pods that run now or may come.
    pub fn can_replace<'s>(
        self,
        old: Self,
        mut shapes: impl Iterator<Item = &'s PodShape>,
    ) -> bool {
        let (own, other) = (self.allocatable(), old.allocatable());
        let is_near = |own: f64, other: f64| own >= other * 0.95;
        let reach = |it: Self| f64::from(it.spec.group.max) * worth(&it.allocatable());
        let (node, old_node) = (self.node(), old.node());
        self.purpose() == old.purpose()
            && own.others() == other.others()
            && self.devices().eq(old.devices())
            && is_near(own.cpu as f64, other.cpu as f64)
            && is_near(own.memory as f64, other.memory as f64)
            && is_near(reach(self), reach(old))
            && old.zones().iter().all(|it| self.zones().contains(it))
            && shapes.all(|it| admits(&node, it) || !admits(&old_node, it))
    }

    /// Its DRA devices, without what names one machine's.
    fn devices(self) -> impl Iterator<Item = impl PartialEq> {
        let slices = self.spec.boot.slices.iter();
        slices.flat_map(|slice| {
            slice.devices.iter().map(|it| {
                let traits = it.attributes.iter().filter(|it| !names::is_identifier(&it.0));
                (&slice.driver, &it.capacity, Vec::from_iter(traits))
            })
        })
    }

    /// Only for its labels, with those of its first type and zone.
    fn node(self) -> Node {
        let types = self.instance_types().into_iter().take(1).map(|it| (names::INSTANCE_TYPE, it));
        let zone = self.template.zones.first().map(|it| it.labels.clone()).unwrap_or_default();
        Node {
            pools: Default::default(),
            labels: Labels::from_iter(types).overlaid(&zone).overlaid(&self.labels()),
            name: self.spec.group.id.clone(),
            uid: "".into(),
            created: Default::default(),
            provider_id: None,
            capacity: Resources::default().into(),
            allocatable: Resources::default().into(),
            conditions: Default::default(),
            marks: Default::default(),
        }
    }

    pub fn purpose(self) -> Purpose {
        let (group, labels, all) = (&self.spec.group, &self.template.labels, self.labels());
        let platform = all.filtered(|key, _| key == names::OS || key == names::ARCH);
        Purpose {
            labels: shared(&platform.overlaid(labels)).filtered(|key, _| !key.contains("/zone")),
            taints: self.template.taints.clone(),
            is_spot: group.lifecycle.is_spot || says_spot(&all) || group.id.contains("spot"),
        }
    }
}

/// Without those that name the group or its instance type.
pub(crate) fn shared(labels: &Labels) -> Labels {
    labels.filtered(|key, _| !NAME_LABELS.iter().chain(&TYPE_LABELS).any(|it| key == *it))
}

/// Gives the groups that have no price an estimate, and names them.
pub fn estimate_prices(groups: &mut [GroupSpec]) -> Vec<Sym> {
    let guess = |it: Known| {
        let mut capacity = it.template.capacity.clone();
        capacity.raise_to(&it.allocatable());
        estimate(&capacity, &it.labels())
    };
    let mut estimated = Vec::new();
    for spec in groups.iter_mut().filter(|it| it.group.options.price.is_none()) {
        let price = Known::all(std::slice::from_ref(spec)).next().map(guess);
        spec.group.options.price = price;
        estimated.push(spec.group.id.clone());
    }
    estimated
}
