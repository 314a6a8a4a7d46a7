//! A parsed command line.

use std::{path::PathBuf, time::Duration};

use windlass_engine::Settings;
use windlass_model::StaticGroup;

use crate::{Flag, FlagError, all_flags};

pub(crate) const SYSTEM_POD_TIMEOUT: &str = "blocking-system-pod-distruption-timeout";

#[derive(Clone, Debug, PartialEq)]
pub struct Flags {
    pub help: bool,
    pub version: bool,
    pub cloud: CloudFlags,
    pub grpc_expander: GrpcExpanderFlags,
    pub api: ApiFlags,
    pub election: ElectionFlags,
    pub http: HttpFlags,
    pub logs: LogFlags,
    /// What the operator should hear once at start-up, a sentence each.
    pub warnings: Vec<String>,
    pub(crate) engine: Settings,
    pub(crate) max_empty_bulk_delete: Option<u32>,
    /// The flags on the command line with their values, in order.
    given: Vec<(&'static str, String)>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct CloudFlags {
    pub provider: String,
    pub config: Option<PathBuf>,
    /// Cluster API's management cluster is never that of `--kubeconfig`.
    pub config_is_authoritative: bool,
    pub groups: Vec<StaticGroup>,
    /// In the provider's own notation, which the provider checks.
    pub discovery: Vec<String>,
    /// Empty for the one region of the environment.
    pub regions: Vec<String>,
    pub static_instance_list: bool,
    pub regional: bool,
    pub price_file: Option<PathBuf>,
    pub currency: Option<windlass_plan::Currency>,
    /// Names or URLs.
    pub interruption_queues: Vec<String>,
    pub lifecycle_hook: Option<String>,
    /// `None` leaves it to each group.
    pub zonal_shift: Option<bool>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct GrpcExpanderFlags {
    pub address: Option<String>,
    pub authority: Option<PathBuf>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ApiFlags {
    pub kubeconfig: Option<PathBuf>,
    pub server: Option<String>,
    pub scheduler_config: Option<PathBuf>,
    /// Negative is no limit.
    pub qps: f64,
    pub burst: u32,
    pub write_status: bool,
    pub admit_buffer_pods: bool,
    pub status_name: String,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ElectionFlags {
    pub enabled: bool,
    pub lease_name: String,
    pub lease_duration: Duration,
    pub renew_deadline: Duration,
    pub retry_period: Duration,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct HttpFlags {
    pub address: Address,
    /// `None` turns the dashboard and its API off.
    pub ui_address: Option<Address>,
    pub max_inactivity: Duration,
    pub max_failing_time: Duration,
    pub max_startup_time: Duration,
    pub per_group_metrics: bool,
    pub serves_snapshots: bool,
    pub cost_labels: Vec<windlass_model::Sym>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Address {
    /// `None` is every interface.
    pub host: Option<String>,
    pub port: u16,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct LogFlags {
    pub verbosity: i32,
    pub format: LogFormat,
    pub threshold: Severity,
    pub file: Option<PathBuf>,
    pub most_mebibytes: Option<u32>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum LogFormat {
    #[default]
    Text,
    Json,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Severity {
    #[default]
    Info,
    Warning,
    Error,
    Fatal,
}

impl Flags {
    /// The loop's settings, without what the cloud provider adds.
    pub fn settings(&self) -> Settings {
        self.engine.clone()
    }

    /// The settings for an API server of Kubernetes 1.`minor`. Before 1.33 Cluster Autoscaler let
    /// `kube-system` pods block for ever, and a change of image must not start evicting them.
    pub fn settings_for_server(&self, minor: u32) -> Settings {
        let mut settings = self.settings();
        if minor < 33 && self.given(SYSTEM_POD_TIMEOUT).is_none() {
            settings.planner.drain_rules.system_pod_timeout = None;
        }
        settings
    }

    /// The last value that the command line gave a flag.
    pub fn given(&self, name: &str) -> Option<&str> {
        self.given.iter().rfind(|(given, _)| *given == name).map(|(_, value)| value.as_str())
    }

    /// The given flags that bear on decisions, each as one `--name=value`.
    pub fn scaling_args(&self) -> Vec<String> {
        let scaling = self.given.iter().filter(|(name, _)| crate::table::shapes_decisions(name));
        scaling.map(|(name, value)| format!("--{name}={value}")).collect()
    }

    pub(crate) fn give(&mut self, flag: &Flag, value: &str) -> Result<(), FlagError> {
        let invalid = |reason| FlagError::Invalid { name: flag.name, value: value.into(), reason };
        (flag.set)(self, value).map_err(invalid)?;
        self.given.push((flag.name, value.to_owned()));
        Ok(())
    }

    pub(crate) fn ignore(&mut self, word: &str) {
        let hint = match crate::kinds::boolean(word) {
            Ok(_) => ": a switch takes its value only as --name=VALUE",
            Err(_) => "",
        };
        self.warnings.push(format!("ignoring {word:?}, which belongs to no flag{hint}"));
    }
}

/// The table's defaults, so that what `--help` shows is what runs.
impl Default for Flags {
    fn default() -> Self {
        let mut flags = Self {
            help: false,
            version: false,
            cloud: CloudFlags::default(),
            grpc_expander: GrpcExpanderFlags::default(),
            api: ApiFlags::default(),
            election: ElectionFlags::default(),
            http: HttpFlags::default(),
            logs: LogFlags::default(),
            warnings: Vec::new(),
            engine: Settings::default(),
            max_empty_bulk_delete: None,
            given: Vec::new(),
        };
        for flag in all_flags() {
            if let Some(default) = flag.default {
                (flag.set)(&mut flags, default).expect("the table's defaults are valid");
            }
        }
        flags
    }
}
