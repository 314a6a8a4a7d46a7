//! Parked machines, through a whole cycle.

use anyhow::Result;
use windlass_testbed::{Azure, Provider, Testbed, Workload};

use crate::{QUICK_SCALE_DOWN, expect_served, is_closed, pool};

#[test]
fn deallocated_vms_are_parked_and_started_first_and_halt_nothing() -> Result<()> {
    let mut parking = pool("parking", 0, 9).sized(5);
    let mode = "k8s.io/cluster-autoscaler/node-template/autoscaling-options/scaledownmode";
    parking.tags.insert(mode.into(), "Deallocate".into());
    let bed = Testbed::<Azure>::with_groups(&[pool("other", 0, 9), parking])?;
    let vms = bed.cloud.instances("parking");
    let mut autoscaler = bed.autoscaler(&QUICK_SCALE_DOWN)?;
    autoscaler.wait_until("every node to be parked and open", || {
        let is_clean = !bed.nodes()?.iter().any(is_closed);
        Ok(is_clean && bed.cloud.instances("parking").is_empty())
    })?;
    let suspended = r#"cluster_autoscaler_nodes_count{state="suspended"}"#;
    assert_eq!((bed.nodes()?.len(), autoscaler.metric(suspended)?), (5, 5.0));
    drop(autoscaler);

    let web = Workload::new("web", 5, "1");
    bed.deploy_pending(&web)?;
    let mut autoscaler = bed.autoscaler(&["--leader-elect=false", "--max-nodes-total=5"])?;
    expect_served(&bed, &mut autoscaler, &[&web])?;
    assert_eq!((bed.cloud.instances("parking"), bed.cloud.desired("other")), (vms, 0));
    Ok(())
}
