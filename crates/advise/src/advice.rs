//! The advice, as JSON and as text.

use std::time::Duration;

use serde::Serialize;
use windlass_model::{GoDuration, GroupId, Sym};
use windlass_plan::counted;
use windlass_sim::{GroupSpec, Report, group_definition};

use crate::Offer;

const HOURS_A_MONTH: f64 = 730.0;

#[derive(Debug, Serialize)]
pub struct Advice {
    pub version: u32,
    pub simulated_seconds: f64,
    pub types_tried: usize,
    /// Every cost is then without what the commitments cover.
    pub has_commitments: bool,
    /// What the nodes cost as they run now.
    pub running_per_hour: f64,
    /// With every node launched anew, from today's groups.
    pub current: Outcome,
    /// The same with the advice taken.
    pub advised: Outcome,
    pub saving_per_hour: f64,
    pub add: Vec<Addition>,
    pub drop: Vec<Removal>,
}

#[derive(Debug, Serialize)]
pub struct Outcome {
    /// The mean over the simulation.
    pub per_hour: f64,
    pub peak_nodes: u32,
    pub pending_pods: u32,
}

#[derive(Debug, Serialize)]
pub struct Addition {
    pub name: GroupId,
    pub like: GroupId,
    pub instance_type: Sym,
    pub cpus: u32,
    pub memory_mib: u32,
    pub max: u32,
    pub per_hour: f64,
    /// `quoted`, or `scaled` from the price of `like`.
    pub price_source: &'static str,
    pub peak_nodes: u32,
    /// An entry for the `groups` of a scenario, line by line.
    pub definition: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Removal {
    pub name: GroupId,
    pub nodes: u32,
    pub min: u32,
}

impl From<&Report> for Outcome {
    fn from(report: &Report) -> Self {
        Self {
            per_hour: report.cost.unwrap_or_default() * 3600.0 / report.duration_seconds.max(1.0),
            peak_nodes: report.nodes.peak,
            pending_pods: report.pods.still_waiting,
        }
    }
}

impl Addition {
    pub(crate) fn new(offer: &Offer, peak_nodes: u32) -> Self {
        let mut group = offer.spec.group.clone();
        group.options.price = group.options.price.map(|it| (it * 1e5).round() / 1e5);
        Self {
            name: group.id.clone(),
            like: offer.like.clone(),
            instance_type: offer.machine.name.clone(),
            cpus: offer.machine.cpus,
            memory_mib: offer.machine.memory_mib,
            max: group.max,
            per_hour: group.options.price.unwrap_or_default(),
            price_source: if offer.is_quoted { "quoted" } else { "scaled" },
            peak_nodes,
            definition: group_definition(&group),
        }
    }

    fn lines(&self) -> [String; 2] {
        let Self { name, like, instance_type, cpus, max, per_hour, price_source, .. } = self;
        let (gib, nodes) = (f64::from(self.memory_mib) / 1024.0, counted(self.peak_nodes, "node"));
        [
            format!(
                "Add {name}: a copy of {like} with the type {instance_type}, from 0 to {max} nodes."
            ),
            format!(
                "  {cpus} CPU and {gib:.0} GiB at {} an hour ({price_source}). The simulation used {nodes}.",
                money(*per_hour, 4)
            ),
        ]
    }
}

impl From<&GroupSpec> for Removal {
    fn from(GroupSpec { group, .. }: &GroupSpec) -> Self {
        Self { name: group.id.clone(), nodes: group.desired, min: group.min }
    }
}

impl Removal {
    fn line(&self) -> String {
        let Self { name, nodes, min } = self;
        match (nodes, min) {
            (0, 0) => format!(
                "Drop {name}: it is empty, and costs more than a group that can do its job."
            ),
            (_, 0) => {
                format!("Drop {name} once it is drained: the simulation chose none of its nodes.")
            }
            _ => format!(
                "Drop {name}, unless you need its minimum of {min}: only that keeps its nodes."
            ),
        }
    }
}

impl Advice {
    pub const VERSION: u32 = 1;

    pub fn lines(&self) -> Vec<String> {
        let has_advice = !(self.add.is_empty() && self.drop.is_empty());
        let time = GoDuration(Duration::from_secs_f64(self.simulated_seconds));
        let row = |name: &str, it: &Outcome| {
            let pending = match it.pending_pods {
                0 => String::new(),
                pods => format!(", {} pending", counted(pods, "pod")),
            };
            format!(
                "  {name:<38}{}, {}{pending}",
                money(it.per_hour, 2),
                counted(it.peak_nodes, "node")
            )
        };
        let beyond = if self.has_commitments { " beyond your commitments" } else { "" };
        let mut lines = vec![
            format!("Cost an hour{beyond}, simulated for {time} with --expander=price"),
            format!("  {:<38}{}", "the nodes that run now", money(self.running_per_hour, 2)),
            row("launched anew, from today's groups", &self.current),
        ];
        lines.extend(has_advice.then(|| row("launched anew, with this advice", &self.advised)));
        let (saving, tried) =
            (self.saving_per_hour, counted(self.types_tried, "other instance type"));
        let (share, month) = (saving / self.current.per_hour * 100.0, saving * HOURS_A_MONTH);
        lines.extend([
            String::new(),
            match has_advice {
                true if share >= 0.5 => {
                    format!("The advice saves {share:.0}%, or {} a month.", money(month, 0))
                }
                true => "The advice saves nothing by itself.".into(),
                false => format!("Keep the groups that you have. Of {tried}, none saves 2%."),
            },
        ]);
        lines.extend(self.add.iter().flat_map(Addition::lines));
        lines.extend(self.drop.iter().map(Removal::line));
        if !self.add.is_empty() {
            lines.extend([
                String::new(),
                "Definitions, as in a scenario or snapshot:".into(),
                "groups:".into(),
            ]);
            lines.extend(self.add.iter().flat_map(|it| it.definition.clone()));
        }
        lines
    }
}

fn money(amount: f64, digits: usize) -> String {
    windlass_plan::Currency::of_prices().write(amount, digits)
}
