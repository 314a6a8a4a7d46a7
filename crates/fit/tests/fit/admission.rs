use windlass_fit::{Filter, admits};
use windlass_model::{
    Node, NodeSelector, NodeSelectorTerm, Pod, Requirement, TaintEffect, Toleration,
    TolerationOperator, Unevaluated,
    fixtures::{node, pod},
    names,
};

use crate::build::*;

fn tolerating(key: &str) -> Pod {
    let toleration = Toleration {
        key: Some(key.into()),
        operator: TolerationOperator::Exists,
        ..Toleration::default()
    };
    pod("p", "").shaped(|shape| shape.tolerations.push(toleration))
}

fn cordoned(name: &str) -> Node {
    let mut node = node(name, "");
    node.marks.cordoned = true;
    node
}

#[test]
fn a_selector_names_the_label_that_differs() {
    let cluster = cluster![in_zone("a", "a"), in_zone("b", "b")];
    let picky = pod("p", "").shaped(|shape| shape.node_selector = selector("zone=b"));
    assert_eq!(fitting(&cluster, picky.clone()), ["b"]);
    assert_eq!(
        refusal(&cluster, picky, "a").to_string(),
        "needs the label zone=b, and the node has zone=a"
    );
}

#[test]
fn nodes_that_differ_only_by_name_are_told_apart_by_a_pod_that_names_one() {
    let cluster = cluster![node("a", ""), node("b", ""), node("c", "")];
    let by_label = selector(&format!("{}=b", names::HOSTNAME));
    assert_eq!(fitting(&cluster, pod("p", "").shaped(|it| it.node_selector = by_label)), ["b"]);

    let name = vec![Requirement::equals("metadata.name", "c")];
    let by_field = Some(NodeSelector(vec![NodeSelectorTerm { name, ..Default::default() }]));
    assert_eq!(fitting(&cluster, pod("p", "").shaped(|it| it.node_affinity = by_field)), ["c"]);
}

#[test]
fn only_hard_taints_keep_a_pod_off() {
    let cluster = cluster![
        node("hard", "").tainted("gpu", "true", TaintEffect::NoSchedule),
        node("soft", "").tainted("gpu", "true", TaintEffect::PreferNoSchedule),
    ];
    assert_eq!(fitting(&cluster, pod("p", "")), ["soft"]);
    assert_eq!(fitting(&cluster, tolerating("gpu")), ["hard", "soft"]);
    assert_eq!(
        refusal(&cluster, pod("p", ""), "hard").to_string(),
        "does not tolerate the taint gpu=true:NoSchedule"
    );
}

#[test]
fn a_cordon_can_be_tolerated_and_does_not_stop_a_daemon_set() {
    let cluster = cluster![cordoned("cordoned"), node("open", "")];
    assert_eq!(fitting(&cluster, pod("p", "")), ["open"]);
    assert_eq!(fitting(&cluster, tolerating(names::UNSCHEDULABLE_TAINT)), ["cordoned", "open"]);

    let shape = pod("p", "").shape;
    assert!(admits(&cordoned("n"), &shape));
    assert!(!admits(&node("n", "").tainted("gpu", "", TaintEffect::NoExecute), &shape));
}

#[test]
fn a_pod_with_a_constraint_that_cannot_be_evaluated_fits_nowhere() {
    let cluster = cluster![node("n", "cpu=4")];
    let opaque =
        pod("p", "").shaped(|it| it.unevaluated = Some(Unevaluated::Field("spec.new".into())));
    assert!(fitting(&cluster, opaque.clone()).is_empty());
    assert_eq!(refusal(&cluster, opaque, "n").filter(), Filter::Unevaluated);
}
