//! Purchases, and what the autoscaler could know of them.

use windlass_model::{Resource, fixtures::labels};

use windlass_scenarios::build::BuildGroup;

use super::*;

const TWICE: &str = "have room, or nodes on their way";

fn waiting(count: u32, workload: &Workload) -> History {
    let empty = History::new().then(Fact::NodeGone("n1".into())).then(Fact::NodeGone("n2".into()));
    let empty = empty.group(|it| (it.desired, it.instances) = (0, Vec::new())).wait(60).read();
    (0..count).fold(empty, |history, index| {
        let name = format!("p{index}");
        history.pod(Pod { shape: workload.pod.shape.clone(), ..web(&name) })
    })
}

fn plain() -> Workload {
    deployment("web", 0, "cpu=1")
}

#[test]
fn buying_more_nodes_than_any_packing_needs_is_caught() {
    waiting(5, &plain()).write(Write::Grow(2)).passes();
    waiting(5, &plain()).write(Write::Grow(3)).breaks(Promise::Restart, TWICE);
    let apart = plain().one_per(names::HOSTNAME);
    waiting(3, &apart).write(Write::Grow(3)).passes();
    waiting(3, &apart).write(Write::Grow(4)).breaks(Promise::Restart, TWICE);
}

#[test]
fn buying_for_a_pod_that_a_ready_node_has_room_for_is_caught() {
    let buy = |history: History| history.wait(60).read().then(decided("g")).write(Write::Grow(3));
    buy(full().pod(web("p"))).passes();
    buy(History::new().pod(web("p"))).breaks(Promise::Restart, TWICE);
}

#[test]
fn a_spread_over_zones_excuses_a_second_node_only_in_a_group_of_several_zones() {
    let buy_two = |zones| {
        let template = build::group("g", "cpu=4").in_zones(zones).group.template;
        let history = waiting(2, &plain().spread_over(names::ZONE));
        history.group(|it| it.template = template).write(Write::Grow(2))
    };
    buy_two("a").breaks(Promise::Restart, TWICE);
    let findings = buy_two("a,b").findings();
    assert_eq!(findings.violations, []);
    assert_eq!(
        findings.rules.0[&(
            Rule::SinglePurchase,
            Some("a pod may need another zone, or other devices or company")
        )]
            .failed,
        1
    );
}

#[test]
fn an_outside_resize_excuses_passing_a_limit_only_until_it_has_been_read() {
    let other = |desired| Arc::new(Group { desired, ..group("other", "cpu=4") });
    let resized = || {
        let history = History::with(|it| it.planner.limits.max_nodes = Some(3));
        (with_waiting_pods(history, 20).then(Fact::Group(other(0))).then(Fact::Read(other(0))))
            .then(Fact::Resized("other".into()))
            .then(Fact::Group(other(1)))
    };
    resized().write(Write::Grow(3)).passes();
    resized().write(Write::Grow(4)).breaks(Promise::Limits, "past a limit");
    let read = || resized().then(Fact::Read(other(1)));
    read().write(Write::Grow(3)).breaks(Promise::Limits, "past a limit");
    let unreadable = Fact::FaultBegan(FaultKind::UnreadableGroup { group: "other".into() });
    read().then(unreadable).write(Write::Grow(3)).breaks(Promise::Limits, "past a limit");
}

#[test]
fn passing_a_gpu_limit_is_caught() {
    let grow = |to| {
        let history = History::with(|it| {
            it.planner.nodes.gpu_label = Some("accelerator".into());
            it.planner.limits.gpus = vec![("t4".into(), 0..=6)];
        });
        let history = history.group(|it| {
            let template = Arc::make_mut(it.template.as_mut().unwrap());
            template.labels = labels("accelerator=t4");
            template.capacity.set(&Resource::named(names::GPU_RESOURCES[0]), 2);
        });
        with_waiting_pods(history, 20).write(Write::Grow(to))
    };
    grow(3).passes();
    grow(4).breaks(Promise::Limits, "GPU limit");
}

#[test]
fn a_rule_that_is_seldom_judged_or_mostly_excused_is_reported() {
    let is_weak = |judged, excused, runs| {
        let mut tally = RuleTally::default();
        (0..judged).for_each(|_| tally.count(Rule::Lease, None, true));
        (0..excused).for_each(|_| tally.count(Rule::Lease, Some("lost just now"), true));
        windlass_scenarios::Coverage(tally).hardly_judged(runs).contains(&Rule::Lease)
    };
    assert!(!is_weak(5, 5, 100));
    assert!(is_weak(4, 0, 100));
    assert!(is_weak(5, 6, 100));
}
