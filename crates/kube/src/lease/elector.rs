//! Taking, renewing and releasing a Lease by client-go's rules, so that Cluster Autoscaler and
//! windlass can contend for the same one.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use serde_json::{Value, json};
use tokio::{
    sync::{oneshot, watch},
    time::{sleep, sleep_until, timeout_at},
};
use windlass_apiserver::{Api, ApiError, Outage};
use windlass_model::Timestamp;

use super::{LeaseConfig, Role, Tenure};
use crate::paths;

pub const RELEASE_PATIENCE: Duration = Duration::from_secs(3);

pub struct Elector {
    access: kube::Config,
    api: Option<Api>,
    collection: String,
    config: LeaseConfig,
    tenure: Arc<Tenure>,
    /// The Lease as last read or written.
    lease: Value,
    /// When, by our clock, its record was last seen to change. Its own times are another
    /// machine's, and are never compared with ours.
    changed_at: Instant,
}

enum Claim {
    Won,
    HeldBy(String),
}

impl Elector {
    pub fn new(
        access: kube::Config,
        namespace: &str,
        config: LeaseConfig,
        tenure: Arc<Tenure>,
    ) -> Self {
        let (collection, changed_at) = (paths::leases(namespace), Instant::now());
        Self { access, api: None, collection, config, tenure, lease: Value::Null, changed_at }
    }

    pub async fn run(mut self, role: watch::Sender<Role>, stop: oneshot::Receiver<()>) {
        let lead = async {
            let won_at = self.stand_by().await;
            let lease_uid = self.lease["metadata"]["uid"].as_str().unwrap_or_default().into();
            role.send_replace(Role::Leader { lease_uid });
            self.keep_renewing(won_at).await
        };
        let lost = tokio::select! {
            why = lead => Some(why),
            _ = stop => None,
        };
        self.tenure.end();
        if let Some(why) = lost {
            role.send_replace(Role::Deposed { why });
        } else if let Err(error) = self.release().await {
            tracing::warn!("cannot release the Lease: {error}");
        }
    }

    /// Returns when the winning try began.
    async fn stand_by(&mut self) -> Instant {
        let mut outage = Outage::new("contend for the Lease");
        loop {
            let began = Instant::now();
            let outcome = self.claim().await;
            outage.note(&outcome);
            match outcome {
                Ok(Claim::Won) => {
                    self.tenure.last_until(began + self.config.renew_deadline);
                    self.tenure.set_rival(None);
                    return began;
                }
                Ok(Claim::HeldBy(holder)) if self.tenure.rival().as_ref() != Some(&holder) => {
                    tracing::info!("standing by: {holder:?} holds the Lease");
                    self.tenure.set_rival(Some(holder));
                }
                _ => {}
            }
            sleep(self.config.retry_period.mul_f64(rand::random_range(1.0..1.2))).await;
        }
    }

    /// Returns why the Lease was lost.
    async fn keep_renewing(&mut self, mut renewed: Instant) -> String {
        let LeaseConfig { lease_duration, renew_deadline, retry_period, .. } = self.config;
        // The deadline counts from the first try that fails, a period after the last renewal.
        let limit = (retry_period + renew_deadline).min(lease_duration);
        let mut outage = Outage::new("renew the Lease");
        let (mut began, mut last_error) = (renewed, None);
        loop {
            let give_up = renewed + limit;
            sleep_until((began + retry_period).min(give_up).into()).await;
            began = Instant::now();
            if began >= give_up {
                let cause = last_error.map(|error| format!(": {error}")).unwrap_or_default();
                return format!("the Lease was not renewed within {renew_deadline:?}{cause}");
            }
            let Ok(outcome) = timeout_at(give_up.into(), self.renew()).await else { continue };
            outage.note(&outcome);
            match outcome {
                Ok(Claim::Won) => {
                    (renewed, last_error) = (began, None);
                    self.tenure.last_until(began + renew_deadline);
                }
                Ok(Claim::HeldBy(holder)) => return format!("{holder:?} has taken the Lease"),
                Err(error) => last_error = Some(error),
            }
        }
    }

    /// One request, unless somebody else has written the Lease.
    async fn renew(&mut self) -> Result<Claim, ApiError> {
        if self.holder() == self.config.identity {
            match self.write_claim().await {
                Err(error) if matches!(error.code(), Some(404 | 409)) => {}
                outcome => return outcome,
            }
        }
        self.claim().await
    }

    async fn claim(&mut self) -> Result<Claim, ApiError> {
        self.read().await?;
        let seconds = self.lease["spec"]["leaseDurationSeconds"].as_u64().unwrap_or(0);
        let expired = self.changed_at.elapsed() >= Duration::from_secs(seconds);
        if !(expired || self.holder().is_empty() || self.holder() == self.config.identity) {
            return Ok(Claim::HeldBy(self.holder().into()));
        }
        self.write_claim().await
    }

    async fn write_claim(&mut self) -> Result<Claim, ApiError> {
        let mut lease = self.lease.clone();
        let (spec, now) = (&mut lease["spec"], micro_time());
        if self.holder() != self.config.identity {
            let exists = self.lease["metadata"]["resourceVersion"].is_string();
            let transitions = spec["leaseTransitions"].as_u64().unwrap_or(0) + u64::from(exists);
            spec["leaseTransitions"] = transitions.into();
            spec["holderIdentity"] = self.config.identity.as_str().into();
            spec["acquireTime"] = now.as_str().into();
        }
        // Rounded up, so that others wait at least as long as we count on.
        let seconds = self.config.lease_duration.as_secs_f64().ceil() as i32;
        spec["leaseDurationSeconds"] = seconds.into();
        spec["renewTime"] = now.into();
        self.write(&lease).await.map(|()| Claim::Won)
    }

    /// Reads first, and again after a conflict: a write that was cut short may still arrive.
    async fn release(&mut self) -> Result<(), ApiError> {
        match self.release_once().await {
            Err(error) if error.code() == Some(409) => self.release_once().await,
            outcome => outcome,
        }
    }

    async fn release_once(&mut self) -> Result<(), ApiError> {
        self.read().await?;
        if self.holder() != self.config.identity {
            return Ok(());
        }
        let mut lease = self.lease.clone();
        lease["spec"]["holderIdentity"] = "".into();
        lease["spec"]["leaseDurationSeconds"] = 1.into();
        lease["spec"]["renewTime"] = micro_time().into();
        self.write(&lease).await
    }

    async fn read(&mut self) -> Result<(), ApiError> {
        let (api, name) = (self.api()?, &self.config.name);
        let found = api.find(&paths::member(&self.collection, name)).await?;
        self.observe(found.unwrap_or_else(|| {
            json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": name}})
        }));
        Ok(())
    }

    async fn write(&mut self, lease: &Value) -> Result<(), ApiError> {
        let stored = self.api()?.save(&self.collection, lease).await?;
        self.observe(stored);
        Ok(())
    }

    fn observe(&mut self, lease: Value) {
        if lease["spec"] != self.lease["spec"] {
            self.changed_at = Instant::now();
        }
        self.lease = lease;
    }

    fn holder(&self) -> &str {
        self.lease["spec"]["holderIdentity"].as_str().unwrap_or_default()
    }

    /// Made on first use, so that this thread serves its connection.
    fn api(&mut self) -> Result<Api, ApiError> {
        let api = self.api.take().map_or_else(|| Api::new(self.access.clone()), Ok)?;
        // One request that hangs must leave time for another.
        Ok(self.api.insert(api).with_patience(self.config.renew_deadline / 2))
    }
}

fn micro_time() -> String {
    format!("{:.6}", Timestamp::now())
}
