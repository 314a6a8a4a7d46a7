//! Puts what the steps of a pass returned together as its plan. No decision reads this.

use windlass_model::{GroupId, InstanceState};
use windlass_plan::{
    Action, BufferState, Cost, Costs, GroupCost, GroupReport, NodeReport, NodeVerdict, Notice,
    Plan, PodOutcome, Problem,
};

use crate::{
    cleanup, disruption::Disrupted, inventory::NodeFacts, launches::GroupLaunches, limits,
    pass::Pass, provisioning::Provisioned, state::Memory,
};

pub(crate) fn plan(
    pass: &Pass,
    memory: &Memory,
    actions: Vec<Action>,
    notices: Vec<Notice>,
    provisioned: Provisioned,
    disrupted: Disrupted,
) -> Plan {
    let node = |(facts, verdict): (&NodeFacts, NodeVerdict)| {
        let group = facts.member.map(|(group, _)| pass.inventory.groups[group].group.id.clone());
        let is_new = facts.bought && (facts.settling || !facts.is_ready);
        let member = facts.member.filter(|_| is_new);
        let launch = member.and_then(|(group, it)| memory.launches.launch_of(group, it));
        NodeReport { node: facts.node.clone(), group, launch, verdict }
    };
    let nodes = Vec::from_iter(pass.inventory.nodes.iter().zip(disrupted.verdicts).map(node));
    let groups = (0..pass.inventory.groups.len()).map(|it| group(pass, it, memory, &nodes));
    let mut groups = Vec::from_iter(groups);
    for (group, wait) in disrupted.group_waits {
        groups[group].problems.push(Problem::Lifecycle(wait.into()));
    }
    let mut plan = Plan {
        actions: actions.into_iter().chain(disrupted.actions).collect(),
        withheld: None,
        notices: [notices, provisioned.notices, disrupted.notices].concat(),
        halt: pass.halt,
        removals_wait: disrupted.wait,
        pods: provisioned.pods,
        layout: provisioned.layout,
        lifecycle: disrupted.lifecycle,
        groups,
        buffers: provisioned.buffers,
        forecast: provisioned.forecast,
        requests: provisioned.requests,
        quotas: limits::quota_reports(pass),
        counts: pass.inventory.counts,
        healthy: pass.inventory.healthy,
        totals: limits::of_nodes(pass, |state| !state.is_leaving()),
        costs: Costs {
            swaps: disrupted.swaps,
            more_swaps: disrupted.more_swaps,
            no_swaps: disrupted.no_swaps,
            ..costs(pass, &nodes)
        },
        nodes,
        unfinished: provisioned.unfinished,
        wake_in: pass.timers.next_alarm(),
    };
    if pass.settings.dry_run {
        withhold(&mut plan);
    }
    plan
}

/// Says "would" where a dry run's plan says "does".
fn withhold(plan: &mut Plan) {
    let actions = plan.withheld.insert(std::mem::take(&mut plan.actions));
    let grows = |group: &GroupId| {
        actions.iter().any(|it| matches!(it, Action::Grow(it) if it.group == *group))
    };
    let learned = plan.forecast.iter_mut().flat_map(|it| &mut it.classes).map(|it| &mut it.state);
    let states = plan.buffers.iter_mut().map(|it| &mut it.state).chain(learned);
    let of_buffers = states.filter_map(|state| match state {
        BufferState::Short(answer) => Some(answer),
        _ => None,
    });
    for answer in plan.pods.iter_mut().map(|report| &mut report.answer).chain(of_buffers) {
        if let PodOutcome::Bought(group) | PodOutcome::Learning(group) = &*answer
            && grows(group)
        {
            *answer = PodOutcome::Withheld(group.clone());
        }
    }
    // With nothing bought, a pass that followed at once would only run out of time again.
    plan.unfinished = false;
}

fn group(pass: &Pass, index: usize, memory: &Memory, nodes: &[NodeReport]) -> GroupReport {
    let facts = &pass.inventory.groups[index];
    let is_unneeded = |at: &&usize| matches!(nodes[**at].verdict, NodeVerdict::Unneeded { .. });
    GroupReport {
        id: facts.group.id.clone(),
        min: facts.group.min,
        max: facts.group.max,
        desired: facts.group.desired,
        options: facts.group.options.clone(),
        counts: facts.counts,
        healthy: facts.healthy,
        coming: facts.expected_instances() + facts.counts.starting,
        awaits_launch: (facts.unlaunched > 0 && !facts.launches.given_up)
            || facts.booting.iter().any(|it| it.state == InstanceState::Creating)
            || could_pass_a_limit(pass, index),
        backoff: facts.launches.backoff.clone(),
        unneeded: facts.nodes.iter().filter(is_unneeded).count() as u32,
        outdated: facts.group.live().filter(|it| it.outdated).count() as u32,
        refused_shapes: memory.provisioning.guards[index].refused_shapes(),
        template: pass.node_templates[index]
            .as_ref()
            .ok()
            .map(|it| it.zone_templates[0].node.clone()),
        problems: problems(pass, index, &memory.launches.groups[index]),
    }
}

/// Whether the late arrivals of a standing request would have to be ended, and so be seen early.
fn could_pass_a_limit(pass: &Pass, index: usize) -> bool {
    let standing = pass.inventory.groups[index].launches.standing;
    let Some(node_template) = pass.node_templates[index].as_ref().ok().filter(|_| standing > 0)
    else {
        return false;
    };
    limits::committed(pass)
        .ceiling(&node_template.footprint, standing, &pass.settings.limits)
        .is_some()
}

fn problems(pass: &Pass, index: usize, launches: &GroupLaunches) -> Vec<Problem> {
    let facts = &pass.inventory.groups[index];
    let unreadable = facts.known.fault().cloned().map(Problem::Unreadable);
    let no_template = pass.node_templates[index].as_ref().err().cloned().map(Problem::NoTemplate);
    let ownership = facts.other_cluster().or_else(|| cleanup::spared(pass, facts, launches));
    let shifted = &facts.group.lifecycle.shifted_zones;
    let skipped = facts.launches.skipped_zones.iter().filter(|it| !shifted.contains(it)).cloned();
    let skipped =
        Some(Vec::from_iter(skipped)).filter(|it| !it.is_empty()).map(Problem::SkipsZones);
    let shifted = (!shifted.is_empty()).then(|| Problem::ZonalShift(shifted.clone()));
    let standing =
        (facts.launches.standing > 0).then_some(Problem::RequestStands(facts.launches.standing));
    let warnings = facts.group.warnings.iter().cloned().map(Problem::SetUp);
    let problems = [unreadable, no_template, ownership, skipped, shifted, standing];
    problems.into_iter().flatten().chain(warnings).collect()
}

fn costs(pass: &Pass, nodes: &[NodeReport]) -> Costs {
    let mut costs = Costs::default();
    for (facts, price) in pass.inventory.groups.iter().zip(&pass.prices) {
        let Some(price) = price.filter(|_| !facts.foreign) else { continue };

        costs.groups.push(GroupCost {
            group: facts.group.id.clone(),
            price,
            nodes: facts.group.live_count(),
        });
        let is_blocked = |node: &&usize| matches!(&nodes[**node].verdict, NodeVerdict::Stays(it) if it.blocks_a_saving());
        let blocked = facts.nodes.iter().filter(is_blocked).count() as u32;
        costs.blocked_nodes += blocked;
        costs.blocked = [costs.blocked, Cost::of(price, blocked)].into_iter().sum();
    }
    costs
}
