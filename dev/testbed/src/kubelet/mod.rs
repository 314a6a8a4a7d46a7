//! One fake kubelet for all machines: it turns instances into Ready Nodes, and runs and ends their
//! pods.

mod objects;
mod pods;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::Result;
use reqwest::Method;
use serde_json::{Value, json};

use self::objects::GPU;
pub(crate) use self::objects::{NOT_READY, is_starting};
use self::pods::Pods;
use crate::client::Client;
use crate::json::{is_ready, name_of};
use crate::lock;
use crate::provider::{Host, Provider};

const TICK: Duration = Duration::from_millis(250);

/// A step that a test can hold back on all machines, for as long as it needs.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Step {
    /// An instance registers its Node.
    Boot,
    /// A registered Node turns Ready.
    Ready,
    /// A Ready Node advertises its GPUs, or publishes its ResourceSlice.
    DevicePlugin,
    /// A bound pod turns ready.
    PodStart,
    /// A deleted pod exits before its grace period is over.
    PodExit,
}

#[derive(Default)]
struct Shared {
    held: BTreeSet<Step>,
    delays: BTreeMap<Step, Duration>,
    /// The least and the most time that a Node stays unready, and when each is due.
    ready_times: [Duration; 2],
    due: BTreeMap<String, Instant>,
    /// The Nodes whose kubelet is down.
    dead: BTreeSet<String>,
    lost_pods: BTreeSet<String>,
    last_error: Option<String>,
}

impl Shared {
    fn may_turn_ready(&mut self, node: &str) -> bool {
        // The golden ratio spreads the nodes evenly over the span, in no order.
        let ([least, most], share) = (self.ready_times, (self.due.len() as f64 * 0.618).fract());
        let due = Instant::now() + least + (most - least).mul_f64(share);
        *self.due.entry(node.to_owned()).or_insert(due) <= Instant::now()
            && !self.held.contains(&Step::Ready)
    }
}

pub struct Kubelet {
    client: Client,
    shared: Arc<Mutex<Shared>>,
    stop: mpsc::Sender<()>,
    thread: Option<JoinHandle<()>>,
}

impl Kubelet {
    pub(crate) fn start(client: Client, cloud: Arc<impl Provider>) -> Self {
        let shared = Arc::<Mutex<Shared>>::default();
        let mut machines = Machines {
            client: client.clone(),
            cloud,
            pods: Pods::new(client.clone(), shared.clone()),
            shared: shared.clone(),
            launched: BTreeMap::new(),
            published: BTreeSet::new(),
        };
        Self::run(client, shared, move || machines.tick())
    }

    /// For Nodes that another program makes and deletes.
    pub fn for_any_node(client: &Client) -> Self {
        let (shared, api) = (Arc::<Mutex<Shared>>::default(), client.clone());
        let mut pods = Pods::new(client.clone(), shared.clone());
        Self::run(client.clone(), shared.clone(), move || {
            let nodes = api.list("/api/v1/nodes")?;
            for node in nodes.iter().filter(|it| !is_ready(it) || is_starting(it)) {
                if lock(&shared).may_turn_ready(&name_of(node)) {
                    let path = format!("/api/v1/nodes/{}", name_of(node));
                    let node = api.patch(&format!("{path}/status"), &objects::readiness("True"))?;
                    api.patch(&path, &objects::started(&node, json!({})))?;
                }
            }
            pods.tick(|name| nodes.iter().any(|it| it["metadata"]["name"] == name))
        })
    }

    fn run(
        client: Client,
        shared: Arc<Mutex<Shared>>,
        mut tick: impl FnMut() -> Result<()> + Send + 'static,
    ) -> Self {
        let errors = shared.clone();
        let (stop, stopped) = mpsc::channel();
        let thread = thread::spawn(move || {
            while stopped.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
                // Conflicts and an API server that is down are ordinary. The next tick tries again.
                if let Err(error) = tick() {
                    lock(&errors).last_error = Some(format!("{error:#}"));
                }
            }
        });
        Self { client, shared, stop, thread: Some(thread) }
    }

    pub fn hold(&self, step: Step) {
        lock(&self.shared).held.insert(step);
    }

    pub fn release(&self, step: Step) {
        lock(&self.shared).held.remove(&step);
    }

    /// The least and the most time from a Node's registration until it is Ready.
    pub fn set_ready_times(&self, times: [Duration; 2]) {
        lock(&self.shared).ready_times = times;
    }

    /// How long each pod takes to turn ready, and to exit. Both are zero at first.
    pub fn set_pod_times(&self, start: Duration, exit: Duration) {
        lock(&self.shared).delays = [(Step::PodStart, start), (Step::PodExit, exit)].into();
    }

    /// Stops one machine's kubelet for good, and marks its Node and pods as the node lifecycle
    /// controller would.
    pub fn kill(&self, node: &str) -> Result<()> {
        lock(&self.shared).dead.insert(node.to_owned());
        let path = format!("/api/v1/nodes/{node}");
        self.client.patch(&format!("{path}/status"), &objects::readiness("Unknown"))?;
        for pod in self.client.list(&format!("/api/v1/pods?fieldSelector=spec.nodeName={node}"))? {
            self.client
                .patch(&format!("{}/status", pods::path(&pod)), &objects::readiness("False"))?;
        }
        self.client.patch(&path, &objects::unreachable()).map(drop)
    }

    /// Pods, other than a DaemonSet's, that were still on a machine when it was terminated.
    pub fn lost_pods(&self) -> BTreeSet<String> {
        lock(&self.shared).lost_pods.clone()
    }
}

impl Drop for Kubelet {
    fn drop(&mut self) {
        let _ = self.stop.send(());
        let _ = self.thread.take().map(JoinHandle::join);
        if let Some(error) = &lock(&self.shared).last_error {
            eprintln!("--- the fake kubelet's last error: {error}");
        }
    }
}

struct Machines<P> {
    client: Client,
    cloud: Arc<P>,
    pods: Pods,
    shared: Arc<Mutex<Shared>>,
    launched: BTreeMap<String, Instant>,
    /// The instances that have a ResourceSlice.
    published: BTreeSet<String>,
}

impl<P: Provider> Machines<P> {
    fn tick(&mut self) -> Result<()> {
        // Instances first: a pod listed after its instance went was there when it went.
        let fleet = self.cloud.fleet();
        let nodes = self.client.list("/api/v1/nodes")?;
        self.pods.tick(|node| fleet.contains_key(node))?;
        let parked = self.cloud.parked();
        for node in nodes.iter().filter(|it| is_ready(it) && parked.contains(&name_of(it))) {
            let path = format!("/api/v1/nodes/{}", name_of(node));
            self.client.patch(&path, &objects::closed(node))?;
            self.client.patch(&format!("{path}/status"), &objects::readiness("Unknown"))?;
        }
        for gone in
            nodes.iter().map(name_of).filter(|it| !fleet.contains_key(it) && !parked.contains(it))
        {
            self.client.send(
                Method::DELETE,
                &format!("/apis/storage.k8s.io/v1/csinodes/{gone}"),
                None,
            )?;
            if self.published.remove(&gone) {
                self.client.delete(&format!("/apis/resource.k8s.io/v1/resourceslices/{gone}"))?;
            }
            self.client.delete(&format!("/api/v1/nodes/{gone}"))?;
        }
        for (instance, host) in &fleet {
            match nodes.iter().find(|node| node["metadata"]["name"] == **instance) {
                Some(_) if lock(&self.shared).dead.contains(instance) => {}
                Some(node) => self.tend_node(node, host)?,
                None => self.boot(instance, host)?,
            }
        }
        Ok(())
    }

    fn allows(&self, step: Step) -> bool {
        !lock(&self.shared).held.contains(&step)
    }

    fn boot(&mut self, instance: &str, host: &Host) -> Result<()> {
        let launched = *self.launched.entry(instance.to_owned()).or_insert_with(Instant::now);
        if launched.elapsed() >= host.group.boot_delay && self.allows(Step::Boot) {
            self.client.create(&objects::node(instance, host))?;
        }
        Ok(())
    }

    fn tend_node(&mut self, node: &Value, host: &Host) -> Result<()> {
        let name = name_of(node);
        let (path, status_path) =
            (format!("/api/v1/nodes/{name}"), format!("/api/v1/nodes/{name}/status"));
        let labels = json!({host.csi_zone_label: host.zone});
        if !is_ready(node) {
            if !lock(&self.shared).may_turn_ready(&name) {
                return Ok(());
            }
            // An earlier tick may have got this far, so a refusal is fine.
            self.client.send(
                Method::POST,
                "/apis/storage.k8s.io/v1/csinodes",
                Some(&objects::csi_node(&name, host)),
            )?;
            let node = self.client.patch(&status_path, &objects::readiness("True"))?;
            self.client.patch(&path, &objects::started(&node, labels))?;
        } else if is_starting(node) {
            self.client.patch(&path, &objects::started(node, labels))?;
        } else if let Some(spec) = &host.group.boot_slice {
            if self.allows(Step::DevicePlugin) && !self.published.contains(&name) {
                self.client.create(&objects::resource_slice(&name, spec.clone()))?;
                self.published.insert(name);
            }
        } else if host.group.machine.gpus > 0
            && node["status"]["capacity"][GPU].is_null()
            && self.allows(Step::DevicePlugin)
        {
            let gpus = json!({GPU: host.group.machine.gpus.to_string()});
            self.client
                .patch(&status_path, &json!({"status": {"capacity": gpus, "allocatable": gpus}}))?;
        }
        Ok(())
    }
}
