//! Prices for the groups, and the settings that act on them.

use windlass_engine::Settings;
use windlass_plan::{Expander, ReplacementSettings};

use super::Dice;
use crate::build::{self, BuildGroup, seconds};

impl Dice {
    /// Half of the runs get an empty group that is cheap, so that there is something to save.
    pub(super) fn add_prices(&mut self) {
        for index in 0..self.scenario.groups.len() {
            let per_core = self.pick(&[None, Some(0.02), Some(0.04), Some(0.05), Some(0.05)]);
            let group = &mut self.scenario.groups[index].group;
            let cores = group.template.as_ref().map_or(0, |it| it.capacity.cpu / 1000);
            group.options.price = per_core.map(|price| price * cores as f64);
        }
        if self.one_in(2) {
            let cores = self.pick(&[2, 4, 8]);
            let mut spot = build::group("spot", &format!("cpu={cores},memory={}Gi", cores * 4))
                .sized(0, 0, 2 + self.up_to(8))
                .in_zones(self.pick(&["z1", "z1,z2,z3"]))
                .labelled("pool=general")
                .priced(0.015 * f64::from(cores));
            self.add_quirk(&mut spot);
            self.scenario.groups.push(spot);
        }
    }

    pub(super) fn mind_prices(&mut self, settings: &mut Settings) {
        match self.up_to(7) {
            0 | 1 => settings.expanders = vec![Expander::Price],
            2 => {
                settings.expanders =
                    vec![Expander::Priority, self.pick(&[Expander::Price, Expander::LeastWaste])];
                let order = self.pick(&["20: [spot]\n10: [.*]", "30: [^a]\n20: [^b, spot]"]);
                self.scenario.objects.push(build::priorities(order).into());
            }
            _ => {}
        }
        settings.planner.replacement = ReplacementSettings {
            eviction_cost: 0.002,
            payback_time: seconds(7200),
            enabled: self.one_in(2),
            min_saving: self.pick(&[0.01, 0.1, 0.3]),
            min_node_age: seconds(self.pick(&[0, 60, 240])),
            max_at_once: self.pick(&[1, 3, 5]),
            max_per_hour: self.pick(&[2, 20, 20]),
            windows: Vec::from_iter(
                self.one_in(8).then(|| "00:05-00:22".parse().expect("it is a window")),
            ),
        };
    }
}
