//! Records what only the difference between two passes shows: nodes that came or went, and waits.

use std::{sync::Arc, time::Duration};

use windlass_model::{ClusterState, OrderedMap, Pod, Scheduling, Sym, Timestamp, names};
use windlass_plan::{Cause, Id, NodeReport, NodeVerdict, PodOutcome, UnremovableReason};

use super::Recorder;
use crate::{
    frame::{Frame, whole_seconds},
    view::{Record, RecordKind, clipped, pending_since},
};

/// A node that turns Ready later than this has recovered, and not joined.
const NEW_FOR: Duration = Duration::from_mins(30);

impl Recorder {
    pub fn planned(
        &mut self,
        frame: &Frame,
        last: Option<&Frame>,
        cluster: &ClusterState,
    ) -> Vec<Record> {
        let mut records = Vec::new();
        if let Some(last) = last {
            for gone in self.follow_nodes(frame, last, &mut records) {
                self.note_departure(gone, frame, last, cluster, &mut records);
            }
            self.follow_pods(frame, last, cluster, &mut records);
        } else {
            let tainted =
                cluster.nodes.values().filter(|it| it.marks.taint(names::DELETION_TAINT).is_some());
            self.removed.extend(tainted.map(|it| it.name.clone()));
        }
        self.removed.retain(|it| cluster.nodes.contains_key(it));
        let mut known = std::mem::take(&mut self.endangered);
        for report in frame.plan.lifecycle.iter().filter(|it| !it.cause.reason().is_voluntary()) {
            let name = &report.node.name;
            // Pods that leave a working node leave for reasons of their own.
            let is_down = !report.node.conditions.ready || report.cause == Cause::Terminating;
            let running = || {
                cluster
                    .pods_on(name)
                    .iter()
                    .filter(|it| it.termination.is_none())
                    .cloned()
                    .collect()
            };
            let pods = known.swap_remove(name).filter(|_| is_down).unwrap_or_else(running);
            self.endangered.insert(name.clone(), pods);
        }
        let is_refused = |it: &&Arc<Pod>| {
            let is_marked = matches!(it.scheduling, Scheduling::Unschedulable { .. });
            !it.is_node_bound() && (is_marked || frame.settings.pods.is_pending(it))
        };
        self.waiting = cluster.unbound_pods().filter(is_refused).cloned().collect();
        records
    }

    /// Gives the nodes that have gone.
    fn follow_nodes<'a>(
        &mut self,
        frame: &Frame,
        last: &'a Frame,
        records: &mut Vec<Record>,
    ) -> Vec<&'a NodeReport> {
        let (now, nodes) = (whole_seconds(frame.time), &frame.plan.nodes);
        let is_same = |(a, b): &(&NodeReport, &NodeReport)| {
            a.node.name == b.node.name && is_up(a) == is_up(b)
        };
        // Most passes change nothing, and most others only the end of the list.
        let same = nodes.iter().zip(&last.plan.nodes).take_while(is_same).count();
        let mut before: OrderedMap<_, _> =
            last.plan.nodes[same..].iter().map(|it| (&it.node.name, it)).collect();
        for report in &nodes[same..] {
            let (name, earlier) = (&report.node.name, before.swap_remove(&report.node.name));
            let is_new =
                report.node.created > frame.before(NEW_FOR) && !self.joined.contains_key(name);
            if is_new && is_up(report) && !earlier.is_some_and(is_up) {
                let id = self.launch_of(report);
                self.joined.insert(name.clone(), (now, id.clone()));
                let text = format!("node {name} joined and is Ready");
                records.push(Record { id, ..of_node(now, RecordKind::Join, report, &text) });
            }
        }
        self.joined.retain(|_, (at, _)| *at > frame.before(NEW_FOR));
        before.into_values().collect()
    }

    /// The planner takes no Node for an answer that seems older than the request, as one of the
    /// same second does.
    fn launch_of(&self, report: &NodeReport) -> Option<Sym> {
        let latest = report.group.as_ref().and_then(|it| self.launched.get(it));
        let same_second =
            latest.filter(|(at, _)| at.duration_since(report.node.created).as_secs().abs() <= 1);
        report
            .launch
            .map(Id::Launch)
            .or(same_second.map(|(_, id)| *id))
            .map(|it| it.to_string().into())
    }

    fn note_departure(
        &mut self,
        report: &NodeReport,
        frame: &Frame,
        last: &Frame,
        cluster: &ClusterState,
        records: &mut Vec<Record>,
    ) {
        let (name, is_ours) = (&report.node.name, self.removed.contains(&report.node.name));
        let cause = last.plan.lifecycle.iter().find(|it| it.node.name == *name).map(|it| &it.cause);
        let why = cause.map_or(String::new(), ToString::to_string);
        let lost = |text: &str| Record {
            reason: cause.map(|it| it.reason().code().into()),
            ..of_node(whole_seconds(frame.time), RecordKind::Lost, report, text)
        };
        if !is_ours {
            let colon = if why.is_empty() { "" } else { ": " };
            records.push(lost(&format!(
                "node {name} went, and windlass did not remove it{colon}{why}"
            )));
        }
        // Kubernetes deletes the pods of a Node only some time after it.
        let left_behind = || if is_ours { Vec::new() } else { cluster.pods_on(name).to_vec() };
        let pods = self.endangered.swap_remove(name).unwrap_or_else(left_behind);
        let runs_elsewhere = |pod: &Pod| {
            cluster.pod(&pod.key).is_some_and(|it| it.node.as_ref().is_some_and(|it| it != name))
        };
        records.extend(
            pods.iter()
                .filter(|it| !it.is_node_bound() && !runs_elsewhere(it))
                .map(|it| lost(&why).about(it)),
        );
    }

    fn follow_pods(
        &self,
        frame: &Frame,
        last: &Frame,
        cluster: &ClusterState,
        records: &mut Vec<Record>,
    ) {
        let now = whole_seconds(frame.time);
        let (mut nodes, mut answers) = (None::<OrderedMap<_, _>>, None::<OrderedMap<_, _>>);
        let all_answers = || {
            let reports = last.plan.pods.iter();
            reports
                .flat_map(|report| report.pods.iter().map(|it| (&it.key, &report.answer)))
                .collect()
        };
        for pod in &self.waiting {
            let current = cluster.pod(&pod.key).filter(|it| it.uid == pod.uid);
            if current.is_some_and(|it| it.node.is_none()) {
                continue;
            }
            let since = pending_since(pod);
            let mut record = Record {
                waited_seconds: Some(now.duration_since(since).as_secs().max(0).unsigned_abs()),
                ..Record::new(now, RecordKind::Wait, "").about(pod)
            };
            if let Some(name) = current.and_then(|it| it.node.as_ref()) {
                let all = || frame.plan.nodes.iter().map(|it| (&it.node.name, it)).collect();
                let report = nodes.get_or_insert_with(all).get(name).copied();
                let joined = self.joined.get(name).filter(|(at, _)| *at >= since);
                let starting =
                    report.filter(|it| !is_up(it) && it.node.created > frame.before(NEW_FOR));
                // Until the cloud has listed a new node, only the plan tells what the pod waited for.
                let planned = || {
                    let group = match answers.get_or_insert_with(all_answers).get(&pod.key)? {
                        PodOutcome::Bought(group) | PodOutcome::Coming(group) => group,
                        _ => return None,
                    };
                    self.launched.get(group).map(|(_, id)| id.to_string().into())
                };
                let of_starting = || starting.and_then(|it| self.launch_of(it).or_else(planned));
                record.id = joined.and_then(|(_, id)| id.clone()).or_else(of_starting);
                record.node = Some(name.clone());
                record.group = report.and_then(|it| it.group.clone());
            } else {
                let answer = answers.get_or_insert_with(all_answers).get(&pod.key);
                record.text = answer.map(|it| clipped(&it.to_string()).into()).unwrap_or_default();
            }
            records.push(record);
        }
    }
}

fn of_node(at: Timestamp, kind: RecordKind, report: &NodeReport, text: &str) -> Record {
    let (node, group) = (Some(report.node.name.clone()), report.group.clone());
    Record { node, group, ..Record::new(at, kind, clipped(text)) }
}

/// Whether it is known to be ours, and ready for pods.
fn is_up(report: &NodeReport) -> bool {
    let is_starting = matches!(report.verdict, NodeVerdict::Stays(UnremovableReason::Starting(_)));
    report.node.conditions.ready && report.group.is_some() && !is_starting
}
