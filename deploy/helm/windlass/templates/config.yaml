{{- include "windlass.refill" . }}
{{- if include "windlass.writesGrpcConfig" . }}
---
apiVersion: v1
kind: ConfigMap
{{ include "windlass.metadata" (dict "root" .) }}
data: {{- include "windlass.config" . | nindent 2 }}
{{- end }}

{{- if and (include "windlass.credentials" .) (not .Values.secretKeyRefNameOverride) }}
---
apiVersion: v1
kind: Secret
{{ include "windlass.metadata" (dict "root" .) }}
data:
  {{- range include "windlass.credentials" . | fromYaml }}
  {{ first . }}: {{ last . | b64enc | quote }}
  {{- end }}
{{- end }}

{{- if and (include "windlass.usesPriorities" .) .Values.expanderPriorities }}
---
apiVersion: v1
kind: ConfigMap
{{ include "windlass.metadata" (dict "root" .
  "name" "cluster-autoscaler-priority-expander"
  "namespace" (include "windlass.leaseNamespace" .)
  "annotations" .Values.priorityConfigMapAnnotations) }}
data:
  priorities: |
    {{- if kindIs "string" .Values.expanderPriorities }}
    {{- .Values.expanderPriorities | nindent 4 }}
    {{- else }}
    {{- /* toYaml would quote the priorities, which must be numbers. */}}
    {{- range $priority, $patterns := .Values.expanderPriorities }}
    {{ $priority }}: {{ toJson $patterns }}
    {{- end }}
    {{- end }}
{{- end }}

{{- if or .Values.prices .Values.commitments }}
---
apiVersion: v1
kind: ConfigMap
{{ include "windlass.metadata" (dict "root" . "name" (print (include "windlass.fullname" .) "-prices")) }}
data:
  prices.yaml: | {{- dict "version" 1 "prices" .Values.prices "commitments" .Values.commitments | toYaml | nindent 4 }}
{{- end }}

{{- range .Values.extraObjects }}
---
{{ tpl (kindIs "string" . | ternary . (toYaml .)) $ }}
{{- end }}
