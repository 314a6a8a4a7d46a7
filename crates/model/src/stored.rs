//! How interned values are written in the controller's stored state: as Kubernetes would.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{Labels, Resource, Resources, Sym};

macro_rules! stored_as {
    ($type:ty, $plain:ty, $write:expr, $read:expr) => {
        impl Serialize for $type {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                $write(self, serializer)
            }
        }

        impl<'de> Deserialize<'de> for $type {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                <$plain>::deserialize(deserializer).map($read)
            }
        }
    };
}

stored_as!(Sym, String, |it: &Sym, to: S| to.serialize_str(it), Sym::from);
stored_as!(
    Resource,
    Sym,
    |it: &Resource, to: S| to.serialize_str(it.name()),
    |it| Resource::named(&it)
);
stored_as!(
    Labels,
    BTreeMap<Sym, Sym>,
    |it: &Labels, to: S| to.collect_map(it.iter().map(|(key, value)| (key, value))),
    Labels::from_iter
);
stored_as!(
    Resources,
    BTreeMap<Resource, i64>,
    |it: &Resources, to: S| to.collect_map(it.iter()),
    Resources::from_iter
);
