//! The change that would lift each reason. There is none where waiting is enough, or where the
//! reason's own words name it.

use windlass_fit::{DeviceProblem, Refusal};
use windlass_model::{Amount, CloudErrorKind, Resource, names};

use crate::{
    Blocker, Failure, Halt, JobRisk, LifecycleWait, Limit, Obstacle, PodOutcome, Problem,
    UnremovableReason, Wait,
};

const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";

impl PodOutcome {
    pub fn fix(&self) -> Option<String> {
        Some(match self {
            Self::NoGroup(verdicts) | Self::GangTooLarge { verdicts, .. } => match verdicts.first()
            {
                Some(nearest) => return nearest.obstacle.fix(),
                None => "check --nodes, --node-group-auto-discovery and the groups' tags".into(),
            },
            Self::Halted(halt) => return halt.fix(),
            Self::Expendable { cutoff } => format!("give it a priority of {cutoff} or more"),
            Self::OtherScheduler => "add its scheduler to --allowed-scheduler-names".into(),
            Self::Unevaluated(_) => "raise the minimum size of a group that suits it".into(),
            Self::GangIncomplete { .. } => {
                "create the gang's other pods, or lower its minimum".into()
            }
            Self::Requested(name) => format!("run kubectl describe provisioningrequest {name}"),
            Self::Bought(_)
            | Self::Withheld(_)
            | Self::Coming(_)
            | Self::Learning(_)
            | Self::Fits(_)
            | Self::Stuck { .. }
            | Self::Delayed { .. }
            | Self::AwaitingExpander
            | Self::Deferred => return None,
        })
    }
}

impl Obstacle {
    pub fn fix(&self) -> Option<String> {
        Some(match self {
            Self::AtMaximum(_) => "raise the group's maximum size".into(),
            Self::ClusterLimit(limit) => format!("raise {}", flag_of(limit)),
            Self::Backoff { cause, .. } => return cause.fix(),
            Self::Unmet(_) => "look at the group's launches in the cloud".into(),
            Self::Unhealthy { .. } => "repair or delete the group's unready nodes".into(),
            Self::LaunchesSuspended => "resume the group's launches".into(),
            Self::Problem(problem) => return problem.fix(),
            Self::SchedulerRefused => {
                "read the pod's FailedScheduling events, and compare the group's declared labels \
                 and taints with a real node's"
                    .into()
            }
            Self::ZoneFailed(zone) => format!("add a group of another type in zone {zone}"),
            Self::ZoneOutOfReach(zone) => {
                format!("raise the group's maximum, or add a group for zone {zone} alone")
            }
            Self::Vetoed => "check what the expander makes of this group (--expander)".into(),
            Self::TooSmall { resource: Resource::Pods, .. } => {
                "raise the kubelet's limit of pods, or run fewer DaemonSets".into()
            }
            Self::TooSmall { resource, offers: 0, .. } => {
                format!("add a group whose nodes have {resource} to spare")
            }
            // An `Amount` in Gi may be rounded up, to a request that still would not fit.
            Self::TooSmall { resource: Resource::Memory, offers, .. } => {
                format!("request at most {}Mi memory, or add a group of larger nodes", offers >> 20)
            }
            Self::TooSmall { resource, offers, .. } => format!(
                "request at most {} {resource}, or add a group of larger nodes",
                Amount(resource, *offers)
            ),
            Self::Refused(refusal) => return fix_for_new_node(refusal),
            Self::PassLimit(_) | Self::Unknown { .. } => return None,
        })
    }
}

fn fix_for_new_node(refusal: &Refusal) -> Option<String> {
    Some(match refusal {
        Refusal::NodeSelector { unmet, .. } => {
            format!("change the pod's nodeSelector, or declare {unmet} for a group that has it")
        }
        Refusal::NodeAffinity { .. } => {
            "change the pod's node affinity, or declare the label for a group that has it".into()
        }
        Refusal::Taint(taint) => format!("give the pod a toleration for {taint}"),
        Refusal::Pvc { claim, .. } => format!("run kubectl describe pvc {claim}"),
        Refusal::VolumeAffinity { volume, .. } | Refusal::VolumeZone { volume, .. } => {
            format!("add a group in the zone of {volume}, or declare the labels that it needs")
        }
        Refusal::TopologyNotAllowed { class, .. } => {
            format!("add a group within the allowedTopologies of {class}")
        }
        Refusal::PortTaken { .. } => "give the pod another host port".into(),
        Refusal::AntiAffinity { key, .. }
        | Refusal::OthersAntiAffinity { key, .. }
        | Refusal::Skew { key, .. } => {
            format!("let a group with another {key} grow, or relax the constraint")
        }
        Refusal::SpreadLabelMissing { key } | Refusal::Affinity { key, domain: None } => {
            format!("declare the label {key} for the group")
        }
        Refusal::Affinity { .. } => "start the pods that it has affinity to first".into(),
        Refusal::Devices { problem, .. } => match problem {
            DeviceProblem::TooFew { class, suitable: 0, .. } => format!(
                "check the request's selectors, or add a group with such devices and declare the \
                 resource {}{class} for it",
                names::DEVICE_CLASS_PREFIX
            ),
            DeviceProblem::TooFew { .. } | DeviceProblem::NoCombination => {
                "ask for fewer devices, or add a group whose nodes have more".into()
            }
            DeviceProblem::NoClass(class) => format!("install the driver that provides {class}"),
            DeviceProblem::Selector(_) => {
                "guard each attribute in the selector with has() or a test of device.driver".into()
            }
            DeviceProblem::Missing(_) | DeviceProblem::NoTemplate(_) => {
                "create it, or run windlass doctor to check the permissions".into()
            }
            _ => return None,
        },
        _ => return None,
    })
}

fn flag_of(limit: &Limit) -> &'static str {
    match limit {
        Limit::Nodes(_) => "--max-nodes-total",
        Limit::Cores(_) => "--cores-total",
        Limit::MemoryBytes(_) => "--memory-total",
        Limit::Gpus(..) => "--gpu-total",
        Limit::Quota { .. } => "the CapacityQuota's limit",
    }
}

impl Failure {
    pub fn fix(&self) -> Option<String> {
        match self {
            Self::Request(error) | Self::Launch(error) => fix_for_cloud(error.kind),
            Self::TimedOut(_) => Some(
                "check that the group's instances boot and can join, or raise \
                 --max-node-provision-time"
                    .into(),
            ),
        }
    }
}

impl Problem {
    pub fn fix(&self) -> Option<String> {
        match self {
            Self::Unreadable(error) => fix_for_cloud(error.kind),
            Self::Lifecycle(wait) => wait.fix(),
            Self::RequestStands(_) => Some(
                "mend the group's launches; on AWS, autoscaling:LaunchInstances avoids this".into(),
            ),
            _ => None,
        }
    }
}

fn fix_for_cloud(kind: CloudErrorKind) -> Option<String> {
    let fix = match kind {
        CloudErrorKind::Denied => "grant the permission that the cloud's message names",
        CloudErrorKind::Quota => "raise the quota, or add a group that does not count against it",
        CloudErrorKind::OutOfCapacity => "offer more instance types or zones, or another group",
        _ => return None,
    };
    Some(fix.into())
}

impl Halt {
    pub fn fix(&self) -> Option<String> {
        match self {
            Self::Paused => Wait::Paused.fix(),
            Self::ClusterUnhealthy { .. } => Some("repair or delete the unready nodes".into()),
            Self::NoReadyNodes => Some("set --scale-up-from-zero=true".into()),
        }
    }
}

impl UnremovableReason {
    pub fn fix(&self) -> Option<String> {
        Some(match self {
            Self::Unmanaged => {
                "if windlass should manage it, tag its group or name it in --nodes".into()
            }
            Self::ScaleDownOff => "set --scale-down-enabled=true".into(),
            Self::Halted(halt) => return halt.fix(),
            Self::Annotated | Self::DoNotDisrupt => "remove the annotation".into(),
            Self::Protected => "lift the instance's scale-in protection".into(),
            Self::Unready(_) => "run kubectl describe node, and check its kubelet".into(),
            Self::UnreadyKept => "set --scale-down-unready-enabled=true".into(),
            Self::PaidFor => return None,
            Self::AtMinimum(_) => "lower the group's minimum size".into(),
            Self::ClusterFloor(limit) => format!("lower the minimum in {}", flag_of(limit)),
            Self::Blocked { blocker, .. } => return blocker.fix(),
            Self::NoRoom { .. } | Self::NoMargin(_) => {
                "lower the pod's requests or relax its constraints".into()
            }
            Self::Parted { .. } => {
                "make the pod affinity a preference, or run both in one pod".into()
            }
            Self::Buffer(buffer @ crate::Headroom::Buffer(_)) => format!("shrink {buffer}"),
            Self::Buffer(_) => "lower --learned-headroom-max-cost-percentage".into(),
            Self::Braked(brake) => return LifecycleWait::Braked(brake.clone()).fix(),
            // A node that is well used needs no fix.
            Self::Busy { .. }
            | Self::Starting(_)
            | Self::Suspended
            | Self::Parked
            | Self::GroupHeld(_)
            | Self::Surge
            | Self::ZonalShift(_)
            | Self::Replacing
            | Self::BeingReplaced
            | Self::Awaited(_)
            | Self::Booked(_)
            | Self::RoomRefused(_)
            | Self::Deferred
            | Self::RemovalFailed(_) => return None,
        })
    }
}

impl Blocker {
    pub fn fix(&self) -> Option<String> {
        let vouch = || format!("annotate the pod {SAFE_TO_EVICT}: \"true\"");
        Some(match self {
            Self::Unevaluated(_) => "drain the node by hand".into(),
            Self::OwnerMissing(_) => "delete the pod".into(),
            Self::TooFewReplicas { .. } => "add replicas, or lower --min-replica-count".into(),
            Self::NoController => format!("run it from a Deployment, or {}", vouch()),
            Self::CustomController(_) => vouch(),
            Self::SystemPod => format!("give it a PodDisruptionBudget, or {}", vouch()),
            Self::NotSafeToEvict | Self::DoNotDisrupt(_) => {
                "remove the annotation, or wait for the pod to end".into()
            }
            Self::Job { risk: JobRisk::Unknown, .. } => format!("check the Job, or {}", vouch()),
            Self::Job { .. } => format!(
                "wait for the pod to end, begin the Job's podFailurePolicy with Ignore on {}, or {}",
                names::DISRUPTION_TARGET,
                vouch()
            ),
            Self::LocalStorage(volume) => format!(
                "if the data may be lost, list {volume} in the pod's annotation \
                 {SAFE_TO_EVICT}-local-volumes"
            ),
            Self::WouldReturn => format!(
                "make its tolerations name their keys, or give them the effect NoSchedule and {}",
                vouch()
            ),
            Self::Pdb(pdb) => format!("add healthy replicas, or loosen the budget {pdb}"),
            Self::CannotSurge(_) => format!("take {} off it, so that it is evicted", names::SURGE),
            Self::SharedClaim(_) => {
                "give each pod its own claim, from a ResourceClaimTemplate".into()
            }
            Self::Gang(_) => "wait for the gang to end".into(),
            Self::SeveralBudgets => "narrow the budgets' selectors so that one covers it".into(),
        })
    }
}

impl Wait {
    pub fn fix(&self) -> Option<String> {
        match self {
            Self::Paused => Some(format!("remove {} from windlass's Namespace", names::PAUSE)),
            Self::HourlyCap(_) => Some("raise --max-removals-per-hour".into()),
            _ => None,
        }
    }
}
