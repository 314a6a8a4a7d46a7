//! A cluster, its groups and a planner's memory, with a clock that the test turns.

use std::{sync::Arc, time::Duration};

use windlass_model::{
    Change, ClusterState, Controller, DaemonSet, DeclaredTemplate, Group, Kind, Node, Object,
    OwnerKind, Pause, Pdb, Pod, Selector, Timestamp, Zone, fixtures, names,
};
use windlass_plan::{Action, Expander, NodeVerdict, Outcome, Plan, PodOutcome, Settings};
use windlass_planner::{ExpanderChain, KnownGroup, Memory, Moment, Now, Priorities, Snapshot};

pub const SMALL: &str = "cpu=4,memory=16Gi";
pub const LARGE: &str = "cpu=16,memory=64Gi";
/// Fixtures are dated 1970, so at the start of a test they are a day old.
const START: Duration = Duration::from_secs(24 * 60 * 60);

pub const fn minutes(count: u64) -> Duration {
    Duration::from_secs(60 * count)
}

pub struct Setting {
    pub cluster: ClusterState,
    pub groups: Vec<Group>,
    pub settings: Settings,
    pub expanders: Vec<Expander>,
    pub priorities: Option<Priorities>,
    pub pause: Pause,
    pub cluster_unchanged: bool,
    pub watches_current: bool,
    pub memory: Memory,
    pub uptime: Duration,
}

impl Setting {
    pub fn new(groups: impl IntoIterator<Item = Group>) -> Self {
        let web = Controller {
            wanted_at_once: 0,
            kind: OwnerKind::ReplicaSet,
            namespace: "default".into(),
            name: "web".into(),
            replicas: 2,
            job: None,
        };
        Self {
            cluster: ClusterState::from_iter([Object::Controller(web)]),
            groups: groups.into_iter().collect(),
            settings: Settings::default(),
            expanders: vec![Expander::LeastWaste],
            priorities: None,
            pause: Pause::None,
            cluster_unchanged: false,
            watches_current: true,
            memory: Memory::default(),
            uptime: Duration::ZERO,
        }
    }

    pub fn put(&mut self, object: impl Into<Object>) -> &mut Self {
        self.cluster.put(object.into());
        self
    }

    /// Replicas of a pod, named `NAME-0` and so on.
    pub fn replicas(&mut self, count: usize, pod: Pod) -> &mut Self {
        for index in 0..count {
            let mut replica = pod.clone();
            replica.key.name = format!("{}-{index}", pod.key.name).into();
            self.put(replica);
        }
        self
    }

    pub fn group(&mut self, id: &str) -> &mut Group {
        self.groups.iter_mut().find(|group| group.id == id).unwrap()
    }

    /// Adds a node and its instance, raising the desired size if that is needed.
    pub fn join(&mut self, group: &str, node: Node) -> &mut Self {
        let group = self.group(group);
        group.instances.push(fixtures::instance(&node.name));
        group.desired = group.desired.max(group.live_count());
        self.put(node)
    }

    /// Takes a node and its instance away.
    pub fn lose(&mut self, group: &str, name: &str) -> &mut Self {
        let group = self.group(group);
        group.instances.retain(|instance| instance.id != name);
        group.desired -= 1;
        self.cluster
            .apply(Change::Delete(Kind::Node, Object::from(fixtures::node(name, "")).key()));
        self
    }

    pub fn now(&self) -> Now {
        let wall = Timestamp::UNIX_EPOCH + START + self.uptime;
        Now { wall, moment: Moment::after_start(self.uptime) }
    }

    /// Plans, and lets every grow succeed at once.
    pub fn plan(&mut self) -> Planned {
        self.uptime += Duration::from_millis(1);
        let now = self.now();
        let known =
            |group: &Group| KnownGroup { group: group.clone(), read_at: now.moment, error: None };
        let groups: Vec<_> = self.groups.iter().map(known).collect();
        let (cluster, watches_current, pause) = (&self.cluster, self.watches_current, self.pause);
        let cluster_unchanged = self.cluster_unchanged;
        let snapshot = Snapshot {
            cluster,
            cluster_unchanged,
            watches_current,
            groups: &groups,
            prices: &Default::default(),
            pause,
        };
        let mut chooser = ExpanderChain::new(&self.expanders, self.priorities.as_ref(), 1);
        let plan =
            windlass_planner::plan(&snapshot, &mut self.memory, &self.settings, now, &mut chooser);
        for action in &plan.actions {
            if let Action::Grow(growth) = action {
                self.group(&growth.group).desired = growth.to;
                self.memory.record(
                    Outcome::Grown { group: growth.group.clone(), launch: growth.launch },
                    now,
                );
            }
        }
        Planned(plan)
    }

    /// Plans now to start the timers, and again after a while.
    pub fn plan_after(&mut self, time: Duration) -> Planned {
        self.plan();
        self.uptime += time;
        self.plan()
    }
}

pub struct Planned(pub Plan);

impl Planned {
    /// `a+2 b+1`
    pub fn bought(&self) -> String {
        self.list(|action| match action {
            Action::Grow(it) => Some(format!("{}+{}", it.group, it.to - it.from)),
            _ => None,
        })
    }

    /// The nodes and stray instances whose removal starts.
    pub fn removed(&self) -> String {
        self.list(|action| match action {
            Action::RemoveNode(removal) => Some(removal.node.name.to_string()),
            Action::RemoveInstance(removal) => Some(removal.instance.id.to_string()),
            _ => None,
        })
    }

    pub fn list(&self, pick: impl Fn(&Action) -> Option<String>) -> String {
        let mut items: Vec<_> = self.0.actions.iter().filter_map(pick).collect();
        items.sort();
        items.join(" ")
    }

    pub fn answer(&self, pod: &str) -> &PodOutcome {
        let mut reports = self.0.pods.iter();
        &reports.find(|it| it.pods.iter().any(|it| &*it.key.name == pod)).unwrap().answer
    }

    pub fn verdict(&self, node: &str) -> &NodeVerdict {
        &self.0.nodes.iter().find(|report| report.node.name == node).unwrap().verdict
    }
}

pub fn defined(mut group: Group, edit: impl FnOnce(&mut DeclaredTemplate)) -> Group {
    redefine(&mut group, edit);
    group
}

pub fn redefine(group: &mut Group, edit: impl FnOnce(&mut DeclaredTemplate)) {
    edit(Arc::make_mut(group.template.as_mut().unwrap()));
}

pub fn labelled(group: Group, labels: &str) -> Group {
    defined(group, |template| template.labels = fixtures::labels(labels))
}

pub fn in_zones(group: Group, zones: &str) -> Group {
    let zone = |name: &str| Zone {
        name: name.into(),
        labels: [(names::ZONE, name)].into_iter().collect(),
    };
    defined(group, |template| template.zones = zones.split(',').map(zone).collect())
}

pub fn selecting(pod: Pod, labels: &str) -> Pod {
    pod.shaped(|shape| shape.node_selector = Selector::from(&fixtures::labels(labels)))
}

pub fn daemon_set(name: &str, requests: &str) -> Object {
    let pod = Arc::new(fixtures::pod(name, requests).owned_by(OwnerKind::DaemonSet, name));
    Object::DaemonSet(DaemonSet { namespace: "default".into(), name: name.into(), pod })
}

pub fn pdb(name: &str, labels: &str, disruptions_allowed: u32) -> Object {
    let selector = Some(Selector::from(&fixtures::labels(labels)));
    Object::Pdb(Pdb {
        namespace: "default".into(),
        name: name.into(),
        selector,
        disruptions_allowed,
        lets_unready_go: false,
        wants_every_pod: false,
    })
}

pub fn priced(mut group: Group, per_hour: f64) -> Group {
    group.options.price = Some(per_hour);
    group
}
