//! Scale-down: removes nodes that have been empty, underutilized or unready for long enough.
//!
//! The three share one timer, so a node whose last pod leaves does not start to wait again.

use windlass_plan::{DisruptionReason, Wait};

use super::{Method, Proposals, ProposedRemoval};
use crate::{
    disruption::{
        Sandbox, Scene,
        candidates::{Candidate, units},
        survey::Survey,
        under_way::Disruptions,
    },
    pass::Pass,
};

#[derive(Debug, Default)]
pub(in crate::disruption) struct Unneeded;

impl Method for Unneeded {
    fn propose<'s>(
        &mut self,
        scene: Scene,
        survey: &'s Survey,
        under_way: &Disruptions,
        _: &mut Sandbox,
    ) -> Proposals<'s> {
        let proposal = |at: usize| {
            let candidate = &survey.unneeded[at];
            let (reason, wait) = (reason(candidate), timer(scene.pass, candidate));
            let is_taken = under_way.hold(candidate.name()).is_some()
                || under_way.is_removing(candidate.name());
            (!is_taken).then_some(ProposedRemoval { candidate, reason, wait })
        };
        let units = units(scene.pass, &survey.unneeded).into_iter();
        let removals = units.map(|unit| Vec::from_iter(unit.into_iter().filter_map(proposal)));
        Proposals {
            removals: removals.filter(|it| !it.is_empty()).collect(),
            ..Proposals::default()
        }
    }
}

fn reason(candidate: &Candidate) -> DisruptionReason {
    match (candidate.facts.is_ready, candidate.is_empty()) {
        (false, _) => DisruptionReason::Unready,
        (true, true) => DisruptionReason::Empty,
        (true, false) => DisruptionReason::Underutilized,
    }
}

fn timer(pass: &Pass, candidate: &Candidate) -> Option<Wait> {
    let (settings, options) =
        (&pass.settings.scale_down, &pass.inventory.groups[candidate.group].group.options);
    if candidate.is_rollback(pass) {
        return None;
    }
    let unready = !candidate.facts.is_ready;
    let time = match unready {
        true => options.unready_time.unwrap_or(settings.unready_time),
        false => options.unneeded_time.unwrap_or(settings.unneeded_time),
    };
    let left = pass.timers.alarm_in(time.saturating_sub(candidate.unneeded_for))?;
    Some(Wait::Timer { left, unready })
}
