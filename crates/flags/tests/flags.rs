use std::{collections::HashSet, env, fs, time::Duration};

use proptest::{prelude::*, sample::select, test_runner::RngSeed};
use windlass_engine::{Grace, Settings};
use windlass_flags::{Address, FlagError, Flags, all_flags, parse, split};

use crate::reference::markdown;

mod reference;
use windlass_plan::Expander;

fn words(line: &str) -> Vec<String> {
    line.split_whitespace().map(String::from).collect()
}

#[track_caller]
fn flags(line: &str) -> Flags {
    parse(&words(line)).unwrap()
}

#[track_caller]
fn settings(line: &str) -> Settings {
    flags(line).settings()
}

#[track_caller]
fn refused(line: &str, expected: &str) {
    let message = parse(&words(line)).unwrap_err().to_string();
    assert!(message.contains(expected), "{line}: {message}");
}

#[test]
fn no_flags_give_the_default_settings() {
    assert_eq!(settings(""), Settings::default());
    assert_eq!(flags("").warnings, [""; 0]);
}

#[test]
fn every_cluster_autoscaler_flag_is_known_and_has_its_default() {
    let defaults = flags("");
    for line in include_str!("cluster-autoscaler-flags.txt").lines() {
        let parsed = split(&words(line), &[]).unwrap();
        if line.ends_with('=') {
            assert_eq!(parsed.flags, [line]);
            continue;
        }
        let given = flags(line);
        let mut expected = defaults.settings();
        expected.planner.scale_down.gpu_threshold_is_explicit = line.contains("gpu-utilization");
        assert_eq!(given.settings(), expected, "{line}");
        assert_eq!(
            (&given.cloud, &given.api, &given.election, &given.http, &given.logs),
            (&defaults.cloud, &defaults.api, &defaults.election, &defaults.http, &defaults.logs),
            "{line}"
        );
    }
}

#[test]
fn the_reference_names_every_flag_that_a_roll_back_must_take_out() {
    let theirs = include_str!("cluster-autoscaler-flags.txt");
    let page = markdown();
    let own = page.split_once("Its own flags").unwrap().1.split_once("##").unwrap().0;
    for flag in all_flags() {
        let is_theirs = theirs.contains(&format!("--{}=", flag.name));
        assert_eq!(own.contains(&format!("`--{}`", flag.name)), !is_theirs, "{}", flag.name);
    }
}

#[test]
fn no_two_flags_share_a_name_or_a_setting() {
    let mut names = HashSet::new();
    let mut outcomes = HashSet::new();
    for flag in all_flags() {
        assert!(names.insert(flag.name), "{}", flag.name);
        let value = match (flag.placeholder, flag.default) {
            (None, Some("true")) => "false",
            (None, Some(_)) => "true",
            (Some("DURATION"), Some(_)) => "77h",
            (Some("N"), Some(_)) => "77",
            (Some("RATIO"), Some(_)) => "0.77",
            _ => continue,
        };
        let given = flags(&format!("--leader-elect=false --{}={value}", flag.name));
        let (cloud, api, http, logs) = (&given.cloud, &given.api, &given.http, &given.logs);
        let outcome = format!("{:?}", (given.settings(), cloud, api, &given.election, http, logs));
        assert!(outcomes.insert(outcome), "{}", flag.name);
    }
}

#[test]
fn the_reference_page_is_current() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/flags.md");
    if env::var_os("UPDATE_DOCS").is_some() {
        fs::write(path, markdown()).unwrap();
    }
    assert!(fs::read_to_string(path).unwrap() == markdown(), "run UPDATE_DOCS=1 cargo test");
}

#[test]
fn the_charts_arguments_start_without_a_warning() {
    let flags = flags(
        "--cloud-provider=aws --namespace=scaling --nodes=1:8:eks:workers \
         --node-group-auto-discovery=asg:tag=a,b=c --logtostderr=true --stderrthreshold=info --v=4",
    );
    let group = &flags.cloud.groups[0];
    assert_eq!((group.min, group.max, &*group.name), (1, 8, "eks:workers"));
    assert_eq!(flags.cloud.discovery, ["asg:tag=a,b=c"]);
    assert_eq!(flags.settings().namespace, "scaling");
    assert_eq!(flags.warnings, [""; 0]);
}

#[test]
fn a_value_may_be_the_next_word_even_if_it_starts_with_a_dash() {
    let pods = settings("--expendable_pods_priority_cutoff -20").planner.pods;
    assert_eq!(pods.expendable_priority_cutoff, -20);
    refused("--scan-interval", "--scan-interval needs a value");
}

#[test]
fn a_switch_never_takes_the_next_word() {
    let flags = flags("--scale-down-delay-type-local false");
    assert!(flags.settings().planner.scale_down.delays_per_group);
    assert!(flags.warnings[0].contains("--name=VALUE"));
    refused("--scale-down-delay-type-local=yes", "true or false");
}

#[test]
fn two_dashes_end_the_flags() {
    assert_eq!(
        settings("stray - -- --scale-down-delay-type-local --nonsense"),
        Settings::default()
    );
}

#[test]
fn verbosity_has_a_short_form() {
    for line in ["-v=4", "-v 4", "-v4", "--v=4", "--v 4", "-v1 -v4"] {
        assert_eq!(flags(line).logs.verbosity, 4, "{line}");
    }
}

#[test]
fn pflags_forms_are_read_in_the_order_given() {
    for (line, expected) in [
        ("--scan-interval 1s --scan-interval=2s", "--scan-interval=1s --scan-interval=2s"),
        ("--scale_down-unneeded_time=1m", "--scale-down-unneeded-time=1m"),
        ("--namespace --scan_interval", "--namespace=--scan_interval"),
        ("--namespace -- --profiling", "--namespace=-- --profiling=true"),
        ("--namespace= --ignore_taint=a_b=c", "--namespace= --ignore-taint=a_b=c"),
        ("--profiling=0 --profiling false", "--profiling=0 --profiling=true"),
        ("--nodes=a -v2 --nodes b", "--nodes=a --v=2 --nodes=b"),
        ("-help -h --help=false", "--help=true --help=true --help=false"),
    ] {
        assert_eq!(split(&words(line), &[]).unwrap().flags, words(expected), "{line}");
    }
}

#[test]
fn the_first_mistake_is_the_one_reported() {
    for (line, expected) in [
        (
            "--scan_intervall=1s --v=x",
            r#"unknown flag "--scan_intervall": did you mean --scan-interval?"#,
        ),
        ("-vmodule=a=1", r#"unknown flag "-vmodule": did you mean --vmodule?"#),
        ("--zzzzzz --help", r#"unknown flag "--zzzzzz": --help lists the flags"#),
        ("--profiling --scan_interval", "--scan-interval needs a value"),
        (
            "--cores-total=2:1 --zzzzzz",
            r#"invalid value "2:1" for --cores-total: MIN is greater than MAX"#,
        ),
    ] {
        assert_eq!(parse(&words(line)).unwrap_err().to_string(), expected);
    }
}

#[test]
fn help_wins_over_later_mistakes() {
    assert!(flags("-h --nonsense").help);
}

#[test]
fn integers_are_read_as_go_reads_them() {
    for text in ["16", "+16", "0x10", "0X10", "0o20", "020", "0b10000", "1_6"] {
        assert_eq!(
            settings(&format!("--max-nodes-total={text}")).planner.limits.max_nodes,
            Some(16)
        );
    }
    for text in ["", "08", "0x", "1.0", "_1", "1__6", "+-1", "0x-1", "-1", "9999999999"] {
        refused(&format!("--max-nodes-total={text}"), "whole number");
    }
}

#[test]
fn lists_add_up_and_only_scheduler_names_split_at_commas() {
    let planner = settings(
        "--startup-taint=a,b --ignore-taint=c --bypassed-scheduler-names=x,y \
         --bypassed-scheduler-names= --bypassed-scheduler-names=z",
    )
    .planner;
    assert_eq!(planner.nodes.startup_taints, ["a,b", "c"]);
    assert_eq!(planner.pods.bypassed_schedulers, ["x", "y", "z"]);
}

#[test]
fn an_unknown_flag_suggests_the_nearest() {
    refused("--scan-intervall=1s", "did you mean --scan-interval?");
    refused("--scale-down-unneeded=1m", "did you mean --scale-down-unneeded-time?");
    refused("--balance-similar", "did you mean --balance-similar-node-groups?");
    refused("-cloud-provider=aws", "\"-cloud-provider\": did you mean --cloud-provider?");
    refused("-version", "did you mean --version?");
    refused("--zzzzzz", "--help lists the flags");
    refused("--=1", "unknown flag");
}

#[test]
fn bad_values_name_the_flag_and_the_fix() {
    for (line, expected) in [
        ("--scan-interval=10", "\"10\" for --scan-interval: write numbers with the units"),
        ("--scan-interval=0", "at least 1ms"),
        ("--max-node-provision-time=0", "write 1s or more"),
        ("--max-node-startup-time=10ms", "write 1s or more"),
        ("--max-inactivity=0s", "write 1s or more"),
        ("--max-failing-time=0", "write 1s or more"),
        ("--max-scale-down-parallelism=0", "from 1 to"),
        ("--currency=€", "three letters"),
        ("--scale-down-unneeded-time=-1m", "cannot be negative"),
        ("--max-inactivity=9999999h", "292 years"),
        ("--scale-down-utilization-threshold=NaN", "write a number"),
        ("--max-total-unready-percentage=101", "0 to 100"),
        ("--kube-client-qps=1e-300", "at least 0.01"),
        ("--cores-total=8", "MIN:MAX"),
        ("--memory-total=8:4", "MIN is greater than MAX"),
        ("--gpu-total=0:8", "TYPE:MIN:MAX"),
        ("--nodes=5:1:workers", "--nodes"),
        ("--nodes=1:5:a --nodes=1:6:a", "two different sets of limits"),
        ("--namespace=a/../b", "Kubernetes name"),
        ("--address=8085", "HOST:PORT"),
        ("--address=::1:8085", "HOST:PORT"),
        ("--drain-priority-config=1:2,3", "PRIORITY:SECONDS"),
        ("--drain-priority-config=1:2,1:3", "named twice"),
        ("--max-binpacking-time=soon", "units"),
        ("--allowed-scheduler-names=a --bypassed-scheduler-names=b", "\"b\" is in --bypassed"),
    ] {
        refused(line, expected);
    }
}

#[test]
fn limits_are_in_cores_gibibytes_and_gpus() {
    let limits =
        settings("--cores-total=2:64 --memory-total=1:2 --gpu-total=t4:0:8").planner.limits;
    assert_eq!(limits.cores, 2..=64);
    assert_eq!(limits.memory_bytes, 1 << 30..=2 << 30);
    assert_eq!(limits.gpus, [("t4".into(), 0..=8)]);
}

#[test]
fn addresses_take_gos_forms() {
    for (text, host) in
        [(":80", None), ("localhost:80", Some("localhost")), ("[::1]:80", Some("::1"))]
    {
        let expected = Address { host: host.map(String::from), port: 80 };
        assert_eq!(flags(&format!("--address={text}")).http.address, expected);
    }
}

#[test]
fn prices_are_fetched_only_for_a_price_feature_and_never_against_orders() {
    for (line, fetches) in [
        ("--expander=priority --price-file=prices.yaml", false),
        ("--expander=priority,price", true),
        ("--replace-nodes", true),
        ("--fetch-prices", true),
        ("--expander=price --replace-nodes --fetch-prices=false", false),
    ] {
        assert_eq!(settings(line).fetches_prices(), fetches, "{line}");
    }
}

#[test]
fn expanders_chain() {
    let chain = settings("--expander=priority,random").expanders;
    assert_eq!(chain, [Expander::Priority, Expander::Random]);
    refused("--expander=random,priority", "must come last");
    refused("--expander=priority,priority", "named twice");
    refused("--expander=cheapest", "no expander \"cheapest\"");
    refused("--replace-min-saving=10", "such as 0.1 for 10%");
    refused("--replace-min-saving=0", "from 0.01 to 1");
    refused("--replace-max-at-once=0", "from 1 to");
    refused("--replace-window=nights", "22:00-06:00");
}

#[test]
fn lease_timings_must_leave_room_to_renew() {
    refused("--leader-elect-lease-duration=10s", "longer than --leader-elect-renew-deadline");
    refused("--leader-elect-renew-deadline=2.4s", "1.2 times");
    refused("--leader-elect-lease-duration=999999h", "68 years");
    assert!(!flags("--leader-elect=false --leader-elect-lease-duration=1s").election.enabled);
}

#[test]
fn grace_is_limited_in_one_way_only() {
    let seconds = Duration::from_secs;
    assert_eq!(
        settings("--drain-priority-config=100:20,-5:60").drain.grace,
        Grace::ByPriority(vec![(-5, seconds(60)), (100, seconds(20))])
    );
    assert_eq!(
        settings("--max-graceful-termination-sec=30 --drain-priority-config=").drain.grace,
        Grace::Limit(seconds(30))
    );
    refused("--drain-priority-config=0:1 --max-graceful-termination-sec=600", "give only one");
}

#[test]
fn the_old_bulk_delete_flag_yields_to_its_successor() {
    let parallelism = |line| settings(line).planner.scale_down.max_parallelism;
    assert_eq!(parallelism("--max-empty-bulk-delete=50"), 50);
    assert_eq!(parallelism("--max-scale-down-parallelism=10 --max-empty-bulk-delete=50"), 10);
}

#[test]
fn system_pods_block_for_ever_before_kubernetes_1_33_unless_told_otherwise() {
    let timeout =
        |line, minor| flags(line).settings_for_server(minor).planner.drain_rules.system_pod_timeout;
    let hour = Some(Duration::from_secs(3600));
    assert_eq!(timeout("", 32), None);
    assert_eq!(timeout("", 33), hour);
    assert_eq!(timeout("--blocking-system-pod-distruption-timeout=1h", 32), hour);
}

#[test]
fn start_up_is_given_at_least_as_long_as_a_running_loop() {
    assert_eq!(flags("--max-failing-time=1h").http.max_startup_time, Duration::from_secs(3600));
}

#[test]
fn the_flags_for_batch_work_start_without_a_warning() {
    let given = flags(
        "--capacity-quotas-enabled --enable-provisioning-requests --scheduler-config-file=s \
         --enable-dynamic-resource-allocation --check-capacity-batch-processing \
         --check-capacity-processor-instance=second --allow-unsupported-flags",
    );
    assert_eq!(given.warnings, [""; 0]);
    let planner = given.settings().planner;
    assert!(planner.capacity_quotas && planner.requests.enabled);
    assert_eq!(planner.requests.processor, "second");
    assert_eq!(given.api.scheduler_config, Some("s".into()));
}

#[test]
fn a_threshold_written_as_a_percentage_gets_a_warning() {
    assert!(flags("--scale-down-utilization-threshold=50").warnings[0].contains("a fraction"));
}

#[test]
fn a_subcommand_keeps_its_own_options_and_words() {
    let parts =
        split(&words("--scale-down-delay-type-local a.yaml --seed 7 --v 2 --seed=8"), &["seed"])
            .unwrap();
    assert_eq!(parts.words, ["a.yaml"]);
    assert_eq!(parts.option("seed"), Some("8"));
    assert_eq!(parts.flags, ["--scale-down-delay-type-local=true", "--v=2"]);
    assert_eq!(
        split(&words("--sed=1"), &["seed"]),
        Err(FlagError::Unknown { word: "--sed".into(), nearest: Some("seed") })
    );
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 500, ..Default::default() })]

    #[test]
    fn a_mistake_is_one_line_free_of_control_characters(
        dashes in "-{0,3}",
        name in select(all_flags().map(|flag| flag.name).collect::<Vec<_>>()),
        rest in "(=|é|=-)?([0-9]{1,22}[:,.hx_]?|[\\x1b\\né]){0,3}",
    ) {
        let messages = match parse(&[format!("{dashes}{name}{rest}")]) {
            Ok(flags) => flags.warnings,
            Err(error) => vec![error.to_string()],
        };
        prop_assert!(!messages.concat().contains(char::is_control), "{messages:?}");
    }
}

#[test]
fn scaling_args_leave_out_where_and_how_to_connect() {
    let args =
        ["--kubeconfig=k", "--expander", "random", "--nodes=0:1:a", "-v4", "--ignore-taint=t"];
    let flags = windlass_flags::parse(&args.map(String::from)).unwrap();
    assert_eq!(flags.scaling_args(), ["--expander=random", "--ignore-taint=t"]);
}

#[test]
fn whoever_sets_the_gathering_of_a_burst_sets_that_of_its_first_pods() {
    for (line, millis) in [
        ("", 350),
        ("--scale-up-gather-max=5s", 5000),
        ("--scale-up-gather-quiet=1s", 2000),
        ("--scale-up-gather-max=5s --scale-up-gather-first=1s", 1000),
    ] {
        assert_eq!(settings(line).gather_first, Duration::from_millis(millis), "{line}");
    }
}
