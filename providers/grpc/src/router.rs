//! Puts one server for each region behind one address. It forwards messages, and changes only
//! group ids and the generation that a peer left out.

mod http;
mod region;
mod service;

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use futures::future::join_all;
use tokio::{
    net::TcpListener,
    time::{Instant, sleep},
};
use tonic::{Code, Request, Status};
use windlass_model::{CloudError, CloudErrorKind};

pub use self::region::Backend;
use self::region::{Health, Region};
use crate::{
    Identity, lock, transport,
    wire::{
        Call,
        error::{from_status, is_unanswered, to_status},
        pb,
    },
};

const PROBE_INTERVAL: Duration = Duration::from_secs(5);
/// The most that is kept back from a caller's deadline, for the answer to reach it in time.
const RETURN_TRIP: Duration = Duration::from_millis(500);
/// How long working regions wait for one that is known to be down.
const PATIENCE_WITH_DOWN: Duration = Duration::from_millis(500);

pub struct Router {
    /// In name order.
    regions: Vec<Region>,
    cache_ttl: Duration,
    cache: Mutex<Cache>,
}

#[derive(Default)]
struct Cache {
    groups: Option<(Instant, pb::GroupsResponse)>,
    /// Counts clearings, so that an answer from before one is not stored after it.
    epoch: u64,
}

/// The moment by which backends must have answered.
#[derive(Clone, Copy)]
struct Deadline(Option<Instant>);

impl Deadline {
    fn of<T>(request: &Request<T>) -> Self {
        let ours = transport::time_allowed(request).map(|time| time - (time / 5).min(RETURN_TRIP));
        Self(ours.and_then(|time| Instant::now().checked_add(time)))
    }

    fn left(self) -> Duration {
        self.0.map_or(Duration::MAX, |at| at.saturating_duration_since(Instant::now()))
    }
}

/// The regions that answered, and gaps for those that did not.
type Answers<'a, T> = (Vec<(&'a Region, T)>, Vec<pb::Gap>);

impl Router {
    pub fn new(mut backends: Vec<Backend>, cache_ttl: Duration) -> Self {
        backends.sort_by(|a, b| a.region.cmp(&b.region));
        Self {
            regions: backends.into_iter().map(Region::new).collect(),
            cache_ttl,
            cache: Mutex::default(),
        }
    }

    /// Serves until `stop` ends. With an identity, the gRPC side takes only mutual TLS.
    pub async fn serve(
        self,
        grpc: impl Into<windlass_listen::Listener>,
        http: TcpListener,
        identity: Option<Identity>,
        stop: impl Future<Output = ()>,
    ) {
        let router = Arc::new(self);
        tokio::select! {
            () = transport::serve(router.clone(), grpc, identity, stop) => {}
            () = windlass_listen::serve_http(http, http::routes(router.clone())) => {}
            _ = join_all(router.regions.iter().map(|region| router.probe(region))) => {}
        }
    }

    async fn probe(&self, region: &Region) {
        loop {
            let answer = region.call(pb::GroupsRequest {}, Duration::MAX).await;
            self.note(region, answer.as_ref().err());
            let starting = region.health() == Health::Down && !region.has_been_up();
            // Containers of one pod start in any order, so a region that is late is tried sooner.
            sleep(if starting { PROBE_INTERVAL / 5 } else { PROBE_INTERVAL }).await;
        }
    }

    fn note(&self, region: &Region, failure: Option<&Status>) {
        if region.note(failure) {
            self.clear_cache();
        }
    }

    fn clear_cache(&self) {
        let mut cache = lock(&self.cache);
        *cache = Cache { groups: None, epoch: cache.epoch + 1 };
    }

    fn healthy(&self) -> impl Iterator<Item = &Region> {
        self.regions.iter().filter(|region| region.health() == Health::Up)
    }

    /// A refusal says nothing against a region, and nor does a caller's short deadline.
    async fn ask<C: Call>(
        &self,
        region: &Region,
        request: C,
        limit: Duration,
    ) -> Result<C::Answer, Status> {
        let answer = region.call(request, limit).await;
        if let Err(status) = &answer
            && is_unanswered(status)
            && (status.code() != Code::DeadlineExceeded || limit >= region.timeout)
        {
            self.note(region, Some(status));
        }
        answer
    }

    /// Asks at once every region that `request` has something for. Fails only if all of them do.
    async fn ask_all<C: Call>(
        &self,
        deadline: Deadline,
        request: impl Fn(&Region) -> Option<C>,
    ) -> Result<Answers<'_, C::Answer>, Status> {
        let asked: Vec<_> = self.regions.iter().filter_map(|it| Some((it, request(it)?))).collect();
        let any_up = asked.iter().any(|(region, _)| region.health() == Health::Up);
        let calls = asked.into_iter().map(|(region, request)| async move {
            let patience = if any_up && region.health() == Health::Down {
                PATIENCE_WITH_DOWN
            } else {
                Duration::MAX
            };
            (region, self.ask(region, request, deadline.left().min(patience)).await)
        });
        let (mut answers, mut failures) = (Vec::new(), Vec::new());
        for (region, answer) in join_all(calls).await {
            match answer {
                Ok(answer) => answers.push((region, answer)),
                Err(status) => failures.push((region, from_status(status))),
            }
        }
        if let Some(error) = joint_error(&failures).filter(|_| answers.is_empty()) {
            return Err(to_status(error));
        }
        let gap = |(region, error): (&Region, CloudError)| pb::Gap {
            is_prefix: true,
            ..pb::Gap::group(&region.prefixed(""), &error)
        };
        Ok((answers, failures.into_iter().map(gap).collect()))
    }

    /// The first answer from a healthy region, or else from any.
    async fn ask_any<C: Call>(&self, request: Request<C>) -> Result<C::Answer, Status> {
        let deadline = Deadline::of(&request);
        let mut regions: Vec<_> = self.healthy().collect();
        if regions.is_empty() {
            regions.extend(&self.regions);
        }
        let mut failure = Status::unavailable("no region is configured");
        for (sharers, region) in (1..=regions.len() as u32).rev().zip(regions) {
            // One that hangs must leave the others some time.
            match self.ask(region, request.get_ref().clone(), deadline.left() / sharers).await {
                Ok(answer) => return Ok(answer),
                Err(status) if failure.code() != Code::Unimplemented => failure = status,
                Err(_) => {}
            }
        }
        Err(failure)
    }

    /// Sends a call about one group to its region, under the id that it has there.
    async fn forward<C: Call>(
        &self,
        request: Request<C>,
        id_of: fn(&mut C) -> &mut String,
    ) -> Result<C::Answer, Status> {
        let (deadline, mut request) = (Deadline::of(&request), request.into_inner());
        let id = id_of(&mut request);
        let found = self.regions.iter().find_map(|it| Some((it, it.unprefixed(id)?.to_owned())));
        let (region, own_id) = found.ok_or_else(|| {
            Status::not_found(format!("{id:?} is not REGION/NAME with a configured region"))
        })?;
        *id = own_id;
        self.ask(region, request, deadline.left()).await
    }

    async fn groups(&self, deadline: Deadline) -> Result<pb::GroupsResponse, Status> {
        let epoch = match &*lock(&self.cache) {
            Cache { groups: Some((at, groups)), .. } if at.elapsed() < self.cache_ttl => {
                return Ok(groups.clone());
            }
            Cache { epoch, .. } => *epoch,
        };
        let (answers, gaps) = self.ask_all(deadline, |_| Some(pb::GroupsRequest {})).await?;
        let mut merged = pb::GroupsResponse { groups: Vec::new(), exhaustive: true, gaps };
        let mut recovered = false;
        for (region, answer) in answers {
            recovered |= region.note(None);
            merged.groups.extend(answer.groups.into_iter().map(|group| region.exposed(group)));
            merged.gaps.extend(region.exposed_gaps(answer.gaps));
        }
        let mut cache = lock(&self.cache);
        if cache.epoch == epoch {
            *cache = Cache {
                groups: Some((Instant::now(), merged.clone())),
                epoch: epoch + u64::from(recovered),
            };
        }
        Ok(merged)
    }
}

/// Keeps the kind that all regions agree on, since clients treat throttling and denial apart.
fn joint_error(failures: &[(&Region, CloudError)]) -> Option<CloudError> {
    let first = failures.first()?.1.kind;
    let agreed = failures.iter().all(|(_, error)| error.kind == first);
    let each: Vec<_> = failures.iter().map(|(it, error)| format!("{}: {error}", it.name)).collect();
    let kind = if agreed { first } else { CloudErrorKind::Transient };
    Some(CloudError::new(kind, "EveryRegionFailed", each.join("; ")))
}
