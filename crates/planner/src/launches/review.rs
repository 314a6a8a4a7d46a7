//! Holds a group's launches against what the cloud has delivered, and backs off a group that fails.

use std::time::Duration;

use rustc_hash::FxHashSet;
use windlass_model::{Group, InstanceState, Sym};
use windlass_plan::{Failure, HealthSettings, Notice};

use super::{
    FailedWrite, GroupLaunches,
    launch::{Launch, LaunchPhase},
};
use crate::time::{Now, Timers};

/// The longest that growth from outside is taken for the surge of a rolling update.
const SURGE_TIME: Duration = Duration::from_secs(60 * 60);
/// How long capacity that is being withdrawn still counts against the cluster's limits.
const WITHDRAWAL_TIME: Duration = Duration::from_secs(30);

/// What the inventory found missing from a group.
pub(crate) struct Gap {
    /// Desired capacity that has no instance.
    pub unlaunched: u32,
    /// Instances without a Node that the cloud started in place of one that died before it joined.
    pub relaunched: u32,
    /// Instances and nodes that ran out of time in this pass, and the time they had.
    pub timed_out: Option<(u32, Duration)>,
    pub provision_time: Duration,
    pub watches_current: bool,
    /// Both the cluster and the cloud have been seen lately.
    pub current: bool,
}

/// What a group's launches mean for this pass.
#[derive(Default)]
pub(crate) struct LaunchStatus {
    /// The unlaunched capacity is no longer waited for.
    pub given_up: bool,
    /// What has been given up and could not be withdrawn. The cloud may deliver it at any time, or
    /// never, so it counts for nothing.
    pub standing: u32,
    /// Why the group is backed off, and for how much longer.
    pub backoff: Option<(Failure, Duration)>,
    pub last_failure: Option<Now>,
    /// The zones in which no new node is expected.
    pub skipped_zones: Vec<Sym>,
    /// Those that were skipped and have not delivered since.
    pub doubted_zones: Vec<Sym>,
    /// The zones that we chose for some of the unlaunched capacity.
    pub chosen_zones: Vec<Sym>,
    /// Someone else has raised the desired size since the last pass.
    pub raised: bool,
    /// Someone else raised it while instances were outdated, as a rolling update does.
    pub surging: bool,
    /// Whatever is on its way was not planned by this process.
    pub inherited: bool,
    /// The instances that came of an all-or-nothing launch which fell short.
    pub rolled_back: Vec<Sym>,
    /// Another group has been tried in their place.
    pub is_superseded: bool,
}

impl GroupLaunches {
    pub fn review(
        &mut self,
        group: &Group,
        gap: &Gap,
        settings: &HealthSettings,
        timers: &Timers,
        notices: &mut Vec<Notice>,
    ) -> LaunchStatus {
        let now = timers.now;
        self.backoff.reset_if_old(settings, now);
        let raised = self.follow_size(group, timers);
        self.follow_gap(group, gap.unlaunched, raised, now);
        let lapsed = self.has_lapsed(gap.provision_time, timers);
        let ours = self.launches.iter().filter(|it| it.owner.is_some() && it.failed_at().is_none());
        let oldest = ours.min_by_key(|it| it.owed == 0).map_or(0, |it| it.id);
        let launch = self.failed_write.as_ref().map_or(oldest, |it| it.launch);
        let failures = [
            self.review_write(group, settings.initial_backoff, now, notices),
            self.review_gap(group, gap, lapsed, now)
                .map(|it| (gap.unlaunched + gap.relaunched, it)),
            self.review_instances(group),
            gap.timed_out.map(|(nodes, limit)| (nodes, Failure::TimedOut(limit))),
        ];
        for (nodes, cause) in failures.into_iter().flatten() {
            let backoff = self.backoff.begin(cause.clone(), settings, now);
            notices.push(Notice::ScaleUpFailed {
                launch,
                group: group.id.clone(),
                nodes,
                cause,
                backoff,
            });
        }

        let since = self.given_up_since();
        let given_up =
            since.is_some() || group.launches_suspended || (lapsed && gap.watches_current);
        let stands = group.launches_suspended
            || since.is_some_and(|it| !group.can_withdraw() || timers.passed(it, WITHDRAWAL_TIME));
        let rolled_back = self.roll_back(gap.provision_time, now);
        self.launches.retain_mut(|it| it.advance(group, &self.instances, timers));
        self.launches.iter_mut().for_each(|it| it.uncounted |= given_up);
        self.reviewed = true;
        LaunchStatus {
            given_up,
            standing: if stands { group.withdrawable() } else { 0 },
            backoff: self.backoff.left(timers),
            last_failure: self.backoff.last_failure(),
            skipped_zones: self.skipped_zones.paused(timers).cloned().collect(),
            doubted_zones: self.skipped_zones.on_probation(timers).cloned().collect(),
            chosen_zones: self.launches.iter().flat_map(Launch::open_zones).cloned().collect(),
            raised,
            rolled_back,
            is_superseded: self.is_superseded,
            surging: self.surge_since.is_some(),
            inherited: !self.grown,
        }
    }

    /// Tells whether someone else has raised the size.
    fn follow_size(&mut self, group: &Group, timers: &Timers) -> bool {
        // A size that is raised to cover a surplus starts no rolling update.
        let surplus = if group.keeps_surplus() { group.live_count() } else { 0 };
        let size = self.desired(group).max(surplus);
        (self.live, self.covered) = (group.live_count(), self.covered.min(group.live_count()));
        let raised =
            self.last_desired.replace(size).is_some_and(|last| size > last.max(self.covered));
        if raised {
            self.surge_since = Some(timers.now.moment);
        }
        let is_rolled = || group.live().all(|instance| !instance.outdated);
        self.surge_since.take_if(|since| is_rolled() || timers.passed(*since, SURGE_TIME));
        raised
    }

    /// Makes what the launches are owed add up to the capacity that has no instance.
    fn follow_gap(&mut self, group: &Group, unlaunched: u32, raised: bool, now: Now) {
        self.failed_boots.truncate(unlaunched as usize);
        let owed: u32 = self.open().map(|it| it.owed).sum();
        let mut excess = owed.saturating_sub(unlaunched);
        for is_ours in [false, true] {
            for launch in self.launches.iter_mut().rev().filter(|it| it.owner.is_some() == is_ours)
            {
                let met = excess.min(launch.owed);
                (launch.owed, excess) = (launch.owed - met, excess - met);
            }
        }
        // A new request makes the cloud try again for all that it owes.
        for launch in self.launches.iter_mut().filter(|it| raised && it.failed_at().is_some()) {
            (launch.phase, launch.requested.moment) = (LaunchPhase::Requested, now.moment);
        }
        let Some(unclaimed @ 1..) = unlaunched.checked_sub(owed) else { return };
        if let Some(failed) =
            self.launches.iter_mut().find(|it| it.owed > 0 && it.failed_at().is_some())
        {
            return failed.owed += unclaimed;
        }
        let died = self.failed_boots.last().filter(|_| !raised);
        let requested = Now { moment: died.map_or(now.moment, |(_, oldest)| oldest.since), ..now };
        let found = Launch::found(unclaimed, group.desired, requested);
        self.launches.push(Launch { uncounted: !self.reviewed, ..found });
    }

    /// Whether a launch is past its deadline. Only a fresh read of the cloud makes that a failure.
    fn has_lapsed(&self, limit: Duration, timers: &Timers) -> bool {
        self.open().any(|it| it.failed_at().is_none() && timers.passed(it.requested.moment, limit))
    }

    /// A failure that is confined to some zones backs off only those, if the group has others.
    fn review_write(
        &mut self,
        group: &Group,
        pause: Duration,
        now: Now,
        notices: &mut Vec<Notice>,
    ) -> Option<(u32, Failure)> {
        let FailedWrite { launch, nodes, cause, zones } = self.failed_write.take()?;
        if zones.is_empty() || !self.skipped_zones.fail(&zones, group, pause, now.moment) {
            return Some((nodes, cause));
        }
        notices.push(Notice::ZonesFailed {
            launch,
            group: group.id.clone(),
            zones,
            nodes,
            cause,
            pause,
        });
        None
    }

    /// A cloud reports a failure for the whole group, so all its open launches fail together.
    fn review_gap(&mut self, group: &Group, gap: &Gap, lapsed: bool, now: Now) -> Option<Failure> {
        let is_awaited = self.open().any(|it| it.failed_at().is_none());
        let reported = group.launch_failure.as_ref().filter(|failure| {
            Some(failure.at) != self.last_launch_failure
                && !self.is_writing()
                && (is_awaited || gap.relaunched > 0)
        });
        let cause = match reported {
            Some(failure) => {
                self.last_launch_failure = Some(failure.at);
                Failure::Launch(failure.error.clone())
            }
            None if lapsed && gap.current => Failure::TimedOut(gap.provision_time),
            None => return None,
        };
        for launch in self.launches.iter_mut().filter(|it| it.owed > 0 && it.failed_at().is_none())
        {
            launch.phase = LaunchPhase::Failed { cause: cause.clone(), at: now.moment };
        }
        Some(cause)
    }

    /// Gives a failure for instances that the cloud has newly marked as failed.
    fn review_instances(&mut self, group: &Group) -> Option<(u32, Failure)> {
        let known = FxHashSet::from_iter(std::mem::take(&mut self.failed_instances));
        let mut news = None;
        for instance in &group.instances {
            let InstanceState::Failed(error) = &instance.state else { continue };
            self.failed_instances.push(instance.id.clone());
            if !known.contains(&instance.id) {
                news.get_or_insert_with(|| (0, Failure::Launch(error.clone()))).0 += 1;
            }
        }
        news
    }
}
