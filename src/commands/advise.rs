//! `windlass advise`: which node groups to add or drop. It only reads.

use std::{sync::Arc, time::Duration};

use windlass_advise::Offer;
use windlass_cloud::{Cloud, PriceFile};
use windlass_engine::Settings;
use windlass_flags::Split;
use windlass_model::{Group, GroupId, MachineType, OrderedMap, some_groups};
use windlass_sim::{GroupSpec, Scenario, ScenarioFile};

use super::{
    Opt,
    simulate::{self, Output},
    snapshot,
};
use crate::{Failure, connect, terminal};

pub const OPTIONS: &[Opt] = &[
    ("snapshot", "FILE", "Advises on a saved cluster or a scenario instead of the live one."),
    ("output", "FORMAT", "text, which is the default, or json."),
];

/// These win over the controller's flags.
const FIXED: [&str; 2] = ["--expander=price", "--dry-run=false"];
/// A shorter run would be over before its nodes had started.
const SHORTEST_RUN: Duration = Duration::from_mins(30);

pub fn run(args: &Split) -> Result<(), Failure> {
    let output = Output::of(args)?;
    let (mut scenario, settings, mut offers) = match args.option("snapshot") {
        Some(path) => prepare(simulate::load(path)?, &args.flags)?,
        None => connect::block_on(read_cluster(&args.flags))?,
    };
    if let Some(prices) = scenario.price_file.take() {
        offers.iter_mut().for_each(|it| apply_rules(&prices, &scenario.groups, it));
        scenario.price_file = Some(prices.only_commitments().into());
    }
    let advice = windlass_advise::advise(&scenario, &settings, &offers);
    terminal::print(&match output {
        Output::Text => terminal::escape_lines(&advice.lines()),
        Output::Json => terminal::pretty_json(&advice)?,
    })
}

fn prepare(
    mut file: ScenarioFile,
    flags: &[String],
) -> Result<(Scenario, Settings, Vec<Offer>), Failure> {
    let others = flags.iter().filter(|it| !it.starts_with("--expander=")).cloned();
    let settings =
        simulate::prepare(&mut file, &Vec::from_iter(others.chain(FIXED.map(String::from))))?;
    file.scenario.duration = file.scenario.duration.max(SHORTEST_RUN);
    let estimated = windlass_advise::estimate_prices(&mut file.scenario.groups);
    if !estimated.is_empty() {
        terminal::note(&format!("the price is an estimate for {}", some_groups(&estimated)));
    }
    let offers = windlass_advise::offers(&file.scenario.groups, &catalog);
    Ok((file.scenario, settings, offers))
}

/// The group that an offer copies, as if it had these types.
fn with_types(groups: &[GroupSpec], offer: &Offer, types: &[&MachineType]) -> Option<Group> {
    let mut group = groups.iter().find(|it| it.group.id == offer.like)?.group.clone();
    let template = Arc::make_mut(group.template.as_mut().ok()?);
    template.instance_types = types.iter().map(|it| it.name.clone()).collect();
    Some(group)
}

/// An offer has the price of its model's rule so far. A rule for its own type replaces that.
fn apply_rules(prices: &PriceFile, groups: &[GroupSpec], offer: &mut Offer) {
    let ask =
        |types: &[&MachineType], listed| prices.price(&with_types(groups, offer, types)?, listed);
    let factor = |it| ask(&[it], Some(1.0)).filter(|_| ask(&[it], None).is_none()).unwrap_or(1.0);
    let own = ask(&[&offer.machine], None).filter(|it| Some(*it) != ask(&[], None));
    let ratio = factor(&offer.machine) / factor(&offer.like_type);
    let price = &mut offer.spec.group.options.price;
    *price = own.or(price.map(|it| it * ratio));
    offer.is_quoted |= own.is_some();
}

/// No two clouds name their types alike.
fn catalog(name: &str) -> Vec<MachineType> {
    [windlass_aws::related_types, windlass_azure::related_types, windlass_gce::related_types]
        .map(|related| related(name))
        .concat()
}

async fn read_cluster(args: &[String]) -> Result<(Scenario, Settings, Vec<Offer>), Failure> {
    let flags = windlass_flags::parse(&[&["--fetch-prices=true".into()], args].concat())?;
    connect::check_provider(&flags)?;
    let cloud = connect::cloud(&flags, None).await?;
    let text = snapshot::take(&flags, &*cloud).await?;
    let file = ScenarioFile::read(text.as_bytes()).map_err(|error| {
        let mistake = error.in_file("the cluster's snapshot");
        Failure::Fatal(format!(
            "{mistake}; save it with windlass snapshot, edit it, and give --snapshot"
        ))
    })?;
    let (mut scenario, settings, mut offers) = prepare(file, &[])?;
    scenario.price_file = simulate::price_file(&flags)?;
    if flags.settings().fetches_prices() && connect::has_catalog(&flags) {
        quote(&*cloud, &scenario.groups, &mut offers).await;
    }
    Ok((scenario, settings, offers))
}

/// A call takes each group once, so the offers go in rounds. A type that the cloud does not price,
/// where it prices the group's own, is not sold there.
async fn quote(cloud: &dyn Cloud, groups: &[GroupSpec], offers: &mut Vec<Offer>) {
    let mut queues: OrderedMap<GroupId, Vec<Offer>> = OrderedMap::default();
    offers.drain(..).for_each(|it| queues.entry(it.like.clone()).or_default().push(it));
    let prices = async |wanted: Vec<(&Offer, &MachineType)>| {
        let as_group = |(offer, machine)| with_types(groups, offer, &[machine]);
        OrderedMap::from_iter(
            cloud.prices(&Vec::from_iter(wanted.into_iter().filter_map(as_group))).await,
        )
    };
    let own = prices(queues.values().map(|it| (&it[0], &it[0].like_type)).collect()).await;
    let own = |id: &GroupId| own.get(id)?.clone().ok().filter(|it| *it > 0.0);
    for (_, unpriced) in queues.iter_mut().filter(|(id, _)| own(id).is_none()) {
        offers.append(unpriced);
    }
    while let round = Vec::from_iter(queues.values_mut().filter_map(Vec::pop))
        && !round.is_empty()
    {
        let quotes = prices(round.iter().map(|it| (it, &it.machine)).collect()).await;
        for mut offer in round {
            match (quotes.get(&offer.like), own(&offer.like)) {
                (Some(Ok(price)), Some(own)) if *price > 0.0 => offer.quote(price / own),
                (Some(Err(error)), _) if error.code == windlass_provider::NOT_LISTED => continue,
                _ => {}
            }
            offers.push(offer);
        }
    }
}
