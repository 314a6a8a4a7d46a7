//! Replicas that a controller wants and has yet to make.
//!
//! Only growth counts. A pod that takes the place of a finished or evicted one finds that one's room,
//! and a Job's status lags behind its pods, so a mere shortfall would buy nodes for nothing.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use windlass_fit::{replacement, with_fresh_claims};
use windlass_model::{
    Controller, ObjectKey, OwnerKind, Pod, PodKey, Quota, Scheduling, Sym, Timestamp, names,
};
use windlass_plan::Notice;

use crate::{
    buffers::Quotas,
    demand,
    pass::Pass,
    time::{Moment, Now},
};

/// A controller that makes no pod for this long is stuck.
const PATIENCE: Duration = Duration::from_mins(2);
const FIRST_PAUSE: Duration = Duration::from_mins(5);
const LONGEST_PAUSE: Duration = Duration::from_mins(30);

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct ProactiveMemory {
    #[serde(skip)]
    courses: FxHashMap<(OwnerKind, ObjectKey), Course>,
    /// By the controllers' kinds and keys.
    stalls: BTreeMap<String, Stall>,
}

/// How far a controller has come since it last wanted more.
#[derive(Debug)]
struct Course {
    wanted: u32,
    /// The most pods that it has had.
    made: u32,
    began: Timestamp,
    advanced: Moment,
    is_planned_for: bool,
}

#[derive(Debug, Serialize, Deserialize)]
struct Stall {
    at: Moment,
    pause: Duration,
    made: u32,
}

impl Course {
    fn follow(last: Option<Self>, wanted: u32, pods: u32, now: Now) -> Self {
        let (began, advanced) = (now.wall, now.moment);
        match last.filter(|it| it.wanted >= wanted) {
            None => Self { wanted, made: pods, began, advanced, is_planned_for: false },
            Some(last) if pods > last.made => Self { wanted, made: pods, advanced, ..last },
            Some(last) => Self { wanted, ..last },
        }
    }
}

impl ProactiveMemory {
    pub fn stores_nothing(&self) -> bool {
        self.stalls.is_empty()
    }

    /// One stand-in for each pod that is expected.
    pub fn expected(&mut self, pass: &Pass, notices: &mut Vec<Notice>) -> Vec<Arc<Pod>> {
        let (settings, timers) = (&pass.settings.pods, &pass.timers);
        let Self { mut courses, mut stalls } = std::mem::take(self);
        if !settings.proactive {
            return Vec::new();
        }
        let (census, limits) = (census(pass), quotas_by_namespace(pass));
        let (mut expected, mut quotas) = (Vec::new(), Quotas::default());
        for (key, controller) in &pass.cluster.controllers {
            let Controller { kind, namespace, name, wanted_at_once: wanted, .. } = controller;
            let Some((pods, newest)) = census.get(&(kind, namespace, name)) else { continue };
            let course = Course::follow(courses.remove(key), *wanted, *pods, timers.now);
            let course = self.courses.entry(key.clone()).or_insert(course);
            if course.made >= *wanted {
                continue;
            }
            let workload = format!("{kind} {}", key.1);
            let mut stall = stalls.remove(&workload);
            let is_stuck = timers.passed(course.advanced, PATIENCE);
            if std::mem::take(&mut course.is_planned_for) && is_stuck {
                let pause = stall.map_or(FIRST_PAUSE, |it| (it.pause * 2).min(LONGEST_PAUSE));
                stall = Some(Stall { at: timers.now.moment, pause, made: course.made });
                let (workload, missing) = (workload.clone(), wanted - course.made);
                notices.push(Notice::ReplicasNotMade { workload, missing, pause });
            }
            let is_over = |it: &Stall| timers.passed(it.at, it.pause) && course.made > it.made;
            if !is_stuck
                && stall.as_ref().is_none_or(is_over)
                && is_foreseeable(pass, newest, course)
            {
                let pod = stand_in(newest, name, course.began);
                let room = settings.most_expected.saturating_sub(expected.len() as u32);
                let own = limits.get(namespace).map_or(&[][..], Vec::as_slice);
                let asked = room.min(wanted - course.made);
                let (count, _) = quotas.take(namespace, own, &pod.shape.requests, asked);
                course.is_planned_for = count > 0;
                expected.extend(std::iter::repeat_n(pod, count as usize));
            }
            self.stalls.extend(stall.map(|it| (workload, it)));
        }
        expected
    }
}

type Census<'a> = FxHashMap<(&'a OwnerKind, &'a Sym, &'a Sym), (u32, &'a Arc<Pod>)>;

/// How many pods each controller has, and its newest, which has all that admission adds.
fn census<'a>(pass: &Pass<'a>) -> Census<'a> {
    let mut census = Census::default();
    for pod in pass.cluster.pods().filter(|it| it.termination.is_none()) {
        let Some(owner) = &pod.owner else { continue };
        let (count, newest) =
            census.entry((&owner.kind, &pod.key.namespace, &owner.name)).or_insert((0, pod));
        *count += 1;
        if (pod.created, &pod.key) > (newest.created, &newest.key) {
            *newest = pod;
        }
    }
    census
}

fn quotas_by_namespace<'a>(pass: &Pass<'a>) -> FxHashMap<&'a Sym, Vec<Quota>> {
    let mut all: FxHashMap<_, Vec<_>> = FxHashMap::default();
    for (key, quota) in &pass.cluster.resource_quotas {
        all.entry(&key.namespace).or_default().push(quota.clone());
    }
    all
}

/// Gated pods, gangs and the pods of a request wait for somebody else's word.
fn is_foreseeable(pass: &Pass, pod: &Pod, course: &Course) -> bool {
    let delay = pod.eviction.scale_up_delay.unwrap_or_default();
    pod.scheduling != Scheduling::Gated
        && pod.shape.provisioning_request.is_none()
        && pass.cluster.gang_of(pod).is_none()
        && demand::disregard(pass, pod).is_none()
        && pass
            .timers
            .left_after(course.began, delay.max(pass.settings.pods.new_pod_delay))
            .is_none()
}

fn stand_in(model: &Arc<Pod>, controller: &Sym, created: Timestamp) -> Arc<Pod> {
    // A StatefulSet names each pod's own claims after it.
    let pod = with_fresh_claims(&replacement(model), |it| it.name.ends_with(&*model.key.name));
    let name = format!("{controller}{}", names::EXPECTED_POD_SUFFIX).into();
    let key = PodKey { namespace: model.key.namespace.clone(), name };
    Arc::new(Pod { key, created, ..Arc::unwrap_or_clone(pod) })
}
