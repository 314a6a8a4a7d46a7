//! The kinds that only clusters with devices or gangs have.

use serde_json::json;
use windlass_engine::Cluster;

use crate::fake::{Fake, skip};

const POD_GROUPS: &str = "GET /apis/scheduling.volcano.sh/v1beta1/podgroups";

#[tokio::test]
async fn they_are_asked_for_only_once_some_object_shows_that_they_are_used() {
    let fake = Fake::start().await;
    let cluster = fake.connect().await;
    let mut changes = cluster.watch();
    tokio::spawn(async move { while changes.recv().await.is_some() {} });
    skip(60).await;
    let unused = [
        "podgroups",
        "workloads",
        "claimtemplates",
        "taintrules",
        "provisioningrequests",
        "capacityquotas",
        "podtemplates",
    ];
    let asked = |part: &str| fake.requests("").iter().any(|it| it.line.contains(part));
    assert_eq!(unused.map(asked), [false; 7]);

    let metadata = json!({"name": "p", "namespace": "default", "annotations": {"scheduling.k8s.io/group-name": "train"}});
    fake.send_event("/api/v1/pods", "ADDED", json!({"metadata": metadata})).await;
    fake.request(POD_GROUPS, 1).await;
    assert!(!asked("scheduling.x-k8s.io") && !asked("claimtemplates"));
}
