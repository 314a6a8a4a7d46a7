//! The real Cluster Autoscaler, for the tests that run it beside windlass. Nothing installs it, so
//! they are all `#[ignore]`d.

use std::env;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use windlass_testbed::{Autoscaler, Testbed};

/// Names a release from 1.35 on, with the providers `aws` and `externalgrpc`.
pub const NEW: &str = "TESTBED_CLUSTER_AUTOSCALER";
/// Names a release up to 1.34.1, with the provider `externalgrpc`.
pub const OLD: &str = "TESTBED_OLD_CLUSTER_AUTOSCALER";
/// Names a folder with that first release's definitions of ProvisioningRequest and CapacityQuota.
pub const DEFINITIONS: &str = "TESTBED_CLUSTER_AUTOSCALER_CRDS";

pub struct Original(PathBuf);

impl Original {
    pub fn named_by(variable: &str) -> Result<Self> {
        let advice = format!(
            "this test needs Cluster Autoscaler: set {variable} to the absolute path of its binary \
             (see docs/testbed.md)"
        );
        let binary = env::var_os(variable).filter(|path| !path.is_empty());
        let binary = PathBuf::from(binary.with_context(|| advice.clone())?);
        ensure!(binary.is_file(), "there is no file {}; {advice}", binary.display());
        Ok(Self(binary))
    }

    /// Starts it with the flags and the closed environment that windlass would get.
    pub fn start(&self, bed: &Testbed, flags: &[&str]) -> Result<Autoscaler> {
        let ours = bed.controller_command(&[], flags)?;
        let mut command = Command::new(&self.0);
        command
            .env_clear()
            .envs(ours.get_envs().filter_map(|(name, value)| Some((name, value?))))
            .args(ours.get_args())
            .args(["--v=1", "--kube-client-qps=100", "--kube-client-burst=100"]);
        bed.launch_other(command)
    }
}
