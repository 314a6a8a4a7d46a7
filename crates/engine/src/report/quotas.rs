//! The status of CapacityQuotas.

use windlass_model::{Condition, QuotaStatus};
use windlass_plan::QuotaReport;

use crate::{StatusUpdate, context::Context};

/// Cluster Autoscaler has used both names for it.
const VALID: [&str; 2] = ["Valid", "cluster-autoscaler.kubernetes.io/valid"];

pub(super) fn report(context: &Context, reports: &[QuotaReport]) {
    for QuotaReport { quota, used } in reports {
        let (holds, message) = (quota.fault.is_none(), quota.fault.clone().unwrap_or_default());
        let condition = |kind, step: &str| {
            let reason = format!("{step}{}", if holds { "Succeeded" } else { "Failed" });
            Condition::new(kind, holds, &reason, message.clone(), quota.generation)
        };
        let valid = VALID.map(|kind| condition(kind, "Validation"));
        let conditions = [&valid[..], &[condition("Reconciled", "Reconciliation")]].concat();
        let stored = &quota.status;
        if stored.used != *used || !conditions.iter().all(|it| stored.conditions.contains(it)) {
            let status = QuotaStatus { used: used.clone(), conditions };
            context.ports.cluster.publish_status(StatusUpdate::Quota(quota.clone(), status));
        }
    }
}
