//! Tries sets of groups, in a bounded number of simulations.

use windlass_engine::Settings;
use windlass_model::{GroupId, Object, OrderedSet};
use windlass_plan::worth;
use windlass_sim::{GroupSpec, Manifest, Report, Scenario, Workload};

use crate::{
    Addition, Advice, Offer, Outcome, Removal,
    group::Known,
    rebuild::{Rebuild, covered},
};

/// The types that get a simulation of their own, and the most that are advised.
const SHORTLIST: usize = 5;
const MOST_TYPES: usize = 3;
/// No advised node is so large that fewer of them would hold the whole cluster.
const FEWEST_NODES: i64 = 3;
/// The share of the cost that a further type must save.
const LEAST_SAVING: f64 = 0.02;
/// Two runs on equally good groups may differ by this share.
const NOISE: f64 = 0.005;
/// An empty group is worth dropping if it costs this many times as much as another, for its size.
const OVERPRICED: f64 = 1.1;

/// One instance type for one purpose, in every zone that has a group to copy.
type Choice<'a> = Vec<&'a Offer>;

/// Every group of `scenario` has a price, and `settings` choose by price.
pub fn advise(scenario: &Scenario, settings: &Settings, offers: &[Offer]) -> Advice {
    let (rebuild, first) = Rebuild::new(scenario, settings);
    let with = |added: &[&Offer], dropped: &[GroupId]| {
        let kept = rebuild.groups().iter().filter(|it| !dropped.contains(&it.group.id));
        Vec::from_iter(kept.chain(added.iter().map(|it| &it.spec)).cloned())
    };
    let cores = |it: Known| i64::from(peak(&first, it.spec)) * it.allocatable().cpu / 1000;
    let largest = Known::all(&scenario.groups).map(cores).sum::<i64>() / FEWEST_NODES;
    let is_modest =
        |it: &&Offer| i64::from(it.machine.cpus) <= largest.max(it.like_type.cpus.into());
    let offers = Vec::from_iter(offers.iter().filter(is_modest));
    let mut choices = match offers[..] {
        [] => Vec::new(),
        _ => shortlist(&offers, &rebuild.run(with(&offers, &[]))),
    };
    let (mut added, mut best) = (Vec::new(), first.clone());
    for _ in 0..MOST_TYPES {
        let runs = choices.iter().map(|it| rebuild.run(with(&[&added[..], it].concat(), &[])));
        let better =
            runs.enumerate().filter(|(_, it)| costs_at_most(it, &best, 1.0 - LEAST_SAVING));
        let Some((at, run)) = better.min_by(|a, b| cost(&a.1).total_cmp(&cost(&b.1))) else {
            break;
        };
        added.extend(choices.remove(at));
        best = run;
    }
    let mut dropped = droppable(scenario, &with(&added, &[]), &best);
    if !dropped.is_empty() {
        match rebuild.run(with(&added, &dropped)) {
            run if costs_at_most(&run, &best, 1.0 + NOISE) => best = run,
            _ => dropped.clear(),
        }
    }
    let hourly =
        |it: &GroupSpec| f64::from(it.group.desired) * it.group.options.price.unwrap_or(0.0);
    let running = scenario.groups.iter().map(hourly).fold(0.0, |sum, it| sum + it);
    let removed = scenario.groups.iter().filter(|it| dropped.contains(&it.group.id));
    Advice {
        version: Advice::VERSION,
        simulated_seconds: first.duration_seconds,
        types_tried: grouped(&offers).len(),
        running_per_hour: (running - covered(scenario, &|it| it.desired.into())).max(0.0),
        has_commitments: scenario
            .price_file
            .as_ref()
            .is_some_and(|it| !it.commitments(&[]).is_empty()),
        saving_per_hour: Outcome::from(&first).per_hour - Outcome::from(&best).per_hour,
        current: Outcome::from(&first),
        advised: Outcome::from(&best),
        add: added.iter().map(|it| Addition::new(it, peak(&best, &it.spec))).collect(),
        drop: removed.map(Removal::from).collect(),
    }
}

fn cost(report: &Report) -> f64 {
    report.cost.unwrap_or_default()
}

fn costs_at_most(run: &Report, other: &Report, share: f64) -> bool {
    run.pods.still_waiting <= other.pods.still_waiting && cost(run) < cost(other) * share
}

fn peak(report: &Report, spec: &GroupSpec) -> u32 {
    report.groups.iter().find(|it| spec.group.id == *it.id).map_or(0, |it| it.nodes.peak)
}

fn grouped<'a>(offers: &[&'a Offer]) -> Vec<Choice<'a>> {
    let mut choices: Vec<Choice> = Vec::new();
    for &offer in offers {
        let is_same =
            |it: &&mut Choice| it[0].machine == offer.machine && it[0].purpose == offer.purpose;
        match choices.iter_mut().find(is_same) {
            Some(choice) => choice.push(offer),
            None => choices.push(vec![offer]),
        }
    }
    choices
}

/// What most was spent on when all could be had.
fn shortlist<'a>(offers: &[&'a Offer], free_choice: &Report) -> Vec<Choice<'a>> {
    let spent = |choice: &Choice| -> f64 {
        let groups = free_choice.groups.iter();
        groups
            .filter(|it| choice.iter().any(|offer| offer.spec.group.id == *it.id))
            .filter_map(|it| it.cost)
            .sum()
    };
    let mut choices = Vec::from_iter(grouped(offers).into_iter().map(|it| (spent(&it), it)));
    choices.sort_by(|a, b| b.0.total_cmp(&a.0));
    choices.into_iter().take(SHORTLIST).filter(|it| it.0 > 0.0).map(|it| it.1).collect()
}

/// The groups that cost money and that nothing chose, where a group in use can do their job. More
/// spot groups are safer than fewer, so one stays unless its minimum costs money.
fn droppable(scenario: &Scenario, advised: &[GroupSpec], run: &Report) -> Vec<GroupId> {
    let rate = |it: Known| it.price() / worth(&it.allocatable());
    let is_chosen = |it: &Known| peak(run, it.spec) > it.spec.group.min;
    let unchosen = Known::all(&scenario.groups).filter(|it| !is_chosen(it) && it.price() > 0.0);
    let shapes = OrderedSet::from_iter(scenario.objects.iter().filter_map(|it| match it {
        Manifest::Workload(Workload { pod, .. })
        | Manifest::Object(Object::Pod(pod))
        | Manifest::Template(pod) => (!pod.is_node_bound()).then_some(&pod.shape),
        _ => None,
    }));
    let is_replaced = |old: &Known| {
        let (group, is_spot) = (&old.spec.group, old.purpose().is_spot);
        Known::all(advised).filter(is_chosen).any(|new| {
            let is_overpriced = rate(*old) > rate(new) * OVERPRICED;
            (group.min > 0 || !is_spot && (group.desired > 0 || is_overpriced))
                && new.can_replace(*old, shapes.iter().map(|it| &***it))
        })
    };
    unchosen.filter(is_replaced).map(|it| it.spec.group.id.clone()).collect()
}
