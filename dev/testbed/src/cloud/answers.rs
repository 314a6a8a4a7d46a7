//! The answers that the relay writes or corrects itself.

use jiff::Timestamp;
use reqwest::StatusCode;

use super::moto::Service;
use crate::group::Group;

pub(super) type Answer = (StatusCode, String);

pub(super) fn success(action: &str, result: &str) -> Answer {
    let body = format!(
        "<{action}Response xmlns=\"http://autoscaling.amazonaws.com/doc/2011-01-01/\">\
         <{action}Result>{result}</{action}Result>\
         <ResponseMetadata><RequestId>testbed</RequestId></ResponseMetadata></{action}Response>"
    );
    (StatusCode::OK, body)
}

pub(super) fn error(service: Service, status: StatusCode, code: &str, message: &str) -> Answer {
    let detail =
        format!("<Code>{code}</Code><Message>{}</Message>", quick_xml::escape::escape(message));
    let body = match service {
        Service::AutoScaling | Service::Sts => {
            format!("<ErrorResponse><Error><Type>Sender</Type>{detail}</Error></ErrorResponse>")
        }
        Service::Ec2 => format!("<Response><Errors><Error>{detail}</Error></Errors></Response>"),
        Service::Sqs => serde_json::json!({"__type": code, "message": message}).to_string(),
    };
    (status, body)
}

pub(super) fn invalid(message: &str) -> Answer {
    error(Service::AutoScaling, StatusCode::BAD_REQUEST, "ValidationError", message)
}

pub(super) fn throttled(service: Service) -> Answer {
    match service {
        Service::AutoScaling | Service::Sts | Service::Sqs => {
            error(service, StatusCode::BAD_REQUEST, "Throttling", "Rate exceeded")
        }
        Service::Ec2 => error(
            service,
            StatusCode::SERVICE_UNAVAILABLE,
            "RequestLimitExceeded",
            "Limit exceeded",
        ),
    }
}

pub(super) fn denied(service: Service, action: &str) -> Answer {
    let code = match service {
        Service::AutoScaling | Service::Sts | Service::Sqs => "AccessDenied",
        Service::Ec2 => "UnauthorizedOperation",
    };
    error(
        service,
        StatusCode::FORBIDDEN,
        code,
        &format!("User: testbed is not authorized to perform: {action}"),
    )
}

/// The code and message of a launch that fails.
fn launch_error(group: &Group) -> (&'static str, String) {
    if group.over_quota {
        let why = "You have requested more vCPU capacity than your current vCPU limit of 32 allows. \
                   Launching EC2 instance failed.";
        return ("VcpuLimitExceeded", why.to_owned());
    }
    let why = format!(
        "We currently do not have sufficient {} capacity in the Availability Zone you requested ({}). \
         Launching EC2 instance failed.",
        group.machine.name, group.zone
    );
    ("InsufficientInstanceCapacity", why)
}

/// The answer to `LaunchInstances`: these instances, or without any an error.
pub(super) fn launched(token: &str, group: &Group, instances: &[&String]) -> Answer {
    let zone = format!("<AvailabilityZone>{}</AvailabilityZone>", group.zone);
    let outcome = if instances.is_empty() {
        let (code, why) = launch_error(group);
        format!(
            "<Errors><member>{zone}<ErrorCode>{code}</ErrorCode><ErrorMessage>{why}</ErrorMessage></member></Errors>"
        )
    } else {
        let ids = instances
            .iter()
            .map(|id| format!("<member>{id}</member>"))
            .collect::<Vec<_>>()
            .concat();
        format!("<Instances><member>{zone}<InstanceIds>{ids}</InstanceIds></member></Instances>")
    };
    success("LaunchInstances", &format!("<ClientToken>{token}</ClientToken>{outcome}"))
}

/// An entry of `DescribeScalingActivities`: the launch of `instance`, or without one a launch that
/// failed.
pub(super) fn launch_activity(id: usize, group: &Group, instance: Option<&str>) -> String {
    let outcome = match instance {
        Some(instance) => format!(
            "<Description>Launching a new EC2 instance: {instance}</Description><StatusCode>Successful</StatusCode>"
        ),
        None => {
            let (_, why) = launch_error(group);
            format!(
                "<Description>Launching a new EC2 instance.  Status Reason: {why}</Description>\
                 <StatusCode>Failed</StatusCode><StatusMessage>{why}</StatusMessage>"
            )
        }
    };
    let (name, now) = (&group.name, Timestamp::now());
    format!(
        "<member><ActivityId>activity-{id}</ActivityId><AutoScalingGroupName>{name}</AutoScalingGroupName>{outcome}\
         <Cause>The desired capacity was raised.</Cause><Progress>100</Progress>\
         <StartTime>{now:.3}</StartTime><EndTime>{now:.3}</EndTime></member>"
    )
}

/// Changes one group's desired capacity in moto's answer to `DescribeAutoScalingGroups`, if it is
/// listed there.
pub(super) fn set_desired_capacity(described: &mut String, group: &str, desired: usize) {
    let group = format!("<AutoScalingGroupName>{group}</AutoScalingGroupName>");
    set_next(described, &group, "<DesiredCapacity>", &desired.to_string());
}

/// The same for the launch template version of an instance.
pub(super) fn set_template_version(described: &mut String, instance: &str, version: u32) {
    let instance = format!("<InstanceId>{instance}</InstanceId>");
    set_next(described, &instance, "<Version>", &version.to_string());
}

/// Replaces the text of the first `tag` after `mark`.
fn set_next(xml: &mut String, mark: &str, tag: &str, text: &str) {
    let range = || {
        let mark = xml.find(mark)?;
        let start = mark + xml[mark..].find(tag)? + tag.len();
        Some(start..start + xml[start..].find('<')?)
    };
    if let Some(range) = range() {
        xml.replace_range(range, text);
    }
}
