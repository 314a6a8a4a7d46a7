version: 1
description: >
  Inference pods with ResourceClaims wake an empty GPU group. A gang that could never run whole buys
  nothing. A ProvisioningRequest gets only half of its spot nodes, gives them back and takes on-demand.
duration: 70m
flags: [--enable-provisioning-requests, --capacity-quotas-enabled, --expander=price]

x-gpu-node: &gpu-node
  min: 0
  max: 6
  allocatable: {cpu: 32, memory: 240Gi}
  declared: {deviceclass.resource.kubernetes.io/gpu.example.com: 4}
  boot:
    delay: 2m
    deviceDelay: 30s
    resourceSlices:
      - driver: gpu.example.com
        devices:
          - {name: gpu, count: 4, capacity: {memory: {value: 80Gi}}}
x-trainer: &trainer
  containers:
    - {name: train, resources: {requests: {cpu: 24}}}
  resourceClaims:
    - {name: gpus, resourceClaimTemplateName: four-gpus}

groups:
  - {name: general, min: 1, max: 4, price: 0.2, allocatable: {cpu: 4, memory: 16Gi}}
  - {<<: *gpu-node, name: gpu-spot, price: 4, labels: {team: ml}}
  - {<<: *gpu-node, name: gpu-on-demand, price: 12, labels: {team: ml}}

faults:
  - {at: 20m, shortage: {group: gpu-spot, instances: 4}}

changes:
  - at: 1m
    caption: Eight pods want a GPU each
    scale: {workload: infer, replicas: 8}
  - at: 10m
    caption: A gang wants twelve nodes, and the team's quota is ten
    apply:
      - apiVersion: scheduling.x-k8s.io/v1alpha1
        kind: PodGroup
        metadata: {name: huge}
        spec: {minMember: 12}
      - apiVersion: batch/v1
        kind: Job
        metadata: {name: huge}
        spec:
          parallelism: 12
          template:
            metadata: {labels: {scheduling.x-k8s.io/pod-group: huge}}
            spec: *trainer
  - at: 21m
    caption: A queue asks for four nodes at once, and spot has only two more
    apply:
      - apiVersion: v1
        kind: PodTemplate
        metadata: {name: trainer}
        template: {spec: *trainer}
      - apiVersion: autoscaling.x-k8s.io/v1
        kind: ProvisioningRequest
        metadata: {name: train}
        spec:
          provisioningClassName: best-effort-atomic-scale-up.autoscaling.x-k8s.io
          podSets: [{podTemplateRef: {name: trainer}, count: 4}]
      - apiVersion: batch/v1
        kind: Job
        metadata: {name: train, annotations: {windlass/run-time: 20m}}
        spec:
          parallelism: 4
          completions: 4
          template:
            metadata: {annotations: {autoscaling.x-k8s.io/consume-provisioning-request: train}}
            spec: *trainer
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: gpu.example.com}
spec:
  selectors:
    - cel: {expression: "device.driver == 'gpu.example.com'"}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: one-gpu}
spec:
  spec:
    devices:
      requests:
        - {name: gpu, exactly: {deviceClassName: gpu.example.com}}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: four-gpus}
spec:
  spec:
    devices:
      requests:
        - {name: gpus, exactly: {deviceClassName: gpu.example.com, count: 4}}
---
apiVersion: autoscaling.x-k8s.io/v1beta1
kind: CapacityQuota
metadata: {name: ml}
spec:
  selector: {matchLabels: {team: ml}}
  limits: {resources: {nodes: 10}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: infer}
spec:
  replicas: 0
  template:
    spec:
      containers:
        - {name: infer, resources: {requests: {cpu: 2}}}
      resourceClaims:
        - {name: gpu, resourceClaimTemplateName: one-gpu}
