//! The provider against a strict stand-in for GCE on loopback.

mod conformance;
mod credentials;
mod examination;
mod groups;
mod instances;
mod permissions;
mod prices;
mod slow_lists;
mod standby;
mod templates;
mod writes;

use std::time::Duration;

use serde_json::json;
use tempfile::NamedTempFile;
use windlass_cloud::{Cloud, Replacement};
use windlass_model::{CloudErrorKind, Group, InstanceState};
use windlass_stand_ins::{
    Calls, Fault, StandIn,
    gce::{Mig, Project, ZONES},
};

use crate::{Config, GceCloud, config::Environment, resource::last_segment};

type Gce = StandIn<Project>;

fn start(groups: impl IntoIterator<Item = Mig>) -> Gce {
    StandIn::start(Project::new(groups)).unwrap()
}

/// Every address in it is the stand-in's.
fn environment(gce: &Gce) -> Environment {
    Environment {
        metadata_host: gce.url().trim_start_matches("http://").into(),
        credentials_file: None,
        endpoint: Some(format!("{}/compute/v1/", gce.url())),
        projects_endpoint: Some(gce.url().into()),
        billing_endpoint: Some(gce.url().into()),
    }
}

fn by_prefix(prefix: &str) -> Config {
    Config { discovery: vec![format!("mig:namePrefix={prefix},max=20")], ..Config::default() }
}

async fn connect_with(gce: &Gce, config: Config) -> GceCloud {
    GceCloud::connect_in(&environment(gce), config).await.unwrap()
}

/// Manages the groups whose names start with `w`.
async fn connect(gce: &Gce) -> GceCloud {
    connect_with(gce, by_prefix("w")).await
}

async fn only_group(cloud: &GceCloud) -> Group {
    let [group] = cloud.list_groups().await.unwrap().groups.try_into().unwrap();
    group
}

fn names(groups: &[Group]) -> Vec<&str> {
    groups.iter().map(|group| last_segment(&group.id)).collect()
}

fn count(gce: &Gce, action: &'static str) -> usize {
    gce.calls(Calls::Action(action)).len()
}

fn file(text: impl ToString) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, text.to_string()).unwrap();
    file
}

async fn let_pass(time: Duration) {
    tokio::time::pause();
    tokio::time::advance(time).await;
    tokio::time::resume();
}
