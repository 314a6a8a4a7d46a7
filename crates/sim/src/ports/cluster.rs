//! The API server, with its faults.

use std::{
    sync::{Arc, PoisonError},
    time::Duration,
};

use async_trait::async_trait;
use rand::RngExt;
use tokio::sync::mpsc;
use windlass_engine::{
    Cluster, ClusterError, Event, EventTarget, MarkEdit, Replicas, Status, StatusUpdate,
};
use windlass_model::{Change, Job, Node, NodeMarks, ObjectKey, OwnerKind, Pdb, Pod, Sym, names};
use windlass_plan::SurgeObstacle;

use super::{Call, Connection};
use crate::{Fact, FaultKind, RecordedEvent, Source, world::World};

fn read(name: &'static str) -> Call {
    Call { name, to_cloud: false, is_write: false, facts: Vec::new() }
}

fn write(name: &'static str, facts: Vec<Fact>) -> Call {
    Call { name, to_cloud: false, is_write: true, facts }
}

pub(super) fn unanswered() -> ClusterError {
    ClusterError::Failed("the API server did not answer".into())
}

/// Writes a Node's marks. False stands for a conflict: the Node has changed since it was read.
fn update(world: &mut World, read: &Node, marks: NodeMarks) -> Result<bool, ClusterError> {
    if **world.cluster.nodes.get(&read.name).ok_or(ClusterError::NotFound)? != *read {
        return Ok(false);
    }
    let tainted = |marks: &NodeMarks| marks.taint(names::DELETION_TAINT).is_some();
    let begins_removal = tainted(&marks) && !tainted(&read.marks);
    world.record(Fact::Marked(read.name.clone(), marks.clone()));
    world.edit_node(&read.name, |node| node.marks = marks);
    if begins_removal {
        world.kill_at_taint();
    }
    Ok(true)
}

impl Connection {
    async fn request<T: Send + 'static>(
        &self,
        call: Call,
        serve: impl FnOnce(&mut World) -> Result<T, ClusterError> + Send + 'static,
    ) -> Result<T, ClusterError> {
        let rate = |it: &FaultKind| {
            if let FaultKind::ApiErrors { rate } = it { Some(*rate) } else { None }
        };
        let answer = self.call(call, move |world| {
            if !world.hits(rate) {
                return serve(world);
            }
            if world.rng.random_bool(0.5) {
                drop(serve(world));
            }
            Err(unanswered())
        });
        answer.await
    }
}

#[async_trait]
impl Cluster for Connection {
    fn watch(&self) -> mpsc::Receiver<Change> {
        self.shared.agenda_changed.notify_one();
        self.shared.world().start_watch()
    }

    fn watches_are_current(&self) -> bool {
        self.shared.world().watch.current
    }

    fn holds_lease(&self) -> bool {
        self.shared.world().faults.holds_lease()
    }

    async fn read_node(&self, name: &Sym) -> Result<Node, ClusterError> {
        let name = name.clone();
        let find = move |world: &mut World| {
            world
                .cluster
                .nodes
                .get(&name)
                .map(|node| Node::clone(node))
                .ok_or(ClusterError::NotFound)
        };
        self.request(read("api_reads"), find).await
    }

    async fn read_pods_on(&self, node: &Sym) -> Result<Vec<Arc<Pod>>, ClusterError> {
        let name = node.clone();
        let list = move |world: &mut World| Ok(world.cluster.pods_on(&name).to_vec());
        let pods = self.request(read("api_reads"), list).await?;
        self.record_fact(Fact::PodsRead(node.clone()));
        Ok(pods)
    }

    async fn read_pdbs(&self, namespace: &Sym) -> Result<Vec<Pdb>, ClusterError> {
        let namespace = namespace.clone();
        let list = move |world: &mut World| {
            let pdbs = world.cluster.pdbs.values();
            Ok(pdbs.filter(|pdb| pdb.namespace == namespace).cloned().collect())
        };
        self.request(read("api_reads"), list).await
    }

    async fn read_job(&self, job: &ObjectKey) -> Result<Option<Job>, ClusterError> {
        let key = (OwnerKind::Job, job.clone());
        let get = move |world: &mut World| {
            Ok(world.cluster.controllers.get(&key).and_then(|it| it.job.clone()))
        };
        self.request(read("api_reads"), get).await
    }

    async fn read_job_pods(&self, member: &Pod) -> Result<Vec<Arc<Pod>>, ClusterError> {
        let job = member.job().ok_or(ClusterError::NotFound)?;
        self.request(read("api_reads"), move |world| Ok(world.job_pods(&job))).await
    }

    async fn edit_node(&self, node: &Node, edit: MarkEdit<'_>) -> Result<(), ClusterError> {
        loop {
            let current = self.read_node(&node.name).await?;
            if current.uid != node.uid {
                return Err(ClusterError::NotFound);
            }
            let mut marks = current.marks.clone();
            edit(&mut marks);
            let call = write("node_updates", Vec::new());
            if marks == current.marks
                || self.request(call, move |world| update(world, &current, marks)).await?
            {
                return Ok(());
            }
        }
    }

    async fn nominate(&self, pod: &Pod, node: Option<&Sym>) -> Result<(), ClusterError> {
        self.request(read("api_reads"), |_| Ok(())).await?;
        let (pod, node) = (pod.clone(), node.cloned());
        let update = move |world: &mut World| {
            world.edit_pod(&pod.key, |it| {
                if it.uid == pod.uid && it.node.is_none() && it.nominated_node == pod.nominated_node
                {
                    it.nominated_node = node;
                }
            });
            Ok(())
        };
        self.request(write("nominations", Vec::new()), update).await
    }

    async fn evict(&self, pod: &Pod, grace: Duration) -> Result<(), ClusterError> {
        let call = write("eviction_calls", vec![Fact::EvictionSent(pod.key.clone())]);
        let pod = pod.clone();
        self.request(call, move |world| world.evict(&pod, grace)).await
    }

    /// Services, and a Deployment's strategy, are not modelled.
    async fn read_surge_obstacle(&self, _: &Pod) -> Result<Option<SurgeObstacle>, ClusterError> {
        self.request(read("api_reads"), |_| Ok(None)).await
    }

    async fn read_replicas(
        &self,
        replica_set: &ObjectKey,
    ) -> Result<Option<Replicas>, ClusterError> {
        let key = replica_set.clone();
        self.request(read("api_reads"), move |world| Ok(world.replicas(&key))).await
    }

    async fn set_released(&self, pod: &Pod, released: bool) -> Result<(), ClusterError> {
        let (call, pod) =
            (write(if released { "surges" } else { "surges_undone" }, Vec::new()), pod.clone());
        self.request(call, move |world| {
            world.set_released(&pod, released).then_some(()).ok_or(ClusterError::NotFound)
        })
        .await
    }

    async fn load_state(&self) -> Result<Option<String>, ClusterError> {
        self.load().await
    }

    async fn save_state(&self, state: String) -> Result<(), ClusterError> {
        self.save(state).await
    }

    fn record(&self, Event { target, reason, message, .. }: Event) -> bool {
        let object = match target {
            EventTarget::Pod(pod) | EventTarget::EvictedPod(pod) => format!("pod/{}", pod.key),
            EventTarget::Node { name, .. } => format!("node/{name}"),
            EventTarget::StatusConfigMap => "status".into(),
            EventTarget::PriorityConfigMap => "priorities".into(),
        };
        if let Some(mut world) = self.world_if_alive() {
            let at_seconds = world.now.as_secs_f64();
            world.events.push(RecordedEvent { at_seconds, object, reason, message });
        }
        true
    }

    fn publish_status(&self, update: StatusUpdate) {
        if !matches!(update, StatusUpdate::Buffer(..)) {
            let mut world = self.shared.world();
            let delay = world.latency.api;
            world.after(delay, |world| world.write_status(update));
            self.shared.agenda_changed.notify_one();
        }
    }

    fn publish(&self, status: Status) {
        let mut last = self.status_message.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(message) = status.message.as_ref().filter(|_| *last != status.message) {
            let mut world = self.shared.world();
            let now = world.now.as_secs_f64();
            let mut just_said = world.timeline.iter().rev().take_while(|it| it.at_seconds == now);
            if just_said.all(|it| it.text != *message) {
                world.note(Source::Decision, format!("status: {message}"));
            }
        }
        *last = status.message;
    }
}
