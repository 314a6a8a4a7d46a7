//! Judges a set-up, and names the fix for each fault. This crate does no I/O and knows no cloud.

mod access;
mod groups;
mod launches;
mod nodes;
mod pdbs;
mod prices;
mod priorities;
mod report;
mod scene;
mod tags;
#[cfg(test)]
mod tests;
mod zones;

use windlass_cloud::{Examination, Listing, Permission, PriceSurvey};
use windlass_engine::Settings;
use windlass_model::{CloudError, ClusterState, Timestamp};

pub use self::report::Report;
use self::{report::Finding, scene::Scene};

/// All that was read. An error in it becomes a finding.
pub struct Evidence {
    pub time: Timestamp,
    pub settings: Settings,
    pub leader_election: bool,
    /// The groups that `--nodes` names, each by its id or by the end of that.
    pub named_groups: Vec<String>,
    pub listing: Result<Listing, CloudError>,
    pub examination: Examination,
    /// `None` while no price feature is on. The error is the price file's.
    pub prices: Option<Result<PriceSurvey, String>>,
    pub api: Result<ApiAccess, String>,
    pub cluster: Result<ClusterState, String>,
}

/// What an API server that answers has said.
pub struct ApiAccess {
    pub user: Option<String>,
    pub permissions: Vec<Permission>,
    pub lease: Result<Option<LeaseHolder>, String>,
}

pub struct LeaseHolder {
    pub identity: String,
    pub is_windlass: bool,
}

type SceneCheck = fn(&Scene) -> Vec<Finding>;

/// The checks that hold groups against the cluster, each with what to say if it finds nothing.
const SCENE_CHECKS: [(&str, SceneCheck, &str); 7] = [
    ("ownership", groups::ownership, "no group belongs to another cluster"),
    ("instances", nodes::unjoined, "every running instance is a Node"),
    ("provider_ids", nodes::provider_ids, "every Node has a provider id"),
    ("health", nodes::health, "nothing stops scaling"),
    ("tags", tags::check, "no group declares anything that its nodes contradict"),
    ("zones", zones::check, "no zonal volume depends on a group of several zones"),
    ("priorities", priorities::check, "every pattern matches a group, and every group a pattern"),
];

pub fn diagnose(evidence: &Evidence) -> Report {
    let scene = Scene::of(evidence);
    let mut report = Report::new();
    report.add("cloud_identity", access::cloud_identity(evidence));
    report.add("cloud_permissions", access::cloud_permissions(evidence));
    report.add("kubernetes", access::kubernetes(evidence));
    report.add("rbac", access::rbac(evidence));
    report.add("lease", [access::lease(evidence)]);
    report.add("discovery", groups::discovery(evidence));
    report.add("groups", groups::set_up(evidence, scene.as_ref().ok()));
    report.add("launches", launches::check(evidence));
    report.add("prices", report::or_ok(prices::check(evidence), "there is no group to price"));
    for (name, check, all_is_well) in SCENE_CHECKS {
        let findings = scene.as_ref().map_or_else(|why| vec![Finding::not_checked(why)], check);
        report.add(name, report::or_ok(findings, all_is_well));
    }
    report.add("pdbs", report::or_ok(pdbs::check(evidence), "every budget can allow an eviction"));
    report
}
