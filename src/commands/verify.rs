//! `windlass verify`: adds one real node to a scratch group, and takes it out again.

use std::{
    io::{self, Write},
    sync::Arc,
    time::Duration,
};

use serde::Serialize;
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::{oneshot, watch},
};
use windlass_flags::{Flags, Split};
use windlass_kube::{Config, Inspector, KubeCluster};
use windlass_verify::{CallNames, Journal, Outcome, Setup, Step, Verification};

use super::{
    Opt,
    simulate::{Output, option},
};
use crate::{Failure, connect, terminal};

pub const OPTIONS: &[Opt] = &[
    (
        "group",
        "NAME",
        "The scratch group: its id as windlass status shows it, or the last part of that.",
    ),
    ("yes", "BOOL", "Does not ask before it writes."),
    ("timeout", "DURATION", "For each wait. The default is --max-node-provision-time."),
    ("output", "FORMAT", "text, which is the default, or json."),
];
const DRAIN_CALLS: [&str; 3] = ["get nodes", "update nodes", "create pods/eviction"];
/// The value of a variable with one of these in its name is kept out of the report.
const SECRET_WORDS: [&str; 4] = ["SECRET", "TOKEN", "PASSWORD", "ACCESS_KEY"];
/// A shorter one would hide ordinary words.
const SHORTEST_SECRET: usize = 8;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Report<'a> {
    version: &'static str,
    provider: &'a str,
    passed: bool,
    /// False if the last step says what is left to do by hand.
    cleaned_up: bool,
    steps: Vec<Step>,
}

pub fn run(args: &Split) -> Result<(), Failure> {
    let (output, flags) = (Output::of(args)?, windlass_flags::parse(&args.flags)?);
    let name = args.option("group").filter(|it| !it.is_empty());
    let name = name.ok_or(Failure::Usage(
        "name a scratch group: windlass verify --group NAME [FLAGS]".into(),
    ))?;
    let is_agreed =
        option(args, "yes", |word| windlass_provider::switch(word).map_err(Into::into))?;
    let timeout = option(args, "timeout", windlass_grpc::positive_duration)?;
    let timeout = timeout.unwrap_or(flags.settings().planner.health.max_provision_time);
    connect::check_provider(&flags)?;
    if flags.settings().planner.dry_run {
        return Err(Failure::Usage(
            "verify has to write: remove --dry-run, or run windlass doctor".into(),
        ));
    }

    // A reader that has left must not end the run before its cleanup.
    let show = move |line: &str| match output {
        Output::Text => _ = terminal::print(&(terminal::escape(line) + "\n")),
        Output::Json => _ = writeln!(io::stderr(), "{}", terminal::escape(line)),
    };
    let (version, provider) = (env!("CARGO_PKG_VERSION"), flags.cloud.provider.as_str());
    show(&format!("windlass {version} verify, with --cloud-provider={provider}"));
    let journal = Arc::new(Journal::new(secrets(), move |step| show(&step.to_string())));
    let cleaned_up =
        connect::block_on(verify(&flags, name, is_agreed == Some(true), timeout, &journal))?;
    let steps = journal.steps();
    let passed = steps.iter().all(|it| it.outcome != Outcome::Failed);
    show(match (passed, cleaned_up) {
        (true, _) => "Passed: windlass can add a node to this group and remove it.",
        (false, true) => "Not passed. The group is as it was.",
        (false, false) => "Not passed, and NOT CLEANED UP: the last step says what is left to do.",
    });
    if matches!(output, Output::Json) {
        terminal::print(&terminal::pretty_json(&Report {
            version,
            provider,
            passed,
            cleaned_up,
            steps,
        })?)?;
    }
    if passed { Ok(()) } else { Err(Failure::Reported) }
}

/// Tells whether the group is as it was.
async fn verify(
    flags: &Flags,
    name: &str,
    is_agreed: bool,
    timeout: Duration,
    journal: &Arc<Journal>,
) -> Result<bool, Failure> {
    let (interrupt, interruptions) = watch::channel(0);
    let stop = |call, why: &str| {
        journal.add(Outcome::Failed, Duration::ZERO, call, why);
        Ok(true)
    };
    let setup = match set_up(flags, timeout, journal, interruptions).await {
        Err(Failure::Fatal(why)) => return stop("connect", &why),
        setup => setup?,
    };
    let Some(verification) = Verification::prepare(setup, name).await else { return Ok(true) };
    if !is_agreed && !ask(&verification.question()).await {
        return stop("ask", "the answer was not yes. To run it without a terminal, add --yes");
    }
    // Until here a signal ends the process as usual, with nothing written.
    for kind in
        [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup(), SignalKind::quit()]
    {
        let (mut signals, interrupt) = (signal(kind).map_err(Failure::fatal)?, interrupt.clone());
        tokio::spawn(async move {
            while signals.recv().await.is_some() {
                // A closing terminal hangs up more than once, and that is no wish to skip the cleanup.
                let is_wish = kind != SignalKind::hangup();
                interrupt.send_modify(|count| *count = (*count + u32::from(is_wish)).max(1));
                terminal::note("cleaning up. Interrupt again to leave that to you");
            }
        });
    }
    Ok(verification.run().await)
}

async fn set_up(
    flags: &Flags,
    timeout: Duration,
    journal: &Arc<Journal>,
    interruptions: watch::Receiver<u32>,
) -> Result<Setup, Failure> {
    let cloud = connect::cloud(flags, None).await?;
    // With a name for it, watching would start the writer of the status ConfigMap.
    let config =
        Config { status_config_map: None, buffers: None, ..connect::cluster_config(flags) };
    let inspector = Inspector::connect(config.clone()).await.map_err(Failure::fatal)?;
    let mut drain_permissions = inspector.permissions(None, true).await;
    drain_permissions.retain(|it| DRAIN_CALLS.contains(&it.action.as_str()));
    let cluster = Arc::new(KubeCluster::connect(config).await.map_err(Failure::fatal)?);
    let (names, journal) = (call_names(&flags.cloud.provider), journal.clone());
    Ok(Setup { cloud, cluster, names, drain_permissions, timeout, journal, interruptions })
}

async fn ask(question: &str) -> bool {
    let _ = write!(io::stderr(), "{} Go on? [y/N] ", terminal::escape(question));
    let (answer, answered) = oneshot::channel();
    std::thread::spawn(move || answer.send(io::stdin().lines().next()));
    let Ok(Some(Ok(line))) = answered.await else {
        let _ = writeln!(io::stderr());
        return false;
    };
    ["y", "yes"].contains(&line.trim().to_lowercase().as_str())
}

fn secrets() -> Vec<String> {
    let variables = std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    let secret = variables.filter(|(name, value)| {
        value.len() >= SHORTEST_SECRET && SECRET_WORDS.iter().any(|word| name.contains(word))
    });
    secret.map(|(_, value)| value).collect()
}

fn call_names(provider: &str) -> CallNames {
    let [list, launch, grow, withdraw, remove] = match provider {
        "aws" => [
            "autoscaling:DescribeAutoScalingGroups",
            "autoscaling:LaunchInstances",
            "autoscaling:SetDesiredCapacity",
            "autoscaling:SetDesiredCapacity",
            "autoscaling:TerminateInstanceInAutoScalingGroup",
        ],
        "azure" => [
            "virtualMachineScaleSets/read",
            "virtualMachineScaleSets/start/action",
            "virtualMachineScaleSets/write",
            "virtualMachineScaleSets/write",
            "virtualMachineScaleSets/delete/action",
        ],
        "clusterapi" => [
            "list and watch Cluster API's objects",
            "",
            "update the replicas",
            "update the replicas",
            "update the Machine and the replicas",
        ],
        "gce" => [
            "instanceGroupManagers.list",
            "instanceGroupManagers.startInstances or resumeInstances",
            "instanceGroupManagers.createInstances",
            "take the request back",
            "instanceGroupManagers.deleteInstances",
        ],
        _ => [
            "NodeGroups",
            "",
            "NodeGroupIncreaseSize",
            "NodeGroupDecreaseTargetSize",
            "NodeGroupDeleteNodes",
        ],
    };
    CallNames { list, launch, grow, withdraw, remove }
}
