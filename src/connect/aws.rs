//! AWS in one region or many.

use std::sync::Arc;

use windlass_aws::{AwsCloud, Config, ConfigError, LifecycleConfig, QueueAddress};
use windlass_cloud::{Cloud, Regions};
use windlass_flags::CloudFlags;
use windlass_model::StaticGroup;

use crate::{Failure, monitor::Monitor};

/// Refuses a queue or a hook that could not be followed.
pub fn check(flags: &CloudFlags) -> Result<(), String> {
    let given = [
        ("--interruption-queue", !flags.interruption_queues.is_empty()),
        ("--lifecycle-hook", flags.lifecycle_hook.is_some()),
    ];
    match given.iter().find(|(_, is_given)| *is_given) {
        Some((flag, _)) if flags.provider != "aws" => Err(format!(
            "{flag} works only with --cloud-provider=aws, not with {}: remove it",
            flags.provider
        )),
        _ if flags.regions.is_empty() => lifecycle(flags, None).map(drop),
        _ => flags.regions.iter().try_for_each(|region| lifecycle(flags, Some(region)).map(drop)),
    }
}

pub async fn connect(
    flags: &CloudFlags,
    monitor: Option<Arc<Monitor>>,
) -> Result<Arc<dyn Cloud>, Failure> {
    let on_call = move |call: &str, status: &str, took| {
        monitor.iter().for_each(|it| it.aws_called(call, status, took));
    };
    let in_region = async |region: Option<&String>| {
        let lifecycle = lifecycle(flags, region).map_err(Failure::Usage)?;
        match AwsCloud::connect_with(config(flags, region), lifecycle).await {
            Ok(cloud) => {
                if cloud.region().starts_with("cn-") {
                    windlass_plan::Currency::CNY.choose();
                }
                Ok(Arc::new(cloud.on_call(on_call.clone())) as Arc<dyn Cloud>)
            }
            Err(error) if error.is_usage() => Err(Failure::Usage(error.to_string())),
            Err(error) => Err(Failure::fatal(error)),
        }
    };
    if flags.regions.is_empty() {
        return in_region(None).await;
    }
    let mut regions = Vec::new();
    for region in &flags.regions {
        regions.push((region.clone(), in_region(Some(region)).await?));
    }
    Ok(Arc::new(Regions::new(regions)))
}

fn config(flags: &CloudFlags, region: Option<&String>) -> Config {
    // A group's own name may hold slashes, so only a listed region counts as a prefix.
    let here = |group: &StaticGroup| match group.name.split_once('/') {
        Some((prefix, name)) if flags.regions.iter().any(|listed| listed == prefix) => {
            let group = StaticGroup { name: name.to_owned(), ..group.clone() };
            region.is_some_and(|region| region == prefix).then_some(group)
        }
        _ => Some(group.clone()),
    };
    Config {
        static_groups: flags.groups.iter().filter_map(here).collect(),
        discovery: flags.discovery.clone(),
        cloud_config: flags.config.clone(),
        use_static_instance_list: flags.static_instance_list,
        region: region.cloned(),
    }
}

fn lifecycle(flags: &CloudFlags, region: Option<&String>) -> Result<LifecycleConfig, String> {
    let hook = flags.lifecycle_hook.as_deref().map(str::parse).transpose();
    Ok(LifecycleConfig {
        queue: queue(flags, region)?,
        hook: hook.map_err(|error: ConfigError| error.to_string())?,
        zonal_shift: flags.zonal_shift,
    })
}

/// A name applies in every region, and a URL in its own.
fn queue(flags: &CloudFlags, region: Option<&String>) -> Result<Option<QueueAddress>, String> {
    let mut here: Option<QueueAddress> = None;
    for text in &flags.interruption_queues {
        let queue = text.parse::<QueueAddress>().map_err(|error| error.to_string())?;
        let name = queue.name();
        match (queue.region(), region) {
            (Some(its), Some(_)) if flags.regions.iter().all(|listed| listed != its) => {
                return Err(format!(
                    "--interruption-queue: {name} is in {its}: add that to --aws-regions, or \
                     leave the queue out"
                ));
            }
            (Some(its), Some(region)) if its != region => continue,
            (None, _) if queue.url().is_some() && flags.regions.len() > 1 => {
                return Err(format!(
                    "--interruption-queue: the URL of {name} names no region: give the queue's \
                     name, or https://sqs.REGION.amazonaws.com/ACCOUNT/{name}"
                ));
            }
            _ => {}
        }
        if let Some(first) = here.as_ref().filter(|first| **first != queue) {
            return Err(format!(
                "--interruption-queue gives both {} and {name} for {}: give one name for all \
                 regions, or one URL for each of --aws-regions",
                first.name(),
                region.map_or("one region", String::as_str)
            ));
        }
        here = Some(queue);
    }
    Ok(here)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_static_group_is_sought_in_its_own_region_or_else_in_all() {
        let args =
            ["--aws-regions=eu-west-1,us-east-2", "--nodes=0:1:eu-west-1/a", "--nodes=0:1:team/b"];
        let flags = windlass_flags::parse(&args.map(String::from)).unwrap().cloud;
        let names = |region| -> Vec<_> {
            config(&flags, flags.regions.get(region))
                .static_groups
                .into_iter()
                .map(|it| it.name)
                .collect()
        };
        assert_eq!(names(0), ["a", "team/b"]);
        assert_eq!(names(1), ["team/b"]);
    }

    const TWO: &str = "--aws-regions=eu-west-1,us-east-2";
    const IRISH: &str = "--interruption-queue=https://sqs.eu-west-1.amazonaws.com/123/irish";
    const NAMED: &str = "--interruption-queue=spot";

    fn parsed(args: &[&str]) -> CloudFlags {
        let args = ["--cloud-provider=aws"].iter().chain(args).map(ToString::to_string);
        windlass_flags::parse(&Vec::from_iter(args)).unwrap().cloud
    }

    #[test]
    fn a_queues_name_applies_in_every_region_and_its_url_in_one() {
        for (args, expected) in [
            (&[TWO, NAMED, NAMED][..], [Some("spot"), Some("spot")]),
            (&[TWO, IRISH], [Some("irish"), None]),
        ] {
            let flags = parsed(args);
            let queues = [0, 1].map(|at| queue(&flags, flags.regions.get(at)).unwrap());
            assert_eq!(queues.each_ref().map(|it| it.as_ref().map(QueueAddress::name)), expected);
            assert_eq!(check(&flags), Ok(()));
        }
    }

    #[test]
    fn a_queue_or_a_hook_that_cannot_be_followed_is_refused() {
        for (args, words) in [
            (&[NAMED, IRISH][..], "both spot and irish for one region"),
            (&[TWO, NAMED, IRISH], "both spot and irish for eu-west-1"),
            (&["--aws-regions=us-east-2", IRISH], "irish is in eu-west-1"),
            (&[TWO, "--interruption-queue=http://sqs.test/123/spot"], "names no region"),
            (&["--interruption-queue=a,b"], "neither a queue's name nor its URL"),
            (&["--lifecycle-hook=two words"], "is not a hook's name"),
            (&["--cloud-provider=gce", NAMED], "--interruption-queue works only with"),
            (
                &["--cloud-provider=externalgrpc", "--lifecycle-hook=a"],
                "--lifecycle-hook works only",
            ),
        ] {
            let refusal = check(&parsed(args)).unwrap_err();
            assert!(refusal.contains(words), "{refusal}");
        }
    }
}
