use std::{sync::Arc, time::Duration};

use serde_json::{Value, json};
use tokio::sync::mpsc::Receiver;
use windlass_engine::Cluster;
use windlass_kube::{BufferAccess, Config, KubeCluster};
use windlass_model::{Buffer, BufferStatus, Change, Condition, Kind, Object};

use crate::fake::{Fake, skip};

const BETA: &str = "/apis/autoscaling.x-k8s.io/v1beta1";
const ALPHA: &str = "/apis/autoscaling.x-k8s.io/v1alpha1";
const TEMPLATE: &str = "/api/v1/namespaces/default/podtemplates/spare";
const ADMIT: &str = "POST /api/v1/namespaces/default/pods?dryRun=All";

fn template(cpu: &str) -> Value {
    json!({"spec": {"containers": [{"name": "main", "resources": {"requests": {"cpu": cpu}}}]}})
}

fn buffer() -> Value {
    json!({
        "metadata": {"name": "spare", "namespace": "default", "uid": "u", "generation": 1},
        "spec": {"podTemplateRef": {"name": "spare"}, "replicas": 2},
    })
}

async fn with_buffer(version: &str) -> Fake {
    let fake = Fake::start().await;
    fake.put(&format!("{version}/capacitybuffers/spare"), buffer());
    fake.put(TEMPLATE, json!({"template": template("1")}));
    fake.put("/api/v1/namespaces/default/resourcequotas", json!({"items": []}));
    fake
}

/// The buffers of the next change that is about any.
async fn next(changes: &mut Receiver<Change>) -> Vec<Arc<Buffer>> {
    loop {
        let change = tokio::time::timeout(Duration::from_secs(30), changes.recv()).await;
        let objects = match change.unwrap().unwrap() {
            Change::Replace(Kind::Buffer, objects) => objects,
            Change::Put(object) => vec![object],
            _ => continue,
        };
        let buffer = |object| if let Object::Buffer(it) = object { Some(it) } else { None };
        return objects.into_iter().filter_map(buffer).collect();
    }
}

/// The millicores of the next buffer's pod, or why it has none.
async fn next_cpu(changes: &mut Receiver<Change>) -> Result<i64, String> {
    Ok(next(changes).await[0].source.clone().unwrap()?.pod?.shape.requests.cpu)
}

#[tokio::test]
async fn nothing_is_asked_without_the_flags() {
    let fake = with_buffer(BETA).await;
    let cluster = KubeCluster::connect(Config { buffers: None, ..fake.config() }).await.unwrap();
    let mut changes = cluster.watch();
    assert!(next(&mut changes).await.is_empty());
    fake.request("WATCH", crate::fake::WATCHED_KINDS - 1).await;
    assert!(fake.requests("").iter().all(|it| !it.line.contains("x-k8s.io")));
}

#[tokio::test]
async fn a_definition_that_comes_later_is_found_in_either_version() {
    for (served, missing) in [(BETA, ALPHA), (ALPHA, BETA)] {
        let fake = with_buffer(served).await;
        fake.refuse(&format!("GET {missing}"), usize::MAX, 404, "404 page not found");
        fake.refuse(&format!("GET {served}"), 1, 404, "404 page not found");
        let cluster = fake.connect().await;
        let mut changes = cluster.watch();
        assert!(next(&mut changes).await.is_empty());
        skip(61).await;
        assert_eq!(next_cpu(&mut changes).await, Ok(1000), "{served}");
    }
}

#[tokio::test]
async fn a_template_is_followed_and_outlasts_a_failing_server() {
    let fake = with_buffer(BETA).await;
    let cluster = fake.connect().await;
    let (mut changes, read) = (cluster.watch(), format!("GET {TEMPLATE}"));
    assert_eq!(next_cpu(&mut changes).await, Ok(1000));

    fake.refuse(&read, 1, 503, "overloaded");
    skip(11).await;
    fake.request(&read, 2).await;
    fake.put(TEMPLATE, json!({"template": template("2")}));
    skip(11).await;
    assert_eq!(next_cpu(&mut changes).await, Ok(2000));

    fake.remove(TEMPLATE);
    skip(11).await;
    let gone = "cannot read PodTemplate spare: it does not exist";
    assert_eq!(next_cpu(&mut changes).await, Err(gone.into()));
}

#[tokio::test]
async fn admission_shapes_the_pod_and_only_its_verdict_refuses_it() {
    let unpermitted = r#"User "x" cannot create resource "pods" in API group """#;
    let refused = "the pod of PodTemplate spare would be refused: violates PodSecurity";
    for (code, answer, expected) in [
        (201, template("3").to_string(), Ok(3000)),
        (403, unpermitted.into(), Ok(1000)),
        (403, "exceeded quota: team".into(), Ok(1000)),
        (500, "failed calling webhook".into(), Ok(1000)),
        (403, "violates PodSecurity".into(), Err(refused.to_owned())),
    ] {
        let fake = with_buffer(BETA).await;
        fake.refuse(ADMIT, 1, code, answer);
        let buffers = Some(BufferAccess { as_controller: true, admit: true });
        let cluster = KubeCluster::connect(Config { buffers, ..fake.config() }).await.unwrap();
        assert_eq!(next_cpu(&mut cluster.watch()).await, expected);
        assert_eq!(
            fake.requests("POST /api/v1/namespaces/default").len(),
            fake.requests(ADMIT).len()
        );
    }
}

#[tokio::test]
async fn a_status_keeps_what_others_wrote_and_when_a_condition_began() {
    let fake = with_buffer(ALPHA).await;
    fake.refuse(&format!("GET {BETA}"), usize::MAX, 404, "404 page not found");
    let (path, long_ago) =
        (format!("{ALPHA}/namespaces/default/capacitybuffers/spare"), "2020-01-01T00:00:00Z");
    let stored = |kind| json!({"type": kind, "status": "True", "lastTransitionTime": long_ago});
    let mut object = buffer();
    object["status"] =
        json!({"replicas": 7, "conditions": [stored("Theirs"), stored("Provisioning")]});
    fake.put(&path, object);

    let cluster = fake.connect().await;
    let buffer = next(&mut cluster.watch()).await.remove(0);
    let conditions = vec![Condition {
        kind: Buffer::PROVISIONING.into(),
        holds: true,
        reason: "FakePodsInjected".into(),
        message: String::new(),
        observed_generation: 1,
    }];
    let status = BufferStatus { conditions, ..BufferStatus::default() };
    cluster.publish_status(windlass_engine::StatusUpdate::Buffer(buffer, status));
    let status = &fake.request(&format!("PUT {path}/status"), 1).await.body["status"];
    assert_eq!((&status["replicas"], &status["conditions"][0]), (&json!(7), &stored("Theirs")));
    let ours = &status["conditions"][1];
    assert_eq!([&ours["reason"], &ours["lastTransitionTime"]], ["FakePodsInjected", long_ago]);
}
