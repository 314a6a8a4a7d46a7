//! Instance templates and machine types, which are slow to read and never edited.

use std::{collections::BTreeSet, hash::Hash, sync::Arc, time::Duration};

use futures::future::try_join_all;
use windlass_model::{CloudError, DeclaredTemplate, GroupOptions};
use windlass_provider::Cache;

use crate::{
    api::{Api, wire::Manager},
    definition::Definition,
    group::template_url,
    kube_env::KubeEnv,
    machine::Machine,
    prices::Purchase,
    resource::{TemplateRef, ZoneRef, region_of},
    template,
};

/// A template can be deleted and made again under its name.
const LIFETIME: Duration = Duration::from_mins(30);
const RETRY_PAUSE: Duration = Duration::from_secs(20);
const FORGET_UNUSED: Duration = Duration::from_hours(1);

/// What a group's instance template says.
pub struct Description {
    pub template: Result<Arc<DeclaredTemplate>, String>,
    pub options: GroupOptions,
    pub warnings: Vec<String>,
    pub purchase: Option<Purchase>,
}

/// Whether an old answer is asked for again. A read that a resize waits on makes do with it.
#[derive(Clone, Copy, PartialEq)]
pub enum Old {
    Renew,
    Keep,
}

pub struct Catalog {
    api: Arc<Api>,
    definitions: Cache<TemplateRef, Arc<Definition>>,
    machines: Cache<(ZoneRef, String), Machine>,
}

impl Catalog {
    pub fn new(api: Arc<Api>) -> Self {
        let retry_after = |_| RETRY_PAUSE;
        Self { api, definitions: Cache::new(retry_after), machines: Cache::new(retry_after) }
    }

    pub async fn describe(&self, place: &ZoneRef, manager: &Manager, old: Old) -> Description {
        let (name, definition, env) = match self.definition(manager, old).await {
            Ok(found) => found,
            Err(why) => {
                let (options, warnings, purchase) = Default::default();
                return Description { template: Err(why), options, warnings, purchase };
            }
        };
        let selections = manager.instance_flexibility_policy.instance_selections.values();
        let mut types: BTreeSet<_> = selections.flat_map(|it| &it.machine_types).collect();
        if types.is_empty() {
            types.insert(&definition.machine_type);
        }
        let machines = try_join_all(types.iter().map(|it| self.machine(place, it, old))).await;
        let purchase = machines.clone().ok().map(|machines| Purchase {
            region: region_of(&place.zone).into(),
            market: definition.market,
            machines,
            gpus: definition.gpus.clone(),
        });
        let template = machines
            .map(|it| Arc::new(template::build(&name, &definition, &it, &env, &place.zone)))
            .map_err(|error| format!("its machine type cannot be read: {}", error.message));
        Description {
            template,
            options: env.declared.options,
            warnings: env.declared.warnings,
            purchase,
        }
    }

    pub fn forget_unused(&self) {
        self.definitions.forget_unused_for(FORGET_UNUSED);
        self.machines.forget_unused_for(FORGET_UNUSED);
    }

    async fn definition(
        &self,

        manager: &Manager,
        old: Old,
    ) -> Result<(String, Arc<Definition>, KubeEnv), String> {
        let it = TemplateRef::parse(template_url(manager)).ok_or("it has no instance template")?;
        let fetch = async { self.api.template(&it).await.map(|it| Arc::new(it.properties.into())) };
        let definition = read(&self.definitions, &it, old, fetch).await;
        let definition = definition
            .map_err(|error| format!("its instance template cannot be read: {}", error.message))?;
        let env = match &manager.all_instances_config.properties.metadata.kube_env {
            Some(patch) => KubeEnv::parse(patch)?,
            None => definition.kube_env.clone()?,
        };
        Ok((it.name, definition, env))
    }

    async fn machine(&self, place: &ZoneRef, name: &str, old: Old) -> Result<Machine, CloudError> {
        if let Some(custom) = Machine::custom(name) {
            return Ok(custom);
        }
        let fetch = async {
            self.api.machine_type(place, name).await.map(|it| Machine::described(name, &it))
        };
        read(&self.machines, &(place.clone(), name.into()), old, fetch).await
    }
}

async fn read<K: Clone + Eq + Hash, V: Clone>(
    cache: &Cache<K, V>,
    key: &K,
    old: Old,
    fetch: impl Future<Output = Result<V, CloudError>>,
) -> Result<V, CloudError> {
    match cache.get(key, LIFETIME).answer {
        Some(answer) if old == Old::Keep => answer,
        _ => cache.get_or_fetch(key, LIFETIME, fetch).await,
    }
}
