//! What tends to strand a pod or keep a node, for half of the random runs: uneven zones, pods that
//! belong together, odd taints, preemption, unready pods under budgets, and pods that pin nodes.

use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use windlass_model::{SafeToEvict, Taint, TaintEffect, names};

use super::Dice;
use crate::build::{self, minutes, seconds};
use crate::build::{BuildGroup, BuildWorkload};
use windlass_sim::{GroupSpec, NodeRef, PdbRule, PdbSpec, Portion, Step, Workload};

const POOL: &str = "pool=hard";

fn odd_taint() -> Taint {
    Taint::new("example.com/agent-not-ready", "true", TaintEffect::NoSchedule)
}

impl Dice {
    /// It draws from a stream of its own, so the rest of a seed's run does not depend on it.
    pub(super) fn add_hardship(&mut self) {
        self.rng = ChaCha8Rng::seed_from_u64(self.scenario.seed);
        self.rng.set_stream(u64::from_be_bytes(*b"hardship"));
        match self.up_to(11) {
            0 => self.uneven_zones(),
            1 => self.pods_that_belong_together(),
            2 => self.odd_taints(),
            3 => self.preemption(),
            4 => self.unready_pods_under_a_budget(),
            5 => self.pods_that_pin_nodes(),
            _ => {}
        }
    }

    fn hard_pool(&mut self, id: &str, cores: u32, desired: u32, zones: &str) -> GroupSpec {
        let group = build::group(id, &format!("cpu={cores},memory={}Gi", cores * 4));
        let group = group.sized(0, desired, 12).in_zones(zones).labelled(POOL);
        GroupSpec { launches_directly: self.one_in(2), ..group.priced(0.05 * f64::from(cores)) }
    }

    fn come_at(&mut self, minute: u64, workload: Workload) {
        let at = minutes(minute) + seconds(self.up_to(60).into());
        self.scenario.changes.push((at, Step::Apply(workload.into())));
    }

    /// Scale-down gives back the nodes of the other zones, and then more pods need the fullest.
    fn uneven_zones(&mut self) {
        let group = self.hard_pool("zonal", 4, 3, "z1,z2,z3");
        self.scenario.groups.push(group);
        let zone = self.pick(&["z1", "z2", "z3"]);
        let tied = build::deployment("tied", 1, "cpu=2500m")
            .selecting(&format!("{POOL},{}={zone}", names::ZONE));
        for (minute, replicas) in [(0, 1), (6, 2), (16, 3)] {
            self.come_at(minute, Workload { replicas, ..tied.clone() });
        }
    }

    fn pods_that_belong_together(&mut self) {
        for (id, cores, zone) in [("near", 4, "z1"), ("far", 16, "z2")] {
            let group = self.hard_pool(id, cores, 0, zone);
            self.scenario.groups.push(group);
        }
        let leader = build::deployment("leader", 1, "cpu=1").selecting(POOL);
        let followers = build::deployment("follower", 2 + self.up_to(3), "cpu=2").selecting(POOL);
        let followers = match self.up_to(2) {
            0 => followers.beside(&leader),
            1 => followers.in_zone_of(&leader),
            _ => followers.clone().in_zone_of(&followers),
        };
        let at = self.moment();
        self.scenario.changes.extend([leader, followers].map(|it| (at, Step::Apply(it.into()))));
    }

    fn odd_taints(&mut self) {
        let sound = self.hard_pool("odd", 4, 2, "z1");
        let slow = |delay| {
            sound
                .clone()
                .with_boot(|it| (it.startup_taints, it.startup_delay) = (vec![odd_taint()], delay))
        };
        let group = match self.up_to(2) {
            0 => slow(seconds(self.pick(&[20, 90, 150]))),
            1 => {
                self.scenario.changes.push((minutes(5), Step::Define(sound.clone().into())));
                slow(minutes(100_000))
            }
            _ => {
                for node in ["odd-1", "odd-2"].map(|it| NodeRef::Named(it.into())) {
                    self.scenario
                        .changes
                        .push((seconds(0), Step::Taint { node, taint: odd_taint(), on: true }));
                }
                sound
            }
        };
        self.scenario.groups.push(group);
        let plain = build::deployment("plain", 2, "cpu=2500m").selecting(POOL);
        self.scenario.objects.push(plain.clone().into());
        self.come_at(2, Workload { replicas: 3, ..plain.clone() });
        self.come_at(14, Workload { replicas: 5, ..plain });
    }

    fn preemption(&mut self) {
        let group = self.hard_pool("contested", 4, 2, "z1");
        self.scenario.groups.push(group);
        let victims = build::stateful_set("victim", 2, "cpu=3").selecting(POOL);
        let victims =
            victims.with_priority(self.pick(&[-100, 0])).stopping_in(minutes(self.pick(&[1, 30])));
        self.scenario.objects.push(victims.into());
        let (urgent, never) = (build::deployment("urgent", 2, "cpu=2500m"), self.one_in(2));
        self.come_at(
            3,
            urgent.selecting(POOL).with_priority(2000).shaped(|it| it.never_preempts = never),
        );
    }

    fn unready_pods_under_a_budget(&mut self) {
        let group = self.hard_pool("ailing", 4, 3, "z1");
        self.scenario.groups.push(group);
        let broken = build::deployment("broken", 3, "cpu=500m").selecting(POOL).never_ready();
        let pdb = broken.pdb(PdbRule::MaxUnavailable(Portion::Pods(1)));
        let pdb = PdbSpec { always_allow_unready: !self.one_in(4), ..pdb };
        self.scenario.objects.push(pdb.into());
        self.scenario.changes.push((seconds(0), Step::Apply(broken.into())));
    }

    fn pods_that_pin_nodes(&mut self) {
        let group = self.hard_pool("pinned", 4, 4, "z1");
        self.scenario.groups.push(group);
        let pods = match self.up_to(2) {
            0 => build::daemon_set("heavy", "cpu=2500m"),
            1 => build::deployment("relay", 3, "cpu=200m")
                .tolerating_all(Some(TaintEffect::NoSchedule))
                .with_policy(|it| it.safe_to_evict = SafeToEvict::Yes),
            _ => Workload {
                completions: Some(20),
                ..build::job("runner", 4, "cpu=900m", minutes(4))
            }
            .with_policy(|it| it.safe_to_evict = SafeToEvict::No),
        };
        self.scenario.objects.push(pods.selecting(POOL).into());
    }
}
