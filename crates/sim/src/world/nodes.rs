//! Nodes: how they come up, fall silent and go.

use std::{sync::Arc, time::Duration};

use jiff::SignedDuration;
use windlass_model::{
    CsiNode, DeclaredTemplate, GroupId, Instance, Kind, Labels, Node, NodeConditions, NodeMarks,
    Object, ObjectKey, Pod, Resources, Sym, Taint, TaintEffect, Timestamp, names,
};

use super::{World, devices, pods::Cause};
use crate::{Boot, Fact, Source};

/// What an instance will be once it has started.
pub(super) struct Machine {
    pub node: Node,
    pub boot: Boot,
}

impl World {
    pub(super) fn machine(&self, group: &GroupId, name: Sym, instance: &Instance) -> Machine {
        let known = &self.groups[group];
        let (template, boot) = (known.group.template.clone().unwrap_or_default(), &known.boot);
        let allocatable = boot.allocatable_with(&template);
        let mut capacity: Resources =
            template.capacity.iter().filter(|it| boot.advertises(&it.0)).collect();
        capacity.raise_to(&allocatable);
        let taints = template.taints.iter().chain(&boot.taints).cloned().collect();
        let node = Node {
            uid: format!("uid-{name}").into(),
            created: self.time(),
            provider_id: instance.provider_id.clone(),
            labels: labels(&template, boot, instance).with(names::HOSTNAME, name.clone()),
            capacity: capacity.into(),
            allocatable: allocatable.into(),
            conditions: NodeConditions { ready: true, ..NodeConditions::default() },
            marks: NodeMarks { taints, ..NodeMarks::default() },
            pools: devices::pools(devices::slices(&name, boot)),
            name,
        };
        Machine { node, boot: boot.clone() }
    }

    /// A node that has been up since before the run.
    pub(super) fn add_running_node(&mut self, Machine { node, boot }: Machine) {
        let created = self.start.checked_sub(SignedDuration::from_hours(1)).unwrap_or(self.start);
        self.put_csi_node(&node.name, &boot);
        let name = node.name.clone();
        self.put_node(Node { created, ..node });
        self.publish_slices(&name, &boot);
    }

    /// The Node appears, turns Ready after `starting`, and gets the rest when its boot says.
    pub(super) fn register(&mut self, Machine { node, boot }: Machine, starting: Duration) {
        let mut early = Node { created: self.time(), ..node.clone() };
        early.conditions.ready = false;
        early.marks.taints.extend(boot.startup_taints.iter().cloned());
        if !boot.device_delay.is_zero() {
            early.capacity = without_devices(&node.capacity).into();
            early.allocatable = without_devices(&node.allocatable).into();
        }
        self.put_csi_node(&node.name, &boot);
        self.put_node(early);

        let (name, drivers) = (node.name.clone(), boot.clone());
        self.after(starting.saturating_add(boot.device_delay), move |world| {
            world.publish_slices(&node.name, &drivers);
            world.edit_node(&node.name, |late| {
                (late.capacity, late.allocatable) = (node.capacity, node.allocatable);
            });
        });
        let started = name.clone();
        self.after(starting.saturating_add(boot.startup_delay), move |world| {
            let lifted = |taint: &Taint| boot.startup_taints.contains(taint);
            world.edit_node(&started, |node| node.marks.taints.retain(|taint| !lifted(taint)));
        });
        self.after(starting, move |world| world.report_readiness(&name));
    }

    fn put_csi_node(&mut self, name: &Sym, boot: &Boot) {
        if !boot.attach_limits.is_empty() {
            let plugins = ["aws-ebs", "gce-pd", "azure-disk", "cinder", "portworx-volume"];
            self.put(Object::CsiNode(CsiNode {
                name: name.clone(),
                limits: boot.attach_limits.clone(),
                migrated_plugins: plugins.map(|it| format!("kubernetes.io/{it}").into()).into(),
            }));
        }
    }

    /// Stores a Node with the taints that the control plane derives from its state.
    pub(super) fn put_node(&mut self, mut node: Node) {
        let derived = [
            (names::NOT_READY_TAINT, !node.conditions.ready),
            (names::UNSCHEDULABLE_TAINT, node.marks.cordoned),
        ];
        for (key, wanted) in derived {
            if !wanted {
                node.marks.taints.retain(|taint| taint.key != key);
            } else if node.marks.taint(key).is_none() {
                node.marks.taints.push(Taint::new(key, "", TaintEffect::NoSchedule));
            }
        }
        // The slices say which devices it has.
        node.pools =
            self.cluster.nodes.get(&node.name).map(|it| it.pools.clone()).unwrap_or_default();
        let node = Arc::new(node);
        let is_open =
            |it: &Node| !it.marks.is_held() && it.marks.taint(names::NOT_READY_TAINT).is_none();
        let known = self.cluster.nodes.get(&node.name);
        let (is_changed, has_opened) =
            (known != Some(&node), is_open(&node) && !known.is_some_and(|it| is_open(it)));
        if has_opened && !self.setting_up {
            self.note_new_room();
        }
        if is_changed {
            self.record(Fact::Node(node.clone()));
            self.put(Object::Node(node));
            self.workloads.nodes_changed();
        }
    }

    /// Does nothing if the node has gone.
    pub fn edit_node(&mut self, name: &Sym, edit: impl FnOnce(&mut Node)) {
        if let Some(mut node) = self.cluster.nodes.get(name).map(|node| Node::clone(node)) {
            edit(&mut node);
            self.put_node(node);
        }
    }

    /// The kubelet stops answering, which the control plane notices after `unnoticed`.
    pub(super) fn silence(&mut self, name: &Sym, unnoticed: Duration) {
        self.silent.insert(name.clone());
        let name = name.clone();
        self.after(unnoticed, move |world| world.report_readiness(&name));
    }

    /// The kubelet answers again, unless its instance has been ended.
    pub(super) fn revive(&mut self, name: &Sym) {
        let Some(node) = self.cluster.nodes.get(name) else { return };
        let mut instances = self.groups.values().flat_map(|known| &known.group.instances);
        let managed = instances.any(|instance| instance.provider_id == node.provider_id);
        if !managed || self.instance_of(name).is_some() {
            self.silent.swap_remove(name);
            self.report_readiness(name);
        }
    }

    fn report_readiness(&mut self, name: &Sym) {
        let ready = !self.silent.contains(name);
        let Some(node) = self.cluster.nodes.get(name) else { return };
        let changed = node.conditions.ready != ready;
        let since = node.conditions.unready_since.unwrap_or(self.time());
        self.edit_node(name, |node| {
            (node.conditions.ready, node.conditions.unready_since) =
                (ready, (!ready).then_some(since));
        });
        for pod in self.cluster.pods_on(name).to_vec() {
            match (ready, pod.termination) {
                (false, _) => self.set_ready(&pod.key, false),
                (true, Some(_)) => self.remove_pod(&pod.key),
                (true, None) => self.start_pod(&pod),
            }
        }
        if changed && ready {
            self.note(Source::World, format!("{name} is Ready"));
        } else if changed {
            let tenants = self.cluster.pods_on(name).iter().filter(|pod| !pod.is_node_bound());
            for pod in tenants.cloned().collect::<Vec<_>>() {
                let time = pod.eviction.time_on_dead_node();
                self.later_for_pod(&pod, time, move |world, pod| world.abandon(pod, since));
            }
        }
    }

    /// Deletes a pod whose node has been silent ever `since`. It lingers for as long as that lasts.
    fn abandon(&mut self, pod: &Arc<Pod>, since: Timestamp) {
        let node = pod.node.as_ref().and_then(|name| self.cluster.nodes.get(name));
        if node.is_some_and(|it| it.conditions.unready_since == Some(since)) {
            self.stop_pod(&pod.key, None, Cause::Disruption);
        }
    }

    /// Tells whether there was such a Node.
    pub(super) fn delete_node(&mut self, name: &Sym) -> bool {
        if !self.delete(Kind::Node, ObjectKey::cluster_wide(name)) {
            return false;
        }
        self.note(Source::World, format!("{name} is gone"));
        self.record(Fact::NodeGone(name.clone()));
        self.delete(Kind::CsiNode, ObjectKey::cluster_wide(name));
        self.delete_slices(name);
        self.silent.swap_remove(name);
        for pod in self.cluster.pods_on(name).to_vec() {
            self.lose_job_pod(&pod, Cause::Disruption, None);
            self.remove_pod(&pod.key);
        }
        self.workloads.nodes_changed();
        true
    }
}

fn without_devices(resources: &Resources) -> Resources {
    resources.iter().filter(|(resource, _)| !resource.is_device()).collect()
}

fn labels(template: &DeclaredTemplate, boot: &Boot, instance: &Instance) -> Labels {
    let mut labels = template.assumed_labels.clone();
    if let Some(instance_type) = template.instance_types.first() {
        labels = labels.with(names::INSTANCE_TYPE, instance_type.clone());
    }
    if let Some(zone) = template.zones.iter().find(|it| Some(&it.name) == instance.zone.as_ref()) {
        labels = labels.with(names::ZONE, zone.name.clone()).overlaid(&zone.labels);
    }
    labels.overlaid(&template.labels).overlaid(&boot.labels)
}
