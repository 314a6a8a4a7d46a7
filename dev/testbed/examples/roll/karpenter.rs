//! Karpenter with its default budget. Its kwok provider makes Node objects in place of machines.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use windlass_testbed::{
    Client, ControlPlane, Kubelet, Port, Process, Workload, is_serving, wait_until,
};

use crate::Contender;

const NODE_POOL: &str = "/apis/karpenter.sh/v1/nodepools/workers";

pub struct Karpenter {
    process: Process,
    kubelet: Kubelet,
    plane: ControlPlane,
    _ports: [Port; 2],
}

impl Karpenter {
    pub fn start(binary: &Path, source: &Path, nodes: usize, boot: Duration) -> Result<Self> {
        let mut plane = ControlPlane::start()?;
        plane.start_scheduler(&[])?;
        plane.start_controller_manager()?;
        let client = plane.client();
        for folder in ["pkg/apis/crds", "kwok/apis/crds"].map(|it| source.join(it)) {
            for file in fs::read_dir(&folder).with_context(|| folder.display().to_string())? {
                client.create(&serde_saphyr::from_str(&fs::read_to_string(file?.path())?)?)?;
            }
        }
        for object in node_class_and_pool(boot) {
            wait_until("Karpenter's kinds to be served", || Ok(client.create(&object).is_ok()))?;
        }
        let (types, ports) = (plane.file("types.json"), [Port::reserve()?, Port::reserve()?]);
        fs::write(&types, instance_types().to_string())?;
        let mut command = Command::new(binary);
        command
            .env_clear()
            .env("KUBECONFIG", plane.admin_kubeconfig("karpenter")?)
            .env("SYSTEM_NAMESPACE", "kube-system")
            .arg("--disable-leader-election")
            .arg(format!("--instance-types-file-path={}", types.display()))
            .arg(format!("--metrics-port={}", ports[0].number))
            .arg(format!("--health-probe-port={}", ports[1].number));
        let mut process = Process::spawn(&mut command, &plane.file("karpenter.log"))?;
        let kubelet = Kubelet::for_any_node(client);

        // It starts nodes only for pods, so some stand in until the nodes are there.
        let pods = "/api/v1/namespaces/default/pods";
        client.create(&Workload::new("placeholder", nodes, "1500m").deployment())?;
        wait_until("the first nodes", || {
            process.ensure_running()?;
            Ok(client.list(pods)?.iter().filter(|it| is_serving(it)).count() == nodes)
        })?;
        client.delete("/apis/apps/v1/namespaces/default/deployments/placeholder")?;
        wait_until("the nodes to empty", || Ok(client.list(pods)?.is_empty()))?;
        Ok(Self { process, kubelet, plane, _ports: ports })
    }
}

/// One type, which holds as many of the pods as the testbed's m5.large.
fn instance_types() -> Value {
    let is = |key, value| json!({"key": key, "operator": "In", "values": [value]});
    let place =
        [is("karpenter.sh/capacity-type", "on-demand"), is("topology.kubernetes.io/zone", "a")];
    json!([{
        "name": "large",
        "architecture": "amd64",
        "operatingSystems": ["linux"],
        "resources": {"cpu": "2", "memory": "7Gi", "pods": "110", "ephemeral-storage": "89Gi"},
        "offerings": [{"Price": 0.096, "Available": true, "Requirements": place}],
    }])
}

/// Consolidation waits as long as windlass's scale-down does.
fn node_class_and_pool(boot: Duration) -> [Value; 2] {
    let class = json!({"group": "karpenter.kwok.sh", "kind": "KWOKNodeClass", "name": "workers"});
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
            "spec": {
                "template": {"spec": {"nodeClassRef": class, "requirements": []}},
                "disruption": {"consolidateAfter": "10m"},
            },
        }),
    ]
}

impl Contender for Karpenter {
    fn client(&self) -> &Client {
        self.plane.client()
    }

    fn kubelet(&self) -> &Kubelet {
        &self.kubelet
    }

    fn machines(&self) -> Result<usize> {
        Ok(self.client().list("/apis/karpenter.sh/v1/nodeclaims")?.len())
    }

    fn outdate_all_nodes(&self) -> Result<()> {
        let template = json!({"metadata": {"labels": {"image": "new"}}});
        self.client().patch(NODE_POOL, &json!({"spec": {"template": template}})).map(drop)
    }

    fn log(&self) -> String {
        self.process.log()
    }
}
