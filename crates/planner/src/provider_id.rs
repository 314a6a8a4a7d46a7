//! When two provider ids name one machine.

use rustc_hash::FxHashMap;
use windlass_model::{ClusterState, Group, Sym};

const AZURE: &str = "azure://";

/// The form in which provider ids are compared. Azure's have no letter case, and its API and its
/// nodes spell them differently. Clouds are still told an id as they gave it.
pub fn provider_key(id: &Sym) -> Sym {
    let is_azure = id.get(..AZURE.len()).is_some_and(|start| start.eq_ignore_ascii_case(AZURE));
    if is_azure { id.to_lowercase().into() } else { id.clone() }
}

/// The last part of a provider id, which stays the same however the rest is spelled.
pub fn machine_name(id: &Sym) -> Sym {
    id.rsplit('/').next().unwrap_or_default().to_lowercase().into()
}

/// Many machines are number 0 of something.
pub(crate) fn is_index(machine_name: &str) -> bool {
    machine_name.bytes().all(|byte| byte.is_ascii_digit())
}

/// The keys of the instances whose Nodes spell their provider ids otherwise, by those Nodes' ids.
/// That takes a group which allows it, and a last part that only one instance and one Node have.
pub fn provider_aliases<'a>(
    groups: impl Iterator<Item = &'a Group>,
    cluster: &'a ClusterState,
) -> FxHashMap<&'a Sym, Sym> {
    let mut named: FxHashMap<Sym, [Vec<&Sym>; 2]> = FxHashMap::default();
    let instances = groups.filter(|it| it.lifecycle.has_loose_ids).flat_map(|it| &it.instances);
    for id in instances.filter_map(|it| it.provider_id.as_ref()) {
        named.entry(machine_name(id)).or_default()[0].push(id);
    }
    let count = if named.is_empty() { 0 } else { cluster.nodes.len() };
    for id in cluster.nodes.values().take(count).filter_map(|it| it.provider_id.as_ref()) {
        named.entry(machine_name(id)).and_modify(|it| it[1].push(id));
    }
    let pairs = named.into_iter().filter_map(|(name, [instances, nodes])| {
        let (&[instance], &[node]) = (&instances[..], &nodes[..]) else { return None };
        (instance != node && !is_index(&name)).then(|| (node, provider_key(instance)))
    });
    pairs.collect()
}
