//! Which actions the identity's roles allow, by Microsoft.Authorization's list of them.

use serde::Deserialize;
use tokio::time::timeout;
use windlass_cloud::{Access, Permission};
use windlass_model::{CloudError, CloudErrorKind};

use super::{
    Api, Purpose,
    compute::{
        DEALLOCATE_VMS, DELETE_VMS, READ_FLEXIBLE_VMS, READ_OPERATION, READ_SET_VMS, READ_SETS,
        READ_SKUS, SETS, START_VMS, WRITE_SET,
    },
    transport::REQUEST_TIMEOUT,
    wire::ScaleSet,
};

const VERSION: &str = "2022-04-01";
const READ_PERMISSIONS: &str = "Microsoft.Authorization/permissions/read";

/// A `*` stands for anything, slashes included. NUL takes the place of `?`, which is no wildcard.
type Pattern = wildmatch::WildMatchPattern<'*', '\0'>;

/// What one role allows.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Grant {
    actions: Vec<String>,
    not_actions: Vec<String>,
}

impl Api {
    pub fn is_for_writes(action: &str) -> bool {
        [WRITE_SET, DELETE_VMS, START_VMS, DEALLOCATE_VMS, READ_OPERATION].contains(&action)
    }

    pub async fn permissions_in_resource_group(&self, has_flexible: bool) -> Vec<Permission> {
        let mut needs = vec![
            (READ_SETS, "windlass exits at start-up"),
            (READ_OPERATION, "a launch that fails and leaves no VM is noticed without its cause"),
        ];
        needs.extend(has_flexible.then_some((READ_FLEXIBLE_VMS, "flexible sets cannot be read")));
        self.judge(&[], format!("the resource group {}", self.resource_group), &needs).await
    }

    pub async fn permissions_on(&self, set: &ScaleSet) -> Vec<Permission> {
        let mut needs = vec![(WRITE_SET, "it cannot grow"), (DELETE_VMS, "it cannot shrink")];
        let loss =
            if set.is_flexible() { "none of its VMs is removed" } else { "it cannot be read" };
        needs.push((READ_SET_VMS, loss));
        if crate::tags::declared(set).options.parks {
            needs.push((START_VMS, "its deallocated VMs are never started"));
            needs.push((DEALLOCATE_VMS, "its unneeded VMs are deleted"));
        }
        let scope = ["providers", "Microsoft.Compute", SETS, &set.name];
        self.judge(&scope, format!("the scale set {}", set.name), &needs).await
    }

    /// There is no list for a whole subscription, so this one is tried.
    pub async fn permission_on_sizes(&self, location: &str) -> Permission {
        let access = match timeout(REQUEST_TIMEOUT, self.skus(location)).await {
            Ok(Ok(_)) => Access::Granted,
            Ok(Err(error)) if error.kind == CloudErrorKind::Denied => {
                denied(READ_SKUS, false, "an empty set of an irregular size needs resource tags")
            }
            Ok(Err(error)) => Access::Unknown(error.to_string()),
            Err(_) => Access::Unknown("the list of sizes did not come in time".into()),
        };
        Permission { action: READ_SKUS.into(), place: Some("the subscription".into()), access }
    }

    /// `needs` are actions, each with what happens without it.
    async fn judge(
        &self,
        scope: &[&str],
        place: String,
        needs: &[(&str, &str)],
    ) -> Vec<Permission> {
        let grants = self.grants(scope).await;
        let judged = needs.iter().map(|&(action, loss)| Permission {
            action: action.into(),
            place: Some(place.clone()),
            access: match &grants {
                Ok(grants) if grants.iter().any(|grant| grant.allows(action)) => Access::Granted,
                Ok(_) => denied(action, true, loss),
                Err(error) => Access::Unknown(error.to_string()),
            },
        });
        judged.collect()
    }

    async fn grants(&self, scope: &[&str]) -> Result<Vec<Grant>, CloudError> {
        let group = ["resourceGroups", self.resource_group.as_str()];
        let path = [&group[..], scope, &["providers", "Microsoft.Authorization", "permissions"]];
        let purpose = Purpose { action: READ_PERMISSIONS, set: None };
        self.list(purpose, self.url(&path.concat(), VERSION)).await
    }
}

fn denied(action: &str, needed: bool, loss: &str) -> Access {
    let fix = format!("grant {action} in a role of the identity");
    Access::Denied { needed, loss: loss.into(), fix }
}

impl Grant {
    fn allows(&self, action: &str) -> bool {
        let covers = |pattern: &String| Pattern::new_case_insensitive(pattern).matches(action);
        self.actions.iter().any(covers) && !self.not_actions.iter().any(covers)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wildcards_grant_and_exceptions_take_away() {
        for (action, not_action, allowed) in [
            ("*", "Microsoft.Authorization/*/Write", true),
            ("microsoft.compute/*", "", true),
            ("Microsoft.*/virtualMachineScaleSets/*", "", true),
            ("*/read", "", false),
            ("*/writ?", "", false),
            ("Microsoft.Compute/virtualMachineScaleSets", "", false),
            ("*", "Microsoft.Compute/*/write", false),
        ] {
            let grant =
                Grant { actions: vec![action.into()], not_actions: vec![not_action.into()] };
            assert_eq!(grant.allows(WRITE_SET), allowed, "{action} but not {not_action}");
        }
    }
}
