//! The API server's errors, and Machines' failures, as the port's.

use windlass_apiserver::ApiError;
use windlass_model::{CloudError, CloudErrorKind};

const QUOTA_WORDS: [&str; 3] = ["quota", "limitexceeded", "limit exceeded"];
const CAPACITY_WORDS: [&str; 6] =
    ["capacity", "insufficient", "no valid host", "exhausted", "stockout", "allocationfailed"];

/// `call` completes "cannot ...".
pub fn of_call(call: &str, error: &ApiError) -> CloudError {
    let (kind, code) = match error.code() {
        Some(401) => (CloudErrorKind::Denied, "Unauthorized"),
        Some(403) => (CloudErrorKind::Denied, "Forbidden"),
        Some(404) => (CloudErrorKind::NotFound, "NotFound"),
        Some(409) => (CloudErrorKind::Throttled, CONFLICT),
        Some(429) => (CloudErrorKind::Throttled, "TooManyRequests"),
        Some(code @ 400..500) if code != 408 => (CloudErrorKind::Rejected, "Invalid"),
        _ => (CloudErrorKind::Transient, "Unavailable"),
    };
    CloudError::new(kind, code, format!("cannot {call}: {error}"))
}

pub const CONFLICT: &str = "Conflict";

/// Nothing was written, and a later try may succeed.
pub fn overtaken(message: impl Into<String>) -> CloudError {
    CloudError::new(CloudErrorKind::Throttled, "Overtaken", message)
}

/// A call before the one that resizes leaves no doubt about the size, however it ends.
pub fn unsent(error: CloudError) -> CloudError {
    match error.kind {
        CloudErrorKind::Transient => CloudError { kind: CloudErrorKind::Throttled, ..error },
        _ => error,
    }
}

/// Infrastructure providers pass their cloud's words on, and have no codes in common.
pub fn of_machine(reason: &str, message: &str) -> CloudError {
    let text = format!("{reason} {message}").to_lowercase();
    let has = |words: &[&str]| words.iter().any(|word| text.contains(word));
    let kind = match (has(&QUOTA_WORDS), has(&CAPACITY_WORDS)) {
        (true, _) => CloudErrorKind::Quota,
        (_, true) => CloudErrorKind::OutOfCapacity,
        _ => CloudErrorKind::Rejected,
    };
    let code = if reason.is_empty() { "ProvisioningFailed" } else { reason };
    let message = if message.is_empty() { "the Machine has failed" } else { message };
    CloudError::new(kind, code, windlass_apiserver::truncated(message, 1000))
}
