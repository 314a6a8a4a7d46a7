//! Single calls to the Compute Engine API, v1. The generated client takes minutes to compile, and
//! a dozen of its methods are needed.

mod billing;
mod compute;
mod credentials;
mod errors;
mod metadata;
mod operations;
mod permissions;
mod token_url;
pub mod wire;

use std::{sync::OnceLock, time::Duration};

use reqwest::{Client, RequestBuilder, Url, redirect};
use serde::de::DeserializeOwned;
use windlass_model::CloudError;
use windlass_provider::describe;

pub use self::{billing::Sku, compute::NAMES_PER_CALL, metadata::Metadata};
use self::{credentials::Credentials, errors::Failure};
use crate::{
    ConfigError,
    cloud_config::{CloudConfig, http_url},
    config::Environment,
};

const PUBLIC_ENDPOINT: &str = "https://compute.googleapis.com/compute/v1/";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(8);

pub type Observer = Box<dyn Fn(&str, &str) + Send + Sync>;

#[derive(Clone, Copy, Debug)]
struct Method {
    /// As in the API's reference.
    name: &'static str,
    permission: &'static str,
    /// The `resource` and `verb` labels of `gce_request_count`.
    labels: [&'static str; 2],
}

pub struct Api {
    pub observer: OnceLock<Observer>,
    client: Client,
    endpoint: Url,
    projects_endpoint: Option<Url>,
    billing_endpoint: Option<Url>,
    credentials: Credentials,
}

impl Api {
    /// It calls nobody.
    pub fn new(environment: &Environment, file: &CloudConfig) -> Result<Self, ConfigError> {
        let fallback = || http_url(environment.endpoint.as_deref().unwrap_or(PUBLIC_ENDPOINT));
        let endpoint = file.endpoint.clone().or_else(fallback).ok_or(ConfigError::Endpoint)?;
        let client = Client::builder()
            .user_agent(concat!("windlass/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(CONNECT_TIMEOUT)
            .timeout(REQUEST_TIMEOUT)
            .redirect(redirect::Policy::none())
            .build()
            .map_err(|error| ConfigError::Client(describe(&error)))?;
        let credentials = Credentials::new(environment, file, &client)?;
        let [projects_endpoint, billing_endpoint] = other_endpoints(environment, &endpoint);
        Ok(Self {
            observer: OnceLock::new(),
            client,
            endpoint,
            projects_endpoint,
            billing_endpoint,
            credentials,
        })
    }

    /// Whose tokens are in use.
    pub async fn identity(&self) -> Result<String, CloudError> {
        self.credentials.identity().await
    }

    fn url<'a>(&self, project: &'a str, path: impl IntoIterator<Item = &'a str>) -> Url {
        below(&self.endpoint, ["projects", project].into_iter().chain(path))
    }

    async fn read<T: DeserializeOwned>(
        &self,
        method: Method,
        request: impl Fn() -> RequestBuilder,
    ) -> Result<T, CloudError> {
        self.attempt_twice(method, request).await?.map_err(|failure| self.explain(method, failure))
    }

    /// For calls without an effect, which get a second try after a server error or a stale token.
    async fn attempt_twice<T: DeserializeOwned>(
        &self,
        method: Method,
        request: impl Fn() -> RequestBuilder,
    ) -> Result<Result<T, Failure>, CloudError> {
        match self.attempt(method, request()).await? {
            Err(failure) if failure.may_pass() => self.attempt(method, request()).await,
            outcome => Ok(outcome),
        }
    }

    /// Every call passes through here. The outer error is the lack of a token.
    async fn attempt<T: DeserializeOwned>(
        &self,
        method: Method,
        request: RequestBuilder,
    ) -> Result<Result<T, Failure>, CloudError> {
        let request = request.headers(self.credentials.headers().await?);
        if let Some(observe) = self.observer.get() {
            observe(method.labels[0], method.labels[1]);
        }
        let outcome = exchange(request).await;
        if outcome.as_ref().is_err_and(Failure::is_about_the_token) {
            self.credentials.forget();
        }
        Ok(outcome)
    }

    fn explain(&self, method: Method, failure: Failure) -> CloudError {
        let error = failure.explain(method, &self.endpoint);
        tracing::debug!("{error}");
        error
    }
}

/// Resource Manager's and Cloud Billing's. Whoever has moved Compute Engine's endpoint does not
/// want tokens to go to a public one.
pub fn other_endpoints(environment: &Environment, compute: &Url) -> [Option<Url>; 2] {
    let is_public = compute.as_str() == PUBLIC_ENDPOINT;
    [
        (&environment.projects_endpoint, "https://cloudresourcemanager.googleapis.com/"),
        (&environment.billing_endpoint, "https://cloudbilling.googleapis.com/"),
    ]
    .map(|(given, public)| http_url(given.as_deref().or(is_public.then_some(public))?))
}

/// Each segment is escaped, so no name from an answer can lead a token elsewhere.
fn below<'a>(endpoint: &Url, path: impl IntoIterator<Item = &'a str>) -> Url {
    let mut url = endpoint.clone();
    if let Ok(mut segments) = url.path_segments_mut() {
        segments.pop_if_empty().extend(path);
    }
    url
}

async fn exchange<T: DeserializeOwned>(request: RequestBuilder) -> Result<T, Failure> {
    let unanswered = |error: reqwest::Error| Failure::Unanswered(describe(&error.without_url()));
    let response = request.send().await.map_err(unanswered)?;
    let status = response.status();
    let body = response.bytes().await.map_err(unanswered)?;
    if !status.is_success() {
        return Err(Failure::answered(status.as_u16(), &body));
    }
    // The parser's own message would quote the answer, which may hold a secret.
    serde_json::from_slice(&body).map_err(|error| Failure::Garbled(error.line(), error.column()))
}
