{{- define "windlass.name" -}}
{{ .Values.nameOverride | default .Chart.Name | trunc 63 | trimSuffix "-" }}
{{- end }}

{{- define "windlass.fullname" -}}
{{- $name := include "windlass.name" . -}}
{{- $joined := contains $name .Release.Name | ternary .Release.Name (print .Release.Name "-" $name) -}}
{{ .Values.fullnameOverride | default $joined | trunc 63 | trimSuffix "-" }}
{{- end }}

{{- define "windlass.serviceAccount" -}}
{{- $account := .Values.rbac.serviceAccount -}}
{{ $account.name | default ($account.create | ternary (include "windlass.fullname" .) "default") }}
{{- end }}

{{/* Holds the Lease, the status and the priorities. */}}
{{- define "windlass.leaseNamespace" -}}
{{- $isElsewhere := and (eq .Values.cloudProvider "clusterapi") (eq .Values.clusterAPIMode "kubeconfig-incluster") -}}
{{ .Values.extraArgs.namespace | default ($isElsewhere | ternary (.Values.clusterAPIConfigMapsNamespace | default "kube-system") .Release.Namespace) }}
{{- end }}

{{- define "windlass.selector" -}}
app.kubernetes.io/name: {{ include "windlass.name" . | quote }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* What selects the pods. An upgrade in place has to keep the old Deployment's selector. */}}
{{- define "windlass.podSelector" -}}
{{ .Values.deployment.selector | default (include "windlass.selector" . | fromYaml) | toYaml }}
{{- end }}

{{/* Takes root, and optionally name, namespace, labels and annotations. The namespace "-" is none. */}}
{{- define "windlass.metadata" -}}
{{- $root := .root -}}
{{- $selector := include "windlass.selector" $root | fromYaml -}}
{{- $origin := dict "app.kubernetes.io/managed-by" $root.Release.Service "helm.sh/chart" (print $root.Chart.Name "-" $root.Chart.Version | replace "+" "_") -}}
metadata:
  name: {{ .name | default (include "windlass.fullname" $root) | quote }}
  {{- if ne (toString .namespace) "-" }}
  namespace: {{ .namespace | default $root.Release.Namespace | quote }}
  {{- end }}
  labels: {{- merge $selector (.labels | default dict) $root.Values.additionalLabels $origin | toYaml | nindent 4 }}
  {{- with .annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}

{{/* The entries of a map that are not empty, as YAML. */}}
{{- define "windlass.given" -}}
{{- $given := dict -}}
{{- range $key, $value := . }}{{ if $value }}{{ $_ := set $given $key $value }}{{ end }}{{ end -}}
{{ if $given }}{{ toYaml $given }}{{ end }}
{{- end }}

{{/* Helm reads numbers as floats, and would print a million as 1e+06. */}}
{{- define "windlass.text" -}}
{{ kindIs "string" . | ternary . (toJson .) }}
{{- end }}
