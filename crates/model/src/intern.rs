//! Values stored once and freed with their last user.

use std::{cmp::Ordering, ops::Deref};

use derive_more::Display;

/// A shared value. Equality and hashing use its address; ordering uses its content.
pub type Interned<T> = internment::ArcIntern<T>;

/// An interned string, one pointer wide.
#[derive(Clone, PartialEq, Eq, Hash, Default, derive_more::Debug, Display)]
#[debug("{_0:?}")]
pub struct Sym(Interned<String>);

impl Sym {
    pub fn new(text: &str) -> Self {
        Self(Interned::from_ref(text))
    }

    #[inline]
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl Ord for Sym {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        // Keys that are sorted mostly share their namespace, whose text then need not be read.
        if self == other { Ordering::Equal } else { self.as_str().cmp(other) }
    }
}

impl PartialOrd for Sym {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Deref for Sym {
    type Target = str;

    #[inline]
    fn deref(&self) -> &str {
        self.as_str()
    }
}

impl From<&str> for Sym {
    fn from(text: &str) -> Self {
        Self::new(text)
    }
}

impl From<String> for Sym {
    fn from(text: String) -> Self {
        Self::new(&text)
    }
}

impl PartialEq<str> for Sym {
    #[inline]
    fn eq(&self, other: &str) -> bool {
        self.as_str() == other
    }
}

impl PartialEq<&str> for Sym {
    #[inline]
    fn eq(&self, other: &&str) -> bool {
        self.as_str() == *other
    }
}
