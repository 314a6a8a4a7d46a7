//! The memory as a JSON document, and back.

use std::{sync::Arc, time::Duration};

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};
use sha2::{Digest, Sha256};
use windlass_model::Timestamp;

use super::Memory;
use crate::time::{Moment, Now};

const VERSION: u32 = 1;
/// Half of what a ConfigMap holds. The status needs the rest.
const MOST_BYTES: usize = 511 << 10;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Document<'a> {
    version: u32,
    saved_at: Timestamp,
    /// The monotonic clock at that time. All moments in the state are on it.
    clock: Moment,
    /// Of `clock` and `state`. What passes it was written by windlass, and needs no other check.
    sha256: String,
    #[serde(borrow)]
    state: &'a RawValue,
}

#[derive(Deserialize)]
struct Versioned {
    version: u32,
}

/// What is to be stored. It changes only when something has happened, not as time passes.
#[derive(Clone, Debug, PartialEq)]
pub struct StoredState(Arc<str>);

pub struct Resumed {
    pub memory: Memory,
    /// What the monotonic clock has to read now.
    pub clock: Moment,
    pub age: Duration,
}

#[derive(Debug, thiserror::Error)]
pub enum StateError {
    #[error("it is damaged: {0}")]
    Malformed(#[from] serde_json::Error),
    #[error("it is damaged: its checksum is wrong")]
    Altered,
    #[error("it has version {0}, and this release reads only version {VERSION}")]
    Version(u32),
}

impl Memory {
    pub fn store(&self) -> StoredState {
        let whole = Some(json(self)).filter(|it| it.len() <= MOST_BYTES);
        StoredState(whole.unwrap_or_else(|| self.abridged()).into())
    }

    /// Leaves out what is cheapest to lose until the rest fits.
    fn abridged(&self) -> String {
        let mut state = serde_json::to_value(self).unwrap_or_default();
        let needed = self.templates.all().filter(|(_, it)| it.is_irreplaceable());
        state["templates"] = serde_json::to_value(FxHashMap::from_iter(needed)).unwrap_or_default();
        let parts = [
            ("", "forecast"),
            ("", "templates"),
            ("", "provisioning"),
            ("/disruption", "survey"),
            ("", "inventory"),
            ("", "launches"),
            ("", "disruption"),
        ];
        for (parent, part) in parts {
            if json(&state).len() > MOST_BYTES {
                state.pointer_mut(parent).and_then(Value::as_object_mut).map(|it| it.remove(part));
            }
        }
        json(&state)
    }

    /// Reads a document that was stored before `now`.
    pub fn resume(text: &str, now: Timestamp) -> Result<Resumed, StateError> {
        let Versioned { version } = serde_json::from_str(text)?;
        if version != VERSION {
            return Err(StateError::Version(version));
        }
        let Document { saved_at, clock, sha256, state, .. } = serde_json::from_str(text)?;
        if sha256 != checksum(clock, state) {
            return Err(StateError::Altered);
        }
        let memory = Self { stored_at: Some(clock), ..serde_json::from_str(state.get())? };
        let age = Now { wall: now, moment: clock }.age(saved_at);
        Ok(Resumed { memory, clock: clock.later_by(age), age })
    }
}

impl StoredState {
    pub fn document(&self, now: Now) -> String {
        let state = serde_json::from_str(&self.0).expect("it was written as JSON");
        let (saved_at, clock) = (now.wall, now.moment);
        let sha256 = checksum(clock, state);
        json(&Document { version: VERSION, saved_at, clock, sha256, state })
    }
}

fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("every key is a string")
}

fn checksum(clock: Moment, state: &RawValue) -> String {
    let digest = Sha256::new().chain_update(json(&clock)).chain_update(state.get()).finalize();
    digest.iter().map(|byte| format!("{byte:02x}")).collect()
}
