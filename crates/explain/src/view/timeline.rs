//! Past decisions, and demand against capacity over time.

use std::hash::Hash;

use serde::{Deserialize, Serialize};
use windlass_engine::{Decision, Remark, Weight};
use windlass_model::Timestamp;
use windlass_plan::{Action, Notice};

use super::{Load, Scene, Stamp};
use crate::{
    frame::{Frame, whole_seconds},
    history::Item,
};

/// A cloud's message can be of any length.
const MOST_TEXT_BYTES: usize = 1024;

/// Both lists are oldest first.
#[derive(Serialize)]
pub(crate) struct Timeline {
    #[serde(flatten)]
    stamp: Stamp,
    samples: Vec<Sample>,
    decisions: Vec<Entry>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Sample {
    pub time: Timestamp,
    #[serde(flatten)]
    pub load: Load,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub time: Timestamp,
    /// `scale_up`, `scale_down`, `swap`, `unserved` or `other`.
    pub kind: String,
    pub warning: bool,
    /// The launch or disruption that it is a step of.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    pub text: String,
    pub node: Option<String>,
    /// The rest of the nodes that a swap gives up or keeps.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub other_nodes: Vec<String>,
}

impl Timeline {
    pub fn of(scene: &Scene) -> Self {
        let history = scene.board.history();
        let (mut samples, latest) = (history.samples.kept.clone(), Sample::of(&scene.frame));
        if samples.last().is_none_or(|last| last.time <= latest.time && *last != latest) {
            samples.push(latest);
        }
        Self { stamp: scene.stamp(), samples, decisions: history.decisions.items.clone().into() }
    }
}

impl Sample {
    pub fn of(frame: &Frame) -> Self {
        Self { time: whole_seconds(frame.time), load: frame.load }
    }
}

impl Entry {
    pub(crate) fn of(time: Timestamp, decision: &Decision) -> Self {
        let mut other_nodes = Vec::new();
        let (kind, node) = match decision {
            Decision::Grew(_) => ("scale_up", None),
            Decision::DryRun(Remark::Would(it)) if matches!(**it, Action::Grow(_)) => {
                ("scale_up", None)
            }
            Decision::DryRun(remark) if remark.node().is_some() => ("scale_down", remark.node()),
            Decision::Removing(removal) | Decision::RemovalEnded { removal, .. } => {
                ("scale_down", Some(&removal.node.name))
            }
            Decision::Noticed(Notice::SwapBegan(swap) | Notice::SwapEnded { swap, .. }) => {
                let mut nodes = swap.old.iter().map(|node| &node.name).chain(&swap.spare);
                let first = nodes.next();
                other_nodes.extend(nodes.map(ToString::to_string));
                ("swap", first)
            }
            Decision::Lifecycle(report) => ("other", Some(&report.node.name)),
            Decision::Restored { node, .. } => ("other", Some(&node.name)),
            Decision::Unserved(_) => ("unserved", None),
            _ => ("other", None),
        };
        Self {
            time,
            kind: kind.into(),
            warning: decision.weight() == Weight::Warning,
            id: decision.id().map(|it| it.to_string()),
            text: clipped(&decision.to_string()).into(),
            node: node.map(ToString::to_string),
            other_nodes,
        }
    }
}

impl Item for Entry {
    fn time(&self) -> Timestamp {
        self.time
    }

    fn kind(&self) -> impl Hash + Eq {
        (&self.kind, self.warning)
    }

    fn subject(&self) -> impl Hash + Eq {
        self.text.split(' ').next()
    }
}

pub(crate) fn clipped(text: &str) -> &str {
    &text[..text.floor_char_boundary(MOST_TEXT_BYTES)]
}
