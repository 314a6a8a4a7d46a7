//! How far each group, and the cluster, may still grow.

use std::rc::Rc;

use windlass_plan::{Footprint, Obstacle, Problem, Totals};

use super::quotas::QuotaRoom;
use crate::{inventory::GroupFacts, limits, pass::Pass};

/// Added to the count of a zone that the cloud passes over, so that it is never the emptiest.
const SKIPPED: u32 = u32::MAX / 2;

#[derive(Clone)]
pub(crate) struct GrowthLimits {
    /// Shared, since every trial starts from a copy and grows few groups.
    stocks: Vec<Rc<Stock>>,
    /// Why each group cannot grow at all in this pass.
    closed: Rc<[Option<Obstacle>]>,
    totals: Totals,
    quotas: QuotaRoom,
    taken: u32,
    /// The limit on one pass is lifted, for a purchase that cannot be made in parts.
    is_unpaced: bool,
    /// A group, and the size at which the present round leaves it.
    pub cap: Option<(usize, u32)>,
}

#[derive(Clone, Default)]
struct Stock {
    size: u32,
    /// Instances per zone template, planned ones included.
    zones: smallvec::SmallVec<[u32; 4]>,
    /// The zones that are tried with one node, each with the count that it began with.
    doubted: smallvec::SmallVec<[(usize, u32); 1]>,
}

impl GrowthLimits {
    pub fn new(pass: &Pass) -> Self {
        let (mut stocks, mut closed) = (Vec::new(), Vec::new());
        for (index, facts) in pass.inventory.groups.iter().enumerate() {
            let mut stock = Stock { size: facts.desired, ..Stock::default() };
            if let Ok(node_template) = &pass.node_templates[index] {
                stock.zones.resize(node_template.zone_templates.len(), 0);
                for instance in facts.group.live() {
                    stock.zones[node_template.in_zone(instance.zone.as_ref())] += 1;
                }
                let doubted =
                    facts.launches.doubted_zones.iter().map(|it| node_template.in_zone(Some(it)));
                stock.doubted.extend(doubted.map(|zone| (zone, stock.zones[zone])));
                for (zone_template, count) in
                    node_template.zone_templates.iter().zip(&mut stock.zones)
                {
                    if zone_template
                        .zone
                        .as_ref()
                        .is_some_and(|it| facts.launches.skipped_zones.contains(it))
                    {
                        *count += SKIPPED;
                    }
                }
            }
            stocks.push(Rc::new(stock));
            closed.push(closure(pass, index, facts));
        }
        Self {
            stocks,
            closed: closed.into(),
            totals: limits::committed(pass),
            quotas: QuotaRoom::new(pass),
            taken: 0,
            is_unpaced: false,
            cap: None,
        }
    }

    /// Only the first purchase of a pass may pass its limit.
    pub fn set_indivisible(&mut self, is_indivisible: bool) {
        self.is_unpaced = is_indivisible && self.taken == 0;
    }

    pub fn size(&self, group: usize) -> u32 {
        self.stocks[group].size
    }

    /// Why a group cannot grow by its next step, which for a zero-or-max group is all the way.
    pub fn obstacle(&self, pass: &Pass, group: usize) -> Option<Obstacle> {
        if let Some(obstacle) = &self.closed[group] {
            return Some(obstacle.clone());
        }
        let definition = pass.inventory.groups[group].group;
        let headroom = definition.max.saturating_sub(self.size(group));
        if headroom == 0 || self.cap == Some((group, self.size(group))) {
            return Some(Obstacle::AtMaximum(definition.max));
        }
        let whole = definition.options.zero_or_max;
        let footprint = &pass.node_templates[group].as_ref().ok()?.footprint;
        let step = if whole { headroom } else { 1 };
        let limit = self.totals.ceiling(footprint, step, &pass.settings.limits);
        if let Some(limit) = limit.or_else(|| self.quotas.ceiling(pass, group, footprint, step)) {
            return Some(Obstacle::ClusterLimit(limit));
        }
        let most = pass.settings.scale_up.max_nodes_per_scale_up;
        (most > 0 && self.taken >= most && !whole && !self.is_unpaced)
            .then_some(Obstacle::PassLimit(most))
    }

    /// Whether the cluster's limits would allow a group its next step if these nodes were gone.
    pub fn could_grow_without(&self, pass: &Pass, group: usize, nodes: &[Footprint]) -> bool {
        let mut lighter = self.clone();
        nodes.iter().for_each(|node| lighter.totals.add(node, -1));
        lighter.obstacle(pass, group).is_none()
    }

    /// Whether two groups would add their next nodes in the same order of zones, and, if either
    /// reaches a limit with so many, stop at the same one.
    pub fn grow_alike(&self, pass: &Pass, groups: [usize; 2], nodes: u32) -> bool {
        let [zones, other_zones] = groups.map(|group| {
            let zones = &self.stocks[group].zones;
            let least = zones.iter().copied().min().unwrap_or(0);
            zones.iter().map(move |count| count - least)
        });
        // A packing looks past its last node until it has been to every zone.
        let lead = zones.clone().filter(|it| *it < SKIPPED / 2).max().unwrap_or(0);
        let reach = nodes + zones.len() as u32 * (lead + 1);
        let [headroom, other_headroom] = groups
            .map(|it| pass.inventory.groups[it].group.max.saturating_sub(self.size(it)).min(reach));
        let footprints =
            groups.map(|it| pass.node_templates[it].as_ref().ok().map(|it| &it.footprint));
        let stays_within = |it| self.totals.ceiling(it, reach, &pass.settings.limits).is_none();
        let [takes_zone, other_takes_zone] =
            groups.map(|it| pass.inventory.groups[it].group.takes_zone);
        (headroom, takes_zone) == (other_headroom, other_takes_zone)
            && groups
                .iter()
                .all(|it| self.stocks[*it].doubted.is_empty() && !self.quotas.covers(*it))
            && zones.eq(other_zones)
            && (footprints[0] == footprints[1]
                || footprints.into_iter().flatten().all(stays_within))
    }

    /// The zone template of a group's next node: clouds fill the emptiest zone first.
    pub fn next_zone(&self, group: usize) -> usize {
        let zones = self.stocks[group].zones.iter().enumerate();
        zones.min_by_key(|(_, count)| **count).map_or(0, |(zone, _)| zone)
    }

    /// A group's zones in which a node can be had, the emptiest first.
    pub fn open_zones(&self, group: usize) -> Vec<usize> {
        let counts = &self.stocks[group].zones;
        let mut zones = Vec::from_iter((0..counts.len()).filter(|it| self.is_open(group, *it)));
        zones.sort_by_key(|it| counts[*it]);
        zones
    }

    pub fn is_open(&self, group: usize, zone: usize) -> bool {
        let Stock { zones, doubted, .. } = &*self.stocks[group];
        zones[zone] < SKIPPED / 2
            && doubted.iter().all(|(it, at_first)| *it != zone || zones[zone] <= *at_first)
    }

    /// Gives a zone, by default the next, to a node that is already counted in the group's size.
    pub fn assign_zone(&mut self, group: usize, zone: Option<usize>) -> usize {
        let zone = zone.unwrap_or_else(|| self.next_zone(group));
        Rc::make_mut(&mut self.stocks[group]).zones[zone] += 1;
        zone
    }

    /// Adds a node to a group that has no obstacle, and gives its zone.
    pub fn take(&mut self, pass: &Pass, group: usize) -> usize {
        self.take_in(pass, group, None)
    }

    pub fn take_in(&mut self, pass: &Pass, group: usize, zone: Option<usize>) -> usize {
        self.count(pass, group, 1);
        self.assign_zone(group, zone)
    }

    pub fn give_back(&mut self, pass: &Pass, group: usize, zone: usize) {
        self.count(pass, group, -1);
        // A template's own zone label can name another zone than the one that was taken.
        let count = &mut Rc::make_mut(&mut self.stocks[group]).zones[zone];
        *count = count.saturating_sub(1);
    }

    fn count(&mut self, pass: &Pass, group: usize, change: i32) {
        Rc::make_mut(&mut self.stocks[group]).size = self.size(group).saturating_add_signed(change);
        self.taken = self.taken.saturating_add_signed(change);
        if let Ok(node_template) = &pass.node_templates[group] {
            self.totals.add(&node_template.footprint, change.into());
            self.quotas.add(pass, group, change.into());
        }
    }
}

fn closure(pass: &Pass, index: usize, facts: &GroupFacts) -> Option<Obstacle> {
    let no_template =
        || pass.node_templates[index].as_ref().err().cloned().map(Problem::NoTemplate);
    let unreadable = || facts.known.fault().cloned().map(Problem::Unreadable);
    let shifted = || {
        let (zones, all) = (&facts.group.lifecycle.shifted_zones, &pass.node_templates[index]);
        let mut all = all.iter().flat_map(|it| &it.zone_templates).map(|it| it.zone.as_ref());
        all.all(|zone| zone.is_some_and(|it| zones.contains(it)))
            .then(|| Problem::ZonalShift(zones.clone()))
    };
    if let Some(problem) =
        facts.other_cluster().or_else(no_template).or_else(unreadable).or_else(shifted)
    {
        Some(Obstacle::Problem(problem))
    } else if let Some((cause, left)) = facts.launches.backoff.clone() {
        Some(Obstacle::Backoff { cause, left })
    } else if facts.group.launches_suspended {
        Some(Obstacle::LaunchesSuspended)
    } else if facts.launches.given_up {
        Some(Obstacle::Unmet(facts.unlaunched))
    } else {
        (!facts.healthy).then_some(Obstacle::Unhealthy { unready: facts.counts.unready })
    }
}
