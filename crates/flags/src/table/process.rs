//! Flags about the process: what it connects to and what it reports.

use super::Section;

pub(super) static CLOUD: Section = Section {
    title: "Cloud and node groups",
    inert: None,
    flags: rows! {
        /// Where the machines are: `aws`, `azure`, `clusterapi`, `gce` or `externalgrpc`.
        "cloud-provider": PROVIDER = "gce" => cloud.provider;
        /// The provider's configuration. On AWS it overrides service endpoints; on GCE it is
        /// `gce.conf`, and on Azure `azure.json`; for `clusterapi` it is the management cluster's
        /// kubeconfig, and for `externalgrpc` it names the server.
        "cloud-config": FILE => cloud.config;
        /// Without `--cloud-config`, Cluster API's management cluster is the one that windlass runs
        /// in, and not that of `--kubeconfig`.
        "clusterapi-cloud-config-authoritative": SWITCH = "false" => cloud.config_is_authoritative;
        /// Manages the groups that match: `asg:tag=KEY,KEY=VALUE` on AWS, within their own size
        /// limits, `mig:namePrefix=PREFIX,min=N,max=N` on GCE, `label:KEY=VALUE` on Azure, and
        /// `clusterapi:namespace=N,clusterName=C,LABEL=VALUE` for Cluster API.
        "node-group-auto-discovery": SPECS => cloud.discovery;
        /// Manages this group within these limits, even if discovery finds it too.
        "nodes": GROUPS => cloud.groups;
        /// This cluster's name. A group that has no node here and is tagged only for other clusters
        /// is reported and left alone.
        "cluster-name": CLUSTER => engine.planner.health.cluster_name;
        /// Manages groups in all of these regions, under the ids `REGION/NAME`. A name in `--nodes`
        /// is looked for in every region unless it is written that way.
        "aws-regions": REGIONS => cloud.regions;
        /// Takes EC2 instance types from the built-in table and never asks EC2 for them.
        "aws-use-static-instance-list": SWITCH = "false" => cloud.static_instance_list;
        /// On GCE, discovery searches every zone of the region, not only the local one.
        "regional": SWITCH = "false" => cloud.regional;
        /// Asks the cloud for its prices. Unless this is given, that is done only for
        /// `--expander=price` and `--replace-nodes`.
        "fetch-prices": OPTIONAL_SWITCH => engine.fetch_prices;
        /// Prices and discounts of your own, by group or instance type. Edits are taken in.
        "price-file": FILE => cloud.price_file;
        /// The currency that all prices are in, which labels amounts and converts nothing. Unless
        /// this is given it is USD, and on AWS in China CNY.
        "currency": CURRENCY => cloud.currency;
    },
};

pub(super) static KUBERNETES: Section = Section {
    title: "Kubernetes",
    inert: None,
    flags: rows! {
        /// Reaches the API server through this file. Without it or `--kubernetes`, the pod's service
        /// account is used. `$KUBECONFIG` is never read.
        "kubeconfig": FILE => api.kubeconfig;
        /// The address of an API server that needs no credentials.
        "kubernetes": URL => api.server;
        /// Holds the Lease, the status ConfigMap and the priority ConfigMap.
        "namespace": NAMESPACE = "kube-system" => engine.namespace;
        /// Requests per second to the API server for drains, and as many again for Events and the
        /// status. Watches and the Lease are not limited. A negative rate is no limit.
        "kube-client-qps": RATE = "5" => api.qps;
        /// Requests that may go at once, ahead of that rate.
        "kube-client-burst": BURST = "10" => api.burst;
        /// The scheduler's KubeSchedulerConfiguration, if it changes which pods fit which nodes.
        "scheduler-config-file": FILE => api.scheduler_config;
        /// The longest the loop sleeps. Changes in the cluster wake it sooner.
        "scan-interval": PERIOD = "10s" => engine.scan_interval;
    },
};

pub(super) static ELECTION: Section = Section {
    title: "Leader election",
    inert: None,
    flags: rows! {
        /// Acts only while holding the Lease, so that several replicas can run.
        "leader-elect": SWITCH = "true" => election.enabled;
        /// The Lease's name.
        "leader-elect-resource-name": OBJECT = "cluster-autoscaler" => election.lease_name;
        /// How long other replicas wait for a leader that has gone silent. It must be longer than
        /// the renew deadline.
        "leader-elect-lease-duration": DURATION = "15s" => election.lease_duration;
        /// The leader exits after failing to renew for this long. It must be longer than 1.2 retry
        /// periods.
        "leader-elect-renew-deadline": DURATION = "10s" => election.renew_deadline;
        /// How often the Lease is renewed, or tried for.
        "leader-elect-retry-period": PERIOD = "2s" => election.retry_period;
    },
};

pub(super) static MONITORING: Section = Section {
    title: "Monitoring and logs",
    inert: None,
    flags: rows! {
        /// Where `/metrics` and `/health-check` are served. No host means every interface.
        "address": ADDRESS = ":8085" => http.address;
        /// Where the dashboard, `windlass status` and `windlass explain` are served. Whoever
        /// reaches it sees names from every namespace. An empty value turns it off.
        "ui-address": OPTIONAL_ADDRESS = "127.0.0.1:8087" => http.ui_address;
        /// A label of pods or their Namespaces, by whose values the metrics divide the cost too.
        "cost-label": KEYS => http.cost_labels;
        /// Serves `/snapshotz` on `--address`. Whoever reaches it sees names from every namespace.
        "debugging-snapshot-enabled": SWITCH = "false" => http.serves_snapshots;
        /// The health check fails when the loop has not run for this long.
        "max-inactivity": TIMEOUT = "10m" => http.max_inactivity;
        /// The health check fails when the loop has not had a good pass for this long.
        "max-failing-time": TIMEOUT = "15m" => http.max_failing_time;
        /// Stands in for both of those until the first good pass, and is never shorter than either.
        "max-startup-time": DURATION = "20m" => http.max_startup_time;
        /// Adds metrics for each node group.
        "emit-per-nodegroup-metrics": SWITCH = "false" => http.per_group_metrics;
        /// Keeps the status ConfigMap, with its Events and the state that survives a restart.
        "write-status-configmap": SWITCH = "true" => api.write_status;
        /// The status ConfigMap's name.
        "status-config-map-name": OBJECT = "cluster-autoscaler-status" => api.status_name;
        /// Records an Event even if the same one was recorded in the last five minutes.
        "record-duplicated-events": SWITCH = "false" => engine.record_duplicated_events;
        /// Log detail, also written `-v N`. Level 0 gives a line per decision, 4 adds details such
        /// as evictions, and 6 every cloud call and each pass's verdict on every pod and node.
        /// What libraries log is never shown, as it can hold
        /// secrets.
        "v": INTEGER = "0" => logs.verbosity;
        /// `text`, or `json` for one object per line.
        "logging-format": LOG_FORMAT = "text" => logs.format;
        /// The least severe lines to log: `info`, `warning`, `error` or `fatal`.
        "stderrthreshold": SEVERITY = "info" => logs.threshold;
        /// Also appends the log to this file.
        "log-file": FILE => logs.file;
        /// The size in MiB at which that file starts again. 0 is no limit.
        "log-file-max-size": CAP = "1800" => logs.most_mebibytes;
    },
};

pub(super) static GENERAL: Section = Section {
    title: "General",
    inert: None,
    flags: rows! {
        /// Prints the commands and flags, then exits. `-h` prints only the commands.
        "help": SWITCH => help;
        /// Prints the version, then exits.
        "version": SWITCH => version;
        /// Plans, and reports what it would do, but writes nothing to Kubernetes or the cloud. It
        /// takes no Lease, so it runs beside another autoscaler and tells where the two differ.
        "dry-run": SWITCH = "false" => engine.planner.dry_run;
    },
};

pub(super) static OLD_NAMES: Section = Section {
    title: "Older names",
    inert: None,
    flags: rows! {
        /// The same as `--startup-taint`.
        "ignore-taint": KEYS => engine.planner.nodes.startup_taints;
        /// The same as `--leader-elect-resource-name`.
        "lease-resource-name": OBJECT => election.lease_name;
        /// Sets `--max-scale-down-parallelism`, unless that is given too.
        "max-empty-bulk-delete": OPTIONAL_COUNT => max_empty_bulk_delete;
    },
};
