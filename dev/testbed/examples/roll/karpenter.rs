//! Karpenter with its default budget.

use std::path::Path;

use anyhow::Result;
use serde_json::json;
use windlass_testbed::{Client, Group, Karpenter, Kubelet, Workload, is_serving, wait_until};

use crate::Contender;

/// Consolidation waits as long as windlass's scale-down does.
pub fn start(binary: &Path, source: &Path, group: Group) -> Result<Karpenter> {
    let nodes = group.initial_size;
    let mut karpenter = Karpenter::start(binary, source, &[group], "10m")?;

    // It starts nodes only for pods, so some stand in until the nodes are there.
    let (client, pods) = (karpenter.client().clone(), "/api/v1/namespaces/default/pods");
    client.create(&Workload::new("placeholder", nodes, "1500m").deployment())?;
    wait_until("the first nodes", || {
        karpenter.process.ensure_running()?;
        Ok(client.list(pods)?.iter().filter(|it| is_serving(it)).count() == nodes)
    })?;
    client.delete("/apis/apps/v1/namespaces/default/deployments/placeholder")?;
    wait_until("the nodes to empty", || Ok(client.list(pods)?.is_empty()))?;
    Ok(karpenter)
}

impl Contender for Karpenter {
    fn client(&self) -> &Client {
        self.client()
    }

    fn kubelet(&self) -> &Kubelet {
        &self.kubelet
    }

    fn machines(&self) -> Result<usize> {
        Ok(self.machines()?.len())
    }

    fn outdate_all_nodes(&self) -> Result<()> {
        let template = json!({"metadata": {"labels": {"image": "new"}}});
        self.client().patch(Self::NODE_POOL, &json!({"spec": {"template": template}})).map(drop)
    }

    fn log(&self) -> String {
        self.process.log()
    }
}
