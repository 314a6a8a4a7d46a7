//! Each fault, added to a healthy set-up.

use std::{sync::Arc, time::Duration};

use windlass_cloud::{Access, LaunchHistory, NearMiss, PastFailure};
use windlass_model::{
    CloudErrorKind, DeclaredTemplate, Group, Labels, Node, Object, PriorityConfig, Taint,
    TaintEffect, Volume, Zone, fixtures, names,
};
use windlass_plan::Expander;

use super::*;
use crate::report::Verdict::{self, Broken, NotChecked, Warning};

const NODE: &str = "cpu=4,memory=16Gi";

fn permission(action: &str, access: Access) -> Permission {
    Permission { action: action.into(), place: None, access }
}

/// The group `web`, tagged for the cluster `shop`, with the one node `a`.
fn healthy() -> Evidence {
    let (instances, clusters) = (vec![fixtures::instance("a")], vec!["shop".into()]);
    let group = Group { desired: 1, instances, clusters, ..fixtures::group("web", NODE) };
    let mut cluster = ClusterState::default();
    cluster.put(Object::Node(fixtures::node("a", NODE).into()));
    let permissions = vec![permission("read", Access::Granted)];
    Evidence {
        time: Timestamp::UNIX_EPOCH,
        settings: Settings::default(),
        leader_election: true,
        named_groups: vec!["web".into()],
        listing: Ok(Listing { groups: vec![group], unreadable: Vec::new() }),
        examination: Examination {
            identities: vec![Ok("the role".into())],
            permissions: permissions.clone(),
            near_misses: Vec::new(),
            histories: vec![("web".into(), Ok(LaunchHistory::default()))],
        },
        prices: None,
        api: Ok(ApiAccess { user: None, permissions, lease: Ok(None) }),
        cluster: Ok(cluster),
    }
}

impl Evidence {
    fn groups(&mut self) -> &mut Vec<Group> {
        &mut self.listing.as_mut().unwrap().groups
    }

    fn template(&mut self) -> &mut DeclaredTemplate {
        Arc::make_mut(self.groups()[0].template.as_mut().unwrap())
    }

    fn history(&mut self) -> &mut LaunchHistory {
        self.examination.histories[0].1.as_mut().unwrap()
    }

    fn put(&mut self, object: Object) {
        self.cluster.as_mut().unwrap().put(object);
    }

    fn add_instance(&mut self, id: &str) {
        self.groups()[0].instances.push(fixtures::instance(id));
        self.groups()[0].desired += 1;
    }

    /// The findings that are not ok must be exactly these: a check, a result, and some words.
    #[track_caller]
    fn expect(&self, expected: &[(&str, Verdict, &str)]) {
        let report = diagnose(self);
        let found: Vec<_> = report.findings.iter().filter(|it| it.result != Verdict::Ok).collect();
        let agree = found.iter().zip(expected).all(|(it, (check, result, words))| {
            let line = format!("{}: {}", it.subject.as_deref().unwrap_or(""), it.text);
            (it.check, it.result) == (*check, *result) && line.contains(words)
        });
        assert!(agree && found.len() == expected.len(), "{found:#?}");
        assert_eq!(report.healthy, expected.iter().all(|it| it.1 != Broken));
    }
}

#[test]
fn a_healthy_set_up_passes_every_check_and_the_manual_names_each() {
    healthy().expect(&[]);
    let json = serde_json::to_value(diagnose(&healthy())).unwrap();
    assert_eq!((&json["version"], &json["healthy"]), (&1.into(), &true.into()));
    for finding in json["findings"].as_array().unwrap() {
        let row = format!("| `{}` |", finding["check"].as_str().unwrap());
        assert!(include_str!("../../../docs/doctor.md").contains(&row), "{row}");
    }
}

#[test]
fn a_permission_is_ok_only_where_it_is_granted_everywhere() {
    let mut it = healthy();
    let denied = Access::Denied { needed: true, loss: "no luck".into(), fix: "grant it".into() };
    it.examination.permissions.extend([
        Permission { place: Some("west".into()), ..permission("read", denied) },
        permission("write", Access::Unknown("only a write would tell".into())),
        permission("write", Access::Unknown("only a write would tell".into())),
    ]);
    it.expect(&[
        ("cloud_permissions", Broken, "read: denied in west; without it, no luck"),
        ("cloud_permissions", NotChecked, "write: only a write would tell"),
    ]);
    let text = diagnose(&it).lines().join("\n");
    assert!(text.contains("fix: grant it") && !text.contains("granted: "), "{text}");
}

#[test]
fn what_could_not_be_read_is_never_ok() {
    let refused = CloudError::new(CloudErrorKind::Denied, "NoCredentials", "set the keys");
    let it = Evidence {
        listing: Err(refused.clone()),
        examination: Examination { identities: vec![Err(refused)], ..Examination::default() },
        api: Err("unreachable".into()),
        cluster: Err("unreachable".into()),
        ..healthy()
    };
    let report = diagnose(&it);
    assert!(!report.healthy && report.findings.iter().all(|it| it.result != Verdict::Ok));
}

#[test]
fn a_provider_that_tells_nothing_more_is_healthy_with_gaps() {
    Evidence { examination: Examination::default(), ..healthy() }.expect(&[
        ("cloud_identity", NotChecked, "does not tell"),
        ("cloud_permissions", NotChecked, "does not tell"),
        ("launches", NotChecked, "failing now"),
    ]);
}

#[test]
fn no_groups_is_broken_and_comes_with_the_near_misses() {
    let mut it = healthy();
    it.groups().clear();
    let (why, fix) = ("it lacks the tag x".into(), "add it".into());
    it.examination.near_misses.push(NearMiss { group: "api".into(), why, fix });
    it.expect(&[
        ("discovery", Broken, "found no node group"),
        ("discovery", Broken, "web: --nodes names it"),
        ("discovery", Warning, "api: not managed: it lacks the tag x"),
        ("groups", NotChecked, ""),
        ("launches", NotChecked, ""),
    ]);
}

#[test]
fn a_named_group_is_found_in_any_region_unless_it_names_one() {
    let mut it = healthy();
    it.groups()[0].id = "east/web".into();
    it.examination.histories[0].0 = "east/web".into();
    it.named_groups.extend(["east/web", "west/web", "eb"].map(String::from));
    it.expect(&[("discovery", Broken, "west/web: "), ("discovery", Broken, "eb: ")]);
}

#[test]
fn a_wrong_cluster_name_is_named_whether_or_not_the_group_has_nodes() {
    let mut it = healthy();
    it.settings.planner.health.cluster_name = Some("shpo".into());
    it.expect(&[("ownership", Broken, "tagged for shop, and this cluster is called shpo")]);
    it.groups()[0].instances[0].provider_id = Some("elsewhere".into());
    it.expect(&[("ownership", Broken, "tagged for shop and none of its instances is a Node")]);
}

#[test]
fn another_clusters_group_is_noticed_without_a_cluster_name() {
    let mut it = healthy();
    it.groups().push(Group { clusters: vec!["lab".into()], ..fixtures::group("theirs", NODE) });
    it.examination.histories.push(("theirs".into(), Ok(LaunchHistory::default())));
    it.expect(&[("ownership", Broken, "theirs: it may belong to another cluster")]);
}

#[test]
fn a_failed_launch_weighs_less_as_it_ages_or_is_overcome() {
    for (hours, overcome, result) in [
        (0, false, Some(Broken)),
        (0, true, Some(Warning)),
        (2, false, Some(Warning)),
        (25, false, None),
    ] {
        let mut it = healthy();
        let error = CloudError::new(CloudErrorKind::Quota, "VcpuLimitExceeded", "32 at most");
        let age = Duration::from_hours(hours);
        it.history().latest_failure = Some(PastFailure { age, error, overcome });
        it.expect(result.map(|result| ("launches", result, "quota exceeded (Vcpu")).as_slice());
    }
}

#[test]
fn an_instance_without_a_node_is_broken_only_once_it_is_known_to_be_late() {
    let mut it = healthy();
    it.add_instance("late");
    it.expect(&[("instances", Warning, "never joined, unless")]);
    it.history().instance_ages.push(("late".into(), Duration::from_hours(1)));
    it.expect(&[(
        "instances",
        Broken,
        "1 instance never joined, though launched over 15m0s ago: late",
    )]);
}

#[test]
fn a_node_without_a_provider_id_is_broken_if_an_instance_lacks_its_node() {
    let mut it = healthy();
    it.put(Object::Node(Node { provider_id: None, ..fixtures::node("b", NODE) }.into()));
    it.expect(&[("provider_ids", Warning, "1 Node without spec.providerID")]);
    it.add_instance("b");
    it.expect(&[("instances", Warning, ": b"), ("provider_ids", Broken, ": b")]);
    it.history().instance_ages.push(("b".into(), Duration::from_secs(20)));
    it.expect(&[("instances", Warning, "not joined yet"), ("provider_ids", Warning, ": b")]);
}

#[test]
fn a_group_without_cluster_tags_is_doubted_if_none_of_its_instances_is_here() {
    let mut it = healthy();
    it.groups()[0].clusters.clear();
    it.expect(&[]);
    it.groups()[0].instances = vec![fixtures::instance("far")];
    it.expect(&[("ownership", Warning, "another cluster"), ("instances", Warning, ": far")]);
}

#[test]
fn tags_are_held_against_real_nodes() {
    let mut it = healthy();
    let node = fixtures::node("a", NODE).labelled("team=web,tier=1");
    it.put(Object::Node(node.tainted("secret", "", TaintEffect::NoSchedule).into()));
    it.template().labels = fixtures::labels("team=ml,tier=1");
    it.template().taints.push(Taint::new("gpu", "", TaintEffect::NoSchedule));
    it.template().declared = fixtures::resources("cpu=8,memory=17Gi");
    it.expect(&[
        ("tags", Warning, "the label team=ml, but node a has team=web"),
        ("tags", Warning, "the taint gpu"),
        ("tags", Warning, "8 cpu, but node a offers 4"),
        ("tags", Warning, "does not declare its nodes' taint secret"),
    ]);
    it.groups()[0].instances[0].outdated = true;
    it.expect(&[]);
}

#[test]
fn a_providers_warning_is_passed_on_and_a_missing_template_matters_without_nodes() {
    let mut it = healthy();
    it.groups()[0].warnings.push("Suspend AZRebalance.".into());
    it.groups()[0].template = Err("no launch template".into());
    it.expect(&[("groups", Warning, "no launch template"), ("groups", Warning, "AZRebalance")]);
    (it.groups()[0].desired, it.groups()[0].instances) = (0, Vec::new());
    it.expect(&[("groups", Broken, "no launch template"), ("groups", Warning, "AZRebalance")]);
}

#[test]
fn a_zonal_volume_matters_only_to_a_group_of_several_zones() {
    let mut it = healthy();
    let zone = |name: &str| Zone { name: name.into(), labels: Labels::default() };
    let labels = Labels::from_iter([(names::ZONE, "a")]);
    it.put(Object::Volume(Volume { name: "disk".into(), labels, ..Volume::default() }.into()));
    it.template().zones.push(zone("a"));
    it.expect(&[]);
    it.template().zones.push(zone("b"));
    it.expect(&[("zones", Warning, "its pod needs: disk")]);
}

#[test]
fn priority_patterns_and_groups_must_find_each_other() {
    let mut it = healthy();
    it.settings.expanders = vec![Expander::Priority];
    it.expect(&[("priorities", Broken, "there is no ConfigMap")]);
    let (namespace, name) = ("kube-system".into(), PriorityConfig::NAME.into());
    let config = PriorityConfig { namespace, name, priorities: "10: [spot]".into() };
    it.put(Object::PriorityConfig(config));
    it.expect(&[
        ("priorities", Warning, "spot: this pattern, under priority 10, matches no group"),
        ("priorities", Warning, "no priority pattern matches web"),
    ]);
}

#[test]
fn the_leases_holder_is_a_fault_only_if_windlass_would_act_beside_it() {
    for (is_windlass, leader_election, dry_run, fault) in [
        (false, true, false, Some((Warning, "another autoscaler, pod-1, holds the Lease"))),
        (true, false, false, Some((Broken, "would act beside it"))),
        (true, true, false, None),
        (false, false, true, None),
    ] {
        let mut it = Evidence { leader_election, ..healthy() };
        it.settings.planner.dry_run = dry_run;
        it.api.as_mut().unwrap().lease =
            Ok(Some(LeaseHolder { identity: "pod-1".into(), is_windlass }));
        it.expect(fault.map(|(verdict, words)| ("lease", verdict, words)).as_slice());
    }
}

#[test]
fn budgets_that_can_never_allow_an_eviction_are_named() {
    let mut it = healthy();
    let labels = fixtures::labels("app=db");
    for (name, selects, wants_every_pod) in
        [("all", "app=web", true), ("db", "app=db", false), ("twin", "app=db", false)]
    {
        it.put(Object::Pdb(windlass_model::Pdb {
            namespace: "default".into(),
            name: name.into(),
            selector: Some((&fixtures::labels(selects)).into()),
            disruptions_allowed: 0,
            lets_unready_go: false,
            wants_every_pod,
        }));
    }
    it.put(windlass_model::Pod { labels, ..fixtures::pod("db-0", "cpu=1").on("a") }.into());
    it.expect(&[
        ("pdbs", Warning, "default/all: it asks for every one of its pods"),
        ("pdbs", Warning, "default/db, default/twin: they share pods on 1 node"),
    ]);
}

#[test]
fn a_group_with_only_an_estimate_is_named_with_the_reason() {
    let mut it = healthy();
    let mut survey = PriceSurvey::default();
    it.prices = Some(Ok(survey.clone()));
    it.expect(&[("prices", Warning, "web: its price is only an estimate: prices are not fetched")]);

    let denial = CloudError::new(CloudErrorKind::Denied, "Denied", "Grant pricing:GetProducts");
    survey.failures.insert("web".into(), denial);
    it.prices = Some(Ok(survey));
    it.expect(&[("prices", Warning, "Grant pricing:GetProducts")]);

    it.groups()[0].options.price = Some(0.1);
    it.expect(&[]);
}

#[test]
fn a_broken_price_file_and_an_idle_rule_are_found() {
    let mut it = healthy();
    it.groups()[0].options.price = Some(0.1);
    it.prices = Some(Ok(PriceSurvey { idle_rules: vec![4], ..PriceSurvey::default() }));
    it.expect(&[("prices", Warning, "line 4")]);
    it.prices = Some(Err("it is empty".into()));
    it.expect(&[("prices", Broken, "it is empty")]);
}
