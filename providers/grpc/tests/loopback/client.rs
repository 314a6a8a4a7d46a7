//! windlass as the client of somebody else's server.

use std::{sync::Arc, time::Duration};

use tonic::Code;
use windlass_cloud::{Cloud, Drained, Replacement};
use windlass_grpc::{ClientConfig, ExternalCloud};
use windlass_model::{CloudErrorKind, GroupOptions, InstanceState, Taint, TaintEffect, fixtures};
use windlass_plan::Settings;

use crate::support::*;

const RUNNING: i64 = 1;
const CREATING: i64 = 2;
const DELETING: i64 = 3;

fn instance(id: &str, state: i64, error_code: &str) -> Fields {
    let error = fields().with(1, error_code).with(2, "none left").with_int(3, 1);
    fields().with(1, fields().with(1, id).with(2, fields().with_int(1, state).with(2, error)))
}

/// Serves the group `web`.
async fn server_with(size: i64, instances: &[Fields]) -> Arc<StandIn> {
    let server = StandIn::serving("web").await;
    server.answer("NodeGroupTargetSize", fields().with_int(1, size));
    server.answer("NodeGroupNodes", Fields(instances.iter().flat_map(|it| it.0.clone()).collect()));
    server
}

#[tokio::test]
async fn a_template_is_read_in_either_generation() {
    for generation in GENERATIONS {
        let server = StandIn::serving("web").await;
        let answer = fields().with(generation.template_field(), template_node());
        server.answer("NodeGroupTemplateNodeInfo", answer);
        let template = first_group(&client(&server.address)).await.template.unwrap();
        assert_eq!(template.estimate, fixtures::resources("cpu=3920m,memory=15Gi,pods=110"));
        assert_eq!(template.capacity.cpu, 4000);
        assert_eq!(template.assumed_labels, fixtures::labels("pool=web"));
        assert_eq!(template.taints, [Taint::new("team", "shop", TaintEffect::NoSchedule)]);
    }
}

#[tokio::test]
async fn a_template_with_only_a_capacity_offers_all_of_it() {
    let server = StandIn::serving("web").await;
    let node = fields().with(3, fields().with_entry(1, "cpu", fields().with(1, "2")));
    server.answer("NodeGroupTemplateNodeInfo", fields().with(2, node));
    assert_eq!(first_group(&client(&server.address)).await.template.unwrap().estimate.cpu, 2000);
}

#[tokio::test]
async fn a_template_that_is_not_offered_or_garbled_costs_only_the_template() {
    let server = StandIn::serving("web").await;
    let why = async || first_group(&client(&server.address)).await.template.unwrap_err();
    assert!(why().await.contains("gives no template"));
    server.answer("NodeGroupTemplateNodeInfo", fields().with(2, r#"{"kind":"Node"}"#));
    assert!(why().await.contains("cannot be read"));
}

#[tokio::test]
async fn options_are_written_in_both_generations_and_read_in_either() {
    for generation in GENERATIONS {
        let server = StandIn::serving("web").await;
        server
            .answer("NodeGroupGetOptions", fields().with(1, generation.options(&[90, 1200, 900])));
        let options = first_group(&client(&server.address)).await.options;
        let unneeded_time = Some(Duration::from_secs(90));
        assert_eq!(options, GroupOptions { unneeded_time, ..GroupOptions::default() });

        let request = &server.requests("NodeGroupGetOptions")[0];
        assert_eq!((request.text(&[1]), request.double(&[2, 1])), ("web".into(), 0.5));
        assert_eq!(generation.seconds_in(&request.at(&[2])), [600, 1200, 900]);
    }
}

#[tokio::test]
async fn options_that_a_server_could_not_send_keep_the_flags_values() {
    let mut settings = Settings::default();
    settings.scale_down.ignore_daemonsets_utilization = true;
    for options in [Generation::Old.options(&[]), Generation::Old.options(&[600, 1200, 0])] {
        let server = StandIn::serving("web").await;
        server.answer("NodeGroupGetOptions", fields().with(1, options));
        let group = first_group(&client_with(&server.address, None, &settings)).await;
        assert_eq!(group.options, GroupOptions::default());
    }
}

#[tokio::test]
async fn a_passing_failure_keeps_the_last_definition_and_a_group_without_one_waits() {
    let server = StandIn::serving("web").await;
    server.answer("NodeGroupTemplateNodeInfo", fields().with(2, template_node()));
    server.answer("NodeGroupGetOptions", fields().with(1, Generation::New.options(&[90])));
    let cloud = client(&server.address);
    let before = first_group(&cloud).await;
    server.refuse("NodeGroupTemplateNodeInfo", Code::Unknown);
    server.refuse("NodeGroupGetOptions", Code::Unknown);
    assert_eq!(first_group(&cloud).await, before);
    assert_eq!(ids(&client(&server.address).list_groups().await.unwrap()), (vec![], vec!["web"]));
}

#[tokio::test]
async fn an_instances_error_counts_only_with_a_code_and_while_it_is_created() {
    let listed =
        [(0, "Stock"), (RUNNING, "Stock"), (CREATING, ""), (DELETING, ""), (CREATING, "Stock")];
    let listed = listed.map(|(state, code)| instance(&format!("i-{state}{code}"), state, code));
    let group = first_group(&client(&server_with(4, &listed).await.address)).await;
    assert_eq!((group.min, group.max, group.desired), (0, 10, 4));
    use InstanceState::*;
    let states: Vec<_> = group.instances.iter().map(|it| it.state.clone()).collect();
    assert_eq!(states[..4], [Running, Running, Creating, Deleting]);
    assert!(matches!(&states[4], Failed(error) if error.kind == CloudErrorKind::OutOfCapacity));
}

#[tokio::test]
async fn a_failed_listing_is_an_error_and_a_negative_size_an_unreadable_group() {
    let server = server_with(-1, &[]).await;
    let cloud = client(&server.address);
    assert_eq!(ids(&cloud.list_groups().await.unwrap()), (vec![], vec!["web"]));
    server.refuse("NodeGroups", Code::Unknown);
    assert!(cloud.list_groups().await.is_err());
}

#[tokio::test]
async fn a_region_that_another_router_leaves_out_is_not_taken_for_deleted() {
    let server = StandIn::serving("any").await;
    let cloud = client(&server.address);
    server.list(&["eu/a", "eu/b", "us/a"]);
    cloud.list_groups().await.unwrap();
    server.list(&["eu/a"]);
    assert_eq!(ids(&cloud.list_groups().await.unwrap()), (vec!["eu/a"], vec!["us/a"]));
}

#[tokio::test]
async fn writes_carry_signed_deltas_and_the_nodes_name_and_labels() {
    let server = server_with(3, &[instance("cloud://a", RUNNING, "")]).await;
    let cloud = client(&server.address);
    let group = first_group(&cloud).await;
    cloud.grow(&group, 5).await.unwrap();
    cloud.withdraw(&group, 1).await.unwrap();
    let node = fixtures::node("node-a", SMALL).labelled("pool=web");
    let drained = Drained { instance: &group.instances[0], node: &node, is_reusable: true };
    cloud.remove_nodes(&group, &[drained]).await.unwrap();

    for (method, delta) in [("NodeGroupIncreaseSize", 2), ("NodeGroupDecreaseTargetSize", -2)] {
        let request = &server.requests(method)[0];
        assert_eq!((request.int(&[1]), request.text(&[2])), (delta, "web".into()));
    }
    let request = &server.requests("NodeGroupDeleteNodes")[0];
    assert_eq!(
        [&[1, 1][..], &[1, 2], &[2]].map(|at| request.text(at)),
        ["cloud://a", "node-a", "web"]
    );
    assert_eq!(request.at(&[1]).entry(3, "pool"), "web".into());
}

#[tokio::test]
async fn writes_that_could_end_an_instance_unasked_are_not_sent() {
    let server = server_with(1, &[instance("a", RUNNING, "")]).await;
    let cloud = client(&server.address);
    let group = first_group(&cloud).await;
    let replaced = cloud.remove_instance(&group, &group.instances[0], Replacement::Launch).await;
    for outcome in [cloud.grow(&group, 0).await, cloud.withdraw(&group, 0).await, replaced] {
        assert_eq!(outcome.unwrap_err().kind, CloudErrorKind::Rejected);
    }
}

#[tokio::test]
async fn an_instance_that_is_still_listed_as_running_is_not_deleted_twice() {
    let server = server_with(1, &[instance("a", RUNNING, "")]).await;
    let cloud = client(&server.address);
    for _ in 0..2 {
        let group = first_group(&cloud).await;
        cloud.remove_instance(&group, &group.instances[0], Replacement::None).await.unwrap();
    }
    assert_eq!(server.requests("NodeGroupDeleteNodes").len(), 1);
}

#[tokio::test]
async fn an_increase_without_an_answer_is_not_sent_again() {
    let server = StandIn::serving("web").await;
    server.refuse("NodeGroupIncreaseSize", Code::DeadlineExceeded);
    let cloud = client(&server.address);
    let group = first_group(&cloud).await;
    for _ in 0..2 {
        assert_eq!(cloud.grow(&group, 1).await.unwrap_err().kind, CloudErrorKind::Transient);
    }
    assert_eq!(server.requests("NodeGroupIncreaseSize").len(), 1);
}

#[tokio::test]
async fn placeholders_read_as_a_failed_launch_and_are_withdrawn_by_deletion() {
    let id = "aws:///eu-west-1a/i-placeholder-web-0";
    let server = server_with(1, &[instance(id, CREATING, "Stock")]).await;
    let cloud = client(&server.address);
    let group = first_group(&cloud).await;
    assert_eq!(
        (group.live_count(), &*group.launch_failure.clone().unwrap().error.code),
        (0, "Stock")
    );
    cloud.withdraw(&group, 0).await.unwrap();
    assert_eq!(server.requests("NodeGroupDeleteNodes")[0].text(&[1, 1]), id);
}

#[tokio::test]
async fn a_silent_server_costs_the_configured_timeout_and_is_named() {
    let (_silent, address) = listener().await;
    let timeout = Duration::from_millis(50);
    let config = ClientConfig { address: address.clone(), timeout, identity: None };
    let error = ExternalCloud::new(config, &Settings::default()).list_groups().await.unwrap_err();
    assert_eq!(error.kind, CloudErrorKind::Transient);
    assert_eq!(error.message, format!("{address} did not answer within 50ms"));
}

#[tokio::test]
async fn the_gpu_label_is_awaited_from_a_server_that_is_not_ready() {
    let server = StandIn::serving("web").await;
    let cloud = client(&server.address);
    assert_eq!(cloud.gpu_label().await, None);
    server.refuse("GPULabel", Code::Unknown);
    let recovery = async {
        eventually(async || server.requests("GPULabel").len() > 1).await;
        server.answer("GPULabel", fields().with(1, "accelerator"));
    };
    assert_eq!(tokio::join!(cloud.gpu_label(), recovery).0, Some("accelerator".into()));
}
