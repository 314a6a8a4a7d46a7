//! The real client against an API server faked at the HTTP layer.

mod batch;
mod buffers;
mod connect;
mod fake;
mod lease;
mod reports;
mod state;
mod watch;
mod writes;
