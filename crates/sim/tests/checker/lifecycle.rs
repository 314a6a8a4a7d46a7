//! Interruption, repair, rolls, budgets and surges.

use windlass_model::{InterruptionKind, Surge};
use windlass_plan::{Cause, LifecycleSettings};

use super::*;

impl History {
    fn with_lifecycle(edit: impl FnOnce(&mut LifecycleSettings)) -> Self {
        Self::with(|it| edit(&mut it.planner.lifecycle))
    }

    fn outdate(self) -> Self {
        self.group(|group| {
            group.template.iter_mut().for_each(|it| Arc::make_mut(it).machine = "new".into());
            group.instances.iter_mut().for_each(|it| it.outdated = true);
        })
        .wait(1)
        .read()
    }

    fn renew(self, name: &str, cause: Cause) -> Self {
        self.then(Fact::SwapBegan(Swap { cause: Some(cause), ..swap(&[name], 0) }))
    }

    fn drain_for(self, cause: Cause) -> Self {
        self.then(Fact::Removing("n1".into())).then(Fact::DrainCause("n1".into(), cause))
    }

    fn die(mut self, name: &str) -> Self {
        let mut dead = node(name, "cpu=4");
        dead.conditions.ready = false;
        if name == "n1" {
            self.n1 = dead.clone();
        }
        self.then(Fact::Node(dead.into()))
    }
}

fn rolling() -> History {
    History::with_lifecycle(|it| it.replace_outdated = true)
}

fn protected() -> Pod {
    on_n1().with_policy(|it| it.safe_to_evict = SafeToEvict::No)
}

#[test]
fn a_replacement_without_its_cause_is_caught() {
    rolling().outdate().renew("n1", Cause::Outdated).passes();
    let dead_for = |time| History::new().die("n1").wait(time).drain_for(Cause::Dead);
    dead_for(1200).passes();
    for history in [
        rolling().renew("n1", Cause::Outdated),
        History::new().outdate().renew("n1", Cause::Outdated),
        History::new().renew("n1", Cause::Expired),
        History::new().drain_for(Cause::Notice(InterruptionKind::Reclaim)),
        dead_for(1100),
    ] {
        history.breaks(Promise::Lifecycle, "though not");
    }
}

#[test]
fn a_second_node_before_the_first_has_proved_itself_is_caught() {
    let first = rolling().outdate().renew("n1", Cause::Outdated);
    first.renew("n2", Cause::Outdated).breaks(Promise::Lifecycle, "proved itself");
}

#[test]
fn a_repair_in_an_outage_is_caught() {
    let outage = History::new().wait(120).die("n1").die("n2").wait(1200).read();
    outage.drain_for(Cause::Dead).breaks(Promise::Lifecycle, "2 of the 2 nodes");
}

#[test]
fn passing_a_disruption_budget_is_caught() {
    let renew_under = |budget: &str| {
        let history = History::with_lifecycle(|it| {
            (it.replace_outdated, it.budgets) = (true, vec![budget.parse().unwrap()]);
        });
        history.outdate().renew("n1", Cause::Outdated)
    };
    renew_under("nodes=1").passes();
    renew_under("nodes=0;reasons=empty").passes();
    renew_under("nodes=0").breaks(Promise::Limits, "passes the budget");
}

#[test]
fn draining_beside_a_termination_handler_is_caught() {
    let taint = Taint::new("aws-node-termination-handler/spot-itn", "", TaintEffect::NoSchedule);
    let marked = History::new().mark(|it| it.taints.push(taint)).wait(60);
    marked.evict(on_n1()).breaks(Promise::Lifecycle, "another system drains");
}

#[test]
fn evicting_a_pod_that_surges_before_another_is_ready_is_caught() {
    let released = || on_n1().with_policy(|it| it.surge = Surge::Released);
    History::new().pod(web("new").on("n2")).evict(released()).passes();
    History::new().evict(released()).breaks(Promise::Lifecycle, "before its replacement");
}

#[test]
fn only_a_deadline_overrides_a_drain_rule() {
    let (kind, notice) = (InterruptionKind::Reclaim, seconds(120));
    let warned = || {
        let history = History::new().then(Fact::Warned { node: "n1".into(), kind, notice });
        history.drain_for(Cause::Notice(kind))
    };
    warned().evict(protected()).passes();
    warned().pod(protected()).remove().breaks(Promise::ProtectedPods, "went down");

    let held_for = |time| {
        let history = History::with_lifecycle(|it| {
            (it.replace_outdated, it.deadline) = (true, Some(seconds(600)));
        });
        history.pod(protected()).outdate().wait(time).drain_for(Cause::Outdated).evict(protected())
    };
    held_for(601).passes();
    held_for(300).breaks(Promise::ProtectedPods, "not safe");
}
