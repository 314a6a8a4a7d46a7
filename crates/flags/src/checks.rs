//! Rules that span several flags.

use std::time::Duration;

use windlass_model::GoDuration;

use crate::{FlagError, Flags};

pub(crate) fn finish(flags: &mut Flags) -> Result<(), FlagError> {
    let rules = [lease_timings, one_kind_of_grace, schedulers, unique_groups];
    rules.iter().try_for_each(|rule| rule(flags)).map_err(FlagError::Refused)?;

    if let (Some(count), None) =
        (flags.max_empty_bulk_delete, flags.given("max-scale-down-parallelism"))
    {
        flags.engine.planner.scale_down.max_parallelism = count;
    }
    flags.engine.planner.scale_down.gpu_threshold_is_explicit =
        flags.given("scale-down-gpu-utilization-threshold").is_some();
    // Whoever has set how long a burst is gathered for means its first pods too.
    if ["scale-up-gather-max", "scale-up-gather-quiet"].iter().any(|it| flags.given(it).is_some())
        && flags.given("scale-up-gather-first").is_none()
    {
        flags.engine.gather_first = flags.engine.gather_max;
    }
    flags.engine.has_interruption_queue = !flags.cloud.interruption_queues.is_empty();
    if flags.engine.planner.dry_run {
        (flags.election.enabled, flags.api.write_status) = (false, false);
    }
    let http = &mut flags.http;
    http.max_startup_time =
        http.max_startup_time.max(http.max_inactivity).max(http.max_failing_time);

    let warnings: Vec<_> = thresholds_over_one(flags).collect();
    flags.warnings.extend(warnings);
    Ok(())
}

fn lease_timings(flags: &Flags) -> Result<(), String> {
    let election = &flags.election;
    let lease = election.lease_duration;
    let (renew, retry) = (election.renew_deadline, election.retry_period);
    // The Lease holds its duration in whole seconds, as a 32-bit number.
    let recordable = Duration::from_secs(1)..=Duration::from_secs(i32::MAX as u64);
    if !election.enabled {
        Ok(())
    } else if !recordable.contains(&lease) {
        Err("--leader-elect-lease-duration must be between one second and 68 years".to_owned())
    } else if lease <= renew {
        Err(format!(
            "--leader-elect-lease-duration ({}) must be longer than \
             --leader-elect-renew-deadline ({})",
            GoDuration(lease),
            GoDuration(renew)
        ))
    } else if renew * 5 <= retry * 6 {
        Err(format!(
            "--leader-elect-renew-deadline ({}) must be longer than 1.2 times \
             --leader-elect-retry-period ({})",
            GoDuration(renew),
            GoDuration(retry)
        ))
    } else {
        Ok(())
    }
}

fn one_kind_of_grace(flags: &Flags) -> Result<(), String> {
    let by_priority = flags.given("drain-priority-config").is_some_and(|bands| !bands.is_empty());
    if by_priority && flags.given("max-graceful-termination-sec").is_some() {
        return Err("--drain-priority-config and --max-graceful-termination-sec both limit \
                    grace periods: give only one"
            .to_owned());
    }
    Ok(())
}

fn schedulers(flags: &Flags) -> Result<(), String> {
    let pods = &flags.engine.planner.pods;
    let allowed = &pods.allowed_schedulers;
    match pods.bypassed_schedulers.iter().find(|name| !allowed.contains(name)) {
        Some(name) if !allowed.is_empty() => Err(format!(
            "{name:?} is in --bypassed-scheduler-names, so it must be in \
             --allowed-scheduler-names too"
        )),
        _ => Ok(()),
    }
}

fn unique_groups(flags: &Flags) -> Result<(), String> {
    let groups = &flags.cloud.groups;
    let disputed = groups
        .iter()
        .find(|group| groups.iter().any(|other| other.name == group.name && other != *group));
    match disputed {
        Some(group) => Err(format!("--nodes gives {:?} two different sets of limits", group.name)),
        None => Ok(()),
    }
}

/// Cluster Autoscaler runs with these, so they are no error, but 50 is usually meant as 0.5.
fn thresholds_over_one(flags: &Flags) -> impl Iterator<Item = String> {
    let scale_down = &flags.engine.planner.scale_down;
    let thresholds = [
        ("scale-down-utilization-threshold", scale_down.utilization_threshold),
        ("scale-down-gpu-utilization-threshold", scale_down.gpu_utilization_threshold),
    ];
    thresholds.into_iter().filter(|(_, value)| *value > 1.0).map(|(name, value)| {
        format!("--{name} is a fraction, so {value} makes even full nodes candidates for removal")
    })
}
