//! A run, and what its parts share.

use std::{fmt::Display, sync::Arc, time::Duration};

use tokio::{
    sync::{mpsc, watch},
    time::{Instant, sleep},
};
use windlass_cloud::{Cloud, Groups, Permission, Retry};
use windlass_engine::Cluster;
use windlass_model::{Change, CloudError, ClusterState, Group, Instance, Node};
use windlass_planner::{provider_aliases, provider_key};

use crate::{CallNames, Journal, Outcome, recorder::Recorder};

const LOOK_INTERVAL: Duration = Duration::from_secs(2);
/// A short `--timeout` must not leave a machine running.
const LEAST_CLEANUP_TIME: Duration = Duration::from_secs(60);

pub struct Setup {
    pub cloud: Arc<dyn Cloud>,
    pub cluster: Arc<dyn Cluster>,
    pub names: CallNames,
    /// What the workload cluster's access reviews say of the calls that a drain makes.
    pub drain_permissions: Vec<Permission>,
    /// For each wait: for the node, for its drain, and for its instance to go.
    pub timeout: Duration,
    pub journal: Arc<Journal>,
    /// How often the operator has interrupted. The first ends the growth, and the second the cleanup.
    pub interruptions: watch::Receiver<u32>,
}

/// A group that has been found fit to try. Nothing has been written yet.
pub struct Verification {
    pub(crate) setup: Setup,
    pub(crate) groups: Groups,
    /// The group before the run.
    pub(crate) before: Group,
    pub(crate) changes: mpsc::Receiver<Change>,
    pub(crate) cluster: ClusterState,
}

/// The journal says why.
pub(crate) struct Stopped;

impl Setup {
    pub(crate) fn ok(&self, began: Instant, call: &str, proof: impl Display) {
        self.journal.add(Outcome::Ok, began.elapsed(), call, proof);
    }

    pub(crate) fn warn(&self, began: Instant, call: &str, doubt: impl Display) {
        self.journal.add(Outcome::Warning, began.elapsed(), call, doubt);
    }

    pub(crate) fn fail(&self, began: Instant, call: &str, why: impl Display) -> Stopped {
        self.journal.add(Outcome::Failed, began.elapsed(), call, why);
        Stopped
    }

    pub(crate) fn groups(&self) -> Groups {
        let (cloud, journal, names) = (self.cloud.clone(), self.journal.clone(), self.names);
        Groups::new(Arc::new(Recorder { cloud, journal, names }), Instant::now())
    }
}

impl Verification {
    /// What the operator is asked to agree to.
    pub fn question(&self) -> String {
        let Group { id, desired, .. } = &self.before;
        format!(
            "This grows {id} from {desired} to {}, waits for the node, drains it and ends it. You pay \
             for that machine while it runs.",
            desired + 1
        )
    }

    /// Tells whether the group is back as it was.
    pub async fn run(mut self) -> bool {
        // The group may have changed while the operator thought it over.
        if self.check_again().await.is_err() {
            return true;
        }
        let may_have_grown = self.grow().await;
        if may_have_grown {
            let _ = self.await_node().await;
        }
        !may_have_grown || self.clean_up().await.is_ok()
    }

    pub(crate) async fn read(&self) -> Result<Group, CloudError> {
        self.groups.lock_group(&self.before.id).await.read(&mut Retry::new(rand::random())).await
    }

    /// The instance that the run has added. If others have come too, any will do that is not busy.
    pub(crate) fn newcomer<'g>(&self, group: &'g Group) -> Option<&'g Instance> {
        self.newcomers(group).min_by_key(|it| self.is_busy(group, it))
    }

    pub(crate) fn newcomers<'g>(&self, group: &'g Group) -> impl Iterator<Item = &'g Instance> {
        group.live().filter(|it| self.before.instances.iter().all(|old| old.id != it.id))
    }

    pub(crate) fn is_busy(&self, group: &Group, instance: &Instance) -> bool {
        let node = self.node_of(group, instance);
        node.is_some_and(|it| self.cluster.pods_on(&it.name).iter().any(|it| !it.is_node_bound()))
    }

    pub(crate) fn node_of(&self, group: &Group, instance: &Instance) -> Option<Arc<Node>> {
        let wanted = provider_key(instance.provider_id.as_ref()?);
        let aliases = provider_aliases([group].into_iter(), &self.cluster);
        let is_it = |node: &&Arc<Node>| {
            let is_wanted = |id| provider_key(id) == wanted || aliases.get(id) == Some(&wanted);
            node.provider_id.as_ref().is_some_and(is_wanted)
        };
        self.cluster.nodes.values().find(is_it).cloned()
    }

    pub(crate) fn catch_up(&mut self) {
        while let Ok(change) = self.changes.try_recv() {
            self.cluster.apply(change);
        }
    }

    /// Pauses between two looks. Gives the reason not to look again, if the time since `began` is up
    /// or the operator has interrupted more than `ignored` times.
    pub(crate) async fn pause(&mut self, began: Instant, ignored: u32) -> Result<(), String> {
        tokio::select! {
            biased;
            Ok(_) = self.setup.interruptions.wait_for(|count| *count > ignored) => {
                return Err("interrupted".into());
            }
            () = sleep(LOOK_INTERVAL) => {}
        }
        self.catch_up();
        let least = if ignored > 0 { LEAST_CLEANUP_TIME } else { Duration::ZERO };
        match began.elapsed() < self.setup.timeout.max(least) {
            true => Ok(()),
            false => Err("--timeout has passed".into()),
        }
    }
}
