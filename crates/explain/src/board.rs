//! The observer that questions are put to.

use std::{
    io,
    sync::{Arc, Mutex, MutexGuard, OnceLock},
    time::Duration,
};

use tokio::sync::{Notify, oneshot};
use windlass_engine::{Decision, Observer, Pass};
use windlass_model::{ClusterState, Pod, Timestamp};
use windlass_provider::lock;

use crate::{
    frame::Frame,
    history::{History, Stored},
    server::Relay,
    view::{
        CostKey, Filter, HistoryList, NodeExplanation, Past, PodExplanation, Reach, Saved, Scene,
        Source, Status, TeamCosts, View,
    },
};

/// How long a question waits for the loop, which may be in the middle of a pass.
const PATIENCE: Duration = Duration::from_secs(3);

#[derive(Clone, Debug, PartialEq)]
pub enum Question {
    Status,
    /// The name of a pod or a workload, or a part of one.
    Pod(String),
    Node(String),
    History(Box<Filter>),
    Cost(CostKey),
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Unanswered {
    /// With why the question could not be passed on.
    #[error("this replica is a standby, and {1}: ask the leader, {0}")]
    Standby(String, String),
    /// With the latest warning, if there is one.
    #[error("the controller has not finished its first pass{}", .0.as_ref().map_or(String::new(), |it| format!(": {it}")))]
    Starting(Option<String>),
    #[error(
        "there is no pod {0} and no workload of that name, nor is one in the history of waits and evictions{1}"
    )]
    NoSuchPod(String, Reach),
    #[error("there was no node {0} at the latest pass, nor is one in the history{1}")]
    NoSuchNode(String, Reach),
    #[error("the loop is too busy to tell about {0}: try again")]
    Busy(String),
    #[error("{0}")]
    Invalid(String),
}

type Reply = Result<View, Unanswered>;
type OtherLeader = Box<dyn Fn() -> Option<String> + Send + Sync>;

pub struct Board {
    source: Source,
    frame: Mutex<Option<Arc<Frame>>>,
    history: Mutex<History>,
    other_leader: OnceLock<OtherLeader>,
    pub(crate) relay: OnceLock<Relay>,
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
            relay: OnceLock::new(),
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

    /// Has questions passed on to the leader while this is a standby.
    pub fn relay_through(&self, relay: Relay) {
        self.relay.get_or_init(|| relay);
    }

    /// Without `cluster`, only pending pods are known.
    pub fn answer(&self, question: &Question, cluster: Option<&ClusterState>) -> Reply {
        let scene = self.scene()?;
        Ok(match question {
            Question::Status => View::Status(Status::of(&scene).into()),
            Question::Pod(name) => {
                View::Pod(PodExplanation::find(&scene, &Past::of(&scene), name, cluster)?.into())
            }
            Question::Node(name) => {
                View::Node(NodeExplanation::find(&scene, &Past::of(&scene), name, cluster)?.into())
            }
            Question::History(filter) => {
                View::History(HistoryList::of(&scene, filter).map_err(Unanswered::Invalid)?.into())
            }
            Question::Cost(by) => {
                let cluster = cluster.ok_or_else(|| Unanswered::Busy("the cost".into()))?;
                View::Cost(TeamCosts::of(&scene, by, cluster).into())
            }
        })
    }

    pub fn saved(&self) -> Saved {
        self.history().savings.total()
    }

    /// Rises whenever the history gets something that is worth storing soon.
    pub fn history_revision(&self) -> u64 {
        self.history().revision
    }

    /// The history as text for the next process. This takes some milliseconds.
    pub fn export_history(&self) -> io::Result<String> {
        let stored = self.history().stored();
        stored.encode()
    }

    /// Puts an earlier process's history in front of this one's.
    pub fn import_history(&self, text: &str) -> Result<(), String> {
        let earlier = Stored::decode(text).map_err(|it| it.to_string())?;
        self.history().follow(earlier);
        Ok(())
    }

    /// Answers with the running loop's help where that tells more.
    pub(crate) async fn ask(&self, question: Question) -> Reply {
        if !matches!(question, Question::Status | Question::History(_)) && self.scene().is_ok() {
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

    pub(crate) fn other_leader(&self) -> Option<String> {
        self.other_leader.get().and_then(|other_leader| other_leader())
    }

    pub(crate) fn scene(&self) -> Result<Scene<'_>, Unanswered> {
        if let Some(leader) = self.other_leader() {
            return Err(Unanswered::Standby(leader, "has no plan".into()));
        }
        let frame = lock(&self.frame).clone();
        let frame =
            frame.ok_or_else(|| Unanswered::Starting(self.history().last_warning.clone()))?;
        Ok(Scene { source: self.source, frame, board: self })
    }

    /// The loop waits for this lock, so hold it only to copy something out.
    pub(crate) fn history(&self) -> MutexGuard<'_, History> {
        lock(&self.history)
    }
}

impl Observer for Board {
    fn decided(&self, at: Timestamp, decision: &Decision) {
        let latest = lock(&self.frame).clone();
        self.history().decided(at, decision, latest.as_deref());
    }

    fn planned(&self, pass: &Pass) {
        let last = lock(&self.frame).clone();
        let frame = Frame::of(pass, last.as_ref().map_or(0, |it| it.number) + 1);
        self.history().planned(&frame, last.as_deref(), pass.cluster);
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
