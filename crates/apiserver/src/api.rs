//! Requests to the API server. Every wait for it has a limit.

use std::{error::Error, iter, time::Duration};

use bytes::Bytes;
use http::{Method, Request, Response, header};
use http_body_util::BodyExt;
use kube::client::{AuthError, Body};
use serde_json::Value;
use tracing::{Dispatch, instrument::WithSubscriber};
use windlass_model::ClusterError;
use windlass_objects::Encoding;

use crate::{paths, text::truncated};

const JSON: &str = "application/json";
const PROTOBUF: &str = "application/vnd.kubernetes.protobuf";
const PROTOBUF_OR_JSON: &str = "application/vnd.kubernetes.protobuf, application/json";
const USER_AGENT: &str = concat!("windlass/", env!("CARGO_PKG_VERSION"));
const DEFAULT_PATIENCE: Duration = Duration::from_secs(30);

#[derive(Debug, thiserror::Error)]
pub enum ApiError {
    #[error("{message} (HTTP {code})")]
    Refused { code: u16, message: String },
    /// No whole answer came. A write that ends so may have taken effect.
    #[error("{0}")]
    Unanswered(String),
    #[error("the API server's answer cannot be read: {0}")]
    Unreadable(String),
}

impl ApiError {
    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Refused { code, .. } => Some(*code),
            _ => None,
        }
    }

    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Unanswered(_) | Self::Refused { code: 429 | 500.., .. })
    }

    pub fn unreadable(error: impl ToString) -> Self {
        Self::Unreadable(error.to_string())
    }

    /// From a `Status` object with its causes, or from plain text, as a proxy would send.
    fn refused(code: u16, body: &[u8]) -> Self {
        let status: Value = serde_json::from_slice(body).unwrap_or_default();
        let mut message = match status["message"].as_str() {
            Some(message) => message.to_owned(),
            None => String::from_utf8_lossy(body).into_owned(),
        };
        let causes = status["details"]["causes"].as_array().into_iter().flatten();
        for cause in causes.filter_map(|cause| cause["message"].as_str()) {
            if !message.contains(cause) {
                message = format!("{message} {cause}");
            }
        }
        let message = truncated(&message, 1000).replace(char::is_control, " ").trim().to_owned();
        Self::Refused { code, message }
    }
}

impl From<kube::Error> for ApiError {
    fn from(error: kube::Error) -> Self {
        Self::Unanswered(describe(&error))
    }
}

impl From<ApiError> for ClusterError {
    fn from(error: ApiError) -> Self {
        Self::Failed(error.to_string())
    }
}

/// The root cause, less what may hold a secret: a plugin's output and a proxy's URL.
fn describe(error: &kube::Error) -> String {
    let mut root = String::new();
    for cause in iter::successors(Some::<&dyn Error>(error), |&cause| cause.source()) {
        match cause.downcast_ref() {
            Some(AuthError::AuthExecRun { out, .. }) => {
                let stderr = String::from_utf8_lossy(&out.stderr);
                return format!("the credential plugin failed ({}): {}", out.status, stderr.trim());
            }
            Some(AuthError::AuthExecStart(cause)) => {
                return format!("cannot run the kubeconfig's credential plugin: {cause}");
            }
            Some(AuthError::AuthExecParse(_)) => {
                return "the credential plugin did not print an ExecCredential".into();
            }
            Some(other) => return other.to_string(),
            None => root = cause.to_string(),
        }
    }
    match error {
        kube::Error::ProxyProtocolUnsupported { .. }
        | kube::Error::ProxyProtocolDisabled { .. } => {
            "the proxy's URL must begin with http:// or https://".into()
        }
        _ if root.contains("close_notify") => "the connection was cut".into(),
        _ => root,
    }
}

#[derive(Clone)]
pub struct Api {
    client: kube::Client,
    patience: Duration,
}

impl Api {
    /// Opens a pool of connections of its own, served by the current runtime.
    pub fn new(config: kube::Config) -> Result<Self, ApiError> {
        Ok(Self { client: config.try_into()?, patience: DEFAULT_PATIENCE })
    }

    /// The same pool, with another limit on how long the server may stay silent.
    pub fn with_patience(&self, patience: Duration) -> Self {
        Self { client: self.client.clone(), patience }
    }

    /// Begins a GET. The server may answer in JSON although protobuf is preferred.
    pub async fn open(&self, path: &str, preferred: Encoding) -> Result<Reply, ApiError> {
        let accept = match preferred {
            Encoding::Json => JSON,
            Encoding::Protobuf => PROTOBUF_OR_JSON,
        };
        self.send(Method::GET, path, accept, Body::empty()).await
    }

    pub async fn get(&self, path: &str) -> Result<Value, ApiError> {
        self.open(path, Encoding::Json).await?.json().await
    }

    pub async fn find(&self, path: &str) -> Result<Option<Value>, ApiError> {
        match self.get(path).await {
            Err(error) if error.code() == Some(404) => Ok(None),
            outcome => outcome.map(Some),
        }
    }

    pub async fn write(&self, method: Method, path: &str, body: &Value) -> Result<Value, ApiError> {
        self.send(method, path, JSON, body.to_string().into_bytes().into()).await?.json().await
    }

    /// A strategic merge patch, in which `null` removes a key.
    pub async fn patch(&self, path: &str, body: &Value) -> Result<Value, ApiError> {
        self.write(Method::PATCH, path, body).await
    }

    /// Updates an object that came from the server, unless it has changed there, or creates one
    /// that did not.
    pub async fn save(&self, collection: &str, object: &Value) -> Result<Value, ApiError> {
        let metadata = &object["metadata"];
        match metadata["name"].as_str().filter(|_| metadata["resourceVersion"].is_string()) {
            Some(name) => self.write(Method::PUT, &paths::member(collection, name), object).await,
            None => self.write(Method::POST, collection, object).await,
        }
    }

    async fn send(
        &self,
        method: Method,
        path: &str,
        accept: &'static str,
        body: Body,
    ) -> Result<Reply, ApiError> {
        let sent =
            if method == Method::PATCH { "application/strategic-merge-patch+json" } else { JSON };
        let request = Request::builder()
            .method(method)
            .uri(path)
            .header(header::ACCEPT, accept)
            .header(header::CONTENT_TYPE, sent)
            .header(header::USER_AGENT, USER_AGENT)
            .body(body)
            .map_err(kube::Error::HttpError)?;
        let response = within(self.patience, self.client.send(request)).await??;
        let status = response.status();
        let reply = Reply { response, patience: self.patience };
        if status.is_success() {
            return Ok(reply);
        }
        let body = match reply.encoding() {
            Encoding::Json => reply.bytes().await.unwrap_or_default(),
            Encoding::Protobuf => Vec::new(),
        };
        let reason = status.canonical_reason().unwrap_or_default().as_bytes();
        Err(ApiError::refused(status.as_u16(), if body.is_empty() { reason } else { &body }))
    }
}

/// Also mutes the client library, which would log an error for every failed try.
async fn within<T>(patience: Duration, wait: impl Future<Output = T>) -> Result<T, ApiError> {
    let outcome = tokio::time::timeout(patience, wait.with_subscriber(Dispatch::none())).await;
    outcome.map_err(|_| ApiError::Unanswered(format!("no answer within {patience:?}")))
}

/// A successful response whose body is still to come.
pub struct Reply {
    response: Response<Body>,
    patience: Duration,
}

impl Reply {
    pub fn encoding(&self) -> Encoding {
        match self.response.headers().get(header::CONTENT_TYPE) {
            Some(media) if media.as_bytes().starts_with(PROTOBUF.as_bytes()) => Encoding::Protobuf,
            _ => Encoding::Json,
        }
    }

    /// The next piece of the body. Cancel-safe.
    pub async fn chunk(&mut self) -> Result<Option<Bytes>, ApiError> {
        let frame = within(self.patience, self.response.body_mut().frame()).await?.transpose()?;
        Ok(frame.map(|frame| frame.into_data().unwrap_or_default()))
    }

    pub async fn bytes(mut self) -> Result<Vec<u8>, ApiError> {
        let mut bytes = Vec::new();
        while let Some(chunk) = self.chunk().await? {
            bytes.extend_from_slice(&chunk);
        }
        Ok(bytes)
    }

    async fn json(self) -> Result<Value, ApiError> {
        parse_object(&self.bytes().await?)
    }
}

pub fn parse_object(bytes: &[u8]) -> Result<Value, ApiError> {
    serde_json::from_slice(bytes).map(Value::Object).map_err(ApiError::unreadable)
}
