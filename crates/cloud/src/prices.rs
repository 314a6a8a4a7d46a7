//! Keeps the prices from the cloud and the price file current. Nothing ever waits for the cloud.

mod cache;
mod file;
mod notice;
mod rules;
#[cfg(test)]
mod tests;

use std::{
    convert::Infallible,
    sync::{Arc, Mutex},
    time::Duration,
};

use futures::future::join_all;
use tokio::{
    sync::watch,
    time::{Instant, timeout, timeout_at},
};
use windlass_model::{
    CloudError, CloudErrorKind, DeclaredTemplate, Group, GroupId, OrderedMap, Price, PriceSource,
    Prices,
};

use self::rules::Rules;
pub use self::{cache::PriceCache, file::PriceFile, notice::PriceNotice};
use crate::{Cloud, Groups, Part, lock};

/// Providers keep their list prices for hours, so this pace is that of spot prices.
const REFRESH_INTERVAL: Duration = Duration::from_mins(5);
/// It doubles with each failure, up to the refresh interval.
const FIRST_RETRY: Duration = Duration::from_secs(10);
/// A whole catalog may have to be read.
const CALL_LIMIT: Duration = Duration::from_mins(2);
/// The longest that a price outlasts failures.
const LIFETIME: Duration = Duration::from_hours(24);
/// For this long, a first price is still expected after failures that may pass.
const HOPE: Duration = Duration::from_mins(15);
/// The code of an error that only says to ask again.
pub const PRICES_LOADING: &str = "PricesLoading";

pub struct PriceBook {
    fetches: bool,
    file: Option<Arc<PriceFile>>,
    entries: Mutex<OrderedMap<GroupId, Entry>>,
    /// Told when a group turns up that the cloud is yet to be asked about.
    wanted: watch::Sender<()>,
    answered: watch::Sender<()>,
}

/// What came of asking the cloud about a group.
struct Entry {
    template: Option<Arc<DeclaredTemplate>>,
    /// The last good price, which outlasts failures.
    per_hour: Option<f64>,
    /// Of the last good price, or else of the first try.
    since: Instant,
    error: Option<CloudError>,
    /// From the last try to the next.
    pause: Duration,
    due: Instant,
}

/// All that one round of asking found out.
#[derive(Clone, Debug, Default)]
pub struct PriceSurvey {
    pub prices: Prices,
    pub failures: OrderedMap<GroupId, CloudError>,
    /// The price file's rules that apply to no group, each by its line.
    pub idle_rules: Vec<u64>,
}

impl PriceBook {
    /// Unless it `fetches`, the cloud is never asked.
    pub fn new(fetches: bool, file: Option<Arc<PriceFile>>) -> Self {
        let (entries, wanted, answered) = Default::default();
        Self { fetches, file, entries, wanted, answered }
    }

    /// What is known now. Groups that are new or changed are then asked about in the background.
    pub fn prices<'a>(&self, groups: impl IntoIterator<Item = &'a Group>) -> Prices {
        let mut prices = Prices::default();
        if !self.fetches && self.file.is_none() {
            return prices;
        }
        let (rules, entries) = (self.rules(), lock(&self.entries));
        let groups = Vec::from_iter(groups);
        prices.commitments = rules.commitments(&groups);
        for group in groups {
            let entry = entries.get(&group.id);
            if self.is_unasked(group, entry, &rules) {
                prices.loading = true;
                self.wanted.send_replace(());
            }
            prices.loading |= entry.is_some_and(Entry::is_hopeful);
            let own = rules.price(group).map(|it| (it, PriceSource::File));
            let listed =
                || Some((entry?.price_of(group)? * rules.factor(group), PriceSource::Cloud));
            if let Some((per_hour, source)) = own.or_else(listed).filter(|it| it.0.is_finite()) {
                prices.by_group.insert(group.id.clone(), Price { per_hour, source });
            }
        }
        prices
    }

    /// Ends once the cloud's first try at this group has.
    pub async fn loaded(&self, group: &Group) {
        let mut answered = self.answered.subscribe();
        while self.is_unasked(group, lock(&self.entries).get(&group.id), &self.rules()) {
            self.wanted.send_replace(());
            let _ = answered.changed().await;
        }
    }

    /// Why the cloud's latest try at this group failed.
    pub fn failure(&self, group: &GroupId) -> Option<CloudError> {
        lock(&self.entries).get(group)?.error.clone()
    }

    /// Asks once, for a command that does not go on running.
    pub async fn survey(&self, cloud: &dyn Cloud, groups: &[Group]) -> PriceSurvey {
        self.fetch(cloud, &self.due(groups.to_vec())).await;
        let failure = |group: &Group| Some((group.id.clone(), self.failure(&group.id)?));
        PriceSurvey {
            prices: self.prices(groups),
            failures: groups.iter().filter_map(failure).collect(),
            idle_rules: self.rules().idle(groups),
        }
    }

    /// Follows the file, and each part of the cloud on its own. `groups` is told of changes.
    pub async fn keep_current(
        &self,
        parts: &[Part],
        groups: &Groups,
        announce: &(dyn Fn(PriceNotice) + Sync),
    ) -> Infallible {
        let cloud = join_all(parts.iter().map(|part| self.follow(part, groups, announce)));
        let file = async {
            if let Some(file) = &self.file {
                file.follow(&groups.changed, announce).await;
            }
        };
        tokio::join!(cloud, file);
        std::future::pending().await
    }

    async fn follow(&self, part: &Part, groups: &Groups, announce: &(dyn Fn(PriceNotice) + Sync)) {
        if !self.fetches {
            return;
        }
        let mut wanted = self.wanted.subscribe();
        loop {
            let mut here = Vec::from_iter(groups.known().into_iter().map(|it| it.group));
            let rules = self.rules();
            here.retain(|group| part.holds(&group.id) && self.needs_cloud(group, &rules));
            lock(&self.entries)
                .retain(|id, _| !part.holds(id) || here.iter().any(|it| it.id == *id));

            let due = self.due(here);
            if due.is_empty() {
                let _ = timeout_at(self.next_due(part), wanted.changed()).await;
                continue;
            }
            let before = self.listed(&due);
            self.fetch(&*part.cloud, &due).await.into_iter().for_each(announce);
            if before.is_none() || before != self.listed(&due) {
                groups.changed.notify_one();
            }
        }
    }

    /// The cloud's prices for these groups, or `None` while one of them is loading.
    fn listed(&self, groups: &[Group]) -> Option<Vec<Option<f64>>> {
        let entries = lock(&self.entries);
        let known = |group: &Group| entries.get(&group.id).filter(|it| !it.is_outdated(group));
        groups.iter().map(|group| Some(known(group)?.per_hour)).collect()
    }

    fn rules(&self) -> Arc<Rules> {
        self.file.as_ref().map(|file| file.rules()).unwrap_or_default()
    }

    /// A private cluster whose groups all have prices of their own makes no call.
    fn needs_cloud(&self, group: &Group, rules: &Rules) -> bool {
        self.fetches && group.options.price.is_none() && rules.price(group).is_none()
    }

    fn is_unasked(&self, group: &Group, entry: Option<&Entry>, rules: &Rules) -> bool {
        self.needs_cloud(group, rules) && entry.is_none_or(|it| it.is_outdated(group))
    }

    fn due(&self, mut groups: Vec<Group>) -> Vec<Group> {
        let (rules, entries, now) = (self.rules(), lock(&self.entries), Instant::now());
        groups.retain(|group| {
            self.needs_cloud(group, &rules)
                && entries.get(&group.id).is_none_or(|it| it.due <= now || it.is_outdated(group))
        });
        groups
    }

    fn next_due(&self, part: &Part) -> Instant {
        let entries = lock(&self.entries);
        let times = entries.iter().filter(|(id, _)| part.holds(id)).map(|(_, entry)| entry.due);
        times.min().unwrap_or_else(|| Instant::now() + REFRESH_INTERVAL)
    }

    /// Gives a warning for each kind of failure that no group was suffering from before.
    async fn fetch(&self, cloud: &dyn Cloud, groups: &[Group]) -> Vec<PriceNotice> {
        if groups.is_empty() {
            return Vec::new();
        }
        let quotes = timeout(CALL_LIMIT, cloud.prices(groups)).await;
        let quotes = quotes.unwrap_or_else(|_| {
            groups.iter().map(|group| (group.id.clone(), Err(late()))).collect()
        });
        let mut quotes = OrderedMap::from_iter(quotes);

        let mut entries = lock(&self.entries);
        let kind = |error: &CloudError| (error.kind, error.code.clone());
        let told = Vec::from_iter(entries.values().filter_map(|it| it.error.as_ref().map(kind)));
        let mut news: OrderedMap<_, (Vec<GroupId>, CloudError)> = OrderedMap::default();
        for group in groups {
            let quote = quotes.swap_remove(&group.id).map(|quote| quote.and_then(plausible));
            let entry = Entry::after(entries.get(&group.id), group, quote);
            let is_news = |it: &&CloudError| it.code != PRICES_LOADING && !told.contains(&kind(it));
            if let Some(error) = entry.error.as_ref().filter(is_news) {
                let (groups, _) = news.entry(kind(error)).or_insert((Vec::new(), error.clone()));
                groups.push(group.id.clone());
            }
            entries.insert(group.id.clone(), entry);
        }
        self.answered.send_replace(());
        news.into_values().map(|(groups, error)| PriceNotice::Unpriced { groups, error }).collect()
    }
}

impl Entry {
    fn after(before: Option<&Self>, group: &Group, quote: Option<Result<f64, CloudError>>) -> Self {
        let since = before
            .filter(|_| !matches!(quote, Some(Ok(_))))
            .map_or_else(Instant::now, |it| it.since);
        let last = before.and_then(|it| it.price_of(group)).filter(|_| since.elapsed() < LIFETIME);
        // The new definition may be in another market.
        let is_changed = before.is_some_and(|it| it.is_outdated(group));
        let (per_hour, error) = match quote {
            Some(Ok(per_hour)) => (Some(per_hour), None),
            Some(Err(error)) => (last.filter(|_| !is_changed || may_pass(&error)), Some(error)),
            None => (last.filter(|_| group.template.is_err()), None),
        };
        let pause = match (&error, before.filter(|it| it.error.is_some())) {
            (None, _) => REFRESH_INTERVAL,
            (Some(_), None) => FIRST_RETRY,
            (Some(_), Some(failed)) => (failed.pause * 2).min(REFRESH_INTERVAL),
        };
        let template = group.template.clone().ok().or_else(|| before?.template.clone());
        Self { template, per_hour, since, error, pause, due: Instant::now() + pause }
    }

    fn is_hopeful(&self) -> bool {
        self.per_hour.is_none()
            && self.error.as_ref().is_some_and(may_pass)
            && self.since.elapsed() < HOPE
    }

    fn is_outdated(&self, group: &Group) -> bool {
        group.template.as_ref().is_ok_and(|today| self.template.as_ref() != Some(today))
    }

    /// A price outlasts a new image or label, but not a change of the instance types.
    fn price_of(&self, group: &Group) -> Option<f64> {
        let both = self.template.as_ref().zip(group.template.as_ref().ok());
        self.per_hour.filter(|_| both.is_none_or(|(a, b)| a.instance_types == b.instance_types))
    }
}

fn may_pass(error: &CloudError) -> bool {
    matches!(error.kind, CloudErrorKind::Transient | CloudErrorKind::Throttled)
}

/// No cloud gives machines away, so a zero is a field that was left out.
fn plausible(per_hour: f64) -> Result<f64, CloudError> {
    if per_hour.is_finite() && per_hour > 0.0 {
        return Ok(per_hour);
    }
    let message = format!("the cloud gives a price of {per_hour}");
    Err(CloudError::new(CloudErrorKind::Rejected, "BadPrice", message))
}

fn late() -> CloudError {
    let message = format!("no prices came within {} s", CALL_LIMIT.as_secs());
    CloudError::new(CloudErrorKind::Transient, "Timeout", message)
}
