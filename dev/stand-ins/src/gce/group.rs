//! A zonal managed instance group and its instances.

use serde_json::{Value, json};

use super::{PROJECT, ZONES, link};

#[derive(Clone, Debug)]
pub struct Mig {
    pub name: String,
    pub zone: &'static str,
    /// A key of [`super::Project::templates`].
    pub template: String,
    pub target_size: u32,
    pub instances: Vec<Vm>,
    /// The code and the message with which its instances fail to be created.
    pub launch_error: Option<(&'static str, &'static str)>,
    /// What `listErrors` gives: a time, an action and a code each.
    pub past_errors: Vec<(String, &'static str, &'static str)>,
    /// Whether `listManagedInstances` has pages, which by default it has not.
    pub paginated: bool,
    /// Fields that are added to the resource, or replace its own.
    pub more: Value,
    /// Its target size after each call that resized it or created instances.
    pub resizes: Vec<u32>,
    names_given: u32,
}

#[derive(Clone, Debug)]
pub struct Vm {
    pub name: String,
    /// Its `currentAction`
    pub action: &'static str,
    /// Its `instanceStatus`, which is empty while it does not exist.
    pub status: &'static str,
    /// Its `targetStatus`, which is `STOPPED` or `SUSPENDED` in the standby pool.
    pub target_status: &'static str,
    /// It waits in a resize request, and has no URL.
    pub queued: bool,
    pub template: String,
    pub error: Option<(&'static str, &'static str)>,
}

impl Vm {
    fn doom(&mut self) {
        (self.action, self.target_status) = ("DELETING", "DELETED");
    }
}

impl Mig {
    pub(super) const USUAL_TEMPLATE: &str = "global/instanceTemplates/workers";

    /// A group of e2-standard-2 in the first zone, in which `size` instances run.
    pub fn new(name: impl Into<String>, size: u32) -> Self {
        let mut group = Self {
            name: name.into(),
            zone: ZONES[0],
            template: Self::USUAL_TEMPLATE.into(),
            target_size: 0,
            instances: Vec::new(),
            launch_error: None,
            past_errors: Vec::new(),
            paginated: false,
            more: json!({}),
            resizes: Vec::new(),
            names_given: 0,
        };
        group.resize(size);
        group.advance();
        group
    }

    pub fn in_zone(self, zone: &'static str) -> Self {
        Self { zone, ..self }
    }

    /// Gives it and its instances another template.
    pub fn made_from(mut self, template: &str) -> Self {
        self.instances.iter_mut().for_each(|vm| vm.template = template.into());
        Self { template: template.into(), ..self }
    }

    /// As `--nodes` takes it.
    pub fn url(&self) -> String {
        link(&format!("zones/{}/instanceGroups/{}", self.zone, self.name))
    }

    pub(super) fn past_errors_json(&self) -> Vec<Value> {
        let errors = self.past_errors.iter().map(|(time, action, code)| {
            json!({
                "error": {"code": code, "message": "It failed."},
                "instanceActionDetails": {"action": action},
                "timestamp": time,
            })
        });
        errors.collect()
    }

    pub fn provider_id(&self, instance: &str) -> String {
        format!("gce://{PROJECT}/{}/{instance}", self.zone)
    }

    /// The instances that run and are not being deleted, oldest first.
    pub fn running(&self) -> impl Iterator<Item = &Vm> {
        self.instances.iter().filter(|vm| (vm.action, vm.status) == ("NONE", "RUNNING"))
    }

    /// Like GCE, it picks the instances to delete with no regard for what runs on them.
    pub fn resize(&mut self, size: u32) {
        while self.target_size < size {
            self.names_given += 1;
            self.create(format!("{}-{:04}", self.name, self.names_given));
        }
        let surplus = (self.target_size - size) as usize;
        let victims = self.instances.iter_mut().filter(|vm| vm.action != "DELETING").take(surplus);
        victims.for_each(Vm::doom);
        self.target_size = size;
    }

    /// Adds an instance that waits for capacity, as a resize request does.
    pub fn queue(&mut self, name: &str) {
        self.create(name.into()).queued = true;
    }

    pub(super) fn create(&mut self, name: String) -> &mut Vm {
        self.target_size += 1;
        self.instances.push_mut(Vm {
            name,
            action: "CREATING",
            status: "",
            target_status: "RUNNING",
            queued: false,
            template: self.template.clone(),
            error: None,
        })
    }

    /// Tells whether it was a member that was not being deleted already.
    pub(super) fn delete(&mut self, name: &str) -> bool {
        let vm = self.instances.iter_mut().find(|vm| vm.name == name && vm.action != "DELETING");
        let Some(vm) = vm else { return false };
        self.target_size -= u32::from(vm.target_status == "RUNNING");
        vm.doom();
        true
    }

    /// Gives an instance another target status, and moves it between the target sizes. Tells whether
    /// it had the first.
    pub fn shift(&mut self, name: &str, [from, to]: [&'static str; 2]) -> bool {
        let vm = self.instances.iter_mut().find(|vm| vm.name == name && vm.target_status == from);
        let Some(vm) = vm else { return false };
        (vm.action, vm.target_status) = (if to == "RUNNING" { "STARTING" } else { "STOPPING" }, to);
        for (status, change) in [(from, -1), (to, 1)] {
            let size = match status {
                "RUNNING" => {
                    self.target_size = self.target_size.saturating_add_signed(change);
                    continue;
                }
                "STOPPED" => &mut self.more["targetStoppedSize"],
                _ => &mut self.more["targetSuspendedSize"],
            };
            *size = (size.as_i64().unwrap_or(0) + i64::from(change)).into();
        }
        true
    }

    pub fn advance(&mut self) {
        self.instances.retain(|vm| vm.action != "DELETING");
        for vm in self.instances.iter_mut().filter(|vm| vm.action == "STOPPING") {
            (vm.action, vm.status) = ("NONE", vm.target_status);
        }
        let is_due = |vm: &&mut Vm| {
            (vm.action.ends_with("CREATING") || vm.action == "STARTING") && !vm.queued
        };
        for vm in self.instances.iter_mut().filter(is_due) {
            vm.error = self.launch_error;
            if vm.error.is_none() {
                (vm.action, vm.status) = ("NONE", "RUNNING");
            }
        }
    }

    pub(super) fn json(&self) -> Value {
        let doing = |action| self.instances.iter().filter(|vm| vm.action == action).count();
        let mut resource = json!({
            "kind": "compute#instanceGroupManager",
            "name": self.name,
            "zone": link(&format!("zones/{}", self.zone)),
            "selfLink": link(&format!("zones/{}/instanceGroupManagers/{}", self.zone, self.name)),
            "instanceGroup": self.url(),
            "baseInstanceName": self.name,
            "instanceTemplate": link(&self.template),
            "versions": [{
                "instanceTemplate": link(&self.template),
                "targetSize": {"calculated": self.target_size},
            }],
            "targetSize": self.target_size,
            "currentActions": {
                "none": doing("NONE"),
                "creating": doing("CREATING"),
                "recreating": doing("RECREATING"),
                "deleting": doing("DELETING"),
            },
            "status": {
                "isStable": doing("NONE") == self.instances.len(),
                "versionTarget": {"isReached": true},
            },
            "updatePolicy": {"type": "OPPORTUNISTIC"},
            "listManagedInstancesResults": if self.paginated { "PAGINATED" } else { "PAGELESS" },
        });
        for (key, value) in self.more.as_object().into_iter().flatten() {
            resource[key] = value.clone();
        }
        resource
    }

    pub(super) fn instances_json(&self) -> Vec<Value> {
        let describe = |vm: &Vm| {
            let mut it = json!({
                "name": vm.name,
                "currentAction": vm.action,
                "targetStatus": vm.target_status,
                "version": {"instanceTemplate": link(&vm.template)},
            });
            if !vm.queued {
                it["instance"] = link(&format!("zones/{}/instances/{}", self.zone, vm.name)).into();
            }
            if !vm.status.is_empty() {
                it["instanceStatus"] = vm.status.into();
            }
            if let Some((code, message)) = vm.error {
                it["lastAttempt"]["errors"]["errors"] = json!([{"code": code, "message": message}]);
            }
            it
        };
        self.instances.iter().map(describe).collect()
    }
}
