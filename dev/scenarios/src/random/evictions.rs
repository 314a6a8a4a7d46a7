//! What makes evictions harmful, for some of the random runs: Jobs with few retries,
//! `do-not-disrupt`, expendable pods under budgets, and an operator who calls drains off.

use std::time::Duration;

use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use windlass_model::{DoNotDisrupt, FailureAction, FailureRules, SafeToEvict, names};

use super::Dice;
use crate::build::BuildWorkload;
use crate::build::{self, minutes, on_disruption, on_exit_codes, seconds};
use windlass_sim::{CallOff, NodeRef, PdbRule, PdbSpec, Portion, Step, Workload};

impl Dice {
    /// They draw from a stream of their own, so the rest of a seed's run does not depend on them.
    pub(super) fn add_eviction_hazards(&mut self) {
        let mut rng = ChaCha8Rng::seed_from_u64(self.scenario.seed);
        rng.set_stream(u64::from_be_bytes(*b"eviction"));
        let others = std::mem::replace(&mut self.rng, rng);
        if self.one_in(2) {
            let at = self.add_burst();
            (0..=self.up_to(1)).for_each(|index| self.add_job(at, &format!("job{index}")));
            if self.one_in(2) {
                self.add_expendable_pods(at);
            }
            if self.one_in(3) {
                self.add_annotations(at);
            }
            if self.one_in(2) {
                self.add_call_offs(at);
            }
        }
        self.rng = others;
    }

    /// Has nodes bought, and then leaves them to be drained. Gives a time in between: pods that
    /// come then are spread over those nodes.
    fn add_burst(&mut self) -> Duration {
        let burst = build::deployment("burst", 4 + self.up_to(4), "cpu=1200m,memory=1Gi");
        let (start, end) = (self.moment() / 3, Step::Scale { workload: burst.key(), replicas: 0 });
        self.scenario.changes.push((start, Step::Apply(burst.into())));
        self.scenario.changes.push((start + minutes(5), end));
        start + minutes(4)
    }

    fn add_at(&mut self, at: Duration, workload: Workload) {
        self.scenario.changes.push((at, Step::Apply(workload.into())));
    }

    fn add_job(&mut self, at: Duration, name: &str) {
        use FailureAction::*;
        let (pods, run_time) = (2 + self.up_to(3), minutes(self.pick(&[6, 15])));
        let mut rules =
            FailureRules { backoff_limit: self.pick(&[0, 1, 2, 3, 4, 6]), ..Default::default() };
        if self.one_in(4) {
            rules.backoff_limit = self.pick(&[FailureRules::UNLIMITED, 2]);
            rules.backoff_limit_per_index = Some(self.up_to(2));
        }
        let fail = if rules.backoff_limit_per_index.is_some() { FailIndex } else { FailJob };
        rules.policy = match self.up_to(11) {
            0 => vec![on_disruption(Ignore), on_exit_codes(fail, &[143])],
            1 => vec![on_exit_codes(fail, &[self.pick(&[137, 143])]), on_disruption(Ignore)],
            2 => vec![on_exit_codes(fail, &[42]), on_disruption(self.pick(&[Ignore, Count]))],
            3 => vec![on_disruption(fail)],
            4 => vec![on_exit_codes(Ignore, &[143])],
            _ => Vec::new(),
        };
        let job = build::job(name, pods, "cpu=200m,memory=256Mi", run_time)
            .failing(|it| *it = rules)
            .stopping_in(seconds(self.pick(&[1, 10, 40])));
        let job = match self.up_to(7) {
            0 => job.with_policy(|it| it.safe_to_evict = SafeToEvict::Yes),
            1 | 2 => job.with_priority(-100),
            _ => job,
        };
        // Most outlast the faults, or few would ever be drained.
        let run_time = job.run_time.filter(|_| self.one_in(4));
        self.add_at(at, Workload { run_time, ..job });
    }

    fn add_expendable_pods(&mut self, at: Duration) {
        let pods = build::deployment("filler", 1 + self.up_to(4), "cpu=200m").with_priority(-100);
        let rule = PdbRule::MaxUnavailable(Portion::Pods(self.up_to(2)));
        let pdb = PdbSpec { always_allow_unready: self.one_in(3), ..pods.pdb(rule) };
        self.scenario.objects.push(pdb.into());
        self.add_at(at, pods);
    }

    fn add_annotations(&mut self, at: Duration) {
        let how_long = self.pick(&[DoNotDisrupt::Always, DoNotDisrupt::For(minutes(15))]);
        let pods = build::deployment("held", 1 + self.up_to(1), "cpu=100m")
            .with_priority(self.pick(&[0, -100]))
            .with_policy(|it| it.do_not_disrupt = Some(how_long));
        self.add_at(at, pods);
        if self.one_in(2) {
            let (key, value) = (names::DO_NOT_DISRUPT.into(), Some("true".into()));
            let at = self.moment();
            self.scenario
                .changes
                .push((at, Step::Annotate { node: NodeRef::Any(None), key, value }));
        }
    }

    /// Pods that a budget lets go one at a time make a drain last, so that there is more to stop.
    fn add_call_offs(&mut self, at: Duration) {
        let mut slow = build::deployment("slow", 8 + self.up_to(4), "cpu=50m");
        slow.ready_after = seconds(20);
        let pdb = slow.pdb(PdbRule::MaxUnavailable(Portion::Pods(1)));
        self.scenario.objects.push(pdb.into());
        self.add_at(at, slow);
        for _ in 0..=self.up_to(1) {
            let how = self.pick(&[
                CallOff::AnnotateNode(names::SCALE_DOWN_DISABLED),
                CallOff::AnnotateNode(names::DO_NOT_DISRUPT),
                CallOff::AnnotatePod,
                CallOff::LiftTaint,
                CallOff::Pause(minutes(1)),
            ]);
            self.scenario.changes.push((at, Step::CallOff(how)));
        }
    }
}
