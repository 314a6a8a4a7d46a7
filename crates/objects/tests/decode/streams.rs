//! Lists and watches, on bodies recorded from a real API server.

use bytes::Bytes;
use proptest::{collection::vec, prelude::*, sample::Index, test_runner::RngSeed};
use serde_json::Value;
use windlass_model::{
    Controller, Kind, Object, Scheduling, Taint, TaintEffect,
    fixtures::{labels, resources},
};
use windlass_objects::{
    DecodeError, Decoded, Encoding, ListDecoder, ListMeta, WatchDecoder, WatchEvent, decode_json,
    decode_protobuf,
};

use crate::{as_pod, pod};

type Recording = [(Encoding, &'static [u8]); 2];

macro_rules! recorded {
    ($name:literal) => {
        [
            (Encoding::Json, include_bytes!(concat!("../recorded/", $name, ".json"))),
            (Encoding::Protobuf, include_bytes!(concat!("../recorded/", $name, ".pb"))),
        ]
    };
}

const PODS: Recording = recorded!("pods");
const NODES: Recording = recorded!("nodes");
const WATCH: Recording = recorded!("watch");
const ERROR: Recording = recorded!("error");

type Listed = Result<(Vec<Decoded>, ListMeta), DecodeError>;

fn list(kind: Kind, encoding: Encoding, body: &[u8], chunk_size: usize) -> Listed {
    let (mut decoder, mut items) = (ListDecoder::new(kind, encoding), Vec::new());
    for chunk in body.chunks(chunk_size) {
        decoder.push(Bytes::copy_from_slice(chunk), &mut |item| items.push(item))?;
    }
    Ok((items, decoder.finish()?))
}

fn watch(encoding: Encoding, body: &[u8], size: usize) -> Result<Vec<WatchEvent>, DecodeError> {
    let (mut decoder, mut events) = (WatchDecoder::new(Kind::Pod, encoding), Vec::new());
    for chunk in body.chunks(size) {
        decoder.push(Bytes::copy_from_slice(chunk), &mut |event| events.push(event))?;
    }
    Ok(events)
}

const WHOLE: usize = usize::MAX;

fn recorded_pod(name: &str) -> Option<Object> {
    let (items, _) = list(Kind::Pod, PODS[1].0, PODS[1].1, WHOLE).expect("a list");
    items.into_iter().find(|item| item.key.name == name).expect("a recorded pod").object
}

#[test]
fn protobuf_reads_the_same_as_json() {
    for (kind, recording, count) in [(Kind::Pod, PODS, 6), (Kind::Node, NODES, 1)] {
        let [json, protobuf] = recording.map(|(how, body)| list(kind, how, body, WHOLE).unwrap());
        assert_eq!(protobuf, json);
        assert_eq!(json.0.iter().filter(|item| item.problem.is_none()).count(), count);
    }
    for recording in [WATCH, ERROR] {
        let [json, protobuf] = recording.map(|(how, body)| watch(how, body, WHOLE).unwrap());
        assert_eq!(protobuf, json);
    }
}

#[test]
fn every_controller_gives_its_size_in_both_encodings() {
    let recordings: [(Kind, Recording, u32); 4] = [
        (Kind::ReplicaSet, recorded!("replicasets"), 0),
        (Kind::ReplicationController, recorded!("replicationcontrollers"), 2),
        (Kind::StatefulSet, recorded!("statefulsets"), 3),
        (Kind::Job, recorded!("jobs"), 4),
    ];
    for (kind, recording, replicas) in recordings {
        let [json, protobuf] = recording.map(|(how, body)| list(kind, how, body, WHOLE).unwrap().0);
        assert_eq!(protobuf, json);
        let (namespace, name) = ("default".into(), "web".into());
        let job = (kind == Kind::Job).then(|| windlass_model::FailureRules::default().into());
        let wanted_at_once = if kind == Kind::StatefulSet { 0 } else { replicas };
        let expected = Controller {
            kind: kind.owner().unwrap(),
            namespace,
            name,
            replicas,
            wanted_at_once,
            job,
        };
        assert_eq!(protobuf[0].object, Some(Object::Controller(expected)));
    }
}

#[test]
fn a_manifest_reads_as_it_does_once_the_api_server_has_filled_in_defaults() {
    let manifests = include_str!("../recorded/manifests.json");
    for mut manifest in serde_json::from_str::<Vec<Value>>(manifests).unwrap() {
        // Admission, not defaulting, sets the priority.
        manifest["spec"]["priority"] = manifest["spec"]["priority"].as_i64().unwrap_or(0).into();
        let written = pod(manifest);
        let stored = as_pod(recorded_pod(&written.key.name));
        assert_eq!(*written.shape, *stored.shape);
        assert_eq!((&written.eviction, &written.claims), (&stored.eviction, &stored.claims));
    }
}

#[test]
fn recorded_pods_say_what_their_manifests_meant() {
    let placed = as_pod(recorded_pod("placed"));
    let since = "2026-01-02T03:04:05Z".parse().unwrap();
    assert_eq!(placed.scheduling, Scheduling::Unschedulable { since });
    assert_eq!(placed.nominated_node, Some("one".into()));
    assert_eq!(placed.shape.anti_affinity[0].namespaces, ["default"]);
    assert_eq!(placed.shape.affinity[0].namespaces, ["other"]);
    let [spread] = placed.shape.spread.as_slice() else { panic!("one constraint is hard") };
    assert_eq!((spread.max_skew, spread.min_domains), (2, 3));
    assert_eq!((spread.honor_node_affinity, spread.honor_node_taints), (false, true));
    assert!(spread.selector.as_ref().unwrap().matches(&labels("app=web,hash=abc")));
    assert!(!spread.selector.as_ref().unwrap().matches(&labels("app=web,hash=old")));

    let volumes = as_pod(recorded_pod("volumes"));
    let claims: Vec<_> = volumes.claims.iter().map(|it| (&*it.name, it.ephemeral)).collect();
    assert_eq!(claims, [("data-0", false), ("volumes-scratch", true)]);
    let disks: Vec<_> = volumes.shape.disks.iter().map(|disk| &*disk.id).collect();
    let iqn = "iqn.2001-04.com.example:disk";
    assert_eq!(disks, ["vol-1", "pd", "/subscriptions/s/d", "c", "p", iqn, "rbd/i", "fast/i"]);
    assert_eq!(volumes.eviction.local_volume, Some("logs".into()));

    let resizing = as_pod(recorded_pod("resizing"));
    assert_eq!(resizing.shape.requests, resources("pods=1,cpu=2.1,memory=2Gi"));
    assert!(resizing.termination.unwrap().due > resizing.created);
    let with_claims = as_pod(recorded_pod("pod-level"));
    assert_eq!(
        (&with_claims.shape.unevaluated, with_claims.shape.resource_claims.len()),
        (&None, 1)
    );
}

#[test]
fn a_page_of_nodes_leads_to_the_next() {
    let (items, metadata) = list(Kind::Node, NODES[1].0, NODES[1].1, WHOLE).unwrap();
    assert_eq!(metadata.resource_version, "82");
    assert!(metadata.continue_token.is_some());
    let Some(Object::Node(node)) = &items[0].object else { panic!("{items:?}") };
    assert_eq!(node.provider_id, Some("aws:///a/i-1".into()));
    assert_eq!(*node.allocatable, resources("cpu=3920m,pods=110"));
    assert_eq!(node.marks.taints, [Taint::new("team", "a", TaintEffect::NoExecute)]);
    assert_eq!(node.marks.annotations, labels("windlass/cordon=ours"));
    assert!(node.marks.cordoned && node.conditions.ready && node.conditions.disk_pressure);
}

#[test]
fn a_watch_follows_a_pod_to_its_end() {
    let events = watch(WATCH[1].0, WATCH[1].1, WHOLE).unwrap();
    let [WatchEvent::Put(added), WatchEvent::Put(finished), _, WatchEvent::Delete(gone)] = &*events
    else {
        panic!("{events:?}")
    };
    assert!(added.object.is_some() && finished.object.is_none());
    assert_eq!((gone.key.to_string(), &*gone.resource_version), ("default/done".into(), "80"));
    let refused = watch(ERROR[1].0, ERROR[1].1, WHOLE).unwrap();
    assert!(matches!(*refused, [WatchEvent::Error { code: 500, .. }]));
}

#[test]
fn a_bookmark_has_only_a_resource_version() {
    let json = br#"{"object": {"metadata": {"resourceVersion": "9"}}, "type": "BOOKMARK"}"#;
    let protobuf = b"\0\0\0\x19\x0a\x08BOOKMARK\x12\x0d\x0a\x0bk8s\0\x12\x05\x0a\x03\x32\x019";
    let expected = Ok(vec![WatchEvent::Bookmark { resource_version: "9".into() }]);
    assert_eq!(watch(Encoding::Json, json, WHOLE), expected);
    assert_eq!(watch(Encoding::Protobuf, protobuf, WHOLE), expected);
}

#[test]
fn a_list_cut_anywhere_is_an_error() {
    // After the last item come a line end in JSON and two empty fields in protobuf.
    for ((encoding, body), trailer) in NODES.into_iter().zip([1, 4]) {
        for length in 0..body.len() - trailer {
            assert!(list(Kind::Node, encoding, &body[..length], WHOLE).is_err(), "{length}");
        }
    }
}

#[test]
fn an_answer_that_is_not_a_list_never_reads_as_an_empty_one() {
    for body in ["{}", "[]", r#"{"kind":"Status","code":500}"#, "<html>", r#"{"items":[]}x"#] {
        for encoding in [Encoding::Json, Encoding::Protobuf] {
            assert!(list(Kind::Pod, encoding, body.as_bytes(), WHOLE).is_err(), "{body}");
        }
    }
    let status = b"k8s\0\x0a\x08\x12\x06Status\x12\x00";
    assert!(list(Kind::Pod, Encoding::Protobuf, status, WHOLE).is_err());
    let empty = br#"{"kind":"PodList","items":null}"#;
    assert_eq!(list(Kind::Pod, Encoding::Json, empty, WHOLE), Ok(Default::default()));
}

#[test]
fn one_undecodable_item_does_not_fail_the_list() {
    let body =
        br#"{"other": [{"a": 1}], "items" : [ {"metadata": 1}, {"metadata": {"name": "a"}} ],
                    "metadata": {"resourceVersion": "5"}}"#;
    let (items, metadata) = list(Kind::Pod, Encoding::Json, body, WHOLE).unwrap();
    let outcomes: Vec<_> = items.iter().map(|it| (&*it.key.name, it.problem.is_some())).collect();
    assert_eq!(outcomes, [("", true), ("a", false)]);
    assert_eq!(metadata, ListMeta { resource_version: "5".into(), continue_token: None });
}

#[test]
fn text_that_is_not_utf8_does_not_hide_a_pod_from_its_node() {
    // A pod named `a` with the scheduler name 0xFF, on node `n`.
    let message = Bytes::from_static(b"\x0a\x03\x0a\x01a\x12\x07\x9a\x01\x01\xff\x52\x01n");
    let pod = as_pod(decode_protobuf(Kind::Pod, message).unwrap().object);
    assert_eq!(pod.node, Some("n".into()));
    assert!(pod.shape.unevaluated.is_some());
}

#[test]
fn a_frame_of_absurd_length_is_refused_before_it_arrives() {
    let error = watch(Encoding::Protobuf, b"<html>", WHOLE).unwrap_err();
    assert!(error.to_string().contains("larger than 32 MiB"), "{error}");
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        cases: 64,
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn chunks_may_end_on_any_byte(size in prop_oneof![1..8usize, 1..4000usize]) {
        for (how, body) in PODS {
            prop_assert_eq!(list(Kind::Pod, how, body, size)?, list(Kind::Pod, how, body, WHOLE)?);
        }
        for (how, body) in WATCH {
            prop_assert_eq!(watch(how, body, size)?, watch(how, body, WHOLE)?);
        }
    }

    #[test]
    fn damaged_bodies_never_panic_and_read_the_same_in_any_chunks(
        damage in vec(any::<(Index, u8)>(), 1..20),
        size in 1..500usize,
    ) {
        for (how, body) in [PODS, NODES, WATCH].concat() {
            let mut body = body.to_vec();
            for (place, byte) in &damage {
                *place.get_mut(&mut body) = *byte;
            }
            for kind in [Kind::Pod, Kind::Node] {
                prop_assert_eq!(list(kind, how, &body, size), list(kind, how, &body, WHOLE));
            }
            prop_assert_eq!(watch(how, &body, size), watch(how, &body, WHOLE));
        }
    }

    #[test]
    fn a_value_of_any_type_anywhere_costs_at_most_that_field(
        place in any::<Index>(),
        junk in r#"null|-1|1e30|true|"\?"|\[null\]|\{"a":\[\]\}"#,
    ) {
        let manifests = include_str!("../recorded/manifests.json");
        for mut manifest in serde_json::from_str::<Vec<Value>>(manifests)? {
            let pointers = pointers(&manifest["spec"], "/spec");
            *manifest.pointer_mut(&pointers[place.index(pointers.len())]).unwrap() = serde_json::from_str(&junk)?;
            for kind in Kind::ALL {
                let decoded = decode_json(kind, manifest.to_string().as_bytes())?;
                prop_assert!(kind != Kind::Pod || decoded.object.is_some());
            }
        }
    }
}

/// The JSON pointers of a value and of everything in it.
fn pointers(value: &Value, here: &str) -> Vec<String> {
    let children: Vec<(String, &Value)> = match value {
        Value::Object(fields) => fields.iter().map(|(k, v)| (k.replace('/', "~1"), v)).collect(),
        Value::Array(items) => items.iter().enumerate().map(|(i, v)| (i.to_string(), v)).collect(),
        _ => Vec::new(),
    };
    let below = children.into_iter().flat_map(|(key, it)| pointers(it, &format!("{here}/{key}")));
    below.chain([here.to_owned()]).collect()
}
