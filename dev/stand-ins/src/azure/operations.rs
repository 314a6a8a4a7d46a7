//! The operations that writes start. A later one on the same scale set preempts an earlier one.

use std::time::Instant;

use serde_json::json;

use super::{Azure, LOCATION, Refusal, SUBSCRIPTION, routes::COMPUTE_VERSION};
use crate::{Reply, Request};

const NO_CAPACITY: &str = "ZonalAllocationFailed";

pub struct Operation {
    set: String,
    began: Instant,
    work: Work,
    stage: Stage,
}

#[derive(Default)]
pub(super) struct Work {
    /// The capacity to give back when the operation ends.
    pub refund: u32,
    /// For want of capacity.
    pub fails: bool,
    /// The VMs' names, each with the provisioning state that it had.
    pub deletes: Vec<(String, &'static str)>,
}

#[derive(PartialEq)]
enum Stage {
    UnderWay,
    Preempted,
    Ended,
}

impl Azure {
    /// Ends every operation that is under way.
    pub fn finish_operations(&mut self) {
        self.finish(|_| true);
    }

    /// Ends the operations whose time is up.
    pub fn catch_up(&mut self) {
        if let Some(time) = self.operation_time {
            self.finish(|operation| operation.began.elapsed() >= time);
        }
    }

    fn finish(&mut self, is_due: impl Fn(&Operation) -> bool) {
        let due = self.operations.iter_mut().filter(|it| it.stage == Stage::UnderWay && is_due(it));
        for operation in due {
            operation.stage = Stage::Ended;
            let Some(set) = self.sets.iter_mut().find(|set| set.name == operation.set) else {
                continue;
            };
            set.capacity -= operation.work.refund;
            set.provisioning_state = if operation.work.fails { "Failed" } else { "Succeeded" };
            set.vms.retain(|vm| vm.provisioning_state != "Deleting");
            for vm in set.vms.iter_mut().filter(|vm| vm.provisioning_state == "Updating") {
                match vm.power {
                    Some("starting") => vm.start(),
                    Some("deallocating") => {
                        (vm.provisioning_state, vm.power) = ("Succeeded", Some("deallocated"))
                    }
                    _ => {}
                }
            }
            for vm in set.vms.iter_mut().filter(|vm| vm.provisioning_state == "Creating") {
                match set.shortage {
                    None => vm.start(),
                    Some(_) => (vm.provisioning_state, vm.error) = ("Failed", Some(NO_CAPACITY)),
                }
            }
        }
    }

    /// Gives the operation's URL.
    pub(super) fn begin(
        &mut self,
        name: &str,
        mut work: Work,
        request: &Request,
    ) -> Result<String, Refusal> {
        let (undoes, lags) = (self.preemption_undoes_deletes, self.capacity_lags_deletes);
        let name = self.find(name)?.name.clone();
        let open =
            self.operations.iter_mut().find(|it| it.stage == Stage::UnderWay && it.set == name);
        let earlier = open.map_or_else(Work::default, |it| {
            it.stage = Stage::Preempted;
            std::mem::take(&mut it.work)
        });
        work.refund += earlier.refund;
        work.fails |= earlier.fails;
        let set = self.find(&name)?;
        for (name, state) in earlier.deletes.into_iter().filter(|_| undoes) {
            let vms = set.vms.iter_mut().filter(|vm| vm.name == name);
            vms.for_each(|vm| vm.provisioning_state = state);
            if lags { work.refund -= 1 } else { set.capacity += 1 }
        }
        set.provisioning_state = "Updating";
        let (id, began) = (self.operations.len(), Instant::now());
        self.operations.push(Operation { set: name, began, work, stage: Stage::UnderWay });
        let path = format!(
            "/subscriptions/{SUBSCRIPTION}/providers/Microsoft.Compute/locations/{LOCATION}\
             /operations/{id}?api-version={COMPUTE_VERSION}"
        );
        Ok(self.link(request, &path))
    }

    pub(super) fn operation(&self, id: &str) -> Result<Reply, Refusal> {
        let operation = id.parse().ok().and_then(|id: usize| self.operations.get(id));
        let operation = operation.ok_or((404, "NotFound", "There is no such operation.".into()))?;
        let (status, error) = match operation.stage {
            Stage::UnderWay => ("InProgress", None),
            Stage::Preempted => {
                ("Canceled", Some(("OperationPreempted", "A later operation preempted it.")))
            }
            Stage::Ended if operation.work.fails => {
                ("Failed", Some((NO_CAPACITY, "The zone has no room for this size.")))
            }
            Stage::Ended => ("Succeeded", None),
        };
        let mut body = json!({"name": id, "status": status});
        if let Some((code, message)) = error {
            body["error"] = json!({"code": code, "message": message});
        }
        Ok(Reply::json(200, &body).header("retry-after", self.retry_after))
    }
}
