//! The real loop over two regions, `eu` and `us`, on virtual time. Each has a group named
//! `workers`.

use std::{
    convert::Infallible,
    sync::{Arc, Mutex},
    time::Duration,
};

use async_trait::async_trait;
use tokio::{
    sync::mpsc,
    task::JoinHandle,
    time::{Instant, sleep},
};
use windlass_cloud::{Cloud, Drained, Listing, Regions, Replacement};
use windlass_engine::{
    Clock, Cluster, ClusterError, Decision, Event, MarkEdit, Observer, Pass, Ports, Settings,
    Status,
};
use windlass_model::{
    Change, CloudError, CloudErrorKind, Group, GroupId, Instance, Job, Kind, Node, Object,
    ObjectKey, OrderedMap, Pdb, Pod, Sym, Timestamp, fixtures,
};
use windlass_plan::{Adviser, Expander, Plan};

#[derive(Clone, Copy, Debug)]
pub enum Condition {
    Well,
    /// Answers just within the engine's time limit.
    Slow,
    Hung,
    /// Answers reads, and throttles writes.
    Rationed,
    Failing(CloudErrorKind),
}

pub struct Region {
    condition: Mutex<Condition>,
    group: Mutex<Group>,
    writes: Mutex<Vec<(Instant, String)>>,
}

impl Region {
    /// Its group has one instance, named `node`.
    fn new(node: &str, allocatable: &str) -> Arc<Self> {
        let instances = vec![fixtures::instance(node)];
        let group = Group { desired: 1, instances, ..fixtures::group("workers", allocatable) };
        Arc::new(Self {
            condition: Mutex::new(Condition::Well),
            group: Mutex::new(group),
            writes: Mutex::default(),
        })
    }

    pub fn set(&self, condition: Condition) {
        *self.condition.lock().unwrap() = condition;
    }

    /// The writes that were sent here, answered or not, each with its second since `start`.
    pub fn timed_writes(&self, start: Instant) -> Vec<(u64, String)> {
        self.writes
            .lock()
            .unwrap()
            .iter()
            .map(|(at, what)| ((*at - start).as_secs(), what.clone()))
            .collect()
    }

    pub fn writes(&self) -> Vec<String> {
        self.writes.lock().unwrap().iter().map(|(_, what)| what.clone()).collect()
    }

    async fn answer(&self) -> Result<(), CloudError> {
        let condition = *self.condition.lock().unwrap();
        match condition {
            Condition::Well | Condition::Rationed => {}
            Condition::Slow => sleep(Duration::from_secs(19)).await,
            Condition::Hung => std::future::pending().await,
            Condition::Failing(kind) => return Err(CloudError::new(kind, "Outage", "not now")),
        }
        Ok(())
    }

    async fn write(&self, what: String, edit: impl FnOnce(&mut Group)) -> Result<(), CloudError> {
        self.writes.lock().unwrap().push((Instant::now(), what));
        self.answer().await?;
        if let Condition::Rationed = *self.condition.lock().unwrap() {
            return Err(CloudError::new(CloudErrorKind::Throttled, "TooManyRequests", "not now"));
        }
        edit(&mut self.group.lock().unwrap());
        Ok(())
    }
}

#[async_trait]
impl Cloud for Region {
    async fn list_groups(&self) -> Result<Listing, CloudError> {
        self.answer().await?;
        Ok(Listing { groups: vec![self.group.lock().unwrap().clone()], ..Listing::default() })
    }

    async fn read_groups(&self, ids: &[GroupId]) -> Result<Listing, CloudError> {
        let mut listing = self.list_groups().await?;
        listing.groups.retain(|group| ids.contains(&group.id));
        Ok(listing)
    }

    async fn grow(&self, group: &Group, to: u32) -> Result<(), CloudError> {
        self.write(format!("grow {} to {to}", group.id), |it| it.desired = to).await
    }

    async fn withdraw(&self, group: &Group, to: u32) -> Result<(), CloudError> {
        self.write(format!("withdraw {} to {to}", group.id), |it| it.desired = to).await
    }

    async fn remove_instance(
        &self,
        group: &Group,
        instance: &Instance,
        _: Replacement,
    ) -> Result<(), CloudError> {
        self.write(format!("end a stray of {}", group.id), |it| end(it, instance)).await
    }

    async fn remove_nodes(&self, group: &Group, nodes: &[Drained<'_>]) -> Result<(), CloudError> {
        for Drained { instance, node, .. } in nodes {
            let what = format!("remove {} from {}", node.name, group.id);
            self.write(what, |it| end(it, instance)).await?;
        }
        Ok(())
    }
}

fn end(group: &mut Group, instance: &Instance) {
    group.instances.retain(|it| it.id != instance.id);
    group.desired -= 1;
}

/// Ready nodes that hold no pod, and what the loop says of them.
pub struct World {
    started: Instant,
    nodes: Mutex<OrderedMap<Sym, Node>>,
    changes: mpsc::Sender<Change>,
    unwatched: Mutex<Option<mpsc::Receiver<Change>>>,
    plan: Mutex<Plan>,
    log: Mutex<Vec<String>>,
}

impl World {
    fn new(nodes: [Node; 2]) -> Arc<Self> {
        let (changes, unwatched) = mpsc::channel(100);
        for kind in Kind::ALL {
            let listed = nodes.iter().filter(|_| kind == Kind::Node);
            let objects = listed.map(|node| Object::Node(node.clone().into())).collect();
            changes.try_send(Change::Replace(kind, objects)).unwrap();
        }
        Arc::new(Self {
            started: Instant::now(),
            nodes: Mutex::new(nodes.into_iter().map(|node| (node.name.clone(), node)).collect()),
            changes,
            unwatched: Mutex::new(Some(unwatched)),
            plan: Mutex::default(),
            log: Mutex::default(),
        })
    }

    /// Three pods of one size. No scheduler binds them.
    pub fn add_pending_pods(&self, requests: &str) {
        ["a", "b", "c"].iter().for_each(|name| self.add_pending_pod(name, requests));
    }

    pub fn add_pending_pod(&self, name: &str, requests: &str) {
        let pod = Object::Pod(fixtures::pod(name, requests).into());
        self.changes.try_send(Change::Put(pod)).unwrap();
    }

    pub fn node(&self, name: &str) -> Node {
        self.nodes.lock().unwrap()[&Sym::new(name)].clone()
    }

    pub fn latest_plan(&self) -> Plan {
        self.plan.lock().unwrap().clone()
    }

    pub fn log(&self) -> Vec<String> {
        self.log.lock().unwrap().clone()
    }
}

#[async_trait]
impl Cluster for World {
    fn watch(&self) -> mpsc::Receiver<Change> {
        self.unwatched.lock().unwrap().take().expect("one watch")
    }

    fn watches_are_current(&self) -> bool {
        true
    }

    fn holds_lease(&self) -> bool {
        true
    }

    async fn read_node(&self, name: &Sym) -> Result<Node, ClusterError> {
        Ok(self.node(name))
    }

    async fn read_pods_on(&self, _: &Sym) -> Result<Vec<Arc<Pod>>, ClusterError> {
        Ok(Vec::new())
    }

    async fn read_pdbs(&self, _: &Sym) -> Result<Vec<Pdb>, ClusterError> {
        Ok(Vec::new())
    }

    async fn read_job(&self, _: &ObjectKey) -> Result<Option<Job>, ClusterError> {
        Ok(None)
    }

    async fn read_job_pods(&self, _: &Pod) -> Result<Vec<Arc<Pod>>, ClusterError> {
        Ok(Vec::new())
    }

    async fn edit_node(&self, node: &Node, edit: MarkEdit<'_>) -> Result<(), ClusterError> {
        let mut nodes = self.nodes.lock().unwrap();
        let node = &mut nodes[&node.name];
        edit(&mut node.marks);
        self.changes.try_send(Change::Put(Object::Node(node.clone().into()))).unwrap();
        Ok(())
    }

    async fn evict(&self, _: &Pod, _: Duration) -> Result<(), ClusterError> {
        Err(ClusterError::NotFound)
    }

    fn record(&self, _: Event) -> bool {
        true
    }

    fn publish(&self, _: Status) {}
}

impl Observer for World {
    fn decided(&self, _: Timestamp, decision: &Decision) {
        self.log.lock().unwrap().push(decision.to_string());
    }

    fn planned(&self, pass: &Pass) {
        self.plan.lock().unwrap().clone_from(pass.plan);
    }
}

impl Clock for World {
    fn now(&self) -> Timestamp {
        Timestamp::UNIX_EPOCH + Duration::from_secs(24 * 3600) + self.started.elapsed()
    }
}

pub struct Stage {
    pub eu: Arc<Region>,
    pub us: Arc<Region>,
    pub world: Arc<World>,
    pub running: JoinHandle<Result<Infallible, CloudError>>,
}

impl Stage {
    /// Nodes have 7 CPUs in `eu` and 4 in `us`. Nothing happens before the test first waits.
    pub fn start() -> Self {
        Self::advised_by(None)
    }

    pub fn advised_by(adviser: Option<Arc<dyn Adviser>>) -> Self {
        let mut settings = Settings::default();
        settings.expanders.splice(..0, adviser.is_some().then_some(Expander::Grpc));
        let (eu, us) = (Region::new("eu-1", "cpu=7"), Region::new("us-1", "cpu=4"));
        let world = World::new([fixtures::node("eu-1", "cpu=7"), fixtures::node("us-1", "cpu=4")]);
        let regions = [("eu", &eu), ("us", &us)]
            .map(|(name, region)| (name.to_owned(), region.clone() as Arc<dyn Cloud>));
        let ports = Ports {
            cluster: world.clone(),
            cloud: Arc::new(Regions::new(regions)),
            observer: world.clone(),
            clock: world.clone(),
            adviser,
            price_file: None,
        };
        let running = tokio::spawn(windlass_engine::run(ports, settings, 1));
        Self { eu, us, world, running }
    }
}
