//! Many objects from one. A template is an object as the API server encoded it, with markers in its
//! text. A copy overwrites each marker with text of the same length, so protobuf stays well formed.

use std::fmt;

use anyhow::Result;
use prost::Message;
use serde_json::{Value, json};
use windlass_testbed::{Client, collection_path, text};

pub const PROTOBUF: &str = "application/vnd.kubernetes.protobuf";
pub const MAGIC: &[u8] = b"k8s\0";
pub const ZONES: [&str; 3] = ["us-east-1a", "us-east-1b", "us-east-1c"];

/// What differs between copies. It prints as its marker.
#[derive(Clone, Copy, PartialEq)]
pub enum Hole {
    Team,
    Workload,
    Revision,
    /// The number of the node, or of a pending pod among its replicas.
    Place,
    Pool,
    Zone,
    Cpu,
    /// The end of the uid.
    Serial,
}

impl Hole {
    const ALL: [Self; 8] = [
        Self::Team,
        Self::Workload,
        Self::Revision,
        Self::Place,
        Self::Pool,
        Self::Zone,
        Self::Cpu,
        Self::Serial,
    ];

    fn marker(self) -> &'static str {
        match self {
            Self::Team => "qteam",
            Self::Workload => "qwork",
            Self::Revision => "qrevision",
            Self::Place => "qplace",
            Self::Pool => "qpool",
            Self::Zone => "us-east-1q",
            // It has to pass for a quantity.
            Self::Cpu => "7919m",
            Self::Serial => "qqqqqqserial",
        }
    }

    pub fn filled(self, value: usize) -> String {
        match self {
            Self::Zone => ZONES[value].into(),
            Self::Cpu => format!("{value:04}m"),
            _ => format!("{value:0width$}", width = self.marker().len()),
        }
    }
}

impl fmt::Display for Hole {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.marker())
    }
}

/// What goes in the holes of one copy.
#[derive(Clone, Copy, Default)]
pub struct Values([usize; Hole::ALL.len()]);

impl Values {
    pub fn with(mut self, hole: Hole, value: usize) -> Self {
        self.0[hole as usize] = value;
        self
    }
}

pub struct Stamp {
    bytes: Vec<u8>,
    holes: Vec<(Hole, Vec<usize>)>,
}

impl Stamp {
    fn new(mut bytes: Vec<u8>, [given, ours]: [&str; 2]) -> Self {
        for at in offsets(&bytes, given) {
            bytes[at..at + given.len()].copy_from_slice(ours.as_bytes());
        }
        let holes = Hole::ALL.map(|hole| (hole, offsets(&bytes, hole.marker())));
        Self { holes: holes.into_iter().filter(|(_, found)| !found.is_empty()).collect(), bytes }
    }

    pub fn original(&self) -> &[u8] {
        &self.bytes
    }

    pub fn copy(&self, values: Values) -> Vec<u8> {
        let mut copy = self.bytes.clone();
        for (hole, offsets) in &self.holes {
            let text = hole.filled(values.0[*hole as usize]);
            for &at in offsets {
                copy[at..at + text.len()].copy_from_slice(text.as_bytes());
            }
        }
        copy
    }
}

fn offsets(bytes: &[u8], text: &str) -> Vec<usize> {
    let windows = bytes.windows(text.len()).enumerate();
    windows.filter(|(_, window)| *window == text.as_bytes()).map(|(at, _)| at).collect()
}

pub struct Template {
    /// Its kind's name in paths, such as `pods`.
    pub resource: String,
    pub etcd_key: Stamp,
    pub json: Stamp,
    /// Protobuf in its envelope, as etcd and watches hold it.
    pub stored: Stamp,
    /// Protobuf as an item of a list.
    pub listed: Stamp,
}

/// `runtime.Unknown`. In a list too, each item is field 2.
#[derive(Message)]
struct Envelope {
    #[prost(bytes = "vec", tag = "2")]
    raw: Vec<u8>,
}

impl Template {
    /// Creates the object, so that the API server adds its defaults and managed fields.
    /// Copies have `own_uid` in place of the one that it gave.
    pub fn capture(client: &Client, manifest: &Value, own_uid: &str) -> Result<Self> {
        let collection = collection_path(manifest)?;
        let metadata = create(client, manifest)?;
        let (name, uid) = (text(&metadata["name"]), text(&metadata["uid"]));
        let path = format!("{collection}/{name}");
        let resource = collection.rsplit('/').next().unwrap_or_default().to_owned();
        let folder = if resource == "nodes" { "minions" } else { &resource };
        let key = match metadata["namespace"].as_str() {
            Some(namespace) => format!("/registry/{folder}/{namespace}/{name}"),
            None => format!("/registry/{folder}/{name}"),
        };
        let stored = client.get_as(&path, PROTOBUF)?;
        let listed = Envelope::decode(&stored[MAGIC.len()..])?.encode_to_vec();
        Ok(Self {
            etcd_key: Stamp::new(key.into(), [&uid, own_uid]),
            json: Stamp::new(client.get_as(&path, "application/json")?, [&uid, own_uid]),
            stored: Stamp::new(stored, [&uid, own_uid]),
            listed: Stamp::new(listed, [&uid, own_uid]),
            resource,
        })
    }
}

/// Creates an object with its status, and returns its metadata.
pub fn create(client: &Client, manifest: &Value) -> Result<Value> {
    let metadata = client.create(manifest)?["metadata"].take();
    if manifest["status"].is_object() {
        let path = format!("{}/{}/status", collection_path(manifest)?, text(&metadata["name"]));
        client.patch(&path, &json!({"status": manifest["status"]}))?;
    }
    Ok(metadata)
}
