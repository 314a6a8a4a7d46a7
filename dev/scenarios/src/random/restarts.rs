//! Kills that meet the writes of the stored state, and damage to it.

use std::time::Duration;

use super::Dice;
use crate::build::seconds;
use windlass_sim::{CallStage, Damage, Fault, FaultKind, KillPoint};

impl Dice {
    pub(super) fn add_state_faults(&mut self) {
        if self.one_in(3) {
            let (at, down) = (self.moment(), seconds(self.pick(&[2, 20, 200, 700])));
            self.kill_at_state_write(at, down);
        }
        if self.one_in(5) {
            // A running autoscaler would soon write over the damage.
            let (at, damage) = (self.moment(), self.pick(&Damage::ALL));
            let kill = FaultKind::Kill { when: KillPoint::Now };
            self.scenario.faults.push(Fault { at, lasts: seconds(5), kind: kill });
            let kind = FaultKind::DamagedState { damage };
            self.scenario.faults.push(Fault { at: at + seconds(1), lasts: Duration::ZERO, kind });
        }
    }

    /// A kill at one of the next few state writes, again and again until `end`.
    pub(super) fn crash_loop(&mut self, mut at: Duration, end: Duration) {
        while at < end {
            let down = seconds(self.pick(&[2, 10, 30]));
            self.kill_at_state_write(at, down);
            at += seconds(self.pick(&[40, 90, 180]));
        }
    }

    fn kill_at_state_write(&mut self, at: Duration, lasts: Duration) {
        let when = KillPoint::StateWrite(1 + self.up_to(3), self.pick(&CallStage::ALL));
        self.scenario.faults.push(Fault { at, lasts, kind: FaultKind::Kill { when } });
    }
}
