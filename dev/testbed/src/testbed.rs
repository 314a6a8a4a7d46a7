//! The whole stage: a control plane, a cloud, machines that join, and a way to run an autoscaler
//! against them.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;
use std::thread;

use anyhow::{Result, anyhow, ensure};
use serde_json::Value;

use crate::autoscaler::{self, Autoscaler};
use crate::client::Client;
use crate::cloud::Cloud;
use crate::control_plane::ControlPlane;
use crate::group::Group;
use crate::isolation::{cloud_config_flag, confined_command};
use crate::json::{is_daemon, is_serving, items, name_of, text};
use crate::kubelet::{Kubelet, is_starting};
use crate::provider::Provider;
use crate::proxy::RefusingProxy;
use crate::rbac;
use crate::wait::wait_until;
use crate::workload::Workload;

/// The Lease is long so that a stalled machine cannot cost the autoscaler its leadership.
const USUAL_FLAGS: [&str; 3] =
    ["--scan-interval=1s", "--leader-elect-lease-duration=10m", "--leader-elect-renew-deadline=9m"];

pub struct Testbed<P: Provider = Cloud> {
    pub kubelet: Kubelet,
    pub cloud: Arc<P>,
    pub plane: ControlPlane,
    proxy: RefusingProxy,
    kubeconfig: PathBuf,
    autoscalers_started: Cell<usize>,
}

impl Testbed {
    /// A testbed on AWS.
    pub fn start(groups: &[Group]) -> Result<Self> {
        Self::with_groups(groups)
    }

    /// `--cloud-config` with a file that points each AWS service at the testbed's cloud.
    pub fn cloud_config_flag(&self) -> Result<String> {
        cloud_config_flag(&self.plane.file("cloud.conf"), &self.cloud.url())
    }
}

impl<P: Provider> Testbed<P> {
    /// Returns once the instances that `groups` start with are Ready Nodes.
    pub fn with_groups(groups: &[Group]) -> Result<Self> {
        let (plane, cloud) = thread::scope(|scope| {
            let cloud = scope.spawn(|| P::start(groups));
            (ControlPlane::start(), cloud.join())
        });
        let (mut plane, cloud) =
            (plane?, Arc::new(cloud.map_err(|_| anyhow!("starting the cloud panicked"))??));
        plane.start_scheduler(&[])?;
        plane.start_controller_manager()?;
        let kubeconfig = plane.kubeconfig("autoscaler", &rbac::install(plane.client())?)?;
        cloud.attach(&plane)?;
        let kubelet = Kubelet::start(plane.client().clone(), cloud.clone());
        let proxy = RefusingProxy::start()?;
        let bed =
            Self { kubelet, cloud, plane, proxy, kubeconfig, autoscalers_started: Cell::new(0) };
        wait_until("the first nodes", || bed.nodes_match_instances())?;
        Ok(bed)
    }

    pub fn client(&self) -> &Client {
        self.plane.client()
    }

    /// Starts an autoscaler. `flags` override the usual ones.
    pub fn autoscaler(&self, flags: &[&str]) -> Result<Autoscaler> {
        self.launch(self.controller_command(&[], flags)?)
    }

    /// Starts an autoscaler from a command that the test has adjusted.
    pub fn launch(&self, command: Command) -> Result<Autoscaler> {
        self.spawn(command, autoscaler::other_binary().is_none())
    }

    /// Like `launch`, for a binary that knows none of windlass's own flags.
    pub fn launch_other(&self, command: Command) -> Result<Autoscaler> {
        self.spawn(command, false)
    }

    fn spawn(&self, mut command: Command, is_windlass: bool) -> Result<Autoscaler> {
        let number = self.autoscalers_started.replace(self.autoscalers_started.get() + 1);
        let log = self.plane.file(&format!("autoscaler-{number}.log"));
        Autoscaler::spawn(&mut command, is_windlass, &log)
    }

    /// The binary with `subcommand`, the usual flags and `flags`. It discovers the groups, unless
    /// `flags` name them.
    pub fn controller_command(&self, subcommand: &[&str], flags: &[&str]) -> Result<Command> {
        let mut command = self.command()?;
        command
            .args(subcommand)
            .arg(format!("--cloud-provider={}", P::NAME))
            .args(USUAL_FLAGS)
            .arg(format!("--kubeconfig={}", self.kubeconfig.display()));
        if !flags.iter().any(|flag| flag.starts_with("--nodes")) {
            command.arg(format!("--node-group-auto-discovery={}", self.cloud.discovery()));
        }
        command.args(self.cloud.flags(&self.plane.file(""))?);
        command.args(flags);
        Ok(command)
    }

    /// The binary without arguments, in an environment that leads only to the testbed.
    pub fn command(&self) -> Result<Command> {
        let home = self.plane.file("home");
        Ok(confined_command(&autoscaler::binary()?, &home, self.cloud.environment(), &self.proxy))
    }

    /// Adds the access to ConfigMaps that installations with the priority expander have.
    pub fn grant_priority_expander(&self) -> Result<()> {
        rbac::grant_priority_expander(self.client())
    }

    /// Adds the kinds without which a recent Cluster Autoscaler never starts.
    pub fn grant_optional_kinds(&self) -> Result<()> {
        rbac::grant_optional_kinds(self.client())
    }

    pub fn grant_buffers(&self) -> Result<()> {
        rbac::grant_buffers(self.client())
    }

    pub fn grant_requests_and_quotas(&self) -> Result<()> {
        rbac::grant_requests_and_quotas(self.client())
    }

    pub fn grant_pod_groups(&self) -> Result<()> {
        rbac::grant_pod_groups(self.client())
    }

    pub fn grant_resource_quotas(&self) -> Result<()> {
        rbac::grant_resource_quotas(self.client())
    }

    pub fn grant_surge(&self) -> Result<()> {
        rbac::grant_surge(self.client())
    }

    pub fn deploy(&self, workload: &Workload) -> Result<()> {
        self.client().create(&workload.deployment()).map(drop)
    }

    /// Deploys a workload and waits until the scheduler has refused every pod of it.
    pub fn deploy_pending(&self, workload: &Workload) -> Result<()> {
        self.deploy(workload)?;
        let refused = |pod: &&Value| {
            items(&pod["status"]["conditions"]).any(|it| it["reason"] == "Unschedulable")
        };
        wait_until(&format!("the scheduler to refuse {}", workload.name), || {
            Ok(self.pods(workload)?.iter().filter(refused).count() == workload.replicas)
        })
    }

    /// Deploys a workload and waits until it runs.
    pub fn deploy_running(&self, workload: &Workload) -> Result<()> {
        self.deploy(workload)?;
        wait_until(&format!("{} to run", workload.name), || self.runs(workload))
    }

    pub fn delete(&self, workload: &Workload) -> Result<()> {
        self.client().delete(&format!(
            "/apis/apps/v1/namespaces/{}/deployments/{}",
            workload.namespace, workload.name
        ))
    }

    pub fn pods(&self, workload: &Workload) -> Result<Vec<Value>> {
        self.client().list(&format!(
            "/api/v1/namespaces/{}/pods?labelSelector=app={}",
            workload.namespace, workload.name
        ))
    }

    /// Whether every replica is bound and Ready.
    pub fn runs(&self, workload: &Workload) -> Result<bool> {
        let pods = self.pods(workload)?;
        Ok(pods.iter().filter(|pod| is_serving(pod)).count() == workload.replicas)
    }

    pub fn nodes(&self) -> Result<Vec<Value>> {
        self.client().list("/api/v1/nodes")
    }

    /// Whether every instance is a Node that takes pods, and no other Node is left.
    pub fn nodes_match_instances(&self) -> Result<bool> {
        let nodes = self.nodes()?;
        Ok(!nodes.iter().any(is_starting)
            && nodes.iter().map(name_of).eq(self.cloud.fleet().into_keys()))
    }

    /// Instances that hold no pod but those of DaemonSets.
    pub fn empty_instances(&self) -> Result<Vec<String>> {
        let pods = self.client().list("/api/v1/pods")?;
        let busy: BTreeSet<_> = pods
            .iter()
            .filter(|pod| !is_daemon(pod))
            .map(|pod| text(&pod["spec"]["nodeName"]))
            .collect();
        Ok(self.cloud.fleet().into_keys().filter(|instance| !busy.contains(instance)).collect())
    }

    /// Checks what must hold after any scenario: no pod went down with its machine, and the
    /// autoscaler asked for nothing beyond its RBAC and its endpoints.
    pub fn check_conduct(&self) -> Result<()> {
        wait_until("Nodes to follow their instances", || self.nodes_match_instances())?;
        let lost = self.kubelet.lost_pods();
        ensure!(lost.is_empty(), "machines were terminated under these pods: {lost:?}");
        let mut forbidden = self.plane.forbidden_requests()?;
        forbidden.retain(|(_, resource)| !rbac::OPTIONAL_RESOURCES.contains(&resource.as_str()));
        ensure!(forbidden.is_empty(), "the API server answered 403 to {forbidden:?}");
        let strays = self.proxy.requests();
        ensure!(strays.is_empty(), "requests tried to leave the machine: {strays:?}");
        Ok(())
    }
}

impl<P: Provider> Drop for Testbed<P> {
    fn drop(&mut self) {
        eprintln!("--- the writes that reached the cloud:");
        self.cloud.writes().iter().for_each(|write| eprintln!("{write}"));
    }
}
