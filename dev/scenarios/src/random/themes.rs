//! Situations that chance alone would hardly ever bring about. Seeds take them in turn, on top of
//! what they have drawn, so that even a few dozen runs put every rule to the test.

use windlass_engine::Settings;
use windlass_model::{GroupId, Resource, names};
use windlass_plan::{BufferSettings, Expander};

use super::{Dice, STORM};
use crate::build::{self, minutes, seconds};
use crate::build::{BuildGroup, BuildWorkload};
use windlass_sim::{Fault, FaultKind, KillPoint, Manifest, Step, Workload, no_capacity};

/// Three seeds of each round have none.
const ROUND: u64 = 12;
const GPU_LABEL: &str = "accelerator";

impl Dice {
    pub(super) fn add_theme(&mut self, settings: &mut Settings) {
        match self.scenario.seed % ROUND {
            0 => self.gpus_under_a_limit(settings),
            1 => self.failed_launches_in_empty_groups(),
            2 => self.restart_under_an_hourly_cap(settings),
            4 | 6 => self.restart_in_a_swap(settings),
            5 => self.crash_loop_in_drains(settings),
            8 => self.growth_beside_an_unreadable_group(),
            9 => self.crash_loop_in_swaps(settings),
            10 => self.drains_beside_a_buffer(settings),
            _ => {}
        }
    }

    /// A group of its own for the theme's pods, which select it.
    fn add_pool(&mut self, id: &str, cores: u32, desired: u32) -> GroupId {
        let size = format!("cpu={cores},memory={}Gi", cores * 4);
        let group = build::group(id, &size).sized(0, desired, 8).in_zones("z1");
        self.scenario.groups.push(group.labelled("pool=theme").priced(0.05 * f64::from(cores)));
        id.into()
    }

    /// It is there from the start, and is scaled to each of the sizes at its minute.
    fn add_wave(&mut self, workload: Workload, sizes: &[(u64, u32)]) {
        let workload = workload.selecting("pool=theme");
        for &(minute, replicas) in sizes {
            let at = minutes(minute) + seconds(self.up_to(60).into());
            self.scenario.changes.push((at, Step::Scale { workload: workload.key(), replicas }));
        }
        self.scenario.objects.push(workload.into());
    }

    fn gpus_under_a_limit(&mut self, settings: &mut Settings) {
        let gpu = Resource::named(names::GPU_RESOURCES[0]);
        for (id, count) in [("gpu1", 1), ("gpu2", 2)] {
            let labels = format!("pool=theme,{GPU_LABEL}=t4");
            let group = build::group(id, "cpu=4,memory=16Gi").sized(0, 0, 6).labelled(&labels);
            let group = group.in_zones("z1").with_boot(|it| it.device_delay = seconds(45));
            self.scenario.groups.push(group.with_template(|it| {
                it.capacity.set(&gpu, count);
                it.estimate.set(&gpu, count);
            }));
        }
        let least = self.pick(&[0, 2]);
        settings.planner.nodes.gpu_label = Some(GPU_LABEL.into());
        settings.planner.limits.gpus = vec![("t4".into(), least..=(3 + self.up_to(4)).into())];
        let train = build::deployment("train", 1, "cpu=1").resized(|it| it.requests.set(&gpu, 1));
        self.add_wave(train, &[(1, 3), (2, 9), (8, 0), (16, 8), (19, 1)]);
    }

    fn failed_launches_in_empty_groups(&mut self) {
        for id in ["dry1", "dry2", "dry3"] {
            let (group, error) = (Some(self.add_pool(id, 4, 0)), no_capacity());
            let (at, lasts) = (minutes(1), seconds((60 + self.up_to(400)).into()));
            self.scenario.faults.push(Fault {
                at,
                lasts,
                kind: FaultKind::LaunchFailure { group, error },
            });
        }
        self.add_wave(build::deployment("thirsty", 0, "cpu=1500m"), &[(1, 4), (12, 1)]);
    }

    fn restart_under_an_hourly_cap(&mut self, settings: &mut Settings) {
        settings.planner.scale_down.max_removals_per_hour = Some(10 + self.up_to(4));
        self.add_pool("batch", 2, 8);
        self.add_wave(build::deployment("batch", 0, "cpu=1500m"), &[(9, 8), (15, 0)]);
        let (at, kind) = (minutes(14), FaultKind::Kill { when: KillPoint::Now });
        self.scenario.faults.push(Fault { at, lasts: seconds(5), kind });
    }

    fn crash_loop_in_drains(&mut self, settings: &mut Settings) {
        settings.planner.scale_down.max_removals_per_hour = Some(10 + self.up_to(4));
        self.add_pool("thin", 2, 8);
        let slow = build::deployment("thin", 16, "cpu=400m").stopping_in(seconds(30));
        self.add_wave(slow, &[(9, 32), (14, 4)]);
        self.crash_loop(seconds(20), STORM);
    }

    /// Five nodes whose pods would run on cheaper ones.
    fn add_savings(&mut self, settings: &mut Settings) {
        settings.expanders = vec![Expander::Price];
        let rules = &mut settings.planner.replacement;
        (rules.enabled, rules.max_at_once) = (true, self.pick(&[3, 5]));
        rules.max_per_hour = self.pick(&[3, 5, 20]);
        if self.one_in(2) {
            rules.windows = vec!["00:02-00:40".parse().expect("it is a window")];
        }
        self.add_pool("dear", 2, 5);
        let cheap = build::group("cheap", "cpu=4,memory=16Gi").sized(0, 0, 8).in_zones("z1");
        self.scenario.groups.push(cheap.labelled("pool=theme").priced(0.06));
        self.add_wave(build::deployment("steady", 10, "cpu=900m"), &[]);
    }

    fn crash_loop_in_swaps(&mut self, settings: &mut Settings) {
        self.add_savings(settings);
        self.crash_loop(seconds(20), STORM);
    }

    fn restart_in_a_swap(&mut self, settings: &mut Settings) {
        self.add_savings(settings);
        for at in [0, 7] {
            let when = KillPoint::Swap(seconds(self.pick(&[5, 30, 90, 130])));
            let kind = FaultKind::Kill { when };
            self.scenario.faults.push(Fault { at: minutes(at), lasts: seconds(5), kind });
        }
    }

    fn growth_beside_an_unreadable_group(&mut self) {
        self.add_pool("sound", 4, 0);
        let kind = FaultKind::UnreadableGroup { group: self.add_pool("broken", 4, 1) };
        self.add_wave(build::deployment("surge", 1, "cpu=1500m"), &[(1, 5), (8, 9), (18, 13)]);
        let at = seconds(50 + u64::from(self.up_to(80)));
        self.scenario.faults.push(Fault { at, lasts: minutes(25), kind });
    }

    fn drains_beside_a_buffer(&mut self, settings: &mut Settings) {
        settings.planner.buffers = BufferSettings { controller: true, keep_room: true };
        self.add_pool("roomy", 4, 6);
        self.add_wave(build::deployment("light", 12, "cpu=900m"), &[(5, 5)]);
        let model = build::deployment("reserve", 0, "cpu=1500m").selecting("pool=theme");
        self.scenario.objects.push(Manifest::Template(model.pod));
        let replicas = 1 + self.up_to(4);
        self.scenario.objects.push(build::buffer("reserve", replicas).into());
    }
}
