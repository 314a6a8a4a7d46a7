//! How soon and how fast nodes go.

use super::*;

/// A decision to remove the node, and its taint.
pub(super) fn start(history: History, name: &str) -> History {
    let taint = Taint::new(names::DELETION_TAINT, "60", TaintEffect::NoSchedule);
    let mut tainted = node(name, "cpu=4");
    tainted.marks.taints.push(taint);
    history
        .then(Fact::Removing(name.into()))
        .then(Fact::Marked(name.into(), tainted.marks.clone()))
        .then(Fact::Node(tainted.into()))
}

pub(super) fn with(edit: impl FnOnce(&mut ScaleDownSettings)) -> History {
    History::with(|it| edit(&mut it.planner.scale_down))
}

#[test]
fn a_node_that_goes_before_its_unneeded_time_is_caught() {
    let patient = || with(|it| it.unneeded_time = seconds(600));
    start(patient().wait(540), "n1").passes();
    start(patient().wait(539), "n1").breaks(Promise::Limits, "can have been unneeded");
    start(patient().wait(900).restart(), "n1").breaks(Promise::Limits, "can have been unneeded");

    let after_load = |cpu, idle| {
        let busy = patient().wait(900).pod(pod("p", cpu).on("n1")).wait(60);
        start(busy.then(Fact::PodGone(web("p").key)).wait(idle), "n1")
    };
    after_load("cpu=3", 600).passes();
    after_load("cpu=2", 300).passes();
    after_load("cpu=3", 300).breaks(Promise::Limits, "over the threshold");
}

#[test]
fn too_many_removals_or_drains_at_once_are_caught() {
    let both = |history| start(start(history, "n1"), "n2");
    both(with(|it| it.max_parallelism = 2)).passes();
    both(with(|it| it.max_parallelism = 1)).breaks(Promise::Limits, "other removals");

    let busy = |most| with(|it| it.max_drain_parallelism = most).pod(on_n1()).wait(60);
    both(busy(1)).passes();
    both(busy(2).pod(web("q").on("n2")).wait(60)).passes();
    both(busy(1).pod(web("q").on("n2")).wait(60)).breaks(Promise::Limits, "other drains");
}

#[test]
fn passing_the_hourly_cap_is_caught() {
    let first =
        || with(|it| it.max_removals_per_hour = Some(1)).remove().then(Fact::NodeGone("n1".into()));
    let second = |history: History| {
        let looked = start(history, "n2").then(Fact::PodsRead("n2".into())).read();
        looked.write(Write::Remove { instance: "n2".into(), replace: false })
    };
    second(first().wait(3600)).has_no_stall();
    second(first().wait(3599)).breaks(Promise::Limits, "cap of 1 in an hour");
}
