//! The planner, over groups that came through the wire.

use std::time::Duration;

use tokio::{runtime::Handle, task::block_in_place};
use windlass_model::{ClusterState, Controller, Group, Object, OwnerKind, Pause, Timestamp};
use windlass_plan::{Action, Advice, Adviser, Expander, Plan, Settings};
use windlass_planner::{ExpanderChain, KnownGroup, Memory, Moment, Now, Snapshot};

/// Fixtures are dated 1970, so they are a day old.
pub const NOW: Timestamp = Timestamp::constant(24 * 60 * 60, 0);

/// The first pass to have all its answers under `--expander=grpc,least-waste`.
pub fn plan(
    groups: Vec<Group>,
    objects: impl IntoIterator<Item = Object>,
    settings: &Settings,
    adviser: Option<&dyn Adviser>,
) -> Plan {
    let owner = |namespace: &str| {
        let (kind, namespace) = (OwnerKind::ReplicaSet, namespace.into());
        Object::Controller(Controller {
            wanted_at_once: 0,
            kind,
            namespace,
            name: "web".into(),
            replicas: 2,
            job: None,
        })
    };
    let cluster =
        &ClusterState::from_iter(["default", "kube-system"].map(owner).into_iter().chain(objects));
    let now = Now { wall: NOW, moment: Moment::after_start(Duration::from_secs(1)) };
    let known = |group| KnownGroup { group, read_at: now.moment, error: None };
    let groups: &Vec<_> = &groups.into_iter().map(known).collect();
    let snapshot = Snapshot {
        cluster,
        cluster_unchanged: false,
        watches_current: true,
        groups,
        prices: &Default::default(),
        pause: Pause::None,
    };
    let mut answers = Vec::new();
    loop {
        let mut chooser = ExpanderChain::new(&[Expander::Grpc, Expander::LeastWaste], None, 1)
            .with_advice(adviser.map(|_| &answers[..]), false);
        let plan =
            windlass_planner::plan(&snapshot, &mut Memory::default(), settings, now, &mut chooser);
        let Some((options, adviser)) = chooser.into_question().zip(adviser) else { return plan };
        assert!(grown(&plan).is_empty(), "nothing is bought while a question is open");
        let best = block_in_place(|| Handle::current().block_on(adviser.best(&options)));
        answers.push(Advice { options, best });
    }
}

/// The groups that a plan grows.
pub fn grown(plan: &Plan) -> Vec<&str> {
    let growths = plan.actions.iter().filter_map(|action| match action {
        Action::Grow(growth) => Some(growth.group.as_str()),
        _ => None,
    });
    growths.collect()
}
