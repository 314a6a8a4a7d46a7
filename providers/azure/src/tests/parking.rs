//! Deallocated VMs.

use windlass_cloud::{Drained, LaunchRequest};
use windlass_model::{CloudErrorKind, InstanceState, fixtures};
use windlass_stand_ins::{Fault, azure::Shortage};

use super::*;

pub const MODE: &str = "k8s.io_cluster-autoscaler_node-template_autoscaling-options_scaledownmode";

/// Four VMs, of which the last two are deallocated.
fn half_parked(set: ScaleSet) -> ScaleSet {
    let mut set = set.sized(4);
    set.vms[2..].iter_mut().for_each(|vm| vm.power = Some("deallocated"));
    set
}

impl Rig {
    async fn launch(&self, count: u32) -> Option<usize> {
        let request = LaunchRequest { count, zone: None, token: "t".into() };
        self.cloud.launch(&self.web().await, &request).await.unwrap().map(|it| it.instances.len())
    }

    async fn powers(&self) -> Vec<&'static str> {
        self.settle();
        self.let_pass(60).await;
        self.state().set(WEB).vms.iter().map(|vm| vm.power.unwrap_or("none")).collect()
    }
}

#[tokio::test]
async fn they_are_outside_the_size_and_are_started_before_new_ones_are_made() {
    for web in [set(WEB), set(WEB).flexible()] {
        let rig = Rig::with([half_parked(web)]).await;
        let group = rig.web().await;
        assert_eq!(
            (group.desired, group.instances.len(), group.lifecycle.parked.usable),
            (2, 2, 2)
        );
        assert!(group.warnings.is_empty());

        assert_eq!(rig.launch(1).await, Some(1));
        assert_eq!(
            (rig.counts().await, rig.web().await.instances[2].state.clone()),
            ((3, 3), InstanceState::Creating)
        );
        assert_eq!(rig.powers().await, ["running", "running", "running", "deallocated"]);
        assert_eq!((rig.launch(5).await, rig.launch(4).await), (Some(1), None));
        rig.grow(5).await.unwrap();
        assert_eq!((rig.powers().await, rig.counts().await), (vec!["running"; 5], (5, 5)));
    }
}

#[tokio::test]
async fn one_that_cannot_be_started_stays_parked_and_the_capacity_makes_room_beside_it() {
    let mut web = half_parked(set(WEB));
    web.vms[2].latest_model = false;
    let rig = Rig::with([web]).await;
    assert_eq!(rig.web().await.lifecycle.parked.usable, 1);
    rig.inject(Fault::Deny, Calls::Action("VirtualMachineScaleSets_Start"));
    assert_eq!((rig.launch(1).await, rig.web().await.lifecycle.parked.usable), (None, 0));

    rig.state().set(WEB).shortage = Some(Shortage::Gap);
    rig.grow(3).await.unwrap();
    assert_eq!(rig.settle().0, 5);
    rig.let_pass(60).await;
    rig.cloud.withdraw(&rig.web().await, 2).await.unwrap();
    assert_eq!(rig.powers().await, ["running", "running", "deallocated", "deallocated"]);
}

#[tokio::test]
async fn a_start_that_fails_is_a_failed_launch() {
    let rig = Rig::with([half_parked(set(WEB))]).await;
    rig.state().set(WEB).shortage = Some(Shortage::Gap);
    rig.launch(1).await;
    rig.powers().await;
    let group = rig.web().await;
    let InstanceState::Failed(error) = &group.instances[2].state else { panic!("{group:?}") };
    assert_eq!((group.desired, error.kind), (3, CloudErrorKind::OutOfCapacity));

    rig.cloud.remove_instance(&group, &group.instances[2], Replacement::None).await.unwrap();
    assert_eq!((rig.powers().await.len(), rig.counts().await), (3, (2, 2)));
}

#[tokio::test]
async fn a_sound_vm_is_parked_again_only_where_the_set_says_so_and_azure_agrees() {
    for (mode, is_reusable, is_denied, expected) in [
        ("Deallocate", true, false, &["deallocated", "running"][..]),
        ("Deallocate", false, false, &["running"]),
        ("Deallocate", true, true, &["running"]),
        ("Delete", true, false, &["running"]),
    ] {
        let rig = Rig::with([set(WEB).tag(MODE, mode).sized(2)]).await;
        rig.inject_times(
            is_denied.into(),
            Fault::Deny,
            Calls::Action("VirtualMachineScaleSets_Deallocate"),
        );
        let (group, node) = (rig.web().await, &fixtures::node("n", "cpu=1"));
        let drained = Drained { instance: &group.instances[0], node, is_reusable };
        rig.cloud.remove_nodes(&group, &[drained]).await.unwrap();
        assert_eq!((rig.counts().await, rig.web().await.lifecycle.parked.usable), ((1, 1), 0));
        assert_eq!(rig.powers().await, expected);
        let group = rig.web().await;
        assert_eq!(
            (group.desired, group.lifecycle.parked.usable as usize),
            (1, expected.len() - 1)
        );
    }
}

#[tokio::test]
async fn an_evicted_spot_vm_is_not_taken_for_a_parked_one() {
    let mut web = half_parked(set(WEB));
    web.properties["virtualMachineProfile"]["priority"] = "Spot".into();
    let group = Rig::with([web]).await.web().await;
    assert_eq!((group.desired, &group.instances[3].state), (4, &InstanceState::Stopped));
}

#[tokio::test]
async fn a_vm_that_strands_a_pod_is_stopped_and_not_parked() {
    let rig = Rig::with([half_parked(set(WEB))]).await;
    let id = rig.web().await.lifecycle.parked.provider_ids[0].to_lowercase();
    rig.cloud.note_stranding(&[id.into()]);
    let group = rig.web().await;
    assert_eq!((group.desired, &group.instances[2].state), (3, &InstanceState::Stopped));
}
