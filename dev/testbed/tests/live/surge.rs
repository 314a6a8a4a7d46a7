//! A single replica under a PDB of `minAvailable: 1`, on an outdated node.

use anyhow::Result;
use serde_json::{Value, json};
use windlass_testbed::{
    Autoscaler, Group, Step, Testbed, Workload, is_serving, items, name_of, text,
};

use crate::{doctor::doctor, explain::expect_answer, has_event, is_closed};

const DEPLOYMENT: &str = "/apis/apps/v1/namespaces/default/deployments/web";
const FLAGS: [&str; 3] =
    ["--replace-outdated-nodes", "--leader-elect=false", "--node-delete-delay-after-taint=1s"];

struct Scene {
    bed: Testbed,
    web: Workload,
    node: String,
    pod: String,
}

impl Scene {
    fn start() -> Result<Self> {
        let bed = Testbed::start(&[Group::new("workers", 1, 2)])?;
        let web = Workload::new("web", 1, "1")
            .with(json!({"metadata": {"annotations": {"windlass/surge": "true"}}}));
        bed.deploy_running(&web)?;
        bed.client().create(&web.budget(json!({"minAvailable": 1})))?;
        bed.cloud.new_template_version("workers")?;
        let (node, pod) = (bed.cloud.instances("workers").remove(0), name_of(&bed.pods(&web)?[0]));
        Ok(Self { bed, web, node, pod })
    }

    /// Fails if no pod is ready at any look.
    fn wait(
        &self,
        autoscaler: &mut Autoscaler,
        what: &str,
        holds: impl Fn(&[Value]) -> Result<bool>,
    ) -> Result<()> {
        autoscaler.wait_until(what, || {
            let pods = self.bed.pods(&self.web)?;
            assert!(pods.iter().any(is_serving), "no pod is ready");
            holds(&pods)
        })
    }

    /// Gives the one pod, which its ReplicaSet must own. An HPA or GitOps had nothing to put back.
    fn expect_no_trace(&self) -> Result<Value> {
        let [pod] = &self.bed.pods(&self.web)?[..] else { panic!("there is not exactly one pod") };
        let owners = items(&pod["metadata"]["ownerReferences"]).map(|it| text(&it["kind"]));
        assert_eq!(Vec::from_iter(owners), ["ReplicaSet"]);
        assert_eq!(pod["metadata"]["annotations"], json!({"windlass/surge": "true"}));
        assert_eq!(self.bed.client().get(DEPLOYMENT)?["metadata"]["generation"], 1);
        Ok(pod.clone())
    }
}

#[test]
fn a_pod_is_ready_at_every_moment_also_across_a_kill() -> Result<()> {
    let scene = Scene::start()?;
    let Scene { bed, node, .. } = &scene;
    assert!(doctor(bed, &FLAGS, 1)?.contains("set the chart value rbac.surge"));
    bed.grant_surge()?;
    doctor(bed, &FLAGS, 0)?;

    bed.kubelet.hold(Step::PodStart);
    scene.wait(&mut bed.autoscaler(&FLAGS)?, "a second pod", |pods| Ok(pods.len() == 2))?;
    let mut successor = bed.autoscaler(&FLAGS)?;
    successor.give_chance_to_act()?;
    scene.wait(&mut successor, "both pods", |pods| Ok(pods.len() == 2))?;
    bed.kubelet.release(Step::PodStart);
    scene.wait(&mut successor, "the old instance to end", |_| {
        Ok(!bed.cloud.instances("workers").contains(node))
    })?;
    assert_ne!(name_of(&scene.expect_no_trace()?), scene.pod);
    assert!(has_event(bed, "SurgeBegan")?);
    bed.check_conduct()
}

#[test]
fn a_surge_is_undone_if_the_new_pod_does_not_come_up() -> Result<()> {
    let scene = Scene::start()?;
    let Scene { bed, .. } = &scene;
    bed.grant_surge()?;
    bed.kubelet.hold(Step::PodStart);
    let mut autoscaler = bed.autoscaler(&[&FLAGS[..], &["--max-pod-eviction-time=2s"]].concat())?;
    scene.wait(&mut autoscaler, "the surge to be undone", |pods| {
        Ok(has_event(bed, "SurgeUndone")? && pods.len() == 1 && !bed.nodes()?.iter().any(is_closed))
    })?;
    assert_eq!(name_of(&scene.expect_no_trace()?), scene.pod);
    bed.check_conduct()
}

#[test]
fn a_deployment_that_cannot_surge_keeps_its_node_and_is_told_why() -> Result<()> {
    let scene = Scene::start()?;
    let Scene { bed, node, .. } = &scene;
    bed.grant_surge()?;
    let recreate = json!({"spec": {"strategy": {"type": "Recreate", "rollingUpdate": null}}});
    bed.client().patch(DEPLOYMENT, &recreate)?;
    let mut autoscaler = bed.autoscaler(&FLAGS)?;
    expect_answer(bed, &mut autoscaler, &["explain", "node", node], "Recreate")?;
    assert_eq!(Vec::from_iter(bed.pods(&scene.web)?.iter().map(name_of)), [scene.pod.as_str()]);
    Ok(())
}
