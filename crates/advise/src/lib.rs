//! Finds the node groups to add or drop. Each set of groups is judged by a simulation that launches
//! the cluster anew, so that the choice of groups is all that differs.

mod advice;
mod group;
mod offers;
mod rebuild;
mod search;

pub use advice::{Addition, Advice, Outcome, Removal};
pub use group::estimate_prices;
pub use offers::{Offer, offers};
pub use search::advise;
