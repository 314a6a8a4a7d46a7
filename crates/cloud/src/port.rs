//! The port to whatever owns the machines.

use std::sync::Arc;

use async_trait::async_trait;
use windlass_model::{CloudError, Group, GroupId, Instance, Interruption, Node, Sym};

use crate::{Depth, Examination};

/// The engine times calls out, retries them, and writes to a group one call at a time, each after
/// a fresh read. An implementation sends each write once and never repeats it.
#[async_trait]
pub trait Cloud: Send + Sync {
    /// For a cloud made of many: its parts, which the engine then lists one by one.
    fn parts(&self) -> Vec<Part> {
        Vec::new()
    }

    /// Finds every managed group.
    async fn list_groups(&self) -> Result<Listing, CloudError>;

    /// Ends when a listing would show something new since this last ended. A cloud that cannot tell
    /// never ends it, and is listed at intervals only.
    async fn changed(&self) {
        std::future::pending().await
    }

    /// Reads these groups afresh, in as few calls as it can. This stands between a pending pod and
    /// its resize, and runs every two seconds for groups that are growing, so whatever is slow
    /// and rarely changes comes from a cache.
    async fn read_groups(&self, ids: &[GroupId]) -> Result<Listing, CloudError>;

    /// Looks for mistakes in the set-up, by reads alone. `groups` are the managed ones, as just
    /// listed.
    async fn examine(&self, _groups: &[Group], _depth: Depth) -> Examination {
        Examination::default()
    }

    /// What the next node of each of these groups would cost. A group that is left out has no
    /// price on offer. This may be slow, and comes every few minutes, so list prices are cached.
    /// A cloud with a catalog also answers for a group that is given with another instance type.
    async fn prices(&self, _groups: &[Group]) -> Vec<Quote> {
        Vec::new()
    }

    /// Launches instances now, and raises the desired size by as many as were launched, so that no
    /// request is left standing. `None` means that nothing was done because the cloud, the group or
    /// our permissions do not allow it, and the caller turns to [`Cloud::grow`]. An error means
    /// that nothing was launched, unless it is `Transient`.
    async fn launch(
        &self,
        _group: &Group,
        _request: &LaunchRequest,
    ) -> Result<Option<Launched>, CloudError> {
        Ok(None)
    }

    /// Raises the desired size of a group, given as just read.
    async fn grow(&self, group: &Group, to: u32) -> Result<(), CloudError>;

    /// Lowers the desired size, to take back capacity that was never launched.
    async fn withdraw(&self, group: &Group, to: u32) -> Result<(), CloudError>;

    /// Ends one instance.
    async fn remove_instance(
        &self,
        group: &Group,
        instance: &Instance,
        replacement: Replacement,
    ) -> Result<(), CloudError>;

    /// The most nodes that [`Cloud::remove_nodes`] can end in one call.
    fn removals_per_call(&self) -> usize {
        1
    }

    /// Ends drained Nodes' instances. For clouds that end many at once, or that find machines by a
    /// Node's name or labels.
    async fn remove_nodes(&self, group: &Group, nodes: &[Drained<'_>]) -> Result<(), CloudError> {
        for drained in nodes {
            self.remove_instance(group, drained.instance, Replacement::None).await?;
        }
        Ok(())
    }

    /// The groups in which a removal that takes several writes seems to have been cut short, as
    /// last listed. One that is still under way looks the same.
    fn untidy_groups(&self) -> Vec<GroupId> {
        Vec::new()
    }

    /// Undoes what such a removal left behind. No other write to the group runs meanwhile.
    async fn tidy(&self, _group: &GroupId) -> Result<(), CloudError> {
        Ok(())
    }

    /// Names the machines that are down and still have a StatefulSet's pod. That pod starts nowhere
    /// else until its Node has gone, so such a machine had better count as stopped than as parked.
    fn note_stranding(&self, _provider_ids: &[Sym]) {}

    /// Waits for the next messages of the interruption queue, for at most 30 s. `None` if there is
    /// no queue. A message comes again, and in any order, until it is acknowledged.
    async fn receive_interruptions(&self) -> Option<Result<Delivery, CloudError>> {
        None
    }

    /// Takes the messages of a [`Delivery`] off the queue.
    async fn acknowledge(&self, _receipts: &[String]) -> Result<(), CloudError> {
        Ok(())
    }

    /// Lets the termination of a hooked instance go on. It is no error if it already has.
    async fn complete_hook(&self, _group: &Group, _instance: &Sym) -> Result<(), CloudError> {
        Ok(())
    }
}

/// What one read of the interruption queue gave.
#[derive(Clone, Debug, Default)]
pub struct Delivery {
    pub interruptions: Vec<Interruption>,
    /// For each message that could not be understood, its id and what is wrong with it.
    pub malformed: Vec<String>,
    /// One for every message, whatever it held.
    pub receipts: Vec<String>,
}

/// A group's price for one node and one hour, or why that could not be had.
pub type Quote = (GroupId, Result<f64, CloudError>);

#[derive(Clone, Debug, PartialEq)]
pub struct LaunchRequest {
    /// From 1 to [`LaunchRequest::MOST`].
    pub count: u32,
    /// One of the template's zones. `None` if it names none.
    pub zone: Option<Sym>,
    /// At most 64 letters, digits and hyphens. A request that is sent again with the same token
    /// launches nothing more, and gets the first one's answer.
    pub token: String,
}

impl LaunchRequest {
    pub const MOST: u32 = 100;
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Launched {
    pub instances: Vec<Instance>,
    /// Why there are fewer than were asked for.
    pub error: Option<CloudError>,
}

pub struct Drained<'a> {
    pub instance: &'a Instance,
    pub node: &'a Node,
    /// Nothing is wrong with the machine, so a group that is set up for it may park it.
    pub is_reusable: bool,
}

/// A share of a cloud's groups that can fail without the others, such as a region's.
pub struct Part {
    pub id_prefix: String,
    pub cloud: Arc<dyn Cloud>,
}

impl Part {
    /// The cloud's parts, or else the whole of it.
    pub fn all_of(cloud: &Arc<dyn Cloud>) -> Vec<Self> {
        let mut parts = cloud.parts();
        if parts.is_empty() {
            parts.push(Self { id_prefix: String::new(), cloud: cloud.clone() });
        }
        parts
    }

    /// `None` for a whole cloud.
    pub fn name(&self) -> Option<&str> {
        self.id_prefix.strip_suffix('/')
    }

    pub fn holds(&self, id: &GroupId) -> bool {
        id.starts_with(&self.id_prefix)
    }
}

/// A group that is in neither list does not exist, or is no longer managed.
#[derive(Clone, Debug, Default)]
pub struct Listing {
    pub groups: Vec<Group>,
    /// Groups that could not be read this time. What was last known of them is kept.
    pub unreadable: Vec<(GroupId, CloudError)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Replacement {
    /// The desired size goes down by one.
    None,
    /// The desired size stays, so the cloud starts another. For groups at their minimum.
    Launch,
}
