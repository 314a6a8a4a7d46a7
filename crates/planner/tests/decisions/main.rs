//! Single passes of the planner over small clusters.

mod buffers;
mod buying;
mod dra;
mod drain_rules;
mod health;
mod jobs;
mod large;
mod layers;
mod parked;
mod prices;
mod proactive;
mod removing;
mod replacing;
mod restarts;
mod steadiness;
mod support;
mod templates;
