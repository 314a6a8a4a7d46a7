{{- include "windlass.refill" . }}
{{- $service := .Values.service }}
{{- if $service.create }}
apiVersion: v1
kind: Service
{{ include "windlass.metadata" (dict "root" . "labels" $service.labels "annotations" $service.annotations) }}
spec:
  {{- include "windlass.given" (pick $service "type" "clusterIP" "externalIPs" "loadBalancerIP" "loadBalancerSourceRanges") | nindent 2 }}
  selector: {{- $service.selector | default (include "windlass.podSelector" . | fromYaml) | toYaml | nindent 4 }}
  ports:
    - {name: {{ quote $service.portName }}, port: {{ $service.servicePort }}, targetPort: http}
    {{- if .Values.router.enabled }}
    {{- /* By number, because older releases of Kubernetes do not look for a name among sidecars. */}}
    - {name: router, port: 8080, targetPort: 8080}
    {{- end }}
{{- end }}
