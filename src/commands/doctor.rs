//! `windlass doctor`: reads the cloud and the cluster, and prints what is wrong with them.

use std::time::Duration;

use tokio::time::{sleep, timeout};
use windlass_cloud::{
    Access, Cloud, Depth, Examination, Listing, Permission, PriceBook, PriceSurvey,
};
use windlass_doctor::{ApiAccess, Evidence, LeaseHolder, diagnose};
use windlass_engine::Cluster;
use windlass_flags::{Flags, Split};
use windlass_kube::{Config, Inspector, KubeCluster};
use windlass_model::{Change, CloudError, CloudErrorKind, ClusterState, Kind, Surge, Timestamp};

use super::{controller::is_our_kind_of_identity, simulate::Output};
use crate::{Failure, connect, terminal};

/// For each step that could otherwise wait for ever.
const PATIENCE: Duration = Duration::from_secs(120);
/// A provider goes on reading templates after its first listing.
const TEMPLATE_WAIT: Duration = Duration::from_secs(2);

pub fn run(args: &Split) -> Result<(), Failure> {
    let (output, flags) = (Output::of(args)?, windlass_flags::parse(&args.flags)?);
    connect::check_provider(&flags)?;
    flags.warnings.iter().for_each(|warning| terminal::note(warning));
    let report = diagnose(&connect::block_on(gather(&flags))?);
    let printed = terminal::print(&match output {
        Output::Text => report.lines().iter().map(|line| terminal::escape(line) + "\n").collect(),
        Output::Json => terminal::pretty_json(&report)?,
    });
    match printed {
        Ok(()) | Err(Failure::OutputClosed) if !report.healthy => Err(Failure::Reported),
        printed => printed,
    }
}

/// Fails only for a mistake in the command line.
async fn gather(flags: &Flags) -> Result<Evidence, Failure> {
    let cloud = match connect::cloud(flags, None).await {
        Ok(cloud) => Ok(cloud),
        Err(Failure::Fatal(why)) => Err(CloudError::new(CloudErrorKind::Rejected, "SetUp", why)),
        Err(usage) => return Err(usage),
    };
    let book = connect::price_book(flags);
    let read_cloud = async {
        let book = book.as_ref().ok().and_then(Option::as_ref);
        match cloud {
            Ok(cloud) => read_cloud(&*cloud, book, flags.settings().planner.dry_run).await,
            Err(error) => (Err(error), Examination::default(), PriceSurvey::default()),
        }
    };
    let ((listing, examination, survey), inspector) =
        tokio::join!(read_cloud, Inspector::connect(connect::cluster_config(flags)));
    let inspector = inspector.map_err(|error| error.to_string());

    // With a name for it, watching would start the writer of the status ConfigMap.
    let config =
        Config { status_config_map: None, buffers: None, ..connect::cluster_config(flags) };
    let port = match &inspector {
        Ok(_) => KubeCluster::connect(config).await.map_err(|error| error.to_string()),
        Err(why) => Err(why.clone()),
    };
    let mut settings = flags.settings();
    if let (Ok(port), Ok(_)) = (&port, &listing)
        && let Ok(complete) = timeout(PATIENCE, connect::settings(flags, port)).await
    {
        settings = complete?;
    }
    let cluster = match &port {
        Ok(port) => read_cluster(port).await,
        Err(why) => Err(why.clone()),
    };
    let api = match inspector {
        Ok(inspector) => Ok(ask_api_server(flags, &inspector, cluster.as_ref().ok()).await),
        Err(why) => Err(why),
    };
    Ok(Evidence {
        cluster,
        time: Timestamp::now(),
        settings,
        leader_election: flags.election.enabled,
        named_groups: connect::named_groups(flags),
        listing,
        examination,
        prices: book.map(|book| book.map(|_| survey)).transpose(),
        api,
    })
}

async fn read_cloud(
    cloud: &dyn Cloud,
    book: Option<&PriceBook>,
    dry_run: bool,
) -> (Result<Listing, CloudError>, Examination, PriceSurvey) {
    let mut listing = list(cloud).await;
    if listing.as_ref().is_ok_and(|it| it.groups.iter().any(|group| group.template.is_err())) {
        sleep(TEMPLATE_WAIT).await;
        listing = list(cloud).await.or(listing);
    }
    let groups = listing.as_ref().map_or(&[][..], |listing| &listing.groups);
    // Before the examination, which reports on the permissions that this has tried.
    let survey = match book {
        Some(book) => book.survey(cloud, groups).await,
        None => PriceSurvey::default(),
    };
    let depth = if dry_run { Depth::Reads } else { Depth::Full };
    let examination = timeout(PATIENCE, cloud.examine(groups, depth)).await.unwrap_or_else(|_| {
        let access = Access::Unknown(late().to_string());
        Examination {
            identities: vec![Err(late())],
            permissions: vec![Permission { action: "every action".into(), place: None, access }],
            ..Examination::default()
        }
    });
    (listing, examination, survey)
}

fn late() -> CloudError {
    CloudError::new(CloudErrorKind::Transient, "Timeout", "no answer in time")
}

/// A part that fails, such as a region, is one unreadable entry and hides no other.
async fn list(cloud: &dyn Cloud) -> Result<Listing, CloudError> {
    let limited = async |cloud: &dyn Cloud| {
        timeout(PATIENCE, cloud.list_groups()).await.unwrap_or_else(|_| Err(late()))
    };
    let parts = cloud.parts();
    if parts.is_empty() {
        return limited(cloud).await;
    }
    let mut all = Listing::default();
    for part in parts {
        match limited(&*part.cloud).await {
            Ok(listing) => {
                all.groups.extend(listing.groups);
                all.unreadable.extend(listing.unreadable);
            }
            Err(error) => all.unreadable.push((format!("{}*", part.id_prefix).into(), error)),
        }
    }
    Ok(all)
}

async fn ask_api_server(
    flags: &Flags,
    inspector: &Inspector,
    cluster: Option<&ClusterState>,
) -> ApiAccess {
    let name = flags.election.lease_name.as_str();
    let acts = !flags.settings().planner.dry_run;
    let (user, mut permissions, holder) = tokio::join!(
        inspector.user(),
        inspector.permissions(flags.election.enabled.then_some(name), acts),
        inspector.lease_holder(name),
    );
    if acts && cluster.is_some_and(|it| it.pods().any(|pod| pod.eviction.surge != Surge::No)) {
        permissions.extend(inspector.surge_permissions().await);
    }
    if let Some(cluster) = cluster {
        permissions.extend(inspector.batch_permissions(cluster).await);
    }
    if flags.settings().steers_pods() {
        permissions.extend(inspector.steering_permissions().await);
    }
    let judge = |identity: String| LeaseHolder {
        is_windlass: is_our_kind_of_identity(&identity),
        identity,
    };
    let lease = holder.map(|holder| holder.map(judge)).map_err(|error| error.to_string());
    ApiAccess { user, permissions, lease }
}

async fn read_cluster(port: &KubeCluster) -> Result<ClusterState, String> {
    let (mut changes, mut cluster) = (port.watch(), ClusterState::default());
    let mut unlisted = Kind::ALL.to_vec();
    let follow = async {
        while !unlisted.is_empty()
            && let Some(change) = changes.recv().await
        {
            if let Change::Replace(kind, _) = &change {
                unlisted.retain(|unlisted| unlisted != kind);
            }
            cluster.apply(change);
        }
    };
    let _ = timeout(PATIENCE, follow).await;
    match unlisted.is_empty() {
        true => Ok(cluster),
        false => Err(format!("the API server did not list these kinds in time: {unlisted:?}")),
    }
}
