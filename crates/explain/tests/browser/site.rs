//! A cluster, the real planner's view of it, and the dashboard on a loopback port.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use tokio::{net::TcpListener, runtime::Runtime};
use windlass_engine::{Observer, Pass};
use windlass_explain::{Board, view::Source};
use windlass_model::{
    Change, ClusterState, Group, Kind, ObjectKey, Pause, Pod, Timestamp, fixtures,
};
use windlass_plan::{BufferSettings, Settings, SwapReport};
use windlass_planner::{ExpanderChain, KnownGroup, Memory, Moment, Now, Snapshot};

const SIZE: &str = "cpu=4,memory=16Gi";

pub struct Site {
    pub board: Arc<Board>,
    pub url: String,
    pub cluster: ClusterState,
    pub group: Group,
    /// Each plan reports these, whatever the planner finds.
    pub swaps: Vec<SwapReport>,
    uptime: Duration,
    runtime: Runtime,
    looking: Option<tokio::task::JoinHandle<()>>,
}

impl Site {
    /// Each node is held by a pod without a controller, named `on-NODE`.
    pub fn new(group: &str, nodes: impl IntoIterator<Item = String>) -> Result<Self> {
        let (mut cluster, mut group) = (ClusterState::default(), fixtures::group(group, SIZE));
        for name in nodes {
            let pod = fixtures::pod(&format!("on-{name}"), "cpu=1").on(&name);
            cluster.put(Pod { owner: None, ..pod }.into());
            cluster.put(fixtures::node(&name, SIZE).into());
            group.instances.push(fixtures::instance(&name));
        }
        (group.desired, group.max) = (group.live_count(), group.live_count() + 1);

        let (runtime, board) = (Runtime::new()?, Arc::new(Board::new(Source::Controller)));
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0"))?;
        let url = format!("http://{}/", listener.local_addr()?);
        runtime.spawn(windlass_explain::serve(listener, None, board.clone()));
        Ok(Self {
            board,
            url,
            cluster,
            group,
            swaps: Vec::new(),
            uptime: Duration::ZERO,
            runtime,
            looking: None,
        })
    }

    pub fn remove_node(&mut self, name: &str) {
        self.remove_pod(&format!("on-{name}"));
        self.cluster.apply(Change::Delete(Kind::Node, ObjectKey::new(&"".into(), &name.into())));
        self.group.instances.retain(|it| *it != fixtures::instance(name));
        self.group.desired -= 1;
    }

    pub fn remove_pod(&mut self, name: &str) {
        self.cluster
            .apply(Change::Delete(Kind::Pod, ObjectKey::new(&"default".into(), &name.into())));
    }

    /// Plans a minute after the last pass, and then answers questions as the loop would.
    pub fn pass(&mut self) {
        self.uptime += Duration::from_secs(60);
        let wall = Timestamp::constant(1_767_225_600, 0) + self.uptime;
        let now = Now { wall, moment: Moment::after_start(self.uptime) };
        let groups = &[KnownGroup { group: self.group.clone(), read_at: now.moment, error: None }];
        let (cluster, pause) = (&self.cluster, Pause::None);
        let buffers = BufferSettings { controller: true, keep_room: true };
        let mut plan = windlass_planner::plan(
            &Snapshot {
                cluster,
                cluster_unchanged: false,
                watches_current: true,
                groups,
                prices: &Default::default(),
                pause,
            },
            &mut Memory::default(),
            &Settings { buffers, ..Settings::default() },
            now,
            &mut ExpanderChain::new(&[], None, 0),
        );
        plan.costs.swaps.clone_from(&self.swaps);
        self.board.planned(&Pass {
            settings: &Default::default(),
            time: wall,
            took: Duration::ZERO,
            plan: &plan,
            cluster,
            pause,
            watches_current: true,
            cloud_error: None,
        });

        let (board, cluster) = (self.board.clone(), cluster.clone());
        self.looking.take().inspect(|task| task.abort());
        self.looking = Some(self.runtime.spawn(async move {
            while let Some(snapshot_requested) = board.snapshot_requested() {
                snapshot_requested.notified().await;
                board.look(&cluster);
            }
        }));
    }
}
