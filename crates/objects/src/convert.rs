//! From the fields as they were sent to model values.
//!
//! Functions take the `path` of what they convert, which is only formatted if there is a problem.

mod batch;
mod buffer;
mod device;
mod job;
mod node;
mod placement;
mod pod;
mod pod_status;
mod requests;
mod resource_claim;
mod selector;
mod storage;
mod volumes;
mod workload;

use std::fmt::Display;

pub use placement::hard_spread;
pub use pod::pod;
pub use selector::{label_selector, node_selector};
use windlass_model::{Condition, Kind, Labels, Object, ObjectKey, Pod, Quantity, Sym, TaintEffect};

use crate::{error::Problems, wire};

pub trait Convert: AsRef<wire::ObjectMeta> {
    const NAMESPACED: bool = true;

    /// `None` if the object is to be treated as absent.
    fn convert(self, kind: Kind, key: &ObjectKey, problems: &mut Problems) -> Option<Object>;

    /// See [`crate::Decoded::uncounted_failure`].
    fn uncounted_failure(&self, _: &ObjectKey) -> Option<Pod> {
        None
    }
}

const TAINT_EFFECTS: [(&str, TaintEffect); 3] = [
    ("NoSchedule", TaintEffect::NoSchedule),
    ("PreferNoSchedule", TaintEffect::PreferNoSchedule),
    ("NoExecute", TaintEffect::NoExecute),
];

fn labels(map: &wire::StringMap) -> Labels {
    map.iter().map(|(key, value)| (key.as_str(), value.as_str())).collect()
}

fn syms(texts: &[String]) -> Vec<Sym> {
    texts.iter().map(|text| Sym::new(text)).collect()
}

fn non_empty(text: &str) -> Option<Sym> {
    (!text.is_empty()).then(|| Sym::new(text))
}

/// A manifest written by hand has no uid, and its key is just as unique.
fn uid(metadata: &wire::ObjectMeta, key: &ObjectKey) -> Box<str> {
    if metadata.uid.is_empty() { key.to_string().into() } else { metadata.uid.as_str().into() }
}

fn quantity(
    quantity: &wire::Quantity,
    path: impl Display,
    problems: &mut Problems,
) -> Option<Quantity> {
    match quantity.text.trim().parse::<Quantity>() {
        Ok(quantity) if quantity.millis() >= 0 => return Some(quantity),
        Ok(_) => problems.report(path, "is negative: write 0 or more"),
        Err(error) => problems.report(path, error),
    }
    None
}

fn condition(it: wire::Condition) -> Condition {
    Condition::new(&it.r#type, it.status == "True", &it.reason, it.message, it.observed_generation)
}
