//! How much of a node is requested.

use std::sync::Arc;

use windlass_model::{ClusterState, GroupOptions, Node, Pod, Pool, Resource, Resources, names};
use windlass_plan::{Settings, Utilization};

use super::drain_rules::is_overdue;
use crate::{dra, pass::Pass, time::Now};

#[derive(Clone, Copy)]
pub(super) struct Gauge<'a> {
    pub cluster: &'a ClusterState,
    pub settings: &'a Settings,
    pub now: Now,
}

impl<'a> Gauge<'a> {
    pub fn of(pass: &Pass<'a>) -> Self {
        Self { cluster: pass.cluster, settings: pass.settings, now: pass.timers.now }
    }

    /// A node's utilisation, and the threshold that applies to it. A GPU node is judged by its GPUs
    /// alone.
    pub fn measure(self, node: &Node, options: &GroupOptions) -> (Utilization, f64) {
        let settings = &self.settings.scale_down;
        let (requested, offered) = self.requested_and_offered(node, options);
        let of = |resource: Resource| {
            let ratio = match (requested.get(&resource), offered.get(&resource)) {
                (..=0, _) => 0.0,
                (_, ..=0) => 1.0,
                (requested, offered) => requested as f64 / offered as f64,
            };
            Utilization { resource, ratio }
        };

        let gpu_label = self.settings.nodes.gpu_label.as_ref();
        let is_labelled = || gpu_label.is_some_and(|it| node.labels.get(it).is_some());
        let gpu = match node.allocatable.gpus() {
            Some((name, _)) => Some(of(Resource::Other(name.clone()))),
            None if is_labelled() => (self.busiest_pool(node, options, Pool::has_hardware))
                .or_else(|| Some(of(Resource::named(names::GPU_RESOURCES[0])))),
            None => self.busiest_pool(node, options, Pool::has_gpus),
        };
        let threshold = options.utilization_threshold.unwrap_or(settings.utilization_threshold);
        let busier = |a: Utilization, b: Utilization| if b.ratio > a.ratio { b } else { a };
        let pool = self.busiest_pool(node, options, Pool::has_hardware).into_iter();
        if let Some(gpu) = gpu {
            // A threshold of 0 asks that no pod is moved, on whatever node.
            let inherits = threshold <= 0.0 && !settings.gpu_threshold_is_explicit;
            let usual = if inherits { threshold } else { settings.gpu_utilization_threshold };
            return (pool.fold(gpu, busier), options.gpu_utilization_threshold.unwrap_or(usual));
        }
        (pool.fold(busier(of(Resource::Cpu), of(Resource::Memory)), busier), threshold)
    }

    /// Among the node's own pools of a kind. Its resource is the driver's name.
    fn busiest_pool(
        self,
        node: &Node,
        options: &GroupOptions,
        is_of_kind: fn(&Pool) -> bool,
    ) -> Option<Utilization> {
        let of_pool = |pool: &Arc<Pool>| {
            let pods = self.cluster.pods_on(&node.name).iter().filter(|it| self.counts(it));
            let has_workloads = pods.clone().any(|it| !it.is_node_bound());
            let counts_daemons = has_workloads && !self.ignores_daemons(options);
            let pods = pods.filter(|it| counts_daemons || !it.is_daemon());
            let ratio = dra::used_share(self.cluster, pool, pods);
            Utilization { resource: Resource::Other(pool.driver.clone()), ratio }
        };
        let pools = node.pools.iter().filter(|it| is_of_kind(it));
        pools.map(of_pool).max_by(|a, b| a.ratio.total_cmp(&b.ratio))
    }

    fn counts(self, pod: &Pod) -> bool {
        !self.settings.pods.is_expendable(pod) && !is_overdue(pod, self.now)
    }

    fn ignores_daemons(self, options: &GroupOptions) -> bool {
        let usual = self.settings.scale_down.ignore_daemonsets_utilization;
        options.ignore_daemonsets_utilization.unwrap_or(usual)
    }

    fn requested_and_offered(self, node: &Node, options: &GroupOptions) -> (Resources, Resources) {
        let (settings, pods) = (&self.settings.scale_down, &self.settings.pods);
        let ignore_daemons = self.ignores_daemons(options);
        let ignore_mirrors = settings.ignore_mirror_pods_utilization;
        let (mut requested, mut offered) =
            (Resources::default(), Resources::clone(&node.allocatable));
        let Some(hosted) = self.cluster.hosted_on(&node.name) else { return (requested, offered) };
        let is_plain =
            !hosted.has_priority_under(pods.expendable_priority_cutoff) && hosted.terminating == 0;
        if is_plain && hosted.workloads > 0 && !(ignore_daemons || ignore_mirrors) {
            return (hosted.requested.clone(), offered);
        }
        // DaemonSet pods serve the other pods. Alone, they are no reason to keep a node.
        let is_empty = !hosted.pods.iter().any(|pod| !pod.is_node_bound() && self.counts(pod));
        for pod in &hosted.pods {
            if (ignore_daemons && pod.is_daemon()) || (ignore_mirrors && pod.eviction.mirror) {
                offered -= &pod.shape.requests;
            } else if self.counts(pod) && !(is_empty && pod.is_daemon()) {
                requested += &pod.shape.requests;
            }
        }
        (requested, offered)
    }
}
