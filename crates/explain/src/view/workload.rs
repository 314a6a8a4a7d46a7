//! Workloads as people name them, and what a typed name may stand for.

use std::fmt;

use windlass_model::{OwnerKind, Pod, PodKey};

/// What `kubectl` takes in front of a name.
const KINDS: [&str; 14] = [
    "pod",
    "po",
    "deployment",
    "deploy",
    "replicaset",
    "rs",
    "replicationcontroller",
    "rc",
    "statefulset",
    "sts",
    "daemonset",
    "ds",
    "job",
    "cronjob",
];

/// Deployments and CronJobs are not watched, but they name what they own in a fixed way.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Workload<'a> {
    kind: &'a str,
    pub name: &'a str,
}

impl<'a> Workload<'a> {
    pub fn of(pod: &'a Pod) -> Option<Self> {
        let owner = pod.owner.as_ref()?;
        let (stem, suffix) = owner.name.rsplit_once('-').unwrap_or_default();
        let is_hash = || pod.labels.get_str("pod-template-hash").is_some_and(|it| it == suffix);
        let is_minute = suffix.len() == 8 && suffix.bytes().all(|it| it.is_ascii_digit());
        let (kind, name) = match &owner.kind {
            OwnerKind::ReplicaSet if is_hash() => ("Deployment", stem),
            OwnerKind::Job if is_minute => ("CronJob", stem),
            OwnerKind::ReplicaSet => ("ReplicaSet", owner.name.as_str()),
            OwnerKind::ReplicationController => ("ReplicationController", owner.name.as_str()),
            OwnerKind::StatefulSet => ("StatefulSet", owner.name.as_str()),
            OwnerKind::Job => ("Job", owner.name.as_str()),
            OwnerKind::DaemonSet => ("DaemonSet", owner.name.as_str()),
            OwnerKind::Custom(kind) => (kind.as_str(), owner.name.as_str()),
        };
        Some(Self { kind, name })
    }

    /// A pod without a controller stands for itself.
    pub fn name_of(pod: &'a Pod) -> &'a str {
        Self::of(pod).map_or(&pod.key.name, |it| it.name)
    }
}

impl fmt::Display for Workload<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.name)
    }
}

/// `NAME`, `NAMESPACE/NAME`, `KIND/NAME` or `NAMESPACE/KIND/NAME`.
pub(crate) struct TypedName<'a> {
    namespace: Option<&'a str>,
    name: &'a str,
}

/// The closest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Closeness {
    Pod,
    Workload,
    Part,
}

impl<'a> TypedName<'a> {
    /// A word such as `jobs` is a kind unless it `is_namespace`.
    pub fn new(text: &'a str, is_namespace: impl Fn(&str) -> bool) -> Self {
        let is_kind = |word: &str| {
            let word = word.split('.').next().unwrap_or(word).to_ascii_lowercase();
            KINDS.iter().any(|it| *it == word || word.strip_suffix('s') == Some(it))
        };
        let mut parts = text.trim().split(['/', ' ']);
        let name = parts.next_back().unwrap_or_default();
        Self { namespace: parts.next().filter(|it| !is_kind(it) || is_namespace(it)), name }
    }

    /// As `kubectl` would take it.
    pub fn key(&self) -> PodKey {
        PodKey { namespace: self.namespace.unwrap_or("default").into(), name: self.name.into() }
    }

    pub fn is_workload(&self, namespace: &str, names: [Option<&str>; 2]) -> bool {
        names.contains(&Some(self.name)) && self.admits(namespace)
    }

    pub fn closeness(&self, pod: &PodKey, workload: [Option<&str>; 2]) -> Option<Closeness> {
        if self.is_workload(&pod.namespace, workload) && *pod.name != *self.name {
            return Some(Closeness::Workload);
        }
        let is_in = !self.name.is_empty() && pod.name.contains(self.name);
        let closeness = if *pod.name == *self.name { Closeness::Pod } else { Closeness::Part };
        (is_in && self.admits(&pod.namespace)).then_some(closeness)
    }

    fn admits(&self, namespace: &str) -> bool {
        self.namespace.is_none_or(|it| it == namespace)
    }
}

#[cfg(test)]
mod tests {
    use windlass_model::fixtures::{labels, pod};

    use super::*;

    #[test]
    fn a_workload_is_named_as_its_author_named_it() {
        for (kind, owner, hash, name) in [
            (OwnerKind::ReplicaSet, "web-api-5d8f7", "5d8f7", "Deployment web-api"),
            (OwnerKind::ReplicaSet, "web-api", "5d8f7", "ReplicaSet web-api"),
            (OwnerKind::Job, "backup-29453760", "", "CronJob backup"),
            (OwnerKind::Job, "backup-2", "", "Job backup-2"),
        ] {
            let labels = labels(&format!("pod-template-hash={hash}"));
            let pod = Pod { labels, ..pod("p", "cpu=1").owned_by(kind, owner) };
            assert_eq!(Workload::of(&pod).unwrap().to_string(), name);
        }
    }

    #[test]
    fn a_name_is_taken_as_kubectl_and_the_page_write_it() {
        let key = PodKey { namespace: "shop".into(), name: "web-5d8f7-x2".into() };
        let closeness = |text| {
            TypedName::new(text, |it| it == "jobs")
                .closeness(&key, [Some("web"), Some("web-5d8f7")])
        };
        for text in [
            "web",
            " shop/web ",
            "deploy/web",
            "deployment.apps/web",
            "shop/deployments/web",
            "ReplicaSet web-5d8f7",
        ] {
            assert_eq!(closeness(text), Some(Closeness::Workload), "{text}");
        }
        assert_eq!(closeness("pod/web-5d8f7-x2"), Some(Closeness::Pod));
        assert_eq!(closeness("shop/x2"), Some(Closeness::Part));
        assert_eq!(["jobs/web", "", "shop/", "api"].map(closeness), [None; 4]);
    }
}
