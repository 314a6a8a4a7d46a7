{{/* What every container has. */}}
{{- define "windlass.container" -}}
{{- $image := .Values.image -}}
{{- $version := $image.digest | empty | ternary (print ":" ($image.tag | default .Chart.AppVersion)) (print "@" $image.digest) -}}
image: {{ print $image.repository $version | quote }}
imagePullPolicy: {{ $image.pullPolicy }}
command: [windlass]
{{ include "windlass.given" (dict
  "securityContext" .Values.containerSecurityContext
  "env" (include "windlass.env" . | fromYamlArray)
  "envFrom" (include "windlass.envFrom" . | fromYamlArray)
  "volumeMounts" (concat (include "windlass.mounts" . | fromYamlArray) .Values.extraVolumeMounts)) }}
{{- end }}

{{/* The cloud's variables that come from the Secret: by name, the key and the value. */}}
{{- define "windlass.credentials" -}}
{{- with .Values }}
{{- if and (eq .cloudProvider "aws") (or .awsAccessKeyID .secretKeyRefNameOverride) }}
AWS_ACCESS_KEY_ID: [AwsAccessKeyId, {{ quote .awsAccessKeyID }}]
AWS_SECRET_ACCESS_KEY: [AwsSecretAccessKey, {{ quote .awsSecretAccessKey }}]
{{- else if eq .cloudProvider "azure" }}
ARM_SUBSCRIPTION_ID: [SubscriptionID, {{ quote .azureSubscriptionID }}]
ARM_RESOURCE_GROUP: [ResourceGroup, {{ quote .azureResourceGroup }}]
ARM_VM_TYPE: [VMType, {{ quote .azureVMType }}]
{{- if .azureUseManagedIdentityExtension }}
ARM_USER_ASSIGNED_IDENTITY_ID: [UserAssignedIdentityID, {{ quote .azureUserAssignedIdentityID }}]
{{- else if not .azureUseWorkloadIdentityExtension }}
ARM_TENANT_ID: [TenantID, {{ quote .azureTenantID }}]
ARM_CLIENT_ID: [ClientID, {{ quote .azureClientID }}]
ARM_CLIENT_SECRET: [ClientSecret, {{ quote .azureClientSecret }}]
{{- end }}
{{- end }}
{{- end }}
{{- end }}

{{- define "windlass.env" -}}
{{- $own := include "windlass.fullname" . -}}
{{- $plain := dict -}}
{{- if and (eq .Values.cloudProvider "aws") .Values.awsRegion }}
  {{- $plain = dict "AWS_REGION" (tpl .Values.awsRegion .) }}
{{- else if eq .Values.cloudProvider "azure" }}
  {{- $plain = dict
    "ARM_USE_WORKLOAD_IDENTITY_EXTENSION" .Values.azureUseWorkloadIdentityExtension
    "ARM_USE_MANAGED_IDENTITY_EXTENSION" .Values.azureUseManagedIdentityExtension
    "AZURE_ENABLE_FORCE_DELETE" .Values.azureEnableForceDelete
    "AZURE_ENABLE_VMSS_ETAG" .Values.azureEnableVMSSEtag }}
{{- end }}
{{- range $name, $value := mergeOverwrite $plain .Values.extraEnv }}
- name: {{ quote $name }}
  value: {{ include "windlass.text" $value | quote }}
{{- end }}
{{- range $name, $entry := include "windlass.credentials" . | fromYaml }}
- name: {{ $name }}
  valueFrom:
    secretKeyRef: {name: {{ $.Values.secretKeyRefNameOverride | default $own | quote }}, key: {{ first $entry }}}
{{- end }}
{{- range $kind, $variables := dict "configMapKeyRef" .Values.extraEnvConfigMaps "secretKeyRef" .Values.extraEnvSecrets }}
{{- range $name, $source := $variables }}
- name: {{ quote $name }}
  valueFrom:
    {{ $kind }}: {name: {{ $source.name | default $own | quote }}, key: {{ quote $source.key }}}
{{- end }}
{{- end }}
{{- end }}

{{- define "windlass.envFrom" -}}
{{- with .Values.envFromSecret }}
- secretRef: {name: {{ quote . }}}
{{- end }}
{{- with .Values.envFromConfigMap }}
- configMapRef: {name: {{ quote . }}}
{{- end }}
{{- end }}

{{- define "windlass.mounts" -}}
{{- if include "windlass.writesGrpcConfig" . }}
- {name: windlass-config, mountPath: /etc/windlass/config, readOnly: true}
{{- end }}
{{- if or .Values.prices .Values.commitments }}
- {name: windlass-prices, mountPath: /etc/windlass/prices, readOnly: true}
{{- end }}
{{- if .Values.externalGrpc.tlsSecret }}
- {name: windlass-tls, mountPath: /etc/windlass/tls, readOnly: true}
{{- end }}
{{- if .Values.clusterAPIKubeconfigSecret }}
- {name: cluster-api-kubeconfig, mountPath: {{ trimSuffix "/value" .Values.clusterAPIWorkloadKubeconfigPath | quote }}, readOnly: true}
{{- end }}
{{- range $name, $secret := .Values.extraVolumeSecrets }}
- {name: {{ quote $name }}, mountPath: {{ quote $secret.mountPath }}, readOnly: true}
{{- end }}
{{- end }}

{{- define "windlass.volumes" -}}
{{- $own := include "windlass.fullname" . -}}
{{- if include "windlass.writesGrpcConfig" . }}
- {name: windlass-config, configMap: {name: {{ quote $own }}}}
{{- end }}
{{- if or .Values.prices .Values.commitments }}
- {name: windlass-prices, configMap: {name: {{ print $own "-prices" | quote }}}}
{{- end }}
{{- with .Values.clusterAPIKubeconfigSecret }}
- {name: cluster-api-kubeconfig, secret: {secretName: {{ quote . }}}}
{{- end }}
{{- with .Values.externalGrpc.tlsSecret }}
- {name: windlass-tls, secret: {secretName: {{ quote . }}}}
{{- end }}
{{- range $name, $secret := .Values.extraVolumeSecrets }}
- name: {{ quote $name }}
  secret: {{- include "windlass.given" (dict "secretName" ($secret.name | default $own) "items" $secret.items) | nindent 4 }}
{{- end }}
{{- end }}
