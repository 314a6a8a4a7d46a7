//! The rules for gangs and ProvisioningRequests.
//!
//! Room is counted in slots, as for buffers, which can only overstate it.

use std::{sync::Arc, time::Duration};

use windlass_model::{
    CapacityQuota, Kind, Node, NodeMarks, ObjectKey, OrderedMap, Pod, PodKey, ProvisioningRequest,
    Resources, Sym,
};

use super::{
    Checker, DECISION_AGE, Verdict, excuse,
    outages::afflicts,
    packing::{admits, is_plain, slots, suits},
    scene::{GroupStory, NodeStory, Scene, is_tainted},
};
use crate::{Fact, Rule};

const BOOKING_TIME: Duration = Duration::from_mins(10);
/// More than any simulated cluster will hold.
const MOST_STAND_INS: u32 = 10_000;

#[derive(Default)]
pub(super) struct Batch {
    pub requests: OrderedMap<ObjectKey, RequestStory>,
    /// Each with the time since which it has had its limits.
    pub quotas: OrderedMap<Sym, (Arc<CapacityQuota>, Duration)>,
    /// How many pods of each gang have to start together.
    least: OrderedMap<(Kind, ObjectKey, Sym), u32>,
    /// How many DRA devices each node has, and each pod was given.
    pub devices: OrderedMap<Sym, usize>,
    pub allocated: OrderedMap<PodKey, usize>,
    /// The extended resources that a node may have without advertising them.
    pub served: Vec<Sym>,
}

pub(super) struct RequestStory {
    request: Arc<ProvisioningRequest>,
    sets: Vec<(Arc<Pod>, u32)>,
    provisioned: Option<Duration>,
    /// When it failed, lost its booking or was deleted.
    ended: Option<Duration>,
}

impl Scene {
    pub(super) fn take_batch(&mut self, fact: &Fact) {
        let (batch, now) = (&mut self.batch, self.now);
        match fact {
            Fact::Request(request, sets) => {
                let earlier =
                    batch.requests.get(&request.key).filter(|it| it.request.uid == request.uid);
                let story = RequestStory {
                    provisioned: earlier
                        .and_then(|it| it.provisioned)
                        .or(request.provisioned_at.map(|_| now)),
                    ended: request.is_over().then_some(now),
                    request: request.clone(),
                    sets: sets.clone(),
                };
                batch.requests.insert(request.key.clone(), story);
            }
            Fact::RequestGone(key) => {
                batch
                    .requests
                    .get_mut(key)
                    .into_iter()
                    .for_each(|it| _ = it.ended.get_or_insert(now));
            }
            Fact::Quota(name, Some(quota)) => {
                _ = batch.quotas.insert(name.clone(), (quota.clone(), now))
            }
            Fact::Quota(name, None) => _ = batch.quotas.swap_remove(name),
            Fact::PodGroup(group) => {
                let key = |part: &Sym| (group.kind, group.key.clone(), part.clone());
                batch.least.extend(
                    group
                        .min_counts
                        .iter()
                        .map(|(part, least)| (key(part), least.saturating_sub(group.succeeded))),
                );
            }
            Fact::ServedByDra(resource) => batch.served.push(resource.clone()),
            Fact::Devices(node, count) => _ = batch.devices.insert(node.clone(), *count),
            Fact::Allocated(pod, count) => _ = batch.allocated.insert(pod.clone(), *count),
            _ => return,
        }
        if matches!(fact, Fact::Request(..) | Fact::RequestGone(_) | Fact::Quota(..)) {
            self.last_change = now;
        }
    }

    /// A pod for each one that a request of this class may have wanted room for since `horizon`.
    pub(super) fn requested_pods(&self, horizon: Duration, class: &str) -> Vec<Arc<Pod>> {
        let stories =
            self.batch.requests.values().filter(|it| it.ended.is_none_or(|at| at >= horizon));
        let own = stories.filter(|it| it.request.class == class);
        let sets = own.flat_map(|it| it.sets.iter().map(|set| (&it.request.key.name, set)));
        let pods = sets.enumerate().flat_map(|(serial, (name, (pod, count)))| {
            let pod = Pod::clone(pod).shaped(|it| it.provisioning_request = Some(name.clone()));
            (0..MOST_STAND_INS.min(*count)).map(move |index| {
                Arc::new(Pod { uid: format!("{class}-{serial}-{index}").into(), ..pod.clone() })
            })
        });
        pods.collect()
    }

    /// How many pods like this one have to start together, if that is known and more than one.
    pub(super) fn gang_size(&self, pod: &Pod) -> Option<u32> {
        let key = |name| ObjectKey::new(&pod.key.namespace, name);
        let size = match (&pod.shape.pod_group, &pod.shape.provisioning_request) {
            (Some(id), _) => *self.batch.least.get(&(id.kind, key(&id.name), id.part.clone()))?,
            (_, Some(name)) => {
                let story =
                    self.batch.requests.get(&key(name)).filter(|it| it.provisioned.is_none())?;
                story.sets.iter().find(|it| it.0.shape.requests == pod.shape.requests)?.1
            }
            _ => return None,
        };
        Some(size).filter(|it| *it > 1)
    }
}

impl Checker {
    fn open_requests(&self) -> impl Iterator<Item = &RequestStory> {
        let classes = [ProvisioningRequest::ATOMIC, ProvisioningRequest::CHECK_CAPACITY];
        self.scene.batch.requests.values().filter(move |it| {
            self.settings.planner.requests.enabled
                && it.ended.is_none()
                && classes.contains(&it.request.class.as_str())
        })
    }

    pub(super) fn has_booking(&self) -> bool {
        self.open_requests().any(|it| it.provisioned.is_some())
    }

    /// Whether some request may be holding nodes, for its booking or while the rest of them start.
    pub(super) fn may_hold_for_request(&self) -> bool {
        let is_coming = self.scene.groups.values().any(|it| it.expecting.is_some());
        self.has_booking() || is_coming && self.open_requests().next().is_some()
    }

    pub(super) fn check_gang_intact(
        &self,
        pod: &Pod,
        NodeStory { node, troubles, .. }: &NodeStory,
    ) -> Verdict {
        let is_member = pod.shape.pod_group.is_some() && self.scene.gang_size(pod).is_some();
        let is_down =
            troubles.down.is_some_and(|(_, up)| up.is_none_or(|at| at >= self.scene.horizon()));
        self.require(!is_member || is_down, Rule::GangIntact, || {
            format!("{} was evicted from {}, though it is in a gang", pod.key, node.name)
        })
    }

    /// `pods` are all that a purchase in a group may be for.
    pub(super) fn check_whole_purchase(
        &self,
        story: &GroupStory,
        pods: &[&Arc<Pod>],
        decided: Duration,
    ) -> Verdict {
        let scene = &self.scene;
        if !pods.iter().any(|it| scene.gang_size(it).is_some()) {
            return Ok(());
        }
        let may_fit = |pod: &&Arc<Pod>| {
            let wanted = &pod.shape.requests;
            let groups =
                scene.groups.values().map(|it| &it.group).filter(|it| self.might_hold(it, pod));
            let in_groups = groups.map(|it| {
                let each = it.template.as_ref().map_or(1 << 20, |it| {
                    slots(&it.capacity, wanted).max(slots(&it.estimate, wanted))
                });
                each * i64::from(it.max.max(it.live_count()))
            });
            let others = scene
                .nodes
                .values()
                .filter(|it| scene.group_of(&it.node).is_none() && admits(&it.node, pod));
            let room: i64 =
                in_groups.chain(others.map(|it| slots(&it.node.allocatable, wanted))).sum();
            let is_sibling =
                |it: &Arc<Pod>| it.node.is_some() && it.shape.pod_group == pod.shape.pod_group;
            let has_begun =
                pod.shape.pod_group.is_some() && scene.pods.values().any(|it| is_sibling(&it.pod));
            has_begun || scene.gang_size(pod).is_none_or(|size| room >= size.into())
        };
        let holds = pods.iter().any(may_fit);
        let unread = !holds
            && scene
                .groups
                .values()
                .any(|it| it.knowledge.changed.is_some() && !it.was_known_at(decided));
        self.require_unless(
            excuse([(unread, "a change not yet read")]),
            holds,
            Rule::WholePurchase,
            || format!("{} grown for pods that could never all have a node", story.group.id),
        )
    }

    /// Once the pods that are terminating have gone.
    fn room_for(&self, pod: &Pod, without: Option<&Sym>) -> i64 {
        let nodes = self.scene.nodes.values().map(|it| &it.node);
        let on = |node: &Arc<Node>| {
            let mut free = Resources::clone(&node.allocatable);
            let staying = self.scene.pods_on(&node.name).filter(|it| it.termination.is_none());
            staying
                .filter(|it| it.is_node_bound() || !self.is_dispensable(it))
                .for_each(|it| free -= &it.shape.requests);
            slots(&free, &pod.shape.requests)
        };
        nodes.filter(|it| admits(it, pod) && Some(&it.name) != without).map(on).sum()
    }

    /// As the condition is written.
    pub(super) fn check_provisioned(
        &self,
        request: &ProvisioningRequest,
        sets: &[(Arc<Pod>, u32)],
    ) -> Verdict {
        let was_open =
            self.scene.batch.requests.get(&request.key).is_some_and(|it| it.provisioned.is_none());
        sets.iter().filter(|_| was_open && request.provisioned_at.is_some()).try_for_each(
            |(pod, count)| {
                let room = self.room_for(pod, None);
                let holds = room >= (*count).into();
                let unseen =
                    !holds && self.scene.rooms.stirred >= self.scene.seen_at(self.scene.now);
                self.require_unless(
                    excuse([(unseen, "a change not yet watched")]),
                    holds,
                    Rule::ProvisionedRoom,
                    || format!("{} is provisioned with room for {room} of {count}", request.key),
                )
            },
        )
    }

    /// As the taint goes on.
    pub(super) fn check_booking_kept(&self, name: &Sym, marks: &NodeMarks) -> Verdict {
        let scene = &self.scene;
        let begins = |it: &&NodeStory| {
            is_tainted(marks) && !is_tainted(&it.node.marks) && !scene.is_doomed(it)
        };
        let Some(story) = scene.nodes.get(name).filter(begins) else { return Ok(()) };
        let seen = scene.seen_at(story.removal.map_or(scene.now, |it| it.decided));
        for RequestStory { request, sets, provisioned, .. } in self.open_requests() {
            let Some(since) = provisioned.filter(|at| scene.now < *at + BOOKING_TIME) else {
                continue;
            };
            let is_consumer = |it: &Pod| {
                it.node.is_some()
                    && it.shape.provisioning_request.as_ref() == Some(&request.key.name)
            };
            let placed = scene.pods.values().filter(|it| is_consumer(&it.pod)).count() as i64;
            for (pod, count) in sets {
                let needs = i64::from(*count) - placed;
                let holds =
                    self.room_for(pod, Some(name)) >= needs || self.room_for(pod, None) < needs;
                let doubt = excuse([
                    (!holds && since.max(scene.rooms.stirred) >= seen, "a change not yet watched"),
                    (!holds && scene.clock_lead(since) > 0.0, "its clock is ahead"),
                ]);
                self.require_unless(doubt, holds, Rule::BookedRoom, || {
                    format!("removing {name} takes room that {} has booked", request.key)
                })?;
            }
        }
        Ok(())
    }

    /// Whether the node is empty, and may be what came of a failed launch for all or nothing.
    pub(super) fn may_be_rolled_back(&self, story: &NodeStory, group: &GroupStory) -> bool {
        let scene = &self.scene;
        let launched = story.since.saturating_sub(self.provision_time(group) + DECISION_AGE);
        let was_wanted = !scene.batch.least.is_empty()
            || !scene.requested_pods(launched, ProvisioningRequest::ATOMIC).is_empty();
        was_wanted
            && scene
                .last_fault(|it| afflicts(it, &group.group.id))
                .max(group.deaths.last().copied())
                >= Some(launched)
            && scene
                .pods_throughout(story, scene.seen_at(scene.now)..scene.now)
                .all(|it| self.is_dispensable(it))
    }

    /// Requests that are booked still, or that lack nodes which one group could launch.
    pub(super) fn unanswered_requests(&self) -> impl Iterator<Item = String> {
        self.open_requests().filter_map(|RequestStory { request, sets, provisioned, .. }| {
            if provisioned.is_some() {
                return Some(format!("{} is booked", request.key));
            }
            let ([(pod, count)], ProvisioningRequest::ATOMIC) = (&sets[..], request.class.as_str())
            else {
                return None;
            };
            let helps = |story: &&GroupStory| {
                let (group, each) =
                    (&story.group, slots(&self.free_on_next(story), &pod.shape.requests) as u32);
                let nodes = count.div_ceil(each.max(1));
                group.template.as_ref().is_ok_and(|it| suits(it, pod, false))
                    && (each > 0
                        && is_plain(pod)
                        && self.is_well_described(group)
                        && !group.options.zero_or_max)
                    && (group.desired + nodes <= group.max && self.has_room_for(group, nodes))
                    && self.may_be_bought(pod, group)
            };
            let group = &self.scene.groups.values().find(helps)?.group;
            Some(format!("{} is not provisioned, and {} could hold it", request.key, group.id))
        })
    }
}
