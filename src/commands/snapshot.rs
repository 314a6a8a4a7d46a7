//! `windlass snapshot`: a live cluster and its groups, saved as a scenario. It only reads.

use std::fs;

use jiff::Timestamp;
use serde_json::Value;
use windlass_cloud::{Cloud, PriceBook};
use windlass_engine::ClusterError;
use windlass_flags::{Flags, Split};
use windlass_kube::{Config, KubeCluster, Uses, is_optional, resource};
use windlass_model::{Group, Kind, OrderedSet};
use windlass_objects::{Decoded, decode_json};
use windlass_sim::{ScenarioFile, Snapshot};

use crate::{Failure, connect, terminal};

pub fn run(args: &Split) -> Result<(), Failure> {
    let flags = windlass_flags::parse(&args.flags)?;
    connect::check_provider(&flags)?;
    flags.warnings.iter().for_each(|warning| terminal::note(warning));
    let text =
        connect::block_on(async { take(&flags, &*connect::cloud(&flags, None).await?).await })?;

    let path = args.option("output").filter(|path| *path != "-");
    if let Err(error) = ScenarioFile::read(text.as_bytes()) {
        let mistake = error.in_file(path.unwrap_or("<stdout>"));
        terminal::note(&format!("this needs an edit before it can be simulated: {mistake}"));
    }
    match path {
        Some(path) => fs::write(path, text)
            .map_err(|error| Failure::Fatal(format!("cannot write {path}: {error}"))),
        None => terminal::print(&text),
    }
}

pub async fn take(flags: &Flags, cloud: &dyn Cloud) -> Result<String, Failure> {
    let book = connect::price_book(flags).map_err(Failure::Fatal)?;
    let cluster = connect::cluster(flags).await?;
    let mut groups = groups(cloud).await?;
    if let Some(book) = book {
        add_prices(&mut groups, &book, cloud).await;
    }
    let mut snapshot = Snapshot::new(
        Timestamp::now(),
        cluster.server_minor_version(),
        &flags.scaling_args(),
        &groups,
    );
    if let Some((file, _)) = connect::scheduler_config(flags)? {
        snapshot.add_scheduler_configuration(file);
    }
    add_objects(&mut snapshot, &cluster, &connect::cluster_config(flags)).await?;
    Ok(snapshot.into_text())
}

async fn groups(cloud: &dyn Cloud) -> Result<Vec<Group>, Failure> {
    let listing = cloud.list_groups().await;
    let listing =
        listing.map_err(|error| Failure::Fatal(format!("cannot read the node groups: {error}")))?;
    for (group, error) in &listing.unreadable {
        terminal::note(&format!("the group {group} is left out, as it cannot be read: {error}"));
    }
    Ok(listing.groups)
}

async fn add_prices(groups: &mut [Group], book: &PriceBook, cloud: &dyn Cloud) {
    let survey = book.survey(cloud, groups).await;
    for (group, error) in &survey.failures {
        terminal::note(&format!("the group {group} is saved without a price: {error}"));
    }
    for group in groups {
        group.options.price = survey.prices.of(group).map(|price| price.per_hour);
    }
}

/// Saves what the controller would watch, and of the PodTemplates and CronJobs only those that are named.
async fn add_objects(
    snapshot: &mut Snapshot,
    cluster: &KubeCluster,
    config: &Config,
) -> Result<(), Failure> {
    let (uses, mut templates, mut cron_jobs) =
        (Uses::default(), OrderedSet::default(), OrderedSet::default());
    for kind in Kind::ALL.into_iter().filter(|it| {
        !matches!(it, Kind::PodTemplate | Kind::ResourceQuota) && config.follows(*it, &uses)
    }) {
        let add = |object: Value| {
            if let Ok(Decoded { object: Some(decoded), .. }) =
                decode_json(kind, object.to_string().as_bytes())
            {
                uses.note(&decoded);
            }
            templates.extend(named_templates(&object));
            cron_jobs.extend(named_cron_job(&object));
            snapshot.add(kind, object);
        };
        match cluster.list_json(kind, add).await {
            Ok(()) => {}
            Err(ClusterError::NotFound) if is_optional(kind) => {}
            Err(error) if is_optional(kind) => {
                terminal::note(&format!("{} are left out: {error}", resource(kind)))
            }
            Err(error) => {
                return Err(Failure::Fatal(format!("cannot list {}: {error}", resource(kind))));
            }
        }
    }
    for (namespace, name) in templates {
        match cluster.read_pod_template(&namespace, &name).await {
            Ok(template) => template.into_iter().for_each(|it| snapshot.add(Kind::PodTemplate, it)),
            Err(error) => {
                terminal::note(&format!("the PodTemplate {namespace}/{name} is left out: {error}"))
            }
        }
    }
    for (namespace, name) in cron_jobs {
        match cluster.read_cron_job(&namespace, &name).await {
            Ok(cron_job) => cron_job.into_iter().for_each(|it| snapshot.add_cron_job(it)),
            Err(error) => {
                terminal::note(&format!("the CronJob {namespace}/{name} is left out: {error}"))
            }
        }
    }
    Ok(())
}

/// By a CapacityBuffer.
fn named_cron_job(object: &Value) -> Option<(String, String)> {
    let reference = Some(&object["spec"]["scalableRef"]).filter(|it| it["kind"] == "CronJob")?;
    Some((object["metadata"]["namespace"].as_str()?.into(), reference["name"].as_str()?.into()))
}

/// By a CapacityBuffer or a ProvisioningRequest.
fn named_templates(object: &Value) -> impl Iterator<Item = (String, String)> {
    let namespace = object["metadata"]["namespace"].as_str().unwrap_or_default();
    let pod_sets = object["spec"]["podSets"].as_array().into_iter().flatten();
    let holders = [&object["spec"], &object["status"]].into_iter().chain(pod_sets);
    holders.filter_map(move |it| {
        Some((namespace.to_owned(), it["podTemplateRef"]["name"].as_str()?.to_owned()))
    })
}
