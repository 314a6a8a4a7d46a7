//! `advise` on saved clusters, seen from outside.

use std::{fs, process::Command};

use serde_json::{Value, json};

/// Pods that need 8 GiB a core, on nodes that have 4.
const LOPSIDED: &str = "\
version: 1
groups:
  - name: general
    max: 40
    size: 20
    price: 0.192
    instanceTypes: [TYPE]
    labels: {team: shop, eks.amazonaws.com/nodegroup: general}
    taints: ['shop=true:NoSchedule']
    allocatable: {cpu: 3920m, memory: 14Gi}
objects:
  - kind: Deployment
    metadata: {name: cache}
    spec:
      replicas: 40
      template:
        spec:
          nodeSelector: {team: shop}
          tolerations: [{key: shop, operator: Exists}]
          containers: [{name: cache, resources: {requests: {cpu: 800m, memory: 6800Mi}}}]
";

fn windlass(words: &str, scenario: &str) -> String {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, scenario).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_windlass"));
    let output = command.env_clear().args(words.split(' ')).arg(file.path()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn advice(scenario: &str) -> Value {
    serde_json::from_str(&windlass("advise --output=json --snapshot", scenario)).unwrap()
}

fn names(list: &Value) -> Vec<&str> {
    list.as_array().unwrap().iter().map(|it| it["name"].as_str().unwrap()).collect()
}

#[test]
fn a_type_with_more_memory_is_found_in_each_clouds_catalog() {
    for (own, better) in [
        ("m6i.xlarge", "r6i."),
        ("n2-standard-4", "n2-highmem-"),
        ("Standard_D4s_v5", "Standard_E"),
        ("", ""),
    ] {
        let advice = advice(&LOPSIDED.replace("TYPE", own));
        let first = &advice["add"][0];
        assert!(first["instance_type"].as_str().unwrap().starts_with(better), "{advice:#}");
        assert_eq!(first["memory_mib"].as_u64(), first["cpus"].as_u64().map(|it| it * 8192));
        let share =
            advice["advised"]["per_hour"].as_f64().zip(advice["current"]["per_hour"].as_f64());
        assert!(share.is_some_and(|(new, old)| new < 0.75 * old), "{advice:#}");
        assert_eq!(advice["advised"]["pending_pods"], 0);
        assert!(first["cpus"].as_u64() <= Some(80 / 3));
    }
}

#[test]
fn the_printed_definitions_give_the_saving_in_a_simulation() {
    let scenario = LOPSIDED.replace("TYPE", "m6i.xlarge").replace("size: 20", "size: 0");
    let text = windlass("advise --snapshot", &scenario);
    let definitions = &text[text.find("groups:\n").unwrap()..];
    assert!(!definitions.contains("nodegroup"), "{definitions}");
    let advised = scenario.replace("groups:\n", definitions);
    let report = windlass("simulate --expander=price --output=json", &advised);
    let report: Value = serde_json::from_str(&report).unwrap();
    let promised = advice(&scenario)["advised"]["per_hour"].as_f64().unwrap();
    assert!((report["cost"].as_f64().unwrap() / promised - 1.0).abs() < 0.02, "{text}");
    assert_eq!(report["pods"]["still_waiting"], 0);
}

#[test]
fn pods_that_name_their_group_or_type_get_no_other() {
    for selector in
        ["eks.amazonaws.com/nodegroup: general", "node.kubernetes.io/instance-type: m6i.xlarge"]
    {
        let scenario = LOPSIDED.replace("TYPE", "m6i.xlarge");
        let scenario = scenario
            .replace("nodeSelector: {team: shop}", &format!("nodeSelector: {{{selector}}}"));
        let text = windlass("advise --snapshot", &scenario);
        assert!(text.contains("Keep the groups that you have"), "{text}");
    }
}

#[test]
fn only_a_group_whose_job_another_can_do_is_dropped() {
    let others = "groups:
  - {name: old, min: 1, max: 9, price: 0.4, instanceTypes: [m4.xlarge], labels: {team: shop},
     taints: ['shop=true:NoSchedule'], allocatable: {cpu: 3920m, memory: 14Gi}}
  - {name: other-team, max: 9, price: 0.9, labels: {team: lab}, allocatable: {cpu: 4, memory: 16Gi}}
  - {name: cheap, max: 1, spot: true, price: 0.07, labels: {team: lab}, allocatable: {cpu: 4, memory: 16Gi}}
  - {name: huge, max: 1, price: 9, labels: {team: shop}, taints: ['shop=true:NoSchedule'],
     allocatable: {cpu: 64, memory: 256Gi}}
  - {name: named, max: 1, price: 0.9, labels: {team: shop, agentpool: named},
     taints: ['shop=true:NoSchedule'], allocatable: {cpu: 2, memory: 8Gi}}
  - {name: gpu, max: 9, price: 3, labels: {team: shop}, taints: ['shop=true:NoSchedule'],
     allocatable: {cpu: 4, memory: 16Gi, nvidia.com/gpu: 1}}
";
    let lab = "objects:
  - {kind: Pod, metadata: {name: lab}, spec: {nodeSelector: {team: lab}, containers: [{name: lab}]}}
  - {kind: Deployment, metadata: {name: idle},
     spec: {replicas: 0, template: {spec: {nodeSelector: {agentpool: named}, containers: [{name: idle}]}}}}
";
    let scenario = LOPSIDED.replace("TYPE", "m6i.xlarge").replace("objects:\n", lab);
    let advice = advice(&scenario.replace("groups:\n", others));
    let dropped = names(&advice["drop"]);
    assert_eq!(Vec::from_iter(dropped.into_iter().filter(|it| *it != "general")), ["old"]);
    assert_eq!(advice["version"], json!(1));
}

#[test]
fn the_price_file_counts_for_the_candidates_too() {
    let saving = |rules: &str| {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, format!("version: 1\n{rules}")).unwrap();
        let words = format!(
            "advise --output=json --dry-run --price-file={} --snapshot",
            file.path().display()
        );
        let advice: Value =
            serde_json::from_str(&windlass(&words, &LOPSIDED.replace("TYPE", "m6i.xlarge")))
                .unwrap();
        advice["saving_per_hour"].as_f64().unwrap()
            / advice["running_per_hour"].as_f64().unwrap().max(0.01)
    };
    assert!((0.3..0.45).contains(&saving("prices: [{group: 'gen*', perHour: 0.1}]")));
    assert!(saving("prices: [{instanceType: 'r6i.*', factor: 3}]") < 0.15);
    assert!(saving("prices: [{instanceType: 'm6i.*', factor: 0.5}]") < 0.15);
    assert_eq!(saving("commitments: [{perHour: 100}]"), 0.0);
}
