//! The provider against a stand-in for Azure, over HTTP and with the real credential code.

mod conformance;
mod examination;
mod identity;
mod launches;
mod parking;
mod prices;
mod protection;
mod sets;
mod settings;
mod slow_lists;
mod templates;
mod throttling;

use std::{ops::Deref, sync::Arc, time::Duration};

use windlass_cloud::{Cloud, Replacement};
use windlass_model::{CloudError, DeclaredTemplate, Group};
use windlass_stand_ins::{
    Calls, StandIn,
    azure::{Azure, CLIENT, RESOURCE_GROUP, SECRET, SUBSCRIPTION, ScaleSet, TENANT},
};

use crate::{AzureCloud, Config, ConfigError, settings::Variables};

const WEB: &str = "web";
const LIST: Calls = Calls::Action("VirtualMachineScaleSets_List");
const LIST_VMS: Calls = Calls::Action("VirtualMachineScaleSetVMs_List");
const GET_VM: Calls = Calls::Action("VirtualMachineScaleSetVMs_Get");
const UPDATE: Calls = Calls::Action("VirtualMachineScaleSets_Update");
const DELETE: Calls = Calls::Action("VirtualMachineScaleSets_DeleteInstances");

/// A set that discovery finds.
fn set(name: &str) -> ScaleSet {
    ScaleSet::new(name).tag("managed", "yes").tag("min", 0).tag("max", 20)
}

fn discovering() -> Config {
    Config { discovery: vec!["label:managed=yes".into()], ..Config::default() }
}

/// A service principal, with every endpoint at the stand-in. A blank in `more` unsets a variable.
fn variables(azure: &StandIn<Azure>, more: &[(&str, &str)]) -> Variables {
    let usual = [
        ("ARM_RESOURCE_MANAGER_ENDPOINT", azure.url()),
        ("AZURE_AUTHORITY_HOST", azure.url()),
        ("AZURE_POD_IDENTITY_AUTHORITY_HOST", azure.url()),
        ("AZURE_RETAIL_PRICES_ENDPOINT", azure.url()),
        ("ARM_SUBSCRIPTION_ID", SUBSCRIPTION),
        ("ARM_RESOURCE_GROUP", RESOURCE_GROUP),
        ("ARM_TENANT_ID", TENANT),
        ("ARM_CLIENT_ID", CLIENT),
        ("ARM_CLIENT_SECRET", SECRET),
    ];
    usual.iter().chain(more).map(|(name, value)| (name.to_string(), value.to_string())).collect()
}

struct Rig {
    azure: StandIn<Azure>,
    cloud: AzureCloud,
}

impl Deref for Rig {
    type Target = StandIn<Azure>;

    fn deref(&self) -> &Self::Target {
        &self.azure
    }
}

impl Rig {
    async fn with(sets: impl IntoIterator<Item = ScaleSet>) -> Self {
        Self::configured(sets, discovering(), &[]).await.unwrap()
    }

    async fn with_variables(web: ScaleSet, more: &[(&str, &str)]) -> Self {
        Self::configured([web], discovering(), more).await.unwrap()
    }

    async fn configured(
        sets: impl IntoIterator<Item = ScaleSet>,
        config: Config,
        more: &[(&str, &str)],
    ) -> Result<Self, ConfigError> {
        let azure = StandIn::start(Azure::new(sets)).unwrap();
        let cloud = AzureCloud::connect_in(variables(&azure, more), config).await?;
        Ok(Self { azure, cloud })
    }

    async fn web(&self) -> Group {
        let mut listing = self.cloud.read_groups(&[WEB.into()]).await.unwrap();
        assert_eq!(listing.unreadable, []);
        listing.groups.remove(0)
    }

    async fn template(&self) -> Arc<DeclaredTemplate> {
        self.web().await.template.unwrap()
    }

    /// The desired size and the number of live instances.
    async fn counts(&self) -> (u32, u32) {
        let group = self.web().await;
        (group.desired, group.live_count())
    }

    async fn grow(&self, to: u32) -> Result<(), CloudError> {
        self.cloud.grow(&self.web().await, to).await
    }

    async fn remove_first(&self, replacement: Replacement) -> Result<(), CloudError> {
        let group = self.web().await;
        self.cloud.remove_instance(&group, group.live().next().unwrap(), replacement).await
    }

    /// For the provider, and for Azure's buckets.
    async fn let_pass(&self, seconds: u64) {
        let time = Duration::from_secs(seconds);
        self.state().throttling.skip(time);
        tokio::time::pause();
        tokio::time::advance(time).await;
        tokio::time::resume();
    }

    /// Reads until that lists no VMs, because the allowance for such lists is spent.
    async fn spend_allowance(&self) {
        for _ in 0..100 {
            self.take_calls();
            self.web().await;
            if self.calls(LIST_VMS).is_empty() {
                return;
            }
        }
        panic!("every read lists the VMs");
    }

    /// Ends all operations, and gives the capacity and the names of the VMs that are left.
    fn settle(&self) -> (u32, Vec<String>) {
        let mut azure = self.state();
        azure.finish_operations();
        let web = azure.set(WEB);
        (web.capacity, web.vms.iter().map(|vm| vm.name.clone()).collect())
    }
}
