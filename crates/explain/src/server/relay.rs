//! Lets any replica answer. A standby has no plan, so it passes each question to the leader.
//!
//! The dashboard listens on loopback, so the leader takes these on its metrics port, and only with
//! a token that it leaves in the status ConfigMap.

use std::{
    net::SocketAddr,
    pin::Pin,
    sync::{Arc, Mutex},
    time::Duration,
};

use axum::{
    Router,
    extract::{Request, State},
    http::{StatusCode, Uri, header},
    middleware::{self, Next},
    response::{IntoResponse, Response},
};
use reqwest::{Client, redirect::Policy};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use windlass_provider::lock;

use crate::{Board, Unanswered};

const PREFIX: &str = "/leader";
/// Less than the page and the commands wait, so that they hear why.
const PATIENCE: Duration = Duration::from_secs(8);

/// How to reach a leader.
#[derive(Clone, Serialize, Deserialize)]
pub struct Contact {
    /// As in the Lease.
    pub identity: String,
    pub address: SocketAddr,
    pub token: String,
}

type Lookup = Pin<Box<dyn Future<Output = Option<Contact>> + Send>>;

pub struct Relay {
    look_up: Box<dyn Fn() -> Lookup + Send + Sync>,
    known: Mutex<Option<Contact>>,
}

impl Relay {
    /// `look_up` reads what the latest leader has published.
    pub fn new(look_up: impl Fn() -> Lookup + Send + Sync + 'static) -> Self {
        Self { look_up: Box::new(look_up), known: Mutex::default() }
    }

    async fn ask(&self, leader: &str, uri: &Uri) -> Result<Response, String> {
        let is_current = |it: &Contact| it.identity == leader;
        let known = lock(&self.known).clone().filter(is_current);
        let contact = match known {
            Some(contact) => Some(contact),
            None => (self.look_up)().await.filter(is_current),
        };
        lock(&self.known).clone_from(&contact);
        let Contact { address, token, .. } =
            contact.ok_or("the leader has not said where it can be reached")?;
        let ask = async {
            let client = Client::builder().no_proxy().tls_certs_only([]).redirect(Policy::none());
            let path = uri.path_and_query().map_or("", |it| it.as_str());
            let request = client.build()?.get(format!("http://{address}{PREFIX}{path}"));
            let answer = request.bearer_auth(token).send().await?;
            let (status, kind) =
                (answer.status(), answer.headers().get(header::CONTENT_TYPE).cloned());
            let kind = kind.map(|it| [(header::CONTENT_TYPE, it)]);
            reqwest::Result::Ok((status, kind, answer.bytes().await?).into_response())
        };
        ask.await.map_err(|_| format!("cannot reach the leader at {address}"))
    }
}

pub(super) async fn pass_on(
    State(board): State<Arc<Board>>,
    request: Request,
    next: Next,
) -> Response {
    let Some((leader, relay)) = board.other_leader().zip(board.relay.get()) else {
        return next.run(request).await;
    };
    let uri = request.uri().clone();
    let silence =
        |_| Err("the leader does not answer it; a NetworkPolicy may be in the way".into());
    let answer =
        tokio::time::timeout(PATIENCE, relay.ask(&leader, &uri)).await.unwrap_or_else(silence);
    answer.unwrap_or_else(|why| Unanswered::Standby(leader, why).into_response())
}

/// The API, for the metrics port. Without the token it is not there.
pub fn routes_for_standbys(board: Arc<Board>, token: &str) -> Router {
    // Comparing digests tells a guesser nothing by the time that it takes.
    let expected = Sha256::digest(format!("Bearer {token}"));
    let guard = move |request: Request, next: Next| async move {
        match request.headers().get(header::AUTHORIZATION) {
            Some(given) if Sha256::digest(given) == expected => next.run(request).await,
            _ => StatusCode::NOT_FOUND.into_response(),
        }
    };
    Router::new()
        .nest(PREFIX, super::api().route_layer(middleware::from_fn(guard)))
        .with_state(board)
}
