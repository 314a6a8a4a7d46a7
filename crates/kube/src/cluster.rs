//! The port itself.

mod history;
mod steering;

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use backon::{BackoffBuilder, Retryable};
use http::Method;
use serde_json::Value;
use tokio::sync::mpsc;
use windlass_apiserver::{Api, ApiError, BACKOFF, Connection, parse_object};
use windlass_engine::{
    Cluster, ClusterError, Event, EventTarget, MarkEdit, Replicas, Status, StatusUpdate,
};
use windlass_model::{Change, Job, Kind, Node, Object, ObjectKey, Pdb, Pod, Sym};
use windlass_objects::{Decoded, Encoding};
use windlass_plan::SurgeObstacle;

use crate::{
    Config, ConnectError, Leadership, LeaseConfig,
    buffers::Resolver,
    config_map::StatusConfigMap,
    connect::connect,
    custom_status::StatusWriter,
    events::{Recorder, Subject},
    evict::evict,
    lease::Tenure,
    limiter::Limiter,
    list::{Freshness, list, list_json},
    node_edit, paths,
    status::StatusPublisher,
    surge,
    wanted::Uses,
    watch::{Follower, Health},
};

/// Changes that may wait for the loop before the watches stop reading.
const CHANGE_QUEUE: usize = 4096;
/// For a call that is throttled, and for an edit that meets a conflict.
const RETRIES: usize = 4;

pub struct KubeCluster {
    api: Api,
    access: kube::Config,
    minor_version: Option<u32>,
    config: Config,
    health: Arc<Health>,
    tenure: Arc<Tenure>,
    /// For the calls that the loop waits for. Events and the status have another.
    limiter: Limiter,
    steered: steering::SteeredNodes,
    recorder: Recorder,
    status: Option<StatusPublisher>,
    custom_statuses: StatusWriter,
}

impl KubeCluster {
    /// Reaches the API server and checks that every required kind may be listed. Writes nothing.
    pub async fn connect(config: Config) -> Result<Self, ConnectError> {
        let Connection { access, api, minor_version } = connect(&config).await?;
        let Config { namespace, qps, burst, status_config_map, .. } = config.clone();
        let tenure = Arc::<Tenure>::default();
        let reports = Arc::new(Limiter::new(qps, burst));
        let status = status_config_map.map(|name| {
            let limiter = Limiter::new(qps, burst);
            let map = StatusConfigMap::new(&api, limiter, tenure.clone(), &namespace, name);
            StatusPublisher::new(map, reports.clone(), tenure.clone())
        });
        Ok(Self {
            custom_statuses: StatusWriter::start(api.clone(), reports.clone(), tenure.clone()),
            recorder: Recorder::start(api.clone(), reports, namespace),
            limiter: Limiter::new(qps, burst),
            health: Arc::default(),
            steered: Default::default(),
            api,
            access,
            minor_version,
            config,
            tenure,
            status,
        })
    }

    /// The 34 of Kubernetes 1.34.
    pub fn server_minor_version(&self) -> Option<u32> {
        self.minor_version
    }

    /// Waits as a standby until the Lease is ours. Cancel-safe.
    pub async fn acquire_lease(&self, config: LeaseConfig) -> Leadership {
        let (name, message) = (config.name.clone(), format!("{} became leader", config.identity));
        let (leadership, uid) = Leadership::acquire(
            self.access.clone(),
            &self.config.namespace,
            config,
            self.tenure.clone(),
        )
        .await;
        self.recorder.record(Subject::Lease { name, uid }, "LeaderElection", false, &message);
        leadership
    }

    /// Who holds the Lease, while this process waits for it.
    pub fn other_leader(&self) -> Option<String> {
        self.tenure.rival()
    }

    /// Stops writing the status and takes it out of its ConfigMap, if this process wrote that. The
    /// stored state stays; a ConfigMap without one is deleted. Call it before releasing the Lease.
    /// A failure is logged.
    pub async fn remove_status(&self) {
        if let Some(status) = &self.status {
            status.remove().await;
        }
    }

    /// Ends once every Event that was recorded has been written or given up.
    pub async fn flush_events(&self) {
        self.recorder.flush().await;
    }

    /// Hands `each` every object that windlass follows of a kind, whole. Only one page of them is
    /// in memory at a time.
    pub async fn list_json(
        &self,
        kind: Kind,
        mut each: impl FnMut(Value),
    ) -> Result<(), ClusterError> {
        for path in paths::api_paths(kind, &self.config.namespace) {
            match list_json(&self.api, &path, &mut each).await {
                Err(error) if error.code() == Some(404) => {}
                outcome => return Ok(outcome?),
            }
        }
        Err(ClusterError::NotFound)
    }

    /// The whole object, if there is one.
    pub async fn read_pod_template(
        &self,
        namespace: &str,
        name: &str,
    ) -> Result<Option<Value>, ClusterError> {
        Ok(self.api.find(&paths::pod_template(namespace, name)).await?)
    }

    pub async fn read_cron_job(
        &self,
        namespace: &str,
        name: &str,
    ) -> Result<Option<Value>, ClusterError> {
        Ok(self.api.find(&paths::cron_job(namespace, name)).await?)
    }

    /// Runs a read within the rate limit, and again if the server turned it away for now.
    async fn read<T, F>(&self, request: impl Fn() -> F) -> Result<T, ApiError>
    where
        F: Future<Output = Result<T, ApiError>>,
    {
        let attempt = || async {
            self.limiter.wait().await;
            request().await
        };
        attempt.retry(BACKOFF.with_max_times(RETRIES)).when(|error| error.code() == Some(429)).await
    }

    /// Fails rather than leave out an object that cannot be decoded: it may protect its node.
    async fn read_all(&self, kind: Kind, path: &str) -> Result<Vec<Object>, ClusterError> {
        let request = || async {
            let mut items = Vec::new();
            list(&self.api, kind, path, Freshness::Latest, |item| items.push(item)).await?;
            Ok(items)
        };
        let items = self.read(request).await?.into_iter();
        let objects = items.filter_map(|item| match (item.object, item.problem) {
            (None, Some(problem)) => Some(Err(format!("cannot read {}: {problem}", item.key))),
            (object, _) => object.map(Ok),
        });
        objects.collect::<Result<_, _>>().map_err(ClusterError::Failed)
    }

    async fn read_node_json(&self, name: &str) -> Result<Vec<u8>, ClusterError> {
        self.read(|| self.fetch_node(name)).await.map_err(missing_or_failed)
    }

    async fn fetch_node(&self, name: &str) -> Result<Vec<u8>, ApiError> {
        self.api.open(&paths::node(name), Encoding::Json).await?.bytes().await
    }

    async fn edit_marks(
        &self,
        node: &Node,
        edit: MarkEdit<'_>,
        is_paced: bool,
    ) -> Result<(), ClusterError> {
        let mut delays = BACKOFF.with_max_times(RETRIES).build();
        loop {
            let bytes = match is_paced {
                true => self.read_node_json(&node.name).await?,
                false => self.fetch_node(&node.name).await.map_err(missing_or_failed)?,
            };
            let current = node_edit::decode(&bytes)?;
            if current.uid != node.uid {
                return Err(ClusterError::NotFound);
            }
            let mut marks = current.marks.clone();
            edit(&mut marks);
            if marks == current.marks {
                return Ok(());
            }
            let mut object = parse_object(&bytes)?;
            node_edit::apply(&mut object, &current.marks, &marks);
            // Waiting between the read and the write would invite a conflict.
            if is_paced {
                self.limiter.borrow();
            }
            self.require_lease()?;
            match self.api.write(Method::PUT, &paths::node(&node.name), &object).await {
                Err(error)
                    if matches!(error.code(), Some(409 | 429))
                        && let Some(delay) = delays.next() =>
                {
                    tokio::time::sleep(delay).await
                }
                outcome => return outcome.map(drop).map_err(missing_or_failed),
            }
        }
    }

    /// Checked just before a write, which may have waited long for the rate limit.
    fn require_lease(&self) -> Result<(), ClusterError> {
        let unheld = || ClusterError::Failed("the Lease is not held".into());
        self.tenure.is_held().then_some(()).ok_or_else(unheld)
    }
}

fn missing_or_failed(error: ApiError) -> ClusterError {
    if error.code() == Some(404) { ClusterError::NotFound } else { error.into() }
}

#[async_trait]
impl Cluster for KubeCluster {
    fn watch(&self) -> mpsc::Receiver<Change> {
        let (sender, receiver) = mpsc::channel(CHANGE_QUEUE);
        let uses = Arc::<Uses>::default();
        for kind in Kind::ALL {
            let (mut changes, health) = (sender.clone(), self.health.clone());
            if let (Kind::Buffer, Some(access)) = (kind, self.config.buffers) {
                changes = Resolver::start(&self.api, access, changes);
            }
            let follower = Follower::new(
                &self.api,
                kind,
                &self.config.namespace,
                changes,
                health,
                uses.clone(),
            );
            tokio::spawn(follower.run(self.config.wants(kind)));
        }
        if let Some(status) = &self.status {
            status.start();
        }
        receiver
    }

    fn watches_are_current(&self) -> bool {
        self.health.all_current()
    }

    fn holds_lease(&self) -> bool {
        self.tenure.is_held()
    }

    async fn read_node(&self, name: &Sym) -> Result<Node, ClusterError> {
        node_edit::decode(&self.read_node_json(name).await?)
    }

    async fn read_pods_on(&self, node: &Sym) -> Result<Vec<Arc<Pod>>, ClusterError> {
        let objects = self.read_all(Kind::Pod, &paths::pods_on(node)).await?;
        let pods = objects.into_iter().filter_map(|object| match object {
            Object::Pod(pod) => Some(pod),
            _ => None,
        });
        Ok(pods.collect())
    }

    async fn read_pdbs(&self, namespace: &Sym) -> Result<Vec<Pdb>, ClusterError> {
        let path = paths::collection(Kind::Pdb, Some(namespace));
        let objects = self.read_all(Kind::Pdb, &path).await?;
        let pdbs = objects.into_iter().filter_map(|object| match object {
            Object::Pdb(pdb) => Some(pdb),
            _ => None,
        });
        Ok(pdbs.collect())
    }

    async fn read_job(&self, job: &ObjectKey) -> Result<Option<Job>, ClusterError> {
        let path = paths::job(job);
        let request = || async {
            let mut found = None;
            let keep = |item: Decoded| {
                if let Some(Object::Controller(controller)) = item.object
                    && controller.name == job.name
                {
                    found = controller.job;
                }
            };
            list(&self.api, Kind::Job, &path, Freshness::Latest, keep).await?;
            Ok(found)
        };
        Ok(self.read(request).await?)
    }

    async fn read_job_pods(&self, member: &Pod) -> Result<Vec<Arc<Pod>>, ClusterError> {
        let (path, job) = (paths::job_pods(member), member.job());
        let request = || async {
            let mut pods = Vec::new();
            let keep = |item: Decoded| {
                let pod = match item.object {
                    Some(Object::Pod(pod)) => Some(pod),
                    _ => item.uncounted_failure,
                };
                pods.extend(pod.filter(|pod| pod.job() == job));
            };
            list(&self.api, Kind::Pod, &path, Freshness::Latest, keep).await?;
            Ok(pods)
        };
        Ok(self.read(request).await?)
    }

    async fn read_surge_obstacle(&self, pod: &Pod) -> Result<Option<SurgeObstacle>, ClusterError> {
        Ok(self.read(|| surge::obstacle(&self.api, pod)).await?)
    }

    async fn read_replicas(
        &self,
        replica_set: &ObjectKey,
    ) -> Result<Option<Replicas>, ClusterError> {
        Ok(self.read(|| surge::replicas(&self.api, replica_set)).await?)
    }

    async fn set_released(&self, pod: &Pod, released: bool) -> Result<(), ClusterError> {
        self.limiter.wait().await;
        self.require_lease()?;
        surge::set_released(&self.api, pod, released).await.map_err(missing_or_failed)
    }

    async fn edit_node(&self, node: &Node, edit: MarkEdit<'_>) -> Result<(), ClusterError> {
        self.edit_marks(node, edit, true).await
    }

    async fn edit_node_at_once(&self, node: &Node, edit: MarkEdit<'_>) -> Result<(), ClusterError> {
        self.steer_node(node, edit).await
    }

    async fn nominate(&self, pod: &Pod, node: Option<&Sym>) -> Result<(), ClusterError> {
        self.write_nomination(pod, node).await
    }

    async fn evict(&self, pod: &Pod, grace: Duration) -> Result<(), ClusterError> {
        self.limiter.wait().await;
        self.require_lease()?;
        evict(&self.api, pod, grace).await
    }

    async fn load_state(&self) -> Result<Option<String>, ClusterError> {
        let Some(status) = &self.status else { return Ok(None) };
        Ok(status.map.load_state().await?)
    }

    async fn save_state(&self, state: String) -> Result<(), ClusterError> {
        let Some(status) = &self.status else { return Ok(()) };
        Ok(status.map.save_state(&state).await?)
    }

    fn record(&self, event: Event) -> bool {
        let subject = match (event.target, &self.status) {
            (EventTarget::Pod(pod), _) => Subject::Pod(pod),
            (EventTarget::EvictedPod(pod), _) => Subject::EvictedPod(pod),
            (EventTarget::Node { name, uid }, _) => Subject::Node { name, uid },
            (EventTarget::PriorityConfigMap, _) => {
                Subject::ConfigMap(paths::PRIORITY_CONFIG_MAP.into())
            }
            (EventTarget::StatusConfigMap, Some(it)) => Subject::ConfigMap(it.map.name().into()),
            (EventTarget::StatusConfigMap, None) => return true,
        };
        self.recorder.record(subject, event.reason, event.warning, &event.message)
    }

    fn publish(&self, status: Status) {
        if let Some(publisher) = &self.status {
            publisher.publish(status);
        }
    }

    fn publish_status(&self, update: StatusUpdate) {
        self.custom_statuses.publish(update);
    }
}
