//! The provider against a strict stand-in for AWS on loopback.

mod conformance;
mod environment;
mod examination;
mod groups;
mod hooks;
mod launch_instances;
mod launches;
#[cfg(feature = "live")]
mod moto;
mod outdated;
mod policies;
mod prices;
mod queue;
mod refreshes;
mod stand_in;
mod templates;
mod termination;
mod units;
mod warm_pool;
mod zonal_shift;

use std::{cell::Cell, sync::Arc, time::Duration};

use aws_config::{BehaviorVersion, Region, SdkConfig, retry::RetryConfig};
use aws_credential_types::{
    Credentials,
    provider::{ProvideCredentials, SharedCredentialsProvider},
};
use aws_smithy_http_client::{Builder, Connector};
use windlass_cloud::{Access, Cloud, Depth};
use windlass_model::{DeclaredTemplate, Group};

use self::stand_in::StandIn;
use crate::{AwsCloud, Config, ConfigError, LifecycleConfig, api::Environment};

const REGION: &str = "us-west-2";

fn by_tag() -> Config {
    Config { discovery: vec!["asg:tag=managed".into()], ..Config::default() }
}

impl StandIn {
    async fn cloud(&self) -> AwsCloud {
        self.cloud_with(by_tag()).await
    }

    async fn cloud_with(&self, config: Config) -> AwsCloud {
        self.cloud_as(keys(), config).await
    }

    async fn cloud_as(&self, chain: impl ProvideCredentials + 'static, config: Config) -> AwsCloud {
        connect(&self.url, REGION, chain, config, LifecycleConfig::default()).await.unwrap()
    }

    async fn cloud_following(&self, lifecycle: LifecycleConfig) -> AwsCloud {
        connect(&self.url, REGION, keys(), by_tag(), lifecycle).await.unwrap()
    }
}

fn keys() -> Credentials {
    Credentials::new("KEY", "secret", None, None, "test")
}

/// Takes nothing from the process's environment.
async fn connect(
    url: &str,
    region: &'static str,
    chain: impl ProvideCredentials + 'static,
    config: Config,
    lifecycle: LifecycleConfig,
) -> Result<AwsCloud, ConfigError> {
    let sdk = SdkConfig::builder()
        .behavior_version(BehaviorVersion::latest())
        .region(Region::new(region))
        .endpoint_url(url)
        .credentials_provider(SharedCredentialsProvider::new(chain))
        .http_client(Builder::new().build_http())
        .retry_config(RetryConfig::standard().with_max_backoff(Duration::from_millis(1)))
        .build();
    let environment = Environment { sdk, connector: Connector::builder().build_http() };
    AwsCloud::connect_in(async { Ok(environment) }, config, lifecycle).await
}

/// What `doctor` is told of the actions whose names hold one of these words.
async fn examined(cloud: &AwsCloud, depth: Depth, words: &[&str]) -> Vec<(String, Access)> {
    let found = cloud.examine(&all_groups(cloud).await, depth).await.permissions.into_iter();
    let found = found.filter(|it| words.iter().any(|word| it.action.contains(word)));
    found.map(|it| (it.action, it.access)).collect()
}

/// A listing waits only so long for its lookups, which a busy machine may not finish in time.
async fn settled(cloud: &AwsCloud, is_ready: impl Fn(&[Group]) -> bool) -> Vec<Group> {
    for _ in 0..500 {
        let groups = cloud.list_groups().await.unwrap().groups;
        if is_ready(&groups) {
            return groups;
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    panic!("still {:#?}", cloud.list_groups().await);
}

/// The groups once no lookup is running. Each running one holds on to the catalog.
async fn all_groups(cloud: &AwsCloud) -> Vec<Group> {
    let was_idle = Cell::new(false);
    let is_idle = || Arc::strong_count(&cloud.catalog) == 1;
    settled(cloud, |_| was_idle.replace(is_idle()) && is_idle()).await
}

async fn only_group(cloud: &AwsCloud) -> Group {
    let [group] = all_groups(cloud).await.try_into().unwrap();
    group
}

async fn only_template(cloud: &AwsCloud) -> Arc<DeclaredTemplate> {
    only_group(cloud).await.template.unwrap()
}

async fn let_pass(time: Duration) {
    tokio::time::pause();
    tokio::time::advance(time).await;
    tokio::time::resume();
}
