//! The dashboard and its JSON API. Nothing here changes anything.

mod hosts;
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
use serde::{Deserialize, Serialize};
use shared_body::SharedBody;
use tokio::net::TcpListener;

use crate::{
    Board, Question, Unanswered, page,
    view::{NodeMap, Status, Timeline, VERSION, View},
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
    let routes = Router::new()
        .route("/", get(dashboard))
        .route("/api/v1/status", get(status).layer(Extension(SharedBody::default())))
        .route("/api/v1/nodes", get(nodes).layer(Extension(SharedBody::default())))
        .route("/api/v1/timeline", get(timeline))
        .route("/api/v1/pod", get(pod))
        .route("/api/v1/node", get(node))
        .fallback(async || refusal(StatusCode::NOT_FOUND, "no such page; the dashboard is at /"))
        .layer(middleware::from_fn_with_state(Arc::new(hosts), guard));
    windlass_listen::serve_http(listener, routes.with_state(board)).await;
    Ok(())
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
    explain(&board, name.map(|it| Question::pod(&it.name))).await
}

async fn node(State(board): Shared, name: Name) -> Response {
    explain(&board, name.map(|it| Question::Node(it.name.as_str().into()))).await
}

async fn explain(board: &Board, question: Result<Question, QueryRejection>) -> Response {
    match question {
        Ok(question) => board.ask(question).await.map(Json).into_response(),
        Err(_) => refusal(StatusCode::BAD_REQUEST, "give one name, as ?name=NAME"),
    }
}

fn refusal(status: StatusCode, why: &str) -> Response {
    (status, Json(ErrorBody { version: VERSION, error: why.into(), leader: None })).into_response()
}

impl IntoResponse for Unanswered {
    fn into_response(self) -> Response {
        let error = self.to_string();
        let (status, leader) = match self {
            Self::Standby(leader) => (StatusCode::SERVICE_UNAVAILABLE, Some(leader)),
            Self::Starting(_) | Self::Busy(_) => (StatusCode::SERVICE_UNAVAILABLE, None),
            Self::NoSuchPod(_) | Self::NoSuchNode(_) => (StatusCode::NOT_FOUND, None),
        };
        (status, Json(ErrorBody { version: VERSION, error, leader })).into_response()
    }
}
