//! Asking the filters about a pod, with what they need of it worked out once.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use windlass_model::{Constraints, Interned, Labels, OrderedMap, Plugin, Pod, PodShape, Resources};

use super::World;
use crate::{
    NodeId, Refusal, Verdict,
    counters::{Repellers, selects},
    filters::{
        Answer,
        admission::{Admissions, RuleId},
        affinity::{Affinity, as_newcomer},
        anti_affinity::{self, AntiAffinity},
        devices::wants_devices,
        ports, resources,
        spread::{SelfMatches, Spreading},
        volumes::{self, Needs},
    },
};

/// The [`World::effort`] of a refusal with its reason, in verdicts.
const REASON_EFFORT: u64 = 4;

#[derive(Default)]
pub(super) struct Probes<'a> {
    admissions: Admissions,
    rules: FxHashMap<Interned<Constraints>, RuleId>,
    /// Shapes that differ only in size share one.
    shapes: OrderedMap<Interned<Constraints>, ShapeProbe>,
    /// For the pod last asked about.
    latest: Option<PodProbe<'a>>,
}

struct ShapeProbe {
    rule: RuleId,
    affinity: Affinity,
    anti_affinity: AntiAffinity,
    spreading: Spreading,
}

struct PodProbe<'a> {
    pod: Arc<Pod>,
    /// Its position among the shapes.
    shape: usize,
    repellers: Repellers,
    spread_matches: SelfMatches,
    has_volumes: bool,
    needs: Result<Needs<'a>, Refusal>,
}

impl PodProbe<'_> {
    /// It holds nothing that depends on a pod's size.
    #[inline]
    fn serves(&self, pod: &Arc<Pod>) -> bool {
        let own = &self.pod;
        Arc::ptr_eq(own, pod)
            || (own.shape.constraints == pod.shape.constraints
                && own.key.namespace == pod.key.namespace
                && own.labels == pod.labels
                && own.claims.is_empty()
                && pod.claims.is_empty())
    }
}

/// What must change before placing more pods can lift a [`Verdict::NotYet`] for some shape.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Prospects(SmallVec<[usize; 2]>);

impl World<'_> {
    /// kube-scheduler's answer, with `pod.node` ignored. Of several refusals it gives the one whose
    /// [`crate::Filter`] comes first. `&mut` is for caches only.
    pub fn check(&mut self, pod: &Arc<Pod>, node: NodeId) -> Result<(), Refusal> {
        self.effort += REASON_EFFORT;
        self.ask(pod, node)
    }

    /// The answer of [`World::check`], without the cost of a reason.
    #[inline]
    pub fn verdict(&mut self, pod: &Arc<Pod>, node: NodeId) -> Verdict {
        self.effort += 1;
        if !self.free(node).covers(&pod.shape.requests) {
            return Verdict::NotThisShape;
        }
        self.ask(pod, node).err().unwrap_or(Verdict::Fits)
    }

    /// Whether any of these nodes has the verdict `Fits`, at the same effort as asking each. It is
    /// quicker for a pod that its spread keeps out of whole zones.
    pub fn fits_any(&mut self, pod: &Arc<Pod>, nodes: &[NodeId]) -> bool {
        // Planned nodes come in runs that share a `Node` for each zone.
        let mut skewed = [std::ptr::null(); 4];
        nodes.iter().any(|id| {
            if self.free(*id).covers(&pod.shape.requests) {
                let node = Arc::as_ptr(self.node(*id));
                if !skewed.contains(&node) {
                    self.turn_to(pod);
                    if !self.spread_rules_out(pod, &self.node(*id).labels) {
                        return self.verdict(pod, *id) == Verdict::Fits;
                    }
                    skewed = [node, skewed[0], skewed[1], skewed[2]];
                }
            }
            self.effort += 1;
            false
        })
    }

    /// Stands for what a shape demands of a node's labels and taints.
    pub fn rule(&mut self, shape: &PodShape) -> RuleId {
        self.probes.rule(&shape.constraints)
    }

    /// What is free on a node, unless it is closed to every shape with the `rule` of this one.
    #[inline]
    pub fn room(&mut self, rule: RuleId, shape: &PodShape, node: NodeId) -> Option<&Resources> {
        self.effort += 1;
        let slot = &self.slots[node.index()];
        let is_open = !slot.removed && self.probes.admissions.may_admit(rule, shape, slot);
        is_open.then(|| self.free(node))
    }

    /// While these stay equal and no pod leaves, a node that told the shape "not yet" still would.
    pub fn prospects(&self, shape: &PodShape) -> Prospects {
        let Some(probe) = self.probes.shapes.get(&shape.constraints) else {
            return Prospects::default();
        };
        let floors = probe.spreading.floors(shape, &self.counters);
        Prospects(floors.chain(probe.affinity.anchored_domains(&self.counters)).collect())
    }

    /// Whether a pod's spread keeps it, for now, off every node that has these labels and any
    /// hostname. Adding such a node would not change that.
    pub fn is_skewed_against(&mut self, pod: &Arc<Pod>, labels: &Labels) -> bool {
        if pod.shape.spread.is_empty() {
            return false;
        }
        self.effort += 1;
        self.turn_to(pod);
        self.spread_rules_out(pod, labels)
    }

    fn spread_rules_out(&self, pod: &Pod, labels: &Labels) -> bool {
        let probe = self.probes.latest.as_ref().expect("it was just prepared");
        let spreading = &self.probes.shapes[probe.shape].spreading;
        spreading.rules_out(&pod.shape, &probe.spread_matches, &self.counters, labels)
    }

    /// How many domains a pod's spread counts, hostnames apart.
    pub fn spread_domains(&mut self, pod: &Arc<Pod>) -> usize {
        self.effort += 1;
        self.turn_to(pod);
        let probe = self.probes.latest.as_ref().expect("it was just prepared");
        self.probes.shapes[probe.shape].spreading.domains(&pod.shape, &self.counters)
    }

    /// Whether `other` is a pod that the affinity of `pod` asks to be near.
    pub fn seeks(&self, pod: &Pod, other: &Pod) -> bool {
        let (terms, cluster) = (&pod.shape.affinity, self.counters.cluster);
        let selects_it =
            |term| selects(&as_newcomer(term), &other.key.namespace, &other.labels, cluster);
        !terms.is_empty() && terms.iter().all(selects_it)
    }

    /// Most filters have nothing to do for most pods. They are inlined here, since the calls alone
    /// would add a tenth to the planning of a backlog.
    fn ask<A: Answer>(&mut self, pod: &Arc<Pod>, node: NodeId) -> Result<(), A> {
        if let Some(what) = &pod.shape.unevaluated {
            return A::refuse(Verdict::NotThisShape, || Refusal::Unevaluated(what.clone()));
        }
        if self.slots[node.index()].removed {
            return A::refuse(Verdict::NotThisShape, || Refusal::NodeRemoved);
        }

        self.turn_to(pod);
        let slot = &self.slots[node.index()];
        let Probes { admissions, shapes, latest, .. } = &mut self.probes;
        let probe = latest.as_mut().expect("it was just prepared");
        let shape = &shapes[probe.shape];
        let needs = match &probe.needs {
            Ok(needs) => needs,
            Err(refusal) => return A::refuse(Verdict::NotThisPod, || refusal.clone()),
        };

        admissions.check(shape.rule, &pod.shape, slot)?;
        let runs = |plugin| probe.has_volumes && self.cluster.profile().runs(plugin);
        if runs(Plugin::VolumeBinding) {
            volumes::binding::check(&self.storage, needs, node, slot)?;
        }
        if runs(Plugin::VolumeZone) {
            volumes::zone::check(needs, slot)?;
        }
        resources::check(&pod.shape.requests, &self.free[node.index()], &slot.node)?;
        ports::check(&pod.shape, slot)?;
        if runs(Plugin::VolumeRestrictions) {
            volumes::disks::check(&pod.shape, slot)?;
            volumes::single_pod::check(&self.storage, needs, &self.slots)?;
        }
        if runs(Plugin::NodeVolumeLimits) {
            volumes::attach_limits::check(&self.storage, needs, slot)?;
        }
        shape.anti_affinity.check(&self.counters, slot)?;
        anti_affinity::check_others(pod, &mut probe.repellers, &self.counters, slot)?;
        // Before the refusals that more pods may lift, since none lifts this one.
        if wants_devices(self.cluster, &pod.shape) {
            self.devices.allocate(pod, node, slot)?;
        }
        shape.affinity.check(pod, &self.counters, slot)?;
        shape.spreading.check(&pod.shape, &probe.spread_matches, &self.counters, slot)
    }

    #[inline]
    fn turn_to(&mut self, pod: &Arc<Pod>) {
        if !self.probes.latest.as_ref().is_some_and(|probe| probe.serves(pod)) {
            self.prepare(pod);
        }
    }

    fn prepare(&mut self, pod: &Arc<Pod>) {
        let constraints = &pod.shape.constraints;
        let shape = self.probes.shapes.get_index_of(constraints).unwrap_or_else(|| {
            let probe = ShapeProbe {
                rule: self.probes.rule(constraints),
                affinity: Affinity::new(&pod.shape, &mut self.counters, &self.slots),
                anti_affinity: AntiAffinity::new(&pod.shape, &mut self.counters, &self.slots),
                spreading: Spreading::new(&pod.shape, &mut self.counters, &self.slots),
            };
            self.probes.shapes.insert_full(constraints.clone(), probe).0
        });
        let has_volumes = pod.volume_count() > 0;
        self.probes.latest = Some(PodProbe {
            pod: pod.clone(),
            shape,
            repellers: Repellers::default(),
            spread_matches: SelfMatches::of(pod),
            has_volumes,
            needs: if has_volumes { self.storage.needs(pod) } else { Ok(Needs::default()) },
        });
        self.effort += REASON_EFFORT;
    }
}

impl Probes<'_> {
    fn rule(&mut self, constraints: &Interned<Constraints>) -> RuleId {
        match self.rules.get(constraints) {
            Some(rule) => *rule,
            None => {
                *self.rules.entry(constraints.clone()).or_insert(self.admissions.rule(constraints))
            }
        }
    }
}
