//! Clients, servers and routers that talk to one another on loopback.

mod client;
mod config;
mod conformance;
mod decisions;
mod expander;
mod limits;
mod prices;
mod provider;
mod router;
mod sockets;
mod support;
mod tls;
mod whole_path;
