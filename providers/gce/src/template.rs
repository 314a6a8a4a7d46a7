//! The picture of a group's next node.

use windlass_model::{DeclaredTemplate, Labels, Sym};
use windlass_provider::MachineLabels;

use crate::{
    definition::Definition, estimate, kube_env::KubeEnv, machine::Machine, resource::region_of,
};

pub const CSI_ZONE_LABEL: &str = "topology.gke.io/zone";

/// `name` is the instance template's, which cannot be edited. `machines` is not empty.
pub fn build(
    name: &str,
    definition: &Definition,
    machines: &[Machine],
    env: &KubeEnv,
    zone: &str,
) -> DeclaredTemplate {
    let capacity = estimate::capacity(definition, machines, env);
    let estimate = estimate::allocatable(&capacity, env);
    let declared = env.declared.resources.iter().map(|(it, _)| (it.clone(), estimate.get(it)));
    let arm = env.arm.unwrap_or_else(|| machines.iter().all(|it| it.arm));
    DeclaredTemplate {
        machine: name.into(),
        instance_types: machines.iter().map(|it| Sym::new(&it.name)).collect(),
        accelerators: Vec::new(),
        labels: env.declared.labels.iter().cloned().collect(),
        assumed_labels: Labels::from(MachineLabels {
            os: if env.windows { "windows" } else { "linux" },
            region: region_of(zone),
            architecture: Some(if arm { "arm64" } else { "amd64" }),
            instance_type: if let [only] = machines { Some(&only.name) } else { None },
        }),
        taints: env.declared.taints.clone(),
        zones: vec![windlass_provider::zone(zone, CSI_ZONE_LABEL)],
        declared: declared.collect(),
        capacity,
        estimate,
        resource_tag_prefix: Some("extended_resources=".into()),
        ..DeclaredTemplate::default()
    }
}
