//! A scenario whose nodes are all launched anew.

use std::sync::Arc;

use windlass_engine::Settings;
use windlass_model::{Group, Object, OrderedSet, Pod, Sym};
use windlass_plan::{Coverage, Usage};
use windlass_sim::{GroupSpec, Manifest, Report, Scenario};

use crate::group::Known;

pub(crate) struct Rebuild<'a> {
    scenario: Scenario,
    settings: &'a Settings,
}

impl<'a> Rebuild<'a> {
    /// Also gives the run with today's groups. A node stays if a pod of it finds no new one, as
    /// with a local volume.
    pub fn new(original: &Scenario, settings: &'a Settings) -> (Self, Report) {
        let mut rebuild =
            Self { scenario: without_nodes(original, &OrderedSet::default()), settings };
        let mut report = rebuild.run(rebuild.groups().to_vec());
        let stuck = OrderedSet::from_iter(report.pending_pods.iter().flat_map(|it| &it.names));
        let homes = original.objects.iter().filter_map(|it| match it {
            Manifest::Object(Object::Pod(pod)) if stuck.contains(&pod.key.to_string()) => {
                pod.node.clone()
            }
            _ => None,
        });
        let kept = OrderedSet::from_iter(homes);
        if !kept.is_empty() {
            rebuild.scenario = without_nodes(original, &kept);
            report = rebuild.run(rebuild.groups().to_vec());
        }
        (rebuild, report)
    }

    pub fn groups(&self) -> &[GroupSpec] {
        &self.scenario.groups
    }

    /// Its `cost` is without what commitments cover, which no choice of groups can save.
    pub fn run(&self, groups: Vec<GroupSpec>) -> Report {
        let scenario = Scenario { groups, ..self.scenario.clone() };
        let mut report = windlass_sim::run(&scenario, self.settings.clone(), &mut ());
        let hours = report.duration_seconds / 3600.0;
        let size = |id: &Sym| {
            report.groups.iter().find(|it| *id == *it.id).map_or(0.0, |it| it.nodes.hours / hours)
        };
        let covered = covered(&scenario, &|it| size(&it.id)) * hours;
        report.cost = Some((report.cost.unwrap_or_default() - covered).max(0.0));
        report
    }
}

/// What commitments cover in an hour, if the groups have these sizes.
pub(crate) fn covered(scenario: &Scenario, size: &dyn Fn(&Group) -> f64) -> f64 {
    let Some(prices) = &scenario.price_file else { return 0.0 };
    let known = Vec::from_iter(Known::all(&scenario.groups));
    let groups = Vec::from_iter(known.iter().map(|it| &it.spec.group));
    let usage = known.iter().map(|it| Usage {
        group: &it.spec.group.id,
        per_hour: it.price(),
        cores: (it.template.capacity.cpu.max(it.allocatable().cpu) as f64 / 1000.0).ceil(),
        is_spot: it.purpose().is_spot,
    });
    Coverage::new(&prices.commitments(&groups), &Vec::from_iter(usage))
        .total(&|at| size(groups[at]))
}

fn without_nodes(original: &Scenario, kept: &OrderedSet<Sym>) -> Scenario {
    let mut scenario = original.clone();
    let launchable = |it: &GroupSpec| it.group.template.is_ok() && !it.group.launches_suspended;
    let instances =
        original.groups.iter().filter(|it| launchable(it)).flat_map(|it| &it.group.instances);
    let managed = OrderedSet::from_iter(instances.filter_map(|it| it.provider_id.as_ref()));
    let (mut gone, mut staying) = (OrderedSet::default(), OrderedSet::default());
    for manifest in &original.objects {
        if let Manifest::Object(Object::Node(node)) = manifest
            && let Some(id) = node.provider_id.as_ref().filter(|it| managed.contains(it))
        {
            match kept.contains(&node.name) {
                true => staying.insert(id),
                false => gone.insert(&node.name),
            };
        }
    }
    for GroupSpec { group, .. } in scenario.groups.iter_mut().filter(|it| launchable(it)) {
        group.instances.retain(|it| it.provider_id.as_ref().is_some_and(|it| staying.contains(it)));
        (group.desired, group.rolling) = (group.min.max(group.live_count()), false);
    }
    scenario.objects.retain_mut(|manifest| match manifest {
        Manifest::Object(Object::Node(node)) => !gone.contains(&node.name),
        Manifest::Object(Object::CsiNode(node)) => !gone.contains(&node.name),
        Manifest::Object(Object::Attachment(it)) => !gone.contains(&it.node),
        Manifest::Object(Object::Pod(pod))
            if pod.node.as_ref().is_some_and(|it| gone.contains(it)) =>
        {
            *pod = Arc::new(Pod { node: None, status: Default::default(), ..Pod::clone(pod) });
            !pod.is_node_bound() && pod.termination.is_none()
        }
        _ => true,
    });
    scenario
}
