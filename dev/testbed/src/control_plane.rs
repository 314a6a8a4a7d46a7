//! Real etcd, kube-apiserver, kube-scheduler and kube-controller-manager on loopback.

use std::collections::BTreeSet;
use std::fs;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::client::Client;
use crate::json::text;
use crate::port::Port;
use crate::process::Process;
use crate::programs;
use crate::wait::wait_until;

const ADMIN_TOKEN: &str = "testbed-admin";

/// Without the node lifecycle controller, fake nodes need no heartbeats.
const CONTROLLERS: &str = "--controllers=deployment,replicaset,daemonset,statefulset,job,disruption,serviceaccount,\
                           garbagecollector,podgc,persistentvolume-binder,pvc-protection,pv-protection,\
                           taint-eviction-controller,resourceclaim-controller";

/// etcd and an API server, and the other components once they are asked for. Dropping it stops them
/// all.
pub struct ControlPlane {
    client: Client,
    components: Vec<Process>,
    api_server: Option<Process>,
    api_server_flags: Vec<String>,
    /// The length of the audit log when the API server became ready. Until then it refuses what
    /// RBAC allows.
    audit_start: usize,
    _etcd: Process,
    api_port: Port,
    etcd_port: Port,
    _etcd_peer_port: Port,
    folder: TempDir,
}

impl ControlPlane {
    /// Starts etcd and the API server. The namespaces `default` and `kube-system` accept pods when
    /// this returns.
    pub fn start() -> Result<Self> {
        Self::start_with(&[])
    }

    /// Like `start`, with `api_server_flags` after the usual ones.
    pub fn start_with(api_server_flags: &[&str]) -> Result<Self> {
        let folder = TempDir::with_prefix("windlass-testbed-")?;
        let (api_port, etcd_port, peer_port) =
            (Port::reserve()?, Port::reserve()?, Port::reserve()?);
        let etcd = start_etcd(&folder, &etcd_port, &peer_port)?;
        let client = Client::new(api_port.url("https"), ADMIN_TOKEN)?;
        let mut plane = Self {
            client,
            components: Vec::new(),
            api_server: None,
            api_server_flags: api_server_flags.iter().map(ToString::to_string).collect(),
            audit_start: 0,
            _etcd: etcd,
            api_port,
            etcd_port,
            _etcd_peer_port: peer_port,
            folder,
        };
        fs::write(plane.file("tokens.csv"), format!("{ADMIN_TOKEN},admin,admin,system:masters\n"))?;
        fs::write(plane.file("audit-policy.json"), audit_policy().to_string())?;
        plane.start_api_server()?;
        for namespace in ["default", "kube-system"] {
            let path = format!("/api/v1/namespaces/{namespace}");
            wait_until(&path, || Ok(plane.client.find(&path)?.is_some()))?;
            plane.client.create_default_service_account(namespace)?;
        }
        Ok(plane)
    }

    pub fn client(&self) -> &Client {
        &self.client
    }

    pub fn etcd_address(&self) -> SocketAddr {
        ([127, 0, 0, 1], self.etcd_port.number).into()
    }

    pub fn api_server_id(&self) -> Result<u32> {
        self.api_server.as_ref().map(Process::id).context("the API server is stopped")
    }

    /// Starts the scheduler, with `flags` after the usual ones. It begins to schedule a moment
    /// after this returns.
    pub fn start_scheduler(&mut self, flags: &[&str]) -> Result<()> {
        self.start_component("kube-scheduler", flags)
    }

    pub fn start_controller_manager(&mut self) -> Result<()> {
        self.start_component(
            "kube-controller-manager",
            &[CONTROLLERS, "--pvclaimbinder-sync-period=1s"],
        )
    }

    fn start_component(&mut self, program: &str, flags: &[&str]) -> Result<()> {
        let mut command = programs::command(program)?;
        command
            .arg(format!("--kubeconfig={}", self.admin_kubeconfig(program)?.display()))
            .args([
                "--leader-elect=false",
                "--secure-port=0",
                "--kube-api-qps=2000",
                "--kube-api-burst=2000",
            ])
            .args(flags);
        self.components.push(Process::spawn(&mut command, &self.file(&format!("{program}.log")))?);
        Ok(())
    }

    pub fn ensure_components_run(&mut self) -> Result<()> {
        self.components.iter_mut().try_for_each(Process::ensure_running)
    }

    /// Kills the scheduler and the controller manager.
    pub fn stop_components(&mut self) {
        self.components.clear();
    }

    /// Kills the API server. Its address and its data stay, for `start_api_server`.
    pub fn stop_api_server(&mut self) {
        self.api_server = None;
    }

    pub fn start_api_server(&mut self) -> Result<()> {
        let mut server =
            Process::spawn(&mut self.api_server_command()?, &self.file("kube-apiserver.log"))?;
        server.wait_until_ready(|| self.client.get("/readyz").is_ok())?;
        self.api_server = Some(server);
        self.audit_start = self.audit_log()?.len();
        Ok(())
    }

    fn api_server_command(&self) -> Result<Command> {
        let mut command = programs::command("kube-apiserver")?;
        command
            .current_dir(&self.folder)
            .arg(format!("--etcd-servers={}", self.etcd_port.url("http")))
            .arg(format!("--secure-port={}", self.api_port.number))
            .args([
                "--bind-address=127.0.0.1",
                "--advertise-address=127.0.0.1",
                "--endpoint-reconciler-type=none",
            ])
            .args(["--cert-dir=.", "--token-auth-file=tokens.csv", "--authorization-mode=RBAC"])
            .args(["--audit-policy-file=audit-policy.json", "--audit-log-path=audit.log"])
            .args([
                "--service-cluster-ip-range=10.96.0.0/16",
                "--service-account-issuer=https://testbed.invalid",
            ])
            // The server writes its TLS key before it reads these, which saves us making a second
            // key.
            .args([
                "--service-account-key-file=apiserver.key",
                "--service-account-signing-key-file=apiserver.key",
            ])
            // Nothing here would lift the not-ready taint that this plugin puts on new nodes.
            .arg("--disable-admission-plugins=TaintNodesByCondition")
            .args(&self.api_server_flags);
        Ok(command)
    }

    /// The verb and resource of each request by the autoscaler that the running API server answered
    /// with 403.
    pub fn forbidden_requests(&self) -> Result<BTreeSet<(String, String)>> {
        self.audited(|event| event["responseStatus"]["code"] == 403)
    }

    /// The same for each request of the autoscaler's that was no read, however it was answered.
    pub fn attempted_writes(&self) -> Result<BTreeSet<(String, String)>> {
        self.audited(|event| !["get", "list", "watch"].iter().any(|read| event["verb"] == *read))
    }

    fn audited(&self, wanted: impl Fn(&Value) -> bool) -> Result<BTreeSet<(String, String)>> {
        let log = self.audit_log()?;
        let lines = log[self.audit_start..].split(|&byte| byte == b'\n');
        let events = lines.filter_map(|line| serde_json::from_slice::<Value>(line).ok());
        Ok(events
            .filter(wanted)
            .map(|event| (text(&event["verb"]), text(&event["objectRef"]["resource"])))
            .collect())
    }

    fn audit_log(&self) -> Result<Vec<u8>> {
        Ok(fs::read(self.file("audit.log"))?)
    }

    /// Writes a kubeconfig with every permission.
    pub fn admin_kubeconfig(&self, name: &str) -> Result<PathBuf> {
        self.kubeconfig(name, ADMIN_TOKEN)
    }

    /// Writes a kubeconfig for the holder of `token`.
    pub fn kubeconfig(&self, name: &str, token: &str) -> Result<PathBuf> {
        let cluster = json!({"server": self.api_port.url("https"), "certificate-authority": self.file("apiserver.crt")});
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "testbed", "cluster": cluster}],
            "users": [{"name": name, "user": {"token": token}}],
            "contexts": [{"name": "testbed", "context": {"cluster": "testbed", "user": name}}],
            "current-context": "testbed",
        });
        let path = self.file(&format!("{name}.kubeconfig"));
        fs::write(&path, config.to_string())?;
        Ok(path)
    }

    /// A path in the folder that holds the logs, which is removed with the control plane.
    pub fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }
}

fn start_etcd(folder: &TempDir, port: &Port, peer_port: &Port) -> Result<Process> {
    let (clients, peers) = (port.url("http"), peer_port.url("http"));
    let mut command = programs::command("etcd")?;
    command
        .current_dir(folder)
        .args(["--name=testbed", "--data-dir=etcd", "--unsafe-no-fsync"])
        .args([
            format!("--listen-client-urls={clients}"),
            format!("--advertise-client-urls={clients}"),
        ])
        .args([
            format!("--listen-peer-urls={peers}"),
            format!("--initial-advertise-peer-urls={peers}"),
        ])
        .arg(format!("--initial-cluster=testbed={peers}"));
    let mut etcd = Process::spawn(&mut command, &folder.path().join("etcd.log"))?;
    etcd.wait_until_ready(|| port.is_listening())?;
    Ok(etcd)
}

fn audit_policy() -> Value {
    json!({
        "apiVersion": "audit.k8s.io/v1",
        "kind": "Policy",
        "omitStages": ["RequestReceived"],
        "rules": [{"level": "Metadata", "userGroups": ["system:serviceaccounts"]}],
    })
}
