//! From a failed call to an error that names its cause and its fix.

use reqwest::Url;
use serde_json::Value;
use windlass_model::{CloudError, CloudErrorKind};

use super::{Method, wire::Operation};
use crate::config::ENDPOINT_VARIABLE;

pub enum Failure {
    /// GCE said no, to a request or at the end of an operation.
    Refused {
        status: u16,
        code: String,
        message: String,
    },
    /// An error status from something else, such as a proxy.
    Foreign(u16),
    Unanswered(String),
    /// The line and column at which the answer stops making sense.
    Garbled(usize, usize),
}

impl Failure {
    pub fn answered(status: u16, body: &[u8]) -> Self {
        let body: Value = serde_json::from_slice(body).unwrap_or_default();
        let error = &body["error"];
        let Some(message) = error["message"].as_str() else { return Self::Foreign(status) };
        let code = error["errors"][0]["reason"].as_str().or(error["status"].as_str());
        let code = code.map_or_else(|| format!("HTTP{status}"), String::from);
        Self::Refused { status, code, message: message.into() }
    }

    pub fn of_operation(operation: Operation) -> Option<Self> {
        let status = operation.http_error_status_code.unwrap_or(400);
        let error = operation.error.errors.into_iter().next()?;
        Some(Self::Refused { status, code: error.code, message: error.message })
    }

    pub fn is_about_the_token(&self) -> bool {
        matches!(self, Self::Refused { status: 401, .. })
    }

    pub fn may_pass(&self) -> bool {
        matches!(self, Self::Refused { status: 401 | 500.., .. } | Self::Foreign(500..))
    }

    pub(super) fn explain(self, method: Method, endpoint: &Url) -> CloudError {
        let (name, host) = (method.name, endpoint.host_str().unwrap_or_default());
        let unclear = |code, message| CloudError::new(CloudErrorKind::Transient, code, message);
        match self {
            Self::Refused { status, code, message } => {
                let kind = classify(status, &code);
                let said = message.trim_end_matches('.');
                let message = match kind {
                    CloudErrorKind::Denied => {
                        format!("{name} is not allowed ({said}). {}", fix(status, &code, method))
                    }
                    _ => format!("{name}: {said}"),
                };
                CloudError::new(kind, code, message)
            }
            Self::Foreign(429) => {
                CloudError::new(CloudErrorKind::Throttled, "HTTP429", format!("{name}: slow down"))
            }
            // Not even a 404 says anything about a group, if it is not GCE's.
            Self::Foreign(status) => unclear(
                format!("HTTP{status}"),
                format!(
                    "{host} answered {name} with HTTP {status}, and not as GCE does. If that \
                     lasts, check HTTPS_PROXY, api-endpoint and {ENDPOINT_VARIABLE}"
                ),
            ),
            Self::Unanswered(cause) => {
                let fix = if cause.contains("certificate") {
                    "Give the certificate's authority in SSL_CERT_FILE"
                } else {
                    "In a private cluster, turn on Private Google Access or set HTTPS_PROXY"
                };
                let message = format!("{name} got no answer from {host} ({cause}). {fix}");
                unclear("Unreachable".into(), message)
            }
            Self::Garbled(line, column) => unclear(
                "BadAnswer".into(),
                format!("cannot read {host}'s answer to {name}, at line {line}, column {column}"),
            ),
        }
    }
}

/// A request's reasons are like `rateLimitExceeded`, and an operation's like `QUOTA_EXCEEDED`.
fn classify(status: u16, code: &str) -> CloudErrorKind {
    let code = code.replace('_', "").to_ascii_lowercase();
    let has = |parts: &[&str]| parts.iter().any(|part| code.contains(part));
    if status == 429 || has(&["ratelimitexceeded", "rateexceeded", "resourcenotready"]) {
        CloudErrorKind::Throttled
    } else if has(&["quota", "limitexceeded"]) {
        CloudErrorKind::Quota
    } else if has(&["poolexhausted", "insufficientcapacity"]) {
        CloudErrorKind::OutOfCapacity
    } else {
        match status {
            401 | 403 => CloudErrorKind::Denied,
            404 => CloudErrorKind::NotFound,
            408 | 500.. => CloudErrorKind::Transient,
            _ => CloudErrorKind::Rejected,
        }
    }
}

fn fix(status: u16, code: &str, method: Method) -> String {
    match (status, code) {
        (401, _) => "Check the key or the service account in use, and the clock".into(),
        (_, "insufficientPermissions") => {
            "Give the instance that windlass runs on the access scope cloud-platform".into()
        }
        (_, "accessNotConfigured") => "Enable compute.googleapis.com in the project".into(),
        _ => format!("Grant {} to windlass's service account", method.permission),
    }
}
