use std::time::Duration;

use serde_json::json;
use tokio::sync::mpsc::Receiver;
use windlass_engine::Cluster;
use windlass_kube::{Config, KubeCluster};
use windlass_model::{Change, Kind, Object};

use crate::fake::{Fake, NODES, skip, until};

const WATCH_NODES: &str = "WATCH /api/v1/nodes";
const LIST_NODES: &str = "GET /api/v1/nodes?limit=500";
const ATTACHMENTS: &str = "/apis/storage.k8s.io/v1/volumeattachments";

struct Watching {
    cluster: KubeCluster,
    changes: Receiver<Change>,
    first_lists: Vec<(Kind, usize)>,
}

impl Watching {
    async fn start(config: Config) -> Self {
        let cluster = KubeCluster::connect(config).await.unwrap();
        let mut it = Self { changes: cluster.watch(), cluster, first_lists: Vec::new() };
        while it.first_lists.len() < Kind::ALL.len() {
            let Change::Replace(kind, objects) = it.receive().await else { panic!("not a list") };
            it.first_lists.push((kind, objects.len()));
        }
        it.until_current(true).await;
        it
    }

    /// With every watch open and past the time in which it may yet be refused.
    async fn settled(fake: &Fake) -> Self {
        let it = Self::start(fake.config()).await;
        fake.request("WATCH", crate::fake::WATCHED_KINDS).await;
        tokio::time::sleep(Duration::from_millis(1200)).await;
        it
    }

    async fn receive(&mut self) -> Change {
        tokio::time::timeout(Duration::from_secs(20), self.changes.recv()).await.unwrap().unwrap()
    }

    /// The next change to a Node.
    async fn next(&mut self) -> String {
        let name = |object: &Object| object.key().to_string();
        loop {
            return match self.receive().await {
                Change::Put(object) => format!("put {}", name(&object)),
                Change::Delete(_, key) => format!("delete {key}"),
                Change::Replace(Kind::Node, nodes) => {
                    format!("replace {}", nodes.iter().map(name).collect::<Vec<_>>().join(","))
                }
                Change::Replace(..) => continue,
            };
        }
    }

    async fn until_current(&self, wanted: bool) {
        until("the watches' state changes", || self.cluster.watches_are_current() == wanted).await;
    }
}

#[tokio::test]
async fn every_kind_is_listed_in_pages_and_then_followed() {
    let fake = Fake::start().await;
    let [first, ..] = ["a", "b", "c"].map(|name| fake.put_node(name));
    let mut watching = Watching::start(fake.config()).await;
    watching.first_lists.sort();
    let expected = Kind::ALL.map(|kind| (kind, if kind == Kind::Node { 3 } else { 0 }));
    assert_eq!(watching.first_lists, expected);

    fake.send_event(NODES, "ADDED", fake.put_node("d")).await;
    fake.send_event(NODES, "DELETED", first).await;
    assert_eq!([watching.next().await, watching.next().await], ["put d", "delete a"]);

    let pods = fake.request("WATCH /api/v1/pods", 1).await;
    assert!(pods.line.contains("fieldSelector=status.phase!=Succeeded,status.phase!=Failed"));
    assert!(pods.accept.starts_with("application/vnd.kubernetes.protobuf"));
    let priorities = fake.request("WATCH /api/v1/namespaces/kube-system/configmaps", 1).await;
    assert!(priorities.line.contains("metadata.name=cluster-autoscaler-priority-expander"));
}

#[tokio::test]
async fn priorities_are_not_read_unless_wanted() {
    let fake = Fake::start().await;
    let watching = Watching::start(Config { watch_priorities: false, ..fake.config() }).await;
    assert!(watching.first_lists.contains(&(Kind::PriorityConfig, 0)));
    assert!(fake.requests("GET /api/v1/namespaces/kube-system/configmaps?").is_empty());
}

#[tokio::test]
async fn after_a_restart_a_watch_resumes_at_its_bookmark_without_a_list() {
    let fake = Fake::start().await;
    let mut watching = Watching::settled(&fake).await;
    fake.set_version(77);
    fake.send_event(NODES, "BOOKMARK", json!({"metadata": {"resourceVersion": "77"}})).await;
    fake.refuse("", usize::MAX, 503, "restarting");
    fake.end_watches();
    watching.until_current(false).await;
    fake.heal();
    watching.until_current(true).await;
    assert!(fake.request(WATCH_NODES, 2).await.line.contains("resourceVersion=77&"));
    fake.send_event(NODES, "ADDED", fake.put_node("a")).await;
    assert_eq!(watching.next().await, "put a");
}

#[tokio::test]
async fn an_expired_or_unknown_version_brings_a_list_that_cannot_be_stale() {
    for (code, message) in [(410, "too old"), (504, "Timeout: Too large resource version: 9")] {
        let fake = Fake::start().await;
        let mut watching = Watching::start(fake.config()).await;
        fake.put_node("missed");
        fake.send_event(NODES, "ERROR", json!({"code": code, "message": message})).await;
        assert_eq!(watching.next().await, "replace missed");
        assert!(!fake.request(LIST_NODES, 2).await.line.contains("resourceVersion"));
    }
}

#[tokio::test]
async fn storage_restored_from_a_backup_brings_a_list() {
    let fake = Fake::start().await;
    fake.set_version(500);
    let mut watching = Watching::start(fake.config()).await;
    fake.request(WATCH_NODES, 1).await;
    fake.set_version(100);
    fake.put_node("restored");
    fake.end_watches();
    assert_eq!(watching.next().await, "replace restored");
}

#[tokio::test]
async fn a_watch_that_hangs_silently_is_noticed_and_replaced() {
    let fake = Fake::start().await;
    let watching = Watching::settled(&fake).await;
    skip(30).await;
    assert!(watching.cluster.watches_are_current());
    skip(41).await;
    assert!(!watching.cluster.watches_are_current());
    fake.request(WATCH_NODES, 2).await;
    watching.until_current(true).await;
}

#[tokio::test]
async fn a_list_that_hangs_is_tried_again() {
    let fake = Fake::start().await;
    let mut watching = Watching::start(fake.config()).await;
    fake.ignore(LIST_NODES, 1);
    fake.send_event(NODES, "ERROR", json!({"code": 410})).await;
    fake.request(LIST_NODES, 2).await;
    assert!(!watching.cluster.watches_are_current());
    fake.put_node("a");
    skip(71).await;
    assert_eq!(watching.next().await, "replace a");
}

#[tokio::test]
async fn a_forbidden_optional_kind_is_empty_until_it_is_granted() {
    let fake = Fake::start().await;
    let list = format!("GET {ATTACHMENTS}");
    fake.refuse(&list, 2, 403, "forbidden");
    let mut watching = Watching::start(fake.config()).await;
    assert!(watching.first_lists.contains(&(Kind::Attachment, 0)));
    assert_eq!(fake.requests(&list).len(), 1);
    skip(61).await;
    fake.request(&list, 2).await;
    let watch = format!("WATCH {ATTACHMENTS}");
    // In steps, because the wait for the next try begins only when the refusal has been read.
    for _ in 0..100 {
        if fake.requests(&watch).is_empty() {
            skip(5).await;
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }
    assert!(!fake.requests(&watch).is_empty());
    let lists = std::iter::from_fn(|| watching.changes.try_recv().ok());
    assert_eq!(lists.count(), 1, "a repeated denial does not wake the loop");
}

#[tokio::test]
async fn a_brief_denial_by_a_starting_server_empties_nothing() {
    let fake = Fake::start().await;
    let mut watching = Watching::settled(&fake).await;
    fake.refuse(&format!("GET {ATTACHMENTS}"), 1, 403, "forbidden");
    fake.end_watches();
    fake.request(&format!("WATCH {ATTACHMENTS}"), 2).await;
    assert!(watching.changes.try_recv().is_err());
}
