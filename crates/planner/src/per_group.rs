//! Something that is remembered of each group.

use std::collections::BTreeMap;

use derive_more::{Deref, DerefMut};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use windlass_model::{GroupId, OrderedMap};

use crate::snapshot::KnownGroup;

/// Dereferences to the groups of the snapshot, in its order, so that one index serves for both.
#[derive(Debug, Default, Deref, DerefMut)]
pub(crate) struct PerGroup<T> {
    #[deref]
    #[deref_mut]
    listed: OrderedMap<GroupId, T>,
    /// From stored state. A region that cannot be read at start-up lists its groups later.
    unlisted: BTreeMap<GroupId, T>,
}

impl<T: Default> PerGroup<T> {
    /// Lines the groups up with the snapshot's, and forgets those that are gone.
    pub fn follow(&mut self, groups: &[KnownGroup], keep_unlisted: bool) {
        let mut old = std::mem::take(&mut self.listed);
        self.listed.reserve(groups.len());
        for id in groups.iter().map(|known| &known.group.id) {
            let known = old.swap_remove(id).or_else(|| self.unlisted.remove(id));
            self.listed.insert(id.clone(), known.unwrap_or_default());
        }
        self.unlisted.retain(|_, _| keep_unlisted);
    }

    pub fn all(&self) -> impl Iterator<Item = (&GroupId, &T)> {
        self.listed.iter().chain(&self.unlisted)
    }

    pub fn all_mut(&mut self) -> impl Iterator<Item = (&GroupId, &mut T)> {
        self.listed.iter_mut().chain(&mut self.unlisted)
    }
}

impl<T: Default + Serialize> Serialize for PerGroup<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.all())
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for PerGroup<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self { listed: OrderedMap::default(), unlisted: BTreeMap::deserialize(deserializer)? })
    }
}
