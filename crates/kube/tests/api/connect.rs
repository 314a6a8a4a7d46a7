use serde_json::json;
use windlass_kube::{Config, KubeCluster};
use windlass_model::Kind;

use crate::fake::Fake;

async fn complaint(config: Config) -> String {
    KubeCluster::connect(config).await.err().expect("connecting fails").to_string()
}

#[tokio::test]
async fn a_server_that_is_briefly_unavailable_is_waited_for() {
    let fake = Fake::start().await;
    fake.refuse("GET /version", 2, 503, "starting");
    assert_eq!(fake.connect().await.server_minor_version(), Some(34));
}

#[tokio::test]
async fn the_kubeconfig_wins_over_the_server_flag() {
    let (fake, other) = (Fake::start().await, Fake::start().await);
    let file = tempfile::NamedTempFile::new().unwrap();
    let kubeconfig = json!({
        "current-context": "c",
        "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
        "clusters": [{"name": "c", "cluster": {"server": fake.config().server}}],
        "users": [{"name": "u", "user": {"token": "t"}}],
    });
    std::fs::write(&file, kubeconfig.to_string()).unwrap();
    let config = Config { kubeconfig: Some(file.path().into()), ..other.config() };
    KubeCluster::connect(config).await.unwrap();
    assert_eq!((fake.requests("GET /version").len(), other.requests("").len()), (1, 0));
}

#[tokio::test]
async fn a_bad_kubeconfig_is_named_and_not_quoted() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("my.kubeconfig");
    let config = Config { kubeconfig: Some(path.clone()), ..Fake::start().await.config() };
    let missing = complaint(config.clone()).await;
    assert!(missing.contains("my.kubeconfig") && missing.contains("No such file"), "{missing}");

    std::fs::write(&path, "users:\n- name: u\n  user: {token: [hunter2]}\n").unwrap();
    let malformed = complaint(config).await;
    assert!(malformed.contains("line 3") && !malformed.contains("hunter2"), "{malformed}");
}

#[tokio::test]
async fn an_unreachable_server_is_named_with_the_cause() {
    // Bound and not listening, so that nobody else can be at this port.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let url = format!("http://{}", socket.local_addr().unwrap());
    let message =
        complaint(Config { server: Some(url.clone()), ..Fake::start().await.config() }).await;
    assert!(message.contains(&url) && message.contains("Connection refused"), "{message}");
}

#[tokio::test]
async fn refused_credentials_are_not_retried() {
    let fake = Fake::start().await;
    fake.refuse("", usize::MAX, 401, json!({"message": "Unauthorized"}));
    let message = complaint(fake.config()).await;
    assert!(message.contains("refused the credentials"), "{message}");
    assert_eq!(fake.requests("").len(), 1);
}

#[tokio::test]
async fn every_missing_permission_is_named_in_one_message() {
    let fake = Fake::start().await;
    for path in ["/api/v1/pods", "/apis/batch/v1/jobs", "/apis/storage.k8s.io/v1/volumeatt"] {
        fake.refuse(&format!("GET {path}"), usize::MAX, 403, json!({"message": "forbidden"}));
    }
    let message = complaint(fake.config()).await;
    assert!(message.starts_with("not allowed to list pods, jobs: forbidden"), "{message}");
}

#[tokio::test]
async fn some_other_web_server_is_told_apart() {
    let fake = Fake::start().await;
    fake.refuse("", usize::MAX, 404, "<html>");
    let message = complaint(fake.config()).await;
    assert!(message.contains("the address of a Kubernetes API server"), "{message}");
}

#[tokio::test]
async fn a_snapshot_gets_every_page_and_whole_objects() {
    let fake = Fake::start().await;
    for name in ["a", "b", "c"] {
        fake.put_node(name);
    }
    let mut nodes = Vec::new();
    fake.connect().await.list_json(Kind::Node, |node| nodes.push(node)).await.unwrap();
    let names: Vec<_> = nodes.iter().map(|node| &node["metadata"]["name"]).collect();
    assert_eq!(names, ["a", "b", "c"]);
    assert_eq!((&nodes[2]["apiVersion"], &nodes[2]["kind"]), (&json!("v1"), &json!("Thing")));
}
