{{- include "windlass.refill" . }}
{{- with .Values.podDisruptionBudget }}
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "windlass.metadata" (dict "root" $ "annotations" .annotations) }}
spec:
  {{- if .minAvailable }}
  minAvailable: {{ .minAvailable }}
  {{- else }}
  maxUnavailable: {{ .maxUnavailable }}
  {{- end }}
  selector:
    matchLabels: {{- .selector | default (include "windlass.podSelector" $ | fromYaml) | toYaml | nindent 6 }}
{{- end }}
