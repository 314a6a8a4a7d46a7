//! An API server on loopback that stores objects by path and can be told to misbehave.

use std::{
    collections::BTreeMap,
    convert::Infallible,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use axum::{
    Json, Router,
    body::{Body, Bytes},
    http::{HeaderMap, Method, StatusCode, Uri},
    response::{IntoResponse, Response},
};
use futures::{StreamExt, channel::mpsc};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use windlass_kube::{BufferAccess, Config, KubeCluster};

/// Under [`Fake::config`], in a cluster without devices or gangs.
pub const WATCHED_KINDS: usize = 21;
pub const NODES: &str = "/api/v1/nodes";
pub const STATUS: &str = "/api/v1/namespaces/kube-system/configmaps/status";
const PAGE: usize = 2;

#[derive(Clone, Debug)]
pub struct Request {
    /// Such as `GET /api/v1/nodes?limit=1`, with escapes undone. A watch's verb is `WATCH`.
    pub line: String,
    pub accept: String,
    pub body: Value,
}

#[derive(Default)]
struct State {
    version: u64,
    objects: BTreeMap<String, Value>,
    watches: BTreeMap<String, mpsc::UnboundedSender<String>>,
    faults: Vec<Fault>,
    requests: Vec<Request>,
}

struct Fault {
    prefix: String,
    times: usize,
    /// `None` never answers.
    reply: Option<(StatusCode, String)>,
}

#[derive(Clone)]
pub struct Fake {
    url: String,
    state: Arc<Mutex<State>>,
}

impl Fake {
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let fake = Self { url, state: Arc::default() };
        fake.put("/version", json!({"minor": "34+"}));
        let server = fake.clone();
        let router = Router::new().fallback(async move |method, uri, headers, body| {
            let answer = server.state().answer(method, &uri, &headers, &body);
            let Some(response) = answer else { return std::future::pending().await };
            response
        });
        tokio::spawn(async { axum::serve(listener, router).await });
        fake
    }

    pub fn config(&self) -> Config {
        Config {
            kubeconfig: None,
            server: Some(self.url.clone()),
            namespace: "kube-system".into(),
            qps: 0.0,
            burst: 1,
            status_config_map: Some("status".into()),
            watch_priorities: true,
            buffers: Some(BufferAccess { as_controller: true, admit: false }),
            provisioning_requests: false,
            capacity_quotas: false,
            resource_quotas: false,
        }
    }

    pub async fn connect(&self) -> KubeCluster {
        KubeCluster::connect(self.config()).await.unwrap()
    }

    /// Stores an object without telling any watch.
    pub fn put(&self, path: &str, object: Value) -> Value {
        self.state().put(path, object)
    }

    pub fn put_node(&self, name: &str) -> Value {
        self.put(&format!("{NODES}/{name}"), json!({"metadata": {"name": name}}))
    }

    /// Null if there is none.
    pub fn get(&self, path: &str) -> Value {
        self.state().objects.get(path).cloned().unwrap_or_default()
    }

    pub fn remove(&self, path: &str) {
        self.state().objects.remove(path);
    }

    /// As when etcd is restored from a backup.
    pub fn set_version(&self, version: u64) {
        self.state().version = version;
    }

    /// Answers the next `times` requests whose line begins with `prefix`.
    pub fn refuse(&self, prefix: &str, times: usize, code: u16, body: impl ToString) {
        let reply = Some((StatusCode::from_u16(code).unwrap(), body.to_string()));
        self.state().faults.push(Fault { prefix: prefix.into(), times, reply });
    }

    pub fn ignore(&self, prefix: &str, times: usize) {
        self.state().faults.push(Fault { prefix: prefix.into(), times, reply: None });
    }

    pub fn heal(&self) {
        self.state().faults.clear();
    }

    pub async fn send_event(&self, collection: &str, kind: &str, object: Value) {
        let line = format!("{}\n", json!({"type": kind, "object": object}));
        let send = || self.state().watches.get(collection)?.unbounded_send(line.clone()).ok();
        until("a watch is open", || send().is_some()).await;
    }

    pub fn end_watches(&self) {
        self.state().watches.clear();
    }

    pub fn requests(&self, prefix: &str) -> Vec<Request> {
        self.state().requests.iter().filter(|it| it.line.starts_with(prefix)).cloned().collect()
    }

    /// Waits for the `nth` request, counted from 1, whose line begins with `prefix`.
    pub async fn request(&self, prefix: &str, nth: usize) -> Request {
        until(prefix, || self.requests(prefix).len() >= nth).await;
        self.requests(prefix).swap_remove(nth - 1)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }
}

impl State {
    fn answer(
        &mut self,
        method: Method,
        uri: &Uri,
        headers: &HeaderMap,
        body: &Bytes,
    ) -> Option<Response> {
        let query: Vec<_> = form_urlencoded::parse(uri.query().unwrap_or("").as_bytes()).collect();
        let parameter = |name| query.iter().find(|(key, _)| key == name).map(|(_, value)| value);
        let verb = if parameter("watch").is_some() { "WATCH" } else { method.as_str() };
        let pairs: Vec<_> = query.iter().map(|(key, value)| format!("{key}={value}")).collect();
        let (path, body) = (uri.path(), serde_json::from_slice::<Value>(body).unwrap_or_default());
        let line = format!("{verb} {path}?{}", pairs.join("&"));
        let accept = headers["accept"].to_str().unwrap().into();
        self.requests.push(Request { line: line.clone(), accept, body: body.clone() });
        let applies = |fault: &&mut Fault| fault.times > 0 && line.starts_with(&fault.prefix);
        if let Some(fault) = self.faults.iter_mut().find(applies) {
            fault.times -= 1;
            return fault.reply.clone().map(IntoResponse::into_response);
        }
        let outcome = match verb {
            "WATCH" => return Some(self.watch(path)),
            "GET" if parameter("limit").is_some() => {
                Ok(self.list(path, parameter("continue").map_or(0, |at| at.parse().unwrap())))
            }
            "GET" => self.objects.get(path).cloned().ok_or(StatusCode::NOT_FOUND),
            "DELETE" => self.delete(path, &body),
            "POST" => self.create(path, body),
            "PUT" => self.update(path, body),
            _ => Err(StatusCode::FORBIDDEN),
        };
        Some(outcome.map(Json).into_response())
    }

    fn watch(&mut self, collection: &str) -> Response {
        let (sender, lines) = mpsc::unbounded();
        self.watches.insert(collection.into(), sender);
        Body::from_stream(lines.map(Ok::<_, Infallible>)).into_response()
    }

    fn list(&self, collection: &str, start: usize) -> Value {
        let prefix = format!("{collection}/");
        let members = self.objects.iter().filter(|(path, _)| path.starts_with(&prefix));
        let rest: Vec<_> = members.map(|(_, object)| object).skip(start).collect();
        let token = if rest.len() > PAGE { (start + PAGE).to_string() } else { String::new() };
        json!({
            "apiVersion": "v1",
            "kind": "ThingList",
            "metadata": {"resourceVersion": self.version.to_string(), "continue": token},
            "items": rest[..rest.len().min(PAGE)],
        })
    }

    fn create(&mut self, collection: &str, object: Value) -> Result<Value, StatusCode> {
        let path = format!("{collection}/{}", object["metadata"]["name"].as_str().unwrap());
        if self.objects.contains_key(&path) {
            return Err(StatusCode::CONFLICT);
        }
        Ok(self.put(&path, object))
    }

    fn update(&mut self, path: &str, object: Value) -> Result<Value, StatusCode> {
        let stored = self.objects.get(path).ok_or(StatusCode::NOT_FOUND)?;
        if stored["metadata"]["resourceVersion"] != object["metadata"]["resourceVersion"] {
            return Err(StatusCode::CONFLICT);
        }
        Ok(self.put(path, object))
    }

    fn delete(&mut self, path: &str, options: &Value) -> Result<Value, StatusCode> {
        let stored = self.objects.get(path).ok_or(StatusCode::NOT_FOUND)?;
        let version = options["preconditions"].get("resourceVersion");
        if version.is_some_and(|it| *it != stored["metadata"]["resourceVersion"]) {
            return Err(StatusCode::CONFLICT);
        }
        self.objects.remove(path).ok_or(StatusCode::NOT_FOUND)
    }

    fn put(&mut self, path: &str, mut object: Value) -> Value {
        self.version += 1;
        let metadata = &mut object["metadata"];
        metadata["resourceVersion"] = self.version.to_string().into();
        if metadata["uid"].is_null() {
            metadata["uid"] = format!("uid-{}", self.version).into();
        }
        self.objects.insert(path.into(), object.clone());
        object
    }
}

pub async fn until(what: &str, mut holds: impl FnMut() -> bool) {
    let began = std::time::Instant::now();
    while !holds() {
        assert!(began.elapsed() < Duration::from_secs(20), "timed out waiting: {what}");
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}

/// Moves the runtime's clock ahead. It cannot stay paused, or it would jump at each wait for a
/// socket.
pub async fn skip(seconds: u64) {
    tokio::time::pause();
    tokio::time::advance(Duration::from_secs(seconds)).await;
    tokio::time::resume();
}
