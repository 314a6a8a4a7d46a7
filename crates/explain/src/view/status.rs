//! `windlass status`, and the top of the dashboard.

use serde::{Deserialize, Serialize};
use windlass_engine::Decision;
use windlass_model::{GroupId, OrderedMap, Timestamp, names};
use windlass_plan::{GroupReport, Growth, Id, Wait};

use super::{
    BufferStatus, Costs, DeviceUse, DryRun, LearnedHeadroom, LifecycleNodes, Load, PendingWorkload,
    QuotaStatus, Reason, RequestStatus, ScaleDown, Scene, Stamp,
};
use crate::frame::whole_seconds;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Status {
    #[serde(flatten)]
    pub stamp: Stamp,
    /// What hampers the whole controller.
    pub alerts: Vec<Reason>,
    pub load: Load,
    pub groups: Vec<GroupStatus>,
    pub pending: Vec<PendingWorkload>,
    #[serde(default)]
    pub buffers: Vec<BufferStatus>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub learned_headroom: Option<LearnedHeadroom>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub requests: Vec<RequestStatus>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub quotas: Vec<QuotaStatus>,
    #[serde(default)]
    pub devices: Vec<DeviceUse>,
    #[serde(default)]
    pub lifecycle: Vec<LifecycleNodes>,
    pub scale_down: ScaleDown,
    pub dry_run: Option<DryRun>,
    /// `None` from a controller that is too old to know prices.
    pub cost: Option<Costs>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GroupStatus {
    pub name: String,
    pub min: u32,
    pub desired: u32,
    pub max: u32,
    pub ready: u32,
    pub unready: u32,
    /// Wanted and not Ready yet.
    pub coming: u32,
    pub unneeded: u32,
    /// Instances that were started from an earlier definition of it.
    #[serde(default)]
    pub outdated: u32,
    pub healthy: bool,
    /// Those of its nodes.
    pub instance_types: Vec<String>,
    pub load: Load,
    /// The latest resize by this process, while nodes are coming.
    pub scale_up: Option<Resize>,
    pub backoff: Option<Backoff>,
    pub problems: Vec<Reason>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Resize {
    /// As the log and Events name it.
    #[serde(default)]
    pub id: Option<String>,
    pub group: String,
    pub at: Timestamp,
    pub from: u32,
    pub to: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Backoff {
    pub until: Timestamp,
    pub reason: Reason,
}

impl Resize {
    pub(crate) fn of(at: Timestamp, Growth { launch, group, from, to, .. }: &Growth) -> Self {
        let id = Id::Launch(*launch).begun().map(|it| it.to_string());
        Self { id, group: group.to_string(), at: whole_seconds(at), from: *from, to: *to }
    }
}

impl Status {
    pub(crate) fn of(scene: &Scene) -> Self {
        let dry_run = DryRun::of(scene);
        Self {
            stamp: scene.stamp(),
            alerts: dry_run.iter().map(DryRun::alert).chain(alerts(scene)).collect(),
            dry_run,
            cost: Some(Costs::of(&scene.frame.plan)),
            load: scene.frame.load,
            groups: groups(scene),
            pending: PendingWorkload::all(&scene.frame),
            buffers: scene.frame.plan.buffers.iter().map(Into::into).collect(),
            learned_headroom: scene.frame.plan.forecast.as_ref().map(Into::into),
            requests: scene.frame.plan.requests.iter().map(Into::into).collect(),
            quotas: scene.frame.plan.quotas.iter().map(Into::into).collect(),
            devices: DeviceUse::all(&scene.frame),
            lifecycle: LifecycleNodes::all(&scene.frame),
            scale_down: ScaleDown::of(&scene.frame),
        }
    }
}

fn alerts(scene: &Scene) -> Vec<Reason> {
    let (frame, plan) = (&scene.frame, &scene.frame.plan);
    let unreadable = frame.cloud_error.clone().map(Decision::CloudUnreadable);
    let no_groups = plan
        .groups
        .is_empty()
        .then(|| Decision::no_groups(scene.board.history().near_misses.clone()));
    let is_paused = plan.halt.is_none() && plan.removals_wait == Some(Wait::Paused);
    let alerts = [
        plan.halt.as_ref().map(Reason::from),
        is_paused.then(|| (&Wait::Paused).into()),
        (!frame.watches_current).then(|| (&Wait::StaleWatches).into()),
        unreadable.map(|it| Reason::new("cloud_unreadable", it, None)),
        no_groups.map(|it| Reason::new("no_groups", it, None)),
    ];
    alerts.into_iter().flatten().collect()
}

fn groups(scene: &Scene) -> Vec<GroupStatus> {
    let reports = scene.frame.plan.groups.iter();
    let mut groups: OrderedMap<&GroupId, _> =
        reports.map(|report| (&report.id, GroupStatus::without_nodes(scene, report))).collect();
    let type_label = names::INSTANCE_TYPE.into();
    for (report, requested) in scene.frame.nodes() {
        let Some(group) = report.group.as_ref().and_then(|id| groups.get_mut(id)) else { continue };
        group.load.add_node(&report.node, requested);
        if let Some(name) = report.node.labels.get(&type_label)
            && let Err(place) = group.instance_types.binary_search_by(|it| it.as_str().cmp(name))
        {
            group.instance_types.insert(place, name.to_string());
        }
    }
    groups.into_values().collect()
}

impl GroupStatus {
    fn without_nodes(scene: &Scene, report: &GroupReport) -> Self {
        let (backoff, starting) = (report.backoff.as_ref(), scene.frame.resize(&report.id));
        Self {
            name: report.id.to_string(),
            min: report.min,
            desired: report.desired,
            max: report.max,
            ready: report.counts.ready,
            unready: report.counts.unready,
            coming: report.coming + starting.as_ref().map_or(0, |it| it.to.saturating_sub(it.from)),
            unneeded: report.unneeded,
            outdated: report.outdated,
            healthy: report.healthy,
            instance_types: Vec::new(),
            load: Load::default(),
            scale_up: starting.or_else(|| scene.board.history().resize(&report.id, None)),
            backoff: backoff.map(|(cause, left)| Backoff {
                until: scene.frame.after(*left),
                reason: cause.into(),
            }),
            problems: report.problems.iter().map(Reason::from).collect(),
        }
    }
}
