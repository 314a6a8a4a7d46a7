//! Serves the provider protocol on a socket.

use std::{convert::Infallible, io::ErrorKind, sync::Arc, time::Duration};

use hyper::{body::Incoming, server::conn::http2::Builder, service::service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite};
use tower::ServiceExt;
use windlass_listen::{Connection, Limits, Listener, Outcome, Stream, accept};

use super::{
    Identity,
    requests::{Budget, LARGEST_MESSAGE},
};
use crate::wire::pb::cloud_provider_server::{CloudProvider, CloudProviderServer};

const LIMITS: Limits = Limits {
    connections: 64,
    first_request: Duration::from_secs(15),
    idle: Duration::from_secs(330),
};
/// For each connection. A client queues further calls.
const CALLS_AT_ONCE: u32 = 200;
const LARGEST_HEADER_LIST: u32 = 16 << 10;
const PING_INTERVAL: Duration = Duration::from_secs(60);

/// Serves until `stop` ends. With an identity, it takes only mutual TLS.
pub async fn serve(
    service: Arc<impl CloudProvider>,
    listener: impl Into<Listener>,
    identity: Option<Identity>,
    stop: impl Future<Output = ()>,
) {
    let server = CloudProviderServer::from_arc(service).max_decoding_message_size(LARGEST_MESSAGE);
    let budget = Budget::new();
    accept(listener, LIMITS, stop, |stream, connection| {
        greet(stream, identity.clone(), server.clone(), connection, budget.for_connection())
    })
    .await;
}

async fn greet(
    stream: Stream,
    identity: Option<Identity>,
    server: CloudProviderServer<impl CloudProvider>,
    connection: Connection,
    budget: Budget,
) -> Outcome {
    let Some(identity) = identity else {
        return converse(stream, server, connection, budget).await;
    };
    let peer = &connection.peer;
    let stream = identity.acceptor().accept(stream).await.inspect_err(|error| {
        // Other kinds come from probes that connect and hang up.
        if error.kind() == ErrorKind::InvalidData {
            tracing::warn!("mutual TLS with {peer} failed: {error}; check its TLS settings");
        }
    })?;
    converse(stream, server, connection, budget).await
}

async fn converse(
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    server: CloudProviderServer<impl CloudProvider>,
    connection: Connection,
    budget: Budget,
) -> Outcome {
    let service = service_fn(|request: http::Request<Incoming>| {
        let (server, connection, budget) = (server.clone(), connection.clone(), budget.clone());
        async move {
            match budget.receive(request).await {
                Ok((request, _reserved)) => connection.handle(server.oneshot(request)).await,
                Err(refusal) => Ok::<_, Infallible>(refusal.into_http()),
            }
        }
    });
    let served = Builder::new(TokioExecutor::new())
        .timer(TokioTimer::new())
        .keep_alive_interval(PING_INTERVAL)
        .max_concurrent_streams(CALLS_AT_ONCE)
        .max_header_list_size(LARGEST_HEADER_LIST)
        .serve_connection(TokioIo::new(stream), service);
    tokio::pin!(served);
    tokio::select! {
        ended = &mut served => return Ok(ended?),
        // After a GOAWAY, calls in flight finish and the client makes the next on a new connection.
        () = connection.closing_soon() => served.as_mut().graceful_shutdown(),
    }
    Ok(served.await?)
}
