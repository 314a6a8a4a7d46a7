//! Kubernetes objects, as protobuf or JSON, converted into the model.
//!
//! `wire` declares the few fields that windlass reads, once for both encodings. `convert` turns
//! them into model values and applies the API server's defaults, which manifests written by hand
//! lack. `stream` cuts lists and watches into objects as their bytes arrive.
//!
//! A field that cannot be understood never loses the object's place in a decision: it is reported
//! as [`Decoded::problem`], and the object takes its safest reading.

mod convert;
mod decode;
mod error;
mod json;
mod profile;
mod referents;
mod stream;
mod wire;

pub use decode::{
    Decoded, KINDS, api_versions, decode_json, decode_protobuf, kind_named, pod_from_template,
};
pub use error::DecodeError;
pub use profile::scheduler_profile;
pub use referents::{pod_selector, quota};
pub use stream::{Encoding, ListDecoder, ListMeta, WatchDecoder, WatchEvent};
