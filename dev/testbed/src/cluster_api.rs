//! A management cluster with Cluster API's real core manager, and a stand-in for the infrastructure
//! provider. Nothing installs the manager: see `docs/testbed.md`.

mod infrastructure;
mod manager;
mod objects;

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::sync::Mutex;

use anyhow::Result;
use serde_json::{Value, json};

use self::infrastructure::Infrastructure;
use self::objects::{CLUSTER, NAMESPACE};
use crate::client::Client;
use crate::control_plane::ControlPlane;
use crate::group::Group;
use crate::port::Port;
use crate::process::Process;
use crate::provider::{Host, Provider};
use crate::{lock, rbac};

pub struct ClusterApi {
    infrastructure: Infrastructure,
    manager: Mutex<Process>,
    pub plane: ControlPlane,
    groups: Vec<Group>,
    token: String,
    _webhook: Port,
}

impl ClusterApi {
    /// The path of one of Cluster API's collections, such as `machines`.
    pub fn path(resource: &str) -> String {
        format!("/apis/cluster.x-k8s.io/v1beta2/namespaces/{NAMESPACE}/{resource}")
    }

    pub fn client(&self) -> &Client {
        self.plane.client()
    }

    /// The names of the Machines that have the `delete-machine` annotation.
    pub fn marked(&self) -> Result<Vec<String>> {
        let machines = self.client().list(&Self::path("machines"))?;
        let is_marked = |it: &&Value| {
            it["metadata"]["annotations"]["cluster.x-k8s.io/delete-machine"].is_string()
        };
        Ok(machines.iter().filter(is_marked).map(crate::name_of).collect())
    }

    /// Points a group at a new infrastructure template, which starts a rollout.
    pub fn roll(&self, group: &str) -> Result<()> {
        let name = format!("{group}-next");
        let old = self.groups.iter().find(|it| it.name == group).expect("the group exists");
        self.client().create(&objects::machine_template(&name, old))?;
        let patch = json!({"spec": {"template": {"spec": {"infrastructureRef": {"name": name}}}}});
        self.client()
            .patch(&format!("{}/{group}", Self::path("machinedeployments")), &patch)
            .map(drop)
    }
}

impl Provider for ClusterApi {
    const NAME: &str = "clusterapi";

    fn start(groups: &[Group]) -> Result<Self> {
        let (plane, webhook) = (ControlPlane::start()?, Port::reserve()?);
        let manager = Mutex::new(manager::start(&plane, &webhook)?);
        let token = rbac::install_for_cluster_api(plane.client(), NAMESPACE)?;
        let infrastructure = Infrastructure::start(plane.client().clone());
        Ok(Self { infrastructure, manager, plane, groups: groups.into(), token, _webhook: webhook })
    }

    fn attach(&self, workload: &ControlPlane) -> Result<()> {
        let kubeconfig = fs::read_to_string(workload.admin_kubeconfig("cluster-api")?)?;
        let groups = self
            .groups
            .iter()
            .flat_map(|it| [objects::machine_template(&it.name, it), objects::deployment(it)]);
        for object in objects::cluster(&kubeconfig).into_iter().chain(groups) {
            self.client().create(&object)?;
        }
        let machines: usize = self.groups.iter().map(|it| it.initial_size).sum();
        crate::wait_until("the first Machines", || {
            lock(&self.manager).ensure_running()?;
            Ok(self.fleet().len() == machines)
        })
    }

    fn discovery(&self) -> String {
        format!("clusterapi:namespace={NAMESPACE},clusterName={CLUSTER}")
    }

    fn environment(&self) -> Vec<(&'static str, String)> {
        Vec::new()
    }

    fn flags(&self, _: &Path) -> Result<Vec<String>> {
        let kubeconfig = self.plane.kubeconfig("autoscaler", &self.token)?;
        Ok(vec![format!("--cloud-config={}", kubeconfig.display())])
    }

    fn fleet(&self) -> BTreeMap<String, Host> {
        let host = |(name, group): &(String, String)| {
            let group = self.groups.iter().find(|it| it.name == *group)?;
            let host = Host {
                group: group.clone(),
                provider_id: infrastructure::provider_id(name),
                instance_type: group.machine.name.into(),
                region: group.region().into(),
                zone: group.zone.into(),
                csi_driver: "csi.example.com",
                csi_zone_label: "topology.csi.example.com/zone",
            };
            Some((name.clone(), host))
        };
        self.infrastructure.state().running.iter().filter_map(host).collect()
    }

    fn instances(&self, group: &str) -> Vec<String> {
        let state = self.infrastructure.state();
        state.running.iter().filter(|it| it.1 == group).map(|it| it.0.clone()).collect()
    }

    fn desired(&self, group: &str) -> usize {
        let it = self.client().get(&format!("{}/{group}", Self::path("machinedeployments")));
        it.expect("the group exists")["spec"]["replicas"].as_u64().unwrap_or(0) as usize
    }

    fn resizes(&self, group: &str) -> Vec<usize> {
        let sizes = self.infrastructure.state().sizes.get(group).cloned().unwrap_or_default();
        sizes.windows(2).filter(|it| it[1] > it[0]).map(|it| it[1]).collect()
    }

    fn fail_launches(&self, group: &str, fail: bool) -> Result<()> {
        let mut state = self.infrastructure.state();
        state.failing.retain(|it| it != group);
        state.failing.extend(fail.then(|| group.to_owned()));
        Ok(())
    }

    fn writes(&self) -> Vec<String> {
        let sizes = format!("replicas: {:?}", self.infrastructure.state().sizes);
        vec![
            sizes,
            format!("--- the end of the manager's log:\n{}", lock(&self.manager).log_tail()),
        ]
    }
}
