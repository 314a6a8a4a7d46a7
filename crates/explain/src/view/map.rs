//! Every node in brief, for the dashboard's map.

use serde::Serialize;
use windlass_model::{OrderedMap, Sym};

use super::{Load, NodeState, Scene, Stamp};

#[derive(Serialize)]
pub(crate) struct NodeMap<'a> {
    #[serde(flatten)]
    stamp: Stamp,
    /// The oldest first, so that the map holds still.
    nodes: Vec<Tile<'a>>,
}

#[derive(Serialize)]
struct Tile<'a> {
    node: &'a str,
    group: Option<&'a str>,
    state: NodeState,
    /// Why it has to be replaced.
    lifecycle: Option<&'a str>,
    cpu_percent: Option<u32>,
    memory_percent: Option<u32>,
    gpu_percent: Option<u32>,
}

impl<'a> NodeMap<'a> {
    pub fn of(scene: &'a Scene) -> Self {
        let mut nodes: Vec<_> = scene.frame.nodes().collect();
        nodes.sort_by_key(|(it, _)| (it.node.created, it.node.name.len(), &it.node.name));
        let due = scene.frame.plan.lifecycle.iter().map(|it| (&it.node.name, it.cause.reason()));
        let due = OrderedMap::from_iter(due);
        let tiles = nodes.into_iter().map(|(report, requested)| {
            let mut load = Load::default();
            load.add_node(&report.node, requested);
            Tile {
                node: &report.node.name,
                group: report.group.as_ref().map(Sym::as_str),
                state: NodeState::of(&scene.frame, report),
                lifecycle: due.get(&report.node.name).map(|it| it.code()),
                cpu_percent: load.cpu_millicores.percent(),
                memory_percent: load.memory_bytes.percent(),
                gpu_percent: load.gpus.percent(),
            }
        });
        Self { stamp: scene.stamp(), nodes: tiles.collect() }
    }
}
