//! `azure.json` and the environment variables that override it.

mod endpoints;
mod source;

use std::{path::PathBuf, time::Duration};

use azure_core::credentials::Secret;
use windlass_provider::Rate;

use self::source::{Key, Source};
pub use self::{
    endpoints::{Endpoints, PRICES_VARIABLE, is_loopback},
    source::Variables,
};
use crate::{Config, ConfigError};

const SUBSCRIPTION: Key = Key(&["subscriptionId"], &["ARM_SUBSCRIPTION_ID"]);
const RESOURCE_GROUP: Key = Key(&["resourceGroup"], &["ARM_RESOURCE_GROUP"]);
const VM_TYPE: Key = Key(&["vmType"], &["ARM_VM_TYPE"]);
const HOSTED: Key = Key(&["hostedResourceGroup"], &["HOSTED_RESOURCE_GROUP"]);
const VM_POOLS: Key = Key(&["enableVMsAgentPool"], &["AZURE_ENABLE_VMS_AGENT_POOLS"]);
const TENANT: Key = Key(&["tenantId"], &["AZURE_TENANT_ID", "ARM_TENANT_ID"]);
const CLIENT: Key = Key(&["aadClientId"], &["AZURE_CLIENT_ID", "ARM_CLIENT_ID"]);
const SECRET: Key = Key(&["aadClientSecret"], &["AZURE_CLIENT_SECRET", "ARM_CLIENT_SECRET"]);
const CERTIFICATE: Key = Key(&["aadClientCertPath"], &["ARM_CLIENT_CERT_PATH"]);
const TOKEN_FILE: Key = Key(&["aadFederatedTokenFile"], &["AZURE_FEDERATED_TOKEN_FILE"]);
/// Workload identity's webhook sets it, and Cluster Autoscaler needs no switch besides.
const WEBHOOK: Key = Key(&[], TOKEN_FILE.1);
const MANAGED: Key = Key(&["useManagedIdentityExtension"], &["ARM_USE_MANAGED_IDENTITY_EXTENSION"]);
const ASSIGNED: Key = Key(&["userAssignedIdentityID"], &["ARM_USER_ASSIGNED_IDENTITY_ID"]);
const WORKLOAD: Key = Key(
    &["useWorkloadIdentityExtension", "useFederatedWorkloadIdentityExtension"],
    &["ARM_USE_WORKLOAD_IDENTITY_EXTENSION", "ARM_USE_FEDERATED_WORKLOAD_IDENTITY_EXTENSION"],
);
const VM_CACHE: Key = Key(
    &["vmssVmsCacheTTL", "vmssVirtualMachinesCacheTTLInSeconds"],
    &["AZURE_VMSS_VMS_CACHE_TTL", "AZURE_VMSS_VMS_CACHE_TTL_IN_SECONDS"],
);
const DYNAMIC_SIZES: Key =
    Key(&["enableDynamicInstanceList"], &["AZURE_ENABLE_DYNAMIC_INSTANCE_LIST"]);
const FORCE_DELETE: Key = Key(&["enableForceDelete"], &["AZURE_ENABLE_FORCE_DELETE"]);
const FAST_DELETE: Key = Key(
    &["enableFastDeleteOnFailedProvisioning"],
    &["AZURE_ENABLE_FAST_DELETE_ON_FAILED_PROVISIONING"],
);
const PREDICT_LABELS: Key =
    Key(&["enableLabelPredictionsOnTemplate"], &["AZURE_ENABLE_LABEL_PREDICTIONS_ON_TEMPLATE"]);
const RATE_LIMIT: Key = Key(&["cloudProviderRateLimit"], &["CLOUD_PROVIDER_RATE_LIMIT"]);
const READ_RATE: [Key; 2] = [
    Key(&["cloudProviderRateLimitQPS"], &["RATE_LIMIT_READ_QPS"]),
    Key(&["cloudProviderRateLimitBucket"], &["RATE_LIMIT_READ_BUCKETS"]),
];
const WRITE_RATE: [Key; 2] = [
    Key(&["cloudProviderRateLimitQPSWrite"], &["RATE_LIMIT_WRITE_QPS"]),
    Key(&["cloudProviderRateLimitBucketWrite"], &["RATE_LIMIT_WRITE_BUCKETS"]),
];

const DEFAULT_VM_CACHE_SECONDS: f64 = 300.0;
const DEFAULT_RATE: Rate = Rate { per_second: 1.0, burst: 5.0 };

pub struct Settings {
    /// `None` leaves it to instance metadata.
    pub subscription: Option<String>,
    pub resource_group: String,
    pub endpoints: Endpoints,
    pub identity: Identity,
    pub rates: Option<Rates>,
    pub behaviour: Behaviour,
}

pub enum Identity {
    /// The client id or resource id of a user-assigned identity, or else the system-assigned one.
    Managed(Option<String>),
    Application {
        tenant: String,
        client: String,
        proof: Proof,
    },
}

pub enum Proof {
    FederatedToken(PathBuf),
    Secret(Secret),
    Certificate(PathBuf),
}

#[derive(Clone, Copy)]
pub struct Rates {
    pub reads: Rate,
    pub writes: Rate,
}

#[derive(Clone, Copy, Default)]
pub struct Behaviour {
    /// How long a listing may reuse the VMs of a set in which nothing is happening.
    pub vm_cache_time: Duration,
    pub dynamic_sizes: bool,
    pub force_delete: bool,
    pub fast_delete: bool,
    pub predict_labels: bool,
}

impl Settings {
    pub fn load(config: &Config, variables: Variables) -> Result<Self, ConfigError> {
        let source = Source::read("--cloud-config", config.cloud_config.as_deref(), variables)?;
        refuse_other_kinds_of_group(&source)?;
        Ok(Self {
            subscription: source.text(SUBSCRIPTION)?,
            resource_group: source.required(RESOURCE_GROUP, "the scale sets' resource group")?,
            endpoints: Endpoints::read(&source)?,
            identity: identity(&source)?,
            rates: rates(&source)?,
            behaviour: behaviour(&source)?,
        })
    }
}

fn refuse_other_kinds_of_group(source: &Source) -> Result<(), ConfigError> {
    if let Some(kind) = source.text(VM_TYPE)?.filter(|kind| !kind.eq_ignore_ascii_case("vmss")) {
        let problem = format!(
            "is {kind:?}, but windlass manages only scale sets, and no availability sets: set it \
             to vmss, which also covers flexible scale sets"
        );
        return Err(source.mistake(VM_TYPE, problem));
    }
    if source.text(HOSTED)?.is_some() {
        let problem = "is set, but windlass manages no pools that AKS hosts: remove it";
        return Err(source.mistake(HOSTED, problem));
    }
    if source.is_on(VM_POOLS)? {
        let problem =
            "is on, but windlass manages only scale sets, and no AKS VM pools: turn it off";
        return Err(source.mistake(VM_POOLS, problem));
    }
    Ok(())
}

fn identity(source: &Source) -> Result<Identity, ConfigError> {
    let (managed, workload) = (source.is_on(MANAGED)?, source.is_on(WORKLOAD)?);
    if managed && workload {
        let problem = format!("is on, and so is {}: choose one", source.place(WORKLOAD));
        return Err(source.mistake(MANAGED, problem));
    }
    let proof = match (managed, workload || source.text(WEBHOOK)?.is_some()) {
        (true, false) => return Ok(Identity::Managed(source.text(ASSIGNED)?)),
        (_, true) => {
            let what = "the projected token's path, which workload identity's webhook does for \
                pods with the label azure.workload.identity/use=true";
            Proof::FederatedToken(source.required(TOKEN_FILE, what)?.into())
        }
        (false, false) => match (source.text(SECRET)?, source.text(CERTIFICATE)?) {
            (None, Some(path)) => Proof::Certificate(path.into()),
            _ => {
                let what = "a service principal's secret, or else turn on \
                    ARM_USE_WORKLOAD_IDENTITY_EXTENSION or ARM_USE_MANAGED_IDENTITY_EXTENSION";
                Proof::Secret(source.required(SECRET, what)?.into())
            }
        },
    };
    let tenant = source.required(TENANT, "the Entra ID tenant's id")?;
    if !tenant.chars().all(|it| it.is_ascii_alphanumeric() || ".-".contains(it)) {
        return Err(source.mistake(TENANT, "is not a tenant: write its id or its domain"));
    }
    let client = source.required(CLIENT, "the identity's client id")?;
    Ok(Identity::Application { tenant, client, proof })
}

fn rates(source: &Source) -> Result<Option<Rates>, ConfigError> {
    if !source.is_on(RATE_LIMIT)? {
        return Ok(None);
    }
    let rate = |[per_second, burst]: [Key; 2], default: Rate| {
        Ok::<_, ConfigError>(Rate {
            per_second: source.amount(per_second)?.unwrap_or(default.per_second),
            burst: source.amount(burst)?.unwrap_or(default.burst).max(1.0),
        })
    };
    let reads = rate(READ_RATE, DEFAULT_RATE)?;
    Ok(Some(Rates { reads, writes: rate(WRITE_RATE, reads)? }))
}

fn behaviour(source: &Source) -> Result<Behaviour, ConfigError> {
    let seconds = source.amount(VM_CACHE)?.unwrap_or(DEFAULT_VM_CACHE_SECONDS);
    Ok(Behaviour {
        vm_cache_time: Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX),
        dynamic_sizes: source.is_on(DYNAMIC_SIZES)?,
        force_delete: source.is_on(FORCE_DELETE)?,
        fast_delete: source.is_on(FAST_DELETE)?,
        predict_labels: source.switch(PREDICT_LABELS)?.unwrap_or(true),
    })
}
