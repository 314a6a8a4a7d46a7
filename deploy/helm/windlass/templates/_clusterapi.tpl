{{/* Each of these two gives some text for yes and none for no. */}}
{{- define "windlass.runsInWorkloadCluster" -}}
{{ if or (ne .Values.cloudProvider "clusterapi") (hasPrefix "incluster-" .Values.clusterAPIMode) }}yes{{ end }}
{{- end }}

{{- define "windlass.runsInManagementCluster" -}}
{{ if and (eq .Values.cloudProvider "clusterapi") (hasSuffix "-incluster" .Values.clusterAPIMode) }}yes{{ end }}
{{- end }}

{{/* A Role reaches only one namespace, so that is then the one to search. */}}
{{- define "windlass.clusterAPINamespace" -}}
{{ tpl (.Values.autoDiscovery.namespace | default "") . | default (and (eq (toString .Values.rbac.clusterScoped) "false") (ne (include "windlass.runsInManagementCluster" .) "") | ternary .Release.Namespace "") }}
{{- end }}

{{- define "windlass.clusterAPIDiscovery" -}}
{{- $parts := list }}
{{- with .Values.autoDiscovery.clusterName }}{{ $parts = append $parts (print "clusterName=" (tpl . $)) }}{{ end }}
{{- with include "windlass.clusterAPINamespace" . }}{{ $parts = append $parts (print "namespace=" .) }}{{ end }}
{{- range .Values.autoDiscovery.labels }}
  {{- range $key, $value := . }}{{ $parts = append $parts (print $key "=" (include "windlass.text" $value)) }}{{ end }}
{{- end }}
{{- with $parts }}clusterapi:{{ join "," . }}{{ end }}
{{- end }}

{{/* The arguments that say where the two clusters are, as a YAML list. */}}
{{- define "windlass.clusterAPIArguments" -}}
{{- if not (include "windlass.runsInWorkloadCluster" .) }}
- {{ print "--kubeconfig=" .Values.clusterAPIWorkloadKubeconfigPath | quote }}
{{- end }}
{{- if has .Values.clusterAPIMode (list "incluster-kubeconfig" "kubeconfig-kubeconfig") }}
- {{ print "--cloud-config=" .Values.clusterAPICloudConfigPath | quote }}
{{- else if eq .Values.clusterAPIMode "kubeconfig-incluster" }}
- --clusterapi-cloud-config-authoritative
{{- end }}
{{- end }}
