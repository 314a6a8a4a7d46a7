//! Turns runs of pods and groups into a [`Problem`], by asking the world what fits where.

use windlass_fit::{NodeId, Verdict, World, wants_devices};
use windlass_model::{OrderedMap, OrderedSet, PodShape, Resources, Sym, names};
use windlass_solver::{DIMENSIONS, Item, Machine, Problem, Size};

use super::{
    Order, Supply,
    claimed::{self, Claimed},
    may_balance, needs_gpu_node,
};
use crate::{
    limits::GrowthLimits,
    pass::Pass,
    placer::Run,
    templates::{NodeTemplate, ZoneTemplate, alike},
};

/// Added to each price, as a share of the highest, so that fewer nodes win among equal costs.
const NODE_FEE: f64 = 1e-5;

pub(super) struct Market {
    pub problem: Problem,
    pub supply: Supply,
    /// The runs behind each item, with their counts.
    pub sources: Vec<Vec<(usize, u32)>>,
    /// The groups behind each machine, the preferred one first.
    pub outlets: Vec<Vec<usize>>,
}

/// A group that can sell.
struct Seller<'a> {
    group: usize,
    node_template: &'a NodeTemplate,
    price: f64,
    headroom: u32,
}

/// Some pods of a run, and how many of them a node of each seller takes.
pub(super) struct Batch {
    pub run: usize,
    count: u32,
    pub most: Vec<u32>,
}

/// A node's values for the topology keys of a shape.
type Domain<'a> = Vec<Option<&'a Sym>>;

impl Market {
    pub fn survey(
        order: &Order,
        supply: Supply,
        world: &mut World,
        growth_limits: &GrowthLimits,
        runs: &[Run],
    ) -> Self {
        let (pass, pods) = (order.pass, runs.iter().map(|it| it.left).sum());
        let seller = |group: &usize| {
            let node_template = pass.node_templates[*group].as_ref().ok()?;
            let divisible = !pass.inventory.groups[*group].group.options.zero_or_max;
            let price = pass.prices[*group].map(|_| pass.tariff.weighed(*group))?;
            let headroom = supply.of(pass, growth_limits, *group, pods);
            (divisible && headroom > 0).then_some(Seller {
                group: *group,
                node_template,
                price,
                headroom,
            })
        };
        let mut sellers: Vec<_> = order.groups.iter().filter_map(seller).collect();
        sellers.sort_by(|a, b| a.price.total_cmp(&b.price));

        let mut lots = probe(order, world, &sellers, runs);
        lots.retain(|lot| lot.most.iter().any(|most| *most > 0));
        let requests = runs.iter().flat_map(|run| run.pod.shape.requests.others());
        let mut devices: OrderedSet<_> = requests.map(|(name, _)| name.clone()).collect();
        let claimed = Claimed::weigh(pass, world, runs, &mut lots, &mut devices);
        let start = world.checkpoint();
        let most_nodes = sellers.iter().map(|it| it.headroom as usize).sum();
        let lots = lots.into_iter().flat_map(|it| split(it, world, &sellers, runs, most_nodes));
        let lots: Vec<_> = lots.collect();
        world.rollback(start);

        let mut kinds: OrderedMap<_, Vec<_>> = OrderedMap::default();
        let sells_gpus = sellers.iter().any(|it| it.node_template.footprint.gpu.is_some());
        for lot in &lots {
            let requests = &runs[lot.run].pod.shape.requests;
            // A cap holds for each run by itself, so capped runs are kept apart.
            let capped = lot.most.iter().any(|most| (1..u32::MAX).contains(most));
            let anchor = sells_gpus && needs_gpu_node(pass, world, &runs[lot.run].pod);
            let key = (
                claimed.of_run(lot.run, size(requests, &devices)),
                &lot.most,
                anchor,
                capped.then_some(lot.run),
            );
            kinds.entry(key).or_default().push((lot.run, lot.count));
        }
        let item =
            |((size, _, anchor, _), sources): (&(Size, _, bool, _), &Vec<(usize, u32)>)| Item {
                size: *size,
                count: sources.iter().map(|(_, count)| count).sum(),
                anchor: *anchor,
            };
        let problem = Problem { items: kinds.iter().map(item).collect(), machines: Vec::new() };
        let mut market = Self { problem, supply, sources: Vec::new(), outlets: Vec::new() };
        let highest = sellers.last().map_or(0.0, |it| it.price).max(1e-9);
        for (at, seller) in sellers.iter().enumerate() {
            let rooms =
                seller.node_template.zone_templates.iter().map(|it| size(&it.free, &devices));
            let machine = Machine {
                room: claimed.of_seller(at, rooms.fold([i64::MAX; DIMENSIONS], least)),
                price: seller.price / highest + NODE_FEE,
                limit: seller.headroom,
                most: kinds.keys().map(|(_, most, ..)| most[at]).collect(),
                needs_anchor: seller.node_template.footprint.gpu.is_some(),
            };
            market.offer(pass, seller, machine);
        }
        market.sources = kinds.into_values().collect();
        market
    }

    /// Adds a machine, or one more outlet for a known one.
    fn offer(&mut self, pass: &Pass, seller: &Seller, machine: Machine) {
        if machine.most.iter().all(|most| *most == 0) {
            return;
        }
        let is_same = |(known, outlets): &(&mut Machine, &mut Vec<usize>)| {
            let balanced = || {
                let model = pass.node_templates[outlets[0]].as_ref();
                pass.settings.scale_up.balance_similar_groups
                    && may_balance(machine.price, known.price)
                    && model
                        .is_ok_and(|it| alike(it, seller.node_template, &pass.settings.similarity))
            };
            // One reclaim can take all of a spot group.
            let diversified = || {
                let is_near = |at: usize| {
                    known.room[at].abs_diff(machine.room[at]) <= known.room[at].unsigned_abs() / 20
                };
                pass.tariff.are_spot_peers(outlets[0], seller.group)
                    && [0, 1, 4, 5].into_iter().all(is_near)
                    && machine.room[2] >= known.room[2] / 2
            };
            let equal = known.room == machine.room && known.price == machine.price;
            (known.needs_anchor, &known.most) == (machine.needs_anchor, &machine.most)
                && (equal || balanced() || diversified())
        };
        match self.problem.machines.iter_mut().zip(&mut self.outlets).find(is_same) {
            Some((known, outlets)) => {
                known.room = least(known.room, machine.room);
                known.limit = known.limit.saturating_add(machine.limit);
                outlets.push(seller.group);
            }
            None => {
                self.problem.machines.push(machine);
                self.outlets.push(vec![seller.group]);
            }
        }
    }
}

fn least(a: Size, b: Size) -> Size {
    std::array::from_fn(|at| a[at].min(b[at]))
}

/// Devices beyond the first two are left to the world's own check.
fn size(it: &Resources, devices: &OrderedSet<Sym>) -> Size {
    let device = |at| devices.get_index(at).map_or(0, |name| it.other(name));
    [it.cpu, it.memory, it.pods, it.ephemeral_storage, device(0), device(1)].map(|it| it.max(0))
}

/// One lot for each run. Nobody chooses the zone of a group's next node, so what counts is what
/// each of its zones takes.
fn probe(order: &Order, world: &mut World, sellers: &[Seller], runs: &[Run]) -> Vec<Batch> {
    let lot = |(run, it): (usize, &Run)| Batch { run, count: it.left, most: Vec::new() };
    let mut lots: Vec<_> = runs.iter().enumerate().map(lot).filter(|it| it.count > 0).collect();
    for seller in sellers {
        for lot in &mut lots {
            let usable = (order.may_use)(seller.group, &runs[lot.run].pod.shape);
            lot.most.push(if usable { u32::MAX } else { 0 });
        }
        for zone_template in &seller.node_template.zone_templates {
            let start = world.checkpoint();
            let node = zone_template.add_to(world);
            for lot in &mut lots {
                if let Some(most @ 1..) = lot.most.last_mut() {
                    *most = most_on(order.pass, world, &runs[lot.run], node).min(*most);
                }
            }
            world.rollback(start);
        }
    }
    lots
}

/// How many pods of a run an empty node takes for all that is not a resource.
fn most_on(pass: &Pass, world: &mut World, run: &Run, node: NodeId) -> u32 {
    let shape = &run.pod.shape;
    let is_wide = wide_keys(shape).next().is_some();
    match world.verdict(&run.pod, node) {
        Verdict::NotYet if is_wide => {}
        Verdict::Fits => {}
        _ => return 0,
    }
    if wants_devices(pass.cluster, shape) {
        return claimed::most_on(world, run, node).min(most_by_rules(world, run, node, is_wide));
    }
    most_by_rules(world, run, node, is_wide)
}

fn most_by_rules(world: &mut World, run: &Run, node: NodeId, is_wide: bool) -> u32 {
    let shape = &run.pod.shape;
    let exclusive = !shape.host_ports.is_empty() || !shape.anti_affinity.is_empty();
    if is_wide {
        let by_host = shape.spread.iter().filter(|it| it.topology_key == names::HOSTNAME);
        return by_host.map(|it| it.max_skew).fold(if exclusive { 1 } else { u32::MAX }, u32::min);
    }
    if !exclusive && shape.spread.is_empty() && shape.disks.is_empty() && run.pod.claims.is_empty()
    {
        return u32::MAX;
    }
    let (start, mut trial) = (world.checkpoint(), Run::new(run.pod.clone(), run.left));
    trial.fill(world, node);
    world.rollback(start);
    trial.placed.len() as u32
}

/// The topology keys of its rules that span many nodes, such as the zone's.
fn wide_keys(shape: &PodShape) -> impl Iterator<Item = &Sym> {
    let terms = shape.affinity.iter().chain(&shape.anti_affinity).map(|it| &it.topology_key);
    let keys = terms.chain(shape.spread.iter().map(|it| &it.topology_key));
    keys.filter(|key| **key != names::HOSTNAME)
}

fn domain<'a>(shape: &PodShape, zone_template: &'a ZoneTemplate) -> Domain<'a> {
    wide_keys(shape).map(|key| zone_template.node.labels.get(key)).collect()
}

/// Finds by a trial how a lot's rules divide it among zones and the like, and makes a lot of each
/// part. The trial stays in the world, since later lots may have rules about this one.
fn split(
    mut lot: Batch,
    world: &mut World,
    sellers: &[Seller],
    runs: &[Run],
    most_nodes: usize,
) -> Vec<Batch> {
    let shape = &runs[lot.run].pod.shape;
    if wide_keys(shape).next().is_none() {
        return vec![lot];
    }
    let (mut models, mut spanning) = (OrderedMap::<Domain, &ZoneTemplate>::default(), false);
    for (seller, _) in sellers.iter().zip(&lot.most).filter(|(_, most)| **most > 0) {
        let zone_templates = &seller.node_template.zone_templates;
        for zone_template in zone_templates {
            models.entry(domain(shape, zone_template)).or_insert(zone_template);
            spanning |= domain(shape, zone_template) != domain(shape, &zone_templates[0]);
        }
    }
    let mut run = Run::new(runs[lot.run].pod.clone(), lot.count);
    let mut domains = OrderedMap::default();
    // A zone without nodes does not count for spread yet. But the next purchase may go there, and
    // would undo a plan that had left it out.
    let is_spread = shape.spread.iter().any(|it| it.topology_key != names::HOSTNAME);
    if is_spread && !spanning && (2..=most_nodes).contains(&models.len()) {
        domains.extend(models.values().enumerate().map(|(at, it)| (it.add_to(world), at)));
        domains.keys().for_each(|node| _ = run.fill(world, *node));
        run.revisit(world);
    }
    let mut before = u32::MAX;
    while run.left > 0 && run.left < before && domains.len() < most_nodes {
        before = run.left;
        for (at, zone_template) in models.values().enumerate() {
            let (start, node) = (world.checkpoint(), zone_template.add_to(world));
            if world.verdict(&run.pod, node) == Verdict::Fits {
                domains.insert(node, at);
                run.fill(world, node);
                run.revisit(world);
                break;
            }
            world.rollback(start);
        }
    }
    let mut counts = vec![0; models.len()];
    run.placed.iter().for_each(|node| counts[domains[node]] += 1);
    if spanning {
        // The cloud takes zones in turn, so enough nodes reach them all.
        let largest = counts.iter().copied().max().unwrap_or(0);
        lot.most.iter_mut().for_each(|most| *most = largest.min(*most));
        lot.count -= run.left;
        return if lot.count > 0 { vec![lot] } else { Vec::new() };
    }
    let part = |(place, count): (&Domain, u32)| {
        let is_there = |it: &Seller| domain(shape, &it.node_template.zone_templates[0]) == *place;
        let most =
            sellers.iter().zip(&lot.most).map(|(it, most)| if is_there(it) { *most } else { 0 });
        Batch { run: lot.run, count, most: most.collect() }
    };
    models.keys().zip(counts).filter(|(_, count)| *count > 0).map(part).collect()
}
