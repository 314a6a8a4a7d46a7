//! Single calls to AWS. Auto Scaling goes through its SDK. The few other reads are signed
//! here, because the EC2 SDK alone takes minutes and gigabytes to compile.

mod autoscaling;
mod clock;
mod credentials;
mod ec2;
mod eks;
mod errors;
mod permissions;
mod pricing;
mod requirements;
mod signed;
mod spot;
mod sqs;
mod ssm;
mod sts;
mod transport;
mod zonal_shift;

use std::{
    collections::HashSet,
    sync::{Mutex, OnceLock},
    time::Duration,
};

use aws_config::SdkConfig;
use aws_credential_types::Credentials;
use aws_smithy_http_client::Connector;
use tokio::time::Instant;
use windlass_model::{CloudError, CloudErrorKind, Timestamp};
use windlass_provider::lock;

pub use self::{
    autoscaling::{ActivityPage, NAMES_PER_CONFIGURATION_CALL, TERMINATING},
    ec2::{Image, LaunchSpec, Market, TemplateRef, TemplateVersion, VALUES_PER_FILTER},
    eks::{Nodegroup, NodegroupRef},
    errors::lacks_permission,
    pricing::Product,
    requirements::{Requirements, Selection},
    spot::SpotPrices,
    sqs::{Message, RECEIPTS_PER_CALL},
    transport::{Environment, is_url},
    zonal_shift::Shift,
};
use self::{
    clock::CloudClock, credentials::CachedCredentials, permissions::Outcomes, transport::Endpoint,
};
use crate::{ConfigError, cloud_config::Override};

const FOR_PRICES: [Action; 2] = [pricing::GET_PRODUCTS, spot::DESCRIBE_SPOT_PRICES];
const FOR_IMAGE_PARAMETERS: [Action; 2] = [ssm::GET_PARAMETER, ec2::DESCRIBE_INSTANCES];
/// Cluster Autoscaler's policy lacks these and is enough, so their failures are no cause to warn.
const ADVISED: [Action; 5] = [
    autoscaling::LAUNCH,
    autoscaling::DESCRIBE_REFRESHES,
    ssm::GET_PARAMETER,
    ec2::DESCRIBE_INSTANCES,
    ec2::DESCRIBE_ZONES,
];

pub type Observer = Box<dyn Fn(&str, &str, Duration) + Send + Sync>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Service {
    AutoScaling,
    Ec2,
    Eks,
    Sts,
    Pricing,
    Sqs,
    Ssm,
    ZonalShift,
}

impl Service {
    const ALL: [Self; 8] = [
        Self::AutoScaling,
        Self::Ec2,
        Self::Eks,
        Self::Sts,
        Self::Pricing,
        Self::Sqs,
        Self::Ssm,
        Self::ZonalShift,
    ];

    /// Its name in IAM actions, signatures and `--cloud-config`.
    fn name(self) -> &'static str {
        match self {
            Self::AutoScaling => "autoscaling",
            Self::Ec2 => "ec2",
            Self::Eks => "eks",
            Self::Sts => "sts",
            Self::Pricing => "pricing",
            Self::Sqs => "sqs",
            Self::Ssm => "ssm",
            Self::ZonalShift => "arc-zonal-shift",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Action {
    service: Service,
    name: &'static str,
    /// What is lost without it, for an action that windlass can do without.
    loss: Option<&'static str>,
}

impl Action {
    const fn required(name: &'static str) -> Self {
        Self { service: Service::AutoScaling, name, loss: None }
    }

    const fn optional(service: Service, name: &'static str, loss: &'static str) -> Self {
        Self { service, name, loss: Some(loss) }
    }

    /// The same action, where its failure is told in another way or is no surprise.
    const fn without_warning(self) -> Self {
        Self { loss: None, ..self }
    }

    /// Its duration is that of the wait for a message, and says nothing about AWS.
    fn is_long_poll(self) -> bool {
        self.without_warning() == sqs::RECEIVE.without_warning()
    }

    /// Cluster Autoscaler's dashboards know the listing of groups by another name.
    fn metric_label(self) -> &'static str {
        match self.name {
            "DescribeAutoScalingGroups" => "DescribeAutoScalingGroupsPages",
            name => name,
        }
    }
}

pub struct Api {
    pub region: String,
    pub observer: OnceLock<Observer>,
    /// Retries, as often as `AWS_MAX_ATTEMPTS` allows.
    retrying: aws_sdk_autoscaling::Client,
    /// Sends each request once.
    once: aws_sdk_autoscaling::Client,
    connector: Connector,
    /// In the order of [`Service::ALL`].
    endpoints: Vec<Endpoint>,
    credentials: CachedCredentials,
    clock: CloudClock,
    warned: Mutex<HashSet<(Action, CloudErrorKind)>>,
    outcomes: Outcomes,
}

impl Api {
    pub async fn new(env: Environment, overrides: &[Override]) -> Result<Self, ConfigError> {
        let Environment { sdk, connector } = env;
        let region = transport::region(&sdk)?;
        let mut endpoints = Vec::new();
        for service in Service::ALL {
            endpoints.push(Endpoint::resolve(service, &region, &sdk, overrides).await?);
        }
        transport::warn_of_unused(overrides, &region);
        let credentials = CachedCredentials::new(credentials_provider(&sdk)?, &region);
        let clock = CloudClock::default();
        let (retrying, once) = autoscaling::clients(&sdk, &endpoints[0], &credentials, &clock);
        let (observer, warned, outcomes) = Default::default();
        Ok(Self {
            region,
            observer,
            retrying,
            once,
            connector,
            endpoints,
            credentials,
            clock,
            warned,
            outcomes,
        })
    }

    /// The time by AWS's clock, up to a second or so behind.
    pub fn now(&self) -> Timestamp {
        self.clock.now()
    }

    fn endpoint(&self, service: Service) -> &Endpoint {
        &self.endpoints[service as usize]
    }

    /// Every call passes through here, to be timed and to have its failure explained.
    async fn call<T, F: Future<Output = Result<T, errors::Failure>>>(
        &self,
        action: Action,
        send: impl FnOnce(Credentials) -> F,
    ) -> Result<T, CloudError> {
        let credentials = self.credentials.get().await?;
        let started = Instant::now();
        let result = send(credentials).await;
        if let Some(observe) = self.observer.get().filter(|_| !action.is_long_poll()) {
            let status = result.as_ref().map_or_else(errors::Failure::status, |_| "success");
            observe(action.metric_label(), status, started.elapsed());
        }
        let failure = match result {
            Ok(answer) => {
                self.outcomes.note(action, Ok(()));
                return Ok(answer);
            }
            Err(failure) => failure,
        };
        if failure.is_about_credentials() {
            self.credentials.forget().await;
        }
        let error = failure.explain(action, &self.endpoint(action.service).host, &self.region);
        self.outcomes.note(action, Err(&error));
        self.warn_once(action, &error);
        Err(error)
    }

    /// The failure of an optional call never reaches the engine, so it is told here. That of a
    /// call for prices does.
    fn warn_once(&self, action: Action, error: &CloudError) {
        let lasting = matches!(error.kind, CloudErrorKind::Denied | CloudErrorKind::Transient);
        match action.loss.filter(|_| !FOR_PRICES.contains(&action) && !ADVISED.contains(&action)) {
            Some(loss) if lasting && lock(&self.warned).insert((action, error.kind)) => {
                tracing::warn!("{}. Meanwhile, {loss}", error.message);
            }
            _ => tracing::debug!("{error}"),
        }
    }
}

fn credentials_provider(
    sdk: &SdkConfig,
) -> Result<aws_credential_types::provider::SharedCredentialsProvider, ConfigError> {
    sdk.credentials_provider().ok_or_else(|| ConfigError::Client("no credential chain".into()))
}
