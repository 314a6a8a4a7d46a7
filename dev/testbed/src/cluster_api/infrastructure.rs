//! The stand-in infrastructure provider: each TestMachine is a machine until it is deleted.

use std::collections::BTreeMap;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;
use std::time::Duration;

use anyhow::Result;
use serde_json::json;

use super::ClusterApi;
use super::objects::{INFRASTRUCTURE, NAMESPACE};
use crate::client::Client;
use crate::json::{is_terminating, name_of, text};
use crate::lock;

const TICK: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct State {
    /// Each machine's name and its group's, oldest first.
    pub running: Vec<(String, String)>,
    /// The groups whose machines cannot be made.
    pub failing: Vec<String>,
    /// The replicas that each group has been seen to have.
    pub sizes: BTreeMap<String, Vec<usize>>,
}

pub struct Infrastructure {
    state: Arc<Mutex<State>>,
    /// Dropping it ends the thread.
    _stop: mpsc::Sender<()>,
}

pub fn provider_id(name: &str) -> String {
    format!("test://{name}")
}

impl Infrastructure {
    pub fn start(client: Client) -> Self {
        let (state, (stop, stopped)) = (Arc::<Mutex<State>>::default(), mpsc::channel());
        let shared = state.clone();
        thread::spawn(move || {
            while stopped.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
                // An object that has just gone is ordinary. The next tick tries again.
                let _ = tick(&client, &shared);
            }
        });
        Self { state, _stop: stop }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }
}

fn tick(client: &Client, state: &Mutex<State>) -> Result<()> {
    for deployment in client.list(&ClusterApi::path("machinedeployments"))? {
        let mut state = lock(state);
        let sizes = state.sizes.entry(name_of(&deployment)).or_default();
        sizes.extend(deployment["spec"]["replicas"].as_u64().map(|it| it as usize));
        sizes.dedup();
    }
    let collection = format!("/apis/{INFRASTRUCTURE}/v1/namespaces/{NAMESPACE}/testmachines");
    for machine in client.list(&collection)? {
        let (name, group) = (name_of(&machine), text(&machine["spec"]["group"]));
        let path = format!("{collection}/{name}");
        if is_terminating(&machine) {
            lock(state).running.retain(|it| it.0 != name);
            client.patch(&path, &json!({"metadata": {"finalizers": null}}))?;
        } else if machine["status"].is_object() {
            continue;
        } else if lock(state).failing.contains(&group) {
            let condition = json!({
                "type": "Ready", "status": "False", "reason": "InstanceProvisionFailed",
                "message": "insufficient capacity", "lastTransitionTime": machine["metadata"]["creationTimestamp"],
            });
            client.patch(&path, &json!({"status": {"conditions": [condition]}}))?;
        } else {
            let provisioned = json!({
                "metadata": {"finalizers": [format!("{INFRASTRUCTURE}/machine")]},
                "spec": {"providerID": provider_id(&name)},
                "status": {"initialization": {"provisioned": true}},
            });
            client.patch(&path, &provisioned)?;
            lock(state).running.push((name, group));
        }
    }
    Ok(())
}
