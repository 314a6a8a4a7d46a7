//! What the autoscaler says of its grows, removals and swaps, noted for the checker and counted for
//! the report.

use windlass_plan::{Action, Notice, Plan, SwapEnd};

use super::World;
use crate::{Fact, Grow, Swap};

impl World {
    pub fn hear_of_grows(&mut self, plan: &Plan) {
        let mut grows = Vec::new();
        for action in &plan.actions {
            if let Action::Grow(growth) = action {
                let (group, sizes) = (growth.group.clone(), growth.from..growth.to);
                grows.push(Grow { group, sizes, for_buffers: !growth.buffers.is_empty() });
            }
        }
        if !grows.is_empty() {
            self.record(Fact::Decided(grows));
        }
    }

    pub fn hear_of_swaps(&mut self, plan: &Plan) {
        for notice in &plan.notices {
            let (name, fact) = match notice {
                Notice::SwapBegan(swap) if swap.renewal.is_some() => {
                    ("renewals_begun", Fact::SwapBegan(members(swap)))
                }
                Notice::SwapEnded { swap, end } if swap.renewal.is_some() => {
                    let name =
                        if *end == SwapEnd::Done { "renewals_done" } else { "renewals_called_off" };
                    (name, Fact::SwapEnded(members(swap)))
                }
                Notice::SwapBegan(swap) => ("swaps_begun", Fact::SwapBegan(members(swap))),
                Notice::SwapEnded { swap, end } => {
                    let name =
                        if *end == SwapEnd::Done { "swaps_done" } else { "swaps_called_off" };
                    (name, Fact::SwapEnded(members(swap)))
                }
                _ => continue,
            };
            if matches!(&fact, Fact::SwapBegan(swap) if !swap.new.is_empty()) {
                self.kill_in_swap();
            }
            self.count(name);
            self.record(fact);
        }
        for action in &plan.actions {
            if let Action::RemoveNode(removal) = action {
                let name = &removal.node.name;
                self.record(if removal.swap.is_some() { Fact::Replacing } else { Fact::Removing }(
                    name.clone(),
                ));
                if let Some(cause) = &removal.cause {
                    self.record(Fact::DrainCause(name.clone(), cause.clone()));
                }
            }
        }
    }
}

fn members(swap: &windlass_plan::Swap) -> Swap {
    Swap {
        old: swap.old.iter().map(|node| node.name.clone()).collect(),
        new: swap.new.clone(),
        spare: swap.spare.clone(),
        cause: swap.renewal.as_ref().map(|it| it.cause.clone()),
    }
}
