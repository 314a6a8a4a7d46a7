//! The stand-in for AWS: moto behind a relay.

mod account;
mod answers;
mod moto;
mod provider;
mod queue;
mod relay;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use anyhow::Result;
use axum::Router;
use axum::routing::post;
use tempfile::TempDir;
use tokio::net::TcpListener;
use tokio::runtime::{self, Runtime};

use self::account::Account;
use self::moto::Moto;
use self::relay::Relay;
use crate::group::Group;
use crate::lock;

pub(crate) const REGION: &str = "us-east-1";

/// What happens to a call in place of its effect.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// No answer, ever.
    Hang,
    Throttle,
    Deny,
}

/// The calls that a fault strikes.
#[derive(Clone, Copy)]
pub enum Calls {
    All,
    Action(&'static str),
    /// Those that name this group or one of its instances.
    Group(&'static str),
    Region(&'static str),
}

impl Calls {
    fn include(self, region: &str, action: &str, group: Option<&str>) -> bool {
        match self {
            Self::All => true,
            Self::Action(name) => name == action,
            Self::Group(name) => Some(name) == group,
            Self::Region(name) => name == region,
        }
    }
}

/// A call that reached the relay.
#[derive(Clone, Debug)]
pub struct Call {
    pub action: String,
    pub group: Option<String>,
    pub params: BTreeMap<String, String>,
    pub fault: Option<Fault>,
}

pub struct Cloud {
    // First, so that it stops before the relay's blocking client is dropped.
    _runtime: Runtime,
    relay: Arc<Mutex<Relay>>,
    address: SocketAddr,
    _folder: TempDir,
}

impl Cloud {
    /// Starts an account that holds `groups`.
    pub fn start(groups: &[Group]) -> Result<Self> {
        let folder = TempDir::with_prefix("windlass-testbed-")?;
        let account = Account::new(Moto::start(folder.path())?, groups)?;
        let relay = Arc::new(Mutex::new(Relay { account, calls: Vec::new(), faults: Vec::new() }));
        let runtime =
            runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0"))?;
        let address = listener.local_addr()?;
        let routes = Router::new().route("/", post(relay::serve)).with_state(relay.clone());
        runtime.spawn(axum::serve(listener, routes).into_future());
        Ok(Self { _runtime: runtime, relay, address, _folder: folder })
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    pub fn inject(&self, fault: Fault, calls: Calls) {
        lock(&self.relay).faults.push((fault, calls));
    }

    /// Ends the injected faults. Calls that hang already go on hanging.
    pub fn heal(&self) {
        lock(&self.relay).faults.clear();
    }

    /// While `fail` is set, the group accepts a higher desired capacity, but reports no capacity
    /// and launches nothing.
    pub fn fail_launches(&self, group: &str, fail: bool) -> Result<()> {
        let account = &mut lock(&self.relay).account;
        if let Some(group) = account.groups.get_mut(group) {
            group.launches_fail = fail;
        }
        account.converge(group)
    }

    /// From now on the relay serves `LaunchInstances`. Until then it fails as moto does.
    pub fn serve_launch_instances(&self) {
        lock(&self.relay).account.launches.get_or_insert_default();
    }

    /// Gives the group a new version of its launch template, which makes its instances outdated.
    pub fn new_template_version(&self, group: &str) -> Result<()> {
        lock(&self.relay).account.new_template_version(group)
    }

    /// Every call so far, oldest first.
    pub fn calls(&self) -> Vec<Call> {
        lock(&self.relay).calls.clone()
    }

    /// The desired capacities asked for this group, oldest first, without calls that a fault
    /// struck.
    pub fn resizes(&self, group: &str) -> Vec<usize> {
        let calls = self.calls().into_iter().filter(|call| call.fault.is_none());
        let of_group = calls.filter(|call| call.group.as_deref() == Some(group));
        of_group.filter_map(|call| call.params.get("DesiredCapacity")?.parse().ok()).collect()
    }

    /// Panics if there is no such group.
    pub fn desired(&self, group: &str) -> usize {
        lock(&self.relay).account.groups[group].desired
    }

    /// The group's instance ids, which are also the names of their Nodes. Panics if there is no
    /// such group.
    pub fn instances(&self, group: &str) -> Vec<String> {
        lock(&self.relay).account.groups[group].instances.clone()
    }
}
