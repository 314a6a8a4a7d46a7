//! The suite that every cloud passes.

use windlass_conformance::{self as suite, GroupSetup, LABEL, Subject, TAINT, Truth};
use windlass_model::GroupId;
use windlass_stand_ins::gce::{STOCK_OUT, properties};

use super::*;

windlass_conformance::suite!(OnGce);

struct OnGce {
    gce: Gce,
    cloud: GceCloud,
}

impl Subject for OnGce {
    async fn start(groups: Vec<GroupSetup>) -> Self {
        let gce = start(groups.into_iter().map(|it| Mig::new(it.name, it.size)));
        gce.state().groups.iter_mut().for_each(|it| it.paginated = true);
        let variables = format!(
            "node_labels={}={};node_taints={}={}:NoSchedule",
            LABEL.0, LABEL.1, TAINT.0, TAINT.1
        );
        let template = properties("e2-standard-2", &variables);
        gce.state().templates.values_mut().for_each(|it| *it = template.clone());
        gce.state().list_sku("E2 Instance Core", "OnDemand", suite::PRICE / 4.0);
        gce.state().list_sku("E2 Instance Ram", "OnDemand", suite::PRICE / 16.0);
        Self { cloud: connect_with(&gce, by_prefix("managed-")).await, gce }
    }

    fn cloud(&self) -> &dyn Cloud {
        &self.cloud
    }

    fn id(&self, name: &str) -> GroupId {
        Mig::new(name, 0).url().into()
    }

    fn truth(&self, name: &str) -> Truth {
        let group = self.gce.state().group(name).clone();
        let running = group.running().map(|vm| group.provider_id(&vm.name));
        Truth { desired: group.target_size, running: running.collect() }
    }

    async fn pass_time(&self) {
        self.gce.state().advance();
    }

    fn set_fault(&self, fault: Option<suite::Fault>) {
        self.gce.heal();
        let error = (fault == Some(suite::Fault::NoCapacity)).then_some(STOCK_OUT);
        self.gce.state().groups.iter_mut().for_each(|group| group.launch_error = error);
        match fault {
            Some(suite::Fault::Throttled) => self.gce.inject(Fault::Throttle, Calls::All),
            Some(suite::Fault::Denied) => self.gce.inject(Fault::Deny, Calls::All),
            Some(suite::Fault::LostAnswers) => self.gce.inject(Fault::LoseAnswer, Calls::All),
            _ => {}
        }
    }

    fn delete_group(&self, name: &str) {
        self.gce.state().groups.retain(|group| group.name != name);
    }
}
