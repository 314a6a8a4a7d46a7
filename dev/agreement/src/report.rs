//! What a comparison found, and how hard it tried.

use std::{collections::BTreeMap, fmt};

use windlass_fit::Filter;

use crate::{
    Subject,
    feature::{Feature, Features},
};

/// Filters that can refuse a pod which asks for nothing.
const BINDING_ALL: [Filter; 4] =
    [Filter::Taints, Filter::Cordon, Filter::Resources, Filter::OthersAntiAffinity];

#[derive(Default)]
pub struct Report {
    pub disagreements: Vec<String>,
    pub(crate) clusters: usize,
    pub(crate) cases: usize,
    /// Further pods, on which the scheduler gave up with an error.
    pub(crate) errors: usize,
    has_devices: bool,
    is_1_34: bool,
    /// How many clusters went to a second scheduler, because the first disagreed.
    pub(crate) asked_again: usize,
    pairs: Score,
    filters: BTreeMap<Filter, Score>,
    features: BTreeMap<Feature, Score>,
}

/// Pairs of a pod and a node.
#[derive(Clone, Copy, Default)]
struct Score {
    accepted: usize,
    refused: usize,
}

impl Score {
    fn count(&mut self, accepted: bool) {
        *(if accepted { &mut self.accepted } else { &mut self.refused }) += 1;
    }

    fn is_one_sided(self) -> bool {
        self.accepted == 0 || self.refused == 0
    }
}

impl Report {
    pub(crate) fn about(subject: Subject, is_1_34: bool) -> Self {
        Self { has_devices: !matches!(subject, Subject::General), is_1_34, ..Self::default() }
    }

    fn is_subject(&self, filter: Filter) -> bool {
        self.has_devices == (filter == Filter::Devices)
    }

    /// A refusal counts for the filter that gave it. An acceptance counts for the filters that
    /// the pair gave work to.
    pub(crate) fn count(&mut self, pod: &Features, node: &Features, refuser: Option<Filter>) {
        let decided = |filter: Filter| match refuser {
            Some(refuser) => filter == refuser,
            None => BINDING_ALL.contains(&filter) || pod.iter().any(|it| it.filter() == filter),
        };
        let features: Vec<_> = pod.union(node).filter(|it| decided(it.filter())).collect();
        let mut filters: Vec<_> = features.iter().map(|it| it.filter()).chain(refuser).collect();
        filters.dedup();

        let accepted = refuser.is_none();
        self.pairs.count(accepted);
        features.into_iter().for_each(|it| self.features.entry(*it).or_default().count(accepted));
        filters.into_iter().for_each(|it| self.filters.entry(it).or_default().count(accepted));
    }

    /// The filters that never accepted or never refused.
    pub fn one_sided_filters(&self) -> Vec<String> {
        let filters = by_filter().map(|(filter, _)| filter).filter(|it| self.is_subject(*it));
        filters.filter(|it| self.filter(*it).is_one_sided()).map(|it| name(it).into()).collect()
    }

    pub fn one_sided_features(&self) -> Vec<String> {
        let is_generated = |it: Feature| match it {
            Feature::DistinctAttribute | Feature::IncompletePool | Feature::Partitions => {
                !self.is_1_34
            }
            Feature::DeviceTaintRule => self.is_1_34,
            _ => true,
        };
        let features =
            Feature::ALL.iter().filter(|it| self.is_subject(it.filter()) && is_generated(**it));
        features
            .filter(|it| self.feature(**it).is_one_sided())
            .map(|it| format!("{it:?}"))
            .collect()
    }

    pub fn summary(&self) -> String {
        let Self {
            cases, errors, clusters, asked_again, pairs: Score { accepted, refused }, ..
        } = self;
        format!(
            "{cases} cases in {clusters} clusters, {accepted} nodes accepted, {refused} refused, \
             {} disagreements, {asked_again} clusters asked again, {errors} more pods met errors",
            self.disagreements.len()
        )
    }

    fn filter(&self, filter: Filter) -> Score {
        self.filters.get(&filter).copied().unwrap_or_default()
    }

    fn feature(&self, feature: Feature) -> Score {
        self.features.get(&feature).copied().unwrap_or_default()
    }
}

fn by_filter() -> impl Iterator<Item = (Filter, &'static [Feature])> {
    Feature::ALL.chunk_by(|a, b| a.filter() == b.filter()).map(|chunk| (chunk[0].filter(), chunk))
}

fn name(filter: Filter) -> &'static str {
    match filter {
        Filter::Unevaluated => "unevaluated constraint",
        Filter::NodeRemoved => "node removal",
        Filter::Claims => "claims",
        Filter::NodeAffinity => "node affinity",
        Filter::Taints => "taints",
        Filter::Cordon => "cordon",
        Filter::VolumeBinding => "volume binding",
        Filter::VolumeZone => "volume zone",
        Filter::Resources => "resources",
        Filter::Ports => "host ports",
        Filter::Disks => "inline disks",
        Filter::SinglePodClaims => "ReadWriteOncePod",
        Filter::AttachLimits => "attach limits",
        Filter::AntiAffinity => "pod anti-affinity",
        Filter::OthersAntiAffinity => "other pods' anti-affinity",
        Filter::Affinity => "pod affinity",
        Filter::Spread => "topology spread",
        Filter::Devices => "devices",
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.disagreements.iter().try_for_each(|it| writeln!(f, "{it}\n"))?;
        writeln!(f, "{:<28}{:>9}{:>9}", "filter, feature", "accepted", "refused")?;
        let mut row = |name: String, Score { accepted, refused }| {
            writeln!(f, "{name:<28}{accepted:>9}{refused:>9}")
        };
        for (filter, features) in by_filter() {
            row(name(filter).into(), self.filter(filter))?;
            features.iter().try_for_each(|it| row(format!("  {it:?}"), self.feature(*it)))?;
        }
        f.write_str(&self.summary())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_filter_is_one_sided_until_it_has_refused_and_let_through_a_pod_that_concerns_it() {
        let (plain, with_port) = (Features::new(), Features::from([Feature::HostPort]));
        let is_one_sided =
            |report: &Report| report.one_sided_filters().contains(&"host ports".into());
        let mut report = Report::default();
        report.count(&with_port, &plain, Some(Filter::Ports));
        report.count(&with_port, &plain, Some(Filter::Taints));
        report.count(&plain, &plain, None);
        assert!(is_one_sided(&report));
        report.count(&with_port, &plain, None);
        assert!(!is_one_sided(&report));
    }
}
