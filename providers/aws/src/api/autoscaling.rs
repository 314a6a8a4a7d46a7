//! The Auto Scaling calls.

use std::time::Duration;

use aws_config::{Region, SdkConfig, retry::RetryConfig};
use aws_sdk_autoscaling::{
    Client,
    config::{Builder, IdentityCache},
    operation::launch_instances::LaunchInstancesOutput,
    types::{
        Activity, AutoScalingGroup, Filter, Instance, InstanceRefreshStatus, LaunchConfiguration,
        RetryStrategy, ScalingActivityStatusCode as Status,
    },
};
use futures::{StreamExt, TryFutureExt, TryStreamExt, stream};
use windlass_cloud::LaunchRequest;
use windlass_model::{CloudError, CloudErrorKind};

use super::{
    Action, Api, LaunchSpec, Market, Service, clock::CloudClock, credentials::CachedCredentials,
    errors::Failure, transport::Endpoint,
};
use crate::discovery::TagFilter;

/// The most records in a page, and the most group names in a request.
const PAGE: i32 = 100;
pub const NAMES_PER_CONFIGURATION_CALL: usize = 50;
const PARALLEL_BATCHES: usize = 4;
/// For optional reads on the way to a resize, which must not wait long for them.
const BRIEF_TIMEOUT: Duration = Duration::from_secs(3);

pub(super) const DESCRIBE_GROUPS: Action = Action::required("DescribeAutoScalingGroups");
pub(super) const SET_DESIRED: Action = Action::required("SetDesiredCapacity");
pub(super) const TERMINATE: Action = Action::required("TerminateInstanceInAutoScalingGroup");
pub(super) const DESCRIBE_ACTIVITIES: Action = Action::optional(
    Service::AutoScaling,
    "DescribeScalingActivities",
    "a failed launch is noticed only after --max-node-provision-time",
);
pub(super) const LAUNCH: Action = Action::optional(
    Service::AutoScaling,
    "LaunchInstances",
    "nodes start later, a lack of capacity is learned later, and a request that AWS cannot meet \
     is left standing",
);
pub(super) const DESCRIBE_REFRESHES: Action = Action::optional(
    Service::AutoScaling,
    "DescribeInstanceRefreshes",
    "an instance refresh is known only by its scaling activities, so scale-down may go on while \
     one pauses",
);
pub(super) const DESCRIBE_CONFIGURATIONS: Action = Action::optional(
    Service::AutoScaling,
    "DescribeLaunchConfigurations",
    "groups with a launch configuration are known only by their instances and tags",
);
pub(super) const DESCRIBE_HOOKS: Action = Action::optional(
    Service::AutoScaling,
    "DescribeLifecycleHooks",
    "the instances that --lifecycle-hook holds are not drained, and wait for its timeout",
);
pub(super) const DESCRIBE_WARM_POOL: Action = Action::optional(
    Service::AutoScaling,
    "DescribeWarmPool",
    "the Nodes of a warm pool's instances are known only by their shutdown taint",
);
const SET_PROTECTION: Action = Action::optional(
    Service::AutoScaling,
    "SetInstanceProtection",
    "drained instances are terminated, and do not go back to their warm pool",
);
pub(super) const COMPLETE_HOOK: Action = Action::required("CompleteLifecycleAction");

pub const TERMINATING: &str = "autoscaling:EC2_INSTANCE_TERMINATING";

pub struct ActivityPage {
    pub activities: Vec<Activity>,
    pub next: Option<String>,
}

/// A client that retries and one that does not.
pub fn clients(
    sdk: &SdkConfig,
    endpoint: &Endpoint,
    credentials: &CachedCredentials,
    clock: &CloudClock,
) -> (Client, Client) {
    let config = Builder::from(sdk)
        .endpoint_url(&endpoint.url)
        .region(Region::new(endpoint.signing_region.clone()))
        // The URL already reflects both, and the SDK refuses them beside a URL.
        .use_fips(false)
        .use_dual_stack(false)
        .credentials_provider(credentials.clone())
        .identity_cache(IdentityCache::no_cache())
        .interceptor(clock.clone());
    let once = config.clone().retry_config(RetryConfig::disabled());
    (Client::from_conf(config.build()), Client::from_conf(once.build()))
}

impl Api {
    pub async fn groups_tagged(
        &self,
        tags: &TagFilter,
    ) -> Result<Vec<AutoScalingGroup>, CloudError> {
        if tags.is_empty() {
            return Ok(Vec::new());
        }
        let filters = tags.iter().map(|(key, value)| match value {
            Some(value) => Filter::builder().name(format!("tag:{key}")).values(value).build(),
            None => Filter::builder().name("tag-key").values(key).build(),
        });
        self.groups(None, Some(filters.collect())).await
    }

    pub async fn all_groups(&self) -> Result<Vec<AutoScalingGroup>, CloudError> {
        self.groups(None, None).await
    }

    /// Names that do not exist are left out.
    pub async fn groups_named(
        &self,
        names: &[String],
    ) -> Result<Vec<AutoScalingGroup>, CloudError> {
        let batches: Vec<_> = names
            .chunks(PAGE as usize)
            .map(|batch| self.groups(Some(batch.into()), None))
            .collect();
        stream::iter(batches).buffered(PARALLEL_BATCHES).try_concat().await
    }

    pub async fn group(&self, name: &str) -> Result<AutoScalingGroup, CloudError> {
        let gone = || CloudError::new(CloudErrorKind::NotFound, "NotFound", "the group is gone");
        self.groups(Some(vec![name.into()]), None).await?.pop().ok_or_else(gone)
    }

    async fn groups(
        &self,
        names: Option<Vec<String>>,
        filters: Option<Vec<Filter>>,
    ) -> Result<Vec<AutoScalingGroup>, CloudError> {
        let request = self.retrying.describe_auto_scaling_groups().max_records(PAGE);
        let request = request.set_auto_scaling_group_names(names).set_filters(filters);
        all_pages(|token| {
            let page = request.clone().set_next_token(token);
            self.call(DESCRIBE_GROUPS, |_| page.send().err_into())
                .map_ok(|page| (page.auto_scaling_groups.unwrap_or_default(), page.next_token))
        })
        .await
    }

    pub async fn launch_configurations(
        &self,
        names: Vec<String>,
    ) -> Result<Vec<(String, LaunchSpec)>, CloudError> {
        let request = self.retrying.describe_launch_configurations().max_records(PAGE);
        let request = request.set_launch_configuration_names(Some(names));
        let found = all_pages(|token| {
            let page = request.clone().set_next_token(token);
            self.call(DESCRIBE_CONFIGURATIONS, |_| page.send().err_into())
                .map_ok(|page| (page.launch_configurations.unwrap_or_default(), page.next_token))
        });
        Ok(found.await?.into_iter().map(named_spec).collect())
    }

    /// One page of a group's activities, or of the account's: unfinished ones first, then the
    /// newest.
    pub async fn activities(
        &self,
        group: Option<&str>,
        token: Option<String>,
    ) -> Result<ActivityPage, CloudError> {
        let request = self.once.describe_scaling_activities().max_records(PAGE);
        let request = request.set_auto_scaling_group_name(group.map(String::from));
        let send = |_| briefly(request.set_next_token(token).send());
        let page = self.call(DESCRIBE_ACTIVITIES, send).await?;
        let next = page.next_token.filter(|token| !token.is_empty());
        Ok(ActivityPage { activities: page.activities.unwrap_or_default(), next })
    }

    /// Of the group's latest refreshes.
    pub async fn refresh_statuses(
        &self,
        group: &str,
    ) -> Result<Vec<InstanceRefreshStatus>, CloudError> {
        let request = self.once.describe_instance_refreshes().auto_scaling_group_name(group);
        let page = self.call(DESCRIBE_REFRESHES, |_| briefly(request.send())).await?;
        Ok(page.instance_refreshes.into_iter().flatten().filter_map(|it| it.status).collect())
    }

    pub async fn warm_pool(&self, group: &str) -> Result<Vec<Instance>, CloudError> {
        let request = self.once.describe_warm_pool().auto_scaling_group_name(group);
        all_pages(|token| {
            let page = request.clone().set_next_token(token);
            self.call(DESCRIBE_WARM_POOL, |_| briefly(page.send()))
                .map_ok(|page| (page.instances.unwrap_or_default(), page.next_token))
        })
        .await
    }

    pub async fn set_protection(
        &self,
        group: &str,
        instances: &[&str],
        is_protected: bool,
    ) -> Result<(), CloudError> {
        let request = (self.once.set_instance_protection())
            .auto_scaling_group_name(group)
            .set_instance_ids(Some(instances.iter().map(ToString::to_string).collect()))
            .protected_from_scale_in(is_protected);
        self.call(SET_PROTECTION, |_| request.send().err_into()).await.map(drop)
    }

    /// Their names. A group has at most 50 hooks, and they come in one page.
    pub async fn termination_hooks(&self, group: &str) -> Result<Vec<String>, CloudError> {
        let request = self.once.describe_lifecycle_hooks().auto_scaling_group_name(group);
        let answer = self.call(DESCRIBE_HOOKS, |_| request.send().err_into()).await?;
        let hooks = answer.lifecycle_hooks.into_iter().flatten();
        let hooks = hooks.filter(|it| it.lifecycle_transition() == Some(TERMINATING));
        Ok(hooks.filter_map(|it| it.lifecycle_hook_name).collect())
    }

    /// Tells whether the hook held the instance.
    pub async fn complete_hook(
        &self,
        group: &str,
        hook: &str,
        instance: &str,
    ) -> Result<bool, CloudError> {
        let request = (self.once.complete_lifecycle_action())
            .auto_scaling_group_name(group)
            .lifecycle_hook_name(hook)
            .instance_id(instance)
            // `ABANDON` would cut the group's other hooks short.
            .lifecycle_action_result("CONTINUE");
        match self.call(COMPLETE_HOOK, |_| request.send().err_into()).await {
            Ok(_) => Ok(true),
            Err(error) if error.kind == CloudErrorKind::NotFound => Ok(false),
            // It has no code of its own.
            Err(error) if error.message.contains("No active Lifecycle Action") => Ok(false),
            Err(error) => Err(error),
        }
    }

    pub async fn launch_instances(
        &self,
        group: &str,
        request: &LaunchRequest,
    ) -> Result<LaunchInstancesOutput, CloudError> {
        let call = (self.once.launch_instances())
            .auto_scaling_group_name(group)
            .requested_capacity(request.count.try_into().unwrap_or(i32::MAX))
            .set_availability_zones(request.zone.as_ref().map(|zone| vec![zone.to_string()]))
            .client_token(&request.token)
            .retry_strategy(RetryStrategy::None);
        let send = async |_| {
            let answer = call.send().await?;
            let is_blank = answer.client_token.is_none()
                && answer.instances().is_empty()
                && answer.errors().is_empty();
            if is_blank { Err(Failure::Garbled("it is blank".into())) } else { Ok(answer) }
        };
        self.call(LAUNCH, send).await
    }

    pub async fn set_desired(&self, group: &str, size: u32) -> Result<(), CloudError> {
        let request = self.once.set_desired_capacity().auto_scaling_group_name(group);
        let request = request.desired_capacity(size.try_into().unwrap_or(i32::MAX));
        self.call(SET_DESIRED, |_| request.honor_cooldown(false).send().err_into()).await.map(drop)
    }

    pub async fn terminate(&self, instance: &str, decrement: bool) -> Result<(), CloudError> {
        let request = self.once.terminate_instance_in_auto_scaling_group().instance_id(instance);
        let request = request.should_decrement_desired_capacity(decrement);
        self.call(TERMINATE, |_| request.send().err_into()).await.map(drop)
    }

    /// With a decrement. An answer that does not confirm each instance is an unclear one.
    pub async fn terminate_many(&self, group: &str, instances: &[&str]) -> Result<(), CloudError> {
        let request = self.once.terminate_instance_in_auto_scaling_group();
        let request = request
            .auto_scaling_group_name(group)
            .set_instance_ids(Some(instances.iter().map(ToString::to_string).collect()))
            .should_decrement_desired_capacity(true);
        let has_begun =
            |it: &&Activity| !matches!(it.status_code(), Some(Status::Failed | Status::Cancelled));
        let send =
            async |_| match request.send().await?.activities().iter().filter(has_begun).count() {
                count if count >= instances.len() => Ok(()),
                count => {
                    Err(Failure::Garbled(format!("it confirms {count} of {}", instances.len())))
                }
            };
        self.call(TERMINATE, send).await
    }
}

async fn briefly<T, E: Into<Failure>>(
    call: impl Future<Output = Result<T, E>>,
) -> Result<T, Failure> {
    let late = |_| Failure::Unanswered(format!("timed out after {BRIEF_TIMEOUT:?}"));
    tokio::time::timeout(BRIEF_TIMEOUT, call).await.map_err(late)?.map_err(Into::into)
}

/// Follows page tokens to the end.
pub(super) async fn all_pages<
    T,
    F: Future<Output = Result<(Vec<T>, Option<String>), CloudError>>,
>(
    page: impl Fn(Option<String>) -> F,
) -> Result<Vec<T>, CloudError> {
    let (mut all, mut token) = (Vec::new(), None);
    loop {
        let (items, next) = page(token.clone()).await?;
        all.extend(items);
        match next.filter(|next| !next.is_empty() && Some(next) != token.as_ref()) {
            Some(next) => token = Some(next),
            None => return Ok(all),
        }
    }
}

fn named_spec(configuration: LaunchConfiguration) -> (String, LaunchSpec) {
    let disks = configuration.block_device_mappings().iter().filter_map(|mapping| {
        Some((mapping.device_name()?.to_owned(), mapping.ebs()?.volume_size()?.into()))
    });
    let has_bid = configuration.spot_price().is_some_and(|bid| !bid.is_empty());
    let spec = LaunchSpec {
        disks: disks.collect(),
        instance_type: configuration.instance_type,
        image: configuration.image_id,
        market: if has_bid { Market::Spot } else { Market::OnDemand },
        ..LaunchSpec::default()
    };
    (configuration.launch_configuration_name.unwrap_or_default(), spec)
}
