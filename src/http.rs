//! `/health-check`, `/metrics`, `/snapshotz` and the standbys' questions.

use std::{
    io,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::Arc,
};

use axum::{
    Router,
    extract::State,
    http::{StatusCode, header},
    response::{IntoResponse, Response},
    routing::get,
};
use socket2::SockRef;
use tokio::{net::TcpListener, sync::Mutex};
use windlass_flags::{Address, HttpFlags};

use crate::{Failure, monitor::Monitor};

/// A burst of connections overflows the default of 128. The kernel then drops a probe's SYN, and
/// the retry comes after a second, which is the kubelet's default timeout.
const BACKLOG: i32 = 1024;

/// Binds the address and serves it in the background.
pub async fn serve(flags: &HttpFlags, monitor: Arc<Monitor>) -> Result<SocketAddr, Failure> {
    let address = &flags.address;
    let bound = bind(address).await;
    let (listener, bound) =
        bound.map_err(|it| Failure::Fatal(unusable(address, "--address", &it)))?;
    let mut routes =
        Router::new().route("/health-check", get(health)).route("/metrics", get(metrics));
    if flags.serves_snapshots {
        routes = routes.route("/snapshotz", get(snapshot));
    }
    let mut routes = routes.with_state(monitor.clone());
    if flags.ui_address.is_some() {
        let api = windlass_explain::routes_for_standbys(monitor.board.clone(), &monitor.token);
        routes = routes.merge(api);
    }
    tokio::spawn(windlass_listen::serve_http(listener, routes));
    Ok(bound)
}

pub async fn bind(Address { host, port }: &Address) -> io::Result<(TcpListener, SocketAddr)> {
    let listener = match host {
        Some(host) => TcpListener::bind((host.as_str(), *port)).await,
        // The IPv6 socket takes IPv4 too. The second is for kernels without IPv6.
        None => {
            let everywhere: [SocketAddr; 2] =
                [(Ipv6Addr::UNSPECIFIED, *port).into(), (Ipv4Addr::UNSPECIFIED, *port).into()];
            TcpListener::bind(&everywhere[..]).await
        }
    }?;
    SockRef::from(&listener).listen(BACKLOG)?;
    listener.local_addr().map(|bound| (listener, bound))
}

pub fn unusable(Address { host, port }: &Address, flag: &str, error: &io::Error) -> String {
    let host = host.as_deref().unwrap_or("");
    format!("cannot listen on {host}:{port}: {error}; choose another {flag}")
}

async fn health(State(monitor): State<Arc<Monitor>>) -> (StatusCode, String) {
    match monitor.health() {
        Ok(()) => (StatusCode::OK, "OK".to_owned()),
        Err(problem) => (StatusCode::INTERNAL_SERVER_ERROR, format!("Error: {problem}")),
    }
}

async fn metrics(State(monitor): State<Arc<Monitor>>) -> impl IntoResponse {
    ([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], monitor.metrics())
}

async fn snapshot(State(monitor): State<Arc<Monitor>>) -> Response {
    static TURN: Mutex<()> = Mutex::const_new(());
    let Ok(_turn) = TURN.try_lock() else {
        return (StatusCode::TOO_MANY_REQUESTS, "another snapshot is being made").into_response();
    };
    match monitor.board.debugging_snapshot().await {
        Ok(json) => ([(header::CONTENT_TYPE, "application/json")], json).into_response(),
        Err(why) => (StatusCode::SERVICE_UNAVAILABLE, why).into_response(),
    }
}
