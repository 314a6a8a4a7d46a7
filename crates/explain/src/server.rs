//! The dashboard and its JSON API. Nothing here changes anything.

mod hosts;
mod relay;
mod shared_body;

use std::{io, sync::Arc};

use axum::{
    Extension, Json, Router,
    extract::{Query, Request, State, rejection::QueryRejection},
    http::{HeaderValue, StatusCode, header},
    middleware::{self, Next},
    response::{Html, IntoResponse, Response},
    routing::get,
};
use hosts::Hosts;
pub use relay::{Contact, Relay, routes_for_standbys};
use serde::{Deserialize, Serialize};
use shared_body::SharedBody;
use tokio::net::TcpListener;

use crate::{
    Board, Question, Unanswered, page,
    view::{CostKey, Filter, NodeMap, Status, Timeline, VERSION, View},
};

/// The body of every answer but 200.
#[derive(Serialize, Deserialize)]
pub(crate) struct ErrorBody {
    version: u32,
    pub error: String,
    /// From a standby: who holds the Lease.
    leader: Option<String>,
}

/// Serves until it is dropped. `host` is the name that the listener was bound by.
pub async fn serve(
    listener: TcpListener,
    host: Option<String>,
    board: Arc<Board>,
) -> io::Result<()> {
    let hosts = Hosts::new(listener.local_addr()?.ip(), host);
    let routes = api()
        .route_layer(middleware::from_fn_with_state(board.clone(), relay::pass_on))
        .route("/", get(dashboard))
        .fallback(async || refusal(StatusCode::NOT_FOUND, "no such page; the dashboard is at /"))
        .layer(middleware::from_fn_with_state(Arc::new(hosts), guard));
    windlass_listen::serve_http(listener, routes.with_state(board)).await;
    Ok(())
}

fn api() -> Router<Arc<Board>> {
    Router::new()
        .route("/api/v1/status", get(status).layer(Extension(SharedBody::default())))
        .route("/api/v1/nodes", get(nodes).layer(Extension(SharedBody::default())))
        .route("/api/v1/timeline", get(timeline))
        .route("/api/v1/pod", get(pod))
        .route("/api/v1/node", get(node))
        .route("/api/v1/history", get(history))
        .route("/api/v1/cost", get(cost))
        .route("/api/v1/cost.csv", get(cost_csv))
}

async fn guard(State(hosts): State<Arc<Hosts>>, request: Request, next: Next) -> Response {
    let mut response = if hosts.admit(&request) {
        next.run(request).await
    } else {
        let why = "this Host is not served; use localhost, or the host in --ui-address";
        refusal(StatusCode::FORBIDDEN, why)
    };
    for (name, value) in [
        ("content-security-policy", "default-src 'none'; frame-ancestors 'none'"),
        ("cache-control", "no-store"),
        ("cross-origin-resource-policy", "same-origin"),
        ("referrer-policy", "no-referrer"),
        ("x-content-type-options", "nosniff"),
    ] {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

async fn dashboard() -> impl IntoResponse {
    let page = page::live();
    let policy = format!("{}; frame-ancestors 'none'", page.policy);
    ([(header::CONTENT_SECURITY_POLICY, policy)], Html(page.html))
}

type Shared = State<Arc<Board>>;

async fn status(State(board): Shared, body: Extension<SharedBody>) -> Result<Response, Unanswered> {
    let scene = board.scene()?;
    Ok(body.respond(scene.stamp(), || View::Status(Status::of(&scene).into())))
}

async fn nodes(State(board): Shared, body: Extension<SharedBody>) -> Result<Response, Unanswered> {
    let scene = board.scene()?;
    Ok(body.respond(scene.stamp(), || NodeMap::of(&scene)))
}

async fn timeline(State(board): Shared) -> Result<Json<Timeline>, Unanswered> {
    Ok(Json(Timeline::of(&board.scene()?)))
}

#[derive(Deserialize)]
struct Named {
    name: String,
}

type Name = Result<Query<Named>, QueryRejection>;

async fn pod(State(board): Shared, name: Name) -> Response {
    explain(&board, name.map(|it| Question::Pod(it.0.name))).await
}

async fn node(State(board): Shared, name: Name) -> Response {
    explain(&board, name.map(|it| Question::Node(it.0.name))).await
}

async fn explain(board: &Board, question: Result<Question, QueryRejection>) -> Response {
    match question {
        Ok(question) => board.ask(question).await.map(Json).into_response(),
        Err(_) => refusal(StatusCode::BAD_REQUEST, "give one name, as ?name=NAME"),
    }
}

async fn history(
    State(board): Shared,
    filter: Result<Query<Filter>, QueryRejection>,
) -> Result<Json<View>, Unanswered> {
    let Query(filter) = filter.map_err(|it| Unanswered::Invalid(it.body_text()))?;
    board.ask(Question::History(filter.into())).await.map(Json)
}

#[derive(Deserialize)]
struct Divided {
    by: Option<String>,
}

type Division = Result<Query<Divided>, QueryRejection>;

async fn cost(State(board): Shared, division: Division) -> Result<Json<View>, Unanswered> {
    let by = division.map_err(|it| Unanswered::Invalid(it.body_text()))?.0.by;
    let by = by.map_or(Ok(CostKey::Namespace), |it| it.parse()).map_err(Unanswered::Invalid)?;
    board.ask(Question::Cost(by)).await.map(Json)
}

async fn cost_csv(board: Shared, division: Division) -> Result<Response, Unanswered> {
    let csv = cost(board, division).await?.csv().unwrap_or_default();
    Ok(([(header::CONTENT_TYPE, "text/csv; charset=utf-8")], csv).into_response())
}

fn refusal(status: StatusCode, why: &str) -> Response {
    (status, Json(ErrorBody { version: VERSION, error: why.into(), leader: None })).into_response()
}

impl IntoResponse for Unanswered {
    fn into_response(self) -> Response {
        let error = self.to_string();
        let (status, leader) = match self {
            Self::Invalid(_) => (StatusCode::BAD_REQUEST, None),
            Self::Standby(leader, _) => (StatusCode::SERVICE_UNAVAILABLE, Some(leader)),
            Self::Starting(_) | Self::Busy(_) => (StatusCode::SERVICE_UNAVAILABLE, None),
            Self::NoSuchPod(..) | Self::NoSuchNode(..) => (StatusCode::NOT_FOUND, None),
        };
        (status, Json(ErrorBody { version: VERSION, error, leader })).into_response()
    }
}
