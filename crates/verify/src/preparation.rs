//! The reads before the first write: is the group there, may we change it, and is it a scratch one?

use std::time::Duration;

use tokio::time::{Instant, timeout};
use windlass_cloud::{Access, Depth};
use windlass_model::{Change, ClusterState, Group, InstanceState, Kind, some_groups};

use crate::{Setup, Verification, run::Stopped};

const PATIENCE: Duration = Duration::from_secs(120);
const FITNESS: &str = "check the group";

impl Verification {
    /// `name` is a group's id, or its last part. `None` if the journal says why it cannot be tried.
    pub async fn prepare(setup: Setup, name: &str) -> Option<Self> {
        let before = find(&setup, name).await.ok()?;
        check_permissions(&setup, &before).await.ok()?;
        let (groups, changes) = (setup.groups(), setup.cluster.watch());
        let mut it = Self { setup, groups, before, changes, cluster: ClusterState::default() };
        it.read_cluster().await.ok()?;
        let began = Instant::now();
        it.check_fitness(began).ok()?;
        it.setup.ok(began, FITNESS, "it has room for a node, and no workload pod runs on it");
        Some(it)
    }

    pub(crate) async fn check_again(&mut self) -> Result<(), Stopped> {
        let began = Instant::now();
        self.before = self.read().await.map_err(|error| self.setup.fail(began, FITNESS, error))?;
        self.catch_up();
        self.check_fitness(began)
    }

    async fn read_cluster(&mut self) -> Result<(), Stopped> {
        let (began, mut unlisted) = (Instant::now(), Kind::ALL.to_vec());
        let follow = async {
            while !unlisted.is_empty()
                && let Some(change) = self.changes.recv().await
            {
                if let Change::Replace(kind, _) = &change {
                    unlisted.retain(|it| it != kind);
                }
                self.cluster.apply(change);
            }
        };
        let _ = timeout(PATIENCE, follow).await;
        let call = "list and watch the cluster";
        if !unlisted.is_empty() {
            return Err(self.setup.fail(
                began,
                call,
                format!("{unlisted:?} were not listed in time"),
            ));
        }
        self.setup.ok(began, call, "may follow its Nodes, pods and workloads");
        Ok(())
    }

    fn check_fitness(&self, began: Instant) -> Result<(), Stopped> {
        self.unfitness().map_or(Ok(()), |why| Err(self.setup.fail(began, FITNESS, why)))
    }

    fn unfitness(&self) -> Option<String> {
        let group = &self.before;
        for instance in group.live() {
            let Some(node) = self.node_of(group, instance) else {
                if instance.state == InstanceState::Stopped {
                    continue;
                }
                return Some(format!(
                    "its instance {} is no Node of this cluster, so what runs there is unknown: try \
                     again once it has joined, or use an empty group",
                    instance.id
                ));
            };
            if let Some(pod) =
                self.cluster.pods_on(&node.name).iter().find(|it| !it.is_node_bound())
            {
                return Some(format!(
                    "it has workload pods, such as {} on {}: use a scratch group, with a taint that \
                     keeps pods off it",
                    pod.key, node.name
                ));
            }
        }
        Some(if let Some(why) = &group.lifecycle.hold {
            format!("the new node could not be removed, because {why}")
        } else if group.options.zero_or_max {
            "it is only ever empty or at its maximum: use another group".into()
        } else if group.desired >= group.max {
            format!("it is at its maximum of {}: raise that by one", group.max)
        } else if group.desired < group.min {
            format!(
                "it is below its minimum of {}, so the new node could not be removed",
                group.min
            )
        } else if group.launches_suspended {
            "its launches are suspended: resume them".into()
        } else if group.is_surging() || group.live_count() != group.desired || group.launching {
            "it is being resized or rolled: try again once that is over".into()
        } else {
            return None;
        })
    }
}

async fn find(setup: &Setup, name: &str) -> Result<Group, Stopped> {
    let (began, call) = (Instant::now(), setup.names.list);
    let listing = match timeout(PATIENCE, setup.cloud.list_groups()).await {
        Ok(answer) => answer.map_err(|error| setup.fail(began, call, error))?,
        Err(_) => return Err(setup.fail(began, call, "no answer in time")),
    };
    let all = Vec::from_iter(listing.groups.iter().map(|it| it.id.clone()));
    let is_exact = all.iter().any(|id| *id == name);
    let is_named = |id: &str| id == name || (!is_exact && id.ends_with(&format!("/{name}")));
    if let Some((id, error)) = listing.unreadable.iter().find(|(id, _)| is_named(id)) {
        return Err(setup.fail(began, call, format!("{id} cannot be read: {error}")));
    }
    let mut named = Vec::from_iter(listing.groups.into_iter().filter(|it| is_named(&it.id)));
    let why = match named.len() {
        1 => {
            let group = named.remove(0);
            let Group { id, desired, min, max, .. } = &group;
            setup.ok(
                began,
                call,
                format!("may read {id}, which has {desired} of {min} to {max} nodes"),
            );
            return Ok(group);
        }
        0 if all.is_empty() => "no group is managed: windlass doctor says why".to_owned(),
        0 => format!("{name:?} is not among the {}", some_groups(&all)),
        _ => {
            let ids = Vec::from_iter(named.into_iter().map(|it| it.id));
            format!("{name:?} could be any of {}: give its whole id", some_groups(&ids))
        }
    };
    Err(setup.fail(began, call, why))
}

/// A write that is known to be denied must not be found out with a node already running.
async fn check_permissions(setup: &Setup, group: &Group) -> Result<(), Stopped> {
    let (began, call) = (Instant::now(), "check permissions");
    let examination = setup.cloud.examine(std::slice::from_ref(group), Depth::Full);
    let of_cloud = timeout(PATIENCE, examination).await.unwrap_or_default().permissions;
    let mut outcome = Ok(());
    for permission in of_cloud.iter().chain(&setup.drain_permissions) {
        if let Access::Denied { needed, loss, fix } = &permission.access {
            let denial = format!("{} is denied, so {loss}: {fix}", permission.action);
            match needed {
                true => outcome = Err(setup.fail(began, call, denial)),
                false => setup.warn(began, call, denial),
            }
        }
    }
    let granted = setup.drain_permissions.iter().filter(|it| it.access == Access::Granted);
    let granted = Vec::from_iter(granted.map(|it| it.action.as_str())).join(", ");
    if outcome.is_ok() && !granted.is_empty() {
        setup.ok(began, call, format!("the cluster's access reviews allow {granted}"));
    }
    outcome
}
