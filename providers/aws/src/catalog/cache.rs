//! Answers of one kind. Asking for one that is missing or old marks it to be fetched.

use std::{collections::HashMap, hash::Hash, time::Duration};

use tokio::time::Instant;
use windlass_model::{CloudError, CloudErrorKind};

const RETRY_SOON: Duration = Duration::from_secs(10);
/// What was created a moment ago may not be listed yet.
const RETRY_MISSING: Duration = Duration::from_mins(1);
const RETRY_LATER: Duration = Duration::from_mins(5);
const RETRY_MUCH_LATER: Duration = Duration::from_hours(1);
const FORGET_UNUSED: Duration = Duration::from_hours(1);

pub enum Lookup<V> {
    Found(V),
    Failed(CloudError),
    /// The first answer is still to come.
    Pending,
}

impl<V> Lookup<V> {
    pub fn found(self) -> Option<V> {
        if let Self::Found(value) = self { Some(value) } else { None }
    }
}

pub struct Cache<K, V> {
    /// Each with the time at which it was asked for.
    answers: windlass_provider::Cache<K, (V, Instant)>,
    fetching: HashMap<K, Instant>,
    due: Vec<K>,
    /// How long after the first asking a listing may still wait for the answer.
    patience: Duration,
    wait_until: Option<Instant>,
}

impl<K: Clone + Eq + Hash, V: Clone> Cache<K, V> {
    pub fn new(patience: Duration) -> Self {
        let answers = windlass_provider::Cache::new(retry_after);
        Self { answers, fetching: HashMap::new(), due: Vec::new(), patience, wait_until: None }
    }

    /// For what the operator has not asked for: nobody waits for it, and a denial is expected.
    pub fn unbidden() -> Self {
        let answers = windlass_provider::Cache::new(|failure| match failure {
            CloudErrorKind::Denied => RETRY_MUCH_LATER,
            other => retry_after(other),
        });
        Self { answers, ..Self::new(Duration::ZERO) }
    }

    /// The last answer, however old. One older than `max_age` is fetched again meanwhile.
    pub fn get(&mut self, key: &K, max_age: Duration) -> Lookup<V> {
        let cached = self.answers.get(key, max_age);
        if cached.is_due && !self.fetching.contains_key(key) {
            self.fetching.insert(key.clone(), Instant::now());
            self.due.push(key.clone());
        }
        match cached.answer {
            Some(answer) => answer.map_or_else(Lookup::Failed, |(it, _)| Lookup::Found(it)),
            None => {
                self.wait_until = self.wait_until.max(Some(cached.since + self.patience));
                Lookup::Pending
            }
        }
    }

    /// When the value that is known was asked for.
    pub fn as_of(&self, key: &K) -> Option<Instant> {
        Some(self.answers.get(key, Duration::MAX).answer?.ok()?.1)
    }

    pub fn store(&mut self, key: &K, answer: Result<V, CloudError>) {
        let asked = self.fetching.remove(key).unwrap_or_else(Instant::now);
        _ = self.answers.store(key, answer.map(|value| (value, asked)));
    }

    /// The keys to fetch, and until when the askers since the last call may wait.
    pub fn take_due(&mut self) -> (Vec<K>, Option<Instant>) {
        self.answers.forget_unused_for(FORGET_UNUSED);
        (std::mem::take(&mut self.due), self.wait_until.take())
    }
}

fn retry_after(failure: CloudErrorKind) -> Duration {
    match failure {
        CloudErrorKind::Throttled | CloudErrorKind::Transient => RETRY_SOON,
        CloudErrorKind::NotFound => RETRY_MISSING,
        _ => RETRY_LATER,
    }
}
