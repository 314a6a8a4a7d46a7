//! The simulated cloud passes the suite that the real providers pass.

use std::{sync::Arc, time::Duration};

use tokio::time::sleep;
use windlass_cloud::Cloud;
use windlass_conformance::{Fault, GroupSetup, LABEL, MAX_SIZE, Subject, TAINT, Truth};
use windlass_engine::Settings;
use windlass_model::{
    CloudError, CloudErrorKind, GroupId, InstanceState, Labels, Taint, TaintEffect, Zone, fixtures,
    names,
};

use super::World;
use crate::{
    Boot, FaultKind, GroupSpec, Scenario,
    ports::{Connection, Shared},
};

windlass_conformance::suite!(Simulated);

struct Simulated {
    shared: Arc<Shared>,
    connection: Connection,
}

impl Subject for Simulated {
    // A scenario gives prices as the groups' own options.
    const HAS_PRICES: bool = false;

    async fn start(groups: Vec<GroupSetup>) -> Self {
        // A case may start more than one cloud.
        thread_local!(static PAUSED: () = tokio::time::pause());
        PAUSED.with(|_| ());
        let taint = Taint::new(TAINT.0, TAINT.1, TaintEffect::NoSchedule);
        // It has no discovery: a group that is not managed is not simulated.
        let groups = groups.iter().filter(|it| it.managed).map(|it| {
            let mut group = fixtures::group(&it.name, "cpu=2,memory=8Gi");
            (group.desired, group.max) = (it.size, MAX_SIZE);
            let template = Arc::make_mut(group.template.as_mut().unwrap());
            template.zones =
                vec![Zone { name: "a".into(), labels: Labels::from_iter([(names::ZONE, "a")]) }];
            template.labels = template.labels.overlaid(&Labels::from_iter([LABEL]));
            template.taints.push(taint.clone());
            GroupSpec { group, boot: Boot::default(), launches_directly: false }
        });
        let scenario = Scenario { groups: groups.collect(), ..Scenario::default() };
        let shared =
            Arc::new(Shared::new(World::new(&scenario, &Settings::default(), false), None));
        let turning = shared.clone();
        tokio::spawn(async move {
            loop {
                turning.world().catch_up();
                sleep(Duration::from_millis(50)).await;
            }
        });
        Self { connection: Connection::new(&shared), shared }
    }

    fn cloud(&self) -> &dyn Cloud {
        &self.connection
    }

    fn truth(&self, name: &str) -> Truth {
        let group = self.shared.world().groups[&GroupId::new(name)].group.clone();
        let running = group.instances.iter().filter(|it| it.state == InstanceState::Running);
        let running = running.map(|it| it.provider_id.as_ref().unwrap().to_string());
        Truth { desired: group.desired, running: running.collect() }
    }

    async fn pass_time(&self) {
        sleep(Duration::from_secs(25)).await;
    }

    fn set_fault(&self, fault: Option<Fault>) {
        let kind = fault.map(|fault| match fault {
            Fault::NoCapacity => FaultKind::LaunchFailure {
                group: None,
                error: CloudError::new(CloudErrorKind::OutOfCapacity, "NoCapacity", "none is left"),
            },
            Fault::Throttled => FaultKind::Throttle { rate: 1.0 },
            Fault::Denied => FaultKind::Deny { rate: 1.0 },
            Fault::LostAnswers => FaultKind::LostReply { rate: 1.0 },
        });
        self.shared.world().faults.active = kind.into_iter().map(|kind| (0, kind)).collect();
    }

    fn delete_group(&self, name: &str) {
        self.shared.world().groups.shift_remove(&GroupId::new(name));
    }
}
