//! From a failed call to an error that names its cause and its fix.

use std::error::Error;

use aws_sdk_autoscaling::error::{ProvideErrorMetadata, SdkError};
use windlass_model::{CloudError, CloudErrorKind};
use windlass_provider::describe;

use super::{Action, Service};

const NOT_PERMITTED: [&str; 3] = ["AccessDenied", "AccessDeniedException", "UnauthorizedOperation"];
const BAD_CREDENTIALS: [&str; 10] = [
    "AuthFailure",
    "ExpiredToken",
    "ExpiredTokenException",
    "IncompleteSignature",
    "InvalidClientTokenId",
    "InvalidSignatureException",
    "MissingAuthenticationToken",
    "RequestExpired",
    "SignatureDoesNotMatch",
    "UnrecognizedClientException",
];
/// Besides every code with `Throttl` in it. `ResourceContention` is a refusal, though it is a 500.
const TRY_LATER: [&str; 4] = [
    "RequestLimitExceeded",
    "ResourceContention",
    "TooManyRequestsException",
    "ScalingActivityInProgress",
];
const NO_QUEUE: [&str; 2] = ["QueueDoesNotExist", "AWS.SimpleQueueService.NonExistentQueue"];

pub enum Failure {
    Answered { status: u16, code: Option<String>, message: String },
    Unanswered(String),
    Garbled(String),
}

impl<E: ProvideErrorMetadata + Error + 'static> From<SdkError<E>> for Failure {
    fn from(error: SdkError<E>) -> Self {
        match error.raw_response().map(|response| response.status()) {
            Some(status) if status.is_success() => Self::Garbled(describe(&error)),
            Some(status) => Self::Answered {
                status: status.as_u16(),
                code: error.code().map(String::from),
                message: error.message().unwrap_or_default().into(),
            },
            None => Self::Unanswered(describe(&error)),
        }
    }
}

impl Failure {
    /// The `status` label of the request metric.
    pub fn status(&self) -> &str {
        match self {
            Self::Answered { code: Some(code), .. } => code,
            _ => "error",
        }
    }

    pub fn is_about_credentials(&self) -> bool {
        BAD_CREDENTIALS.contains(&self.status())
    }

    pub(super) fn explain(self, action: Action, host: &str, region: &str) -> CloudError {
        let (service, is_pricing) = (action.service.name(), action.service == Service::Pricing);
        let action = format!("{service}:{}", action.name);
        match self {
            Self::Answered { status, code, message } => {
                let code = code.unwrap_or_else(|| format!("HTTP{status}"));
                let kind = classify(status, &code, &message);
                // After a wrong signature AWS goes on to quote the request, session token and all.
                let message = message.trim().lines().next().unwrap_or_default();
                let said = if message.is_empty() { &code } else { message.trim_end_matches('.') };
                let message = if BAD_CREDENTIALS.contains(&code.as_str()) {
                    format!(
                        "AWS refused the credentials for {action} ({said}). Check the keys or the \
                         role in use, the region and the clock"
                    )
                } else if kind == CloudErrorKind::Denied {
                    format!("not allowed ({said}). Grant {action} in the IAM policy")
                } else {
                    format!("{action}: {said}")
                };
                CloudError::new(kind, code, message)
            }
            Self::Unanswered(cause) => {
                let fix = if cause.contains("certificate") {
                    "Give the certificate's authority in AWS_CA_BUNDLE or SSL_CERT_FILE".into()
                } else if is_pricing {
                    "In a private cluster, set HTTPS_PROXY, or give prices by tag or in --price-file".into()
                } else {
                    format!(
                        "In a private cluster, add the VPC endpoint \
                         com.amazonaws.{region}.{service} or set HTTPS_PROXY"
                    )
                };
                let message = format!("{action} got no answer from {host} ({cause}). {fix}");
                CloudError::new(CloudErrorKind::Transient, "Unreachable", message)
            }
            Self::Garbled(cause) => {
                let message = format!("cannot read {host}'s answer to {action} ({cause})");
                CloudError::new(CloudErrorKind::Transient, "BadAnswer", message)
            }
        }
    }
}

/// Whether a policy is to blame, and not the credentials.
pub fn lacks_permission(error: &CloudError) -> bool {
    NOT_PERMITTED.contains(&error.code.as_str()) || error.code == "HTTP403"
}

fn classify(status: u16, code: &str, message: &str) -> CloudErrorKind {
    if status == 429 || code.contains("Throttl") || TRY_LATER.contains(&code) {
        CloudErrorKind::Throttled
    } else if matches!(status, 401 | 403)
        || NOT_PERMITTED.contains(&code)
        || BAD_CREDENTIALS.contains(&code)
    {
        CloudErrorKind::Denied
    } else if code.contains("LimitExceeded") {
        CloudErrorKind::Quota
    } else if code.starts_with("Insufficient") {
        CloudErrorKind::OutOfCapacity
    } else if status >= 500 || status == 408 || code.starts_with("RequestTimeout") {
        CloudErrorKind::Transient
    // Auto Scaling has no code of its own for a missing group or instance.
    } else if code.contains("NotFound") || NO_QUEUE.contains(&code) || message.contains("not found")
    {
        CloudErrorKind::NotFound
    } else {
        CloudErrorKind::Rejected
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_that_aws_quotes_back_is_left_out() {
        let failure = Failure::Answered {
            status: 403,
            code: Some("SignatureDoesNotMatch".into()),
            message: "No match.\n\nIt should have been\n'POST\nx-amz-security-token:TOKEN'".into(),
        };
        let CloudError { message, .. } = failure.explain(Action::required("Act"), "host", "region");
        assert!(message.contains("(No match)") && !message.contains("TOKEN"), "{message}");
    }
}
