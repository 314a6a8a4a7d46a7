//! What goes wrong, and for how long.

use std::time::Duration;

use windlass_model::{CloudError, CloudErrorKind, GroupId, InterruptionKind, NodeFault};

use super::{error::Result, field::Field, limits, references::References};
use crate::{CallStage, Damage, Fault, FaultKind, ImageFlaw, KillPoint, scenario::no_capacity};

/// The keys that a kind of fault takes, and how it is read.
type Kind = (&'static [&'static str], fn(&Field<'_>, &References) -> Result<FaultKind>);

const KINDS: [(&str, Kind); 26] = [
    ("shortage", (&["group", "instances"], shortage)),
    ("launchFailure", (&["group", "error"], launch_failure)),
    ("throttle", (&["rate"], |it, _| Ok(FaultKind::Throttle { rate: rate(it)? }))),
    ("deny", (&["rate"], |it, _| Ok(FaultKind::Deny { rate: rate(it)? }))),
    ("lostReply", (&["rate"], |it, _| Ok(FaultKind::LostReply { rate: rate(it)? }))),
    ("hang", (&["rate"], |it, _| Ok(FaultKind::Hang { rate: rate(it)? }))),
    ("apiErrors", (&["rate"], |it, _| Ok(FaultKind::ApiErrors { rate: rate(it)? }))),
    ("staleReads", (&["age"], stale_reads)),
    ("unreadableGroup", (&["group"], unreadable_group)),
    ("neverJoin", (&["group"], |it, known| Ok(FaultKind::NeverJoin { group: group(it, known)? }))),
    ("dieBeforeJoining", (&["group", "reported"], die_before_joining)),
    ("zoneFailure", (&["group", "zone"], zone_failure)),
    ("unreadyNode", (NODE, |it, known| Ok(FaultKind::UnreadyNode { node: known.node(it)? }))),
    ("spotReclaim", (NODE, |it, known| Ok(FaultKind::SpotReclaim { node: known.node(it)? }))),
    ("interruption", (&["node", "group", "kind", "notice", "handler"], interruption)),
    ("nodeCondition", (&["node", "group", "type"], node_condition)),
    ("badImage", (&["group", "flaw"], bad_image)),
    (
        "zonalShift",
        (&["zone"], |it, _| Ok(FaultKind::ZonalShift { zone: it.required("zone")?.name()? })),
    ),
    ("spotOutage", (&["group", "share"], spot_outage)),
    ("outsideResize", (&["group", "by"], outside_resize)),
    ("watchGap", (&[], |_, _| Ok(FaultKind::WatchGap))),
    ("leaseLoss", (&[], |_, _| Ok(FaultKind::LeaseLoss))),
    ("clockJump", (&["by"], clock_jump)),
    ("kill", (&["atCall", "atWrite", "atStateWrite", "stage", "atTaint"], kill)),
    ("damagedState", (&["how"], damaged_state)),
    ("schedulerRefuses", (&["workload", "group"], scheduler_refuses)),
];
const NODE: &[&str] = &["node", "group"];

/// How long a killed autoscaler stays down, unless the fault says.
const RESTART: Duration = Duration::from_secs(10);

pub fn read(entry: &Field<'_>, known: &References) -> Result<Fault> {
    let ((keys, read), body) = entry.one_of(&["at", "for"], &KINDS)?;
    body.allow(keys)?;
    let kind = read(&body, known)?;
    let usual = if matches!(kind, FaultKind::Kill { .. }) { RESTART } else { limits::TIME };
    Ok(Fault {
        at: entry.or("at", Duration::ZERO, Field::duration)?,
        lasts: entry.or("for", usual, Field::duration)?,
        kind,
    })
}

fn rate(body: &Field<'_>) -> Result<f64> {
    body.or("rate", 1.0, |rate| rate.number(0.0..=1.0))
}

fn group(body: &Field<'_>, known: &References) -> Result<Option<GroupId>> {
    body.optional("group", |name| known.group(name))
}

fn launch_failure(body: &Field<'_>, known: &References) -> Result<FaultKind> {
    use CloudErrorKind::{Denied, Quota, Rejected};
    let errors = [
        ("capacity", no_capacity()),
        ("quota", CloudError::new(Quota, "VcpuLimitExceeded", "the account is at its limit")),
        ("denied", CloudError::new(Denied, "UnauthorizedOperation", "the launch is not allowed")),
        ("rejected", CloudError::new(Rejected, "InvalidParameter", "the launch is not valid")),
    ];
    let error = body.or("error", errors[0].1.clone(), |it| it.choice("error", &errors))?;
    Ok(FaultKind::LaunchFailure { group: group(body, known)?, error })
}

fn die_before_joining(body: &Field<'_>, known: &References) -> Result<FaultKind> {
    let reported = body.or("reported", true, Field::boolean)?;
    Ok(FaultKind::DieBeforeJoining { group: group(body, known)?, reported })
}

fn shortage(body: &Field<'_>, known: &References) -> Result<FaultKind> {
    Ok(FaultKind::Shortage {
        group: known.group(&body.required("group")?)?,
        instances: body.required("instances")?.integer(0..=limits::NODES)?,
    })
}

fn zone_failure(body: &Field<'_>, known: &References) -> Result<FaultKind> {
    Ok(FaultKind::ZoneFailure { group: group(body, known)?, zone: body.required("zone")?.name()? })
}

fn interruption(body: &Field<'_>, known: &References) -> Result<FaultKind> {
    let kinds = [
        ("reclaim", (InterruptionKind::Reclaim, Duration::from_mins(2))),
        ("rebalance", (InterruptionKind::Rebalance, Duration::ZERO)),
        ("maintenance", (InterruptionKind::Maintenance, Duration::from_hours(48))),
        ("stateChange", (InterruptionKind::StateChange, Duration::from_secs(30))),
        ("lifecycleHook", (InterruptionKind::LifecycleHook, Duration::from_mins(10))),
    ];
    let (kind, usual) = body.or("kind", kinds[0].1, |it| it.choice("kind", &kinds))?;
    let (notice, handler) =
        (body.or("notice", usual, Field::duration)?, body.or("handler", false, Field::boolean)?);
    Ok(FaultKind::Interruption { node: known.node(body)?, kind, notice, handler })
}

fn node_condition(body: &Field<'_>, known: &References) -> Result<FaultKind> {
    let faults = Vec::from_iter(NodeFault::ALL.iter().map(|it| (it.condition, it)));
    let fault = body.or("type", faults[0].1, |it| it.choice("condition", &faults))?;
    Ok(FaultKind::NodeCondition { node: known.node(body)?, fault })
}

fn bad_image(body: &Field<'_>, known: &References) -> Result<FaultKind> {
    let flaws = [("neverJoins", ImageFlaw::NeverJoins), ("podsFail", ImageFlaw::PodsFail)];
    let flaw = body.required("flaw")?.choice("flaw", &flaws)?;
    Ok(FaultKind::BadImage { group: known.group(&body.required("group")?)?, flaw })
}

fn spot_outage(body: &Field<'_>, known: &References) -> Result<FaultKind> {
    Ok(FaultKind::SpotOutage {
        group: known.group(&body.required("group")?)?,
        share: body.or("share", 1.0, |share| share.number(0.0..=1.0))?,
    })
}

fn stale_reads(body: &Field<'_>, _: &References) -> Result<FaultKind> {
    Ok(FaultKind::StaleReads { age: body.required("age")?.duration()? })
}

fn unreadable_group(body: &Field<'_>, known: &References) -> Result<FaultKind> {
    Ok(FaultKind::UnreadableGroup { group: known.group(&body.required("group")?)? })
}

fn outside_resize(body: &Field<'_>, known: &References) -> Result<FaultKind> {
    let most = limits::NODES as i32;
    Ok(FaultKind::OutsideResize {
        group: known.group(&body.required("group")?)?,
        by: body.required("by")?.integer(-most..=most)?,
    })
}

fn clock_jump(body: &Field<'_>, _: &References) -> Result<FaultKind> {
    let by = body.required("by")?;
    let text = by.text()?;
    let (sign, size) = text.strip_prefix('-').map_or((1, text), |size| (-1, size));
    let size = super::field::read_duration(size).map_err(|problem| by.error(problem))?;
    Ok(FaultKind::ClockJump { seconds: sign * size.as_secs() as i64 })
}

fn kill(body: &Field<'_>, _: &References) -> Result<FaultKind> {
    let nth = |key| body.optional(key, |it| it.integer(1..=u32::MAX));
    let stages = [
        ("leaving", CallStage::Leaving),
        ("inFlight", CallStage::InFlight),
        ("returning", CallStage::Returning),
    ];
    let stage = body.optional("stage", |it| it.choice("stage", &stages))?;
    let state_write = nth("atStateWrite")?;
    if stage.is_some() && state_write.is_none() {
        return Err(body.error("takes stage only with atStateWrite"));
    }
    let points = [
        nth("atCall")?.map(KillPoint::Call),
        nth("atWrite")?.map(KillPoint::Write),
        state_write.map(|nth| KillPoint::StateWrite(nth, stage.unwrap_or(CallStage::InFlight))),
        body.or("atTaint", false, Field::boolean)?.then_some(KillPoint::Taint),
    ];
    let mut given = points.into_iter().flatten();
    let when = given.next().unwrap_or(KillPoint::Now);
    if given.next().is_some() {
        return Err(body.error("takes only one of atCall, atWrite, atStateWrite and atTaint"));
    }
    Ok(FaultKind::Kill { when })
}

fn damaged_state(body: &Field<'_>, _: &References) -> Result<FaultKind> {
    let ways = [
        ("cutShort", Damage::CutShort),
        ("garbage", Damage::Garbage),
        ("newerVersion", Damage::NewerVersion),
        ("deleted", Damage::Deleted),
    ];
    Ok(FaultKind::DamagedState { damage: body.required("how")?.choice("damage", &ways)? })
}

fn scheduler_refuses(body: &Field<'_>, known: &References) -> Result<FaultKind> {
    let workload = known.workload(&body.required("workload")?)?;
    Ok(FaultKind::SchedulerRefuses { workload, group: group(body, known)? })
}
