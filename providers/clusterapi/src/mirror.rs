//! The management cluster's objects, kept current by watches.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, Mutex, OnceLock},
    time::Duration,
};

use backon::BackoffBuilder;
use serde_json::Value;
use tokio::{
    sync::{Notify, watch},
    task::JoinSet,
    time::{Instant, sleep},
};
use windlass_apiserver::{ApiError, BACKOFF, parse_object, paths::with_query};
use windlass_model::CloudError;
use windlass_objects::Encoding;
use windlass_provider::lock;

use crate::{
    errors::of_call,
    management::Management,
    objects::{Key, Kind, Machine, Scalable, given, text},
};

/// The server ends each watch after this long, which shows that a quiet one is alive.
const WATCH_SECONDS: &str = "45";
const PATIENCE: Duration = Duration::from_secs(60);
/// A watch that ends sooner than this did not work.
const SETTLING: Duration = Duration::from_secs(1);
/// Far above what etcd stores, so it only stops a broken stream from filling memory.
const LARGEST_EVENT: usize = 32 << 20;

#[derive(Default)]
pub struct Objects {
    pub scalables: BTreeMap<Key, Arc<Scalable>>,
    pub machines: BTreeMap<Key, Arc<Machine>>,
}

/// The objects that each object owns.
#[derive(Default)]
pub struct Owned {
    pub sets: HashMap<Key, Vec<Arc<Scalable>>>,
    pub machines: HashMap<Key, Vec<Arc<Machine>>>,
}

impl Objects {
    /// Tells whether anything differs in what is read of it.
    pub fn put(&mut self, kind: Kind, group: &str, object: &Value) -> bool {
        fn keep<T: PartialEq>(all: &mut BTreeMap<Key, Arc<T>>, key: Key, it: T) -> bool {
            let it = Arc::new(it);
            all.insert(key, it.clone()) != Some(it)
        }
        let key = Key::of(kind, object);
        match kind {
            Kind::Machine => keep(&mut self.machines, key, Machine::read(group, object)),
            _ => keep(&mut self.scalables, key, Scalable::read(kind, group, object)),
        }
    }

    pub fn owned(&self) -> Owned {
        let mut owned = Owned::default();
        for (owner, set) in self.scalables.values().filter_map(|it| Some((it.owner.clone()?, it))) {
            owned.sets.entry(owner).or_default().push(set.clone());
        }
        for (owner, it) in self.machines.values().filter_map(|it| Some((it.owner.clone()?, it))) {
            owned.machines.entry(owner).or_default().push(it.clone());
        }
        owned
    }
}

pub struct Mirror {
    shared: Arc<Shared>,
    /// One for each watch.
    scopes: Vec<(Kind, Option<String>)>,
    /// They start with the first listing, so that a standby watches nothing.
    watches: OnceLock<JoinSet<()>>,
}

struct Shared {
    management: Arc<Management>,
    objects: Mutex<Objects>,
    /// How each watch is doing. `None` until it has begun or failed.
    health: watch::Sender<Vec<Option<Result<(), CloudError>>>>,
    changed: Notify,
}

impl Mirror {
    pub fn new(management: Arc<Management>, namespaces: &[Option<String>]) -> Self {
        let in_each = |kind: &Kind| Vec::from_iter(namespaces.iter().map(|it| (*kind, it.clone())));
        let scopes = Vec::from_iter(management.kinds.iter().flat_map(in_each));
        let health = watch::Sender::new(vec![None; scopes.len()]);
        let (objects, changed, watches) = Default::default();
        Self { shared: Arc::new(Shared { management, objects, health, changed }), scopes, watches }
    }

    /// Fails while a watch is broken, since the objects may then be old.
    pub async fn current(&self) -> Result<(), CloudError> {
        self.watches.get_or_init(|| {
            let follow = |(index, (kind, namespace))| {
                Follower { shared: self.shared.clone(), index, kind, namespace }.run()
            };
            self.scopes.iter().cloned().enumerate().map(follow).collect()
        });
        let mut health = self.shared.health.subscribe();
        let _ = health.wait_for(|all| all.iter().all(Option::is_some)).await;
        health.borrow().iter().flatten().cloned().collect()
    }

    pub fn read<T>(&self, look: impl FnOnce(&Objects) -> T) -> T {
        look(&lock(&self.shared.objects))
    }

    pub async fn changed(&self) {
        self.shared.changed.notified().await
    }
}

struct Follower {
    shared: Arc<Shared>,
    index: usize,
    kind: Kind,
    namespace: Option<String>,
}

impl Follower {
    async fn run(self) {
        let mut delays = BACKOFF.build();
        loop {
            let began = Instant::now();
            if let Err(error) = self.follow().await {
                self.report(Err(error));
            } else if began.elapsed() > SETTLING {
                delays = BACKOFF.build();
            }
            sleep(delays.next().unwrap_or(SETTLING)).await;
        }
    }

    /// Lists, and then watches until a change may have been missed.
    async fn follow(&self) -> Result<(), CloudError> {
        let management = &self.shared.management;
        let failed = |verb, error| of_call(&format!("{verb} {}", self.kind.resource()), &error);
        let path = management.collection(self.kind, self.namespace.as_deref());
        let mut listed = Objects::default();
        let keep = |it: &Value| _ = listed.put(self.kind, &management.group, it);
        let mut version = management.list(&path, keep).await.map_err(|it| failed("list", it))?;
        self.replace(listed);

        let api = management.api.with_patience(PATIENCE);
        loop {
            let query = [
                ("watch", "true"),
                ("allowWatchBookmarks", "true"),
                ("timeoutSeconds", WATCH_SECONDS),
                ("resourceVersion", &version),
            ];
            let (began, path) = (Instant::now(), with_query(&path, &query));
            let mut reply = match api.open(&path, Encoding::Json).await {
                Err(error) if error.code() == Some(410) => return Ok(()),
                reply => reply.map_err(|it| failed("watch", it))?,
            };
            self.report(Ok(()));
            let mut line = Vec::new();
            // A broken connection is no fault yet: the next list tells whether the server is there.
            while let Some(chunk) = match reply.chunk().await {
                Ok(chunk) => chunk,
                Err(_) => return Ok(()),
            } {
                for piece in chunk.split_inclusive(|byte| *byte == b'\n') {
                    line.extend_from_slice(piece);
                    if line.len() > LARGEST_EVENT {
                        return Err(failed("watch", ApiError::unreadable("an event is too large")));
                    }
                    if line.ends_with(b"\n") {
                        let event = parse_object(&std::mem::take(&mut line));
                        match self.apply(&event.map_err(|it| failed("watch", it))?) {
                            Some(reached) => version = reached,
                            None => return Ok(()),
                        }
                    }
                }
            }
            if began.elapsed() < SETTLING {
                return Ok(());
            }
        }
    }

    fn replace(&self, mut listed: Objects) {
        let is_another = |key: &Key| {
            key.kind != self.kind || self.namespace.as_ref().is_some_and(|it| *it != key.namespace)
        };
        let mut objects = lock(&self.shared.objects);
        objects.scalables.retain(|key, _| is_another(key));
        objects.machines.retain(|key, _| is_another(key));
        objects.scalables.append(&mut listed.scalables);
        objects.machines.append(&mut listed.machines);
        self.shared.changed.notify_one();
    }

    /// Gives the resource version that the event brings us to. `None` if the watch has expired.
    fn apply(&self, event: &Value) -> Option<String> {
        let (object, mut objects) = (&event["object"], lock(&self.shared.objects));
        let differs = match text(&event["type"]).as_str() {
            "ADDED" | "MODIFIED" => objects.put(self.kind, &self.shared.management.group, object),
            "DELETED" => {
                let key = Key::of(self.kind, object);
                objects.scalables.remove(&key).is_some() || objects.machines.remove(&key).is_some()
            }
            "BOOKMARK" => false,
            _ => return None,
        };
        if differs {
            self.shared.changed.notify_one();
        }
        given(&object["metadata"]["resourceVersion"])
    }

    fn report(&self, outcome: Result<(), CloudError>) {
        let mut was_ok = None;
        let is_ok = outcome.is_ok();
        self.shared.health.send_modify(|all| {
            was_ok = all[self.index].replace(outcome).map(|it| it.is_ok());
        });
        if was_ok != Some(is_ok) {
            self.shared.changed.notify_one();
        }
    }
}
