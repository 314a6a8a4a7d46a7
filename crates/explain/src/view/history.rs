//! `windlass history`.

use std::collections::VecDeque;

use jiff::{Span, SpanRelativeTo, civil::DateTime, tz::TimeZone};
use serde::{Deserialize, Serialize};
use strum::VariantNames;
use windlass_model::{Sym, Timestamp};

use super::{Record, RecordKind, Scene, Stamp, workload::TypedName};

const USUAL_LIMIT: usize = 100;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HistoryList {
    #[serde(flatten)]
    pub stamp: Stamp,
    /// Nothing is known of the time before this.
    pub reaches_back_to: Option<Timestamp>,
    /// Where many records were alike, some up to this time have been left out.
    pub thinned_until: Option<Timestamp>,
    /// How many records the filter lets through.
    pub matched: usize,
    /// The latest of them, oldest first.
    pub records: Vec<Record>,
}

/// The command's options and the API's parameters, as they were typed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Filter {
    pub since: Option<String>,
    pub until: Option<String>,
    pub namespace: Option<String>,
    pub workload: Option<String>,
    pub pod: Option<String>,
    pub node: Option<String>,
    pub group: Option<String>,
    pub id: Option<String>,
    pub kind: Option<String>,
    pub limit: Option<String>,
}

/// The parts of a filter that have to be parsed.
struct Bounds {
    since: Timestamp,
    until: Timestamp,
    kinds: Option<Vec<RecordKind>>,
    limit: usize,
}

impl HistoryList {
    pub(crate) fn of(scene: &Scene, filter: &Filter) -> Result<Self, String> {
        let bounds = filter.bounds(scene.frame.time)?;
        let log = scene.board.history().records.clone();
        let passes = filter.test(&log.items);
        let matched = Vec::from_iter(log.items.iter().filter(|it| bounds.admit(it) && passes(it)));
        let latest = &matched[matched.len().saturating_sub(bounds.limit)..];
        Ok(Self {
            stamp: scene.stamp(),
            reaches_back_to: log.since,
            thinned_until: log.thinned_until.filter(|it| Some(*it) >= log.since),
            matched: matched.len(),
            records: latest.iter().map(|it| it.told()).collect(),
        })
    }
}

impl Filter {
    /// Says what is wrong with it, if anything is.
    pub fn check(&self) -> Result<(), String> {
        self.bounds(Timestamp::now()).map(drop)
    }

    fn bounds(&self, now: Timestamp) -> Result<Bounds, String> {
        let when =
            "write a time back from now such as 30m or 2d, or a moment such as 2026-03-02T08:00Z";
        let since = read("since", &self.since, when, |it| moment(it, now))?;
        let until = read("until", &self.until, when, |it| moment(it, now))?;
        let known = format!("write one or more of {}", RecordKind::VARIANTS.join(","));
        let kinds = |text: &str| text.split(',').map(|it| it.trim().parse().ok()).collect();
        let limit =
            read("limit", &self.limit, "write a whole number, or 0 for all", |it| it.parse().ok())?;
        Ok(Bounds {
            since: since.unwrap_or(Timestamp::MIN),
            until: until.unwrap_or(Timestamp::MAX),
            kinds: read("kind", &self.kind, &known, kinds)?,
            limit: limit.map_or(USUAL_LIMIT, |it| if it == 0 { usize::MAX } else { it }),
        })
    }

    fn test<'a>(&'a self, records: &VecDeque<Record>) -> impl Fn(&Record) -> bool + use<'a> {
        let is_namespace =
            |word: &str| records.iter().any(|it| it.namespace.as_deref() == Some(word));
        let [workload, pod] = [&self.workload, &self.pod]
            .map(|it| it.as_deref().map(|it| TypedName::new(it, is_namespace)));
        move |record| {
            let is = |wanted: &Option<String>, value: &Option<Sym>| {
                wanted.as_ref().is_none_or(|it| value.as_deref() == Some(it.trim()))
            };
            // A swap has several nodes and groups, all of which its text names.
            let is_in_swap = |wanted: &Option<String>| {
                let mut words = record.text.split([' ', ',', ':']);
                record.kind == RecordKind::Swap && words.any(|it| Some(it) == wanted.as_deref())
            };
            let namespace = record.namespace.as_deref().unwrap_or_default();
            is(&self.namespace, &record.namespace)
                && is(&self.id, &record.id)
                && (is(&self.node, &record.node) || is_in_swap(&self.node))
                && (is(&self.group, &record.group) || is_in_swap(&self.group))
                && workload
                    .as_ref()
                    .is_none_or(|it| it.is_workload(namespace, record.workload_names()))
                && pod.as_ref().is_none_or(|it| {
                    record.pod_key().and_then(|key| it.closeness(key, [None; 2])).is_some()
                })
        }
    }
}

impl Bounds {
    fn admit(&self, record: &Record) -> bool {
        (self.since..=self.until).contains(&record.time)
            && self.kinds.as_ref().is_none_or(|it| it.contains(&record.kind))
    }
}

fn read<T>(
    name: &str,
    text: &Option<String>,
    fix: &str,
    parse: impl Fn(&str) -> Option<T>,
) -> Result<Option<T>, String> {
    let read = |text: &String| {
        parse(text.trim()).ok_or_else(|| format!("invalid value {text:?} for --{name}: {fix}"))
    };
    text.as_ref().map(read).transpose()
}

/// A moment without a zone is in UTC, like every time that windlass prints.
fn moment(text: &str, now: Timestamp) -> Option<Timestamp> {
    if let Ok(span) = text.parse::<Span>() {
        let ago = span.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?;
        return now.checked_sub(ago.abs()).ok();
    }
    let in_utc = || TimeZone::UTC.to_timestamp(text.parse::<DateTime>().ok()?).ok();
    text.parse().ok().or_else(in_utc)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_is_a_span_back_or_a_moment() {
        let now = "2026-03-02T09:30:00Z".parse().unwrap();
        for text in
            ["1h30m", "90m", "2026-03-02T08:00Z", "2026-03-02 08:00", "2026-03-02T09:00+01:00"]
        {
            assert_eq!(moment(text, now).unwrap().to_string(), "2026-03-02T08:00:00Z", "{text}");
        }
        assert_eq!(moment("2d", now), moment("48h", now));
        assert_eq!(["yesterday", "5", "", "99999999999d"].map(|it| moment(it, now)), [None; 4]);
    }
}
