//! The groups as last read, corrected for our own writes that a read may not show yet.

use std::time::Duration;

use windlass_model::{CloudError, Group, GroupId, Instance, InstanceState, OrderedMap, Sym};

use crate::{Listing, SizeRestored, groups::SurplusWatch};

/// How far a cloud's reads are assumed to lag behind its writes, at most.
pub(crate) const READ_LAG: Duration = Duration::from_secs(15);

/// Times are counted from the start of the loop.
#[derive(Default)]
pub(crate) struct GroupCache {
    entries: OrderedMap<GroupId, Entry>,
}

/// A group as last read.
pub struct CachedGroup {
    pub group: Group,
    /// When that read began.
    pub read_at: Duration,
    /// Why the latest try at reading it failed.
    pub error: Option<CloudError>,
}

struct Entry {
    group: Group,
    read_at: Duration,
    error: Option<CloudError>,
    writes: Vec<Write>,
    /// The largest desired size of late, and when it was last known to hold.
    peak: (u32, Duration),
    surplus: SurplusWatch,
}

pub(crate) struct Write {
    pub at: Duration,
    pub desired_before: u32,
    pub desired_after: u32,
    pub launched: Vec<Instance>,
    pub removed: Option<Sym>,
}

impl GroupCache {
    pub fn known(&self) -> Vec<CachedGroup> {
        let known = |entry: &Entry| CachedGroup {
            group: entry.group.clone(),
            read_at: entry.read_at,
            error: entry.error.clone(),
        };
        self.entries.values().map(known).collect()
    }

    pub fn get(&self, id: &GroupId) -> Option<&Group> {
        self.entries.get(id).map(|entry| &entry.group)
    }

    /// The group, unless the latest try at reading it failed.
    pub fn readable(&self, id: &GroupId) -> Option<&Group> {
        self.entries.get(id).filter(|entry| entry.error.is_none()).map(|entry| &entry.group)
    }

    pub fn unreadable(&self) -> impl Iterator<Item = &GroupId> {
        self.entries.iter().filter(|(_, entry)| entry.error.is_some()).map(|(id, _)| id)
    }

    /// Takes in the answer to a read that began at `started` and covered the groups that `asked`
    /// accepts. Tells whether anything differs.
    pub fn absorb(
        &mut self,
        answer: Result<Listing, CloudError>,
        asked: impl Fn(&GroupId) -> bool,
        started: Duration,
    ) -> bool {
        let (mut groups, mut errors) = (OrderedMap::default(), OrderedMap::default());
        match answer {
            Ok(listing) => {
                groups.extend(listing.groups.into_iter().map(|group| (group.id.clone(), group)));
                errors.extend(listing.unreadable);
            }
            Err(error) => {
                let ids = self.entries.keys().filter(|id| asked(id));
                errors.extend(ids.map(|id| (id.clone(), error.clone())));
            }
        }
        let mut changed = false;
        self.entries.retain(|id, entry| {
            let group = groups.swap_remove(id);
            if !asked(id) || started < entry.read_at {
                return true;
            }
            let error = errors.swap_remove(id);
            let exists = group.is_some() || error.is_some();
            changed |= !exists || entry.error.is_some() != error.is_some();
            entry.error = error;
            changed |= group.is_some_and(|group| entry.update(group, started));
            exists
        });
        if !groups.is_empty() {
            let new = |group| Entry::new(group, started);
            self.entries.extend(groups.into_iter().map(|(id, group)| (id, new(group))));
            self.entries.sort_keys();
            changed = true;
        }
        changed
    }

    pub fn note(&mut self, id: &GroupId, write: Write) {
        let Some(entry) = self.entries.get_mut(id) else { return };
        entry.group.desired = write.desired_after;
        entry.group.launch_failure = None;
        entry.peak.0 = match write.removed {
            Some(_) => entry.peak.0.saturating_sub(write.desired_before - write.desired_after),
            None => write.desired_after,
        };
        entry.surplus.note_own_size(write.desired_after);
        write.correct_instances(&mut entry.group);
        entry.writes.push(write);
    }

    /// Begins to watch for a surplus, as this size is about to be set.
    pub fn watch(&mut self, before: &Group, size: u32, now: Duration) {
        if let Some(entry) = self.entries.get_mut(&before.id) {
            entry.surplus.begin(before, size, now);
        }
    }

    /// A read that shows less than this may simply lag behind an earlier one.
    pub fn largest_recent_size(&self, id: &GroupId, now: Duration) -> u32 {
        let peak = self.entries.get(id).map(|entry| entry.peak);
        peak.filter(|(_, at)| now < *at + READ_LAG).map_or(0, |(size, _)| size)
    }

    pub fn is_watching(&self) -> bool {
        self.entries.values().any(|entry| entry.surplus.is_on())
    }

    pub fn start_looks(&mut self, now: Duration) -> Vec<GroupId> {
        let entries = self.entries.iter_mut();
        entries
            .filter_map(|(id, entry)| entry.surplus.start_look(now).then(|| id.clone()))
            .collect()
    }

    pub fn start_restores(&mut self, may_resize: bool) -> Vec<(Group, SizeRestored)> {
        let start = |Entry { group, read_at, surplus, .. }: &mut Entry| {
            surplus.start_restore(group, *read_at, may_resize).map(|it| (group.clone(), it))
        };
        self.entries.values_mut().filter(|entry| entry.surplus.is_on()).filter_map(start).collect()
    }

    pub fn end_restore(&mut self, id: &GroupId, was_too_large: bool) {
        if let Some(entry) = self.entries.get_mut(id) {
            entry.surplus.end_restore(was_too_large);
        }
    }
}

impl Entry {
    fn new(group: Group, read_at: Duration) -> Self {
        let mut surplus = SurplusWatch::at_start(&group, read_at);
        surplus.take_read(&group, read_at);
        Self {
            peak: (group.desired, read_at),
            group,
            read_at,
            error: None,
            writes: Vec::new(),
            surplus,
        }
    }

    fn update(&mut self, mut read: Group, started: Duration) -> bool {
        self.writes.retain(|write| started < write.at + READ_LAG);
        // A read that shows a removal also shows every write before it.
        let shows = |write: &Write| {
            write.removed.as_ref().is_some_and(|id| read.live().all(|it| it.id != *id))
        };
        let unseen = self.writes.iter().rposition(shows).map_or(0, |seen| seen + 1);
        let as_read = read.desired;
        for write in &self.writes[unseen..] {
            if write.may_be_missing_from(&read) {
                read.desired = write.desired_after;
                read.launch_failure = None;
            }
        }
        // A read from before a write of ours cannot tell what the cloud has started since.
        read.launching |= read.desired != as_read;
        for write in &self.writes {
            write.correct_instances(&mut read);
        }
        if read.desired >= self.peak.0 || started >= self.peak.1 + READ_LAG {
            self.peak = (read.desired, started);
        }
        self.surplus.take_read(&read, started);
        self.read_at = started;
        std::mem::replace(&mut self.group, read) != self.group
    }
}

impl Write {
    /// After a grow, any smaller size may be from before it: one that somebody else set, and that
    /// our own read missed. Growing from there would lower the real size.
    fn may_be_missing_from(&self, read: &Group) -> bool {
        read.desired == self.desired_before
            || (self.desired_before < self.desired_after && read.desired < self.desired_after)
    }

    fn correct_instances(&self, group: &mut Group) {
        for instance in &self.launched {
            if group.instances.iter().all(|listed| listed.id != instance.id) {
                group.instances.push(instance.clone());
            }
        }
        let mut instances = group.instances.iter_mut();
        if let Some(instance) = instances.find(|it| Some(&it.id) == self.removed.as_ref()) {
            instance.state = InstanceState::Deleting;
        }
    }
}

#[cfg(test)]
mod tests {
    use windlass_model::{CloudErrorKind, fixtures};

    use super::*;

    fn read(cache: &mut GroupCache, second: u64, desired: u32, instances: &[&str]) -> (u32, u32) {
        let instances = instances.iter().map(|id| fixtures::instance(id)).collect();
        let groups = vec![Group { desired, instances, ..fixtures::group("g", "cpu=1") }];
        let listing = Listing { groups, ..Listing::default() };
        cache.absorb(Ok(listing), |_| true, Duration::from_secs(second));
        let group = cache.get(&"g".into()).unwrap();
        (group.desired, group.live_count())
    }

    fn write(cache: &mut GroupCache, second: u64, before: u32, after: u32, removed: Option<&str>) {
        let (at, removed) = (Duration::from_secs(second), removed.map(Sym::new));
        let (desired_before, desired_after, launched) = (before, after, Vec::new());
        cache.note(&"g".into(), Write { at, desired_before, desired_after, launched, removed });
    }

    #[test]
    fn a_stale_read_does_not_undo_a_grow_but_a_later_one_is_believed() {
        let cache = &mut GroupCache::default();
        read(cache, 0, 1, &["a"]);
        write(cache, 1, 1, 3, None);
        assert_eq!(read(cache, 2, 1, &["a"]), (3, 1));
        assert_eq!(read(cache, 3, 5, &["a"]), (5, 1));
        assert_eq!(read(cache, 30, 1, &["a"]), (1, 1));
    }

    #[test]
    fn a_resize_from_just_before_a_grow_is_not_taken_for_one_after_it() {
        let cache = &mut GroupCache::default();
        read(cache, 0, 0, &[]);
        write(cache, 1, 0, 3, None);
        assert_eq!(read(cache, 2, 1, &[]), (3, 0));
        assert_eq!(read(cache, 30, 1, &[]), (1, 0));
    }

    #[test]
    fn a_stale_read_does_not_bring_a_removed_instance_back() {
        let cache = &mut GroupCache::default();
        read(cache, 0, 1, &["a"]);
        write(cache, 1, 1, 2, None);
        write(cache, 2, 2, 1, Some("a"));
        assert_eq!(read(cache, 3, 2, &["a", "b"]), (1, 1));
        assert_eq!(read(cache, 4, 1, &["b"]), (1, 1));
    }

    #[test]
    fn a_slow_read_does_not_replace_a_newer_one() {
        let cache = &mut GroupCache::default();
        read(cache, 10, 2, &[]);
        assert_eq!(read(cache, 5, 1, &[]), (2, 0));
    }

    #[test]
    fn an_unreadable_group_is_kept_and_a_deleted_one_is_dropped() {
        let cache = &mut GroupCache::default();
        read(cache, 0, 1, &["a"]);
        let error = CloudError::new(CloudErrorKind::Transient, "Timeout", "no answer");
        assert!(cache.absorb(Err(error), |_| true, Duration::from_secs(1)));
        assert_eq!(cache.unreadable().count(), 1);
        assert!(cache.absorb(Ok(Listing::default()), |_| true, Duration::from_secs(2)));
        assert!(cache.known().is_empty());
    }

    #[test]
    fn a_read_from_before_a_grow_is_no_witness_that_nothing_is_launching() {
        let mut cache = GroupCache::default();
        let launching = |cache: &GroupCache| cache.known()[0].group.launching;
        read(&mut cache, 0, 1, &["a"]);
        write(&mut cache, 1, 1, 3, None);
        read(&mut cache, 2, 1, &["a"]);
        assert!(launching(&cache));
        read(&mut cache, 3, 3, &["a"]);
        assert!(!launching(&cache));
    }
}
