//! The planner's reasons as JSON, as text and as a dashboard. This crate works none out itself.
//!
//! A [`Board`] observes the loop and keeps its latest plan with a bounded history. Nothing is put
//! into words until somebody asks.

mod board;
mod client;
mod frame;
mod history;
mod page;
mod report;
mod server;
mod snapshotz;
mod text;
pub mod view;

pub use board::{Board, Question, Unanswered};
pub use client::{AskError, ask};
pub use page::report;
pub use server::{Contact, Relay, routes_for_standbys, serve};
