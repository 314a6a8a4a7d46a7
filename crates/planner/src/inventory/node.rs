//! What one pass knows of a node.

use std::{sync::Arc, time::Duration};

use windlass_fit::NodeId;
use windlass_model::{Instance, InstanceState, Node, Sym, names};
use windlass_plan::Settings;

use super::{
    group::GroupFacts,
    readiness::{self, NodeState},
};
use crate::{
    launches::{InstancePhase, InstanceRecord},
    time::{Moment, Now, Timers},
};

/// How long after Ready a new node may still gain labels or shed taints, and how long the
/// scheduler gets to use it. Its own retry delay is at most 10 s.
pub(crate) const SETTLING_TIME: Duration = Duration::from_secs(30);

pub(crate) struct NodeFacts<'a> {
    pub id: NodeId,
    pub node: &'a Arc<Node>,
    pub state: NodeState,
    /// Its state would be `Ready` if it were not leaving or suspended.
    pub is_ready: bool,
    /// Its group's index, and its instance.
    pub member: Option<(usize, &'a Instance)>,
    /// When its instance was first seen.
    pub first_seen: Moment,
    pub ready_since: Option<Moment>,
    /// We asked for it.
    pub bought: bool,
    /// Bought, and Ready for less than the settling time.
    pub settling: bool,
    /// Bought, and not up within the provision time. No pod waits for it any longer.
    pub late: bool,
}

impl<'a> NodeFacts<'a> {
    pub(super) fn new(
        id: NodeId,
        node: &'a Arc<Node>,
        member: Option<(usize, &'a Instance)>,
        now: Now,
    ) -> Self {
        Self {
            id,
            node,
            state: NodeState::Ready,
            is_ready: true,
            member,
            first_seen: now.moment,
            ready_since: None,
            bought: false,
            settling: false,
            late: false,
        }
    }

    pub fn zone(&self) -> Option<&'a Sym> {
        let of_instance = self.member.and_then(|(_, instance)| instance.zone.as_ref());
        of_instance.or_else(|| self.node.labels.get_str(names::ZONE))
    }

    /// A young node that is down may have started long ago, and failed before we first saw it. So an
    /// unready time that is shorter than the start-up time holds for it, unless we are waiting for it.
    pub fn counts_as_unready(&self, group: &GroupFacts, settings: &Settings) -> bool {
        settings.scale_down.unready_enabled
            && group.unready_time(settings) < group.startup_time(&settings.health)
            && (self.late || !self.bought)
            && !readiness::is_up(self.node, &settings.nodes)
    }

    /// Moves a managed node along from joining to settled, and classifies it. It is complete once
    /// it is ready, advertises all the devices that it should, and has shed its start-up taints.
    pub(super) fn follow_start(
        &mut self,
        group: &mut GroupFacts,
        record: Option<&mut InstanceRecord>,
        (ready, is_complete): (bool, impl FnOnce() -> bool),
        settings: &Settings,
        timers: &Timers,
    ) {
        let node = self.node;
        self.state = if ready { NodeState::Ready } else { NodeState::Unready };
        let (Some(record), Some((_, instance))) = (record, self.member) else { return };
        self.first_seen = record.first_seen;
        self.bought = record.request.is_some();
        let (ready_since, watched) = match record.phase {
            InstancePhase::Settled { ready_since } => return self.ready_since = ready_since,
            InstancePhase::Joining { ready_since, watched } => (ready_since, watched),
            InstancePhase::Unregistered { .. } | InstancePhase::Overdue | InstancePhase::Died => {
                (None, false)
            }
        };

        let limit = group.startup_time(&settings.health);
        let is_young = || {
            timers.left_after(node.created, limit).is_some()
                || (record.is_new && !timers.passed(record.first_seen, limit))
        };
        if !is_complete() && instance.state != InstanceState::Stopped && is_young() {
            self.state = NodeState::Starting;
            if record.phase != InstancePhase::Died {
                record.phase = InstancePhase::Joining { ready_since: None, watched: true };
            }
            if self.bought && !readiness::is_up(node, &settings.nodes) {
                let limit = group.provision_time(&settings.health);
                if timers.passed(record.awaited_since(), limit) && group.current {
                    group.time_out(record, limit);
                }
                self.late = record.timed_out;
            }
            return;
        }
        if !ready && watched && ready_since.is_none() && group.current {
            group.time_out(record, limit);
        }
        if let Some((launch, at)) = record.request.filter(|_| ready && ready_since.is_none()) {
            let time = timers.now.age(at);
            group.booted = group.booted.or((time < limit).then_some((launch, time)));
        }
        self.ready_since = ready.then(|| ready_since.unwrap_or(timers.now.moment));
        self.settling = self.bought
            && self.ready_since.is_some_and(|since| !timers.passed(since, SETTLING_TIME));
        record.phase = match self.settling {
            true => InstancePhase::Joining { ready_since: self.ready_since, watched },
            false => InstancePhase::Settled { ready_since: self.ready_since },
        };
    }
}
