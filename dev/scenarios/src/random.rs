//! Small clusters with random workloads, flags and faults, and the verdict on running them.

mod batch;
mod buffers;
mod clouds;
mod evictions;
mod hardships;
mod lifecycle;
mod prices;
mod restarts;
mod themes;

use std::{sync::Arc, time::Duration};

use rand::{RngExt, SeedableRng, seq::IndexedRandom};
use rand_chacha::ChaCha8Rng;
use windlass_engine::{Grace, Settings};
use windlass_model::{
    CloudError, CloudErrorKind, GroupId, Kind, Object, ObjectKey, OwnerKind, Pause, Resource,
    SafeToEvict, Taint, TaintEffect, Unevaluated, fixtures, names,
};
use windlass_plan::Expander;

use crate::build::{self, minutes, seconds};
use crate::build::{BuildGroup, BuildWorkload};
use windlass_sim::{
    Fault, FaultKind, GroupSpec, KillPoint, Latency, Listener, Manifest, NodeRef, PdbRule, Portion,
    Report, Scenario, Step, Workload,
};

/// Changes and faults begin within this time.
const STORM: Duration = minutes(20);
/// A run that has not come to rest by then never will.
const LIMIT: Duration = minutes(240);

const STARTUP_TAINT: &str = "startup-taint.cluster-autoscaler.kubernetes.io/network";
const UNMANAGED_ZONE: &str = "topology.kubernetes.io/zone=z1";

/// Runs the random scenario of this seed until it has come to rest. It has passed if the report
/// has no violations and nothing unsettled.
pub fn run_random(seed: u64, listener: &mut dyn Listener) -> Report {
    let (scenario, settings) = random_scenario(seed);
    let changes = scenario.changes.iter().map(|(at, _)| *at);
    windlass_sim::run_until_rest(&scenario, settings, changes.fold(STORM, Duration::max), listener)
}

pub fn random_scenario(seed: u64) -> (Scenario, Settings) {
    let scenario = Scenario { seed, duration: LIMIT, ..Scenario::default() };
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    // The world draws from the first stream of the same seed.
    rng.set_stream(1);
    let mut dice = Dice { rng, scenario };
    dice.vary_latency();
    dice.add_groups();
    dice.add_prices();
    dice.add_workloads();
    (0..dice.up_to(3)).for_each(|_| dice.add_operator_step());
    (0..=dice.up_to(11)).for_each(|_| dice.add_fault());
    let mut settings = dice.settings();
    dice.mind_prices(&mut settings);
    dice.add_buffers(&mut settings);
    dice.add_theme(&mut settings);
    dice.vary_clouds();
    dice.add_eviction_hazards();
    dice.add_state_faults();
    dice.add_hardship();
    dice.add_lifecycle(&mut settings);
    dice.add_batch_work(&mut settings);
    (dice.scenario, settings)
}

struct Dice {
    rng: ChaCha8Rng,
    scenario: Scenario,
}

impl Dice {
    fn up_to(&mut self, most: u32) -> u32 {
        self.rng.random_range(0..=most)
    }

    fn one_in(&mut self, count: u32) -> bool {
        self.rng.random_ratio(1, count)
    }

    fn pick<T: Clone>(&mut self, options: &[T]) -> T {
        options.choose(&mut self.rng).expect("there are options").clone()
    }

    fn moment(&mut self) -> Duration {
        Duration::from_millis(self.rng.random_range(0..STORM.as_millis() as u64))
    }

    fn group(&mut self) -> GroupId {
        let last = self.scenario.groups.len() as u32 - 1;
        let index = self.up_to(last) as usize;
        self.scenario.groups[index].group.id.clone()
    }

    /// A slow cloud widens every window between a read and a write.
    fn vary_latency(&mut self) {
        self.scenario.latency = Latency {
            cloud: Duration::from_millis(self.pick(&[100, 200, 1500])),
            api: Duration::from_millis(self.pick(&[10, 20, 300])),
            watch: Duration::from_millis(self.pick(&[20, 50, 800])),
            bind: Duration::from_millis(self.pick(&[20, 100, 1500])),
            launch: seconds(self.pick(&[1, 3, 10])),
        };
    }

    fn add_groups(&mut self) {
        for name in &["a", "b", "c", "d"][..=self.up_to(3) as usize] {
            let size = self.pick(&["cpu=2,memory=8Gi", "cpu=4,memory=16Gi", "cpu=8,memory=32Gi"]);
            let min = self.pick(&[0, 0, 1, 2]);
            let (desired, max) = (min + self.up_to(2), min + 2 + self.up_to(8));
            let zones = self.pick(&["z1", "z2", "z3", "z1,z2,z3"]);
            let pool = self.pick(&["pool=general", "pool=general", "pool=special"]);
            let mut group =
                build::group(name, size).sized(min, desired, max).in_zones(zones).labelled(pool);
            group.boot.delay = seconds(self.pick(&[30, 60, 100]));
            self.add_quirk(&mut group);
            self.scenario.groups.push(group);
        }
        if self.one_in(8) {
            let unmanaged =
                fixtures::node("unmanaged", "cpu=2,memory=8Gi").labelled(UNMANAGED_ZONE);
            self.scenario.objects.push(Object::from(unmanaged).into());
        }
    }

    fn add_quirk(&mut self, GroupSpec { group, boot, .. }: &mut GroupSpec) {
        match self.up_to(19) {
            0 => boot.startup_taints.push(Taint::new(STARTUP_TAINT, "", TaintEffect::NoSchedule)),
            1 => boot.allocatable = fixtures::resources("cpu=1800m"),
            2 => (group.options.zero_or_max, group.min, group.desired, group.max) = (true, 0, 0, 3),
            3 | 4 => {
                let gpus = Resource::named(names::GPU_RESOURCES[0]);
                if let Ok(template) = group.template.as_mut().map(Arc::make_mut) {
                    template.capacity.set(&gpus, 2);
                    template.estimate.set(&gpus, 2);
                }
                boot.device_delay = seconds(45);
            }
            _ => {}
        }
    }

    fn add_workloads(&mut self) {
        self.scenario.objects.push(build::storage_class("disks").into());
        if self.one_in(2) {
            self.scenario.objects.push(build::daemon_set("agent", "cpu=100m,memory=100Mi").into());
        }
        for index in 0..=self.up_to(3) {
            let workload = self.workload(&format!("w{index}"));
            if self.one_in(3) {
                let rule = self.pick(&[
                    PdbRule::MaxUnavailable(Portion::Pods(0)),
                    PdbRule::MaxUnavailable(Portion::Pods(1)),
                    PdbRule::MaxUnavailable(Portion::Percent(30)),
                    PdbRule::MinAvailable(Portion::Pods(2)),
                    PdbRule::MinAvailable(Portion::Percent(50)),
                ]);
                self.scenario.objects.push(workload.pdb(rule).into());
            }
            self.add_life_of(workload);
        }
        if self.one_in(4) {
            let bare = build::bare_pod("bare", "cpu=200m");
            let at = self.moment();
            self.scenario.changes.push((at, Step::Apply(bare.into())));
        }
    }

    fn workload(&mut self, name: &str) -> Workload {
        let cpu = self.pick(&["200m", "500m", "900m", "1500m", "3"]);
        let requests = format!("cpu={cpu},memory={}", self.pick(&["256Mi", "1Gi", "3Gi"]));
        let replicas = self.up_to(10);
        let mut workload = match self.up_to(9) {
            0 => build::stateful_set(name, replicas, &requests),
            1 => build::stateful_set(name, replicas, &requests).with_volume("disks"),
            2 => build::job(name, replicas, &requests, seconds(self.pick(&[40, 200, 600]))),
            _ => build::deployment(name, replicas, &requests),
        };
        workload.ready_after = seconds(self.pick(&[1, 10, 45]));
        workload = workload.stopping_in(seconds(self.pick(&[1, 10, 30, 150])));
        let workload = match self.up_to(13) {
            0 => workload.one_per(names::HOSTNAME),
            1 => workload.spread_over(names::ZONE),
            2 => workload.spread_over(names::HOSTNAME),
            3 | 4 => workload.selecting(self.pick(&["pool=general", "pool=special"])),
            5 | 6 => workload.with_priority(self.pick(&[-100, -1, 1000])),
            7 => {
                workload.resized(|it| it.requests.set(&Resource::named(names::GPU_RESOURCES[0]), 1))
            }
            _ => workload,
        };
        self.protect(workload)
    }

    /// Gives some workloads a reason not to be moved.
    fn protect(&mut self, workload: Workload) -> Workload {
        match self.up_to(19) {
            0 | 1 => workload.with_policy(|it| it.safe_to_evict = SafeToEvict::No),
            2 => workload.with_policy(|it| it.safe_to_evict = SafeToEvict::Yes),
            3 => workload.with_policy(|it| it.safe_to_evict = SafeToEvict::OnCompletion),
            4 => workload.with_policy(|it| it.local_volume = Some("scratch".into())),
            5 => workload.shaped(|it| it.namespace = "kube-system".into()),
            6 => workload.shaped(|it| it.unevaluated = Some(Unevaluated::Field("spec.new".into()))),
            _ => workload,
        }
    }

    /// When a workload comes, how it swells and shrinks, and whether it goes.
    fn add_life_of(&mut self, workload: Workload) {
        let mut times: Vec<_> = (0..3 + self.up_to(3)).map(|_| self.moment()).collect();
        times.sort();
        let last = times.len() - 1;
        for (index, at) in times.into_iter().enumerate() {
            let step = match self.up_to(7) {
                0..4 if index == 0 => {
                    self.scenario.objects.push(workload.clone().into());
                    continue;
                }
                _ if index == 0 => Step::Apply(workload.clone().into()),
                0 if index == last && workload.kind == OwnerKind::ReplicaSet => {
                    Step::Delete(Kind::ReplicaSet, workload.key())
                }
                1 => {
                    let mut next = workload.clone();
                    let pod = Arc::make_mut(&mut next.pod);
                    pod.labels = pod.labels.with("version", index.to_string());
                    Step::Apply(Manifest::Workload(next))
                }
                _ => {
                    let most = if index % 2 == 1 { 20 } else { 5 };
                    Step::Scale { workload: workload.key(), replicas: self.up_to(most) }
                }
            };
            self.scenario.changes.push((at, step));
        }
    }

    fn add_operator_step(&mut self) {
        let (at, node) = (self.moment(), NodeRef::Any(None));
        let annotate = |key: &str| Step::Annotate {
            node: node.clone(),
            key: key.into(),
            value: Some("true".into()),
        };
        let step = match self.up_to(6) {
            0 | 1 => Step::Cordon { node, cordoned: true },
            2 => Step::Cordon { node, cordoned: false },
            3 => annotate(names::SCALE_DOWN_DISABLED),
            4 => annotate(&format!("{}backup", names::DELAY_DELETION_PREFIX)),
            5 => {
                let mut spec = self.pick(&self.scenario.groups.clone());
                spec.group.max = spec.group.min + 1 + self.up_to(8);
                Step::Define(spec.into())
            }
            _ => {
                let until = at + seconds(self.pick(&[20, 200]));
                self.scenario.changes.push((until, Step::Pause(Pause::None)));
                Step::Pause(self.pick(&[Pause::ScaleDown, Pause::All]))
            }
        };
        self.scenario.changes.push((at, step));
    }

    fn add_fault(&mut self) {
        let kind = self.fault_kind();
        let lasts = seconds(match kind {
            FaultKind::Kill { .. } => self.pick(&[2, 5, 20, 200]),
            FaultKind::UnreadableGroup { .. } => self.pick(&[60, 300, 1200]),
            _ => self.pick(&[15, 60, 300, 700]),
        });
        // Most faults are timed to meet the scale-up or the drain that follows a change.
        let changes = self.scenario.changes.choose(&mut self.rng).map(|(at, _)| *at);
        let at = match changes.filter(|_| !self.one_in(3)) {
            Some(change) => {
                let lag = self.pick(&[0, 0, 10_000, 150_000]);
                (change + Duration::from_millis(self.up_to(lag).into())).min(STORM)
            }
            None => self.moment(),
        };
        self.scenario.faults.push(Fault { at, lasts, kind });
    }

    fn fault_kind(&mut self) -> FaultKind {
        let (group, node, rate) = (self.group(), NodeRef::Any(None), self.pick(&[0.3, 0.6, 1.0]));
        let scope = Some(group.clone()).filter(|_| !self.one_in(3));
        let kill = |when| FaultKind::Kill { when };
        match self.up_to(20) {
            0 | 1 => {
                let kind = self.pick(&[CloudErrorKind::OutOfCapacity, CloudErrorKind::Quota]);
                let error = CloudError::new(kind, "LaunchFailed", "no instance could be started");
                FaultKind::LaunchFailure { group: scope, error }
            }
            2 => FaultKind::Throttle { rate },
            3 => FaultKind::LostReply { rate },
            4 => FaultKind::Hang { rate },
            5 => FaultKind::StaleReads { age: seconds(self.pick(&[2, 5])) },
            6 => FaultKind::UnreadableGroup { group },
            7 | 18 => FaultKind::NeverJoin { group: scope },
            8 => FaultKind::UnreadyNode { node },
            9 => FaultKind::SpotReclaim { node },
            10 => FaultKind::OutsideResize { group, by: self.pick(&[-2, -1, 1, 3]) },
            11 => FaultKind::WatchGap,
            12 => FaultKind::ApiErrors { rate },
            13 => FaultKind::LeaseLoss,
            14 => FaultKind::ClockJump { seconds: self.pick(&[-7200, -300, 300, 7200]) },
            15 => kill(KillPoint::Now),
            16 => kill(KillPoint::Call(1 + self.up_to(20))),
            17 => kill(KillPoint::Write(1 + self.up_to(8))),
            19 if self.one_in(3) => {
                let workload = ObjectKey::new(&"default".into(), &"w0".into());
                FaultKind::SchedulerRefuses { workload, group: scope }
            }
            _ => kill(KillPoint::Taint),
        }
    }

    /// Timers are shorter than the defaults, so that more happens while faults last.
    fn settings(&mut self) -> Settings {
        let mut settings = Settings::default();
        let expanders =
            [Expander::LeastWaste, Expander::Random, Expander::MostPods, Expander::LeastNodes];
        settings.expanders = vec![self.pick(&expanders)];
        settings.drain.cordon = !self.one_in(4);
        settings.drain.grace = match self.up_to(3) {
            0 => Grace::Limit(seconds(20)),
            1 => Grace::ByPriority(vec![(0, seconds(60)), (1000, seconds(200))]),
            _ => settings.drain.grace,
        };

        let planner = &mut settings.planner;
        planner.scale_up.balance_similar_groups = self.one_in(3);
        planner.health.max_provision_time = minutes(5);
        planner.health.max_startup_time = minutes(5);
        planner.health.initial_backoff = minutes(2);
        planner.health.max_backoff = minutes(5);
        match self.up_to(9) {
            0 => planner.limits.max_nodes = Some(4 + self.up_to(8)),
            1 => planner.limits.cores = 0..=(16 + self.up_to(32)).into(),
            2 => planner.limits.cores = 8..=1000,
            3 => planner.drain_rules.min_replica_count = 3,
            4 => planner.health.force_delete_unregistered = true,
            5 => planner.scale_down.max_removals_per_hour = Some(15),
            6 => planner.limits.memory_bytes = 32 << 30..=i64::from(64 + self.up_to(128)) << 30,
            _ => {}
        }
        let down = &mut planner.scale_down;
        down.unneeded_time = seconds(self.pick(&[20, 60, 120]));
        down.unready_time = minutes(3);
        down.delay_after_add = seconds(self.pick(&[0, 60, 180]));
        down.delay_after_failure = minutes(1);
        down.recheck_timeout = minutes(1);
        down.delays_per_group = self.one_in(4);
        down.utilization_threshold = self.pick(&[0.5, 0.5, 0.8]);
        down.max_parallelism = self.pick(&[1, 2, 10, 10]);
        down.max_drain_parallelism = self.pick(&[1, 1, 4]);
        settings
    }
}
