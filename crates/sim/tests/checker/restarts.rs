//! What an autoscaler owes to those before it, and when it is excused.

use super::{
    pace::{start, with},
    *,
};
use windlass_sim::Damage;

const DAMAGE: Fact = Fact::FaultBegan(FaultKind::DamagedState { damage: Damage::Garbage });

impl History {
    fn save(self) -> Self {
        self.then(Fact::SaveSent).then(Fact::SaveLanded)
    }

    fn fail_to_save(self) -> Self {
        self.then(Fact::SaveSent).then(Fact::SaveFailed)
    }

    /// A restart that loads the stored state.
    fn resume_after(self, down: u64) -> Self {
        self.then(Fact::Killed).wait(down).then(Fact::Started).then(Fact::StateLoaded).read()
    }

    fn resume(self) -> Self {
        self.resume_after(5)
    }
}

fn jump(seconds: i64) -> Fact {
    Fact::FaultBegan(FaultKind::ClockJump { seconds })
}

#[test]
fn only_a_state_that_lacks_a_removal_through_a_fault_excuses_passing_the_hourly_cap() {
    let first = || {
        let capped = with(|it| it.max_removals_per_hour = Some(1)).save().wait(1);
        capped.remove().then(Fact::NodeGone("n1".into())).wait(1)
    };
    let second = |history: History| {
        let looked = start(history.wait(1), "n2").then(Fact::PodsRead("n2".into())).read();
        looked.write(Write::Remove { instance: "n2".into(), replace: false })
    };
    for excused in [
        first().save().resume().wait(3600),
        first().save().then(DAMAGE).resume(),
        first().save().then(DAMAGE).resume().save().resume(),
        first().fail_to_save().resume(),
        first().save().restart().then(Fact::LoadFailed),
        first().save().then(jump(7200)).resume(),
    ] {
        second(excused).passes();
    }
    for owed in [
        first().save().resume(),
        first().resume(),
        first().save().restart(),
        first().then(DAMAGE).save().resume(),
        first().save().wait(1).fail_to_save().resume(),
        first().fail_to_save().save().resume(),
        first().save().restart().then(Fact::LoadFailed).then(Fact::StateLoaded),
        first().save().restart().then(Fact::LoadFailed).resume(),
        first().then(jump(7200)).save().resume(),
        first().save().then(jump(-7200)).resume(),
    ] {
        second(owed).breaks(Promise::Limits, "before a restart");
    }
}

#[test]
fn an_unneeded_timer_runs_on_only_through_a_short_downtime_with_a_state() {
    let timed = || with(|it| it.unneeded_time = seconds(600)).wait(900).save();
    start(timed().resume_after(590), "n1").passes();
    for afresh in [timed().resume_after(700), timed().then(DAMAGE).resume()] {
        start(afresh, "n1").breaks(Promise::Limits, "can have been unneeded");
    }

    let (busy, idle) = (pod("p", "cpu=3").on("n1"), Fact::PodGone(web("p").key));
    let unseen = timed().then(Fact::Killed).pod(busy.clone()).wait(60).then(idle.clone());
    start(unseen.then(Fact::Started).then(Fact::StateLoaded).read(), "n1").passes();
    let seen = timed().pod(busy).wait(60).then(idle).save().resume();
    start(seen, "n1").breaks(Promise::Limits, "over the threshold");
}

#[test]
fn a_resumed_removal_counts_towards_parallelism() {
    let restarted = || start(with(|it| it.max_parallelism = 1), "n1").save().resume();
    start(restarted(), "n2").passes();
    start(restarted().then(Fact::Removing("n1".into())), "n2")
        .breaks(Promise::Limits, "other removals");
}

#[test]
fn the_swaps_of_an_hour_are_counted_across_a_restart_from_their_first_decision() {
    let drain = |history: History, name| {
        history.then(Fact::SwapBegan(swap(&[name], 0))).then(Fact::Replacing(Sym::new(name)))
    };
    let decided = || drain(before_swap(0.5, |it| it.max_per_hour = 1), "n1");
    let restarted = || decided().taint().save().resume();
    drain(restarted(), "n2").breaks(Promise::Replacement, "before a restart");
    drain(decided().taint().save().then(DAMAGE).resume(), "n2").passes();
    drain(decided().resume(), "n2").passes();

    let next_after = |wait| {
        let resumed = restarted().wait(15).then(Fact::Replacing("n1".into()));
        drain(resumed.then(Fact::NodeGone("n1".into())).wait(wait), "n2")
    };
    next_after(3580).passes();
    next_after(3579).breaks(Promise::Replacement, "before a restart");
}

#[test]
fn a_swap_outlives_its_autoscaler_if_it_is_in_the_stored_state() {
    let ready = || launching().then(Fact::Node(node("new", "cpu=4").into()));
    let drain = |history: History| history.then(Fact::Replacing("n1".into()));
    let ended = Fact::SwapEnded(swap(&["n1"], 1));
    drain(ready().save().resume_after(300)).passes();
    drain(ready().save().then(ended.clone()).resume()).passes();
    drain(ready().resume()).breaks(Promise::Replacement, "for no swap");
    drain(ready().then(ended).save().resume()).breaks(Promise::Replacement, "for no swap");
    ready().save().resume().wait(3600).lacks_rest("n1 is being replaced");
}

#[test]
fn a_second_launch_for_a_swap_is_excused_only_if_the_state_lost_it() {
    let Fact::Group(read) = cheap(0.5, 1, &["new"]) else { unreachable!() };
    let used = || launching().then(Fact::Node(node("new", "cpu=4").into())).pod(web("p").on("new"));
    let again = |history: History| {
        history.then(Fact::Read(read.clone())).then(Fact::SwapBegan(swap(&["n1"], 1)))
    };
    again(used().save().resume()).breaks(Promise::Restart, "launches again");
    again(used().resume()).breaks(Promise::Restart, "launches again");
    again(used().save().then(DAMAGE).resume()).passes();
    again(used().fail_to_save().resume()).passes();
    again(used().save().resume().then(Fact::SwapEnded(swap(&["n1"], 1)))).passes();
}
