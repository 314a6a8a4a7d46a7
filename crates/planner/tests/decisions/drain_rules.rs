//! Which pods hold their node.

use std::time::Duration;

use windlass_model::{
    DoNotDisrupt, Health, Object, ObjectKey, Owner, OwnerKind, Pdb, Pod, SafeToEvict, Termination,
    Timestamp, Toleration, TolerationOperator, Unevaluated, fixtures::pod,
};
use windlass_plan::Blocker;
use windlass_planner::{DrainJudge, Fate, Pdbs};

use crate::support::*;

fn judge(it: &Setting, pod: &Pod) -> Result<Fate, Blocker> {
    let pdbs = &Pdbs::new(it.cluster.pdbs.values());
    DrainJudge {
        settings: &it.settings,
        pdbs,
        cluster: Some(&it.cluster),
        now: it.now(),
        protections: Default::default(),
        unready: false,
    }
    .judge(pod)
}

fn web() -> Pod {
    pod("p", "cpu=1").labelled("app=web")
}

fn annotated(pod: Pod, safe: SafeToEvict) -> Pod {
    pod.with_policy(|policy| policy.safe_to_evict = safe)
}

fn system(created: Timestamp) -> Pod {
    let pod = web().shaped(|shape| shape.namespace = "kube-system".into());
    Pod { created, ..pod.owned_by(OwnerKind::Custom("Operator".into()), "o") }
}

#[test]
fn each_rule_decides_its_case() {
    let mut it = Setting::new([]);
    it.put(daemon_set("agent", ""));
    let bare = || Pod { owner: None, ..web() };
    let local = || web().with_policy(|policy| policy.local_volume = Some("cache".into()));
    let custom = web().owned_by(OwnerKind::Custom("Flink".into()), "job");
    let orphan = web().owned_by(OwnerKind::ReplicaSet, "gone");
    let exiting = |due| Pod { termination: Some(Termination { due }), ..bare() };
    let claims =
        web().shaped(|shape| shape.unevaluated = Some(Unevaluated::Field("spec.new".into())));
    let everything = Toleration { operator: TolerationOperator::Exists, ..Toleration::default() };
    for (pod, expected) in [
        (web(), Ok(Fate::Moves)),
        (bare().with_policy(|policy| policy.mirror = true), Ok(Fate::Ignored)),
        (bare().shaped(|shape| shape.priority = Some(-11)), Ok(Fate::Ignored)),
        (exiting(it.now().wall - Duration::from_secs(61)), Ok(Fate::Overdue)),
        (exiting(it.now().wall - Duration::from_secs(59)), Ok(Fate::Exits)),
        (
            annotated(web().owned_by(OwnerKind::DaemonSet, "agent"), SafeToEvict::No),
            Ok(Fate::Daemon),
        ),
        (annotated(bare(), SafeToEvict::Yes), Ok(Fate::Moves)),
        (annotated(local(), SafeToEvict::Yes), Ok(Fate::Moves)),
        (annotated(bare(), SafeToEvict::OnCompletion), Ok(Fate::Completes)),
        (annotated(web(), SafeToEvict::No), Err(Blocker::NotSafeToEvict)),
        (bare(), Err(Blocker::NoController)),
        (custom, Err(Blocker::CustomController("Flink".into()))),
        (local(), Err(Blocker::LocalStorage("cache".into()))),
        (web().shaped(|shape| shape.tolerations = vec![everything]), Err(Blocker::WouldReturn)),
        (
            annotated(claims, SafeToEvict::Yes),
            Err(Blocker::Unevaluated(Unevaluated::Field("spec.new".into()))),
        ),
        (
            annotated(orphan, SafeToEvict::Yes),
            Err(Blocker::OwnerMissing(Owner { kind: OwnerKind::ReplicaSet, name: "gone".into() })),
        ),
    ] {
        assert_eq!(judge(&it, &pod), expected, "{pod:?}");
    }
}

#[test]
fn flags_lift_and_add_rules() {
    let mut it = Setting::new([]);
    it.settings.drain_rules.min_replica_count = 3;
    assert_eq!(judge(&it, &web()), Err(Blocker::TooFewReplicas { replicas: 2, least: 3 }));
    it.settings.drain_rules.skip_custom_controller_pods = false;
    it.settings.drain_rules.skip_local_storage = false;
    it.settings.drain_rules.skip_system_pods = false;
    let pod = system(it.now().wall).with_policy(|policy| policy.local_volume = Some("v".into()));
    assert_eq!(judge(&it, &pod), Ok(Fate::Moves));
}

#[test]
fn a_system_pod_blocks_for_an_hour_and_is_then_held_to_the_other_rules() {
    let mut it = Setting::new([]);
    it.settings.drain_rules.skip_custom_controller_pods = false;
    let (young, old) = (system(it.now().wall - minutes(59)), system(it.now().wall - minutes(61)));
    assert_eq!(judge(&it, &young), Err(Blocker::SystemPod));
    assert_eq!(judge(&it, &old), Ok(Fate::Moves));
    assert_eq!(judge(&it, &annotated(old.clone(), SafeToEvict::No)), Err(Blocker::NotSafeToEvict));
    it.settings.drain_rules.system_pod_timeout = None;
    assert_eq!(judge(&it, &old), Err(Blocker::SystemPod));

    let Object::Pdb(mut covering) = pdb("b", "app=web", 1) else { unreachable!() };
    covering.namespace = "kube-system".into();
    assert_eq!(judge(it.put(Object::Pdb(covering)), &young), Ok(Fate::Moves));
}

#[test]
fn a_spent_budget_holds_even_a_pod_that_is_safe_to_evict() {
    let mut it = Setting::new([]);
    it.put(pdb("other", "app=db", 0)).put(pdb("web", "app=web", 1));
    assert_eq!(judge(&it, &web()), Ok(Fate::Moves));
    it.put(pdb("web", "app=web", 0));
    let key = ObjectKey::new(&"default".into(), &"web".into());
    assert_eq!(judge(&it, &annotated(web(), SafeToEvict::Yes)), Err(Blocker::Pdb(key)));
    it.put(pdb("web", "app=web", 1)).put(pdb("all", "", 1));
    assert_eq!(judge(&it, &web()), Err(Blocker::SeveralBudgets));
}

#[test]
fn a_budget_holds_only_the_pods_that_the_eviction_api_would_refuse() {
    let Object::Pdb(spent) = pdb("web", "app=web", 0) else { unreachable!() };
    let moves = |it: &Setting| {
        [Health::Pending, Health::Unready, Health::Ready]
            .map(|health| judge(it, &web().with_status(|it| it.health = health)).is_ok())
    };
    let mut it = Setting::new([]);
    assert_eq!(moves(it.put(Object::Pdb(spent.clone()))), [true, false, false]);
    let lenient = Pdb { lets_unready_go: true, ..spent };
    assert_eq!(moves(it.put(Object::Pdb(lenient))), [true, true, false]);
    assert_eq!(moves(it.put(pdb("second", "app=web", 1))), [true, false, false]);
}

#[test]
fn do_not_disrupt_outweighs_safe_to_evict_until_the_pod_terminates() {
    let it = Setting::new([]);
    let how_long = DoNotDisrupt::For(minutes(1));
    let unstarted =
        annotated(web(), SafeToEvict::Yes).with_policy(|it| it.do_not_disrupt = Some(how_long));
    assert_eq!(judge(&it, &unstarted), Err(Blocker::DoNotDisrupt(how_long)));
    let termination = Some(Termination { due: it.now().wall });
    assert_eq!(judge(&it, &Pod { termination, ..unstarted }), Ok(Fate::Exits));
}

#[test]
fn a_pod_that_needs_a_node_feature_is_not_moved() {
    let pod = web().with_policy(|it| it.node_feature = Some("New".into()));
    let blocker = Blocker::Unevaluated(Unevaluated::NodeFeature("New".into()));
    assert_eq!(judge(&Setting::new([]), &pod), Err(blocker));
}
