# The permissions for Deployments with the annotation windlass/surge.
# A test keeps these rules equal to the chart's, so change both.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: ClusterRole, name: windlass}
    patch: |
      - op: add
        path: /rules/-
        value: {apiGroups: [""], resources: [pods], verbs: [patch]}
      - op: add
        path: /rules/-
        value: {apiGroups: [""], resources: [services], verbs: [list]}
      - op: add
        path: /rules/-
        value: {apiGroups: [apps], resources: [deployments, replicasets], verbs: [get]}
