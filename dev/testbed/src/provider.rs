//! What the testbed needs from a cloud, so that a scenario can be written once for all of them.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;

use crate::control_plane::ControlPlane;
use crate::group::Group;

/// The methods that take a group's name panic if there is no such group.
pub trait Provider: Sized + Send + Sync + 'static {
    /// The value of `--cloud-provider`.
    const NAME: &str;

    /// Starts a cloud that holds `groups`, translated into its own kind of group.
    fn start(groups: &[Group]) -> Result<Self>;

    /// For a cloud that has dealings with the cluster, once that is up.
    fn attach(&self, _workload: &ControlPlane) -> Result<()> {
        Ok(())
    }

    /// The value of `--node-group-auto-discovery` that finds the groups.
    fn discovery(&self) -> String;

    /// Dummy credentials, and every endpoint that the autoscaler could otherwise look for
    /// elsewhere.
    fn environment(&self) -> Vec<(&'static str, String)>;

    /// Further flags for the autoscaler. Files that they name go into `folder`.
    fn flags(&self, _folder: &Path) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// Every machine that runs, by the name of its Node.
    fn fleet(&self) -> BTreeMap<String, Host>;

    /// The names of the machines that are switched off, and keep their Nodes.
    fn parked(&self) -> Vec<String> {
        Vec::new()
    }

    /// The names of the Nodes of the group's running machines, oldest first.
    fn instances(&self, group: &str) -> Vec<String>;

    fn desired(&self, group: &str) -> usize;

    /// The desired sizes asked for this group, oldest first. Removing an instance is no resize.
    fn resizes(&self, group: &str) -> Vec<usize>;

    /// While `fail` is set, the group accepts a higher size and then reports that there is no
    /// capacity.
    fn fail_launches(&self, group: &str, fail: bool) -> Result<()>;

    /// A line for each write that reached the cloud, for the report of a failed test.
    fn writes(&self) -> Vec<String>;
}

/// A running machine, and what its cloud has it say about itself.
pub struct Host {
    pub(crate) group: Group,
    pub(crate) provider_id: String,
    pub(crate) instance_type: String,
    pub(crate) region: String,
    pub(crate) zone: String,
    pub(crate) csi_driver: &'static str,
    pub(crate) csi_zone_label: &'static str,
}
