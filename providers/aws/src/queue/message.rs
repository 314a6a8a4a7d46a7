//! From a message's body to the interruptions that it tells of.

use jiff::{SignedDuration, fmt::rfc2822::DateTimeParser};
use serde_json::Value;
use windlass_model::{Interruption, InterruptionKind as Kind, Sym, Timestamp};

use crate::api::TERMINATING;

const LONGEST_BODY: usize = 256 << 10;
const LONGEST_INSTANCE_ID: usize = 64;
const NOTICE: SignedDuration = SignedDuration::from_mins(2);

/// Fixed text, so that nothing of a body reaches a log.
type Problem = &'static str;
type Told = Result<Vec<Interruption>, Problem>;

pub fn read(body: &str) -> Told {
    if body.len() > LONGEST_BODY {
        return Err("it is larger than 256 KiB");
    }
    let mut message: Value = serde_json::from_str(body).map_err(|_| "it is not JSON")?;
    if let Some(wrapped) = message["Message"].as_str() {
        message = serde_json::from_str(wrapped).map_err(|_| "its SNS envelope holds no JSON")?;
    }
    if let Some(name) = message["source"].as_str().zip(message["detail-type"].as_str()) {
        event(name, &message["detail"], &message)
    } else if message["LifecycleTransition"].is_string() {
        hook(&message, &message["Time"])
    } else if message["Event"].as_str().is_some_and(|it| it.starts_with("autoscaling:")) {
        // The test notification, or news of a launch or a termination that is over.
        Ok(Vec::new())
    } else {
        Err("it is neither an EventBridge event nor a notification of Auto Scaling")
    }
}

fn event(name: (&str, &str), detail: &Value, whole: &Value) -> Told {
    let kind = match name {
        (
            "aws.ec2",
            "EC2 Spot Instance Interruption Warning"
            | "EC2 Capacity Reservation Instance Interruption Warning",
        ) => Kind::Reclaim,
        ("aws.ec2", "EC2 Instance Rebalance Recommendation") => Kind::Rebalance,
        ("aws.ec2", "EC2 Instance State-change Notification") => {
            match detail["state"].as_str().ok_or("it names no state")? {
                "stopping" | "stopped" | "shutting-down" | "terminated" => Kind::StateChange,
                _ => return Ok(Vec::new()),
            }
        }
        ("aws.autoscaling", "EC2 Instance-terminate Lifecycle Action") => {
            return hook(detail, &whole["time"]);
        }
        ("aws.health", "AWS Health Event") => return maintenance(detail, whole),
        _ => return Ok(Vec::new()),
    };
    one(kind, &detail["instance-id"], &whole["time"])
}

fn hook(detail: &Value, time: &Value) -> Told {
    match detail["LifecycleTransition"].as_str() {
        Some(TERMINATING) => one(Kind::LifecycleHook, &detail["EC2InstanceId"], time),
        None if !detail["Event"].is_string() => Err("it names no lifecycle transition"),
        _ => Ok(Vec::new()),
    }
}

fn one(kind: Kind, instance: &Value, time: &Value) -> Told {
    let instance = instance.as_str().and_then(instance_id).ok_or("it names no instance")?;
    let sent = sent(time)?;
    let deadline = sent.checked_add(NOTICE).ok().filter(|_| kind == Kind::Reclaim);
    Ok(vec![Interruption { instance, kind, sent, deadline }])
}

fn maintenance(detail: &Value, whole: &Value) -> Told {
    let is_ahead = detail["service"] == "EC2"
        && detail["eventTypeCategory"] == "scheduledChange"
        // AWS sends the event again when the work is done or called off.
        && detail["statusCode"] != "closed";
    if !is_ahead {
        return Ok(Vec::new());
    }
    let affected: Vec<_> = match detail["affectedEntities"].as_array() {
        Some(all) => all
            .iter()
            .filter(|it| it["status"] != "RESOLVED")
            .map(|it| &it["entityValue"])
            .collect(),
        None => whole["resources"].as_array().into_iter().flatten().collect(),
    };
    let (sent, deadline) = (sent(&whole["time"])?, timestamp(&detail["startTime"]));
    // An entity may be an ARN, and may be a volume or a host.
    let instances = affected.iter().filter_map(|it| instance_id(it.as_str()?.rsplit('/').next()?));
    let kind = Kind::Maintenance;
    Ok(instances.map(|instance| Interruption { instance, kind, sent, deadline }).collect())
}

fn instance_id(text: &str) -> Option<Sym> {
    let rest = text.strip_prefix("i-").filter(|rest| !rest.is_empty())?;
    let is_plain = rest.chars().all(|c| c.is_ascii_alphanumeric());
    (is_plain && text.len() <= LONGEST_INSTANCE_ID).then(|| Sym::new(text))
}

fn sent(time: &Value) -> Result<Timestamp, Problem> {
    timestamp(time).ok_or("it has no valid time")
}

/// AWS Health writes dates as HTTP does, and in its own examples with a wrong day of the week.
fn timestamp(field: &Value) -> Option<Timestamp> {
    let text = field.as_str()?;
    let as_in_http = || DateTimeParser::new().relaxed_weekday(true).parse_timestamp(text).ok();
    text.parse().ok().or_else(as_in_http)
}

#[cfg(test)]
mod tests;
