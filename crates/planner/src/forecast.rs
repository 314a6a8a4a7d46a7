//! Learned headroom: keeps room for the growth that earlier days had at this time.
//!
//! For each class of pods, a `Series` holds how much was requested in every five minutes. `pattern`
//! reads from it what to expect, `record` tells whether to trust that, and the `Ledger` caps what
//! it costs. The room is then kept as a CapacityBuffer's is, after that of all buffers.

mod class;
mod ledger;
mod pattern;
mod record;
mod series;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use class::{Census, Class, Tally};
use ledger::Ledger;
use pattern::{Pattern, Prospect};
use record::{Judgement, Record};
use serde::{Deserialize, Serialize};
use series::{SLOT, Series, Slot};
use windlass_model::{Pod, Sym};
use windlass_plan::{
    BufferReport, BufferState, ClassForecast, Forecast, Headroom, NodeVerdict, PodOutcome, Standing,
};

use crate::{
    buffers::{self, Want},
    pass::Pass,
    time::Now,
};

/// Bounds the stored state.
const MOST_CLASSES: usize = 12;
/// Room that proves useless is paid for about this long, until its nodes have gone.
const LEAST_HOLD: Duration = Duration::from_mins(20);
/// How long a jump of the clock is doubted.
const JUMP: Duration = Duration::from_hours(1);

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct ForecastMemory {
    classes: BTreeMap<Sym, Course>,
    ledger: Ledger,
    #[serde(skip)]
    census: Census,
    /// That of the last pass.
    #[serde(skip)]
    slot: Option<Slot>,
    /// The last pass whose time of day was believed.
    #[serde(skip)]
    believed: Option<Now>,
}

/// How a class has fared.
#[derive(Debug, Serialize, Deserialize)]
struct Course {
    class: Class,
    series: Series,
    /// The most that it has requested in the present slot.
    #[serde(skip)]
    high: Option<f64>,
    #[serde(skip)]
    record: Record,
    #[serde(skip)]
    outlook: Option<Outlook>,
}

/// What holds for the whole of one slot.
#[derive(Debug)]
struct Outlook {
    pod: Arc<Pod>,
    lead: Duration,
    prospect: Prospect,
    judgement: Judgement,
    next: Option<(Slot, f64)>,
}

impl ForecastMemory {
    pub fn stores_nothing(&self) -> bool {
        self.classes.is_empty()
    }

    /// Adds the room to keep to `wants`.
    pub fn gather(
        &mut self,
        pass: &Pass,
        buffers: &[BufferReport],
        wants: &mut Vec<Want>,
    ) -> Option<Forecast> {
        if !pass.settings.forecast.enabled {
            *self = Self::default();
            return None;
        }
        let slot = self.observe(pass);
        let (spent, allowed) = self.ledger.balance(pass);
        let (mut forecast, mut left) =
            (Forecast { classes: Vec::new(), spent, allowed }, allowed - spent);
        let first = wants.len();
        for (name, course) in &mut self.classes {
            // A schedule may be keeping room for the same peak already.
            let scheduled = buffers.iter().filter(|it| it.buffer.schedule().is_some());
            let scheduled =
                scheduled.filter_map(|it| Some((it.pod.as_ref()?, f64::from(it.wanted))));
            let scheduled = scheduled.filter(|(pod, _)| class::name(&pod.shape) == *name);
            let scheduled: f64 =
                scheduled.map(|(pod, count)| class::size(&pod.shape.requests) * count).sum();
            let level = self.census.get(name).map_or(0.0, |it| it.level);
            let mut report = course.report(pass, name, slot, level + scheduled);
            let price = price(pass, &report.pod) * LEAST_HOLD.as_secs_f64() / 3600.0;
            let is_off = pass.settings.forecast.max_cost_percentage == 0.0;
            if report.wanted > 0 && (is_off || left < price * f64::from(report.wanted)) {
                (report.wanted, report.standing) = ((left / price) as u32, Standing::Capped);
            }
            if report.wanted > 0 {
                left -= price * f64::from(report.wanted);
                match pass.halt {
                    Some(halt) => report.state = BufferState::Short(PodOutcome::Halted(halt)),
                    None => wants.push(Want {
                        buffer: Headroom::Learned(name.clone()),
                        report: forecast.classes.len(),
                        pod: report.pod.clone(),
                        count: report.wanted,
                    }),
                }
            }
            forecast.classes.push(report);
        }
        buffers::sort(&mut wants[first..]);
        Some(forecast)
    }

    /// `coming` has the group of each node that is on its way for learned headroom alone.
    pub fn charge(&mut self, pass: &Pass, coming: &[usize], verdicts: &[NodeVerdict]) {
        if let Some(slot) = self.slot {
            self.ledger.charge(pass, slot.div_euclid(pattern::DAY), coming, verdicts);
        }
    }

    /// A jump of the clock would erase history, so it is believed only once it has lasted.
    fn steady(&mut self, now: Now) -> Now {
        let doubt = self.believed.filter(|it| now.since(it.moment) < JUMP);
        let due = doubt.and_then(|it| it.wall.checked_add(now.since(it.moment)).ok());
        match due.filter(|due| now.age(*due).max(now.until(*due)) > SLOT) {
            Some(wall) => Now { wall, ..now },
            None => *self.believed.insert(now),
        }
    }

    /// Counts the pods, and gives the present slot.
    fn observe(&mut self, pass: &Pass) -> Slot {
        let now = self.steady(pass.timers.now);
        let slot = series::slot_at(now.wall);
        pass.timers.alarm_in(now.until(series::start_of(slot + 1)));
        let last = self.slot.replace(slot);
        if last != Some(slot) || !pass.cluster_unchanged {
            self.census = class::census(pass, series::start_of(slot - 1));
        }
        if last != Some(slot) {
            self.turn(pass, last, slot);
        }
        for (name, course) in self.classes.iter_mut().filter(|_| pass.inventory.watches_current) {
            let level = self.census.get(name).map_or(0.0, |it| it.level);
            course.high = Some(course.high.map_or(level, |it| it.max(level)));
        }
        slot
    }

    /// Closes the slot `last`, and takes up and drops classes.
    fn turn(&mut self, pass: &Pass, last: Option<Slot>, slot: Slot) {
        for (name, course) in &mut self.classes {
            course.series.advance(last.zip(course.high.take()), slot);
            let levels = course.series.at(slot - 2).zip(course.series.at(slot - 1));
            if let Some((tally, (from, to))) = self.census.get(name).zip(levels) {
                course.class.blend(&tally.newcomers, to - from);
            }
        }
        self.classes.retain(|_, it| !it.series.has_died_out());
        let untracked = self.census.iter().filter(|(name, _)| !self.classes.contains_key(*name));
        let mut untracked: Vec<(&Sym, &Tally)> = untracked.collect();
        untracked.sort_by(|a, b| b.1.level.total_cmp(&a.1.level));
        let watched = pass.timers.now.since(pass.started.moment).as_secs() / SLOT.as_secs();
        for (name, tally) in untracked {
            let class = Class::of(tally);
            if self.classes.len() >= MOST_CLASSES {
                let peaks = self.classes.iter().map(|(name, it)| (name, it.series.peak()));
                match peaks.min_by(|a, b| a.1.total_cmp(&b.1)) {
                    Some((least, peak)) if peak * 2.0 < tally.level => {
                        self.classes.remove(&least.clone())
                    }
                    _ => break,
                };
            }
            // If all its pods are new, it had none before, and this is its first rise.
            let was_empty = tally.newcomers.weight >= tally.level;
            let series = Series::new(slot, if was_empty { watched } else { 0 });
            let course =
                Course { class, series, high: None, record: Record::default(), outlook: None };
            self.classes.insert(name.clone(), course);
        }
        for (name, course) in &mut self.classes {
            course.look_ahead(pass, name, slot);
        }
    }
}

impl Course {
    fn look_ahead(&mut self, pass: &Pass, name: &Sym, slot: Slot) {
        let pod = self.class.pod(name);
        let lead = buffers::lead(pass, &pod);
        let (zone, unit) = (&pass.settings.forecast.zone, class::size(&pod.shape.requests));
        let pattern = Pattern::new(&self.series, zone, slot, lead, unit);
        let known = self.outlook.take().filter(|_| slot % pattern::HOUR != 0).map(|it| it.next);
        let next = match known {
            Some(next) if next.is_none_or(|(at, _)| at > slot) => next,
            _ => pattern.next_rise(slot),
        };
        let judgement = self.record.judge(&pattern, slot);
        self.outlook =
            Some(Outlook { pod, lead, prospect: pattern.prospect(slot), judgement, next });
    }

    fn report(&self, pass: &Pass, name: &Sym, slot: Slot, level: f64) -> ClassForecast {
        let Outlook { pod, lead, prospect, judgement, next } =
            self.outlook.as_ref().expect("every turn of a slot, and the first pass, look ahead");
        let pods = |size: f64| (size / class::size(&pod.shape.requests)).round() as u32;
        let expected = pods(prospect.growth_from(level)).min(buffers::MOST_PODS);
        let is_new = slot - self.series.first() < pattern::DAY && expected == 0;
        let zone = || pass.settings.forecast.zone.clone();
        ClassForecast {
            name: name.clone(),
            pod: pod.clone(),
            expected,
            wanted: if judgement.standing == Standing::Trusted { expected } else { 0 },
            free: 0,
            coming: 0,
            state: BufferState::Free,
            standing: if is_new { Standing::Learning } else { judgement.standing },
            next: next.map(|(at, size)| (series::start_of(at).to_zoned(zone()), pods(size))),
            lead: *lead,
            record: judgement.record,
        }
    }
}

/// What room for one such pod costs an hour, where it is cheapest. A group that is paid for may be full.
fn price(pass: &Pass, pod: &Pod) -> f64 {
    let prices = buffers::suitable_groups(pass, pod).filter_map(|(group, node)| {
        let shares = pod
            .shape
            .requests
            .iter()
            .map(|(it, each)| each as f64 / node.allocatable.get(&it).max(1) as f64);
        Some(pass.prices[group]?.per_hour * shares.fold(0.0, f64::max).min(1.0))
    });
    prices.filter(|it| *it > 0.0).min_by(f64::total_cmp).unwrap_or(0.0)
}
