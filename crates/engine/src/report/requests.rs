//! The conditions of ProvisioningRequests, and a line in the log as each moves on.
//!
//! The reasons are Cluster Autoscaler's wherever it has one, because scripts match on them.

use std::{
    collections::HashMap,
    mem::{Discriminant, discriminant},
    time::Duration,
};

use tokio::time::Instant;
use windlass_model::{Condition, ProvisioningRequest as Request};
use windlass_plan::{RequestReport, RequestState};

use crate::{Decision, StatusUpdate, context::Context};

/// A message has numbers in it that change all the time, so it alone is rewritten this seldom.
const MESSAGE_GAP: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(super) struct Requests(HashMap<Box<str>, (Discriminant<RequestState>, Instant)>);

impl Requests {
    pub fn report(&mut self, context: &Context, reports: &[RequestReport]) {
        let known = std::mem::take(&mut self.0);
        for report @ RequestReport { request, state } in reports {
            let (last, kind) = (known.get(&request.uid), discriminant(state));
            let is_news = last.is_none_or(|it| it.0 != kind);
            if is_news && !matches!(state, RequestState::Booked { .. }) {
                context.announce(Decision::Request(report.clone()));
            }
            let mut written = last.filter(|_| !is_news).map(|it| it.1);
            let is_due = written.is_none_or(|at| at.elapsed() >= MESSAGE_GAP);
            let is_stored = |ours: &Condition| {
                request.conditions.iter().any(|it| {
                    (&it.kind, it.holds, &it.reason) == (&ours.kind, ours.holds, &ours.reason)
                        && (!is_due || it.message == ours.message)
                })
            };
            let conditions = conditions(request, state);
            if !conditions.iter().all(is_stored) {
                context
                    .ports
                    .cluster
                    .publish_status(StatusUpdate::Request(request.clone(), conditions));
                written = None;
            }
            self.0.insert(request.uid.clone(), (kind, written.unwrap_or_else(Instant::now)));
        }
    }
}

fn conditions(request: &Request, state: &RequestState) -> Vec<Condition> {
    let finding = match state {
        RequestState::Faulty(_) if request.provisioned_at.is_some() => {
            Some((Request::FAILED, true, "FailedToBookCapacity"))
        }
        RequestState::Faulty(_) => Some((Request::FAILED, true, "FailedToCreatePods")),
        RequestState::Expired => Some((Request::FAILED, true, "Expired")),
        RequestState::NoRoom { .. } if request.no_retry => {
            Some((Request::FAILED, true, "CapacityIsNotFound"))
        }
        RequestState::NoRoom { .. } | RequestState::NoNodes(_) => {
            Some((Request::PROVISIONED, false, "CapacityIsNotFound"))
        }
        RequestState::Coming { .. } => Some((Request::PROVISIONED, false, Request::NODES_STARTING)),
        RequestState::Provisioned if request.awaits_nodes() => {
            Some((Request::PROVISIONED, true, "CapacityIsProvisioned"))
        }
        RequestState::Provisioned => Some((Request::PROVISIONED, true, "CapacityIsFound")),
        RequestState::Consumed => Some((Request::BOOKING_EXPIRED, true, "CapacityBookingConsumed")),
        RequestState::BookingExpired => {
            Some((Request::BOOKING_EXPIRED, true, "CapacityReservationTimeExpired"))
        }
        RequestState::AwaitsTemplate(_)
        | RequestState::Undecided(_)
        | RequestState::Booked { .. } => None,
    };
    let new = |kind, holds, reason, message| {
        Condition::new(kind, holds, reason, message, request.generation)
    };
    let accepted = new(Request::ACCEPTED, true, "Accepted", "windlass has taken it up".into());
    let finding = finding.map(|(kind, holds, reason)| new(kind, holds, reason, state.to_string()));
    [accepted].into_iter().chain(finding).collect()
}
