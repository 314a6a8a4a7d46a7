//! `windlass verify`.

use std::io::Write;
use std::process::Stdio;

use anyhow::{Context, Result};
use serde_json::Value;
use windlass_testbed::{
    Azure, Calls, Fault, Gce, Process, Provider, Signal, Step, Testbed, Workload, items, wait_until,
};

use crate::{deploy_on, pool};

/// Runs it with `answer` on its standard input. It must exit with `status`. Gives what it printed.
fn verify<P: Provider>(
    bed: &Testbed<P>,
    flags: &[&str],
    answer: &str,
    status: i32,
) -> Result<[String; 2]> {
    let name = if P::NAME == "gce" { "scratch-mig" } else { "scratch" };
    let mut command = bed.controller_command(&["verify", "--group", name], flags)?;
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    child.stdin.take().context("no pipe")?.write_all(answer.as_bytes())?;
    let output = child.wait_with_output()?;
    let printed = [String::from_utf8(output.stdout)?, String::from_utf8(output.stderr)?];
    eprintln!("--- verify {flags:?}\n{}", printed.concat());
    assert_eq!(output.status.code(), Some(status));
    Ok(printed)
}

/// For a group `scratch` with one node.
pub fn pass(bed: &Testbed<impl Provider>) -> Result<()> {
    let before = bed.cloud.instances("scratch");
    let [json, asked] = verify(bed, &["--output=json"], "y\n", 0)?;
    assert!(asked.contains("from 1 to 2") && asked.contains("[y/N]"));
    let report: Value = serde_json::from_str(&json)?;
    assert_eq!((&report["passed"], &report["cleanedUp"]), (&true.into(), &true.into()));
    assert!(items(&report["steps"]).all(|it| it["seconds"].is_number()));
    for proof in
        ["may grow", "is Ready", "may cordon", "may end a chosen instance", "the size is 1 again"]
    {
        assert!(json.contains(proof), "{proof}");
    }
    wait_until("the node to go", || Ok(bed.cloud.instances("scratch") == before))?;
    assert_eq!(bed.cloud.desired("scratch"), 1);
    bed.check_conduct()
}

#[test]
fn it_passes_on_gce() -> Result<()> {
    pass(&Testbed::<Gce>::with_groups(&[pool("scratch", 1, 2)])?)
}

#[test]
fn it_passes_on_azure() -> Result<()> {
    pass(&Testbed::<Azure>::with_groups(&[pool("scratch", 1, 2)])?)
}

#[test]
fn it_writes_only_to_a_scratch_group_and_only_after_a_yes() -> Result<()> {
    let bed = Testbed::start(&[pool("scratch", 1, 2)])?;
    for answer in ["", "n\n", "\n"] {
        assert!(verify(&bed, &[], answer, 1)?[0].contains("the answer was not yes"));
    }
    assert!(
        verify(&bed, &["--yes", "--group=other"], "", 1)?[0]
            .contains("is not among the 1 group: scratch")
    );
    assert!(verify(&bed, &["--yes", "--nodes=0:1:scratch"], "", 1)?[0].contains("at its maximum"));
    let web = Workload::new("web", 1, "100m");
    deploy_on(&bed, &bed.cloud.instances("scratch")[0], &web)?;
    assert!(
        verify(&bed, &["--yes"], "", 1)?[0].contains("it has workload pods, such as default/web-")
    );
    assert_eq!(bed.cloud.resizes("scratch"), [0; 0]);

    bed.delete(&web)?;
    wait_until("the pod to go", || Ok(bed.pods(&web)?.is_empty()))?;
    bed.client().create(&Workload::new("agent", 1, "100m").daemon_set())?;
    pass(&bed)
}

#[test]
fn it_cleans_up_after_an_interruption_or_a_failure_or_says_what_is_left() -> Result<()> {
    let bed = Testbed::start(&[pool("scratch", 1, 2)])?;
    let before = bed.cloud.instances("scratch");
    let is_as_it_was =
        || (bed.cloud.desired("scratch"), bed.cloud.instances("scratch")) == (1, before.clone());
    bed.kubelet.hold(Step::Boot);
    let mut command = bed.controller_command(&["verify", "--group=scratch", "--yes"], &[])?;
    let mut process = Process::spawn(&mut command, &bed.plane.file("verify.log"))?;
    wait_until("the instance", || Ok(process.log().contains("the cloud lists")))?;
    process.signal(Signal::SIGINT)?;
    assert_eq!(process.wait_for_exit()?.code(), Some(1));
    assert!(
        is_as_it_was() && process.log().contains("The group is as it was"),
        "{}",
        process.log()
    );

    bed.kubelet.release(Step::Boot);
    bed.cloud.fail_launches("scratch", true)?;
    assert!(verify(&bed, &["--yes"], "", 1)?[0].contains("the launch failed") && is_as_it_was());
    bed.cloud.fail_launches("scratch", false)?;

    // A pod that was waiting lands on the new node, and is evicted.
    let node = format!("/api/v1/nodes/{}", before[0]);
    bed.client().patch(&node, &serde_json::json!({"spec": {"unschedulable": true}}))?;
    bed.deploy_pending(&Workload::new("web", 1, "100m"))?;
    bed.cloud.inject(Fault::Deny, Calls::Action("TerminateInstanceInAutoScalingGroup"));
    let [printed, _] = verify(&bed, &["--yes"], "", 1)?;
    let left = bed.cloud.instances("scratch").pop().context("no instance")?;
    assert!(
        printed.contains("NOT CLEANED UP") && printed.contains(&format!("end its instance {left}"))
    );
    bed.check_conduct()
}
