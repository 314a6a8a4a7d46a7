//! What Cluster API's controllers and an infrastructure provider do, all in one step.

use super::*;
use crate::objects::text;

fn owned_by(kind: &str, name: &str) -> Value {
    json!([{"kind": kind, "name": name, "controller": true}])
}

fn is_deleted(machine: &Value) -> bool {
    !machine["metadata"]["deletionTimestamp"].is_null()
}

pub fn name_of(object: &Value) -> String {
    text(&object["metadata"]["name"])
}

impl Store {
    pub fn converge(&mut self) {
        for deployment in self.all("machinedeployments") {
            let name = name_of(&deployment);
            let mut set = deployment.clone();
            set["kind"] = "MachineSet".into();
            set["metadata"]["name"] = format!("{name}-1").into();
            set["metadata"]["ownerReferences"] = owned_by("MachineDeployment", &name);
            set["metadata"]["annotations"]["machinedeployment.clusters.x-k8s.io/revision"] =
                "1".into();
            let known = self.objects.get(&("machinesets".into(), name_of(&set)));
            if known.is_none_or(|it| it["spec"] != set["spec"]) {
                self.put(set);
            }
        }
        for owner in [self.all("machinesets"), self.all("machinepools")].concat() {
            self.scale(&owner);
        }
    }

    /// A Machine that a test has begun to delete stays until the test lets it go.
    fn scale(&mut self, owner: &Value) {
        let (kind, name) = (text(&owner["kind"]), name_of(owner));
        let Some(replicas) = owner["spec"]["replicas"].as_u64().map(|it| it as usize) else {
            return;
        };
        let own = |store: &Self| {
            let mut all = store.all("machines");
            all.retain(|it| it["metadata"]["ownerReferences"] == owned_by(&kind, &name));
            all
        };
        let mut machines = own(self);
        let is_heedless = owner["metadata"]["labels"]["heedless"].is_string();
        machines.sort_by_key(|it| {
            let is_marked = it["metadata"]["annotations"].get(MARK).is_some() && !is_heedless;
            (!is_deleted(it), !is_marked, it["status"]["nodeRef"].is_object())
        });
        let surplus = machines.len().saturating_sub(replicas);
        for machine in machines[..surplus].iter().filter(|it| !is_deleted(it)) {
            self.delete("machines", &name_of(machine));
        }
        for _ in machines.len()..replicas {
            self.machines_made += 1;
            let own_name = format!("m{:03}", self.machines_made);
            let mut machine = json!({
                "kind": "Machine",
                "metadata": {
                    "name": own_name,
                    "uid": own_name,
                    "namespace": owner["metadata"]["namespace"],
                    "labels": owner["spec"]["selector"]["matchLabels"],
                    "ownerReferences": owned_by(&kind, &name),
                },
                "spec": {"providerID": format!("box://{own_name}")},
                "status": {"nodeRef": {"name": own_name}},
            });
            if self.has_no_capacity {
                let failure = json!({"failureReason": "CreateError", "failureMessage": "No valid host was found"});
                (machine["spec"], machine["status"]) =
                    (json!({}), json!({"deprecated": {"v1beta1": failure}}));
            }
            self.put(machine);
        }
        let ids = Value::from_iter(own(self).iter().map(|it| it["spec"]["providerID"].clone()));
        if kind == "MachinePool" && owner["spec"]["providerIDList"] != ids {
            self.edit("machinepools", &name, |it| it["spec"]["providerIDList"] = ids);
        }
    }

    pub fn machine_names(&self) -> Vec<String> {
        self.all("machines").iter().map(name_of).collect()
    }

    pub fn marked(&self) -> Vec<String> {
        let machines = self.all("machines");
        machines
            .iter()
            .filter(|it| it["metadata"]["annotations"].get(MARK).is_some())
            .map(name_of)
            .collect()
    }

    pub fn set_mark(&mut self, machine: &str, value: &str) {
        self.edit("machines", machine, |it| it["metadata"]["annotations"][MARK] = value.into());
    }

    pub fn set_replicas(&mut self, replicas: u32) {
        self.edit("machinedeployments", "web", |it| it["spec"]["replicas"] = replicas.into());
    }

    pub fn set_condition(&mut self, machine: &str, name: &str, status: &str) {
        let conditions = json!([{"type": name, "status": status}]);
        self.edit("machines", machine, |it| it["status"]["conditions"] = conditions);
    }
}
