//! Warm pools: which instances wait in one, and how a drained instance goes back to it.
//!
//! AWS draws on the pool by itself when the desired size rises. It returns an instance only when it
//! scales in by its own choice, so the choice has to be left to it with one candidate: in a group
//! whose instances are all protected, the size is lowered, and then that one's protection is lifted.

use std::{collections::HashMap, sync::Mutex};

use aws_sdk_autoscaling::types::{self as aws, AutoScalingGroup, WarmPoolState};
use futures::future::join_all;
use windlass_model::{CloudError, CloudErrorKind, Group, GroupId, InstanceState, ScaleIn, Sym};
use windlass_provider::lock;

use crate::{
    api::{Api, lacks_permission},
    group,
    pause::{AFTER_DENIAL, Pause},
};

/// For `SetInstanceProtection`.
const MOST_IDS: usize = 50;

#[derive(Default)]
pub struct WarmPools(Mutex<State>);

#[derive(Default)]
struct State {
    /// The provider ids in each group's pool, as last listed.
    waiting: HashMap<String, Vec<Sym>>,
    /// The instances of each group that we have left to AWS, and that it has not taken yet.
    exposed: HashMap<GroupId, Vec<String>>,
    listing: Pause,
    parking: Pause,
}

impl WarmPools {
    /// Without the permission, only the pools' sizes are known.
    pub async fn update<'a>(&self, api: &Api, groups: impl Iterator<Item = &'a AutoScalingGroup>) {
        let names = Vec::from_iter(groups.filter(|it| size(it) > 0).map(group::name));
        let asked = if lock(&self.0).listing.is_on() { &[][..] } else { &names };
        let answers = join_all(asked.iter().map(|name| api.warm_pool(name))).await;
        let mut state = lock(&self.0);
        state.waiting.retain(|name, _| names.contains(&name.as_str()));
        for (name, answer) in asked.iter().zip(answers) {
            match answer {
                Ok(all) => _ = state.waiting.insert((*name).into(), provider_ids(all.iter())),
                Err(error) if lacks_permission(&error) => state.listing.start(AFTER_DENIAL),
                Err(_) => {}
            }
        }
    }

    pub fn annotate(&self, group: &mut Group, described: &AutoScalingGroup) {
        let is_warmed = |it: &&aws::Instance| group::lifecycle_state(it).starts_with("Warmed");
        let parked = &mut group.lifecycle.parked;
        parked.provider_ids = provider_ids(described.instances().iter().filter(is_warmed));
        parked.usable = size(described).max(parked.provider_ids.len() as u32);
        parked
            .provider_ids
            .extend(lock(&self.0).waiting.get(&*group.id).into_iter().flatten().cloned());
        lock(&self.0).exposed.remove(&group.id);
        if !reuses(described) {
            return;
        }
        group.options.parks = described.new_instances_protected_from_scale_in() == Some(true);
        if !group.options.parks {
            return group.warnings.push(
                "Its warm pool reuses instances, but AWS would choose which one goes back, so \
                 drained ones are terminated: protect its instances from scale-in, new ones too."
                    .into(),
            );
        }
        // AWS takes a while to act on a lifted protection, and no pod may go back meanwhile.
        let exposed =
            group::live(described).filter(|it| it.protected_from_scale_in() != Some(true));
        let exposed = Vec::from_iter(exposed.filter_map(|it| it.instance_id()));
        let Some(first) = exposed.first() else { return };
        if exposed.len() as u32 > group.live_count().saturating_sub(group.desired) {
            return group.warnings.push(format!(
                "Its instance {first} is not protected from scale-in, so drained instances are \
                 terminated and do not go back to its warm pool: protect it."
            ));
        }
        let going = group.instances.iter_mut().filter(|it| exposed.contains(&it.id.as_str()));
        going.for_each(|it| it.state = InstanceState::Deleting);
        if group.live().all(|it| it.state == InstanceState::Running) {
            group.scale_in = ScaleIn::AllProtected;
        }
        lock(&self.0)
            .exposed
            .insert(group.id.clone(), exposed.into_iter().map(Into::into).collect());
    }

    /// A grow keeps the instances that AWS has not taken yet, and they must not stay unprotected.
    pub async fn take_back(&self, api: &Api, group: &Group, count: u32) {
        let exposed = lock(&self.0).exposed.remove(&group.id).unwrap_or_default();
        let ids = exposed.iter().map(String::as_str).take(MOST_IDS.min(count as usize));
        let ids = Vec::from_iter(ids);
        if !ids.is_empty() {
            // AWS refuses this for one that it has just taken.
            let _ = api.set_protection(&group.id, &ids, true).await;
        }
    }

    /// Whether these instances of a group, given as just read, can go back to its pool.
    pub fn can_park(&self, group: &Group, ids: &[&str]) -> bool {
        group.options.parks
            && group.scale_in == ScaleIn::AllProtected
            && group.live_count() == group.desired
            && (1..=MOST_IDS).contains(&ids.len())
            && !lock(&self.0).parking.is_on()
    }

    /// A kill between the writes leaves a surplus that AWS cannot end, which is then given room.
    pub async fn park(&self, api: &Api, group: &Group, ids: &[&str]) -> Result<(), CloudError> {
        api.set_desired(&group.id, group.desired.saturating_sub(ids.len() as u32)).await?;
        match api.set_protection(&group.id, ids, false).await {
            Err(error) if error.kind != CloudErrorKind::Transient => {
                if error.kind != CloudErrorKind::Throttled {
                    lock(&self.0).parking.start(AFTER_DENIAL);
                }
                for id in ids {
                    // The size has changed, so the caller must not simply send this again.
                    let unclear = |it| CloudError { kind: CloudErrorKind::Transient, ..it };
                    api.terminate(id, false).await.map_err(unclear)?;
                }
                Ok(())
            }
            outcome => outcome,
        }
    }
}

fn size(group: &AutoScalingGroup) -> u32 {
    let is_kept = group.warm_pool_configuration().is_some_and(|it| it.status().is_none());
    group.warm_pool_size().filter(|_| is_kept).and_then(|it| it.try_into().ok()).unwrap_or(0)
}

/// In a pool of running instances, the Node would stay Ready and take pods.
fn reuses(group: &AutoScalingGroup) -> bool {
    group.warm_pool_configuration().is_some_and(|pool| {
        pool.instance_reuse_policy().is_some_and(|it| it.reuse_on_scale_in() == Some(true))
            && pool.pool_state() != Some(&WarmPoolState::Running)
    })
}

fn provider_ids<'a>(instances: impl Iterator<Item = &'a aws::Instance>) -> Vec<Sym> {
    let id =
        |it: &aws::Instance| Some(group::provider_id(it.availability_zone()?, it.instance_id()?));
    instances.filter_map(id).collect()
}
