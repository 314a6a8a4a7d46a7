//! Extended resources that a DRA driver provides, where its ResourceSlices may not be read.

use windlass_model::{
    Node, Pod,
    fixtures::{group, node, pod},
};

use crate::support::*;

const GPU: &str = "nvidia.com/gpu";

fn trainer(name: &str) -> Pod {
    pod(name, &format!("cpu=1,{GPU}=1"))
}

/// A group with these nodes, and a new one on which a pod has been given a GPU.
fn serving(allocatable: &str) -> Setting {
    let mut it = Setting::new([group("a", allocatable)]);
    it.settings.nodes.gpu_label = Some("accelerator".into());
    let running = trainer("running").on("used");
    it.put(running.with_status(|it| it.resource_claims.push(("".into(), "running-gpu".into()))));
    join(&mut it, "used");
    it
}

fn join(it: &mut Setting, name: &str) {
    let new = Node { created: it.now().wall, ..node(name, SMALL).labelled("accelerator=t4") };
    it.join("a", new);
}

#[test]
fn a_node_whose_gpu_is_in_use_is_ready_and_stays() {
    let mut it = serving(&format!("{SMALL},{GPU}=1"));
    let plan = it.plan();
    assert_eq!((plan.0.counts.ready, plan.0.counts.starting), (1, 0));
    let verdict = plan.verdict("used").to_string();
    assert!(verdict.contains("100% of its nvidia.com/gpu"), "{verdict}");
    assert_eq!(it.put(trainer("next")).plan().bought(), "a+1");
}

#[test]
fn an_idle_node_of_such_a_group_does_not_turn_unready() {
    let mut it = serving(&format!("{SMALL},{GPU}=1"));
    join(&mut it, "idle");
    let counts = it.plan_after(minutes(16)).0.counts;
    assert_eq!((counts.ready, counts.unready), (2, 0));
}
