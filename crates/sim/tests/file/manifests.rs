//! Manifests from charts and from `kubectl get` mean what they mean to Kubernetes.

use windlass_model::{Kind, fixtures::resources};
use windlass_sim::{PdbRule, Portion, Step};

use super::*;

const NODE: &str = "--- {kind: Node, metadata: {name: n1, labels: {pool: a, kubernetes.io/hostname: n1}}, \
    status: {allocatable: {cpu: 2, memory: 8Gi, pods: 30}}}\n";

fn replica_set(name: &str, replicas: u32) -> String {
    let owned = format!("{{name: {name}, ownerReferences: [{{kind: Deployment, name: web}}]}}");
    let set = WEB.replace("kind: Deployment", "kind: ReplicaSet").replace("{name: web}", &owned);
    set.replace("replicas: 2", &format!("replicas: {replicas}"))
}

fn pod_of(replica_set: &str, name: &str) -> String {
    format!(
        "--- {{kind: Pod, metadata: {{name: {name}, labels: {{pod-template-hash: x}}, \
         ownerReferences: [{{kind: ReplicaSet, name: {replica_set}, controller: true}}]}}, \
         spec: {{nodeName: n1, containers: [{{name: web, resources: {{requests: {{cpu: 600m}}}}}}]}}}}\n"
    )
}

#[test]
fn a_deployment_with_its_replica_sets_and_pods_is_one_workload() {
    let live = pod_of("web-new", "web-new-1") + &pod_of("web-new", "web-new-2");
    for sets in [replica_set("web-old", 0) + &replica_set("web-new", 2), String::new()] {
        let file = read(format!("{HEADER}{NODE}{live}{sets}{WEB}"));
        let [web] = workloads(&file)[..] else { panic!("{:?}", workloads(&file)) };
        assert_eq!((web.name.as_str(), web.replicas), ("web", 2));
        let owners: Vec<_> =
            pods(&file).iter().map(|it| it.owner.clone().unwrap().name.clone()).collect();
        assert_eq!(owners, ["web", "web"]);
    }
}

#[test]
fn a_deployment_can_be_named_when_only_its_replica_sets_are_given() {
    let changes = "changes: [{at: 1m, scale: {workload: web, replicas: 9}}, \
                   {at: 2m, delete: {kind: Deployment, name: web}}]";
    let file =
        read(format!("{HEADER}{changes}\n{}{}", replica_set("web-b", 2), replica_set("web-c", 0)));
    let [(_, Step::Scale { workload, .. }), (_, Step::Delete(Kind::ReplicaSet, deleted))] =
        &file.scenario.changes[..]
    else {
        panic!("{:?}", file.scenario.changes)
    };
    assert_eq!([&*workload.name, &*deleted.name], ["web-b", "web-b"]);
}

#[test]
fn new_pods_are_as_large_as_admission_made_the_running_ones() {
    let file = read(format!("{HEADER}{NODE}{WEB}{}", pod_of("web-new", "web-new-1")));
    assert_eq!(workloads(&file)[0].pod.shape.requests.cpu, 600);
}

#[test]
fn pods_listed_without_their_nodes_are_scheduled_anew() {
    let file = read(format!("{HEADER}{}", pod_of("web-new", "web-new-1")));
    assert_eq!(pods(&file)[0].node, None);
    assert_eq!(file.notes, ["no such Node, so its pods start unscheduled: n1"]);
}

#[test]
fn other_kinds_and_newer_keys_are_skipped_with_a_note() {
    let kinds =
        ["Service", "Service", "Role", "Ingress", "Secret", "ConfigMap", "VolumeAttributesClass"];
    let others: String =
        kinds.map(|kind| format!("--- {{kind: {kind}, metadata: {{name: a}}}}\n")).concat();
    let foreign = "--- {apiVersion: batch.volcano.sh/v1alpha1, kind: Job}\n";
    let file =
        read(format!("{HEADER}{others}{foreign}{}", WEB.replace("replicas: 2", "novelty: 1")));
    assert_eq!(file.scenario.objects.len(), 1);
    assert_eq!(
        file.notes,
        [
            "skipped, as they are not simulated: Service (2), Role, Ingress, Secret, ConfigMap, VolumeAttributesClass, Job",
            "ignored unknown keys in manifests: novelty",
        ]
    );
}

#[test]
fn an_object_given_twice_counts_once() {
    let file = read(format!("{HEADER}{WEB}{}", WEB.replace("replicas: 2", "replicas: 7")));
    assert_eq!(workloads(&file).iter().map(|it| it.replicas).collect::<Vec<_>>(), [7]);
    assert_eq!(file.notes, ["given more than once, so the last counts: Deployment default/web"]);
}

#[test]
fn classes_are_filled_in_wherever_they_are_in_the_file() {
    let set = WEB
        .replace("Deployment", "StatefulSet")
        .replace("replicas: 2", "volumeClaimTemplates: [{metadata: {name: data}}, {metadata: {name: raw}, spec: {storageClassName: ''}}]")
        .replace("containers:", "priorityClassName: low\n      containers:");
    let classes = "--- {kind: PriorityClass, metadata: {name: low}, value: -5}\n\
        --- {kind: StorageClass, metadata: {name: gp3, annotations: \
        {storageclass.kubernetes.io/is-default-class: 'true'}}, provisioner: ebs.csi.aws.com}";
    let file = read(format!("{HEADER}{set}{classes}"));
    let set = workloads(&file)[0];
    assert_eq!(set.pod.shape.priority, Some(-5));
    let classes: Vec<_> = set.claim_templates.iter().map(|it| it.claim.class.as_deref()).collect();
    assert_eq!(classes, [Some("gp3"), None]);
}

#[test]
fn a_job_goes_on_from_where_it_was() {
    let left = |status: &str| {
        let job = WEB.replace("apps/v1", "batch/v1").replace("Deployment", "Job");
        let file = read(format!(
            "{HEADER}{}status: {status}",
            job.replace("replicas: 2", "completions: 5")
        ));
        workloads(&file)[0].completions
    };
    assert_eq!(left("{succeeded: 2}"), Some(3));
    assert_eq!(left("{conditions: [{type: Failed, status: 'True'}]}"), Some(0));
}

#[test]
fn a_budget_keeps_its_rule() {
    let file = read(format!(
        "{HEADER}--- {{kind: PodDisruptionBudget, metadata: {{name: a}}, spec: {{minAvailable: 50%}}}}"
    ));
    let [Manifest::Pdb(pdb)] = &file.scenario.objects[..] else { panic!("{file:?}") };
    assert_eq!(pdb.rule, PdbRule::MinAvailable(Portion::Percent(50)));
}

#[test]
fn a_group_takes_after_the_nodes_that_it_selects() {
    let file = read(format!(
        "version: 1\ngroups: [{{name: a, max: 3, nodeSelector: {{pool: a}}}}]\n{NODE}"
    ));
    let spec = &file.scenario.groups[0];
    let Some(Object::Node(node)) = objects(&file).next() else { panic!("{file:?}") };
    assert!(node.conditions.ready && node.provider_id.is_some());
    assert_eq!((spec.group.desired, &spec.group.instances[0].provider_id), (1, &node.provider_id));
    assert_eq!(
        spec.group.template.as_ref().unwrap().estimate,
        resources("cpu=2,memory=8Gi,pods=30")
    );
    assert_eq!(spec.boot.labels, windlass_model::fixtures::labels("pool=a"));
}
