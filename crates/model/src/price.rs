//! What a group's nodes cost.

use derive_more::Display;

use crate::{Group, GroupId, OrderedMap};

/// Of one node, in US dollars unless the operator's own prices are in another currency.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Price {
    pub per_hour: f64,
    pub source: PriceSource,
}

/// Earlier ones win.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display)]
#[display(rename_all = "lowercase")]
pub enum PriceSource {
    File,
    Tag,
    Cloud,
    /// From the node's resources, because no price could be had.
    Estimate,
}

/// The prices from the price file and the cloud. Each is finite and not negative.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Prices {
    pub by_group: OrderedMap<GroupId, Price>,
    /// The cloud is yet to answer for some group, whose price may therefore be about to change.
    pub loading: bool,
    pub commitments: Vec<Commitment>,
}

/// Usage that is paid for whether or not it happens, as under a Savings Plan or a reservation.
#[derive(Clone, Debug, PartialEq)]
pub struct Commitment {
    pub groups: Vec<GroupId>,
    pub amount: f64,
    pub unit: CommitmentUnit,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CommitmentUnit {
    Nodes,
    Cores,
    /// A node takes its price times `factor` of it.
    PerHour {
        factor: f64,
    },
}

impl Prices {
    /// The winning one of these and the group's tag.
    pub fn of(&self, group: &Group) -> Option<Price> {
        let tag = group.options.price.map(|per_hour| Price { per_hour, source: PriceSource::Tag });
        self.by_group.get(&group.id).copied().into_iter().chain(tag).min_by_key(|it| it.source)
    }
}
