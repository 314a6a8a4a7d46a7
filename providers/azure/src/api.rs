//! Single calls to Azure Resource Manager. None is ever repeated: the engine decides that.

mod activity_log;
mod allowance;
mod assertion;
mod compute;
mod credentials;
mod errors;
mod pacing;
mod permissions;
mod retail;
mod transport;
pub mod wire;

use std::{collections::HashSet, time::Duration};

use azure_core::http::{
    Context, Method, Pipeline, PipelineSendOptions, RawResponse, Request, Url,
    headers::{AUTHORIZATION, RETRY_AFTER},
};
use serde::de::DeserializeOwned;
use windlass_model::CloudError;

pub use self::{
    activity_log::FailedWrite,
    compute::{Operation, Progress},
    errors::launch_error,
    retail::Meter,
};
use self::{allowance::Allowances, credentials::Credentials, pacing::Pacing};
use crate::{ConfigError, settings::Settings};

/// However long `Retry-After` asks for.
const LONGEST_WAIT: Duration = Duration::from_mins(5);

pub struct Api {
    pipeline: Pipeline,
    long_lists: Pipeline,
    endpoint: Url,
    prices_endpoint: Option<Url>,
    credentials: Credentials,
    pacing: Pacing,
    allowances: Allowances,
    subscription: String,
    pub resource_group: String,
}

/// What a call needs from a role, and the scale set or VM that it is about, if any.
#[derive(Clone, Copy)]
struct Purpose<'a> {
    action: &'static str,
    set: Option<&'a str>,
}

impl Purpose<'_> {
    /// Azure's limits go by this.
    fn key(self) -> (&'static str, Option<String>) {
        (self.action, self.set.map(String::from))
    }
}

impl Api {
    /// Asks instance metadata for the subscription if the settings lack it, and calls nothing else.
    pub async fn new(settings: &Settings) -> Result<Self, ConfigError> {
        let endpoints = &settings.endpoints;
        let credentials = Credentials::new(&settings.identity, endpoints)?;
        let subscription = match &settings.subscription {
            Some(subscription) => subscription.clone(),
            None => credentials::own_subscription(&endpoints.metadata).await?,
        };
        Ok(Self {
            pipeline: transport::pipeline(transport::through_proxy(&endpoints.manager)?),
            long_lists: transport::pipeline(transport::for_long_lists(&endpoints.manager)?),
            endpoint: endpoints.manager.clone(),
            prices_endpoint: endpoints.prices.clone(),
            credentials,
            pacing: Pacing::new(settings.rates),
            allowances: Allowances::default(),
            subscription,
            resource_group: settings.resource_group.clone(),
        })
    }

    /// Whose tokens are in use.
    pub async fn identity(&self) -> Result<String, CloudError> {
        self.credentials.identity().await
    }

    /// The URL of `path` below the subscription. Each segment is escaped.
    fn url(&self, path: &[&str], version: &str) -> Url {
        let mut url = self.endpoint.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(["subscriptions", &self.subscription]).extend(path);
        }
        url.query_pairs_mut().append_pair("api-version", version);
        url
    }

    async fn send(
        &self,
        purpose: Purpose<'_>,
        request: Request,
    ) -> Result<RawResponse, CloudError> {
        self.send_through(&self.pipeline, purpose, request).await
    }

    async fn send_through(
        &self,
        pipeline: &Pipeline,
        purpose: Purpose<'_>,
        mut request: Request,
    ) -> Result<RawResponse, CloudError> {
        self.pacing.admit(purpose, request.method() != Method::Get).await?;
        let token = self.credentials.token().await?;
        request.insert_header(AUTHORIZATION, format!("Bearer {}", token.secret()));
        let options = PipelineSendOptions { skip_checks: true, ..PipelineSendOptions::default() };
        self.allowances.charge(purpose);
        let response = pipeline.send(&Context::new(), &mut request, Some(options)).await;
        let response =
            response.map_err(|error| errors::unanswered(purpose, &self.endpoint, &error))?;
        self.allowances.heed(purpose, &response);
        if response.status().is_success() {
            return Ok(response);
        }
        if let Some(wait) = retry_after(&response) {
            self.pacing.hold(purpose, wait);
        }
        Err(errors::refused(purpose, &response))
    }

    async fn list<T: DeserializeOwned>(
        &self,
        purpose: Purpose<'_>,
        url: Url,
    ) -> Result<Vec<T>, CloudError> {
        all_pages(purpose, url, |request| self.send(purpose, request)).await
    }
}

async fn all_pages<T: DeserializeOwned, F: Future<Output = Result<RawResponse, CloudError>>>(
    purpose: Purpose<'_>,
    mut url: Url,
    send: impl Fn(Request) -> F,
) -> Result<Vec<T>, CloudError> {
    let (mut items, mut followed) = (Vec::new(), HashSet::new());
    loop {
        let page: wire::Page<T> = decode(purpose, &send(Request::new(url, Method::Get)).await?)?;
        items.extend(page.value);
        let Some(link) = page.next_link.filter(|link| !link.is_empty()) else {
            return Ok(items);
        };
        url = Url::parse(&link).map_err(|error| errors::garbled(purpose, error))?;
        if !followed.insert(link) {
            return Err(errors::garbled(purpose, "its pages go round in a circle"));
        }
    }
}

fn decode<T: DeserializeOwned>(purpose: Purpose, response: &RawResponse) -> Result<T, CloudError> {
    serde_json::from_slice(response.body()).map_err(|error| errors::garbled(purpose, error))
}

fn retry_after(response: &RawResponse) -> Option<Duration> {
    let seconds = response.headers().get_optional_str(&RETRY_AFTER)?.parse().ok()?;
    Some(Duration::from_secs(seconds).min(LONGEST_WAIT))
}
