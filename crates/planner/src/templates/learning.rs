//! What a group's real nodes have shown, and how that is weighed against its definition.

use std::{cmp::Reverse, sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};
use windlass_model::{
    AttachLimit, ClusterState, DeclaredTemplate, Group, Labels, Node, Pod, Pool, Resource,
    Resources, Sym, Taint, names,
};
use windlass_plan::NodeSettings;

use super::{
    edits::Edits,
    hardware::Hardware,
    pools,
    startup_taints::{self, StartupTaints},
};
use crate::{
    dra,
    inventory::{NodeFacts, NodeState, is_passing_taint},
    time::{Moment, Now, Timers},
};

/// The newest few nodes say all there is to say, however large the group.
const MOST_TEACHERS: usize = 10;
/// How long a learned taint is believed, by how many lots of nodes have shown it. One lot may have
/// been tainted by hand or by a passing fault, and so may any number, though seldom.
const TAINT_TRUST: [Duration; 4] =
    [Duration::ZERO, Duration::ZERO, Duration::from_hours(6), Duration::from_hours(24)];
const PER_NODE_LABELS: [&str; 2] = [names::HOSTNAME, "alpha.eksctl.io/instance-id"];

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Learning {
    definition: Option<Arc<DeclaredTemplate>>,
    /// What changed in the definition since the teachers were launched.
    edits: Option<Edits>,
    lesson: Option<Lesson>,
    /// A node that we bought under today's definition has been Ready.
    tried: bool,
    /// A node has been bought to see its DRA devices, and has had no time to show them.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub awaits_pools: bool,
    #[serde(default, skip_serializing_if = "StartupTaints::is_empty")]
    startup_taints: StartupTaints,
    /// When new nodes last showed the learned taints, and how many lots of nodes have.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    taints_shown: Option<(Moment, u32)>,
    /// The least allocatable of the nodes that have registered and are still starting.
    #[serde(skip)]
    starting: Option<Resources>,
}

#[derive(Debug, Serialize, Deserialize)]
struct Lesson {
    /// Since when the group has had no node to learn from.
    unconfirmed_since: Option<Moment>,
    labels: Labels,
    /// `None` until a node has had time to shed the taints it starts with.
    taints: Option<Vec<Taint>>,
    /// `None` if the teachers were of another instance type.
    hardware: Option<Hardware>,
    #[serde(with = "super::stored_pods")]
    node_bound_pods: Vec<Arc<Pod>>,
    /// The teachers were launched under today's definition.
    current: bool,
}

/// A new node as best we know it.
pub(crate) struct ObservedTemplate {
    /// The labels in each zone, with the zone's name if it is known.
    pub zones: Vec<(Option<Sym>, Labels)>,
    pub taints: Vec<Taint>,
    /// Those of them that were only seen on nodes, and may have been put there by hand or by a
    /// fault.
    pub doubted_taints: Vec<Taint>,
    pub capacity: Resources,
    pub allocatable: Resources,
    /// The most that allocatable could turn out to be, while it rests on an estimate.
    pub at_best: Option<Resources>,
    pub attach_limits: Vec<AttachLimit>,
    pub pools: Vec<Arc<Pool>>,
    pub without_nodes_since: Option<Moment>,
    pub node_bound_pods: Vec<Arc<Pod>>,
    pub defined: Arc<DeclaredTemplate>,
}

impl Learning {
    /// The devices that a new node is expected to advertise.
    pub fn devices<'a>(&'a self, group: &'a Group) -> impl Iterator<Item = Resource> + 'a {
        let defined = group.template.iter().flat_map(|it| [&it.estimate, &it.declared]);
        let learned = self.hardware().filter(|_| self.edits.is_none()).map(|it| &it.allocatable);
        let resources = defined.chain(learned).flat_map(Resources::iter);
        resources.map(|(resource, _)| resource).filter(Resource::is_device)
    }

    /// The DRA devices that the group's nodes have shown.
    pub fn pools(&self) -> &[Arc<Pool>] {
        self.hardware().map_or(&[], |it| &it.pools)
    }

    /// Whether something is known that a new process could not learn again from the group's nodes.
    pub fn is_irreplaceable(&self) -> bool {
        self.lesson
            .as_ref()
            .is_some_and(|it| it.unconfirmed_since.is_some() || self.edits.is_some())
    }

    pub fn has_learned(&self) -> bool {
        self.lesson.is_some()
    }

    /// Whether a new node has a taint that the group is not known to have, and that may yet go.
    pub fn awaits_taint(
        &self,
        node: &Node,
        cluster: &ClusterState,
        settings: &NodeSettings,
        timers: &Timers,
    ) -> bool {
        let learned = self.lesson.as_ref().and_then(|it| it.taints.as_ref());
        let declared = self.definition.iter().flat_map(|it| &it.taints);
        let expected = declared.chain(learned.into_iter().flatten());
        let is_odd = |taint: &&Taint| expected.clone().all(|it| it.key != taint.key);
        let mut odd = startup_taints::barring(node, settings).filter(is_odd);
        // With nothing else to go by, workloads that run there show that the taint is meant to
        // stay.
        let is_in_use = || {
            learned.is_none() && cluster.pods_on(&node.name).iter().any(|it| !it.is_node_bound())
        };
        odd.any(|taint| self.startup_taints.may_go(taint, node, timers)) && !is_in_use()
    }

    /// Takes note of today's definition, and tells whether it has changed.
    pub fn follow_definition(&mut self, group: &Group, now: Now) -> bool {
        let Ok(new) = &group.template else { return false };
        let Some(old) = self.definition.replace(new.clone()).filter(|old| old != new) else {
            return false;
        };
        let edits = self.edits.get_or_insert_default();
        edits.note(&old, new);
        edits.at = now.moment;
        self.tried = false;
        if let Some(lesson) = &mut self.lesson {
            lesson.current = false;
        }
        true
    }

    /// Learns from the group's best nodes. With none to learn from, the last lesson stands.
    pub fn study<'a>(
        &mut self,
        nodes: impl Iterator<Item = &'a NodeFacts<'a>>,
        cluster: &ClusterState,
        settings: &NodeSettings,
        now: Now,
    ) {
        self.lesson.take_if(|it| {
            it.unconfirmed_since.is_some_and(|at| now.since(at) > settings.learned_lifetime)
        });
        if let Some(lesson) = &mut self.lesson {
            lesson.unconfirmed_since.get_or_insert(now.moment);
        }
        let mut teachers: Vec<_> = nodes.collect();
        self.startup_taints.watch(&teachers, settings, now);
        let is_telling = |it: &&&NodeFacts| {
            it.state == NodeState::Starting && it.bought && self.postdates_edits(it)
        };
        self.starting =
            Resources::least(teachers.iter().filter(is_telling).map(|it| &*it.node.allocatable));
        teachers.retain(|it| is_sound(it));
        self.awaits_pools &= !teachers.iter().any(|it| it.settling);
        self.tried |= teachers.iter().any(|it| it.bought && self.postdates_edits(it));
        let right_type = prefer(&mut teachers, |it| self.is_of_a_listed_type(it));
        // A settling node may lack labels yet, so it is heard only if nothing else is known.
        let heard_before = self.lesson.as_ref().is_some_and(|it| it.taints.is_some());
        let settled = prefer(&mut teachers, |it| !it.settling);
        let knows_machine = self.lesson.as_ref().is_some_and(|it| it.current);
        if teachers.is_empty() || (!settled && heard_before && knows_machine) {
            return;
        }
        let after_edits = prefer(&mut teachers, |it| self.postdates_edits(it));
        let up_to_date = prefer(&mut teachers, |it| it.member.is_some_and(|(_, it)| !it.outdated));
        teachers.sort_by_key(|it| Reverse(it.node.created));
        teachers.truncate(MOST_TEACHERS);

        let current = right_type && after_edits && up_to_date;
        let pools = if current && !knows_machine && self.edits.is_some() {
            Vec::new()
        } else {
            self.pools().to_vec()
        };
        let earlier = self.lesson.take();
        let mut labels = common_labels(&teachers);
        let mut taints = settled.then(|| common_taints(&teachers, settings));
        match (earlier, &mut taints) {
            // A taint that a sound node once lacked is not one that new nodes boot with.
            (Some(Lesson { taints: Some(before), current: was, .. }), Some(taints))
                if was || !current =>
            {
                taints.retain(|taint| before.contains(taint));
            }
            (Some(earlier), None) => {
                labels = self.unedited_labels(&earlier).overlaid(&labels);
                taints = earlier.taints.as_ref().map(|_| self.unedited_taints(&earlier).collect());
            }
            _ => {}
        }
        if let Some(taints) = &mut taints {
            taints.retain(|it| !self.startup_taints.contains(it));
        }
        let is_tainted = taints.as_ref().is_some_and(|it| !it.is_empty());
        self.taints_shown = match self.taints_shown {
            _ if !is_tainted => None,
            None => Some((now.moment, 1)),
            Some((at, lots))
                if settled && teachers.iter().any(|it| it.bought && it.first_seen > at) =>
            {
                Some((now.moment, lots.saturating_add(1)))
            }
            shown => shown,
        };
        if after_edits {
            self.edits = None;
        }
        self.lesson = Some(Lesson {
            unconfirmed_since: None,
            labels,
            taints,
            hardware: right_type
                .then(|| Hardware::of(&teachers, cluster, self.definition.as_deref(), pools)),
            node_bound_pods: node_bound_pods(teachers[0], cluster),
            current: current && settled,
        });
    }

    pub fn observed(
        &self,
        group: &Group,
        cluster: &ClusterState,
        now: Now,
    ) -> Result<ObservedTemplate, String> {
        let blank = Arc::default();
        let definition = match (&self.definition, self.hardware(), &group.template) {
            (Some(definition), ..) => definition,
            (None, None, Err(why)) => return Err(why.clone()),
            (None, ..) => &blank,
        };
        let mut taints = definition.taints.clone();
        for taint in self.lesson.iter().flat_map(|lesson| self.unedited_taints(lesson)) {
            if !taints.iter().any(|it| it.key == taint.key && it.effect == taint.effect) {
                taints.push(taint);
            }
        }
        let pools = Some(self.pools().to_vec()).filter(|it| !it.is_empty());
        let pools = pools.unwrap_or_else(|| pools::declared(definition));
        let (capacity, mut allocatable) = self.resources(definition);
        // What the definition expects of a device plugin is not there if DRA provides it.
        let advertised = self.hardware().map_or(&definition.declared, |it| &it.allocatable);
        let is_unadvertised = |it: &Resource| {
            (advertised.get(it) == 0 || it.name().starts_with(names::DEVICE_CLASS_PREFIX))
                && it.is_device()
                && dra::stands_in_for(cluster, &pools, it)
        };
        if !pools.is_empty() {
            allocatable = allocatable.iter().filter(|it| !is_unadvertised(&it.0)).collect();
        }
        let measured = self.tried || self.lesson.as_ref().is_some_and(|lesson| lesson.current);
        let at_best = (!measured).then(|| {
            let mut best = allocatable.clone();
            best.raise_to(&definition.capacity);
            best.overlay(definition.declared.iter());
            if !pools.is_empty() {
                best = best.iter().filter(|it| !is_unadvertised(&it.0)).collect();
            }
            let unknown = names::NETWORK_RESOURCES
                .map(Resource::named)
                .into_iter()
                .filter(|it| allocatable.get(it) == 0);
            best.overlay(unknown.map(|it| (it, allocatable.pods)));
            best
        });
        let are_confirmed = self.taints_shown.is_some_and(|(at, lots)| {
            now.since(at) < TAINT_TRUST[(lots as usize).min(TAINT_TRUST.len() - 1)]
        });
        let doubted =
            if are_confirmed { Vec::new() } else { taints[definition.taints.len()..].to_vec() };
        Ok(ObservedTemplate {
            zones: self.zones(definition),
            taints,
            doubted_taints: doubted,
            capacity,
            allocatable,
            at_best,
            attach_limits: self.attach_limits(definition).to_vec(),
            pools,
            without_nodes_since: self.lesson.as_ref().and_then(|it| it.unconfirmed_since),
            node_bound_pods: self.lesson.iter().flat_map(|it| it.node_bound_pods.clone()).collect(),
            defined: definition.clone(),
        })
    }

    fn attach_limits<'a>(&'a self, definition: &'a DeclaredTemplate) -> &'a [AttachLimit] {
        let seen = self.hardware().map(|it| &it.attach_limits).filter(|it| !it.is_empty());
        seen.unwrap_or(&definition.attach_limits)
    }

    /// Capacity and allocatable: estimates, under tags, under real nodes, under later edits. A node
    /// shows that it is smaller as soon as it registers, before more of its kind are bought.
    fn resources(&self, definition: &DeclaredTemplate) -> (Resources, Resources) {
        let (mut capacity, mut allocatable) =
            (definition.capacity.clone(), definition.estimate.clone());
        allocatable.overlay(definition.declared.iter());
        if let Some(hardware) = self.hardware() {
            let edited =
                |it: &Resource| self.edits.iter().any(|edits| edits.resources.contains(it));
            let trusted = |(it, amount): (Resource, i64)| {
                let amount = hardware.on_smallest(definition, &it, amount)?;
                (!edited(&it)).then_some((it, amount))
            };
            capacity.overlay(hardware.capacity.iter().filter_map(trusted));
            allocatable.overlay(hardware.allocatable.iter().filter_map(trusted));
        }
        for resource in [Resource::Cpu, Resource::Memory, Resource::Pods] {
            if let Some(least @ 1..) = self.starting.as_ref().map(|it| it.get(&resource)) {
                allocatable.set(&resource, least.min(allocatable.get(&resource)));
            }
        }
        capacity.raise_to(&allocatable);
        (capacity, allocatable)
    }

    fn zones(&self, definition: &DeclaredTemplate) -> Vec<(Option<Sym>, Labels)> {
        let mut learned =
            self.lesson.as_ref().map(|it| self.unedited_labels(it)).unwrap_or_default();
        if self.hardware().is_none() {
            learned = learned.filtered(|key, _| definition.assumed_labels.get(key).is_none());
        }
        let labels_in = |zone: &Labels| {
            let labels = definition.assumed_labels.overlaid(zone).overlaid(&learned);
            // Nodes in one of several zones do not speak for the others.
            let labels = if definition.zones.len() > 1 { labels.overlaid(zone) } else { labels };
            labels.overlaid(&definition.labels)
        };
        match definition.zones.as_slice() {
            [] => vec![(None, labels_in(&Labels::default()))],
            zones => {
                zones.iter().map(|it| (Some(it.name.clone()), labels_in(&it.labels))).collect()
            }
        }
    }

    fn hardware(&self) -> Option<&Hardware> {
        let replaced = self.edits.as_ref().is_some_and(|edits| edits.instance_types);
        self.lesson.as_ref()?.hardware.as_ref().filter(|_| !replaced)
    }

    fn unedited_labels(&self, lesson: &Lesson) -> Labels {
        match &self.edits {
            Some(edits) => lesson.labels.filtered(|key, _| !edits.labels.contains(key)),
            None => lesson.labels.clone(),
        }
    }

    fn unedited_taints<'a>(&'a self, lesson: &'a Lesson) -> impl Iterator<Item = Taint> + 'a {
        let edited = |key| self.edits.iter().any(|edits| edits.taints.contains(key));
        lesson.taints.iter().flatten().filter(move |taint| !edited(&taint.key)).cloned()
    }

    fn postdates_edits(&self, node: &NodeFacts) -> bool {
        self.edits.as_ref().is_none_or(|edits| node.first_seen > edits.at)
    }

    fn is_of_a_listed_type(&self, facts: &NodeFacts) -> bool {
        let listed = self.definition.as_ref().map_or(&[][..], |it| &it.instance_types);
        let labelled = facts.node.labels.get_str(names::INSTANCE_TYPE);
        listed.is_empty() || labelled.is_none_or(|name| listed.contains(name))
    }
}

/// A draining or cordoned node is never the model for new ones.
fn is_sound(facts: &NodeFacts) -> bool {
    let marks = &facts.node.marks;
    facts.state == NodeState::Ready
        && !marks.cordoned
        && marks.taint(names::DELETION_TAINT).is_none()
}

/// Keeps only the better nodes if there are any, and tells whether there were.
fn prefer(nodes: &mut Vec<&NodeFacts>, better: impl Fn(&NodeFacts) -> bool) -> bool {
    let any = nodes.iter().any(|node| better(node));
    if any {
        nodes.retain(|node| better(node));
    }
    any
}

fn common_labels(teachers: &[&NodeFacts]) -> Labels {
    teachers[0].node.labels.filtered(|key, value| {
        !PER_NODE_LABELS.contains(&key.as_str())
            && teachers.iter().all(|other| other.node.labels.get(key) == Some(value))
    })
}

fn common_taints(teachers: &[&NodeFacts], settings: &NodeSettings) -> Vec<Taint> {
    let on_all = |taint: &&Taint| teachers.iter().all(|it| it.node.marks.taints.contains(taint));
    let taints = teachers[0].node.marks.taints.iter().filter(on_all);
    taints.filter(|taint| !is_passing_taint(taint, settings)).cloned().collect()
}

fn node_bound_pods(teacher: &NodeFacts, cluster: &ClusterState) -> Vec<Arc<Pod>> {
    let pods = cluster.pods_on(&teacher.node.name).iter();
    pods.filter(|pod| pod.is_node_bound() && pod.termination.is_none()).cloned().collect()
}
