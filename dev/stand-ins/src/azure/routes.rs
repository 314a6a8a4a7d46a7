//! Which API a request is for, and what that API accepts in its URL.

use super::{RESOURCE_GROUP, Refusal, SUBSCRIPTION, invalid};
use crate::Request;

pub const COMPUTE_VERSION: &str = "2024-07-01";
const SKUS_VERSION: &str = "2021-07-01";

pub enum Route {
    EntraToken(String),
    ManagedToken,
    InstanceMetadata,
    RetailPrices,
    ListScaleSets,
    Update(String),
    DeleteInstances(String),
    Start(String),
    Deallocate(String),
    ListUniformVms(String),
    ListFlexibleVms(String),
    /// By its scale set and its instance id.
    GetVm(String, String),
    GetOperation(String),
    ListSkus,
    ListPermissions,
    ListActivity,
    Unknown,
}

impl Route {
    /// ARM reads paths in any letter case, so names come out in lower case.
    pub fn of(request: &Request) -> Self {
        let path = request.path.to_lowercase();
        let segments: Vec<_> = path.split('/').skip(1).collect();
        match (request.method.as_str(), &segments[..]) {
            ("POST", [tenant, "oauth2", "v2.0", "token"]) => Self::EntraToken(tenant.to_string()),
            ("GET", ["metadata", "identity", "oauth2", "token"]) => Self::ManagedToken,
            ("GET", ["metadata", "instance", "compute"]) => Self::InstanceMetadata,
            ("GET", ["api", "retail", "prices"]) => Self::RetailPrices,
            ("GET", ["subscriptions", _, "providers", "microsoft.compute", rest @ ..]) => {
                match rest {
                    ["skus"] => Self::ListSkus,
                    ["locations", _, "operations", id] => Self::GetOperation(id.to_string()),
                    _ => Self::Unknown,
                }
            }
            ("GET", [.., "providers", "microsoft.authorization", "permissions"]) => {
                Self::ListPermissions
            }
            ("GET", [.., "microsoft.insights", "eventtypes", "management", "values"]) => {
                Self::ListActivity
            }
            (_, ["subscriptions", _, "resourcegroups", _, "providers", rest @ ..]) => {
                Self::in_resource_group(request, rest)
            }
            _ => Self::Unknown,
        }
    }

    fn in_resource_group(request: &Request, segments: &[&str]) -> Self {
        let ["microsoft.compute", kind, rest @ ..] = segments else { return Self::Unknown };
        match (request.method.as_str(), *kind, rest) {
            ("GET", "virtualmachinescalesets", []) => Self::ListScaleSets,
            ("PATCH", "virtualmachinescalesets", [set]) => Self::Update(set.to_string()),
            ("POST", "virtualmachinescalesets", [set, "delete"]) => {
                Self::DeleteInstances(set.to_string())
            }
            ("POST", "virtualmachinescalesets", [set, "start"]) => Self::Start(set.to_string()),
            ("POST", "virtualmachinescalesets", [set, "deallocate"]) => {
                Self::Deallocate(set.to_string())
            }
            ("GET", "virtualmachinescalesets", [set, "virtualmachines"]) => {
                Self::ListUniformVms(set.to_string())
            }
            ("GET", "virtualmachinescalesets", [set, "virtualmachines", vm]) => {
                Self::GetVm(set.to_string(), vm.to_string())
            }
            ("GET", "virtualmachines", []) => {
                filtered_set(request).map_or(Self::Unknown, Self::ListFlexibleVms)
            }
            _ => Self::Unknown,
        }
    }

    /// For ARM's APIs, the specification's operation id.
    pub fn name(&self) -> &'static str {
        match self {
            Self::EntraToken(_) => "EntraToken",
            Self::ManagedToken => "ManagedToken",
            Self::InstanceMetadata => "InstanceMetadata",
            Self::RetailPrices => "RetailPrices",
            Self::ListScaleSets => "VirtualMachineScaleSets_List",
            Self::Update(_) => "VirtualMachineScaleSets_Update",
            Self::DeleteInstances(_) => "VirtualMachineScaleSets_DeleteInstances",
            Self::Start(_) => "VirtualMachineScaleSets_Start",
            Self::Deallocate(_) => "VirtualMachineScaleSets_Deallocate",
            Self::ListUniformVms(_) => "VirtualMachineScaleSetVMs_List",
            Self::ListFlexibleVms(_) => "VirtualMachines_List",
            Self::GetVm(..) => "VirtualMachineScaleSetVMs_Get",
            Self::GetOperation(_) => "Operations_Get",
            Self::ListSkus => "ResourceSkus_List",
            Self::ListPermissions => "Permissions_List",
            Self::ListActivity => "ActivityLogs_List",
            Self::Unknown => "Unknown",
        }
    }

    pub fn permission(&self) -> &'static str {
        match self {
            Self::ListScaleSets => "Microsoft.Compute/virtualMachineScaleSets/read",
            Self::Update(_) => "Microsoft.Compute/virtualMachineScaleSets/write",
            Self::DeleteInstances(_) => "Microsoft.Compute/virtualMachineScaleSets/delete/action",
            Self::Start(_) => "Microsoft.Compute/virtualMachineScaleSets/start/action",
            Self::Deallocate(_) => "Microsoft.Compute/virtualMachineScaleSets/deallocate/action",
            Self::ListUniformVms(_) | Self::GetVm(..) => {
                "Microsoft.Compute/virtualMachineScaleSets/virtualMachines/read"
            }
            Self::ListFlexibleVms(_) => "Microsoft.Compute/virtualMachines/read",
            Self::GetOperation(_) => "Microsoft.Compute/locations/operations/read",
            Self::ListSkus => "Microsoft.Compute/skus/read",
            Self::ListActivity => "Microsoft.Insights/eventtypes/values/read",
            _ => "",
        }
    }

    pub fn scale_set(&self) -> Option<&str> {
        match self {
            Self::Update(set)
            | Self::DeleteInstances(set)
            | Self::Start(set)
            | Self::Deallocate(set)
            | Self::ListUniformVms(set)
            | Self::GetVm(set, _)
            | Self::ListFlexibleVms(set) => Some(set),
            _ => None,
        }
    }

    /// Checks the subscription, the resource group and the query.
    pub fn check(&self, request: &Request) -> Result<(), Refusal> {
        let segments: Vec<_> = request.path.split('/').collect();
        if segments.get(2) != Some(&SUBSCRIPTION) {
            return Err((404, "SubscriptionNotFound", "There is no such subscription.".into()));
        }
        if let [_, _, _, kind, name, ..] = segments[..]
            && kind.eq_ignore_ascii_case("resourceGroups")
            && !name.eq_ignore_ascii_case(RESOURCE_GROUP)
        {
            return Err((404, "ResourceGroupNotFound", format!("There is no group '{name}'.")));
        }
        let (version, parameters): (_, &[&str]) = match self {
            Self::ListSkus => (SKUS_VERSION, &["$filter", "$skipToken"]),
            Self::ListPermissions => ("2022-04-01", &["$skipToken"]),
            Self::ListActivity => ("2015-04-01", &["$filter", "$select", "$skipToken"]),
            Self::ListScaleSets => (COMPUTE_VERSION, &["$skipToken"]),
            Self::ListUniformVms(_) => (COMPUTE_VERSION, &["$expand", "$skipToken"]),
            Self::ListFlexibleVms(_) => (COMPUTE_VERSION, &["$expand", "$filter", "$skipToken"]),
            Self::GetVm(..) => (COMPUTE_VERSION, &["$expand"]),
            Self::DeleteInstances(_) => (COMPUTE_VERSION, &["forceDeletion"]),
            _ => (COMPUTE_VERSION, &[]),
        };
        if request.param("api-version") != Some(version) {
            return Err((400, "InvalidApiVersionParameter", format!("Use '{version}'.")));
        }
        let is_unknown = |key: &&String| *key != "api-version" && !parameters.contains(&&key[..]);
        match request.query.keys().find(is_unknown) {
            Some(key) => Err(invalid(format!("This API has no parameter '{key}'."))),
            None => Ok(()),
        }
    }
}

fn filtered_set(request: &Request) -> Option<String> {
    let filter = request.param("$filter")?.strip_prefix("'virtualMachineScaleSet/id' eq '")?;
    let sets = super::scale_set::compute_path(RESOURCE_GROUP) + "/virtualMachineScaleSets/";
    let id = filter.strip_suffix('\'')?.to_lowercase();
    id.strip_prefix(&sets.to_lowercase()).map(String::from)
}
