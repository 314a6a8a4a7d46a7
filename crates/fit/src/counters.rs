//! Pods counted by topology domain, for spread and inter-pod affinity.
//!
//! A tally is made when a shape first needs it and is kept current from then on. Indexes link pods
//! to tallies and nodes to scopes, so that a change touches only the counters it concerns.

mod census;
mod domains;
mod index;
mod repellers;
mod scopes;
mod terms;

use windlass_model::{
    ClusterState, Constraints, Interned, Node, OrderedMap, Pod, PodAffinityTerm, Sym,
};

use crate::{NodeId, slot::Slot};
use census::Census;
pub(crate) use domains::Domains;
use index::{Anchor, Index};
pub(crate) use repellers::Repellers;
use repellers::Terms;
pub(crate) use scopes::Scope;
use scopes::{ScopeId, Scopes};
pub(crate) use terms::selects;

/// Whether something starts or stops counting.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    In,
    Out,
}

impl Step {
    pub fn apply(self, count: u32) -> u32 {
        match self {
            Self::In => count + 1,
            Self::Out => count - 1,
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct TallyId(usize);

/// Which pods a tally counts, and by which node label.
#[derive(PartialEq, Eq, Hash)]
struct Subject {
    /// A pod must match all of them. Their own topology keys play no part.
    terms: Vec<PodAffinityTerm>,
    key: Sym,
    /// For spread, which counts only on these nodes and leaves out terminating pods.
    scope: Option<ScopeId>,
}

pub(crate) struct Counters<'a> {
    pub cluster: &'a ClusterState,
    census: Census,
    tallies: OrderedMap<Subject, Domains>,
    tally_index: Index,
    scopes: Scopes,
    /// The anti-affinity terms of the pods that are on nodes.
    repelling: Terms<'a>,
    visits: usize,
}

impl<'a> Counters<'a> {
    pub fn new(cluster: &'a ClusterState) -> Self {
        Self {
            cluster,
            census: Census::default(),
            tallies: OrderedMap::default(),
            tally_index: Index::default(),
            scopes: Scopes::default(),
            repelling: Terms::default(),
            visits: 0,
        }
    }

    /// The tally by `key` of the pods that match all of `terms`, on the nodes of `scope` or on all.
    pub fn tally(
        &mut self,
        terms: Vec<PodAffinityTerm>,
        key: &Sym,
        scope: Option<Scope>,
        slots: &[Slot],
    ) -> TallyId {
        let scope = scope.map(|scope| self.scopes.id(scope, slots));
        let subject = Subject { terms, key: key.clone(), scope };
        if let Some(known) = self.tallies.get_index_of(&subject) {
            return TallyId(known);
        }
        let id = self.tallies.len();
        let anchors = terms::anchors(&subject.terms);
        let census = &mut self.census;
        census.cover(terms::namespaces(&subject.terms), slots);
        let mut domains = Domains::default();
        for cohort in census.candidates(&anchors) {
            let (key, cohort) = census.cohort(cohort);
            self.visits += 1;
            if !subject.takes_in(key, self.cluster) {
                continue;
            }
            cohort.tallies.push(id);
            for node in cohort.nodes() {
                self.visits += 1;
                subject.count(&mut domains, &slots[node.index()], Step::In, &self.scopes);
            }
        }
        self.tally_index.file_under_one(id, &anchors);
        self.tallies.insert(subject, domains);
        TallyId(id)
    }

    #[inline]
    pub fn domains(&self, tally: TallyId) -> &Domains {
        &self.tallies[tally.0]
    }

    #[inline]
    pub fn key(&self, tally: TallyId) -> &Sym {
        &self.subject(tally).key
    }

    /// How many domains the nodes of a tally's scope form, empty ones included.
    #[inline]
    pub fn eligible_domains(&self, tally: TallyId) -> usize {
        self.subject(tally).scope.map_or(0, |scope| self.scopes.domains(scope))
    }

    #[inline]
    fn subject(&self, tally: TallyId) -> &Subject {
        self.tallies.get_index(tally.0).expect("tallies are never removed").0
    }

    pub fn count_node(&mut self, slot: &Slot, step: Step) {
        self.scopes.count(slot, step);
    }

    /// Counts a pod that has anti-affinity. It is all that is needed before the first tally.
    pub fn load_repeller(&mut self, shape: &Interned<Constraints>, node: &'a Node) {
        self.repelling.load(shape, &node.labels);
    }

    /// The topology keys of the anti-affinity terms met so far.
    pub fn repelling_keys(&self) -> impl Iterator<Item = &Sym> {
        self.repelling.keys()
    }

    /// How many nodes and pods were visited to make the tallies.
    pub fn visits(&self) -> u64 {
        (self.visits + self.scopes.visits) as u64
    }

    #[inline]
    pub fn count_pod(&mut self, pod: &Pod, id: NodeId, slot: &Slot, step: Step) {
        if !pod.shape.anti_affinity.is_empty() {
            self.repelling.count(&pod.shape.constraints, slot, step);
        }
        if self.census.covers(&pod.key.namespace) {
            self.count_in_tallies(pod, id, slot, step);
        }
    }

    fn count_in_tallies(&mut self, pod: &Pod, id: NodeId, slot: &Slot, step: Step) {
        let (cohort, is_new) = self.census.record(pod, id, step);
        let (key, cohort) = self.census.cohort(cohort);
        if is_new {
            cohort.tallies = self.tally_index.find(Anchor::of_pod(&key.namespace, &key.labels));
            cohort.tallies.retain(|tally| {
                self.tallies.get_index(*tally).is_some_and(|(it, _)| it.takes_in(key, self.cluster))
            });
        }
        for tally in &cohort.tallies {
            if let Some((subject, domains)) = self.tallies.get_index_mut(*tally) {
                subject.count(domains, slot, step, &self.scopes);
            }
        }
    }
}

impl Subject {
    fn takes_in(&self, cohort: &census::CohortKey, cluster: &ClusterState) -> bool {
        !(cohort.terminating && self.scope.is_some())
            && self
                .terms
                .iter()
                .all(|term| selects(term, &cohort.namespace, &cohort.labels, cluster))
    }

    fn count(&self, domains: &mut Domains, slot: &Slot, step: Step, scopes: &Scopes) {
        if let Some(domain) = slot.label(&self.key)
            && self.scope.is_none_or(|scope| scopes.includes(scope, &slot.node))
        {
            domains.count(domain, step);
        }
    }
}
