//! What a simulated group's nodes are like.

use windlass_model::{DeclaredTemplate, Labels, Resources, Sym, Taint, names};
use windlass_plan::{estimate, says_spot};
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
