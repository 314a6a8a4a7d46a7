//! `windlass snapshot`: a live cluster and its groups, saved as a scenario. It only reads.

use std::fs;

use jiff::Timestamp;
use windlass_cloud::{Cloud, PriceBook};
use windlass_engine::{ClusterError, Settings};
use windlass_flags::{Flags, Split};
use windlass_kube::{KubeCluster, api_path, is_optional, older_path};
use windlass_model::{Group, Kind, OrderedSet};
use windlass_plan::Expander;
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
    let Settings { namespace, expanders, planner, .. } = flags.settings();
    // Installations without the priority expander may not read its ConfigMap.
    let is_read =
        |kind: &Kind| *kind != Kind::PriorityConfig || expanders.contains(&Expander::Priority);
    for kind in Kind::ALL.into_iter().filter(is_read).filter(|kind| *kind != Kind::Buffer) {
        add_all(&mut snapshot, &cluster, kind, &namespace).await?;
    }
    if planner.buffers.are_followed()
        && let Err(error) = add_buffers(&mut snapshot, &cluster).await
    {
        terminal::note(&format!("CapacityBuffers or their templates are left out: {error}"));
    }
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

/// Saves only the PodTemplates that they name.
async fn add_buffers(snapshot: &mut Snapshot, cluster: &KubeCluster) -> Result<(), ClusterError> {
    let mut buffers = Vec::new();
    let listed = cluster.list_json(&api_path(Kind::Buffer, ""), |it| buffers.push(it)).await;
    if let (Err(_), Some(path)) = (listed, older_path(Kind::Buffer)) {
        cluster.list_json(&path, |it| buffers.push(it)).await?;
    }
    let mut templates = OrderedSet::default();
    for buffer in buffers {
        let namespace = buffer["metadata"]["namespace"].as_str().unwrap_or_default();
        let names = ["spec", "status"].map(|part| buffer[part]["podTemplateRef"]["name"].as_str());
        templates
            .extend(names.into_iter().flatten().map(|it| (namespace.to_owned(), it.to_owned())));
        snapshot.add(Kind::Buffer, buffer);
    }
    for (namespace, name) in templates {
        if let Some(template) = cluster.read_pod_template(&namespace, &name).await? {
            snapshot.add_pod_template(template);
        }
    }
    Ok(())
}

async fn add_all(
    snapshot: &mut Snapshot,
    cluster: &KubeCluster,
    kind: Kind,
    namespace: &str,
) -> Result<(), Failure> {
    let path = api_path(kind, namespace);
    match cluster.list_json(&path, |object| snapshot.add(kind, object)).await {
        Ok(()) => {}
        Err(error) if is_optional(kind) => terminal::note(&format!("{path} is left out: {error}")),
        Err(error) => return Err(Failure::Fatal(format!("cannot list {path}: {error}"))),
    }
    Ok(())
}
