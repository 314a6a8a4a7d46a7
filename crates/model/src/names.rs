//! Label, taint and annotation keys that more than one crate reads.

pub const HOSTNAME: &str = "kubernetes.io/hostname";
pub const OS: &str = "kubernetes.io/os";
pub const ARCH: &str = "kubernetes.io/arch";
pub const ZONE: &str = "topology.kubernetes.io/zone";
pub const REGION: &str = "topology.kubernetes.io/region";
pub const INSTANCE_TYPE: &str = "node.kubernetes.io/instance-type";
pub const BETA_OS: &str = "beta.kubernetes.io/os";
pub const BETA_ARCH: &str = "beta.kubernetes.io/arch";
pub const BETA_ZONE: &str = "failure-domain.beta.kubernetes.io/zone";
pub const BETA_REGION: &str = "failure-domain.beta.kubernetes.io/region";
pub const BETA_INSTANCE_TYPE: &str = "beta.kubernetes.io/instance-type";

pub const DELETION_TAINT: &str = "ToBeDeletedByClusterAutoscaler";
pub const CANDIDATE_TAINT: &str = "DeletionCandidateOfClusterAutoscaler";
pub const UNSCHEDULABLE_TAINT: &str = "node.kubernetes.io/unschedulable";
pub const NOT_READY_TAINT: &str = "node.kubernetes.io/not-ready";
/// Keeps a new node closed until its pods are nominated. To any autoscaler it is a startup taint.
pub const HOLD_TAINT: &str = "startup-taint.cluster-autoscaler.kubernetes.io/windlass";
/// Turns the pods of a drain away from a node that is not their planned one.
pub const DIVERSION_TAINT: &str = "status-taint.cluster-autoscaler.kubernetes.io/windlass";
/// AWS Node Termination Handler's taints begin with this.
pub const TERMINATION_HANDLER_PREFIX: &str = "aws-node-termination-handler/";
/// GKE and AKS put these on a node whose machine is about to go down.
pub const MAINTENANCE_TAINTS: [&str; 3] = [
    "cloud.google.com/impending-node-termination",
    "remediator.kubernetes.azure.com/unschedulable",
    "remediator.aks.microsoft.com/unschedulable",
];

/// On a Node: `"true"` keeps it from ever being removed.
pub const SCALE_DOWN_DISABLED: &str = "cluster-autoscaler.kubernetes.io/scale-down-disabled";
/// On a Node or a pod: `"true"` keeps the node from being removed. A pod may give a duration.
pub const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";
/// On a Node: any annotation with this prefix holds the instance for a while after its drain.
pub const DELAY_DELETION_PREFIX: &str = "delay-deletion.cluster-autoscaler.kubernetes.io/";
/// On a Node that is being removed: whose cordon it carries, `ours`, `operator` or `none`.
pub const CORDON_OWNER: &str = "windlass/cordon";
/// On a pod, as an annotation or a label: `"true"` starts its replacement before it is evicted.
pub const SURGE: &str = "windlass/surge";
/// On a pod: what evicting it costs, in the currency of the prices.
pub const EVICTION_COST: &str = "windlass/eviction-cost";
/// On a pod: `"true"` lets a swap move it onto spot although it is a single replica.
pub const ACCEPTS_SPOT: &str = "windlass/spot";
/// On a pod that is released from its ReplicaSet for a surge: the name of that ReplicaSet.
pub const RELEASED_FROM: &str = "windlass/released-from";
/// On the autoscaler's Namespace: `scale-down` or `all`.
pub const PAUSE: &str = "windlass/pause";

/// The condition that a pod gets when it is evicted or preempted, or its node has gone.
pub const DISRUPTION_TARGET: &str = "DisruptionTarget";
/// The conditions that the scheduler and the kubelet give every pod.
pub const POD_LIFECYCLE_CONDITIONS: [&str; 5] =
    ["PodScheduled", "PodReadyToStartContainers", "Initialized", "ContainersReady", "Ready"];
/// On a pod of a Job with `backoffLimitPerIndex`.
pub const INDEX_FAILURE_COUNT: &str = "batch.kubernetes.io/job-index-failure-count";

pub const DEFAULT_SCHEDULER: &str = "default-scheduler";

/// Resources whose presence makes a node a GPU node.
pub const GPU_RESOURCES: [&str; 5] = [
    "nvidia.com/gpu",
    "amd.com/gpu",
    "gpu.intel.com/xe",
    "habana.ai/gaudi",
    "microsoft.com/directx",
];

/// Whether the model keeps a Node annotation. All others are dropped when a Node is decoded.
pub fn is_kept_node_annotation(key: &str) -> bool {
    [SCALE_DOWN_DISABLED, DO_NOT_DISRUPT, CORDON_OWNER].contains(&key)
        || key.starts_with(DELAY_DELETION_PREFIX)
}

/// Prefixes of extended resources that add nothing to a machine's price: network adapters, and
/// device files such as `/dev/fuse` and `/dev/kvm`.
pub const FREE_DEVICE_PREFIXES: [&str; 8] = [
    "vpc.amazonaws.com/",
    "networking.gke.io",
    "rdma/",
    "smarter-devices/",
    "squat.ai/",
    "devic.es/",
    "devices.kubevirt.io/",
    "github.com/fuse",
];

/// Extended resources that a network plug-in gives a node after it has joined, and that no group's
/// definition tells of: security groups for pods, and addresses for Windows pods, on EKS.
pub const NETWORK_RESOURCES: [&str; 2] =
    ["vpc.amazonaws.com/pod-eni", "vpc.amazonaws.com/PrivateIPv4Address"];

/// Before the name of a DeviceClass, this makes an extended resource of it.
pub const DEVICE_CLASS_PREFIX: &str = "deviceclass.resource.kubernetes.io/";

fn has_word(name: &str, words: &[&str]) -> bool {
    name.split(['.', '-']).any(|word| words.contains(&word))
}

/// Whether a DRA driver or a DeviceClass is one for GPUs, by its name, as in `gpu.nvidia.com`.
pub fn is_gpu_driver(name: &str) -> bool {
    has_word(name, &["gpu", "gpus", "mig", "gaudi"])
}

/// Whether a DRA driver's devices add nothing to a machine's price, by its name, as in `dra.net`.
pub fn is_auxiliary_driver(name: &str) -> bool {
    const WORDS: [&str; 12] = [
        "cni",
        "cpu",
        "domain",
        "dranet",
        "efa",
        "memory",
        "network",
        "networking",
        "nic",
        "rdma",
        "sriov",
        "sriovnetwork",
    ];
    let is_for_networks = name == "dra.net" || name.starts_with("net.");
    !is_gpu_driver(name) && (is_for_networks || has_word(name, &WORDS))
}

/// Whether a device's attribute of this name tells one machine's devices from another's.
pub fn is_identifier(attribute: &str) -> bool {
    let short = attribute.rsplit('/').next().unwrap_or_default().to_ascii_lowercase();
    ["uuid", "guid", "serial", "mac"].iter().any(|it| short.contains(it))
        && !short.contains("machine")
}

/// Ends the name of a pod that its controller has yet to make. No real pod has a star in its name.
pub const EXPECTED_POD_SUFFIX: &str = "-*";
