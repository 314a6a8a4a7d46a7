//! Which method of the Compute Engine API a request calls.

use crate::Request;

const MANAGER: &str = "zones/*/instanceGroupManagers/*";
const LIST: &str = "compute.instanceGroupManagers.list";
const GET: &str = "compute.instanceGroupManagers.get";
const UPDATE: &str = "compute.instanceGroupManagers.update";
const TEMPLATE: &str = "compute.instanceTemplates.get";

/// The action, the path, the custom method that is posted to it, and the permission.
const METHODS: [(&str, &str, Option<&str>, &str); 16] = [
    ("getRegion", "regions/*", None, "compute.regions.get"),
    ("list", "zones/*/instanceGroupManagers", None, LIST),
    ("get", MANAGER, None, GET),
    ("listErrors", "zones/*/instanceGroupManagers/*/listErrors", None, GET),
    ("listManagedInstances", MANAGER, Some("listManagedInstances"), GET),
    ("createInstances", MANAGER, Some("createInstances"), UPDATE),
    ("deleteInstances", MANAGER, Some("deleteInstances"), UPDATE),
    ("startInstances", MANAGER, Some("startInstances"), UPDATE),
    ("resumeInstances", MANAGER, Some("resumeInstances"), UPDATE),
    ("stopInstances", MANAGER, Some("stopInstances"), UPDATE),
    ("patch", MANAGER, Some("PATCH"), UPDATE),
    ("resize", MANAGER, Some("resize"), UPDATE),
    ("wait", "zones/*/operations/*", Some("wait"), "compute.zoneOperations.get"),
    ("getTemplate", "global/instanceTemplates/*", None, TEMPLATE),
    ("getTemplate", "regions/*/instanceTemplates/*", None, TEMPLATE),
    ("getMachineType", "zones/*/machineTypes/*", None, "compute.machineTypes.get"),
];

pub(super) struct Route<'a> {
    pub action: &'static str,
    pub permission: &'static str,
    pub project: &'a str,
    /// What follows the project, without a custom method.
    pub path: Vec<&'a str>,
}

impl<'a> Route<'a> {
    pub fn of(request: &'a Request) -> Option<Self> {
        let (project, rest) =
            request.path.strip_prefix("/compute/v1/projects/")?.split_once('/')?;
        let mut path: Vec<_> = rest.split('/').collect();
        let posted = match request.method.as_str() {
            "GET" => None,
            "POST" => path.pop(),
            "PATCH" => Some("PATCH"),
            _ => return None,
        };
        let fits = |pattern: &str| {
            pattern.split('/').count() == path.len()
                && pattern.split('/').zip(&path).all(|(part, it)| part == "*" || part == *it)
        };
        let (action, _, _, permission) =
            METHODS.into_iter().find(|it| it.2 == posted && fits(it.1))?;
        Some(Self { action, permission, project, path })
    }

    pub fn zone(&self) -> Option<&'a str> {
        (self.path[0] == "zones").then(|| self.path[1])
    }

    pub fn name(&self) -> &'a str {
        self.path[self.path.len() - 1]
    }

    pub fn group(&self) -> Option<&'a str> {
        if let [_, _, "instanceGroupManagers", name, ..] = self.path[..] {
            Some(name)
        } else {
            None
        }
    }
}
