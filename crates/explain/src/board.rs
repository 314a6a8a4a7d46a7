//! The observer that questions are put to.

use std::{
    sync::{Arc, Mutex, MutexGuard, OnceLock},
    time::Duration,
};

use tokio::sync::{Notify, oneshot};
use windlass_engine::{Decision, Observer, Pass};
use windlass_model::{ClusterState, Pod, PodKey, Sym, Timestamp};
use windlass_provider::lock;

use crate::{
    frame::Frame,
    history::History,
    view::{NodeExplanation, PodExplanation, Scene, Source, Status, View},
};

/// How long a question waits for the loop, which may be in the middle of a pass.
const PATIENCE: Duration = Duration::from_secs(3);

#[derive(Clone, Debug, PartialEq)]
pub enum Question {
    Status,
    Pod(PodKey),
    Node(Sym),
}

impl Question {
    /// `NAMESPACE/NAME`, or `NAME` in the namespace `default`.
    pub fn pod(name: &str) -> Self {
        let (namespace, name) = name.split_once('/').unwrap_or(("default", name));
        Self::Pod(PodKey { namespace: namespace.into(), name: name.into() })
    }
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Unanswered {
    #[error("this replica is a standby: ask the leader, {0}")]
    Standby(String),
    /// With the latest warning, if there is one.
    #[error("the controller has not finished its first pass{}", .0.as_ref().map_or(String::new(), |it| format!(": {it}")))]
    Starting(Option<String>),
    #[error("there is no pod {0}, or it has finished; a pod is written NAMESPACE/NAME")]
    NoSuchPod(PodKey),
    #[error("there was no node {0} at the latest pass")]
    NoSuchNode(Sym),
    #[error("pod {0} was not pending at the latest pass, and the loop is too busy to say more")]
    Busy(PodKey),
}

type Reply = Result<View, Unanswered>;
type OtherLeader = Box<dyn Fn() -> Option<String> + Send + Sync>;

pub struct Board {
    source: Source,
    frame: Mutex<Option<Arc<Frame>>>,
    history: Mutex<History>,
    other_leader: OnceLock<OtherLeader>,
    /// Questions that wait for a look at the loop's pods.
    waiting: Mutex<Vec<(Question, oneshot::Sender<Reply>)>>,
    /// The request for `/snapshotz` that waits for them.
    wants_pods: Mutex<Option<oneshot::Sender<Vec<Arc<Pod>>>>>,
    snapshot_requested: Notify,
}

impl Board {
    pub fn new(source: Source) -> Self {
        Self {
            source,
            frame: Mutex::default(),
            history: Mutex::new(History::new(source != Source::Report)),
            other_leader: OnceLock::new(),
            waiting: Mutex::default(),
            wants_pods: Mutex::default(),
            snapshot_requested: Notify::new(),
        }
    }

    /// `other_leader` names the Lease's holder for as long as that is somebody else.
    pub fn follow_election(
        &self,
        other_leader: impl Fn() -> Option<String> + Send + Sync + 'static,
    ) {
        self.other_leader.get_or_init(|| Box::new(other_leader));
    }

    /// Without `cluster`, only pending pods are known.
    pub fn answer(&self, question: &Question, cluster: Option<&ClusterState>) -> Reply {
        let scene = self.scene()?;
        Ok(match question {
            Question::Status => View::Status(Status::of(&scene).into()),
            Question::Pod(key) => View::Pod(PodExplanation::find(&scene, key, cluster)?.into()),
            Question::Node(name) => {
                View::Node(NodeExplanation::find(&scene, name, cluster)?.into())
            }
        })
    }

    /// Answers with the running loop's help where that tells more.
    pub(crate) async fn ask(&self, question: Question) -> Reply {
        if question != Question::Status && self.scene().is_ok() {
            let (sender, reply) = oneshot::channel();
            lock(&self.waiting).retain(|(_, sender)| !sender.is_closed());
            lock(&self.waiting).push((question.clone(), sender));
            self.snapshot_requested.notify_one();
            if let Ok(Ok(reply)) = tokio::time::timeout(PATIENCE, reply).await {
                return reply;
            }
        }
        self.answer(&question, None)
    }

    /// The body of `/snapshotz`. It can be large, so the caller asks for one at a time.
    pub async fn debugging_snapshot(&self) -> Result<String, String> {
        let frame = self.scene().map_err(|it| it.to_string())?.frame;
        let (sender, pods) = oneshot::channel();
        *lock(&self.wants_pods) = Some(sender);
        self.snapshot_requested.notify_one();
        let Ok(Ok(pods)) = tokio::time::timeout(PATIENCE, pods).await else {
            return Err("the loop is busy: try again".into());
        };
        let text = tokio::task::spawn_blocking(move || crate::snapshotz::render(&frame, &pods));
        text.await.map_err(|it| it.to_string())?.map_err(|it| it.to_string())
    }

    pub(crate) fn scene(&self) -> Result<Scene<'_>, Unanswered> {
        if let Some(leader) = self.other_leader.get().and_then(|other_leader| other_leader()) {
            return Err(Unanswered::Standby(leader));
        }
        let frame = lock(&self.frame).clone();
        let frame = frame.ok_or_else(|| {
            let history = self.history();
            let warning = history.decisions.iter().rfind(|entry| entry.warning);
            Unanswered::Starting(warning.map(|entry| entry.text.clone()))
        })?;
        Ok(Scene { source: self.source, frame, board: self })
    }

    /// The loop waits for this lock, so hold it only to copy something out.
    pub(crate) fn history(&self) -> MutexGuard<'_, History> {
        lock(&self.history)
    }
}

impl Observer for Board {
    fn decided(&self, at: Timestamp, decision: &Decision) {
        self.history().decided(at, decision);
    }

    fn planned(&self, pass: &Pass) {
        let passes = lock(&self.frame).as_ref().map_or(0, |last| last.number);
        let frame = Frame::of(pass, passes + 1);
        self.history().planned(&frame);
        *lock(&self.frame) = Some(Arc::new(frame));
    }

    fn snapshot_requested(&self) -> Option<&Notify> {
        Some(&self.snapshot_requested)
    }

    fn look(&self, cluster: &ClusterState) {
        if let Some(sender) = lock(&self.wants_pods).take() {
            let _ = sender.send(cluster.pods().cloned().collect());
        }
        let waiting = std::mem::take(&mut *lock(&self.waiting));
        for (question, sender) in waiting {
            // Whoever asked may have left.
            let _ = sender.send(self.answer(&question, Some(cluster)));
        }
    }
}
