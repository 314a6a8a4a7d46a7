//! A stand-in for the few AWS calls that a scale-up needs. It answers at once and launches nothing.

use std::collections::HashMap;
use std::fmt::Display;
use std::sync::Arc;

use anyhow::Result;
use axum::Router;
use axum::extract::{Form, State};
use axum::http::StatusCode;
use axum::routing::post;

use crate::manifests::{INSTANCE_TYPE, instance_id};
use crate::population::{Layout, zone_of};
use crate::requests::Requests;
use crate::server::Server;
use crate::stamp::{Hole, ZONES};

pub const DISCOVERY_TAG: &str = "k8s.io/cluster-autoscaler/enabled";
const POOL_TAG: &str = "k8s.io/cluster-autoscaler/node-template/label/pool";

type Params = HashMap<String, String>;

pub struct Account {
    pub server: Server,
    pub requests: Requests,
}

struct Pool {
    name: String,
    size: usize,
    max: usize,
    /// The XML of all that never changes.
    description: String,
}

impl Account {
    /// `room` says by how many nodes each pool may grow.
    pub fn start(layout: Layout, room: impl Fn(usize) -> usize) -> Result<Self> {
        let pools = (0..layout.pools).map(|index| Pool::new(layout, index, room(index)));
        let requests = Requests::new(layout.pools);
        let routes =
            Router::new().route("/", post(answer)).with_state((pools.collect(), requests.clone()));
        Ok(Self { server: Server::start(routes)?, requests })
    }
}

impl Pool {
    fn new(layout: Layout, index: usize, room: usize) -> Self {
        let (name, zone) = (format!("pool-{index}"), ZONES[zone_of(index)]);
        let nodes = (index..layout.nodes).step_by(layout.pools);
        let (size, max) = (nodes.len(), nodes.len() + room);
        let instance = |node| {
            let fields = [
                tag("InstanceId", instance_id(Hole::Place.filled(node))),
                tag("InstanceType", INSTANCE_TYPE),
                tag("AvailabilityZone", zone),
                tag("LifecycleState", "InService"),
                tag("HealthStatus", "Healthy"),
                tag("LaunchConfigurationName", "workers"),
                tag("ProtectedFromScaleIn", false),
            ];
            fields.concat()
        };
        let tags = [(DISCOVERY_TAG, "true".into()), (POOL_TAG, Hole::Pool.filled(index))];
        let fields = [
            tag("AutoScalingGroupName", &name),
            tag("MinSize", 0),
            tag("MaxSize", max),
            tag("LaunchConfigurationName", "workers"),
            members("AvailabilityZones", [zone]),
            members("Tags", tags.map(|(key, value)| tag("Key", key) + &tag("Value", value))),
            members("Instances", nodes.map(instance)),
        ];
        Self { name, size, max, description: fields.concat() }
    }
}

async fn answer(
    State((pools, requests)): State<(Arc<[Pool]>, Requests)>,
    Form(params): Form<Params>,
) -> (StatusCode, String) {
    let action = params.get("Action").map_or("", String::as_str);
    let result = match action {
        "DescribeAutoScalingGroups" => Some(describe(&pools, &requests, &params)),
        "DescribeScalingActivities" => Some(tag("Activities", "")),
        "DescribeInstanceRefreshes" => Some(tag("InstanceRefreshes", "")),
        "DescribeLaunchConfigurations" => {
            let fields =
                tag("LaunchConfigurationName", "workers") + &tag("InstanceType", INSTANCE_TYPE);
            Some(members("LaunchConfigurations", [fields]))
        }
        "SetDesiredCapacity" => resize(&pools, &requests, &params),
        _ => None,
    };
    match result {
        Some(xml) => (
            StatusCode::OK,
            tag(&format!("{action}Response"), tag(&format!("{action}Result"), xml)),
        ),
        None => {
            eprintln!("the AWS stand-in refused {params:?}");
            let error = tag("Code", "ValidationError") + &tag("Message", "refused by the stand-in");
            (StatusCode::BAD_REQUEST, tag("ErrorResponse", tag("Error", error)))
        }
    }
}

/// The groups named, or else all. No layout has more than fit one page.
fn describe(pools: &[Pool], requests: &Requests, params: &Params) -> String {
    let named = params.iter().filter(|(key, _)| key.starts_with("AutoScalingGroupNames.member"));
    let names: Vec<_> = named.map(|(_, name)| name).collect();
    let found = pools.iter().zip(requests.asked());
    let found = found.filter(|(pool, _)| names.is_empty() || names.contains(&&pool.name));
    let xml =
        |(pool, more): (&Pool, usize)| tag("DesiredCapacity", pool.size + more) + &pool.description;
    members("AutoScalingGroups", found.map(xml))
}

fn resize(pools: &[Pool], requests: &Requests, params: &Params) -> Option<String> {
    let name = params.get("AutoScalingGroupName")?;
    let (index, pool) = pools.iter().enumerate().find(|(_, pool)| pool.name == *name)?;
    let desired: usize =
        params.get("DesiredCapacity")?.parse().ok().filter(|&it| it <= pool.max)?;
    requests.set(index, desired.checked_sub(pool.size)?);
    Some(String::new())
}

fn tag(name: &str, content: impl Display) -> String {
    format!("<{name}>{content}</{name}>")
}

fn members(name: &str, items: impl IntoIterator<Item = impl Display>) -> String {
    tag(name, items.into_iter().map(|item| tag("member", item)).collect::<String>())
}
