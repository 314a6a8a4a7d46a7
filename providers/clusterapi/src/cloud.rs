//! The Cloud port.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    sync::{Arc, Mutex},
    time::Duration,
};

use async_trait::async_trait;
use futures::{StreamExt, future::join_all, stream};
use tokio::time::{Instant, timeout};
use windlass_cloud::{Cloud, Depth, Drained, Examination, Listing, Replacement};
use windlass_model::{CloudError, CloudErrorKind, Group, GroupId, Instance, Sym};
use windlass_provider::{check_grow, check_withdrawal, lock};

use crate::{
    Config, ConfigError,
    discovery::Discovery,
    fleet::Fleet,
    group,
    infrastructure::Infrastructure,
    management::Management,
    mirror::Mirror,
    objects::{Key, Kind, Scalable},
    removal::{self, Removal},
    resize::resize,
    template,
};

/// A read of more groups than this takes them from the watch alone.
const MOST_FRESH_READS: usize = 16;
const PARALLEL_READS: usize = 8;
/// Infrastructure templates that are not read by then are read with the next listing.
const TEMPLATE_PATIENCE: Duration = Duration::from_secs(5);
/// A younger mark may be that of `windlass verify`, between its two writes.
const MARK_TIME: Duration = Duration::from_secs(if cfg!(test) { 0 } else { 10 });
const PAUSE_LIFETIME: Duration = Duration::from_secs(10);
/// Each takes two calls, and all must fit into the engine's limit for one.
const REMOVALS_PER_CALL: usize = 20;

pub struct ClusterApiCloud {
    pub(crate) management: Arc<Management>,
    pub(crate) discovery: Discovery,
    pub(crate) mirror: Mirror,
    pub(crate) infrastructure: Infrastructure,
    architecture: &'static str,
    /// When each mark that is left over was first listed, by its group and instance.
    untidy: Mutex<BTreeMap<(GroupId, Sym), Instant>>,
}

impl ClusterApiCloud {
    /// Finds out which version and kinds the management cluster serves. It watches nothing yet.
    pub async fn connect(config: Config) -> Result<Self, ConfigError> {
        let discovery = Discovery::new(&config.discovery)?;
        let architecture = config.default_architecture();
        let management = Arc::new(Management::connect(&config).await?);
        Ok(Self {
            mirror: Mirror::new(management.clone(), &discovery.namespaces()),
            infrastructure: Infrastructure::new(management.api.clone()),
            management,
            discovery,
            architecture,
            untidy: Mutex::default(),
        })
    }

    /// A MachineSet of a MachineDeployment has copies of its annotations, and is no group.
    fn is_group(&self, it: &Scalable) -> bool {
        it.owner.is_none()
            && it.key.kind != Kind::Machine
            && !it.is_deleted
            && self.discovery.mismatch(it).is_none()
            && group::limits(&self.management.group, it) != Ok(None)
    }

    /// Also gives the instances that have marks left over.
    fn listing(&self, scalables: Vec<Arc<Scalable>>) -> (Listing, Vec<(GroupId, Sym)>) {
        let (api_group, owned) = (&self.management.group, self.mirror.read(|it| it.owned()));
        let (mut listing, mut untidy) = (Listing::default(), Vec::new());
        for it in scalables {
            let id = it.key.id();
            let reference = it.template.infrastructure.as_ref();
            let status = reference.and_then(|it| self.infrastructure.status(it));
            match (group::limits(api_group, &it), Fleet::of(it, &owned)) {
                (Err(error), _) | (_, Err(error)) => listing.unreadable.push((id, error)),
                (Ok(limits), Ok(mut fleet)) => {
                    let cluster = fleet.scalable.unseen_cluster.as_ref();
                    fleet.is_paused |= cluster.is_some_and(|it| self.infrastructure.is_paused(it));
                    let description =
                        template::describe(&fleet, status, api_group, self.architecture);
                    listing.groups.extend(limits.map(|it| group::convert(&fleet, it, description)));
                    let leftovers = fleet.leftovers().filter(|_| fleet.freeze().is_none());
                    untidy.extend(leftovers.map(|it| (id.clone(), it.id.clone())));
                }
            }
        }
        (listing, untidy)
    }

    async fn refresh_pauses(&self, scalables: &[Arc<Scalable>], max_age: Duration) {
        let clusters = HashSet::<_>::from_iter(scalables.iter().flat_map(|it| &it.unseen_cluster));
        let reads = clusters.into_iter().map(|it| self.infrastructure.refresh_pause(it, max_age));
        let _ = timeout(TEMPLATE_PATIENCE, join_all(reads)).await;
    }

    fn mirrored(&self, wanted: impl Fn(&Scalable) -> bool) -> Vec<Arc<Scalable>> {
        self.mirror.read(|all| {
            all.scalables.values().filter(|it| self.is_group(it) && wanted(it)).cloned().collect()
        })
    }

    async fn remove(
        &self,
        group: &Group,
        instances: &[&Instance],
        replacement: Replacement,
    ) -> Result<(), CloudError> {
        check_open(group)?;
        let (management, key) = (&*self.management, &key_of(&group.id)?);
        let ids = &Vec::from_iter(instances.iter().map(|it| &it.id));
        match replacement {
            Replacement::None => Removal { management, key, ids, min: group.min }.run().await,
            Replacement::Launch => {
                Removal { management, key, ids, min: 0 }.run_with_replacement().await
            }
        }
    }
}

#[async_trait]
impl Cloud for ClusterApiCloud {
    async fn list_groups(&self) -> Result<Listing, CloudError> {
        self.mirror.current().await?;
        let references = self.mirrored(|_| true).into_iter();
        let references =
            Vec::from_iter(references.filter_map(|it| it.template.infrastructure.clone()));
        let reads = stream::iter(references).for_each_concurrent(PARALLEL_READS, |it| async move {
            self.infrastructure.refresh(&it).await
        });
        let _ = timeout(TEMPLATE_PATIENCE, reads).await;
        self.refresh_pauses(&self.mirrored(|_| true), PAUSE_LIFETIME).await;
        self.infrastructure.forget_unused();
        let (listing, untidy) = self.listing(self.mirrored(|_| true));
        let mut known = lock(&self.untidy);
        let since =
            |key| (Clone::clone(&key), known.get(&key).copied().unwrap_or_else(Instant::now));
        *known = untidy.into_iter().map(since).collect();
        Ok(listing)
    }

    async fn changed(&self) {
        self.mirror.changed().await
    }

    async fn read_groups(&self, ids: &[GroupId]) -> Result<Listing, CloudError> {
        self.mirror.current().await?;
        let keys = BTreeSet::from_iter(ids.iter().filter_map(|id| Key::parse(id)));
        if keys.len() > MOST_FRESH_READS {
            return Ok(self.listing(self.mirrored(|it| keys.contains(&it.key))).0);
        }
        let (mut scalables, mut unreadable) = (Vec::new(), Vec::new());
        let answers = join_all(keys.iter().map(|key| self.management.get(key))).await;
        for (key, answer) in keys.iter().zip(answers) {
            match answer.map(|it| Scalable::read(key.kind, &self.management.group, &it)) {
                Ok(it) => scalables.extend(self.is_group(&it).then(|| Arc::new(it))),
                Err(error) if error.kind == CloudErrorKind::NotFound => {}
                Err(error) => unreadable.push((key.id(), error)),
            }
        }
        self.refresh_pauses(&scalables, Duration::ZERO).await;
        let (mut listing, _) = self.listing(scalables);
        listing.unreadable.extend(unreadable);
        Ok(listing)
    }

    async fn examine(&self, groups: &[Group], depth: Depth) -> Examination {
        self.examination(groups, depth).await
    }

    async fn grow(&self, group: &Group, to: u32) -> Result<(), CloudError> {
        check_grow(group, to)?;
        check_open(group)?;
        resize(&self.management, &key_of(&group.id)?, group.desired, to).await
    }

    async fn withdraw(&self, group: &Group, to: u32) -> Result<(), CloudError> {
        check_withdrawal(group, to)?;
        check_open(group)?;
        resize(&self.management, &key_of(&group.id)?, group.desired, to).await
    }

    async fn remove_instance(
        &self,
        group: &Group,
        instance: &Instance,
        replacement: Replacement,
    ) -> Result<(), CloudError> {
        self.remove(group, &[instance], replacement).await
    }

    fn removals_per_call(&self) -> usize {
        REMOVALS_PER_CALL
    }

    async fn remove_nodes(&self, group: &Group, nodes: &[Drained<'_>]) -> Result<(), CloudError> {
        let instances = Vec::from_iter(nodes.iter().map(|it| it.instance));
        self.remove(group, &instances, Replacement::None).await
    }

    fn untidy_groups(&self) -> Vec<GroupId> {
        let untidy = lock(&self.untidy);
        let old = untidy.iter().filter(|(_, since)| since.elapsed() >= MARK_TIME);
        BTreeSet::from_iter(old.map(|((group, _), _)| group.clone())).into_iter().collect()
    }

    async fn tidy(&self, group: &GroupId) -> Result<(), CloudError> {
        removal::tidy(&self.management, &key_of(group)?).await
    }
}

fn key_of(id: &GroupId) -> Result<Key, CloudError> {
    Key::parse(id).ok_or_else(|| {
        let message = format!("{:?} is not KIND/NAMESPACE/NAME", id.as_str());
        CloudError::new(CloudErrorKind::NotFound, "NotFound", message)
    })
}

/// A write's own read does not show a pause that only the Cluster has.
fn check_open(group: &Group) -> Result<(), CloudError> {
    match group.lifecycle.hold.as_ref().filter(|_| group.launches_suspended) {
        Some(why) => Err(CloudError::new(CloudErrorKind::Rejected, "LeftAlone", why.as_str())),
        None => Ok(()),
    }
}
