//! Who we are to the cloud and to Kubernetes, what we may do there, and who holds the Lease.

use windlass_cloud::{Access, Permission};
use windlass_model::{CloudErrorKind, OrderedMap, OrderedSet};

use crate::{ApiAccess, Evidence, LeaseHolder, report::Finding};

const NO_API: &str = "the API server could not be asked";

fn untold(evidence: &Evidence) -> Finding {
    Finding::not_checked(match evidence.listing {
        Ok(_) => "this provider does not tell",
        Err(_) => "the cloud could not be asked",
    })
}

pub(crate) fn cloud_identity(evidence: &Evidence) -> Vec<Finding> {
    let lists_groups = evidence.listing.as_ref().is_ok_and(|it| !it.groups.is_empty());
    let mut findings: Vec<Finding> = Vec::new();
    for identity in &evidence.examination.identities {
        let finding = match identity {
            Ok(who) => Finding::ok(format!("the cloud takes us for {who}")),
            // Only the question was refused if the same credentials list the groups.
            Err(error) if error.kind == CloudErrorKind::Denied && !lists_groups => {
                Finding::broken(error)
            }
            Err(error) => Finding::not_checked(error),
        };
        if findings.iter().all(|known| known.text != finding.text) {
            findings.push(finding);
        }
    }
    if findings.is_empty() { vec![untold(evidence)] } else { findings }
}

pub(crate) fn cloud_permissions(evidence: &Evidence) -> Vec<Finding> {
    match &evidence.examination.permissions[..] {
        [] => vec![untold(evidence)],
        permissions => judge(permissions, |actions| format!("granted: {}", actions.join(", "))),
    }
}

pub(crate) fn kubernetes(evidence: &Evidence) -> Vec<Finding> {
    vec![match (&evidence.api, &evidence.cluster) {
        (Err(why), _) | (_, Err(why)) => Finding::broken(why),
        (Ok(ApiAccess { user: Some(user), .. }), _) => {
            Finding::ok(format!("the API server takes us for {user}"))
        }
        (Ok(_), _) => Finding::ok("the API server answers"),
    }]
}

pub(crate) fn rbac(evidence: &Evidence) -> Vec<Finding> {
    let Ok(api) = &evidence.api else { return vec![Finding::not_checked(NO_API)] };
    judge(&api.permissions, |verbs| format!("{} verbs are granted", verbs.len()))
}

/// A finding for each action that is denied or in doubt, and one for all that are granted.
fn judge(permissions: &[Permission], granted: impl Fn(&[&str]) -> String) -> Vec<Finding> {
    let mut by_action: OrderedMap<&str, Vec<&Permission>> = OrderedMap::default();
    for permission in permissions {
        by_action.entry(&permission.action).or_default().push(permission);
    }
    let (mut findings, mut fine) = (Vec::new(), Vec::new());
    for (action, tries) in by_action {
        let before = findings.len();
        let mut doubts = OrderedSet::default();
        for Permission { place, access, .. } in tries {
            match access {
                Access::Granted => {}
                Access::Unknown(why) => drop(doubts.insert(why)),
                Access::Denied { needed, loss, fix } => {
                    let place = place.as_ref().map_or(String::new(), |it| format!(" in {it}"));
                    let text = format!("denied{place}; without it, {loss}");
                    findings.push(Finding::broken_if(*needed, text).about(action).fix(fix));
                }
            }
        }
        findings.extend(doubts.into_iter().map(|why| Finding::not_checked(why).about(action)));
        fine.extend((findings.len() == before).then_some(action));
    }
    findings.extend((!fine.is_empty()).then(|| Finding::ok(granted(&fine))));
    findings
}

pub(crate) fn lease(evidence: &Evidence) -> Finding {
    let LeaseHolder { identity, is_windlass } = match evidence.api.as_ref().map(|api| &api.lease) {
        Ok(Ok(Some(holder))) => holder,
        Ok(Ok(None)) => return Finding::ok("nobody holds the Lease"),
        Ok(Err(why)) => return Finding::not_checked(format!("the Lease cannot be read: {why}")),
        Err(_) => return Finding::not_checked(NO_API),
    };
    if evidence.settings.planner.dry_run {
        Finding::ok(format!("{identity} holds the Lease, which a dry run does not need"))
    } else if !evidence.leader_election {
        Finding::broken(format!("{identity} holds the Lease, and windlass would act beside it"))
            .fix("stop that autoscaler, or remove --leader-elect=false")
    } else if *is_windlass {
        Finding::ok(format!("windlass holds the Lease, as {identity}"))
    } else {
        Finding::warning(format!(
            "another autoscaler, {identity}, holds the Lease, so windlass stands by until it stops"
        ))
        .fix("none if windlass is about to replace it; otherwise scale its Deployment to zero")
    }
}
