//! The fields of Kubernetes objects that a simulation reads.
//!
//! A snapshot saves these, the ones that a run reports as not simulated, and nothing else. A key
//! that is a slip for one that is read is a mistake.

use windlass_model::Kind;

pub struct Schema {
    read: &'static [(&'static str, Part)],
    /// Kubernetes' other keys here, separated by spaces. `*` is any key.
    unread: &'static str,
    /// The keys here that bear on scheduling or eviction and are not simulated, separated by
    /// spaces. `KEY=VALUE` gives the one value that the simulator does act on.
    unsimulated: &'static str,
}

#[derive(Clone, Copy)]
pub enum Part {
    /// Text, or a list or mapping of it.
    Text,
    /// A number, a boolean or a quantity, or a list or mapping of them.
    Typed,
    /// Text, even if it looks like a number.
    Verbatim,
    Annotations,
    /// A mapping, or a list of them.
    Fields(&'static Schema),
}

impl Schema {
    pub fn part(&self, key: &str) -> Option<Part> {
        self.read.iter().find(|(name, _)| *name == key).map(|(_, part)| *part)
    }

    pub fn ignores(&self, key: &str) -> bool {
        self.unread.split(' ').any(|name| name == key || name == "*")
            || self.unsimulated(key).is_some()
    }

    /// For a key that is not simulated, the value with which that makes no difference, or "".
    pub fn unsimulated(&self, key: &str) -> Option<&'static str> {
        let mut entries =
            self.unsimulated.split_whitespace().map(|it| it.split_once('=').unwrap_or((it, "")));
        entries.find(|(name, _)| *name == key).map(|(_, harmless)| harmless)
    }

    pub fn keys(&self) -> Vec<&'static str> {
        self.read.iter().map(|(name, _)| *name).collect()
    }

    pub fn of(kind: Kind) -> &'static Schema {
        match kind {
            Kind::Node => &NODE,
            Kind::Pod => &POD,
            Kind::ReplicaSet
            | Kind::ReplicationController
            | Kind::StatefulSet
            | Kind::DaemonSet
            | Kind::Job => &WORKLOAD,
            Kind::Pdb => &BUDGET,
            Kind::Namespace => &NAMESPACE,
            Kind::Pvc => &CLAIM,
            Kind::Volume => &PERSISTENT_VOLUME,
            Kind::StorageClass => &STORAGE_CLASS,
            Kind::CsiNode | Kind::CsiDriver | Kind::Attachment => &CSI_OBJECT,
            Kind::StorageCapacity => &STORAGE_CAPACITY,
            Kind::PriorityConfig => &CONFIG_MAP,
            Kind::Buffer => &BUFFER,
            Kind::ResourceSlice => &SLICE,
            Kind::DeviceClass => &DEVICE_CLASS,
            Kind::DeviceTaintRule => &TAINT_RULE,
            Kind::ResourceClaim => &RESOURCE_CLAIM,
            Kind::ClaimTemplate => &CLAIM_TEMPLATE,
            Kind::PodGroup
            | Kind::Workload
            | Kind::CoschedulingPodGroup
            | Kind::VolcanoPodGroup => &POD_GROUP,
            Kind::PodTemplate => &POD_TEMPLATE,
            Kind::ProvisioningRequest => &REQUEST,
            Kind::CapacityQuota | Kind::ResourceQuota => &QUOTA,
        }
    }
}

pub const DEFAULT_CLASS: [&str; 2] = [
    "storageclass.kubernetes.io/is-default-class",
    "storageclass.beta.kubernetes.io/is-default-class",
];

pub fn is_read_annotation(key: &str) -> bool {
    const PREFIXES: [&str; 3] = [
        "cluster-autoscaler.kubernetes.io/",
        windlass_model::names::DELAY_DELETION_PREFIX,
        "windlass/",
    ];
    const KEYS: [&str; 12] = [
        "autoscaling.x-k8s.io/consume-provisioning-request",
        "scheduling.k8s.io/group-name",
        "scheduling.volcano.sh/group-name",
        windlass_model::names::DO_NOT_DISRUPT,
        windlass_model::names::INDEX_FAILURE_COUNT,
        "kubernetes.io/config.mirror",
        "pv.kubernetes.io/bind-completed",
        "volume.kubernetes.io/selected-node",
        "volume.beta.kubernetes.io/storage-class",
        "storage.alpha.kubernetes.io/migrated-plugins",
        DEFAULT_CLASS[0],
        DEFAULT_CLASS[1],
    ];
    KEYS.contains(&key) || PREFIXES.iter().any(|prefix| key.starts_with(prefix))
}

/// Whether a key means something in a workload, so that it is misplaced where it means nothing.
pub fn is_workload_key(key: &str) -> bool {
    let levels =
        [&WORKLOAD, &METADATA, &WORKLOAD_SPEC, &POD_SPEC, &CONTAINER, &RESOURCES, &AFFINITY];
    key == "cpu" || key == "memory" || levels.iter().any(|schema| schema.part(key).is_some())
}

/// Rows of `NAME { key, key: SCHEMA } "unread keys", "unsimulated keys";`.
macro_rules! schemas {
    ($($name:ident { $($key:ident $(: $part:ident)?),* } $unread:literal $(, $unsimulated:literal)?;)+) => {$(
        pub static $name: Schema = Schema {
            read: &[$((stringify!($key), schemas!(@part $($part)?))),*],
            unread: $unread,
            unsimulated: concat!("" $(, $unsimulated)?),
        };
    )+};
    (@part) => { Part::Text };
    (@part TYPED) => { Part::Typed };
    (@part ANNOTATIONS) => { Part::Annotations };
    (@part $schema:ident) => { Part::Fields(&$schema) };
}

schemas! {
    PRESENCE {} "*";
    PHASE { phase } "*";
    METADATA {
        name, namespace, uid, creationTimestamp, deletionTimestamp, labels, finalizers,
        annotations: ANNOTATIONS, ownerReferences: OWNER
    } "deletionGracePeriodSeconds generateName generation managedFields resourceVersion \
       selfLink";
    OWNER { apiVersion, kind, name, uid, controller: TYPED } "blockOwnerDeletion";
    SELECTOR { matchLabels, matchExpressions: EXPRESSION } "";
    EXPRESSION { key, operator, values } "";

    NODE { apiVersion, kind, metadata: METADATA, spec: NODE_SPEC, status: NODE_STATUS } "";
    NODE_SPEC { providerID, unschedulable: TYPED, taints: TAINT }
        "configSource externalID podCIDR podCIDRs", "podPreemptionPolicy";
    TAINT { key, value, effect } "timeAdded";
    NODE_STATUS { capacity: TYPED, allocatable: TYPED, conditions: CONDITION }
        "*", "declaredFeatures";
    CONDITION { type, status, reason, lastTransitionTime } "*";

    POD { apiVersion, kind, metadata: METADATA, spec: POD_SPEC, status: POD_STATUS } "";
    POD_SPEC {
        containers: CONTAINER, initContainers: CONTAINER, resources: RESOURCES, overhead: TYPED,
        nodeName, nodeSelector, affinity: AFFINITY, tolerations: TOLERATION,
        topologySpreadConstraints: SPREAD, volumes: VOLUME, hostNetwork: TYPED, schedulerName,
        priority: TYPED, priorityClassName, preemptionPolicy,
        terminationGracePeriodSeconds: TYPED,
        schedulingGates: PRESENCE, resourceClaims: POD_CLAIM, restartPolicy, hostUsers: TYPED,
        schedulingGroup: POD_GROUP_NAME, workloadRef: POD_GROUP_NAME
    } "automountServiceAccountToken dnsConfig dnsPolicy enableServiceLinks ephemeralContainers \
       hostAliases hostIPC hostPID hostname hostnameOverride imagePullSecrets os securityContext \
       serviceAccount serviceAccountName setHostnameAsFQDN shareProcessNamespace subdomain",
      "activeDeadlineSeconds evictionResponders readinessGates runtimeClassName \
       schedulerName=default-scheduler";
    POD_CLAIM { name, resourceClaimName, resourceClaimTemplateName } "requestMappings source";
    POD_GROUP_NAME { name, podGroup, podGroupName, podGroupReplicaKey } "";
    CONTAINER {
        name, resources: RESOURCES, ports: PORT, restartPolicy, restartPolicyRules: RESTART_RULE
    } "args command env envFrom image imagePullPolicy lifecycle livenessProbe readinessProbe \
         resizePolicy securityContext startupProbe stdin stdinOnce \
         terminationMessagePath terminationMessagePolicy tty volumeDevices volumeMounts workingDir";
    RESTART_RULE { action } "*";
    RESOURCES { requests: TYPED, limits: TYPED } "claims";
    PORT { containerPort: TYPED, hostPort: TYPED, hostIP, protocol } "name";
    POD_STATUS {
        phase, nominatedNodeName, conditions: CONDITION, containerStatuses: CONTAINER_STATUS,
        initContainerStatuses: CONTAINER_STATUS, startTime, allocatedResources: TYPED,
        resources: RESOURCES, extendedResourceClaimStatus: POD_CLAIM,
        resourceClaimStatuses: POD_CLAIM
    } "*";
    CONTAINER_STATUS {
        name, allocatedResources: TYPED, resources: RESOURCES, restartCount: TYPED
    } "*";

    AFFINITY {
        nodeAffinity: NODE_AFFINITY, podAffinity: POD_AFFINITY, podAntiAffinity: POD_AFFINITY
    } "";
    NODE_AFFINITY { requiredDuringSchedulingIgnoredDuringExecution: NODE_SELECTOR }
        "", "preferredDuringSchedulingIgnoredDuringExecution";
    NODE_SELECTOR { nodeSelectorTerms: NODE_TERM } "";
    NODE_TERM { matchExpressions: EXPRESSION, matchFields: EXPRESSION } "";
    POD_AFFINITY { requiredDuringSchedulingIgnoredDuringExecution: POD_TERM }
        "", "preferredDuringSchedulingIgnoredDuringExecution";
    POD_TERM {
        labelSelector: SELECTOR, namespaceSelector: SELECTOR, namespaces, topologyKey,
        matchLabelKeys, mismatchLabelKeys
    } "";
    SPREAD {
        labelSelector: SELECTOR, matchLabelKeys, maxSkew: TYPED, minDomains: TYPED,
        nodeAffinityPolicy, nodeTaintsPolicy, topologyKey, whenUnsatisfiable
    } "", "whenUnsatisfiable=DoNotSchedule";
    TOLERATION { key, operator, value, effect, tolerationSeconds: TYPED } "";

    VOLUME {
        name, hostPath: PRESENCE, emptyDir: EMPTY_DIR, persistentVolumeClaim: CLAIM_SOURCE,
        ephemeral: EPHEMERAL, awsElasticBlockStore: DISK, gcePersistentDisk: DISK, azureDisk: DISK,
        cinder: DISK, portworxVolume: DISK, iscsi: DISK, rbd: DISK
    } "azureFile cephfs configMap csi downwardAPI fc flexVolume flocker gitRepo glusterfs image \
       nfs photonPersistentDisk projected quobyte scaleIO secret storageos vsphereVolume";
    EMPTY_DIR { medium } "*";
    CLAIM_SOURCE { claimName } "readOnly";
    EPHEMERAL { volumeClaimTemplate: CLAIM } "";
    DISK { volumeID, pdName, diskURI, iqn, monitors, pool, image, readOnly: TYPED } "*";

    WORKLOAD { apiVersion, kind, metadata: METADATA, spec: WORKLOAD_SPEC, status: PROGRESS } "";
    WORKLOAD_SPEC {
        replicas: TYPED, parallelism: TYPED, completions: TYPED, suspend: TYPED, template: TEMPLATE,
        volumeClaimTemplates: CLAIM, backoffLimit: TYPED, backoffLimitPerIndex: TYPED,
        maxFailedIndexes: TYPED, podFailurePolicy: FAILURE_POLICY, podReplacementPolicy,
        podManagementPolicy, manualSelector: TYPED
    } "completionMode progressDeadlineSeconds revisionHistoryLimit selector serviceName \
       ttlSecondsAfterFinished",
      "activeDeadlineSeconds managedBy=kubernetes.io/job-controller minReadySeconds=0 ordinals \
       paused=false persistentVolumeClaimRetentionPolicy scheduling strategy successPolicy \
       updateStrategy";
    CRON_JOB { apiVersion, kind, metadata: METADATA, spec: CRON_JOB_SPEC } "status";
    CRON_JOB_SPEC { schedule, timeZone, suspend: TYPED, concurrencyPolicy, jobTemplate: WORKLOAD }
        "failedJobsHistoryLimit startingDeadlineSeconds successfulJobsHistoryLimit";
    TEMPLATE { metadata: METADATA, spec: POD_SPEC } "";
    PROGRESS {
        active: TYPED, succeeded: TYPED, failed: TYPED, failedIndexes,
        uncountedTerminatedPods: UNCOUNTED, conditions: CONDITION
    } "*";
    UNCOUNTED { failed } "succeeded";
    FAILURE_POLICY { rules: FAILURE_RULE } "";
    FAILURE_RULE { action, onExitCodes: EXIT_CODES, onPodConditions: CONDITION_PATTERN } "name";
    EXIT_CODES { containerName, operator, values: TYPED } "";
    CONDITION_PATTERN { type, status } "";

    BUDGET { apiVersion, kind, metadata: METADATA, spec: BUDGET_SPEC } "status";
    BUDGET_SPEC {
        selector: SELECTOR, minAvailable: TYPED, maxUnavailable: TYPED, unhealthyPodEvictionPolicy
    } "";
    NAMESPACE { apiVersion, kind, metadata: METADATA } "spec status";
    CONFIG_MAP { apiVersion, kind, metadata: METADATA, data: PRIORITIES } "binaryData immutable";
    PRIORITY_CLASS {
        apiVersion, kind, metadata: METADATA, value: TYPED, globalDefault: TYPED, preemptionPolicy
    } "description";
    PRIORITIES { priorities } "";

    POD_TEMPLATE { apiVersion, kind, metadata: METADATA, template: TEMPLATE } "";
    BUFFER { apiVersion, kind, metadata: METADATA, spec: BUFFER_SPEC, status: BUFFER_STATUS } "";
    BUFFER_SPEC {
        provisioningStrategy, podTemplateRef: REFERENCE, scalableRef: REFERENCE, replicas: TYPED,
        percentage: TYPED, limits: TYPED
    } "";
    BUFFER_STATUS { podTemplateRef: REFERENCE, replicas: TYPED, conditions: CONDITION } "*";
    REFERENCE { apiGroup, kind, name } "";

    SLICE { apiVersion, kind, metadata: METADATA, spec: SLICE_SPEC } "";
    SLICE_SPEC {
        driver, pool: POOL, nodeName, nodeSelector: NODE_SELECTOR, allNodes: TYPED,
        perDeviceNodeSelection: TYPED, sharedCounters: COUNTERS, devices: DEVICE
    } "partitionTypeAttribute skipNodeOperations";
    POOL { name, generation: TYPED, resourceSliceCount: TYPED } "";
    COUNTERS { name, counterSet, counters: TYPED } "";
    DEVICE {
        name, count: TYPED, attributes: TYPED, capacity: TYPED, consumesCounters: COUNTERS, nodeName,
        nodeSelector: NODE_SELECTOR, allNodes: TYPED, taints: TAINT, bindsToNode: TYPED,
        bindingConditions, allowMultipleAllocations: TYPED
    } "bindingFailureConditions", "nodeAllocatableResources nodeAllocatableResourceMappings";
    DEVICE_CLASS { apiVersion, kind, metadata: METADATA, spec: DEVICE_CLASS_SPEC } "";
    DEVICE_CLASS_SPEC { selectors: DEVICE_SELECTOR, extendedResourceName }
        "config", "extendedResourceRequest";
    DEVICE_SELECTOR { cel: CEL } "";
    CEL { expression } "";
    TAINT_RULE { apiVersion, kind, metadata: METADATA, spec: TAINT_RULE_SPEC } "status";
    TAINT_RULE_SPEC { deviceSelector: DEVICE_RESULT, taint: TAINT } "";
    CLAIM_TEMPLATE { apiVersion, kind, metadata: METADATA, spec: RESOURCE_CLAIM } "";
    RESOURCE_CLAIM {
        apiVersion, kind, metadata: METADATA, spec: RESOURCE_CLAIM_SPEC, status: CLAIM_STATUS
    } "";
    RESOURCE_CLAIM_SPEC { devices: DEVICE_CLAIM } "";
    DEVICE_CLAIM { requests: DEVICE_REQUEST, constraints: DEVICE_CONSTRAINT } "config";
    DEVICE_REQUEST { name, exactly: EXACT_REQUEST, firstAvailable: EXACT_REQUEST } "";
    EXACT_REQUEST {
        name, deviceClassName, selectors: DEVICE_SELECTOR, allocationMode, count: TYPED,
        adminAccess: TYPED, tolerations: TOLERATION, capacity: RESOURCES
    } "";
    DEVICE_CONSTRAINT { requests, matchAttribute, distinctAttribute } "";
    CLAIM_STATUS { allocation: ALLOCATION, reservedFor: PRESENCE } "*";
    ALLOCATION { devices: DEVICE_RESULTS, nodeSelector: NODE_SELECTOR } "*";
    DEVICE_RESULTS { results: DEVICE_RESULT } "*";
    DEVICE_RESULT {
        driver, pool, device, adminAccess: TYPED, shareID, consumedCapacity: TYPED
    } "*";

    POD_GROUP { apiVersion, kind, metadata: METADATA, spec: POD_GROUP_SPEC, status: POD_GROUP_STATUS } "";
    POD_GROUP_STATUS { succeeded: TYPED } "*";
    POD_GROUP_SPEC {
        minMember: TYPED, schedulingPolicy: TYPED, schedulingConstraints, podGroups: WORKLOAD_GROUP
    } "*", "minResources minTaskMember networkTopology resourceClaims subGroupPolicy";
    WORKLOAD_GROUP { name, policy: TYPED } "*";
    REQUEST { apiVersion, kind, metadata: METADATA, spec: REQUEST_SPEC, status: CONDITIONS } "";
    REQUEST_SPEC { provisioningClassName, parameters, podSets: POD_SET } "";
    POD_SET { podTemplateRef: REFERENCE, count: TYPED } "";
    CONDITIONS { conditions: CONDITION } "*";
    QUOTA { apiVersion, kind, metadata: METADATA, spec: QUOTA_SPEC } "status";
    QUOTA_SPEC { selector: SELECTOR, limits: QUOTA_LIMITS } "";
    QUOTA_LIMITS { resources: TYPED } "";
    SCHEDULER { apiVersion, kind, profiles: PROFILE, extenders: EXTENDER } "*";
    EXTENDER { managedResources: TYPED } "*";
    PROFILE { schedulerName, plugins, pluginConfig: TYPED } "*";

    CLAIM { apiVersion, kind, metadata: METADATA, spec: CLAIM_SPEC, status: PHASE } "";
    CLAIM_SPEC {
        accessModes, resources: RESOURCES, selector: SELECTOR, storageClassName,
        volumeAttributesClassName, volumeMode, volumeName
    } "", "dataSource dataSourceRef";
    PERSISTENT_VOLUME { apiVersion, kind, metadata: METADATA, spec: VOLUME_SPEC, status: PHASE } "";
    VOLUME_SPEC {
        accessModes, capacity: TYPED, claimRef: CLAIM_REFERENCE, storageClassName,
        volumeAttributesClassName, volumeMode, nodeAffinity: VOLUME_AFFINITY, csi: CSI_SOURCE,
        awsElasticBlockStore: DISK, gcePersistentDisk: DISK, azureDisk: DISK, cinder: DISK,
        portworxVolume: DISK
    } "azureFile cephfs fc flexVolume flocker glusterfs hostPath iscsi local mountOptions nfs \
       persistentVolumeReclaimPolicy photonPersistentDisk quobyte rbd scaleIO storageos \
       vsphereVolume";
    CLAIM_REFERENCE { namespace, name, uid } "*";
    VOLUME_AFFINITY { required: NODE_SELECTOR } "";
    CSI_SOURCE { driver, volumeHandle } "*";
    STORAGE_CLASS {
        apiVersion, kind, metadata: METADATA, provisioner, volumeBindingMode,
        allowedTopologies: TOPOLOGY_TERM
    } "allowVolumeExpansion mountOptions parameters reclaimPolicy";
    TOPOLOGY_TERM { matchLabelExpressions: EXPRESSION } "";
    STORAGE_CAPACITY {
        apiVersion, kind, metadata: METADATA, storageClassName, nodeTopology: SELECTOR,
        capacity: TYPED, maximumVolumeSize: TYPED
    } "";
    CSI_OBJECT { apiVersion, kind, metadata: METADATA, spec: CSI_SPEC } "status";
    CSI_SPEC {
        drivers: CSI_DRIVER, storageCapacity: TYPED, attacher, nodeName, source: ATTACHED
    }
        "*", "preventPodSchedulingIfMissing=false";
    CSI_DRIVER { name, allocatable: TYPED } "*";
    ATTACHED { persistentVolumeName } "*";
}
