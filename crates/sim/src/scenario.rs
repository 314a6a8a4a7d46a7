//! What is simulated: groups, objects, and what happens to them when.

use std::{sync::Arc, time::Duration};

use smart_default::SmartDefault;
use windlass_model::{
    AttachLimit, CloudError, CloudErrorKind, DeclaredTemplate, FailureRules, Firing, Group,
    GroupId, InterruptionKind, Job, Kind, Labels, NodeFault, Object, ObjectKey, OwnerKind, Pause,
    Pod, Pvc, Resource, ResourceSlice, Resources, SchedulerProfile, Selector, Sym, Taint,
    Timestamp, names,
};

#[derive(Clone, Debug, SmartDefault)]
pub struct Scenario {
    /// The time of day at which the run begins. All other times count from here.
    #[default(Timestamp::constant(1_767_225_600, 0))]
    pub start: Timestamp,
    #[default(Duration::from_secs(3600))]
    pub duration: Duration,
    pub seed: u64,
    pub latency: Latency,
    pub groups: Vec<GroupSpec>,
    /// What exists at the start. Pods that find room on the first nodes are already running.
    pub objects: Vec<Manifest>,
    pub changes: Vec<(Duration, Step)>,
    pub faults: Vec<Fault>,
    pub scheduler_profile: SchedulerProfile,
    pub price_file: Option<std::sync::Arc<windlass_cloud::PriceFile>>,
}

/// Typical delays. Each one is drawn anew, from half to one and a half times its value.
#[derive(Clone, Debug, SmartDefault)]
pub struct Latency {
    /// A round trip to the cloud.
    #[default(Duration::from_millis(200))]
    pub cloud: Duration,
    /// A round trip to the API server.
    #[default(Duration::from_millis(20))]
    pub api: Duration,
    /// From a change in the cluster to its arrival at the autoscaler.
    #[default(Duration::from_millis(50))]
    pub watch: Duration,
    /// From the scheduler's choice of a node to the binding.
    #[default(Duration::from_millis(100))]
    pub bind: Duration,
    /// From the start of a launch until the instance is listed, or the launch has failed.
    #[default(Duration::from_secs(3))]
    pub launch: Duration,
}

#[derive(Clone, Debug)]
pub struct GroupSpec {
    /// The group as the cloud describes it at the start. Each of its `instances` belongs to the
    /// Node in [`Scenario::objects`] with its provider id, if there is one. What they leave of
    /// `desired` is made up with nodes that are Ready from the start.
    pub group: Group,
    pub boot: Boot,
    /// The autoscaler may launch instances directly, as with `autoscaling:LaunchInstances`.
    pub launches_directly: bool,
}

/// What a group's nodes really come up with, where the template does not tell.
#[derive(Clone, Debug, SmartDefault)]
pub struct Boot {
    /// From the start of a launch until the Node is Ready. It registers a little earlier.
    #[default(Duration::from_secs(60))]
    pub delay: Duration,
    /// Laid over the template's estimate and declared resources.
    pub allocatable: Resources,
    /// Laid over the template's labels.
    pub labels: Labels,
    /// Added to the template's taints.
    pub taints: Vec<Taint>,
    /// Taints that a node registers with, and loses `startup_delay` after it is Ready.
    pub startup_taints: Vec<Taint>,
    #[default(Duration::from_secs(30))]
    pub startup_delay: Duration,
    pub attach_limits: Vec<AttachLimit>,
    /// How long after Ready its GPUs and other devices are advertised.
    pub device_delay: Duration,
    /// What its DRA drivers publish, after the same delay. Names and places are filled in.
    pub slices: Vec<Arc<ResourceSlice>>,
}

impl Boot {
    /// A node with a DRA driver has no device plugin for its GPUs, unless `allocatable` says so.
    pub fn advertises(&self, resource: &Resource) -> bool {
        !resource.name().starts_with(names::DEVICE_CLASS_PREFIX)
            && (!resource.is_gpu() || self.slices.is_empty() || self.allocatable.get(resource) > 0)
    }

    /// What a node of this template really has for pods.
    pub fn allocatable_with(&self, template: &DeclaredTemplate) -> Resources {
        let layers =
            [&template.capacity, &template.estimate, &template.declared, &self.allocatable];
        let mut allocatable: Resources = layers
            .into_iter()
            .flat_map(Resources::iter)
            .filter(|it| self.advertises(&it.0))
            .collect();
        if allocatable.pods == 0 {
            allocatable.pods = 110;
        }
        allocatable
    }
}

/// Something that can be applied to the cluster.
#[derive(Clone, Debug)]
pub enum Manifest {
    /// Taken as it is. A pod joins the workload that its owner names; if there is no such workload,
    /// an owned pod is replaced by a copy of itself when it is lost. A DaemonSet runs its pods. A
    /// Budget lets as many pods be unavailable as it allows disruptions.
    Object(Object),
    Workload(Workload),
    Pdb(PdbSpec),
    /// A PodTemplate of this pod's name, for CapacityBuffers and ProvisioningRequests.
    Template(Arc<Pod>),
}

/// A controller and the pods it keeps. Applied again with another pod, it replaces them one by one.
#[derive(Clone, Debug)]
pub struct Workload {
    /// A Deployment is a ReplicaSet of the same name.
    pub kind: OwnerKind,
    pub name: Sym,
    /// A Job's parallelism. A DaemonSet ignores it.
    pub replicas: u32,
    /// The model for its pods, which also gives the namespace. Name, owner and state are ignored.
    pub pod: Arc<Pod>,
    pub claim_templates: Vec<ClaimTemplate>,
    /// From a pod's binding until it is ready.
    pub ready_after: Duration,
    /// How long a pod takes to exit when told to. Its grace period cuts this short.
    pub stop_after: Duration,
    /// For a Job: how long a pod runs before it succeeds. `None` is for ever.
    pub run_time: Option<Duration>,
    /// For a Job: how many pods must succeed. `None` is as many as `replicas`.
    pub completions: Option<u32>,
    /// For a Job: what makes it fail.
    pub failure: JobFailure,
    /// Makes a Job the template of a CronJob, which starts none without a `run_time`.
    pub cron: Option<(Firing, Concurrency)>,
}

/// What a CronJob does at its time while an earlier Job of it runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Concurrency {
    Allow,
    Forbid,
    Replace,
}

/// A Job's rules for failed pods, and where it stands at the start.
#[derive(Clone, Debug)]
pub struct JobFailure {
    pub job: Job,
    pub max_failed_indexes: Option<u32>,
    pub failed_indexes: u32,
    /// `podReplacementPolicy: Failed`, which a `podFailurePolicy` implies.
    pub awaits_termination: bool,
}

impl From<FailureRules> for JobFailure {
    fn from(rules: FailureRules) -> Self {
        let awaits_termination = !rules.policy.is_empty();
        Self { job: rules.into(), max_failed_indexes: None, failed_indexes: 0, awaits_termination }
    }
}

impl Workload {
    pub fn new(kind: OwnerKind, name: impl Into<Sym>, replicas: u32, pod: Arc<Pod>) -> Self {
        Self {
            kind,
            name: name.into(),
            replicas,
            pod,
            claim_templates: Vec::new(),
            ready_after: Duration::from_secs(5),
            stop_after: Duration::from_secs(5),
            run_time: None,
            completions: None,
            failure: FailureRules::default().into(),
            cron: None,
        }
    }

    pub fn key(&self) -> ObjectKey {
        ObjectKey::new(&self.pod.key.namespace, &self.name)
    }
}

/// A claim that each pod gets for itself.
#[derive(Clone, Debug)]
pub struct ClaimTemplate {
    /// Its `name` is the template's, or the ephemeral volume's.
    pub claim: Pvc,
    /// A generic ephemeral volume, `POD-NAME`, which goes with its pod. Otherwise `NAME-POD`.
    pub ephemeral: bool,
}

/// A PodDisruptionBudget, whose status the simulator keeps.
#[derive(Clone, Debug)]
pub struct PdbSpec {
    pub key: ObjectKey,
    /// `None` matches no pod.
    pub selector: Option<Selector>,
    pub rule: PdbRule,
    /// `unhealthyPodEvictionPolicy: AlwaysAllow`
    pub always_allow_unready: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PdbRule {
    MinAvailable(Portion),
    MaxUnavailable(Portion),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Portion {
    Pods(u32),
    /// Of the pods that their controllers want, rounded up.
    Percent(u32),
}

/// Something an operator does. A step whose target does not exist is noted in the timeline.
#[derive(Clone, Debug)]
pub enum Step {
    Apply(Manifest),
    /// Deleting a workload deletes its pods.
    Delete(Kind, ObjectKey),
    Scale {
        workload: ObjectKey,
        replicas: u32,
    },
    Cordon {
        node: NodeRef,
        cordoned: bool,
    },
    /// `None` removes the annotation.
    Annotate {
        node: NodeRef,
        key: Sym,
        value: Option<Sym>,
    },
    /// Puts a taint on, or takes it off.
    Taint {
        node: NodeRef,
        taint: Taint,
        on: bool,
    },
    /// Waits for the next eviction from a node with more pods to lose, and calls that drain off.
    CallOff(CallOff),
    /// Sets the brake on the autoscaler's namespace.
    Pause(Pause),
    /// Sets a group's desired size from outside.
    Resize {
        group: GroupId,
        desired: u32,
    },
    /// Adds a group, or gives one new limits, options, template and boot. It keeps its instances.
    Define(Box<GroupSpec>),
    /// Gives a group a new image, which outdates its instances.
    NewImage(GroupId),
}

/// The ways in which an operator stops a drain.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallOff {
    /// Sets this annotation to `"true"`.
    AnnotateNode(&'static str),
    /// Gives one of the pods `karpenter.sh/do-not-disrupt: "true"`.
    AnnotatePod,
    LiftTaint,
    /// Pauses scale-down for this long.
    Pause(Duration),
}

#[derive(Clone, Debug, PartialEq)]
pub enum NodeRef {
    /// The simulator names the nodes it makes `GROUP-1`, `GROUP-2` and so on.
    Named(Sym),
    /// One drawn at the time, from that group or from all nodes.
    Any(Option<GroupId>),
}

#[derive(Clone, Debug)]
pub struct Fault {
    pub at: Duration,
    /// Ignored by the faults that are over at once.
    pub lasts: Duration,
    pub kind: FaultKind,
}

/// A `group` of `None` is every group. A `rate` is the share of calls that are hit, from 0 to 1.
#[derive(Clone, Debug, PartialEq)]
pub enum FaultKind {
    /// Launches fail with this error, and the cloud keeps trying.
    LaunchFailure {
        group: Option<GroupId>,
        error: CloudError,
    },
    /// The cloud has only so many instances for the group, and fails the launch of more.
    Shortage {
        group: GroupId,
        instances: u32,
    },
    /// Cloud calls are turned away.
    Throttle {
        rate: f64,
    },
    /// Cloud calls are refused for want of a permission.
    Deny {
        rate: f64,
    },
    /// Writes to the cloud take effect, and the caller gets a timeout.
    LostReply {
        rate: f64,
    },
    /// Cloud calls have no effect and are never answered.
    Hang {
        rate: f64,
    },
    /// Cloud reads show the groups as they were up to `age` ago.
    StaleReads {
        age: Duration,
    },
    UnreadableGroup {
        group: GroupId,
    },
    /// Instances launched meanwhile never register.
    NeverJoin {
        group: Option<GroupId>,
    },
    /// Instances launched meanwhile are listed, die before they register, and are replaced.
    DieBeforeJoining {
        group: Option<GroupId>,
        /// The cloud calls that a failed launch.
        reported: bool,
    },
    /// Nothing launches in one zone. By itself, the cloud turns to a group's other zones.
    ZoneFailure {
        group: Option<GroupId>,
        zone: Sym,
    },
    /// The node stops reporting. After five minutes its pods are deleted.
    UnreadyNode {
        node: NodeRef,
    },
    /// The cloud takes the node's instance away and starts another. Over at once.
    SpotReclaim {
        node: NodeRef,
    },
    /// The cloud warns that it will take the node's instance, and does so after `notice`. The warning
    /// goes to the interruption queue, or to a termination `handler` that taints and drains the node.
    Interruption {
        node: NodeRef,
        kind: InterruptionKind,
        notice: Duration,
        handler: bool,
    },
    /// A monitoring agent reports this of the node.
    NodeCondition {
        node: NodeRef,
        fault: &'static NodeFault,
    },
    /// The group gets a new image that is broken, and when this is over, a good one.
    BadImage {
        group: GroupId,
        flaw: ImageFlaw,
    },
    ZonalShift {
        zone: Sym,
    },
    /// The cloud takes each of the group's instances away with a chance of `share`, and has no
    /// capacity for it while this lasts.
    SpotOutage {
        group: GroupId,
        share: f64,
    },
    /// Somebody else changes a group's desired size, within its limits. Over at once.
    OutsideResize {
        group: GroupId,
        by: i32,
    },
    /// Watches deliver nothing, and then list everything again.
    WatchGap,
    /// Calls to the API server fail, half of the writes after taking effect.
    ApiErrors {
        rate: f64,
    },
    /// The Lease cannot be renewed.
    LeaseLoss,
    /// The autoscaler's time of day is off by this many seconds, and then jumps back.
    ClockJump {
        seconds: i64,
    },
    /// The autoscaler is killed, and started again after `lasts`.
    Kill {
        when: KillPoint,
    },
    /// The stored state is spoiled, until the next save replaces it. Over at once.
    DamagedState {
        damage: Damage,
    },
    /// The scheduler refuses this workload's pods on these nodes, for a reason no filter shows.
    SchedulerRefuses {
        workload: ObjectKey,
        group: Option<GroupId>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ImageFlaw {
    NeverJoins,
    /// Its nodes are Ready, and no pod turns ready on them.
    PodsFail,
}

pub fn no_capacity() -> CloudError {
    CloudError::new(CloudErrorKind::OutOfCapacity, "InsufficientInstanceCapacity", "none is left")
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KillPoint {
    Now,
    /// While the nth call from now to the cloud or the API server is in flight, counting from 1.
    /// Calls for the stored state do not count.
    Call(u32),
    /// The same, counting only writes.
    Write(u32),
    /// At the nth write of the stored state from now, counting from 1.
    StateWrite(u32, CallStage),
    /// As soon as a node has been tainted for removal.
    Taint,
    /// So long after a swap that launches nodes has begun.
    Swap(Duration),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallStage {
    /// The call is never sent.
    Leaving,
    /// The call takes effect after its sender has died.
    InFlight,
    /// The call has taken effect, and its sender does not hear of it.
    Returning,
}

impl CallStage {
    pub const ALL: [Self; 3] = [Self::Leaving, Self::InFlight, Self::Returning];
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Damage {
    CutShort,
    Garbage,
    /// As a later release might write it.
    NewerVersion,
    Deleted,
}

impl Damage {
    pub const ALL: [Self; 4] = [Self::CutShort, Self::Garbage, Self::NewerVersion, Self::Deleted];
}

impl From<Object> for Manifest {
    fn from(object: Object) -> Self {
        Self::Object(object)
    }
}

impl From<Pod> for Manifest {
    fn from(pod: Pod) -> Self {
        Self::Object(pod.into())
    }
}

impl From<Workload> for Manifest {
    fn from(workload: Workload) -> Self {
        Self::Workload(workload)
    }
}

impl From<PdbSpec> for Manifest {
    fn from(pdb: PdbSpec) -> Self {
        Self::Pdb(pdb)
    }
}
