//! Nodes that are interrupted, dead or outdated.

use std::collections::BTreeSet;

use anyhow::Result;
use serde_json::json;
use windlass_testbed::{Group, Step, Testbed, Workload, is_serving, name_of, text};

use crate::{expect_served, explain::expect_answer, harness, has_event, is_closed};

/// A group of one node, at its minimum, which `web` fills.
fn one_busy_node(web: &Workload) -> Result<(Testbed, String)> {
    let bed = Testbed::start(&[Group::new("workers", 1, 3)])?;
    bed.deploy_running(web)?;
    let node = bed.cloud.instances("workers").remove(0);
    Ok((bed, node))
}

fn nodes_of(bed: &Testbed, workload: &Workload) -> Result<BTreeSet<String>> {
    Ok(bed.pods(workload)?.iter().map(|pod| text(&pod["spec"]["nodeName"])).collect())
}

#[test]
fn a_spot_warning_buys_a_node_and_drains_onto_it() -> Result<()> {
    let web = Workload::new("web", 2, "900m");
    let (bed, doomed) = one_busy_node(&web)?;
    bed.cloud.create_queue("interruptions")?;
    bed.kubelet.hold(Step::Boot);
    let mut autoscaler = bed.autoscaler(&["--interruption-queue=interruptions"])?;
    autoscaler.wait_for_first_loop()?;

    bed.cloud.send_message("interruptions", "not JSON")?;
    for instance in ["i-0123456789abcdef0", &doomed, &doomed] {
        bed.cloud.send_spot_warning("interruptions", instance)?;
    }
    autoscaler.wait_until("a node to be asked for", || Ok(bed.cloud.desired("workers") == 2))?;
    expect_answer(&bed, &mut autoscaler, &["explain", "node", &doomed], "reclaiming its instance")?;
    bed.kubelet.release(Step::Boot);
    autoscaler.wait_until("the doomed instance to end", || {
        Ok(!bed.cloud.instances("workers").contains(&doomed))
    })?;
    expect_served(&bed, &mut autoscaler, &[&web])?;
    assert_eq!((bed.cloud.desired("workers"), bed.cloud.resizes("workers")), (1, vec![2]));
    assert_eq!(bed.cloud.messages_left("interruptions")?, 0);
    assert!(has_event(&bed, "NodeInterrupted")?);
    Ok(())
}

#[test]
fn a_handlers_taint_buys_a_node_once_and_leaves_the_drain_to_the_handler() -> Result<()> {
    let web = Workload::new("web", 2, "900m");
    let (bed, doomed) = one_busy_node(&web)?;
    let mut autoscaler = bed.autoscaler(&[])?;
    autoscaler.wait_for_first_loop()?;
    let taint = json!({"key": "aws-node-termination-handler/spot-itn", "effect": "NoSchedule"});
    let marks = json!({"spec": {"unschedulable": true, "taints": [taint]}});
    bed.client().patch(&format!("/api/v1/nodes/{doomed}"), &marks)?;
    autoscaler.wait_until("a second Node", || Ok(bed.nodes()?.len() == 2))?;
    autoscaler.give_chance_to_act()?;
    assert_eq!(nodes_of(&bed, &web)?, [doomed.clone()].into());

    // The handler drains, the cloud takes the instance, and the group starts another by itself.
    bed.kubelet.hold(Step::Boot);
    bed.client().delete("/api/v1/namespaces/default/pods")?;
    autoscaler.wait_until("the pods to move", || Ok(!nodes_of(&bed, &web)?.contains(&doomed)))?;
    let reclaim = "TerminateInstanceInAutoScalingGroup&ShouldDecrementDesiredCapacity=false";
    harness::call(&bed.cloud, &format!("{reclaim}&InstanceId={doomed}"))?;
    autoscaler.wait_until("the surplus to end", || Ok(bed.cloud.desired("workers") == 1))?;
    expect_served(&bed, &mut autoscaler, &[&web])?;
    assert!(bed.plane.attempted_writes()?.iter().all(|(_, resource)| resource != "pods"));
    Ok(())
}

#[test]
fn a_dead_node_is_replaced_at_its_groups_minimum() -> Result<()> {
    let toleration = json!({
        "key": "node.kubernetes.io/unreachable", "operator": "Exists", "effect": "NoExecute",
        "tolerationSeconds": 2,
    });
    let web = Workload::new("web", 2, "900m").with(json!({"spec": {"tolerations": [toleration]}}));
    let (bed, dead) = one_busy_node(&web)?;
    let mut autoscaler = bed.autoscaler(&["--scale-down-unready-time=15s"])?;
    autoscaler.wait_for_first_loop()?;
    bed.kubelet.kill(&dead)?;
    autoscaler.wait_until("the dead instance to end", || {
        Ok(!bed.cloud.instances("workers").contains(&dead))
    })?;
    expect_served(&bed, &mut autoscaler, &[&web])?;
    assert_eq!(bed.cloud.desired("workers"), 1);
    assert!(has_event(&bed, "NodeUnhealthy")?);
    Ok(())
}

#[test]
fn a_roll_of_three_nodes_outlives_a_kill_and_moves_each_pod_once() -> Result<()> {
    let bed = Testbed::start(&[Group::new("workers", 3, 5)])?;
    let web = Workload::new("web", 6, "900m");
    bed.deploy_running(&web)?;
    bed.client().create(&web.budget(json!({"maxUnavailable": 1})))?;
    let old = bed.cloud.instances("workers");
    let left = || bed.cloud.instances("workers").iter().filter(|it| old.contains(it)).count();
    bed.cloud.new_template_version("workers")?;
    let mut seen = BTreeSet::new();
    let mut watch = || {
        let pods = bed.pods(&web)?;
        assert!(pods.iter().filter(|it| is_serving(it)).count() >= 5, "the PDB was broken");
        assert!(bed.cloud.desired("workers") <= 4, "more than one node at a time");
        seen.extend(pods.iter().map(name_of));
        anyhow::Ok(())
    };

    let flags =
        ["--replace-outdated-nodes", "--leader-elect=false", "--node-delete-delay-after-taint=1s"];
    bed.autoscaler(&flags)?.wait_until("the second node's drain", || {
        watch()?;
        let is_draining =
            |it: &_| is_closed(it) && bed.cloud.instances("workers").contains(&name_of(it));
        Ok(left() == 2 && bed.nodes()?.iter().any(is_draining))
    })?;
    let mut successor = bed.autoscaler(&flags)?;
    successor.wait_until("the roll to end", || watch().map(|()| left() == 0))?;
    expect_served(&bed, &mut successor, &[&web])?;
    assert_eq!((bed.cloud.desired("workers"), bed.cloud.resizes("workers")), (3, vec![4, 4, 4]));
    assert_eq!(seen.len(), 12, "{seen:?}");
    assert_eq!(successor.metric("windlass_outdated_instances")?, 0.0);
    Ok(())
}
