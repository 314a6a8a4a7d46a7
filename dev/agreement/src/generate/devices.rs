//! DeviceClasses, ResourceSlices, and the allocations that exist already.

use serde_json::{Value, json};
use windlass_model::names::ZONE;
use windlass_testbed::{items, text};

use super::{Generator, Subject, ZONES, object};
use crate::feature::Feature;

pub const GPU: &str = "gpu.example.com";
pub const NIC: &str = "nic.example.com";
pub const MIG: &str = "mig.example.com";
pub const FPGA: &str = "fpga.example.com";
pub const EXTENDED: &str = "example.com/accelerator";
pub const ROOT: &str = "resource.kubernetes.io/pcieRoot";
pub const MODELS: [&str; 3] = ["a100", "h100", "l4"];
pub const TAINT_KEYS: [&str; 2] = ["example.com/unhealthy", "example.com/reserved"];

/// What the generator knows of a sample's devices.
#[derive(Default)]
pub struct Stock {
    pub is_wanted: bool,
    /// From outside: the specs of ResourceSlices, and of claims.
    slices: Vec<Value>,
    pub claim_specs: Vec<Value>,
    /// The names of the claims that have devices. They are in the namespace `red`.
    pub allocated: Vec<String>,
}

impl Stock {
    pub fn of(subject: Subject) -> Self {
        let manifests = if let Subject::Drivers(it) = subject { it } else { &[] };
        let specs = |kind, at| {
            let own = manifests.iter().filter(move |it| it["kind"] == kind);
            own.filter_map(move |it| it.pointer(at).cloned())
        };
        Self {
            is_wanted: !matches!(subject, Subject::General),
            slices: specs("ResourceSlice", "/spec").collect(),
            claim_specs: specs("ResourceClaim", "/spec")
                .chain(specs("ResourceClaimTemplate", "/spec/spec"))
                .collect(),
            allocated: Vec::new(),
        }
    }
}

pub fn resource(kind: &str, name: &str, spec: Value) -> Value {
    let mut it = object("resource.k8s.io/v1", kind, name);
    it["spec"] = spec;
    it
}

pub fn cel(expression: &str) -> Value {
    json!({"cel": {"expression": expression}})
}

pub fn classes(subject: Subject) -> Vec<Value> {
    if let Subject::Drivers(manifests) = subject {
        return manifests.iter().filter(|it| it["kind"] == "DeviceClass").cloned().collect();
    }
    let class = |name: &str, drivers: &[&str]| {
        resource(
            "DeviceClass",
            name,
            json!({"selectors": [cel(&format!("device.driver in {drivers:?}"))]}),
        )
    };
    let mut classes = Vec::from_iter([GPU, NIC, MIG, FPGA].map(|it| class(it, &[it])));
    classes[0]["spec"]["extendedResourceName"] = EXTENDED.into();
    classes.push(class("any", &[GPU, MIG, FPGA]));
    classes
}

impl Generator {
    /// Where devices are shared, 1.34 reads the capacity of the wrong device of a slice, or panics.
    pub(super) fn takes_devices_singly(&self) -> bool {
        self.is_for_1_34 && self.sample.shares_devices
    }

    pub(super) fn devices(&mut self) {
        for node in self.nodes.clone() {
            let specs = match self.stock.slices.clone() {
                own if own.is_empty() => self.local_slices(),
                mut outside => {
                    outside.retain(|_| self.dice.percent(60));
                    outside
                }
            };
            self.publish(&node, specs, json!({"nodeName": node}));
            self.credit(&node);
        }
        if self.stock.slices.is_empty() {
            self.network_pool();
            // kube-scheduler 1.36.2 panics on them.
            if self.is_for_1_34 {
                self.taint_rules();
            }
        }
    }

    fn local_slices(&mut self) -> Vec<Value> {
        let mut specs = Vec::new();
        if self.dice.percent(85) {
            let model = self.dice.pick(&MODELS);
            let gpus =
                Vec::from_iter((0..self.dice.pick(&[1, 2, 4, 4, 6])).map(|at| self.gpu(at, model)));
            specs.extend(
                gpus.chunks(if self.takes_devices_singly() {
                    1
                } else {
                    self.dice.pick(&[2, 8, 8])
                })
                .map(|it| json!({"driver": GPU, "devices": it})),
            );
        }
        if self.sample.shares_devices && self.with(80, Feature::ConsumableCapacity) {
            let nics = (0..self.dice.between(1, 2)).map(|at| self.nic(at));
            specs.extend(nics.map(|it| json!({"driver": NIC, "devices": [it]})));
        }
        if !self.is_for_1_34 && self.with(55, Feature::Partitions) {
            specs.extend(self.partitions());
        }
        specs
    }

    fn device(&mut self, name: String) -> Value {
        let mut device = json!({"name": name, "attributes": {}});
        if self.dice.percent(90) {
            device["attributes"][ROOT] = json!({"string": self.dice.pick(&["pci0", "pci1"])});
        }
        if self.with(10, Feature::DeviceTaint) {
            device["taints"] = json!([self.device_taint()]);
        }
        device
    }

    fn device_taint(&mut self) -> Value {
        json!({"key": self.dice.pick(&TAINT_KEYS), "value": self.dice.pick(&["", "yes"]),
               "effect": self.dice.pick(&["NoSchedule", "NoExecute"])})
    }

    fn gpu(&mut self, at: usize, model: &str) -> Value {
        let mut gpu = self.device(format!("gpu-{at}"));
        let attributes = &mut gpu["attributes"];
        attributes["model"] = json!({"string": model});
        attributes[format!("{GPU}/index")] = json!({"int": at});
        attributes["numa"] = json!({"int": self.dice.between(0, 1)});
        attributes["driverVersion"] =
            json!({"version": self.dice.pick(&["1.9.0", "1.10.0", "2.0.0-rc.1"])});
        if self.dice.percent(70) {
            attributes["nvlink"] = json!({"bool": self.dice.percent(60)});
        }
        gpu["capacity"] =
            json!({"memory": {"value": self.dice.pick(&["24Gi", "40G", "40Gi", "80Gi"])}});
        gpu
    }

    fn nic(&mut self, at: usize) -> Value {
        let mut nic = self.device(format!("nic-{at}"));
        let policy = self.dice.pick(&[
            Value::Null,
            json!({"default": "2G", "validRange": {"min": "1G"}}),
            json!({"default": "2G", "validRange": {"min": "2G", "max": "6G", "step": "2G"}}),
            json!({"default": "1G", "validValues": ["1G", "4G", "8G"]}),
        ]);
        nic["allowMultipleAllocations"] = true.into();
        nic["capacity"] = json!({
            "bandwidth": {"value": "10G", "requestPolicy": policy},
            "queues": {"value": "4", "requestPolicy": {"default": "1"}},
        });
        nic
    }

    /// One GPU, whole, in halves or in quarters.
    fn partitions(&mut self) -> Vec<Value> {
        let counters = |parts: usize| json!({"memory": {"value": format!("{}Gi", parts * 10)}, "cores": {"value": parts}});
        let sizes =
            self.dice.pick(&[&[4, 2, 2][..], &[1, 1, 2, 4], &[2, 1, 1, 1, 3], &[4, 2, 2, 1, 1]]);
        let part = |(at, parts): (usize, &usize)| {
            let mut device = self.device(format!("part-{at}"));
            device["attributes"]["parts"] = json!({"int": parts});
            device["consumesCounters"] =
                json!([{"counterSet": "gpu", "counters": counters(*parts)}]);
            device
        };
        let devices = Vec::from_iter(sizes.iter().enumerate().map(part));
        let shared = json!([{"name": "gpu", "counters": counters(4)}]);
        vec![
            json!({"driver": MIG, "sharedCounters": shared}),
            json!({"driver": MIG, "devices": devices}),
        ]
    }

    fn network_pool(&mut self) {
        let zone = |zone| json!({"nodeSelectorTerms": [{"matchExpressions": [{"key": ZONE, "operator": "In", "values": [zone]}]}]});
        let mut devices = Vec::from_iter(
            (0..self.dice.between(1, 3)).map(|at| self.device(format!("fpga-{at}"))),
        );
        let reach = match self.dice.between(0, 3) {
            0 => json!({"allNodes": true}),
            1 => {
                for device in &mut devices {
                    match self.dice.percent(50) {
                        true => device["nodeName"] = self.any_node().into(),
                        false => device["nodeSelector"] = zone(self.dice.pick(&ZONES)),
                    }
                }
                json!({"perDeviceNodeSelection": true})
            }
            _ => json!({"nodeSelector": zone(self.dice.pick(&ZONES))}),
        };
        self.publish("fabric", vec![json!({"driver": FPGA, "devices": devices})], reach);
        self.noted.clear();
    }

    fn taint_rules(&mut self) {
        for index in 0..self.dice.pick(&[0, 0, 1, 2]) {
            let node = self.any_node();
            let selector = self.dice.pick(&[
                json!({"pool": node}),
                json!({"driver": GPU, "pool": node}),
                json!({"driver": GPU, "device": "gpu-0"}),
            ]);
            let mut rule =
                object("resource.k8s.io/v1alpha3", "DeviceTaintRule", &format!("rule-{index}"));
            rule["spec"] = json!({"deviceSelector": selector, "taint": self.device_taint()});
            self.sample.objects.push(rule);
            self.note(Feature::DeviceTaintRule);
            self.credit(&node);
        }
    }

    /// Makes one pool for each driver, and allocates some of the devices.
    fn publish(&mut self, pool: &str, specs: Vec<Value>, reach: Value) {
        let drivers = Vec::from_iter(specs.iter().map(|it| text(&it["driver"])));
        let lacks_a_slice = !self.is_for_1_34 && self.with(4, Feature::IncompletePool);
        for (index, mut spec) in specs.into_iter().enumerate() {
            let slices = drivers.iter().filter(|it| **it == drivers[index]).count();
            spec["pool"] = json!({"name": pool, "generation": 2, "resourceSliceCount": slices + usize::from(lacks_a_slice)});
            reach.as_object().into_iter().flatten().for_each(|(key, it)| spec[key] = it.clone());
            self.sample.objects.push(resource(
                "ResourceSlice",
                &format!("{pool}-{index}"),
                spec.clone(),
            ));
            for device in items(&spec["devices"]) {
                let shares = if device["allowMultipleAllocations"] == true { 3 } else { 1 };
                for _ in 0..shares {
                    if self.with(22, Feature::AllocatedDevice) {
                        self.allocate(&spec, device);
                    }
                }
            }
            if self.dice.percent(5) {
                spec["pool"]["generation"] = 1.into();
                items(&spec["devices"].clone())
                    .enumerate()
                    .for_each(|(at, _)| spec["devices"][at]["name"] = format!("old-{at}").into());
                self.sample.objects.push(resource(
                    "ResourceSlice",
                    &format!("{pool}-{index}-old"),
                    spec,
                ));
            }
        }
    }

    fn allocate(&mut self, slice: &Value, device: &Value) {
        let serial = self.stock.allocated.len();
        let (name, is_admin) = (format!("allocated-{serial}"), self.dice.percent(8));
        let request = json!({"name": "it", "exactly": {"deviceClassName": slice["driver"], "adminAccess": is_admin}});
        let mut claim =
            resource("ResourceClaim", &name, json!({"devices": {"requests": [request]}}));
        claim["metadata"]["namespace"] = "red".into();
        let mut result = json!({"request": "it", "driver": slice["driver"], "pool": slice["pool"]["name"],
                                "device": device["name"], "adminAccess": is_admin});
        if device["allowMultipleAllocations"] == true {
            result["shareID"] = format!("00000000-0000-4000-8000-{serial:012}").into();
            let capacities = device["capacity"].as_object().into_iter().flatten();
            let usual =
                |it: &Value| it.pointer("/requestPolicy/default").cloned().unwrap_or("2G".into());
            result["consumedCapacity"] =
                capacities.map(|(name, it)| (name.clone(), usual(it))).collect();
        }
        let on_node = |name: &Value| json!({"nodeSelectorTerms": [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": [name]}]}]});
        let nodes = [slice, device]
            .into_iter()
            .find_map(|it| it.get("nodeName").map(on_node).or(it.get("nodeSelector").cloned()));
        claim["status"] =
            json!({"allocation": {"devices": {"results": [result]}, "nodeSelector": nodes}});
        self.sample.objects.push(claim);
        self.stock.allocated.push(name);
    }
}
