use proptest::{collection, prelude::*, sample::Index, test_runner::RngSeed};
use serde_json::json;

use super::*;

const ID: &str = "i-0123456789abcdef0";
const TIME: &str = "2026-03-01T12:00:00Z";
const SPOT: &str = "EC2 Spot Instance Interruption Warning";

fn event(source: &str, name: &str, detail: Value) -> Value {
    json!({"version": "0", "source": source, "detail-type": name, "time": TIME, "detail": detail})
}

fn ec2(name: &str) -> Value {
    event("aws.ec2", name, json!({"instance-id": ID}))
}

fn state(state: &str) -> Value {
    let detail = json!({"instance-id": ID, "state": state});
    event("aws.ec2", "EC2 Instance State-change Notification", detail)
}

fn bare_hook(when: &str) -> Value {
    let transition = format!("autoscaling:EC2_INSTANCE_{when}");
    json!({"EC2InstanceId": ID, "LifecycleTransition": transition, "Time": "2026-03-01T12:00:00.000Z"})
}

fn health() -> Value {
    let detail = json!({
        "service": "EC2",
        "eventTypeCategory": "scheduledChange",
        "statusCode": "upcoming",
        "startTime": "Sun, 15 Mar 2026 02:00:00 GMT",
        "affectedEntities": [
            {"entityValue": "vol-1"},
            {"entityValue": "i-0", "status": "RESOLVED"},
            {"entityValue": ID, "status": "PENDING"},
        ],
    });
    event("aws.health", "AWS Health Event", detail)
}

fn through_sns(message: &Value) -> Value {
    json!({"Type": "Notification", "Message": message.to_string()})
}

fn with(mut message: Value, pointer: &str, value: impl Into<Value>) -> Value {
    *message.pointer_mut(pointer).unwrap() = value.into();
    message
}

/// Each with its kind and its deadline.
fn warnings() -> Vec<(Value, Kind, Option<&'static str>)> {
    let (soon, later) = (Some("2026-03-01T12:02:00Z"), Some("2026-03-15T02:00:00Z"));
    let hook = bare_hook("TERMINATING");
    let hook_event =
        event("aws.autoscaling", "EC2 Instance-terminate Lifecycle Action", hook.clone());
    let starting = |time| with(health(), "/detail/startTime", time);
    let mut by_arn = with(health(), "/detail/affectedEntities", Value::Null);
    by_arn["resources"] = json!([format!("arn:aws:ec2:eu-west-1:1:instance/{ID}")]);
    let mut all = vec![
        (ec2(SPOT), Kind::Reclaim, soon),
        (ec2("EC2 Capacity Reservation Instance Interruption Warning"), Kind::Reclaim, soon),
        (ec2("EC2 Instance Rebalance Recommendation"), Kind::Rebalance, None),
        (health(), Kind::Maintenance, later),
        (by_arn, Kind::Maintenance, later),
        (starting("Mon, 15 Mar 2026 02:00:00 GMT"), Kind::Maintenance, later),
        (starting("2026-03-15T02:00:00Z"), Kind::Maintenance, later),
        (starting("some day"), Kind::Maintenance, None),
        (hook_event, Kind::LifecycleHook, None),
        (hook, Kind::LifecycleHook, None),
    ];
    let ends = ["stopping", "stopped", "shutting-down", "terminated"];
    all.extend(ends.map(|it| (state(it), Kind::StateChange, None)));
    all
}

#[test]
fn every_warning_is_understood_bare_or_through_sns() {
    for (message, kind, deadline) in warnings() {
        let (sent, deadline) = (TIME.parse().unwrap(), deadline.map(|it| it.parse().unwrap()));
        let expected = Ok(vec![Interruption { instance: ID.into(), kind, sent, deadline }]);
        assert_eq!(read(&message.to_string()), expected, "{message}");
        assert_eq!(read(&through_sns(&message).to_string()), expected, "{message}");
    }
}

#[test]
fn harmless_news_yields_nothing() {
    let test = json!({"Event": "autoscaling:TEST_NOTIFICATION"});
    for message in [
        state("pending"),
        state("running"),
        bare_hook("LAUNCHING"),
        event("aws.autoscaling", "EC2 Instance-launch Lifecycle Action", bare_hook("LAUNCHING")),
        through_sns(&test),
        test,
        with(ec2(SPOT), "/source", "shop.orders"),
        with(health(), "/detail/service", "RDS"),
        with(health(), "/detail/eventTypeCategory", "issue"),
        with(health(), "/detail/statusCode", "closed"),
    ] {
        assert_eq!(read(&message.to_string()), Ok(Vec::new()), "{message}");
    }
}

#[test]
fn a_malformed_message_says_what_is_wrong() {
    let spot = |pointer, value: &str| with(ec2(SPOT), pointer, value).to_string();
    for (body, words) in [
        (String::new(), "not JSON"),
        ("[".repeat(100_000), "not JSON"),
        (spot("/version", &"0".repeat(LONGEST_BODY)), "larger than"),
        ("[1]".into(), "neither"),
        (json!({"Message": "Please confirm"}).to_string(), "SNS envelope"),
        (spot("/detail", "text"), "no instance"),
        (spot("/detail/instance-id", "i-1\n"), "no instance"),
        (spot("/time", "noon"), "no valid time"),
        (with(state(""), "/detail/state", 7).to_string(), "no state"),
    ] {
        let problem = read(&body).unwrap_err();
        assert!(problem.contains(words), "{problem}");
    }
}

fn any_json() -> impl Strategy<Value = Value> {
    let edges =
        ["9999-12-30T22:00:00Z", "-009999-01-02T01:59:59Z", "Fri, 31 Dec 9999 23:59:59 GMT", "i-"];
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<i64>().prop_map(Value::from),
        any::<String>().prop_map(Value::from),
        "i-\\PC{0,80}".prop_map(Value::from),
        proptest::sample::select(edges.to_vec()).prop_map(Value::from),
    ];
    leaf.prop_recursive(2, 8, 3, |inner| collection::vec(inner, 0..3).prop_map(Value::from))
}

fn pointers(value: &Value) -> Vec<String> {
    let children: Vec<_> = match value {
        Value::Object(fields) => fields.iter().map(|(key, it)| (key.clone(), it)).collect(),
        Value::Array(items) => {
            items.iter().enumerate().map(|(at, it)| (at.to_string(), it)).collect()
        }
        _ => Vec::new(),
    };
    let below = children.into_iter().flat_map(|(key, child)| {
        pointers(child).into_iter().map(move |rest| format!("/{key}{rest}"))
    });
    below.chain([String::new()]).collect()
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_damaged_warning_never_turns_into_another(which: Index, at: Index, damage in any_json()) {
        let (message, kind, _) = which.get(&warnings()).clone();
        let pointer = at.get(&pointers(&message)).clone();
        let message = with(message, &pointer, damage);
        let body = message.to_string();
        prop_assert_eq!(read(&through_sns(&message).to_string()), read(&body));
        for it in read(&body).unwrap_or_default() {
            prop_assert_eq!(it.kind, kind);
            prop_assert!(body.contains(&*it.instance) && it.instance.len() <= LONGEST_INSTANCE_ID);
            prop_assert!(it.instance[2..].chars().all(|c| c.is_ascii_alphanumeric()));
        }
    }

    #[test]
    fn a_warning_that_is_cut_short_is_malformed(which: Index, at: Index) {
        let body = which.get(&warnings()).0.to_string();
        prop_assert!(read(&body[..at.index(body.len())]).is_err());
    }
}
