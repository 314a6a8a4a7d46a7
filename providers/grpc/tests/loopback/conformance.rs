//! The contract of every cloud, for the client, the router and a provider together.

use std::{cell::Cell, sync::Arc};

use windlass_cloud::Cloud;
use windlass_conformance::{Fault, GroupSetup, LABEL, MAX_SIZE, Subject, TAINT, Truth};
use windlass_grpc::ExternalCloud;
use windlass_model::{
    CloudErrorKind, Group, GroupId, LaunchFailure, Taint, TaintEffect, Timestamp, fixtures, names,
};

use crate::support::*;

windlass_conformance::suite!(Routed);

struct Routed {
    cloud: Arc<MemoryCloud>,
    client: ExternalCloud,
    fault: Cell<Option<Fault>>,
    launched: Cell<u32>,
}

impl Subject for Routed {
    async fn start(groups: Vec<GroupSetup>) -> Self {
        let (managed, others): (Vec<_>, Vec<_>) = groups.iter().partition(|it| it.managed);
        let cloud = MemoryCloud::with(managed.into_iter().map(described));
        cloud.account().unmanaged = others.into_iter().map(described).collect();
        cloud.account().price = Some(Ok(windlass_conformance::PRICE));
        let front = router([backend("eu", &provider(cloud.clone()).await)]).await;
        let client = client(&front.grpc);
        let this = Self { cloud, client, fault: Cell::default(), launched: Cell::default() };
        this.pass_time().await;
        this
    }

    fn cloud(&self) -> &dyn Cloud {
        &self.client
    }

    fn id(&self, name: &str) -> GroupId {
        format!("eu/{name}").into()
    }

    fn truth(&self, name: &str) -> Truth {
        let account = self.cloud.account();
        let group = account.groups.iter().find(|it| it.id == name).unwrap();
        Truth {
            desired: group.desired,
            running: group.live().map(|it| it.id.to_string()).collect(),
        }
    }

    async fn pass_time(&self) {
        for group in &mut self.cloud.account().groups {
            let fails =
                self.fault.get() == Some(Fault::NoCapacity) && group.live_count() < group.desired;
            let error = error(CloudErrorKind::OutOfCapacity);
            group.launch_failure =
                fails.then_some(LaunchFailure { at: Timestamp::UNIX_EPOCH, error });
            while !fails && group.live_count() < group.desired {
                self.launched.update(|count| count + 1);
                group.instances.push(fixtures::instance(&format!("i-{}", self.launched.get())));
            }
        }
    }

    fn set_fault(&self, fault: Option<Fault>) {
        let refusal = match fault {
            Some(Fault::Throttled) => Some(error(CloudErrorKind::Throttled)),
            Some(Fault::Denied) => Some(error(CloudErrorKind::Denied)),
            _ => None,
        };
        let mut account = self.cloud.account();
        (account.read_error, account.write_error) = (refusal.clone(), refusal);
        account.late_error =
            (fault == Some(Fault::LostAnswers)).then(|| error(CloudErrorKind::Transient));
        self.fault.set(fault);
    }

    fn delete_group(&self, name: &str) {
        self.cloud.account().groups.retain(|group| group.id != name);
    }
}

fn described(setup: &GroupSetup) -> Group {
    let mut group = fixtures::group(&setup.name, "cpu=2,memory=8Gi");
    let template = Arc::make_mut(group.template.as_mut().unwrap());
    template.labels = [LABEL, (names::ZONE, "eu-a")].into_iter().collect();
    template.taints = vec![Taint::new(TAINT.0, TAINT.1, TaintEffect::NoSchedule)];
    Group { max: MAX_SIZE, desired: setup.size, ..group }
}
