//! The suite for every cloud, in each way that Azure is known or feared to behave.

use windlass_cloud::Cloud;
use windlass_conformance::{Fault, GroupSetup, LABEL, MAX_SIZE, Subject, TAINT, Truth};
use windlass_stand_ins::{self as stand_ins, Calls, azure::Shortage};

use super::{DELETE, Rig, UPDATE, set};

const TAG: &str = "k8s.io_cluster-autoscaler_node-template";

/// The awkward Azure has flexible sets, counts VMs while it deletes them, and rolls failures back.
struct Stage<const AWKWARD: bool>(Rig);

impl<const AWKWARD: bool> Subject for Stage<AWKWARD> {
    async fn start(groups: Vec<GroupSetup>) -> Self {
        let sets = groups.iter().map(|group| {
            let mut set = set(&group.name)
                .tag("managed", if group.managed { "yes" } else { "no" })
                .tag("max", MAX_SIZE)
                .tag(&format!("{TAG}_label_{}", LABEL.0), LABEL.1)
                .tag(&format!("{TAG}_taint_{}", TAINT.0), format!("{}:NoSchedule", TAINT.1));
            set.flexible = AWKWARD;
            set.vms_have_provisioning_state = !AWKWARD;
            set.sized(group.size)
        });
        let rig = Rig::with(sets).await;
        rig.state().capacity_lags_deletes = AWKWARD;
        rig.state().list_price("Standard_D2s_v5", windlass_conformance::PRICE);
        Self(rig)
    }

    fn cloud(&self) -> &dyn Cloud {
        &self.0.cloud
    }

    fn truth(&self, name: &str) -> Truth {
        let set = self.0.state().set(name).clone();
        let running = set.vms.iter().filter(|vm| vm.is_running());
        Truth { desired: set.capacity, running: running.map(|vm| set.provider_id(vm)).collect() }
    }

    async fn pass_time(&self) {
        self.0.state().finish_operations();
        self.0.let_pass(10).await;
    }

    fn set_fault(&self, fault: Option<Fault>) {
        self.0.heal();
        let shortage = if AWKWARD { Shortage::RollBack } else { Shortage::FailedVms };
        for set in &mut self.0.state().sets {
            set.shortage = (fault == Some(Fault::NoCapacity)).then_some(shortage);
        }
        let (fault, calls): (_, &[Calls]) = match fault {
            Some(Fault::Throttled) => (stand_ins::Fault::Throttle, &[Calls::All]),
            Some(Fault::Denied) => (stand_ins::Fault::Deny, &[Calls::All]),
            Some(Fault::LostAnswers) => (stand_ins::Fault::LoseAnswer, &[UPDATE, DELETE]),
            Some(Fault::NoCapacity) | None => return,
        };
        calls.iter().for_each(|calls| self.0.inject(fault, *calls));
    }

    fn delete_group(&self, name: &str) {
        self.0.state().sets.retain(|set| set.name != name);
    }
}

mod usual {
    windlass_conformance::suite!(super::Stage<false>);
}

mod awkward {
    windlass_conformance::suite!(super::Stage<true>);
}
