//! Small clusters and pending pods as Kubernetes JSON.
//!
//! Names and amounts come from short lists, so that pods often meet, tie and just miss.

mod affinity;
mod claims;
mod containers;
mod devices;
mod nodes;
mod resource_claims;
mod volumes;

use std::{collections::BTreeMap, mem};

use serde_json::{Value, json};

use crate::{
    dice::Dice,
    feature::{Feature, Features},
};

/// The scheduler cannot translate a regional GCE disk whose zones have names of another form.
const ZONES: [&str; 3] = ["far-north-a", "far-north-b", "far-north-c"];
const APPS: [&str; 3] = ["web", "db", "cache"];
const NAMESPACES: [&str; 3] = ["red", "blue", "plain"];
/// Lets a namespace's claims ask for it.
const ADMIN_ACCESS: &str = "resource.kubernetes.io/admin-access";

/// What the cases are about.
#[derive(Clone, Copy)]
pub enum Subject<'a> {
    /// Every filter but that of devices.
    General,
    /// Every pod wants devices, and some have other constraints too.
    Devices,
    /// The same, with the DeviceClasses, ResourceSlices and claims among these manifests.
    Drivers(&'a [Value]),
}

/// One kind of constraint, with the chances in percent that a bound and a pending pod have it.
#[derive(Clone, Copy)]
struct Theme {
    bound: u32,
    pending: u32,
    add: fn(&mut Generator, &mut Value),
}

const THEMES: [Theme; 9] = [
    Theme { bound: 20, pending: 20, add: Generator::large_containers },
    Theme { bound: 25, pending: 15, add: Generator::host_port },
    Theme { bound: 0, pending: 10, add: Generator::node_selector },
    Theme { bound: 0, pending: 13, add: Generator::node_affinity },
    Theme { bound: 5, pending: 15, add: Generator::affinity },
    Theme { bound: 12, pending: 15, add: Generator::anti_affinity },
    Theme { bound: 0, pending: 30, add: Generator::spread },
    Theme { bound: 25, pending: 12, add: Generator::inline_disk },
    Theme { bound: 33, pending: 30, add: Generator::claims },
];

pub struct Sample {
    /// In the order in which they are to be created.
    pub objects: Vec<Value>,
    /// Those of each node and pending pod, by its name.
    pub features: BTreeMap<String, Features>,
    /// It needs DRAConsumableCapacity.
    pub shares_devices: bool,
}

/// The names and labels of the namespaces that every sample uses.
pub fn namespaces() -> impl Iterator<Item = (&'static str, Value)> {
    NAMESPACES.into_iter().zip([
        json!({"team": "red", ADMIN_ACCESS: "true"}),
        json!({"team": "blue"}),
        json!({}),
    ])
}

/// The other objects that every sample uses.
pub fn fixtures(subject: Subject) -> Vec<Value> {
    [claims::classes(), vec![containers::runtime_class()], devices::classes(subject)].concat()
}

/// kube-scheduler 1.34 has faults that later releases mend, and a sample for it stays clear of them: see
/// `docs/scheduler-agreement.md`.
pub fn sample(mut dice: Dice, subject: Subject, is_for_1_34: bool, pending_pods: usize) -> Sample {
    let nodes = (0..dice.between(4, 8)).map(|index| format!("node-{index}")).collect();
    let is_general = matches!(subject, Subject::General);
    // With every theme in every cluster, the first filters would refuse most pods and hide the
    // rest.
    let mut themes = THEMES.map(|theme| {
        let weight = dice.pick(if is_general { &[0, 0, 1, 1, 3] } else { &[0, 0, 0, 0, 1] });
        Theme { bound: theme.bound * weight, pending: theme.pending * weight, ..theme }
    });
    // With DRAExtendedResource, 1.34 overlooks that a node has no huge pages.
    if is_for_1_34 && !is_general {
        themes[0].pending = 0;
    }
    let shares_devices =
        matches!(subject, Subject::Devices) && dice.percent(if is_for_1_34 { 30 } else { 80 });
    let mut generator = Generator {
        dice,
        themes,
        nodes,
        sample: Sample { objects: Vec::new(), features: BTreeMap::new(), shares_devices },
        noted: Features::new(),
        shared_claims: Vec::new(),
        dependents: Vec::new(),
        stock: devices::Stock::of(subject),
        is_for_1_34,
    };
    for name in generator.nodes.clone() {
        generator.node(&name);
    }
    generator.storage();
    if !is_general {
        generator.devices();
    }
    for index in 0..generator.dice.between(2, 3 * generator.nodes.len()) {
        generator.bound_pod(&format!("bound-{index}"));
    }
    for index in 0..pending_pods {
        generator.pending_pod(&format!("pending-{index}"));
    }
    generator.sample
}

struct Generator {
    dice: Dice,
    themes: [Theme; THEMES.len()],
    nodes: Vec<String>,
    sample: Sample,
    /// The features of the object that is being made.
    noted: Features,
    shared_claims: Vec<volumes::SharedClaim>,
    /// Objects to create after the pod that is being made, as they may need its uid.
    dependents: Vec<Value>,
    stock: devices::Stock,
    is_for_1_34: bool,
}

impl Generator {
    fn bound_pod(&mut self, name: &str) {
        let node = self.any_node();
        let mut pod = self.pod(name);
        pod["spec"]["nodeName"] = node.as_str().into();
        for theme in self.themes {
            self.maybe(theme.bound, &mut pod, theme.add);
        }

        // What the pod leaves on its node is another matter than what it asked for itself.
        let repels = mem::take(&mut self.noted).contains(&Feature::AntiAffinity);
        self.noted.extend(repels.then_some(Feature::OthersAntiAffinity));
        self.maybe(25, &mut pod, Self::resize);
        if self.with(15, Feature::TerminatingPod) {
            start_deleting(&mut pod);
        }
        if pod["status"].is_null() && self.dice.percent(5) {
            pod["status"]["phase"] = self.dice.pick(&["Succeeded", "Failed"]).into();
            self.noted.clear();
        }
        self.sample.objects.push(pod);
        self.sample.objects.append(&mut self.dependents);
        self.credit(&node);
    }

    fn pending_pod(&mut self, name: &str) {
        let mut pod = self.pod(name);
        self.maybe(55, &mut pod, Self::tolerations);
        for theme in self.themes {
            self.maybe(theme.pending, &mut pod, theme.add);
        }
        if self.stock.is_wanted {
            self.want_devices(&mut pod);
        }
        self.sample.objects.push(pod);
        self.sample.objects.append(&mut self.dependents);
        self.credit(name);
    }

    fn pod(&mut self, name: &str) -> Value {
        let mut pod = object("v1", "Pod", name);
        let namespace = if self.dice.percent(65) { "red" } else { self.dice.pick(&NAMESPACES) };
        pod["metadata"]["namespace"] = namespace.into();
        let choices =
            [(90, "app", &APPS[..]), (50, "tier", &["front", "back"]), (70, "rev", &["1", "2"])];
        for (chance, key, values) in choices {
            if self.dice.percent(chance) {
                pod["metadata"]["labels"][key] = self.dice.pick(values).into();
            }
        }
        pod["spec"]["automountServiceAccountToken"] = false.into();
        pod["spec"]["containers"] = json!([self.small_container()]);
        pod
    }

    fn maybe(&mut self, chance: u32, pod: &mut Value, add: fn(&mut Self, &mut Value)) {
        if self.dice.percent(chance) {
            add(self, pod);
        }
    }

    /// Decides whether the object has a feature, and notes it if so.
    fn with(&mut self, chance: u32, feature: Feature) -> bool {
        let chosen = self.dice.percent(chance);
        self.noted.extend(chosen.then_some(feature));
        chosen
    }

    fn note(&mut self, feature: Feature) {
        self.noted.insert(feature);
    }

    /// Hands the noted features to a node or a pending pod.
    fn credit(&mut self, name: &str) {
        self.sample.features.entry(name.to_owned()).or_default().append(&mut self.noted);
    }

    fn any_node(&mut self) -> String {
        self.dice.pick(&self.nodes)
    }

    fn some(&mut self, most: usize, mut make: impl FnMut(&mut Self) -> Value) -> Value {
        (0..self.dice.between(1, most)).map(|_| make(self)).collect()
    }

    fn some_of(&mut self, choices: &[&str]) -> Value {
        let first = self.dice.between(0, choices.len() - 1);
        choices.iter().cycle().skip(first).take(self.dice.between(1, 2)).copied().collect()
    }
}

fn object(api_version: &str, kind: &str, name: &str) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}})
}

fn storage_object(kind: &str, name: &str) -> Value {
    object("storage.k8s.io/v1", kind, name)
}

fn push(list: &mut Value, item: Value) {
    match list {
        Value::Array(items) => items.push(item),
        _ => *list = json!([item]),
    }
}

/// An object with a finalizer is deleted as soon as it is loaded, and stays.
fn start_deleting(object: &mut Value) {
    object["metadata"]["finalizers"] = json!(["example.com/hold"]);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_seed_gives_the_same_cluster_again_and_its_next_cluster_differs() {
        let objects = |stream| sample(Dice::new(7, stream), Subject::Devices, false, 10).objects;
        assert_eq!(objects(0), objects(0));
        assert_ne!(objects(0), objects(1));
    }
}
