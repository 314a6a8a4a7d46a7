//! `windlass provider` and `windlass router`.

mod options;

use std::{net::SocketAddr, sync::Arc, time::Duration};

use tokio::net::TcpListener;
use tracing::{info, warn};
use windlass_aws::AwsCloud;
use windlass_flags::{CloudFlags, Split};
use windlass_grpc::{
    Address, Backend, Identity, Provider, ProviderSettings, RegionConfig, Router, SharedConfig,
    positive_duration,
};
use windlass_listen::Listener;

use self::options::Options;
pub use self::options::{OPTIONS, implied_command};
use super::controller::{exit_on_panic, stop_signal};
use crate::{Failure, connect, http, logging};

const GRPC_PORT: u16 = 8086;
const HTTP_PORT: u16 = 8080;
const CACHE_TTL: Duration = Duration::from_secs(15);
const BACKEND_TIMEOUT: Duration = Duration::from_secs(5);

pub fn provider(args: &Split) -> Result<(), Failure> {
    let options = Options(args);
    let flags = options.flags("provider")?;
    logging::start(&flags);
    exit_on_panic();
    let region = chosen_region(options.config()?, &options.required("region")?)?;
    let identity = options.identity()?;
    let host = options.get("listen-host", str::parse)?.unwrap_or_else(|| "127.0.0.1".to_owned());
    let (address, key) = match region.address.clone() {
        Address::Tcp { port, .. } => (Address::Tcp { host: Some(host), port }, "port"),
        socket => (socket, "host"),
    };
    let settings = ProviderSettings {
        // Routers tell a node's region from its zone.
        placeholder_prefix: format!("aws:///{}a/", region.name),
        gpu_label: windlass_aws::GPU_LABEL.to_owned(),
        gpu_types: windlass_aws::GPU_TYPES.map(str::to_owned).into(),
        protections: region.protections,
        cluster_names: region.cluster_names.clone(),
        dry_run: options.get("dry-run", windlass_flags::boolean)?.unwrap_or(false),
        fetch_prices: flags.settings().fetch_prices,
        price_file: connect::price_file(&flags).map_err(Failure::Fatal)?,
    };
    if !flags.cloud.interruption_queues.is_empty() || flags.cloud.lifecycle_hook.is_some() {
        let why = "--interruption-queue and --lifecycle-hook do not work over gRPC: give them to a \
                   controller that has --cloud-provider=aws";
        return Err(Failure::Usage(why.into()));
    }
    connect::block_on(async {
        let stop = stop_signal().map_err(Failure::fatal)?;
        let cloud = aws(&region, flags.cloud).await?;
        let key = format!("providers.{}.{key}", region.name);
        let (listener, bound) = listen(&address, &key, identity.as_ref()).await?;
        info!("the provider for {} is serving on {bound}", region.name);
        Provider::new(Arc::new(cloud), settings).serve(listener, identity, stop).await;
        Ok(())
    })
}

pub fn router(args: &Split) -> Result<(), Failure> {
    let options = Options(args);
    logging::start(&options.flags("router")?);
    exit_on_panic();
    let SharedConfig { router: file, regions } = options.config()?;
    let identity = options.identity()?;
    if options.get("dry-run", windlass_flags::boolean)? == Some(true) {
        warn!("the router forwards changes in spite of --dry-run: give that to each provider");
    }
    let address = |in_file: Option<Address>, option, port| {
        let given = in_file.or(options.get(option, str::parse)?);
        Ok::<_, Failure>(given.unwrap_or(Address::Tcp { host: None, port }))
    };
    let grpc = address(file.grpc_address, "grpc-address", GRPC_PORT)?;
    let http = address(file.http_address, "http-address", HTTP_PORT)?;
    let cache_ttl = file.cache_ttl.or(options.get("cache-ttl", positive_duration)?);
    let timeout = file.backend_timeout.or(options.get("backend-rpc-timeout", positive_duration)?);
    let backends = regions.into_iter().map(|region| backend(region, timeout, identity.as_ref()));
    let router = Router::new(backends.collect::<Result<_, _>>()?, cache_ttl.unwrap_or(CACHE_TTL));
    connect::block_on(async {
        let stop = stop_signal().map_err(Failure::fatal)?;
        let (grpc, grpc_at) = listen(&grpc, "router.grpcAddress", identity.as_ref()).await?;
        let (http, http_at) = listen_on_port(&http, "router.httpAddress").await?;
        info!("the router is serving gRPC on {grpc_at} and HTTP on {http_at}");
        router.serve(grpc, http, identity, stop).await;
        Ok(())
    })
}

fn chosen_region(config: SharedConfig, name: &str) -> Result<RegionConfig, Failure> {
    let known: Vec<_> = config.regions.iter().map(|region| region.name.as_str()).collect();
    let unknown = Failure::Usage(format!(
        "the config file has no providers.{name}: add it, or set --region to one of {}",
        known.join(", ")
    ));
    config.regions.into_iter().find(|region| region.name == name).ok_or(unknown)
}

async fn aws(region: &RegionConfig, flags: CloudFlags) -> Result<AwsCloud, Failure> {
    let in_file = !region.discovery.is_empty();
    let config = windlass_aws::Config {
        static_groups: flags.groups,
        discovery: if in_file { region.discovery.clone() } else { flags.discovery },
        cloud_config: flags.config,
        use_static_instance_list: flags.static_instance_list,
        region: Some(region.name.clone()),
    };
    if config.discovery.is_empty() && config.static_groups.is_empty() {
        warn!(
            "no group is managed: set nodeGroupAutoDiscovery in the config file, or give --nodes"
        );
    }
    AwsCloud::connect(config).await.map_err(|error| match error {
        windlass_aws::ConfigError::Discovery { .. } if in_file => {
            Failure::Fatal(format!("nodeGroupAutoDiscovery for {}, read as {error}", region.name))
        }
        error => Failure::fatal(error),
    })
}

fn backend(
    region: RegionConfig,
    timeout: Option<Duration>,
    identity: Option<&Identity>,
) -> Result<Backend, Failure> {
    if region.tls && identity.is_none() {
        let problem =
            format!("providers.{}.tls needs --cert, --key-cert and --ca-cert", region.name);
        return Err(Failure::Usage(problem));
    }
    Ok(Backend {
        region: region.name,
        address: region.address,
        timeout: region.timeout.or(timeout).unwrap_or(BACKEND_TIMEOUT),
        identity: identity.filter(|_| region.tls).cloned(),
    })
}

/// For gRPC. Also says where it listens.
async fn listen(
    address: &Address,
    key: &str,
    identity: Option<&Identity>,
) -> Result<(Listener, String), Failure> {
    if let Address::Unix(path) = address {
        let listener = Listener::unix(path).await.map_err(|error| unusable(address, key, error))?;
        return Ok((listener, address.to_string()));
    }
    let (listener, bound) = listen_on_port(address, key).await?;
    if identity.is_none() && !bound.ip().is_loopback() {
        warn!("whoever reaches {bound} can end instances: add --cert, --key-cert and --ca-cert");
    }
    Ok((listener.into(), bound.to_string()))
}

async fn listen_on_port(
    address: &Address,
    key: &str,
) -> Result<(TcpListener, SocketAddr), Failure> {
    let Address::Tcp { host, port } = address.clone() else {
        return Err(unusable(address, key, "the kubelet's probes need a port"));
    };
    http::bind(&windlass_flags::Address { host, port })
        .await
        .map_err(|error| unusable(address, key, error))
}

fn unusable(address: &Address, key: &str, why: impl std::fmt::Display) -> Failure {
    Failure::Fatal(format!("cannot listen on {address}: {why}; change {key}"))
}
