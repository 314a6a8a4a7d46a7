//! `demo` and `simulate`, seen from outside, and the point of each example.

use std::{
    io::{self, Write},
    process::{Command, Output, Stdio},
};

use serde_json::Value;

const SMALL: &str = "\
version: 1
duration: 5m
groups: [{name: workers, min: 1, max: 3, allocatable: {cpu: 2, memory: 8Gi}}]
objects:
  - kind: Deployment
    metadata: {name: web}
    spec:
      replicas: 3
      template: {spec: {containers: [{name: web, resources: {requests: {cpu: 2}}}]}}
";

fn windlass(line: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_windlass"));
    command.args(line.split_whitespace()).env_clear().current_dir(env!("CARGO_MANIFEST_DIR"));
    command
}

fn simulate(scenario: &str, options: &str) -> Output {
    let mut command = windlass(&format!("simulate - {options}"));
    let piped = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = piped.spawn().unwrap();
    // With a bad option it ends without reading.
    let _ = child.stdin.take().unwrap().write_all(scenario.as_bytes());
    child.wait_with_output().unwrap()
}

#[track_caller]
fn printed(output: Output) -> String {
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// The JSON report, of a run that broke no promise.
#[track_caller]
fn report(output: Output) -> Value {
    let report: Value = serde_json::from_str(&printed(output)).unwrap();
    assert_eq!(report["violations"], Value::Array(vec![]));
    report
}

fn example(name: &str, flags: &str) -> Value {
    report(
        windlass(&format!("simulate scenarios/{name}.yaml --output json {flags}"))
            .output()
            .unwrap(),
    )
}

/// One of the node figures, for each group.
fn by_group(report: &Value, figure: &str) -> Vec<u64> {
    let groups = report["groups"].as_array().unwrap().iter();
    groups.map(|group| group["nodes"][figure].as_u64().unwrap()).collect()
}

/// When each decision that starts so was made.
fn times(report: &Value, start: &str) -> Vec<f64> {
    let entries = report["timeline"].as_array().unwrap().iter();
    let matching = entries.filter(|entry| entry["text"].as_str().unwrap().starts_with(start));
    matching.map(|entry| entry["at_seconds"].as_f64().unwrap()).collect()
}

#[test]
fn the_demo_adds_drains_and_removes_nodes_from_any_folder() {
    let folder = tempfile::tempdir().unwrap();
    let text = printed(windlass("demo").current_dir(&folder).output().unwrap());
    let mut rest = text.as_str();
    for step in [
        "grew general from 1 to 3",
        "grew highmem",
        "Job default/report is complete",
        "draining node",
        "evicted",
        "removed node",
        "Summary",
        "1 at the end",
    ] {
        rest = rest.split_once(step).unwrap_or_else(|| panic!("no {step:?} in turn:\n{text}")).1;
    }
    assert!(text.lines().all(|line| line.len() <= 100), "{text}");
    assert_eq!(example("demo", "")["pods"]["still_waiting"], 0);
}

#[test]
fn pods_fall_back_from_spot_within_ten_seconds_of_the_failed_launch() {
    let report = example("spot-fallback", "");
    let (spot, on_demand) = (times(&report, "grew spot")[0], times(&report, "grew on-demand")[0]);
    assert!(
        (0.0..15.0).contains(&(on_demand - spot)),
        "the launch takes up to 5s to fail: {spot} {on_demand}"
    );
    assert_eq!(by_group(&report, "at_end"), [0, 3]);
    assert_eq!(report["groups"][0]["desired_at_end"], 0);
    assert_eq!(report["pods"]["still_waiting"], 0);
}

#[test]
fn spread_pods_get_nodes_in_every_zone_at_once() {
    let report = example("zone-spread", "");
    assert_eq!(by_group(&report, "at_end"), [3, 3, 3]);
    assert!(
        matches!(times(&report, "grew")[..], [first, _, last] if last - first < 1.0),
        "{report:#}"
    );
    assert_eq!(report["pods"]["still_waiting"], 0);
}

#[test]
fn late_gpus_are_bought_once_and_given_back() {
    let report = example("gpu-from-zero", "");
    assert_eq!(by_group(&report, "launched"), [0, 2]);
    assert_eq!(by_group(&report, "at_end"), [1, 0]);
    assert_eq!((&report["pods"]["scheduled"], &report["evictions"]), (&2.into(), &0.into()));
}

#[test]
fn claims_get_nodes_a_gang_that_cannot_run_gets_none_and_a_request_moves_on() {
    let report = example("gpus-and-batch", "");
    assert_eq!(by_group(&report, "at_end"), [1, 2, 0]);
    assert_eq!([&report["pods"]["scheduled"], &report["pods"]["still_waiting"]], [12, 12]);
    assert_eq!(times(&report, "grew gpu-on-demand from 0 to 4: for ProvisioningRequest").len(), 1);
}

#[test]
fn only_the_nodes_under_a_spent_budget_stay() {
    let report = example("budgets", "");
    assert_eq!(by_group(&report, "at_end"), [2]);
    assert!(!times(&report, "evicted default/web").is_empty());
    assert!(times(&report, "evicted default/database").is_empty());
    let reasons = report["remaining_nodes"].to_string();
    assert!(reasons.contains("budget default/database, which allows no disruption"), "{reasons}");
}

#[test]
fn pods_return_to_spot_only_with_replacement_and_that_costs_less() {
    let (on, off) = (example("replacement", ""), example("replacement", "--replace-nodes=false"));
    assert_eq!((by_group(&on, "at_end"), by_group(&off, "at_end")), (vec![3, 0], vec![0, 3]));
    assert!(on["cost"].as_f64() < off["cost"].as_f64());
    assert!(off["swaps"].to_string().contains("--replace-nodes is off"), "{}", off["swaps"]);
}

#[test]
fn a_group_at_its_minimum_outlives_a_roll_a_warning_and_a_failed_gpu() {
    let report = example("lifecycle", "");
    assert_eq!((by_group(&report, "launched"), by_group(&report, "at_end")), (vec![5], vec![3]));
    assert!(!times(&report, "starting a new pod for default/admin").is_empty());
}

#[test]
fn the_same_seed_gives_the_same_bytes() {
    let run = |seed| printed(simulate(SMALL, &format!("--output=json --seed={seed}")));
    assert_eq!(run(1), run(1));
    assert_ne!(run(1).replace("\"seed\": 1", "\"seed\": 2"), run(2));
}

#[test]
fn the_command_line_overrides_the_scenario() {
    let scenario = format!("{SMALL}flags: [--max-nodes-total=1, --nodes=0:1:workers]");
    let nodes = |options| {
        by_group(&report(simulate(&scenario, &format!("--output json {options}"))), "at_end")
    };
    assert_eq!(nodes(""), [1]);
    assert_eq!(nodes("--nodes=1:5:workers --max-nodes-total 2"), [2]);
    assert_eq!(report(simulate(SMALL, "--duration 90s --output json"))["duration_seconds"], 90.0);
}

#[test]
fn a_change_that_the_run_does_not_reach_gets_a_note() {
    let output = simulate(&format!("{SMALL}changes: [{{at: 1h, pause: all}}]"), "");
    let notes = String::from_utf8(output.stderr).unwrap();
    assert!(notes.contains("ends at 5m0s, before what is planned for 1h0m0s"), "{notes}");
}

#[test]
fn the_report_says_why_pods_wait_and_nodes_stay() {
    let text = printed(simulate(&SMALL.replace("replicas: 3", "replicas: 5"), ""));
    let (_, reasons) = text.split_once("Pods still pending").unwrap();
    assert!(reasons.contains("and 1 more  workers: at its maximum size of 3"), "{text}");
    assert!(reasons.contains("workers-1 and 2 more  each stays: 100% of its cpu"), "{text}");
}

#[test]
fn a_cost_is_reported_only_if_a_group_has_a_price() {
    assert!(report(simulate(SMALL, "--output json"))["cost"].is_null());
    let priced = SMALL.replace("max:", "price: 12, max:");
    let run = report(simulate(&priced, "--output json"));
    let cost = run["cost"].as_f64().unwrap();
    assert!(cost > 0.0 && (cost - 12.0 * run["nodes"]["hours"].as_f64().unwrap()).abs() < 1e-6);
    let text = printed(simulate(&priced, ""));
    assert!(text.contains(&format!("Cost          {cost:.2}\n")), "{text}");
}

#[test]
fn a_mistake_is_one_line_and_exit_status_2() {
    let missing = windlass("simulate missing.yaml").output().unwrap();
    for (output, expected) in [
        (missing, "missing.yaml: cannot be read"),
        (simulate(&SMALL.replace("max:", "mxa:"), ""), "<stdin>:3: groups[0].mxa: unknown key"),
        (simulate(SMALL, "--output yaml"), "--output: write text or json"),
        (simulate(SMALL, "--seed -1"), "--seed: write a whole number"),
        (simulate(SMALL, "--duration 9999h"), "over the limit of 720h"),
        (simulate(SMALL, "--nodes 0:1:worker"), "did you mean workers?"),
        (simulate(SMALL, "--expandr=random"), "did you mean --expander?"),
        (simulate(SMALL, "-o json"), "--help lists the flags"),
        (simulate(SMALL, "extra.yaml"), "windlass simulate FILE"),
    ] {
        let stderr = String::from_utf8(output.stderr).unwrap();
        assert_eq!(
            (output.status.code(), output.stdout.len(), stderr.lines().count()),
            (Some(2), 0, 1),
            "{stderr}"
        );
        assert!(stderr.contains(expected), "{stderr}");
    }
}

#[test]
fn text_from_the_file_cannot_steer_the_terminal() {
    let hostile = r#""a\e[2J\x9b\u202e\rb""#;
    let scenario = SMALL.replace("workers", hostile).replace("web", hostile);
    let noted = format!("{scenario}  - kind: {hostile}\ndescription: {hostile}");
    let wrong = format!("{scenario}{hostile}: 1");
    for output in [simulate(&noted, ""), simulate(&noted, "--output=json"), simulate(&wrong, "")] {
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(
            text.contains("[2J") && !text.contains(['\x1b', '\u{9b}', '\u{202e}', '\r']),
            "{text:?}"
        );
    }
    assert_eq!(
        report(simulate(&noted, "--output=json"))["groups"][0]["id"],
        "a\x1b[2J\u{9b}\u{202e}\rb"
    );
}

#[test]
fn a_closed_pipe_is_no_error() {
    let (reader, writer) = io::pipe().unwrap();
    drop(reader);
    let status = windlass("demo").stdout(writer.try_clone().unwrap()).stderr(writer).status();
    assert_eq!(status.unwrap().code(), Some(0));
}

#[test]
fn help_lists_the_options() {
    let help = printed(windlass("simulate --help").output().unwrap());
    assert!(
        ["--output", "--seed", "--duration"].iter().all(|option| help.contains(option)),
        "{help}"
    );
}
