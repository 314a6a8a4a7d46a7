version: 1
description: >-
  A group at its minimum is rolled onto a new image, and a single replica moves with no downtime.
  Then a spot warning and a failed GPU each cost a node.
duration: 1h

flags:
  - --replace-outdated-nodes
  - --interruption-queue=interruptions

groups:
  - name: workers
    min: 3
    size: 3
    max: 6
    allocatable: {cpu: 4, memory: 16Gi}

changes:
  - {at: 2m, newImage: {group: workers}, caption: The group gets a new image}

faults:
  - {at: 20m, interruption: {group: workers}}
  - {at: 30m, nodeCondition: {group: workers, type: AcceleratedHardwareReady}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 6
  template:
    spec:
      containers:
        - name: web
          resources:
            requests: {cpu: 1500m, memory: 4Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: admin}
spec:
  replicas: 1
  template:
    metadata:
      labels: {app: admin}
      annotations: {windlass/surge: "true"}
    spec:
      containers:
        - name: admin
          resources:
            requests: {cpu: 500m, memory: 1Gi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: admin}
spec:
  minAvailable: 1
  selector:
    matchLabels: {app: admin}
