//! The starting state, and what the operator does to it.

use std::sync::Arc;

use rand::seq::IndexedRandom;
use windlass_model::{
    Kind, Labels, Namespace, Node, Object, ObjectKey, OwnerKind, Pause, Pod, PodKey, Sym, names,
};
use windlass_plan::counted;

use super::{World, pods::Cause};
use crate::{Fact, Manifest, NodeRef, PdbRule, PdbSpec, Portion, Scenario, Source, Step, Workload};

impl World {
    pub(super) fn set_up(&mut self, scenario: &Scenario) {
        // Groups look for their Nodes, claims for classes and zones, and pods for all of these.
        let stage = |manifest: &Manifest| match manifest {
            Manifest::Object(Object::Pvc(_)) => 1,
            Manifest::Object(Object::Pod(_) | Object::ProvisioningRequest(_)) => 2,
            _ => 0,
        };
        for now in 0..3 {
            for manifest in scenario.objects.iter().filter(|it| stage(it) == now) {
                self.apply(manifest.clone());
            }
            if now == 0 {
                scenario.groups.iter().for_each(|group| self.define_group(group));
            }
        }
        for (at, step) in scenario.changes.iter().cloned() {
            self.after(at, move |world| world.take_step(step));
        }
        for fault in scenario.faults.iter().cloned() {
            self.after(fault.at, move |world| world.begin_fault(fault));
        }
    }

    pub(super) fn take_step(&mut self, step: Step) {
        let text = self.try_step(step).unwrap_or_else(|missing| format!("skipped: no {missing}"));
        self.note(Source::Change, text);
    }

    /// Says what was done, or what was missing.
    fn try_step(&mut self, step: Step) -> Result<String, String> {
        match step {
            Step::Apply(manifest) => {
                let text = format!("apply {}", describe(&manifest));
                self.apply(manifest);
                Ok(text)
            }
            Step::Delete(kind, key) => match self.delete_object(kind, &key) {
                true => Ok(format!("delete {key}")),
                false => Err(format!("object {key}")),
            },
            Step::Scale { workload: key, replicas } => {
                let workload = self.workloads.named(&key).ok_or(format!("workload {key}"))?;
                self.apply_workload(Workload { replicas, ..Workload::clone(workload) });
                Ok(format!("scale {key} to {replicas}"))
            }
            Step::Cordon { node, cordoned } => {
                let name = self.pick_node(&node)?;
                if self.cluster.nodes[&name].marks.cordoned != cordoned {
                    self.record(Fact::OperatorCordoned(name.clone(), cordoned));
                    self.edit_node(&name, |node| node.marks.cordoned = cordoned);
                }
                Ok(format!("{} {name}", if cordoned { "cordon" } else { "uncordon" }))
            }
            Step::Annotate { node, key, value } => {
                let name = self.pick_node(&node)?;
                self.edit_node(&name, |node| annotate(node, &key, value.clone()));
                let change = value.map_or("-".into(), |value| format!("={value}"));
                Ok(format!("annotate {name} {key}{change}"))
            }
            Step::Taint { node, taint, on } => {
                let name = self.pick_node(&node)?;
                self.edit_node(&name, |node| {
                    node.marks.taints.retain(|it| it.key != taint.key);
                    node.marks.taints.extend(on.then(|| taint.clone()));
                });
                Ok(format!("taint {name} {taint}{}", if on { "" } else { "-" }))
            }
            Step::CallOff(how) => {
                self.call_offs.push(how);
                Ok("watch for a drain to call off".into())
            }
            Step::Pause(pause) => Ok(self.pause(pause).into()),
            Step::Resize { group, desired } => match self.resize(&group, |_| desired) {
                Some(size) => Ok(format!("resize {group} to {size}")),
                None => Err(format!("group {group}")),
            },
            Step::NewImage(group) if self.change_image(&group) => {
                Ok(format!("give {group} a new image"))
            }
            Step::NewImage(group) => Err(format!("group {group}")),
            Step::Define(spec) => {
                self.define_group(&spec);
                Ok(format!("define the group {}", spec.group.id))
            }
        }
    }

    fn apply(&mut self, manifest: Manifest) {
        match manifest {
            Manifest::Workload(it) if it.cron.is_some() => self.apply_cron_job(it),
            Manifest::Workload(workload) => self.apply_workload(workload),
            Manifest::Pdb(pdb) => self.apply_budget(pdb),
            Manifest::Object(Object::Node(node)) => self.apply_node(Arc::unwrap_or_clone(node)),
            Manifest::Object(Object::Pod(pod)) => self.apply_pod(Arc::unwrap_or_clone(pod)),
            Manifest::Object(Object::Pvc(claim)) => self.put_claim(claim),
            Manifest::Object(Object::Controller(controller)) => self.put_controller(controller),
            Manifest::Object(Object::DaemonSet(set)) => {
                self.apply_workload(Workload::new(OwnerKind::DaemonSet, set.name, 0, set.pod));
            }
            Manifest::Object(Object::Pdb(pdb)) => self.apply_budget(PdbSpec {
                key: ObjectKey::new(&pdb.namespace, &pdb.name),
                selector: pdb.selector,
                rule: PdbRule::MaxUnavailable(Portion::Pods(pdb.disruptions_allowed)),
                always_allow_unready: pdb.lets_unready_go,
            }),
            Manifest::Object(Object::Namespace(namespace)) => self.put_namespace(namespace),
            Manifest::Template(pod) => self.apply_template(pod),
            Manifest::Object(Object::Buffer(buffer)) => self.apply_buffer(&buffer),
            Manifest::Object(Object::ProvisioningRequest(it)) => {
                self.apply_request(Arc::unwrap_or_clone(it))
            }
            Manifest::Object(Object::DeviceClass(mut class)) => {
                if !self.setting_up {
                    class.created = self.time();
                }
                class
                    .extended_resource
                    .iter()
                    .for_each(|it| self.record(Fact::ServedByDra(it.clone())));
                self.put(class.into());
            }
            Manifest::Object(Object::CapacityQuota(quota)) => {
                self.record(Fact::Quota(quota.name.clone(), Some(quota.clone())));
                self.put(Object::CapacityQuota(quota));
            }
            Manifest::Object(Object::PodGroup(group)) => {
                self.record(Fact::PodGroup(group.clone()));
                self.put(group.into());
            }
            Manifest::Object(other) => self.put(other),
        }
    }

    fn apply_node(&mut self, node: Node) {
        if node.marks.cordoned && node.marks.taint(names::DELETION_TAINT).is_none() {
            self.record(Fact::OperatorCordoned(node.name.clone(), true));
        }
        if !node.conditions.ready {
            self.silence(&node.name, std::time::Duration::ZERO);
        }
        self.put_node(node);
    }

    fn apply_pod(&mut self, mut pod: Pod) {
        if let Some(earlier) = self.pods.get_mut(&pod.key) {
            earlier.unwanted = true;
            self.remove_pod(&pod.key);
        }
        if !self.setting_up {
            pod = Pod { node: pod.node.clone(), ..self.fresh_pod(&pod, pod.key.clone()) };
        }
        // The model drops the pin of a DaemonSet's pod, so its controller makes it anew.
        if pod.node.is_some() || !pod.is_daemon() {
            self.add_pod(pod, None);
        }
    }

    /// Tells whether there was such an object.
    fn delete_object(&mut self, kind: Kind, key: &ObjectKey) -> bool {
        match kind {
            Kind::Node => return self.delete_node(&key.name),
            Kind::Pod => {
                let key = PodKey { namespace: key.namespace.clone(), name: (*key.name).into() };
                let Some(pod) = self.pods.get_mut(&key) else { return false };
                pod.unwanted = true;
                self.stop_pod(&key, None, Cause::Deletion);
                return true;
            }
            Kind::Job if self.delete_cron_job(key) => return true,
            Kind::Pdb => self.delete_budget(key),
            Kind::PodGroup => {
                return Kind::POD_GROUPS.map(|it| self.delete(it, key.clone())).contains(&true);
            }
            Kind::CapacityQuota => self.record(Fact::Quota(key.name.clone(), None)),
            Kind::ProvisioningRequest => self.record(Fact::RequestGone(key.clone())),
            Kind::DaemonSet => self.delete_workload(&(OwnerKind::DaemonSet, key.clone())),
            Kind::Namespace if key.name == self.namespace => self.record(Fact::Paused(Pause::None)),
            _ => kind.owner().into_iter().for_each(|it| self.delete_workload(&(it, key.clone()))),
        }
        self.delete(kind, key.clone())
    }

    fn pause(&mut self, pause: Pause) -> &'static str {
        let known = self.cluster.namespaces.get(&self.namespace);
        let labels = known.map_or_else(Labels::default, |namespace| namespace.labels.clone());
        self.put_namespace(Namespace { name: self.namespace.clone(), labels, pause });
        match pause {
            Pause::None => "resume",
            Pause::ScaleDown => "pause scale-down",
            Pause::All => "pause everything",
        }
    }

    fn put_namespace(&mut self, namespace: Namespace) {
        if namespace.name == self.namespace {
            self.record(Fact::Paused(namespace.pause));
        }
        self.put(Object::Namespace(namespace));
    }

    /// The node meant, or what is missing.
    pub(super) fn pick_node(&mut self, node: &NodeRef) -> Result<Sym, String> {
        match node {
            NodeRef::Named(name) if self.cluster.nodes.contains_key(name) => Ok(name.clone()),
            NodeRef::Named(name) => Err(format!("node {name}")),
            NodeRef::Any(group) => {
                let belongs = |name: &&Sym| {
                    group.is_none() || self.instance_of(name).map(|(id, _)| id) == *group
                };
                let names: Vec<_> = self.cluster.nodes.keys().filter(belongs).cloned().collect();
                names.choose(&mut self.rng).cloned().ok_or("node to choose from".into())
            }
        }
    }
}

fn annotate(node: &mut Node, key: &Sym, value: Option<Sym>) {
    let others = node.marks.annotations.filtered(|known, _| known != key);
    node.marks.annotations = match value.filter(|_| names::is_kept_node_annotation(key)) {
        Some(value) => others.with(key.clone(), value),
        None => others,
    };
}

fn describe(manifest: &Manifest) -> String {
    match manifest {
        Manifest::Workload(it) if it.kind == OwnerKind::DaemonSet => {
            format!("DaemonSet {}", it.key())
        }
        Manifest::Workload(it) if it.cron.is_some() => format!("CronJob {}", it.key()),
        // Here a Deployment is a ReplicaSet too.
        Manifest::Workload(it) if it.kind == OwnerKind::ReplicaSet => {
            format!("{} with {}", it.key(), counted(it.replicas, "pod"))
        }
        Manifest::Workload(it) => {
            format!("{} {} with {}", it.kind, it.key(), counted(it.replicas, "pod"))
        }
        Manifest::Pdb(pdb) => format!("the budget {}", pdb.key),
        Manifest::Template(pod) => format!("PodTemplate {}", pod.key),
        Manifest::Object(Object::Buffer(buffer)) => format!("CapacityBuffer {}", buffer.key),
        Manifest::Object(object) => object.key().to_string(),
    }
}
