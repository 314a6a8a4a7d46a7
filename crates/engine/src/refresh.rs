//! Keeps the group cache current: all groups now and then, and growing groups closely. Each part of
//! the cloud is read on its own, so that one that is down or slow delays no other.

use std::{convert::Infallible, time::Duration};

use futures::future::{join_all, select_all};
use tokio::{
    sync::{Notify, watch},
    time::{Instant, sleep, timeout},
};
use windlass_cloud::Part;
use windlass_model::{CloudError, CloudErrorKind, GroupId, OrderedSet};
use windlass_plan::Problem;

use crate::{Decision, Work, context::Context};

const LIST_INTERVAL: Duration = Duration::from_secs(30);
/// However often the loop asks for a listing.
const LEAST_LIST_INTERVAL: Duration = Duration::from_secs(5);
/// Changes come in bursts, and one listing serves all that come within this time.
const CHANGE_GAP: Duration = Duration::from_millis(200);
const FOLLOW_INTERVAL: Duration = Duration::from_secs(2);
/// Unreadable groups are tried again on every so many rounds of following.
const ROUNDS_PER_RETRY: u32 = 3;
/// How long the first pass waits for the other parts once one has been listed. They may hold
/// nodes that are already on their way.
const START_GRACE: Duration = Duration::from_secs(2);

/// What the loop and the readers tell each other.
pub(crate) struct Refresh {
    parts: Vec<(Part, Notify)>,
    /// The groups that the cloud owes instances.
    pub followed: watch::Sender<Vec<GroupId>>,
    /// How the latest listing of each part went.
    listings: watch::Sender<Vec<Listed>>,
}

#[derive(Clone, Default)]
struct Listed {
    ever: bool,
    error: Option<CloudError>,
}

impl Refresh {
    pub fn new(context: &Context) -> Self {
        let parts = Part::all_of(&context.ports.cloud);
        Self {
            followed: watch::Sender::default(),
            listings: watch::Sender::new(vec![Listed::default(); parts.len()]),
            parts: parts.into_iter().map(|part| (part, Notify::new())).collect(),
        }
    }

    /// Asks for the next listing to come early.
    pub fn hurry(&self) {
        for (_, wanted) in &self.parts {
            wanted.notify_one();
        }
    }

    pub async fn first_listing(&self) {
        let mut listings = self.listings.subscribe();
        let _ = listings.wait_for(|all| all.iter().any(|it| it.ever)).await;
        let _ = timeout(START_GRACE, listings.wait_for(|all| all.iter().all(|it| it.ever))).await;
    }

    /// Why the cloud cannot be listed, if no part of it can.
    pub fn outage(&self) -> Option<CloudError> {
        let listings = self.listings.borrow();
        listings
            .iter()
            .map(|it| it.error.as_ref())
            .collect::<Option<Vec<_>>>()?
            .first()
            .copied()
            .cloned()
    }

    /// Ends only if every part refuses its first listing, which no retry would mend.
    pub async fn run(&self, context: &Context) -> CloudError {
        let parts = || 0..self.parts.len();
        let search = async {
            self.first_listing().await;
            context.near_misses.search(context).await
        };
        let prices = async {
            self.first_listing().await;
            let (parts, announce) =
                (Part::all_of(&context.ports.cloud), |it| context.announce(Decision::Prices(it)));
            context.prices.keep_current(&parts, &context.groups, &announce).await
        };
        let sizes = async {
            if context.settings.planner.dry_run {
                return std::future::pending().await;
            }
            let report = |restored| context.announce(Decision::SizeRestored(restored));
            context.groups.restore_sizes(|| context.may_resize().is_ok(), report).await
        };
        tokio::select! {
            biased;
            never = sizes => match never {},
            (refusal, ..) = select_all(parts().map(|part| Box::pin(self.list(context, part)))) => refusal,
            never = join_all(parts().map(|part| self.follow(context, part))) => match never[0] {},
            never = search => match never {},
            never = prices => match never {},
        }
    }

    async fn list(&self, context: &Context, index: usize) -> CloudError {
        let (part, wanted) = &self.parts[index];
        let mut retry = context.retry();
        let mut reported = OrderedSet::default();
        loop {
            let began = Instant::now();
            let answer = context.groups.list(part).await;
            context.time(Work::Listing, began);
            let before = self.listings.borrow()[index].clone();
            let now = Listed {
                ever: before.ever || answer.is_ok(),
                error: answer.as_ref().err().cloned(),
            };
            self.listings.send_modify(|all| all[index] = now);
            match answer {
                Ok(strangers) => {
                    if before.error.is_some() {
                        context.announce(Decision::CloudReadable);
                    }
                    report_strangers(context, strangers, &mut reported);
                    retry.reset();
                    if context.ports.cluster.holds_lease() {
                        context.groups.tidy(part).await;
                    }
                    next_listing(part, wanted).await;
                }
                Err(error) if self.listings.borrow().iter().all(Listed::is_refused) => {
                    return error;
                }
                Err(error) => {
                    if before.error.is_none_or(|last| last.kind != error.kind) {
                        context.announce(Decision::CloudUnreadable(error));
                    }
                    sleep(retry.next_pause()).await;
                }
            }
        }
    }

    async fn follow(&self, context: &Context, index: usize) -> Infallible {
        let mut retry = context.retry();
        let mut round = 0;
        loop {
            sleep(FOLLOW_INTERVAL).await;
            round = (round + 1) % ROUNDS_PER_RETRY;
            let mut ids: OrderedSet<_> = self.followed.borrow().iter().cloned().collect();
            // While the whole listing fails, its own retries do this.
            if round == 0 && self.listings.borrow()[index].error.is_none() {
                ids.extend(context.groups.unreadable());
            }
            ids.retain(|id| self.parts[index].0.holds(id));
            if ids.is_empty() {
                continue;
            }
            match context.groups.read(&Vec::from_iter(ids)).await {
                Err(error) if error.kind == CloudErrorKind::Throttled => {
                    sleep(retry.next_pause()).await
                }
                _ => retry.reset(),
            }
        }
    }
}

async fn next_listing(part: &Part, wanted: &Notify) {
    let due = async {
        sleep(LEAST_LIST_INTERVAL).await;
        let _ = timeout(LIST_INTERVAL - LEAST_LIST_INTERVAL, wanted.notified()).await;
    };
    tokio::select! {
        biased;
        () = due => {}
        () = part.cloud.changed() => sleep(CHANGE_GAP).await,
    }
}

impl Listed {
    fn is_refused(&self) -> bool {
        !self.ever && self.error.as_ref().is_some_and(|error| error.kind == CloudErrorKind::Denied)
    }
}

/// A group that has never been read is not in any plan, so it is reported from here, once.
fn report_strangers(
    context: &Context,
    strangers: Vec<(GroupId, CloudError)>,
    reported: &mut OrderedSet<GroupId>,
) {
    let known = std::mem::take(reported);
    for (group, error) in strangers {
        reported.insert(group.clone());
        if !known.contains(&group) {
            context.announce(Decision::Problem { group, problem: Problem::Unreadable(error) });
        }
    }
}
