//! Which permissions IAM grants on a project, by Resource Manager's `testIamPermissions`.

use serde::Deserialize;
use serde_json::json;
use windlass_cloud::{Access, Permission};

use super::{
    Api, Method, below,
    compute::{CREATE, GET, GET_MACHINE_TYPE, GET_REGION, GET_TEMPLATE, LIST, WAIT},
    errors::Failure,
};
use crate::config::PROJECTS_ENDPOINT_VARIABLE;

const TEST: Method = Method {
    name: "projects.testIamPermissions",
    permission: "",
    labels: ["projects", "test_iam_permissions"],
};

/// Each with what happens without it. The last is for `--regional` alone.
const IN_USE: [(Method, &str); 7] = [
    (LIST, "windlass exits at start-up"),
    (GET, "no instances are seen, and nothing is resized"),
    (CREATE, "nothing is resized"),
    (WAIT, "a write is confirmed only by reading its group"),
    (GET_TEMPLATE, "a group grows only once one of its nodes has been seen"),
    (GET_MACHINE_TYPE, "a group grows only once one of its nodes has been seen"),
    (GET_REGION, "windlass exits at start-up"),
];

#[derive(Deserialize)]
struct Granted {
    #[serde(default)]
    permissions: Vec<String>,
}

impl Api {
    pub fn is_for_writes(permission: &str) -> bool {
        [CREATE.permission, WAIT.permission].contains(&permission)
    }

    pub async fn permissions(&self, project: &str, regional: bool) -> Vec<Permission> {
        let in_use = &IN_USE[..IN_USE.len() - usize::from(!regional)];
        let names: Vec<_> = in_use.iter().map(|(method, _)| method.permission).collect();
        let granted = self.granted(project, &names).await;
        let judged = in_use.iter().map(|(Method { permission, .. }, loss)| Permission {
            action: (*permission).into(),
            place: Some(format!("the project {project}")),
            access: match &granted {
                Ok(granted) if granted.iter().any(|it| it == permission) => Access::Granted,
                Ok(_) => Access::Denied {
                    needed: true,
                    loss: (*loss).into(),
                    fix: format!("grant {permission} to windlass's service account"),
                },
                Err(why) => Access::Unknown(why.clone()),
            },
        });
        judged.collect()
    }

    async fn granted(&self, project: &str, names: &[&str]) -> Result<Vec<String>, String> {
        let unset = || format!("set {PROJECTS_ENDPOINT_VARIABLE} to Resource Manager's URL");
        let endpoint = self.projects_endpoint.as_ref().ok_or_else(unset)?;
        let url = below(endpoint, ["v3", "projects", &format!("{project}:testIamPermissions")]);
        let request = self.client.post(url).json(&json!({"permissions": names}));
        match self.attempt::<Granted>(TEST, request).await.map_err(|error| error.to_string())? {
            Ok(granted) => Ok(granted.permissions),
            // It needs no permission, so Compute Engine's advice for a denial would mislead.
            Err(Failure::Refused { message, .. }) => Err(format!("{}: {message}", TEST.name)),
            Err(failure) => Err(failure.explain(TEST, endpoint).to_string()),
        }
    }
}
