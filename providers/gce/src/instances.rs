//! One group's instances, as last listed.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use tokio::time::Instant;
use windlass_cloud::BackgroundList;
use windlass_model::{CloudError, Instance, InstanceState, Sym};
use windlass_provider::lock;

use crate::{
    api::{Api, wire::Manager},
    group,
    resource::{GroupRef, TemplateRef},
    standby::{Pool, Standby},
};

/// An instance, with its [`group::settled_template`].
type Member = (Instance, Option<TemplateRef>);

pub struct Instances {
    /// As last read, and since when it has been so.
    manager: Mutex<(Manager, Instant)>,
    list: tokio::sync::Mutex<BackgroundList<(Vec<Member>, Vec<Standby>)>>,
    pool: Mutex<Arc<Pool>>,
    /// Our deletions that the latest list may not show, each with its time.
    deleted: Mutex<Vec<(Sym, Instant)>>,
}

impl Instances {
    pub fn new(manager: &Manager) -> Self {
        let (list, pool, deleted) = Default::default();
        Self { manager: Mutex::new((manager.clone(), Instant::now())), list, pool, deleted }
    }

    /// What their names start with.
    pub fn base_name(&self) -> String {
        lock(&self.manager).0.base_instance_name.clone()
    }

    /// As last read.
    pub fn pool(&self) -> Arc<Pool> {
        lock(&self.pool).clone()
    }

    pub fn note_deleted(&self, instances: &[&Instance]) {
        lock(&self.deleted).extend(instances.iter().map(|it| (it.id.clone(), Instant::now())));
    }

    /// The last list serves for `max_age` if the manager has not changed since, and while a slow
    /// one runs. That is safe, because the size is the manager's and every write names instances.
    pub async fn read(
        &self,
        api: &Arc<Api>,
        group: &GroupRef,
        manager: &Manager,
        max_age: Duration,
        deadline: Instant,
    ) -> Result<(Vec<Instance>, Arc<Pool>), CloudError> {
        let changed = self.note(manager);
        let mut list = self.list.lock().await;
        let sizes =
            [manager.target_size, manager.target_stopped_size, manager.target_suspended_size];
        if sizes == [0; 3] && manager.status.is_stable {
            (*list, *lock(&self.pool)) = Default::default();
            return Ok(Default::default());
        }
        let fetch = || fetch(api.clone(), group.clone(), manager.clone());
        if let Err(error) = list.renew(changed, max_age, deadline, |_| Ok(fetch())).await
            && !(list.is_running() && list.latest.as_ref().is_some_and(|it| it.is_recent()))
        {
            return Err(error);
        }
        let mut deleted = lock(&self.deleted);
        deleted.retain(|(_, at)| list.latest.as_ref().is_some_and(|it| it.began < *at));
        let judge = |(instance, template): &Member| Instance {
            outdated: template.as_ref().is_some_and(|it| group::is_former(manager, it)),
            ..instance.clone()
        };
        let mut instances: Vec<_> =
            list.latest.iter().flat_map(|it| &it.items.0).map(judge).collect();
        for instance in instances.iter_mut().filter(|it| deleted.iter().any(|gone| gone.0 == it.id))
        {
            instance.state = InstanceState::Deleting;
        }
        let members = list.latest.iter().flat_map(|it| &it.items.1).cloned().collect();
        let pool = Arc::new(Pool { manager: manager.clone(), members });
        *lock(&self.pool) = pool.clone();
        Ok((instances, pool))
    }

    /// Tells when it was first seen as it is.
    fn note(&self, manager: &Manager) -> Instant {
        let mut known = lock(&self.manager);
        if known.0 != *manager {
            *known = (manager.clone(), Instant::now());
        }
        known.1
    }
}

async fn fetch(
    api: Arc<Api>,
    group: GroupRef,
    manager: Manager,
) -> Result<(Vec<Member>, Vec<Standby>), CloudError> {
    let (mut members, mut pool) = (Vec::new(), Vec::new());
    for it in api.instances(&group).await? {
        let instance = group::instance(&group.place, &manager, &it);
        match Standby::of(&instance, &it) {
            Some(standby) => pool.push(standby),
            None => members.push((instance, group::settled_template(&it))),
        }
    }
    Ok((members, pool))
}
