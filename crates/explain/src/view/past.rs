//! The records, by the pod, node or id that they are about.

use std::{collections::BTreeSet, fmt};

use windlass_model::{OrderedMap, PodKey, Sym, Timestamp};

use super::{Entry, Record, RecordKind, Scene};
use crate::history::Log;

/// An explanation shows the latest so many of its own records.
const MOST_SHOWN: usize = 50;

/// How much the history can vouch for. It is written as a clause that follows "the history".
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Reach {
    since: Option<Timestamp>,
    thinned_until: Option<Timestamp>,
}

impl fmt::Display for Reach {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.since.iter().try_for_each(|it| write!(f, ", which reaches back to {it}"))?;
        let mut thinned = self.thinned_until.iter().filter(|it| Some(**it) >= self.since);
        thinned.try_for_each(|it| write!(f, " but keeps only some of like records up to {it}, so ask for its workload or group too"))
    }
}

pub(crate) struct Past {
    pub reach: Reach,
    pub decisions: Vec<Entry>,
    records: Vec<Record>,
    /// These hold indexes into `records`, in order.
    of_pod: OrderedMap<PodKey, Vec<usize>>,
    of_node: OrderedMap<Sym, Vec<usize>>,
    /// Without those of pods and of joining nodes.
    of_id: OrderedMap<Sym, Vec<usize>>,
}

impl Past {
    pub fn of(scene: &Scene) -> Self {
        let history = scene.board.history();
        let Log { items, since, thinned_until } = history.records.clone();
        let (reach, records) = (Reach { since, thinned_until }, Vec::from(items));
        let decisions = history.decisions.items.iter().filter(|it| it.node.is_some());
        let decisions = decisions.cloned().collect();
        drop(history);
        let (of_pod, of_node, of_id) = Default::default();
        let mut past = Self { reach, decisions, records, of_pod, of_node, of_id };
        for (at, record) in past.records.iter().enumerate() {
            if let Some(key) = record.pod_key() {
                past.of_pod.entry(key.clone()).or_default().push(at);
            } else if let Some(id) = record.id.as_ref().filter(|_| record.kind != RecordKind::Join)
            {
                past.of_id.entry(id.clone()).or_default().push(at);
            }
            if let Some(node) = record.node.as_ref().filter(|_| record.kind != RecordKind::Wait) {
                past.of_node.entry(node.clone()).or_default().push(at);
            }
        }
        past
    }

    /// Each pod with its latest record.
    pub fn pods(&self) -> impl DoubleEndedIterator<Item = (&PodKey, &Record)> {
        self.of_pod.keys().filter_map(|key| Some((key, self.latest_of_pod(key)?)))
    }

    pub fn nodes(&self) -> impl DoubleEndedIterator<Item = &Sym> {
        self.of_node.keys()
    }

    pub fn latest_of_pod(&self, key: &PodKey) -> Option<&Record> {
        Some(&self.records[*self.of_pod.get(key)?.last()?])
    }

    /// That of its end, or else the latest that tells of it as a whole.
    pub fn latest_of_node(&self, name: &Sym) -> Option<&Record> {
        let mut records = self.of_node.get(name)?.iter().rev().map(|at| &self.records[*at]);
        let is_its_own = |it: &&Record| it.pod.is_none() && it.kind != RecordKind::Swap;
        let this_life =
            records.clone().filter(is_its_own).take_while(|it| it.kind != RecordKind::Join);
        let end =
            this_life.clone().find(|it| matches!(it.kind, RecordKind::Removal | RecordKind::Lost));
        end.or(this_life.clone().next()).or(records.next())
    }

    pub fn story_of_pods<'a>(&self, keys: impl IntoIterator<Item = &'a PodKey>) -> Vec<Record> {
        self.story(keys.into_iter().filter_map(|it| self.of_pod.get(it)).flatten())
    }

    pub fn story_of_node(&self, name: &Sym) -> Vec<Record> {
        self.story(self.of_node.get(name).into_iter().flatten())
    }

    /// These records, with the launches, drains and swaps that they were part of. Oldest first.
    fn story<'a>(&self, own: impl Iterator<Item = &'a usize>) -> Vec<Record> {
        let own = BTreeSet::from_iter(own.copied());
        let mut all = BTreeSet::from_iter(own.into_iter().rev().take(MOST_SHOWN));
        for record in all.clone().into_iter().map(|at| &self.records[at]) {
            let steps = record.id.as_ref().and_then(|id| self.of_id.get(id)).into_iter().flatten();
            all.extend(steps.filter(|at| {
                let step = &self.records[**at];
                step.node == record.node
                    || matches!(
                        step.kind,
                        RecordKind::Launch | RecordKind::LaunchFailed | RecordKind::Swap
                    )
            }));
        }
        all.into_iter().map(|at| self.records[at].told()).collect()
    }
}
