//! Writes, each followed to the end of its operation.

use std::time::Duration;

use reqwest::RequestBuilder;
use tokio::time::{Instant, sleep, timeout_at};
use windlass_model::{CloudError, CloudErrorKind};

use super::{Api, Method, compute::WAIT, errors::Failure, wire::Operation};
use crate::resource::ZoneRef;

/// A little less than the engine gives a call.
const PATIENCE: Duration = Duration::from_secs(18);
/// A busy server may answer a wait at once.
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

impl Api {
    pub(super) async fn write(
        &self,
        method: Method,
        place: &ZoneRef,
        request: RequestBuilder,
    ) -> Result<(), CloudError> {
        let deadline = Instant::now() + PATIENCE;
        let begun: Operation =
            self.attempt(method, request).await?.map_err(|it| self.explain(method, it))?;
        let name = begun.name.clone();
        let ended = timeout_at(deadline, self.follow(place, begun)).await;
        // GCE has taken the write, so no failure to follow it may pass for a refusal.
        let operation =
            ended.unwrap_or_else(|_| Err("it is still running".into())).map_err(|why| {
                let message =
                    format!("{} began {name}, whose end is not known: {why}", method.name);
                CloudError::new(CloudErrorKind::Transient, "OperationUnfinished", message)
            })?;
        match Failure::of_operation(operation) {
            Some(failure) => Err(self.explain(method, failure)),
            None => Ok(()),
        }
    }

    async fn follow(&self, place: &ZoneRef, mut operation: Operation) -> Result<Operation, String> {
        let url = self.zonal_url(place, &["operations", &operation.name, "wait"]);
        let mut pause = Duration::ZERO;
        while operation.status != "DONE" {
            sleep(pause).await;
            pause = (pause * 2).clamp(FIRST_PAUSE, LONGEST_PAUSE);
            match self.read(WAIT, || self.post_nothing(url.clone())).await {
                Ok(latest) => operation = latest,
                Err(error) => match error.kind {
                    CloudErrorKind::Throttled | CloudErrorKind::Transient => {}
                    _ => return Err(error.message),
                },
            }
        }
        Ok(operation)
    }
}
