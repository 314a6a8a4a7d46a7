//! The loop: take in what changed, plan, and start the plan's actions beside it.

use std::{convert::Infallible, pin::pin, sync::Arc};

use tokio::{
    sync::{mpsc, oneshot},
    time::{Instant, sleep_until},
};
use windlass_cloud::CachedGroup;
use windlass_model::{
    Change, CloudError, ClusterState, Kind, Node, Object, ObjectKey, OwnerKind, Pause, Sym, Taint,
};
use windlass_plan::Action;
use windlass_planner::{ExpanderChain, KnownGroup, Memory, Snapshot, Stage};

use crate::{
    Decision, Observer, Pass, Ports, Settings, StateNotice, Work,
    actions::{Actions, Done},
    advice::Consultation,
    context::Context,
    interruptions, marks,
    refresh::Refresh,
    report::Reporter,
    schedule::Schedule,
    store,
};

/// Runs until it is dropped, which abandons every action under way just as a kill would. It ends
/// by itself only if the cloud refuses its first request.
pub async fn run(ports: Ports, settings: Settings, seed: u64) -> Result<Infallible, CloudError> {
    let context = Arc::new(Context::new(ports, settings, seed));
    let refresh = Arc::new(Refresh::new(&context));
    let (inbox, interruptions) = mpsc::channel(16);
    let mut controller = Controller {
        interruptions,
        unacknowledged: Vec::new(),
        changes: context.ports.cluster.watch(),
        schedule: Schedule::new(&context.settings),
        context: context.clone(),
        refresh: refresh.clone(),
        cluster: ClusterState::with_profile(context.settings.scheduler_profile.clone()),
        cluster_unchanged: false,
        unlisted: Kind::ALL.to_vec(),
        memory: None,
        loaded: None,
        consultation: Consultation::default(),
        reporter: Reporter::default(),
        actions: Actions::new(context.clone()),
    };
    let tasks = &mut controller.actions.tasks;
    if context.settings.planner.dry_run {
        controller.memory = Some(Box::default());
    } else {
        let context = context.clone();
        tasks.spawn(async move {
            let (memory, notice) = store::load(&context).await;
            Done::Loaded(Box::new(memory), notice)
        });
    }
    tasks.spawn(async move {
        tokio::select! {
            biased;
            refusal = refresh.run(&context) => Done::Refused(refusal),
            never = context.store.keep_written(&context) => match never {},
            never = interruptions::listen(&context, inbox) => match never {},
        }
    });
    Err(controller.run().await)
}

struct Controller {
    context: Arc<Context>,
    refresh: Arc<Refresh>,
    changes: mpsc::Receiver<Change>,
    interruptions: mpsc::Receiver<interruptions::Batch>,
    /// For the interruptions that no pass has stored yet.
    unacknowledged: Vec<oneshot::Sender<()>>,
    cluster: ClusterState,
    /// Since the last pass, in anything but soft taints.
    cluster_unchanged: bool,
    /// The kinds whose first list has not come.
    unlisted: Vec<Kind>,
    /// `None` until the stored state has been loaded.
    memory: Option<Box<Memory>>,
    /// How loading went. The first pass tells, so that a start that fails says only why.
    loaded: Option<StateNotice>,
    consultation: Consultation,
    schedule: Schedule,
    reporter: Reporter,
    actions: Actions,
}

async fn snapshot_request(observer: &dyn Observer) -> Option<()> {
    observer.snapshot_requested()?.notified().await;
    Some(())
}

impl Controller {
    async fn run(&mut self) -> CloudError {
        let (context, refresh) = (self.context.clone(), self.refresh.clone());
        let (mut first_listing, mut listed) = (pin!(refresh.first_listing()), false);
        let observer = &*context.ports.observer;
        loop {
            let ready = listed && self.unlisted.is_empty() && self.memory.is_some();
            tokio::select! {
                biased;
                Some(done) = self.actions.tasks.join_next() => match done {
                    Ok(Done::Refused(error)) => {
                        // Only the Event: the caller logs the error.
                        context.record_events(&Decision::CloudUnreadable(error.clone()));
                        return error;
                    }
                    Ok(done) => self.finish(done),
                    // Only a runtime that is shutting down cancels a task.
                    Err(error) if error.is_cancelled() => {}
                    // What the task left half done is unknown, and a restart is harmless.
                    Err(error) => std::panic::resume_unwind(error.into_panic()),
                },
                () = sleep_until(self.schedule.next()), if ready => self.pass(),
                () = context.groups.changed.notified() => self.schedule.hurry(),
                Some((interruptions, stored)) = self.interruptions.recv(), if ready => {
                    if let Some(memory) = &mut self.memory {
                        interruptions.into_iter().for_each(|it| memory.note_interruption(it, context.now()));
                    }
                    self.unacknowledged.push(stored);
                    self.schedule.hurry();
                }
                Some(change) = self.changes.recv() => {
                    self.observe(change);
                    self.catch_up();
                }
                () = &mut first_listing, if !listed => listed = true,
                Some(()) = snapshot_request(observer) => {
                    observer.look(&self.cluster);
                }
            }
        }
    }

    fn finish(&mut self, done: Done) {
        match done {
            Done::Acted(outcome) => {
                if let Some(memory) = &mut self.memory {
                    memory.record(outcome, self.context.now());
                }
                self.schedule.hurry();
            }
            Done::Advised(advice) => {
                self.consultation.hear(advice);
                self.schedule.hurry();
            }
            Done::Loaded(memory, notice) => {
                (self.memory, self.loaded) = (Some(memory), Some(notice))
            }
            Done::SoftTainted => self.actions.soft_taints_written(),
            Done::Other | Done::Refused(_) => {}
        }
    }

    /// Takes in the changes that are waiting now, and none that come meanwhile.
    fn catch_up(&mut self) {
        for _ in 0..self.changes.len() {
            let Ok(change) = self.changes.try_recv() else { break };
            self.observe(change);
        }
    }

    fn observe(&mut self, change: Change) {
        let context = self.context.clone();
        let settings = &context.settings;
        match &change {
            Change::Put(Object::Pod(pod)) if settings.wake_on_pods => {
                let is_pending = |pod| settings.planner.pods.is_pending(pod);
                if is_pending(pod) && !self.cluster.pod(&pod.key).is_some_and(|old| is_pending(old))
                {
                    self.schedule.pod_became_pending();
                }
            }
            Change::Put(Object::Controller(it)) if settings.planner.pods.proactive => {
                let key = (it.kind.clone(), ObjectKey::new(&it.namespace, &it.name));
                let before = self.cluster.controllers.get(&key).map_or(0, |it| it.wanted_at_once);
                if it.wanted_at_once > before {
                    self.schedule.pod_became_pending();
                }
            }
            Change::Put(Object::Node(node)) => self.note_node(node),
            Change::Put(Object::ProvisioningRequest(it)) if it.conditions.is_empty() => {
                self.schedule.pod_became_pending();
            }
            Change::Delete(Kind::Node, _) => self.refresh.hurry(),
            Change::Replace(kind, objects) => {
                self.unlisted.retain(|unlisted| unlisted != kind);
                let is_relist = self.unlisted.is_empty();
                for object in objects.iter().filter(|_| is_relist) {
                    if let Object::Node(node) = object {
                        self.note_node(node);
                    }
                }
            }
            Change::Put(_) | Change::Delete(..) => {}
        }
        self.context.call_offs.observe(&change, &self.cluster);
        let is_soft = self.is_only_soft_taints(&change);
        if self.cluster.apply(change) {
            self.cluster_unchanged &= is_soft;
            if settings.wake_on_pods {
                self.schedule.cluster_changed();
            }
        }
        let namespace = self.cluster.namespaces.get(&settings.namespace);
        self.context.set_pause(namespace.map_or(Pause::None, |it| it.pause));
    }

    fn is_only_soft_taints(&self, change: &Change) -> bool {
        let Change::Put(Object::Node(node)) = change else { return false };
        let without = marks::without_soft_taint;
        self.cluster.nodes.get(&node.name).is_some_and(|old| without(old) == without(node))
    }

    fn note_node(&mut self, node: &Node) {
        let is_marked = |it: &Node| {
            it.conditions.maintenance.is_some() || it.marks.taints.iter().any(Taint::marks_doom)
        };
        if is_marked(node) && !self.cluster.nodes.get(&node.name).is_some_and(|old| is_marked(old))
        {
            self.schedule.hurry();
        }
        // Pods wait while a node is held, and a new one must be held before it is Ready.
        if node.marks.is_held() || !self.cluster.nodes.contains_key(&node.name) {
            self.schedule.hurry();
        }
        if self.cluster.nodes.get(&node.name).is_none_or(|old| old.provider_id != node.provider_id)
        {
            self.context.unclaimed.claim_for(node);
            self.refresh.hurry();
        }
    }

    fn pass(&mut self) {
        let context = self.context.clone();
        let began = Instant::now();
        if !context.ports.cluster.holds_lease() {
            return self.schedule.passed(began.elapsed(), None);
        }
        // Asked first, so that whatever made the watches current is among the changes taken in.
        let watches_current = context.ports.cluster.watches_are_current();
        self.catch_up();
        let Some(memory) = &mut self.memory else { return };
        if let Some(notice) = self.loaded.take() {
            context.announce(Decision::State(notice));
        }
        let known = |CachedGroup { group, read_at, error }| KnownGroup {
            group,
            read_at: context.moment(read_at),
            error,
        };
        let groups: Vec<_> = context.groups.known().into_iter().map(known).collect();
        let (pause, now) = (context.pause(), context.now());
        let snapshot = Snapshot {
            cluster: &self.cluster,
            cluster_unchanged: std::mem::replace(&mut self.cluster_unchanged, true),
            watches_current,
            groups: &groups,
            prices: &context.prices.prices(groups.iter().map(|it| &it.group)),
            pause,
        };

        let priorities = self.reporter.priorities(&context, &self.cluster);
        let settings = &context.settings;
        let advice = context.ports.adviser.as_ref().map(|_| &self.consultation.answers[..]);
        let mut chooser =
            ExpanderChain::new(&settings.expanders, priorities.as_deref(), context.seed())
                .with_advice(advice, self.consultation.is_late());
        let mut lap = began;
        let mut time = |stage| {
            context.time(Work::Planning(stage), std::mem::replace(&mut lap, Instant::now()))
        };
        let step =
            windlass_planner::take_inventory(&snapshot, memory, &settings.planner, now, &chooser);
        time(Stage::Inventory);
        let step = step.provision(&mut chooser);
        time(Stage::ScaleUp);
        let started = step.actions().len();
        self.actions.start(step.actions());
        let plan = step.disrupt();
        time(Stage::ScaleDown);

        let rest = &plan.actions[started..];
        if !settings.planner.dry_run {
            let is_awaited =
                rest.iter().any(|it| matches!(it, Action::RemoveNode(_) | Action::Grow(_)));
            context.store.offer(memory.store(), is_awaited);
        }
        self.actions.start(rest);
        self.actions.acknowledge(std::mem::take(&mut self.unacknowledged));

        context.ports.cloud.note_stranding(&stranding(&self.cluster));
        let followed = plan.groups.iter().filter(|group| group.awaits_launch);
        self.refresh.followed.send_replace(followed.map(|group| group.id.clone()).collect());
        let cloud_error = self.refresh.outage();
        let pass = Pass {
            settings: &settings.planner,
            time: now.wall,
            took: began.elapsed(),
            plan: &plan,
            cluster: &self.cluster,
            pause,
            watches_current,
            cloud_error: cloud_error.as_ref(),
        };
        let news = self.reporter.report(&context, &pass, chooser.unranked());
        if let Some(question) = self.consultation.follow(chooser.into_question()) {
            self.actions.ask(question);
        }
        // Someone may just have added the group or the tag that these pods need.
        if news && plan.pods.iter().any(|report| report.answer.verdicts().is_some()) {
            self.refresh.hurry();
        }
        context.ports.observer.planned(&pass);
        self.schedule.passed(began.elapsed(), plan.wake_in);
        if plan.unfinished {
            self.schedule.go_on();
        } else if plan.pods.is_empty() {
            self.schedule.rest();
        }
        self.catch_up();
        self.schedule.credit_last_pass();
    }
}

fn stranding(cluster: &ClusterState) -> Vec<Sym> {
    let strands = |node: &&Arc<Node>| {
        let mut owners = cluster.pods_on(&node.name).iter().filter_map(|it| it.owner.as_ref());
        owners.any(|it| it.kind == OwnerKind::StatefulSet)
    };
    let down = cluster.nodes.values().filter(|it| !it.conditions.ready);
    down.filter(strands).filter_map(|it| it.provider_id.clone()).collect()
}
