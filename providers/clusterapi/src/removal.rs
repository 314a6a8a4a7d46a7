//! Takes chosen Machines out of a group: marks them, and then lowers the replicas by as many.
//!
//! Anything may happen between those writes. So the group is read again after the first, the second
//! is conditional on that read, and a mark that is left over is taken off before any other removal.

use std::time::Duration;

use futures::future::try_join_all;
use serde_json::Value;
use tokio::time::{Instant, sleep};
use windlass_model::{CloudError, CloudErrorKind, Sym};

use crate::{
    errors::{CONFLICT, overtaken, unsent},
    fleet::{Fleet, IGNORES_MARKS, Member},
    management::Management,
    objects::{Key, Kind, Machine, OUR_MARK, mark_key},
    resize::{TRIES, resize},
};

/// Cluster API reads Machines and MachineSets from two caches. The marks must reach the one before
/// the new size reaches the other.
const CACHE_LAG: Duration = Duration::from_millis(if cfg!(test) { 1 } else { 1000 });
/// How long a replacement's Machine may take to be made, within the engine's limit for a call.
const CREATION_TIME: Duration = Duration::from_secs(8);
/// Its only use is to change the object, so that no write that is still on its way can succeed.
const CALLED_OFF: &str = "windlass/removal-called-off";

pub struct Removal<'a> {
    pub management: &'a Management,
    pub key: &'a Key,
    /// The instances to take out.
    pub ids: &'a [&'a Sym],
    /// The fewest replicas to leave.
    pub min: u32,
}

impl Removal<'_> {
    pub async fn run(&self) -> Result<(), CloudError> {
        let (fleet, _) = Fleet::read(self.management, self.key).await.map_err(unsent)?;
        if self.doomed(&fleet).is_empty() {
            return Ok(());
        }
        self.check(&fleet)?;
        if fleet.leftovers().any(|it| !self.is_chosen(it)) {
            tidy(self.management, self.key).await.map_err(unsent)?;
        }
        let outcome = self.mark_and_shrink(&fleet).await;
        // After an unclear answer the lower size may yet arrive, and must find the marks.
        if outcome.as_ref().is_err_and(|error| error.kind != CloudErrorKind::Transient) {
            // If this fails too, a later listing shows the marks.
            let _ = tidy(self.management, self.key).await;
        }
        outcome
    }

    /// Keeps the size. The new Machine comes first, so that a kill leaves too many and not too few.
    pub async fn run_with_replacement(&self) -> Result<(), CloudError> {
        let (fleet, _) = Fleet::read(self.management, self.key).await.map_err(unsent)?;
        if self.doomed(&fleet).is_empty() {
            return Ok(());
        }
        self.check(&fleet)?;
        resize(self.management, self.key, fleet.replicas, fleet.replicas + 1).await?;
        let began = Instant::now();
        loop {
            match self.run().await {
                Err(error)
                    if error.kind == CloudErrorKind::Throttled
                        && began.elapsed() < CREATION_TIME =>
                {
                    sleep(Duration::from_millis(500)).await;
                }
                // The size has changed, so the caller must not simply send this again.
                outcome => {
                    return outcome.map_err(|error| {
                        let message =
                            format!("its replacement was asked for, but {}", error.message);
                        CloudError::new(CloudErrorKind::Transient, error.code, message)
                    });
                }
            }
        }
    }

    fn is_chosen(&self, member: &Member) -> bool {
        self.ids.contains(&&member.id)
    }

    /// Those of the chosen that are not going yet.
    fn doomed<'f>(&self, fleet: &'f Fleet) -> Vec<&'f Member> {
        fleet.staying().filter(|it| self.is_chosen(it)).collect()
    }

    fn check(&self, fleet: &Fleet) -> Result<(), CloudError> {
        let (doomed, marked) = (self.doomed(fleet), fleet.marked_by_others());
        let own = || doomed.iter().find_map(|it| Fleet::hold_on(it, &marked));
        let (staying, replicas) = (fleet.staying_count(), fleet.replicas);
        let why = if let Some(why) = fleet.hold().or_else(own) {
            why
        } else if fleet.is_rolling {
            "a rollout is under way".into()
        } else if staying != replicas {
            format!("it has {staying} Machines for {replicas} replicas")
        } else if replicas < self.min + doomed.len() as u32 {
            format!("it is down to {replicas} replicas")
        } else {
            return Ok(());
        };
        Err(overtaken(why))
    }

    async fn mark_and_shrink(&self, before: &Fleet) -> Result<(), CloudError> {
        let value = format!("{OUR_MARK}{}", before.replicas);
        let machines = self.doomed(before).into_iter().filter_map(|it| it.machine.as_deref());
        let marks = machines.map(|it| set_mark(self.management, it, Some(&value)));
        try_join_all(marks).await.map_err(unsent)?;
        sleep(CACHE_LAG).await;

        for _ in 0..TRIES {
            let (fleet, object) = Fleet::read(self.management, self.key).await.map_err(unsent)?;
            let doomed = self.doomed(&fleet);
            // Somebody else has lowered the size, which took the marked Machines.
            if doomed.is_empty() {
                return Ok(());
            }
            self.check(&fleet)?;
            if fleet.staying().any(|it| it.is(|it| it.mark.is_some()) != self.is_chosen(it)) {
                return Err(overtaken("somebody has changed the delete-machine annotations"));
            }
            let size = fleet.replicas - doomed.len() as u32;
            match self.management.scale(self.key, &object, size).await {
                Err(error) if error.code == CONFLICT => {}
                Err(error) => return Err(error),
                Ok(()) => return self.confirm(size).await,
            }
        }
        Err(overtaken("it keeps changing"))
    }

    /// No condition on the group covers its Machines, whose marks may have changed in the moment
    /// since the last read. The size then goes back up, for the Machines that Cluster API has not
    /// begun to delete.
    async fn confirm(&self, size: u32) -> Result<(), CloudError> {
        for _ in 0..TRIES {
            let Ok((fleet, object)) = Fleet::read(self.management, self.key).await else { break };
            let spared = self.doomed(&fleet).len() as u32;
            if spared == 0 {
                break;
            }
            let alive = fleet.members.iter().filter(|it| !it.is(|it| it.is_deleted)).count() as u32;
            let covering = alive.min(size + spared);
            if fleet.replicas == size
                && covering > size
                && let Err(error) = self.management.scale(self.key, &object, covering).await
                && error.code == CONFLICT
            {
                continue;
            }
            let message = "somebody changed the group or its Machines as its size was lowered";
            return Err(CloudError::new(CloudErrorKind::Rejected, "Overtaken", message));
        }
        Ok(())
    }
}

/// Takes an autoscaler's marks off the Machines that are staying.
pub async fn tidy(management: &Management, key: &Key) -> Result<(), CloudError> {
    for _ in 0..TRIES {
        let (fleet, mut object) = Fleet::read(management, key).await?;
        let leftovers = Vec::from_iter(fleet.leftovers().filter_map(|it| it.machine.as_deref()));
        if leftovers.is_empty() || fleet.freeze().is_some() {
            return Ok(());
        }
        object["metadata"]["annotations"][CALLED_OFF] = jiff::Timestamp::now().to_string().into();
        let was_passed_over = |it: &&Machine| {
            let size =
                it.mark.as_ref().and_then(|it| it.strip_prefix(OUR_MARK)?.parse::<u32>().ok());
            size.is_some_and(|size| size > fleet.replicas)
        };
        if key.kind == Kind::MachinePool && leftovers.iter().any(was_passed_over) {
            tracing::warn!(
                "{key} shrank by another machine than the marked one, and will not be shrunk again"
            );
            object["metadata"]["annotations"][IGNORES_MARKS] = "true".into();
        }
        match management.update(key, &object).await {
            Err(error) if error.code == CONFLICT => continue,
            outcome => outcome?,
        }
        try_join_all(leftovers.iter().map(|it| set_mark(management, it, None))).await?;
        let names = Vec::from_iter(leftovers.iter().map(|it| it.key.name.as_str())).join(", ");
        tracing::info!(
            "took the delete-machine annotation off {names}, whose removal was not finished"
        );
        return Ok(());
    }
    Err(overtaken("it keeps changing"))
}

/// Leaves alone a mark that is somebody else's, and another Machine that has taken the name.
async fn set_mark(
    management: &Management,
    machine: &Machine,
    value: Option<&str>,
) -> Result<(), CloudError> {
    let mark = mark_key(&management.group);
    let mut outcome = Ok(());
    for _ in 0..TRIES {
        let mut object = match management.get(&machine.key).await {
            Err(error) if error.kind == CloudErrorKind::NotFound => return Ok(()),
            object => object?,
        };
        let now = Machine::read(&management.group, &object);
        if now.uid != machine.uid || (now.mark.is_some() && !now.has_our_mark()) {
            return Ok(());
        }
        match (value, &mut object["metadata"]["annotations"]) {
            (Some(value), annotations) => annotations[&mark] = value.into(),
            (None, Value::Object(annotations)) => _ = annotations.remove(&mark),
            (None, _) => return Ok(()),
        }
        outcome = management.update(&machine.key, &object).await;
        if !outcome.as_ref().is_err_and(|error| error.code == CONFLICT) {
            break;
        }
    }
    outcome
}
