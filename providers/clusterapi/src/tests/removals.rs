//! A removal takes the chosen Machine or none, whatever happens between its writes.

use super::*;
use crate::fleet::IGNORES_MARKS;

const ALL: [&str; 4] = ["m001", "m002", "m003", "m004"];
const WITHOUT_M003: [&str; 3] = ["m001", "m002", "m004"];

struct Stage {
    management: Management,
    cloud: ClusterApiCloud,
}

impl Stage {
    async fn of(group: Value) -> Self {
        let management = Management::with([group]).await;
        Self { cloud: management.cloud().await, management }
    }

    async fn new() -> Self {
        Self::of(deployment("web", 4)).await
    }

    fn store(&self) -> std::sync::MutexGuard<'_, Store> {
        self.management.store()
    }

    /// Once, just before the write that lowers the replicas.
    fn between_the_writes(&self, act: impl FnOnce(&mut Store) -> Option<u16> + Send + 'static) {
        let mut act = Some(act);
        self.store().meddler = Some(Box::new(move |store, target| {
            act.take_if(|_| !target.starts_with("machines/"))?(store)
        }));
    }

    async fn take(&self, name: &str, replacement: Replacement) -> Result<(), CloudError> {
        let group = first(&self.cloud).await;
        let instance = group.instances.iter().find(|it| it.id.ends_with(name)).unwrap();
        self.cloud.remove_instance(&group, instance, replacement).await
    }

    async fn remove(&self, name: &str) -> Result<(), CloudErrorKind> {
        self.take(name, Replacement::None).await.map_err(|it| it.kind)
    }

    /// The Machines that are left once the controllers have acted. None may be marked.
    fn survivors(&self) -> Vec<String> {
        self.store().converge();
        assert_eq!(self.store().marked(), [""; 0]);
        self.store().machine_names()
    }

    async fn hold(&self) -> String {
        let group = listed(&self.cloud, |it| it.lifecycle.hold.is_some()).await;
        group.lifecycle.hold.unwrap().to_string()
    }
}

#[tokio::test]
async fn each_kind_of_group_loses_the_chosen_machine() {
    for kind in ["MachineDeployment", "MachineSet", "MachinePool"] {
        let stage = Stage::of(scalable(kind, "web", 4)).await;
        assert_eq!(stage.remove("m003").await, Ok(()));
        // It counts as gone before Cluster API has acted.
        let group = listed(&stage.cloud, |it| it.desired == 3 && it.live_count() == 3).await;
        assert_eq!(group.instances[2].state, InstanceState::Deleting);
        assert_eq!(stage.survivors(), WITHOUT_M003, "{kind}");
    }
}

#[tokio::test]
async fn a_write_to_the_groups_status_only_costs_another_try() {
    let stage = Stage::new().await;
    stage.between_the_writes(|store| {
        store.edit("machinedeployments", "web", |it| it["status"] = json!({"replicas": 4}));
        None
    });
    assert_eq!(
        (stage.remove("m003").await, stage.survivors()),
        (Ok(()), WITHOUT_M003.map(String::from).into())
    );
}

#[tokio::test]
async fn a_size_that_another_writer_lowered_is_not_lowered_again() {
    for has_acted in [false, true] {
        let stage = Stage::new().await;
        stage.between_the_writes(move |store| {
            store.set_replicas(3);
            has_acted.then(|| store.converge());
            None
        });
        assert_eq!(stage.remove("m003").await, Ok(()));
        assert_eq!(stage.survivors(), WITHOUT_M003);
    }
}

#[tokio::test]
async fn a_size_that_another_writer_raised_is_kept() {
    let stage = Stage::new().await;
    stage.between_the_writes(|store| {
        store.set_replicas(6);
        None
    });
    assert_eq!(stage.remove("m003").await, Err(CloudErrorKind::Throttled));
    assert_eq!(stage.survivors().len(), 6);
    assert_eq!(stage.remove("m003").await, Ok(()));
    assert_eq!(stage.survivors(), ["m001", "m002", "m004", "m005", "m006"]);
}

#[tokio::test]
async fn a_mark_that_is_taken_off_at_the_last_moment_costs_no_other_machine() {
    let stage = Stage::new().await;
    stage.between_the_writes(|store| {
        store.edit("machines", "m003", |it| it["metadata"]["annotations"] = json!({}));
        None
    });
    assert_eq!(stage.remove("m003").await, Err(CloudErrorKind::Rejected));
    assert_eq!(stage.survivors(), ALL);
}

#[tokio::test]
async fn nor_does_a_mark_that_is_put_on_another_at_the_last_moment() {
    let stage = Stage::new().await;
    stage.between_the_writes(|store| {
        store.set_mark("m001", "yes");
        None
    });
    assert_eq!(stage.remove("m003").await, Err(CloudErrorKind::Rejected));
    stage.store().converge();
    assert_eq!(stage.store().marked(), ["m001"]);
    assert_eq!(stage.store().machine_names(), ALL);
}

#[tokio::test]
async fn a_rollout_or_a_pause_that_begins_between_the_writes_ends_the_removal() {
    let edits: [fn(&mut Value); 2] = [
        |it| it["spec"]["template"]["spec"]["infrastructureRef"]["name"] = "large".into(),
        |it| it["spec"]["paused"] = true.into(),
    ];
    for edit in edits {
        let stage = Stage::new().await;
        stage.between_the_writes(move |store| {
            store.edit("machinedeployments", "web", edit);
            None
        });
        assert_eq!(stage.remove("m003").await, Err(CloudErrorKind::Throttled));
        assert_eq!(stage.store().get("machinedeployments", "web")["spec"]["replicas"], 4);
    }
}

#[tokio::test]
async fn a_refused_size_leaves_no_mark() {
    let stage = Stage::new().await;
    stage.between_the_writes(|_| Some(403));
    assert_eq!(
        (stage.remove("m003").await, stage.survivors().len()),
        (Err(CloudErrorKind::Denied), 4)
    );
}

#[tokio::test]
async fn a_mark_that_a_kill_left_is_taken_off_before_the_next_removal() {
    for left_by in ["windlass-4", "2026-01-02 03:04:05.6 +0000 UTC m=+12.3"] {
        let stage = Stage::new().await;
        stage.store().set_mark("m001", left_by);
        assert_eq!(stage.remove("m003").await, Ok(()));
        assert_eq!(stage.survivors(), WITHOUT_M003);
    }
}

#[tokio::test]
async fn tidying_fails_a_lower_size_that_is_still_on_its_way() {
    let stage = Stage::new().await;
    stage.between_the_writes(|_| Some(504));
    assert_eq!(stage.remove("m003").await, Err(CloudErrorKind::Transient));
    assert_eq!(stage.store().marked(), ["m003"]);
    let sent_on =
        stage.store().get("machinedeployments", "web")["metadata"]["resourceVersion"].clone();

    let group = listed(&stage.cloud, |_| !stage.cloud.untidy_groups().is_empty()).await;
    stage.store().writes.clear();
    stage.cloud.tidy(&group.id).await.unwrap();
    assert_eq!(stage.store().writes, ["machinedeployments/web", "machines/m003"]);
    assert_ne!(
        stage.store().get("machinedeployments", "web")["metadata"]["resourceVersion"],
        sent_on
    );
    assert_eq!(stage.survivors(), ALL);
}

#[tokio::test]
async fn tidying_keeps_the_mark_of_a_removal_that_went_through() {
    let stage = Stage::new().await;
    stage.store().set_mark("m003", "windlass-4");
    stage.store().set_replicas(3);
    stage.cloud.tidy(&first(&stage.cloud).await.id).await.unwrap();
    assert_eq!(stage.survivors(), WITHOUT_M003);
}

#[tokio::test]
async fn an_operators_mark_holds_every_other_machine() {
    let stage = Stage::new().await;
    stage.store().set_mark("m002", "");
    assert!(stage.hold().await.contains("m002 has the delete-machine annotation"));
    let protected =
        first(&stage.cloud).await.instances.iter().map(|it| it.protected).collect::<Vec<_>>();
    assert_eq!(protected, [true, false, true, true]);
    assert!(stage.remove("m003").await.is_err() && stage.store().writes.is_empty());
    assert_eq!(stage.remove("m002").await, Ok(()));
    assert_eq!(stage.survivors(), ["m001", "m003", "m004"]);
}

#[tokio::test]
async fn nothing_is_written_while_a_lower_size_would_take_something_else() {
    type Edit = fn(&mut Store);
    let cases: [(Edit, &str); 5] = [
        (
            |it| {
                it.edit("machines", "m001", |it| it["metadata"]["deletionTimestamp"] = "now".into())
            },
            "Cluster API is replacing the Machine m001",
        ),
        (
            |it| it.set_condition("m001", "OwnerRemediated", "False"),
            "having the Machine m001 replaced",
        ),
        (
            |it| it.set_condition("m003", "HealthCheckSucceeded", "False"),
            "left to a MachineHealthCheck",
        ),
        (|it| it.set_condition("m003", "Paused", "True"), "its Machine is paused"),
        (
            |it| it.put(annotated(it.get("machinesets", "web-1"), "cluster.x-k8s.io/paused", "")),
            "its MachineDeployment or its Cluster is paused",
        ),
    ];
    for (change, why) in cases {
        let stage = Stage::new().await;
        change(&mut stage.store());
        assert!(stage.hold().await.contains(why), "{why}");
        assert!(stage.remove("m003").await.is_err() && stage.store().writes.is_empty(), "{why}");
    }
}

#[tokio::test]
async fn a_machine_that_is_still_being_deleted_holds_no_later_removal() {
    let stage = Stage::new().await;
    stage.store().edit("machines", "m001", |it| it["metadata"]["deletionTimestamp"] = "now".into());
    stage.store().set_replicas(3);
    assert_eq!(stage.remove("m003").await, Ok(()));
    assert_eq!(stage.survivors(), WITHOUT_M003);
}

#[tokio::test]
async fn a_replacement_is_made_before_the_old_machine_goes() {
    let stage = Stage::of(annotated(deployment("web", 4), MIN, "4")).await;
    assert_eq!(stage.remove("m003").await, Err(CloudErrorKind::Throttled));
    let controllers = async {
        loop {
            stage.store().converge();
            assert!(stage.store().machine_names().len() >= 4);
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::select! {
        outcome = stage.take("m003", Replacement::Launch) => outcome.unwrap(),
        () = controllers => {}
    }
    assert_eq!(stage.survivors(), ["m001", "m002", "m004", "m005"]);
}

#[tokio::test]
async fn a_pool_that_cannot_say_which_machine_goes_only_grows() {
    let pool = || scalable("MachinePool", "web", 4);
    let mut on_aws = pool();
    on_aws["spec"]["template"]["spec"]["infrastructureRef"]["kind"] = "AWSMachinePool".into();
    for (pool, has_machines) in
        [(pool(), false), (on_aws, true), (annotated(pool(), IGNORES_MARKS, "true"), true)]
    {
        let stage = Stage::of(pool).await;
        for name in ALL.iter().filter(|_| !has_machines) {
            stage.store().delete("machines", name);
        }
        assert!(stage.hold().await.ends_with("the cloud would choose which machine goes"));
        let group = first(&stage.cloud).await;
        assert!(group.instances.iter().all(|it| it.protected) && !group.may_withdraw());
        assert!(stage.remove("m003").await.is_err() && stage.store().writes.is_empty());
        stage.cloud.grow(&group, 5).await.unwrap();
        assert!(stage.cloud.withdraw(&Group { desired: 5, ..group }, 4).await.is_err());
    }
}

#[tokio::test]
async fn a_pool_that_once_took_another_machine_is_not_shrunk_again() {
    let mut pool = scalable("MachinePool", "web", 4);
    pool["metadata"]["labels"] = json!({"heedless": ""});
    let stage = Stage::of(pool).await;
    stage.remove("m003").await.unwrap();
    stage.store().converge();
    stage.cloud.tidy(&first(&stage.cloud).await.id).await.unwrap();
    assert!(stage.hold().await.contains(IGNORES_MARKS));
    assert_eq!(stage.survivors().len(), 3);
}
