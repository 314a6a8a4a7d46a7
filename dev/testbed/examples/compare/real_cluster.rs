//! A real API server on an etcd that is filled directly. Nothing schedules, and no new node joins.

use std::sync::Arc;

use anyhow::Result;
use serde_json::json;
use windlass_testbed::{ControlPlane, Karpenter, wait_until};

use crate::Options;
use crate::account::Account;
use crate::etcd::Etcd;
use crate::karpenter;
use crate::manifests::{PENDING_NAMESPACE, Sort};
use crate::population::{Item, Layout, Templates, probe};
use crate::requests::Requests;
use crate::run::{Contender, Run};
use crate::stamp::create;
use crate::usage::Usage;

/// etcd takes 128 operations and 1.5 MiB at once.
const BATCH: usize = 100;

pub struct RealCluster {
    pub templates: Arc<Templates>,
    layout: Layout,
    etcd: Etcd,
    plane: ControlPlane,
}

impl RealCluster {
    pub fn start(options: &Options, layout: Layout) -> Result<Self> {
        let plane = ControlPlane::start()?;
        if let Some(source) = &options.karpenter_source {
            Karpenter::install(plane.client(), source, &[karpenter::node_class()])?;
        }
        let etcd = Etcd::connect(plane.etcd_address())?;
        plane.client().create_namespace(PENDING_NAMESPACE, &json!({}))?;
        let templates = Arc::new(Templates::capture(plane.client(), &etcd)?);
        let mut cluster = Self { templates, layout, etcd, plane };
        let pod_size = cluster.templates.of(Sort::StatefulPod).stored.original().len();
        eprintln!("loading {} nodes, with pods of about {pod_size} bytes", layout.nodes);
        cluster.restart_with(&layout.items())?;
        Ok(cluster)
    }

    /// Stores objects while the API server is down, so that no watch can resume.
    pub fn restart_with(&mut self, items: &[Item]) -> Result<()> {
        self.plane.stop_api_server();
        self.etcd.put(self.templates.stored(items), BATCH)?;
        self.plane.start_api_server()?;
        self.wait_for_cache()
    }

    /// Stores objects one by one, as watches then see them come.
    pub fn stream_in(&self, items: &[Item]) -> Result<()> {
        self.etcd.put(self.templates.stored(items), 1)
    }

    /// Stores objects for an autoscaler that is yet to start.
    pub fn preload(&self, items: &[Item]) -> Result<()> {
        self.etcd.put(self.templates.stored(items), BATCH)?;
        self.wait_for_cache()
    }

    /// Creates a pod now and marks it unschedulable, as a controller and the scheduler would.
    pub fn create_probe(&self, pool: usize) -> Result<()> {
        let Item { sort, values } = probe(pool);
        let mut pod: serde_json::Value =
            serde_json::from_slice(&self.templates.of(sort).json.copy(values))?;
        pod["metadata"]["resourceVersion"].take();
        create(self.plane.client(), &pod).map(drop)
    }

    pub fn remove_pending_pods(&self) -> Result<()> {
        for resource in ["pods", "resourceclaims"] {
            self.etcd
                .delete_prefix(format!("/registry/{resource}/{PENDING_NAMESPACE}/").as_bytes())?;
        }
        self.wait_for_cache()
    }

    /// Removes all that an autoscaler and its case left behind.
    pub fn clean(&self) -> Result<()> {
        let own = [
            "leases/kube-system/cluster-",
            "configmaps/kube-system/cluster-",
            "events/",
            karpenter::OBJECTS,
        ];
        for prefix in own {
            self.etcd.delete_prefix(format!("/registry/{prefix}").as_bytes())?;
        }
        self.remove_pending_pods()
    }

    /// Until the API server's cache of pods, which first lists come from, has caught up with etcd.
    fn wait_for_cache(&self) -> Result<()> {
        let client = self.plane.client();
        let marker = format!("/api/v1/namespaces/{PENDING_NAMESPACE}/pods");
        let cached = format!("{marker}?resourceVersion=0&fieldSelector=metadata.name=marker");
        let is_cached = || client.list(&cached).map(|found| !found.is_empty());
        let container = json!({"name": "marker", "image": "pause"});
        let pod = json!({"metadata": {"name": "marker"}, "spec": {"containers": [container]}});
        client.post(&marker, &pod)?;
        wait_until("the cache to show a new pod", || Ok(is_cached().unwrap_or(false)))?;
        client.delete(&format!("{marker}/marker?gracePeriodSeconds=0"))?;
        wait_until("the cache to drop that pod", || Ok(!is_cached()?))
    }

    pub fn api_server(&self) -> Result<Usage> {
        self.plane.api_server_id().map(Usage)
    }

    /// Starts an autoscaler whose pools may each grow by `room`.
    pub fn run(
        &self,
        options: &Options,
        contender: Contender,
        room: impl Fn(usize) -> usize,
    ) -> Result<Run> {
        let kubeconfig = self.plane.admin_kubeconfig("autoscaler")?;
        if contender == Contender::Karpenter {
            for pool in (0..self.layout.pools).filter(|it| room(*it) > 0) {
                self.plane.client().create(&karpenter::node_pool(pool, room(pool)))?;
            }
            let requests = Requests::new(self.layout.pools);
            let counter = karpenter::count_claims(self.plane.etcd_address(), requests.clone())?;
            return Run::start_karpenter(options, &kubeconfig, requests, counter);
        }
        let account = Account::start(self.layout, room)?;
        Run::start(options, contender, account, &format!("--kubeconfig={}", kubeconfig.display()))
    }
}
