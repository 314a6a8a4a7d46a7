//! Follows a dry run's plans: tells each withheld action once, and holds it against what happens.

use std::{mem::take, time::Duration};

use tokio::time::Instant;
use windlass_model::{GroupId, OrderedMap, Sym, names};
use windlass_plan::{Action, Growth, NodeReport, NodeVerdict, Plan};

use super::Remark;

/// How long others get to do what we would have. A resize shows only at the next listing, by when
/// its pods may be running, so what we would have done is also remembered for this long.
pub(super) const PATIENCE: Duration = Duration::from_secs(2 * 60);

#[derive(Default)]
pub(super) struct Comparison {
    sizes: OrderedMap<GroupId, u32>,
    /// The managed nodes at the last pass.
    nodes: OrderedMap<Sym, NodeReport>,
    /// When each group last had a node that was leaving.
    shrinking: OrderedMap<GroupId, Instant>,
    growths: OrderedMap<GroupId, (u32, Proposal)>,
    /// Each is kept for as long as its node stays unneeded.
    removals: OrderedMap<Sym, Proposal>,
    /// When each unmet request and unregistered instance was last to be given back.
    dead_capacity: OrderedMap<(GroupId, Option<Sym>), Instant>,
    remarks: Vec<Remark>,
}

struct Proposal {
    first: Instant,
    last: Instant,
    overdue: bool,
}

impl Proposal {
    fn new() -> Self {
        Self { first: Instant::now(), last: Instant::now(), overdue: false }
    }

    /// True once.
    fn turns_overdue(&mut self) -> bool {
        !is_recent(&self.first) && !std::mem::replace(&mut self.overdue, true)
    }
}

fn is_recent(time: &Instant) -> bool {
    time.elapsed() < PATIENCE
}

fn is_tainted(report: &NodeReport) -> bool {
    report.node.marks.taint(names::DELETION_TAINT).is_some()
}

fn is_leaving(report: &NodeReport) -> bool {
    report.verdict == NodeVerdict::Leaving || is_tainted(report)
}

impl Comparison {
    pub fn follow(&mut self, plan: &Plan) -> Vec<Remark> {
        self.follow_nodes(plan);
        self.follow_sizes(plan);
        for action in plan.withheld.iter().flatten() {
            if self.propose(action) {
                self.remarks.push(Remark::Would(action.clone().into()));
            }
        }
        self.age_proposals();
        take(&mut self.remarks)
    }

    fn follow_nodes(&mut self, plan: &Plan) {
        let all: OrderedMap<_, _> = plan.nodes.iter().map(|it| (&it.node.name, it)).collect();
        for (name, before) in take(&mut self.nodes) {
            let now = all.get(&name).copied();
            if now.is_some_and(|now| !is_leaving(now)) {
                continue;
            }
            self.removals.swap_remove(&name);
            self.shrinking.extend(before.group.clone().map(|group| (group, Instant::now())));
            if !is_leaving(&before) {
                let tainted = now.is_some_and(is_tainted);
                self.remarks.push(Remark::Taken { node: name, tainted, verdict: before.verdict });
            }
        }
        let managed = plan.nodes.iter().filter(|report| report.group.is_some());
        self.nodes = managed.map(|report| (report.node.name.clone(), report.clone())).collect();
    }

    fn follow_sizes(&mut self, plan: &Plan) {
        let sizes = plan.groups.iter().map(|group| (group.id.clone(), group.desired)).collect();
        let before = std::mem::replace(&mut self.sizes, sizes);
        let changed = plan.groups.iter().filter_map(|it| {
            let from = *before.get(&it.id).filter(|from| **from != it.desired)?;
            Some((it.id.clone(), from, it.desired))
        });
        for (group, from, to) in changed {
            if from < to {
                let ours = match self.growths.shift_remove(&group) {
                    Some((size, _)) => vec![(group.clone(), size)],
                    None => self.growths.iter().map(|(id, (to, _))| (id.clone(), *to)).collect(),
                };
                self.remarks.push(Remark::Raised { group, from, to, ours });
            } else if !self.shrinking.get(&group).is_some_and(is_recent) {
                let mut going = self.removals.keys().filter_map(|node| self.nodes.get(node));
                let would_too = going.any(|report| report.group.as_ref() == Some(&group))
                    || self.dead_capacity.keys().any(|(id, _)| *id == group);
                self.remarks.push(Remark::Lowered { group, from, to, would_too });
            }
        }
    }

    /// Tells whether it is news.
    fn propose(&mut self, action: &Action) -> bool {
        let dead = match action {
            Action::Grow(growth) => return self.propose_growth(growth),
            Action::RemoveNode(removal) => {
                let is_new = !self.removals.contains_key(&removal.node.name);
                self.removals.entry(removal.node.name.clone()).or_insert_with(Proposal::new);
                return is_new;
            }
            Action::Withdraw(group) => (group.clone(), None),
            Action::RoomReady(_) | Action::CompleteHook { .. } => return false,
            Action::RemoveInstance(removal) => {
                (removal.group.clone(), Some(removal.instance.id.clone()))
            }
            Action::GiveWay { .. }
            | Action::Restore(_)
            | Action::Hold { .. }
            | Action::Nominate(_)
            | Action::EndDiversion(_)
            | Action::SoftTaint { .. } => return false,
        };
        self.dead_capacity.insert(dead, Instant::now()).is_none()
    }

    /// A smaller size is no news: by then we would have asked for the larger.
    fn propose_growth(&mut self, growth: &Growth) -> bool {
        match self.growths.get_mut(&growth.group) {
            Some((to, proposal)) if *to >= growth.to => {
                if *to == growth.to {
                    proposal.last = Instant::now();
                }
                false
            }
            _ => {
                self.growths.insert(growth.group.clone(), (growth.to, Proposal::new()));
                true
            }
        }
    }

    fn age_proposals(&mut self) {
        self.growths.retain(|group, (to, proposal)| {
            if proposal.turns_overdue() {
                self.remarks.push(Remark::NotGrown { group: group.clone(), to: *to });
            }
            is_recent(&proposal.last)
        });
        self.removals.retain(|node, proposal| {
            if proposal.turns_overdue() {
                self.remarks.push(Remark::NotRemoved { node: node.clone() });
            }
            let verdict = self.nodes.get(node).map(|report| &report.verdict);
            !proposal.overdue || matches!(verdict, Some(NodeVerdict::Unneeded { .. }))
        });
        self.dead_capacity.retain(|_, last| is_recent(last));
        self.shrinking.retain(|_, last| is_recent(last));
    }
}
