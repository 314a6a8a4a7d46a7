//! Keeps instances that only seem outdated from being replaced.
//!
//! The new instances of a refresh differ from their group until it succeeds, and so do those that
//! are newer than a cached answer. So the finding stands only once all that it rests on has been
//! read again. Until then the group counts as rolling. That also stops its scale-down, so after a
//! while its instances count as up to date instead.

use std::{
    collections::{HashMap, HashSet},
    sync::Mutex,
    time::Duration,
};

use tokio::time::Instant;
use windlass_model::{Group, GroupId, Sym};
use windlass_provider::lock;

/// How long an answer is waited for, and how long one holds.
const PATIENCE: Duration = Duration::from_mins(10);

/// When an action last gave an answer that leaves no doubt, if it has.
#[derive(Clone, Copy)]
pub struct Reading {
    action: &'static str,
    asked: Option<Instant>,
}

impl Reading {
    pub fn of(action: &'static str, asked: Option<Instant>) -> Self {
        Self { action, asked }
    }
}

/// By group: the live instances that seem outdated, and when the latest of them first did.
#[derive(Default)]
pub struct Suspects(Mutex<HashMap<GroupId, (HashSet<Sym>, Instant)>>);

impl Suspects {
    pub fn note(&self, group: &Group) {
        let ids: HashSet<_> =
            group.live().filter(|it| it.outdated).map(|it| it.id.clone()).collect();
        let mut all = lock(&self.0);
        let earlier = all.remove(&group.id).filter(|(known, _)| ids.is_subset(known));
        if !ids.is_empty() {
            all.insert(group.id.clone(), (ids, earlier.map_or_else(Instant::now, |it| it.1)));
        }
    }

    pub fn judge(&self, group: &mut Group, readings: &[Reading]) {
        if group.rolling || group.live().all(|it| !it.outdated) {
            return;
        }
        let since = lock(&self.0).get(&group.id).map_or_else(Instant::now, |it| it.1);
        let confirms = |at: Instant| at >= since && at.elapsed() < PATIENCE;
        let Some(lacking) = readings.iter().find(|it| !it.asked.is_some_and(confirms)) else {
            return;
        };
        if since.elapsed() < PATIENCE {
            group.rolling = true;
            return;
        }
        group.instances.iter_mut().for_each(|it| it.outdated = false);
        group.warnings.push(format!(
            "Some of its instances differ from its definition, but may be the new ones of an \
             update, so they do not count as outdated: see that {} is granted and answers.",
            lacking.action
        ));
    }

    pub fn forget_groups_but(&self, keep: impl Fn(&str) -> bool) {
        lock(&self.0).retain(|group, _| keep(group));
    }
}
