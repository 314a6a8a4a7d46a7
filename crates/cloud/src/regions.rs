//! One cloud made of many, whose group ids are `REGION/NAME`.

use std::sync::Arc;

use async_trait::async_trait;
use futures::future::{join_all, try_join_all};
use windlass_model::{CloudError, CloudErrorKind, Group, GroupId, Instance, Sym};

use crate::{
    Cloud, Delivery, Depth, Drained, Examination, LaunchRequest, Launched, Listing, Part, Quote,
    Replacement,
};

pub struct Regions(Vec<Arc<Region>>);

struct Region {
    name: String,
    prefix: String,
    cloud: Arc<dyn Cloud>,
}

impl Regions {
    pub fn new(regions: impl IntoIterator<Item = (String, Arc<dyn Cloud>)>) -> Self {
        let region = |(name, cloud)| Arc::new(Region { prefix: format!("{name}/"), name, cloud });
        Self(regions.into_iter().map(region).collect())
    }

    /// A group's region, and the group as that region knows it.
    fn route(&self, group: &Group) -> Result<(&dyn Cloud, Group), CloudError> {
        let found = self.0.iter().find_map(|region| Some((region, region.local(&group.id)?)));
        let (region, id) = found.ok_or_else(|| {
            let message = format!("{} is in none of the regions", group.id);
            CloudError::new(CloudErrorKind::NotFound, "UnknownRegion", message)
        })?;
        Ok((&*region.cloud, Group { id, ..group.clone() }))
    }

    /// A receipt does not say whose it is, so each region's queue is read through its own part.
    fn only(&self) -> Result<&Region, CloudError> {
        let [only] = &self.0[..] else {
            let message = "the queues of several regions cannot be read as one";
            return Err(CloudError::new(CloudErrorKind::Rejected, "SeveralRegions", message));
        };
        Ok(only)
    }
}

impl Region {
    fn local(&self, id: &GroupId) -> Option<GroupId> {
        id.strip_prefix(&self.prefix).map(GroupId::new)
    }

    async fn list(&self) -> Result<Listing, CloudError> {
        let answer = self.cloud.list_groups().await;
        answer.map(|listing| self.qualify(listing)).map_err(|error| self.locate(error))
    }

    fn locate(&self, error: CloudError) -> CloudError {
        CloudError { message: format!("in {}: {}", self.name, error.message), ..error }
    }

    /// A failure makes these groups unreadable, and no others.
    async fn read(&self, ids: &[GroupId]) -> Listing {
        let ids: Vec<_> = ids.iter().filter_map(|id| self.local(id)).collect();
        if ids.is_empty() {
            return Listing::default();
        }
        self.qualify(self.cloud.read_groups(&ids).await.unwrap_or_else(|error| Listing {
            groups: Vec::new(),
            unreadable: ids.into_iter().map(|id| (id, error.clone())).collect(),
        }))
    }

    /// Those of the groups that are here, as this region knows them.
    fn share(&self, groups: &[Group]) -> Vec<Group> {
        let local = |group: &Group| Some(Group { id: self.local(&group.id)?, ..group.clone() });
        groups.iter().filter_map(local).collect()
    }

    async fn prices(&self, groups: &[Group]) -> Vec<Quote> {
        let quotes = self.cloud.prices(&self.share(groups)).await;
        quotes.into_iter().map(|(id, it)| (format!("{}{id}", self.prefix).into(), it)).collect()
    }

    async fn examine(&self, groups: &[Group], depth: Depth) -> Examination {
        let mut found = self.cloud.examine(&self.share(groups), depth).await;
        let missed = found.near_misses.iter_mut().map(|miss| &mut miss.group);
        for id in missed.chain(found.histories.iter_mut().map(|(id, _)| id)) {
            *id = format!("{}{id}", self.prefix).into();
        }
        for permission in &mut found.permissions {
            permission.place.get_or_insert_with(|| self.name.clone());
        }
        found
    }

    fn qualify(&self, mut listing: Listing) -> Listing {
        let groups = listing.groups.iter_mut().map(|group| &mut group.id);
        for id in groups.chain(listing.unreadable.iter_mut().map(|(id, _)| id)) {
            *id = format!("{}{id}", self.prefix).into();
        }
        listing
    }
}

#[async_trait]
impl Cloud for Regions {
    fn parts(&self) -> Vec<Part> {
        let alone = |region: &Arc<Region>| Part {
            id_prefix: region.prefix.clone(),
            cloud: Arc::new(Self(vec![region.clone()])),
        };
        self.0.iter().map(alone).collect()
    }

    async fn list_groups(&self) -> Result<Listing, CloudError> {
        try_join_all(self.0.iter().map(|region| region.list())).await.map(merge)
    }

    async fn read_groups(&self, ids: &[GroupId]) -> Result<Listing, CloudError> {
        Ok(merge(join_all(self.0.iter().map(|region| region.read(ids))).await))
    }

    async fn examine(&self, groups: &[Group], depth: Depth) -> Examination {
        let mut all = Examination::default();
        for found in join_all(self.0.iter().map(|region| region.examine(groups, depth))).await {
            all.identities.extend(found.identities);
            all.permissions.extend(found.permissions);
            all.near_misses.extend(found.near_misses);
            all.histories.extend(found.histories);
        }
        all
    }

    async fn prices(&self, groups: &[Group]) -> Vec<Quote> {
        join_all(self.0.iter().map(|region| region.prices(groups))).await.concat()
    }

    async fn launch(
        &self,
        group: &Group,
        request: &LaunchRequest,
    ) -> Result<Option<Launched>, CloudError> {
        let (cloud, group) = self.route(group)?;
        cloud.launch(&group, request).await
    }

    async fn grow(&self, group: &Group, to: u32) -> Result<(), CloudError> {
        let (cloud, group) = self.route(group)?;
        cloud.grow(&group, to).await
    }

    async fn withdraw(&self, group: &Group, to: u32) -> Result<(), CloudError> {
        let (cloud, group) = self.route(group)?;
        cloud.withdraw(&group, to).await
    }

    async fn remove_instance(
        &self,
        group: &Group,
        instance: &Instance,
        replacement: Replacement,
    ) -> Result<(), CloudError> {
        let (cloud, group) = self.route(group)?;
        cloud.remove_instance(&group, instance, replacement).await
    }

    fn removals_per_call(&self) -> usize {
        self.0.iter().map(|region| region.cloud.removals_per_call()).min().unwrap_or(1)
    }

    async fn remove_nodes(&self, group: &Group, nodes: &[Drained<'_>]) -> Result<(), CloudError> {
        let (cloud, group) = self.route(group)?;
        cloud.remove_nodes(&group, nodes).await
    }

    async fn receive_interruptions(&self) -> Option<Result<Delivery, CloudError>> {
        Some(match self.only() {
            Ok(region) => {
                region.cloud.receive_interruptions().await?.map_err(|it| region.locate(it))
            }
            Err(error) => Err(error),
        })
    }

    async fn acknowledge(&self, receipts: &[String]) -> Result<(), CloudError> {
        let region = self.only()?;
        region.cloud.acknowledge(receipts).await.map_err(|error| region.locate(error))
    }

    async fn complete_hook(&self, group: &Group, instance: &Sym) -> Result<(), CloudError> {
        let (cloud, group) = self.route(group)?;
        cloud.complete_hook(&group, instance).await
    }
}

fn merge(listings: Vec<Listing>) -> Listing {
    let mut all = Listing::default();
    for listing in listings {
        all.groups.extend(listing.groups);
        all.unreadable.extend(listing.unreadable);
    }
    all
}
