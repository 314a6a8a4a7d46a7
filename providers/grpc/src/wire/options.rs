//! Per-group options, whose durations each generation writes in its own way.

use std::time::Duration;

use windlass_model::{GroupOptions, Protections};
use windlass_plan::Settings;

use super::{pb, strings, syms};

/// Unneeded, unready and provision time.
type Times = [Option<Duration>; 3];

impl pb::Options {
    /// What holds for a group with no options of its own.
    pub fn defaults(settings: &Settings) -> Self {
        let scale_down = &settings.scale_down;
        let times =
            [scale_down.unneeded_time, scale_down.unready_time, settings.health.max_provision_time];
        let options = Self {
            utilization_threshold: scale_down.utilization_threshold,
            gpu_utilization_threshold: scale_down.gpu_utilization_threshold,
            ignore_daemonsets_utilization: scale_down.ignore_daemonsets_utilization,
            ..Self::default()
        };
        options.with_times(times.map(Some))
    }

    /// With every duration in both generations, since old clients crash on one that is absent and
    /// new ones take it for zero.
    pub fn completed(self, defaults: &Self) -> Self {
        let times = or(self.times(), defaults.times());
        self.with_times(or(times, Self::defaults(&Settings::default()).times()))
    }

    /// A server's answer to `defaults`, with whatever it could not send taken from them.
    pub fn answering(mut self, defaults: &Self) -> Self {
        // A server of the old generation may predate this switch, and then always says false.
        self.ignore_daemonsets_utilization |=
            self.unneeded_time.is_none() && defaults.ignore_daemonsets_utilization;
        // No time at all to provision would fail every scale-up, so it means that none was set.
        let [unneeded, unready, provision] = self.times();
        self.with_times([unneeded, unready, provision.filter(|it| !it.is_zero())])
            .completed(defaults)
    }

    /// These defaults with a group's own options laid over them.
    pub fn overlaid(&self, own: &GroupOptions) -> Self {
        let options = Self {
            utilization_threshold: own.utilization_threshold.unwrap_or(self.utilization_threshold),
            gpu_utilization_threshold: own
                .gpu_utilization_threshold
                .unwrap_or(self.gpu_utilization_threshold),
            zero_or_max: own.zero_or_max || self.zero_or_max,
            ignore_daemonsets_utilization: own
                .ignore_daemonsets_utilization
                .unwrap_or(self.ignore_daemonsets_utilization),
            startup_time: own.max_startup_time.map(seconds),
            skip_nodes_with_local_storage: own.protections.local_storage,
            skip_nodes_with_system_pods: own.protections.system_pods,
            cluster_names: strings(&own.cluster_names),
            price_per_hour: own.price,
            ..Self::default()
        };
        options
            .with_times([own.unneeded_time, own.unready_time, own.max_provision_time])
            .completed(self)
    }

    /// These as the answer to a client that sent `defaults`. Cluster Autoscaler 1.36 reads any
    /// options as a start-up time of zero, and then scales up again for each node that registers
    /// unready. So it gets none unless it would see a difference.
    pub fn unless_needless(self, defaults: Option<&Self>) -> Option<Self> {
        let visible = |it: &Self| {
            let thresholds = (it.utilization_threshold, it.gpu_utilization_threshold);
            (thresholds, it.zero_or_max, it.ignore_daemonsets_utilization, it.times())
        };
        // windlass, which reads more, sends both generations.
        let is_only_new = |it: &&Self| it.unneeded_time.is_some() && it.old_unneeded_time.is_none();
        defaults.filter(is_only_new).is_none_or(|it| visible(it) != visible(&self)).then_some(self)
    }

    /// What these change about `defaults`.
    pub fn changes_to(&self, defaults: &Self) -> GroupOptions {
        let ratio = |value: f64, default: f64| (value != default && value >= 0.0).then_some(value);
        let (times, usual) = (self.times(), defaults.times());
        let [unneeded_time, unready_time, max_provision_time] =
            std::array::from_fn(|at| times[at].filter(|_| times[at] != usual[at]));
        let ignore = self.ignore_daemonsets_utilization;
        GroupOptions {
            utilization_threshold: ratio(
                self.utilization_threshold,
                defaults.utilization_threshold,
            ),
            gpu_utilization_threshold: ratio(
                self.gpu_utilization_threshold,
                defaults.gpu_utilization_threshold,
            ),
            unneeded_time,
            unready_time,
            max_provision_time,
            parks: false,
            max_startup_time: self.startup_time.and_then(duration),
            ignore_daemonsets_utilization: (ignore != defaults.ignore_daemonsets_utilization)
                .then_some(ignore),
            zero_or_max: self.zero_or_max,
            protections: Protections {
                local_storage: self.skip_nodes_with_local_storage,
                system_pods: self.skip_nodes_with_system_pods,
            },
            cluster_names: syms(&self.cluster_names),
            price: self.price_per_hour.filter(|price| price.is_finite() && *price >= 0.0),
        }
    }

    fn times(&self) -> Times {
        let new = [self.unneeded_time, self.unready_time, self.provision_time];
        let old = [self.old_unneeded_time, self.old_unready_time, self.old_provision_time];
        or(
            new.map(|time| duration(time?)),
            old.map(|time| Some(Duration::from_nanos(time?.nanoseconds.try_into().ok()?))),
        )
    }

    fn with_times(mut self, times: Times) -> Self {
        let nanoseconds = |time: Duration| pb::Nanoseconds {
            nanoseconds: time.as_nanos().try_into().unwrap_or(i64::MAX),
        };
        [self.unneeded_time, self.unready_time, self.provision_time] =
            times.map(|time| time.map(seconds));
        [self.old_unneeded_time, self.old_unready_time, self.old_provision_time] =
            times.map(|time| time.map(nanoseconds));
        self
    }
}

fn or(first: Times, second: Times) -> Times {
    std::array::from_fn(|at| first[at].or(second[at]))
}

fn seconds(time: Duration) -> pb::Seconds {
    pb::Seconds {
        seconds: time.as_secs().try_into().unwrap_or(i64::MAX),
        nanos: time.subsec_nanos().cast_signed(),
    }
}

/// Capped at the longest that Go can hold, so that adding it to a time cannot overflow.
fn duration(time: pb::Seconds) -> Option<Duration> {
    let nanos = time.seconds.saturating_mul(1_000_000_000).saturating_add(time.nanos.into());
    Some(Duration::from_nanos(nanos.try_into().ok()?))
}
