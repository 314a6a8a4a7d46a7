//! The status of CapacityBuffers, and a line in the log when one gets stuck.
//!
//! The reasons of the API's conditions are Cluster Autoscaler's, because scripts match on them.

use std::{
    collections::{HashMap, HashSet},
    mem::{Discriminant, discriminant},
};

use windlass_model::{Buffer, BufferReference, BufferStatus, Condition, ObjectKey, Sym};
use windlass_plan::{BufferReport, BufferSettings, BufferState, Forecast, PodOutcome, Standing};

use crate::{Decision, StatusUpdate, context::Context};

#[derive(Default)]
pub(super) struct Buffers {
    stuck: HashSet<(ObjectKey, Discriminant<BufferState>)>,
    /// Each class of learned headroom with its standing, and whether it expects a rise now.
    learned: HashMap<Sym, (Standing, bool)>,
}

impl Buffers {
    pub fn report_forecast(&mut self, context: &Context, forecast: Option<&Forecast>) {
        let known = std::mem::take(&mut self.learned);
        for class in forecast.into_iter().flat_map(|it| &it.classes) {
            let (standing, expects) = (class.standing, class.expected > 0);
            // The cap shows only while room is wanted, so its going is no news.
            let is_news = |(was, expected): &(Standing, bool)| {
                (expects && !expected) || (standing != *was && *was != Standing::Capped)
            };
            if known.get(&class.name).is_none_or(is_news) {
                context.announce(Decision::Forecast(class.clone()));
            }
            self.learned.insert(class.name.clone(), (standing, expects));
        }
    }

    pub fn report(&mut self, context: &Context, reports: &[BufferReport]) {
        let known = std::mem::take(&mut self.stuck);
        for report in reports {
            let key = (report.buffer.key.clone(), discriminant(&report.state));
            if report.is_stuck() && self.stuck.insert(key.clone()) && !known.contains(&key) {
                context.announce(Decision::BufferStuck(report.clone()));
            }
            let status = status(report, &context.settings.planner.buffers);
            if let Some(status) = status.filter(|it| !is_written(it, &report.buffer.status)) {
                context
                    .ports
                    .cluster
                    .publish_status(StatusUpdate::Buffer(report.buffer.clone(), status));
            }
        }
    }
}

fn is_written(ours: &BufferStatus, stored: &BufferStatus) -> bool {
    let fields = |status: &BufferStatus| BufferStatus { conditions: Vec::new(), ..status.clone() };
    fields(ours) == fields(stored)
        && ours.conditions.iter().all(|it| stored.conditions.contains(it))
}

/// The stored status as it should be, with only the conditions that are ours to write.
fn status(report: &BufferReport, settings: &BufferSettings) -> Option<BufferStatus> {
    let (buffer, state) = (&report.buffer, &report.state);
    if matches!(state, BufferState::Foreign | BufferState::Unread) {
        return None;
    }
    let mut status = BufferStatus { conditions: Vec::new(), ..buffer.status.clone() };
    let is_sized = !matches!(state, BufferState::Faulty(_));
    let mut conditions = Vec::new();
    if settings.controller {
        let source = buffer.source.as_ref().and_then(|it| it.as_ref().ok());
        status.template = match buffer.reference(true) {
            Some(BufferReference::Template(name)) if is_sized => Some(name),
            _ => None,
        };
        status.template_generation = source.and_then(|it| it.generation).filter(|_| is_sized);
        status.replicas = is_sized.then_some(report.wanted);
        status.strategy = Some(Buffer::ACTIVE.into());
        conditions.push((Buffer::READY, readiness(state)));
        conditions.push((Buffer::LIMITED, limitation(&report.limited_by)));
    }
    if settings.keep_room {
        conditions.push((Buffer::PROVISIONING, provisioning(report)));
        conditions.push((Buffer::AVAILABLE, availability(report)));
    }
    status.conditions.extend(conditions.into_iter().map(|(kind, (holds, reason, message))| {
        Condition::new(kind, holds, reason, message, buffer.generation)
    }));
    Some(status)
}

/// Whether a condition holds, its reason and its message.
type Finding = (bool, &'static str, String);

fn readiness(state: &BufferState) -> Finding {
    match state {
        BufferState::Faulty(why) => (false, "error", why.clone()),
        _ => (true, "AttributesSetSuccessfully", String::new()),
    }
}

fn limitation(quotas: &[Sym]) -> Finding {
    let names: Vec<_> = quotas.iter().map(|name| format!("cut by ResourceQuota {name}")).collect();
    (!quotas.is_empty(), "ResourceQuotasAllocated", names.join("; "))
}

fn provisioning(report: &BufferReport) -> Finding {
    match &report.state {
        BufferState::Faulty(why) => (false, "NotReadyForProvisioning", why.clone()),
        _ if report.wanted == 0 => (false, "BufferIsEmpty", String::new()),
        _ => (true, "FakePodsInjected", String::new()),
    }
}

fn availability(report: &BufferReport) -> Finding {
    let reason = match &report.state {
        BufferState::Free => "RoomIsFree",
        BufferState::Faulty(_) => "NotReadyForProvisioning",
        BufferState::NotDue(_) => "NotDue",
        BufferState::Yielding(_) => "PodsComeFirst",
        BufferState::Short(
            PodOutcome::Bought(_) | PodOutcome::Coming(_) | PodOutcome::Learning(_),
        ) => "NodesComing",
        _ => "NoNodeAdded",
    };
    (report.state == BufferState::Free, reason, report.state.to_string())
}
