//! What must happen in time.

use super::*;

/// One survey a minute.
fn surveys(history: History, count: u32, found: &[Fact]) -> History {
    (0..count).fold(history, |history, _| {
        found.iter().cloned().fold(history.wait(60), History::then).then(Fact::Surveyed)
    })
}

#[test]
fn a_pod_that_waits_although_a_group_has_room_is_caught() {
    let waiting = || History::new().pod(web("p"));
    let wait = |history, minutes| surveys(history, minutes, &[could_run()]);
    wait(waiting(), 18).has_no_stall();
    wait(waiting(), 19).has_stall(Rule::PodGetsNode);
    wait(waiting().group(|it| it.max = 2), 120).has_no_stall();

    let fault = FaultKind::NeverJoin { group: None };
    let failing = || wait(waiting().then(Fact::FaultBegan(fault.clone())), 120);
    failing().has_no_stall();
    wait(failing().then(Fact::FaultEnded(fault.clone())), 70).has_stall(Rule::PodGetsNode);
}

#[test]
fn a_run_goes_on_until_a_waiting_pod_has_had_its_time() {
    let wait = |minutes| surveys(History::new().pod(web("p")), minutes, &[could_run()]);
    assert!(wait(18).checker.awaits_a_deadline());
    assert!(!wait(19).checker.awaits_a_deadline());
}

#[test]
fn a_steady_load_that_keeps_buying_is_caught() {
    let buy = |rounds, meanwhile: Fact| {
        (0..rounds).fold(with_waiting_pods(full(), 1), |history, _| {
            let bought = history.then(meanwhile.clone()).wait(600).read().then(decided("g"));
            bought.write(Write::Grow(3)).read().group(|it| it.desired = 2)
        })
    };
    let scaled = Fact::Controller(OwnerKind::ReplicaSet, deployment("web", 2, "").key(), Some(3));
    buy(3, Fact::Lease(true)).has_no_stall();
    buy(4, Fact::Lease(true)).has_stall(Rule::SteadyLoad);
    buy(9, scaled).has_no_stall();
}

#[test]
fn a_node_that_stays_although_its_pods_fit_elsewhere_is_caught() {
    let beside = |cpu, mover: Pod| History::new().pod(pod("big", cpu).on("n2")).pod(mover);
    let stay = |history, minutes| surveys(history, minutes, &[]);
    stay(beside("cpu=3", on_n1()), 13).has_no_stall();
    stay(beside("cpu=3", on_n1()), 14).has_stall(Rule::UnneededNodeGoes);

    let pinned = on_n1().with_policy(|it| it.safe_to_evict = SafeToEvict::No);
    stay(beside("cpu=3", pinned), 60).has_no_stall();
    stay(beside("cpu=3500m", on_n1()), 60).has_no_stall();
    stay(beside("cpu=3", on_n1()).group(|it| it.min = 2), 60).has_no_stall();
}

#[test]
fn a_dead_autoscalers_taint_must_go_soon_and_an_idle_zero_or_max_group_in_the_end() {
    surveys(History::new().taint().wait(1).restart(), 2, &[]).passes();
    surveys(History::new().taint().wait(1).restart(), 3, &[])
        .breaks(Promise::Restart, "taint was left");

    let whole = || History::new().group(|it| it.options.zero_or_max = true);
    whole().wait(3600).lacks_rest("only empty nodes");
    assert_eq!(whole().pod(on_n1()).wait(3600).findings().unsettled, [""; 0]);
}
