//! Tells people what a pass found, each thing once: as decisions, Events and the status.

mod blocked;
mod buffers;
mod events;
mod lifecycle;
mod pending;
mod quotas;
mod repeats;
mod requests;
mod status;

use std::{
    mem::{Discriminant, discriminant},
    sync::Arc,
};

pub(crate) use events::{events, growth_intent, node_marked};
use pending::PendingPods;
pub(crate) use repeats::Repeats;
use windlass_model::{ClusterState, GroupId, OrderedSet, Pause, PriorityConfig};
use windlass_plan::{Expander, Halt, Problem};
use windlass_planner::Priorities;

use crate::{Decision, Pass, context::Context};

#[derive(Default)]
pub(crate) struct Reporter {
    groups: Option<Vec<GroupId>>,
    pause: Pause,
    halt: Option<Discriminant<Halt>>,
    problems: OrderedSet<(GroupId, Discriminant<Problem>, Option<String>)>,
    priorities: Option<ParsedPriorities>,
    pending: PendingPods,
    buffers: buffers::Buffers,
    requests: requests::Requests,
    blocked: blocked::BlockedNodes,
    lifecycles: lifecycle::Lifecycles,
}

struct ParsedPriorities {
    text: Option<Arc<str>>,
    priorities: Option<Arc<Priorities>>,
    unranked: OrderedSet<GroupId>,
}

impl Reporter {
    /// The priority expander's configuration, parsed and complained about once per version.
    pub fn priorities(
        &mut self,
        context: &Context,
        cluster: &ClusterState,
    ) -> Option<Arc<Priorities>> {
        if !context.settings.expanders.contains(&Expander::Priority) {
            return None;
        }
        let text = cluster.priority_config.as_ref().map(|config| config.priorities.clone());
        self.priorities.take_if(|parsed| parsed.text != text);
        let parsed = self.priorities.get_or_insert_with(|| {
            let missing = || {
                format!(
                    "there is no ConfigMap {}/{}",
                    context.settings.namespace,
                    PriorityConfig::NAME
                )
            };
            let priorities = text.as_ref().ok_or_else(missing).and_then(|text| text.parse());
            let priorities =
                priorities.map_err(|why| context.announce(Decision::PrioritiesInvalid(why)));
            ParsedPriorities {
                text,
                priorities: priorities.ok().map(Arc::new),
                unranked: OrderedSet::default(),
            }
        });
        parsed.priorities.clone()
    }

    /// Tells whether any pod is newly unserved.
    pub fn report<'a>(
        &mut self,
        context: &Context,
        pass: &Pass,
        unranked: impl Iterator<Item = &'a GroupId>,
    ) -> bool {
        self.report_groups(context, pass);
        self.lifecycles.report(context, &pass.plan.lifecycle);
        self.report_brakes(context, pass);
        for notice in &pass.plan.notices {
            context.announce(Decision::Noticed(notice.clone()));
        }
        if let Some(parsed) = &mut self.priorities {
            for group in unranked.filter(|group| parsed.unranked.insert((*group).clone())) {
                context.announce(Decision::Unranked(group.clone()));
            }
        }
        context.ports.cluster.publish(status::of(pass, context.near_misses.latest()));
        self.blocked.report(context, &pass.plan.nodes);
        self.buffers.report(context, &pass.plan.buffers);
        self.buffers.report_forecast(context, pass.plan.forecast.as_ref());
        self.requests.report(context, &pass.plan.requests);
        quotas::report(context, &pass.plan.quotas);
        self.pending.report(context, &pass.plan.pods)
    }

    fn report_groups(&mut self, context: &Context, pass: &Pass) {
        let ids: Vec<_> = pass.plan.groups.iter().map(|group| group.id.clone()).collect();
        if self.groups.as_ref() != Some(&ids) {
            self.groups = Some(ids.clone());
            context.announce(Decision::Managing(ids));
        }
        let known = std::mem::take(&mut self.problems);
        for group in &pass.plan.groups {
            for problem in &group.problems {
                let text = match problem {
                    Problem::SetUp(text) => Some(text.clone()),
                    Problem::Lifecycle(wait) => wait.fix(),
                    _ => None,
                };
                let key = (group.id.clone(), discriminant(problem), text);
                // A failed listing has been reported once for all groups.
                let covered =
                    pass.cloud_error.is_some() && matches!(problem, Problem::Unreadable(_));
                if !known.contains(&key) && !covered {
                    context.announce(Decision::Problem {
                        group: group.id.clone(),
                        problem: problem.clone(),
                    });
                }
                self.problems.insert(key);
            }
        }
    }

    fn report_brakes(&mut self, context: &Context, pass: &Pass) {
        if std::mem::replace(&mut self.pause, pass.pause) != pass.pause {
            context.announce(Decision::Paused(pass.pause));
        }
        let halt = pass.plan.halt.filter(|halt| *halt != Halt::Paused);
        let kind = halt.as_ref().map(discriminant);
        if pass.pause != Pause::All && std::mem::replace(&mut self.halt, kind) != kind {
            context.announce(Decision::Halted(halt));
        }
    }
}
