//! What the generator can put in a case, and the filter that each feature gives work to.

use std::collections::BTreeSet;

use windlass_fit::Filter;

pub type Features = BTreeSet<Feature>;

macro_rules! features {
    ($($filter:ident: $($feature:ident),+;)+) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Feature {
            $($($feature,)+)+
        }

        impl Feature {
            pub const ALL: &[Self] = &[$($(Self::$feature,)+)+];

            pub fn filter(self) -> Filter {
                match self {
                    $($(Self::$feature)|+ => Filter::$filter,)+
                }
            }
        }
    };
}

features! {
    Claims: AnyClaim, EphemeralClaim;
    NodeAffinity: NodeSelector, NodeAffinity, NumericNodeAffinity, NodeNameField;
    Taints: Taint, Toleration;
    Cordon: Cordon;
    VolumeBinding: VolumeNodeAffinity, MigratedNodeAffinity, FreeVolume, PromisedVolume,
        AllowedTopologies, SelectedNode, StorageCapacity;
    VolumeZone: ZoneLabel, BetaZoneLabel;
    Resources: Requests, InitContainer, Sidecar, Overhead, PodLevelRequests, Resize,
        InfeasibleResize, ExtendedResource, HugePages, EphemeralStorage, PodCount;
    Ports: HostPort, HostAddress, HostNetwork, SidecarPort;
    Disks: InlineDisk;
    SinglePodClaims: ReadWriteOncePod;
    AttachLimits: CsiVolume, MigratedVolume, UnboundVolume, EphemeralVolume, AttachedInlineDisk,
        LingeringAttachment;
    AntiAffinity: AntiAffinity, AntiAffinityNamespaces, AntiAffinityLabelKeys;
    OthersAntiAffinity: OthersAntiAffinity;
    Affinity: Affinity, AffinityNamespaces, AffinityLabelKeys;
    Spread: Spread, MinDomains, NodeAffinityPolicy, NodeTaintsPolicy, SpreadLabelKeys,
        TerminatingPod;
    Devices: DeviceRequest, DeviceSelector, AllDevices, MatchAttribute, DistinctAttribute,
        PrioritizedList, AdminAccess, Partitions, ConsumableCapacity, DeviceTaint, DeviceTaintRule,
        DeviceToleration, NetworkDevice, IncompletePool, AllocatedDevice, SharedClaim,
        ClaimFromTemplate, DraExtendedResource;
}
