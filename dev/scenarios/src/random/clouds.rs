//! The ways in which clouds differ, and the failures of launches that only some of them have.

use windlass_model::ScaleIn;

use super::Dice;
use crate::build::seconds;
use windlass_sim::{Fault, FaultKind, Step};

impl Dice {
    /// Half of the runs have Cluster Autoscaler's policy on AWS, which is the hardest case.
    pub(super) fn vary_clouds(&mut self) {
        let (scale_in, launches_directly) = match self.up_to(9) {
            0 | 1 => (ScaleIn::PicksVictims, true),
            2 | 3 => (ScaleIn::AllProtected, self.one_in(4)),
            4 => (ScaleIn::Impossible, false),
            _ => (ScaleIn::PicksVictims, false),
        };
        let redefined = self.scenario.changes.iter_mut().filter_map(|(_, step)| match step {
            Step::Define(spec) => Some(&mut **spec),
            _ => None,
        });
        for spec in self.scenario.groups.iter_mut().chain(redefined) {
            (spec.group.scale_in, spec.launches_directly) = (scale_in, launches_directly);
        }
        let group = Some(self.group()).filter(|_| !self.one_in(3));
        let kind = match self.up_to(5) {
            0 => FaultKind::DieBeforeJoining { group, reported: self.one_in(2) },
            1 => FaultKind::ZoneFailure { group, zone: self.pick(&["z1", "z2", "z3"]).into() },
            _ => return,
        };
        let (at, lasts) = (self.moment(), seconds(self.pick(&[60, 300, 700])));
        self.scenario.faults.push(Fault { at, lasts, kind });
    }
}
