{{- include "windlass.refill" . }}
{{- $own := include "windlass.selector" . | fromYaml }}
{{- $selector := include "windlass.podSelector" . | fromYaml }}
{{- $labels := merge (deepCopy $selector) $own .Values.podLabels .Values.additionalLabels }}
{{- if .Values.azureUseWorkloadIdentityExtension }}
  {{- $_ := set $labels "azure.workload.identity/use" "true" }}
{{- end }}

{{- /* Files and variables are read once, so a change to them must replace the pods. */}}
{{- $annotations := deepCopy .Values.podAnnotations }}
{{- if or (include "windlass.writesGrpcConfig" .) (include "windlass.credentials" .) }}
  {{- $_ := set $annotations "checksum/config" (print (include "windlass.config" .) (include "windlass.credentials" .) | sha256sum) }}
{{- end }}

{{- $nodeSelector := deepCopy (.Values.nodeSelector | default dict) }}
{{- $tolerations := .Values.tolerations }}
{{- if .Values.controlPlane }}
  {{- $role := "node-role.kubernetes.io/control-plane" }}
  {{- $_ := set $nodeSelector $role "" }}
  {{- $tolerations = append $tolerations (dict "key" $role "operator" "Exists" "effect" "NoSchedule") }}
{{- end }}

{{- /* Helm merges values key by key, and a request above a default limit would be refused. */}}
{{- $resources := .Values.resources | default (dict "requests" (dict "cpu" "100m" "memory" "128Mi") "limits" (dict "memory" "512Mi")) }}
{{- $security := .Values.securityContext | default dict }}
{{- $user := dig "runAsUser" (get $security "runAsUser") (.Values.containerSecurityContext | default dict) }}
{{- if eq (toString $user) "0" }}{{ $security = omit $security "runAsNonRoot" }}{{ end }}

{{- $pullSecrets := list }}
{{- range .Values.image.pullSecrets }}{{ $pullSecrets = append $pullSecrets (dict "name" .) }}{{ end }}
{{- $healthCheck := dict "httpGet" (dict "path" "/health-check" "port" "http") }}
apiVersion: apps/v1
kind: Deployment
{{ include "windlass.metadata" (dict "root" . "annotations" .Values.deployment.annotations) }}
spec:
  replicas: {{ .Values.replicaCount }}
  revisionHistoryLimit: {{ .Values.revisionHistoryLimit }}
  {{- /* A replica is ready before it has connected. One that cannot exits within this time, which stops the rollout. */}}
  minReadySeconds: 30
  {{- with .Values.updateStrategy }}
  strategy: {{- toYaml . | nindent 4 }}
  {{- end }}
  selector:
    matchLabels: {{- toYaml $selector | nindent 6 }}
  template:
    metadata: {{- include "windlass.given" (dict "labels" $labels "annotations" $annotations) | nindent 6 }}
    spec:
      serviceAccountName: {{ include "windlass.serviceAccount" . | quote }}
      containers:
        - name: windlass
          args: {{- include "windlass.arguments" . | nindent 12 }}
          ports:
            - {name: http, containerPort: {{ include "windlass.port" . }}}
          livenessProbe: {{- merge dict (.Values.livenessProbe | default dict) $healthCheck | toYaml | nindent 12 }}
          readinessProbe: {{- merge dict (.Values.readinessProbe | default dict) $healthCheck | toYaml | nindent 12 }}
          resources: {{- toYaml $resources | nindent 12 }}
          {{- include "windlass.container" . | nindent 10 }}
      affinity:
        {{- with .Values.affinity }}
        {{- toYaml . | nindent 8 }}
        {{- else }}
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {{- toYaml $selector | nindent 20 }}
        {{- end }}
      {{- $spec := pick .Values "priorityClassName" "topologySpreadConstraints" "hostNetwork" "dnsPolicy" "dnsConfig" }}
      {{- include "windlass.given" (merge $spec (dict
        "securityContext" $security
        "nodeSelector" $nodeSelector
        "tolerations" $tolerations
        "imagePullSecrets" $pullSecrets
        "initContainers" (concat .Values.initContainers (include "windlass.sidecars" . | fromYamlArray))
        "volumes" (concat (include "windlass.volumes" . | fromYamlArray) .Values.extraVolumes))) | nindent 6 }}
