//! Finds the disruption budgets that cover a pod without trying each one.

use rustc_hash::FxHashMap;
use windlass_model::{ObjectKey, Operator, Pdb, Pod, Sym};

/// A namespace, and a label that a pod must carry if the selector asks for one.
type Clue<'a> = (&'a Sym, Option<(&'a Sym, &'a Sym)>);

pub struct Pdbs<'a> {
    by_clue: FxHashMap<Clue<'a>, Vec<&'a Pdb>>,
}

impl<'a> Pdbs<'a> {
    pub fn new(pdbs: impl IntoIterator<Item = &'a Pdb>) -> Self {
        let mut by_clue: FxHashMap<Clue, Vec<&Pdb>> = FxHashMap::default();
        for pdb in pdbs {
            let requirements = pdb.selector.iter().flat_map(|selector| &selector.0);
            let label = requirements
                .filter(|it| it.operator == Operator::In && it.values.len() == 1)
                .map(|it| (&it.key, &it.values[0]))
                .next();
            by_clue.entry((&pdb.namespace, label)).or_default().push(pdb);
        }
        Self { by_clue }
    }

    pub fn covering<'p>(&'p self, pod: &'p Pod) -> impl Iterator<Item = &'p Pdb> {
        let labels = pod.labels.iter().map(|(key, value)| Some((key, value)));
        let clues = [None].into_iter().chain(labels).filter(|_| !self.by_clue.is_empty());
        let found = clues.filter_map(|label| self.by_clue.get(&(&pod.key.namespace, label)));
        found.flatten().copied().filter(|pdb| pdb.covers(pod))
    }

    /// How many disruptions evicting these pods takes from each budget.
    pub(super) fn disruptions<'p>(
        &'p self,
        pods: impl IntoIterator<Item = &'p Pod>,
    ) -> Vec<(&'p Pdb, u32)> {
        let mut counts: Vec<(&Pdb, u32)> = Vec::new();
        let charging = |pod| self.covering(pod).filter(move |pdb| pdb.charges_for(pod));
        for pdb in pods.into_iter().flat_map(charging) {
            match counts.iter_mut().find(|(known, _)| std::ptr::eq(*known, pdb)) {
                Some((_, count)) => *count += 1,
                None => counts.push((pdb, 1)),
            }
        }
        counts
    }
}

pub(super) fn key(pdb: &Pdb) -> ObjectKey {
    ObjectKey::new(&pdb.namespace, &pdb.name)
}
