//! What pending pods ask of DRA.

use serde_json::{Value, json};
use windlass_testbed::{items, text};

use super::{
    Generator,
    devices::{EXTENDED, FPGA, GPU, MIG, MODELS, NIC, ROOT, TAINT_KEYS, cel, resource},
    push,
};
use crate::feature::Feature;

/// `A` and `C` stand for the driver's attributes and capacities.
const GPU_SELECTORS: [&str; 16] = [
    "A.model == 'MODEL'",
    "A.model in ['MODEL', 'l4'] && A.index < 3",
    "A.model.startsWith('h') || A.model.matches('^a[0-9]+$')",
    "A.model.upperAscii() == 'A100'",
    "A.index % 2 == 0",
    "A.numa != 0",
    "has(A.nvlink) && A.nvlink",
    "!('nvlink' in A) || !A.nvlink",
    "A.?nvlink.orValue(true)",
    "C.memory.compareTo(quantity('40Gi')) >= 0",
    "C.memory.isGreaterThan(quantity('24Gi')) && C.memory.isLessThan(quantity('80Gi'))",
    "A.driverVersion.isGreaterThan(semver('1.9.0'))",
    "A.driverVersion.major() == 1 && A.driverVersion.minor() > 9",
    "cel.bind(it, A, it.model != 'MODEL' && [0, 1, 5].exists(n, n == it.index))",
    "size(device.attributes['other.example.com']) == 0",
    // It fails on a device without that attribute.
    "A.nvlink",
];

impl Generator {
    pub(super) fn want_devices(&mut self, pod: &mut Value) {
        let is_own = self.stock.claim_specs.is_empty();
        if is_own && self.with(10, Feature::DraExtendedResource) {
            let count = if self.takes_devices_singly() { 1 } else { self.dice.between(1, 3) };
            let resources = json!({"requests": {EXTENDED: count}, "limits": {EXTENDED: count}});
            push(
                &mut pod["spec"]["containers"],
                json!({"name": "extended", "image": "none", "resources": resources}),
            );
            if self.dice.percent(75) {
                return;
            }
        }
        let (name, namespace) =
            (text(&pod["metadata"]["name"]), text(&pod["metadata"]["namespace"]));
        for index in 0..self.dice.pick(&[1, 1, 1, 2]) {
            let (entry, claim) = (format!("claim-{index}"), format!("{name}-{index}"));
            if namespace == "red"
                && index == 0
                && !self.stock.allocated.is_empty()
                && self.with(10, Feature::SharedClaim)
            {
                let shared = self.dice.pick(&self.stock.allocated);
                push(
                    &mut pod["spec"]["resourceClaims"],
                    json!({"name": entry, "resourceClaimName": shared}),
                );
                continue;
            }
            let may_administer =
                |it: &Value| namespace == "red" || !it.to_string().contains("adminAccess");
            let spec = std::iter::repeat_with(|| match is_own {
                true => self.claim_spec(),
                false => self.dice.pick(&self.stock.claim_specs),
            });
            let spec = spec.take(100).find(may_administer).unwrap_or_default();
            self.note(Feature::DeviceRequest);
            let mut made = resource("ResourceClaim", &claim, spec);
            made["metadata"]["namespace"] = namespace.as_str().into();
            if self.with(50, Feature::ClaimFromTemplate) {
                let owner = json!({"apiVersion": "v1", "kind": "Pod", "name": name, "uid": name, "controller": true});
                made["metadata"]["ownerReferences"] = json!([owner]);
                push(
                    &mut pod["spec"]["resourceClaims"],
                    json!({"name": entry, "resourceClaimTemplateName": claim}),
                );
                push(
                    &mut pod["status"]["resourceClaimStatuses"],
                    json!({"name": entry, "resourceClaimName": claim}),
                );
            } else {
                push(
                    &mut pod["spec"]["resourceClaims"],
                    json!({"name": entry, "resourceClaimName": claim}),
                );
            }
            self.dependents.push(made);
        }
    }

    fn claim_spec(&mut self) -> Value {
        let requests = (0..self.dice.pick(&[1, 1, 1, 2, 2, 3])).map(|at| self.request(at));
        let mut devices = json!({"requests": Vec::from_iter(requests)});
        let names = Vec::from_iter(items(&devices["requests"]).map(|it| text(&it["name"])));
        if self.with(20, Feature::MatchAttribute) {
            let attribute = self.dice.pick(&[ROOT, ROOT, "gpu.example.com/numa"]);
            let some = &names[..self.dice.between(0, names.len())];
            devices["constraints"] = json!([{"matchAttribute": attribute, "requests": some}]);
        } else if self.sample.shares_devices && !self.is_for_1_34
            // The scheduler compares only the last device of each request.
            && names.len() > 1 && items(&devices["requests"]).all(|it| it["exactly"]["count"] == 1)
            && self.with(70, Feature::DistinctAttribute)
        {
            devices["constraints"] = json!([{"distinctAttribute": ROOT}]);
        }
        json!({"devices": devices})
    }

    fn request(&mut self, at: usize) -> Value {
        let mut request = json!({"name": format!("request-{at}")});
        if self.with(15, Feature::PrioritizedList) {
            for choice in 0..self.dice.between(2, 3) {
                let mut it = self.exact_request(!self.is_for_1_34);
                it["name"] = format!("choice-{choice}").into();
                push(&mut request["firstAvailable"], it);
            }
        } else {
            request["exactly"] = self.exact_request(true);
            if self.with(8, Feature::AdminAccess) {
                request["exactly"]["adminAccess"] = true.into();
            }
        }
        request
    }

    fn exact_request(&mut self, may_want_all: bool) -> Value {
        let shares = self.sample.shares_devices;
        let class = self.dice.pick(&[GPU, GPU, GPU, GPU, MIG, MIG, FPGA, "any"]);
        let class = if self.is_for_1_34 && class == MIG { GPU } else { class };
        let class = if shares && self.dice.percent(40) { NIC } else { class };
        let mut request = json!({"deviceClassName": class});
        self.noted.extend((class == FPGA).then_some(Feature::NetworkDevice));
        match may_want_all && !self.takes_devices_singly() && self.with(10, Feature::AllDevices) {
            _ if self.takes_devices_singly() => request["count"] = 1.into(),
            true => request["allocationMode"] = "All".into(),
            false => request["count"] = self.dice.pick(&[1, 1, 1, 1, 2, 2, 3]).into(),
        }
        let selector = match class {
            GPU => self.dice.pick(&GPU_SELECTORS).replace("MODEL", self.dice.pick(&MODELS)),
            MIG => format!("A.parts {} 2", self.dice.pick(&["==", ">=", "<"])),
            _ => {
                "device.attributes['resource.kubernetes.io'].?pcieRoot.orValue('') == 'pci0'".into()
            }
        };
        if self.with(45, Feature::DeviceSelector) {
            let attributes = format!("device.attributes['{class}']");
            let selector = selector
                .replace("A.", &format!("{attributes}."))
                .replace(" A", &format!(" {attributes}"));
            request["selectors"] =
                json!([cel(&selector.replace("C.", &format!("device.capacity['{class}'].")))]);
        }
        let capacity = match class {
            NIC => json!({"bandwidth": self.dice.pick(&["500M", "3G", "5G", "7G"])}),
            _ => json!({"memory": "40Gi"}),
        };
        if shares && self.dice.percent(if class == NIC { 75 } else { 15 }) {
            request["capacity"] = json!({"requests": capacity});
        }
        if self.with(20, Feature::DeviceToleration) {
            request["tolerations"] = json!([self.dice.pick(&[
                json!({"operator": "Exists"}),
                json!({"key": TAINT_KEYS[0], "operator": "Exists", "effect": "NoSchedule"}),
                json!({"key": TAINT_KEYS[1], "value": "yes"}),
            ])]);
        }
        request
    }
}
