//! Where the pods are whose anti-affinity keeps other pods away.

use std::{cell::OnceCell, slice};

use rustc_hash::FxHashMap;
use windlass_model::{Constraints, Interned, Labels, OrderedMap, Pod, PodAffinityTerm, Sym};

use super::{
    Counters, Domains, Step,
    index::{Anchor, Ids, Index},
    terms,
};
use crate::slot::Slot;

/// For each anti-affinity term, the domains of the pods that have it.
#[derive(Default)]
pub(super) struct Terms<'a> {
    holders: OrderedMap<PodAffinityTerm, Holders<'a>>,
    index: Index,
    of_shape: FxHashMap<Interned<Constraints>, Ids>,
}

/// Most passes ask about few of the terms, so a term's domains are counted when first needed.
#[derive(Default)]
struct Holders<'a> {
    /// The labels of each pod's node, until then.
    loaded: Vec<&'a Labels>,
    domains: OnceCell<Domains>,
}

impl Holders<'_> {
    #[inline]
    fn domains(&self, key: &Sym) -> &Domains {
        self.domains.get_or_init(|| {
            let mut domains = Domains::default();
            self.loaded
                .iter()
                .filter_map(|it| it.get(key))
                .for_each(|it| domains.count(it, Step::In));
            domains
        })
    }

    fn count(&mut self, key: &Sym, domain: Option<&Sym>, step: Step) {
        self.domains(key);
        if let Some((domains, domain)) = self.domains.get_mut().zip(domain) {
            domains.count(domain, step);
        }
    }
}

impl<'a> Terms<'a> {
    /// Takes in a pod that is bound to a node with these labels.
    pub fn load(&mut self, shape: &Interned<Constraints>, labels: &'a Labels) {
        self.for_each_term(shape, |key, holders| match holders.domains.get() {
            Some(_) => holders.count(key, labels.get(key), Step::In),
            None => holders.loaded.push(labels),
        });
    }

    pub fn count(&mut self, shape: &Interned<Constraints>, slot: &Slot, step: Step) {
        self.for_each_term(shape, |key, holders| holders.count(key, slot.label(key), step));
    }

    fn for_each_term(
        &mut self,
        shape: &Interned<Constraints>,
        visit: impl Fn(&Sym, &mut Holders<'a>),
    ) {
        let Some(ids) = self.of_shape.get(shape) else {
            let ids = shape.anti_affinity.iter().map(|term| self.id(term)).collect();
            self.of_shape.insert(shape.clone(), ids);
            return self.for_each_term(shape, visit);
        };
        for (term, id) in shape.anti_affinity.iter().zip(ids) {
            visit(&term.topology_key, &mut self.holders[*id]);
        }
    }

    pub fn keys(&self) -> impl Iterator<Item = &Sym> {
        self.holders.keys().map(|term| &term.topology_key)
    }

    fn id(&mut self, term: &PodAffinityTerm) -> usize {
        self.holders.get_index_of(term).unwrap_or_else(|| {
            let (id, _) = self.holders.insert_full(term.clone(), Holders::default());
            self.index.file_under_one(id, &terms::anchors(slice::from_ref(term)));
            id
        })
    }
}

/// The terms that select one pod, remembered until the world meets a new term.
#[derive(Default)]
pub(crate) struct Repellers {
    ids: Ids,
    terms_known: usize,
}

impl Repellers {
    #[inline(always)]
    pub fn of<'s>(
        &'s mut self,
        pod: &Pod,
        counters: &'s Counters,
    ) -> impl Iterator<Item = (&'s PodAffinityTerm, &'s Domains)> {
        let holders = &counters.repelling.holders;
        if self.terms_known != holders.len() {
            self.renew(pod, counters);
        }
        let terms = self.ids.iter().filter_map(|id| holders.get_index(*id));
        terms.map(|(term, holders)| (term, holders.domains(&term.topology_key)))
    }

    fn renew(&mut self, pod: &Pod, counters: &Counters) {
        let Terms { holders, index, .. } = &counters.repelling;
        let (namespace, labels) = (&pod.key.namespace, &pod.labels);
        let selects = |term| terms::selects(term, namespace, labels, counters.cluster);
        self.terms_known = holders.len();
        self.ids = index.find(Anchor::of_pod(namespace, labels));
        self.ids.retain(|id| holders.get_index(*id).is_some_and(|(term, _)| selects(term)));
    }
}
