//! The permissions for the interruption queue, the lifecycle hook and zonal shift.

use futures::{StreamExt, stream};
use windlass_cloud::{Access, Permission};
use windlass_model::{CloudError, CloudErrorKind, GroupId, some_groups};

use super::{UNTRIED, access, iam_name, permission};
use crate::{
    QueueAddress,
    api::{
        Action, Api,
        autoscaling::{COMPLETE_HOOK, DESCRIBE_HOOKS},
        ec2::DESCRIBE_ZONES,
        lacks_permission,
        sqs::{DELETE, GET_URL, RECEIVE},
        zonal_shift::GET_SHIFTS,
    },
};

const CALLS_AT_ONCE: usize = 4;

impl Api {
    /// The receive and the delete are invalid requests, which touch no message. Their denial is
    /// telling, but AWS does not promise to ask IAM before it looks at the request.
    pub async fn queue_permissions(&self, queue: &QueueAddress, acts: bool) -> Vec<Permission> {
        let judge = |action: Action, needed, outcome: Result<(), CloudError>| match outcome {
            Err(error) if error.kind == CloudErrorKind::NotFound => Access::Denied {
                needed,
                loss: action.loss.unwrap_or_default().into(),
                fix: queue.not_found(&self.region, &iam_name(action)),
            },
            Err(error) if error.kind == CloudErrorKind::Rejected && action != GET_URL => {
                let why =
                    "a trial that touches no message was not denied; only a real call can tell";
                Access::Unknown(why.into())
            }
            outcome => access(action, needed, outcome),
        };
        let looked_up = self.queue_url(queue.name(), queue.owner()).await;
        let lookup = judge(GET_URL, acts && queue.url().is_none(), looked_up.clone().map(drop));
        let mut found = vec![permission(GET_URL, lookup)];
        if let Some(url) = queue.url().or(looked_up.as_deref().ok()).filter(|_| acts) {
            let tried = tokio::join!(self.receive_nothing(url), self.delete_messages(url, &[]));
            found.push(permission(RECEIVE, judge(RECEIVE, true, tried.0)));
            found.push(permission(DELETE, judge(DELETE, true, tried.1)));
        }
        found
    }

    pub async fn hook_permissions(
        &self,
        hook: &str,
        groups: &[&str],
        acts: bool,
    ) -> Vec<Permission> {
        let reads: Vec<_> = groups.iter().map(|group| self.termination_hooks(group)).collect();
        let answers: Vec<_> = stream::iter(reads).buffered(CALLS_AT_ONCE).collect().await;
        let lacking = groups.iter().zip(&answers).filter(|(_, hooks)| {
            hooks.as_ref().is_ok_and(|hooks| hooks.iter().all(|it| it != hook))
        });
        let lacking: Vec<_> = lacking.map(|(group, _)| GroupId::new(group)).collect();
        let untried = match &lacking[..] {
            [] => UNTRIED.into(),
            some => {
                format!("{UNTRIED}. There is no termination hook {hook} on {}", some_groups(some))
            }
        };
        let read = most_telling(answers).map(|it| access(DESCRIBE_HOOKS, true, it));
        let read = read.map(|it| permission(DESCRIBE_HOOKS, it));
        let write = acts.then(|| permission(COMPLETE_HOOK, Access::Unknown(untried)));
        read.into_iter().chain(write).collect()
    }

    /// `is_wanted` by `--enable-zonal-shift`.
    pub async fn shift_permissions(&self, arns: Vec<String>, is_wanted: bool) -> Vec<Permission> {
        let reads: Vec<_> = arns.into_iter().map(|arn| self.shifts(arn, false)).collect();
        let mut answers: Vec<_> = stream::iter(reads).buffered(CALLS_AT_ONCE).collect().await;
        answers
            .retain(|it| !it.as_ref().is_err_and(|error| error.kind == CloudErrorKind::NotFound));
        match most_telling(answers) {
            Some(Ok(())) => {
                let zones = access(DESCRIBE_ZONES, false, self.zones().await.map(drop));
                vec![permission(GET_SHIFTS, Access::Granted), permission(DESCRIBE_ZONES, zones)]
            }
            Some(failure) => vec![permission(GET_SHIFTS, access(GET_SHIFTS, is_wanted, failure))],
            None if is_wanted => {
                let why = "zonal shift is turned on for none of the groups, nor for their cluster";
                vec![permission(GET_SHIFTS, Access::Unknown(why.into()))]
            }
            None => Vec::new(),
        }
    }
}

/// A denial, else a success, else an error.
fn most_telling<T>(answers: Vec<Result<T, CloudError>>) -> Option<Result<(), CloudError>> {
    let outcomes = answers.into_iter().map(|answer| answer.map(drop));
    outcomes.max_by_key(|it| (it.as_ref().is_err_and(lacks_permission), it.is_ok()))
}
