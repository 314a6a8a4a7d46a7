//! ProvisioningRequests: which of them want room now, and for which pods.

use std::{sync::Arc, time::Duration};

use rustc_hash::FxHashMap;
use windlass_fit::{is_replacement, replacement};
use windlass_model::{
    ObjectKey, Owner, OwnerKind, Pod, PodKey, ProvisioningRequest, Scheduling, Sym,
};
use windlass_plan::{PodOutcome, RequestReport, RequestState, UnremovableReason};

use crate::{
    demand::{self, Demand, DemandKey},
    pass::Pass,
    time::Moment,
};

const BOOKING_TIME: Duration = Duration::from_mins(10);
const LIFETIME: Duration = Duration::from_hours(7 * 24);
/// The watch of PodTemplates may lag behind that of the requests.
const TEMPLATE_TIME: Duration = Duration::from_secs(60);
/// No cluster holds more, and a slip of the finger must not stall planning.
const MOST_PODS: u64 = 150_000;
/// Begins the names of a request's pods. No real pod has a slash in its name.
const POD_PREFIX: &str = "ProvisioningRequest/";

/// What the last pass made of each request, by uid. Its conditions hold all that has to last.
#[derive(Debug, Default)]
pub(crate) struct RequestMemory(FxHashMap<Box<str>, Tried>);

#[derive(Debug)]
struct Tried {
    first_seen: Moment,
    state: RequestState,
    /// When it last got no room, and how long that keeps it from being tried again.
    backoff: Option<(Moment, Duration)>,
}

/// A request that wants room in this pass.
pub(crate) struct Claimant {
    /// Among the plan's requests.
    pub report: usize,
    pub demands: Vec<Demand>,
    pub may_buy: bool,
    /// It is provisioned, and keeps whatever room it still finds.
    pub is_booked: bool,
    /// It had room at the last pass, which it does not give up to pods that have come since.
    pub goes_first: bool,
}

#[derive(Default)]
struct Consumers<'a> {
    bound: Vec<&'a Pod>,
    are_pending: bool,
}

/// Whether a pod only stands for one of a request's.
pub(crate) fn is_stand_in(pod: &Pod) -> bool {
    is_replacement(pod) && pod.key.name.starts_with(POD_PREFIX)
}

pub(crate) fn request_of(pod: &PodKey) -> Option<ObjectKey> {
    Some(ObjectKey::new(&pod.namespace, &Sym::new(pod.name.strip_prefix(POD_PREFIX)?)))
}

/// Why a node stays that this pod is expected on.
pub(crate) fn awaited(pod: &PodKey) -> UnremovableReason {
    request_of(pod)
        .map_or_else(|| UnremovableReason::Awaited(pod.clone()), UnremovableReason::Booked)
}

/// Whether nodes are bought for it. `None` if it is not ours.
fn may_buy(pass: &Pass, request: &ProvisioningRequest) -> Option<bool> {
    let processor = &pass.settings.requests.processor;
    match request.class.strip_suffix(ProvisioningRequest::CHECK_CAPACITY) {
        Some("") => (request.processor == *processor).then_some(false),
        Some(prefix) => (*processor == prefix && request.processor.is_empty()).then_some(false),
        None => {
            (request.class == ProvisioningRequest::ATOMIC && processor.is_empty()).then_some(true)
        }
    }
}

impl RequestMemory {
    /// Gives every open request of ours a report, which planning corrects for the claimants.
    pub fn gather(&self, pass: &Pass) -> (Vec<Claimant>, Vec<RequestReport>) {
        let requests = pass.cluster.provisioning_requests.values();
        let open = requests.filter(|it| pass.settings.requests.enabled && !it.is_over());
        let mut ours = Vec::from_iter(open.filter_map(|it| Some((it, may_buy(pass, it)?))));
        ours.sort_by_key(|(it, _)| (it.created, &it.key));
        let mut consumers: FxHashMap<_, Consumers> = FxHashMap::default();
        let is_needed =
            pass.cluster.has_batch_pods() && ours.iter().any(|it| it.0.provisioned_at.is_some());
        for pod in pass.cluster.pods().take_while(|_| is_needed) {
            let Some(name) = &pod.shape.provisioning_request else { continue };
            let it = consumers.entry((&pod.key.namespace, name)).or_default();
            it.bound.extend((pod.node.is_some() && pod.termination.is_none()).then_some(&**pod));
            it.are_pending |= pass.settings.pods.is_pending(pod);
        }

        let (mut claimants, mut reports) = (Vec::new(), Vec::new());
        for (request, may_buy) in ours {
            let consumers =
                consumers.remove(&(&request.key.namespace, &request.key.name)).unwrap_or_default();
            let state = match self.wanted(pass, request, &consumers.bound) {
                Err(state) => state,
                Ok((demands, state)) => {
                    let is_booked = request.provisioned_at.is_some();
                    let last = self.0.get(&request.uid).map(|it| &it.state);
                    claimants.push(Claimant {
                        report: reports.len(),
                        demands,
                        // Room that was lost is bought again only for pods that are there.
                        may_buy: may_buy && (!is_booked || consumers.are_pending),
                        is_booked,
                        goes_first: is_booked
                            || (last.is_none() && request.awaits_nodes())
                            || matches!(
                                last,
                                Some(RequestState::Coming { .. } | RequestState::Provisioned)
                            ),
                    });
                    state
                }
            };
            reports.push(RequestReport { request: request.clone(), state });
        }
        claimants.sort_by_key(|it| !it.is_booked);
        (claimants, reports)
    }

    /// The room that a request wants, and its state so far. Or its state if it wants none.
    fn wanted(
        &self,
        pass: &Pass,
        request: &ProvisioningRequest,
        bound: &[&Pod],
    ) -> Result<(Vec<Demand>, RequestState), RequestState> {
        let (timers, tried) = (&pass.timers, self.0.get(&request.uid));
        let booking = request.provisioned_at.map(|at| timers.left_after(at, BOOKING_TIME));
        let left = booking.map(|left| left.ok_or(RequestState::BookingExpired)).transpose()?;
        if left.is_none() && timers.now.age(request.created) > LIFETIME {
            return Err(RequestState::Expired);
        }
        if let Some(Tried { state, backoff: Some((at, pause)), .. }) =
            tried.filter(|_| left.is_none())
            && !timers.passed(*at, *pause)
        {
            return Err(state.clone());
        }
        let first_seen = tried.map_or(timers.now.moment, |it| it.first_seen);
        let mut sets = pod_sets(pass, request).map_err(|state| match state {
            RequestState::AwaitsTemplate(name) if timers.passed(first_seen, TEMPLATE_TIME) => {
                RequestState::Faulty(format!("there is no PodTemplate {name}"))
            }
            state => state,
        })?;
        // An older pod is that of an earlier request of the same name.
        for pod in bound.iter().filter(|it| left.is_some() && it.created >= request.created) {
            let open = sets.iter_mut().filter(|it| it.1 > 0);
            let nearest = open.min_by_key(|it| it.0.shape.requests != pod.shape.requests);
            nearest.into_iter().for_each(|it| it.1 -= 1);
        }
        sets.retain(|it| it.1 > 0);
        sets.sort_by_key(|it| std::cmp::Reverse(demand::size(&it.0.shape)));
        let pods = sets.iter().map(|it| it.1).sum();
        let state = match left {
            Some(_) if pods == 0 => return Err(RequestState::Consumed),
            Some(left) => RequestState::Booked { pods, left },
            None => {
                RequestState::Undecided(pass.halt.map_or(PodOutcome::Deferred, PodOutcome::Halted))
            }
        };
        let demands = sets.into_iter().map(|(sample, count)| Demand {
            key: DemandKey::of(&sample, pass.cluster),
            pods: vec![sample.clone(); count as usize],
            sample,
            count,
        });
        Ok((demands.collect(), state))
    }

    /// Backs off the requests that were tried and got no room.
    pub fn note(&mut self, pass: &Pass, reports: &[RequestReport]) {
        let (settings, now) = (&pass.settings.requests, pass.timers.now);
        let mut earlier = std::mem::take(&mut self.0);
        for RequestReport { request, state } in reports {
            let last = earlier.remove(&request.uid);
            let is_refused =
                matches!(state, RequestState::NoRoom { .. } | RequestState::NoNodes(_));
            let backoff = is_refused.then(|| match last.as_ref().and_then(|it| it.backoff) {
                Some((at, pause)) if now.since(at) < pause => (at, pause),
                Some((_, pause)) => (now.moment, pause.saturating_mul(2).min(settings.max_backoff)),
                None => (now.moment, settings.initial_backoff),
            });
            backoff.inspect(|(at, pause)| _ = pass.timers.passed(*at, *pause));
            let first_seen = last.map_or(now.moment, |it| it.first_seen);
            self.0.insert(request.uid.clone(), Tried { first_seen, state: state.clone(), backoff });
        }
    }
}

fn pod_sets(
    pass: &Pass,
    request: &ProvisioningRequest,
) -> Result<Vec<(Arc<Pod>, u32)>, RequestState> {
    let sets = request.pod_sets.as_ref().map_err(|why| RequestState::Faulty(why.clone()))?;
    if sets.iter().map(|it| u64::from(it.1)).sum::<u64>() > MOST_PODS {
        return Err(RequestState::Faulty(format!("it asks for more than {MOST_PODS} pods")));
    }
    let ObjectKey { namespace, name } = &request.key;
    let set = |(template, count): &(Sym, u32)| {
        let found = pass.cluster.pod_templates.get(&ObjectKey::new(namespace, template));
        let model =
            found.ok_or_else(|| RequestState::AwaitsTemplate(template.clone()))?.pod.as_ref();
        let model =
            model.map_err(|why| RequestState::Faulty(format!("PodTemplate {template}: {why}")))?;
        let shape = model.shape.constrained(|it| {
            (it.provisioning_request, it.pod_group) = (Some(name.clone()), None);
        });
        let pod = Pod {
            key: PodKey {
                namespace: namespace.clone(),
                name: format!("{POD_PREFIX}{name}").into(),
            },
            created: request.created,
            shape: shape.into(),
            claims: model.claims.iter().filter(|it| !it.ephemeral).cloned().collect(),
            owner: Some(
                Owner {
                    kind: OwnerKind::Custom("ProvisioningRequest".into()),
                    name: template.clone(),
                }
                .into(),
            ),
            scheduling: Scheduling::Unseen,
            ..Pod::clone(&replacement(model))
        };
        Ok((pass.cluster.profile().applied_to(Arc::new(pod)), *count))
    };
    sets.iter().map(set).collect()
}
