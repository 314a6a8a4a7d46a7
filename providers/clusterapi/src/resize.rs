//! Changes of a group's replicas that take no Machine away.

use windlass_model::{CloudError, CloudErrorKind};

use crate::{
    errors::{CONFLICT, overtaken, unsent},
    fleet::Fleet,
    management::Management,
    objects::{Key, Kind},
};

/// Any write to an object, even to its status, fails a write that is conditional on it.
pub const TRIES: usize = 5;

/// Sets the replicas to `to`, if they are still `from`.
pub async fn resize(
    management: &Management,
    key: &Key,
    from: u32,
    to: u32,
) -> Result<(), CloudError> {
    let mut outcome = Ok(());
    for _ in 0..TRIES {
        let (fleet, object) = match to < from {
            true => Fleet::read(management, key).await,
            false => Fleet::read_alone(management, key).await,
        }
        .map_err(unsent)?;
        if let Some(why) = fleet.freeze() {
            return Err(CloudError::new(CloudErrorKind::Rejected, "LeftAlone", why));
        }
        if fleet.replicas != from {
            return Err(overtaken(format!("its replicas are now {}", fleet.replicas)));
        }
        if to < from {
            check_withdrawal(&fleet, to)?;
        }
        outcome = management.scale(key, &object, to).await;
        if !outcome.as_ref().is_err_and(|error| error.code == CONFLICT) {
            break;
        }
    }
    outcome
}

/// A Machine that is made between this look and the write has no Node, so it is the first to go,
/// unless another is marked.
fn check_withdrawal(fleet: &Fleet, to: u32) -> Result<(), CloudError> {
    let is_pool = fleet.scalable.key.kind == Kind::MachinePool;
    if fleet.staying_count() > if is_pool { 0 } else { to } || fleet.is_rolling {
        return Err(overtaken("its Machines have changed since it was read"));
    }
    match fleet.staying().find(|it| it.is(|it| it.mark.is_some())) {
        Some(it) => Err(overtaken(format!("the Machine {} is marked to go first", it.name()))),
        None => Ok(()),
    }
}
