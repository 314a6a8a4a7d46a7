//! CustomResourceDefinitions: written here from the APIs' fields, or the published ones.

use std::{env, fs};

use anyhow::{Context, Result};
use serde_json::{Value, json};
use windlass_testbed::{Testbed, items, name_of, wait_until};

pub fn object(properties: Value) -> Value {
    json!({"type": "object", "properties": properties})
}

pub fn define(
    bed: &Testbed,
    [group, version, kind]: [&str; 3],
    schema: Value,
    subresources: Value,
) -> Result<()> {
    let plural = format!("{}s", kind.to_lowercase());
    let scope = if kind == "CapacityQuota" { "Cluster" } else { "Namespaced" };
    bed.client().create(&json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {
            "name": format!("{plural}.{group}"),
            "annotations": {"api-approved.kubernetes.io": "unapproved, a test's own"},
        },
        "spec": {
            "group": group, "scope": scope, "names": {"kind": kind, "plural": plural},
            "versions": [{
                "name": version, "served": true, "storage": true, "subresources": subresources,
                "schema": {"openAPIV3Schema": schema},
            }],
        },
    }))?;
    let path = format!("/apis/{group}/{version}/{plural}");
    wait_until("the definition to be served", || Ok(bed.client().find(&path)?.is_some()))
}

/// As strict as Kubernetes' own.
pub fn conditions() -> Value {
    let (word, count) = (json!({"type": "string"}), json!({"type": "integer", "minimum": 0}));
    let mut condition = object(json!({
        "type": word, "message": word, "observedGeneration": count,
        "status": {"type": "string", "enum": ["True", "False", "Unknown"]},
        "reason": {"type": "string", "pattern": "^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$"},
        "lastTransitionTime": {"type": "string", "format": "date-time"},
    }));
    condition["required"] = json!(["type", "status", "reason", "message", "lastTransitionTime"]);
    json!({"type": "array", "items": condition, "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"]})
}

/// A kind that takes any spec.
pub fn define_loosely(bed: &Testbed, name: [&str; 3]) -> Result<()> {
    let any = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let status = object(json!({"conditions": conditions(), "used": any}));
    define(bed, name, object(json!({"spec": any, "status": status})), json!({"status": {}}))
}

/// Creates every definition in the folder that `variable` names, as `edit` leaves it.
pub fn install_published(bed: &Testbed, variable: &str, edit: impl Fn(&mut Value)) -> Result<()> {
    let folder = env::var_os(variable).with_context(|| {
        format!("this test needs a folder of definitions in {variable} (see docs/testbed.md)")
    })?;
    for file in fs::read_dir(folder)? {
        let mut definition = serde_saphyr::from_str(&fs::read_to_string(file?.path())?)?;
        edit(&mut definition);
        let name = name_of(&bed.client().create(&definition)?);
        wait_until(&name, || {
            let stored = bed
                .client()
                .get(&format!("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{name}"))?;
            Ok(items(&stored["status"]["conditions"])
                .any(|it| it["type"] == "Established" && it["status"] == "True"))
        })?;
    }
    Ok(())
}
