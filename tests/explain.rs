//! `status`, `explain`, `--ui` and `--report`, seen from outside.

use std::{
    fs,
    io::{BufRead, BufReader, Read, Write},
    net::{SocketAddr, TcpListener, TcpStream},
    process::{Child, Command, Output, Stdio},
    thread,
    time::Duration,
};

use serde_json::{Value, json};
use tempfile::NamedTempFile;

/// Of two idle workers, `bare` holds one. `big` fits nowhere, and `job` needs a new node.
const CLUSTER: &str = "\
version: 1
duration: 20m
groups:
  - {name: tainted, max: 3, allocatable: {cpu: 16, memory: 64Gi}, taints: ['team=ml:NoSchedule']}
  - {name: workers, size: 2, max: 2, allocatable: {cpu: 4, memory: 16Gi}}
  - {name: batch, max: 3, allocatable: {cpu: 2, memory: 8Gi}, labels: {pool: batch}}
objects:
  - kind: DaemonSet
    metadata: {name: agent}
    spec: {template: {spec: {containers: [{name: c, resources: {requests: {cpu: 200m}}}]}}}
  - kind: Pod
    metadata: {name: big, namespace: shop}
    spec: {containers: [{name: c, resources: {requests: {cpu: 6}}}]}
  - kind: Pod
    metadata: {name: job}
    spec: {nodeSelector: {pool: batch}, containers: [{name: c, resources: {requests: {cpu: 1}}}]}
  - kind: Pod
    metadata: {name: bare}
    spec: {nodeName: workers-1, containers: [{name: c, resources: {requests: {cpu: 1}}}]}
";

fn windlass(line: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_windlass"));
    command.args(line.split_whitespace()).env_clear().stdin(Stdio::null());
    command
}

fn saved(scenario: &str) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, scenario).unwrap();
    file
}

fn offline(scenario: &str, line: &str) -> Output {
    windlass(line).arg("--snapshot").arg(saved(scenario).path()).output().unwrap()
}

#[track_caller]
fn printed(output: Output) -> String {
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[track_caller]
fn json(output: Output) -> Value {
    let document: Value = serde_json::from_str(&printed(output)).unwrap();
    assert_eq!(document["version"], 1);
    document
}

#[track_caller]
fn assert_complains(output: Output, status: i32, words: &str) {
    let stderr = String::from_utf8(output.stderr).unwrap();
    assert_eq!((output.status.code(), output.stdout), (Some(status), vec![]), "{stderr}");
    assert!(stderr.contains(words), "{stderr}");
}

/// Lines that start so come in this order, however wide their columns are.
#[track_caller]
fn assert_has_lines(text: &str, starts: &[&str]) {
    let mut lines = text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "));
    for start in starts {
        assert!(lines.any(|line| line.starts_with(start)), "no {start:?} in turn:\n{text}");
    }
}

/// The address of a server that answers one request.
fn answer_once(status: &'static str, body: String) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || {
        let (mut stream, _) = listener.accept().unwrap();
        BufReader::new(&stream).lines().find(|line| line.as_ref().unwrap().is_empty());
        let length = body.len();
        write!(stream, "HTTP/1.1 {status}\r\nContent-Length: {length}\r\n\r\n{body}").unwrap();
    });
    address
}

/// A simulation with the dashboard, on a port of its own.
struct Running {
    process: Child,
    url: String,
}

impl Running {
    fn start(command: &mut Command) -> Self {
        let command = command.args(["--ui", "--ui-address=127.0.0.1:0"]);
        let mut process = command.stdout(Stdio::piped()).spawn().unwrap();
        let mut line = String::new();
        BufReader::new(process.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        let running = Self { process, url: line.split_whitespace().last().unwrap_or("").into() };
        assert!(running.url.starts_with("http://127.0.0.1:"), "{line}");
        running
    }

    fn ask(&self, line: &str) -> Output {
        windlass(&format!("{line} --url {}", self.url)).output().unwrap()
    }

    /// The first JSON answer that `holds`.
    fn wait_for(&self, line: &str, holds: impl Fn(&Value) -> bool) -> Value {
        let mut last = Value::Null;
        for _ in 0..3000 {
            let output = self.ask(&format!("{line} --output json"));
            last = serde_json::from_slice(&output.stdout).unwrap_or_default();
            if !last.is_null() && holds(&last) {
                return last;
            }
            thread::sleep(Duration::from_millis(50));
        }
        panic!("gave up on {line}: {last:#}");
    }

    fn http(&self, request: &str, host: &str) -> String {
        let mut stream = TcpStream::connect(self.url.trim_start_matches("http://")).unwrap();
        write!(stream, "{request} HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n\r\n").unwrap();
        let mut response = String::new();
        stream.read_to_string(&mut response).unwrap();
        response
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.process.kill().and_then(|()| self.process.wait()).unwrap();
    }
}

#[test]
fn a_pod_that_fits_nowhere_gets_the_nearest_group_first_with_numbers_and_fixes() {
    let expected = "\
Pod shop/big gets no node: workers: wants 6 cpu; a new node offers 3.8 after DaemonSets

  Pending since  2026-01-01T00:00:00Z (0s ago)
  Requests       6 cpu

Why each group cannot help, the nearest first
  workers  wants 6 cpu; a new node offers 3.8 after DaemonSets
           fix: request at most 3.8 cpu, or add a group of larger nodes
  batch    wants 6 cpu; a new node offers 1.8 after DaemonSets
           fix: request at most 1.8 cpu, or add a group of larger nodes
  tainted  does not tolerate the taint team=ml:NoSchedule
           fix: give the pod a toleration for team=ml:NoSchedule

As a controller that starts on this snapshot would see it.
";
    assert_eq!(printed(offline(CLUSTER, "explain pod shop/big")), expected);
}

#[test]
fn the_pods_event_names_the_nearest_group_before_it_counts_the_others() {
    let mut simulate = windlass("simulate --duration=1m --output=json");
    let report = json(simulate.arg(saved(CLUSTER).path()).output().unwrap());
    let mut events = report["events"].as_array().unwrap().iter();
    let event = events.find(|event| event["object"] == "pod/shop/big").unwrap();
    let message = event["message"].as_str().unwrap();
    let opening = "pod didn't trigger scale-up: 2 Insufficient cpu; workers: wants 6 cpu;";
    assert!(message.starts_with(opening), "{message}");
    assert!(message.ends_with("(also 1 node(s) had untolerated taint(s))"), "{message}");
}

#[test]
fn the_memory_that_a_fix_suggests_is_never_rounded_up() {
    let scenario = CLUSTER.replace("{cpu: 6}", "{memory: 20Gi}").replace("16Gi", "16383Mi");
    let pod = json(offline(&scenario, "explain pod shop/big --output json"));
    assert!(pod["reason"]["fix"].as_str().unwrap().contains("at most 16383Mi memory"), "{pod}");
}

#[test]
fn a_node_that_stays_names_the_pod_that_holds_it() {
    assert_has_lines(
        &printed(offline(CLUSTER, "explain node workers-1")),
        &[
            "Node workers-1 stays: pod default/bare has no controller to recreate it",
            "Fix run it from a Deployment, or annotate the pod",
            "cpu 1.2 of 4 30%",
            "default/bare 1 cpu",
        ],
    );
}

#[test]
fn the_status_has_groups_scale_ups_pending_pods_and_candidates() {
    assert_has_lines(
        &printed(offline(CLUSTER, "status")),
        &[
            "3 groups, 2 nodes, 2 pending pods; 18% of CPU and 0% of memory requested",
            "NAME MIN DESIRED MAX READY UNREADY COMING UNNEEDED CPU MEMORY",
            "workers 0 2 2 2 0 0 1 18% 0%",
            "batch 1 node coming; from 0 to 1, asked for 0s ago",
            "shop/big for 0s workers: wants 6 cpu",
            "default/job for 0s a node is being added to batch for it",
            "workers-2 may go in 10m0s",
            "1 A pod has no controller workers-1: pod default/bare",
        ],
    );
}

#[test]
fn the_status_has_each_groups_cost_and_that_of_blocked_nodes_with_estimates_marked() {
    assert_has_lines(
        &printed(offline(CLUSTER, "status")),
        &[
            "Cost of the managed groups: $0.384/h (estimate)",
            "workers 2 $0.192/h estimate $0.384/h",
            "Cost of 1 node blocked from scale-down: $0.192/h (estimate)",
            "1 A pod has no controller $0.192/h (estimate)",
        ],
    );
    let priced = CLUSTER.replace("name: workers,", "name: workers, price: 0.1,");
    let cost = json(offline(&priced, "status --output json"))["cost"].take();
    let (one, two) = (
        json!({"per_hour": 0.1, "estimated": false, "currency": "USD"}),
        json!({"per_hour": 0.2, "estimated": false, "currency": "USD"}),
    );
    let price = json!({"per_hour": 0.1, "estimated": false, "currency": "USD", "source": "tag"});
    assert_eq!((&cost["total"], &cost["blocked"]), (&two, &one), "empty groups add no estimate");
    assert_eq!(
        cost["groups"][0],
        json!({"group": "workers", "nodes": 2, "price": price, "total": two})
    );
    let node = printed(offline(&priced, "explain node workers-1"));
    assert_has_lines(&node, &["Price $0.100/h (source: tag)"]);
}

#[test]
fn a_possible_swap_is_shown_with_its_stage_and_a_long_list_is_cut() {
    let oversized = |nodes: usize| {
        let groups = json!([
            {"name": "large", "size": nodes, "max": 200, "price": 0.75, "allocatable": {"cpu": 16, "memory": "64Gi"}},
            {"name": "small", "max": 200, "price": 0.5, "allocatable": {"cpu": 10, "memory": "8Gi"}},
        ]);
        let pod = json!({"containers": [{"name": "c", "resources": {"requests": {"cpu": 9}}}]});
        let spec = json!({"replicas": nodes, "template": {"spec": pod}});
        let web = json!({"kind": "Deployment", "metadata": {"name": "web"}, "spec": spec});
        json!({"version": 1, "groups": groups, "objects": [web]}).to_string()
    };
    let swap = [
        "replace node large-1 of large with 1 node of small, which saves $0.250/h",
        "not begun: --replace-nodes is off",
        "fix: set --replace-nodes",
    ];
    for line in ["status", "explain node large-1"] {
        assert_has_lines(&printed(offline(&oversized(1), line)), &swap);
    }
    let flags = "--replace-nodes --replace-window=12:00-13:00";
    let node = json(offline(&oversized(1), &format!("explain node large-1 --output json {flags}")));
    assert_eq!(node["swap"]["stage"]["code"], "outside_window");

    let many = |line: &str| offline(&oversized(110), &format!("{line} --replace-max-at-once=1"));
    let cost = json(many("status --output json"))["cost"].take();
    assert_eq!(cost["swaps"].as_array().unwrap().len(), 100);
    assert_eq!((&cost["unlisted_swaps"], &cost["saving"]["per_hour"]), (&json!(10), &json!(27.5)));
    let text = printed(many("status"));
    assert_has_lines(&text, &["Replacing nodes would save $27.50/h", "and 90 more"]);
    assert_eq!(text.matches("fix: set --replace-nodes").count(), 1, "{text}");
}

#[test]
fn a_controller_that_knows_no_prices_is_still_understood() {
    for (line, fields, start) in [
        ("status", &["cost"][..], "3 groups, 2 nodes"),
        ("explain node workers-1", &["price", "swap"], "Node workers-1 stays"),
    ] {
        let mut older = json(offline(CLUSTER, &format!("{line} --output json")));
        fields.iter().for_each(|it| drop(older.as_object_mut().unwrap().remove(*it).unwrap()));
        let url = answer_once("200 OK", older.to_string());
        let text = printed(windlass(&format!("{line} --url={url}")).output().unwrap());
        assert!(text.starts_with(start) && !text.contains('$'), "{text}");
    }
}

#[test]
fn an_unneeded_node_goes_when_the_given_flags_say() {
    let node = json(offline(
        CLUSTER,
        "explain node workers-2 --output json --scale-down-unneeded-time=1h",
    ));
    assert_eq!((&node["state"], &node["reason"]["code"]), (&json!("unneeded"), &json!("timer")));
    assert_eq!(node["earliest_removal"], "2026-01-01T01:00:00Z");
}

#[test]
fn a_cooldown_that_outlasts_the_timer_sets_the_earliest_removal() {
    let flags = "--scale-down-delay-after-add=2h --scale-down-unneeded-time=1m";
    let node = json(offline(CLUSTER, &format!("explain node workers-2 --output json {flags}")));
    assert_eq!(node["cluster_wait"]["code"], "cooldown");
    assert_eq!(node["earliest_removal"], "2026-01-01T02:00:00Z");
}

#[test]
fn a_running_pod_is_told_from_one_that_does_not_exist() {
    let bare = json(offline(CLUSTER, "explain pod bare --output json"));
    assert_eq!((&bare["node"], &bare["reason"]["code"]), (&json!("workers-1"), &json!("bound")));
    assert_eq!(json(offline(CLUSTER, "explain pod big --output json"))["pod"], "shop/big");
    assert_complains(offline(CLUSTER, "explain pod default/big"), 1, "there is no pod default/big");
    assert_complains(offline(CLUSTER, "explain node big"), 1, "no node big");
}

#[test]
fn text_from_outside_cannot_steer_the_terminal() {
    let scenario = r#"{version: 1, groups: [{name: a, max: 1, templateError: "x\e[2J\u202e\ny"}]}"#;
    for line in ["status", "status --output json"] {
        let text = printed(offline(scenario, line));
        assert!(text.contains("[2J") && !text.contains(['\x1b', '\u{202e}']), "{text}");
        assert!(!text.contains("\ny"), "{text}");
    }
}

#[test]
fn mistakes_in_the_question_name_their_fix() {
    assert_complains(offline(CLUSTER, "explain deployment web"), 2, "explain node NAME");
    assert_complains(offline(CLUSTER, "explain pod"), 2, "windlass explain pod|node NAME");
    assert_complains(offline(CLUSTER, "status --url=x"), 2, "not both");
    assert_complains(offline("groups: 7", "status"), 2, "add version: 1");
    let run = |line| windlass(line).output().unwrap();
    assert_complains(run("status --url=ftp://127.0.0.1"), 2, "http://HOST:PORT");
    assert_complains(run("status --ui-address="), 2, "give --url or --snapshot");
    assert_complains(run("demo --speed=2"), 2, "--speed needs --ui");
    assert_complains(run("demo --ui --speed=NaN"), 2, "from 0.1 to 10000");
}

#[test]
fn a_port_that_is_closed_or_somebody_elses_is_named() {
    // Bound and not listening: it refuses connections, and nobody else can take the port.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let closed = socket.local_addr().unwrap();
    let output = windlass(&format!("status --ui-address={closed}")).output().unwrap();
    assert_complains(
        output,
        1,
        &format!("cannot reach windlass at http://{closed}/: Connection refused"),
    );

    let other = answer_once("404 Not Found", String::new());
    let mut command = windlass(&format!("status --url={other}"));
    assert_complains(command.output().unwrap(), 1, "not the metrics port");
}

#[test]
fn a_running_loop_tells_since_when_a_node_is_coming_and_why_a_group_is_backed_off() {
    let slow = CLUSTER
        .replace("labels: {pool: batch}}", "labels: {pool: batch}, boot: {delay: 2h}}")
        + "  - kind: Pod\n    metadata: {name: ml}\n    spec: {tolerations: [{key: team, operator: Exists}], \
           containers: [{name: c, resources: {requests: {cpu: 9}}}]}\n\
           faults: [{launchFailure: {group: tainted, error: quota}}]\n";
    let file = saved(&slow);
    let running = Running::start(windlass("simulate --duration=1m").arg(file.path()));

    let job = running.wait_for("explain pod job", |pod| !pod["scale_up"].is_null());
    assert_eq!(
        job["scale_up"],
        json!({"id": "launch-1", "group": "batch", "from": 0, "to": 1, "at": job["scale_up"]["at"]})
    );
    assert!(job["scale_up"]["at"].as_str().unwrap().starts_with("2026-01-01T00:00:0"), "{job}");

    let ml =
        running.wait_for("explain pod ml", |pod| pod["groups"][0]["reason"]["code"] == "backoff");
    assert!(ml["reason"]["text"].as_str().unwrap().starts_with("tainted: backed off"), "{ml}");
    let status = printed(running.ask("status"));
    assert!(status.contains("\nBackoffs\n  tainted  ends in "), "{status}");
    assert!(status.contains("fix: raise the quota"), "{status}");

    let node = running.wait_for("explain node workers-1", |node| !node["pods"].is_null());
    assert_eq!(node["pods"][0]["pod"], "default/bare");
}

#[test]
fn the_demos_dashboard_is_read_only_and_refuses_foreign_hosts() {
    let demo = Running::start(&mut windlass("demo"));
    demo.wait_for("status", |status| status["groups"][0]["name"] == "general");
    let page = demo.http("GET /", "localhost:1");
    assert!(page.contains("content-security-policy: default-src 'none'; script-src 'sha256-"));
    for path in
        ["/", "/api/v1/status", "/api/v1/nodes", "/api/v1/timeline", "/api/v1/node?name=general-1"]
    {
        let status = |method, host| demo.http(&format!("{method} {path}"), host)[9..12].to_owned();
        let statuses =
            [status("GET", "127.0.0.1"), status("GET", "a.example"), status("POST", "localhost")];
        assert_eq!(statuses, ["200", "403", "405"], "{path}");
    }
    assert!(demo.http("GET /api/v1/pod", "localhost").starts_with("HTTP/1.1 400"));
    assert!(demo.http("GET /api/v1/pod?name=%FF/%00", "localhost").contains("\"error\":"));
}

#[test]
fn a_report_is_one_file_that_a_seed_repeats_and_leaves_the_run_as_it_was() {
    let (scenario, page) = (saved(CLUSTER), saved(""));
    let simulate = |options: &str| {
        printed(windlass(&format!("simulate {options}")).arg(scenario.path()).output().unwrap())
    };
    let with_report = || {
        let text = simulate(&format!("--report={}", page.path().display()));
        (text, fs::read_to_string(&page).unwrap())
    };
    let (text, html) = with_report();
    assert!(html.contains("grew batch from 0 to 1") && html.contains("connect-src 'none'"));
    assert!(!html.contains("http://") && !html.contains("https://"));
    assert_eq!(text, simulate(""));
    assert!(with_report() == (text, html));
}

/// `shop` asks for a half of one node and `data` for a quarter of another.
const TEAMS: &str = "\
version: 1
groups:
  - {name: workers, size: 3, min: 2, max: 3, allocatable: {cpu: 4, memory: 16Gi}, price: 1}
objects:
  - {kind: Namespace, metadata: {name: data, labels: {team: '007'}}}
  - kind: Pod
    metadata: {name: web, namespace: shop, labels: {team: blue}}
    spec: {nodeName: workers-1, containers: [{name: c, resources: {requests: {cpu: 2, memory: 8Gi}}}]}
  - kind: Pod
    metadata: {name: db, namespace: data}
    spec: {nodeName: workers-2, containers: [{name: c, resources: {requests: {cpu: 1, memory: 4Gi}}}]}
";

#[test]
fn the_cost_is_divided_by_what_pods_request_and_the_rest_is_idle() {
    assert_has_lines(
        &printed(offline(TEAMS, "cost")),
        &[
            "The managed groups cost $3.000/h",
            "shop 1 $0.500/h 17%",
            "data 1 $0.250/h 8%",
            "(idle) $2.250/h 75%",
            "(total) $3.000/h 100%",
            "data/db 1 node $1.000/h",
        ],
    );
    assert_eq!(
        printed(offline(TEAMS, "cost --by label:team --output csv --currency EUR")),
        "kind,name,pods,per_hour,currency,estimated\nlabel:team,blue,1,0.500000,EUR,false\n\
         label:team,'007,1,0.250000,EUR,false\nidle,,0,2.250000,EUR,false\n"
    );
    assert_complains(offline(TEAMS, "cost --by team"), 2, "as in label:team");
}

#[test]
fn the_parts_of_every_example_add_up_to_the_total_in_the_status() {
    for file in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/scenarios")).unwrap() {
        let path = file.unwrap().path();
        let ask = |line: &str| json(windlass(line).arg("--snapshot").arg(&path).output().unwrap());
        let millionths = |cost: &Value| (cost["per_hour"].as_f64().unwrap() * 1e6).round() as i64;
        let total = millionths(&ask("status --output json")["cost"]["total"]);
        for by in ["namespace", "workload", "label:app"] {
            let costs = ask(&format!("cost --output json --by {by}"));
            let parts = costs["parts"].as_array().unwrap().iter().map(|it| millionths(&it["cost"]));
            assert_eq!(parts.sum::<i64>() + millionths(&costs["idle"]), total, "{path:?} {by}");
        }
    }
}

#[test]
fn the_history_tells_of_a_reclaim_a_wait_and_a_swap_long_after_their_pods_have_gone() {
    let scenario = concat!(env!("CARGO_MANIFEST_DIR"), "/scenarios/replacement.yaml");
    let running = Running::start(windlass("simulate --speed 3000").arg(scenario));
    running.wait_for("cost", |it| it["saved"]["swaps"] == 3);
    let first = |filter: &str| {
        json(running.ask(&format!("history --output json {filter}")))["records"][0].clone()
    };
    let explain = |kind: &str, record: &Value| {
        printed(running.ask(&format!("explain {kind} {}", record[kind].as_str().unwrap())))
    };

    let eviction = first("--kind eviction --workload deploy/web --group on-demand --since 1d");
    assert_eq!((&eviction["reason"], &eviction["id"]), (&json!("cheaper"), &json!("disruption-1")));
    let told = explain("pod", &eviction);
    assert!(
        told.contains(
            "is gone: it was evicted from node on-demand-1: it is replaced to save $0.106/h"
        ),
        "{told}"
    );
    assert!(
        told.contains("s, for launch-1") && told.contains("grew on-demand from 0 to 3"),
        "{told}"
    );
    assert_has_lines(&explain("node", &eviction), &["Node on-demand-1 is gone", "Saving $0.106/h"]);
    assert!(
        explain("pod", &first("--kind lost --namespace default")).contains("went with node spot-1")
    );
    assert!(printed(running.ask("explain node demand")).contains("demand also matches"));

    for filter in
        ["--namespace shop", "--workload we", "--until 2026-01-01T00:01Z", "--id launch-99"]
    {
        assert_eq!(first(filter), Value::Null, "{filter}");
    }
    assert_has_lines(
        &printed(running.ask("history --limit 2")),
        &["The latest 2 of", "The history reaches back to 2026-01-01T00:00:00Z"],
    );
    assert_complains(running.ask("history --kind evicted"), 2, "launch,launch_failed");
}

#[test]
fn an_unready_and_a_reclaimed_node_are_both_dead_and_neither_is_unneeded() {
    let scenario = saved(
        "version: 1
groups: [{name: w, size: 12, min: 10, max: 20, allocatable: {cpu: 4, memory: 16Gi}}]
faults: [{at: 1m, unreadyNode: {node: w-1}}, {at: 8m, spotReclaim: {node: w-2}}]",
    );
    let page = NamedTempFile::new().unwrap();
    let mut command = windlass("simulate --duration 8m15s --report");
    printed(command.arg(page.path()).arg(scenario.path()).output().unwrap());
    let page = fs::read_to_string(page).unwrap();
    let documents = page.split_once(r#"id="saved">"#).unwrap().1.split_once("</script>").unwrap().0;
    let tiles = serde_json::from_str::<Value>(documents).unwrap()["map"]["nodes"].take();
    let dead = tiles.as_array().unwrap().iter().filter(|it| it["state"] == "unready");
    assert_eq!(Vec::from_iter(dead.map(|it| it["node"].as_str().unwrap())), ["w-1", "w-2"]);
}
