//! Nodes, and what pods say about their labels and taints.

use serde_json::{Value, json};
use windlass_model::names::{BETA_REGION, BETA_ZONE, HOSTNAME, REGION, UNSCHEDULABLE_TAINT, ZONE};
use windlass_testbed::items;

use super::{
    Generator, ZONES,
    claims::{DRIVER_ZONE_KEYS, DRIVERS, PLUGINS},
    object, storage_object,
};
use crate::feature::Feature;

const POOLS: [&str; 2] = ["general", "batch"];
const TAINT_KEYS: [&str; 2] = ["dedicated", "example.com/gpu"];
const TAINT_VALUES: [&str; 2] = ["", "yes"];
const EFFECTS: [&str; 3] = ["NoSchedule", "NoExecute", "PreferNoSchedule"];

impl Generator {
    pub(super) fn node(&mut self, name: &str) {
        let mut node = object("v1", "Node", name);
        node["metadata"]["labels"] = self.node_labels(name);
        node["status"]["allocatable"] = self.allocatable();
        node["spec"]["unschedulable"] = self.with(5, Feature::Cordon).into();
        if self.with(18, Feature::Taint) {
            let keys = self.some_of(&TAINT_KEYS);
            let taint = |key| json!({"key": key, "value": self.dice.pick(&TAINT_VALUES), "effect": self.dice.pick(&EFFECTS)});
            node["spec"]["taints"] = items(&keys).map(taint).collect();
        }
        self.sample.objects.push(node);
        if self.dice.percent(85) {
            self.csi_node(name);
        }
        self.credit(name);
    }

    fn node_labels(&mut self, name: &str) -> Value {
        let zone = self.dice.pick(&ZONES);
        let mut labels = vec![
            (97, HOSTNAME, name),
            (85, "pool", self.dice.pick(&POOLS)),
            (70, "rack", self.dice.pick(&["r1", "r2"])),
            (80, "generation", self.dice.pick(&["3", "5", "10", "new"])),
        ];
        if self.dice.percent(90) {
            labels.extend([(92, ZONE, zone), (85, REGION, "north")]);
            labels.extend([(35, BETA_ZONE, zone), (25, BETA_REGION, "north")]);
            labels.extend(DRIVER_ZONE_KEYS.map(|key| (75, key, zone)));
        }
        labels.retain(|(chance, ..)| self.dice.percent(*chance));
        labels.into_iter().map(|(_, key, value)| (key, value)).collect()
    }

    fn allocatable(&mut self) -> Value {
        let pods = if self.with(10, Feature::PodCount) { self.dice.between(1, 4) } else { 110 };
        let mut allocatable = json!({
            "cpu": self.dice.pick(&["1", "2", "2500m", "4"]),
            "memory": self.dice.pick(&["2Gi", "3Gi", "4G"]),
            "pods": pods.to_string(),
        });
        let others = [
            ("ephemeral-storage", ["2Gi", "4Gi"]),
            ("example.com/gpu", ["1", "3"]),
            ("hugepages-2Mi", ["64Mi", "128Mi"]),
        ];
        for (resource, amounts) in others {
            if self.dice.percent(75) {
                allocatable[resource] = self.dice.pick(&amounts).into();
            }
        }
        allocatable
    }

    fn csi_node(&mut self, name: &str) {
        let mut csi_node = storage_object("CSINode", name);
        let driver = |driver| {
            let limit = self
                .dice
                .percent(80)
                .then(|| json!({"count": self.dice.pick(&[0, 1, 1, 2, 2, 3, 4])}));
            json!({"name": driver, "nodeID": name, "allocatable": limit})
        };
        csi_node["spec"]["drivers"] = DRIVERS.into_iter().map(driver).collect();
        // 1.34 counts Portworx volumes only where that is listed, as every kubelet does.
        let is_listed =
            |it: &&str| self.dice.percent(60) || (self.is_for_1_34 && *it == PLUGINS[1]);
        let migrated: Vec<_> = PLUGINS.into_iter().filter(is_listed).collect();
        csi_node["metadata"]["annotations"] =
            json!({"storage.alpha.kubernetes.io/migrated-plugins": migrated.join(",")});
        self.sample.objects.push(csi_node);
    }

    pub(super) fn tolerations(&mut self, pod: &mut Value) {
        self.note(Feature::Toleration);
        pod["spec"]["tolerations"] = self.some(3, |this| {
            let key = this.dice.pick(&[TAINT_KEYS[0], TAINT_KEYS[1], UNSCHEDULABLE_TAINT, ""]);
            let effect = if this.dice.percent(50) { "" } else { this.dice.pick(&EFFECTS) };
            if key.is_empty() || this.dice.percent(50) {
                return json!({"key": key, "operator": "Exists", "effect": effect});
            }
            let (operator, value) = (this.dice.pick(&["", "Equal"]), this.dice.pick(&TAINT_VALUES));
            json!({"key": key, "operator": operator, "value": value, "effect": effect})
        });
    }

    pub(super) fn node_selector(&mut self, pod: &mut Value) {
        self.note(Feature::NodeSelector);
        pod["spec"]["nodeSelector"] = match self.dice.between(0, 5) {
            0 => json!({HOSTNAME: self.any_node()}),
            1 => json!({ZONE: self.dice.pick(&ZONES), "pool": self.dice.pick(&POOLS)}),
            _ => json!({"pool": self.dice.pick(&POOLS)}),
        };
    }

    pub(super) fn node_affinity(&mut self, pod: &mut Value) {
        let affinity = &mut pod["spec"]["affinity"]["nodeAffinity"];
        if self.dice.percent(10) {
            let preference = json!({"matchExpressions": [{"key": "absent", "operator": "Exists"}]});
            affinity["preferredDuringSchedulingIgnoredDuringExecution"] =
                json!([{"weight": 100, "preference": preference}]);
            return;
        }
        self.note(Feature::NodeAffinity);
        affinity["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"] =
            self.some(2, Self::node_term);
    }

    fn node_term(&mut self) -> Value {
        let mut term = json!({});
        if self.dice.percent(88) {
            term["matchExpressions"] = self.some(2, Self::node_requirement);
        }
        if self.with(20, Feature::NodeNameField) {
            let operator = self.dice.pick(&["In", "NotIn"]);
            term["matchFields"] = json!([{"key": "metadata.name", "operator": operator, "values": [self.any_node()]}]);
        }
        term
    }

    fn node_requirement(&mut self) -> Value {
        if self.with(20, Feature::NumericNodeAffinity) {
            let (operator, bound) =
                (self.dice.pick(&["Gt", "Lt"]), self.dice.pick(&["3", "5", "10"]));
            return json!({"key": "generation", "operator": operator, "values": [bound]});
        }
        let hosts = ["node-0", "node-1", "node-2"];
        let keys =
            [(ZONE, &ZONES[..]), ("pool", &POOLS), ("rack", &["r1", "r2"]), (HOSTNAME, &hosts)];
        let (key, values) = self.dice.pick(&keys);
        self.requirement(key, values)
    }

    pub(super) fn requirement(&mut self, key: &str, values: &[&str]) -> Value {
        match self.dice.pick(&["In", "In", "In", "NotIn", "NotIn", "Exists", "DoesNotExist"]) {
            operator @ ("In" | "NotIn") => {
                json!({"key": key, "operator": operator, "values": self.some_of(values)})
            }
            operator => json!({"key": key, "operator": operator}),
        }
    }
}
