{{- include "windlass.refill" . }}
{{- if and .Values.rbac.create (include "windlass.runsInWorkloadCluster" .) }}
{{- $flags := .Values.extraArgs }}
{{- $lease := coalesce (get $flags "leader-elect-resource-name") (get $flags "lease-resource-name") "cluster-autoscaler" }}
{{- $status := get $flags "status-config-map-name" | default "cluster-autoscaler-status" }}
{{- $metadata := dict
  "ClusterRole" (include "windlass.metadata" (dict "root" . "namespace" "-" "annotations" .Values.rbac.annotations))
  "Role" (include "windlass.metadata" (dict "root" . "namespace" (include "windlass.leaseNamespace" .) "annotations" .Values.rbac.annotations)) }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ $metadata.ClusterRole }}
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch, update]
  - apiGroups: [""]
    resources: [pods/eviction, events]
    verbs: [create]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get]
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [update]
  - apiGroups: [""]
    resources: [namespaces, pods, replicationcontrollers, persistentvolumeclaims, persistentvolumes]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [daemonsets, replicasets, statefulsets]
    verbs: [list, watch]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [list, watch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses, csinodes, csidrivers, csistoragecapacities, volumeattachments]
    verbs: [list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [resourceslices, deviceclasses, resourceclaims, resourceclaimtemplates, devicetaintrules]
    verbs: [list, watch]
  - apiGroups: [scheduling.k8s.io, scheduling.x-k8s.io, scheduling.volcano.sh]
    resources: [podgroups, workloads]
    verbs: [list, watch]
  {{- $arguments := include "windlass.arguments" . | fromYamlArray | join " " }}
  {{- if regexMatch "--capacity-buffer-(controller|pod-injection)-enabled(=true)?( |$)" $arguments }}
  - apiGroups: [autoscaling.x-k8s.io]
    resources: [capacitybuffers]
    verbs: [get, list, watch]
  - apiGroups: [autoscaling.x-k8s.io]
    resources: [capacitybuffers/status]
    verbs: [update]
  - apiGroups: [""]
    resources: [podtemplates, replicationcontrollers]
    verbs: [get]
  - apiGroups: [""]
    resources: [resourcequotas]
    verbs: [list]
  - apiGroups: [apps]
    resources: [deployments, replicasets, statefulsets]
    verbs: [get]
  - apiGroups: [batch]
    resources: [jobs, cronjobs]
    verbs: [get]
  - apiGroups: ["*"]
    resources: ["*/scale"]
    verbs: [get]
  {{- /* RBAC cannot confine this to dry runs, so it is granted only when asked for by name. */}}
  {{- if regexMatch "--capacity-buffer-pod-dry-run-enabled(=true)?( |$)" $arguments }}
  - apiGroups: [""]
    resources: [pods]
    verbs: [create]
  {{- end }}
  {{- end }}
  {{- if regexMatch "--enable-provisioning-requests(=true)?( |$)" $arguments }}
  - apiGroups: [autoscaling.x-k8s.io]
    resources: [provisioningrequests]
    verbs: [get, list, watch]
  - apiGroups: [autoscaling.x-k8s.io]
    resources: [provisioningrequests/status]
    verbs: [update]
  - apiGroups: [""]
    resources: [podtemplates]
    verbs: [get, list, watch]
  {{- end }}
  {{- if regexMatch "--capacity-quotas-enabled(=true)?( |$)" $arguments }}
  - apiGroups: [autoscaling.x-k8s.io]
    resources: [capacityquotas]
    verbs: [get, list, watch]
  - apiGroups: [autoscaling.x-k8s.io]
    resources: [capacityquotas/status]
    verbs: [update]
  {{- end }}
  {{- if regexMatch "--enable-proactive-scaleup(=true)?( |$)" $arguments }}
  - apiGroups: [""]
    resources: [resourcequotas]
    verbs: [list, watch]
  {{- end }}
  {{- if .Values.rbac.surge }}
  - apiGroups: [""]
    resources: [pods]
    verbs: [patch]
  - apiGroups: [""]
    resources: [services]
    verbs: [list]
  - apiGroups: [apps]
    resources: [deployments, replicasets]
    verbs: [get]
  {{- end }}
  {{- with .Values.rbac.additionalRules }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ $metadata.Role }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ quote $lease }}]
    verbs: [get, update]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [{{ quote $status }}]
    verbs: [get, update, delete]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [cluster-autoscaler-priority-expander]
    verbs: [list, watch]
  {{- with .Values.rbac.additionalRules }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- range $kind, $header := $metadata }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
{{ $header }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ include "windlass.fullname" $ | quote }}
subjects:
  - kind: ServiceAccount
    name: {{ include "windlass.serviceAccount" $ | quote }}
    namespace: {{ quote $.Release.Namespace }}
{{- end }}
{{- end }}
