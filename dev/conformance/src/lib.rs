//! One test suite for every implementation of the Cloud port.
//!
//! A provider's tests implement [`Subject`] over their stand-in and call [`suite!`].

pub mod cases;

use windlass_cloud::Cloud;
use windlass_model::GroupId;

/// Every group may have from 0 to this many instances.
pub const MAX_SIZE: u32 = 20;
/// Every group declares this label for its nodes.
pub const LABEL: (&str, &str) = ("team", "shop");
/// Every group declares a taint with this key and value, and the effect `NoSchedule`.
pub const TAINT: (&str, &str) = ("dedicated", "shop");

/// What the cloud lists for one machine and one hour.
pub const PRICE: f64 = 0.064;

/// A group of machines with 2 CPUs and 8 GiB of memory, in one zone.
#[derive(Clone, Debug)]
pub struct GroupSetup {
    /// Lower-case letters, digits and dashes. It starts with `managed-` or `other-`.
    pub name: String,
    /// Its desired size, and the number of instances that already run.
    pub size: u32,
    /// Whether the provider's discovery is to find it.
    pub managed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// Growing is accepted, and no instance can be launched for lack of capacity.
    NoCapacity,
    /// Every call is turned away for its rate.
    Throttled,
    /// Every call is refused for want of a permission.
    Denied,
    /// Writes take effect, and then time out or are never answered.
    LostAnswers,
}

/// A provider, and a hand on the cloud behind it. That cloud should have pages of at most 100
/// groups and, if it pages instances, of fewer than [`MAX_SIZE`] of those.
#[expect(async_fn_in_trait, reason = "no case spawns a task, so no future has to be Send")]
pub trait Subject {
    /// False for a provider that knows no prices.
    const HAS_PRICES: bool = true;

    async fn start(groups: Vec<GroupSetup>) -> Self;

    fn cloud(&self) -> &dyn Cloud;

    /// The id that the provider gives to the group of this name.
    fn id(&self, name: &str) -> GroupId {
        name.into()
    }

    /// What the cloud itself holds for the group, whatever the provider says.
    fn truth(&self, name: &str) -> Truth;

    /// Lets the cloud get on with launches, removals and operations, and the provider's caches
    /// expire. A case calls it again and again while it waits.
    async fn pass_time(&self);

    /// The fault lasts until another, or none, is set.
    fn set_fault(&self, fault: Option<Fault>);

    /// Deletes a group behind the provider's back.
    fn delete_group(&self, name: &str);
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Truth {
    pub desired: u32,
    /// The `spec.providerID` of each instance that runs and is not being removed, oldest first.
    pub running: Vec<String>,
}

/// Declares one test for each case, run against the given [`Subject`].
#[macro_export]
macro_rules! suite {
    ($subject:ty) => {
        $crate::suite!(
            $subject;
            only_managed_groups_are_found,
            long_lists_are_read_to_their_end,
            an_empty_group_has_a_template,
            every_group_has_the_price_of_one_node,
            a_price_that_cannot_be_had_is_not_made_up,
            a_group_grows,
            a_direct_launch_is_relative_and_safe_to_repeat,
            a_cloud_that_rules_out_a_surplus_lets_no_stale_write_make_one,
            the_named_instance_is_removed_and_no_other,
            drained_nodes_are_removed_together,
            a_failed_launch_is_reported_and_can_be_taken_back,
            a_throttled_call_has_no_effect,
            a_denied_call_has_no_effect,
            a_write_that_timed_out_takes_effect_once,
            a_group_deleted_from_outside_is_gone
        );
    };
    ($subject:ty; $($case:ident),+) => {$(
        #[tokio::test]
        async fn $case() {
            $crate::cases::$case::<$subject>().await;
        }
    )+};
}
