//! `windlass doctor` and the controller name the same faults.

use anyhow::Result;
use serde_json::{Value, json};
use windlass_testbed::{Autoscaler, Calls, Fault, Group, Provider, Testbed, Workload, items, text};

const ALONE: &str = "--leader-elect=false";

/// Runs `doctor`, which must exit with `status`, and gives what it printed.
pub fn doctor(bed: &Testbed<impl Provider>, flags: &[&str], status: i32) -> Result<String> {
    let output = bed.controller_command(&["doctor"], flags)?.output()?;
    let printed = String::from_utf8([output.stdout, output.stderr].concat())?;
    eprintln!("--- doctor {flags:?}\n{printed}");
    assert_eq!(output.status.code(), Some(status));
    Ok(printed)
}

/// The controller must say all `words` in its status, an Event and its log, and then `doctor` too.
fn expect_named(
    bed: &Testbed,
    mut autoscaler: Autoscaler,
    flags: &[&str],
    words: &[&str],
) -> Result<()> {
    let says = |text: &str| {
        let unfolded = text.split_whitespace().collect::<Vec<_>>().join(" ");
        words.iter().all(|words| unfolded.contains(words))
    };
    autoscaler.wait_until(&format!("the status and an Event to say {words:?}"), || {
        let path = "/api/v1/namespaces/kube-system";
        let status = bed.client().find(&format!("{path}/configmaps/cluster-autoscaler-status"))?;
        let events = bed.client().list(&format!("{path}/events"))?;
        Ok(says(&text(&status.unwrap_or_default()["data"]["status"]))
            && events.iter().any(|event| says(&text(&event["message"]))))
    })?;
    assert!(says(&autoscaler.process.log_tail()));
    drop(autoscaler);
    assert!(says(&doctor(bed, flags, 1)?));
    Ok(())
}

#[test]
fn a_healthy_set_up_passes_unchanged_and_a_missing_verb_or_a_rival_does_not() -> Result<()> {
    let bed = Testbed::start(&[Group::new("workers", 1, 4).label("pool", "workers")])?;
    let report: Value = serde_json::from_str(&doctor(&bed, &["--output=json"], 0)?)?;
    let results = |check: &str, words: &str| -> Vec<String> {
        let findings = items(&report["findings"]).filter(|it| it["check"] == check);
        findings.filter(|it| it.to_string().contains(words)).map(|it| text(&it["result"])).collect()
    };
    assert_eq!(results("cloud_identity", "arn:aws:"), ["ok"]);
    assert_eq!(results("kubernetes", "kube-system:cluster-autoscaler"), ["ok"]);
    assert_eq!(results("cloud_permissions", "SetDesiredCapacity"), ["not_checked"]);
    assert!(bed.plane.attempted_writes()?.iter().all(|(_, it)| it.starts_with("selfsubject")));
    let is_read = |action: &str| action.starts_with("Describe") || action.starts_with("Get");
    assert!(bed.cloud.calls().iter().all(|call| is_read(&call.action)));
    bed.check_conduct()?;

    bed.cloud.inject(Fault::Deny, Calls::Region("eu-west-1"));
    let printed = doctor(&bed, &["--aws-regions=us-east-1,eu-west-1"], 1)?;
    assert!(printed.contains("autoscaling:DescribeAutoScalingGroups: denied in eu-west-1"));
    assert!(printed.contains("managing 1 group: us-east-1/workers"));

    let now = format!("{:.6}", jiff::Timestamp::now());
    let spec = json!({"holderIdentity": "rival", "leaseDurationSeconds": 3600, "renewTime": now});
    let lease = json!({"metadata": {"name": "cluster-autoscaler"}, "spec": spec});
    bed.client().post("/apis/coordination.k8s.io/v1/namespaces/kube-system/leases", &lease)?;
    bed.cloud.heal();
    let web = windlass_testbed::Workload::new("web", 1, "100m");
    bed.deploy(&web)?;
    bed.client().create(&web.budget(json!({"maxUnavailable": 0})))?;
    windlass_testbed::wait_until("the budget to be named", || {
        let printed = doctor(&bed, &[], 0)?;
        assert!(printed.contains("another autoscaler, rival, holds the Lease"));
        Ok(printed.contains("default/web: it asks for every one of its pods"))
    })?;
    let printed = doctor(&bed, &["--status-config-map-name=other"], 1)?;
    assert!(printed.contains("update configmaps/other: denied"));
    doctor(&bed, &["--dry-run"], 0).map(drop)
}

#[test]
fn doctor_and_the_controller_name_tags_cluster_names_permissions_and_quotas() -> Result<()> {
    let bed = Testbed::start(&[Group { over_quota: true, ..Group::new("workers", 0, 4) }])?;
    let expect = |flag: &str, words: &[&str]| {
        expect_named(&bed, bed.autoscaler(&[ALONE, flag])?, &[ALONE, flag], words)
    };
    expect("--node-group-auto-discovery=asg:tag=team", &["workers", "lacks the tag team"])?;
    expect("--cluster-name=other", &["mismatch: it is tagged for testbed"])?;
    bed.cloud.fail_launches("workers", true)?;
    bed.deploy_pending(&Workload::new("web", 1, "1"))?;
    expect("--cluster-name=testbed", &["VcpuLimitExceeded", "raise the quota"])?;

    let mut autoscaler = bed.autoscaler(&[ALONE])?;
    autoscaler.wait_for_loops(1)?;
    bed.cloud.inject(Fault::Deny, Calls::Action("DescribeAutoScalingGroups"));
    expect_named(&bed, autoscaler, &[ALONE], &["Grant autoscaling:DescribeAutoScalingGroups"])?;

    // At start-up the same denial ends the controller, after one more Event.
    let told = || -> Result<usize> {
        let events = bed.client().list("/api/v1/namespaces/kube-system/events")?;
        Ok(events.iter().filter(|event| event["reason"] == "CloudUnreadable").count())
    };
    let before = told()?;
    assert_eq!(bed.autoscaler(&[ALONE])?.process.wait_for_exit()?.code(), Some(1));
    assert!(told()? > before);
    Ok(())
}
