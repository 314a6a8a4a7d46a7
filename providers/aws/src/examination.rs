//! What only AWS can tell about a set-up.

use std::time::Duration;

use aws_sdk_autoscaling::types::AutoScalingGroup;
use futures::{StreamExt, stream};
use windlass_cloud::{Depth, Examination, LaunchHistory, NearMiss, PastFailure, Permission};
use windlass_model::{CloudError, CloudErrorKind, Group, GroupId, Sym, Timestamp};
use windlass_provider::{TagGap, is_similar};

use crate::{
    api::Api,
    discovery::Discovery,
    group,
    hooks::Hook,
    launches::{Attempt, Outcome},
    queue::Queue,
    tags, zonal_shift,
};

const GROUPS_AT_ONCE: usize = 4;
const THROTTLE_PAUSES: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(4)];

pub struct Followed<'a> {
    pub queue: Option<&'a Queue>,
    pub hook: Option<&'a Hook>,
    pub zonal_shift: Option<bool>,
}

pub async fn examine(
    api: &Api,
    discovery: &Discovery,
    followed: Followed<'_>,
    groups: &[Group],
    depth: Depth,
) -> Examination {
    // If this fails, so does the listing, which says why.
    let all = api.all_groups().await.unwrap_or_default();
    let mut found = Examination { near_misses: near_misses(discovery, &all), ..Default::default() };
    if depth != Depth::Discovery {
        let reads: Vec<_> = groups.iter().map(|group| history(api, group.id.clone())).collect();
        let histories = stream::iter(reads).buffered(GROUPS_AT_ONCE).collect::<Vec<_>>();
        let managed: Vec<_> = all.iter().filter(|it| discovery.manages(it)).collect();
        let more = followed.permissions(api, &managed, depth == Depth::Full);
        let (identity, histories, more) = tokio::join!(api.identity(), histories, more);
        (found.identities, found.histories) = (vec![identity], histories);
        found.permissions = [api.permissions().await, more].concat();
    }
    found
}

impl Followed<'_> {
    /// Unless it `acts`, the controller neither reads the queue nor completes a hook.
    async fn permissions(
        &self,
        api: &Api,
        groups: &[&AutoScalingGroup],
        acts: bool,
    ) -> Vec<Permission> {
        let mut found = Vec::new();
        if let Some(queue) = self.queue {
            found.extend(api.queue_permissions(&queue.address, acts).await);
        }
        if let Some(hook) = self.hook {
            let names: Vec<_> = groups.iter().map(|it| group::name(it)).collect();
            found.extend(api.hook_permissions(hook.name(), &names, acts).await);
        }
        if self.zonal_shift != Some(false) {
            let mut arns: Vec<_> =
                groups.iter().flat_map(|it| zonal_shift::resources(it, self.zonal_shift)).collect();
            arns.sort();
            arns.dedup();
            found.extend(api.shift_permissions(arns, self.zonal_shift == Some(true)).await);
        }
        found
    }
}

async fn history(api: &Api, group: GroupId) -> (GroupId, Result<LaunchHistory, CloudError>) {
    let mut pauses = THROTTLE_PAUSES.into_iter();
    let page = loop {
        match (api.activities(Some(&group), None).await, pauses.next()) {
            (Err(error), Some(pause)) if error.kind == CloudErrorKind::Throttled => {
                tokio::time::sleep(pause).await;
            }
            (page, _) => break page,
        }
    };
    let attempts = page.map(|page| Vec::from_iter(page.activities.iter().filter_map(Attempt::of)));
    (group, attempts.map(|attempts| summarise(&attempts, api.now())))
}

fn summarise(attempts: &[Attempt], now: Timestamp) -> LaunchHistory {
    let age = |since: Timestamp| Duration::try_from(now.duration_since(since)).unwrap_or_default();
    let launched = || attempts.iter().filter(|it| matches!(it.outcome, Outcome::Launched));
    let failures = attempts.iter().filter_map(|it| Some((it.started, it.error()?)));
    let latest_failure = failures.max_by_key(|(at, _)| *at).map(|(at, error)| PastFailure {
        age: age(at),
        error: error.clone(),
        overcome: launched().any(|it| it.started > at),
    });
    let ages = launched().filter_map(|it| Some((Sym::new(it.instance.as_ref()?), age(it.started))));
    LaunchHistory { latest_failure, instance_ages: ages.collect() }
}

fn near_misses(discovery: &Discovery, all: &[AutoScalingGroup]) -> Vec<NearMiss> {
    let (managed, others): (Vec<_>, Vec<_>) = all.iter().partition(|it| discovery.manages(it));
    let absent = |name: &&String| managed.iter().all(|it| group::name(it) != *name);
    let absent: Vec<_> = discovery.named.keys().filter(absent).collect();
    let by_name = others.iter().filter_map(|it| {
        let meant = absent.iter().find(|name| is_similar(name, group::name(it)))?;
        let why = format!("--nodes names {meant:?} instead");
        Some(NearMiss { group: group::name(it).into(), why, fix: "correct --nodes".into() })
    });
    let own_clusters: Vec<_> = managed.iter().flat_map(|it| tags::clusters(it)).collect();
    let mut by_tag: Vec<_> =
        others.iter().filter_map(|it| Some((gap(discovery, it)?, *it))).collect();
    // Beside groups that were found, another cluster's are no surprise, nor are untagged ones.
    by_tag.retain(|(gap, it)| {
        let clusters = tags::clusters(it);
        managed.is_empty()
            || clusters.iter().any(|name| own_clusters.contains(name))
            || (clusters.is_empty() && !gap.is_total)
    });
    by_tag.sort_by(|(a, _), (b, _)| a.cmp(b));
    by_name.chain(by_tag.into_iter().map(|(gap, it)| tag_miss(discovery, gap, it))).collect()
}

fn gap(discovery: &Discovery, group: &AutoScalingGroup) -> Option<TagGap> {
    let wanted = discovery.tags.iter().map(|(key, value)| (key.as_str(), value.as_deref()));
    TagGap::of(wanted, |key| tags::value(group, key))
}

fn tag_miss(discovery: &Discovery, gap: TagGap, it: &AutoScalingGroup) -> NearMiss {
    let wanted =
        discovery.tags.iter().map(|(key, value)| (key.as_str(), value.as_deref().unwrap_or("")));
    let (wanted, tagged) = (tags::clusters_in(wanted), tags::clusters(it));
    let (why, fix) = match (wanted.first(), tagged.first()) {
        (Some(ours), Some(theirs)) if !wanted.iter().any(|name| tagged.contains(name)) => (
            format!("it is tagged for the cluster {theirs}, not {ours}, and {}", gap.why),
            "if it is this cluster's, correct the name in --node-group-auto-discovery",
        ),
        _ => (gap.why, "if windlass should manage it, tag it so"),
    };
    NearMiss { group: group::name(it).into(), why, fix: fix.into() }
}
