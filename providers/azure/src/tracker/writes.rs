//! Finds out how an accepted write ended.

use std::{sync::Once, time::Duration};

use tokio::time::Instant;
use windlass_model::{CloudError, CloudErrorKind};

use crate::api::{Api, Operation, Progress, launch_error, wire::ScaleSet};

/// After this, the set's own state is believed.
const LONGEST_OPERATION: Duration = Duration::from_mins(30);

#[derive(Clone)]
pub struct Write {
    /// `None` if Azure named none, will not tell us about it, or has preempted it. The set's own
    /// state then tells the end.
    operation: Option<Operation>,
    accepted: Instant,
}

#[derive(Clone)]
pub enum Ending {
    Done,
    Failed(CloudError),
}

impl Write {
    pub fn accepted(operation: Option<Operation>) -> Self {
        Self { operation, accepted: Instant::now() }
    }

    pub fn is_same(&self, other: &Self) -> bool {
        self.accepted == other.accepted
    }

    /// `None` while it is under way. Azure is asked when it said to, or once the set is at rest.
    pub async fn ending(&mut self, api: &Api, set: &ScaleSet) -> Option<Ending> {
        if self.accepted.elapsed() > LONGEST_OPERATION {
            return Some(Ending::Done);
        }
        if let Some(operation) = &self.operation {
            if set.is_busy() && Instant::now() < operation.due {
                return None;
            }
            match api.progress(&set.name, operation).await {
                Ok(Progress::UnderWay(operation)) => self.operation = Some(operation),
                Ok(Progress::Succeeded) => return Some(Ending::Done),
                Ok(Progress::Preempted) => self.operation = None,
                Ok(Progress::Failed(error)) => return Some(Ending::Failed(error)),
                Err(error) => match error.kind {
                    CloudErrorKind::Throttled | CloudErrorKind::Transient => {}
                    _ => self.stop_asking(&error),
                },
            }
        }
        (self.operation.is_none() && !set.is_busy()).then(|| match set.is_in_state("Failed") {
            true => {
                Ending::Failed(launch_error("ProvisioningFailed", "see the set's activity log"))
            }
            false => Ending::Done,
        })
    }

    fn stop_asking(&mut self, error: &CloudError) {
        static WARNING: Once = Once::new();
        self.operation = None;
        if error.kind == CloudErrorKind::Denied {
            WARNING.call_once(|| tracing::warn!("cannot learn why operations fail: {error}"));
        }
    }
}
