# windlass runs in the management cluster, in the namespace of one Cluster, and reaches the workload
# cluster by the kubeconfig that Cluster API keeps there.
cloudProvider: clusterapi
clusterAPIMode: kubeconfig-incluster
clusterAPIKubeconfigSecret: my-cluster-kubeconfig
autoDiscovery:
  clusterName: my-cluster
rbac:
  clusterScoped: false
