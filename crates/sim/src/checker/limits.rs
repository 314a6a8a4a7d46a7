//! The rules for the whole cluster's nodes, cores, memory and GPUs.

use std::{sync::Arc, time::Duration};

use windlass_model::{
    CapacityQuota, Group, Labels, Node, OrderedMap, OrderedSet, Resources, Selector,
};
use windlass_plan::Limits;

use super::{
    Checker, SLACK, Verdict, excuse,
    scene::{GroupStory, NodeStory},
};
use crate::Rule;

#[derive(Clone, Default)]
struct Size {
    nodes: i64,
    millicores: i64,
    memory: i64,
    /// For each of the GPU limits.
    gpus: Vec<i64>,
}

impl Size {
    fn plus(mut self, count: i64, each: &Self) -> Self {
        let add = |sum: &mut i64, each: i64| *sum = sum.saturating_add(count.saturating_mul(each));
        add(&mut self.nodes, each.nodes);
        add(&mut self.millicores, each.millicores);
        add(&mut self.memory, each.memory);
        self.gpus.resize(each.gpus.len(), 0);
        self.gpus.iter_mut().zip(&each.gpus).for_each(|(sum, each)| add(sum, *each));
        self
    }

    fn is_within(&self, limits: &Limits) -> bool {
        limits.max_nodes.is_none_or(|most| self.nodes <= most.into())
            && self.millicores / 1000 <= *limits.cores.end()
            && self.memory <= *limits.memory_bytes.end()
    }

    /// A limit on GPUs is not judged.
    fn is_within_quota(&self, quota: &CapacityQuota) -> bool {
        quota.limits.iter().all(|(resource, most)| match resource.as_str() {
            "nodes" => self.nodes <= *most,
            "cpu" => self.millicores / 1000 <= *most,
            "memory" => self.memory <= *most,
            _ => true,
        })
    }

    /// This and the floor count only the kinds of GPU that `node` has.
    fn is_within_gpus(&self, node: &Self, limits: &Limits) -> bool {
        let mut kinds = self.gpus.iter().zip(&node.gpus).zip(&limits.gpus);
        kinds.all(|((sum, each), (_, range))| *each == 0 || sum <= range.end())
    }

    fn is_above_floors(&self, node: &Self, limits: &Limits) -> bool {
        let mut kinds = self.gpus.iter().zip(&node.gpus).zip(&limits.gpus);
        self.millicores / 1000 >= *limits.cores.start()
            && self.memory >= *limits.memory_bytes.start()
            && kinds.all(|((sum, each), (_, range))| *each == 0 || sum >= range.start())
    }
}

fn selects(selector: &Selector, group: &Group) -> bool {
    selector.matches(&group.template.clone().unwrap_or_default().labels)
}

impl Checker {
    /// Each with the time since which it has been as it is.
    fn quotas_of(&self, group: &Group) -> impl Iterator<Item = &(Arc<CapacityQuota>, Duration)> {
        let quotas =
            self.scene.batch.quotas.values().filter(|_| self.settings.planner.capacity_quotas);
        quotas.filter(move |(it, _)| it.fault.is_none() && selects(&it.selector, group))
    }

    fn limits(&self) -> &Limits {
        &self.settings.planner.limits
    }

    pub(super) fn has_ceiling(&self) -> bool {
        let (limits, lax) = (self.limits(), Limits::default());
        limits.max_nodes.is_some()
            || !self.scene.batch.quotas.is_empty()
            || limits.cores.end() != lax.cores.end()
            || limits.memory_bytes.end() != lax.memory_bytes.end()
    }

    fn size_of(&self, labels: &Labels, capacity: &Resources) -> Size {
        let model = self.settings.planner.nodes.gpu_label.as_ref().and_then(|it| labels.get(it));
        let count = capacity.gpus().map_or(0, |(_, count)| count);
        let gpus = self.limits().gpus.iter().map(|it| if model == Some(&it.0) { count } else { 0 });
        Size { nodes: 1, millicores: capacity.cpu, memory: capacity.memory, gpus: gpus.collect() }
    }

    fn size_of_node(&self, node: &Node) -> Size {
        self.size_of(&node.labels, &node.capacity)
    }

    fn size_of_next(&self, group: &Group) -> Size {
        let template = group.template.clone().unwrap_or_default();
        self.size_of(&template.labels, &template.capacity)
    }

    /// The Nodes, and what is on order in the groups that `counts_orders` picks.
    fn cluster_size(&self, counts_orders: impl Fn(&GroupStory) -> bool) -> Size {
        self.size_under(&Selector::default(), counts_orders)
    }

    /// The same, of the groups and other Nodes that have these labels.
    fn size_under(&self, selector: &Selector, counts_orders: impl Fn(&GroupStory) -> bool) -> Size {
        let (mut size, mut managed) = (Size::default(), OrderedSet::default());
        let stories = self.scene.nodes.values().rev();
        let by_id: OrderedMap<_, _> =
            stories.filter_map(|it| Some((it.node.provider_id.as_ref()?, it))).collect();
        for story in self.scene.groups.values() {
            let (group, next) = (&story.group, self.size_of_next(&story.group));
            managed.extend(group.instances.iter().filter_map(|it| it.provider_id.as_ref()));
            if !selects(selector, group) {
                continue;
            }
            // A request that has failed counts for nothing, but for the group's minimum.
            let counted = if story.is_unmet { group.live_count().max(group.min) } else { u32::MAX };
            let mut ordered = i64::from(group.desired.min(counted));
            let nodes = group.live().filter_map(|it| by_id.get(it.provider_id.as_ref()?));
            // A Node that has only just registered is no better known than its instance.
            let is_new = |it: &NodeStory| self.scene.is_recent(Some(it.since), SLACK);
            for story in nodes.filter(|it| counts_orders(story) || !is_new(it)) {
                let mut node = self.size_of_node(&story.node);
                // A node's GPUs show some time after it has joined.
                if story.node.capacity.gpus().is_none() {
                    node.gpus.clone_from(&next.gpus);
                }
                (size, ordered) = (size.plus(1, &node), ordered - 1);
            }
            size = size.plus(if counts_orders(story) { ordered.max(0) } else { 0 }, &next);
        }
        let nodes = self
            .scene
            .nodes
            .values()
            .map(|story| &story.node)
            .filter(|it| selector.matches(&it.labels));
        let unmanaged =
            nodes.filter(|it| it.provider_id.as_ref().is_none_or(|id| !managed.contains(id)));
        unmanaged.fold(size, |size, node| size.plus(1, &self.size_of_node(node)))
    }

    pub(super) fn check_ceilings(&self, group: &Group, to: u32, decided: Duration) -> Verdict {
        let (limits, next) = (self.limits(), self.size_of_next(group));
        let more = i64::from(to - group.desired);
        let real = self.cluster_size(|_| true).plus(more, &next);
        let is_known = |it: &GroupStory| {
            let has_lapsed = self.scene.unreadable.contains(&it.group.id)
                && !self
                    .scene
                    .is_recent(it.last_resize, self.provision_time(it).saturating_sub(SLACK));
            it.was_known_at(decided) && !has_lapsed
        };
        let known = self.cluster_size(is_known).plus(more, &next);
        let judge = |rule, holds: &dyn Fn(&Size) -> bool, what: &str| {
            let unseen = excuse([(!holds(&real) && holds(&known), "a change not yet read")]);
            self.require_unless(unseen, holds(&real), rule, || {
                format!("growing {} to {to} takes the cluster past {what}", group.id)
            })
        };
        for (quota, since) in self.quotas_of(group) {
            let holds = |counts: &dyn Fn(&GroupStory) -> bool| {
                self.size_under(&quota.selector, counts).plus(more, &next).is_within_quota(quota)
            };
            let is_new = *since > self.scene.seen_at(decided);
            let unseen = !holds(&|_| true) && (is_new || holds(&is_known));
            self.require_unless(
                excuse([(unseen, "a change not yet read")]),
                holds(&|_| true),
                Rule::QuotaCeiling,
                || format!("growing {} to {to} passes the CapacityQuota {}", group.id, quota.name),
            )?;
        }
        if self.has_ceiling() {
            judge(Rule::ClusterCeiling, &|size| size.is_within(limits), "a limit")?;
        }
        if next.gpus.iter().any(|count| *count > 0) {
            judge(Rule::GpuCeiling, &|size| size.is_within_gpus(&next, limits), "a GPU limit")?;
        }
        Ok(())
    }

    pub(super) fn has_room_for(&self, group: &Group, more: u32) -> bool {
        self.has_room_beside(self.cluster_size(|_| true), group, more)
    }

    /// The same for one node, with each group as large as the autoscaler last knew it to be.
    pub(super) fn seems_to_have_room_for(&self, group: &Group) -> bool {
        let size = self.scene.groups.values().fold(self.cluster_size(|_| true), |size, story| {
            // The instances of an old read may be counted beside the Nodes that have replaced them.
            let counted = if story.was_known_at(self.scene.now) { story.group.desired } else { 0 };
            size.plus(
                story.dealings.believed_desired().saturating_sub(counted).into(),
                &self.size_of_next(&story.group),
            )
        });
        self.has_room_beside(size, group, 1)
    }

    fn has_room_beside(&self, size: Size, group: &Group, more: u32) -> bool {
        let next = self.size_of_next(group);
        let size = size.plus(more.into(), &next);
        size.is_within(self.limits())
            && size.is_within_gpus(&next, self.limits())
            && self.quotas_of(group).all(|(it, _)| {
                self.size_under(&it.selector, |_| true).plus(more.into(), &next).is_within_quota(it)
            })
    }

    /// Whether the floors hold without these nodes, not counting on instances that are no Nodes.
    pub(super) fn can_surely_do_without(&self, nodes: &[&Node]) -> bool {
        let sum = |size: Size, node: &Node| size.plus(1, &self.size_of_node(node));
        let all = self.scene.nodes.values().map(|it| &*it.node).fold(Size::default(), sum);
        let gone = nodes.iter().copied().fold(Size::default(), sum);
        all.plus(-1, &gone).is_above_floors(&gone, self.limits())
    }

    pub(super) fn check_floors(&self, story: &NodeStory) -> Verdict {
        let (limits, node) = (self.limits(), self.size_of_node(&story.node));
        let nothing = Size::default().plus(0, &node);
        if nothing.is_above_floors(&node, limits) {
            return Ok(());
        }
        let holds = self.cluster_size(|_| true).plus(-1, &node).is_above_floors(&node, limits);
        // A drain is not called off for what others remove while it runs.
        let began = story.removal.map_or(self.scene.now, |it| it.decided);
        let changed = self
            .scene
            .groups
            .values()
            .any(|it| it.knowledge.changed.is_some() && !it.knowledge.was_current_at(began));
        let unseen = excuse([(changed, "a change not read before the drain")]);
        self.require_unless(unseen, holds, Rule::ClusterFloor, || {
            format!("removing {} takes the cluster under a limit", story.node.name)
        })
    }
}
