//! From flags to a runtime, a cluster and a cloud.

mod aws;
mod azure;
mod clusterapi;
mod gce;
mod grpc;
mod scheduler;

use std::sync::Arc;

use windlass_cloud::{Cloud, PriceBook, PriceFile};
use windlass_engine::Settings;
use windlass_flags::Flags;
use windlass_kube::{BufferAccess, KubeCluster};
use windlass_plan::Expander;

pub use self::{grpc::adviser, scheduler::scheduler_config};
use crate::{Failure, monitor::Monitor};

/// A container's CPU limit is small however many cores its node has, so this does not follow them.
const WORKERS: usize = 2;

/// Each built-in provider, its GPU label, and the labels that its balancing ignores.
const CONVENTIONS: [(&str, &str, &[&str]); 4] = [
    ("aws", windlass_aws::GPU_LABEL, &windlass_aws::IGNORED_BALANCING_LABELS),
    (azure::PROVIDER, windlass_azure::GPU_LABEL, &windlass_azure::IGNORED_BALANCING_LABELS),
    (clusterapi::PROVIDER, windlass_clusterapi::GPU_LABEL, &[]),
    (gce::PROVIDER, windlass_gce::GPU_LABEL, &windlass_gce::IGNORED_BALANCING_LABELS),
];

/// Runs `job` on this thread, and what it spawns on workers. Planning does not yield, and here it
/// cannot hold up watches or the health check.
pub fn block_on<T>(job: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(WORKERS).enable_all().build();
    let runtime = runtime.map_err(|error| Failure::Fatal(format!("cannot start: {error}")))?;
    let outcome = runtime.block_on(job);
    // A name lookup that hangs must not delay the exit.
    runtime.shutdown_background();
    outcome
}

/// Refuses a provider that this release lacks, and flags that it cannot follow. It talks to nobody,
/// so call it first: a mistake in the flags should not hide behind a network error.
pub fn check_provider(flags: &Flags) -> Result<(), Failure> {
    let cloud = &flags.cloud;
    let has_groups = !cloud.groups.is_empty() || !cloud.discovery.is_empty();
    let problem = if flags.given("cloud-provider").is_none() && !has_groups {
        "the controller needs --cloud-provider, and --nodes or --node-group-auto-discovery. To try \
         windlass without a cluster, run: windlass demo"
            .to_owned()
    } else if !["aws", azure::PROVIDER, clusterapi::PROVIDER, gce::PROVIDER, grpc::PROVIDER]
        .contains(&cloud.provider.as_str())
    {
        format!(
            "the cloud provider {:?} is not available in this release; aws, azure, clusterapi, gce and externalgrpc are",
            cloud.provider
        )
    } else {
        scheduler_config(flags)?;
        return aws::check(cloud).map_err(Failure::Usage);
    };
    Err(Failure::Usage(problem))
}

pub async fn cluster(flags: &Flags) -> Result<KubeCluster, Failure> {
    KubeCluster::connect(cluster_config(flags)).await.map_err(Failure::fatal)
}

pub fn cluster_config(flags: &Flags) -> windlass_kube::Config {
    let (api, settings) = (&flags.api, flags.settings());
    let (buffers, acts) = (&settings.planner.buffers, !settings.planner.dry_run);
    windlass_kube::Config {
        kubeconfig: api.kubeconfig.clone(),
        server: api.server.clone(),
        namespace: settings.namespace.to_string(),
        qps: api.qps,
        burst: api.burst,
        status_config_map: api.write_status.then(|| api.status_name.clone()),
        watch_priorities: settings.expanders.contains(&Expander::Priority),
        buffers: buffers.are_followed().then_some(BufferAccess {
            as_controller: buffers.controller,
            admit: buffers.controller && api.admit_buffer_pods && acts,
        }),
        provisioning_requests: settings.planner.requests.enabled,
        capacity_quotas: settings.planner.capacity_quotas,
        resource_quotas: settings.planner.pods.proactive,
    }
}

/// `monitor` is told of each API call.
pub async fn cloud(
    flags: &Flags,
    monitor: Option<Arc<Monitor>>,
) -> Result<Arc<dyn Cloud>, Failure> {
    flags.cloud.currency.inspect(|it| it.choose());
    match flags.cloud.provider.as_str() {
        azure::PROVIDER => azure::connect(&flags.cloud).await,
        clusterapi::PROVIDER => clusterapi::connect(flags).await,
        gce::PROVIDER => gce::connect(&flags.cloud, monitor).await,
        grpc::PROVIDER => Ok(Arc::new(grpc::cloud(flags)?)),
        _ => aws::connect(&flags.cloud, monitor).await,
    }
}

pub fn price_file(flags: &Flags) -> Result<Option<Arc<PriceFile>>, String> {
    let file = flags.cloud.price_file.as_deref().map(PriceFile::open);
    Ok(file.transpose()?.map(Arc::new))
}

/// `None` while no price feature is on.
pub fn price_book(flags: &Flags) -> Result<Option<PriceBook>, String> {
    let (settings, file) = (flags.settings(), price_file(flags)?);
    let is_on = settings.decides_by_price() || settings.fetches_prices() || file.is_some();
    Ok(is_on.then(|| PriceBook::new(settings.fetches_prices(), file)))
}

/// Whether the provider can price a type that no group has.
pub fn has_catalog(flags: &Flags) -> bool {
    ![clusterapi::PROVIDER, grpc::PROVIDER].contains(&flags.cloud.provider.as_str())
}

/// The groups that `--nodes` names, as the provider's ids end.
pub fn named_groups(flags: &Flags) -> Vec<String> {
    let names = flags.cloud.groups.iter().map(|group| group.name.clone());
    match flags.cloud.provider.as_str() {
        gce::PROVIDER => names.filter_map(|url| windlass_gce::group_id(&url)).collect(),
        clusterapi::PROVIDER | grpc::PROVIDER => Vec::new(),
        _ => names.collect(),
    }
}

/// The flags' settings, with what depends on the provider and on the cluster's version.
pub async fn settings(flags: &Flags, cluster: &KubeCluster) -> Result<Settings, Failure> {
    // A server that hides its version gets the older, more careful defaults.
    let mut settings = flags.settings_for_server(cluster.server_minor_version().unwrap_or(0));
    add_provider_settings(&mut settings, &flags.cloud.provider);
    settings.scheduler_profile = scheduler_config(flags)?.unwrap_or_default().1;
    if flags.cloud.provider == grpc::PROVIDER {
        let gpu_label = grpc::cloud(flags)?.gpu_label().await;
        // The label is also the only sign of which cloud is behind a gRPC provider.
        let behind = CONVENTIONS.iter().find(|(_, label, _)| gpu_label.as_deref() == Some(label));
        if let Some((provider, ..)) = behind {
            add_provider_settings(&mut settings, provider);
        }
        settings.planner.nodes.gpu_label = gpu_label;
    }
    Ok(settings)
}

/// Adds nothing for a provider that is not built in.
pub fn add_provider_settings(settings: &mut Settings, provider: &str) {
    if let Some((_, gpu_label, ignored)) = CONVENTIONS.iter().find(|(name, ..)| *name == provider) {
        let planner = &mut settings.planner;
        planner.nodes.gpu_label = Some((*gpu_label).into());
        planner.similarity.ignored_labels.extend(ignored.iter().copied().map(Into::into));
    }
}
