//! The testbed's groups as scale sets of the stand-in for Azure.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, ensure};
use windlass_stand_ins::azure::{self, ScaleSet, Shortage, Vm};
use windlass_stand_ins::{Calls, StandIn};

use crate::autoscaler;
use crate::group::Group;
use crate::provider::{Host, Provider};

const OPERATION_TIME: Duration = Duration::from_secs(1);
const UPDATE: &str = "VirtualMachineScaleSets_Update";

pub struct Azure {
    stand_in: StandIn<azure::Azure>,
    groups: Vec<Group>,
}

impl Azure {
    pub fn list_price(&self, size: &str, per_hour: f64) {
        self.stand_in.state().list_price(size, per_hour);
    }

    fn set(&self, group: &str) -> ScaleSet {
        let mut azure = self.stand_in.state();
        azure.catch_up();
        azure.set(group).clone()
    }
}

impl Provider for Azure {
    const NAME: &str = "azure";

    fn start(groups: &[Group]) -> Result<Self> {
        // Another binary would not heed these endpoints, and might look for the real ones.
        ensure!(autoscaler::other_binary().is_none(), "only windlass can run on this stand-in");
        let mut azure = azure::Azure::new(groups.iter().map(scale_set));
        azure.operation_time = Some(OPERATION_TIME);
        azure.retry_after = 1;
        Ok(Self { stand_in: StandIn::start(azure)?, groups: groups.to_vec() })
    }

    fn discovery(&self) -> String {
        "label:k8s.io_cluster-autoscaler_testbed=true".to_owned()
    }

    fn environment(&self) -> Vec<(&'static str, String)> {
        let url = self.stand_in.url();
        let variables = [
            ("ARM_RESOURCE_MANAGER_ENDPOINT", url),
            ("AZURE_RETAIL_PRICES_ENDPOINT", url),
            ("AZURE_AUTHORITY_HOST", url),
            ("AZURE_POD_IDENTITY_AUTHORITY_HOST", url),
            ("ARM_SUBSCRIPTION_ID", azure::SUBSCRIPTION),
            ("ARM_RESOURCE_GROUP", azure::RESOURCE_GROUP),
            ("ARM_TENANT_ID", azure::TENANT),
            ("ARM_CLIENT_ID", azure::CLIENT),
            ("ARM_CLIENT_SECRET", azure::SECRET),
        ];
        variables.map(|(name, value)| (name, value.to_owned())).into()
    }

    fn fleet(&self) -> BTreeMap<String, Host> {
        let mut fleet = BTreeMap::new();
        for group in &self.groups {
            let set = self.set(&group.name);
            let running = set.vms.iter().filter(|vm| vm.is_running());
            fleet.extend(running.map(|vm| (node_name(vm), host(group, &set, vm))));
        }
        fleet
    }

    fn parked(&self) -> Vec<String> {
        let vms = self.groups.iter().flat_map(|group| self.set(&group.name).vms);
        let is_off =
            |vm: &Vm| matches!(vm.power, Some("deallocating" | "deallocated" | "starting"));
        let parked = vms.filter(|vm| is_off(vm) && vm.provisioning_state != "Deleting");
        parked.map(|vm| node_name(&vm)).collect()
    }

    fn instances(&self, group: &str) -> Vec<String> {
        self.set(group).vms.iter().filter(|vm| vm.is_running()).map(node_name).collect()
    }

    fn desired(&self, group: &str) -> usize {
        self.set(group).capacity as usize
    }

    fn resizes(&self, group: &str) -> Vec<usize> {
        let calls = self.stand_in.calls(Calls::Action(UPDATE)).into_iter();
        let bodies = calls.filter(|it| it.group.as_deref() == Some(group));
        bodies
            .filter_map(|it| Some(it.request.json()?["sku"]["capacity"].as_u64()? as usize))
            .collect()
    }

    fn fail_launches(&self, group: &str, fail: bool) -> Result<()> {
        self.stand_in.state().set(group).shortage = fail.then_some(Shortage::FailedVms);
        Ok(())
    }

    fn writes(&self) -> Vec<String> {
        let calls = self.stand_in.calls(Calls::All).into_iter();
        let writes = calls.filter(|it| it.group.is_some() && it.request.method != "GET");
        writes.map(|it| format!("{} {:?} {}", it.action, it.group, it.request.body)).collect()
    }
}

fn scale_set(group: &Group) -> ScaleSet {
    let mut set = ScaleSet::new(&group.name).tag("min", group.min).tag("max", group.max);
    let escape = |key: &str| key.replace('_', "~2").replace('/', "_");
    set.tags.extend(group.tags.iter().map(|(key, value)| (escape(key), value.clone())));
    set.size = match group.machine.gpus {
        0 => format!("Standard_D{}s_v5", group.machine.cpus),
        _ => format!("Standard_NC{}as_T4_v3", group.machine.cpus),
    };
    // A zone that ends in a, b or c becomes 1, 2 or 3.
    let zone = ['a', 'b', 'c'].iter().position(|letter| group.zone.ends_with(*letter));
    set.zones = Vec::from_iter(zone.map(|index| (index + 1).to_string()));
    set.sized(group.initial_size as u32)
}

fn node_name(vm: &Vm) -> String {
    vm.name.replace('_', "-")
}

fn host(group: &Group, set: &ScaleSet, vm: &Vm) -> Host {
    Host {
        group: group.clone(),
        // Spelled otherwise than by the API, as on some real nodes.
        provider_id: set.provider_id(vm).to_lowercase(),
        instance_type: set.size.clone(),
        region: azure::LOCATION.to_owned(),
        zone: vm.zone.as_ref().map_or("0".to_owned(), |zone| format!("{}-{zone}", azure::LOCATION)),
        csi_driver: "disk.csi.azure.com",
        csi_zone_label: "topology.disk.csi.azure.com/zone",
    }
}
