//! Removes one node: taint it, look again, evict its pods, look a last time, end its instance.

mod call_off;
mod ending;
mod eviction;
mod forced;
mod jobs;
mod siblings;
mod surge;

use std::{pin::pin, sync::Arc, time::Duration};

pub(crate) use call_off::CallOffs;
pub(crate) use ending::Batches;
pub(crate) use jobs::JobClaims;
pub(crate) use siblings::WholeGroups;
use siblings::{Siblings, Stage};
use tokio::time::{Instant, sleep};
use windlass_model::{Node, NodeMarks, OrderedSet, Pdb, Pod, Surge, names};
use windlass_plan::{
    Blocker, Ending, Force, Outcome, Removal, RemovalEnd, UnremovableReason, Wait,
};
use windlass_planner::{DrainJudge, Fate, Pdbs};

use crate::{ClusterError, Decision, Work, context::Context, marks, report};

const POLL_INTERVAL: Duration = Duration::from_secs(5);

/// Why a removal stopped.
#[derive(Clone)]
enum Stop {
    CalledOff(String),
    /// A PDB allows no disruption just now.
    Pdb(String),
    Failed(String),
    /// The instance may be ending, so the taint stays until the planner has seen that it is not.
    Unanswered(String),
}

impl From<ClusterError> for Stop {
    fn from(error: ClusterError) -> Self {
        match error {
            ClusterError::NotFound => Self::CalledOff("the Node is gone".into()),
            error => Self::Failed(error.to_string()),
        }
    }
}

struct Drain<'a> {
    context: &'a Context,
    removal: &'a Arc<Removal>,
    siblings: &'a Siblings,
}

pub(crate) async fn remove_node(context: &Context, removal: Removal) -> Outcome {
    context.announce(Decision::Removing(removal.clone()));
    let (began, removal) = (Instant::now(), Arc::new(removal));
    let siblings = &context.whole_groups.join(&removal.together);
    let stop = Drain { context, removal: &removal, siblings }.run().await.err();
    if stop.is_some() {
        siblings.stop(&removal.node.name);
    }
    context.job_claims.release(&removal.node.name);
    context.time(Work::Removal, began);
    // If this fails too, the planner finds the marks and tries again. It also says when a node that
    // was interrupted is staying after all.
    if !matches!(stop, None | Some(Stop::Unanswered(_)))
        && !matches!(removal.forced, Some(Force::Interruption(_)))
        && (removal.evictions().all(|it| it.eviction.surge == Surge::No)
            || surge::undo(context, &removal.node.name).await.is_ok())
    {
        let _ = context.ports.cluster.edit_node(&removal.node, &marks::call_off).await;
    }
    let end = match stop {
        None => RemovalEnd::Removed,
        Some(Stop::CalledOff(why) | Stop::Pdb(why)) => RemovalEnd::CalledOff(why),
        Some(Stop::Failed(why)) => RemovalEnd::Failed(why),
        Some(Stop::Unanswered(why)) => RemovalEnd::Unanswered(why),
    };
    let (node, removal) = (removal.node.clone(), Arc::unwrap_or_clone(removal));
    context.announce(Decision::RemovalEnded { removal, end: end.clone() });
    Outcome::RemovalEnded { node, end }
}

/// Lifts the marks that an interrupted removal left behind.
pub(crate) async fn restore(context: &Context, node: Arc<Node>) {
    // The marks go last: they are what makes the planner ask again.
    let restored = async {
        surge::undo(context, &node.name).await?;
        context.ports.cluster.edit_node(&node, &marks::return_to_service).await
    };
    match restored.await {
        Err(ClusterError::NotFound) => {}
        outcome => context.announce(Decision::Restored { node, error: outcome.err() }),
    }
}

impl Drain<'_> {
    async fn run(self) -> Result<(), Stop> {
        let (context, node) = (self.context, &self.removal.node);
        let (settings, now) = (&context.settings.drain, context.now().wall);
        context.may_remove().map_err(Stop::CalledOff)?;
        let mark = |it: &mut NodeMarks| marks::mark_for_removal(it, settings.cordon, now);
        context.ports.cluster.edit_node(node, &mark).await?;
        context.ports.cluster.record(report::node_marked(node, self.removal.disruption));
        tokio::select! {
            biased;
            stopped = self.siblings.stopped() => stopped?,
            emptied = self.empty() => emptied?,
            pod = context.call_offs.needed_by(&node.name) => {
                let why = format!("pending pod {pod} needs it, and no node can be added");
                return Err(Stop::CalledOff(why));
            }
        }
        if self.removal.ending == Ending::LeftToCloud { Ok(()) } else { self.end_instance().await }
    }

    /// Whether the node is replaced for its own sake. Several such drains may share a PDB.
    fn is_roll(&self) -> bool {
        self.removal.cause.is_some() && self.removal.swap.is_some()
    }

    async fn empty(&self) -> Result<(), Stop> {
        let context = self.context;
        if let Some(force) = self.removal.forced {
            return self.empty_by_force(force).await;
        }
        // A pod that the scheduler chose this node for just before the taint has yet to arrive.
        sleep(context.settings.drain.delay_after_taint).await;

        let began = Instant::now();
        let (pods, pdbs) = loop {
            match self.look().await {
                Err(Stop::Pdb(_))
                    if self.is_roll() && began.elapsed() < context.settings.drain.long_wait() =>
                {
                    context.may_drain().map_err(Stop::CalledOff)?;
                    sleep(POLL_INTERVAL).await;
                }
                seen => break seen?,
            }
        };
        context.may_remove().map_err(Stop::CalledOff)?;
        if !self.removal.is_unready() {
            let moving =
                pods.iter().filter(|(_, fate)| matches!(fate, Fate::Moves | Fate::Evicted));
            self.surge(&Vec::from_iter(moving.map(|(pod, _)| pod.clone()))).await?;
        }
        self.evict_all(pods, &pdbs).await?;
        self.await_delay_annotations().await?;
        if self.siblings.are_several() { self.await_siblings().await } else { Ok(()) }
    }

    /// No instance of a zero-or-max group is ended until all its nodes are drained and may go.
    async fn await_siblings(&self) -> Result<(), Stop> {
        let mut drained = pin!(self.siblings.reach(Stage::Drained));
        loop {
            let call_off = self.context.call_offs.signal(&self.removal.node.name);
            self.look_a_last_time().await?;
            tokio::select! {
                biased;
                () = &mut drained => break,
                () = call_off => {}
            }
        }
        self.look_a_last_time().await?;
        self.siblings.reach(Stage::Checked).await;
        Ok(())
    }

    /// Reads the Node, its pods, their budgets and their Jobs, and applies every rule.
    async fn look(&self) -> Result<(Vec<(Arc<Pod>, Fate)>, Vec<Pdb>), Stop> {
        let cluster = &self.context.ports.cluster;
        let ready = self.check_node().await?.conditions.ready;
        let has_recovered = ready && !self.removal.node.conditions.ready;
        let pods = cluster.read_pods_on(&self.removal.node.name).await?;
        let tenants = pods.iter().filter(|pod| !pod.is_node_bound());
        let namespaces: OrderedSet<_> = tenants.map(|pod| &pod.key.namespace).collect();
        let mut pdbs = Vec::new();
        for namespace in namespaces {
            pdbs.extend(cluster.read_pdbs(namespace).await?);
        }
        let fates =
            self.check_pods(pods.clone(), &pdbs, self.removal.is_unready() && !has_recovered)?;
        match self.job_objection(&pods, !ready).await? {
            Some(keep) => Err(Stop::CalledOff(keep.to_string())),
            None => Ok((fates, pdbs)),
        }
    }

    /// Reads the Node, and calls the removal off if it is no longer ours to remove.
    async fn check_node(&self) -> Result<Node, Stop> {
        let node = self.context.ports.cluster.read_node(&self.removal.node.name).await?;
        let why = if node.uid != self.removal.node.uid {
            return Err(ClusterError::NotFound.into());
        } else if let Some(annotation) = node.marks.removal_ban()
            // No annotation keeps the cloud from taking it.
            && !matches!(self.removal.forced, Some(Force::Interruption(_)))
        {
            format!("it is annotated {annotation}")
        } else if node.marks.taint(names::DELETION_TAINT).is_none() {
            "someone lifted its deletion taint".into()
        } else {
            return Ok(node);
        };
        Err(Stop::CalledOff(why))
    }

    /// Applies the drain rules to the pods that are really there. Only the pods that the plan
    /// found a new home for may be moved.
    fn check_pods(
        &self,
        pods: Vec<Arc<Pod>>,
        pdbs: &[Pdb],
        unready: bool,
    ) -> Result<Vec<(Arc<Pod>, Fate)>, Stop> {
        let (settings, pdbs) = (&self.context.settings.planner, &Pdbs::new(pdbs));
        let (now, protections) = (self.context.now(), self.removal.protections);
        let judge = DrainJudge { settings, pdbs, cluster: None, now, protections, unready };
        let fate = |pod: &Arc<Pod>| {
            let is_in =
                |pods: &[Arc<Pod>]| pods.iter().any(|it| it.key == pod.key && it.uid == pod.uid);
            // Our clock may be ahead, but no kubelet will confirm that a pod on a dead node
            // stopped.
            let given_up = self.removal.is_unready() || is_in(&self.removal.overdue);
            let fate = judge.judge(pod).map_err(|blocker| {
                let stop =
                    if matches!(blocker, Blocker::Pdb(_)) { Stop::Pdb } else { Stop::CalledOff };
                stop(UnremovableReason::Blocked { pod: pod.key.clone(), blocker }.to_string())
            })?;
            Err(Stop::CalledOff(match fate {
                Fate::Completes => Wait::Pod(pod.key.clone()).to_string(),
                Fate::Overdue if !given_up => return Ok(Fate::Exits),
                Fate::Moves if !is_in(&self.removal.pods) => {
                    format!("pod {} has landed on it", pod.key)
                }
                Fate::Evicted if !is_in(&self.removal.expendable) => {
                    format!("pod {} would have to be evicted too", pod.key)
                }
                fate => return Ok(fate),
            }))
        };
        pods.into_iter().map(|pod| Ok((pod.clone(), fate(&pod)?))).collect()
    }

    async fn await_delay_annotations(&self) -> Result<(), Stop> {
        let (began, limit) = (Instant::now(), self.context.settings.drain.delay_deletion_timeout);
        while began.elapsed() < limit {
            let node = self.check_node().await?;
            let mut keys = node.marks.annotations.iter().map(|(key, _)| key);
            if !keys.any(|key| key.starts_with(names::DELAY_DELETION_PREFIX)) {
                break;
            }
            self.context.may_drain().map_err(Stop::CalledOff)?;
            sleep(POLL_INTERVAL.min(limit.saturating_sub(began.elapsed()))).await;
        }
        Ok(())
    }

    async fn look_a_last_time(&self) -> Result<(), Stop> {
        if let Some(force) = self.removal.forced {
            let node = self.check_node().await?;
            return self.check_force(
                force,
                &node,
                &self.context.ports.cluster.read_pods_on(&node.name).await?,
            );
        }
        let (pods, _) = self.look().await?;
        if let Some((pod, _)) =
            pods.iter().find(|(_, fate)| matches!(fate, Fate::Moves | Fate::Evicted | Fate::Exits))
        {
            return Err(Stop::CalledOff(Wait::Pod(pod.key.clone()).to_string()));
        }
        Ok(())
    }
}
