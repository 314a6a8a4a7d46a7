//! The Cloud port.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use async_trait::async_trait;
use futures::{StreamExt, future::join_all, stream};
use tokio::time::timeout;
use windlass_cloud::{Cloud, Depth, Drained, Examination, Listing, Replacement};
use windlass_model::{CloudError, CloudErrorKind, Group, GroupId, Instance};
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
/// Each takes two calls, and all must fit into the engine's limit for one.
const REMOVALS_PER_CALL: usize = 20;

pub struct ClusterApiCloud {
    pub(crate) management: Arc<Management>,
    pub(crate) discovery: Discovery,
    pub(crate) mirror: Mirror,
    pub(crate) infrastructure: Infrastructure,
    architecture: &'static str,
    untidy: Mutex<Vec<GroupId>>,
}

impl ClusterApiCloud {
    /// Finds out which version and kinds the management cluster serves. It watches nothing yet.
    pub async fn connect(config: Config) -> Result<Self, ConfigError> {
        let discovery = Discovery::new(&config.discovery)?;
        let architecture = config.default_architecture()?;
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

    /// Also gives the groups that have marks left over.
    fn listing(&self, scalables: Vec<Arc<Scalable>>) -> (Listing, Vec<GroupId>) {
        let (api_group, owned) = (&self.management.group, self.mirror.read(|it| it.owned()));
        let (mut listing, mut untidy) = (Listing::default(), Vec::new());
        for it in scalables {
            let id = it.key.id();
            let reference = it.template.infrastructure.as_ref();
            let status = reference.and_then(|it| self.infrastructure.status(it));
            match (group::limits(api_group, &it), Fleet::of(it, &owned)) {
                (Err(error), _) | (_, Err(error)) => listing.unreadable.push((id, error)),
                (Ok(limits), Ok(fleet)) => {
                    let description =
                        template::describe(&fleet, status, api_group, self.architecture);
                    listing.groups.extend(limits.map(|it| group::convert(&fleet, it, description)));
                    let is_untidy = fleet.leftovers().next().is_some() && fleet.freeze().is_none();
                    untidy.extend(is_untidy.then_some(id));
                }
            }
        }
        (listing, untidy)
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
        self.infrastructure.forget_unused();
        let (listing, untidy) = self.listing(self.mirrored(|_| true));
        *lock(&self.untidy) = untidy;
        Ok(listing)
    }

    async fn changed(&self) {
        self.mirror.changed().await
    }

    async fn read_groups(&self, ids: &[GroupId]) -> Result<Listing, CloudError> {
        self.mirror.current().await?;
        let keys =
            std::collections::BTreeSet::from_iter(ids.iter().filter_map(|id| Key::parse(id)));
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
        let (mut listing, _) = self.listing(scalables);
        listing.unreadable.extend(unreadable);
        Ok(listing)
    }

    async fn examine(&self, groups: &[Group], depth: Depth) -> Examination {
        self.examination(groups, depth).await
    }

    async fn grow(&self, group: &Group, to: u32) -> Result<(), CloudError> {
        check_grow(group, to)?;
        resize(&self.management, &key_of(&group.id)?, group.desired, to).await
    }

    async fn withdraw(&self, group: &Group, to: u32) -> Result<(), CloudError> {
        check_withdrawal(group, to)?;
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
        lock(&self.untidy).clone()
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
