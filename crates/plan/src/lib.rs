//! What the planner is told and what it says: settings, actions and typed reasons. Reports depend
//! on this crate and not on the planner, so they cannot work a reason out for themselves.

mod action;
mod budget;
mod cost;
mod counts;
mod coverage;
mod currency;
mod effort;
mod expander;
mod limits;
mod plan;
mod reasons;
mod settings;
mod window;

pub use action::*;
pub use budget::{Budget, NodeShare};
pub use cost::{Cost, Costs, GroupCost, estimate, says_spot, worth};
pub use counts::NodeCounts;
pub use coverage::{Coverage, Usage};
pub use currency::Currency;
pub use effort::{Effort, StepBudget};
pub use expander::{Advice, Adviser, Advising, ScaleUpOption};
pub use limits::{Footprint, Limit, Totals};
pub use plan::*;
pub use reasons::*;
pub use settings::*;
pub use window::Window;
