{{- include "windlass.refill" . }}
{{- $monitors := list
  (dict "kind" "PodMonitor" "selector" "windlass.podSelector" "values" .Values.podMonitor "field" "podMetricsEndpoints" "port" "http")
  (dict "kind" "ServiceMonitor" "selector" "windlass.selector" "values" .Values.serviceMonitor "field" "endpoints" "port" .Values.service.portName) }}
{{- range $monitors }}
{{- if .values.enabled }}
{{- $scrape := tpl (include "windlass.given" (pick .values "interval" "path" "relabelings" "metricRelabelings")) $ }}
---
apiVersion: monitoring.coreos.com/v1
kind: {{ .kind }}
{{ include "windlass.metadata" (dict "root" $ "namespace" .values.namespace "labels" .values.selector "annotations" .values.annotations) }}
spec:
  namespaceSelector:
    matchNames: [{{ quote $.Release.Namespace }}]
  selector:
    matchLabels: {{- include .selector $ | nindent 6 }}
  {{ .field }}:
    {{- range $.Values.router.enabled | ternary (list .port "router") (list .port) }}
    - port: {{ quote . }}
      {{- $scrape | nindent 6 }}
    {{- end }}
{{- end }}
{{- end }}

{{- $rule := .Values.prometheusRule }}
{{- if $rule.enabled }}
{{- $groups := $rule.builtIn | ternary (.Files.Get "monitoring/alerts.yaml" | fromYaml).groups list }}
{{- with $rule.rules }}
  {{- $own := dict "name" "custom" "interval" $rule.interval "rules" (tpl (toYaml .) $ | fromYamlArray) }}
  {{- $groups = append $groups (include "windlass.given" $own | fromYaml) }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "windlass.metadata" (dict "root" . "namespace" $rule.namespace "labels" $rule.additionalLabels) }}
spec:
  groups: {{- toYaml $groups | nindent 4 }}
{{- end }}

{{- if .Values.grafanaDashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
{{ include "windlass.metadata" (dict "root" . "name" (print (include "windlass.fullname" .) "-dashboard") "labels" .Values.grafanaDashboard.labels) }}
data:
  windlass.json: {{ .Files.Get "monitoring/dashboard.json" | quote }}
{{- end }}
