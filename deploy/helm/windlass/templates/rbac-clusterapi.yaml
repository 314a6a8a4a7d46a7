{{- include "windlass.refill" . }}
{{- if and .Values.rbac.create (include "windlass.runsInManagementCluster" .) }}
{{- $kind := eq (toString .Values.rbac.clusterScoped) "false" | ternary "Role" "ClusterRole" }}
{{- $group := .Values.extraEnv.CAPI_GROUP | default "cluster.x-k8s.io" }}
{{- $name := print (include "windlass.fullname" .) "-clusterapi" }}
{{- $metadata := include "windlass.metadata" (dict
  "root" .
  "name" $name
  "namespace" (eq $kind "Role" | ternary (include "windlass.clusterAPINamespace" .) "-")
  "annotations" .Values.rbac.annotations) }}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
{{ $metadata }}
rules:
  - apiGroups: [{{ quote $group }}]
    resources: [machinedeployments, machinepools, machinesets, machines]
    verbs: [get, list, watch, update]
  - apiGroups: [{{ quote $group }}]
    resources: [machinedeployments/scale, machinepools/scale]
    verbs: [update]
  - apiGroups: [{{ quote $group }}]
    resources: [clusters]
    verbs: [get]
  {{- /* Each infrastructure provider has a kind of template of its own. */}}
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    resources: ["*"]
    verbs: [get]
  {{- if not (include "windlass.runsInWorkloadCluster" .) }}
  {{- with .Values.rbac.additionalRules }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
{{ $metadata }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ quote $name }}
subjects:
  - kind: ServiceAccount
    name: {{ include "windlass.serviceAccount" . | quote }}
    namespace: {{ quote .Release.Namespace }}
{{- end }}
