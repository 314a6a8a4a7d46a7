//! The real scheduler follows a plan, and the simulated one behaves as it does.

use std::{fs, thread::sleep, time::Duration};

use anyhow::{Result, bail};
use serde_json::{Value, json};
use windlass_testbed::{Group, Machine, Signal, Step, Testbed, Workload, items};

use crate::{expect_served, snapshot::printed};

const FLAGS: [&str; 3] = ["--expander=price", "--fetch-prices=false", "--scale-down-enabled=false"];

/// Four nodes hold these pods only if each gets one large and one small one.
fn tight() -> Result<(Testbed, [Workload; 4])> {
    let bed = Testbed::start(&[Group::new("workers", 0, 9).priced(0.1)])?;
    let (cpu, _) = Machine::M5_LARGE.allocatable();
    let (small, large) = (cpu / 4, cpu * 7 / 10);
    let workloads = [("a", small), ("b", large), ("c", small), ("d", large)]
        .map(|(name, cpu)| Workload::new(name, 2, &format!("{cpu}m")));
    for workload in &workloads {
        bed.deploy_pending(workload)?;
        // The scheduler goes by age, which a snapshot has in whole seconds.
        sleep(Duration::from_secs(1));
    }
    bed.kubelet.set_ready_times([3, 6].map(Duration::from_secs));
    Ok((bed, workloads))
}

fn held_nodes(bed: &Testbed) -> Result<usize> {
    let is_hold =
        |it: &Value| it["key"] == "startup-taint.cluster-autoscaler.kubernetes.io/windlass";
    Ok(bed.nodes()?.iter().filter(|it| items(&it["spec"]["taints"]).any(is_hold)).count())
}

/// The nodes that the real scheduler needs, and those that the simulated one needs.
fn nodes_needed(steering: &str) -> Result<(usize, Value)> {
    let (bed, workloads) = tight()?;
    let (flags, file) = ([&FLAGS[..], &[steering]].concat(), bed.plane.file("snapshot.yaml"));
    fs::write(&file, printed(&mut bed.controller_command(&["snapshot"], &flags)?)?)?;
    let report = printed(bed.command()?.args(["simulate", "--output=json"]).arg(&file))?;
    let mut autoscaler = bed.autoscaler(&flags)?;
    expect_served(&bed, &mut autoscaler, &workloads.each_ref())?;
    assert_eq!(held_nodes(&bed)?, 0);
    let report: Value = serde_json::from_slice(&report)?;
    Ok((bed.cloud.desired("workers"), report["nodes"]["at_end"].clone()))
}

#[test]
fn a_tight_plan_comes_true_on_both_schedulers() -> Result<()> {
    assert_eq!(nodes_needed("--steer-pods=true")?, (4, json!(4)));
    Ok(())
}

#[test]
fn without_steering_both_schedulers_need_more_nodes() -> Result<()> {
    // Now and then the real scheduler's queue happens on an order that packs well.
    for _ in 0..4 {
        let (real, simulated) = nodes_needed("--steer-pods=false")?;
        assert!(simulated.as_u64() > Some(4), "{simulated}");
        if real > 4 {
            return Ok(());
        }
    }
    bail!("the real scheduler followed the plan every time")
}

#[test]
fn no_node_stays_held_after_sigterm_or_kill_9() -> Result<()> {
    // A short Lease, because the one that is killed must be waited out.
    let lease = ["--leader-elect-lease-duration=20s", "--leader-elect-renew-deadline=18s"];
    for signal in [Signal::SIGTERM, Signal::SIGKILL] {
        let (bed, workloads) = tight()?;
        let start = || bed.autoscaler(&[&FLAGS[..], &lease].concat());
        bed.kubelet.hold(Step::Ready);
        let mut first = start()?;
        first.wait_until("the nodes to be held", || Ok(held_nodes(&bed)? == 4))?;
        first.process.signal(signal)?;
        first.process.wait_for_exit()?;
        assert!(signal == Signal::SIGKILL || held_nodes(&bed)? == 0);
        bed.kubelet.release(Step::Ready);
        expect_served(&bed, &mut start()?, &workloads.each_ref())?;
        assert_eq!(held_nodes(&bed)?, 0);
    }
    Ok(())
}
