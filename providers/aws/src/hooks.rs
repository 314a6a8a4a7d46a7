//! The termination hook that `--lifecycle-hook` names.

use std::{
    collections::{HashMap, HashSet},
    str::FromStr,
    sync::Mutex,
    time::Duration,
};

use aws_sdk_autoscaling::types::AutoScalingGroup;
use tokio::time::Instant;
use windlass_model::{CloudError, Group, Sym};
use windlass_provider::lock;

use crate::{ConfigError, api::Api, catalog::Known, group};

const LONGEST_NAME: usize = 255;
/// For how long a listing may still show an instance as it was before it began to wait.
const LAG: Duration = Duration::from_mins(1);

#[derive(Clone, Debug)]
pub struct HookName(String);

impl FromStr for HookName {
    type Err = ConfigError;

    fn from_str(text: &str) -> Result<Self, ConfigError> {
        let is_plain = text.chars().all(|c| c.is_ascii_alphanumeric() || "-_/".contains(c));
        let is_valid = is_plain && (1..=LONGEST_NAME).contains(&text.len());
        if is_valid { Ok(Self(text.into())) } else { Err(ConfigError::Hook(text.into())) }
    }
}

pub struct Hook {
    name: HookName,
    /// AWS shows that an instance waits, but not for which of its group's hooks.
    completed: Mutex<HashMap<Sym, Instant>>,
}

impl Hook {
    pub fn new(name: HookName) -> Self {
        Self { name, completed: Mutex::default() }
    }

    pub fn name(&self) -> &str {
        &self.name.0
    }

    /// The group's hooks are asked for only while an instance waits.
    pub fn held(&self, group: &AutoScalingGroup, known: &mut Known) -> Vec<Sym> {
        let mut held: Vec<_> = waiting(group).collect();
        held.retain(|id| !lock(&self.completed).contains_key(id));
        let mut has_hook = || {
            let hooks = known.termination_hooks(&group::name(group).into());
            hooks.is_some_and(|hooks| hooks.contains(&self.name.0))
        };
        if !held.is_empty() && has_hook() { held } else { Vec::new() }
    }

    pub async fn complete(&self, api: &Api, group: &Group, id: &Sym) -> Result<(), CloudError> {
        let was_held = api.complete_hook(&group.id, self.name(), id).await?;
        // One that was not seen waiting may have yet to reach the hook.
        if was_held || group.lifecycle.hooked.contains(id) {
            lock(&self.completed).insert(id.clone(), Instant::now());
        }
        Ok(())
    }

    /// `groups` are all that are managed.
    pub fn forget_all_but<'a>(&self, groups: impl Iterator<Item = &'a AutoScalingGroup>) {
        let waiting: HashSet<_> = groups.flat_map(waiting).collect();
        lock(&self.completed).retain(|id, at| waiting.contains(id) || at.elapsed() < LAG);
    }
}

fn waiting(group: &AutoScalingGroup) -> impl Iterator<Item = Sym> {
    let all =
        group.instances().iter().filter(|it| group::lifecycle_state(it) == "Terminating:Wait");
    all.filter_map(|it| it.instance_id().map(Sym::new))
}
