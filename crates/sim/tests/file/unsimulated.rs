//! A field that bears on scheduling or eviction is simulated, or a note says that it is not.

use super::*;

/// The fields that the note names.
fn noted(manifests: &str) -> String {
    let notes = read(format!("{HEADER}{manifests}")).notes;
    notes
        .concat()
        .replace("these fields bear on scheduling or eviction, and are not simulated: ", "")
}

fn in_pod_spec(field: &str) -> String {
    noted(&WEB.replace("containers:", &format!("{field}\n      containers:")))
}

#[test]
fn fields_of_a_pod() {
    const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";
    for (field, named) in [
        ("runtimeClassName: gvisor", "runtimeClassName"),
        ("schedulerName: volcano", "schedulerName"),
        ("activeDeadlineSeconds: 60", "activeDeadlineSeconds"),
        ("readinessGates: [{conditionType: a}]", "readinessGates"),
        ("nodeName: workers-1", "nodeName in a template"),
        ("topologySpreadConstraints: [{whenUnsatisfiable: ScheduleAnyway}]", "whenUnsatisfiable"),
        (&format!("affinity: {{podAntiAffinity: {{{PREFERRED}: [{{weight: 1}}]}}}}"), PREFERRED),
    ] {
        assert_eq!(in_pod_spec(field), named);
    }
}

#[test]
fn values_that_make_no_difference_get_no_note() {
    for field in [
        "preemptionPolicy: PreemptLowerPriority",
        "schedulerName: default-scheduler",
        "tolerations: [{operator: Exists, tolerationSeconds: 300}]",
        "readinessGates: []",
        "runtimeClassName:",
    ] {
        assert_eq!(in_pod_spec(field), "");
    }
}

#[test]
fn fields_of_other_kinds() {
    assert_eq!(noted(&WEB.replace("replicas: 2", "strategy: {type: Recreate}")), "strategy");
    let set = WEB.replace("Deployment", "StatefulSet");
    assert_eq!(noted(&set), "podManagementPolicy OrderedReady");
    assert_eq!(
        noted(&set.replace("  template", "  podManagementPolicy: Parallel\n  template")),
        ""
    );
    for (kind, field, named) in [
        ("PersistentVolumeClaim", "spec: {dataSource: {name: a}}", "dataSource"),
        ("Node", "status: {declaredFeatures: [a]}", "declaredFeatures"),
        (
            "CSIDriver",
            "spec: {preventPodSchedulingIfMissing: true}",
            "preventPodSchedulingIfMissing",
        ),
    ] {
        assert_eq!(noted(&format!("--- {{kind: {kind}, metadata: {{name: a}}, {field}}}")), named);
    }
}

#[test]
fn a_snapshot_gets_the_note_too() {
    let pod = serde_json::json!({"kind": "Pod", "metadata": {"name": "a"}, "spec": {
        "runtimeClassName": "gvisor", "preemptionPolicy": "PreemptLowerPriority",
    }});
    let mut snapshot = windlass_sim::Snapshot::new(Default::default(), None, &[], &[]);
    snapshot.add(windlass_model::Kind::Pod, pod);
    let text = snapshot.into_text();
    assert!(read(text).notes.concat().ends_with("not simulated: runtimeClassName"));
}
