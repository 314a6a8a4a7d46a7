//! Two weeks of a shop's cluster, for learned headroom. `docs/headroom.md` describes it.

use std::ops::Range;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use windlass_sim::Scenario;

use crate::build::{
    BuildGroup, BuildScenario, BuildWorkload, daemon_set, deployment, group, job, minutes, seconds,
};

pub const DAY: u64 = 24 * 60;
pub const DAYS: u64 = 14;
/// The second Wednesday.
pub const HOLIDAY: u64 = 9;
/// An autoscaler of pods resizes its workload this often, in minutes.
const STEP: u64 = 2;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Load {
    /// Each peak has its time of day.
    Patterned,
    /// The same peaks come at any time.
    Random,
    /// Short bursts come at any time, about once an hour.
    Bursty,
}

struct Peak {
    /// In minutes, as are the next two.
    usual_start: u64,
    ramp: Range<u64>,
    stay: Range<u64>,
    pods: f64,
    /// The share of it that is left on a weekend or a holiday.
    on_days_off: f64,
}

const SERVICES: [(&str, &str, u32, Peak); 3] = [
    (
        "web",
        "cpu=500m,memory=1Gi",
        40,
        Peak { usual_start: 8 * 60, ramp: 20..40, stay: 540..600, pods: 120.0, on_days_off: 0.15 },
    ),
    (
        "api",
        "cpu=1,memory=4Gi",
        20,
        Peak { usual_start: 12 * 60 + 15, ramp: 2..8, stay: 60..90, pods: 30.0, on_days_off: 0.0 },
    ),
    (
        "video",
        "cpu=500m,memory=2Gi",
        20,
        Peak { usual_start: 20 * 60, ramp: 10..20, stay: 100..140, pods: 60.0, on_days_off: 1.0 },
    ),
];
const NIGHTLY: Peak =
    Peak { usual_start: 2 * 60, ramp: 0..1, stay: 40..60, pods: 24.0, on_days_off: 1.0 };

/// It begins on a Monday at midnight, with no history.
pub fn fortnight(load: Load, seed: u64) -> Scenario {
    let random = &mut ChaCha8Rng::seed_from_u64(seed);
    let general = group("general", "cpu=8,memory=32Gi").sized(0, 16, 200).priced(0.384);
    let batch = group("batch", "cpu=16,memory=64Gi").priced(0.768);
    let start = "2027-01-04T00:00:00Z".parse().expect("a time");
    let mut scenario = Scenario { start, seed, ..Scenario::lasting(minutes(DAYS * DAY)) }
        .group(general.labelled("pool=general").with_boot(|it| it.delay = seconds(75)))
        .group(batch.labelled("pool=batch").with_boot(|it| it.delay = seconds(150)))
        .with(daemon_set("agent", "cpu=200m,memory=256Mi"))
        .with(deployment("platform", 60, "cpu=1,memory=3Gi").selecting("pool=general"));
    for (name, requests, base, peak) in &SERVICES {
        scenario = scenario.with(deployment(name, *base, requests).selecting("pool=general"));
        let (peaks, mut last, mut noise) = (peak.draw(load, random), *base, 1.0);
        for minute in (0..DAYS * DAY).step_by(STEP as usize) {
            if minute % 20 == 0 {
                noise = random.random_range(0.98..1.02);
            }
            let more: f64 = peaks.iter().map(|it| it.pods_at(minute)).sum();
            let replicas = ((f64::from(*base) + more) * noise).round() as u32;
            if std::mem::replace(&mut last, replicas) != replicas {
                scenario = scenario.scale(minutes(minute), name, replicas);
            }
        }
    }
    let nightly = NIGHTLY.draw(if load == Load::Bursty { Load::Random } else { load }, random);
    for (night, it) in nightly.iter().enumerate() {
        let run =
            job(&format!("report-{night}"), it.pods as u32, "cpu=2,memory=6Gi", minutes(it.stay));
        scenario = scenario.apply(minutes(it.start), run.selecting("pool=batch"));
    }
    scenario
}

struct Drawn {
    start: u64,
    ramp: u64,
    stay: u64,
    pods: f64,
}

impl Peak {
    /// Each is up to 20 minutes early or late, and up to a quarter smaller or larger.
    fn draw(&self, load: Load, random: &mut ChaCha8Rng) -> Vec<Drawn> {
        let one = |nth: u64| {
            let (ramp, stay) =
                (random.random_range(self.ramp.clone()), random.random_range(self.stay.clone()));
            let (pods, anytime) =
                (self.pods * random.random_range(0.75..1.25), random.random_range(0..DAYS * DAY));
            let share = if nth % 7 >= 5 || nth == HOLIDAY { self.on_days_off } else { 1.0 };
            let start = nth * DAY + self.usual_start - 20 + random.random_range(0..=40);
            match load {
                Load::Patterned => Drawn { start, ramp, stay, pods: pods * share },
                Load::Random => Drawn { start: anytime, ramp, stay, pods: pods * share },
                Load::Bursty => Drawn {
                    start: anytime,
                    ramp: ramp / 4,
                    stay: random.random_range(10..40),
                    pods: pods / 3.0,
                },
            }
        };
        (0..if load == Load::Bursty { 8 * DAYS } else { DAYS }).map(one).collect()
    }
}

impl Drawn {
    fn pods_at(&self, minute: u64) -> f64 {
        let Some(age) = minute.checked_sub(self.start) else { return 0.0 };
        let left = (2 * self.ramp + self.stay).saturating_sub(age);
        self.pods * (age.min(left) as f64 / self.ramp.max(1) as f64).min(1.0)
    }
}
