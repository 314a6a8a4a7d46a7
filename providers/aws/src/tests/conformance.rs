//! The suite that every cloud passes.

use windlass_conformance::{Fault, GroupSetup, LABEL, Subject, TAINT, Truth};

use super::{
    stand_in::{self, Asg},
    *,
};

windlass_conformance::suite!(Aws);

const WRITES: [&str; 3] =
    ["LaunchInstances", "SetDesiredCapacity", "TerminateInstanceInAutoScalingGroup"];

struct Aws {
    stand_in: StandIn,
    cloud: AwsCloud,
}

impl Subject for Aws {
    async fn start(groups: Vec<GroupSetup>) -> Self {
        let groups = groups.into_iter().map(|setup| {
            let mut group = Asg::new(setup.name).wanting(setup.size);
            group.tags.retain(|_| setup.managed);
            group
                .declaring(&format!("label/{}", LABEL.0), LABEL.1)
                .declaring(&format!("taint/{}", TAINT.0), &format!("{}:NoSchedule", TAINT.1))
        });
        let stand_in = StandIn::with(groups).await;
        stand_in.account().list_price("m5.large", windlass_conformance::PRICE);
        stand_in.account().converge();
        stand_in.account().activities.clear();
        Self { cloud: stand_in.cloud().await, stand_in }
    }

    fn cloud(&self) -> &dyn Cloud {
        &self.cloud
    }

    fn truth(&self, name: &str) -> Truth {
        let account = self.stand_in.account();
        let group = account.groups.iter().find(|group| group.name == name).unwrap();
        let running = group.live().map(|(id, _)| format!("aws:///{}/{id}", group.zones[0]));
        Truth { desired: group.desired, running: running.collect() }
    }

    async fn pass_time(&self) {
        self.stand_in.account().converge();
    }

    fn set_fault(&self, fault: Option<Fault>) {
        let room = if fault == Some(Fault::NoCapacity) { 0 } else { usize::MAX };
        self.stand_in.account().room.insert("us-west-2a", room);
        self.stand_in.account().policy = (fault == Some(Fault::Denied)).then(Vec::new);
        self.stand_in.account().faults.clear();
        let (actions, met) = match fault {
            Some(Fault::Throttled) => (
                [&WRITES[..], &["DescribeAutoScalingGroups", "GetProducts"]].concat(),
                stand_in::Fault::Error(400, "Throttling"),
            ),
            Some(Fault::LostAnswers) => (WRITES.into(), stand_in::Fault::LostAnswer),
            _ => return,
        };
        actions.into_iter().for_each(|action| self.stand_in.fail(action, [met; 100]));
    }

    fn delete_group(&self, name: &str) {
        self.stand_in.account().groups.retain(|group| group.name != name);
    }
}
