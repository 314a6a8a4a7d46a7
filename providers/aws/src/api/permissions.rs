//! Which actions IAM allows. Only a call can tell, so a write is never checked.

mod lifecycle;

use std::{collections::HashMap, sync::Mutex};

use futures::future::join_all;
use windlass_cloud::{Access, Permission};
use windlass_model::CloudError;
use windlass_provider::lock;

use super::{
    ADVISED, Action, Api, FOR_IMAGE_PARAMETERS, FOR_PRICES,
    autoscaling::{
        DESCRIBE_ACTIVITIES, DESCRIBE_CONFIGURATIONS, DESCRIBE_GROUPS, DESCRIBE_REFRESHES,
        DESCRIBE_WARM_POOL, LAUNCH, SET_DESIRED, TERMINATE,
    },
    ec2::{DESCRIBE_IMAGES, DESCRIBE_TYPES, DESCRIBE_VERSIONS, MATCH_TYPES},
    eks::DESCRIBE_NODEGROUP,
    errors::lacks_permission,
};

const UNTRIED: &str = "AWS has no way to try this without making a change";

const READS: [Action; 9] = [
    DESCRIBE_GROUPS,
    DESCRIBE_ACTIVITIES,
    DESCRIBE_REFRESHES,
    DESCRIBE_CONFIGURATIONS,
    DESCRIBE_VERSIONS,
    DESCRIBE_TYPES,
    DESCRIBE_IMAGES,
    MATCH_TYPES,
    DESCRIBE_NODEGROUP,
];

/// The most telling outcome of each action so far: a denial, else a success, else an error.
#[derive(Default)]
pub(super) struct Outcomes(Mutex<HashMap<Action, Result<(), CloudError>>>);

impl Outcomes {
    pub fn note(&self, action: Action, outcome: Result<(), &CloudError>) {
        let weight = |outcome: Result<(), &CloudError>| match outcome {
            Err(error) if lacks_permission(error) => 2,
            Ok(()) => 1,
            Err(_) => 0,
        };
        let mut outcomes = lock(&self.0);
        if outcomes.get(&action).is_none_or(|old| weight(old.as_ref().copied()) < weight(outcome)) {
            outcomes.insert(action, outcome.map_err(Clone::clone));
        }
    }

    fn of(&self, action: Action) -> Option<Result<(), CloudError>> {
        lock(&self.0).get(&action).cloned()
    }
}

impl Api {
    /// The reads that were made so far are those that the groups need. The others are tried now.
    pub async fn permissions(&self) -> Vec<Permission> {
        let reads = join_all(READS.map(|action| async move {
            let (needed, outcome) = match self.outcomes.of(action) {
                Some(outcome) => (!ADVISED.contains(&action), outcome),
                None => (action.loss.is_none(), self.probe(action).await?),
            };
            Some((action, access(action, needed, outcome)))
        }));
        let reads = reads.await;
        // These were tried if the groups need them and, for prices, if those are on. Scaling goes
        // on without.
        let extras = FOR_PRICES.into_iter().chain(FOR_IMAGE_PARAMETERS).chain([DESCRIBE_WARM_POOL]);
        let extras = extras.map(|it| Some((it, access(it, false, self.outcomes.of(it)?))));
        let writes = [SET_DESIRED, TERMINATE].map(|it| (it, Access::Unknown(UNTRIED.into())));
        let advice = format!(
            "{UNTRIED}. It is optional, and advised, together with ec2:CreateFleet. Without it, {}",
            LAUNCH.loss.unwrap_or_default()
        );
        let writes = writes.into_iter().chain([(LAUNCH, Access::Unknown(advice))]);
        let all = reads.into_iter().chain(extras).flatten().chain(writes);
        all.map(|(action, access)| permission(action, access)).collect()
    }

    /// `None` for an action that means nothing without a resource.
    async fn probe(&self, action: Action) -> Option<Result<(), CloudError>> {
        let one = |name: &str| vec![name.to_owned()];
        Some(match action {
            DESCRIBE_GROUPS => self.groups_named(&one("windlass")).await.map(drop),
            DESCRIBE_ACTIVITIES => self.activities(None, None).await.map(drop),
            DESCRIBE_CONFIGURATIONS => self.launch_configurations(one("windlass")).await.map(drop),
            DESCRIBE_VERSIONS => self.current_template_versions().await.map(drop),
            DESCRIBE_TYPES => self.instance_types(one("m5.large")).await.map(drop),
            DESCRIBE_IMAGES => self.images(one("ami-00000000000000000")).await.map(drop),
            MATCH_TYPES => self.match_no_type().await,
            _ => return None,
        })
    }
}

fn permission(action: Action, access: Access) -> Permission {
    Permission { action: iam_name(action), place: None, access }
}

fn iam_name(action: Action) -> String {
    format!("{}:{}", action.service.name(), action.name)
}

fn access(action: Action, needed: bool, outcome: Result<(), CloudError>) -> Access {
    match outcome {
        Ok(()) => Access::Granted,
        Err(error) if lacks_permission(&error) => Access::Denied {
            needed,
            loss: action.loss.unwrap_or("no group can be read").into(),
            fix: format!("grant {} in the IAM policy", iam_name(action)),
        },
        Err(error) => Access::Unknown(error.to_string()),
    }
}
