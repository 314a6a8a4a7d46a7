//! What the cloud providers have in common. This crate knows no cloud and no client.

mod cache;
mod declared;
mod errors;
pub mod ini;
mod missing;
mod near_miss;
mod node;
mod options;
mod price;
mod resize;
mod text_file;
mod token_bucket;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use cache::{Cache, Cached};
pub use declared::Declared;
pub use errors::{causes, describe};
pub use missing::Missing;
pub use near_miss::{TagGap, is_similar};
pub use node::{MachineLabels, zone};
pub use options::switch;
pub use price::{NOT_LISTED, mean, not_listed};
pub use resize::{check_grow, check_withdrawal};
pub use text_file::{NOT_TEXT, decode_text, read_text, with_likely_cause};
pub use token_bucket::{Rate, TokenBucket};

/// Ignores poisoning, so that a first panic is not hidden behind a second one.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
