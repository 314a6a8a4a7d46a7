//! How much of the nodes' price is paid already, under Savings Plans and reservations.

use windlass_model::{Commitment, CommitmentUnit, GroupId, OrderedMap};

/// What a commitment needs to know of a group.
pub struct Usage<'a> {
    pub group: &'a GroupId,
    pub per_hour: f64,
    pub cores: f64,
    pub is_spot: bool,
}

/// Groups are given by their index.
pub struct Coverage {
    prices: Vec<f64>,
    /// Each one's amount, and how much of it a node of each of its groups takes.
    commitments: Vec<(f64, Vec<(usize, f64)>)>,
}

impl Coverage {
    pub fn new(commitments: &[Commitment], groups: &[Usage]) -> Self {
        let resolve = |commitment: &Commitment| {
            let unit = |(at, it): (usize, &Usage)| {
                let unit = match commitment.unit {
                    CommitmentUnit::Nodes => 1.0,
                    CommitmentUnit::Cores => it.cores,
                    CommitmentUnit::PerHour { factor } => it.per_hour * factor,
                };
                let is_covered = !it.is_spot && commitment.groups.contains(it.group);
                (is_covered && unit > 0.0 && it.per_hour.is_finite()).then_some((at, unit))
            };
            (commitment.amount, groups.iter().enumerate().filter_map(unit).collect())
        };
        Self {
            prices: groups.iter().map(|it| it.per_hour).collect(),
            commitments: commitments.iter().map(resolve).collect(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.commitments.is_empty()
    }

    /// For groups of these sizes, in an hour. Each commitment covers an equal share of what the
    /// earlier ones have left of its groups.
    pub fn total(&self, sizes: &dyn Fn(usize) -> f64) -> f64 {
        let (mut left, mut total) = (OrderedMap::default(), 0.0);
        for (amount, groups) in &self.commitments {
            let mut nodes = |group| *left.entry(group).or_insert_with(|| sizes(group));
            let usage: f64 = groups.iter().map(|(group, unit)| nodes(*group) * unit).sum();
            let share = if usage > *amount { amount / usage } else { 1.0 };
            for (group, _) in groups {
                left.entry(*group).and_modify(|nodes| {
                    total += *nodes * share * self.prices[*group];
                    *nodes *= 1.0 - share;
                });
            }
        }
        total
    }
}
