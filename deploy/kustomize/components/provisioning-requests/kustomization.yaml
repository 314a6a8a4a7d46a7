# The flag and permissions for ProvisioningRequests.
# A test keeps these rules equal to the chart's, so change both.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: Deployment, name: windlass}
    patch: |
      - op: add
        path: /spec/template/spec/containers/0/args/-
        value: --enable-provisioning-requests=true
  - target: {kind: ClusterRole, name: windlass}
    patch: |
      - op: add
        path: /rules/-
        value: {apiGroups: [autoscaling.x-k8s.io], resources: [provisioningrequests], verbs: [get, list, watch]}
      - op: add
        path: /rules/-
        value: {apiGroups: [autoscaling.x-k8s.io], resources: [provisioningrequests/status], verbs: [update]}
      - op: add
        path: /rules/-
        value: {apiGroups: [""], resources: [podtemplates], verbs: [get, list, watch]}
