//! The real loop, run against the simulated world.

mod buffers;
mod cloud_faults;
mod dry_run;
mod evictions;
mod harm;
mod idle;
mod interruptions;
mod jobs;
mod preemption;
mod prices;
mod random;
mod repair;
mod replacement;
mod restarts;
mod rolls;
mod scale_down;
mod scale_up;
mod sizes;
mod steering;
mod stranded;
mod support;
mod surge;
mod world;
