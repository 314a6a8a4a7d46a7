//! How each ProvisioningRequest and CapacityQuota stands.

use serde::{Deserialize, Serialize};
use windlass_model::{Amount, Resource};
use windlass_plan::{QuotaReport, RequestReport, RequestState};

use super::Reason;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RequestStatus {
    pub namespace: String,
    pub name: String,
    pub reason: Reason,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct QuotaStatus {
    pub name: String,
    /// What is used of each limit, or why the quota limits nothing.
    pub text: String,
}

impl From<&RequestReport> for RequestStatus {
    fn from(RequestReport { request, state }: &RequestReport) -> Self {
        let (code, fix) = match state {
            RequestState::AwaitsTemplate(_) | RequestState::Undecided(_) => ("undecided", None),
            RequestState::Faulty(_) | RequestState::Expired => ("failed", None),
            RequestState::NoRoom { .. } => ("no_capacity", None),
            RequestState::NoNodes(why) => ("no_capacity", why.fix()),
            RequestState::Coming { .. } => ("node_coming", None),
            RequestState::Provisioned | RequestState::Booked { .. } => ("provisioned", None),
            RequestState::Consumed | RequestState::BookingExpired => ("booking_expired", None),
        };
        let (namespace, name) = (request.key.namespace.to_string(), request.key.name.to_string());
        Self { namespace, name, reason: Reason::new(code, state, fix) }
    }
}

impl From<&QuotaReport> for QuotaStatus {
    fn from(QuotaReport { quota, used }: &QuotaReport) -> Self {
        let limits = quota.limits.iter().zip(used).map(|((name, limit), (_, used))| {
            let unit = if *name == "memory" { Resource::Memory } else { Resource::Pods };
            format!("{} of {} {name}", Amount(&unit, *used), Amount(&unit, *limit))
        });
        let fault = quota.fault.as_ref().map(|it| format!("limits nothing: {it}"));
        Self {
            name: quota.name.to_string(),
            text: fault.unwrap_or_else(|| Vec::from_iter(limits).join(", ")),
        }
    }
}
