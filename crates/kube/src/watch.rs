//! Following one kind: list, watch, resume, and list again when the thread is lost.

mod health;

use std::{collections::HashSet, sync::Arc, time::Duration};

use backon::{BackoffBuilder, ExponentialBackoff};
pub use health::Health;
use tokio::{
    sync::mpsc,
    time::{Instant, sleep, sleep_until},
};
use windlass_apiserver::{Api, ApiError, BACKOFF};
use windlass_model::{Change, Kind, ObjectKey};
use windlass_objects::{Decoded, Encoding, WatchDecoder, WatchEvent};

use crate::{
    list::{Freshness, list},
    paths,
    wanted::{Uses, Wanted},
};

/// The server is asked to end each watch after this many seconds. That it does so is the only
/// sign of life that a quiet watch is sure to give.
const WATCH_SECONDS: std::ops::Range<u64> = 40..60;
/// How late that end may be, and how long the next watch may take to open.
const GRACE: Duration = Duration::from_secs(10);
/// A watch counts as working once it has lasted this long: refusals and missed changes come first.
const SETTLING: Duration = Duration::from_secs(1);
/// Just over the time that the API server gives itself for a list.
const PATIENCE: Duration = Duration::from_secs(70);
/// An API server that is starting forbids everything for a moment, so a kind that could be read
/// before is given up only after being denied for this long.
const DENIAL_CONFIRMED: Duration = Duration::from_secs(30);
const DENIED_RETRY: Duration = Duration::from_secs(60);
const MOST_PROBLEMS_LOGGED: usize = 100;

enum Step {
    List,
    Watch,
    /// After a break: find out whether the server still knows our resource version.
    Resume,
}

pub struct Follower {
    api: Api,
    kind: Kind,
    /// One for each API version. The first is in use, and the next is tried when it is not found.
    paths: Vec<String>,
    uses: Arc<Uses>,
    changes: mpsc::Sender<Change>,
    health: Arc<Health>,
    /// Of the latest list or event. Empty until the first list.
    version: String,
    backoff: ExponentialBackoff,
    denied_since: Option<Instant>,
    given_up: bool,
    /// The last list that was sent is the empty stand-in for a denied one.
    emptied: bool,
    /// The server has rejected our version since the watch last worked.
    version_rejected: bool,
    objects_logged: HashSet<ObjectKey>,
}

impl Follower {
    pub fn new(
        api: &Api,
        kind: Kind,
        namespace: &str,
        changes: mpsc::Sender<Change>,
        health: Arc<Health>,
        uses: Arc<Uses>,
    ) -> Self {
        Self {
            api: api.with_patience(PATIENCE),
            kind,
            paths: paths::api_paths(kind, namespace),
            uses,
            changes,
            health,
            version: String::new(),
            backoff: BACKOFF.build(),
            denied_since: None,
            given_up: false,
            emptied: false,
            version_rejected: false,
            objects_logged: HashSet::new(),
        }
    }

    /// Runs until nobody receives the changes.
    pub async fn run(mut self, wanted: Wanted) {
        let changes = self.changes.clone();
        tokio::select! {
            () = changes.closed() => {}
            () = self.follow(wanted) => {}
        }
        self.health.stale(self.kind);
    }

    async fn follow(&mut self, wanted: Wanted) {
        if wanted != Wanted::Always {
            const CENTURY: Duration = Duration::from_hours(100 * 365 * 24);
            self.health.current_for(self.kind, CENTURY);
            self.send(Change::Replace(self.kind, Vec::new())).await;
            self.uses.clone().wait_for(self.kind).await;
            self.health.stale(self.kind);
        }
        let mut step = Step::List;
        loop {
            let outcome = match step {
                Step::List => self.list_any_version().await,
                Step::Watch => self.watch().await,
                Step::Resume => self.resume().await,
            };
            step = match outcome {
                Ok(next) => next,
                Err(error) => self.recover(step, error).await,
            };
        }
    }

    async fn list_any_version(&mut self) -> Result<Step, ApiError> {
        let mut outcome = self.list().await;
        for _ in 1..self.paths.len() {
            if outcome.as_ref().is_err_and(|error| error.code() == Some(404)) {
                self.paths.rotate_left(1);
                outcome = self.list().await;
            }
        }
        outcome
    }

    async fn list(&mut self) -> Result<Step, ApiError> {
        // A cache may be behind what we have already seen, so only the first list may use one.
        let freshness = if self.version.is_empty() { Freshness::Cached } else { Freshness::Latest };
        let (api, kind, path) = (self.api.clone(), self.kind, self.paths[0].clone());
        let mut objects = Vec::new();
        let version = list(&api, kind, &path, freshness, |item| {
            self.look_at(&item);
            objects.extend(item.object);
        })
        .await?;
        self.version = version;
        self.emptied = false;
        self.send(Change::Replace(kind, objects)).await;
        self.health.current_for(kind, GRACE);
        Ok(Step::Watch)
    }

    async fn watch(&mut self) -> Result<Step, ApiError> {
        let seconds = rand::random_range(WATCH_SECONDS);
        let query = [
            ("watch", "true"),
            ("allowWatchBookmarks", "true"),
            ("resourceVersion", &self.version),
            ("timeoutSeconds", &seconds.to_string()),
        ];
        let path = paths::with_query(&self.paths[0], &query);
        let began = Instant::now();
        let due = began + Duration::from_secs(seconds);
        let mut reply = self.api.open(&path, Encoding::preferred_for(self.kind)).await?;
        let mut decoder = WatchDecoder::new(self.kind, reply.encoding());
        let mut settling = std::pin::pin!(sleep(SETTLING));
        let mut overdue = std::pin::pin!(sleep_until(due + GRACE));
        let mut settled = false;
        loop {
            let chunk = tokio::select! {
                biased;
                () = &mut overdue => return Err(ApiError::Unanswered("the watch hangs".into())),
                () = &mut settling, if !settled => {
                    settled = true;
                    self.working_until(due + GRACE);
                    continue;
                }
                chunk = reply.chunk() => chunk?,
            };
            let Some(chunk) = chunk else { break };
            let mut events = Vec::new();
            let outcome = decoder.push(chunk, &mut |event| events.push(event));
            for event in events {
                self.apply(event).await?;
            }
            outcome.map_err(ApiError::unreadable)?;
        }
        if !settled {
            return Err(ApiError::Unanswered("the watch ended at once".into()));
        }
        if Instant::now() + SETTLING < due {
            self.health.stale(self.kind);
            return Ok(Step::Resume);
        }
        self.health.current_for(self.kind, GRACE);
        Ok(Step::Watch)
    }

    /// A server whose storage was restored from a backup accepts a watch from a version that it
    /// has not reached, and then says nothing.
    async fn resume(&mut self) -> Result<Step, ApiError> {
        let page = self.api.get(&paths::with_query(&self.paths[0], &[("limit", "1")])).await?;
        let theirs = page["metadata"]["resourceVersion"].as_str().unwrap_or_default();
        Ok(match (theirs.parse::<u64>(), self.version.parse::<u64>()) {
            (Ok(theirs), Ok(ours)) if theirs < ours => Step::List,
            _ => Step::Watch,
        })
    }

    async fn apply(&mut self, event: WatchEvent) -> Result<(), ApiError> {
        let (version, change) = match event {
            WatchEvent::Error { code, message } => return Err(ApiError::Refused { code, message }),
            WatchEvent::Bookmark { resource_version } => (resource_version, None),
            WatchEvent::Delete(item) => {
                (item.resource_version, Some(Change::Delete(self.kind, item.key)))
            }
            WatchEvent::Put(item) => {
                self.look_at(&item);
                let change = item.object.map_or(Change::Delete(self.kind, item.key), Change::Put);
                (item.resource_version, Some(change))
            }
        };
        if let Some(change) = change {
            self.send(change).await;
        }
        if !version.is_empty() {
            self.version = version;
        }
        Ok(())
    }

    fn working_until(&mut self, end: Instant) {
        if std::mem::take(&mut self.given_up) {
            tracing::info!("{} can now be read", paths::resource(self.kind));
        }
        self.backoff = BACKOFF.build();
        self.denied_since = None;
        self.version_rejected = false;
        self.health.recovered(self.kind);
        self.health.current_for(self.kind, end.saturating_duration_since(Instant::now()));
    }

    async fn recover(&mut self, failed: Step, error: ApiError) -> Step {
        if paths::is_optional(self.kind) && matches!(error.code(), Some(403 | 404)) {
            let since = *self.denied_since.get_or_insert_with(Instant::now);
            if self.given_up || self.version.is_empty() || since.elapsed() >= DENIAL_CONFIRMED {
                self.do_without(failed, &error).await;
                return Step::List;
            }
        }
        self.health.stale(self.kind);
        let version_unknown = is_about_version(&error);
        // Once is routine, as after every restart of the server.
        if version_unknown && !std::mem::replace(&mut self.version_rejected, true) {
            return Step::List;
        }
        self.health.failed(self.kind, &error);
        tokio::time::sleep(self.backoff.next().expect("the delays never end")).await;
        match (failed, error) {
            // Resuming would only meet the same unreadable event again.
            (Step::List, _) | (_, ApiError::Unreadable(_)) => Step::List,
            _ if version_unknown => Step::List,
            _ => Step::Resume,
        }
    }

    /// Waits for the next try at a denied kind. One that may be listed and not watched keeps its
    /// objects, and so is polled.
    async fn do_without(&mut self, failed: Step, error: &ApiError) {
        if !std::mem::replace(&mut self.given_up, true) {
            let resource = paths::resource(self.kind);
            let fix = match (self.kind, error.code()) {
                (Kind::Buffer | Kind::ProvisioningRequest | Kind::CapacityQuota, Some(404)) => {
                    "install their CustomResourceDefinition"
                }
                _ => "grant list and watch",
            };
            // Most clusters have no devices. A pod that needs one says what is missing.
            match paths::api_group(self.kind) {
                "resource.k8s.io" => {
                    tracing::debug!("going on without following {resource}: {error}")
                }
                _ => tracing::warn!("going on without following {resource}; {fix}: {error}"),
            }
        }
        if !matches!(failed, Step::Watch) && !std::mem::replace(&mut self.emptied, true) {
            self.send(Change::Replace(self.kind, Vec::new())).await;
        }
        self.health.recovered(self.kind);
        self.health.current_for(self.kind, DENIED_RETRY + GRACE);
        sleep(DENIED_RETRY).await;
    }

    async fn send(&self, change: Change) {
        // `run` ends this follower when the receiver is gone.
        let _ = self.changes.send(change).await;
    }

    fn look_at(&mut self, item: &Decoded) {
        item.object.iter().for_each(|it| self.uses.note(it));
        if let Some(problem) = &item.problem
            && self.objects_logged.len() < MOST_PROBLEMS_LOGGED
            && self.objects_logged.insert(item.key.clone())
        {
            let resource = paths::resource(self.kind);
            tracing::warn!("cannot fully read {resource} {}: {problem}", item.key);
        }
    }
}

/// Whether the server finds our resource version too old or too new.
fn is_about_version(error: &ApiError) -> bool {
    matches!(error, ApiError::Refused { code, message }
        if *code == 410 || message.contains("Too large resource version"))
}
