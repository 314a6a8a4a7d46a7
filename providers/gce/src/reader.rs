//! Reads groups: first their managers, zone by zone, and then each one's instances.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::{Arc, Mutex},
    time::Duration,
};

use futures::{StreamExt, future::join_all, stream};
use tokio::{sync::OnceCell, time::Instant};
use windlass_cloud::Listing;
use windlass_model::{CloudError, CloudErrorKind, Group, GroupId, Instance};
use windlass_provider::{Missing, lock};

use crate::{
    api::{Api, wire::Manager},
    catalog::{Catalog, Old},
    discovery::{Area, Discovery},
    group,
    instances::Instances,
    prices::Purchase,
    resource::{GroupRef, ZoneRef, common_prefix},
};

/// Up to this many groups of a zone are asked for one by one. For more, the zone is listed.
const FEW: usize = 3;
const GROUPS_AT_ONCE: usize = 32;
/// Keeps a read of many groups within the project's read quota.
const INSTANCE_LISTS_PER_SECOND: usize = 10;
/// Lists of instances that are not in by then carry on, and a later read takes their answers.
const READ_LIMIT: Duration = Duration::from_secs(15);
const LONGEST_REUSE: Duration = Duration::from_mins(1);

/// A group that is gone has no entry.
type Found = BTreeMap<GroupRef, Result<Manager, CloudError>>;

pub struct Reader {
    pub discovery: Discovery,
    catalog: Catalog,
    /// The zones that discovery searches.
    zones: OnceCell<Vec<ZoneRef>>,
    seen: Mutex<HashMap<GroupRef, Arc<Instances>>>,
    purchases: Mutex<HashMap<GroupRef, Purchase>>,
    missing_groups: Missing,
    failing_zones: Missing,
}

impl Reader {
    pub fn new(discovery: Discovery, catalog: Catalog) -> Self {
        let (zones, seen, purchases, missing_groups, failing_zones) = Default::default();
        Self { discovery, catalog, zones, seen, purchases, missing_groups, failing_zones }
    }

    pub async fn list(&self, api: &Arc<Api>) -> Result<Listing, CloudError> {
        let deadline = Instant::now() + READ_LIMIT;
        let zones = self.zones.get_or_try_init(|| self.find_zones(api)).await?;
        let elsewhere = self.discovery.named.keys().filter(|it| !zones.contains(&it.place));
        let (searched, mut found) =
            tokio::join!(self.search(api, zones), self.fetch(api, elsewhere.cloned().collect()));
        match searched {
            Ok(searched) => found.extend(searched),
            Err(error) if found.values().all(Result::is_err) => return Err(error),
            Err(error) => zones.iter().for_each(|zone| self.fail_zone(zone, &error, &mut found)),
        }
        self.drop_duplicates(&mut found);
        let missing = self.discovery.named.keys().filter(|it| !found.contains_key(it));
        for url in self.missing_groups.newly(missing.map(ToString::to_string).collect()) {
            tracing::warn!("--nodes names {url}, but there is no such managed instance group");
        }
        lock(&self.seen).retain(|group, _| found.contains_key(group));
        lock(&self.purchases).retain(|group, _| found.contains_key(group));
        let listing = self.complete(api, found, Old::Renew, deadline).await;
        self.catalog.forget_unused();
        listing
    }

    pub async fn read(&self, api: &Arc<Api>, ids: &[GroupId]) -> Result<Listing, CloudError> {
        let deadline = Instant::now() + READ_LIMIT;
        let groups = ids.iter().filter_map(|id| GroupRef::parse(id).ok());
        let managed = groups.filter(|it| self.discovery.limits(it).is_some()).collect();
        self.complete(api, self.fetch(api, managed).await, Old::Keep, deadline).await
    }

    /// What the names of the group's instances start with.
    pub async fn base_name(&self, api: &Api, group: &GroupRef) -> Result<String, CloudError> {
        let known = lock(&self.seen).get(group).map(|it| it.base_name());
        match known {
            Some(name) => Ok(name),
            None => Ok(api.manager(group).await?.base_instance_name),
        }
    }

    pub fn pool(&self, group: &GroupRef) -> Arc<crate::standby::Pool> {
        lock(&self.seen).get(group).map(|it| it.pool()).unwrap_or_default()
    }

    pub fn note_deleted(&self, group: &GroupRef, instances: &[&Instance]) {
        if let Some(seen) = lock(&self.seen).get(group) {
            seen.note_deleted(instances);
        }
    }

    /// What the group launches, as last read.
    pub fn purchase(&self, id: &GroupId) -> Option<Purchase> {
        lock(&self.purchases).get(&GroupRef::parse(id).ok()?).cloned()
    }

    pub async fn find_zones(&self, api: &Api) -> Result<Vec<ZoneRef>, CloudError> {
        match &self.discovery.area {
            Some(Area::Region { project, region }) => api.zones(project, region).await,
            Some(Area::Zone(only)) => Ok(vec![only.clone()]),
            None => Ok(Vec::new()),
        }
    }

    /// Fails only if no zone answers.
    async fn search(&self, api: &Api, zones: &[ZoneRef]) -> Result<Found, CloudError> {
        let list = |zone| api.managers(zone, self.discovery.prefix_in(zone));
        let answers = join_all(zones.iter().map(list)).await;
        if let Some(Err(error)) = answers.first().filter(|_| answers.iter().all(Result::is_err)) {
            return Err(error.clone());
        }
        let (mut found, mut errors) = (Found::new(), BTreeMap::new());
        for (zone, answer) in zones.iter().zip(answers) {
            match answer {
                Ok(managers) => {
                    let all = managers.into_iter().map(|it| (zone.group(&it.name), Ok(it)));
                    found.extend(all.filter(|(group, _)| self.discovery.limits(group).is_some()));
                }
                Err(error) => {
                    self.fail_zone(zone, &error, &mut found);
                    errors.insert(zone.zone.clone(), error);
                }
            }
        }
        for zone in self.failing_zones.newly(errors.keys().cloned().collect()) {
            tracing::warn!("cannot search {zone} for groups: {}", errors[&zone]);
        }
        Ok(found)
    }

    /// `--nodes` may name by project number a group that discovery finds by id, or the reverse.
    fn drop_duplicates(&self, found: &mut Found) {
        let link = |it: &Result<Manager, _>| Some(it.as_ref().ok()?.self_link.clone());
        let named = self.discovery.named.keys().filter_map(|it| link(found.get(it)?));
        let named: HashSet<_> = named.filter(|link| !link.is_empty()).collect();
        found.retain(|group, manager| {
            self.discovery.named.contains_key(group)
                || link(manager).is_none_or(|link| !named.contains(&link))
        });
    }

    /// The groups of a zone that does not answer are unreadable, not gone.
    fn fail_zone(&self, zone: &ZoneRef, error: &CloudError, found: &mut Found) {
        let seen = lock(&self.seen);
        let known = seen.keys().chain(self.discovery.named.keys()).filter(|it| it.place == *zone);
        found.extend(known.map(|group| (group.clone(), Err(error.clone()))));
    }

    async fn fetch(&self, api: &Api, mut groups: Vec<GroupRef>) -> Found {
        groups.sort();
        let zones = groups.chunk_by(|a, b| a.place == b.place).map(|it| fetch_in_zone(api, it));
        join_all(zones).await.into_iter().flatten().collect()
    }

    /// Fails only if no group can be read.
    async fn complete(
        &self,
        api: &Arc<Api>,
        found: Found,
        old: Old,
        deadline: Instant,
    ) -> Result<Listing, CloudError> {
        let reuse_for = Duration::from_secs((found.len() / INSTANCE_LISTS_PER_SECOND) as u64);
        let reuse_for = reuse_for.min(LONGEST_REUSE);
        let reads: Vec<_> = found
            .into_iter()
            .map(|(group, manager)| async move {
                (group.id(), self.group(api, &group, manager, old, reuse_for, deadline).await)
            })
            .collect();
        let answers: Vec<_> = stream::iter(reads).buffer_unordered(GROUPS_AT_ONCE).collect().await;
        let mut listing = Listing::default();
        for (id, answer) in answers {
            match answer {
                Ok(group) => listing.groups.extend(group),
                Err(error) => listing.unreadable.push((id, error)),
            }
        }
        listing.groups.sort_by(|a, b| a.id.cmp(&b.id));
        listing.unreadable.sort_by(|a, b| a.0.cmp(&b.0));
        match listing.unreadable.first() {
            Some((_, error)) if listing.groups.is_empty() => Err(error.clone()),
            _ => Ok(listing),
        }
    }

    /// `None` if it is gone.
    async fn group(
        &self,
        api: &Arc<Api>,
        group: &GroupRef,
        manager: Result<Manager, CloudError>,
        old: Old,
        reuse_for: Duration,
        deadline: Instant,
    ) -> Result<Option<Group>, CloudError> {
        let manager = manager?;
        let new = || Arc::new(Instances::new(&manager));
        let seen = lock(&self.seen).entry(group.clone()).or_insert_with(new).clone();
        let (instances, mut description) = tokio::join!(
            seen.read(api, group, &manager, reuse_for, deadline),
            self.catalog.describe(&group.place, &manager, old),
        );
        lock(&self.purchases).extend(description.purchase.take().map(|it| (group.clone(), it)));
        let found = self.discovery.limits(group).zip(unless_gone(instances).transpose()?);
        Ok(found.map(|(limits, it)| group::convert(group, limits, &manager, it, description)))
    }
}

/// `groups` are all in one zone.
async fn fetch_in_zone(api: &Api, groups: &[GroupRef]) -> Found {
    let answers: Vec<_> = if groups.len() <= FEW {
        let answers = join_all(groups.iter().map(|group| api.manager(group))).await;
        answers.into_iter().map(unless_gone).collect()
    } else {
        let prefix = common_prefix(groups.iter().map(|it| it.name.as_str()));
        let listed = api.managers(&groups[0].place, prefix).await;
        let pick = |group: &GroupRef| {
            let named = |all: &Vec<Manager>| all.iter().find(|it| it.name == group.name).cloned();
            listed.as_ref().map(named).map_err(Clone::clone).transpose()
        };
        groups.iter().map(pick).collect()
    };
    groups.iter().zip(answers).filter_map(|(group, it)| Some((group.clone(), it?))).collect()
}

fn unless_gone<T>(answer: Result<T, CloudError>) -> Option<Result<T, CloudError>> {
    let is_gone = answer.as_ref().is_err_and(|error| error.kind == CloudErrorKind::NotFound);
    (!is_gone).then_some(answer)
}
