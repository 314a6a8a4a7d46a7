//! Karpenter on a control plane of its own, for benchmarks. Its kwok provider makes Node objects in
//! place of machines.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::client::Client;
use crate::control_plane::ControlPlane;
use crate::group::{Group, Machine};
use crate::kubelet::{Kubelet, NOT_READY};
use crate::port::Port;
use crate::process::Process;
use crate::wait::wait_until;

pub struct Karpenter {
    pub process: Process,
    pub kubelet: Kubelet,
    plane: ControlPlane,
    _ports: [Port; 2],
}

impl Karpenter {
    pub const NODE_POOL: &str = "/apis/karpenter.sh/v1/nodepools/workers";

    /// It gets one NodePool, with the machines, zones and prices of `groups`. `source` has its CRDs.
    pub fn start(
        binary: &Path,
        source: &Path,
        groups: &[Group],
        consolidate_after: &str,
    ) -> Result<Self> {
        let mut plane = ControlPlane::start()?;
        plane.start_scheduler(&[])?;
        plane.start_controller_manager()?;
        let client = plane.client();
        Self::install(
            client,
            source,
            &node_class_and_pool(groups[0].boot_delay, consolidate_after),
        )?;
        let (types, ports) = (plane.file("types.json"), [Port::reserve()?, Port::reserve()?]);
        let by_machine = groups.chunk_by(|a, b| a.machine.name == b.machine.name);
        fs::write(&types, Value::from_iter(by_machine.map(instance_type)).to_string())?;
        let mut command = Self::command(binary, &plane.admin_kubeconfig("karpenter")?, &types);
        command.args(Self::port_flags(ports[0].number, ports[1].number));
        let process = Process::spawn(&mut command, &plane.file("karpenter.log"))?;
        Ok(Self { process, kubelet: Kubelet::for_any_node(client), plane, _ports: ports })
    }

    /// Creates the CRDs in `source`, and then these objects.
    pub fn install(client: &Client, source: &Path, objects: &[Value]) -> Result<()> {
        for folder in ["pkg/apis/crds", "kwok/apis/crds"].map(|it| source.join(it)) {
            for file in fs::read_dir(&folder).with_context(|| folder.display().to_string())? {
                client.create(&serde_saphyr::from_str(&fs::read_to_string(file?.path())?)?)?;
            }
        }
        objects.iter().try_for_each(|object| {
            wait_until("Karpenter's kinds to be served", || Ok(client.create(object).is_ok()))
        })
    }

    pub fn command(binary: &Path, kubeconfig: &Path, instance_types: &Path) -> Command {
        let mut command = Command::new(binary);
        command
            .env_clear()
            .env("KUBECONFIG", kubeconfig)
            .env("SYSTEM_NAMESPACE", "kube-system")
            .arg("--disable-leader-election")
            .arg(format!("--instance-types-file-path={}", instance_types.display()));
        command
    }

    pub fn port_flags(health: u16, metrics: u16) -> [String; 2] {
        [format!("--health-probe-port={health}"), format!("--metrics-port={metrics}")]
    }

    pub fn client(&self) -> &Client {
        self.plane.client()
    }

    /// The instance type of each machine that is paid for, booting ones included.
    pub fn machines(&self) -> Result<Vec<String>> {
        let claims = self.client().list("/apis/karpenter.sh/v1/nodeclaims")?;
        let kind = |it: &Value| {
            crate::json::text(&it["metadata"]["labels"]["node.kubernetes.io/instance-type"])
        };
        Ok(claims.iter().map(kind).collect())
    }
}

/// Karpenter reserves 100m and 10Mi, so its nodes offer what the testbed's do.
fn instance_type(groups: &[Group]) -> Value {
    let is = |key, value| json!({"key": key, "operator": "In", "values": [value]});
    let offering = |group: &Group| {
        let place = [
            is("karpenter.sh/capacity-type", "on-demand"),
            is("topology.kubernetes.io/zone", group.zone),
        ];
        json!({"Price": group.price().unwrap_or(1.0), "Available": true, "Requirements": place})
    };
    let machine: Machine = groups[0].machine;
    let (millicores, mebibytes) = machine.allocatable();
    json!({
        "name": machine.name,
        "architecture": "amd64",
        "operatingSystems": ["linux"],
        "resources": {
            "cpu": format!("{}m", millicores + 100),
            "memory": format!("{}Mi", mebibytes + 10),
            "pods": "110",
            "ephemeral-storage": "89Gi",
        },
        "offerings": Value::from_iter(groups.iter().map(offering)),
    })
}

fn node_class_and_pool(boot: Duration, consolidate_after: &str) -> [Value; 2] {
    let node = json!({
        "nodeClassRef": {"group": "karpenter.kwok.sh", "kind": "KWOKNodeClass", "name": "workers"},
        "requirements": [],
        "startupTaints": [{"key": NOT_READY, "effect": "NoSchedule"}],
    });
    [
        json!({
            "apiVersion": "karpenter.kwok.sh/v1alpha1",
            "kind": "KWOKNodeClass",
            "metadata": {"name": "workers"},
            "spec": {"nodeRegistrationDelay": format!("{}s", boot.as_secs())},
        }),
        json!({
            "apiVersion": "karpenter.sh/v1",
            "kind": "NodePool",
            "metadata": {"name": "workers"},
            "spec": {"template": {"spec": node}, "disruption": {"consolidateAfter": consolidate_after}},
        }),
    ]
}
