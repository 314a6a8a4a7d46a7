//! The accept loop of every port that windlass listens on.
//!
//! hyper limits sizes. It does not count connections or notice a client that stops reading, so
//! [`accept`] does both. `docs/metrics.md` states the limits for users.

mod accept;
mod connection;
mod http;
mod listener;

pub use accept::{Limits, Outcome, accept};
pub use connection::Connection;
pub use http::serve_http;
pub use listener::{Listener, Stream};
