//! The zones that a zonal shift of a group, or of its EKS cluster, has moved away from.

use std::time::Duration;

use aws_sdk_autoscaling::types::AutoScalingGroup;
use windlass_model::{Sym, Timestamp};

use crate::{
    catalog::Known,
    tags,
    template::{self, ZONE_ID_LABEL},
};

/// An autoshift names no end, so while it cannot be read again it counts for this long.
const UNCONFIRMED_AUTOSHIFT: Duration = Duration::from_hours(1);

/// The ARNs whose shifts bear on the group, its cluster's first. Only `eks:DescribeCluster` tells
/// whether a cluster has zonal shift turned on, so without the flag the group's setting decides.
pub fn resources(group: &AutoScalingGroup, flag: Option<bool>) -> Vec<String> {
    let policy = group.availability_zone_impairment_policy();
    let is_on = policy.is_some_and(|it| it.zonal_shift_enabled() == Some(true));
    let Some(arn) = group.auto_scaling_group_arn().filter(|_| flag.unwrap_or(is_on)) else {
        return Vec::new();
    };
    let [_, partition, _, region, account, ..] = Vec::from_iter(arn.split(':'))[..] else {
        return Vec::new();
    };
    let clusters = tags::clusters(group).into_iter();
    let clusters =
        clusters.map(|it| format!("arn:{partition}:eks:{region}:{account}:cluster/{it}"));
    clusters.chain(is_on.then(|| arn.into())).collect()
}

pub fn shifted_zones(
    group: &AutoScalingGroup,
    flag: Option<bool>,
    now: Timestamp,
    known: &mut Known,
) -> Vec<Sym> {
    let mut ids = Vec::new();
    for (shifts, age) in resources(group, flag).iter().filter_map(|arn| known.shifts(arn)) {
        let lasting = shifts.into_iter().filter(|shift| match shift.expiry {
            Some(expiry) => now < expiry,
            None => age < UNCONFIRMED_AUTOSHIFT,
        });
        ids.extend(lasting.map(|shift| shift.zone_id));
    }
    if ids.is_empty() {
        return Vec::new();
    }
    if group.availability_zones().iter().any(|zone| !known.zone_ids.contains_key(zone)) {
        known.complete_zone_ids();
    }
    let is_shifted = |id: &str| ids.iter().any(|it| it == id);
    let zones = template::zones(group, &mut known.zone_ids).into_iter();
    let zones =
        zones.filter(|it| it.labels.get_str(ZONE_ID_LABEL).is_some_and(|id| is_shifted(id)));
    // An instance may be in a zone that has left the group.
    let there =
        group.instances().iter().filter(|it| it.availability_zone_id().is_some_and(is_shifted));
    let mut names: Vec<_> = zones.map(|zone| zone.name).collect();
    names.extend(there.filter_map(|it| it.availability_zone().map(Sym::new)));
    names.sort_by(|a, b| a.as_str().cmp(b));
    names.dedup();
    names
}
