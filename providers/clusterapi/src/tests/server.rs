//! An API server for Cluster API's kinds, with versions, conditional writes, pages and watches.

use std::{
    collections::BTreeMap,
    convert::Infallible,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use axum::{
    Router,
    body::Body,
    extract::State,
    http::{Method, StatusCode, Uri},
    response::{IntoResponse, Response},
};
use serde_json::{Value, json};
use windlass_provider::lock;

use crate::objects::text;

const PAGE: usize = 15;

/// Runs before each write, and may answer it with a status in its place.
pub type Meddler = Box<dyn FnMut(&mut Store, &str) -> Option<u16> + Send>;

#[derive(Default)]
pub struct Store {
    /// By resource and name, all in one namespace unless they say otherwise.
    pub objects: BTreeMap<(String, String), Value>,
    /// Each a resource and a watch event. An object's resource version is its event's number.
    events: Vec<(String, Value)>,
    pub unserved: Vec<&'static str>,
    /// The status that answers every call.
    pub refusal: Option<u16>,
    /// RBAC refuses the resources that end so.
    pub forbidden: Vec<&'static str>,
    pub loses_answers: bool,
    pub meddler: Option<Meddler>,
    /// The resource and name of each write that took effect.
    pub writes: Vec<String>,
    pub paths: Vec<String>,
    pub has_no_capacity: bool,
    pub machines_made: u32,
}

pub struct Management {
    pub url: String,
    store: Arc<Mutex<Store>>,
}

impl Management {
    /// With the controllers' work done.
    pub async fn with(objects: impl IntoIterator<Item = Value>) -> Self {
        let mut store = Store::default();
        let status = json!({"capacity": {"cpu": "2", "memory": "8Gi"}});
        store.put(json!({"kind": "BoxTemplate", "metadata": {"name": "small"}, "status": status}));
        objects.into_iter().for_each(|it| store.put(it));
        store.converge();
        let store = Arc::new(Mutex::new(store));
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let routes = Router::new().fallback(serve).with_state(store.clone());
        tokio::spawn(async { axum::serve(listener, routes).await });
        Self { url, store }
    }

    pub fn store(&self) -> MutexGuard<'_, Store> {
        lock(&self.store)
    }
}

fn key(object: &Value) -> (String, String) {
    let resource = match text(&object["kind"]).as_str() {
        // Not the kind with an `s`, so that only discovery tells.
        "BoxTemplate" => "boxes".into(),
        kind => format!("{}s", kind.to_lowercase()),
    };
    (resource, text(&object["metadata"]["name"]))
}

impl Store {
    pub fn put(&mut self, mut object: Value) {
        object["metadata"]["resourceVersion"] = (self.events.len() + 1).to_string().into();
        self.events.push((key(&object).0, json!({"type": "MODIFIED", "object": object})));
        self.objects.insert(key(&object), object);
    }

    pub fn get(&self, resource: &str, name: &str) -> Value {
        self.objects[&(resource.into(), name.into())].clone()
    }

    pub fn edit(&mut self, resource: &str, name: &str, edit: impl FnOnce(&mut Value)) {
        let mut object = self.get(resource, name);
        edit(&mut object);
        self.put(object);
    }

    pub fn delete(&mut self, resource: &str, name: &str) {
        let mut object = self.objects.remove(&(resource.into(), name.into())).unwrap();
        object["metadata"]["resourceVersion"] = (self.events.len() + 1).to_string().into();
        self.events.push((resource.into(), json!({"type": "DELETED", "object": object})));
    }

    pub fn all(&self, resource: &str) -> Vec<Value> {
        self.objects.iter().filter(|(key, _)| key.0 == resource).map(|(_, it)| it.clone()).collect()
    }

    fn discovery(&self) -> Value {
        let kinds =
            ["MachineDeployment", "MachineSet", "MachinePool", "Machine", "Cluster", "BoxTemplate"];
        let served = kinds.into_iter().filter(|it| !self.unserved.contains(it));
        let resources =
            served.map(|kind| json!({"kind": kind, "name": key(&json!({"kind": kind})).0}));
        json!({"resources": Value::from_iter(resources), "preferredVersion": {"version": "v1beta2"}})
    }

    fn list(
        &self,
        resource: &str,
        namespace: Option<&str>,
        query: &BTreeMap<String, String>,
    ) -> Value {
        let mut items = self.all(resource);
        items.retain(|it| namespace.is_none_or(|wanted| it["metadata"]["namespace"] == wanted));
        for (key, value) in query.get("labelSelector").and_then(|it| it.split_once('=')).iter() {
            items.retain(|it| it["metadata"]["labels"][key] == *value);
        }
        let start: usize = query.get("continue").map_or(0, |it| it.parse().unwrap());
        let next = (start + PAGE < items.len()).then(|| (start + PAGE).to_string());
        let items = Value::from_iter(items.into_iter().skip(start).take(PAGE));
        json!({"items": items, "metadata": {"resourceVersion": self.events.len().to_string(), "continue": next}})
    }

    fn write(
        &mut self,
        resource: &str,
        name: &str,
        is_scale: bool,
        body: Value,
    ) -> Result<Value, u16> {
        let target = format!("{resource}/{name}");
        if let Some(mut meddler) = self.meddler.take() {
            let status = meddler(self, &target);
            self.meddler = Some(meddler);
            status.map_or(Ok(()), Err)?;
        }
        let mut object = self.objects.get(&(resource.into(), name.into())).ok_or(404u16)?.clone();
        let version = &body["metadata"]["resourceVersion"];
        assert!(version.is_string(), "{target} is written on no condition");
        if *version != object["metadata"]["resourceVersion"] {
            return Err(409);
        }
        match is_scale {
            true => object["spec"]["replicas"] = body["spec"]["replicas"].clone(),
            false => object = body,
        }
        self.put(object.clone());
        self.writes.push(target);
        // The loss strikes the write that changes the size.
        if self.loses_answers && resource != "machines" { Err(504) } else { Ok(object) }
    }
}

async fn serve(
    State(shared): State<Arc<Mutex<Store>>>,
    method: Method,
    uri: Uri,
    body: String,
) -> Response {
    let mut store = lock(&shared);
    store.paths.push(uri.path().into());
    let query = BTreeMap::from_iter(
        form_urlencoded::parse(uri.query().unwrap_or("").as_bytes()).into_owned(),
    );
    let parts = Vec::from_iter(uri.path().split('/').skip(4));
    let (namespace, parts) = match &parts[..] {
        ["namespaces", namespace, rest @ ..] => (Some(*namespace), rest),
        all => (None, all),
    };
    let is_forbidden = |resource: &str| store.forbidden.iter().any(|it| resource.ends_with(it));
    let answer = match (parts, store.refusal) {
        (_, Some(status)) => Err(status),
        ([], _) if uri.path().contains("nowhere") => Err(404),
        // The group's preferred version is another provider's.
        ([], _) if uri.path().ends_with("/infrastructure.cluster.x-k8s.io") => {
            Ok(json!({"preferredVersion": {"version": "v2"}, "versions": [{"version": "v1beta2"}]}))
        }
        ([], _) if uri.path().ends_with("/v2") => Ok(json!({"resources": []})),
        ([], _) => Ok(store.discovery()),
        (["selfsubjectreviews"], _) => Ok(json!({"status": {"userInfo": {"username": "scaler"}}})),
        (["selfsubjectaccessreviews"], _) => {
            let review: Value = serde_json::from_str(&body).unwrap();
            let asked = &review["spec"]["resourceAttributes"];
            let resource = text(&asked["resource"]) + &text(&asked["subresource"]);
            Ok(json!({"status": {"allowed": !is_forbidden(&resource)}}))
        }
        ([resource, ..], _) if is_forbidden(resource) => Err(403),
        ([resource], _) if query.contains_key("watch") => {
            let seen = query["resourceVersion"].parse().unwrap();
            return watch(shared.clone(), (*resource).into(), seen);
        }
        ([resource], _) => Ok(store.list(resource, namespace, &query)),
        ([resource, name], _) if method == Method::GET => {
            store.objects.get(&((*resource).into(), (*name).into())).cloned().ok_or(404)
        }
        ([resource, name, rest @ ..], _) => {
            store.write(resource, name, rest == ["scale"], serde_json::from_str(&body).unwrap())
        }
    };
    match answer {
        Ok(value) => value.to_string().into_response(),
        Err(status) => {
            (StatusCode::from_u16(status).unwrap(), r#"{"message":"no"}"#).into_response()
        }
    }
}

fn watch(store: Arc<Mutex<Store>>, resource: String, seen: usize) -> Response {
    let events =
        futures::stream::unfold((store, resource, seen), async |(store, resource, seen)| {
            loop {
                let news = {
                    let store = lock(&store);
                    if store.refusal.is_some() {
                        return None;
                    }
                    let mut later = store.events.iter().enumerate().skip(seen);
                    later
                        .find(|(_, it)| it.0 == resource)
                        .map(|(at, it)| (at + 1, format!("{}\n", it.1)))
                };
                match news {
                    Some((seen, line)) => {
                        return Some((Ok::<_, Infallible>(line), (store, resource, seen)));
                    }
                    None => tokio::time::sleep(Duration::from_millis(2)).await,
                }
            }
        });
    Body::from_stream(events).into_response()
}
