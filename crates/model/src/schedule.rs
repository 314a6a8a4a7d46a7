//! Times that recur by the clock of a time zone.

use std::time::Duration;

use croner::{
    Cron,
    parser::{CronParser, Seconds, Year},
};
use jiff::{Timestamp, Zoned, tz::TimeZone};

use crate::parse_duration;

/// It is open for `duration` after each time that `cron` names.
#[derive(Clone, Debug, PartialEq)]
pub struct Schedule {
    cron: Box<Cron>,
    zone: TimeZone,
    pub duration: Duration,
}

impl Schedule {
    /// A Job's first pods exist by then, even where its controller is busy.
    const CRON_JOB_GRACE: Duration = Duration::from_mins(2);

    pub fn parse(cron: &str, duration: &str, zone: TimeZone) -> Result<Self, String> {
        let how =
            || format!("write duration as at least a minute, as in 8h or 90m, not {duration:?}");
        let length = parse_duration(duration).ok().filter(|it| it.as_mins() > 0);
        Ok(Self { cron: parse_cron(cron)?, zone, duration: length.ok_or_else(how)?.unsigned_abs() })
    }

    /// From a CronJob's `schedule` and `timeZone`. An old one may name its zone in its schedule.
    pub fn of_cron_job(schedule: &str, zone: Option<&str>) -> Result<Self, String> {
        let zoned = ["CRON_TZ=", "TZ="].iter().find_map(|it| schedule.strip_prefix(it));
        let (zone, cron) = match zoned.and_then(|it| it.split_once(' ')) {
            Some((zone, cron)) => (Some(zone), cron),
            None => (zone, schedule),
        };
        if cron.starts_with("@every") {
            return Err("@every names no time of day: write five cron fields".into());
        }
        let zone = zone.map_or(Ok(TimeZone::UTC), time_zone)?;
        Ok(Self { cron: parse_cron(cron)?, zone, duration: Self::CRON_JOB_GRACE })
    }

    /// The last of its times, up to and including `time`.
    pub fn last(&self, time: Timestamp) -> Option<Zoned> {
        self.cron.find_previous_occurrence(&self.local(time)?, true).ok()
    }

    /// The first of its times after `time`.
    pub fn next(&self, time: Timestamp) -> Option<Zoned> {
        self.cron.find_next_occurrence(&self.local(time)?, false).ok()
    }

    pub fn is_open(&self, now: Timestamp) -> bool {
        let age = |at: Zoned| now.duration_since(at.timestamp()).unsigned_abs();
        self.last(now).is_some_and(|at| age(at) < self.duration)
    }

    /// In whole seconds, or the times that are found would carry the fraction.
    fn local(&self, time: Timestamp) -> Option<Zoned> {
        Some(Timestamp::from_second(time.as_second()).ok()?.to_zoned(self.zone.clone()))
    }
}

fn parse_cron(text: &str) -> Result<Box<Cron>, String> {
    let parser = CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed);
    let fields = if text.trim() == "@midnight" { "@daily" } else { text };
    let cron = parser.sloppy_ranges(true).build().parse(fields).map_err(|error| {
        format!("write schedule as five cron fields, as in 0 9 * * mon-fri: {error}")
    })?;
    let first = cron.find_next_occurrence(&Timestamp::UNIX_EPOCH.to_zoned(TimeZone::UTC), true);
    first.map(|_| cron.into()).map_err(|_| format!("the schedule {text:?} never comes"))
}

pub fn time_zone(name: &str) -> Result<TimeZone, String> {
    let zone = TimeZone::get(name).ok().filter(|it| !it.is_unknown());
    zone.ok_or_else(|| format!("there is no time zone {name:?}; write one like Europe/Berlin"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cron_job_fires_by_the_clock_of_its_zone() {
        // Berlin moves to summer time on Sunday, 29 March 2026.
        let now = "2026-03-28T12:00:00.5Z".parse().unwrap();
        for (schedule, zone, next) in [
            ("0 9 * * *", None, "2026-03-29T09:00:00Z"),
            ("0 9 * * *", Some("Europe/Berlin"), "2026-03-29T07:00:00Z"),
            ("CRON_TZ=Asia/Tokyo 0 9 * * ?", None, "2026-03-29T00:00:00Z"),
            ("@midnight", None, "2026-03-29T00:00:00Z"),
            ("@hourly", None, "2026-03-28T13:00:00Z"),
            ("5/20 * * * *", None, "2026-03-28T12:05:00Z"),
            ("0 0 1 * MON", None, "2026-03-30T00:00:00Z"),
        ] {
            let found = Schedule::of_cron_job(schedule, zone).unwrap().next(now).unwrap();
            assert_eq!(found.timestamp().to_string(), next, "{schedule}");
        }
        assert!(Schedule::of_cron_job("@every 1h", None).unwrap_err().contains("five cron fields"));
    }
}
