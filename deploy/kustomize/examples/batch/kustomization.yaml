# Any overlay, with ProvisioningRequests and CapacityQuotas.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../overlays/aws-auto-discovery
components:
  - ../../components/provisioning-requests
  - ../../components/capacity-quotas
