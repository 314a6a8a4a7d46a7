# A cluster that manages itself: windlass runs in it, and so does Cluster API.
cloudProvider: clusterapi
autoDiscovery:
  clusterName: my-cluster
