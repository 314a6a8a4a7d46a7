//! How a group places new instances, and whether we may do that in its stead.

use aws_sdk_autoscaling::types::{AutoScalingGroup, CapacityDistributionStrategy as Strategy};
use windlass_cloud::LaunchRequest;
use windlass_model::Group;

use crate::{group::is_suspended, units::Units};

#[derive(Clone, Debug, Default)]
pub struct Placement {
    pub zones: Vec<String>,
    /// After a failure in one zone, AWS tries another.
    pub tries_other_zones: bool,
    /// AWS would even the zones out by ending instances, or the operator wants them even.
    must_stay_balanced: bool,
    takes_launch_instances: bool,
    /// `None` if its sizes count instances.
    pub units: Option<Units>,
}

impl Placement {
    pub fn of(group: &AutoScalingGroup, units: Option<Units>) -> Self {
        let zones = group.availability_zones().to_vec();
        let strategy = group
            .availability_zone_distribution()
            .and_then(|it| it.capacity_distribution_strategy());
        let balanced_only = strategy == Some(&Strategy::BalancedOnly);
        let impairment = group.availability_zone_impairment_policy();
        // Only AWS knows which zone has a reservation, or has been shifted away from.
        let aws_must_pick_zone = strategy == Some(&Strategy::ReservationsThenBalanced)
            || impairment.is_some_and(|it| it.zonal_shift_enabled() == Some(true));
        Self {
            tries_other_zones: zones.len() > 1 && !balanced_only,
            must_stay_balanced: balanced_only || !is_suspended(group, "AZRebalance"),
            takes_launch_instances: supports_launch_instances(group)
                && units.is_none()
                && !(zones.len() > 1 && aws_must_pick_zone),
            zones,
            units,
        }
    }

    pub fn allows(&self, group: &Group, request: &LaunchRequest) -> bool {
        self.takes_launch_instances
            && !group.launches_suspended
            && (self.zones.len() < 2 || self.allows_zone(group, request))
    }

    pub fn takes_any_zone(&self) -> bool {
        self.takes_launch_instances && self.zones.len() > 1 && !self.must_stay_balanced
    }

    fn allows_zone(&self, group: &Group, request: &LaunchRequest) -> bool {
        let Some(zone) = request.zone.as_deref() else { return false };
        let size = |zone: &str| group.live().filter(|it| it.zone.as_deref() == Some(zone)).count();
        let after = size(zone) + request.count as usize;
        let mut others = self.zones.iter().filter(|it| *it != zone);
        !self.must_stay_balanced || others.all(|other| after <= size(other) + 1)
    }
}

/// It takes a launch template, no warm pool, and instances that are all spot or all on demand.
fn supports_launch_instances(group: &AutoScalingGroup) -> bool {
    let policy = group.mixed_instances_policy();
    let has_one_market = policy.and_then(|it| it.instances_distribution()).is_none_or(|split| {
        let base = split.on_demand_base_capacity().unwrap_or(0);
        let percent = split.on_demand_percentage_above_base_capacity().unwrap_or(100);
        (percent == 100 || (base, percent) == (0, 0)) && split.distribution_segments().is_empty()
    });
    (group.launch_template().is_some() || policy.is_some())
        && group.warm_pool_configuration().is_none()
        && has_one_market
}
