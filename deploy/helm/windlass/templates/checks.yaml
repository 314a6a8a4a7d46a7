{{- include "windlass.refill" . }}
{{- /* Mistakes that span several values, which the schema could not explain. Renders nothing. */ -}}
{{- $arguments := include "windlass.arguments" . }}
{{- with .Values }}

{{- if eq .cloudProvider "externalgrpc" }}
  {{- if not (contains "--cloud-config" $arguments) }}
    {{- fail "cloudProvider=externalgrpc needs externalGrpc.address or cloudConfigPath" }}
  {{- else if and .externalGrpc.address .cloudConfigPath }}
    {{- fail "set externalGrpc.address or cloudConfigPath, not both" }}
  {{- end }}
{{- else if .externalGrpc.address }}
  {{- fail "externalGrpc.address needs cloudProvider=externalgrpc" }}
{{- else if not (or .router.enabled (eq .cloudProvider "clusterapi") (regexMatch "--(nodes|node-group-auto-discovery)" $arguments)) }}
  {{- fail "no node groups: set autoDiscovery.clusterName or autoscalingGroups (on gce, autoscalingGroupsnamePrefix or autoscalingGroups)" }}
{{- end }}
{{- if and .externalGrpc.tlsSecret (not .externalGrpc.address) }}
  {{- fail "externalGrpc.tlsSecret needs externalGrpc.address" }}
{{- end }}

{{- if and (eq (toString .rbac.clusterScoped) "false") (include "windlass.runsInWorkloadCluster" $) }}
  {{- fail "rbac.clusterScoped=false needs cloudProvider=clusterapi and a clusterAPIMode that reaches the workload cluster by a kubeconfig: windlass follows every namespace of that cluster" }}
{{- end }}
{{- if and .expanderPriorities (not (include "windlass.runsInWorkloadCluster" $)) }}
  {{- fail "expanderPriorities would go into this cluster, and windlass reads them in the workload cluster: create the ConfigMap cluster-autoscaler-priority-expander there" }}
{{- end }}
{{- if and (eq .cloudProvider "clusterapi") .autoscalingGroups }}
  {{- fail "cloudProvider=clusterapi reads limits from annotations: remove autoscalingGroups" }}
{{- end }}

{{- if and (or .router.enabled .awsRegions) (ne .cloudProvider "aws") }}
  {{- fail "router.enabled and awsRegions need cloudProvider=aws" }}
{{- end }}
{{- if .router.enabled }}
  {{- if or .awsRegions (not .router.providers) }}
    {{- fail "router.enabled takes its regions from router.providers: give at least one, and no awsRegions" }}
  {{- end }}
  {{- range .autoscalingGroups }}
    {{- if not (hasKey $.Values.router.providers (splitList "/" .name | first)) }}
      {{- fail (printf "autoscalingGroups: write %q as REGION/NAME, with a region of router.providers" .name) }}
    {{- end }}
  {{- end }}
  {{- $taken := list 8080 8086 8087 (include "windlass.port" $ | int) }}
  {{- range $region, $provider := .router.providers }}
    {{- if has (int $provider.port) $taken }}
      {{- fail (printf "router.providers.%s.port: the pod already uses %d" $region (int $provider.port)) }}
    {{- end }}
    {{- $taken = append $taken (int $provider.port) }}
  {{- end }}
{{- end }}

{{- if and (not .secretKeyRefNameOverride) (ne (empty .awsAccessKeyID) (empty .awsSecretAccessKey)) }}
  {{- fail "set both awsAccessKeyID and awsSecretAccessKey, or neither" }}
{{- end }}
{{- if and .azureUseWorkloadIdentityExtension .azureUseManagedIdentityExtension }}
  {{- fail "set azureUseWorkloadIdentityExtension or azureUseManagedIdentityExtension, not both" }}
{{- end }}
{{- if and (gt (int .replicaCount) 1) (regexMatch "(?i)--leader-elect=(f|0)" $arguments) }}
  {{- fail "without leader election every replica would act: set replicaCount=1" }}
{{- end }}
{{- if and .podMonitor.enabled .serviceMonitor.enabled }}
  {{- fail "enable podMonitor or serviceMonitor, not both: every sum would count twice" }}
{{- end }}
{{- if and .serviceMonitor.enabled (not .service.create) }}
  {{- fail "serviceMonitor.enabled needs service.create" }}
{{- end }}

{{- end }}
