# Any overlay, with the permissions to move a single replica with no downtime.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../overlays/aws-auto-discovery
components:
  - ../../components/surge
