//! What is slow to read and rarely changes. It is fetched in the background: a listing waits
//! briefly for a first answer, and never for a renewal.

mod cache;

use std::{
    collections::HashMap,
    hash::Hash,
    sync::{Arc, Mutex},
    time::Duration,
};

use futures::future::join_all;
use tokio::{
    sync::watch,
    time::{Instant, timeout_at},
};
use windlass_model::{CloudError, CloudErrorKind};
use windlass_provider::lock;

use self::cache::Cache;
pub use self::cache::Lookup;
use crate::{
    api::{
        Api, Image, LaunchSpec, NAMES_PER_CONFIGURATION_CALL, Nodegroup, NodegroupRef, Selection,
        Shift, TemplateRef, TemplateVersion, VALUES_PER_FILTER,
    },
    instance_types::{self, InstanceType},
    outdated::Reading,
    placement::Placement,
    purchase::Purchase,
};

/// How long a listing waits for something that a template needs, and for a refinement.
const NEEDED: Duration = Duration::from_secs(4);
const WELCOME: Duration = Duration::from_secs(1);

/// How old an answer may get, by how fast the thing changes.
const URGENT: Duration = Duration::from_secs(30);
const CHANGING: Duration = Duration::from_mins(1);
const STEADY: Duration = Duration::from_mins(6);
const FIXED: Duration = Duration::from_hours(6);

const PARALLEL_CALLS: usize = 8;

pub struct Known {
    templates: Cache<TemplateRef, LaunchSpec>,
    configurations: Cache<String, LaunchSpec>,
    images: Cache<String, Image>,
    selections: Cache<Selection, Vec<String>>,
    types: Cache<String, InstanceType>,
    nodegroups: Cache<NodegroupRef, Nodegroup>,
    /// The image that each SSM parameter names, and that each instance runs.
    parameters: Cache<String, String>,
    instance_images: Cache<String, String>,
    /// By group.
    termination_hooks: Cache<String, Vec<String>>,
    /// By ARN.
    shifts: Cache<String, Vec<Shift>>,
    zones: Cache<(), Vec<(String, String)>>,
    built_in_types_only: bool,
    /// By group: its definition, and the types last seen running from that definition.
    pub seen_types: HashMap<String, (String, Vec<String>)>,
    /// By group, as last described.
    pub purchases: HashMap<String, Option<Purchase>>,
    pub placements: HashMap<String, Placement>,
    pub readings: HashMap<String, Vec<Reading>>,
    /// The ids of the account's zones, by name, as instances or EC2 have shown them.
    pub zone_ids: HashMap<String, String>,
}

impl Known {
    pub fn template(&mut self, of: &TemplateRef) -> Lookup<LaunchSpec> {
        self.templates.get(of, if of.number().is_some() { FIXED } else { CHANGING })
    }

    /// A launch configuration cannot be edited, but its name can be used again.
    pub fn configuration(&mut self, name: &String) -> Lookup<LaunchSpec> {
        self.configurations.get(name, STEADY)
    }

    pub fn image(&mut self, id: &String) -> Lookup<Image> {
        self.images.get(id, FIXED)
    }

    pub fn matching_types(&mut self, selection: &Selection) -> Lookup<Vec<String>> {
        self.selections.get(selection, FIXED)
    }

    pub fn instance_type(&mut self, name: &String) -> Option<InstanceType> {
        let described = (!self.built_in_types_only).then(|| self.types.get(name, FIXED));
        described.and_then(Lookup::found).or_else(|| instance_types::built_in(name))
    }

    /// It is followed more closely while an update runs or seems to.
    pub fn nodegroup(&mut self, of: &NodegroupRef, may_be_updating: bool) -> Lookup<Nodegroup> {
        match self.nodegroups.get(of, STEADY) {
            Lookup::Found(known) if may_be_updating || known.is_updating() => {
                self.nodegroups.get(of, CHANGING)
            }
            lookup => lookup,
        }
    }

    pub fn image_parameter(&mut self, name: &String) -> Lookup<String> {
        self.parameters.get(name, CHANGING)
    }

    pub fn instance_image(&mut self, id: &String) -> Option<String> {
        self.instance_images.get(id, FIXED).found()
    }

    pub fn termination_hooks(&mut self, group: &String) -> Option<Vec<String>> {
        self.termination_hooks.get(group, CHANGING).found()
    }

    /// With the age of that answer.
    pub fn shifts(&mut self, arn: &String) -> Option<(Vec<Shift>, Duration)> {
        Some((self.shifts.get(arn, URGENT).found()?, self.shifts.as_of(arn)?.elapsed()))
    }

    pub fn complete_zone_ids(&mut self) {
        self.zone_ids.extend(self.zones.get(&(), FIXED).found().into_iter().flatten());
    }

    pub fn template_as_of(&self, of: &TemplateRef) -> Option<Instant> {
        self.templates.as_of(of)
    }

    pub fn parameter_as_of(&self, name: &String) -> Option<Instant> {
        self.parameters.as_of(name)
    }

    pub fn nodegroup_as_of(&self, of: &NodegroupRef) -> Option<Instant> {
        self.nodegroups.as_of(of)
    }
}

pub struct Catalog {
    api: Arc<Api>,
    known: Mutex<Known>,
    fetched: watch::Sender<()>,
    /// By `--enable-zonal-shift`.
    shifts_are_wanted: bool,
}

/// Picks one of the caches.
type Shelf<K, V> = fn(&mut Known) -> &mut Cache<K, V>;

impl Catalog {
    pub fn new(api: Arc<Api>, built_in_types_only: bool, shifts_are_wanted: bool) -> Arc<Self> {
        let known = Known {
            templates: Cache::new(NEEDED),
            configurations: Cache::new(NEEDED),
            images: Cache::new(WELCOME),
            selections: Cache::new(NEEDED),
            types: Cache::new(WELCOME),
            nodegroups: Cache::new(NEEDED),
            parameters: Cache::new(NEEDED),
            instance_images: Cache::new(Duration::ZERO),
            termination_hooks: Cache::new(WELCOME),
            shifts: if shifts_are_wanted { Cache::new(Duration::ZERO) } else { Cache::unbidden() },
            zones: Cache::unbidden(),
            built_in_types_only,
            seen_types: HashMap::new(),
            purchases: HashMap::new(),
            placements: HashMap::new(),
            readings: HashMap::new(),
            zone_ids: HashMap::new(),
        };
        Arc::new(Self {
            api,
            known: Mutex::new(known),
            fetched: watch::Sender::new(()),
            shifts_are_wanted,
        })
    }

    /// Runs `build` on what is known, and again as the answers that it lacked come in, since one
    /// leads to the next: a launch template names an image and a type.
    pub async fn consult<T>(self: &Arc<Self>, build: impl Fn(&mut Known) -> T) -> T {
        let mut fetched = self.fetched.subscribe();
        loop {
            let (built, wait_until) = {
                let mut known = lock(&self.known);
                (build(&mut known), self.fetch_due(&mut known))
            };
            match wait_until {
                Some(limit) if limit > Instant::now() => {
                    // Either way the next round tells whether to go on waiting.
                    let _ = timeout_at(limit, fetched.changed()).await;
                }
                _ => return built,
            }
        }
    }

    pub fn forget_groups_but(&self, keep: impl Fn(&str) -> bool) {
        let mut known = lock(&self.known);
        known.seen_types.retain(|group, _| keep(group));
        known.purchases.retain(|group, _| keep(group));
        known.placements.retain(|group, _| keep(group));
        known.readings.retain(|group, _| keep(group));
    }

    pub fn readings(&self, group: &str) -> Vec<Reading> {
        lock(&self.known).readings.get(group).cloned().unwrap_or_default()
    }

    pub fn placement(&self, group: &str) -> Placement {
        lock(&self.known).placements.get(group).cloned().unwrap_or_default()
    }

    pub fn purchase(&self, group: &str) -> Option<Purchase> {
        lock(&self.known).purchases.get(group).copied().flatten()
    }

    fn fetch_due(self: &Arc<Self>, known: &mut Known) -> Option<Instant> {
        let waits = [
            self.start(&mut known.templates, Self::fetch_templates),
            self.start(&mut known.configurations, async |this, names| {
                let fetch = |batch| this.api.launch_configurations(batch);
                let size = NAMES_PER_CONFIGURATION_CALL;
                this.in_batches(|known| &mut known.configurations, names, size, fetch).await;
            }),
            self.start(&mut known.images, async |this, ids| {
                let fetch = |batch| this.api.images(batch);
                this.in_batches(|known| &mut known.images, ids, VALUES_PER_FILTER, fetch).await;
            }),
            self.start(&mut known.types, async |this, names| {
                let fetch = |batch| this.api.instance_types(batch);
                this.in_batches(|known| &mut known.types, names, VALUES_PER_FILTER, fetch).await;
            }),
            self.start(&mut known.selections, async |this, keys| {
                let api = &this.api;
                let fetch = |key| async move { api.matching_types(&key).await };
                this.singly(|known| &mut known.selections, keys, fetch).await;
            }),
            self.start(&mut known.nodegroups, async |this, keys| {
                let api = &this.api;
                let fetch = |key| async move { api.nodegroup(&key).await };
                this.singly(|known| &mut known.nodegroups, keys, fetch).await;
            }),
            self.start(&mut known.parameters, async |this, names| {
                let fetch = |name| this.api.image_parameter(name);
                this.singly(|known| &mut known.parameters, names, fetch).await;
            }),
            self.start(&mut known.instance_images, async |this, ids| {
                let (fetch, size) = (|batch| this.api.instance_images(batch), VALUES_PER_FILTER);
                this.in_batches(|known| &mut known.instance_images, ids, size, fetch).await;
            }),
            self.start(&mut known.termination_hooks, async |this, groups| {
                let api = &this.api;
                let fetch = |group: String| async move { api.termination_hooks(&group).await };
                this.singly(|known| &mut known.termination_hooks, groups, fetch).await;
            }),
            self.start(&mut known.shifts, async |this, arns| {
                let fetch = |arn| this.api.shifts(arn, this.shifts_are_wanted);
                this.singly(|known| &mut known.shifts, arns, fetch).await;
            }),
            self.start(&mut known.zones, async |this, keys| {
                this.singly(|known| &mut known.zones, keys, |()| this.api.zones()).await;
            }),
        ];
        waits.into_iter().max().flatten()
    }

    fn start<K: Clone + Eq + Hash, V: Clone, F: Future<Output = ()> + Send + 'static>(
        self: &Arc<Self>,
        cache: &mut Cache<K, V>,
        fetch: impl FnOnce(Arc<Self>, Vec<K>) -> F,
    ) -> Option<Instant> {
        let (due, wait_until) = cache.take_due();
        if !due.is_empty() {
            let (work, fetched) = (fetch(self.clone(), due), self.fetched.clone());
            tokio::spawn(async move {
                work.await;
                fetched.send_replace(());
            });
        }
        wait_until
    }

    /// When many are due, one listing of the whole region answers for most.
    async fn fetch_templates(self: Arc<Self>, mut due: Vec<TemplateRef>) {
        if due.len() > PARALLEL_CALLS
            && let Ok(current) = self.api.current_template_versions().await
        {
            let templates = &mut lock(&self.known).templates;
            due.retain(|wanted| {
                let found = pick_version(&current, wanted);
                found.map(|spec| templates.store(wanted, Ok(spec.clone()))).is_none()
            });
        }
        let api = &self.api;
        let fetch = |key| async move { api.template_version(&key).await?.ok_or_else(missing) };
        self.singly(|known| &mut known.templates, due, fetch).await;
    }

    async fn in_batches<V: Clone, F: Future<Output = Result<Vec<(String, V)>, CloudError>>>(
        &self,
        shelf: Shelf<String, V>,
        names: Vec<String>,
        size: usize,
        fetch: impl Fn(Vec<String>) -> F,
    ) {
        for batch in names.chunks(size) {
            let found = fetch(batch.to_vec()).await.map(HashMap::<_, _>::from_iter);
            let mut known = lock(&self.known);
            for name in batch {
                let found = found.as_ref().map_err(CloudError::clone);
                let answer = found.and_then(|found| found.get(name).cloned().ok_or_else(missing));
                shelf(&mut known).store(name, answer);
            }
        }
    }

    /// A few calls at a time. Once a whole round is turned away, the rest are not tried for now.
    async fn singly<K: Clone + Eq + Hash, V: Clone, F: Future<Output = Result<V, CloudError>>>(
        &self,
        shelf: Shelf<K, V>,
        keys: Vec<K>,
        fetch: impl Fn(K) -> F,
    ) {
        let mut refusal: Option<CloudError> = None;
        for round in keys.chunks(PARALLEL_CALLS) {
            let answers = match &refusal {
                Some(error) => vec![Err(error.clone()); round.len()],
                None => join_all(round.iter().cloned().map(&fetch)).await,
            };
            if answers.iter().all(|answer| answer.as_ref().is_err_and(is_about_the_service)) {
                refusal = answers[0].clone().err();
            }
            let mut known = lock(&self.known);
            for (key, answer) in round.iter().zip(answers) {
                shelf(&mut known).store(key, answer);
            }
        }
    }
}

fn pick_version<'a>(
    current: &'a [TemplateVersion],
    wanted: &TemplateRef,
) -> Option<&'a LaunchSpec> {
    let mut versions = current.iter().filter(|it| it.reference.is_same_template(wanted));
    let found = match wanted.version.as_str() {
        "$Latest" => versions.max_by_key(|it| it.spec.version),
        "$Default" => versions.find(|it| it.is_default),
        number => versions.find(|it| it.reference.version == number),
    };
    found.map(|it| &it.spec)
}

fn is_about_the_service(error: &CloudError) -> bool {
    !matches!(error.kind, CloudErrorKind::NotFound | CloudErrorKind::Rejected)
}

fn missing() -> CloudError {
    CloudError::new(CloudErrorKind::NotFound, "NotFound", "AWS does not list it")
}
