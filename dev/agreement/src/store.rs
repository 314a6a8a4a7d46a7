//! Puts generated objects in the API server, reads them back as windlass would, and removes them.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail};
use serde_json::{Value, json};
use windlass_model::{ClusterState, Kind};
use windlass_objects::{Encoding, ListDecoder};
use windlass_testbed::{Client, collection_path, text};

const LISTS: [(Kind, &str); 14] = [
    (Kind::Node, "/api/v1/nodes"),
    (Kind::Pod, "/api/v1/pods"),
    (Kind::Namespace, "/api/v1/namespaces"),
    (Kind::Pvc, "/api/v1/persistentvolumeclaims"),
    (Kind::Volume, "/api/v1/persistentvolumes"),
    (Kind::StorageClass, "/apis/storage.k8s.io/v1/storageclasses"),
    (Kind::CsiNode, "/apis/storage.k8s.io/v1/csinodes"),
    (Kind::CsiDriver, "/apis/storage.k8s.io/v1/csidrivers"),
    (Kind::StorageCapacity, "/apis/storage.k8s.io/v1/csistoragecapacities"),
    (Kind::Attachment, "/apis/storage.k8s.io/v1/volumeattachments"),
    (Kind::DeviceClass, "/apis/resource.k8s.io/v1/deviceclasses"),
    (Kind::ResourceSlice, "/apis/resource.k8s.io/v1/resourceslices"),
    (Kind::ResourceClaim, "/apis/resource.k8s.io/v1/resourceclaims"),
    (Kind::DeviceTaintRule, "/apis/resource.k8s.io/v1alpha3/devicetaintrules"),
];

/// Where an object may give the name of an earlier one in place of its uid.
const UID_FIELDS: [&str; 2] = ["/metadata/ownerReferences/0/uid", "/spec/claimRef/uid"];

pub fn path_of(object: &Value) -> Result<String> {
    Ok(format!("{}/{}", collection_path(object)?, text(&object["metadata"]["name"])))
}

/// Creates the objects in order, with their status. One with a finalizer is left being deleted.
pub fn load(client: &Client, objects: &[Value]) -> Result<()> {
    let mut uids = BTreeMap::<String, Value>::new();
    for mut object in objects.iter().cloned() {
        for field in UID_FIELDS {
            if let Some(reference) = object.pointer_mut(field)
                && let Some(uid) = uids.get(&text(reference))
            {
                *reference = uid.clone();
            }
        }
        let metadata = client.create(&object)?["metadata"].take();
        uids.insert(text(&metadata["name"]), metadata["uid"].clone());
        // Only a Node keeps the status that it is created with.
        if object["status"].is_object() && object["kind"] != "Node" {
            let status = json!({"status": object["status"]});
            client.patch(&format!("{}/status", path_of(&object)?), &status)?;
        }
        if has_finalizer(&object) {
            client.delete(&path_of(&object)?)?;
        }
    }
    Ok(())
}

pub fn read(client: &Client) -> Result<ClusterState> {
    let mut items = Vec::new();
    for (kind, path) in LISTS {
        let (encoding, media_type) = match kind {
            Kind::Node | Kind::Pod => (Encoding::Protobuf, "application/vnd.kubernetes.protobuf"),
            _ => (Encoding::Json, "application/json"),
        };
        let mut decoder = ListDecoder::new(kind, encoding);
        decoder.push(client.get_as(path, media_type)?.into(), &mut |item| items.push(item))?;
        decoder.finish()?;
    }
    if let Some((key, problem)) = items.iter().find_map(|it| Some((&it.key, it.problem.as_ref()?)))
    {
        bail!("{key} was not understood: {problem}");
    }
    Ok(items.into_iter().filter_map(|item| item.object).collect())
}

pub fn clear(client: &Client, objects: &[Value]) -> Result<()> {
    for object in objects.iter().filter(|object| has_finalizer(object)) {
        client.patch(&path_of(object)?, &json!({"metadata": {"finalizers": null}}))?;
    }
    for collection in objects.iter().map(collection_path).collect::<Result<BTreeSet<_>>>()? {
        client.delete(&format!("{collection}?gracePeriodSeconds=0"))?;
    }
    Ok(())
}

fn has_finalizer(object: &Value) -> bool {
    object["metadata"]["finalizers"].is_array()
}
