//! The controller: `windlass [FLAGS]`.

use std::{env, fs, io, panic, process, sync::Arc, time::Duration};

use tokio::{
    signal::unix::{SignalKind, signal},
    time::timeout,
};
use tracing::{info, warn};
use windlass_cloud::Cloud;
use windlass_engine::{Ports, Settings, SystemClock};
use windlass_flags::Flags;
use windlass_kube::{KubeCluster, Leadership, LeaseConfig};

use crate::{Failure, connect, history::Keeper, http, logging, monitor::Monitor, standbys, ui};

/// How long a failed start waits for its Event to be written.
const LAST_WORDS: Duration = Duration::from_secs(3);

pub fn run(flags: &Flags) -> Result<(), Failure> {
    connect::check_provider(flags)?;
    logging::start(flags);
    exit_on_panic();
    connect::block_on(control(flags))
}

async fn control(flags: &Flags) -> Result<(), Failure> {
    let stop = stop_signal().map_err(|error| Failure::Fatal(format!("cannot start: {error}")))?;
    tokio::pin!(stop);
    let adviser = connect::adviser(flags)?;
    let price_file = connect::price_file(flags).map_err(Failure::Fatal)?;
    let monitor = Arc::new(Monitor::new(&flags.http));
    let Elected { cluster, cloud, settings, mut lease } = tokio::select! {
        elected = stand_for_election(flags, &monitor) => elected?,
        () = &mut stop => return Ok(()),
    };

    monitor.lead(&settings);
    let keeper = Keeper::new(monitor.board.clone(), cluster.clone());
    let ports = Ports {
        cluster: cluster.clone(),
        cloud,
        observer: monitor,
        clock: Arc::new(SystemClock),
        adviser,
        price_file,
    };
    let outcome = tokio::select! {
        biased;
        // The status and the Lease may be the next leader's by now, so neither is touched.
        why = lost(&mut lease) => return Err(Failure::Fatal(format!("lost the Lease: {why}"))),
        () = &mut stop => Ok(()),
        never = keeper.run(), if flags.api.write_status => match never {},
        Err(error) = windlass_engine::run(ports, settings, rand::random()) => {
            let _ = timeout(LAST_WORDS, cluster.flush_events()).await;
            Err(Failure::Fatal(format!("cannot read the node groups: {error}")))
        }
    };
    let _ = timeout(LAST_WORDS, cluster.stop_steering()).await;
    let _ = timeout(LAST_WORDS, keeper.save()).await;
    cluster.remove_status().await;
    if let Some(lease) = lease {
        lease.release().await;
    }
    outcome
}

struct Elected {
    cluster: Arc<KubeCluster>,
    cloud: Arc<dyn Cloud>,
    settings: Settings,
    /// `None` without leader election.
    lease: Option<Leadership>,
}

/// Connects before waiting, so that a wrong set-up fails during its rollout and not at takeover.
async fn stand_for_election(flags: &Flags, monitor: &Arc<Monitor>) -> Result<Elected, Failure> {
    let address = http::serve(&flags.http, monitor.clone()).await?;
    info!("windlass {} is serving on {address}", env!("CARGO_PKG_VERSION"));
    if let Some(address) = flags.http.ui_address.clone() {
        ui::start(address, monitor.board.clone()).await;
    }
    let cloud = connect::cloud(flags, Some(monitor.clone())).await?;
    let cluster = Arc::new(connect::cluster(flags).await?);
    let settings = connect::settings(flags, &cluster).await?;
    if settings.planner.dry_run {
        info!("this is a dry run: nothing is written to Kubernetes or the cloud");
    } else if !flags.api.write_status {
        warn!(
            "--write-status-configmap=false stores no state: a restart forgets launches and \
             disruptions under way, backoff, unneeded timers, the hourly counts, what templates \
             have learned, which groups are being rolled, and the history"
        );
    }
    let election = &flags.election;
    let mut lease = None;
    if election.enabled {
        let identity = identity();
        let config = LeaseConfig {
            name: election.lease_name.clone(),
            identity: identity.clone(),
            lease_duration: election.lease_duration,
            renew_deadline: election.renew_deadline,
            retry_period: election.retry_period,
        };
        let contender = cluster.clone();
        monitor.board.follow_election(move || contender.other_leader());
        if flags.http.ui_address.is_some() {
            standbys::prepare(monitor, &cluster, &identity, address).await;
        }
        lease = Some(cluster.acquire_lease(config).await);
        info!("leading as {identity}");
    }
    Ok(Elected { cluster, cloud, settings, lease })
}

async fn lost(lease: &mut Option<Leadership>) -> String {
    match lease {
        Some(lease) => lease.lost().await,
        None => std::future::pending().await,
    }
}

/// The host's name alone would not do: replicas on the host network of one node share it.
fn identity() -> String {
    let host = fs::read_to_string("/proc/sys/kernel/hostname").or_else(|_| env::var("HOSTNAME"));
    format!("{}_{:08x}", host.as_deref().unwrap_or("windlass").trim(), rand::random::<u32>())
}

/// Cluster Autoscaler's identity is the host's name alone.
pub fn is_our_kind_of_identity(identity: &str) -> bool {
    let suffix = identity.rsplit_once('_').map_or("", |(_, suffix)| suffix);
    suffix.len() == 8 && suffix.chars().all(|c| c.is_ascii_hexdigit())
}

/// Catches the signals from now on. The future ends with the first of them.
pub fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut quit = signal(SignalKind::quit())?;
    Ok(async move {
        let name = tokio::select! {
            _ = terminate.recv() => "SIGTERM",
            _ = interrupt.recv() => "SIGINT",
            _ = quit.recv() => "SIGQUIT",
        };
        info!("stopping on {name}");
    })
}

/// A task that panicked would leave a leader that holds the Lease and sees or does only half of
/// its job. A restart is harmless at any point.
pub fn exit_on_panic() {
    let report = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        report(panic);
        process::exit(101);
    }));
}
