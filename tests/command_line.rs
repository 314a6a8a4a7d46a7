//! The built binary, seen from outside. It is only ever pointed at loopback ports of this test.

use std::{
    ffi::OsStr,
    fs,
    io::{self, BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    os::unix::{ffi::OsStrExt, process::CommandExt},
    process::{Child, Command, Stdio},
};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};

fn windlass(line: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_windlass"));
    command.args(line.split_whitespace()).stdin(Stdio::null());
    command.env_clear().env("AWS_EC2_METADATA_DISABLED", "true");
    command
}

/// A server that takes connections and never answers.
struct Silent(TcpListener);

impl Silent {
    fn new() -> Self {
        Self(TcpListener::bind("127.0.0.1:0").unwrap())
    }

    fn address(&self) -> String {
        self.0.local_addr().unwrap().to_string()
    }
}

/// The controller, with its API server and its cloud both at `address`.
fn controller(address: &str, more: &str) -> Command {
    let mut command = windlass(&format!(
        "--cloud-provider=aws --nodes=0:1:workers --aws-use-static-instance-list \
         --kubernetes=http://{address} --address=127.0.0.1:0 --ui-address=127.0.0.1:0 {more}"
    ));
    command.env("AWS_ENDPOINT_URL", format!("http://{address}")).envs([
        ("AWS_REGION", "us-east-1"),
        ("AWS_ACCESS_KEY_ID", "dummy"),
        ("AWS_SECRET_ACCESS_KEY", "dummy-secret"),
    ]);
    command
}

#[track_caller]
fn printed(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert_eq!(
        (output.status.code(), String::from_utf8_lossy(&output.stderr)),
        (Some(0), "".into())
    );
    String::from_utf8(output.stdout).unwrap()
}

/// The lines on standard error of a command that ends with `status` and prints nothing else.
#[track_caller]
fn complaints(command: &mut Command, status: i32) -> Vec<String> {
    let output = command.output().unwrap();
    let stderr = String::from_utf8(output.stderr).unwrap();
    assert_eq!((output.status.code(), output.stdout), (Some(status), vec![]), "{stderr}");
    stderr.lines().map(String::from).collect()
}

#[track_caller]
fn assert_one(lines: &[String], expected: &str) {
    assert!(matches!(lines, [line] if line.contains(expected)), "{expected}: {lines:#?}");
}

/// A controller that is still waiting for its API server.
struct Starting {
    process: Child,
    address: String,
    _server: Silent,
}

impl Starting {
    fn new() -> Self {
        Self::with("")
    }

    fn with(flags: &str) -> Self {
        let server = Silent::new();
        let mut process =
            controller(&server.address(), flags).stderr(Stdio::piped()).spawn().unwrap();
        let mut line = String::new();
        BufReader::new(process.stderr.as_mut().unwrap()).read_line(&mut line).unwrap();
        let address = line.split_whitespace().last().unwrap().to_owned();
        let starting = Self { process, address, _server: server };
        assert!(starting.address.starts_with("127.0.0.1:"), "{line}");
        starting
    }

    fn get(&self, path: &str) -> String {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).unwrap();
        let mut response = String::new();
        stream.read_to_string(&mut response).unwrap();
        response
    }
}

impl Drop for Starting {
    fn drop(&mut self) {
        self.process.kill().and_then(|()| self.process.wait()).unwrap();
    }
}

#[test]
fn a_bad_command_line_gets_one_message_and_status_2() {
    for (line, expected) in [
        ("--scan-intervall=1s", "did you mean --scan-interval?"),
        ("--scan-interval=10", "invalid value \"10\" for --scan-interval"),
        ("--cloud-provider=oci", "\"oci\" is not available in this release"),
        ("--cloud-provider=aws --expander=cheapest", "there is no expander"),
        ("--cloud-provider=aws --scheduler-config-file=absent.yaml", "absent.yaml: No such file"),
        ("", "windlass demo"),
        ("completion bash", "did you mean completions?"),
        ("completions", "windlass completions SHELL"),
        ("completions ksh", "bash, zsh or fish"),
        ("--v=1 completions bash", "the controller needs --cloud-provider"),
    ] {
        assert_one(&complaints(&mut windlass(line), 2), expected);
    }
    assert_one(&complaints(windlass("").arg(OsStr::from_bytes(b"\xff\n")), 2), "not valid UTF-8");
}

#[test]
fn the_default_provider_is_gce_and_says_so_to_flags_for_another_cloud() {
    let metadata = Silent::new();
    for groups in ["--nodes=0:1:workers", "--node-group-auto-discovery=asg:tag=a"] {
        let mut command = windlass(&format!("snapshot {groups}"));
        let lines = complaints(command.env("GCE_METADATA_HOST", metadata.address()), 2);
        assert_one(&lines, "on gce, write");
        assert_one(&lines, "set --cloud-provider");
    }
}

#[test]
fn help_is_grouped_and_names_every_flag() {
    let help = printed(&mut windlass("--help"));
    assert!(help.contains("\nScale-down:\n") && help.contains("windlass completions SHELL"));
    for flag in windlass_flags::all_flags() {
        assert!(help.contains(&format!(" --{}", flag.name)), "{}", flag.name);
    }
    let short = printed(&mut windlass("-h"));
    assert!(
        short.lines().count() <= 24 && short.contains("\n  history ") && short.contains("--help")
    );
    assert!(printed(&mut windlass("completions --help")).contains("Usage: windlass completions"));
}

#[test]
fn it_is_the_same_program_under_cluster_autoscalers_name() {
    let version = format!("windlass {}\n", env!("CARGO_PKG_VERSION"));
    assert_eq!(printed(&mut windlass("--version")), version);
    assert_eq!(printed(windlass("--version").arg0("./cluster-autoscaler")), version);
}

#[test]
fn a_reader_that_has_left_is_no_error() {
    for line in ["--help", "--version", "completions bash"] {
        let (reader, writer) = io::pipe().unwrap();
        drop(reader);
        assert_eq!(printed(windlass(line).stdout(writer)), "");
    }
}

#[test]
fn bash_completes_commands_and_flags() {
    let script = printed(&mut windlass("completions bash"));
    let complete = |typed: &str| {
        let probe = format!(
            r#"COMP_WORDS=(windlass {typed}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
               _windlass windlass "${{COMP_WORDS[COMP_CWORD]}}"; echo "${{COMPREPLY[*]}}""#
        );
        printed(Command::new("bash").arg("-c").arg(script.clone() + &probe))
    };
    assert_eq!(complete("comp"), "completions\n");
    assert_eq!(complete("completions z"), "zsh\n");
    assert_eq!(complete("--force-ds --scan"), "--scan-interval\n");
    assert_eq!(complete("--force-ds comp"), "\n");
}

#[test]
fn an_unreachable_api_server_gives_one_message_even_with_all_logs_on() {
    // Bound and not listening: it refuses connections, and nobody else can take the port.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let closed = socket.local_addr().unwrap().to_string();
    let lines = complaints(&mut controller(&closed, "--v=10 --logging-format=json"), 1);
    let lines: Vec<serde_json::Value> =
        lines.iter().map(|line| serde_json::from_str(line).unwrap()).collect();
    let severe = lines
        .iter()
        .filter(|line| !["info", "debug", "trace"].contains(&line["level"].as_str().unwrap()));
    let messages: Vec<_> = severe.map(|line| line["msg"].to_string()).collect();
    assert_one(&messages, &format!("cannot reach the API server at http://{closed}"));
}

#[test]
fn a_malformed_kubeconfig_is_named_and_not_quoted_whatever_the_threshold() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, "users: [{token: swordfish").unwrap();
    let server = Silent::new();
    let mut command = controller(&server.address(), "--stderrthreshold=fatal");
    let lines = complaints(command.arg("--kubeconfig").arg(file.path()), 1);
    assert_one(&lines, file.path().to_str().unwrap());
    assert!(!lines[0].contains("swordfish"));
}

#[test]
fn an_address_in_use_names_the_flag() {
    let taken = Silent::new();
    let mut command = controller(&taken.address(), &format!("--address={}", taken.address()));
    assert_one(&complaints(&mut command, 1), "choose another --address");
}

#[test]
fn a_ui_address_in_use_stops_nothing_and_the_api_is_not_on_the_metrics_port() {
    let taken = Silent::new();
    let starting = Starting::with(&format!("--ui-address={}", taken.address()));
    assert!(starting.get("/health-check").contains(" 200 "));
    assert!(starting.get("/api/v1/status").contains(" 404 "));
}

#[test]
fn before_election_it_is_healthy_and_has_no_leaders_metrics() {
    let starting = Starting::new();
    let health = starting.get("/health-check");
    assert!(health.contains(" 200 ") && health.ends_with("\r\n\r\nOK"), "{health}");
    let metrics = starting.get("/metrics");
    assert!(metrics.contains("\nwindlass_leader 0\n"), "{metrics}");
    assert!(!metrics.contains("cluster_autoscaler_"), "{metrics}");
}

#[test]
fn a_signal_during_start_up_is_a_clean_exit() {
    for signal in [Signal::SIGTERM, Signal::SIGINT, Signal::SIGQUIT] {
        let mut starting = Starting::new();
        kill(Pid::from_raw(starting.process.id() as i32), signal).unwrap();
        assert_eq!(starting.process.wait().unwrap().code(), Some(0), "{signal}");
    }
}
