//! The two configuration files: the client's, and the one that router and providers share.

mod written;
mod yaml;

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    time::Duration,
};

use windlass_model::{Protections, Sym, parse_duration};

pub use self::written::RouterConfig;
use self::written::{CLIENT_KEYS, Provider, SHARED_KEYS};
use crate::{Address, Identity};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Debug, thiserror::Error)]
#[error("{}: {problem}", path.display())]
pub struct ConfigError {
    path: PathBuf,
    problem: String,
}

/// The `--cloud-config` file of `--cloud-provider=externalgrpc`.
#[derive(Clone, Debug)]
pub struct ClientConfig {
    pub address: Address,
    pub timeout: Duration,
    /// `None` is plaintext.
    pub identity: Option<Identity>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct SharedConfig {
    pub router: RouterConfig,
    pub regions: Vec<RegionConfig>,
}

/// One region, with the defaults worked in.
#[derive(Clone, Debug, PartialEq)]
pub struct RegionConfig {
    pub name: String,
    /// Where the router finds its provider.
    pub address: Address,
    /// The router uses mutual TLS there.
    pub tls: bool,
    pub timeout: Option<Duration>,
    pub discovery: Vec<String>,
    /// Its own and the default, since the inherited discovery tags often carry the latter.
    pub cluster_names: Vec<Sym>,
    pub protections: Protections,
}

impl ClientConfig {
    pub fn read(path: &Path) -> Result<Self, ConfigError> {
        yaml::read(path, CLIENT_KEYS, |file: written::Client| {
            let files = [("cert", file.cert), ("key", file.key), ("cacert", file.cacert)];
            Ok(Self {
                address: file.address.ok_or("address is missing: give the server's HOST:PORT")?,
                timeout: file.grpc_timeout.unwrap_or(DEFAULT_TIMEOUT),
                identity: Identity::from_settings(
                    files.map(|(key, it)| (key, it.map(PathBuf::from))),
                )
                .map_err(|error| error.to_string())?,
            })
        })
    }
}

impl SharedConfig {
    pub fn read(path: &Path) -> Result<Self, ConfigError> {
        yaml::read(path, SHARED_KEYS, |file: written::Shared| {
            let defaults = file.provider_defaults.unwrap_or_default();
            let Provider { port, host, tls, rpc_timeout, .. } = &defaults;
            if port.is_some() || host.is_some() || tls.is_some() || rpc_timeout.is_some() {
                let keys = "port, host, tls and rpcTimeout";
                tracing::warn!("{}: ignoring {keys} in providerDefaults", path.display());
            }
            let regions = regions(file.providers.unwrap_or_default(), &defaults)?;
            Ok(Self { router: file.router.unwrap_or_default(), regions })
        })
    }
}

fn regions(
    providers: BTreeMap<String, Option<Provider>>,
    defaults: &Provider,
) -> Result<Vec<RegionConfig>, String> {
    let inherited = discovery("providerDefaults", defaults)?.unwrap_or_default();
    let mut regions: Vec<RegionConfig> = Vec::new();
    for (name, own) in providers {
        if name.is_empty() || name.contains(|it: char| it == '/' || it.is_whitespace()) {
            return Err(format!(
                "providers has the key {name:?}: write a region's name, with no space or slash"
            ));
        }
        let (place, own) = (format!("providers.{name}"), own.unwrap_or_default());
        let address = address(&place, &own)?;
        if let Some(RegionConfig { name, .. }) = regions.iter().find(|it| it.address == address) {
            let (key, value) = match &address {
                Address::Tcp { port, .. } => ("port", port.to_string()),
                Address::Unix(_) => ("host", address.to_string()),
            };
            return Err(format!(
                "{place}.{key} is {value}, as is providers.{name}.{key}: give each its own"
            ));
        }
        let switch = |of: fn(&Provider) -> Option<bool>| of(&own).or(of(defaults)).unwrap_or(false);
        let cluster_names = own.cluster_name.iter().chain(&defaults.cluster_name);
        regions.push(RegionConfig {
            name,
            address,
            tls: own.tls.unwrap_or(false),
            timeout: own.rpc_timeout,
            discovery: discovery(&place, &own)?.unwrap_or_else(|| inherited.clone()),
            cluster_names: cluster_names.map(|it| Sym::new(it)).collect(),
            protections: Protections {
                local_storage: switch(|it| it.skip_nodes_with_local_storage),
                system_pods: switch(|it| it.skip_nodes_with_system_pods),
            },
        });
    }
    if regions.is_empty() {
        return Err("providers is missing or empty: list at least one region with its port".into());
    }
    Ok(regions)
}

fn address(place: &str, provider: &Provider) -> Result<Address, String> {
    match (provider.host.as_deref().unwrap_or("127.0.0.1"), provider.port) {
        (socket, _) if socket.starts_with("unix:") => {
            socket.parse().map_err(|why| format!("{place}.host: {why}"))
        }
        (host, Some(port)) => Ok(Address::Tcp { host: Some(host.into()), port }),
        (_, None) => Err(format!("{place}.port is missing: give a port from 1 to 65535")),
    }
}

fn discovery(place: &str, provider: &Provider) -> Result<Option<Vec<String>>, String> {
    let entry = |(index, text): (usize, &Option<String>)| match text.as_deref().map(str::trim) {
        None | Some("") => Err(format!(
            "{place}.nodeGroupAutoDiscovery[{index}] is blank: fill it in or remove it"
        )),
        Some(text) => Ok(text.to_owned()),
    };
    let entries = provider.node_group_auto_discovery.as_ref();
    entries.map(|it| it.iter().enumerate().map(entry).collect()).transpose()
}

pub fn positive_duration(text: &str) -> Result<Duration, String> {
    let duration = parse_duration(text).map_err(|error| error.to_string())?;
    if duration.is_positive() {
        Ok(duration.unsigned_abs())
    } else {
        Err(format!("{text:?} is not a positive duration: write one such as 5s"))
    }
}
