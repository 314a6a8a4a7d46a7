//! Interned label sets.

use std::fmt;

use crate::{Interned, Sym};

/// An interned set of labels, sorted by key.
#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Default)]
pub struct Labels(Interned<Box<[(Sym, Sym)]>>);

impl Labels {
    #[inline]
    pub fn get(&self, key: &Sym) -> Option<&Sym> {
        // Label sets are short, and comparing addresses beats a binary search over strings.
        self.0.iter().find(|(k, _)| k == key).map(|(_, value)| value)
    }

    /// Looks up a key that is not interned. Prefer [`Labels::get`] in hot loops.
    pub fn get_str(&self, key: &str) -> Option<&Sym> {
        self.0.iter().find(|(k, _)| k == key).map(|(_, value)| value)
    }

    #[inline]
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &(Sym, Sym)> {
        self.0.iter()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// These labels with `other` laid over them.
    pub fn overlaid(&self, other: &Labels) -> Labels {
        if other.is_empty() {
            self.clone()
        } else {
            self.iter().chain(other.iter()).cloned().collect()
        }
    }

    pub fn with(&self, key: impl Into<Sym>, value: impl Into<Sym>) -> Labels {
        self.iter().cloned().chain([(key.into(), value.into())]).collect()
    }

    pub fn filtered(&self, mut keep: impl FnMut(&Sym, &Sym) -> bool) -> Labels {
        let mut kept = Vec::with_capacity(self.0.len());
        kept.extend(self.iter().filter(|(key, value)| keep(key, value)).cloned());
        Self(Interned::new(kept.into()))
    }
}

/// Of two pairs with one key, the later wins.
impl<K: Into<Sym>, V: Into<Sym>> FromIterator<(K, V)> for Labels {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        let mut pairs: Vec<(Sym, Sym)> =
            pairs.into_iter().map(|(key, value)| (key.into(), value.into())).collect();
        // They mostly come sorted, which the sort finds in one sweep.
        pairs.sort_by(|a, b| a.0.cmp(&b.0));
        pairs.reverse();
        pairs.dedup_by(|a, b| a.0 == b.0);
        pairs.reverse();
        Self(Interned::new(pairs.into_boxed_slice()))
    }
}

impl fmt::Debug for Labels {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter().map(|(key, value)| (key, value))).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn order_does_not_matter_and_the_later_value_wins() {
        let one = Labels::from_iter([("b", "old"), ("a", "1"), ("b", "2")]);
        assert_eq!(one, Labels::from_iter([("a", "1"), ("b", "2")]));
        assert_eq!(one.with("a", "3").get_str("a"), Some(&"3".into()));
    }
}
