//! Runs a scenario under Cluster Autoscaler's flags, and answers questions about the run.

use std::{collections::BTreeSet, fmt, time::Duration};

use windlass_engine::Settings;
use windlass_model::{ClusterState, Node, PodKey, names};
use windlass_sim::{Fact, Recording, Report, Scenario, Write, record};

pub struct Run {
    pub report: Report,
    /// As it was at the end.
    pub cluster: ClusterState,
    history: Vec<(Duration, Fact)>,
}

/// Fails if the run breaks a safety promise. A failing test shows the timeline.
#[track_caller]
pub fn simulate(scenario: &Scenario, flags: &str) -> Run {
    simulate_with(scenario, flags, |_| {})
}

/// The same, with settings that no flag gives.
#[track_caller]
pub fn simulate_with(scenario: &Scenario, flags: &str, edit: fn(&mut Settings)) -> Run {
    let words =
        ["--cloud-provider=aws", "--nodes=0:1:any"].into_iter().chain(flags.split_whitespace());
    let flags = windlass_flags::parse(&words.map(String::from).collect::<Vec<_>>()).unwrap();
    let mut settings = flags.settings();
    edit(&mut settings);
    let Recording { report, history, cluster } = record(scenario, settings);
    let run = Run { report, cluster, history };
    println!("{run}");
    assert_eq!(run.report.violations, []);
    run
}

impl Run {
    /// The facts that `pick` takes, each with its time.
    pub fn find<T>(&self, pick: impl Fn(&Fact) -> Option<T>) -> Vec<(Duration, T)> {
        self.history.iter().filter_map(|(at, fact)| Some((*at, pick(fact)?))).collect()
    }

    /// The writes that the cloud carried out on a group.
    pub fn writes(&self, group: &str) -> Vec<(Duration, Write)> {
        self.find(|fact| match fact {
            Fact::WriteLanded(id, write) if id == group => Some(write.clone()),
            _ => None,
        })
    }

    /// The sizes that a group was grown to.
    pub fn grows(&self, group: &str) -> Vec<u32> {
        let size = |(_, write)| if let Write::Grow(to) = write { Some(to) } else { None };
        self.writes(group).into_iter().filter_map(size).collect()
    }

    /// A group's desired size at the end.
    pub fn size(&self, group: &str) -> u32 {
        self.report.groups.iter().find(|it| it.id == group).unwrap().desired_at_end
    }

    pub fn node(&self, name: &str) -> Option<&Node> {
        self.cluster.nodes.get(&windlass_model::Sym::new(name)).map(|node| &**node)
    }

    /// When a node was first tainted for removal.
    pub fn tainted_at(&self, node: &str) -> Option<Duration> {
        let taints = self.find(|fact| match fact {
            Fact::Marked(name, marks) if name == node => {
                marks.taint(names::DELETION_TAINT).map(drop)
            }
            _ => None,
        });
        taints.first().map(|(at, ())| *at)
    }

    /// When each pod was evicted.
    pub fn evictions(&self) -> Vec<(Duration, PodKey)> {
        self.find(|fact| if let Fact::Evicted(pod) = fact { Some(pod.clone()) } else { None })
    }

    /// When a group's instances were ended, and whether the cloud was to start another.
    pub fn removals(&self, group: &str) -> Vec<(Duration, bool)> {
        let removal = |(at, write)| {
            if let Write::Remove { replace, .. } = write { Some((at, replace)) } else { None }
        };
        self.writes(group).into_iter().filter_map(removal).collect()
    }

    /// The fewest pods of a workload that were ready at any time after the start.
    pub fn fewest_ready(&self, workload: &str) -> usize {
        let (mut ready, mut fewest) = (BTreeSet::new(), usize::MAX);
        for (at, fact) in &self.history {
            match fact {
                Fact::Pod { pod, ready: true } if pod.termination.is_none() => {
                    ready.extend(pod.key.name.starts_with(workload).then_some(&pod.key));
                }
                Fact::Pod { pod, .. } => _ = ready.remove(&pod.key),
                Fact::PodGone(key) => _ = ready.remove(key),
                _ => {}
            }
            fewest = if at.is_zero() { ready.len() } else { fewest.min(ready.len()) };
        }
        fewest
    }

    /// The most nodes that had our deletion taint at once, while their instances ran.
    pub fn most_drains(&self) -> usize {
        let (mut tainted, mut most) = (BTreeSet::new(), 0);
        for (_, fact) in &self.history {
            match fact {
                Fact::Marked(name, marks) if marks.taint(names::DELETION_TAINT).is_some() => {
                    _ = tainted.insert(name.as_str())
                }
                Fact::Marked(name, _) => _ = tainted.remove(name.as_str()),
                Fact::WriteLanded(_, Write::Remove { instance, .. }) => {
                    _ = tainted.remove(&instance["i-".len()..])
                }
                _ => {}
            }
            most = most.max(tainted.len());
        }
        most
    }

    /// How many instances a group has launched.
    pub fn launched(&self, group: &str) -> u32 {
        self.report.groups.iter().find(|it| it.id == group).unwrap().nodes.launched
    }

    #[track_caller]
    pub fn assert_served_within(&self, time: Duration) {
        let pods = &self.report.pods;
        assert!(pods.still_waiting == 0 && pods.max_seconds <= time.as_secs_f64(), "{pods:?}");
        assert_eq!(self.report.stalls, []);
    }

    /// Why a node was still there at the end.
    pub fn reason(&self, node: &str) -> &str {
        let mut reasons = self.report.remaining_nodes.iter();
        &reasons.find(|it| it.names.iter().any(|it| it == node)).unwrap().reason
    }

    /// Why the pods that were still pending at the end were so.
    pub fn why_pending(&self) -> String {
        Vec::from_iter(self.report.pending_pods.iter().map(|it| it.reason.as_str())).join("\n")
    }

    /// One of the report's counts.
    pub fn count(&self, what: &str) -> u64 {
        self.report.counts.get(what).copied().unwrap_or(0)
    }

    /// Whether the timeline or an Event has these words.
    pub fn says(&self, words: &str) -> bool {
        self.report.timeline.iter().any(|entry| entry.text.contains(words))
            || self.report.events.iter().any(|event| event.message.contains(words))
    }
}

impl fmt::Display for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.report.timeline.iter().try_for_each(|entry| writeln!(f, "{entry}"))?;
        self.report.events.iter().try_for_each(|it| {
            writeln!(f, "{:.0}s {} {}: {}", it.at_seconds, it.object, it.reason, it.message)
        })
    }
}
