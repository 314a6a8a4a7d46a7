//! The rule that no node is bought for pods that have room already, or will have.

use std::{sync::Arc, time::Duration};

use windlass_model::{
    DeclaredTemplate, Group, GroupId, Instance, InstanceState, Node, OrderedMap, OrderedSet, Pod,
    ProvisioningRequest, Resource, Resources, names,
};

use super::{
    Checker, DECISION_AGE, SLACK, Verdict, excuse,
    outages::afflicts,
    packing::{
        admits, may_exclude, may_repel, minds_no_neighbour, minds_zones, slots, suits, surely_fits,
    },
    removals::foreign_taints,
    scene::GroupStory,
};
use crate::{FaultKind, Rule};

/// Nodes that a group has been asked for and has not delivered yet.
struct Order<'a> {
    count: u32,
    story: &'a GroupStory,
    template: &'a DeclaredTemplate,
    free: Resources,
}

/// A Ready node that had at least this room when a purchase was decided on.
struct Vacancy<'a> {
    node: &'a Node,
    pods: Vec<&'a Arc<Pod>>,
    free: Resources,
}

/// Equal pods.
struct Replicas<'a> {
    first: &'a Arc<Pod>,
    count: usize,
    is_reason: bool,
    /// For each order, whether its nodes might hold them.
    might_go: Vec<bool>,
}

/// A purchase, and all else that was there for the pods.
struct Purchase<'a> {
    group: &'a Group,
    decided: Duration,
    /// Those that needed a place, first those that it may be for.
    pods: Vec<Replicas<'a>>,
    orders: Vec<Order<'a>>,
    vacancies: Vec<Vacancy<'a>>,
}

impl Checker {
    pub(super) fn check_growth(&self, id: &GroupId, to: u32) -> Verdict {
        let Some(story) = self.scene.groups.get(id) else { return Ok(()) };
        let group = &story.group;
        if to <= group.desired.max(group.live_count()) {
            return Ok(());
        }
        let decided = self.scene.decision_for((id, to)).map_or(self.scene.now, |(at, _)| at);
        self.check_ceilings(group, to, decided)?;
        // The nodes of a swap are judged with the swap.
        let fixed = (group.desired + self.scene.swaps.unbought(id)).max(group.min);
        if to <= fixed || group.options.zero_or_max && self.has_reason((id, to)) {
            return Ok(());
        }
        self.check_need(story, to, to - fixed, decided)
    }

    fn has_reason(&self, grow: (&GroupId, u32)) -> bool {
        self.homeless_pods(self.horizon_of(grow)).next().is_some()
            || !self.scene.stand_ins(self.horizon_of(grow)).is_empty()
            || !self
                .scene
                .requested_pods(self.horizon_of(grow), ProvisioningRequest::ATOMIC)
                .is_empty()
    }

    /// The earliest time whose pods and nodes a grow may have been planned on.
    fn horizon_of(&self, grow: (&GroupId, u32)) -> Duration {
        let decision = self.scene.decision_for(grow);
        decision.map_or(self.scene.horizon(), |(at, _)| self.scene.seen_at(at))
    }

    pub(super) fn homeless_pods(&self, horizon: Duration) -> impl Iterator<Item = &Arc<Pod>> {
        let scene = &self.scene;
        let lately = scene.lately_homeless.iter().filter(move |(until, _)| *until >= horizon);
        let now = scene.pods.values().map(|it| &it.pod).filter(|it| scene.is_homeless(it));
        lately.map(|(_, pod)| pod).chain(now).filter(|pod| !self.is_dispensable(pod))
    }

    /// Broken if every pod that the group could be grown for would have room without the last of
    /// the `count` new nodes.
    fn check_need(&self, story: &GroupStory, to: u32, count: u32, decided: Duration) -> Verdict {
        let (scene, grow) = (&self.scene, (&story.group.id, to));
        let horizon = self.horizon_of(grow);
        let for_buffers = scene.decision_for(grow).is_none_or(|(_, it)| it.for_buffers);
        let mut stand_ins = scene.requested_pods(horizon, ProvisioningRequest::ATOMIC);
        stand_ins.extend(if for_buffers { scene.stand_ins(horizon) } else { Vec::new() });
        let mut pods: OrderedMap<_, _> =
            self.homeless_pods(horizon).chain(&stand_ins).map(|pod| (&pod.uid, pod)).collect();
        let reasons = pods.len();
        let booked = scene.requested_pods(horizon, ProvisioningRequest::CHECK_CAPACITY);
        pods.extend(scene.pods_being_replaced().chain(&booked).map(|pod| (&pod.uid, pod)));

        let order = |other| {
            let mut order = self.order_of(other)?;
            order.count = (order.count + scene.overtaken_by(grow, other))
                .saturating_sub(scene.bought_since(grow, &other.group));
            order.count += if other.group.id == *grow.0 { count - 1 } else { 0 };
            Some(order).filter(|order| order.count > 0)
        };
        let orders: Vec<_> = scene.groups.values().filter_map(order).collect();
        let mut equals = OrderedMap::default();
        for (at, first) in pods.into_values().enumerate() {
            let replicas = || {
                let might_go = orders.iter().map(|it| self.might_hold(&it.story.group, first));
                Replicas { first, count: 0, is_reason: at < reasons, might_go: might_go.collect() }
            };
            let key = (&first.shape, &first.labels, first.claims.is_empty());
            equals.entry(key).or_insert_with(replicas).count += 1;
        }
        let (pods, vacancies) = (equals.into_values().collect(), self.vacancies(horizon));
        let purchase = Purchase { group: &story.group, decided, pods, orders, vacancies };

        let candidates = purchase.pods.iter().filter(|it| it.is_reason).map(|it| it.first);
        let candidates = Vec::from_iter(candidates.filter(|it| self.might_hold(&story.group, it)));
        self.check_whole_purchase(story, &candidates, decided)?;
        let present = purchase.vacancies.iter().flat_map(|it| it.pods.iter().copied());
        let mut everyone = purchase.pods.iter().map(|it| it.first).chain(present);
        let none_repels = everyone.all(|it| it.shape.anti_affinity.is_empty());
        let (mut doubt, mut placed) = (None, OrderedSet::default());
        for pod in candidates {
            let needs = (&pod.shape.requests, &pod.shape.node_selector, &pod.shape.tolerations);
            let is_known = none_repels && minds_no_neighbour(pod) && !placed.insert(needs);
            if !is_known && !self.has_place(&purchase, pod, |_| true, true) {
                self.kept(Rule::SinglePurchase);
                return Ok(());
            }
            doubt = doubt.or_else(|| self.doubt(&purchase, pod));
        }
        self.require_unless(doubt, false, Rule::SinglePurchase, || {
            format!("{} grown to {to} for pods that have room, or nodes on their way", grow.0)
        })
    }

    /// Why the room that seems to be there for a pod may not have counted.
    fn doubt(&self, purchase: &Purchase, pod: &Pod) -> Option<&'static str> {
        let is_known = |it: &Order| it.story.was_known_at(purchase.decided);
        // Within one zone, a further node of a group can do nothing that its other new ones cannot.
        let is_twin =
            |it: &Order| it.story.group.id == purchase.group.id && it.template.zones.len() < 2;
        let mut others = self.scene.pods.values().map(|it| &it.pod);
        let repels_widely = |other: &Arc<Pod>| {
            may_repel(other, pod)
                && other.shape.anti_affinity.iter().any(|it| it.topology_key != names::HOSTNAME)
        };
        let is_zonal = minds_zones(pod) || others.any(repels_widely);
        let has_twins = pod.shape.affinity.is_empty()
            && self.has_place(purchase, pod, |it| is_twin(it) && is_known(it), false);
        excuse([
            (self.scene.was_refused(pod), "the scheduler has refused such pods"),
            (!self.has_place(purchase, pod, is_known, true), "a change not yet read"),
            (self.may_misjudge_age(purchase), "its clock is ahead of a node older than itself"),
            (
                !self.has_place(purchase, pod, |it| !self.has_lasting_taint(it, pod), true),
                "the last node kept a taint",
            ),
            (is_zonal && !has_twins, "a pod may need another zone, or other devices or company"),
        ])
    }

    /// Whether the group's newest node that has had its time to start repels the pod by a taint
    /// that is none of ours. The next ones will seem to as well.
    fn has_lasting_taint(&self, Order { story, .. }: &Order, pod: &Pod) -> bool {
        let time = self.settings.planner.health.max_startup_time;
        let nodes = story.group.live().filter_map(|it| self.scene.node_of(it));
        let newest = nodes
            .filter(|it| self.scene.has_lasted(Some(it.since), time))
            .max_by_key(|it| it.since);
        newest.is_some_and(|it| {
            foreign_taints(&it.node.marks).any(|it| it.repels(&pod.shape.tolerations))
        })
    }

    /// Only the time of day tells the age of a starting node whose launch was not seen.
    fn may_misjudge_age(&self, purchase: &Purchase) -> bool {
        purchase.orders.iter().any(|Order { story, .. }| {
            let is_coming = |it: &&Instance| self.scene.node_of(it).is_some_and(|it| !it.arrived);
            let mut launches =
                story.group.live().filter(is_coming).map(|it| story.launched[&it.id]);
            launches
                .any(|at| story.knowledge.first_read > Some(at) && self.scene.clock_lead(at) > 0.0)
        })
    }

    /// Whether the pod fits on the orders that `counts` picks, or also on Ready nodes.
    fn has_place(
        &self,
        purchase: &Purchase,
        pod: &Pod,
        counts: impl Fn(&Order) -> bool,
        ready_too: bool,
    ) -> bool {
        let wanted = &pod.shape.requests;
        let takes = |(_, it): &(usize, &Order)| {
            let as_seen = self.is_well_described(&it.story.group)
                || it.story.samples.values().all(|node| admits(node, pod));
            counts(it) && suits(it.template, pod, false) && as_seen && slots(&it.free, wanted) > 0
        };
        let orders: Vec<_> = purchase.orders.iter().enumerate().filter(takes).collect();
        let fits_beside = |vacancies: &[&Vacancy]| {
            let competes = |Replicas { first: other, might_go, .. }: &&Replicas| {
                orders.iter().any(|(at, _)| might_go[*at])
                    || vacancies.iter().any(|it| {
                        admits(it.node, other)
                            && slots(&it.node.allocatable, &other.shape.requests) > 0
                    })
            };
            let rivals = Vec::from_iter(
                purchase.pods.iter().filter(competes).map(|it| (it.first, it.count)),
            );
            let coming = orders.iter().flat_map(|(_, it)| (0..it.count).map(|_| &it.free));
            let free: Vec<_> = coming.chain(vacancies.iter().map(|it| &it.free)).collect();
            surely_fits(pod, &rivals, &free)
        };
        let is_open = |it: &&Vacancy| {
            slots(&it.free, wanted) > 0
                && admits(it.node, pod)
                && !it.pods.iter().any(|other| may_exclude(other, pod))
        };
        fits_beside(&[])
            || ready_too && fits_beside(&Vec::from_iter(purchase.vacancies.iter().filter(is_open)))
    }

    /// False only if no node of the group could take the pod.
    pub(super) fn might_hold(&self, group: &Group, pod: &Pod) -> bool {
        let described = group.template.as_ref().ok().filter(|_| self.is_well_described(group));
        described.is_none_or(|it| {
            let most = |resource: &Resource| {
                it.capacity
                    .get(resource)
                    .max(it.declared.get(resource))
                    .max(it.estimate.get(resource))
            };
            let is_small = |(resource, wanted): (Resource, i64)| {
                self.scene.batch.served.iter().any(|it| it == resource.name())
                    || wanted <= most(&resource)
                    || most(&resource) == 0 && !resource.is_gpu()
            };
            suits(it, pod, true) && pod.shape.requests.iter().all(is_small)
        })
    }

    pub(super) fn is_well_described(&self, group: &Group) -> bool {
        !self.scene.misdescribed.contains(&group.id)
            && group.instances.iter().all(|instance| !instance.outdated)
    }

    /// The Ready nodes that have gained no room since `horizon`.
    fn vacancies(&self, horizon: Duration) -> Vec<Vacancy<'_>> {
        let (scene, mut hosted) = (&self.scene, self.scene.pods_by_node());
        let groups = scene.groups.values().map(|story| &story.group);
        let ending: OrderedSet<_> = (groups.flat_map(|group| &group.instances))
            .filter(|it| it.state == InstanceState::Deleting)
            .map(|it| &it.provider_id)
            .collect();
        // Pods may be waiting for its GPUs, and hold room that looks free.
        let lacks_gpus = |node: &Node| {
            let mut groups = scene.groups.values().filter(|it| it.samples.contains_key(&node.name));
            node.allocatable.gpus().is_none()
                && groups.any(|it| {
                    it.group.template.as_ref().is_ok_and(|it| it.capacity.gpus().is_some())
                })
        };
        let steady = scene.nodes.values().filter(|it| !lacks_gpus(&it.node)).filter(|it| {
            it.last_gain < horizon
                && it.removal.is_none()
                && !scene.is_doomed(it)
                && !ending.contains(&it.node.provider_id)
        });
        let vacancies = steady.map(|story| {
            let pods = hosted.swap_remove(&story.node.name).unwrap_or_default();
            let mut free = Resources::clone(&story.node.allocatable);
            scene.overheads.values().for_each(|taken| free -= taken);
            pods.iter().filter(|it| !it.is_daemon()).for_each(|it| free -= &it.shape.requests);
            Vacancy { node: &story.node, pods, free }
        });
        vacancies.collect()
    }

    /// How many nodes a group is sure to deliver, as far as anybody can tell. Those that failed to
    /// launch, follow one that died or are overdue may yet come, but nobody should wait for them.
    pub(super) fn sure_to_come(&self, story: &GroupStory) -> u32 {
        let (scene, group, health) = (&self.scene, &story.group, &self.settings.planner.health);
        let provision = group.options.max_provision_time.unwrap_or(health.max_provision_time);
        let startup = group.options.max_startup_time.unwrap_or(health.max_startup_time);
        let settled = scene
            .nodes
            .values()
            .filter(|it| it.arrived || it.removal.is_some() || scene.is_doomed(it));
        let settled: OrderedSet<_> = settled.map(|it| &it.node.provider_id).collect();
        let patience = provision.min(startup).saturating_sub(SLACK);
        let follows_a_death = |it: &Instance| {
            let launched = story.launched[&it.id];
            let failed = scene.last_fault(|it| {
                matches!(it, FaultKind::LaunchFailure { .. } | FaultKind::Shortage { .. })
                    && afflicts(it, &group.id)
            });
            // The cloud has met a request by itself that it had failed before.
            let failed = failed.filter(|at| story.last_resize < Some(*at));
            let mut deaths = story.deaths.iter().chain(&failed);
            deaths.any(|died| (*died..*died + DECISION_AGE).contains(&launched))
        };
        let booting = group.live().filter(|it| {
            !settled.contains(&it.provider_id)
                && !scene.lost_nodes.contains(&it.provider_id)
                && !follows_a_death(it)
                && !matches!(it.state, InstanceState::Failed(_))
                && scene.is_recent(story.launched.get(&it.id).copied(), patience)
        });
        let is_given_up = story.launch_has_failed()
            || scene.has_lasted(story.unmet, provision.saturating_sub(DECISION_AGE))
            || group.launches_suspended;
        let unlaunched = group.desired.saturating_sub(group.live_count());
        booting.count() as u32 + if is_given_up { 0 } else { unlaunched }
    }

    fn order_of<'a>(&self, story: &'a GroupStory) -> Option<Order<'a>> {
        let template = story.group.template.as_ref().ok()?;
        Some(Order {
            count: self.sure_to_come(story),
            story,
            template,
            free: self.free_on_next(story),
        })
    }

    /// The room on a group's next node beside every DaemonSet: the least that its template and its
    /// real nodes have shown.
    pub(super) fn free_on_next(&self, story: &GroupStory) -> Resources {
        let template = story.group.template.clone().unwrap_or_default();
        let described: Resources =
            template.estimate.iter().chain(template.declared.iter()).collect();
        let seen = |resource: &Resource, amount: i64| match self.is_well_described(&story.group) {
            true => amount,
            false => {
                story.samples.values().map(|it| it.allocatable.get(resource)).fold(amount, i64::min)
            }
        };
        let mut free: Resources = described
            .iter()
            .map(|(resource, amount)| (resource.clone(), seen(&resource, amount)))
            .collect();
        self.scene.overheads.values().for_each(|taken| free -= taken);
        free
    }
}
