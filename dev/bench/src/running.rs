//! Cases that run the whole loop.

use std::{sync::Arc, time::Duration};

use tokio::{
    runtime::Builder,
    time::{Instant, interval, sleep, timeout},
};
use windlass_engine::Settings;
use windlass_model::{ClusterState, Group, Object, Pod, fixtures};

use crate::{Measured, Rig, layout::USABLE_MILLICORES, meter::cpu_time, passes};

const MINUTE: Duration = Duration::from_secs(60);
/// Long enough for nodes without room to be tried again.
const RESTING_MINUTES: u32 = 10;
const CHURN_GAP: Duration = Duration::from_millis(2);
const NODES_PER_PROBE: usize = 5;
const MOST_PROBES: usize = 1000;

/// CPU for each minute, on virtual time, in which only the loop's own soft taints change.
pub fn rest(cluster: &ClusterState, groups: Vec<Group>) -> Measured {
    let runtime = Builder::new_current_thread().enable_time().start_paused(true).build();
    runtime.expect("a runtime").block_on(async {
        let rig = Rig::start(objects(cluster), groups, settings(cluster));
        sleep(MINUTE).await;
        let (began, before) = (cpu_time(), rig.state().calls);
        sleep(MINUTE * RESTING_MINUTES).await;
        let (time, calls) = ((cpu_time() - began) / RESTING_MINUTES, rig.state().calls);
        assert_eq!((calls.grows, calls.removals), (0, 0));
        assert!(calls.node_edits > 0, "no node was found unneeded");
        let passes = (calls.passes - before.passes) / RESTING_MINUTES as usize;
        Measured { time, outcome: format!("a minute, of {passes} passes") }
    })
}

/// The median time by the wall clock from a pending pod to its resize, while 500 pods a second
/// are replaced.
pub fn latency(cluster: &ClusterState, groups: Vec<Group>) -> Measured {
    let runtime = Builder::new_multi_thread().worker_threads(2).enable_time().build();
    let count = (cluster.nodes.len() / NODES_PER_PROBE).min(MOST_PROBES);
    let mut times = runtime.expect("a runtime").block_on(async {
        let (rig, ports) = Rig::new(objects(cluster), groups);
        let churn = churn(rig.clone(), cluster.pods().cloned().collect());
        // As in the binary, the loop keeps off the workers. On one of them, a resize that it spawns
        // would wait for the end of the pass.
        tokio::select! {
            Err(error) = windlass_engine::run(ports, settings(cluster), 1) => panic!("{error}"),
            times = tokio::spawn(probes(rig, count, churn)) => times.expect("every probe is answered"),
        }
    });
    times.sort();
    let (time, slowest) = (times[count / 2], times[count - 1]);
    let ratio = slowest.div_duration_f64(time);
    let outcome =
        format!("by the wall clock; the slowest of {count} took {slowest:.0?} (x{ratio:.2})");
    Measured { time, outcome }
}

async fn churn(rig: Arc<Rig>, pods: Vec<Arc<Pod>>) {
    let mut ticks = interval(CHURN_GAP);
    for (serial, pod) in pods.iter().cycle().enumerate() {
        ticks.tick().await;
        rig.put(Pod { uid: serial.to_string().into(), ..Pod::clone(pod) });
    }
}

async fn probes(
    rig: Arc<Rig>,
    count: usize,
    churn: impl Future<Output = ()> + Send + 'static,
) -> Vec<Duration> {
    let churn = tokio::spawn(churn);
    // The first one also waits for the cluster to be taken in.
    probe(&rig, count).await;
    let mut times = Vec::new();
    for serial in 0..count {
        // Some come while the last pass is still at its scale-down, and others between passes.
        sleep(Duration::from_millis(serial as u64 * 37 % 400)).await;
        times.push(probe(&rig, serial).await);
    }
    assert_eq!(rig.state().calls.grows, count + 1);
    // It must end before the loop does.
    churn.abort();
    assert!(churn.await.is_err_and(|it| it.is_cancelled()), "the churn stopped early");
    times
}

async fn probe(rig: &Rig, serial: usize) -> Duration {
    let start = Instant::now();
    rig.put(fixtures::pod(&format!("probe-{serial}"), &format!("cpu={USABLE_MILLICORES}m")));
    timeout(MINUTE, rig.grown.notified()).await.expect("a resize");
    start.elapsed()
}

/// No node is ever due for removal, so the cluster stays as it is.
fn settings(cluster: &ClusterState) -> Settings {
    let mut settings = Settings { planner: passes::settings(cluster), ..Settings::default() };
    settings.planner.scale_down.unneeded_time = 1000 * MINUTE;
    settings
}

fn objects(cluster: &ClusterState) -> impl Iterator<Item = Object> {
    (cluster.nodes.values().cloned().map(Object::Node))
        .chain(cluster.pods().cloned().map(Object::Pod))
        .chain(cluster.controllers.values().cloned().map(Object::Controller))
        .chain(cluster.daemon_sets.values().cloned().map(Object::DaemonSet))
        .chain(cluster.pdbs.values().cloned().map(Object::Pdb))
        .chain(cluster.claims.values().cloned().map(Object::Pvc))
        .chain(cluster.volumes.values().cloned().map(Object::Volume))
        .chain(cluster.csi_nodes.values().cloned().map(Object::CsiNode))
}
