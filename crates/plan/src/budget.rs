//! A limit on how many nodes may be disrupted at once, and when it holds.

use std::{fmt, str::FromStr};

use jiff::{
    Timestamp,
    civil::{Date, DateTime},
    tz::TimeZone,
};
use wildmatch::WildMatch;
use windlass_model::{GroupId, Schedule, time_zone};

use crate::DisruptionReason;

const KEYS: &str = "nodes, reasons, groups, schedule, duration, timezone, from and until";

/// Read from `nodes=10%;reasons=outdated;schedule=0 9 * * mon-fri;duration=8h;timezone=CET`.
#[derive(Clone, Debug, PartialEq)]
pub struct Budget {
    pub nodes: NodeShare,
    /// None means every voluntary reason.
    reasons: Vec<DisruptionReason>,
    /// None means every group.
    groups: Vec<WildMatch>,
    schedule: Option<Schedule>,
    from: Option<Timestamp>,
    until: Option<Timestamp>,
    text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NodeShare {
    Count(u32),
    Percent(u32),
}

impl NodeShare {
    /// Rounded up, so that a small group may still lose one node at a time.
    pub fn of(self, nodes: u32) -> u32 {
        match self {
            Self::Count(count) => count,
            Self::Percent(percent) => nodes.saturating_mul(percent).div_ceil(100),
        }
    }
}

impl Budget {
    pub fn limits(&self, reason: DisruptionReason) -> bool {
        reason.is_voluntary() && (self.reasons.is_empty() || self.reasons.contains(&reason))
    }

    pub fn covers(&self, group: &GroupId) -> bool {
        self.groups.is_empty() || self.groups.iter().any(|it| it.matches(group))
    }

    pub fn is_in_force(&self, now: Timestamp) -> bool {
        self.from.is_none_or(|from| from <= now)
            && self.until.is_none_or(|until| now < until)
            && self.schedule.as_ref().is_none_or(|it| it.is_open(now))
    }
}

impl fmt::Display for Budget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl FromStr for Budget {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut fields: Vec<(String, &str)> = Vec::new();
        for part in text.split(';').map(str::trim).filter(|it| !it.is_empty()) {
            let how = || format!("write KEY=VALUE in place of {part:?}, as in nodes=10%");
            let (key, value) = part.split_once('=').ok_or_else(how)?;
            let key = key.trim().to_ascii_lowercase();
            if value.contains('=') {
                return Err(format!("put a semicolon between the settings in {part:?}"));
            } else if fields.iter().any(|(known, _)| *known == key) {
                return Err(format!("{key:?} is given twice"));
            }
            fields.push((key, value.trim()));
        }
        let mut take = |key: &str| fields.extract_if(.., |it| it.0 == key).next().map(|it| it.1);
        let [nodes, reasons, groups, schedule, duration, zone, from, until] =
            ["nodes", "reasons", "groups", "schedule", "duration", "timezone", "from", "until"]
                .map(&mut take);
        if let Some((key, _)) = fields.first() {
            return Err(format!("there is no setting {key:?}; there are {KEYS}"));
        }
        let zone = zone.map_or(Ok(TimeZone::UTC), time_zone)?;
        let from = from.map(|it| time(it, &zone, false)).transpose()?;
        let until = until.map(|it| time(it, &zone, true)).transpose()?;
        if from.zip(until).is_some_and(|(from, until)| until <= from) {
            return Err("until is before from".into());
        }
        Ok(Self {
            nodes: share(nodes.ok_or("say how many nodes, as in nodes=2 or nodes=10%")?)?,
            reasons: list("reasons", reasons)?.into_iter().map(reason).collect::<Result<_, _>>()?,
            groups: list("groups", groups)?.into_iter().map(WildMatch::new).collect(),
            schedule: match (schedule, duration) {
                (Some(schedule), Some(duration)) => {
                    Some(Schedule::parse(schedule, duration, zone)?)
                }
                (None, None) => None,
                _ => return Err("give schedule and duration together".into()),
            },
            from,
            until,
            text: text.trim().into(),
        })
    }
}

fn list<'a>(key: &str, text: Option<&'a str>) -> Result<Vec<&'a str>, String> {
    let items = text.into_iter().flat_map(|it| it.split(',')).map(str::trim);
    let items = Vec::from_iter(items.filter(|it| !it.is_empty()));
    match text.is_some() && items.is_empty() {
        true => Err(format!("{key} is empty: leave it out to mean all")),
        false => Ok(items),
    }
}

fn share(text: &str) -> Result<NodeShare, String> {
    let share = match text.strip_suffix('%') {
        Some(percent) => {
            percent.trim().parse().ok().filter(|it| *it <= 100).map(NodeShare::Percent)
        }
        None => text.parse().ok().map(NodeShare::Count),
    };
    share.ok_or_else(|| format!("write nodes as a whole number, or as 0% to 100%, not {text:?}"))
}

/// `Drifted` is Karpenter's word.
fn reason(text: &str) -> Result<DisruptionReason, String> {
    let name = text.to_ascii_lowercase().replace("drifted", "outdated");
    let mut voluntary = DisruptionReason::ALL.into_iter().filter(|it| it.is_voluntary());
    let names = Vec::from_iter(voluntary.clone().map(DisruptionReason::code)).join(", ");
    voluntary.find(|it| it.code() == name).ok_or(format!("a budget limits {names}, not {text:?}"))
}

/// A date alone stands for the whole of that day.
fn time(text: &str, zone: &TimeZone, is_end: bool) -> Result<Timestamp, String> {
    let local = match text.contains(['T', 't', ' ']) {
        true => text.parse::<DateTime>(),
        false => (text.parse::<Date>())
            .and_then(|day| if is_end { day.tomorrow() } else { Ok(day) })
            .map(DateTime::from),
    };
    (text.parse().or_else(|_| zone.to_timestamp(local?)))
        .map_err(|_| format!("write a date as 2027-01-04 or 2027-01-04T06:00, not {text:?}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_budget_holds_by_the_clock_of_its_time_zone() {
        let office = "nodes=0;schedule=0 9 * * mon-fri;duration=8h;timezone=Europe/Berlin";
        let freeze = "nodes=0; from=2026-12-20; until=2027-01-04; timeZone=America/New_York";
        // Berlin moves to summer time on Sunday, 29 March 2026.
        for (budget, time, holds) in [
            (office, "2026-03-27T07:59:59", false),
            (office, "2026-03-27T08:00:00", true),
            (office, "2026-03-27T15:59:59.5", true),
            (office, "2026-03-27T16:00:00", false),
            (office, "2026-03-28T10:00:00", false),
            (office, "2026-03-30T07:00:00.5", true),
            (office, "2026-03-30T15:00:00", false),
            ("nodes=0;schedule=@daily;duration=10m", "2026-03-30T00:09:00", true),
            ("nodes=0;schedule=0 22 * * 0;duration=48h", "2026-03-31T21:00:00", true),
            (freeze, "2026-12-20T04:59:00", false),
            (freeze, "2026-12-20T05:00:00", true),
            (freeze, "2027-01-05T04:59:00", true),
            (freeze, "2027-01-05T05:00:00", false),
            ("nodes=0;until=2027-01-04T06:00;timezone=Asia/Tokyo", "2027-01-03T21:00:00", false),
            ("nodes=0;until=2027-01-04T06:00Z;timezone=Asia/Tokyo", "2027-01-04T05:00:00", true),
        ] {
            let now = format!("{time}Z").parse().unwrap();
            assert_eq!(
                budget.parse::<Budget>().unwrap().is_in_force(now),
                holds,
                "{budget} {time}"
            );
        }
    }

    #[test]
    fn a_budget_limits_only_its_reasons_and_groups() {
        let budget: Budget = "nodes=10%;reasons=Drifted, expired;groups=web-*,db".parse().unwrap();
        assert_eq!([1, 10, 11].map(|nodes| budget.nodes.of(nodes)), [1, 1, 2]);
        assert!(
            budget.limits(DisruptionReason::Outdated) && !budget.limits(DisruptionReason::Empty)
        );
        assert_eq!(["web-a", "db", "db2"].map(|it| budget.covers(&it.into())), [true, true, false]);
        assert!(!"nodes=0".parse::<Budget>().unwrap().limits(DisruptionReason::Interrupted));
    }

    #[test]
    fn a_mistake_is_named() {
        for (text, hint) in [
            ("", "say how many nodes"),
            ("10%", "KEY=VALUE"),
            ("nodes=1,reasons=empty", "semicolon"),
            ("nodes=1;nodes=2", "twice"),
            ("nodes=-1", "whole number"),
            ("nodes=101%", "whole number"),
            ("nodes=1;group=a", "no setting \"group\""),
            ("nodes=1;groups=", "groups is empty"),
            ("nodes=1;reasons=interrupted", "limits empty"),
            ("nodes=1;schedule=@daily", "together"),
            ("nodes=1;schedule=0 0 9 * * *;duration=1h", "five cron fields"),
            ("nodes=1;schedule=0 0 30 2 *;duration=1h", "never comes"),
            ("nodes=1;schedule=@daily;duration=8", "8h"),
            ("nodes=1;timezone=Berlin", "Europe/Berlin"),
            ("nodes=0;until=4/1/2027", "2027-01-04"),
            ("nodes=0;from=2027-01-04;until=2026-12-20", "before"),
        ] {
            let error = text.parse::<Budget>().unwrap_err();
            assert!(error.contains(hint), "{text}: {error}");
        }
    }
}
