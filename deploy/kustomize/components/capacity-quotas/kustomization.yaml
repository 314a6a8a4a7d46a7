# The flag and permissions for CapacityQuotas.
# A test keeps these rules equal to the chart's, so change both.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: Deployment, name: windlass}
    patch: |
      - op: add
        path: /spec/template/spec/containers/0/args/-
        value: --capacity-quotas-enabled=true
  - target: {kind: ClusterRole, name: windlass}
    patch: |
      - op: add
        path: /rules/-
        value: {apiGroups: [autoscaling.x-k8s.io], resources: [capacityquotas], verbs: [get, list, watch]}
      - op: add
        path: /rules/-
        value: {apiGroups: [autoscaling.x-k8s.io], resources: [capacityquotas/status], verbs: [update]}
