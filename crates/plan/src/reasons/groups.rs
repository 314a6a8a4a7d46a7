//! Words for what is wrong with a group.

use std::fmt;

use windlass_model::Sym;

use crate::{Problem, counted};

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unreadable(error) => write!(f, "it cannot be read from the cloud: {error}"),
            Self::NoTemplate(why) => write!(f, "what its nodes are like is unknown: {why}"),
            Self::OtherCluster(names) => write!(
                f,
                "cluster-name mismatch: it is tagged for {} and none of its instances is a Node \
                 here, so it is left alone; check --cluster-name and the group's tags",
                names.iter().map(Sym::as_str).collect::<Vec<_>>().join(", ")
            ),
            Self::NoNodeHere { instances } => write!(
                f,
                "keeping {} that never registered: none of the group's instances is a Node here, \
                 so they may be another cluster's",
                counted(*instances, "instance")
            ),
            Self::UnmatchedNode { instances, node, provider_id } => {
                let instances = counted(*instances, "instance");
                write!(f, "keeping {instances} that never registered: node {node} has ")?;
                match provider_id {
                    Some(id) => write!(f, "the spec.providerID {id}, which is in no group")?,
                    None => f.write_str("no spec.providerID")?,
                }
                f.write_str(", so it may be among them")
            }
            Self::RequestStands(nodes) => write!(
                f,
                "the request for {} that the cloud could not launch is left standing, because \
                 the desired size cannot be lowered safely; it is not counted on, and \
                 late arrivals are used or removed",
                counted(*nodes, "instance")
            ),
            Self::SkipsZones(zones) => write!(
                f,
                "the cloud did not launch in {}, so for now the group is not grown for pods that \
                 need a node there; check the zone's capacity and subnet, or give it a group of \
                 its own",
                zones.iter().map(Sym::as_str).collect::<Vec<_>>().join(", ")
            ),
            Self::ZonalShift(zones) => write!(
                f,
                "a zonal shift has moved away from {}, so nothing is added or removed there",
                zones.iter().map(Sym::as_str).collect::<Vec<_>>().join(", ")
            ),
            Self::Lifecycle(wait) => wait.fmt(f),
            Self::SetUp(warning) => f.write_str(warning),
        }
    }
}
