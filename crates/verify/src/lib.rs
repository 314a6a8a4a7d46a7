//! One real scale-up and scale-down of a scratch group, call by call.
//!
//! `preparation` only reads. `growth` adds the node, and `cleanup` takes it out again, whether the
//! run went well, failed or was interrupted. All writes go the way that the controller's do.

mod cleanup;
mod growth;
mod preparation;
mod recorder;
mod report;
mod run;

pub use recorder::CallNames;
pub use report::{Journal, Outcome, Step};
pub use run::{Setup, Verification};
