//! The reads and the one write of a surge.

use std::time::Duration;

use serde_json::{Value, json};
use windlass_apiserver::{Api, ApiError};
use windlass_engine::Replicas;
use windlass_model::{Kind, ObjectKey, Pod, names};
use windlass_plan::SurgeObstacle;

use crate::{list::list_json, paths};

/// The one label by which a Deployment's ReplicaSets tell their pods apart.
const HASH: &str = "pod-template-hash";

fn member(kind: Kind, namespace: &str, name: &str) -> String {
    paths::member(&paths::collection(kind, Some(namespace)), name)
}

async fn replica_set_of(api: &Api, pod: &Pod) -> Result<Option<Value>, ApiError> {
    let Some(owner) = &pod.owner else { return Ok(None) };
    api.find(&member(Kind::ReplicaSet, &pod.key.namespace, &owner.name)).await
}

fn controller(object: &Value) -> Option<&Value> {
    let mut owners = object["metadata"]["ownerReferences"].as_array()?.iter();
    owners.find(|it| it["controller"] == true)
}

pub async fn obstacle(api: &Api, pod: &Pod) -> Result<Option<SurgeObstacle>, ApiError> {
    let namespace = &pod.key.namespace;
    let replica_set = replica_set_of(api, pod).await?.unwrap_or_default();
    let deployment = controller(&replica_set)
        .filter(|it| it["kind"] == "Deployment")
        .and_then(|it| it["name"].as_str());
    let Some(name) = deployment.filter(|_| pod.labels.get_str(HASH).is_some()) else {
        return Ok(Some(SurgeObstacle::NoDeployment));
    };
    let mut found = None;
    let probes = async {
        let deployments = paths::namespaced("/apis/apps/v1", namespace, "deployments");
        if api.get(&paths::member(&deployments, name)).await?["spec"]["strategy"]["type"]
            == "Recreate"
        {
            found = Some(SurgeObstacle::Recreate);
        }
        let selects = |(key, value): (&String, &Value)| {
            pod.labels.get_str(key).is_some_and(|it| value == it.as_str())
        };
        let check = |service: Value| {
            let selector = service["spec"]["selector"].as_object();
            if selector.is_some_and(|it| it.contains_key(HASH) && it.iter().all(selects)) {
                let name = service["metadata"]["name"].as_str().unwrap_or_default();
                found = Some(SurgeObstacle::ServiceSelectsHash(name.into()));
            }
        };
        list_json(api, &paths::namespaced("/api/v1", namespace, "services"), check).await?;
        // A rehearsal, so that a missing permission is named before any pod is touched.
        let path = member(Kind::Pod, namespace, &pod.key.name);
        api.patch(&paths::with_query(&path, &[("dryRun", "All")]), &patch(pod, &replica_set, true))
            .await
    };
    match probes.await {
        Err(ApiError::Refused { code: 403, message }) => {
            Ok(Some(SurgeObstacle::Forbidden(message)))
        }
        outcome => outcome.map(|_| found),
    }
}

/// The ReplicaSet's status lags behind a release, so its pods are counted here.
pub async fn replicas(api: &Api, key: &ObjectKey) -> Result<Option<Replicas>, ApiError> {
    let replica_set = api.find(&member(Kind::ReplicaSet, &key.namespace, &key.name)).await?;
    let Some(set) = replica_set.filter(|it| it["metadata"]["deletionTimestamp"].is_null()) else {
        return Ok(None);
    };
    let hash = set["metadata"]["labels"][HASH].as_str().unwrap_or_default();
    let pods = paths::collection(Kind::Pod, Some(&key.namespace));
    let mut ready = 0;
    let count = |pod: Value| {
        let mut conditions = pod["status"]["conditions"].as_array().into_iter().flatten();
        ready += u32::from(
            controller(&pod).is_some_and(|it| it["uid"] == set["metadata"]["uid"])
                && pod["metadata"]["deletionTimestamp"].is_null()
                && conditions.any(|it| it["type"] == "Ready" && it["status"] == "True"),
        );
    };
    list_json(
        api,
        &paths::with_query(&pods, &[("labelSelector", &format!("{HASH}={hash}"))]),
        count,
    )
    .await?;
    let number = |field: &str| set["spec"][field].as_u64().and_then(|it| u32::try_from(it).ok());
    let min_ready = Duration::from_secs(number("minReadySeconds").unwrap_or(0).into());
    Ok(Some(Replicas { wanted: number("replicas").unwrap_or(1), ready, min_ready }))
}

pub async fn set_released(api: &Api, pod: &Pod, released: bool) -> Result<(), ApiError> {
    let gone = || ApiError::Refused { code: 404, message: "its ReplicaSet has gone".into() };
    let set = replica_set_of(api, pod).await?.ok_or_else(gone)?;
    api.patch(&member(Kind::Pod, &pod.key.namespace, &pod.key.name), &patch(pod, &set, released))
        .await
        .map(drop)
}

/// A released pod is given its Deployment as an owner, so that it is deleted along with that.
fn patch(pod: &Pod, set: &Value, released: bool) -> Value {
    let owner = |it: &Value| match released {
        true => {
            json!({"apiVersion": it["apiVersion"], "kind": it["kind"], "name": it["name"], "uid": it["uid"]})
        }
        false => json!({"$patch": "delete", "uid": it["uid"]}),
    };
    json!({"metadata": {
        // This makes it fail on another pod of that name.
        "uid": pod.uid,
        "labels": {HASH: (!released).then_some(&set["metadata"]["labels"][HASH])},
        "annotations": {names::RELEASED_FROM: released.then_some(&set["metadata"]["name"])},
        "ownerReferences": Vec::from_iter(controller(set).map(owner)),
    }})
}
