# Where Cluster Autoscaler's chart has a value of the same name, it means the same here.
# Values marked "templated" may use {{ .Values }} and {{ .Release }}.

# aws, azure, clusterapi, externalgrpc or gce.
cloudProvider: aws
# The provider's configuration file. Mount it with extraVolumes and extraVolumeMounts.
cloudConfigPath: ""

# --- Node groups. Give at least one of these three.

autoDiscovery:
  # aws and azure: manages the groups that are tagged for this cluster. clusterapi: those of this
  # Cluster. Templated.
  clusterName: ""
  # aws: a group must have all of these, each KEY or KEY=VALUE. Templated.
  tags:
    - k8s.io/cluster-autoscaler/enabled
    - k8s.io/cluster-autoscaler/{{ .Values.autoDiscovery.clusterName }}
  # clusterapi: only the groups in this namespace. Templated.
  namespace: ""
  # clusterapi: only the groups with all of these labels, as in [{team: shop}].
  labels: []
# Groups by name, as {name, minSize, maxSize}. With several regions a name is REGION/NAME.
autoscalingGroups: []
# gce: groups by the start of their name, as {name, minSize, maxSize}. The name is templated.
autoscalingGroupsnamePrefix: []

# --- Cluster API

# How the workload cluster and then the management cluster are reached: incluster-incluster,
# incluster-kubeconfig, kubeconfig-incluster, kubeconfig-kubeconfig, or single-kubeconfig for one
# cluster that is both.
clusterAPIMode: incluster-incluster
# A Secret with the workload cluster's kubeconfig under the key value, as Cluster API makes it.
clusterAPIKubeconfigSecret: ""
clusterAPIWorkloadKubeconfigPath: /etc/kubernetes/value
# The management cluster's kubeconfig. Mount it with extraVolumeSecrets.
clusterAPICloudConfigPath: /etc/kubernetes/mgmt-kubeconfig
# kubeconfig-incluster: the workload cluster's namespace for the Lease and the status. If empty,
# kube-system.
clusterAPIConfigMapsNamespace: ""

# --- AWS

# Templated. If empty, the region comes from the environment or from instance metadata.
awsRegion: ""
# Several regions in one process.
awsRegions: []
# Keys, for which the chart makes a Secret. Prefer a role: see rbac.serviceAccount.annotations.
awsAccessKeyID: ""
awsSecretAccessKey: ""
# An existing Secret to use instead. For aws it has the keys AwsAccessKeyId and AwsSecretAccessKey.
# For azure: SubscriptionID, ResourceGroup and VMType, and either ClientID, ClientSecret and
# TenantID, or UserAssignedIdentityID with a managed identity.
secretKeyRefNameOverride: ""

# Several AWS regions, each in a container of its own behind a router. Needs Kubernetes 1.29.
router:
  enabled: false
  cacheTTL: 15s
  backendRPCTimeout: 5s
  # As in the router's configuration file. nodeGroupAutoDiscovery defaults to autoDiscovery.
  providerDefaults: {}
  # By region, as in that file: {eu-west-1: {port: 8081}}.
  providers: {}
  # For the router and for each provider.
  resources:
    requests: {cpu: 10m, memory: 32Mi}
    limits: {memory: 128Mi}

# --- An external gRPC provider, unless cloudConfigPath describes it

externalGrpc:
  # HOST:PORT.
  address: ""
  # For one call. It applies to the router too, and must exceed the slowest region's timeout.
  timeout: 30s
  # A Secret with tls.crt, tls.key and ca.crt, for mutual TLS.
  tlsSecret: ""

# --- Azure

azureSubscriptionID: ""
azureResourceGroup: ""
azureVMType: vmss
# A service principal. Workload identity needs the first only.
azureClientID: ""
azureTenantID: ""
azureClientSecret: ""
azureUseWorkloadIdentityExtension: false
azureUseManagedIdentityExtension: false
azureUserAssignedIdentityID: ""
azureEnableForceDelete: false
azureEnableVMSSEtag: false

# --- Behaviour

# Flags, as NAME: VALUE. To repeat one, add _ and any suffix to its name. The chart's RBAC follows
# namespace, expander, status-config-map-name and leader-elect-resource-name, and its ports follow
# address, so set those here and not in customArgs.
extraArgs:
  # The dashboard's panels for node groups need it.
  emit-per-nodegroup-metrics: true
# Whole arguments, which come last.
customArgs: []
# For extraArgs.expander=priority: patterns of group names by priority, as a map or as YAML text.
# If empty, the ConfigMap cluster-autoscaler-priority-expander is yours to make.
expanderPriorities: {}
priorityConfigMapAnnotations: {}
# The rules of a price file, as in docs/prices.md: {group, instanceType, perHour or factor}. A change
# of them needs no restart.
prices: []
# Savings Plans and reservations, in the same file: {group, instanceType, nodes or cores or perHour, factor}.
commitments: []

# --- The pods

image:
  # A placeholder in the source tree. A released chart names the released image.
  repository: registry.invalid/windlass
  # Defaults to the chart's appVersion.
  tag: ""
  # Wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent
  # Names of Secrets.
  pullSecrets: []

# One acts and the others stand by.
replicaCount: 2
podDisruptionBudget:
  maxUnavailable: 1
  # Wins over maxUnavailable.
  # minAvailable: 1
  annotations: {}
  selector: {}
updateStrategy: {}
revisionHistoryLimit: 10
deployment:
  annotations: {}
  # Replaces the chart's own, as do the budget's and the Service's. The pods get these labels.
  selector: {}

# If empty, it requests 100m of CPU and 128Mi, and is limited to 512Mi, which is for up to 3,000
# nodes and 90,000 pods. docs/performance.md has other sizes.
resources: {}
# A VerticalPodAutoscaler for the controller's container.
vpa:
  enabled: false
  updateMode: Auto
  recommender: default
  containerPolicy: {}
# Timings. Both probes ask /health-check.
livenessProbe: {periodSeconds: 10, timeoutSeconds: 5, failureThreshold: 3}
readinessProbe: {periodSeconds: 5, timeoutSeconds: 5, failureThreshold: 3}

# Runs on the control plane's nodes only, tolerating their taint.
controlPlane: false
priorityClassName: system-cluster-critical
nodeSelector:
  kubernetes.io/os: linux
tolerations: []
# If empty, replicas prefer different nodes.
affinity: {}
topologySpreadConstraints: []
hostNetwork: false
dnsPolicy: ClusterFirst
dnsConfig: {}

# With runAsUser: 0, runAsNonRoot is left out.
securityContext:
  runAsNonRoot: true
  runAsUser: 65534
  runAsGroup: 65534
  fsGroup: 65534
  seccompProfile: {type: RuntimeDefault}
containerSecurityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}

# NAME: VALUE.
extraEnv: {}
# NAME: {name, key}.
extraEnvConfigMaps: {}
extraEnvSecrets: {}
envFromConfigMap: ""
envFromSecret: ""
extraVolumes: []
extraVolumeMounts: []
# VOLUME: {name, mountPath, items}.
extraVolumeSecrets: {}
initContainers: []

# --- Access

rbac:
  # When false, the service account is not made either.
  create: true
  annotations: {}
  # When false, a Role in autoDiscovery.namespace, or in the release's, takes the place of the
  # ClusterRole. Only for clusterapi, with the workload cluster reached by a kubeconfig.
  clusterScoped: true
  # Lets windlass patch pods, which Deployments with the annotation windlass/surge need.
  surge: false
  # Added to the Role and the ClusterRole.
  additionalRules: []
  serviceAccount:
    create: true
    name: ""
    # Templated. For IRSA: eks.amazonaws.com/role-arn. For GKE: iam.gke.io/gcp-service-account.
    annotations: {}
    automountServiceAccountToken: true

# --- Monitoring. The monitors and the rule need the Prometheus Operator. An empty namespace is the release's.

service:
  create: true
  type: ClusterIP
  servicePort: 8085
  portName: http
  annotations: {}
  labels: {}
  selector: {}
# Enable one of the two monitors.
podMonitor:
  enabled: false
  namespace: ""
  interval: 30s
  # Labels by which Prometheus selects the monitor.
  selector: {}
  annotations: {}
  relabelings: []
  metricRelabelings: []
serviceMonitor:
  enabled: false
  namespace: ""
  interval: 30s
  path: /metrics
  selector:
    release: prometheus-operator
  annotations: {}
  relabelings: []
  metricRelabelings: []
prometheusRule:
  enabled: false
  namespace: ""
  additionalLabels: {}
  # The alerts in monitoring/alerts.yaml.
  builtIn: true
  # Rules of your own, templated, and how often to evaluate them.
  rules: []
  interval: ""
# monitoring/dashboard.json in a ConfigMap, with the label that Grafana's sidecar looks for.
grafanaDashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"

# --- Names and labels

nameOverride: ""
fullnameOverride: ""
additionalLabels: {}
podLabels: {}
podAnnotations: {}
# More manifests, as maps or as text. Templated.
extraObjects: []
