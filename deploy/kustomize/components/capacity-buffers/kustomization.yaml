# The flags and permissions for CapacityBuffers.
# A test keeps these rules equal to the chart's, so change both.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: Deployment, name: windlass}
    patch: |
      - op: add
        path: /spec/template/spec/containers/0/args/-
        value: --capacity-buffer-controller-enabled=true
      - op: add
        path: /spec/template/spec/containers/0/args/-
        value: --capacity-buffer-pod-injection-enabled=true
      - op: add
        path: /spec/template/spec/containers/0/args/-
        value: --capacity-buffer-pod-dry-run-enabled=false
  - target: {kind: ClusterRole, name: windlass}
    patch: |
      - op: add
        path: /rules/-
        value: {apiGroups: [autoscaling.x-k8s.io], resources: [capacitybuffers], verbs: [get, list, watch]}
      - op: add
        path: /rules/-
        value: {apiGroups: [autoscaling.x-k8s.io], resources: [capacitybuffers/status], verbs: [update]}
      - op: add
        path: /rules/-
        value: {apiGroups: [""], resources: [podtemplates, replicationcontrollers], verbs: [get]}
      - op: add
        path: /rules/-
        value: {apiGroups: [""], resources: [resourcequotas], verbs: [list]}
      - op: add
        path: /rules/-
        value: {apiGroups: [apps], resources: [deployments, replicasets, statefulsets], verbs: [get]}
      - op: add
        path: /rules/-
        value: {apiGroups: [batch], resources: [jobs, cronjobs], verbs: [get]}
      - op: add
        path: /rules/-
        value: {apiGroups: ["*"], resources: ["*/scale"], verbs: [get]}
