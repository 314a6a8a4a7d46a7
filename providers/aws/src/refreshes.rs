//! Finds the groups that are in an instance refresh.
//!
//! AWS tells that for one group at a time, so a listing asks about a few. A refresh soon adds or
//! ends an instance, so groups whose instances have changed come first.

use std::{
    collections::HashMap,
    hash::{DefaultHasher, Hash, Hasher},
    sync::Mutex,
    time::Duration,
};

use aws_sdk_autoscaling::types::{Activity, InstanceRefreshStatus as Status};
use futures::future::join_all;
use tokio::time::Instant;
use windlass_model::{CloudErrorKind, Group, GroupId, Timestamp};
use windlass_provider::lock;

use crate::{
    api::{Api, lacks_permission},
    launches::timestamp,
    outdated::Reading,
    pause::{AFTER_DENIAL, Pause},
};

const GROUPS_PER_LISTING: usize = 10;
/// How often a group is asked about while it is in a refresh or has outdated instances.
const CLOSELY: Duration = Duration::from_secs(30);
const OTHERWISE: Duration = Duration::from_mins(5);
/// How long a sign of a refresh counts. Between two batches, a refresh waits for the warm-up.
const SIGN_LASTS: Duration = Duration::from_mins(10);
/// The longest that a refresh may wait at a checkpoint, or bake.
const LONGEST_SILENCE: Duration = Duration::from_hours(48);

#[derive(Default)]
pub struct Refreshes(Mutex<State>);

#[derive(Default)]
struct State {
    groups: HashMap<GroupId, Answer>,
    no_refreshes: Pause,
    no_activities: Pause,
}

struct Answer {
    asked: Instant,
    /// A hash of the group's live instances at that time, and of which were outdated.
    members: u64,
    refreshing: Pause,
    /// When AWS was last asked and left no doubt.
    certain: Option<Instant>,
}

struct Finding {
    /// For how long the group is taken to be in a refresh.
    lasts: Duration,
    /// False if one may be under way even after that.
    is_certain: bool,
}

impl Refreshes {
    /// `groups` are all that are managed.
    pub async fn update(&self, api: &Api, groups: &[Group]) {
        let due = lock(&self.0).due(groups);
        let asked = Instant::now();
        let found = join_all(due.iter().map(|group| self.ask(api, &group.id))).await;
        let mut state = lock(&self.0);
        for (group, found) in due.into_iter().zip(found) {
            let earlier = state.groups.remove(&group.id).map(|it| (it.refreshing, it.certain));
            let (mut refreshing, mut certain) = earlier.unwrap_or_default();
            if let Some(Finding { lasts, is_certain }) = found {
                refreshing.start(lasts);
                certain = is_certain.then_some(asked);
            }
            let answer = Answer { asked, members: members(group), refreshing, certain };
            state.groups.insert(group.id.clone(), answer);
        }
    }

    pub fn annotate(&self, groups: &mut [Group]) {
        let state = lock(&self.0);
        for group in groups {
            group.rolling |= state.groups.get(&group.id).is_some_and(|it| it.refreshing.is_on());
        }
    }

    pub fn reading(&self, group: &GroupId) -> Reading {
        let certain = lock(&self.0).groups.get(group).and_then(|it| it.certain);
        Reading::of("autoscaling:DescribeInstanceRefreshes", certain)
    }

    async fn ask(&self, api: &Api, group: &str) -> Option<Finding> {
        if !lock(&self.0).no_refreshes.is_on() {
            match api.refresh_statuses(group).await {
                Ok(all) => {
                    let lasts =
                        if all.iter().any(is_under_way) { SIGN_LASTS } else { Duration::ZERO };
                    return Some(Finding { lasts, is_certain: true });
                }
                Err(error) if error.kind == CloudErrorKind::Throttled => return None,
                Err(_) => lock(&self.0).no_refreshes.start(AFTER_DENIAL),
            }
        }
        // Cluster Autoscaler's policy allows only this.
        if lock(&self.0).no_activities.is_on() {
            return None;
        }
        match api.activities(Some(group), None).await {
            Ok(page) => {
                let ages = page.activities.iter().filter_map(|it| age_of_sign(it, api.now()));
                let age = ages.min().unwrap_or(Duration::MAX);
                let lasts = SIGN_LASTS.saturating_sub(age);
                Some(Finding { lasts, is_certain: age > LONGEST_SILENCE })
            }
            Err(error) => {
                if lacks_permission(&error) {
                    lock(&self.0).no_activities.start(AFTER_DENIAL);
                }
                None
            }
        }
    }
}

impl State {
    fn due<'g>(&mut self, groups: &'g [Group]) -> Vec<&'g Group> {
        let in_use = groups.iter().filter(|group| group.desired > 0 || group.live_count() > 0);
        let mut known = std::mem::take(&mut self.groups);
        self.groups = in_use.clone().filter_map(|it| known.remove_entry(&it.id)).collect();
        let urgency = |group: &Group| {
            let is_likely = group.live().any(|it| it.outdated);
            let Some(answer) = self.groups.get(&group.id) else { return Some((!is_likely, None)) };
            let is_likely = is_likely || answer.refreshing.is_on();
            let has_changed = answer.members != members(group);
            let is_old = answer.asked.elapsed() >= if is_likely { CLOSELY } else { OTHERWISE };
            (has_changed || is_old).then_some((!(has_changed || is_likely), Some(answer.asked)))
        };
        let mut due: Vec<_> = in_use.filter_map(|group| Some((urgency(group)?, group))).collect();
        due.sort_by_key(|(urgency, _)| *urgency);
        due.into_iter().take(GROUPS_PER_LISTING).map(|(_, group)| group).collect()
    }
}

/// In any order.
fn members(group: &Group) -> u64 {
    group.live().fold(0, |all, instance| {
        let mut hasher = DefaultHasher::new();
        (instance.id.as_str(), instance.outdated).hash(&mut hasher);
        all ^ hasher.finish()
    })
}

/// Until a refresh has baked, the group lacks its new definition, and may yet be rolled back.
fn is_under_way(status: &Status) -> bool {
    matches!(
        status,
        Status::Pending
            | Status::InProgress
            | Status::Baking
            | Status::Cancelling
            | Status::RollbackInProgress
    )
}

/// `None` for an activity that no refresh caused.
fn age_of_sign(activity: &Activity, now: Timestamp) -> Option<Duration> {
    activity.cause().filter(|cause| cause.contains("instance refresh"))?;
    let ended = activity.end_time().and_then(timestamp).unwrap_or(now);
    Some(now.duration_since(ended).try_into().unwrap_or_default())
}
