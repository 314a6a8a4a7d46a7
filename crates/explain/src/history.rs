//! What came before the latest pass, within fixed bounds.

mod log;
mod recorder;
mod samples;
mod savings;
mod stored;

use std::{collections::VecDeque, sync::Arc};

pub(crate) use log::{Item, Log};
use recorder::Recorder;
use samples::Samples;
pub(crate) use savings::Savings;
pub(crate) use stored::Stored;
use windlass_cloud::NearMiss;
use windlass_engine::{Decision, Stance, Weight};
use windlass_model::{ClusterState, GroupId, OrderedMap, Pod, Timestamp};
use windlass_plan::Growth;

use crate::{
    frame::{Frame, whole_seconds},
    view::{Entry, Record, Resize, Sample},
};

const MOST_DECISIONS: usize = 500;
const MOST_RECORDS: usize = 5000;
/// A report stands for a whole run, and need not fit in a ConfigMap.
const REPORT_FACTOR: usize = 4;
const MOST_OPEN_RESIZES: usize = 16;
const MOST_DIFFERENCES: usize = 20;

pub(crate) struct History {
    pub decisions: Log<Entry>,
    pub records: Log<Record>,
    pub samples: Samples,
    pub savings: Savings,
    /// From the latest search since a group was last found.
    pub near_misses: Vec<NearMiss>,
    /// Of this process.
    pub last_warning: Option<String>,
    pub tally: Tally,
    /// Rises with each decision or record that is kept.
    pub revision: u64,
    /// What the bounds are multiplied by.
    factor: usize,
    recorder: Recorder,
    /// The resizes of each group that still has nodes coming, oldest first.
    resizes: OrderedMap<GroupId, VecDeque<(Timestamp, Growth)>>,
}

/// How a dry run compares with what others did.
#[derive(Clone, Default)]
pub(crate) struct Tally {
    pub agreed: u64,
    pub differed: u64,
    pub differences: VecDeque<Entry>,
}

impl History {
    /// It is `endless` unless it is for the report of a run.
    pub fn new(endless: bool) -> Self {
        Self {
            decisions: Log::default(),
            records: Log::default(),
            samples: Samples::new(endless),
            savings: Savings::default(),
            near_misses: Vec::new(),
            last_warning: None,
            tally: Tally::default(),
            revision: 0,
            factor: if endless { 1 } else { REPORT_FACTOR },
            recorder: Recorder::default(),
            resizes: OrderedMap::default(),
        }
    }

    pub fn decided(&mut self, at: Timestamp, decision: &Decision, latest: Option<&Frame>) {
        let at = whole_seconds(at);
        match decision {
            Decision::Grew(growth) => {
                let open = self.resizes.entry(growth.group.clone()).or_default();
                push_within(open, (at, growth.clone()), MOST_OPEN_RESIZES);
            }
            Decision::NearlyFound(misses) => self.near_misses.clone_from(misses),
            Decision::Managing(groups) if !groups.is_empty() => self.near_misses.clear(),
            Decision::DryRun(remark) if remark.stance() == Stance::Agrees => self.tally.agreed += 1,
            Decision::DryRun(remark) if remark.stance() == Stance::Differs => {
                self.tally.differed += 1;
                push_within(&mut self.tally.differences, Entry::of(at, decision), MOST_DIFFERENCES);
            }
            _ => {}
        }
        // Evictions are too many for the timeline, and have their records.
        if decision.weight() > Weight::Detail && !matches!(decision, Decision::Evicted { .. }) {
            let entry = Entry::of(at, decision);
            if entry.warning {
                self.last_warning = Some(entry.text.clone());
            }
            self.decisions.push(entry, MOST_DECISIONS * self.factor);
            self.revision += 1;
        }
        if let Some(record) = self.recorder.decided(at, decision, latest) {
            self.savings.decided(at, decision, record.saving);
            self.keep(record);
        }
    }

    pub fn planned(&mut self, frame: &Frame, last: Option<&Frame>, cluster: &ClusterState) {
        let now = whole_seconds(frame.time);
        self.records.since.get_or_insert(now);
        self.savings.advance(now);
        for record in self.recorder.planned(frame, last, cluster) {
            self.keep(record);
        }
        self.samples.add(Sample::of(frame));
        let groups = &frame.plan.groups;
        self.resizes.retain(|id, _| groups.iter().any(|it| it.id == *id && it.coming > 0));
    }

    fn keep(&mut self, record: Record) {
        self.records.push(record, MOST_RECORDS * self.factor);
        self.revision += 1;
    }

    /// The open resize that was made for this pod, or else the group's latest.
    pub fn resize(&self, group: &GroupId, pod: Option<&Arc<Pod>>) -> Option<Resize> {
        let open = self.resizes.get(group)?;
        let is_for = |growth: &Growth, pod: &Pod| growth.pods.iter().any(|it| it.key == pod.key);
        let own = pod.and_then(|pod| open.iter().rfind(|(_, growth)| is_for(growth, pod)));
        let (at, growth) = own.or(open.back())?;
        Some(Resize::of(*at, growth))
    }
}

fn push_within<T>(queue: &mut VecDeque<T>, item: T, most: usize) {
    if queue.len() == most {
        queue.pop_front();
    }
    queue.push_back(item);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn decisions_are_bounded_in_number_and_in_length() {
        let mut history = History::new(true);
        for second in 0..600 {
            let at = Timestamp::from_second(second).unwrap();
            history.decided(at, &Decision::PrioritiesInvalid("é".repeat(5000)), None);
        }
        let kept = &history.decisions.items;
        assert!(kept.len() <= MOST_DECISIONS && kept[0].text.len() < 1100);
        assert_eq!(kept.back().unwrap().time.as_second(), 599);
    }
}
