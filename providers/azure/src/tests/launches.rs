//! Writes, and the operations that they start.

use windlass_cloud::{Cloud, Drained, Replacement};
use windlass_model::{CloudErrorKind, InstanceState, ScaleIn, fixtures};
use windlass_stand_ins::{Calls, Fault, azure::Shortage};

use super::{DELETE, Rig, UPDATE, WEB, set};

const POLL: Calls = Calls::Action("Operations_Get");

fn holding(vms: &[u32]) -> (u32, Vec<String>) {
    (vms.len() as u32, vms.iter().map(|number| format!("web_{number}")).collect())
}

async fn short_of_capacity(shortage: Shortage) -> Rig {
    let rig = Rig::with([set(WEB).sized(1)]).await;
    rig.state().set(WEB).shortage = Some(shortage);
    rig.grow(3).await.unwrap();
    rig
}

#[tokio::test]
async fn a_write_is_sent_once_whatever_the_answer() {
    let rig = Rig::with([set(WEB).sized(1)]).await;
    for status in [408, 429, 500, 502, 503, 504] {
        rig.let_pass(60).await;
        rig.take_calls();
        rig.inject_times(1, Fault::Error(status, "Busy"), UPDATE);
        rig.inject_times(1, Fault::Error(status, "Busy"), DELETE);
        rig.grow(2).await.unwrap_err();
        rig.remove_first(Replacement::None).await.unwrap_err();
        assert_eq!([UPDATE, DELETE].map(|it| rig.calls(it).len()), [1, 1], "{status}");
    }
}

#[tokio::test]
async fn growing_during_deletions_neither_loses_nor_adds_a_vm() {
    for lags in [false, true] {
        let rig = Rig::with([set(WEB).sized(4)]).await;
        rig.state().capacity_lags_deletes = lags;
        for _ in 0..3 {
            rig.remove_first(Replacement::None).await.unwrap();
        }
        assert_eq!(rig.counts().await, (1, 1));
        rig.grow(2).await.unwrap();
        assert_eq!(rig.counts().await, (2, 2));
        assert_eq!(rig.settle(), holding(&[3, 4]), "{lags}");
    }
}

#[tokio::test]
async fn a_grow_that_is_sent_again_during_a_deletion_buys_once() {
    let rig = Rig::with([set(WEB).sized(2)]).await;
    rig.state().set(WEB).shortage = Some(Shortage::Gap);
    rig.remove_first(Replacement::None).await.unwrap();
    rig.inject_times(1, Fault::LoseAnswer, UPDATE);
    rig.grow(2).await.unwrap_err();
    let first = rig.state().set(WEB).capacity;
    rig.grow(2).await.unwrap();
    assert_eq!(rig.state().set(WEB).capacity, first);
}

#[tokio::test]
async fn a_vm_is_replaced_even_if_its_deletion_goes_unanswered() {
    let rig = Rig::with([set(WEB).sized(2)]).await;
    rig.inject_times(1, Fault::LoseAnswer, DELETE);
    rig.remove_first(Replacement::Launch).await.unwrap_err();
    assert_eq!(rig.settle(), holding(&[1, 2]));
}

#[tokio::test]
async fn a_deletion_does_not_hide_vms_that_are_ordered_and_not_yet_listed() {
    let rig = Rig::with([set(WEB).sized(2)]).await;
    rig.state().set(WEB).shortage = Some(Shortage::Gap);
    rig.remove_first(Replacement::None).await.unwrap();
    rig.grow(3).await.unwrap();
    assert_eq!(rig.counts().await, (3, 1));
}

#[tokio::test]
async fn a_vm_is_leaving_from_the_acceptance_of_its_deletion_until_that_ends() {
    let rig = Rig::with([set(WEB).sized(2)]).await;
    rig.remove_first(Replacement::None).await.unwrap();
    rig.state().set(WEB).vms[0].provisioning_state = "Succeeded";
    assert_eq!(rig.web().await.instances[0].state, InstanceState::Deleting);
    rig.settle();
    assert_eq!(rig.counts().await, (2, 2));
}

#[tokio::test]
async fn drained_nodes_go_in_one_call() {
    let rig = Rig::with([set(WEB).sized(3)]).await;
    let (group, node) = (rig.web().await, &fixtures::node("any", "cpu=2"));
    let drained =
        [0, 2].map(|index| Drained { instance: &group.instances[index], node, is_reusable: true });
    rig.cloud.remove_nodes(&group, &drained).await.unwrap();
    assert_eq!(rig.counts().await, (1, 1));
    assert_eq!((rig.calls(DELETE).len(), rig.settle()), (1, holding(&[1])));
}

#[tokio::test]
async fn a_replaced_vm_leaves_the_size_as_it_was() {
    for lags in [false, true] {
        let rig = Rig::with([set(WEB).sized(2)]).await;
        rig.state().capacity_lags_deletes = lags;
        rig.remove_first(Replacement::Launch).await.unwrap();
        assert_eq!(rig.settle(), holding(&[1, 2]), "{lags}");
    }
}

#[tokio::test]
async fn throttling_and_lost_races_do_not_leave_a_set_one_short() {
    let rig = Rig::with([set(WEB).sized(2)]).await;
    rig.inject_times(1, Fault::Error(412, "PreconditionFailed"), UPDATE);
    let mut refused = 0;
    for _ in 0..15 {
        refused += u32::from(rig.remove_first(Replacement::Launch).await.is_err());
        assert_eq!(rig.settle().0, 2);
        rig.let_pass(3).await;
    }
    assert!(refused > 0 && rig.state().throttling.refused == 0);
}

#[tokio::test]
async fn deletion_is_forced_where_that_is_asked_for_and_allowed() {
    for (force, size, expected) in [
        ("false", "Standard_D2s_v5", &[false][..]),
        ("true", "Standard_D2s_v5", &[true]),
        ("true", "Standard_E80is_v4", &[true, false]),
    ] {
        let rig =
            Rig::with_variables(set(WEB).sized(1), &[("AZURE_ENABLE_FORCE_DELETE", force)]).await;
        rig.state().set(WEB).size = size.into();
        rig.remove_first(Replacement::None).await.unwrap();
        let forced =
            rig.calls(DELETE).into_iter().map(|it| it.request.param("forceDeletion").is_some());
        assert_eq!((Vec::from_iter(forced), rig.settle()), (expected.to_vec(), holding(&[])));
    }
}

#[tokio::test]
async fn a_grow_never_undoes_another_writers_larger_one() {
    for switch in ["", "false", "true"] {
        let variables = [("AZURE_ENABLE_VMSS_ETAG", switch)];
        let rig = Rig::with_variables(set(WEB).sized(1), &variables).await;
        let group = rig.web().await;
        assert_eq!(group.scale_in, ScaleIn::Impossible);
        *rig.state().set(WEB) = set(WEB).sized(4);
        rig.state().set(WEB).version += 1;
        assert_eq!(rig.cloud.grow(&group, 2).await.unwrap_err().kind, CloudErrorKind::Throttled);
        assert_eq!(rig.settle(), holding(&[0, 1, 2, 3]));
        rig.grow(5).await.unwrap();
        assert_eq!(rig.settle(), holding(&[0, 1, 2, 3, 4]));
    }
}

#[tokio::test]
async fn without_an_etag_the_capacity_of_a_set_with_vms_is_not_lowered() {
    let rig = short_of_capacity(Shortage::Gap).await;
    rig.state().set(WEB).has_etag = false;
    rig.settle();
    let group = rig.web().await;
    assert_eq!(group.scale_in, ScaleIn::PicksVictims);
    assert_eq!(rig.cloud.withdraw(&group, 1).await.unwrap_err().code, "NoETag");
    assert_eq!(rig.settle().0, 3);
}

#[tokio::test]
async fn a_vm_that_outlives_its_preempted_deletion_counts_again_and_can_be_deleted() {
    for lags in [false, true] {
        let rig = Rig::with([set(WEB).sized(3)]).await;
        rig.state().capacity_lags_deletes = lags;
        rig.state().preemption_undoes_deletes = true;
        rig.remove_first(Replacement::None).await.unwrap();
        rig.remove_first(Replacement::None).await.unwrap();
        assert_eq!(rig.settle(), holding(&[0, 2]));
        assert_eq!((rig.counts().await, rig.calls(DELETE).len()), ((2, 2), 2));
        rig.remove_first(Replacement::None).await.unwrap();
        assert_eq!(rig.settle(), holding(&[2]));
    }
}

#[tokio::test]
async fn a_grow_that_a_deletion_preempts_is_followed_to_its_failure() {
    let rig = short_of_capacity(Shortage::RollBack).await;
    rig.remove_first(Replacement::None).await.unwrap();
    assert_eq!(rig.counts().await, (2, 0));
    rig.settle();
    let group = rig.web().await;
    assert_eq!((group.desired, group.launch_failure.is_some()), (2, true));
}

#[tokio::test]
async fn a_grow_from_an_older_read_never_lowers_the_capacity() {
    let rig = Rig::with([set(WEB).sized(1)]).await;
    let stale = rig.web().await;
    *rig.state().set(WEB) = set(WEB).sized(5);
    rig.web().await;
    assert_eq!(rig.cloud.grow(&stale, 2).await.unwrap_err().code, "Overtaken");
    assert!(rig.calls(UPDATE).is_empty());
}

#[tokio::test]
async fn a_quota_refuses_the_grow_itself() {
    let rig = Rig::with([set(WEB)]).await;
    rig.state().set(WEB).quota = 2;
    let error = rig.grow(3).await.unwrap_err();
    assert!(error.kind == CloudErrorKind::Quota && error.message.contains("DSv5Family"), "{error}");
    assert_eq!(rig.counts().await, (0, 0));
}

#[tokio::test]
async fn an_operation_is_asked_about_when_azure_says_or_once_the_set_is_at_rest() {
    let rig = Rig::with([set(WEB)]).await;
    rig.state().retry_after = 300;
    rig.grow(1).await.unwrap();
    assert!(rig.web().await.launching && rig.calls(POLL).is_empty());
    rig.settle();
    assert!(!rig.web().await.launching && !rig.web().await.launching);
    assert_eq!(rig.calls(POLL).len(), 1);
}

#[tokio::test]
async fn capacity_that_azure_took_back_is_reported_as_failed_and_withdrawn_without_a_write() {
    let rig = short_of_capacity(Shortage::RollBack).await;
    assert_eq!(rig.settle(), holding(&[0]));
    let group = rig.web().await;
    let failure = group.launch_failure.clone().unwrap();
    assert_eq!((group.desired, &failure.error.code[..]), (3, "ZonalAllocationFailed"));
    assert_eq!(rig.web().await.launch_failure, Some(failure));

    rig.cloud.withdraw(&group, 1).await.unwrap();
    let group = rig.web().await;
    assert_eq!((group.desired, group.launch_failure, rig.calls(UPDATE).len()), (1, None, 1));
}

#[tokio::test]
async fn a_gap_is_withdrawn_only_from_a_set_that_is_at_rest_and_unchanged() {
    let rig = short_of_capacity(Shortage::Gap).await;
    assert_eq!(rig.cloud.withdraw(&rig.web().await, 1).await.unwrap_err().code, "Overtaken");
    rig.settle();

    let group = rig.web().await;
    assert!(group.launch_failure.is_some());
    rig.state().set(WEB).version += 1;
    assert_eq!(rig.cloud.withdraw(&group, 1).await.unwrap_err().code, "PreconditionFailed");

    rig.cloud.withdraw(&rig.web().await, 1).await.unwrap();
    assert_eq!(rig.settle(), holding(&[0]));
}

#[tokio::test]
async fn a_failure_is_noticed_without_leave_to_read_operations() {
    let rig = short_of_capacity(Shortage::RollBack).await;
    rig.inject(Fault::Deny, POLL);
    assert_eq!(rig.web().await.launch_failure, None);
    rig.settle();
    assert_eq!(rig.web().await.launch_failure.unwrap().error.code, "ProvisioningFailed");
    assert_eq!(rig.calls(POLL).len(), 1);
}
