//! `--enable-proactive-scaleup`.

use windlass_model::{
    Change, Controller, Kind, Object, OwnerKind, Pod, Quota, Resource, Scheduling,
    fixtures::{group, node, pod},
};
use windlass_plan::Notice;

use crate::support::*;

/// One node, which one replica fills.
fn setting() -> Setting {
    let mut it = Setting::new([group("a", SMALL)]);
    it.settings.pods.proactive = true;
    it.join("a", node("n", SMALL)).put(replica("first").on("n"));
    it
}

fn replica(name: &str) -> Pod {
    pod(name, "cpu=4").owned_by(OwnerKind::ReplicaSet, "web")
}

fn want(it: &mut Setting, replicas: u32) -> &mut Setting {
    let (kind, namespace, name) = (OwnerKind::ReplicaSet, "default".into(), "web".into());
    let web = Controller { kind, namespace, name, replicas, wanted_at_once: replicas, job: None };
    it.put(Object::Controller(web))
}

#[test]
fn nodes_are_bought_once_for_replicas_that_come_later() {
    let mut it = setting();
    let plan = want(&mut it, 6).plan();
    assert_eq!((plan.bought(), plan.0.pods.len()), ("a+5".into(), 0));
    assert_eq!(it.replicas(3, replica("web")).plan().bought(), "");

    let mut off = setting();
    off.settings.pods.proactive = false;
    assert_eq!(want(&mut off, 6).plan().bought(), "");
}

#[test]
fn quotas_gates_and_the_limit_hold_it_back() {
    let mut it = setting();
    let quota = Quota { name: "team".into(), left: vec![(Resource::Cpu, 9000)] };
    it.put(Object::ResourceQuota("default".into(), quota));
    assert_eq!(want(&mut it, 6).plan().bought(), "a+2");

    let mut it = setting();
    it.settings.pods.most_expected = 3;
    assert_eq!(want(&mut it, 6).plan().bought(), "a+3");

    let mut it = setting();
    it.put(Pod { scheduling: Scheduling::Gated, ..replica("second") });
    assert_eq!(want(&mut it, 6).plan().bought(), "");
}

#[test]
fn a_pod_that_has_gone_is_no_growth() {
    let mut it = setting();
    want(&mut it, 2).join("a", node("m", SMALL)).put(replica("second").on("m")).plan();
    it.cluster.apply(Change::Delete(Kind::Pod, Object::from(replica("second")).key()));
    assert_eq!(it.put(pod("other", "cpu=4").on("m")).plan().bought(), "");
}

#[test]
fn a_stuck_controller_is_left_alone_until_it_has_gone_on_and_the_pause_is_over() {
    let mut it = setting();
    let notices = want(&mut it, 3).plan_after(minutes(3)).0.notices;
    assert!(matches!(notices[..], [Notice::ReplicasNotMade { missing: 2, .. }]), "{notices:?}");
    assert_eq!(want(&mut it, 6).plan_after(minutes(6)).bought(), "");
    assert_eq!(it.put(replica("second")).plan().bought(), "a+3");
}
