//! Every scaling decision, with typed reasons. This crate does no I/O and never reads a clock.
//!
//! A pass has three steps, and each returns what it decided. The modules are listed so that each
//! uses only those before it.

mod dra;
mod placer;
mod provider_id;
mod sorted;
mod time;

mod snapshot;

mod per_group;

mod launches;

mod inventory;

mod displaced;
mod templates;

mod prices;

mod pass;

mod demand;
mod limits;

mod buffers;
mod cleanup;
mod mix;
mod requests;

mod forecast;
mod proactive;

mod provisioning;

mod disruption;
mod steering;

mod state;

mod report;

pub use disruption::{DrainJudge, Fate, JobPods, Pdbs, holds};
pub use inventory::taint_type;
pub use provider_id::{machine_name, provider_aliases, provider_key};
pub use provisioning::{ExpanderChain, Priorities};
pub use snapshot::{KnownGroup, Snapshot};
pub use state::{Memory, Resumed, StateError, StoredState};
pub use time::{Moment, Now};
use windlass_fit::{Checkpoint, World};
use windlass_model::Node;
use windlass_plan::{Action, Notice, Plan, Settings};

use crate::{
    disruption::Sandbox, inventory::InventoryTaker, pass::Pass, provisioning::Provisioned,
    time::Timers,
};

/// Decides what to do and says why. `memory` afterwards takes the plan's actions as under way,
/// until each one's outcome is [recorded](Memory::record).
pub fn plan(
    snapshot: &Snapshot,
    memory: &mut Memory,
    settings: &Settings,
    now: Now,
    chooser: &mut ExpanderChain,
) -> Plan {
    take_inventory(snapshot, memory, settings, now, chooser).provision(chooser).disrupt()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Inventory,
    ScaleUp,
    ScaleDown,
}

/// A pass that knows the state of every node, instance and launch.
pub struct AfterInventory<'a> {
    pass: Pass<'a>,
    world: World<'a>,
    memory: &'a mut Memory,
    notices: Vec<Notice>,
}

/// A pass that has decided what to buy.
pub struct AfterProvisioning<'a> {
    earlier: AfterInventory<'a>,
    /// The world before any pending pod was placed in it.
    start: Checkpoint,
    provisioned: Provisioned,
    actions: Vec<Action>,
}

/// The first step of [`plan`].
pub fn take_inventory<'a>(
    snapshot: &Snapshot<'a>,
    memory: &'a mut Memory,
    settings: &'a Settings,
    now: Now,
    chooser: &ExpanderChain,
) -> AfterInventory<'a> {
    let (cluster, timers) = (snapshot.cluster, Timers::new(now));
    let mut world = World::new(cluster, settings.pods.expendable_priority_cutoff);
    let (started, is_first) = memory.follow(snapshot, now);
    let groups = memory.templates.values().zip(snapshot.groups);
    let devices =
        Vec::from_iter(groups.map(|(it, known)| Vec::from_iter(it.devices(&known.group))));
    let has_devices = |index: usize, node: &Node| {
        let has = |it| node.allocatable.get(it) > 0 || dra::stands_in_for(cluster, &node.pools, it);
        devices[index].iter().all(has)
            && !(memory.templates[index].awaits_pools && node.pools.is_empty())
            && templates::missing_driver(memory.templates[index].pools(), node).is_none()
    };
    let awaits_taint = |index: usize, node: &Node| {
        memory.templates[index].awaits_taint(node, cluster, &settings.nodes, &timers)
    };
    let taker = InventoryTaker {
        snapshot,
        settings,
        timers: &timers,
        started: started.moment,
        removing: memory.disruption.under_way.removing().cloned().collect(),
        has_devices: &has_devices,
        awaits_taint: &awaits_taint,
        memory: &mut memory.inventory,
        launches: &mut memory.launches,
    };
    let (inventory, notices) = taker.take(&world);
    let (node_templates, redefined) =
        templates::node_templates(cluster, &inventory, &mut memory.templates, &settings.nodes, now);
    let ids = || snapshot.groups.iter().map(|it| &it.group.id);
    let prices = prices::prices(snapshot.prices, &inventory, &node_templates);
    let by_price = chooser.mixes() || settings.replacement.enabled;
    let pass = Pass {
        cluster,
        cluster_unchanged: snapshot.cluster_unchanged,
        started,
        is_first,
        halt: pass::halt(snapshot, &inventory, settings),
        pause: snapshot.pause,
        group_indexes: ids().cloned().zip(0..).collect(),
        tariff: prices::Tariff::new(snapshot.prices, &prices, &inventory, &node_templates),
        prices,
        ranks: ids().map(|id| chooser.rank(id)).collect(),
        by_price,
        steers: settings.steer_pods.unwrap_or(by_price) && !settings.dry_run,
        filling_since: memory.steering.filling_since(&timers),
        prices_loading: snapshot.prices.loading,
        displaced: displaced::find(cluster, &inventory, settings, &timers),
        inventory,
        node_templates,
        redefined,
        settings,
        timers,
    };
    pass.settle_world(&mut world);
    AfterInventory { pass, world, memory, notices }
}

impl<'a> AfterInventory<'a> {
    /// The second step: gives back capacity that will never be a node, and buys what is lacking.
    pub fn provision(mut self, chooser: &mut ExpanderChain) -> AfterProvisioning<'a> {
        let Self { pass, world, memory, notices } = &mut self;
        let (start, now) = (world.checkpoint(), pass.timers.now);
        let mut actions = cleanup::decide(pass, &memory.launches);
        let dispensable = &memory.disruption.survey.dispensable;
        let memories = (&mut memory.provisioning, &mut memory.forecast);
        let provisioned = provisioning::decide(pass, world, memories, dispensable, chooser);
        actions.extend(cleanup::relaunches(
            pass,
            &memory.launches,
            &provisioned.layout,
            &provisioned.expected.reserve,
        ));
        actions.extend(provisioned.growths.iter().cloned().map(Action::Grow));
        if pass.settings.dry_run {
            // Whoever else grows a group does so in our place, so removals wait as after our own.
            for facts in pass.inventory.groups.iter().filter(|it| it.launches.raised) {
                memory.disruption.under_way.note_growth(&facts.group.id, now);
            }
        } else {
            provisioned
                .device_trials
                .iter()
                .for_each(|it| memory.templates[*it].awaits_pools = true);
            actions.iter_mut().for_each(|action| memory.launches.begin(action, now));
            actions.extend(memory.steering.decide(pass, &provisioned.seating, notices));
        }
        AfterProvisioning { earlier: self, start, provisioned, actions }
    }
}

impl AfterProvisioning<'_> {
    /// The plan's first actions. They can start now, so that pending pods do not wait for the rest.
    pub fn actions(&self) -> &[Action] {
        if self.earlier.pass.settings.dry_run { &[] } else { &self.actions }
    }

    /// The third step: takes nodes out of service.
    pub fn disrupt(self) -> Plan {
        let AfterInventory { pass, mut world, memory, notices } = self.earlier;
        let sandbox = Sandbox { world: &mut world, start: self.start };
        let Memory { launches, disruption, provisioning, .. } = memory;
        let disrupted = disruption::decide(
            &pass,
            sandbox,
            &self.provisioned,
            &provisioning.guards,
            launches,
            disruption,
        );
        memory.forecast.charge(&pass, &self.provisioned.speculative, &disrupted.verdicts);
        report::plan(&pass, memory, self.actions, notices, self.provisioned, disrupted)
    }
}
