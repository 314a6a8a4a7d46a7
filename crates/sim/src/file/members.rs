//! The file's Nodes, and the groups that they belong to.

use std::sync::Arc;

use windlass_model::{
    AttachLimit, Instance, InstanceState, Labels, Node, Object, OrderedMap, OrderedSet,
    ResourceSlice, Sym, names,
};
use windlass_planner::provider_key;

use super::{error::Result, field::Field, manifest::Item};
use crate::{Boot, Manifest};

#[derive(Default)]
pub struct Members<'a> {
    nodes: Vec<&'a mut Arc<Node>>,
    by_provider_id: OrderedMap<Sym, usize>,
    attach_limits: OrderedMap<Sym, &'a [AttachLimit]>,
    slices: OrderedMap<Sym, Vec<Arc<ResourceSlice>>>,
    claimed: OrderedSet<Sym>,
}

impl<'a> Members<'a> {
    pub fn new(items: &'a mut [Item]) -> Self {
        let mut members = Self::default();
        for item in items {
            match &mut item.manifest {
                Manifest::Object(Object::Node(node)) => {
                    let index = members.nodes.len();
                    let key = node.provider_id.as_ref().map(provider_key);
                    members.by_provider_id.extend(key.map(|key| (key, index)));
                    members.nodes.push(node);
                }
                Manifest::Object(Object::CsiNode(it)) => {
                    members.attach_limits.insert(it.name.clone(), &it.limits);
                }
                Manifest::Object(Object::ResourceSlice(it)) if let Some(node) = &it.node => {
                    members.slices.entry(node.clone()).or_default().push(it.clone());
                }
                _ => {}
            }
        }
        members
    }

    /// An instance for each Node with these labels. A Node without a provider id gets one.
    pub fn matching(&mut self, selector: &Field<'_>) -> Result<Vec<Instance>> {
        let wanted = selector.labels()?;
        let mut instances = Vec::new();
        for (index, node) in self.nodes.iter_mut().enumerate() {
            if !wanted.iter().all(|(key, value)| node.labels.get(key) == Some(value)) {
                continue;
            }
            let made_up = format!("file://{}", node.name).into();
            let provider_id = Arc::make_mut(node).provider_id.get_or_insert(made_up).clone();
            self.by_provider_id.insert(provider_key(&provider_id), index);
            instances.push(Instance {
                id: node.name.clone(),
                provider_id: Some(provider_id),
                zone: node.labels.get_str(names::ZONE).cloned(),
                state: InstanceState::Running,
                protected: false,
                outdated: false,
            });
        }
        if instances.is_empty() {
            return Err(selector.error("matches no Node in the file"));
        }
        Ok(instances)
    }

    /// Gives these instances to a group, and tells how new nodes will boot, going by theirs.
    pub fn claim(&mut self, group: &Field<'_>, instances: &[Instance]) -> Result<Boot> {
        for id in instances.iter().filter_map(|instance| instance.provider_id.as_ref()) {
            let key = provider_key(id);
            // The simulated world matches a Node with its instance by the exact id.
            if let Some(index) = self.by_provider_id.get(&key) {
                Arc::make_mut(self.nodes[*index]).provider_id = Some(id.clone());
            }
            if !self.claimed.insert(key) {
                return Err(group.error(format_args!("the instance {id} is already in a group")));
            }
        }
        let current = instances.iter().filter(|instance| !instance.outdated);
        let keys = current.filter_map(|it| it.provider_id.as_ref().map(provider_key));
        let indexes = keys.filter_map(|key| self.by_provider_id.get(&key));
        let nodes = indexes.map(|index| &**self.nodes[*index]);
        let ready: Vec<&Node> = nodes.filter(|node| node.conditions.ready).collect();
        let Some(newest) = ready.iter().max_by_key(|node| node.created) else {
            return Ok(Boot::default());
        };
        Ok(Boot {
            allocatable: (*newest.allocatable).clone(),
            labels: shared_labels(newest, &ready),
            attach_limits: self
                .attach_limits
                .get(&newest.name)
                .map_or(Vec::new(), |it| it.to_vec()),
            slices: self.slices.get(&newest.name).cloned().unwrap_or_default(),
            ..Boot::default()
        })
    }
}

/// A new node has a name of its own, and may land in another zone.
fn shared_labels(model: &Node, nodes: &[&Node]) -> Labels {
    model.labels.filtered(|key, value| {
        key != names::HOSTNAME
            && !key.contains("/zone")
            && nodes.iter().all(|node| node.labels.get(key) == Some(value))
    })
}
