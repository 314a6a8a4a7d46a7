//! One group's Machines, and what Cluster API would do to them if its replicas were lowered.
//!
//! A MachineSet counts the Machines that are being deleted too. Of those beyond its replicas, it
//! takes first these, then the ones with the `delete-machine` annotation, and then others of its own
//! choice. So a lower size takes exactly the Machine that we have marked only if no other is marked,
//! and every replica is a Machine that is staying.

use std::sync::Arc;

use serde_json::Value;
use windlass_apiserver::paths::with_query;
use windlass_model::{CloudError, CloudErrorKind, Sym};

use crate::{
    errors::of_call,
    management::Management,
    mirror::{Objects, Owned},
    objects::{Key, Kind, Machine, Scalable},
};

/// On a pool whose infrastructure provider does not heed the `delete-machine` annotation.
pub const IGNORES_MARKS: &str = "windlass/ignores-delete-machine";
const MANAGED_BY: &str = "cluster.x-k8s.io/replicas-managed-by";
/// These providers make Machines for their pools, and still let the cloud choose which one goes.
const HEEDLESS_PROVIDERS: [&str; 4] = ["AWS", "ROSA", "GCP", "OCI"];

pub struct Fleet {
    pub scalable: Arc<Scalable>,
    pub replicas: u32,
    /// In the order of their names.
    pub members: Vec<Member>,
    pub is_rolling: bool,
    pub is_paused: bool,
}

pub struct Member {
    /// The instance's id.
    pub id: Sym,
    pub provider_id: Option<String>,
    /// A pool's members may have none.
    pub machine: Option<Arc<Machine>>,
    pub is_outdated: bool,
    /// It is being deleted, or the replicas as they are make it the next to be.
    pub is_going: bool,
}

impl Member {
    pub fn is(&self, test: impl Fn(&Machine) -> bool) -> bool {
        self.machine.as_deref().is_some_and(test)
    }

    pub fn name(&self) -> &str {
        self.machine.as_ref().map_or(&self.id, |it| &it.key.name)
    }
}

impl Fleet {
    pub fn of(scalable: Arc<Scalable>, owned: &Owned) -> Result<Self, CloudError> {
        let replicas = scalable.replicas.ok_or_else(|| {
            let message = "it is left alone, because it has no spec.replicas: set that";
            CloudError::new(CloudErrorKind::Rejected, "NoReplicas", message)
        })?;
        let sets = owned.sets.get(&scalable.key).map_or(&[][..], Vec::as_slice);
        let newest = sets.iter().max_by_key(|it| it.revision);
        let is_old = |set: &Scalable| {
            newest.is_some_and(|it| set.revision < it.revision)
                // Cluster API has yet to make the MachineSet for a template that was just changed.
                || scalable.template.differs_from(&set.template)
        };
        let machines_of = |key: &Key| owned.machines.get(key).into_iter().flatten();
        let mut members = Vec::new();
        if scalable.key.kind == Kind::MachinePool {
            members = pool_members(&scalable, machines_of(&scalable.key));
        } else {
            for (set, is_outdated) in
                sets.iter().map(|it| (it, is_old(it))).chain([(&scalable, false)])
            {
                members.extend(machines_of(&set.key).map(|it| Member {
                    id: format!("{}/{}", it.key.namespace, it.key.name).into(),
                    provider_id: it.provider_id.clone(),
                    machine: Some(it.clone()),
                    is_outdated,
                    is_going: it.is_deleted,
                }));
            }
        }
        members.sort_by(|a, b| a.name().cmp(b.name()));
        let is_rolling = sets.iter().any(|it| is_old(it) && it.is_in_use)
            || members.iter().any(|it| it.is_outdated);
        let is_paused = scalable.is_paused || sets.iter().any(|it| it.is_paused && it.is_in_use);
        let mut fleet = Self { scalable, replicas, members, is_rolling, is_paused };
        // A rollout's extra Machines are no surplus.
        let surplus = if is_rolling { 0 } else { fleet.staying_count().saturating_sub(replicas) };
        let marked =
            fleet.members.iter_mut().filter(|it| !it.is_going && it.is(|it| it.mark.is_some()));
        marked.take(surplus as usize).for_each(|it| it.is_going = true);
        Ok(fleet)
    }

    /// Reads from the API server. The object comes last, so a write on condition of it fails if the
    /// group was resized or edited after any of the reads.
    pub async fn read(management: &Management, key: &Key) -> Result<(Self, Value), CloudError> {
        let group = &management.group;
        let selector = Scalable::read(key.kind, group, &management.get(key).await?).selector;
        let selector = Vec::from_iter(selector.iter().map(|(key, value)| format!("{key}={value}")));
        let mut objects = Objects::default();
        let kinds = [Kind::MachineSet, Kind::Machine];
        for kind in kinds.into_iter().skip((key.kind != Kind::MachineDeployment).into()) {
            let mut path = management.collection(kind, Some(&key.namespace));
            if kind == Kind::Machine && !selector.is_empty() {
                path = with_query(&path, &[("labelSelector", &selector.join(","))]);
            }
            let listed = management.list(&path, |it| _ = objects.put(kind, group, it)).await;
            listed.map_err(|error| of_call(&format!("list {}", kind.resource()), &error))?;
        }
        let object = management.get(key).await?;
        let scalable = Arc::new(Scalable::read(key.kind, group, &object));
        Ok((Self::of(scalable, &objects.owned())?, object))
    }

    /// The same without its Machines, for a write that does not rest on them.
    pub async fn read_alone(
        management: &Management,
        key: &Key,
    ) -> Result<(Self, Value), CloudError> {
        let object = management.get(key).await?;
        let scalable = Arc::new(Scalable::read(key.kind, &management.group, &object));
        Ok((Self::of(scalable, &Owned::default())?, object))
    }

    pub fn staying(&self) -> impl Iterator<Item = &Member> {
        self.members.iter().filter(|it| !it.is_going)
    }

    pub fn staying_count(&self) -> u32 {
        self.staying().count() as u32
    }

    /// The Machines that an autoscaler marked and then did not take out.
    pub fn leftovers(&self) -> impl Iterator<Item = &Member> {
        self.staying().filter(|it| it.is(Machine::has_our_mark))
    }

    /// Why nothing may be written to it.
    pub fn freeze(&self) -> Option<String> {
        let kind = self.scalable.key.kind;
        if self.is_paused {
            return Some(format!("its {kind} or its Cluster is paused"));
        }
        let manager = self.scalable.annotations.get(MANAGED_BY).filter(|it| *it != "false");
        manager.filter(|_| kind == Kind::MachinePool).map(|_| {
            format!(
                "its MachinePool leaves its size to another system, by the annotation {MANAGED_BY}"
            )
        })
    }

    /// Why it is a pool that cannot say which machine goes.
    pub fn blindness(&self) -> Option<String> {
        let Scalable { key, annotations, template, .. } = &*self.scalable;
        let provider = template.infrastructure.as_ref().map_or("", |it| &it.kind);
        let has_machines =
            self.members.is_empty() || self.members.iter().any(|it| it.machine.is_some());
        let why = if key.kind != Kind::MachinePool {
            return None;
        } else if !has_machines {
            "has no Machines".to_owned()
        } else if annotations.get(IGNORES_MARKS).is_some_and(|it| it != "false") {
            format!("is annotated {IGNORES_MARKS}")
        } else if !annotations.contains_key(IGNORES_MARKS)
            && HEEDLESS_PROVIDERS.iter().any(|it| provider.starts_with(it))
        {
            format!("is run by {provider}, which ignores the delete-machine annotation")
        } else {
            return None;
        };
        Some(format!("its MachinePool {why}, so the cloud would choose which machine goes"))
    }

    /// The staying Machines that somebody else has marked to go first.
    pub fn marked_by_others(&self) -> Vec<&Member> {
        self.staying().filter(|it| it.is(|it| it.mark.is_some() && !it.has_our_mark())).collect()
    }

    /// Why a lower size would not take the Machines that we mark, whichever they are.
    pub fn hold(&self) -> Option<String> {
        let remediated = || {
            let machine = self.staying().find(|it| it.is(|it| it.awaits_remediation))?;
            Some(format!("a MachineHealthCheck is having the Machine {} replaced", machine.name()))
        };
        let replaced = || {
            let is_short = self.staying_count() < self.replicas;
            let machine = self.members.iter().find(|it| is_short && it.is(|it| it.is_deleted))?;
            Some(format!("Cluster API is replacing the Machine {}", machine.name()))
        };
        let short = || {
            let (staying, replicas) = (self.staying_count(), self.replicas);
            (self.scalable.key.kind == Kind::MachinePool && staying < replicas)
                .then(|| format!("its MachinePool has only {staying} of its {replicas} machines"))
        };
        self.freeze()
            .or_else(|| self.blindness())
            .or_else(remediated)
            .or_else(replaced)
            .or_else(short)
    }

    /// Why this member stays, whatever becomes of the others. `marked` is
    /// [`Self::marked_by_others`].
    pub fn hold_on(member: &Member, marked: &[&Member]) -> Option<String> {
        if let Some(other) = marked.iter().find(|it| it.id != member.id) {
            return Some(format!(
                "the Machine {} has the delete-machine annotation, and would go in its place",
                other.name()
            ));
        }
        let why = match &member.machine {
            None => "it has no Machine yet",
            Some(it) if it.is_paused => "its Machine is paused",
            Some(it) if it.is_healthy == Some(false) => {
                "its Machine is left to a MachineHealthCheck"
            }
            // It would pass for a machine that never joined.
            Some(it) if it.has_node && it.provider_id.is_none() => "its Machine has no provider id",
            Some(_) => return None,
        };
        Some(why.into())
    }
}

/// Their ids are their provider ids, because a member is listed before it has a Machine.
fn pool_members<'a>(
    pool: &Scalable,
    machines: impl Iterator<Item = &'a Arc<Machine>>,
) -> Vec<Member> {
    let by_id = machines.filter_map(|it| Some((it.provider_id.as_ref()?.to_lowercase(), it)));
    let by_id = std::collections::HashMap::<_, _>::from_iter(by_id);
    let member = |id: &String| {
        let machine = by_id.get(&id.to_lowercase()).copied().cloned();
        Member {
            id: id.as_str().into(),
            provider_id: Some(id.clone()),
            is_going: machine.as_ref().is_some_and(|it| it.is_deleted),
            machine,
            is_outdated: false,
        }
    };
    pool.provider_ids.iter().map(member).collect()
}
