//! The interruption queue.

use std::sync::Mutex;

use serde_json::{Value, json};
use windlass_cloud::{Delivery, Regions};
use windlass_model::{CloudError, CloudErrorKind};

use super::{
    policies::documented_policy,
    stand_in::{Fault, QUEUE, QUEUE_URL},
    *,
};

fn reading(queue: &str) -> LifecycleConfig {
    LifecycleConfig { queue: Some(queue.parse().unwrap()), ..LifecycleConfig::default() }
}

fn spot_warning(instance: &str) -> Value {
    json!({
        "source": "aws.ec2",
        "detail-type": "EC2 Spot Instance Interruption Warning",
        "time": "2026-03-01T12:00:00Z",
        "detail": {"instance-id": instance},
    })
}

async fn receive(cloud: &dyn Cloud) -> Result<Delivery, CloudError> {
    cloud.receive_interruptions().await.unwrap()
}

#[tokio::test]
async fn every_message_has_a_receipt_and_stays_until_it_is_acknowledged() {
    let aws = StandIn::with([]).await;
    aws.account().policy = Some(documented_policy("## Interruption queue"));
    aws.send("hunter2");
    aws.send(json!({"Event": "autoscaling:TEST_NOTIFICATION"}));
    (0..21).for_each(|number| aws.send(spot_warning(&format!("i-{number}"))));
    let cloud = aws.cloud_following(reading(QUEUE)).await;

    let first = receive(&cloud).await.unwrap();
    assert_eq!(first.malformed, ["m-0: it is not JSON"]);
    assert_eq!((first.interruptions.len(), &*first.interruptions[0].instance), (8, "i-0"));
    let mut receipts = [&first.receipts[..], &first.receipts, &["lapsed".into()]].concat();
    for expected in [10, 3, 0] {
        let delivery = receive(&cloud).await.unwrap();
        assert_eq!(delivery.receipts.len(), expected);
        receipts.extend(delivery.receipts);
    }
    assert_eq!(aws.account().messages.len(), 23);

    cloud.acknowledge(&[]).await.unwrap();
    cloud.acknowledge(&receipts).await.unwrap();
    assert_eq!(aws.account().messages.len(), 0);
    assert_eq!(["GetQueueUrl", "DeleteMessageBatch"].map(|it| aws.calls(it).len()), [1, 3]);
}

#[tokio::test]
async fn a_delete_that_fails_in_part_is_an_error_and_holds_up_no_other() {
    let aws = StandIn::with([]).await;
    (0..20).for_each(|_| aws.send("{}"));
    let cloud = aws.cloud_following(reading(QUEUE)).await;
    let mut receipts = receive(&cloud).await.unwrap().receipts;
    receipts.extend(receive(&cloud).await.unwrap().receipts);
    let failed = r#"{"Failed": [{"Id": "0", "SenderFault": false, "Code": "InternalError"}]}"#;
    aws.fail("DeleteMessageBatch", [Fault::Raw(200, failed)]);
    assert_eq!(cloud.acknowledge(&receipts).await.unwrap_err().kind, CloudErrorKind::Transient);
    assert_eq!(aws.account().messages.len(), 10);
}

#[tokio::test]
async fn a_url_is_not_looked_up_and_its_host_is_not_called() {
    let (aws, named) = (StandIn::with([]).await, StandIn::with([]).await);
    let url = format!("{}/1/{QUEUE}", named.url);
    receive(&aws.cloud_following(reading(&url)).await).await.unwrap();
    assert_eq!(aws.calls("ReceiveMessage")[0].json["QueueUrl"], url);
    assert_eq!((aws.take_call_count(), named.take_call_count()), (1, 0));

    let elsewhere = reading("https://sqs.eu-west-1.amazonaws.com/1/spot");
    let refusal = connect(&aws.url, REGION, keys(), by_tag(), elsewhere).await.err().unwrap();
    assert!(refusal.is_usage() && refusal.to_string().contains("in eu-west-1"), "{refusal}");
}

#[tokio::test]
async fn a_missing_queue_and_a_missing_permission_name_their_fixes() {
    let aws = StandIn::with([]).await;
    assert!(aws.cloud().await.receive_interruptions().await.is_none());
    for queue in ["typo", &format!("{QUEUE_URL}-typo")] {
        let error = receive(&aws.cloud_following(reading(queue)).await).await.unwrap_err();
        assert_eq!(error.kind, CloudErrorKind::NotFound);
        assert!(error.message.contains("typo in us-west-2: create it"), "{error}");
    }
    let cloud = aws.cloud_following(reading(QUEUE)).await;
    for action in ["sqs:GetQueueUrl", "sqs:ReceiveMessage"] {
        aws.account().policy.get_or_insert_default();
        let error = receive(&cloud).await.unwrap_err();
        assert!(error.kind == CloudErrorKind::Denied && error.message.contains(action), "{error}");
        aws.account().policy.as_mut().unwrap().push(action.into());
    }
    receive(&cloud).await.unwrap();
}

#[tokio::test]
async fn a_long_poll_outlasts_the_usual_timeout_and_is_not_measured() {
    let aws = StandIn::with([]).await;
    let measured = Arc::new(Mutex::new(Vec::new()));
    let log = measured.clone();
    let cloud = aws.cloud_following(reading(QUEUE)).await;
    let cloud = cloud.on_call(move |call, _, _| log.lock().unwrap().push(call.to_owned()));
    aws.fail("ReceiveMessage", [Fault::Slow(Duration::from_secs(20))]);
    let meanwhile = async {
        while aws.calls("ReceiveMessage").is_empty() {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        let_pass(Duration::from_secs(20)).await;
    };
    tokio::join!(receive(&cloud), meanwhile).0.unwrap();
    assert_eq!(aws.calls("ReceiveMessage")[0].json["WaitTimeSeconds"], 20);
    assert_eq!(*measured.lock().unwrap(), ["GetQueueUrl"]);
}

#[tokio::test]
async fn each_region_reads_and_acknowledges_its_own_queue() {
    let (near, far) = (StandIn::with([]).await, StandIn::with([]).await);
    near.send(spot_warning("i-1"));
    far.send(spot_warning("i-2"));
    let regions = Regions::new([
        ("near".to_owned(), Arc::new(near.cloud().await) as Arc<dyn Cloud>),
        ("far".to_owned(), Arc::new(far.cloud_following(reading(QUEUE)).await)),
    ]);
    assert_eq!(receive(&regions).await.unwrap_err().code, "SeveralRegions");
    let parts = regions.parts();
    assert!(parts[0].cloud.receive_interruptions().await.is_none());
    let delivery = receive(&*parts[1].cloud).await.unwrap();
    assert_eq!(&*delivery.interruptions[0].instance, "i-2");
    parts[1].cloud.acknowledge(&delivery.receipts).await.unwrap();
    assert_eq!([near, far].map(|it| it.account().messages.len()), [1, 0]);
}

#[tokio::test]
async fn doctor_finds_the_queue_and_its_denials_and_touches_no_message() {
    let aws = StandIn::with([]).await;
    aws.send(spot_warning("i-1"));
    let verdicts = async |queue: &str, depth| -> Vec<_> {
        let found = examined(&aws.cloud_following(reading(queue)).await, depth, &["sqs:"]).await;
        let word = |(_, access)| match access {
            Access::Granted => "granted",
            Access::Denied { needed: true, .. } => "broken",
            Access::Denied { .. } => "warning",
            Access::Unknown(_) => "unknown",
        };
        found.into_iter().map(word).collect()
    };
    assert_eq!(verdicts(QUEUE, Depth::Full).await, ["granted", "unknown", "unknown"]);
    assert_eq!(verdicts(QUEUE, Depth::Reads).await, ["granted"]);
    assert_eq!(verdicts("typo", Depth::Full).await, ["broken"]);
    aws.account().policy = Some(documented_policy("### Minimal policy"));
    assert_eq!(verdicts(QUEUE, Depth::Full).await, ["broken"]);
    assert_eq!(verdicts(QUEUE_URL, Depth::Full).await, ["warning", "broken", "broken"]);
    assert_eq!(aws.account().messages[0].times_received, 0);
}
