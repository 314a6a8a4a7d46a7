//! Deletes or deallocates VMs. The list of them may be old, so each is read on its own first.

use futures::future::try_join_all;
use tokio::sync::Semaphore;
use windlass_model::{CloudError, CloudErrorKind, Instance, InstanceState};

use super::{Change, Ending, Tracker, overtaken};
use crate::{
    api::{Api, wire::ScaleSet},
    group,
    protection::Protection,
};

const PARALLEL_READS: usize = 16;

impl Tracker {
    pub async fn delete(
        &mut self,
        api: &Api,
        protection: &Protection,
        instances: &[&Instance],
        parks: bool,
    ) -> Result<(), CloudError> {
        let last = self.last.as_ref().filter(|_| self.list.shows(Change::Unknown));
        let set = last.ok_or_else(overtaken)?.set.clone();
        let instance_id = |it: &&Instance| {
            let vm = self.list.vms().iter().find(|vm| vm.name == *it.id);
            let message = || format!("it has no VM {:?}", it.id.as_str());
            vm.map(|vm| vm.instance_id().to_owned())
                .ok_or_else(|| CloudError::new(CloudErrorKind::NotFound, "VmNotFound", message()))
        };
        let ids = instances.iter().map(instance_id).collect::<Result<Vec<_>, _>>()?;
        let ids = Vec::from_iter(ids.iter().map(String::as_str));
        let may_go = match set.is_flexible() {
            true => none_is_protected(api, &set, protection, instances).await,
            false => self.are_as_listed(api, &set, instances, &ids).await,
        };
        if !may_go.map_err(unsent)? {
            let message = "a VM has changed since it was listed";
            return Err(CloudError::new(CloudErrorKind::Throttled, "Overtaken", message));
        }

        if !(parks && self.deallocate(api, &set.name, instances, &ids).await?) {
            let force = self.behaviour.force_delete;
            let outcome = match api.delete_vms(&set.name, &ids, force).await {
                // Isolated sizes and dedicated hosts refuse force, and nothing has happened then.
                Err(error) if force && refuses_force(&error) => {
                    api.delete_vms(&set.name, &ids, false).await
                }
                outcome => outcome,
            };
            let write = self.note_write(outcome)?;
            self.deletions.extend(instances.iter().map(|it| (it.id.to_string(), write.clone())));
        }
        if let Some(growth) = &mut self.growth {
            growth.target = growth.target.saturating_sub(instances.len() as u32);
        }
        Ok(())
    }

    /// False if Azure will not, as for a VM with an ephemeral disk.
    async fn deallocate(
        &mut self,
        api: &Api,
        set: &str,
        instances: &[&Instance],
        ids: &[&str],
    ) -> Result<bool, CloudError> {
        match self.note_write(api.deallocate_vms(set, ids).await) {
            Ok(write) => {
                instances.iter().for_each(|it| self.parking.note_stop(&it.id, write.clone()))
            }
            Err(error)
                if matches!(error.kind, CloudErrorKind::Denied | CloudErrorKind::Rejected) =>
            {
                tracing::warn!(
                    "the VMs of {set:?} are deleted, as they cannot be deallocated: {error}"
                );
                return Ok(false);
            }
            Err(error) => return Err(error),
        }
        Ok(true)
    }

    /// Whether nothing has changed that the deletion rests on. The next read shows what has.
    async fn are_as_listed(
        &mut self,
        api: &Api,
        set: &ScaleSet,
        instances: &[&Instance],
        ids: &[&str],
    ) -> Result<bool, CloudError> {
        let turns = &Semaphore::new(PARALLEL_READS);
        let reads = ids.iter().map(|id| async move {
            let _turn = turns.acquire().await;
            match api.vm(set, id).await {
                Err(error) if error.kind == CloudErrorKind::NotFound => Ok(None),
                answer => answer.map(Some),
            }
        });
        let vms = try_join_all(Vec::from_iter(reads)).await?;
        let has_failed = |it: &Instance| matches!(it.state, InstanceState::Failed(_));
        let mut all = true;
        for (listed, vm) in instances.iter().zip(vms) {
            let now = vm.as_ref().map(|vm| group::instance(set, vm, self.behaviour.fast_delete));
            all &= now.is_some_and(|now| {
                // A parked VM that could not be started reads as stopped.
                let is_down = has_failed(&now) || now.state == InstanceState::Stopped;
                let has_recovered = has_failed(listed) && !is_down;
                !(now.protected || now.state == InstanceState::Deleting || has_recovered)
            });
            self.list.correct(&listed.id, vm);
        }
        Ok(all)
    }

    /// A VM that outlives its deletion counts again, and the planner decides about it anew. Sending
    /// the deletion again from here would skip the last look at its Node, which may be busy by now.
    pub(super) async fn follow_deletions(&mut self, api: &Api, set: &ScaleSet) {
        while let Some((vm, write)) = self.deletions.last_mut()
            && let Some(ending) = write.ending(api, set).await
        {
            match ending {
                Ending::Failed(error) => {
                    tracing::warn!("Azure failed to delete the VM {vm:?}: {error}")
                }
                Ending::Done => tracing::warn!("the VM {vm:?} is still there after its deletion"),
            }
            self.deletions.pop();
        }
    }
}

async fn none_is_protected(
    api: &Api,
    set: &ScaleSet,
    protection: &Protection,
    instances: &[&Instance],
) -> Result<bool, CloudError> {
    let turns = &Semaphore::new(PARALLEL_READS);
    let reads = instances.iter().map(|instance| async move {
        let _turn = turns.acquire().await;
        protection.read(api, set, &instance.id).await
    });
    Ok(!try_join_all(Vec::from_iter(reads)).await?.contains(&true))
}

/// A read that got no answer leaves no doubt about the deletion, which was not sent.
fn unsent(error: CloudError) -> CloudError {
    match error.kind {
        CloudErrorKind::Transient => CloudError { kind: CloudErrorKind::Throttled, ..error },
        _ => error,
    }
}

fn refuses_force(error: &CloudError) -> bool {
    error.kind == CloudErrorKind::Rejected && error.code == "OperationNotAllowed"
}
