//! What is remembered of pod shapes, in a form that outlives the process.

use std::collections::BTreeMap;

use derive_more::{Deref, DerefMut};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use sha2::{Digest, Sha256};
use windlass_model::{Interned, OrderedMap, OrderedSet, PodShape};

/// Bounds the stored state.
const MOST_STORED: usize = 50;

pub(super) trait Stored: Serialize {
    fn is_worth_storing(&self) -> bool {
        true
    }
}

/// A shape is stored as a digest, and found again among the shapes of the pods that there are.
#[derive(Debug, Deref, DerefMut)]
pub(super) struct ByShape<T> {
    #[deref]
    #[deref_mut]
    found: OrderedMap<Interned<PodShape>, T>,
    loaded: BTreeMap<String, T>,
}

/// A release that changes `PodShape` changes this too, and then tries each refused group once more.
fn digest(shape: &PodShape) -> String {
    Sha256::digest(format!("{shape:?}"))[..8].iter().map(|byte| format!("{byte:02x}")).collect()
}

impl<T: Stored> ByShape<T> {
    pub fn stores_nothing(&self) -> bool {
        self.loaded.is_empty() && !self.found.values().any(T::is_worth_storing)
    }

    /// Takes up what was loaded, and forgets what concerns none of these shapes.
    pub fn find_among<'a>(&mut self, shapes: impl Iterator<Item = &'a Interned<PodShape>>) {
        let mut loaded = std::mem::take(&mut self.loaded);
        if !loaded.is_empty() {
            let shapes = OrderedSet::from_iter(shapes).into_iter();
            self.found
                .extend(shapes.filter_map(|it| Some((it.clone(), loaded.remove(&digest(it))?))));
        }
    }
}

impl<T> Default for ByShape<T> {
    fn default() -> Self {
        Self { found: OrderedMap::default(), loaded: BTreeMap::new() }
    }
}

impl<T: Stored> Serialize for ByShape<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let found = self.found.iter().filter(|(_, it)| it.is_worth_storing());
        let loaded = self.loaded.iter().map(|(digest, it)| (digest.clone(), it));
        let all = found.map(|(shape, it)| (digest(shape), it)).chain(loaded);
        serializer.collect_map(all.take(MOST_STORED))
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for ByShape<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self { found: OrderedMap::default(), loaded: BTreeMap::deserialize(deserializer)? })
    }
}
