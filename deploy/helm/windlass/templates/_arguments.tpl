{{/* The controller's arguments, as a YAML list. */}}
{{- define "windlass.arguments" -}}
{{- $arguments := list
  (print "--cloud-provider=" (.Values.router.enabled | ternary "externalgrpc" .Values.cloudProvider))
  (print "--namespace=" (include "windlass.leaseNamespace" .)) -}}
{{- range $key, $value := omit .Values.extraArgs "namespace" }}
  {{- $flag := print "--" (splitList "_" $key | first) }}
  {{- if not (kindIs "invalid" $value) }}{{ $flag = print $flag "=" (include "windlass.text" $value) }}{{ end }}
  {{- $arguments = append $arguments $flag }}
{{- end }}
{{- if include "windlass.writesGrpcConfig" . }}
  {{- $arguments = append $arguments "--cloud-config=/etc/windlass/config/grpc.yaml" }}
{{- else if and .Values.cloudConfigPath (not (hasKey .Values.extraArgs "cloud-config")) }}
  {{- $arguments = append $arguments (print "--cloud-config=" .Values.cloudConfigPath) }}
{{- end }}
{{- if eq .Values.cloudProvider "clusterapi" }}
  {{- $arguments = concat $arguments (include "windlass.clusterAPIArguments" . | fromYamlArray) }}
{{- end }}
{{- if or .Values.prices .Values.commitments }}
  {{- $arguments = append $arguments "--price-file=/etc/windlass/prices/prices.yaml" }}
{{- end }}
{{- if not .Values.router.enabled }}
  {{- $arguments = concat $arguments (include "windlass.groupArguments" . | fromYamlArray) }}
{{- end -}}
{{ concat $arguments .Values.customArgs | toYaml }}
{{- end }}

{{- define "windlass.groupArguments" -}}
{{- with .Values.awsRegions }}
- {{ print "--aws-regions=" (join "," .) | quote }}
{{- end }}
{{- range include "windlass.discovery" . | fromYamlArray }}
- {{ print "--node-group-auto-discovery=" . | quote }}
{{- end }}
{{- range .Values.autoscalingGroups }}
- {{ printf "--nodes=%d:%d:%s" (int .minSize) (int .maxSize) .name | quote }}
{{- end }}
{{- end }}

{{/* The discovery specifications, as a YAML list. */}}
{{- define "windlass.discovery" -}}
{{- $cluster := tpl (.Values.autoDiscovery.clusterName | default "") . -}}
{{- if eq .Values.cloudProvider "gce" }}
{{- range .Values.autoscalingGroupsnamePrefix }}
- {{ printf "mig:namePrefix=%s,min=%d,max=%d" (tpl .name $) (int .minSize) (int .maxSize) | quote }}
{{- end }}
{{- else if eq .Values.cloudProvider "clusterapi" }}
{{- with include "windlass.clusterAPIDiscovery" . }}
- {{ quote . }}
{{- end }}
{{- else if and $cluster (eq .Values.cloudProvider "aws") }}
- {{ print "asg:tag=" (tpl (join "," .Values.autoDiscovery.tags) .) | quote }}
{{- else if and $cluster (eq .Values.cloudProvider "azure") }}
- {{ print "label:cluster-autoscaler-enabled=true,cluster-autoscaler-name=" $cluster | quote }}
{{- end }}
{{- end }}

{{- define "windlass.port" -}}
{{ .Values.extraArgs.address | default ":8085" | splitList ":" | last }}
{{- end }}

{{/* Each of these two gives some text for yes and none for no. */}}
{{- define "windlass.writesGrpcConfig" -}}
{{ if or .Values.router.enabled .Values.externalGrpc.address }}yes{{ end }}
{{- end }}

{{- define "windlass.usesPriorities" -}}
{{ if .Values.extraArgs.expander | default "" | splitList "," | has "priority" }}yes{{ end }}
{{- end }}
